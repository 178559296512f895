"""Tests of association between a target and columns or predictions.

The tests use ranks, so that a skewed target or a few outliers do not produce a false association.
"""

import numpy as np
from scipy import special

from covey._algorithms.symbolic_regression.least_squares import compute_whitening_matrix
from covey._utils.arrays import FloatArray, IntArray

# The family-wise significance level of each of the two tests of whether any column is associated.
_GLOBAL_ALPHA = 0.01
# The significance level for keeping one column, once some association is established.
_COLUMN_ALPHA = 0.03
# The number of quantile bins of a column in `rank_columns`.
_N_BINS = 8


def compute_unit_ranks(values: FloatArray) -> FloatArray:
    """Return the midranks, centered and scaled to unit norm. They are all 0 for constant values."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2 - len(values) / 2)[inverse]
    return ranks / (np.linalg.norm(ranks) or 1)


def compute_rank_log_likelihood(prediction: FloatArray, y: FloatArray) -> float:
    """Return the log-likelihood ratio, in nats, of a positive Spearman correlation against none."""
    correlation = max(float(compute_unit_ranks(prediction) @ compute_unit_ranks(y)), 0)
    return -(len(y) - 2) / 2 * np.log(max(1 - correlation**2, 1e-12))


def select_significant_columns(X: FloatArray, targets: list[FloatArray]) -> IntArray:
    """Return the columns that pass a marginal or a partial F-test, or none if the global tests fail."""
    n_rows, n_columns = X.shape
    Y = np.column_stack([compute_unit_ranks(y) for y in targets])
    marginal_r2 = np.array([compute_unit_ranks(x) @ Y for x in X.T]) ** 2
    marginal_f = (n_rows - 2) * marginal_r2 / np.maximum(1 - marginal_r2, 1e-15)
    marginal_p = special.fdtrc(1, n_rows - 2, marginal_f).min(axis=1)
    n_tests = marginal_r2.size
    has_association = marginal_p.min() * n_tests < _GLOBAL_ALPHA
    if 2 * n_columns > n_rows:  # Too few rows for a joint regression.
        strongest = np.argsort(marginal_p, kind="stable")[: n_rows // 4 + 1]
        return np.sort(strongest[has_association & (marginal_p[strongest] * n_tests < 10 * _GLOBAL_ALPHA)])
    centered = (X - X.mean(axis=0)).T
    whitening = compute_whitening_matrix(centered)
    coordinates = whitening @ (centered @ Y)
    residual_dof = n_rows - n_columns - 1
    joint_r2 = np.square(coordinates).sum(axis=0)
    noise_variance = np.maximum(1 - joint_r2, 1e-15) / residual_dof
    joint_p = special.fdtrc(n_columns, residual_dof, joint_r2 / n_columns / noise_variance).min()
    has_association |= joint_p * len(targets) < _GLOBAL_ALPHA
    weight_variances = np.square(whitening).sum(axis=0)[:, None] * noise_variance + 1e-300
    partial_f = np.square(whitening.T @ coordinates) / weight_variances
    partial_p = special.fdtrc(1, residual_dof, partial_f).min(axis=1)
    return np.flatnonzero(
        has_association & (np.minimum(marginal_p, partial_p) * len(targets) < _COLUMN_ALPHA)
    )


def rank_columns(X: FloatArray, y: FloatArray, max_columns: int) -> list[int]:
    """Order columns by Kruskal-Wallis statistics of the location and spread of `y` across their bins.

    Constant columns and positive multiples of an earlier column are excluded.
    """
    location = compute_unit_ranks(y)
    responses = location, compute_unit_ranks(np.abs(location))
    scores = np.full(X.shape[1], -np.inf)
    for index, x in enumerate(X.T):
        if np.ptp(x) > 0:
            bins = np.searchsorted(np.sort(x), x) * _N_BINS // len(x)
            counts = np.bincount(bins)
            between_squares = sum(
                np.square(np.bincount(bins, response)) @ (1 / np.maximum(counts, 1)) for response in responses
            )
            scores[index] = len(x) * between_squares - len(responses) * np.count_nonzero(counts)
    ranked = np.argsort(-scores, kind="stable")[: min(np.isfinite(scores).sum(), max_columns)]
    directions = (X[:, ranked] / np.linalg.norm(X[:, ranked], axis=0)).T
    return [
        index
        for rank, index in enumerate(ranked.tolist())
        if not any(np.abs(directions[rank] - earlier).max() < 1e-13 for earlier in directions[:rank])
    ]
