"""Construction of the k-d tree.

Nodes are numbered as in a binary heap: the root is 1, node i has children 2i and 2i + 1, and the leaves start
at `len(tree.split_value)`. Leaves are filled from the left. As in scikit-learn's trees, searches compare
*reduced* distances: squared if Euclidean, unchanged if Manhattan.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from covey._algorithms.distances import MAX_MAGNITUDE
from covey._algorithms.neighbors.filters import (
    N_PROJECTION_AXES,
    PairwiseFilter,
    ProjectionFilter,
    fit_pairwise_filter,
    fit_projection_filter,
)
from covey._algorithms.neighbors.ordering import (
    LEAF_SIZE,
    count_leaves,
    get_block_size,
    get_first_leaf_node,
    partition_rows,
)
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray, as_readonly_contiguous
from covey._utils.finite import raise_non_finite

# With up to this many rows per column, a tree prunes too little to repay its construction.
_PAIRWISE_ROWS_PER_COLUMN = 8
# Up to this many rows, the pairwise filter is used for any number of columns that needs a filter.
_MIN_TREE_ROWS = 256
# Limits the matrix of pairwise float32 bounds to 64 MiB.
_MAX_PAIRWISE_ROWS = 4096
_CACHE_LINE_BYTES = 64


class KDTree(NamedTuple):
    points: FloatArray  # (n_rows, n_columns): the rows, by position.
    order: IntArray  # (n_rows,): the row index at each position.
    # (n_leaves, width, LEAF_SIZE): each leaf's points by column, as float32 rows if there is a filter.
    # The padding is NaN, which fails every distance comparison.
    leaf_tiles: FloatArray
    # (n_nodes, n_axes): the bounding box of each node's points, or of their projections.
    box_min: FloatArray
    box_max: FloatArray
    split_axis: IntArray  # By inner node.
    split_value: FloatArray  # By inner node: the minimum of its right child along `split_axis`.
    manhattan: bool
    bound_filter: ProjectionFilter | PairwiseFilter | None  # For high-dimensional Euclidean rows.


def build_kdtree(X: Array, manhattan: bool = False) -> KDTree:
    """Index the rows of X, in O(n log n) time and up to two float64 copies. The tree may keep a view of X."""
    X = validate_points(X)
    n_rows, n_columns = X.shape
    if manhattan or n_columns <= N_PROJECTION_AXES:
        return _build_partitioned_tree(X, manhattan, None)
    if n_rows > min(max(_PAIRWISE_ROWS_PER_COLUMN * n_columns, _MIN_TREE_ROWS), _MAX_PAIRWISE_ROWS):
        return _build_partitioned_tree(X, manhattan, fit_projection_filter(X))
    return _build_brute_force_tree(X)


def validate_points(X: Array, dtype: DTypeLike = np.float64) -> FloatArray:
    """Return X as a read-only, C-contiguous array. Raise InputError unless squared distances are finite."""
    X = as_readonly_contiguous(X, dtype)
    if not float(np.maximum(X.max(initial=0), -X.min(initial=0))) <= MAX_MAGNITUDE:
        raise_non_finite(X)
    return X


def to_box_coordinates(bound_filter: ProjectionFilter | PairwiseFilter | None, X: FloatArray) -> FloatArray:
    """Return the rows in the coordinates of the tree's splits and bounding boxes."""
    return X if bound_filter is None else bound_filter.project_rows(X)


def to_reduced_distance(tree: KDTree, distances: Any) -> Any:
    return distances if tree.manhattan else distances * distances


def to_exclusive_radius(tree: KDTree, radius: float) -> float:
    """Return the smallest reduced distance that exceeds `radius`."""
    return float(np.nextafter(to_reduced_distance(tree, float(radius)), np.inf))


def from_reduced_distance(tree: KDTree, reduced_distances: FloatArray) -> FloatArray:
    return reduced_distances if tree.manhattan else np.sqrt(reduced_distances)


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Array:
    """Return an empty array that starts on a cache line. A vector that spans two lines takes two loads."""
    buffer = np.empty(math.prod(shape) + _CACHE_LINE_BYTES // np.dtype(dtype).itemsize, dtype)
    return np.ndarray(shape, dtype, buffer, -buffer.ctypes.data % _CACHE_LINE_BYTES)


def reduce_by_node(values: Array, ufunc: np.ufunc, identity: float) -> Array:
    """Reduce one value per position to one per node. A node without points gets `identity`."""
    leaf_values = ufunc.reduceat(values, np.arange(0, len(values), LEAF_SIZE))
    return _propagate_to_root(leaf_values, ufunc, identity)


def _build_partitioned_tree(X: FloatArray, manhattan: bool, bound_filter: ProjectionFilter | None) -> KDTree:
    n_rows, n_columns = X.shape
    n_leaves = count_leaves(n_rows)
    coordinates = to_box_coordinates(bound_filter, X)
    points = np.empty((n_leaves * LEAF_SIZE, n_columns))
    order, split_axis, split_value = partition_rows(as_readonly_contiguous(coordinates), points.ravel())
    points[n_rows:] = np.nan
    if bound_filter is None:
        leaf_tiles = allocate_aligned((n_leaves, n_columns, LEAF_SIZE))
    else:
        leaf_tiles = allocate_aligned((n_leaves, bound_filter.float32_width, LEAF_SIZE), np.float32)

    def fill_leaves(start: int, stop: int) -> tuple[FloatArray, FloatArray]:
        """Fill `points` and `leaf_tiles` for positions start:stop, and return the leaves' boxes."""
        X.take(order[start:stop], axis=0, out=points[start:stop], mode="clip")
        tiles = leaf_tiles[start // LEAF_SIZE : count_leaves(stop)]
        padded_rows = points[start : start + len(tiles) * LEAF_SIZE]
        if bound_filter is None:
            tiles[:] = _to_leaf_tiles(padded_rows)
            lower = upper = tiles
        else:
            tiles[:] = _to_leaf_tiles(bound_filter.to_float32_rows(padded_rows))
            # Padding rows get arbitrary projections, but NaN errors, so fmin and fmax skip them.
            projections = coordinates[np.resize(order[start:stop], len(padded_rows))]
            errors = bound_filter.bound_projection_errors(padded_rows)
            lower = _to_leaf_tiles(projections - errors)
            upper = _to_leaf_tiles(projections + errors)
        return np.fmin.reduce(lower, axis=2), np.fmax.reduce(upper, axis=2)

    leaf_boxes = map_ranges(fill_leaves, n_rows, get_block_size(n_columns))
    leaf_min, leaf_max = map(np.concatenate, zip(*leaf_boxes, strict=True))
    return KDTree(
        points=points[:n_rows],
        order=order,
        leaf_tiles=leaf_tiles,
        box_min=_propagate_to_root(leaf_min, np.minimum, np.inf),
        box_max=_propagate_to_root(leaf_max, np.maximum, -np.inf),
        split_axis=split_axis,
        split_value=split_value,
        manhattan=manhattan,
        bound_filter=bound_filter,
    )


def _build_brute_force_tree(X: FloatArray) -> KDTree:
    """Return a degenerate tree for a `PairwiseFilter`: rows keep their order, and every box is the origin."""
    box_min = reduce_by_node(np.zeros((len(X), 1)), np.minimum, np.inf)
    first_leaf = len(box_min) // 2
    return KDTree(
        points=X,
        order=np.arange(len(X)),
        leaf_tiles=np.empty((0, 0, LEAF_SIZE), np.float32),
        box_min=box_min,
        box_max=-box_min,
        split_axis=np.zeros(first_leaf, np.intp),
        split_value=np.ones(first_leaf),
        manhattan=False,
        bound_filter=fit_pairwise_filter(X),
    )


def _to_leaf_tiles(rows: FloatArray) -> FloatArray:
    return rows.reshape(-1, LEAF_SIZE, rows.shape[1]).transpose(0, 2, 1)


def _propagate_to_root(leaf_values: Array, ufunc: np.ufunc, identity: float) -> Array:
    """Return a value for each node: those of the leaves, and `ufunc` of the two children above them."""
    level_start = get_first_leaf_node(len(leaf_values))
    node_values = np.full((2 * level_start, *leaf_values.shape[1:]), identity, leaf_values.dtype)
    node_values[level_start : level_start + len(leaf_values)] = leaf_values
    while level_start > 1:
        level = node_values[level_start : 2 * level_start]
        ufunc(level[::2], level[1::2], out=node_values[level_start // 2 : level_start])
        level_start //= 2
    return node_values
