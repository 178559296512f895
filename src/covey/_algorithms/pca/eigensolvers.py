"""The leading eigenpairs of a symmetric matrix, from LAPACK or by block Lanczos iteration."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from covey._algorithms.pca.blas_products import balance_block_rows, multiply_matrices
from covey._backend.blas import get_blas_thread_count, single_threaded_blas
from covey._backend.thread_pool import get_thread_count, map_ranges
from covey._utils.arrays import FloatArray

FLOAT64_EPS = float(np.finfo(np.float64).eps)
_FLOAT64_TINY = np.finfo(np.float64).tiny

# Extra eigenpairs to track. They widen the spectral gap after the k-th, which speeds up convergence.
_N_OVERSAMPLES = 8
# Multithreaded LAPACK is faster than one thread from this matrix size.
_MIN_THREADED_SIZE = 700
_MAX_ITERATIONS = 500
# Iterations on an explicit matrix, beyond which LAPACK is used instead.
_DENSE_ITERATION_BUDGET = 60
# The least factor by which an iteration is assumed to reduce the error, when extrapolating convergence.
_MIN_CONVERGENCE_RATE = 1.5


class Eigenpairs(NamedTuple):
    """Eigenpairs in float64, in descending order of eigenvalue."""

    values: FloatArray
    vectors: FloatArray  # One per column.

    def truncate(self, k: int) -> "Eigenpairs":
        """Return views of the k leading pairs."""
        return Eigenpairs(self.values[:k], self.vectors[:, :k])


def add_oversampling(k: int) -> int:
    """Return how many eigenpairs to track in order to find k."""
    return k + _N_OVERSAMPLES


def compute_leading_eigenpairs(matrix: FloatArray, k: int, tolerance: float) -> Eigenpairs:
    """Return k eigenpairs that meet the relative `tolerance`, followed by others that may not."""
    size = len(matrix)
    n_tracked = add_oversampling(k)
    if size >= 24 * k + 400:
        # A small block needs the fewest products, and with an explicit matrix the extra steps are cheap.
        block = make_random_block(4 * max(n_tracked // 24, 1), size)
        apply_matrix = partial(_multiply_symmetric, matrix)
        pairs = run_block_lanczos(apply_matrix, k, block, tolerance, iteration_budget=_DENSE_ITERATION_BUDGET)
        if pairs is not None:
            return pairs
    if size >= max(6 * n_tracked, 128):
        from scipy import linalg

        with _limit_lapack_threads(size):
            values, vectors = linalg.eigh(matrix, subset_by_index=(size - n_tracked, size - 1))
        if len(values) == n_tracked:  # LAPACK's bisection can return too few among equal eigenvalues.
            return _reverse_eigenpairs(values, vectors)
    return compute_all_eigenpairs(matrix)


def compute_all_eigenpairs(matrix: FloatArray) -> Eigenpairs:
    """Return the full eigendecomposition. Only the lower triangle of `matrix` is read."""
    with _limit_lapack_threads(len(matrix)):
        return _reverse_eigenpairs(*np.linalg.eigh(matrix.astype(np.float64, copy=False)))


def _limit_lapack_threads(size: int) -> AbstractContextManager[None]:
    """Let LAPACK use its own threads on a large matrix, unless they exceed `n_jobs` or the CPU quota."""
    if size >= _MIN_THREADED_SIZE and 1 < get_blas_thread_count() <= get_thread_count():
        return nullcontext()
    return single_threaded_blas


def _reverse_eigenpairs(values: FloatArray, vectors: FloatArray) -> Eigenpairs:
    """Convert LAPACK's output, which is in ascending order."""
    return Eigenpairs(values[::-1].astype(np.float64), vectors[:, ::-1].astype(np.float64))


def _multiply_symmetric(matrix: FloatArray, rows: FloatArray) -> FloatArray:
    """Return rows @ matrix as float64, computed in `matrix.dtype` on the thread pool."""
    columns = rows.astype(matrix.dtype).T
    out = np.empty(columns.shape, matrix.dtype)

    def multiply_block(start: int, stop: int) -> None:
        multiply_matrices(matrix[start:stop], columns, out[start:stop])

    map_ranges(multiply_block, len(matrix), balance_block_rows(len(matrix), 2**24 // columns.nbytes))
    return out.T.astype(np.float64, order="C")


def make_random_block(n_vectors: int, size: int) -> FloatArray:
    """Return Gaussian start vectors, one per row. The seed is fixed, so that results are deterministic."""
    return np.random.default_rng(0).standard_normal((n_vectors, size))


def _estimate_float64_error(largest_value: float) -> float:
    return 256 * FLOAT64_EPS * largest_value


def run_block_lanczos(
    apply_matrix: Callable[[FloatArray], FloatArray],
    k: int,
    block: FloatArray,
    tolerance: float,
    *,
    estimate_error: Callable[[float], float] = _estimate_float64_error,
    locked_vectors: FloatArray | None = None,
    iteration_budget: int | None = None,
) -> Eigenpairs | None:
    """Run block Lanczos with full reorthogonalization and thick restarts.

    Parameters
    ----------
    apply_matrix : callable
        Returns rows @ M, for the symmetric matrix M.
    k : int
        The number of leading eigenpairs that must converge.
    block : ndarray of shape (block_size, size)
        The start vectors.
    tolerance : float
        A pair has converged when its eigenvalue has this relative accuracy, or its residual is at the
        rounding error of `apply_matrix`.
    estimate_error : callable
        Returns that rounding error, given the largest eigenvalue.
    locked_vectors : ndarray of shape (n_locked, size), optional
        Orthonormal rows to deflate: only their orthogonal complement is searched.
    iteration_budget : int, optional
        Give up once convergence is predicted to take more iterations. An iteration multiplies about
        `add_oversampling(k)` vectors.

    Returns
    -------
    Eigenpairs or None
        `add_oversampling(k)` Ritz pairs. None if over budget, or if the multiplicity of an eigenvalue may
        exceed the block size.
    """
    block_size, size = block.shape
    n_tracked = add_oversampling(k)
    n_locked = 0 if locked_vectors is None else len(locked_vectors)
    steps_per_iteration = math.ceil(n_tracked / block_size)
    restart_size = 2 * n_tracked
    capacity = 2 * restart_size + steps_per_iteration * block_size

    workspace = np.empty((n_locked + capacity, size))  # The locked vectors, then the Krylov basis.
    workspace[:n_locked] = locked_vectors
    basis = workspace[n_locked:]
    projected = np.zeros((capacity, capacity))  # The lower triangle of basis @ M @ basis.T.
    n_basis = 0
    previous_error = np.inf

    # The products are small, so BLAS threads would spend longer synchronizing than multiplying.
    with single_threaded_blas:
        block = orthonormalize_rows(block, workspace[:n_locked])
        for iteration in count(1):
            for _ in range(steps_per_iteration):
                basis[n_basis : n_basis + block_size] = block
                n_basis += block_size
                spanned = workspace[: n_locked + n_basis]
                product = apply_matrix(block)
                coefficients = product @ spanned.T
                projected[n_basis - block_size : n_basis, :n_basis] = coefficients[:, n_locked:]
                product -= coefficients @ spanned
                block = orthonormalize_rows(product, spanned)
            values, rotation = compute_all_eigenpairs(projected[:n_basis, :n_basis])
            # Only the product of the last block has a component outside the basis.
            residuals = np.hypot.reduce(block @ product.T @ rotation[-block_size:, :k])

            # The error of a Ritz value is at most its residual, and at most residual² / gap, where the gap
            # is to the Ritz value one block further down.
            allowed_errors = tolerance * abs(values[:k])
            gaps = values[:k] - values[np.minimum(np.arange(k) + block_size, n_tracked) - 1]
            rounding_error = estimate_error(max(values[0], 0)) + _FLOAT64_TINY
            allowed_residuals = allowed_errors**0.5 * np.maximum(allowed_errors, gaps) ** 0.5 + rounding_error
            error = (residuals / allowed_residuals).max()
            if error <= 1 or iteration == _MAX_ITERATIONS:
                break
            if iteration_budget is not None and iteration > 2:
                convergence_rate = max(previous_error / error, _MIN_CONVERGENCE_RATE)
                if error > convergence_rate ** (iteration_budget - iteration):
                    return None
            previous_error = error

            if n_basis > 2 * restart_size:  # Thick restart: keep only the leading Ritz vectors.
                basis[:restart_size] = rotation[:, :restart_size].T @ basis[:n_basis]
                projected[:restart_size, :restart_size] = np.diag(values[:restart_size])
                n_basis = restart_size

        if _has_unresolved_multiplicity(values[:k], residuals + allowed_errors + rounding_error, block_size):
            return None
        return Eigenpairs(values[:n_tracked], (rotation[:, :n_tracked].T @ basis[:n_basis]).T)


def _has_unresolved_multiplicity(values: FloatArray, errors: FloatArray, block_size: int) -> bool:
    """Return whether `block_size` consecutive values are equal within `errors`, and a smaller one follows.

    Block Lanczos finds at most `block_size` copies of an eigenvalue, so the smaller value may have displaced
    a further copy.
    """
    first = slice(-block_size)
    last = slice(block_size - 1, -1)
    is_cluster = values[first] - values[last] <= 4 * np.maximum(errors[first], errors[last])
    precedes_smaller = values[first] - values[-1] > errors[first]
    return bool((is_cluster & precedes_smaller).any())


def orthonormalize_rows(rows: FloatArray, basis: FloatArray) -> FloatArray:
    """Orthonormalize `rows` against each other and against the orthonormal rows of `basis`.

    Linearly dependent rows are replaced with random directions, so the row count is preserved.
    """
    rows = rows / (abs(rows).max(axis=1, keepdims=True) + _FLOAT64_TINY)
    for attempt in count():
        mean_sq_norm = np.vdot(rows, rows) / len(rows)
        rows -= rows @ basis.T @ basis
        sq_norms, rotation = np.linalg.eigh(rows @ rows.T)
        # Directions below this floor come out shorter than 1, and are normalized by the next attempt.
        min_sq_norm = 1e-14 * mean_sq_norm + _FLOAT64_TINY
        rows = (rotation / np.sqrt(np.maximum(sq_norms, min_sq_norm))).T @ rows
        if sq_norms[0] > 1e-3 * mean_sq_norm:  # Little cancellation, so rounding error was not amplified.
            break
        is_dependent = sq_norms < min_sq_norm
        if attempt > 0 and is_dependent.any():
            rng = np.random.default_rng([attempt, len(basis)])
            rows[is_dependent] = rng.normal(0, rows.shape[1] ** -0.5, rows[is_dependent].shape)
    return rows
