"""DBSCAN on a k-d tree: the connected components of the core points, then the border points."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from covey._algorithms.density.core_points import find_core_components
from covey._algorithms.neighbors.kdtree import KDTree, build_kdtree, to_exclusive_radius
from covey._algorithms.neighbors.ordering import gather_rows, restore_row_order
from covey._algorithms.neighbors.queries import Queries, map_query_batches
from covey._algorithms.neighbors.search import TreeValues, aggregate_min_costs, search_tree
from covey._utils.arrays import Array, FloatArray, IntArray

BorderRule = Literal["first", "nearest"]

# Greater than any reduced distance, and finite when doubled.
_MIN_RANK_COST = 1e307
# The k-distance curve ends at this quantile, so that one outlier does not determine its chord.
_KNEE_MAX_QUANTILE = 0.999


def run_dbscan(
    tree: KDTree,
    self_queries: Queries,
    eps: float,
    min_samples: int,
    sample_weight: FloatArray | None,
    border: BorderRule,
) -> tuple[IntArray, IntArray]:
    """Return each row's label, and the indices of the core rows."""
    core_labels, candidates = find_core_components(tree, self_queries, eps, min_samples, sample_weight)
    labels = restore_row_order(tree.order, core_labels)
    core_indices = np.flatnonzero(labels >= 0)
    assigner = _BorderAssigner(tree, core_labels, eps, border)
    labels[tree.order[candidates]] = assigner.assign_labels(self_queries, candidates)
    return labels, core_indices


def choose_eps(k_distances: FloatArray) -> float:
    """Return the knee of the sorted k-distances: the point of the upper half farthest below its chord."""
    curve = k_distances[k_distances > 0]  # Zeros come from duplicates, and do not indicate a scale.
    start = len(curve) // 2
    curve = curve[start : max(int(_KNEE_MAX_QUANTILE * len(curve)), start + 1)]
    if not len(curve):
        return float(np.finfo(float).tiny)
    knee = curve[np.argmax(np.linspace(curve[0], curve[-1], len(curve)) - curve)]
    return float(knee) * (1 + 1e-12)  # The row at the knee must be core, however eps rounds when squared.


class BorderPredictor:
    """Labels new points as border points, using a tree of only the core points."""

    def __init__(
        self, core_points: Array, core_labels: IntArray, manhattan: bool, eps: float, border: BorderRule
    ) -> None:
        if not len(core_points):  # A tree needs one point. Its label of -1 excludes it from searches.
            core_points = np.zeros((1, core_points.shape[1]))
            core_labels = np.array([-1])
        tree = build_kdtree(core_points, manhattan)
        self._assigner = _BorderAssigner(tree, core_labels[tree.order], eps, border)

    def predict(self, points: Array) -> IntArray:
        def assign_batch(queries: Queries) -> list[IntArray]:
            return [self._assigner.assign_labels(queries, np.arange(len(queries.points)))]

        return map_query_batches(self._assigner.tree, points, assign_batch)[0]


@dataclass(eq=False)
class _BorderAssigner:
    """Assigns each query the label of a core point within eps, or -1.

    The "first" rule takes the lowest such label. The "nearest" rule takes that of the nearest core point, and
    breaks ties by the clusters' coordinates, so that the result does not depend on row order.
    """

    tree: KDTree
    core_labels: IntArray  # By position, and -1 for a non-core point.
    eps: float
    rule: BorderRule

    def assign_labels(self, queries: Queries, query_indices: IntArray) -> IntArray:
        radius = to_exclusive_radius(self.tree, self.eps)
        if self.rule == "first":
            positions = self._find_lowest_ranked(queries, query_indices, radius)
        else:
            positions = self._find_nearest(queries, query_indices, radius)
        return np.where(positions < 0, -1, self.core_labels[positions])

    def _find_lowest_ranked(
        self, queries: Queries, query_indices: IntArray, radius: FloatArray | float
    ) -> IntArray:
        _, positions = search_tree(
            self.tree, queries, query_indices, radius=radius, point_min_costs=self._rank_costs
        )
        return positions[:, 0]

    def _find_nearest(self, queries: Queries, query_indices: IntArray, radius: float) -> IntArray:
        distances, positions = search_tree(
            self.tree, queries, query_indices, k=2, radius=radius, point_min_costs=self._core_only_costs
        )
        nearest = positions[:, 1]
        tied = np.flatnonzero((distances[:, 0] == distances[:, 1]) & (nearest >= 0))
        if len(tied):
            radii = np.nextafter(distances[tied, 0], np.inf)
            nearest[tied] = self._find_lowest_ranked(queries, query_indices[tied], radii)
        return nearest

    @cached_property
    def _core_only_costs(self) -> TreeValues:
        """Minimum costs that exclude the non-core points."""
        return aggregate_min_costs(np.where(self.core_labels < 0, np.inf, 0))

    @cached_property
    def _rank_costs(self) -> TreeValues:
        """Minimum costs that exceed every distance, so that a search orders core points by cluster rank."""
        if self.rule == "first":
            ranks = np.arange(self.core_labels.max() + 1)
        else:
            ranks = _rank_by_coordinates(self.tree.points, self.core_labels)
        costs = _MIN_RANK_COST * (1 + ranks / max(len(ranks), 1))
        return aggregate_min_costs(gather_rows(np.append(costs, np.inf), self.core_labels))


def _rank_by_coordinates(points: FloatArray, labels: IntArray) -> IntArray:
    """Rank the clusters by the coordinates of their lexicographically smallest points."""
    n_clusters = labels.max() + 1
    smallest = np.flatnonzero(labels >= 0)
    for column in points.T:
        minima = np.full(n_clusters, np.inf)
        np.minimum.at(minima, labels[smallest], column[smallest])
        smallest = smallest[column[smallest] == minima[labels[smallest]]]
    sort_keys = np.zeros(n_clusters, np.intp)
    sort_keys[labels[smallest[np.lexsort(points[smallest].T)]]] = np.arange(len(smallest))
    return sort_keys.argsort().argsort()
