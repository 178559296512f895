"""Community detection by the Louvain method (Blondel et al., 2008, doi:10.1088/1742-5468/2008/10/P10008)."""

import numpy as np
from scipy.sparse import csr_array

from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray

_MAX_SWEEPS = 20  # Later sweeps move almost no vertex.


def detect_communities(graph: csr_array, resolution: float = 1.0) -> IntArray:
    """Label the vertices of a symmetric weighted graph to maximize modularity at `resolution`.

    Vertices are visited in index order, so they should be in random order. Labels are consecutive from 0.
    """
    labels = np.arange(graph.shape[0])
    while True:
        n_vertices = graph.shape[0]
        degrees = graph.sum(axis=1, dtype=np.float64)
        communities = np.arange(n_vertices)
        _move_vertices(
            graph.indptr.astype(np.intp),
            graph.indices.astype(np.intp),
            graph.data.astype(np.float64),
            degrees,
            resolution / (degrees.sum() or 1),
            communities,
            degrees.copy(),
            np.zeros(n_vertices),
        )
        communities = np.unique(communities, return_inverse=True)[1]
        labels = communities[labels]
        n_communities = communities.max() + 1
        if n_communities == n_vertices:
            return labels
        edges = graph.tocoo()
        endpoints = (communities[edges.row], communities[edges.col])
        graph = csr_array((edges.data, endpoints), (n_communities, n_communities))  # Sums parallel edges.


@kernel(_nrt=False)
def _move_vertices(
    indptr: IntArray,
    targets: IntArray,
    weights: FloatArray,
    degrees: FloatArray,
    penalty: float,
    communities: IntArray,
    community_degrees: FloatArray,
    link_weights: FloatArray,
) -> None:
    """Move each vertex to its best adjacent community until none moves. `link_weights` is a zeroed buffer."""
    for _ in range(_MAX_SWEEPS):
        n_moved = 0
        for vertex in range(len(communities)):
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                if targets[edge] != vertex:
                    link_weights[communities[targets[edge]]] += weights[edge]
            current = best = communities[vertex]
            community_degrees[current] -= degrees[vertex]
            vertex_penalty = penalty * degrees[vertex]
            best_gain = link_weights[current] - vertex_penalty * community_degrees[current]
            for edge in range(indptr[vertex], indptr[vertex + 1]):
                community = communities[targets[edge]]
                gain = link_weights[community] - vertex_penalty * community_degrees[community]
                link_weights[community] = 0  # A second visit then has a lower gain than the first.
                if gain > best_gain:
                    best = community
                    best_gain = gain
            communities[vertex] = best
            community_degrees[best] += degrees[vertex]
            n_moved += best != current
        if n_moved == 0:
            return
