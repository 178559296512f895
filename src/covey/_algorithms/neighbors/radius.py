"""Search for all neighbors within a radius."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from covey._algorithms.distances import Metric
from covey._algorithms.neighbors.kdtree import KDTree, from_reduced_distance, to_exclusive_radius
from covey._algorithms.neighbors.ordering import LEAF_SIZE, argsort_labels, restore_row_order
from covey._algorithms.neighbors.queries import (
    Queries,
    TraversalState,
    make_self_queries,
    map_query_batches,
    map_traversals,
)
from covey._algorithms.neighbors.traversal import (
    get_candidate_distance,
    load_packet,
    pop_node,
    prune_by_box,
    visit_node,
)
from covey._backend.bitset import iter_set_bits
from covey._backend.jit import kernel
from covey._utils.arrays import Array, FloatArray, IntArray

# The initial capacity of a task's buffer. It doubles whenever one packet's pairs do not fit.
_BUFFER_PAIRS = 2**15


class _PairBuffer(NamedTuple):
    queries: IntArray  # Counted from the first query that the buffer holds.
    indices: IntArray
    reduced_distances: FloatArray


def query_radius(
    tree: KDTree, metric: Metric, radius: float, X: Array | None = None, sort: bool = False
) -> tuple[Array, Array]:
    """Return object arrays with the distances and the row indices of each query's neighbors within `radius`.

    The tree and X hold embedded rows; `radius` and the distances are those of `metric`. If X is None, the
    tree's rows are the queries, and no row is its own neighbor. `sort` orders them by distance and index.
    """
    reduced_radius = to_exclusive_radius(tree, metric.to_embedded_distance(radius))

    def search_queries(queries: Queries) -> tuple[Array, Array]:
        distances = np.empty(len(queries.points), object)
        indices = np.empty(len(queries.points), object)

        def search_span(state: TraversalState, span: slice) -> None:
            capacity = _BUFFER_PAIRS
            start = 0
            while start < len(state.task_indices):
                buffer = _PairBuffer(
                    np.empty(capacity, np.intp), np.empty(capacity, np.intp), np.empty(capacity)
                )
                stop, n_pairs = _collect_pairs(tree, state, reduced_radius, start, buffer)
                if stop == start:
                    capacity *= 2
                    continue
                pairs = _PairBuffer._make(array[:n_pairs] for array in buffer)
                order, offsets = _group_by_query(pairs, stop - start, sort)
                all_distances = from_reduced_distance(tree, pairs.reduced_distances[order])
                rows = slice(span.start + start, span.start + stop)
                distances[rows] = _split_array(metric.from_embedded_distances(all_distances), offsets)
                indices[rows] = _split_array(pairs.indices[order], offsets)
                start = stop

        map_traversals(search_span, tree, queries)
        return distances, indices

    if X is None:
        results = [restore_row_order(tree.order, array) for array in search_queries(make_self_queries(tree))]
    else:
        results = map_query_batches(tree, X, search_queries)
    return results[0], results[1]


def _group_by_query(pairs: _PairBuffer, n_queries: int, sort: bool) -> tuple[IntArray, list[int]]:
    """Return the permutation that groups the pairs by query, and the offsets of the groups."""
    order = np.lexsort((pairs.indices, pairs.reduced_distances)) if sort else np.arange(len(pairs.queries))
    order = order[argsort_labels(pairs.queries[order])]
    return order, [0, *np.bincount(pairs.queries, minlength=n_queries).cumsum().tolist()]


def _split_array(values: Array, offsets: list[int]) -> Array:
    return np.fromiter((values[start:stop] for start, stop in pairwise(offsets)), object, len(offsets) - 1)


@kernel(_nrt=False)
def _collect_pairs(
    tree: KDTree, state: TraversalState, radius: float, start: int, buffer: _PairBuffer
) -> tuple[int, int]:
    """Buffer the pairs of as many whole packets as fit, from the task's query `start` on.

    Return the first query that is not buffered, and the number of pairs.
    """
    n_pairs = 0
    for packet_start in range(start, len(state.task_indices), LEAF_SIZE):
        load_packet(state, packet_start, radius)
        size = n_pairs
        while state.stack[0]:
            if size + LEAF_SIZE * LEAF_SIZE > len(buffer.indices):
                return packet_start, n_pairs
            node, active = pop_node(state)
            active = prune_by_box(state, tree.box_min, tree.box_max, node, active, tree.manhattan)
            leaf_start, active = visit_node(tree, state, node, active)
            for lane in iter_set_bits(active):
                own_position = state.packet_indices[lane] if state.queries.is_self_query else -1
                for j in iter_set_bits(state.candidates[lane]):
                    position = leaf_start + j
                    distance = get_candidate_distance(tree, state, lane, position, 0.0)
                    buffer.queries[size] = packet_start + lane - start
                    buffer.indices[size] = tree.order[position]
                    buffer.reduced_distances[size] = distance
                    size += (distance < radius) & (position != own_position)  # A branchless append.
        n_pairs = size
    return len(state.task_indices), n_pairs
