"""Neighbor search under a metric, on the index structure that suits the data."""

from functools import cached_property

import numpy as np

from covey._algorithms.distances import EUCLIDEAN, Metric
from covey._algorithms.neighbors.inverted_file import InvertedFile
from covey._algorithms.neighbors.kdtree import KDTree, build_kdtree, validate_points
from covey._algorithms.neighbors.radius import query_radius
from covey._algorithms.neighbors.search import query_neighbors
from covey._backend.blas import single_threaded_blas
from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.exceptions import InputError

# With fewer rows, the k-means cells of an inverted file cost more than they save.
_MIN_INVERTED_FILE_ROWS = 1000
# With fewer rows, calibrating an approximate search costs more than it saves.
_MIN_APPROXIMATE_ROWS = 4000
# Up to this many columns, exact search in a tree is as fast as approximate search.
_MAX_APPROXIMATE_TREE_COLUMNS = 8
# A tree suits many columns if a few principal axes hold this fraction of the variance of a sample of rows.
_RANK_SAMPLE_SIZE = 96
_MIN_TREE_VARIANCE = 0.99
# An inverted file inserts a neighbor in time linear in their number, so more neighbors are found in a tree.
_MAX_INVERTED_FILE_NEIGHBORS = 512


class NeighborIndex:
    """An index of the rows of X, under one of the TREE_METRICS. It may keep a view of X.

    In the queries, None stands for the indexed rows, and then no row is its own neighbor. Distances are
    float64, and no result depends on the thread count.
    """

    def __init__(
        self, X: Array, metric: Metric = EUCLIDEAN, approximate: bool = False, seed: int = 0
    ) -> None:
        self.metric = metric
        self._points = self._embed_rows(X)
        self._inverted_file = None
        approximate = approximate and len(X) >= _MIN_APPROXIMATE_ROWS
        if not metric.manhattan and _should_use_inverted_file(self._points, approximate):
            self._inverted_file = InvertedFile(self._points, approximate, seed)
        else:
            self._tree = build_kdtree(self._points, metric.manhattan)

    def query_neighbors(self, n_neighbors: int, queries: Array | None = None) -> tuple[FloatArray, IntArray]:
        """Return the distances and row indices of each query's nearest neighbors, by distance and index."""
        exclude_self = queries is None
        n_candidates = len(self._points) - exclude_self
        if not 0 < n_neighbors <= n_candidates:
            raise InputError(f"n_neighbors={n_neighbors}; use a value from 1 to {n_candidates}.")
        points = None if queries is None else self._embed_rows(queries)
        if points is not None and self._is_indexed(points):
            points = None  # A self-query reuses the order of the index, and the symmetry of distances.
        if self._inverted_file is None or n_neighbors > _MAX_INVERTED_FILE_NEIGHBORS:
            distances, indices = query_neighbors(self._tree, n_neighbors, points, exclude_self)
        else:
            distances, indices = self._inverted_file.query_neighbors(n_neighbors, points, exclude_self)
        return self.metric.from_embedded_distances(distances), indices

    def query_radius(
        self, radius: float, queries: Array | None = None, sort: bool = False
    ) -> tuple[Array, Array]:
        """Return object arrays of the distances and row indices within `radius` of each query, exactly."""
        points = None if queries is None else self._embed_rows(queries)
        return query_radius(self._tree, self.metric, radius, points, sort)

    @cached_property
    def _tree(self) -> KDTree:
        """Beside an inverted file, the tree is built by the first query that needs it."""
        return build_kdtree(self._points)

    def _embed_rows(self, X: Array) -> FloatArray:
        points = self.metric.embed_rows(X)
        return validate_points(points, np.float32 if np.can_cast(points.dtype, np.float32) else np.float64)

    def _is_indexed(self, points: FloatArray) -> bool:
        return np.array_equal(points[0], self._points[0]) and np.array_equal(points, self._points)


def find_neighbors(
    X: Array,
    n_neighbors: int,
    queries: Array | None = None,
    *,
    metric: Metric = EUCLIDEAN,
    approximate: bool = False,
    seed: int = 0,
) -> tuple[FloatArray, IntArray]:
    """Index X for one call of `NeighborIndex.query_neighbors`."""
    return NeighborIndex(X, metric, approximate, seed).query_neighbors(n_neighbors, queries)


def _should_use_inverted_file(X: FloatArray, approximate: bool) -> bool:
    """Return whether the rows span too many dimensions for a k-d tree to be faster."""
    n_rows, n_columns = X.shape
    # A tree's query time grows exponentially with the dimensions, and that of an exact scan with the rows.
    max_tree_dimensions = _MAX_APPROXIMATE_TREE_COLUMNS if approximate else n_rows.bit_length() // 2 + 1
    if n_rows < _MIN_INVERTED_FILE_ROWS or n_columns <= max_tree_dimensions:
        return False
    if approximate:
        return True
    sample = X[np.linspace(0, n_rows - 1, _RANK_SAMPLE_SIZE, dtype=np.intp)].astype(np.float64)
    sample -= sample.mean(axis=0)
    with single_threaded_blas:
        variances = np.linalg.eigvalsh(sample @ sample.T)
    return bool(variances[-max_tree_dimensions:].sum() < _MIN_TREE_VARIANCE * variances.sum())
