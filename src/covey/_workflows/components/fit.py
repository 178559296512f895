"""Fits PCA to a matrix or to a streamed table, and selects the number of components to keep."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from covey._algorithms.pca.fit import PCAFit, fit_pca
from covey._algorithms.pca.projection import project_rows
from covey._algorithms.pca.scatter import ScatterMatrix
from covey._backend.block_matrix import ArrayMatrix, BlockMatrix
from covey._io.images.stacks import ImageStack
from covey._io.tables.table import Table
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._utils import progress
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize
from covey._utils.parameters import format_option

# With n_components=None, keep this fraction of the variance, within the two bounds below.
_DEFAULT_VARIANCE_RATIO = 0.95
_DEFAULT_MIN_COMPONENTS = 2  # Enough for a scatter plot.
_DEFAULT_MAX_COMPONENTS = 100  # Bounds the fit time and the width of the output.
# Fit at least this many, so that the variance chart shows what more components would add.
_MIN_FITTED_COMPONENTS = 20

# The scatter matrix of a wider or shorter table would save little memory, so that table is loaded instead.
_MAX_STREAMED_FEATURES = 4096
_MIN_STREAMED_ROWS_PER_FEATURE = 4
_MAX_IN_MEMORY_VALUES = 500_000_000  # 4 GB of float64.


def fit_components(
    matrix: BlockMatrix, n_components: int | float | None, max_components: int, input_description: str
) -> tuple[PCAFit, int]:
    """Return the fit, which can have extra components, and the number of components to keep.

    `input_description` names the data in error messages, as in "300 rows of 5 columns".
    """
    if isinstance(n_components, int):
        if n_components > max_components:
            raise InputError(
                f"{format_option('n_components', n_components)} is too large for {input_description}; "
                f"use at most {max_components:,}."
            )
        n_fitted = max(n_components, _MIN_FITTED_COMPONENTS)
    else:
        n_fitted = _DEFAULT_MAX_COMPONENTS

    with progress.report_stage("Finding the components"):
        pca = fit_pca(matrix, min(n_fitted, max_components))
        if not pca.total_variance:
            raise InputError(
                f"There is no variation among {input_description}, so there are no components to find."
            )
        if (
            isinstance(n_components, float)
            and pca.variance_ratio.sum() <= n_components
            and len(pca.components) < max_components
        ):
            pca = fit_pca(matrix, n_components)
    return pca, _count_kept_components(pca.variance_ratio, n_components)


def fit_image_pca(stack: ImageStack, n_components: int | float | None) -> tuple[ArrayMatrix, PCAFit, int]:
    """Return the matrix of one flattened image per row, and its `fit_components`."""
    n_images = len(stack.pixels)
    matrix = ArrayMatrix(stack.pixels.reshape(n_images, -1), dtype=np.result_type(stack.pixels, np.float32))
    width, height = stack.size
    description = f"{n_images:,} images of {width} × {height} pixels"
    return matrix, *fit_components(matrix, n_components, min(matrix.shape), description)


def _count_kept_components(variance_ratio: FloatArray, n_components: int | float | None) -> int:
    if isinstance(n_components, int):
        return n_components
    target_ratio = n_components or _DEFAULT_VARIANCE_RATIO
    n_kept = int(np.searchsorted(variance_ratio.cumsum(), target_ratio, side="right")) + 1
    if n_components is None:
        n_kept = max(n_kept, _DEFAULT_MIN_COMPONENTS)
    return min(n_kept, len(variance_ratio))


@dataclass(frozen=True)
class TablePCA:
    """The fitted map from a table's rows to scores: preprocess, center, scale and project."""

    preprocessor: TablePreprocessor
    mean: FloatArray  # Of the preprocessed features.
    inverse_scale: FloatArray
    pca: PCAFit
    n_components: int
    n_fitted_rows: int  # Excludes the rows with too many missing values.

    def compute_scores(self, frame: pl.DataFrame, n_components: int) -> FloatArray:
        """Return the scores on the leading components, or NaN for a row with too many missing values."""
        components = self.pca.components[:n_components] * self.inverse_scale
        scores = np.full((frame.height, len(components)), np.nan)
        for rows, X in self.preprocessor.iter_blocks(self.preprocessor.extract_values(frame)):
            scores[rows] = project_rows(ArrayMatrix(X), self.mean, components)
        return scores


class _TableMoments(NamedTuple):
    """The first and second moments of a table's preprocessed rows."""

    n_rows: int
    mean: FloatArray
    std: FloatArray
    centered: FloatArray  # The centered rows, or a smaller matrix with the same covariance.


def fit_table_pca(
    table: Table, preprocessor: TablePreprocessor, n_components: int | float | None, *, standardize: bool
) -> TablePCA:
    """Fit PCA to all the rows of `table` in one pass."""
    n_rows, mean, std, X = _compute_moments(table, preprocessor)
    # The preprocessor was fitted to a sample. Rescale, so that the variances are exactly 1 over all rows.
    is_numeric = [not column.levels for column in preprocessor.columns for _ in range(column.width)]
    inverse_scale = 1 / np.where((std > 0) & is_numeric & standardize, std, 1)
    X *= inverse_scale

    n_features = X.shape[1]
    description = f"{pluralize(n_rows, 'row')} of {pluralize(n_features, 'column')}"
    pca, n_kept = fit_components(ArrayMatrix(X), n_components, min(n_rows, n_features), description)
    return TablePCA(preprocessor, mean, inverse_scale, pca, n_kept, n_rows)


def _compute_moments(table: Table, preprocessor: TablePreprocessor) -> _TableMoments:
    """Accumulate the scatter matrix of a tall table, and load any other table into memory."""
    n_features = len(preprocessor.get_feature_names())
    blocks = _iter_preprocessed_blocks(table, preprocessor)
    if _MIN_STREAMED_ROWS_PER_FEATURE * n_features < table.n_rows and n_features <= _MAX_STREAMED_FEATURES:
        scatter = reduce(ScatterMatrix.merge, map(ScatterMatrix.from_array, blocks))
        std = np.sqrt(scatter.matrix.diagonal().clip(0) / scatter.n_rows)
        return _TableMoments(scatter.n_rows, scatter.mean, std, scatter.compute_sigma_points())

    if (n_values := table.n_rows * n_features) > _MAX_IN_MEMORY_VALUES:
        raise InputError(
            f"A table of {n_features:,} columns is loaded into memory, and its {n_values:,} values exceed "
            f"the limit of {_MAX_IN_MEMORY_VALUES:,}; select fewer with {format_option('columns')}, "
            "or use covey.decomposition.PCA."
        )
    X = np.empty((table.n_rows, n_features))
    n_rows = 0
    for block in blocks:
        X[n_rows : n_rows + len(block)] = block
        n_rows += len(block)
    X = X[:n_rows]
    mean = np.where(np.ptp(X, axis=0), X.mean(axis=0), X[0])  # A constant column must cancel exactly.
    X -= mean
    std = np.sqrt(np.einsum("ij,ij->j", X, X) / n_rows)  # Unlike X.std, this makes no copy of X.
    return _TableMoments(n_rows, mean, std, X)


def _iter_preprocessed_blocks(table: Table, preprocessor: TablePreprocessor) -> Iterator[FloatArray]:
    """Yield the rows that have enough values. Raise at the end if there were fewer than two."""
    n_rows = 0
    for batch in table.iter_batches("Measuring the columns"):
        for _, block in preprocessor.iter_blocks(preprocessor.extract_values(batch.frame)):
            n_rows += len(block)
            yield block
    if n_rows < 2:
        raise InputError(
            f"PCA needs 2 rows or more with at least half of their values present, not {n_rows}."
        )
