"""The result of `find_components` for a table."""

from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from covey._inspection.component_loadings import find_dominant_features, profile_loadings
from covey._inspection.component_scores import N_PLOTTED_COMPONENTS, build_score_sample
from covey._io.files import Writers
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike
from covey._io.tables.table import Batch
from covey._io.tables.writer import write_csv
from covey._reporting.charts import MAX_POINTS
from covey._reporting.component_summary import MAX_LISTED_COMPONENTS
from covey._results.components import ComponentReport, DominantFeatures, ScoreSample
from covey._utils.arrays import FloatArray
from covey._workflows.components.fit import TablePCA
from covey._workflows.components.inputs import TableInput
from covey._workflows.components.result import Components


class TableComponents(Components):
    """The principal components of a table, as returned by `find_components`.

    A row with more than half of its `columns_used` missing has NaN scores.
    """

    def __init__(self, data: TableInput, model: TablePCA) -> None:
        super().__init__(data, model.pca, model.n_components, model.n_fitted_rows)
        self._table_input = data
        self._table = data.table
        self._model = model
        self._preprocessor = model.preprocessor
        self._feature_names = model.preprocessor.get_feature_names()

    @cached_property
    def scores(self) -> FloatArray:
        return self.transform(self._table)

    @property
    def loadings(self) -> pl.DataFrame:
        """Each column's weight in each component, as in loadings.csv."""
        return pl.DataFrame({"column": self._feature_names, **self._to_named_columns(self.components.T)})

    @property
    def columns_used(self) -> list[str]:
        """The names of the input columns in the fit."""
        return self._preprocessor.used_columns

    @property
    def columns_skipped(self) -> dict[str, str]:
        """The reason for excluding each of the other columns."""
        return dict(self._preprocessor.skipped_columns)

    def transform(self, data: TableLike, **read_options: Any) -> FloatArray:
        """Compute the scores of new rows.

        Parameters
        ----------
        data : table
            Anything that `covey.read_table` accepts. It must contain the `columns_used`.
        **read_options
            The keywords of `covey.read_table`.

        Returns
        -------
        ndarray of shape (n_rows, n_components)
        """
        table = self._table_input.open_new_rows(data, ReadOptions.from_keywords(self.transform, read_options))
        scores = np.empty((table.n_rows, self.n_components))
        for batch in table.iter_batches():
            scores[batch.rows] = self._model.compute_scores(batch.frame, self.n_components)
        return scores

    def to_dict(self) -> dict[str, Any]:
        loadings = dict(zip(self._feature_names, self.components.T.tolist(), strict=True))
        return super().to_dict() | {"loadings": loadings}

    def _get_batch_scores(self, batch: Batch) -> FloatArray:
        """Compute them, so that writing a streamed table does not hold every score."""
        return self._model.compute_scores(batch.frame, self.n_components)

    def _make_extra_writers(self) -> Writers:
        return {**super()._make_extra_writers(), "loadings.csv": lambda path: write_csv(self.loadings, path)}

    def _find_dominant_features(self) -> list[DominantFeatures]:
        if self._preprocessor.is_embedding:
            return []
        return [
            find_dominant_features(component, self._feature_names)
            for component in self.components[:MAX_LISTED_COMPONENTS]
        ]

    def _build_report(self) -> ComponentReport:
        loadings = None
        if not self._preprocessor.is_embedding:
            loadings = profile_loadings(self.components, self.explained_variance, self._feature_names)
        return ComponentReport(self._build_summary(), self._score_sample, loadings=loadings)

    @cached_property
    def _score_sample(self) -> ScoreSample:
        scores = self._model.compute_scores(self._table.sample(MAX_POINTS).frame, N_PLOTTED_COMPONENTS)
        return build_score_sample(self._input.plotted_rows, scores)
