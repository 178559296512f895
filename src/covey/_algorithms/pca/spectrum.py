"""The leading eigenpairs of AᵀA, with the accuracy of an SVD of A.

Forming AᵀA squares the condition number, which loses the eigenvalues far below the largest. Each result is
therefore checked against its own rounding error: float32 products are repeated in float64, and eigenvalues
that float64 cannot resolve are recomputed from the data after deflating the larger ones, or by `graded` if
the cause is the scale of the columns. The data is never copied.
"""

import math
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.pca.centered_matrix import CenteredMatrix
from covey._algorithms.pca.eigensolvers import (
    FLOAT64_EPS,
    Eigenpairs,
    add_oversampling,
    compute_all_eigenpairs,
    make_random_block,
    run_block_lanczos,
)
from covey._algorithms.pca.graded import compute_graded_eigenpairs, is_graded
from covey._algorithms.pca.solver_selection import (
    FLOAT32,
    FLOAT64,
    MAX_GRAM_SIZE,
    TOLERANCE,
    compute_eigenpairs,
    count_accurate_eigenvalues,
    estimate_product_error,
)
from covey._backend.blas import single_threaded_blas
from covey._backend.block_matrix import Block
from covey._utils.arrays import FloatArray
from covey._utils.finite import MIN_SQUARABLE, check_ranges_squarable, raise_non_finite

# Below either limit, float32 products save too little to risk repeating them in float64.
_MIN_FLOAT32_COLUMNS = 48
_MIN_FLOAT32_MULTIPLICATIONS = 2**26
# The sample on which collinearity is tested, and the least eigenvalue of its correlation matrix that passes.
_COLLINEARITY_SAMPLE_ROWS = 256
_COLLINEARITY_SAMPLE_COLUMNS = 64
_MIN_CORRELATION_EIGENVALUE = 0.01
# A deflation round locks the eigenvalues that are at least this fraction of the largest unlocked one.
_LOCKING_RATIO = 1e-5


class Spectrum(NamedTuple):
    """The leading eigenpairs of AᵀA, and how they were computed."""

    values: FloatArray
    vectors: FloatArray  # One per column.
    trace: float
    residual_trace: float  # The sum of the omitted eigenvalues.
    dtype: np.dtype[Any]  # The type in which products with A were accurate enough.
    is_iterative: bool  # Whether the vectors may be accurate only to a tolerance, not to rounding error.
    is_graded: bool = False  # Whether the columns of the data differ vastly in scale.


def compute_spectrum(matrix: CenteredMatrix, n_components: int | float, exact: bool) -> Spectrum:
    """Return `n_components` eigenpairs; for a float, the fewest that exceed that fraction of the trace."""
    n_pairs = max(n_components, 1) if isinstance(n_components, int) and not exact else matrix.n_columns
    try_float32 = not exact and _should_try_float32(matrix, n_components)
    for dtype in (FLOAT32, FLOAT64) if try_float32 else (FLOAT64,):
        with suppress(FloatingPointError):
            return _compute_spectrum_in_dtype(matrix, n_components, n_pairs, dtype)
    return raise_non_finite(matrix.data.reduce(_compute_max_abs, combine=np.maximum))


def _compute_spectrum_in_dtype(
    matrix: CenteredMatrix, n_components: int | float, n_pairs: int, dtype: np.dtype[Any]
) -> Spectrum:
    """Raises FloatingPointError if products in `dtype` lack the range or the precision."""
    pairs, trace = compute_eigenpairs(matrix, n_pairs, dtype)
    if dtype == FLOAT64 and trace < MIN_SQUARABLE**2 * matrix.n_rows:
        from covey._algorithms.scaling.statistics import compute_min_max  # Imports Numba.

        check_ranges_squarable(*compute_min_max(matrix.data))
    if isinstance(n_components, int):
        k = n_components
    else:
        k = _count_values_exceeding(pairs.values, n_components * trace * (1 + 1e-14))
    rank = min(k, matrix.max_rank)
    if dtype == FLOAT32 and not _is_float32_accurate(pairs, rank, matrix.n_rows):
        raise FloatingPointError

    is_iterative = len(pairs.values) < matrix.n_columns
    needs_refinement = count_accurate_eigenvalues(pairs.values) < rank
    residual_cancels = (trace - pairs.values[:k].sum()) * TOLERANCE[dtype] < np.finfo(dtype).eps * trace
    is_ill_conditioned = needs_refinement or (k < matrix.max_rank and residual_cancels)
    if is_ill_conditioned and matrix.n_columns <= MAX_GRAM_SIZE and is_graded(matrix, is_iterative):
        return _compute_graded_spectrum(matrix, k)
    if needs_refinement:
        _refine_by_deflation(matrix, pairs, rank)
    values, vectors = pairs.truncate(k)
    values[rank:] = 0

    residual_trace = 0.0
    if k < matrix.max_rank:
        residual_trace = max(trace - values.sum(), 0)
        # If that subtraction cancelled too many digits, measure the residual on the data.
        if residual_cancels:
            if is_iterative and not needs_refinement and dtype == FLOAT64:
                vectors = _apply_power_step(matrix, vectors)
            residual_trace = matrix.compute_residual_trace(vectors)
    return Spectrum(values, vectors, trace, float(residual_trace), dtype, is_iterative)


def _compute_graded_spectrum(matrix: CenteredMatrix, k: int) -> Spectrum:
    pairs = compute_graded_eigenpairs(matrix)
    pairs.values[matrix.max_rank :] = 0
    trace = float(pairs.values.sum())
    residual_trace = float(pairs.values[k:].sum())
    return Spectrum(*pairs.truncate(k), trace, residual_trace, FLOAT64, is_iterative=False, is_graded=True)


def _compute_max_abs(block: Block) -> FloatArray:
    return abs(block.X).max(axis=0, keepdims=True)


def _count_values_exceeding(values: FloatArray, total: float) -> int:
    """Return the fewest leading `values` whose sum exceeds `total`, or all of them."""
    cumulative = np.maximum(values, 0).cumsum()
    return min(int(np.searchsorted(cumulative, total, side="right")) + 1, len(values))


def _should_try_float32(matrix: CenteredMatrix, n_components: int | float) -> bool:
    """Return whether float32 products are likely to be both faster and accurate enough."""
    n_columns = matrix.n_columns
    if matrix.data.dtype != FLOAT32:
        return False
    if n_columns < _MIN_FLOAT32_COLUMNS or n_columns**2 * matrix.n_rows < _MIN_FLOAT32_MULTIPLICATIONS:
        return False
    if 2 * n_components <= n_columns:
        return True
    if matrix.n_rows < 8 * n_columns:  # The eigendecomposition then dominates the cost.
        return False
    # The smallest eigenvalues are requested, and float32 loses them if the columns are collinear.
    column_step = math.ceil(n_columns / _COLLINEARITY_SAMPLE_COLUMNS)
    sample = matrix.sample_rows(_COLLINEARITY_SAMPLE_ROWS)[:, ::column_step]
    sample = sample[:, sample.any(axis=0)]
    sample = np.nan_to_num(sample / np.linalg.norm(sample, axis=0))
    with single_threaded_blas:
        return bool(np.linalg.eigvalsh(sample.T @ sample).min(initial=1) > _MIN_CORRELATION_EIGENVALUE)


def _is_float32_accurate(pairs: Eigenpairs, k: int, n_rows: int) -> bool:
    """Return whether the k leading eigenvalues meet the tolerance despite float32 rounding.

    The error of an eigenvalue is proportional to the sums of squares of the columns that its vector loads on.
    """
    sq_loadings = pairs.vectors**2
    float32_info = np.finfo(np.float32)
    # Repeated data values round in the same direction, so their errors accumulate and do not cancel.
    relative_error = 16 * float(float32_info.eps)
    underflow_error = float(float32_info.tiny) * n_rows
    with single_threaded_blas:
        errors = relative_error * (sq_loadings @ pairs.values @ sq_loadings[:, :k]) + underflow_error
    return bool((errors <= TOLERANCE[FLOAT32] * pairs.values[:k] + FLOAT64_EPS * pairs.values[0]).all())


def _refine_by_deflation(matrix: CenteredMatrix, pairs: Eigenpairs, k: int) -> None:
    """Recompute the small eigenpairs among the first k, in place.

    Each round locks the largest remaining pairs, and solves again in their orthogonal complement.
    """
    values, vectors = pairs
    n_locked = 0
    noise_floor = 0.0  # The variance that rounding of the locked vectors leaks into their complement.
    while values[n_locked] > noise_floor and n_locked + count_accurate_eigenvalues(values[n_locked:]) < k:
        remaining = values[n_locked:]
        locked = remaining[remaining >= _LOCKING_RATIO * remaining[0]]
        noise_floor += 16 * FLOAT64_EPS**2 * locked[0] * (locked[0] / locked).sum()
        n_locked += len(locked)
        if len(values) == matrix.n_columns:  # The complement has an explicit basis.
            gram = matrix.compute_projected_gram(vectors[:, n_locked:].copy())
            values[n_locked:], rotation = compute_all_eigenpairs(gram)
            vectors[:, n_locked:] = vectors[:, n_locked:] @ rotation
        else:
            vectors[:, :n_locked] = _apply_power_step(matrix, vectors[:, :n_locked])
            n_unlocked = k - n_locked
            refined = run_block_lanczos(
                matrix.apply_gram,
                n_unlocked,
                make_random_block(add_oversampling(n_unlocked), matrix.n_columns),
                TOLERANCE[FLOAT64],
                estimate_error=partial(estimate_product_error, FLOAT64, values[0]),
                locked_vectors=vectors[:, :n_locked].T,
            )
            assert refined is not None  # There is no budget, and the block is wider than `n_unlocked`.
            values[n_locked:], vectors[:, n_locked:] = refined.truncate(n_unlocked)
    remaining = values[n_locked:]
    remaining[remaining <= noise_floor] = 0


def _apply_power_step(matrix: CenteredMatrix, vectors: FloatArray) -> FloatArray:
    """Run one subspace iteration, which removes the components of far smaller eigenvalues from `vectors`."""
    products = matrix.apply_gram(vectors.T)
    with single_threaded_blas:
        return np.linalg.qr(products.T).Q
