"""The points that a search runs on, with the intermediate results that its methods share."""

from functools import cached_property

import numpy as np

from covey._algorithms.kmeans.fit import fit_kmeans
from covey._algorithms.mixture.em import Monomials
from covey._algorithms.model_selection.graph import NeighborGraph, build_neighbor_graph, compress_labels
from covey._algorithms.model_selection.manifold import Manifold, fit_manifold
from covey._algorithms.silhouette import compute_silhouette_samples
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import FloatArray, IntArray

_MAX_SILHOUETTE_SAMPLES = 1000  # The silhouette takes quadratic time.
_MIN_CLUSTER_SIZE_BOUNDS = (6, 25)


def get_min_cluster_size(n_samples: int) -> int:
    """Return the size below which a group counts as outliers: √n_samples / 3, within fixed bounds."""
    lower, upper = _MIN_CLUSTER_SIZE_BOUNDS
    lower = min(lower, max(n_samples // 4, 1))  # A tiny table must still have room for several clusters.
    return int(np.clip(n_samples**0.5 / 3, lower, upper))


class SearchSample:
    """Distinct, centered points with a total variance of about 1.

    They are in random order, so any prefix is a random subsample. `rows` are the same samples before
    jitter and dimension reduction; by default, the points.
    """

    def __init__(self, points: FloatArray, seed: int, rows: FloatArray | None = None) -> None:
        self.points = points
        self.rows = points if rows is None else rows
        self.seed = seed
        self.n_samples, self.n_features = points.shape
        self.min_cluster_size = get_min_cluster_size(self.n_samples)
        self._kmeans_labels: dict[int, IntArray] = {1: np.zeros(self.n_samples, np.intp)}

    @cached_property
    def graph(self) -> NeighborGraph:
        return build_neighbor_graph(self.points)

    @cached_property
    def monomials(self) -> Monomials:
        return Monomials(self.points)

    @cached_property
    def manifold(self) -> Manifold:
        return fit_manifold(self.rows, self.seed)

    @property
    def cached_cluster_counts(self) -> list[int]:
        """The values of `n_clusters` above 1 for which k-means has been fitted."""
        return sorted(self._kmeans_labels)[1:]

    def get_kmeans_labels(self, n_clusters: int) -> IntArray:
        """Return the k-means labels, fitting them on first use."""
        if n_clusters not in self._kmeans_labels:
            self._kmeans_labels[n_clusters] = compute_kmeans_labels(self.points, n_clusters, self.seed)
        return self._kmeans_labels[n_clusters]

    def compute_silhouette(self, labels: IntArray) -> float:
        """Return the mean silhouette of a subsample, or 0 if it has one cluster or only singletons."""
        return float(compute_sampled_silhouettes(self.points, labels).mean())


def compute_kmeans_labels(points: FloatArray, n_clusters: int, seed: int) -> IntArray:
    """Return consecutive labels for at most `n_clusters` clusters."""
    fit = fit_kmeans(ArrayMatrix(points), min(n_clusters, len(points)), np.random.RandomState(seed))
    return compress_labels(fit.labels)


def compute_sampled_silhouettes(points: FloatArray, labels: IntArray) -> FloatArray:
    """Return the silhouettes of a prefix of the points, or zeros if it has one cluster or only singletons."""
    labels = compress_labels(labels[:_MAX_SILHOUETTE_SAMPLES])
    if not 0 < labels.max() < len(labels) - 1:
        return np.zeros(len(labels))
    return compute_silhouette_samples(points[: len(labels)], labels)
