"""Fits a and b of UMAP's similarity 1 / (1 + a d^(2b)) between points at distance d in the embedding."""

from functools import lru_cache

import numpy as np

# Gauss-Newton converges within 15 iterations for min_dist from 0 to 1.
_N_ITERATIONS = 25


@lru_cache
def fit_similarity_curve(min_dist: float) -> tuple[float, float]:
    """Return the least-squares (a, b) for min(1, exp(min_dist - d)), with distances in units of `spread`.

    The grid is umap-learn's. Gauss-Newton on (log a, b) is shorter to run than scipy.optimize is to import.
    """
    distances = np.linspace(0, 3, 300)[1:]
    target = np.minimum(np.exp(min_dist - distances), 1)
    design = np.column_stack([np.ones(len(distances)), 2 * np.log(distances)])
    parameters = np.array([0.0, 1.0])
    for _ in range(_N_ITERATIONS):
        similarity = 1 / (1 + np.exp(design @ parameters))
        jacobian = design * (similarity * (similarity - 1))[:, None]
        parameters += np.linalg.solve(jacobian.T @ jacobian, jacobian.T @ (target - similarity))
    return float(np.exp(parameters[0])), float(parameters[1])
