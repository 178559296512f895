"""Probabilistic PCA: the likelihood of samples, and the choice of rank by model evidence."""

from math import lgamma, log, pi
from typing import NamedTuple

import numpy as np

from covey._backend.block_matrix import BlockMatrix
from covey._utils.arrays import Array, FloatArray
from covey._utils.finite import raise_non_finite


class ProbabilisticPCA(NamedTuple):
    """The Gaussian model of Tipping and Bishop (1999)."""

    mean: FloatArray
    components: FloatArray
    variance: FloatArray  # Along each component.
    noise_variance: float  # Along every direction orthogonal to the components.

    def compute_covariance(self) -> FloatArray:
        return self._build_matrix(self.variance, self.noise_variance)

    def compute_precision(self) -> FloatArray:
        model = self._regularize()
        return self._build_matrix(1 / model.variance, 1 / model.noise_variance)

    def compute_log_likelihood(self, rows: BlockMatrix) -> Array:
        """Return the log-density of each row."""
        model = self._regularize()
        k, n_columns = self.components.shape
        log_determinant = np.log(model.variance).sum() + (n_columns - k) * log(model.noise_variance)
        constant = log_determinant + n_columns * log(2 * pi)
        dtype = np.result_type(rows.dtype, self.components)
        return rows.map(_fill_log_likelihood, *model, constant, width=None, dtype=dtype)

    def _regularize(self) -> "ProbabilisticPCA":
        """Replace zero variances with the rounding error, so that the covariance is invertible."""
        floor = float(np.finfo(self.components.dtype).eps * (self.variance.max(initial=0) or 1))
        variance = np.where(self.variance > 0, self.variance, floor)
        return self._replace(variance=variance, noise_variance=self.noise_variance or floor)

    def _build_matrix(self, eigenvalues: FloatArray, noise_eigenvalue: float) -> FloatArray:
        """Return the matrix with `eigenvalues` along the components and `noise_eigenvalue` elsewhere."""
        k, n_columns = self.components.shape
        if k == n_columns:
            noise_eigenvalue = 0.0
        matrix = self.components.T * (eigenvalues - noise_eigenvalue) @ self.components
        matrix.flat[:: n_columns + 1] += noise_eigenvalue
        return matrix


def _fill_log_likelihood(
    X: FloatArray,
    mean: FloatArray,
    components: FloatArray,
    variance: FloatArray,
    noise_variance: float,
    constant: float,
    out: FloatArray,
) -> None:
    with np.errstate(invalid="ignore"):
        centered = X - mean
        scores = centered @ components.T
        sq_mahalanobis = scores**2 @ (1 / variance)
        if len(components) < len(mean):
            centered -= scores @ components
            sq_mahalanobis += np.einsum("ij,ij->i", centered, centered) / noise_variance
    if not np.isfinite(sq_mahalanobis).all():
        raise_non_finite(X)
    out[:] = -(sq_mahalanobis + constant) / 2


def estimate_rank(variance: FloatArray, n_rows: int) -> int:
    """Return the rank with the highest evidence (Minka, 2000, equation 30), given all the variances."""
    n_columns = len(variance)
    min_variance = 1e-15 * min(variance[0], 1)
    max_rank = min(int((variance > min_variance).sum()), n_columns - 1)
    if max_rank == 0:
        return 0
    # From here on, arrays have one entry per candidate rank.
    ranks = np.arange(1, max_rank + 1)
    signal = variance[:max_rank]
    n_omitted = n_columns - ranks
    tail_sums = variance[::-1].cumsum()[::-1]
    noise = np.maximum(tail_sums[ranks] / n_omitted, min_variance)
    n_parameters = n_columns * ranks - ranks * (ranks + 1) / 2

    log_prior = np.cumsum([lgamma(m / 2) - m / 2 * log(pi) - log(2) for m in n_omitted + 1])
    log_likelihood = -n_rows / 2 * (np.log(signal).cumsum() + n_omitted * np.log(noise))
    # The log-determinant of the Hessian has a term for each pair of directions that includes a retained one.
    log_determinant = np.cumsum(
        [
            _sum_log_gaps(value, variance[i + 1 :]) + _sum_log_gaps(1 / value, 1 / signal[:i])
            for i, value in enumerate(signal)
        ]
    )
    log_determinant += n_omitted * [
        _sum_log_gaps(1 / value, 1 / signal[: i + 1]) for i, value in enumerate(noise)
    ]
    log_volume = (n_parameters + ranks) / 2 * (log(2 * pi) - log(n_rows))
    log_evidence = log_prior + log_likelihood + log_volume - log_determinant / 2
    return int(ranks[log_evidence.argmax()])


def _sum_log_gaps(larger: FloatArray, smaller: FloatArray) -> float:
    """Return the sum of log(larger - smaller), with each gap at least the rounding error."""
    return np.log(np.maximum(larger - smaller, 1e-16 * larger)).sum()
