"""Preparation of query rows, and their distribution over threads.

Queries traverse the tree in *packets* of LEAF_SIZE nearby rows, so that one vectorized box test prunes a node
for the whole packet. A query's *lane* is its index in the packet, and a set of lanes is a bitset.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from covey._algorithms.neighbors.filters import PairwiseFilter
from covey._algorithms.neighbors.kdtree import KDTree, allocate_aligned, to_box_coordinates, validate_points
from covey._algorithms.neighbors.ordering import (
    LEAF_SIZE,
    gather_rows,
    get_block_size,
    partition_rows,
    restore_row_order,
)
from covey._backend.thread_pool import get_thread_count, map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray, as_readonly_contiguous

R = TypeVar("R")

# Values in a batch of queries. A larger batch has more compact packets, and takes more memory.
_BATCH_VALUES = 2**24
# With a pairwise filter the order of queries is irrelevant, so a batch is sized for the cache.
_PAIRWISE_BATCH_VALUES = 2**16
# More tasks balance the load better, and cost more Python calls.
_TASKS_PER_THREAD = 8
# The minimum packets per task. A query costs more in a large tree, so smaller tasks repay their overhead.
_LARGE_TREE_VALUES = 2**15
_MIN_PACKETS_LARGE_TREE = 4
_MIN_PACKETS_SMALL_TREE = 16


class Queries(NamedTuple):
    """Query rows, ordered so that consecutive rows are near each other."""

    points: FloatArray
    box_coordinates: FloatArray  # Compared with bounding boxes: `points`, or their projections.
    # Compared with leaves: float32 rows for a ProjectionFilter, lower bounds for a PairwiseFilter, or None.
    filter_values: Any
    is_self_query: bool  # Whether `points` is `tree.points`.


class TraversalState(NamedTuple):
    """One task's queries, and scratch arrays for its current packet, which are indexed by lane."""

    queries: Queries
    task_indices: IntArray  # The task's queries, as indices into `queries`.
    packet_indices: IntArray  # The packet's queries, likewise.
    coordinates: FloatArray  # (n_axes, LEAF_SIZE): the packet's box coordinates.
    radius: FloatArray  # The exclusive search radius, as a reduced distance. Zero deactivates the query.
    cost_bound: FloatArray  # The exclusive upper bound on the cost of a result.
    component: IntArray  # The connected component whose points the query skips.
    candidates: IntArray  # A bitset of the points in the current leaf that may be within `radius`.
    # (LEAF_SIZE, LEAF_SIZE): reduced distances to the current leaf, or dot products for a ProjectionFilter.
    leaf_values: FloatArray
    stack: IntArray  # The index of the top entry, then pairs of a node to visit and its active lanes.


def make_self_queries(tree: KDTree) -> Queries:
    """Return the tree's own points as queries, by position."""
    return _make_queries(tree, tree.points, is_self_query=True)


def map_query_batches(tree: KDTree, X: Array, task: Callable[[Queries], Sequence[Array]]) -> list[Array]:
    """Call `task` on the rows of X, in batches, and return its concatenated arrays in the row order of X."""

    def run_unordered_batch(start: int, stop: int) -> Sequence[Array]:
        return task(_make_queries(tree, validate_points(X[start:stop])))

    def run_ordered_batch(start: int, stop: int) -> Sequence[Array]:
        batch = validate_points(X[start:stop])
        points = np.empty(batch.shape)
        coordinates = as_readonly_contiguous(to_box_coordinates(tree.bound_filter, batch))
        order = partition_rows(coordinates, points.ravel())[0]
        del coordinates  # Free the projections before the search.
        results = task(_make_queries(tree, gather_rows(batch, order, points)))
        return [restore_row_order(order, result) for result in results]

    if len(X) <= LEAF_SIZE:
        return list(run_unordered_batch(0, LEAF_SIZE))
    if isinstance(tree.bound_filter, PairwiseFilter):
        batch_size = max(_PAIRWISE_BATCH_VALUES // max(tree.points.shape), 4 * LEAF_SIZE)
        batches = map_ranges(run_unordered_batch, len(X), batch_size)
    else:
        batch_size = max(_BATCH_VALUES // X.shape[1], LEAF_SIZE)
        batches = [run_ordered_batch(start, start + batch_size) for start in range(0, len(X), batch_size)]
    return [np.concatenate(arrays) for arrays in zip(*batches, strict=True)]


def map_traversals(
    task: Callable[[TraversalState, slice], R],
    tree: KDTree,
    queries: Queries,
    query_indices: IntArray | None = None,
) -> list[R]:
    """Call task(state, span) on the thread pool, for the queries query_indices[span]. None means all queries.

    Spans consist of whole packets, so tie-breaking does not depend on the thread count.
    """
    n_queries = len(queries.points if query_indices is None else query_indices)

    def run_task(start: int, stop: int) -> R:
        task_indices = np.arange(start, stop) if query_indices is None else query_indices[start:stop]
        return task(_allocate_state(tree, queries, task_indices), slice(start, stop))

    is_large_tree = tree.points.size >= _LARGE_TREE_VALUES
    min_packets = _MIN_PACKETS_LARGE_TREE if is_large_tree else _MIN_PACKETS_SMALL_TREE
    n_packets = max(n_queries // (_TASKS_PER_THREAD * get_thread_count() * LEAF_SIZE), min_packets)
    return map_ranges(run_task, n_queries, min(LEAF_SIZE * n_packets, get_block_size(tree.points.shape[1])))


def _make_queries(tree: KDTree, points: FloatArray, is_self_query: bool = False) -> Queries:
    bound_filter = tree.bound_filter
    if bound_filter is None:
        filter_values = None
    elif isinstance(bound_filter, PairwiseFilter):
        filter_values = bound_filter.compute_lower_bounds(None if is_self_query else points)
    else:
        filter_values = bound_filter.to_float32_rows(points)
    coordinates = as_readonly_contiguous(to_box_coordinates(bound_filter, points))
    return Queries(as_readonly_contiguous(points), coordinates, filter_values, is_self_query)


def _allocate_state(tree: KDTree, queries: Queries, task_indices: IntArray) -> TraversalState:
    floats = allocate_aligned((2 + LEAF_SIZE + queries.box_coordinates.shape[1], LEAF_SIZE))
    integers = np.empty((7, LEAF_SIZE), np.intp)
    return TraversalState(
        queries=queries,
        task_indices=task_indices,
        radius=floats[0],
        cost_bound=floats[1],
        leaf_values=floats[2 : 2 + LEAF_SIZE].view(tree.leaf_tiles.dtype),
        coordinates=floats[2 + LEAF_SIZE :],
        packet_indices=integers[0],
        component=integers[1],
        candidates=integers[2],
        stack=integers[3:].ravel(),
    )
