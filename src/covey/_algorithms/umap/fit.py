"""Embeds rows, or precomputed nearest neighbors, and adds new rows to an embedding."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from covey._algorithms.distances import EUCLIDEAN, Metric
from covey._algorithms.neighbors.knn import find_neighbors
from covey._algorithms.umap.duplicates import find_distinct_rows
from covey._algorithms.umap.fuzzy_graph import build_directed_graph, compute_memberships, symmetrize_graph
from covey._algorithms.umap.initialization import initialize_positions
from covey._algorithms.umap.layout import optimize_layout, optimize_new_positions
from covey._algorithms.umap.options import UMAPOptions
from covey._utils.arrays import Array, FloatArray, IntArray, get_float_dtype
from covey._utils.progress import report_stage

# Takes X, a neighbor count and the queries, and returns distances and indices, as `find_neighbors` does.
NeighborSearch = Callable[[Any, int, Any], tuple[FloatArray, IntArray]]

# Up to this many rows, an approximate search would save little time. umap-learn has the same threshold.
_MAX_EXACT_ROWS = 4096
# A new row is a copy of its nearest neighbor within this fraction of its distance to the farthest one.
_COPY_TOLERANCE = 1e-6


class UMAPFit(NamedTuple):
    """An embedding of the distinct rows of X, which keep the order of their first occurrences."""

    distinct_rows: Array
    distinct_embedding: FloatArray
    inverse: IntArray  # Each row's index among the distinct rows.
    graph: csr_array  # Between the distinct rows.
    options: UMAPOptions
    search: NeighborSearch

    @property
    def embedding(self) -> FloatArray:
        """The float32 coordinates of every row of X."""
        return self.distinct_embedding[self.inverse]

    @property
    def first_indices(self) -> IntArray:
        """The index in X of each distinct row's first occurrence."""
        return np.unique(self.inverse, return_index=True)[1]

    def expand_graph(self) -> csr_array:
        """Return the graph with a vertex for every row of X. Of duplicates, only the first has edges."""
        n_rows = len(self.inverse)
        first_indices = self.first_indices
        edge_counts = np.zeros(n_rows + 1, int)
        edge_counts[first_indices + 1] = np.diff(self.graph.indptr)
        return csr_array(
            (self.graph.data, first_indices[self.graph.indices], edge_counts.cumsum()), (n_rows, n_rows)
        )

    def transform(self, queries: Any) -> FloatArray:
        """Return coordinates for finite new rows, each optimized independently against the fixed embedding.

        A copy of a fitted row gets that row's coordinates.
        """
        embedding = self.distinct_embedding
        n_neighbors = min(self.options.n_neighbors, len(embedding))
        distances, indices = self.search(self.distinct_rows, n_neighbors, queries)
        result = embedding[indices[:, 0]]
        is_new = distances[:, 0] > _COPY_TOLERANCE * distances[:, -1]
        if is_new.any():
            # The last neighbor only scales the tolerance, so that the memberships are as in the fit.
            n_edges = max(n_neighbors - 1, 1)
            memberships = compute_memberships(distances[is_new, :n_edges], self.options.local_connectivity)
            graph = build_directed_graph(memberships, indices[is_new, :n_edges], len(embedding))
            result[is_new] = optimize_new_positions(graph, result[is_new], embedding, self.options)
        return result


def find_umap_neighbors(
    X: Array, n_neighbors: int, queries: Array | None, metric: Metric = EUCLIDEAN, seed: int = 0
) -> tuple[FloatArray, IntArray]:
    """A `NeighborSearch` that is approximate if both X and the queries are large."""
    n_rows = len(X) if queries is None else min(len(X), len(queries))
    approximate = n_rows > _MAX_EXACT_ROWS
    return find_neighbors(X, n_neighbors, queries, metric=metric, approximate=approximate, seed=seed)


def fit_umap(X: Array, options: UMAPOptions, search: NeighborSearch | None = None) -> UMAPFit:
    """Embed the rows of a dense, finite X, by default under the Euclidean metric.

    Duplicates are embedded once. Otherwise they would be each other's only neighbors, and form clusters.
    """
    search = search or partial(find_umap_neighbors, seed=options.seed)
    first_indices, inverse = find_distinct_rows(X)
    distinct_rows = np.ascontiguousarray(X[first_indices], get_float_dtype(X.dtype))
    if not isinstance(options.init, str):
        options = replace(options, init=options.init[first_indices])
    n_neighbors = min(options.n_neighbors, len(distinct_rows)) - 1
    if n_neighbors == 0:
        origin = np.zeros((1, options.n_components), np.float32)
        return UMAPFit(distinct_rows, origin, inverse, csr_array((1, 1), dtype=np.float32), options, search)
    with report_stage("Finding nearest neighbors"):
        distances, indices = search(distinct_rows, n_neighbors, None)
    embedding, graph = embed_neighbors(distances, indices, options, distinct_rows)
    return UMAPFit(distinct_rows, embedding, inverse, graph, options, search)


def embed_neighbors(
    distances: FloatArray, indices: IntArray, options: UMAPOptions, X: Array | None = None
) -> tuple[FloatArray, csr_array]:
    """Return the float32 embedding and the fuzzy graph of precomputed neighbors.

    Each row of `distances` and `indices` is sorted by distance and excludes the row itself. Only the first
    `options.n_neighbors - 1` columns are used. X, if given, arranges the graph's connected components.
    """
    n_neighbors = options.n_neighbors - 1
    memberships = compute_memberships(distances[:, :n_neighbors], options.local_connectivity)
    directed = build_directed_graph(memberships, indices[:, :n_neighbors], len(indices))
    graph = symmetrize_graph(directed, options.set_op_mix_ratio)
    return optimize_layout(graph, initialize_positions(graph, X, options), options), graph
