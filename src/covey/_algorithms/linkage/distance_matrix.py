"""The nearest-neighbor chain on the distance matrix, with Lance-Williams updates.

A merge changes one column of every row. Instead of that strided write, each row replays the merges that it
has missed when it is next read, which gives the same bits. Ties are broken and updates are rounded as in
SciPy, so equal distances give scikit-learn's tree.
"""

import math

import numpy as np

from covey._algorithms.distances import (
    EUCLIDEAN,
    SQEUCLIDEAN,
    Metric,
    compute_pairwise_distances,
    should_use_matrix_product,
)
from covey._algorithms.linkage.chain import (
    N_MERGES,
    Chain,
    extend_chain,
    get_tip,
    pop_pair,
    record_merge,
    start_chain,
)
from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import FloatArray, IntArray

WARD, AVERAGE, COMPLETE = range(3)

# The side of a tile of distances. Larger tiles make the matrix product faster, and the transpose slower.
_TILE_SIZE = 352
# Values that `_find_minimum` reads at once: four of the widest SIMD vectors.
_PADDING = 32
# Distances read per kernel call, roughly. Python handles Ctrl-C between calls.
_VALUES_PER_CALL = 2**26


def merge_by_distance_matrix(points: FloatArray, sizes: FloatArray, metric: Metric, linkage: int) -> Chain:
    """Merge the embedded `points` into one cluster, in O(n²) time and memory. The chain's costs are heights.

    `sizes` are 1, except under Ward linkage, where the points may be centroids.
    """
    matrix = _compute_distance_matrix(points, sizes, metric)
    chain = start_chain(sizes)
    n_replayed = np.zeros(len(points), np.intp)
    while chain.n_merges < len(chain.edges):
        n_merges = min(chain.n_merges + _VALUES_PER_CALL // len(points), len(chain.edges))
        _run_chain(chain, matrix, n_replayed, linkage, n_merges)
    return chain


def _compute_distance_matrix(points: FloatArray, sizes: FloatArray, metric: Metric) -> FloatArray:
    """Return the heights at which pairs would merge, with infinity on the diagonal and as padding."""
    n_points = len(points)
    matrix = np.empty((n_points, math.ceil(n_points / _PADDING) * _PADDING))
    is_weighted = sizes.max() > 1
    # Squared distances between integer rows are integers. Rounding restores the ties that a product loses.
    uses_product = metric in (EUCLIDEAN, SQEUCLIDEAN) and should_use_matrix_product(points.shape[1], metric)
    should_round = uses_product and np.array_equal(points, points.round())

    def compute_tile(A: FloatArray, B: FloatArray) -> FloatArray:
        if not should_round:
            return metric.from_embedded_distances(compute_pairwise_distances(A, B, metric))
        sq_distances = compute_pairwise_distances(A, B, SQEUCLIDEAN).round()
        return sq_distances if metric.squared else np.sqrt(sq_distances)

    def fill_band(start: int, stop: int) -> None:
        rows = slice(start, stop)
        for column_start in range(start, n_points, _TILE_SIZE):
            columns = slice(column_start, min(column_start + _TILE_SIZE, n_points))
            tile = compute_tile(points[rows], points[columns])
            if is_weighted:
                tile *= np.sqrt(2 / np.add.outer(1 / sizes[rows], 1 / sizes[columns]))
            matrix[rows, columns] = tile
            matrix[columns, rows] = tile.T

    map_ranges(fill_band, n_points, _TILE_SIZE)
    matrix[:, n_points:] = np.inf
    np.fill_diagonal(matrix, np.inf)
    return matrix


@kernel(_nrt=False)
def _run_chain(chain: Chain, matrix: FloatArray, n_replayed: IntArray, linkage: int, n_merges: int) -> None:
    """Merge until there are `n_merges`. `n_replayed` counts the merges that each row of `matrix` reflects."""
    sizes = chain.sizes
    while chain.counters[N_MERGES] < n_merges:
        tip, link_cost = get_tip(chain)
        _replay_merges(chain, matrix, n_replayed, linkage, tip)
        nearest, cost = _find_minimum(matrix[tip], link_cost)
        if extend_chain(chain, nearest, cost):
            continue
        a, b = pop_pair(chain)
        _replay_merges(chain, matrix, n_replayed, linkage, b if tip == a else a)
        row_a = matrix[a]
        row_b = matrix[b]
        size_a = sizes[a]
        size_b = sizes[b]
        for j in range(len(sizes)):
            row_b[j] = _combine_distances(linkage, row_a[j], row_b[j], link_cost, size_a, size_b, sizes[j])
        record_merge(chain, a, b, link_cost)
        n_replayed[b] += 1


@kernel(_nrt=False, no_cpython_wrapper=True)
def _replay_merges(
    chain: Chain, matrix: FloatArray, n_replayed: IntArray, linkage: int, cluster: int
) -> None:
    """Update the row of `cluster` for the merges since it was last read. Absorbed clusters get infinity."""
    row = matrix[cluster]
    size = chain.sizes[cluster]
    # Unsigned indices need no wraparound check.
    for merge in range(np.uintp(n_replayed[cluster]), np.uintp(chain.counters[N_MERGES])):
        a = np.uintp(chain.edges[merge, 0])
        b = np.uintp(chain.edges[merge, 1])
        size_a = chain.edge_sizes[merge, 0]
        size_b = chain.edge_sizes[merge, 1]
        row[b] = _combine_distances(linkage, row[a], row[b], chain.edge_costs[merge], size_a, size_b, size)
        row[a] = np.inf
    n_replayed[cluster] = chain.counters[N_MERGES]


@inline_kernel
def _combine_distances(
    linkage: int, to_a: float, to_b: float, a_to_b: float, size_a: float, size_b: float, size: float
) -> float:
    """Return the distance from a cluster of `size` rows to the union of a and b (Lance-Williams)."""
    if linkage == COMPLETE:
        return to_a if to_a > to_b else to_b
    if linkage == AVERAGE:
        return (size_a * to_a + size_b * to_b) / (size_a + size_b)
    scale = 1.0 / (size_a + size_b + size)
    sum_of_squares = (size + size_a) * scale * to_a * to_a + (size + size_b) * scale * to_b * to_b
    return np.sqrt(sum_of_squares - size * scale * a_to_b * a_to_b)


@inline_kernel
def _find_minimum(row: FloatArray, bound: float) -> tuple[int, float]:
    """Return the first index of the minimum and its value, or -1 and `bound` if no value is below that."""
    width = simd.get_lane_count(row)
    index = -1
    for start in range(0, len(row), 4 * width):
        low = simd.minimum(simd.load(row, start), simd.load(row, start + width))
        high = simd.minimum(simd.load(row, start + 2 * width), simd.load(row, start + 3 * width))
        if simd.to_bitmask(simd.minimum(low, high) < simd.splat(row, bound)):
            for j in range(start, start + 4 * width):
                if row[j] < bound:
                    index = j
                    bound = row[j]
    return index, bound
