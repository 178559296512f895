"""The row order of a k-d tree, found by recursive median splits, and permutations to and from it.

A row's *position* is its index in that order. Position p belongs to leaf p // LEAF_SIZE.
"""

import math

import numpy as np

from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray

# Points per leaf, and queries per packet. A set of either is stored as the bits of an int64.
LEAF_SIZE = 32

# A node of up to this many rows is split down to its leaves by one task, while its rows are in cache.
_MAX_SUBTREE_ROWS = 256 * LEAF_SIZE
# Rows from which a node's split axis is chosen. More give better splits and a slower build.
_AXIS_SAMPLE_SIZE = 24


def partition_rows(X: FloatArray, scratch: FloatArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the row at each position, and the split axis and split value of each inner node.

    The first len(X) values of `scratch` are overwritten.
    """
    first_leaf = get_first_leaf_node(count_leaves(len(X)))
    order = np.arange(len(X))
    split_axis = np.zeros(first_leaf, np.intp)
    split_value = np.full(first_leaf, np.inf)

    def split_range(start: int, stop: int) -> None:
        _split_nodes(X, start, stop, node_size, final_size, order, scratch, split_axis, split_value)

    node_size = first_leaf * LEAF_SIZE
    while node_size > LEAF_SIZE:
        final_size = node_size // 2 if node_size > _MAX_SUBTREE_ROWS else LEAF_SIZE
        map_ranges(split_range, len(X), node_size)
        node_size = final_size
    return order, split_axis, split_value


def count_leaves(n_rows: int) -> int:
    return math.ceil(n_rows / LEAF_SIZE)


def get_first_leaf_node(n_leaves: int) -> int:
    """Return the heap index of the leftmost leaf: the smallest power of two that is at least `n_leaves`."""
    return 1 << max(n_leaves - 1, 0).bit_length()


def get_block_size(n_columns: int) -> int:
    """Return a row count that is a multiple of LEAF_SIZE and fits in cache."""
    return LEAF_SIZE * (1 + 8192 // max(n_columns, 8))


def argsort_labels(labels: IntArray) -> IntArray:
    """Return the stable order of non-negative integers. NumPy sorts those of up to 16 bits by radix."""
    return labels.astype(np.min_scalar_type(labels.max(initial=0))).argsort(kind="stable")


def gather_rows(values: Array, indices: IntArray, out: Array | None = None) -> Array:
    """Return values[indices], computed on the thread pool. `out` may be `indices` itself."""
    values = np.ascontiguousarray(values)
    result = np.empty((len(indices), *values.shape[1:]), values.dtype) if out is None else out

    def gather_block(start: int, stop: int) -> None:
        values.take(indices[start:stop], 0, result[start:stop], mode="wrap")

    map_ranges(gather_block, len(indices), get_block_size(result[:1].size))
    return result


def restore_row_order(order: IntArray, values: Array) -> Array:
    """Permute `values`, which are indexed by position, so that they are indexed by row."""
    result = np.empty_like(values)

    def scatter_block(start: int, stop: int) -> None:
        result[order[start:stop]] = values[start:stop]

    map_ranges(scatter_block, len(order), get_block_size(1))
    return result


@kernel(_nrt=False)
def _split_nodes(
    X: FloatArray,
    start: int,
    stop: int,
    node_size: int,
    final_size: int,
    order: IntArray,
    keys: FloatArray,
    split_axis: IntArray,
    split_value: FloatArray,
) -> None:
    """Halve the nodes of `node_size` positions in start:stop, then their children, down to `final_size`."""
    while node_size > final_size:
        node_start = start
        while node_start + node_size // 2 < stop:
            node_stop = node_start + node_size if node_start + node_size < stop else stop
            node = (len(split_value) * LEAF_SIZE + node_start) // node_size
            axis = _choose_split_axis(X, order, node_start, node_stop)
            split_axis[node] = axis
            for i in range(np.uintp(node_start), np.uintp(node_stop)):
                keys[i] = X[np.uintp(order[i]), np.uintp(axis)]
            split_value[node] = quickselect(keys, order, node_start, node_stop, node_start + node_size // 2)
            node_start += node_size
        node_size //= 2


@inline_kernel
def _choose_split_axis(X: FloatArray, order: IntArray, start: int, stop: int) -> int:
    """Return the column of greatest variance in a sample of the rows order[start:stop]."""
    best_column = 0
    best_scatter = 0.0
    for column in range(X.shape[1]):
        total = 0.0
        sum_of_squares = 0.0
        for i in range(_AXIS_SAMPLE_SIZE):
            row = order[start + i * (stop - start) // _AXIS_SAMPLE_SIZE]
            offset = X[row, column] - X[order[start], column]
            total += offset
            sum_of_squares += offset * offset
        scatter = sum_of_squares - total * total / _AXIS_SAMPLE_SIZE
        if scatter > best_scatter:
            best_column = column
            best_scatter = scatter
    return best_column


@inline_kernel
def quickselect(keys: FloatArray, indices: IntArray, start: int, stop: int, rank: int) -> float:
    """Partition keys[start:stop] at `rank`, and return the minimum of keys[rank:stop].

    `indices` is permuted with `keys`.
    """
    seed = stop
    while True:
        seed = (seed * 48271 + 1) & 0x7FFFFFFF  # A linear congruential generator.
        offset = seed * (stop - start) >> 31
        a = keys[start + offset]
        b = keys[rank]
        c = keys[stop - 1 - offset]
        pivot = max(min(a, b), min(max(a, b), c))
        threshold = pivot
        while True:
            # Branchless Lomuto partition: an unconditional swap is faster than an unpredictable branch, and
            # unsigned indices need no wraparound check.
            cursor = np.uintp(start)
            for i in range(cursor, np.uintp(stop)):
                key = keys[i]
                index = indices[i]
                keys[i] = keys[cursor]
                indices[i] = indices[cursor]
                keys[cursor] = key
                indices[cursor] = index
                cursor += np.uintp(key < threshold)
            boundary = int(np.intp(cursor))
            if boundary > start:
                break
            threshold = np.nextafter(pivot, np.inf)  # The pivot is the minimum, so split off its duplicates.
        if (boundary == rank) if threshold == pivot else (boundary > rank):
            return pivot
        if boundary > rank:
            stop = boundary
        else:
            start = boundary
