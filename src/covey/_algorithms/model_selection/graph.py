"""The k-nearest-neighbor graph, and its partition into subclusters by size-constrained single linkage."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.density.spanning_tree import build_spanning_tree
from covey._algorithms.density.union_find import find_root
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._algorithms.neighbors.search import query_neighbors
from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray

_N_NEIGHBORS = 10
_CORE_NEIGHBOR_RANK = 5  # The core distance is the distance to this neighbor, as in HDBSCAN.
_DISTANCE_EPSILON = 1e-12  # Keeps ratios of distances finite.


class NeighborGraph(NamedTuple):
    """A symmetric graph in CSR order. It includes the minimum spanning tree, so it is connected."""

    indptr: IntArray  # (n_samples + 1,). The edges of sample i are indptr[i]:indptr[i + 1].
    sources: IntArray  # (n_edges,)
    targets: IntArray  # (n_edges,)
    lengths: FloatArray  # (n_edges,)
    neighbors: IntArray  # (n_samples, n_neighbors), nearest first.
    nearest_distances: FloatArray  # (n_samples,)
    core_distances: FloatArray  # (n_samples,)
    jitter: FloatArray  # (n_samples,). A uniformly distributed fraction of `nearest_distances`.


def build_neighbor_graph(X: FloatArray) -> NeighborGraph:
    """Build the graph of two or more distinct samples, which must be in random order."""
    n_samples = len(X)
    tree = build_kdtree(X)
    distances, neighbors = query_neighbors(tree, min(_N_NEIGHBORS + 1, n_samples))
    # Each sample's first neighbor is itself.
    distances = distances[:, 1:]
    neighbors = neighbors[:, 1:].copy()
    n_neighbors = neighbors.shape[1]

    spanning_tree = build_spanning_tree(tree)
    sources = np.append(np.arange(n_samples).repeat(n_neighbors), spanning_tree.edges[:, 0])
    targets = np.append(neighbors, spanning_tree.edges[:, 1])
    lengths = np.append(distances, spanning_tree.weights)

    # Add the reverse of each edge, then sort and deduplicate.
    keys = np.append(sources * n_samples + targets, targets * n_samples + sources)
    keys, first_indices = np.unique(keys, return_index=True)
    sources, targets = np.divmod(keys, n_samples)

    nearest_distances = distances[:, 0] + _DISTANCE_EPSILON
    return NeighborGraph(
        indptr=np.searchsorted(sources, np.arange(n_samples + 1)),
        sources=sources,
        targets=targets,
        lengths=lengths[first_indices % len(lengths)],
        neighbors=neighbors,
        nearest_distances=nearest_distances,
        core_distances=distances[:, min(_CORE_NEIGHBOR_RANK, n_neighbors) - 1] + _DISTANCE_EPSILON,
        jitter=nearest_distances * np.linspace(0, 1, n_samples),  # Random, because the sample order is.
    )


def compute_neighbor_agreement(graph: NeighborGraph, labels: IntArray) -> FloatArray:
    """Return the fraction of each sample's neighbors that have its label."""
    return (labels[graph.neighbors] == labels[:, None]).mean(axis=1)


def link_subclusters(graph: NeighborGraph, edge_weights: FloatArray, min_size: int) -> IntArray:
    """Return labels from Kruskal's algorithm, skipping edges between two components of `min_size` or more."""
    edges = np.flatnonzero(graph.sources < graph.targets)
    edges = edges[np.argsort(edge_weights[edges], kind="stable")]
    roots = np.arange(len(graph.neighbors))
    _merge_small_components(graph.sources[edges], graph.targets[edges], min_size, roots, np.ones_like(roots))
    return compress_labels(roots)


def compress_labels(labels: IntArray) -> IntArray:
    """Renumber nonnegative labels to consecutive integers from 0, preserving their order."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]


@kernel(_nrt=False)
def _merge_small_components(
    sources: IntArray, targets: IntArray, min_size: int, roots: IntArray, sizes: IntArray
) -> None:
    """Run union-find over the edges in order. Overwrites `roots` and `sizes`."""
    for edge in range(len(sources)):
        a = find_root(roots, sources[edge])
        b = find_root(roots, targets[edge])
        if a != b and (sizes[a] < min_size or sizes[b] < min_size):
            roots[b] = a
            sizes[a] += sizes[b]
    for i in range(len(roots)):
        roots[i] = find_root(roots, i)
