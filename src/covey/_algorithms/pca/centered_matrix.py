"""The data minus its column means, as an implicit matrix that is processed in blocks and never stored."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from covey._algorithms.pca import blas_products
from covey._algorithms.pca.blas_products import (
    BLOCK_VALUES,
    balance_block_rows,
    multiply_matrices,
    select_products_module,
    subtract_shift,
)
from covey._backend.block_matrix import Block, BlockMatrix
from covey._backend.thread_pool import fold_tasks
from covey._utils.arrays import FloatArray, IntArray

# Adding this many partial results in their own type loses no more precision than computing them did.
_MAX_BLOCKS_WITHOUT_PROMOTION = 8
# The leading rows whose median is the first estimate of the mean.
_SHIFT_SAMPLE_ROWS = 64
# If the mean correction is a larger fraction of a sum of squares, cancellation costs a digit or more.
_MAX_CANCELLATION = 0.9
# The Gram matrix is corrected this many rows at a time, to avoid a temporary of its full size.
_CORRECTION_ROWS = 64

_Combine = Callable[[Any, Any], Any]


class CenteredMatrix(ABC):
    """A matrix A of shape (n_rows, n_columns): the centered data, or its transpose.

    The `dtype` parameters give the type in which products are computed.
    """

    data: BlockMatrix
    n_rows: int
    n_columns: int
    max_rank: int
    is_transposed: bool

    @abstractmethod
    def _take_rows(self, indices: IntArray) -> FloatArray:
        """Return these rows of A in float64, approximately centered."""

    @abstractmethod
    def _fold_blocks(
        self, summarize: Callable[..., Any], *args: Any, combine: _Combine, dtype: DTypeLike, block_rows: int
    ) -> Any:
        """Fold summarize(B, *args) over the row blocks B of A."""

    @abstractmethod
    def compute_feature_sq_norms(self) -> FloatArray:
        """Return the sum of squares of each column of the centered data."""

    def _sum_blocks(
        self, summarize: Callable[..., Any], *args: Any, dtype: DTypeLike, block_rows: int
    ) -> Any:
        add = self._select_adder(block_rows)
        return self._fold_blocks(summarize, *args, combine=add, dtype=dtype, block_rows=block_rows)

    def reduce_blocks(self, summarize: Callable[[FloatArray], Any], combine: _Combine) -> Any:
        """Fold summarize(B) over float64 row blocks B of A, for summaries of the size of AᵀA."""
        block_rows = self._get_gram_block_rows()
        return self._fold_blocks(summarize, combine=combine, dtype=np.float64, block_rows=block_rows)

    def sample_rows(self, max_rows: int) -> FloatArray:
        """Return at most `max_rows` evenly spaced rows of A, approximately centered."""
        return self._take_rows(np.linspace(0, self.n_rows - 1, min(max_rows, self.n_rows), dtype=np.intp))

    def compute_gram(self, dtype: DTypeLike) -> FloatArray:
        """Return AᵀA."""
        return self._sum_blocks(_compute_gram, dtype=dtype, block_rows=self._get_gram_block_rows())

    def compute_float32_gram(self) -> FloatArray:
        """Return AᵀA from float32 products, centered on the float64 mean that `compute_trace` found."""
        return CenteredMatrix.compute_gram(self, np.float32)

    def compute_trace(self) -> float:
        """Return the trace of AᵀA, which is the sum of squares of A."""
        return float(self._sum_blocks(_sum_squares, dtype=np.float64, block_rows=self._get_block_rows(1)))

    def apply_gram(self, vectors: FloatArray, dtype: DTypeLike = np.float64) -> FloatArray:
        """Return vectors @ AᵀA as float64, without forming AᵀA."""
        block_rows = self._get_block_rows(len(vectors))
        return self._sum_blocks(_apply_gram, vectors.astype(dtype, "C"), dtype=dtype, block_rows=block_rows)

    def compute_projected_gram(self, basis: FloatArray) -> FloatArray:
        """Return the Gram matrix of A @ basis. Its error is relative to its own norm, not to that of AᵀA."""
        block_rows = self._get_block_rows(basis.shape[1])
        return self._sum_blocks(_compute_projected_gram, basis, dtype=np.float64, block_rows=block_rows)

    def compute_residual_trace(self, basis: FloatArray) -> float:
        """Return the sum of squares of A outside the span of the orthonormal columns of `basis`."""
        block_rows = self._get_block_rows(basis.shape[1])
        return float(self._sum_blocks(_sum_squared_residuals, basis, dtype=np.float64, block_rows=block_rows))

    def _get_centering_dtype(self, dtype: DTypeLike) -> np.dtype[Any]:
        """Return the type to subtract the mean in: values are rounded to `dtype` only after centering."""
        return np.promote_types(self.data.dtype, dtype)

    def _get_block_rows(self, n_vectors: int) -> int:
        """Return a block size that fits in cache, unless the `n_vectors` to multiply by would dominate."""
        min_rows = max(min(16 * n_vectors, 1024), 64)
        return balance_block_rows(self.n_rows, max(BLOCK_VALUES // self.n_columns, min_rows))

    def _get_gram_block_rows(self) -> int:
        """Return a block size that balances the threads and amortizes adding one Gram matrix per block."""
        min_rows = min(max(self.n_rows // 8, self.n_columns), self.n_rows // 2 + 1, 2560)
        return balance_block_rows(self.n_rows, max(BLOCK_VALUES // self.n_columns, min_rows))

    def _select_adder(self, block_rows: int) -> _Combine:
        """Return the function that accumulates per-block results."""
        if self.n_rows <= _MAX_BLOCKS_WITHOUT_PROMOTION * block_rows:
            return operator.iadd
        return _add_in_float64


class TallCenteredMatrix(CenteredMatrix):
    """A is the centered data. Call `compute_gram` or `compute_trace` first: the same pass sets `mean`."""

    is_transposed = False
    mean: FloatArray

    def __init__(self, data: BlockMatrix) -> None:
        self.n_rows, self.n_columns = data.shape
        self.max_rank = min(self.n_rows - 1, self.n_columns)
        self._products = select_products_module(*data.shape)
        # BLAS accepts any memory layout, so its blocks need no conversion.
        self.data = data.with_stored_layout() if self._products is blas_products else data

    def _take_rows(self, indices: IntArray) -> FloatArray:
        X = self.data.take(indices).X
        return X - X.mean(axis=0, dtype=np.float64)

    def _fold_blocks(
        self, summarize: Callable[..., Any], *args: Any, combine: _Combine, dtype: DTypeLike, block_rows: int
    ) -> Any:
        mean = self.mean.astype(self._get_centering_dtype(dtype))
        return self.data.reduce(
            _summarize_centered_block, mean, dtype, summarize, args, combine=combine, block_rows=block_rows
        )

    def compute_feature_sq_norms(self) -> FloatArray:
        return self._feature_sq_norms

    def compute_gram(self, dtype: DTypeLike) -> FloatArray:
        compute_moments = self._products.compute_shifted_moments
        return self._compute_central_moments(compute_moments, dtype, self._get_gram_block_rows())

    def compute_trace(self) -> float:
        squares = self._compute_central_moments(
            _compute_diagonal_moments, np.float64, self._get_block_rows(1)
        )
        return float(squares.sum())

    def compute_projected_gram(self, basis: FloatArray) -> FloatArray:
        error = self._compute_centering_error(np.float64) @ basis
        return super().compute_projected_gram(basis) - self.n_rows * np.outer(error, error)

    def apply_gram(self, vectors: FloatArray, dtype: DTypeLike = np.float64) -> FloatArray:
        error = self._compute_centering_error(dtype)
        return super().apply_gram(vectors, dtype) - self.n_rows * np.outer(vectors @ error, error)

    def _compute_centering_error(self, dtype: DTypeLike) -> FloatArray:
        """Return the mean that remains in the centered blocks, because the subtracted mean is rounded."""
        return self.mean - self.mean.astype(self._get_centering_dtype(dtype)) + self._mean_rounding_error

    def _estimate_shift(self, dtype: DTypeLike) -> FloatArray:
        """Return the median of the first rows, or zeros if it is within one interquartile range of zero."""
        sample = self.data.take(np.arange(min(self.n_rows, _SHIFT_SAMPLE_ROWS))).X
        sample = np.sort(sample, axis=0).astype(dtype)
        lower, median, upper = (sample[len(sample) * quartile // 4] for quartile in (1, 2, 3))
        if (abs(median) <= upper - lower).all():
            return np.zeros_like(median)  # A zero shift saves the subtraction.
        return median

    def _compute_central_moments(
        self, compute_moments: Callable[..., Any], dtype: DTypeLike, block_rows: int
    ) -> FloatArray:
        """Set `mean`, and return AᵀA or its diagonal, whichever compute_moments(block, shift) gives.

        This is the shifted-data algorithm: one pass about an estimate of the mean, and a second about the
        true mean only if correcting for the estimate would cancel significant digits.
        """
        shift = self._estimate_shift(dtype)
        add = partial(_add_tuples, self._select_adder(block_rows))
        for _ in range(2):
            sums, gram = self.data.reduce(compute_moments, shift, combine=add, block_rows=block_rows)
            offset = np.divide(sums, self.n_rows, dtype=np.float64)
            self.mean = shift + offset
            self._mean_rounding_error = shift - self.mean + offset
            squares = gram.diagonal() if gram.ndim == 2 else gram
            if not (sums * offset > _MAX_CANCELLATION * squares).any():
                break
            shift = self.mean.astype(dtype)
        self._feature_sq_norms = squares - sums * offset
        if gram.ndim == 1:
            return self._feature_sq_norms
        gram = np.ascontiguousarray(gram)
        offset = offset.astype(gram.dtype)
        for start in range(0, self.n_columns, _CORRECTION_ROWS):
            stop = start + _CORRECTION_ROWS
            gram[start:stop] -= sums[start:stop, None] * offset
        return gram


class WideCenteredMatrix(CenteredMatrix):
    """A is the transposed centered data, which must have random access.

    A block holds whole columns of the data, so it is centered independently of the others.
    """

    is_transposed = True

    def __init__(self, data: BlockMatrix) -> None:
        self.data = data
        self.n_columns, self.n_rows = data.shape
        self.max_rank = self.n_columns - 1

    def _take_rows(self, indices: IntArray) -> FloatArray:
        centered, _ = self.center_columns(indices, np.float64)
        return centered.T

    def compute_feature_sq_norms(self) -> FloatArray:
        sq_norms = self.reduce_blocks(lambda A: [np.einsum("ij,ij->i", A, A)], combine=operator.iadd)
        return np.concatenate(sq_norms)

    def _fold_blocks(
        self, summarize: Callable[..., Any], *args: Any, combine: _Combine, dtype: DTypeLike, block_rows: int
    ) -> Any:
        def summarize_block(index: int) -> Any:
            centered, _ = self.center_columns(slice(index * block_rows, (index + 1) * block_rows), dtype)
            return summarize(centered.T, *args)

        n_blocks = math.ceil(self.n_rows / block_rows)
        return fold_tasks(summarize_block, n_blocks, combine)

    def center_columns(self, columns: slice | IntArray, dtype: DTypeLike) -> tuple[FloatArray, FloatArray]:
        """Return these columns of the data, centered and as `dtype`, and their float64 means."""
        values = self.data.read(columns=columns)
        shift = values[0].astype(self._get_centering_dtype(dtype))
        centered = np.subtract(values, shift, dtype=shift.dtype, out=np.empty_like(values, dtype))
        offset = np.ones(len(values), dtype) @ centered / len(values)
        centered -= offset
        return centered, np.add(shift, offset, dtype=np.float64)


def _add_in_float64(total: Any, term: Any) -> FloatArray:
    total = np.asarray(total, np.float64)
    return np.add(total, term, out=total if total.flags.writeable else None)


def _add_tuples(add: _Combine, totals: tuple[FloatArray, ...], terms: tuple[FloatArray, ...]) -> Any:
    return tuple(map(add, totals, terms))


def _summarize_centered_block(
    block: Block, mean: FloatArray, dtype: DTypeLike, summarize: Callable[..., Any], args: tuple[Any, ...]
) -> Any:
    return summarize(subtract_shift(block.X, mean, dtype), *args)


def _compute_diagonal_moments(block: Block, shift: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the column sums and the column sums of squares of block.X - shift."""
    A = subtract_shift(block.X, shift)
    return np.ones(len(A)) @ A, np.einsum("ij,ij->j", A, A)


def _compute_gram(A: FloatArray) -> FloatArray:
    return A.T @ A


def _sum_squares(A: FloatArray) -> Any:
    values = A.ravel(order="K")
    return values @ values


def _apply_gram(A: FloatArray, vectors: FloatArray) -> FloatArray:
    scores = multiply_matrices(A, vectors.T, np.empty((len(A), len(vectors)), A.dtype))
    return (scores.T @ A).astype(np.float64, copy=False)


def _compute_projected_gram(A: FloatArray, basis: FloatArray) -> FloatArray:
    return _compute_gram(A @ basis)


def _sum_squared_residuals(A: FloatArray, basis: FloatArray) -> Any:
    return _sum_squares(A - A @ basis @ basis.T)
