"""The exact minimum spanning tree under mutual reachability distance, by Borůvka's algorithm."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.density.union_find import find_root
from covey._algorithms.neighbors.kdtree import KDTree, from_reduced_distance, to_reduced_distance
from covey._algorithms.neighbors.ordering import restore_row_order
from covey._algorithms.neighbors.queries import Queries, make_self_queries, map_query_batches
from covey._algorithms.neighbors.search import (
    TreeValues,
    aggregate_components,
    aggregate_min_costs,
    search_tree,
)
from covey._backend.jit import kernel
from covey._utils.arrays import Array, FloatArray, IntArray

# Neighbors cached per point. They cost memory, and resolve most of the early rounds without a search.
_MIN_CACHED_NEIGHBORS = 5
_MAX_CACHED_NEIGHBORS = 16
# When many points must search, one in this many goes first, to tighten the bounds of the components.
_PILOT_STRIDE = 16


class SpanningTree(NamedTuple):
    edges: IntArray  # (n - 1, 2): pairs of row indices, by increasing weight.
    weights: FloatArray  # (n - 1,)
    core_distances: FloatArray  # (n,): from each row to its `min_samples`-th nearest row, counting itself.


class _Forest(NamedTuple):
    """The state between rounds. Points are positions in the k-d tree, and costs are reduced distances."""

    component: IntArray  # By point: the lowest point of its component.
    target: IntArray  # By point: the known point of lowest cost in another component, or -1.
    cost: FloatArray  # By point: the cost of the edge to `target`.
    # By point: a lower bound on the cost of its edges to other components, except to its cached neighbors.
    lower_bound: FloatArray
    best_cost: FloatArray  # By component: the minimum of `cost`.
    best_point: IntArray  # By component: the point that has `best_cost`.
    edges: IntArray
    weights: FloatArray


def build_spanning_tree(tree: KDTree, min_samples: int = 1, alpha: float = 1.0) -> SpanningTree:
    """Return the minimum spanning tree for the weights max(distance / alpha, core distances of both ends).

    `min_samples` must not exceed the number of rows. With 1, the weights are the plain distances.
    """
    n_points = len(tree.points)
    queries = make_self_queries(tree)
    k = min(max(min_samples, _MIN_CACHED_NEIGHBORS), n_points)
    distances, neighbors = search_tree(tree, queries, k=k, n_results=min(k, _MAX_CACHED_NEIGHBORS))
    core_distances = distances[:, 0] if k == min_samples else np.sort(distances, axis=1)[:, min_samples - 1]
    min_costs = aggregate_min_costs(core_distances * to_reduced_distance(tree, alpha))
    forest = _Forest(
        component=np.arange(n_points),
        target=np.arange(n_points),
        cost=np.empty(n_points),
        lower_bound=np.maximum(min_costs.points, distances[:, 0] if k <= _MAX_CACHED_NEIGHBORS else 0),
        best_cost=np.empty(n_points),
        best_point=np.empty(n_points, np.intp),
        edges=np.empty((n_points - 1, 2), np.intp),
        weights=np.empty(n_points - 1),
    )
    n_edges = 0
    while n_edges < n_points - 1:
        _update_targets_from_cache(forest, neighbors, distances, min_costs.points)
        _update_targets_by_search(forest, tree, queries, min_costs)
        n_edges = _merge_components(forest, n_edges)
    edge_order = forest.weights.argsort()
    return SpanningTree(
        edges=tree.order[forest.edges[edge_order]],
        weights=from_reduced_distance(tree, forest.weights[edge_order]) / alpha,
        core_distances=restore_row_order(tree.order, from_reduced_distance(tree, core_distances)),
    )


class PredictionData:
    """What is needed to find the edge by which a new point would join a spanning tree."""

    def __init__(self, tree: KDTree, core_distances: FloatArray, min_samples: int, alpha: float) -> None:
        self.tree = tree
        self.min_samples = min_samples
        self.alpha = alpha
        self.min_costs = aggregate_min_costs(to_reduced_distance(tree, alpha * core_distances[tree.order]))

    def find_nearest_rows(self, points: Array, tolerance: float = 0.0) -> list[Array]:
        """Return each point's nearest row by mutual reachability, and that distance.

        A point within `tolerance` of a row is its duplicate, and has a distance of 0.
        """
        return map_query_batches(self.tree, points, lambda queries: self._search_batch(queries, tolerance))

    def _search_batch(self, queries: Queries, tolerance: float) -> tuple[IntArray, FloatArray]:
        tree = self.tree
        costs, positions = search_tree(tree, queries)
        costs[costs <= to_reduced_distance(tree, tolerance)] = 0
        unseen = np.flatnonzero(costs[:, 0] > 0)
        k = self.min_samples - 1  # The query itself counts toward `min_samples`.
        core_distances = search_tree(tree, queries, unseen, k=k, n_results=1)[0][:, 0] if k else 0.0
        min_cost = core_distances * to_reduced_distance(tree, self.alpha)
        costs[unseen], positions[unseen] = search_tree(
            tree, queries, unseen, min_cost=min_cost, point_min_costs=self.min_costs
        )
        return tree.order[positions[:, 0]], from_reduced_distance(tree, costs[:, 0]) / self.alpha


@kernel(_nrt=False)
def _update_targets_from_cache(
    forest: _Forest, neighbors: IntArray, distances: FloatArray, min_costs: FloatArray
) -> None:
    """Replace each target in its point's own component by the best cached neighbor, and set `best_cost`."""
    component = forest.component
    target = forest.target
    cost = forest.cost
    best_cost = forest.best_cost
    for i in range(len(component)):
        best_cost[i] = np.inf
        if target[i] >= 0 and component[target[i]] == component[i]:
            new_target = -1
            new_cost = np.inf
            for column in range(neighbors.shape[1]):
                j = neighbors[i, column]
                edge_cost = max(distances[i, column], max(min_costs[i], min_costs[j]))
                is_better = (component[j] != component[i]) & (edge_cost < new_cost)
                new_target = j if is_better else new_target
                new_cost = edge_cost if is_better else new_cost
            target[i] = new_target
            cost[i] = new_cost
        if cost[i] < best_cost[component[i]]:
            best_cost[component[i]] = cost[i]


def _update_targets_by_search(forest: _Forest, tree: KDTree, queries: Queries, min_costs: TreeValues) -> None:
    """Search from the points whose lower bound is below the best cost of their component."""
    # Skip the largest component, which is the costliest to search. The others find their edges to it.
    forest.best_cost[np.bincount(forest.component).argmax()] = -1
    components = aggregate_components(forest.component)
    unresolved = np.flatnonzero(forest.lower_bound < forest.best_cost[forest.component])
    passes = [unresolved[::_PILOT_STRIDE], unresolved] if len(unresolved) > _PILOT_STRIDE**2 else [unresolved]
    for points in passes:
        points = points[forest.lower_bound[points] < forest.best_cost[forest.component[points]]]
        component = forest.component[points]
        costs, positions = search_tree(
            tree,
            queries,
            points,
            cost_bound=forest.best_cost[component],
            min_cost=forest.lower_bound[points],
            component=component,
            point_min_costs=min_costs,
            point_components=components,
        )
        forest.lower_bound[points] = costs[:, 0]
        has_result = positions[:, 0] >= 0
        forest.cost[points[has_result]] = costs[has_result, 0]
        forest.target[points[has_result]] = positions[has_result, 0]
        np.minimum.at(forest.best_cost, component, costs[:, 0])


@kernel(_nrt=False)
def _merge_components(forest: _Forest, n_edges: int) -> int:
    """Add the best edge of each component, and return the new number of edges."""
    component = forest.component
    best_point = forest.best_point
    for i in range(len(component)):
        best_point[i] = -1
        if forest.cost[i] == forest.best_cost[component[i]]:
            best_point[component[i]] = i
    for root in range(len(component)):
        i = best_point[root]
        if i >= 0:
            a = find_root(component, i)
            b = find_root(component, forest.target[i])
            if a != b:  # Only edges of equal weight can form a cycle, so any one of them may be omitted.
                component[a if a > b else b] = b if a > b else a
                forest.edges[n_edges, 0] = i
                forest.edges[n_edges, 1] = forest.target[i]
                forest.weights[n_edges] = forest.cost[i]
                n_edges += 1
    for i in range(len(component)):
        component[i] = component[component[i]]
    return n_edges
