"""Neighbor search from the full matrix of distances."""

import numpy as np


def compute_distances(queries, X, metric="euclidean"):
    X = np.asarray(X, np.float64)
    return np.array([_compute_row_distances(query, X, metric) for query in np.asarray(queries, np.float64)])


def compute_self_distances(X, metric="euclidean"):
    """Return the distances between the rows of X, with infinity from a row to itself."""
    distances = compute_distances(X, X, metric)
    np.fill_diagonal(distances, np.inf)
    return distances


def _compute_row_distances(query, X, metric):
    if metric == "euclidean":
        return np.sqrt(((X - query) ** 2).sum(axis=1))
    if metric == "manhattan":
        return np.abs(X - query).sum(axis=1)
    if metric == "cosine":
        return 1 - X @ query / (np.linalg.norm(X, axis=1) * np.linalg.norm(query))
    sines = np.sin((X - query) / 2) ** 2
    return 2 * np.arcsin(np.sqrt(sines[:, 0] + np.cos(query[0]) * np.cos(X[:, 0]) * sines[:, 1]))
