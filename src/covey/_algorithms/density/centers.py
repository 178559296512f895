"""The weighted centroid and medoid of each cluster."""

from itertools import pairwise

import numpy as np

from covey._algorithms.distances import Metric, compute_pairwise_distances
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import FloatArray, IntArray, as_readonly_contiguous

# Distances per task. The minimum row count amortizes the preparation of the other operand.
_TILE_VALUES = 2**17
_MIN_TILE_ROWS = 64


def compute_centroids(X: FloatArray, labels: IntArray, weights: FloatArray) -> FloatArray:
    means = [weights[members] @ X[members] / weights[members].sum() for members in _group_by_label(labels)]
    return np.reshape(means, (-1, X.shape[1]))


def compute_medoids(X: FloatArray, labels: IntArray, weights: FloatArray, metric: Metric) -> FloatArray:
    """Return the row of each cluster with the lowest weighted sum of distances, in O(size²) time."""
    points = metric.embed_rows(X)
    medoid_indices = [
        members[_find_medoid(as_readonly_contiguous(points[members]), weights[members], metric)]
        for members in _group_by_label(labels)
    ]
    return X[medoid_indices]


def _group_by_label(labels: IntArray) -> list[IntArray]:
    """Return the row indices of each cluster. Label -1 is excluded."""
    order = labels.argsort(kind="stable")
    return [order[start:stop] for start, stop in pairwise(np.bincount(labels + 1).cumsum())]


def _find_medoid(points: FloatArray, weights: FloatArray, metric: Metric) -> int:
    def sum_distances(start: int, stop: int) -> FloatArray:
        distances = compute_pairwise_distances(points[start:stop], points, metric)
        return metric.from_embedded_distances(distances) @ weights

    tile_rows = max(_TILE_VALUES // len(points), _MIN_TILE_ROWS)
    return int(np.concatenate(map_ranges(sum_distances, len(points), tile_rows)).argmin())
