"""The nearest-neighbor chain for Ward linkage, on a k-d tree of centroids that is updated at each merge.

Merging clusters of sizes m and n costs their squared centroid distance / (1 / m + 1 / n), which is the
increase in the sum of squares. A node's bounding box and its smallest size bound that cost from below.
"""

from typing import NamedTuple

import numpy as np

from covey._algorithms.linkage.chain import (
    N_MERGES,
    Chain,
    extend_chain,
    get_tip,
    pop_pair,
    record_merge,
    start_chain,
)
from covey._algorithms.neighbors.kdtree import build_kdtree, reduce_by_node
from covey._algorithms.neighbors.ordering import LEAF_SIZE
from covey._backend import simd
from covey._backend.bitset import iter_set_bits
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray

# Merges per kernel call. Python handles Ctrl-C between calls.
_MERGES_PER_CALL = 1024
# A search holds at most one node for each level of the tree.
_MAX_DEPTH = 64


class _CentroidTree(NamedTuple):
    """Clusters are positions in a `KDTree`. Absorbed ones are NaN in `leaf_tiles`, like its padding."""

    leaf_tiles: FloatArray
    box_min: FloatArray
    box_max: FloatArray
    inverse_sizes: FloatArray  # By position.
    max_inverse_sizes: FloatArray  # By node.
    query: FloatArray  # Scratch: the tip's centroid.
    leaf_costs: FloatArray  # Scratch: one vector of costs.
    pending_nodes: IntArray  # Scratch: the stack of a search,
    pending_bounds: FloatArray  # and each node's lower bound.


def merge_by_centroid_tree(
    centroids: FloatArray, sizes: FloatArray, n_merges: int
) -> tuple[IntArray, FloatArray]:
    """Make `n_merges` merges. Return the absorbed and the remaining cluster of each, and its cost."""
    # Only the boxes and tiles are used. A Manhattan tree has those in float64 for any number of columns.
    kdtree = build_kdtree(centroids, manhattan=True)
    chain = start_chain(sizes[kdtree.order])
    inverse_sizes = 1 / chain.sizes
    tree = _CentroidTree(
        leaf_tiles=kdtree.leaf_tiles,
        box_min=kdtree.box_min,
        box_max=kdtree.box_max,
        inverse_sizes=np.append(inverse_sizes, np.zeros(LEAF_SIZE)),
        max_inverse_sizes=reduce_by_node(inverse_sizes, np.maximum, 0.0),
        query=np.empty(kdtree.points.shape[1]),
        leaf_costs=np.empty(LEAF_SIZE),
        pending_nodes=np.empty(_MAX_DEPTH, np.intp),
        pending_bounds=np.empty(_MAX_DEPTH),
    )
    while chain.n_merges < n_merges:
        _run_chain(chain, tree, min(chain.n_merges + _MERGES_PER_CALL, n_merges))
    return kdtree.order[chain.edges[:n_merges]], chain.edge_costs[:n_merges]


@kernel(_nrt=False)
def _run_chain(chain: Chain, tree: _CentroidTree, n_merges: int) -> None:
    tiles = tree.leaf_tiles
    while chain.counters[N_MERGES] < n_merges:
        tip, link_cost = get_tip(chain)
        nearest, cost = _find_nearest(tree, tip, link_cost)
        if extend_chain(chain, nearest, cost):
            continue
        a, b = pop_pair(chain)
        # The larger cluster remains, since its centroid moves less, and so do the boxes.
        absorbed, remaining = (a, b) if chain.sizes[a] < chain.sizes[b] else (b, a)
        fraction = chain.sizes[absorbed] / (chain.sizes[a] + chain.sizes[b])
        record_merge(chain, absorbed, remaining, link_cost)
        for column in range(len(tree.query)):
            source = (absorbed // LEAF_SIZE, column, absorbed % LEAF_SIZE)
            target = (remaining // LEAF_SIZE, column, remaining % LEAF_SIZE)
            tiles[target] += fraction * (tiles[source] - tiles[target])
            tiles[source] = np.nan
        tree.inverse_sizes[absorbed] = 0.0
        tree.inverse_sizes[remaining] = 1 / chain.sizes[remaining]
        _refit_nodes(tree, absorbed // LEAF_SIZE)
        _refit_nodes(tree, remaining // LEAF_SIZE)


@inline_kernel
def _find_nearest(tree: _CentroidTree, cluster: int, bound: float) -> tuple[int, float]:
    """Return the cheapest cluster to merge with `cluster`, and the cost. -1 if none is below `bound`."""
    first_leaf = len(tree.box_min) // 2
    inverse_size = tree.inverse_sizes[cluster]
    for column in range(len(tree.query)):
        tree.query[column] = tree.leaf_tiles[cluster // LEAF_SIZE, column, cluster % LEAF_SIZE]
    # Search the cluster's own leaf, and then the sibling of each node above it, the lowest first.
    own_node = first_leaf + cluster // LEAF_SIZE
    nearest, bound = _scan_leaf(tree, own_node - first_leaf, cluster, -1, bound)
    while own_node > 1:
        tree.pending_nodes[0] = own_node ^ 1
        tree.pending_bounds[0] = _bound_cost(tree, own_node ^ 1, inverse_size)
        own_node //= 2
        n_pending = 1
        while n_pending:
            n_pending -= 1
            node = tree.pending_nodes[n_pending]
            if not tree.pending_bounds[n_pending] < bound:
                continue
            if node >= first_leaf:
                nearest, bound = _scan_leaf(tree, node - first_leaf, cluster, nearest, bound)
                continue
            left_bound = _bound_cost(tree, 2 * node, inverse_size)
            right_bound = _bound_cost(tree, 2 * node + 1, inverse_size)
            is_left_nearer = left_bound < right_bound
            tree.pending_nodes[n_pending] = 2 * node + is_left_nearer
            tree.pending_nodes[n_pending + 1] = 2 * node + 1 - is_left_nearer
            tree.pending_bounds[n_pending] = right_bound if is_left_nearer else left_bound
            tree.pending_bounds[n_pending + 1] = left_bound if is_left_nearer else right_bound
            n_pending += 2
    return nearest, bound


@kernel(_nrt=False, no_cpython_wrapper=True, forceinline=True, fastmath={"reassoc", "contract"})
def _bound_cost(tree: _CentroidTree, node: int, inverse_size: float) -> float:
    """Return a lower bound on the cost of merging the query with a cluster in `node`; infinite if empty."""
    sq_distance = 0.0
    for column in range(len(tree.query)):
        below = tree.box_min[np.uintp(node), column] - tree.query[column]
        above = tree.query[column] - tree.box_max[np.uintp(node), column]
        gap = below if below > above else above
        gap = gap if gap > 0.0 else 0.0
        sq_distance += gap * gap
    return sq_distance / (inverse_size + tree.max_inverse_sizes[np.uintp(node)])


@inline_kernel
def _scan_leaf(tree: _CentroidTree, leaf: int, cluster: int, nearest: int, bound: float) -> tuple[int, float]:
    """Return `nearest` and `bound`, or the cluster in the leaf that costs less and its cost."""
    tiles = tree.leaf_tiles
    width = simd.get_lane_count(tiles)
    inverse_size = simd.splat(tiles, tree.inverse_sizes[cluster])
    n_columns = len(tree.query)
    for start in range(0, LEAF_SIZE, 4 * width):
        sum0 = sum1 = sum2 = sum3 = simd.splat(tiles, 0.0)
        for column in range(n_columns):
            x = simd.splat(tiles, tree.query[column])
            offset = (leaf * n_columns + column) * LEAF_SIZE + start
            sum0 = simd.add_square(sum0, simd.load(tiles, offset) - x)
            sum1 = simd.add_square(sum1, simd.load(tiles, offset + width) - x)
            sum2 = simd.add_square(sum2, simd.load(tiles, offset + 2 * width) - x)
            sum3 = simd.add_square(sum3, simd.load(tiles, offset + 3 * width) - x)
        position = leaf * LEAF_SIZE + start
        for sq_distances in (sum0, sum1, sum2, sum3):
            divisors = inverse_size + simd.load(tree.inverse_sizes, position)
            candidates = simd.to_bitmask(sq_distances < simd.splat(tiles, bound) * divisors)
            if candidates:
                simd.store(tree.leaf_costs, 0, sq_distances / divisors)
                for lane in iter_set_bits(candidates):
                    if tree.leaf_costs[lane] < bound and position + lane != cluster:
                        nearest = position + lane
                        bound = tree.leaf_costs[lane]
            position += width
    return nearest, bound


@kernel(_nrt=False, no_cpython_wrapper=True)
def _refit_nodes(tree: _CentroidTree, leaf: int) -> None:
    """Recompute the box and the largest inverse size of a leaf, and of the nodes above it."""
    tiles = tree.leaf_tiles
    width = simd.get_lane_count(tiles)
    n_columns = len(tree.query)
    node = len(tree.box_min) // 2 + leaf
    for column in range(n_columns):
        low = simd.splat(tiles, np.inf)
        high = simd.splat(tiles, -np.inf)
        for start in range(0, LEAF_SIZE, width):
            values = simd.load(tiles, (leaf * n_columns + column) * LEAF_SIZE + start)
            low = simd.minimum(values, low)  # In this order, NaN is skipped.
            high = simd.maximum(values, high)
        tree.box_min[node, column] = simd.reduce_min(low)
        tree.box_max[node, column] = simd.reduce_max(high)
    largest = simd.splat(tiles, 0.0)
    for start in range(0, LEAF_SIZE, width):
        largest = simd.maximum(simd.load(tree.inverse_sizes, leaf * LEAF_SIZE + start), largest)
    tree.max_inverse_sizes[node] = simd.reduce_max(largest)
    while node > 1:
        sibling = node ^ 1
        parent = node // 2
        for column in range(n_columns):
            tree.box_min[parent, column] = min(tree.box_min[node, column], tree.box_min[sibling, column])
            tree.box_max[parent, column] = max(tree.box_max[node, column], tree.box_max[sibling, column])
        tree.max_inverse_sizes[parent] = max(tree.max_inverse_sizes[node], tree.max_inverse_sizes[sibling])
        node = parent
