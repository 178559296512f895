"""Projects rows onto principal components, and reconstructs rows from their scores."""

import math
import operator
from collections.abc import Callable

import numpy as np

from covey._algorithms.pca.blas_products import (
    BLOCK_VALUES,
    balance_block_rows,
    select_products_module,
    subtract_shift,
)
from covey._backend.block_matrix import BlockMatrix
from covey._backend.thread_pool import fold_tasks
from covey._utils.arrays import Array, FloatArray
from covey._utils.finite import raise_non_finite

# With more columns than this, even a few rows do not fit in cache.
_MAX_ROW_BLOCK_COLUMNS = 8192
# If the mean is within this many standard deviations of zero, centering after the product loses no accuracy.
_MAX_MEAN_TO_STD_RATIO = 8
# A product of this size is split over at least two threads, even if it fits in one block.
_MIN_PARALLEL_ROWS = 128
_MIN_PARALLEL_MULTIPLICATIONS = 2**24


def project_rows(rows: BlockMatrix, mean: FloatArray, components: FloatArray, min_std: float = 0) -> Array:
    """Return (rows - mean) @ components.T, in the wider of their dtypes.

    `min_std` is a lower bound on the standard deviation of the data along each component. If the mean is
    small in comparison, the scores are centered instead of the rows, which is cheaper.
    """
    n_rows, n_columns = rows.shape
    if rows.has_random_access and n_columns > max(n_rows, _MAX_ROW_BLOCK_COLUMNS):
        return _project_column_blocks(rows, mean, components)
    if n_rows > 64 and abs(mean).max() < _MAX_MEAN_TO_STD_RATIO * min_std:
        return _map_affine(rows, np.zeros(n_columns), components.T, -np.einsum("ij,j", components, mean))
    return _map_affine(rows, mean, components.T, np.zeros(len(components)))


def reconstruct_rows(scores: BlockMatrix, mean: FloatArray, components: FloatArray) -> Array:
    """Return scores @ components + mean, in the wider of their dtypes."""
    return _map_affine(scores, np.zeros(len(components)), components, mean)


def _project_column_blocks(rows: BlockMatrix, mean: FloatArray, components: FloatArray) -> FloatArray:
    """Compute the scores as a sum over blocks of columns."""
    n_rows, n_columns = rows.shape
    block_columns = max(BLOCK_VALUES // n_rows, 1024)
    mean = mean.astype(np.result_type(rows.dtype, components))

    def project_block(index: int) -> FloatArray:
        columns = slice(index * block_columns, (index + 1) * block_columns)
        return subtract_shift(rows.read(columns=columns), mean[columns]) @ components[:, columns].T

    with np.errstate(invalid="ignore"):
        scores = fold_tasks(project_block, math.ceil(n_columns / block_columns), operator.iadd)
    if not np.isfinite(scores).all():
        raise_non_finite(rows.read())
    return scores


def _map_affine(rows: BlockMatrix, shift: FloatArray, matrix: FloatArray, bias: FloatArray) -> Array:
    """Return (rows - shift) @ matrix + bias."""
    n_rows = rows.shape[0]
    n_outputs = matrix.shape[1]
    dtype = np.result_type(rows.dtype, matrix)
    operands = [array.astype(dtype, copy=False) for array in (shift, matrix, bias)]
    # BLAS does no packing for a matrix-vector product; a width of 0 selects it.
    products = select_products_module(n_rows, max(matrix.shape) if n_outputs > 1 else 0)
    block_rows = _get_block_rows(n_rows, matrix)
    return rows.map(
        _fill_affine, products.apply_affine, *operands, width=n_outputs, dtype=dtype, block_rows=block_rows
    )


def _get_block_rows(n_rows: int, matrix: FloatArray) -> int:
    """Return a block size that fits in cache, unless repacking `matrix` for each block would cost more."""
    block_rows = max(BLOCK_VALUES // max(matrix.shape), min(2 * min(matrix.shape), 1024))
    if n_rows >= _MIN_PARALLEL_ROWS and n_rows * matrix.size >= _MIN_PARALLEL_MULTIPLICATIONS:
        block_rows = min(block_rows, n_rows - 1)
    return balance_block_rows(n_rows, block_rows)


def _fill_affine(
    X: FloatArray,
    apply_affine: Callable[..., None],
    shift: FloatArray,
    matrix: FloatArray,
    bias: FloatArray,
    out: FloatArray,
) -> None:
    apply_affine(X, shift, matrix, bias, out)
    # NaN or infinity in a row propagates to all of its outputs, so checking one column is enough.
    if not np.isfinite(out[:, :1]).all():
        raise_non_finite(X)
