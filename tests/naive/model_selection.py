"""Slow reference implementations for model selection."""

import numpy as np
from scipy.stats import multivariate_normal


def compute_weighted_log_densities(X, weights, means, covariances):
    return np.array(
        [
            np.log(weight) + multivariate_normal(mean, covariance).logpdf(X)
            for weight, mean, covariance in zip(weights, means, covariances, strict=True)
        ]
    )


def link_subclusters(n_samples, edges, min_size):
    """Merge along `edges` in the given order, unless both components have `min_size` samples."""
    labels = np.arange(n_samples)
    for a, b in edges:
        if min((labels == labels[a]).sum(), (labels == labels[b]).sum()) < min_size:
            labels[labels == labels[b]] = labels[a]
    return labels


def compute_fisher_separation(A, B):
    within = np.cov(A.T, bias=True) * len(A) + np.cov(B.T, bias=True) * len(B)
    direction = np.linalg.solve(within, B.mean(axis=0) - A.mean(axis=0))
    projected_a = A @ direction
    projected_b = B @ direction
    return (projected_b.mean() - projected_a.mean()) / (projected_a.std() + projected_b.std())
