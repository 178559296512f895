"""k-nearest-neighbor search, by distance or by the costs that density clustering defines."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.neighbors.filters import PairwiseFilter
from covey._algorithms.neighbors.kdtree import KDTree, from_reduced_distance, reduce_by_node
from covey._algorithms.neighbors.ordering import LEAF_SIZE, get_block_size, quickselect
from covey._algorithms.neighbors.queries import (
    Queries,
    TraversalState,
    make_self_queries,
    map_query_batches,
    map_traversals,
)
from covey._algorithms.neighbors.sorting import Neighbors, allocate_neighbors, write_sorted_neighbors
from covey._algorithms.neighbors.traversal import (
    get_candidate_distance,
    load_packet,
    mask_equal,
    mask_greater,
    pop_node,
    prune_by_box,
    visit_node,
)
from covey._backend.bitset import iter_set_bits
from covey._backend.jit import kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.exceptions import InputError

# Queries whose results are sorted together. More cost fewer Python calls, and fewer stay in cache.
_MAX_BLOCK_QUERIES = 64 * LEAF_SIZE
# The component of a node whose points belong to several components, and of padding.
_NO_COMPONENT = -1
# The rows of the array of per-query parameters that `_search_packets` takes.
_RADIUS, _COST_BOUND, _MIN_COST, _COMPONENT = range(4)


class TreeValues(NamedTuple):
    """A value for each position in a tree, and an aggregate for each node."""

    points: Array
    nodes: Array


_NO_MIN_COSTS = TreeValues(np.empty(0), np.empty(0))
_NO_COMPONENTS = TreeValues(np.empty(0, np.intp), np.empty(0, np.intp))


class _TopKBuffer(NamedTuple):
    """Each lane's results so far. Appending, then truncating to k with quickselect, is faster than a heap."""

    costs: FloatArray
    positions: IntArray
    sizes: IntArray
    k: int


def query_neighbors(tree: KDTree, k: int, X: Array | None = None, exclude_self: bool = False) -> Neighbors:
    """Return the distances and row indices of the k nearest neighbors of each row of X, nearest first.

    If X is None, the tree's own rows are the queries. Each then finds itself or a duplicate at distance 0,
    unless `exclude_self`.
    """
    if k + exclude_self > len(tree.points):
        raise InputError(f"Cannot find k={k} neighbors among only {len(tree.points)} rows; use a smaller k.")

    def find_sorted_neighbors(queries: Queries) -> Neighbors:
        n_queries = len(queries.points)
        neighbors = allocate_neighbors(n_queries, k)

        def search_block(start: int, stop: int) -> None:
            block = np.arange(start, stop)
            costs, positions = search_tree(tree, queries, block, k=k + exclude_self)
            rows = tree.order[block] if queries.is_self_query else block
            distances = from_reduced_distance(tree, costs)
            write_sorted_neighbors(distances, tree.order.take(positions), rows, exclude_self, neighbors)

        map_ranges(search_block, n_queries, min(get_block_size(tree.points.shape[1]), _MAX_BLOCK_QUERIES))
        return neighbors

    if X is None:
        return find_sorted_neighbors(make_self_queries(tree))
    return Neighbors(*map_query_batches(tree, X, find_sorted_neighbors))


def compute_kth_distances(tree: KDTree, queries: Queries, k: int) -> FloatArray:
    """Return each query's distance to its k-th nearest point, in memory independent of k."""
    costs, _ = search_tree(tree, queries, k=k, n_results=1)
    return from_reduced_distance(tree, costs[:, 0])


def aggregate_min_costs(min_costs: FloatArray) -> TreeValues:
    """Prepare a minimum cost for each position as `point_min_costs`. Infinity excludes the point."""
    return TreeValues(min_costs, reduce_by_node(min_costs, np.minimum, np.inf))


def aggregate_components(components: IntArray) -> TreeValues:
    """Prepare a component number >= 0 for each position as `point_components`."""
    lowest = reduce_by_node(components, np.minimum, len(components))
    highest = reduce_by_node(components, np.maximum, _NO_COMPONENT)
    padded = np.append(components, np.full(LEAF_SIZE, _NO_COMPONENT))
    return TreeValues(padded, np.where(lowest == highest, lowest, _NO_COMPONENT))


def search_tree(
    tree: KDTree,
    queries: Queries,
    query_indices: IntArray | None = None,
    *,
    k: int = 1,
    radius: FloatArray | float = np.inf,
    cost_bound: FloatArray | float = np.inf,
    min_cost: FloatArray | float = 0.0,
    component: IntArray | int = 0,
    point_min_costs: TreeValues = _NO_MIN_COSTS,
    point_components: TreeValues = _NO_COMPONENTS,
    n_results: int | None = None,
) -> tuple[FloatArray, IntArray]:
    """Find the k points of lowest cost for each query, or for those at the ascending `query_indices`.

    The cost of a point is the maximum of its reduced distance, its value in `point_min_costs` and the query's
    `min_cost`. With core distances as the minimum costs, that is the mutual reachability distance.

    Parameters
    ----------
    radius, cost_bound : float, or array with one value per searched query
        Exclusive upper bounds on the reduced distance and on the cost.
    min_cost, component : scalar, or array with one value per searched query
        A query skips the points whose value in `point_components` equals its `component`.
    n_results : int or None
        How many of the k results to return. If fewer than k, costs after the first may be overestimated.

    Returns
    -------
    costs, positions : ndarray of shape (n_queries, n_results or k)
        The highest cost is first, and the rest are unsorted. A missing result has `cost_bound` and -1.
    """
    n_queries = len(queries.points if query_indices is None else query_indices)
    costs = np.empty((n_queries, n_results or k))
    positions = np.empty(costs.shape, np.intp)
    is_unconstrained = point_min_costs is _NO_MIN_COSTS and point_components is _NO_COMPONENTS

    def search_span(state: TraversalState, span: slice) -> None:
        parameters = np.empty((4, len(state.task_indices)))
        for row, value in zip(parameters, (radius, cost_bound, min_cost, component), strict=True):
            row[:] = value[span] if isinstance(value, np.ndarray) else value
        if queries.is_self_query and is_unconstrained and isinstance(tree.bound_filter, PairwiseFilter):
            # Tight bounds on the k-th distance leave few candidates to compute in float64.
            lower, upper = tree.bound_filter.bound_kth_distances(queries.filter_values, state.task_indices, k)
            parameters[_RADIUS] = np.minimum(parameters[_RADIUS], upper)
            if costs.shape[1] < k:
                parameters[_MIN_COST] = np.maximum(parameters[_MIN_COST], lower)
        shape = (LEAF_SIZE, 2 * k + LEAF_SIZE)
        buffer = _TopKBuffer(np.empty(shape), np.empty(shape, np.intp), np.empty(LEAF_SIZE, np.intp), k)
        _search_packets(
            tree, point_min_costs, point_components, state, parameters, buffer, costs[span], positions[span]
        )

    map_traversals(search_span, tree, queries, query_indices)
    return costs, positions


@kernel(_nrt=False)
def _search_packets(
    tree: KDTree,
    min_costs: TreeValues,
    components: TreeValues,
    state: TraversalState,
    parameters: FloatArray,
    buffer: _TopKBuffer,
    costs: FloatArray,
    positions: IntArray,
) -> None:
    """Fill `costs` and `positions` for one task's queries. See `search_tree`."""
    radius = state.radius
    cost_bound = state.cost_bound
    k = buffer.k
    has_min_costs = len(min_costs.nodes) > 0
    has_components = len(components.nodes) > 0
    for packet_start in range(0, len(costs), LEAF_SIZE):
        packet_size = load_packet(state, packet_start, 0.0)
        never_truncated = -1  # A bitset of lanes: initially all.
        for lane in range(packet_size):
            query_radius = parameters[_RADIUS, packet_start + lane]
            cost_bound[lane] = parameters[_COST_BOUND, packet_start + lane]
            state.component[lane] = parameters[_COMPONENT, packet_start + lane]
            radius[lane] = query_radius if query_radius < cost_bound[lane] else cost_bound[lane]
            buffer.sizes[lane] = 0

        while state.stack[0]:
            node, active = pop_node(state)
            active &= mask_greater(cost_bound, min_costs.nodes[node] if has_min_costs else 0.0)
            if has_components:
                active &= ~mask_equal(state.component, components.nodes[node])
            active = prune_by_box(state, tree.box_min, tree.box_max, node, active, tree.manhattan)
            leaf_start, active = visit_node(tree, state, node, active)
            for lane in iter_set_bits(active):
                candidates = state.candidates[lane]
                if has_components:
                    candidates &= ~mask_equal(components.points[leaf_start:], state.component[lane])
                size = buffer.sizes[lane]
                query_min_cost = parameters[_MIN_COST, packet_start + lane]
                for j in iter_set_bits(candidates):
                    min_cost = min_costs.points[leaf_start + j] if has_min_costs else 0.0
                    if min_cost < cost_bound[lane]:
                        min_cost = max(min_cost, query_min_cost)
                        threshold = min_cost if min_cost < radius[lane] else radius[lane]
                        distance = get_candidate_distance(tree, state, lane, leaf_start + j, threshold)
                        buffer.costs[lane, size] = max(distance, min_cost)
                        buffer.positions[lane, size] = leaf_start + j
                        size += distance < radius[lane]  # A branchless append.
                buffer.sizes[lane] = size
                if size > k + k // 2 or (size >= k and never_truncated >> lane & 1):
                    cost_bound[lane] = _truncate_to_k(buffer, lane)
                    never_truncated &= ~(1 << lane)
                    if cost_bound[lane] <= query_min_cost:  # No other point can cost less.
                        radius[lane] = 0.0
                    elif cost_bound[lane] < radius[lane]:
                        radius[lane] = cost_bound[lane]

        for lane in range(packet_size):
            for i in range(k - buffer.sizes[lane]):
                buffer.costs[lane, k - 1 - i] = cost_bound[lane]
                buffer.positions[lane, k - 1 - i] = -1
            _truncate_to_k(buffer, lane)
            for i in range(costs.shape[1]):
                costs[packet_start + lane, i] = buffer.costs[lane, i]
                positions[packet_start + lane, i] = buffer.positions[lane, i]


@kernel(_nrt=False, no_cpython_wrapper=True)
def _truncate_to_k(buffer: _TopKBuffer, lane: int) -> float:
    """Keep a lane's k results of lowest cost, move the highest of them to the front, and return its cost."""
    costs = buffer.costs[lane]
    positions = buffer.positions[lane]
    size = buffer.sizes[lane]
    if size > buffer.k:
        # A literal 0 would compile a second specialization.
        quickselect(costs, positions, int(np.intp(0)), size, buffer.k)
    buffer.sizes[lane] = buffer.k
    max_index = 0
    max_cost = costs[0]
    for i in range(buffer.k):
        max_index = i if costs[i] > max_cost else max_index
        max_cost = max(costs[i], max_cost)
    costs[0], costs[max_index] = max_cost, costs[0]
    positions[0], positions[max_index] = positions[max_index], positions[0]
    return max_cost
