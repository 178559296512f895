"""Ward linkage in bounded memory.

A centroid and a size describe a cluster completely, and merging reciprocal nearest neighbors in any order
gives the same tree. So each phase takes the clusters that the last one left, by the method that suits them.
"""

import numpy as np

from covey._algorithms.distances import EUCLIDEAN, SQEUCLIDEAN, compute_pairwise_distances
from covey._algorithms.linkage.centroid_tree import merge_by_centroid_tree
from covey._algorithms.linkage.distance_matrix import WARD, merge_by_distance_matrix
from covey._backend.jit import kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import BoolArray, FloatArray, IntArray, as_readonly_contiguous

# Up to this many rows, the distance matrix takes milliseconds, and it breaks ties as scikit-learn does.
_MAX_NARROW_MATRIX_ROWS = 2048
# With more columns, the distance matrix is faster than a tree on overlapping Gaussians.
_MAX_TREE_COLUMNS = 24
# Limits the distance matrix to 2 GiB. Batched searches need none, and compute about six times the distances.
_MAX_WIDE_MATRIX_ROWS = 16_384
# A tile of costs in a batched search. It takes 1 MiB, about one level-2 cache.
_TILE_QUERIES = 256
_TILE_CLUSTERS = 512
# Batched searches stop beyond this many queries. Gaussian noise in 384 columns takes about 9 per merge.
_MAX_QUERIES_PER_CLUSTER = 8
_MAX_QUERIES_PER_MERGE = 32
# Beyond this binary exponent, rows are scaled by a power of two, so that no square overflows or underflows.
_MAX_UNSCALED_EXPONENT = 256
# Any point amid the data serves as the origin, so a small sample finds it.
_MEDIAN_SAMPLE_ROWS = 256


class _Forest:
    """The clusters that are left, and the merges so far."""

    def __init__(self, X: FloatArray) -> None:
        self.centroids = X
        self.sizes = np.ones(len(X))
        self.rows = np.arange(len(X))  # One row of each cluster.
        self.edges: list[IntArray] = []
        self.heights: list[FloatArray] = []

    def __len__(self) -> int:
        return len(self.rows)

    def merge_clusters(self, edges: IntArray, heights: FloatArray) -> BoolArray:
        """Merge each edge's first cluster into its second, in order. Return a mask of the remaining."""
        self.edges.append(self.rows[edges])
        self.heights.append(heights)
        _merge_centroids(edges, self.centroids, self.sizes)
        remains = self.sizes > 0
        self.centroids = self.centroids[remains]
        self.sizes = self.sizes[remains]
        self.rows = self.rows[remains]
        return remains


def find_ward_merges(X: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return a row from either side of each merge, and its height. A merge follows those of its parts."""
    exponent = np.frexp(max(X.max(), -X.min()))[1]
    if abs(exponent) <= _MAX_UNSCALED_EXPONENT:
        exponent = 0
    forest = _Forest(np.ldexp(X, -exponent))
    is_wide = X.shape[1] > _MAX_TREE_COLUMNS
    max_matrix_rows = _MAX_WIDE_MATRIX_ROWS if is_wide else _MAX_NARROW_MATRIX_ROWS
    if len(X) > max_matrix_rows:
        _merge_duplicates(forest)
        # Centroids far from the origin would be rounded more coarsely than their differences.
        forest.centroids -= np.median(forest.centroids[:: 1 + len(forest) // _MEDIAN_SAMPLE_ROWS], axis=0)
    if is_wide:
        _merge_in_batches(forest, max_matrix_rows)
    while len(forest) > max_matrix_rows:
        # A new tree pays once its leaves are half empty.
        edges, costs = merge_by_centroid_tree(forest.centroids, forest.sizes, len(forest) // 2)
        forest.merge_clusters(edges, np.sqrt(2 * costs))
    if len(forest) > 1:
        chain = merge_by_distance_matrix(
            as_readonly_contiguous(forest.centroids), forest.sizes, EUCLIDEAN, WARD
        )
        forest.merge_clusters(chain.edges, chain.edge_costs)
    return np.concatenate(forest.edges), np.ldexp(np.concatenate(forest.heights), exponent)


def _merge_duplicates(forest: _Forest) -> None:
    """Merge equal rows, among which a tree cannot prune."""
    X = forest.centroids
    keys = X.view(np.dtype((np.void, X.shape[1] * X.itemsize))).ravel()
    _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
    originals = first_rows[inverse]
    duplicates = np.flatnonzero(originals != np.arange(len(X)))
    forest.merge_clusters(np.column_stack([duplicates, originals[duplicates]]), np.zeros(len(duplicates)))


def _merge_in_batches(forest: _Forest, n_clusters: int) -> None:
    """Merge all reciprocal nearest neighbors, round after round, until at most `n_clusters` are left.

    Stop early where rounds merge few, as along a chain or where one cluster is the nearest of all the others.
    """
    nearest = np.full(len(forest), -1)
    costs = np.empty(len(forest))
    query_budget = _MAX_QUERIES_PER_CLUSTER * len(forest)
    while len(forest) > n_clusters and query_budget > 0:
        queries = np.flatnonzero(nearest < 0)
        _find_nearest_clusters(forest, queries, nearest, costs)
        indices = np.arange(len(forest))
        absorbed = np.flatnonzero((nearest[nearest] == indices) & (indices < nearest))
        edges = np.column_stack([absorbed, nearest[absorbed]])
        remains = forest.merge_clusters(edges, np.sqrt(2 * costs[absorbed]))
        # A merge brings no third cluster nearer, so only the neighbors of merged clusters search again.
        new_indices = remains.cumsum() - 1
        new_indices[edges] = -1
        nearest = new_indices[nearest[remains]]
        costs = costs[remains]
        query_budget += _MAX_QUERIES_PER_MERGE * len(edges) - max(len(queries), _TILE_QUERIES)


def _find_nearest_clusters(forest: _Forest, queries: IntArray, nearest: IntArray, costs: FloatArray) -> None:
    """Set `nearest` and `costs` at `queries`, by comparing those clusters with all others."""
    centroids = as_readonly_contiguous(forest.centroids)
    inverse_sizes = 1 / forest.sizes
    costs[queries] = np.inf

    def search_block(start: int, stop: int) -> None:
        block = queries[start:stop]
        points = as_readonly_contiguous(centroids[block])
        for offset in range(0, len(centroids), _TILE_CLUSTERS):
            columns = slice(offset, offset + _TILE_CLUSTERS)
            tile = compute_pairwise_distances(points, centroids[columns], SQEUCLIDEAN)
            tile /= np.add.outer(inverse_sizes[block], inverse_sizes[columns])
            is_in_tile = (offset <= block) & (block < columns.stop)
            tile[is_in_tile, block[is_in_tile] - offset] = np.inf
            best_columns = tile.argmin(axis=1)
            best_costs = tile[np.arange(len(block)), best_columns]
            is_better = best_costs < costs[block]
            nearest[block[is_better]] = offset + best_columns[is_better]
            costs[block[is_better]] = best_costs[is_better]

    map_ranges(search_block, len(queries), _TILE_QUERIES)


@kernel(_nrt=False)
def _merge_centroids(edges: IntArray, centroids: FloatArray, sizes: FloatArray) -> None:
    for merge in range(len(edges)):
        absorbed = edges[merge, 0]
        remaining = edges[merge, 1]
        sizes[remaining] += sizes[absorbed]
        fraction = sizes[absorbed] / sizes[remaining]
        sizes[absorbed] = 0
        for column in range(centroids.shape[1]):
            difference = centroids[absorbed, column] - centroids[remaining, column]
            centroids[remaining, column] += fraction * difference
