"""Slow references for UMAP's graph and gradient."""

import numpy as np
from scipy.optimize import brentq
from scipy.spatial.distance import cdist


def compute_fuzzy_graph(X, n_neighbors, metric="euclidean", set_op_mix_ratio=1.0):
    """Return the dense graph of rows without ties, for local_connectivity=1."""
    distances = cdist(X, X, metric)
    directed = np.zeros_like(distances)
    for i, row in enumerate(distances):
        neighbors = np.argsort(row)[1:n_neighbors]
        excess = row[neighbors] - row[neighbors[0]]
        sigma = brentq(lambda s, d: np.exp(-d / s).sum() - np.log2(n_neighbors), 1e-9, 1e9, args=(excess,))
        directed[i, neighbors] = np.exp(-excess / sigma)
    intersection = directed * directed.T
    union = directed + directed.T - intersection
    return set_op_mix_ratio * union + (1 - set_op_mix_ratio) * intersection


def compute_forces(graph, positions, negatives, a, b, repulsion):
    """Return the force on each vertex of a dense graph, if all have the same negative samples."""
    forces = np.zeros(positions.shape)
    for i, position in enumerate(positions):
        for j in np.flatnonzero(graph[i]):
            difference = position - positions[j]
            sq_distance = difference @ difference
            gradient = 2 * a * b * sq_distance ** (b - 1) / (1 + a * sq_distance**b) * difference
            forces[i] -= 2 * graph[i, j] * gradient
        for j in negatives:
            difference = position - positions[j]
            sq_distance = difference @ difference
            force = 2 * b / (0.001 + sq_distance) / (1 + a * sq_distance**b) * difference
            forces[i] += repulsion * graph[i].sum() * force.clip(-4, 4)
    return forces
