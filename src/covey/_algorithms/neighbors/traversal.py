"""The steps of a depth-first packet traversal of a k-d tree. For kernels only.

A kernel calls `load_packet`. Then, until the stack is empty, it calls `pop_node`, drops lanes with
`prune_by_box` and its own tests, calls `visit_node`, and confirms candidates with `get_candidate_distance`.
`active` is always a bitset of lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from covey._algorithms.neighbors.filters import STAGE_COLUMNS, PairwiseFilter, compute_upper_bound
from covey._algorithms.neighbors.kdtree import KDTree
from covey._algorithms.neighbors.ordering import LEAF_SIZE
from covey._algorithms.neighbors.queries import TraversalState
from covey._backend import simd
from covey._backend.bitset import iter_set_bits
from covey._backend.jit import inline_kernel
from covey._utils.arrays import Array, FloatArray

_Function = Callable[..., Any]


@inline_kernel
def load_packet(state: TraversalState, start: int, radius: float) -> int:
    """Load the packet that begins at task_indices[start], push the root, and return the packet's size."""
    n_queries = len(state.task_indices)
    size = LEAF_SIZE if start + LEAF_SIZE < n_queries else n_queries - start
    for lane in range(LEAF_SIZE):
        # Unused lanes repeat the last query, so that they hold finite values.
        query = state.task_indices[start + (lane if lane < size else size - 1)]
        state.packet_indices[lane] = query
        state.radius[lane] = radius
        for axis in range(len(state.coordinates)):
            state.coordinates[axis, lane] = state.queries.box_coordinates[query, axis]
    state.stack[0] = 2
    state.stack[1] = 1
    state.stack[2] = (1 << size) - 1
    return size


@inline_kernel
def pop_node(state: TraversalState) -> tuple[int, int]:
    """Pop a node, and the lanes that visited its parent. The stack is empty if state.stack[0] is 0."""
    top = state.stack[0]
    state.stack[0] = top - 2
    return state.stack[top - 1], state.stack[top]


@inline_kernel
def prune_by_box(
    state: TraversalState, box_min: FloatArray, box_max: FloatArray, node: int, active: int, manhattan: bool
) -> int:
    """Return the active lanes whose ball intersects the node's box.

    With `box_min` and `box_max` swapped, return those whose ball contains the box.
    """
    if not active:
        return 0
    coordinates = state.coordinates
    width = simd.get_lane_count(box_min)
    zero = simd.splat(box_min, 0.0)
    within_radius = 0
    for lane in range(0, LEAF_SIZE, 2 * width):
        total0 = total1 = zero
        for axis in range(len(coordinates)):
            low = simd.splat(box_min, box_min[node, axis])
            high = simd.splat(box_min, box_max[node, axis])
            x0 = simd.load(coordinates, axis * LEAF_SIZE + lane)
            x1 = simd.load(coordinates, axis * LEAF_SIZE + lane + width)
            total0 = _add_term(total0, simd.maximum(simd.maximum(low - x0, x0 - high), zero), manhattan)
            total1 = _add_term(total1, simd.maximum(simd.maximum(low - x1, x1 - high), zero), manhattan)
        within_radius |= simd.to_bitmask(total0 < simd.load(state.radius, lane)) << lane
        within_radius |= simd.to_bitmask(total1 < simd.load(state.radius, lane + width)) << (lane + width)
    return within_radius & active


@inline_kernel
def visit_node(tree: KDTree, state: TraversalState, node: int, active: int) -> tuple[int, int]:
    """Scan a leaf, and return its first position and the lanes that have candidates in it.

    For an inner node, push both children, with the side of the first active lane on top, and return no lanes.
    """
    leaf = node - len(tree.split_value)
    if leaf >= 0:
        return leaf * LEAF_SIZE, _scan_leaf(tree, state, leaf, active)
    if active:
        coordinate = state.coordinates[tree.split_axis[node], simd.count_trailing_zeros(active)]
        near_child = 2 * node + (coordinate >= tree.split_value[node])
        stack = state.stack
        top = stack[0]
        stack[top + 1] = near_child ^ 1
        stack[top + 2] = active
        stack[top + 3] = near_child
        stack[top + 4] = active
        stack[0] = top + 4
    return 0, 0


def _make_comparison(compare: Callable[[Any, Any], Any]) -> Callable[[Array, float], int]:
    @inline_kernel
    def compare_values(values: Array, scalar: float) -> int:
        mask = 0
        for j in range(0, LEAF_SIZE, simd.get_lane_count(values)):
            mask |= simd.to_bitmask(compare(simd.load(values, j), simd.splat(values, scalar))) << j
        return mask

    return compare_values


# Each takes (values, scalar), and returns a bitset of the first LEAF_SIZE values that satisfy the comparison.
mask_greater = _make_comparison(operator.gt)
mask_less = _make_comparison(operator.lt)
mask_equal = _make_comparison(operator.eq)


@inline_kernel
def _add_term(total: Any, difference: Any, manhattan: bool) -> Any:
    """Add one column's term of a reduced distance. No FMA, so a pair at eps rounds as in scikit-learn."""
    return total + (simd.absolute(difference) if manhattan else difference * difference)


# Leaves of a tree without a filter.


def _scan_exact(tree: KDTree, state: TraversalState, leaf: int, active: int) -> int:
    """Compute the reduced distances, for one query and two vectors of points at a time."""
    tiles = tree.leaf_tiles
    manhattan = tree.manhattan
    width = simd.get_lane_count(tiles)
    n_columns = tiles.shape[1]
    matched = 0
    for lane in iter_set_bits(active):
        radius = simd.splat(tiles, state.radius[lane])
        candidates = 0
        for j in range(0, LEAF_SIZE, 2 * width):
            total0 = total1 = simd.splat(tiles, 0.0)
            for column in range(n_columns):
                x = simd.splat(tiles, state.coordinates[column, lane])
                offset = (leaf * n_columns + column) * LEAF_SIZE + j
                total0 = _add_term(total0, simd.load(tiles, offset) - x, manhattan)
                total1 = _add_term(total1, simd.load(tiles, offset + width) - x, manhattan)
            simd.store(state.leaf_values, lane * LEAF_SIZE + j, total0)
            simd.store(state.leaf_values, lane * LEAF_SIZE + j + width, total1)
            candidates |= (simd.to_bitmask(total0 < radius) | simd.to_bitmask(total1 < radius) << width) << j
        state.candidates[lane] = candidates
        matched |= (candidates != 0) << lane
    return matched


def _get_stored_distance(
    tree: KDTree, state: TraversalState, lane: int, position: int, threshold: float
) -> float:
    return state.leaf_values[lane, position & (LEAF_SIZE - 1)]


# Leaves of a tree with a ProjectionFilter.


def _scan_float32_rows(tree: Any, state: TraversalState, leaf: int, active: int) -> int:
    """Filter by lower bound, stage by stage. Four queries by two vectors of points saturate the FMA units."""
    tiles = tree.leaf_tiles
    rows = state.queries.filter_values
    width = simd.get_lane_count(tiles)
    n_columns = tiles.shape[1]
    bound_scale = 0.5 * tree.bound_filter.scale * tree.bound_filter.scale
    matched = 0
    while active:
        lane0, active = _pop_lane(active, 0)
        lane1, active = _pop_lane(active, lane0)
        lane2, active = _pop_lane(active, lane0)
        lane3, active = _pop_lane(active, lane0)
        state.candidates[lane0] = state.candidates[lane1] = 0
        state.candidates[lane2] = state.candidates[lane3] = 0
        row0 = rows[state.packet_indices[lane0]]
        row1 = rows[state.packet_indices[lane1]]
        row2 = rows[state.packet_indices[lane2]]
        row3 = rows[state.packet_indices[lane3]]
        for j in range(0, LEAF_SIZE, 2 * width):
            offset = leaf * n_columns * LEAF_SIZE + j
            stage_start = 0
            masks = (1, 1, 1, 1)
            dots0 = dots1 = dots2 = dots3 = simd.splat(tiles, 0.0), simd.splat(tiles, 0.0)
            while stage_start < n_columns and masks[0] | masks[1] | masks[2] | masks[3]:
                stage_stop = stage_start + STAGE_COLUMNS
                norm_column = stage_stop if stage_stop < n_columns else n_columns - 1
                for column in range(np.uintp(stage_start), np.uintp(norm_column)):
                    values = _load_pair(tiles, offset + np.intp(column) * LEAF_SIZE)
                    dots0 = _multiply_add(values, row0[column], dots0)
                    dots1 = _multiply_add(values, row1[column], dots1)
                    dots2 = _multiply_add(values, row2[column], dots2)
                    dots3 = _multiply_add(values, row3[column], dots3)
                norms = _load_pair(tiles, offset + norm_column * LEAF_SIZE)
                stage_start = norm_column + 1
                masks = (
                    _compare_bounds(norms, dots0, bound_scale * state.radius[lane0] - row0[norm_column]),
                    _compare_bounds(norms, dots1, bound_scale * state.radius[lane1] - row1[norm_column]),
                    _compare_bounds(norms, dots2, bound_scale * state.radius[lane2] - row2[norm_column]),
                    _compare_bounds(norms, dots3, bound_scale * state.radius[lane3] - row3[norm_column]),
                )
            if masks[0] | masks[1] | masks[2] | masks[3]:
                matched |= _record_candidates(state, lane0, j, masks[0], dots0)
                matched |= _record_candidates(state, lane1, j, masks[1], dots1)
                matched |= _record_candidates(state, lane2, j, masks[2], dots2)
                matched |= _record_candidates(state, lane3, j, masks[3], dots3)
    return matched


def _refine_float32_bound(
    tree: KDTree, state: TraversalState, lane: int, position: int, threshold: float
) -> float:
    norm_term = np.float64(tree.leaf_tiles[position // LEAF_SIZE, -1, position % LEAF_SIZE])
    query_norm_term = state.queries.filter_values[state.packet_indices[lane], -1]
    lower_bound = norm_term + query_norm_term - state.leaf_values[lane, position % LEAF_SIZE]
    return _refine_bound(tree, state, lane, position, threshold, lower_bound, norm_term)


@inline_kernel
def _pop_lane(lanes: int, default: int) -> tuple[int, int]:
    """Return the lowest lane, or `default` if there is none, and the remaining lanes."""
    return (simd.count_trailing_zeros(lanes) if lanes else default), lanes & (lanes - 1)


@inline_kernel
def _load_pair(tiles: FloatArray, offset: int) -> Any:
    return simd.load(tiles, offset), simd.load(tiles, offset + simd.get_lane_count(tiles))


@inline_kernel
def _multiply_add(pair: Any, scalar: float, sums: Any) -> Any:
    factor = simd.splat(pair[0], scalar)
    return simd.fma(pair[0], factor, sums[0]), simd.fma(pair[1], factor, sums[1])


@inline_kernel
def _compare_bounds(norm_terms: Any, dots: Any, limit: float) -> int:
    """Return a bitset of the points, in a pair of vectors, for which norm_term - dot < limit."""
    limits = simd.splat(norm_terms[0], limit)
    low_bits = simd.to_bitmask(norm_terms[0] - dots[0] < limits)
    high_bits = simd.to_bitmask(norm_terms[1] - dots[1] < limits)
    return low_bits | high_bits << simd.get_lane_count(limits)


@inline_kernel
def _record_candidates(state: TraversalState, lane: int, start: int, candidates: int, dots: Any) -> int:
    """Store a lane's candidates and dot products from point `start` on. Return its bit if it has any."""
    offset = lane * state.leaf_values.shape[1] + start
    simd.store(state.leaf_values, offset, dots[0])
    simd.store(state.leaf_values, offset + simd.get_lane_count(dots[0]), dots[1])
    state.candidates[lane] |= candidates << start
    return (candidates != 0) << lane


# Leaves of a tree with a PairwiseFilter.


def _scan_pairwise_bounds(tree: Any, state: TraversalState, leaf: int, active: int) -> int:
    """Filter by the precomputed lower bounds."""
    lower_bounds = state.queries.filter_values
    bound_scale = 0.5 * tree.bound_filter.scale * tree.bound_filter.scale
    matched = 0
    for lane in iter_set_bits(active):
        leaf_bounds = lower_bounds[state.packet_indices[lane], leaf * LEAF_SIZE :]
        candidates = mask_less(leaf_bounds, bound_scale * state.radius[lane])
        state.candidates[lane] = candidates
        matched |= (candidates != 0) << lane
    return matched


def _refine_pairwise_bound(
    tree: Any, state: TraversalState, lane: int, position: int, threshold: float
) -> float:
    lower_bound = np.float64(state.queries.filter_values[state.packet_indices[lane], position])
    norm_term = np.float64(tree.bound_filter.norm_terms[position])
    return _refine_bound(tree, state, lane, position, threshold, lower_bound, norm_term)


_compute_upper_bound = inline_kernel(compute_upper_bound)


@inline_kernel
def _refine_bound(
    tree: Any,
    state: TraversalState,
    lane: int,
    position: int,
    threshold: float,
    lower_bound: float,
    norm_term: float,
) -> float:
    """Return the pair's upper bound if it is below `threshold`, and otherwise its exact squared distance."""
    upper_bound = _compute_upper_bound(
        lower_bound, norm_term, tree.bound_filter.scale, tree.bound_filter.relative_error
    )
    if upper_bound < threshold:
        return upper_bound
    query = state.queries.points[state.packet_indices[lane]]
    point = tree.points[position]
    width = simd.get_lane_count(tree.points)
    tail_start = len(point) - len(point) % width
    sums = simd.splat(point, 0.0)
    for column in range(0, tail_start, width):
        differences = simd.load(query, column) - simd.load(point, column)
        sums = sums + differences * differences
    tail_sum = 0.0
    for column in range(tail_start, len(point)):
        difference = query[column] - point[column]
        tail_sum += difference * difference
    return simd.reduce_sum(sums) + tail_sum


def _make_filter_dispatcher(unfiltered: _Function, projection: _Function, pairwise: _Function) -> _Function:
    """Return a function for kernels that compiles only the version for the filter of its first argument."""

    def call_implementation(*args: Any) -> None: ...

    @overload(call_implementation, jit_options={"forceinline": True, "error_model": "numpy"}, strict=False)
    def select_implementation(tree: Any, *args: Any) -> _Function:
        filter_type = tree[KDTree._fields.index("bound_filter")]
        if filter_type == types.none:
            return unfiltered
        return pairwise if filter_type.instance_class is PairwiseFilter else projection

    return call_implementation


# (tree, state, leaf, active): sets `state.candidates` for the active lanes, and returns those that have any.
_scan_leaf = _make_filter_dispatcher(_scan_exact, _scan_float32_rows, _scan_pairwise_bounds)
# (tree, state, lane, position, threshold): returns the reduced distance to a candidate in the current leaf,
# which may exceed the radius. A distance below `threshold` may be overestimated, but stays below it.
get_candidate_distance = _make_filter_dispatcher(
    _get_stored_distance, _refine_float32_bound, _refine_pairwise_bound
)
