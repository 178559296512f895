"""Selects the cheapest solver for the leading eigenpairs of AᵀA: on the Gram matrix, or matrix-free."""

from functools import partial
from typing import Any

import numpy as np

from covey._algorithms.pca.centered_matrix import CenteredMatrix
from covey._algorithms.pca.eigensolvers import (
    FLOAT64_EPS,
    Eigenpairs,
    add_oversampling,
    compute_all_eigenpairs,
    compute_leading_eigenpairs,
    make_random_block,
    run_block_lanczos,
)
from covey._backend.blas import single_threaded_blas
from covey._utils.arrays import FloatArray

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
# The relative accuracy required of each eigenvalue, by the type of the products.
TOLERANCE: dict[np.dtype[Any], float] = {FLOAT32: 2e-5, FLOAT64: 1e-8}

# A Gram matrix of this size takes 800 MB. Above it, a few components are always found matrix-free.
MAX_GRAM_SIZE = 10_000
# Centering a block costs about as much as multiplying it by this many more vectors.
_CENTERING_COST = 12
# From the eigenvectors of a float32 Gram matrix, one float64 iteration is usually enough.
_WARM_START_BUDGET = 4


def count_accurate_eigenvalues(values: FloatArray) -> int:
    """Return how many of the descending `values` a float64 Gram matrix resolves to `TOLERANCE`."""
    return int(np.count_nonzero(values > FLOAT64_EPS / TOLERANCE[FLOAT64] * values[:1]))


def estimate_product_error(dtype: np.dtype[Any], largest_value: float, value: float) -> float:
    """Return the rounding error of AᵀA v in `dtype`, for a unit vector v with vᵀAᵀA v = `value`."""
    relative_error = 4 * float(np.finfo(dtype).eps) + 256 * FLOAT64_EPS
    return relative_error * np.sqrt(value) * np.sqrt(max(value, largest_value))


def compute_eigenpairs(matrix: CenteredMatrix, k: int, dtype: np.dtype[Any]) -> tuple[Eigenpairs, float]:
    """Return either k or all eigenpairs of AᵀA, and its trace.

    Raises FloatingPointError if the products are outside the range of `dtype`.
    """
    is_small_subset = matrix.n_columns >= max(12 * add_oversampling(k), 500)
    if is_small_subset and (result := _solve_matrix_free(matrix, k, dtype)):
        return result
    gram = matrix.compute_gram(dtype)
    trace = float(gram.trace(dtype=np.float64))
    if not np.isfinite(trace):
        raise FloatingPointError
    pairs = _solve_gram(gram, k, dtype, TOLERANCE[dtype])
    if len(pairs.values) == matrix.n_columns:
        return pairs, trace
    if is_small_subset or count_accurate_eigenvalues(pairs.values) >= k:
        return pairs.truncate(k), trace
    # At this size, inaccurate eigenvalues are refined faster from a full basis than by iteration.
    return compute_all_eigenpairs(gram), trace


def _solve_matrix_free(
    matrix: CenteredMatrix, k: int, dtype: np.dtype[Any]
) -> tuple[Eigenpairs, float] | None:
    """Run Lanczos on the data. Return None if the Gram matrix in `dtype` would be cheaper."""
    size = matrix.n_columns
    block_size = add_oversampling(k)
    if size > MAX_GRAM_SIZE:
        iteration_budget = None
        use_random_start = True
    else:
        # This many iterations cost as much as a float32 Gram matrix.
        break_even = 4 * size // (5 * (block_size + _CENTERING_COST) * dtype.itemsize)
        iteration_budget = break_even + 2
        use_random_start = break_even >= 5 and _estimate_iteration_count(matrix, k) <= break_even
    # A warm start takes several passes over the data, which pays only in memory.
    use_warm_start = dtype == FLOAT64 and matrix.data.has_random_access
    if not (use_random_start or use_warm_start):
        return None

    trace = matrix.compute_trace()
    is_in_float32_range = 1e-15 < trace < 1e30
    if not (is_in_float32_range if dtype == FLOAT32 else np.isfinite(trace)):
        raise FloatingPointError
    run_lanczos = partial(
        run_block_lanczos,
        partial(matrix.apply_gram, dtype=dtype),
        k,
        tolerance=TOLERANCE[dtype],
        estimate_error=partial(estimate_product_error, dtype, 0),
    )
    pairs = None
    if use_random_start:
        pairs = run_lanczos(make_random_block(block_size, size), iteration_budget=iteration_budget)
    if pairs is None and use_warm_start and is_in_float32_range:
        start = _solve_gram(matrix.compute_float32_gram(), k, FLOAT32, TOLERANCE[dtype]).truncate(block_size)
        pairs = run_lanczos(start.vectors.T, iteration_budget=_WARM_START_BUDGET)
    return None if pairs is None else (pairs.truncate(k), trace)


def _estimate_iteration_count(matrix: CenteredMatrix, k: int) -> float:
    """Predict the Lanczos iteration count from the spectral gap of a row sample (the Chebyshev bound)."""
    n_tracked = add_oversampling(k)
    sample = matrix.sample_rows(4 * n_tracked + 80)
    with single_threaded_blas:
        gram = np.nan_to_num(sample @ sample.T, posinf=0, neginf=0)
        values = np.linalg.eigvalsh(gram)[::-1].clip(0)
    gap_ratio = values[k - 1] / (values[n_tracked - 1] + FLOAT64_EPS * values[0] + 1e-300)
    return 2 + 8 / np.arccosh(max(2 * gap_ratio - 1, 1.001))


def _solve_gram(gram: FloatArray, k: int, dtype: np.dtype[Any], tolerance: float) -> Eigenpairs:
    """Decompose a Gram matrix of `dtype` products; in float32 only if its k leading values are similar."""
    if dtype == FLOAT32:
        upper_bound = np.sqrt(np.einsum("ij,ij", gram, gram))  # On every eigenvalue: the Frobenius norm.
        lower_bound = (gram.trace() - np.sqrt(k) * upper_bound) / len(gram)  # On the k-th eigenvalue.
        max_resolvable = lower_bound * TOLERANCE[FLOAT32] / np.finfo(FLOAT32).eps
        if not 1e-15 < upper_bound < min(max_resolvable, 1e18):
            dtype = FLOAT64
    # Iterations on an explicit matrix are cheap, so the tolerance is tightened.
    return compute_leading_eigenpairs(gram.astype(dtype, copy=False), k, tolerance**1.25)
