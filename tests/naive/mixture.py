"""One EM iteration for a Gaussian mixture, from its definition, with a full matrix for every component."""

import numpy as np
from scipy.special import logsumexp


def compute_weighted_log_densities(X, weights, means, covariances):
    """Return log(weight × density), of shape (n_samples, n_components)."""
    columns = []
    for weight, mean, covariance in zip(weights, means, covariances, strict=True):
        sq_distances = [(x - mean) @ np.linalg.solve(covariance, x - mean) for x in X]
        columns.append(np.log(weight) - (np.linalg.slogdet(2 * np.pi * covariance)[1] + sq_distances) / 2)
    return np.column_stack(columns)


def run_em_iteration(X, weights, means, covariances, covariance_type, reg_covar=1e-6):
    """Return the mean log-likelihood of the given parameters, and the new weights, means and covariances."""
    log_densities = compute_weighted_log_densities(X, weights, means, covariances)
    log_totals = logsumexp(log_densities, axis=1)
    responsibilities = np.exp(log_densities - log_totals[:, None]).T
    weights = responsibilities.mean(axis=1)
    means = np.array([np.average(X, axis=0, weights=row) for row in responsibilities])
    covariances = np.array([np.cov(X.T, aweights=row, bias=True) for row in responsibilities])
    identity = np.eye(X.shape[1])
    if covariance_type == "tied":
        covariances[:] = np.average(covariances, axis=0, weights=weights)
    elif covariance_type == "diag":
        covariances *= identity
    elif covariance_type == "spherical":
        covariances = np.array([np.diag(covariance).mean() * identity for covariance in covariances])
    return log_totals.mean(), weights, means, covariances + reg_covar * identity
