"""The fitted preprocessor and predictor, applied batch by batch to a table of any size."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from covey._algorithms.model_selection.predictors import Assignments, ClusterPredictor
from covey._backend.thread_pool import map_ranges
from covey._io.tables.table import Table
from covey._preprocessing.imputation import MixtureImputer
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._utils.arrays import Array, BoolArray, FloatArray, IntArray

NOISE_NAME = "noise"
UNASSIGNED_NAME = "unassigned: too many missing values"

# A row with unknown values is imputed a few times, and then more often if the labels differ. More draws
# give a more precise confidence, at the cost of one prediction each.
_N_SCREENING_DRAWS = 6
_N_DRAWS = 16
# A row with a smaller fraction of columns that are not unseen belongs to no cluster.
_MIN_SEEN_FRACTION = 0.5


class Predictions(NamedTuple):
    """A label and a confidence per row, in three bytes (four above 127 clusters)."""

    labels: IntArray  # -1 for noise and for unassigned rows.
    raw_confidence: FloatArray  # float16; NaN for unassigned rows. The sign bit is set for outliers.

    @property
    def confidence(self) -> FloatArray:
        """The confidence as float32, rounded to the precision of float16."""
        return np.abs(self.raw_confidence.astype(np.float32)).round(3)

    @property
    def is_outlier(self) -> BoolArray:
        """The mask of the rows that are far from every cluster."""
        return np.signbit(self.raw_confidence)

    @property
    def is_unassigned(self) -> BoolArray:
        """The mask of the rows that have too many missing values to be labeled."""
        return np.isnan(self.raw_confidence)

    def select_rows(self, rows: slice | IntArray) -> "Predictions":
        return Predictions(self.labels[rows], self.raw_confidence[rows])

    def to_columns(self, noun: str, names: Sequence[str]) -> dict[str, Array | pl.Series]:
        """Return the label, confidence, name and outlier columns that are appended to the output rows."""
        labels = self.labels.astype(np.int32)
        confidence = self.confidence
        # Noise has index -1, and unassigned rows -2.
        all_names = pl.Series([*names, UNASSIGNED_NAME, NOISE_NAME])
        return {
            noun: labels,
            "confidence": pl.Series(confidence, nan_to_null=True),
            f"{noun}_name": all_names.gather(labels - np.isnan(confidence)),
            "outlier": self.is_outlier,
        }


class LabelCounts(NamedTuple):
    """The number of rows in each cluster, and outside all of them."""

    sizes: IntArray
    n_noise: int = 0
    n_unassigned: int = 0

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum()) + self.n_noise + self.n_unassigned

    def add_predictions(self, predictions: Predictions) -> "LabelCounts":
        """Return new counts that include `predictions`."""
        # Bin 0 holds the unassigned rows, bin 1 the noise, and the clusters follow.
        bin_indices = predictions.labels.astype(np.intp) + 2 - predictions.is_unassigned
        counts = np.bincount(bin_indices, minlength=len(self.sizes) + 2)
        return LabelCounts(
            self.sizes + counts[2:], self.n_noise + int(counts[1]), self.n_unassigned + int(counts[0])
        )


@dataclass(frozen=True)
class ClusterPipeline:
    """A stateless map from typed rows to predictions. It is picklable, so Dask workers can run it."""

    preprocessor: TablePreprocessor
    representation: str
    predictor: ClusterPredictor

    def predict(self, frame: pl.DataFrame) -> Predictions:
        return self.predict_values(self.preprocessor.extract_values(frame))

    def predict_values(self, values: FloatArray) -> Predictions:
        """Predict from the output of the preprocessor's `extract_values`, which may be overwritten."""
        labels = np.full(len(values), -1, self.label_dtype)
        confidence = np.full(len(values), np.nan, np.float16)

        def store_assignments(rows: IntArray | slice, assignments: Assignments) -> None:
            labels[rows] = assignments.labels
            confidence[rows] = np.where(
                assignments.is_outlier, -assignments.confidence, assignments.confidence
            )

        imputer = self.preprocessor.imputer
        is_uncertain = self._find_uncertain_rows(values)
        uncertain_rows = np.flatnonzero(is_uncertain)
        uncertain_values = values[uncertain_rows]
        values[uncertain_rows] = np.nan  # `iter_blocks` skips these.
        for rows, X in self.preprocessor.iter_blocks(values, self.representation):
            store_assignments(rows, self.predictor.predict(X))
        if imputer:

            def predict_block(start: int, stop: int) -> None:
                assignments = self._predict_uncertain(uncertain_values[start:stop], imputer)
                store_assignments(uncertain_rows[start:stop], assignments)

            map_ranges(predict_block, len(uncertain_rows), imputer.block_rows)
        return Predictions(labels, confidence)

    def predict_table(self, table: Table) -> tuple[Predictions, LabelCounts]:
        """Predict every row of `table`, with one batch in memory at a time."""
        labels = np.empty(table.n_rows, self.label_dtype)
        confidence = np.empty(table.n_rows, np.float16)
        counts = LabelCounts(np.zeros(self.predictor.n_clusters, np.int64))
        for rows, predictions in table.map_batches(self.predict, "Labeling rows"):
            labels[rows], confidence[rows] = predictions
            counts = counts.add_predictions(predictions)
        return Predictions(labels, confidence), counts

    @property
    def label_dtype(self) -> np.dtype:
        """The smallest signed integer type that holds every label."""
        return np.min_scalar_type(-self.predictor.n_clusters - 1)

    def _find_unseen_cells(self, values: FloatArray) -> BoolArray:
        """Return a mask of the levels that the fit did not see, or saw too rarely to learn from."""
        columns = self.preprocessor.columns
        return (values == -1) & [
            column.kind == "category" and not column.has_other_levels for column in columns
        ]

    def _find_uncertain_rows(self, values: FloatArray) -> BoolArray:
        """Return a mask of the rows that can be labeled, but have missing values or unseen levels."""
        has_categories = any(column.kind == "category" for column in self.preprocessor.columns)
        if not self.preprocessor.imputer or not (has_categories or np.isnan(values.sum())):
            return np.zeros(len(values), bool)
        is_unknown = np.isnan(values)
        if has_categories:
            is_unknown |= self._find_unseen_cells(values)
        is_uncertain = np.asarray(is_unknown.any(axis=1))
        is_uncertain[is_uncertain] = self.preprocessor.has_enough_values(values[is_uncertain])
        return is_uncertain

    def _predict_uncertain(self, values: FloatArray, imputer: MixtureImputer) -> Assignments:
        """Predict by multiple imputation, and discount the confidence by the fraction of unseen levels."""
        is_unseen = self._find_unseen_cells(values)
        values[is_unseen] = np.nan
        assignments, is_unanimous = self._pool_imputations(values, imputer, _N_SCREENING_DRAWS)
        if not is_unanimous.all():
            refined, _ = self._pool_imputations(values[~is_unanimous], imputer, _N_DRAWS)
            for array, refined_array in zip(assignments, refined, strict=True):
                array[~is_unanimous] = refined_array
        seen_fraction = 1 - is_unseen.mean(axis=1)
        is_unfamiliar = seen_fraction < _MIN_SEEN_FRACTION
        is_noise = is_unfamiliar & self.predictor.has_noise
        return Assignments(
            np.where(is_noise, -1, assignments.labels),
            np.where(is_noise, 0, assignments.confidence * seen_fraction),
            assignments.is_outlier | is_unfamiliar,
        )

    def _pool_imputations(
        self, values: FloatArray, imputer: MixtureImputer, n_draws: int
    ) -> tuple[Assignments, BoolArray]:
        """Return each row's most probable label over `n_draws` imputations, and whether they all gave it."""
        n_clusters = self.predictor.n_clusters
        rows = np.arange(len(values))
        # Column -1 is noise.
        votes = np.zeros((len(values), n_clusters + 1), np.int16)
        probabilities = np.zeros(votes.shape, np.float32)
        shared_probability = np.zeros(len(values), np.float32)
        outlier_votes = np.zeros(len(values), np.int16)
        for completed in imputer.iter_imputations(values, n_draws):
            draw = self.predictor.predict(self.preprocessor.transform_values(completed, self.representation))
            # The probability that an inlier's label is wrong is spread evenly over the other clusters.
            remainder = np.where(draw.is_outlier, 0, 1 - draw.confidence) / max(n_clusters - 1, 1)
            votes[rows, draw.labels] += 1
            probabilities[rows, draw.labels] += draw.confidence - remainder
            shared_probability += remainder
            outlier_votes += draw.is_outlier
        # An imputed value can be unlike the row's others by chance, so only a consensus makes an outlier.
        is_noise = votes[:, -1] == n_draws
        scores = np.where(votes[:, :-1] > 0, probabilities[:, :-1], -np.inf)
        labels = np.where(is_noise, -1, scores.argmax(axis=1)).astype(np.int32)
        confidence = (probabilities[rows, labels] + shared_probability) / n_draws
        assignments = Assignments(labels, confidence.clip(0, 1), outlier_votes == n_draws)
        return assignments, votes[rows, labels] == n_draws
