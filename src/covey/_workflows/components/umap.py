"""`find_components(method="umap")`: the fit of a table or of images, and its result."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from covey._algorithms.distances import normalize_rows
from covey._algorithms.sampling import sample_indices
from covey._algorithms.umap.duplicates import find_distinct_rows
from covey._algorithms.umap.fit import UMAPFit, fit_umap
from covey._algorithms.umap.options import UMAPOptions
from covey._inspection.component_images import build_image_mosaic
from covey._inspection.component_scores import N_PLOTTED_COMPONENTS, build_score_sample
from covey._inspection.neighbor_recall import measure_neighbor_recall
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike
from covey._io.tables.table import Table
from covey._reporting.component_summary import render_umap_summary
from covey._results.components import UMAPReport, UMAPSummary, get_umap_names
from covey._utils.arrays import BoolArray, FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize
from covey._workflows.components.fit import fit_image_pca
from covey._workflows.components.inputs import ImageInput, TableInput
from covey._workflows.components.result import Reduction

# A larger table is fitted on a sample, and `transform` adds the other rows. These bound time and memory.
_MAX_FITTED_ROWS = 200_000
_MAX_FITTED_VALUES = 100_000_000
# Images are compared on this many principal components. More add little but pixel noise and time.
_N_IMAGE_COMPONENTS = 100
# With fewer distinct rows, no row has both a nearer and a farther neighbor.
_MIN_DISTINCT_ROWS = 3


class UMAPResult(Reduction):
    """A UMAP embedding of a table or of images, as returned by `find_components(method="umap")`.

    Its coordinates are `scores`. They explain no variance and have no loadings. A row with more than half of
    its used columns missing has NaN scores.
    """

    def __init__(
        self, data: TableInput | ImageInput, fit: UMAPFit, scores: FloatArray, distance_description: str
    ) -> None:
        n_scored_rows = int(np.count_nonzero(~np.isnan(scores[:, 0])))
        super().__init__(data, get_umap_names(scores.shape[1]), n_scored_rows)
        self._fit = fit
        self._scores = scores
        self._distance_description = distance_description
        self._recall = measure_neighbor_recall(fit.distinct_rows, fit.distinct_embedding)

    @property
    def scores(self) -> FloatArray:
        return self._scores

    @property
    def neighbors_kept(self) -> float:
        """The mean fraction of a row's nearest neighbors that are also its nearest in the embedding."""
        return self._recall.recall

    @property
    def notes(self) -> list[str]:
        notes = super().notes
        n_fitted_rows = len(self._fit.inverse)
        if n_fitted_rows < self._n_scored_rows:
            notes.append(f"The map was fitted to {n_fitted_rows:,} random rows, and the others were added.")
        if n_duplicates := n_fitted_rows - len(self._fit.distinct_rows):
            verb = "is" if n_duplicates == 1 else "are"
            notes.append(
                f"{pluralize(n_duplicates, self.noun)} {verb} identical to another, at the same point."
            )
        return notes

    def transform(self, data: TableLike, **read_options: Any) -> FloatArray:
        """Compute the coordinates of a table's new rows, as `TableComponents.transform` does."""
        if not isinstance(self._input, TableInput):
            raise InputError("transform is for tables, but this is a map of images; refit with the new ones.")
        table = self._input.open_new_rows(data, ReadOptions.from_keywords(self.transform, read_options))
        return _transform_table(table, self._input, self._fit)

    def to_dict(self) -> dict[str, Any]:
        return {"method": "umap", **super().to_dict(), "neighbors_kept": self.neighbors_kept}

    def __repr__(self) -> str:
        return render_umap_summary(self._build_summary())

    def _render_report(self) -> str:
        # Deferred, so that a caller who renders no report does not import Jinja.
        from covey._reporting.component_report import render_umap_report

        rows = self._input.plotted_rows
        scores = self._scores[rows.indices, :N_PLOTTED_COMPONENTS]
        mosaic = None
        if isinstance(self._input, ImageInput) and self.n_components > 1:
            mosaic = build_image_mosaic(self._input.stack.pixels, self._scores[:, :2])
        return render_umap_report(UMAPReport(self._build_summary(), build_score_sample(rows, scores), mosaic))

    def _build_summary(self) -> UMAPSummary:
        return UMAPSummary(
            source=self.source,
            row_noun=self.noun,
            n_rows=self.n_rows,
            n_components=self.n_components,
            distance_description=self._distance_description,
            neighbor_recall=self._recall,
            details=self._input.build_details(),
            notes=self.notes,
        )


def embed_images(data: ImageInput, options: UMAPOptions) -> UMAPResult:
    n_components = min(_N_IMAGE_COMPONENTS, data.n_rows, data.stack.pixels[0].size)
    matrix, pca, _ = fit_image_pca(data.stack, n_components)
    # Rounding can give identical images different scores, so each takes those of its first occurrence.
    first_indices, inverse = find_distinct_rows(matrix.X)
    fit = _fit_features(pca.compute_scores(matrix)[first_indices[inverse]], options, data.noun)
    description = f"Euclidean, on the first {pluralize(n_components, 'principal component')} of the pixels"
    return UMAPResult(data, fit, fit.embedding, description)


def embed_table(data: TableInput, options: UMAPOptions) -> UMAPResult:
    max_rows = min(_MAX_FITTED_ROWS, max(_MAX_FITTED_VALUES // data.preprocessor.width, options.n_neighbors))
    is_sampled = np.zeros(data.n_rows, bool)
    is_sampled[sample_indices(data.n_rows, max_rows, options.seed)] = True
    blocks = list(_iter_features(data.table, data, is_sampled))
    fitted_indices = np.concatenate([np.empty(0, int), *(indices for indices, _ in blocks)])
    X = np.concatenate([np.empty((0, data.preprocessor.width)), *(features for _, features in blocks)])
    blocks.clear()
    fit = _fit_features(X, options, data.noun)
    if is_sampled.all():
        scores = np.full((data.n_rows, options.n_components), np.nan, np.float32)
    else:
        scores = _transform_table(data.table, data, fit, ~is_sampled)
    scores[fitted_indices] = fit.embedding
    return UMAPResult(data, fit, scores, "cosine" if _uses_cosine(data) else "Euclidean")


def _fit_features(X: FloatArray, options: UMAPOptions, noun: str) -> UMAPFit:
    fit = fit_umap(X, options) if len(X) else None
    n_distinct_rows = 0 if fit is None else len(fit.distinct_rows)
    if fit is None or n_distinct_rows < _MIN_DISTINCT_ROWS:
        raise InputError(f"UMAP needs {_MIN_DISTINCT_ROWS} distinct {noun}s or more, not {n_distinct_rows}.")
    return fit


def _uses_cosine(data: TableInput) -> bool:
    """Return whether to scale rows to unit norm, so that Euclidean neighbors are cosine neighbors."""
    return data.preprocessor.is_embedding and data.scale == "auto"


def _iter_features(
    table: Table, data: TableInput, is_selected: BoolArray | None
) -> Iterator[tuple[IntArray, FloatArray]]:
    """Yield `(row indices, features)` for the selected rows of `table` that have enough values."""
    preprocessor = data.preprocessor
    for batch in table.iter_batches():
        indices = np.arange(batch.rows.start, batch.rows.stop)
        values = preprocessor.extract_values(batch.frame)
        if is_selected is not None:
            indices = indices[is_selected[batch.rows]]
            values = values[is_selected[batch.rows]]
        for rows, X in preprocessor.iter_blocks(values):
            yield indices[rows], normalize_rows(X) if _uses_cosine(data) else X


def _transform_table(
    table: Table, data: TableInput, fit: UMAPFit, is_selected: BoolArray | None = None
) -> FloatArray:
    scores = np.full((table.n_rows, fit.options.n_components), np.nan, np.float32)
    for indices, X in _iter_features(table, data, is_selected):
        scores[indices] = fit.transform(X)
    return scores
