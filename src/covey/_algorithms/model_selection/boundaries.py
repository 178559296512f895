"""Tests whether the boundary between two adjacent clusters is real, and measures their separation."""

from math import log, log2, sqrt
from typing import NamedTuple

import numpy as np

from covey._algorithms.model_selection.dip_test import compute_dip_statistic
from covey._algorithms.model_selection.graph import NeighborGraph
from covey._algorithms.model_selection.search_sample import SearchSample
from covey._utils.arrays import FloatArray, IntArray

UNDERSIZED_LOG_ODDS = -50.0  # Marks the boundary of a cluster below `min_cluster_size`.
_SIGNIFICANT_DIP = 3.75  # In standard errors.

# Coefficients of the log odds, from a logistic regression on the boundaries of the generated benchmark suite.
_INTERCEPT = -9.4
_DIP_COEFFICIENT = 3.9
_CUT_SIZE_COEFFICIENT = -0.26  # A long boundary has more freedom to follow random gaps.
_CLUSTER_SIZE_COEFFICIENT = 1.15  # There are many small groups to try, so they need more evidence.
_REGULARITY_COEFFICIENT = 8  # Wide random gaps occur only among irregularly spaced samples.
_SEPARATION_COEFFICIENT = 1.6
_SEPARATION_BOUNDS = (1.5, 2.5)

# Ridge regularization of the within-cluster scatter matrix, which may be singular.
_RELATIVE_RIDGE = 1e-4
_ABSOLUTE_RIDGE = 1e-9
_TINY = 1e-300  # Avoids 0 / 0.

# Caps, so that one isolated or heavy-tailed cluster cannot dominate a mean over clusters.
_MAX_SEPARATION = 2.2
_MAX_KURTOSIS = 3  # That of a Gaussian.


class ClusterStatistics(NamedTuple):
    """A cluster's samples, and statistics that are additive under merging."""

    indices: IntArray
    moments: FloatArray  # The sum of [1, x] [1, x]ᵀ.
    # The sum of nearest distance / core distance. Low on a thin curve; high on a lattice or in many features.
    regularity: float

    @property
    def size(self) -> int:
        return len(self.indices)

    def merge_with(self, other: "ClusterStatistics") -> "ClusterStatistics":
        indices = np.concatenate([self.indices, other.indices])
        return ClusterStatistics(indices, self.moments + other.moments, self.regularity + other.regularity)


class BoundaryTest(NamedTuple):
    """The evidence for one boundary. Instances sort from the weakest to the strongest."""

    log_odds: float  # That the boundary separates two real clusters.
    dip_statistic: float  # In standard errors.
    information: float  # The entropy that the boundary adds to the labels, in bits per sample.

    @property
    def is_significant(self) -> bool:
        return self.log_odds > 0 and self.dip_statistic > _SIGNIFICANT_DIP


def compute_cluster_statistics(sample: SearchSample, labels: IntArray) -> list[ClusterStatistics]:
    """Return the statistics of each label."""
    cluster_indices = np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])
    augmented = np.column_stack([np.ones(sample.n_samples), sample.points])
    regularities = np.bincount(labels, sample.graph.nearest_distances / sample.graph.core_distances)
    return [
        ClusterStatistics(indices, augmented[indices].T @ augmented[indices], regularity)
        for indices, regularity in zip(cluster_indices, regularities, strict=True)
    ]


def find_adjacent_pairs(graph: NeighborGraph, labels: IntArray) -> list[tuple[int, int]]:
    """Return the sorted pairs of labels (a, b), with a < b, that an edge connects."""
    n_clusters = int(labels.max()) + 1
    a = labels[graph.sources]
    b = labels[graph.targets]
    return [divmod(key, n_clusters) for key in np.unique((a * n_clusters + b)[a < b]).tolist()]


def compute_fisher_separation(a: ClusterStatistics, b: ClusterStatistics) -> tuple[float, FloatArray]:
    """Return the separation of two clusters along Fisher's linear discriminant, and the discriminant.

    The separation is the distance between the means over the sum of the standard deviations. The two sides
    of a cut through one uniform or unimodal cluster reach about √3.
    """
    mean_a = a.moments[0, 1:] / a.size
    mean_b = b.moments[0, 1:] / b.size
    scatter_a = a.moments[1:, 1:] - a.moments[0, 1:, None] * mean_a
    scatter_b = b.moments[1:, 1:] - b.moments[0, 1:, None] * mean_b
    mean_difference = mean_b - mean_a
    n_features = len(mean_difference)
    within = scatter_a + scatter_b
    within.flat[:: n_features + 1] += _RELATIVE_RIDGE * within.trace() / n_features + _ABSOLUTE_RIDGE
    direction = np.linalg.solve(within, mean_difference)
    std_a = sqrt(abs(direction @ scatter_a @ direction) / a.size)
    std_b = sqrt(abs(direction @ scatter_b @ direction) / b.size)
    return float(direction @ mean_difference) / (std_a + std_b + _TINY), direction


def compute_separation_and_kurtosis(sample: SearchSample, labels: IntArray) -> tuple[float, float]:
    """Measure each cluster along the discriminant to its least separated neighbor.

    Return the means of the capped separations and kurtoses, weighted by cluster size.
    """
    clusters = compute_cluster_statistics(sample, labels)
    discriminants = {
        (a, b): compute_fisher_separation(clusters[a], clusters[b])
        for a, b in find_adjacent_pairs(sample.graph, labels)
    }
    # In order of decreasing separation, so that each label keeps its least separated pair.
    pairs = sorted(discriminants, key=lambda pair: -discriminants[pair][0])
    nearest = {label: discriminants[pair] for pair in pairs for label in pair}

    totals = np.zeros(2)
    for label, (separation, direction) in nearest.items():
        cluster = clusters[label]
        projected = sample.points[cluster.indices] @ direction
        sq_deviations = np.square(projected - projected.mean())
        kurtosis = cluster.size * (sq_deviations @ sq_deviations) / (sq_deviations.sum() ** 2 + _TINY)
        totals += cluster.size * np.minimum([separation, kurtosis], [_MAX_SEPARATION, _MAX_KURTOSIS])
    mean_separation, mean_kurtosis = (totals / sample.n_samples).tolist()
    return mean_separation, mean_kurtosis


def test_boundary(
    sample: SearchSample, labels: IntArray, a: ClusterStatistics, b: ClusterStatistics
) -> BoundaryTest:
    """Test the boundary between `a` and `b`, which are two of the clusters in `labels`."""
    min_size, max_size = sorted((a.size, b.size))
    total_size = min_size + max_size
    total_bits = total_size * log2(total_size) - min_size * log2(min_size) - max_size * log2(max_size)
    information = total_bits / sample.n_samples
    if min_size < sample.min_cluster_size:
        return BoundaryTest(UNDERSIZED_LOG_ODDS, 0, information)

    dip_statistic, n_cut_edges = compute_dip_statistic(sample.graph, labels, a.indices, b.indices)
    separation, _ = compute_fisher_separation(a, b)
    lower, upper = _SEPARATION_BOUNDS
    log_odds = (
        _DIP_COEFFICIENT * log(1 + dip_statistic)
        + _CUT_SIZE_COEFFICIENT * sqrt(n_cut_edges)
        + _CLUSTER_SIZE_COEFFICIENT * log(min_size / sample.n_samples)
        + _REGULARITY_COEFFICIENT * (a.regularity + b.regularity) / total_size
        + _SEPARATION_COEFFICIENT * min(max(separation, lower), upper)
        + _INTERCEPT
    )
    return BoundaryTest(log_odds, dip_statistic, information)
