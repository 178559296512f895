"""Matrix products on one block of rows, through BLAS, and the choice of block size and implementation."""

import math
import sys
from importlib import import_module
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from covey._backend.block_matrix import Block
from covey._utils.arrays import FloatArray

# A block of this many values stays in cache.
BLOCK_VALUES = 2**18
# Up to this many columns, BLAS spends longer packing its operands than multiplying them.
_MAX_SIMD_COLUMNS = 128
# Smaller input does not repay importing Numba and compiling the SIMD kernels.
_MIN_SIMD_VALUES = 2**21
# OpenBLAS skips packing for products within both of these limits.
_SMALL_GEMM_MULTIPLICATIONS = 10**6
_SMALL_GEMM_OUTPUT_VALUES = 1200
# Rows that `_subtract_row` joins into one inner loop of NumPy.
_ROWS_PER_LOOP = 64


def select_products_module(n_rows: int, n_columns: int) -> ModuleType:
    """Return this module or `simd_products`; both have `compute_shifted_moments` and `apply_affine`."""
    if n_columns <= _MAX_SIMD_COLUMNS and n_rows * n_columns >= _MIN_SIMD_VALUES:
        return import_module("covey._algorithms.pca.simd_products")
    return sys.modules[__name__]


def balance_block_rows(n_rows: int, max_block_rows: int) -> int:
    """Return a block size that splits `n_rows` into one block, or an even number of equal blocks."""
    n_blocks = math.ceil(n_rows / max(max_block_rows, 1))
    if n_blocks <= 1:
        return n_rows
    return math.ceil(n_rows / (n_blocks + n_blocks % 2))


def subtract_shift(X: FloatArray, shift: FloatArray, dtype: DTypeLike | None = None) -> FloatArray:
    """Return X - shift, computed in `shift.dtype` and stored as `dtype`. A zero shift may return X itself."""
    dtype = shift.dtype if dtype is None else dtype
    if not shift.any():
        return X.astype(dtype, copy=False)
    return _subtract_row(X, shift, np.empty_like(X, dtype))


def _subtract_row(X: FloatArray, row: FloatArray, out: FloatArray) -> FloatArray:
    """Write X - row to `out`. NumPy starts an inner loop per row, so short rows are joined first."""
    n_rows, n_columns = X.shape
    n_joined = 0
    if n_columns < 256 and n_rows >= 1024 and X.flags.c_contiguous:
        n_joined = n_rows - n_rows % _ROWS_PER_LOOP
        tiled_row = np.tile(row, _ROWS_PER_LOOP)
        shape = (-1, len(tiled_row))
        np.subtract(
            X[:n_joined].reshape(shape), tiled_row, dtype=row.dtype, out=out[:n_joined].reshape(shape)
        )
    np.subtract(X[n_joined:], row, dtype=row.dtype, out=out[n_joined:])
    return out


def compute_shifted_moments(block: Block, shift: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the column sums and the Gram matrix of block.X - shift."""
    A = subtract_shift(block.X, shift)
    return np.ones(len(A), A.dtype) @ A, A.T @ A


def apply_affine(
    X: FloatArray, shift: FloatArray, matrix: FloatArray, bias: FloatArray, out: FloatArray
) -> None:
    """Write (X - shift) @ matrix + bias to `out`."""
    with np.errstate(invalid="ignore"):
        multiply_matrices(subtract_shift(X, shift), matrix, out)
    if bias.any():
        _subtract_row(out, -bias, out)


def multiply_matrices(A: FloatArray, B: FloatArray, out: FloatArray) -> FloatArray:
    """Write A @ B to the C-contiguous array `out`, and return it.

    If B has few columns, BLAS spends longer packing A than multiplying. The product is then split into
    batches of rows that are small enough for the OpenBLAS kernel that does not pack.
    """
    n_inner, n_outputs = B.shape
    batch_rows = min(
        _SMALL_GEMM_MULTIPLICATIONS // max(B.size, 1), _SMALL_GEMM_OUTPUT_VALUES // max(n_outputs, 1)
    )
    batch_rows -= batch_rows % 8
    n_batched = 0
    if n_inner >= 64 and 0 < 2 * n_outputs <= batch_rows < len(A):
        n_batched = len(A) - len(A) % batch_rows
        batches = A[:n_batched].reshape(-1, batch_rows, n_inner)
        np.matmul(batches, B, out=out[:n_batched].reshape(-1, batch_rows, n_outputs))
    np.matmul(A[n_batched:], B, out=out[n_batched:])
    return out
