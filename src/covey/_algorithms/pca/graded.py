"""The SVD of data whose columns differ vastly in scale, such as nanosecond timestamps and measurements.

An ordinary SVD has errors relative to the largest column, which then exceed the small components. Householder
QR with row and column pivoting (Cox and Higham, 1998) and the Jacobi SVD (Drmač and Veselić, 2008) have
errors relative to each column, or to each row if the data is transposed.
"""

from functools import partial

import numpy as np

from covey._algorithms.pca.centered_matrix import CenteredMatrix
from covey._algorithms.pca.eigensolvers import FLOAT64_EPS, Eigenpairs
from covey._backend.blas import single_threaded_blas
from covey._utils.arrays import FloatArray

# Below this ratio between the norms of two columns, deflation no longer meets its tolerance: with a full
# basis, and by iteration.
_MIN_NORM_RATIO = 1e-11
_MIN_ITERATIVE_NORM_RATIO = 1e-9
# The rounding error of the factorizations, relative to the norm of each column.
_NOISE_RATIO = 32 * FLOAT64_EPS
# A component leaks into those whose singular value is below this fraction of its own.
_LEAK_RATIO = 1e-4
# Each projection reduces a leak by a factor of about eps, and the first leaves its own rounding error.
_N_PROJECTIONS = 3


def is_graded(matrix: CenteredMatrix, is_iterative: bool) -> bool:
    """Return whether the columns of the data differ so much in scale that it needs this module."""
    sq_norms = matrix.compute_feature_sq_norms()
    min_ratio = _MIN_ITERATIVE_NORM_RATIO if is_iterative else _MIN_NORM_RATIO
    return bool(sq_norms.min(where=sq_norms > 0, initial=np.inf) < min_ratio**2 * sq_norms.max())


def compute_graded_eigenpairs(matrix: CenteredMatrix) -> Eigenpairs:
    """Return all eigenpairs of AᵀA, in one pass over A."""
    from scipy.linalg import lapack

    with single_threaded_blas:
        # Large columns of A need no pivoting until the end, but large rows do.
        compress_block = _compress_rows if matrix.is_transposed else partial(np.linalg.qr, mode="r")
        factor = _compress_rows(matrix.reduce_blocks(compress_block, combine=_compress_rows))
        factor = np.pad(factor, ((0, matrix.n_columns - len(factor)), (0, 0)))
        if not matrix.is_transposed:
            # Otherwise the rounding error between two equal large columns mixes with the small components.
            factor[abs(factor) < _NOISE_RATIO * np.linalg.norm(factor, axis=0)] = 0
        # The options select row and column pivoting, and the right singular vectors only.
        scaled_values, _, vectors, work, _, info = lapack.dgejsv(factor, joba=2, jobu=3, jobv=0, jobp=1)
    if info:
        raise np.linalg.LinAlgError(f"The Jacobi SVD did not converge: dgejsv returned {info}.")
    return Eigenpairs((scaled_values * (work[0] / work[1])) ** 2, vectors)


def _compress_rows(*blocks: FloatArray) -> FloatArray:
    """Return a matrix with the Gram matrix of the stacked `blocks`, and no more rows than columns."""
    from scipy import linalg

    rows = np.vstack(blocks)
    rows = rows[np.argsort(-abs(rows).max(axis=1), kind="stable")]
    _, R, pivots = linalg.qr(rows, overwrite_a=True, mode="raw", pivoting=True, check_finite=False)
    return R[:, np.argsort(pivots)]


def remove_leaks(components: FloatArray, singular_values: FloatArray) -> None:
    """Normalize float64 components, and project each out of the far smaller ones, in place.

    The loading of a small component on a large column is tiny. This computes it to full relative accuracy,
    which the scores need.
    """
    for index, component in enumerate(components):
        component /= np.linalg.norm(component) or 1
        n_similar = np.count_nonzero(singular_values >= _LEAK_RATIO * singular_values[index])
        smaller = components[n_similar:]
        for _ in range(_N_PROJECTIONS):
            smaller -= np.outer(smaller @ component, component)


def count_resolved_components(
    matrix: CenteredMatrix, components: FloatArray, singular_values: FloatArray
) -> int:
    """Return the number of components up to the last one that exceeds the rounding error of its columns."""
    errors = _NOISE_RATIO * np.sqrt(components**2 @ matrix.compute_feature_sq_norms())
    return int(np.flatnonzero(singular_values > errors).max(initial=-1)) + 1
