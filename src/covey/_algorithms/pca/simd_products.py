"""SIMD versions of the products in `blas_products`, for many rows of few columns.

Rows are shifted one tile at a time into a flat buffer that stays in the L1 cache. A vector load that runs
past the end of a row reads the start of the next row; the results in those lanes go to padding that is
discarded.
"""

import math

import numpy as np

from covey._backend import simd
from covey._backend.block_matrix import Block
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray

# A multiple of the lane count, for every float type and vector width.
_PADDING = 16
# Values per tile, so that a tile stays in the L1 cache.
_TILE_VALUES = 2048
_MIN_TILE_ROWS = 64
# The shift is repeated to about this length, so that subtracting it vectorizes for any column count.
_TILED_SHIFT_VALUES = 512
_CACHE_LINE_BYTES = 64


def compute_shifted_moments(block: Block, shift: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the column sums and the Gram matrix of block.X - shift."""
    n_columns = len(shift)
    padded_size = _pad_length(n_columns)
    sums = np.zeros(padded_size, shift.dtype)
    gram = np.zeros((padded_size, padded_size), shift.dtype)
    tile_rows, tile, tiled_shift = _allocate_tile(shift, n_columns)
    _accumulate_moments(block.X.ravel(), n_columns, tile_rows, tile, tiled_shift, sums, gram)
    return sums[:n_columns], gram[:n_columns, :n_columns]


def apply_affine(
    X: FloatArray, shift: FloatArray, matrix: FloatArray, bias: FloatArray, out: FloatArray
) -> None:
    """Write (X - shift) @ matrix + bias to `out`."""
    n_columns, n_outputs = matrix.shape
    coefficients = np.zeros((n_columns + 1, _pad_length(n_outputs)), matrix.dtype)
    coefficients[:n_columns, :n_outputs] = matrix
    coefficients[n_columns, :n_outputs] = bias
    tile_rows, tile, tiled_shift = _allocate_tile(shift, max(n_columns, n_outputs))
    out_tile = np.empty(tile_rows * n_outputs + _PADDING, matrix.dtype)
    _apply_affine_by_tile(
        X.ravel(), n_outputs, tile_rows, tile, tiled_shift, coefficients, out_tile, out.reshape(-1)
    )


def _pad_length(length: int) -> int:
    return math.ceil(length / _PADDING) * _PADDING


def _allocate_tile(shift: FloatArray, row_length: int) -> tuple[int, FloatArray, FloatArray]:
    """Return the row count of a tile (a multiple of 8), its buffer, and `shift` repeated for several rows."""
    tile_rows = max(_TILE_VALUES // row_length // 8 * 8, _MIN_TILE_ROWS)
    tile = np.zeros(tile_rows * len(shift) + _PADDING, shift.dtype)
    return tile_rows, tile, np.tile(shift, _TILED_SHIFT_VALUES // len(shift))


@inline_kernel
def _load_shifted_tile(tile: FloatArray, values: FloatArray, tiled_shift: FloatArray) -> None:
    for start in range(0, len(values), len(tiled_shift)):
        source = values[start : start + len(tiled_shift)]
        target = tile[start:]
        for j in range(len(source)):
            target[j] = source[j] - tiled_shift[j]


@inline_kernel
def _prefetch_lines(values: FloatArray, start: int, n_lines: int) -> int:
    """Prefetch `n_lines` cache lines from values[start], and return the index that follows them."""
    values_per_line = _CACHE_LINE_BYTES // values.itemsize
    for line in range(n_lines):
        simd.prefetch(values, start + line * values_per_line)
    return start + n_lines * values_per_line


@inline_kernel
def _multiply_microtile(
    A: FloatArray,
    a_start: int,
    a_stride: int,
    a_row_stride: int,
    B: FloatArray,
    b_start: int,
    b_stride: int,
    n_terms: int,
) -> tuple:
    """Return 8 rows of a matrix product, each one vector wide, accumulated in registers.

    Row i is the sum over t < n_terms of the scalar A[a_start + t·a_stride + i·a_row_stride] times the vector
    at B[b_start + t·b_stride].
    """
    s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = simd.splat(A, 0)
    for t in range(n_terms):
        vector = simd.load(B, b_start + t * b_stride)
        index = a_start + t * a_stride
        s0 = simd.fma(simd.splat(A, A[np.uint64(index)]), vector, s0)
        s1 = simd.fma(simd.splat(A, A[np.uint64(index + a_row_stride)]), vector, s1)
        s2 = simd.fma(simd.splat(A, A[np.uint64(index + 2 * a_row_stride)]), vector, s2)
        s3 = simd.fma(simd.splat(A, A[np.uint64(index + 3 * a_row_stride)]), vector, s3)
        s4 = simd.fma(simd.splat(A, A[np.uint64(index + 4 * a_row_stride)]), vector, s4)
        s5 = simd.fma(simd.splat(A, A[np.uint64(index + 5 * a_row_stride)]), vector, s5)
        s6 = simd.fma(simd.splat(A, A[np.uint64(index + 6 * a_row_stride)]), vector, s6)
        s7 = simd.fma(simd.splat(A, A[np.uint64(index + 7 * a_row_stride)]), vector, s7)
    return s0, s1, s2, s3, s4, s5, s6, s7


@kernel
def _accumulate_moments(
    values: FloatArray,
    n_columns: int,
    tile_rows: int,
    tile: FloatArray,
    tiled_shift: FloatArray,
    sums: FloatArray,
    gram: FloatArray,
) -> None:
    """Add the moments of the flattened rows `values` to `sums` and `gram`, which are padded."""
    n_rows = len(values) // n_columns
    n_lanes = simd.get_lane_count(tile)
    # Cache lines per microtile, such that the next tile is prefetched while this one is multiplied.
    n_lines = tile_rows * values.itemsize * n_lanes // (4 * (n_columns + n_lanes)) + 1
    for start in range(0, n_rows, tile_rows):
        n_filled = min(tile_rows, n_rows - start)
        _load_shifted_tile(tile, values[start * n_columns : (start + n_filled) * n_columns], tiled_shift)
        prefetch_index = (start + n_filled) * n_columns
        for j in range(0, n_columns, n_lanes):
            total = simd.splat(tile, 0)
            for row in range(n_filled):
                total = total + simd.load(tile, row * n_columns + j)
            simd.store(sums, j, simd.load(sums, j) + total)
            # Only the upper triangle is computed.
            for i in range(0, min(j + n_lanes, n_columns), 8):
                index = i * len(gram) + j
                prefetch_index = _prefetch_lines(values, prefetch_index, n_lines)
                for product in _multiply_microtile(tile, i, n_columns, 1, tile, j, n_columns, n_filled):
                    simd.store(gram, index, simd.load(gram, index) + product)
                    index += len(gram)
    for i in range(n_columns):
        for j in range(i):
            gram[i, j] = gram[j, i]


@kernel
def _apply_affine_by_tile(
    values: FloatArray,
    n_outputs: int,
    tile_rows: int,
    tile: FloatArray,
    tiled_shift: FloatArray,
    coefficients: FloatArray,
    out_tile: FloatArray,
    out: FloatArray,
) -> None:
    """Map the flattened rows `values` to `out`. `coefficients` is the padded matrix, then a bias row."""
    n_rows = len(out) // n_outputs
    n_columns = len(coefficients) - 1
    stride = coefficients.shape[1]
    n_lanes = simd.get_lane_count(tile)
    n_vectors = (n_outputs + n_lanes - 1) // n_lanes
    n_lines = n_columns * values.itemsize // (8 * n_vectors) + 1  # To prefetch per microtile.
    for start in range(0, n_rows, tile_rows):
        n_filled = min(tile_rows, n_rows - start)
        _load_shifted_tile(tile, values[start * n_columns : (start + n_filled) * n_columns], tiled_shift)
        for i in range(0, n_filled, 8):
            prefetch_index = (start + n_filled + i) * n_columns
            # The last vector of a row is stored first, so that its overflow into the next row is overwritten.
            for j in range((n_vectors - 1) * n_lanes, -1, -n_lanes):
                prefetch_index = _prefetch_lines(values, prefetch_index, n_lines)
                index = i * n_outputs + j
                bias = simd.load(coefficients, n_columns * stride + j)
                for product in _multiply_microtile(
                    tile, i * n_columns, 1, n_columns, coefficients, j, stride, n_columns
                ):
                    simd.store(out_tile, index, product + bias)
                    index += n_outputs
        target = out[start * n_outputs : (start + n_filled) * n_outputs]
        for index in range(len(target)):
            target[index] = out_tile[index]
