"""The parameters and the sufficient statistics of Gaussian components.

Covariances, scatters and precision factors take one of three shapes: (n_components, n_features, n_features);
(1, n_features, n_features) if tied; or (n_components, n_features) for the diagonals of diagonal matrices.
"""

from typing import NamedTuple

import numpy as np

from covey._utils.arrays import FloatArray

# scikit-learn adds this to each component's count, so that an empty component has finite parameters.
_COUNT_EPSILON = 10 * np.finfo(np.float64).eps
TINY = np.finfo(np.float64).tiny


class Gaussians(NamedTuple):
    """Weighted Gaussians, in the form that densities are computed from."""

    weights: FloatArray  # (n_components,)
    means: FloatArray  # (n_components, n_features)
    precision_factors: FloatArray  # The upper triangular U whose U Uᵀ is the precision matrix.

    @property
    def is_diagonal(self) -> bool:
        return self.precision_factors.ndim == 2

    @property
    def is_tied(self) -> bool:
        return len(self.precision_factors) < len(self.means)

    def compute_log_peaks(self) -> FloatArray:
        """Return log(weight × density) of each component at its mean."""
        factors = self.precision_factors
        diagonals = factors if self.is_diagonal else factors.diagonal(axis1=1, axis2=2)
        return np.log(np.maximum(self.weights, TINY)) + np.log(diagonals / (2 * np.pi) ** 0.5).sum(axis=1)


class Moments(NamedTuple):
    """Sums over samples, weighted by each component's responsibilities."""

    counts: FloatArray  # (n_components,)
    means: FloatArray  # (n_components, n_features)
    scatters: (
        FloatArray  # Sums of outer products of deviations from `means`. If tied, summed over components.
    )

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of samples, by the pairwise update of Chan, Golub and LeVeque."""
        counts = self.counts + other.counts
        fractions = other.counts / np.maximum(counts, TINY)
        shifts = other.means - self.means
        between = sum_outer_products(self.counts * fractions, shifts, self.scatters.shape)
        means = self.means + fractions[:, None] * shifts
        return Moments(counts, means, self.scatters + other.scatters + between)


def sum_outer_products(weights: FloatArray, vectors: FloatArray, shape: tuple[int, ...]) -> FloatArray:
    """Return each component's weight × v vᵀ in the given shape of scatters."""
    weighted = weights[:, None] * vectors
    if len(shape) == 2:
        return weighted * vectors
    return (weighted.T @ vectors)[None] if shape[0] == 1 else weighted[:, :, None] * vectors[:, None, :]


def get_scatter_shape(covariance_type: str, n_components: int, n_features: int) -> tuple[int, ...]:
    if covariance_type in ("diag", "spherical"):
        return n_components, n_features
    return (n_components if covariance_type == "full" else 1), n_features, n_features


def estimate_parameters(
    moments: Moments, covariance_type: str, reg_covar: float, count_epsilon: float = _COUNT_EPSILON
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Run the M step. Return the counts, means and covariances, with `reg_covar` added to each variance."""
    counts = moments.counts + count_epsilon
    means = moments.means * (moments.counts / counts)[:, None]
    # The mean of an almost empty component moves toward the origin, which adds to the scatter around it.
    scatters = moments.scatters + sum_outer_products(
        moments.counts, moments.means - means, moments.scatters.shape
    )
    divisors = counts if len(scatters) == len(counts) else counts.sum(keepdims=True)
    if scatters.ndim == 2:
        variances = scatters / divisors[:, None] + reg_covar
        if covariance_type == "spherical":
            variances[:] = variances.mean(axis=1, keepdims=True)
        return counts, means, variances
    covariances = scatters / divisors[:, None, None]
    identity = np.eye(means.shape[1])
    if covariance_type in ("spherical", "tied_spherical"):
        covariances = covariances.trace(axis1=1, axis2=2)[:, None, None] / len(identity) * identity
    return counts, means, covariances + reg_covar * identity


def compute_precision_factors(covariances: FloatArray) -> FloatArray:
    """Return the precision factors. Raise LinAlgError unless the covariances are positive definite."""
    if covariances.ndim == 3:
        # Elimination does not pivot in an upper triangular matrix, so this inverse is a back substitution.
        return np.linalg.inv(np.linalg.cholesky(covariances).mT)
    if not (covariances > 0).all():
        raise np.linalg.LinAlgError("A variance is not positive.")
    return 1 / np.sqrt(covariances)


def compute_precisions(factors: FloatArray) -> FloatArray:
    return factors**2 if factors.ndim == 2 else factors @ factors.mT


def count_parameters(n_components: int, n_features: int, covariance_type: str) -> int:
    """Return the number of free parameters of a mixture whose weights sum to 1."""
    n_matrix_entries = n_features * (n_features + 1) // 2
    n_covariance_parameters = {
        "tied_spherical": 1,
        "spherical": n_components,
        "diag": n_components * n_features,
        "tied": n_matrix_entries,
        "full": n_components * n_matrix_entries,
    }
    return n_components * (n_features + 1) - 1 + n_covariance_parameters[covariance_type]
