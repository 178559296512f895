"""The cluster search's Gaussian mixtures, which have a uniform background component and small-sample priors.

The data is a small, centered sample, so its monomials are accurate, and are computed once for all fits.
"""

from typing import Literal, NamedTuple

import numpy as np

from covey._algorithms.mixture.gaussians import (
    Gaussians,
    Moments,
    compute_precision_factors,
    count_parameters,
    estimate_parameters,
)
from covey._algorithms.mixture.monomials import Monomials as Monomials
from covey._algorithms.mixture.monomials import expand_log_densities
from covey._algorithms.mixture.softmax import apply_softmax
from covey._utils.arrays import FloatArray, IntArray

# As in scikit-learn. "tied_spherical" is one variance for all components and features, as k-means assumes.
CovarianceType = Literal["tied_spherical", "spherical", "tied", "full"]

_MAX_ITER = 60
_MAX_BACKGROUND_WEIGHT = 0.25
# EM cannot raise a weight of 0, so the background starts with 1% of each sample and keeps 0.1 samples.
_INITIAL_RESPONSIBILITY = 0.99
_MIN_BACKGROUND_COUNT = 0.1
_REG_COVAR = 1e-7  # Added to every variance. The data is scaled to a total variance of about 1.
_COUNT_EPSILON = 1e-9  # Avoids a division by zero for an empty component.
_VARIANCE_PRIOR_COUNT = 0.1  # Pseudo-samples that shrink a component's total variance to the pooled one.


class Mixture(NamedTuple):
    """The parameters of a mixture."""

    covariance_type: CovarianceType
    weights: FloatArray  # (n_components,). The background's weight is 1 - weights.sum().
    means: FloatArray  # (n_components, n_features)
    covariances: FloatArray  # (n_components, n_features, n_features). The first axis is 1 if tied.


class MixtureFit(NamedTuple):
    """A fitted mixture and its per-sample results."""

    mixture: Mixture
    bic: float  # Bayesian information criterion. Lower is better.
    labels: IntArray  # The most probable Gaussian component.
    log_density: FloatArray
    background_probability: FloatArray


def fit_mixture(
    monomials: Monomials, labels: IntArray, covariance_type: CovarianceType, tol: float = 3e-4
) -> MixtureFit:
    """Fit one component per label, initialized from `labels`.

    EM stops when an iteration raises the mean log-likelihood by less than `tol`.
    """
    n_samples = monomials.n_samples
    n_components = labels.max() + 1
    # The background is uniform on the bounding box of the data.
    feature_ranges = np.ptp(monomials.features, axis=1)
    log_volume = np.log(feature_ranges + _REG_COVAR**0.5).sum()

    responsibilities = (labels == np.arange(n_components)[:, None]) * _INITIAL_RESPONSIBILITY
    previous_log_likelihood = -np.inf
    for _ in range(_MAX_ITER):
        mixture = _estimate_parameters(monomials, responsibilities, covariance_type)
        background_weight = max(1 - mixture.weights.sum(), _MIN_BACKGROUND_COUNT / n_samples)
        log_background = np.log(background_weight) - log_volume

        responsibilities = compute_weighted_log_densities(monomials, mixture)
        log_density = apply_softmax(responsibilities, log_background)
        log_likelihood = log_density.mean()
        if log_likelihood - previous_log_likelihood < tol:
            break
        previous_log_likelihood = log_likelihood

    # The background's weight is one more parameter.
    n_parameters = count_parameters(n_components, monomials.n_features, covariance_type) + 1
    return MixtureFit(
        mixture,
        bic=n_parameters * np.log(n_samples) - 2 * log_likelihood * n_samples,
        labels=responsibilities.argmax(axis=0),
        log_density=log_density,
        background_probability=np.exp(log_background - log_density),
    )


def compute_weighted_log_densities(monomials: Monomials, mixture: Mixture) -> FloatArray:
    """Return log(weight × density), of shape (n_components, n_samples)."""
    gaussians = Gaussians(mixture.weights, mixture.means, compute_precision_factors(mixture.covariances))
    return monomials.evaluate_polynomials(expand_log_densities(gaussians))


def merge_redundant_components(monomials: Monomials, fit: MixtureFit) -> IntArray:
    """Return the labels of `fit` after greedily merging the pairs of components whose merge lowers BIC."""
    n_features = monomials.n_features
    used_labels, labels = np.unique(fit.labels, return_inverse=True)
    memberships = (fit.labels == used_labels[:, None]) * (1 - fit.background_probability)
    moments = memberships @ monomials.values.T
    component_penalty = (n_features + 1) * (n_features + 2) / 4 * np.log(monomials.n_samples)

    def compute_cost(sums: FloatArray) -> FloatArray:
        """Return BIC / 2, up to a constant, of the Gaussians that have these sums of monomials."""
        counts = sums[..., :1] + _COUNT_EPSILON
        means = sums[..., 1 : 1 + n_features] / counts
        second_moments = monomials.unpack_symmetric(sums[..., 1 + n_features :] / counts)
        covariances = second_moments - means[..., None] * means[..., None, :]
        log_volume = np.linalg.slogdet(covariances + _REG_COVAR * np.eye(n_features))[1] / 2
        return counts[..., 0] * (log_volume - np.log(counts[..., 0])) + component_penalty

    roots = np.arange(len(moments))
    costs = compute_cost(moments)
    gains = np.array([costs[i] + costs - compute_cost(moments[i] + moments) for i in roots])
    np.fill_diagonal(gains, -np.inf)
    while gains.max() > 0:
        kept, removed = divmod(int(gains.argmax()), len(gains))
        roots[roots == removed] = kept
        moments[kept] += moments[removed]
        costs[kept] = compute_cost(moments[kept])
        costs[removed] = -np.inf
        gains[kept] = gains[:, kept] = costs[kept] + costs - compute_cost(moments[kept] + moments)
        gains[kept, kept] = gains[removed] = gains[:, removed] = -np.inf
    return np.unique(roots, return_inverse=True)[1][labels]


def _estimate_parameters(
    monomials: Monomials, responsibilities: FloatArray, covariance_type: CovarianceType
) -> Mixture:
    """Run the M step."""
    is_tied = covariance_type in ("tied_spherical", "tied")
    moments = monomials.compute_moments(responsibilities, is_tied)
    if not is_tied:
        moments = _add_covariance_prior(moments)
    counts, means, covariances = estimate_parameters(moments, covariance_type, _REG_COVAR, _COUNT_EPSILON)
    weights = counts / min(monomials.n_samples, counts.sum() / (1 - _MAX_BACKGROUND_WEIGHT))
    return Mixture(covariance_type, weights, means, covariances)


def _add_covariance_prior(moments: Moments) -> Moments:
    """Shrink each covariance toward the pooled one, rescaled to the component's own total variance.

    The prior is worth n_features / 2 samples. It keeps a small component from becoming singular.
    """
    scatters = moments.scatters
    counts = moments.counts + _COUNT_EPSILON
    prior_count = scatters.shape[1] / 2
    pooled = scatters.sum(axis=0) / counts.sum()
    traces = np.trace(scatters, axis1=1, axis2=2) + _VARIANCE_PRIOR_COUNT * np.trace(pooled)
    total_variances = traces / (counts + _VARIANCE_PRIOR_COUNT)
    priors = total_variances[:, None, None] * pooled / max(np.trace(pooled), _REG_COVAR)
    shrinkage = counts / (counts + prior_count)
    return moments._replace(scatters=(scatters + prior_count * priors) * shrinkage[:, None, None])
