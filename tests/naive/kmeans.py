"""A reference implementation of Lloyd's algorithm."""

import numpy as np


def compute_sq_distances(X, Y):
    return ((np.asarray(X, float)[:, None] - np.asarray(Y, float)[None]) ** 2).sum(axis=2)


def run_lloyd(X, centers, weight, n_iter):
    """Return the centers and labels after `n_iter` iterations, or None if a cluster becomes empty."""
    for _ in range(n_iter):
        labels = compute_sq_distances(X, centers).argmin(axis=1)
        if len(set(labels[weight > 0])) < len(centers):
            return None
        means = [np.average(X[labels == j], axis=0, weights=weight[labels == j]) for j in range(len(centers))]
        centers = np.array(means, X.dtype)
    return centers, compute_sq_distances(X, centers).argmin(axis=1)
