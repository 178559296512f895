"""Fits principal components, from the covariance matrix of tall data or the row Gram matrix of wide data."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.pca.blas_products import BLOCK_VALUES
from covey._algorithms.pca.centered_matrix import TallCenteredMatrix, WideCenteredMatrix
from covey._algorithms.pca.eigensolvers import make_random_block, orthonormalize_rows
from covey._algorithms.pca.graded import count_resolved_components, remove_leaks
from covey._algorithms.pca.projection import project_rows
from covey._algorithms.pca.solver_selection import MAX_GRAM_SIZE, count_accurate_eigenvalues
from covey._algorithms.pca.spectrum import Spectrum, compute_spectrum
from covey._backend.blas import single_threaded_blas
from covey._backend.block_matrix import BlockMatrix
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray
from covey._utils.exceptions import InputError

# The most components of out-of-memory data whose covariance matrix is too large to form.
_MAX_MATRIX_FREE_COMPONENTS = 500
# The fewest columns per task, to amortize its overhead when the columns are long.
_MIN_BLOCK_COLUMNS = 256
# Entries of a component that are this many epsilons apart tie for the largest magnitude.
_SIGN_TIE_EPSILONS = 64


class PCAFit(NamedTuple):
    """Principal components, by descending variance. `mean` and `components` have the dtype of the data."""

    mean: FloatArray  # (n_columns,)
    components: FloatArray  # (k, n_columns), orthonormal, each with its largest entry positive
    variance: FloatArray  # (k,), with divisor n - 1; exactly 0 where there is only rounding error
    total_variance: float
    residual_variance: float  # The variance that the k components do not explain.
    training_scores: FloatArray | None = None  # Set if the solver yields them as a by-product.

    @property
    def variance_ratio(self) -> FloatArray:
        """Each component's fraction of the total variance."""
        return self.variance / (self.total_variance or 1)

    def compute_scores(self, rows: BlockMatrix) -> Array:
        """Return the scores of `rows`, which must be the training data. For new data, use `project_rows`."""
        if self.training_scores is not None:
            return self.training_scores
        return project_rows(rows, self.mean, self.components)


def fit_pca(rows: BlockMatrix, n_components: int | float | None = None, *, exact: bool = False) -> PCAFit:
    """Fit principal components.

    `n_components` is a count of at most min(rows.shape), a fraction of the variance, or None for all.
    `exact` disables float32 products and iterative solvers, which are accurate only to a tolerance.
    """
    n_rows, n_columns = rows.shape
    if n_components is None:
        n_components = min(n_rows, n_columns)
    with np.errstate(all="ignore"):
        if rows.has_random_access:
            if n_rows < n_columns:
                return _fit_wide(rows, n_components, exact)
        elif n_columns > MAX_GRAM_SIZE and not 1 <= n_components <= _MAX_MATRIX_FREE_COMPONENTS:
            raise InputError(
                f"n_components={n_components} needs the covariance matrix of {n_columns:,} columns, which is "
                "too large for data that is not in memory; "
                f"ask for 1 to {_MAX_MATRIX_FREE_COMPONENTS} components, or load it as a NumPy array."
            )
        return _fit_tall(rows, n_components, exact)


def _fit_tall(rows: BlockMatrix, n_components: int | float, exact: bool) -> PCAFit:
    """Compute the components as eigenvectors of the covariance matrix."""
    matrix = TallCenteredMatrix(rows)
    spectrum = compute_spectrum(matrix, n_components, exact)
    components = np.ascontiguousarray(spectrum.vectors.T, rows.dtype)
    _flip_signs(components)
    return _build_fit(rows, spectrum, matrix.mean, components)


def _fit_wide(rows: BlockMatrix, n_components: int | float, exact: bool) -> PCAFit:
    """Compute the scores as eigenvectors of the row Gram matrix, and the components as sums of rows."""
    n_rows, n_columns = rows.shape
    matrix = WideCenteredMatrix(rows)
    spectrum = compute_spectrum(matrix, min(n_components, matrix.max_rank), exact)
    if n_components == n_rows:  # Centering reduces the rank by one, so the last component has no variance.
        spectrum = spectrum._replace(
            values=np.append(spectrum.values, 0), vectors=np.pad(spectrum.vectors, ((0, 0), (0, 1)))
        )
    singular_values = np.sqrt(spectrum.values)
    is_nonzero = singular_values > 0
    row_weights = spectrum.vectors / np.where(is_nonzero, singular_values, np.inf)
    row_weights = row_weights.T.astype(spectrum.dtype, order="C")
    mean = np.empty(n_columns)
    components = np.empty((len(singular_values), n_columns), np.float64 if spectrum.is_graded else rows.dtype)

    def fill_columns(start: int, stop: int) -> None:
        centered, mean[start:stop] = matrix.center_columns(slice(start, stop), spectrum.dtype)
        np.matmul(row_weights, centered, out=components[:, start:stop])

    map_ranges(fill_columns, n_columns, max(BLOCK_VALUES // n_rows, _MIN_BLOCK_COLUMNS))
    rank = int(is_nonzero.sum())
    with single_threaded_blas:
        if spectrum.is_graded:
            remove_leaks(components[:rank], singular_values[:rank])
            rank = count_resolved_components(matrix, components[:rank], singular_values[:rank])
            components[rank:] = 0
            singular_values[rank:] = 0
            spectrum.values[rank:] = 0
        _reorthogonalize(components[:rank], count_accurate_eigenvalues(spectrum.values))
        _complete_basis(components, rank)
    components = components.astype(rows.dtype, copy=False)
    signs = _flip_signs(components)
    fit = _build_fit(rows, spectrum, mean, components)
    if spectrum.is_iterative:
        return fit
    return fit._replace(training_scores=(spectrum.vectors * (singular_values * signs)).astype(rows.dtype))


def _reorthogonalize(components: FloatArray, n_accurate: int) -> None:
    """Orthonormalize components[n_accurate:] against all earlier rows, in place, by Cholesky QR."""
    k, n_columns = components.shape
    if n_accurate >= k:
        return
    cholesky_factor = np.linalg.cholesky((components @ components.T).astype(np.float64))
    transform = np.linalg.inv(cholesky_factor)[n_accurate:]

    def transform_columns(start: int, stop: int) -> None:
        components[n_accurate:, start:stop] = transform @ components[:, start:stop]

    map_ranges(transform_columns, n_columns, max(BLOCK_VALUES // k, _MIN_BLOCK_COLUMNS))


def _complete_basis(components: FloatArray, rank: int) -> None:
    """Replace components[rank:], which are zero, with any orthonormal complement of the earlier rows."""
    k, n_columns = components.shape
    if rank == k - 1 and 4 * k > n_columns:  # For one missing row, a projection is cheaper than the QR below.
        basis = components[:rank].astype(np.float64, copy=False)
        components[rank:] = orthonormalize_rows(make_random_block(1, n_columns), basis)
    elif rank < k:
        # Any k columns contain k - rank orthogonal directions, so the other columns can stay zero.
        Q = np.linalg.qr(components[:rank, :k].T.astype(np.float64), mode="complete").Q
        components[rank:, :k] = Q[:, rank:].T


def _flip_signs(components: FloatArray) -> FloatArray:
    """Make the largest entry of each component positive, in place, and return the signs applied.

    Among entries that tie within rounding error, the first decides.
    """
    signs = np.ones(len(components))
    tie_ratio = 1 - _SIGN_TIE_EPSILONS * np.finfo(components.dtype).eps

    def flip_block(start: int, stop: int) -> None:
        block = components[start:stop]
        magnitudes = abs(block)
        pivots = (magnitudes >= tie_ratio * magnitudes.max(axis=1, keepdims=True)).argmax(axis=1)
        signs[start:stop] = np.copysign(1, block[np.arange(len(block)), pivots])
        if (signs[start:stop] < 0).any():
            block *= signs[start:stop, None].astype(block.dtype)

    map_ranges(flip_block, len(components), max(BLOCK_VALUES // components.shape[1], 1))
    return signs


def _build_fit(rows: BlockMatrix, spectrum: Spectrum, mean: FloatArray, components: FloatArray) -> PCAFit:
    """Convert sums of squares to variances, and set the last that are only quantization noise to zero."""
    n_rows, n_columns = rows.shape
    divisor = max(n_rows - 1, 1)
    variance = spectrum.values / divisor
    # Storing a value in `rows.dtype` changes it by up to eps / 2 of its magnitude.
    relative_noise = (float(np.finfo(rows.dtype).eps) / 2) ** 2 * (1 + n_columns / n_rows)
    candidates = np.flatnonzero(variance <= relative_noise * (abs(mean).max() ** 2 + variance[:1]))
    if len(candidates):
        mean_squares = mean**2 + variance[:8] @ components[:8] ** 2  # Per column, from the leading terms.
        for j in candidates[::-1]:
            if variance[j] > relative_noise * (components[j] ** 2 @ mean_squares):
                break
            variance[j] = 0
    return PCAFit(
        mean.astype(rows.dtype),
        components,
        variance,
        spectrum.trace / divisor,
        spectrum.residual_trace / divisor,
    )
