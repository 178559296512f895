"""DBSCAN's core points and their connected components, found without storing neighbor lists.

Points are identified by their position in the tree. In the disjoint-set array `parent`, the value n_points
marks a non-core point, and the LEAF_SIZE entries of padding that vector loads may read.
"""

from typing import NamedTuple

import numpy as np

from covey._algorithms.density.union_find import find_root, merge_sets
from covey._algorithms.neighbors.kdtree import (
    KDTree,
    reduce_by_node,
    to_exclusive_radius,
    to_reduced_distance,
)
from covey._algorithms.neighbors.ordering import LEAF_SIZE, gather_rows
from covey._algorithms.neighbors.queries import Queries, TraversalState, map_traversals
from covey._algorithms.neighbors.search import TreeValues
from covey._algorithms.neighbors.traversal import (
    get_candidate_distance,
    load_packet,
    mask_equal,
    mask_less,
    pop_node,
    prune_by_box,
    visit_node,
)
from covey._backend import simd
from covey._backend.bitset import count_set_bits, iter_set_bits
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import BoolArray, FloatArray, IntArray

_NO_REPRESENTATIVE = -1


class CoreComponents(NamedTuple):
    labels: IntArray  # By position: the cluster, numbered in order of first core row, or -1 if not core.
    border_candidates: IntArray  # The positions of the non-core points that may be within eps of a core one.


def find_core_components(
    tree: KDTree, self_queries: Queries, eps: float, min_samples: int, sample_weight: FloatArray | None = None
) -> CoreComponents:
    """Find the points with a weight of `min_samples` within eps, and connect those within eps."""
    n_points = len(tree.points)
    radius = to_exclusive_radius(tree, eps)
    parent, border_candidates = _find_core_points(tree, self_queries, radius, min_samples, sample_weight)
    # By node: its first core point and, once its core points are all connected, a member of their set.
    first_core = reduce_by_node(parent[:n_points], np.minimum, n_points)
    representatives = np.full(len(first_core), _NO_REPRESENTATIVE)

    def connect_span(state: TraversalState, span: slice) -> None:
        _connect_core_points(tree, state, radius, first_core, representatives, parent)

    map_traversals(connect_span, tree, self_queries, np.flatnonzero(parent < n_points))
    labels = parent[:n_points]
    first_rows = np.empty(n_points, np.intp)
    n_clusters = _label_sets(labels, tree.order, first_rows)
    ranks = first_rows[:n_clusters].argsort().argsort()
    return CoreComponents(gather_rows(np.append(ranks, -1), labels, out=labels), border_candidates)


def _find_core_points(
    tree: KDTree, self_queries: Queries, radius: float, min_samples: int, sample_weight: FloatArray | None
) -> tuple[IntArray, IntArray]:
    """Return `parent`, with a singleton set for each core point, and the border candidates."""
    n_points = len(tree.points)
    if sample_weight is None:
        weights = TreeValues(np.empty(0), reduce_by_node(np.broadcast_to(1.0, n_points), np.add, 0))
    else:
        point_weights = gather_rows(sample_weight, tree.order)
        weights = TreeValues(point_weights, reduce_by_node(point_weights, np.add, 0))
    # With negative weights a total can decrease, so no query may stop early.
    stop_weight = float(min_samples) if weights.points.min(initial=0) >= 0 else np.inf
    # The nodes that could lie inside a neighborhood. A box of projections does not bound distances above.
    half_diagonals = to_reduced_distance(tree, (tree.box_max - tree.box_min) / 2).sum(axis=1)
    may_be_contained = (half_diagonals < radius) & (tree.bound_filter is None)
    parent = np.empty(n_points + LEAF_SIZE, np.intp)
    parent[n_points:] = n_points

    def classify_span(state: TraversalState, span: slice) -> IntArray:
        totals = np.zeros(len(state.task_indices))
        _sum_neighbor_weights(tree, state, radius, stop_weight, weights, may_be_contained, totals)
        is_non_core = totals < min_samples
        parent[span] = np.where(is_non_core, n_points, state.task_indices)
        # An unweighted total of 1 is the point itself, which then has no core neighbor.
        return state.task_indices[is_non_core & (totals > 1) if sample_weight is None else is_non_core]

    return parent, np.concatenate(map_traversals(classify_span, tree, self_queries))


@kernel(_nrt=False)
def _sum_neighbor_weights(
    tree: KDTree,
    state: TraversalState,
    radius: float,
    stop_weight: float,
    weights: TreeValues,
    may_be_contained: BoolArray,
    totals: FloatArray,
) -> None:
    """Add the weights within `radius` of each query to `totals`, until the total reaches `stop_weight`."""
    is_weighted = len(weights.points) > 0
    for packet_start in range(0, len(totals), LEAF_SIZE):
        pending = (1 << load_packet(state, packet_start, radius)) - 1
        while state.stack[0] and pending:
            node, active = pop_node(state)
            active = prune_by_box(state, tree.box_min, tree.box_max, node, active & pending, tree.manhattan)
            containing = active if may_be_contained[node] else 0
            containing = prune_by_box(state, tree.box_max, tree.box_min, node, containing, tree.manhattan)
            for lane in iter_set_bits(containing):
                totals[packet_start + lane] += weights.nodes[node]
                pending &= ~((totals[packet_start + lane] >= stop_weight) << lane)
            leaf_start, active = visit_node(tree, state, node, active & ~containing)
            for lane in iter_set_bits(active):
                total = totals[packet_start + lane]
                if tree.bound_filter is None and not is_weighted:
                    total += count_set_bits(state.candidates[lane])
                else:
                    for j in iter_set_bits(state.candidates[lane]):
                        if (
                            total < stop_weight
                            and get_candidate_distance(tree, state, lane, leaf_start + j, radius) < radius
                        ):
                            total += weights.points[leaf_start + j] if is_weighted else 1.0
                totals[packet_start + lane] = total
                pending &= ~((total >= stop_weight) << lane)


@kernel(_nrt=False)
def _connect_core_points(
    tree: KDTree,
    state: TraversalState,
    radius: float,
    first_core: IntArray,
    representatives: IntArray,
    parent: IntArray,
) -> None:
    """Merge the set of each query with those of the earlier core points within `radius`.

    `state.component` caches the queries' roots. A root that another thread has made stale only prunes less.
    """
    packet = state.packet_indices
    roots = state.component
    for packet_start in range(0, len(state.task_indices), LEAF_SIZE):
        packet_size = load_packet(state, packet_start, radius)
        roots_changed = True
        while state.stack[0]:
            if roots_changed:
                for lane in range(packet_size):
                    roots[lane] = find_root(parent, packet[lane])
            node, active = pop_node(state)
            if first_core[node] >= packet[packet_size - 1]:
                active = 0
            active = prune_by_box(state, tree.box_min, tree.box_max, node, active, tree.manhattan)
            leaf = node - len(tree.split_value)
            if active and _update_representative(node, leaf, first_core, representatives, parent):
                active &= ~mask_equal(roots, find_root(parent, representatives[node]))
            leaf_start, active = visit_node(tree, state, node, active)
            roots_changed = False
            for lane in iter_set_bits(active):
                root = find_root(parent, roots[lane])
                candidates = state.candidates[lane] & mask_less(parent[leaf_start:], packet[lane])
                candidates &= ~mask_equal(parent[leaf_start:], root)
                while candidates:
                    point = leaf_start + simd.count_trailing_zeros(candidates)
                    candidates &= candidates - 1
                    if (
                        find_root(parent, point) != root
                        and get_candidate_distance(tree, state, lane, point, radius) < radius
                    ):
                        root = merge_sets(parent, root, point)
                        candidates &= ~mask_equal(parent[leaf_start:], root)
                roots_changed |= root != roots[lane]


@inline_kernel
def _update_representative(
    node: int, leaf: int, first_core: IntArray, representatives: IntArray, parent: IntArray
) -> bool:
    """Return whether the node's core points are in one set, and if so record a member as its representative.

    `leaf` is negative for an inner node.
    """
    if representatives[node] != _NO_REPRESENTATIVE:
        return True
    root = find_root(parent, first_core[node])
    non_core = len(parent) - LEAF_SIZE
    if leaf >= 0:
        for point in range(leaf * LEAF_SIZE, (leaf + 1) * LEAF_SIZE):
            if parent[point] != non_core and find_root(parent, point) != root:
                return False
    else:
        for child in range(2 * node, 2 * node + 2):
            if first_core[child] != non_core and (
                representatives[child] == _NO_REPRESENTATIVE
                or find_root(parent, representatives[child]) != root
            ):
                return False
    representatives[node] = root
    return True


@kernel(_nrt=False)
def _label_sets(parent: IntArray, order: IntArray, first_rows: IntArray) -> int:
    """Overwrite `parent` with set labels, fill in each set's lowest row index, and return the set count.

    One pass is enough, because a parent always precedes its child.
    """
    n_sets = 0
    for i in range(len(parent)):
        if parent[i] == len(parent):
            parent[i] = -1
        elif parent[i] == i:
            parent[i] = n_sets
            first_rows[n_sets] = order[i]
            n_sets += 1
        else:
            label = parent[parent[i]]
            parent[i] = label
            first_rows[label] = min(first_rows[label], order[i])
    return n_sets
