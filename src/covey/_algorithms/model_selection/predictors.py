"""Predictors that assign training rows and new rows to clusters. Their state is plain arrays."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from covey._algorithms.mixture.em import Mixture, Monomials, compute_weighted_log_densities
from covey._algorithms.neighbors.kdtree import KDTree, build_kdtree
from covey._algorithms.neighbors.search import query_neighbors
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, BoolArray, FloatArray, IntArray

_BLOCK_VALUES = 2**19  # Bounds the temporary arrays of one block.
_MIN_BLOCK_ROWS = 64
_MAX_COORDINATE = 1e30  # Points are clipped to this, so that their squares stay finite.
_MIN_LOG_RATIO = -50  # Avoids underflow in `exp`. Smaller terms cannot change a sum of at least 1.


class Assignments(NamedTuple):
    """A predictor's result for each row."""

    labels: IntArray  # int32; -1 for noise.
    confidence: FloatArray  # float32, from 0 to 1.
    is_outlier: BoolArray


@dataclass(frozen=True)
class ClusterPredictor(ABC):
    """Projects a row to (row - origin) @ axes.T, and assigns it the cluster of its nearest prototype."""

    origin: FloatArray  # (n_columns,)
    axes: FloatArray  # (n_dimensions, n_columns)
    clusters: IntArray  # (n_prototypes,). The cluster of each prototype.
    radii: FloatArray  # (n_prototypes,). A point farther than this from its prototype is an outlier.
    # So is a row farther than this from `origin`, which the projection may hide.
    max_norm: float = field(default=np.inf, kw_only=True)
    # Whether a point beyond its prototype's radius is noise. Segments cover the whole space instead.
    has_noise: bool = field(default=True, kw_only=True)

    @property
    def n_clusters(self) -> int:
        return int(self.clusters.max()) + 1

    @property
    def n_columns(self) -> int:
        return len(self.origin)

    def predict(self, X: Array) -> Assignments:
        """Assign each row. An outlier's confidence falls with the square of its distance; noise has 0."""
        labels = np.empty(len(X), np.int32)
        confidence = np.empty(len(X), np.float32)
        is_outlier = np.empty(len(X), bool)

        def predict_block(start: int, stop: int) -> None:
            centered = X[start:stop] - self.origin
            points = np.clip(centered @ self.axes.T, -_MAX_COORDINATE, _MAX_COORDINATE)
            prototypes, distances, block_confidence = self._find_nearest_prototypes(points)
            radii = self.radii[prototypes]
            with np.errstate(over="ignore"):
                norms = np.sqrt(np.einsum("ij,ij->i", centered, centered))
            is_beyond_radius = ~(distances <= radii)
            far_rows = np.flatnonzero(is_beyond_radius | (norms > self.max_norm))
            labels[start:stop] = self.clusters[prototypes]
            confidence[start:stop] = block_confidence
            is_outlier[start:stop] = False

            is_outlier[start + far_rows] = True
            is_noise = is_beyond_radius[far_rows] & self.has_noise
            labels[start + far_rows[is_noise]] = -1
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = np.fmin(radii[far_rows] / distances[far_rows], self.max_norm / norms[far_rows])
            confidence[start + far_rows] *= np.where(is_noise, 0, ratios**2)

        block_rows = _BLOCK_VALUES // max(self.n_columns, self._n_values_per_row)
        map_ranges(predict_block, len(X), max(block_rows, _MIN_BLOCK_ROWS))
        return Assignments(labels, confidence, is_outlier)

    def renumber_clusters(self, numbers: IntArray) -> Self:
        """Return a copy in which cluster i is `numbers[i]`."""
        return replace(self, clusters=numbers[self.clusters])

    @property
    @abstractmethod
    def _n_values_per_row(self) -> int:
        """The number of temporary values that `_find_nearest_prototypes` needs per point."""

    @abstractmethod
    def _find_nearest_prototypes(self, points: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
        """Return each point's prototype index, its distance to that prototype, and the confidence."""


@dataclass(frozen=True)
class GaussianPredictor(ClusterPredictor):
    """One Gaussian per cluster. Distance is Mahalanobis distance, and confidence is posterior probability."""

    weights: FloatArray
    means: FloatArray
    covariances: FloatArray

    @property
    def _n_values_per_row(self) -> int:
        return len(self.weights) + (len(self.axes) + 2) ** 2 // 2  # Log densities and monomials.

    def _find_nearest_prototypes(self, points: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
        mixture = Mixture("full", self.weights, self.means, self.covariances)
        log_densities = compute_weighted_log_densities(Monomials(points), mixture)
        components = log_densities.argmax(axis=0)
        log_max = log_densities.max(axis=0)
        log_density_at_means = np.log(self.weights) - np.linalg.slogdet(2 * np.pi * self.covariances)[1] / 2
        distances = np.sqrt(2 * np.abs(log_density_at_means[components] - log_max))
        probabilities = 1 / np.exp(np.maximum(log_densities - log_max, _MIN_LOG_RATIO)).sum(axis=0)
        return components, distances, probabilities


@dataclass(frozen=True)
class PrototypePredictor(ClusterPredictor):
    """A nearest-prototype classifier, for clusters of any shape."""

    points: FloatArray
    confidence: FloatArray  # Increases with the fraction of the prototype's neighbors in its cluster.

    @property
    def _n_values_per_row(self) -> int:
        return len(self.axes) + 8

    @cached_property
    def _tree(self) -> KDTree:
        return build_kdtree(self.points)

    def _find_nearest_prototypes(self, points: FloatArray) -> tuple[IntArray, FloatArray, FloatArray]:
        distances, indices = query_neighbors(self._tree, 1, points)
        return indices[:, 0], distances[:, 0], self.confidence[indices[:, 0]]
