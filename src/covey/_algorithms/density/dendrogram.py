"""The dendrogram of a sequence of merges, and its cut at a height or at a number of clusters."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.density.spanning_tree import SpanningTree
from covey._algorithms.density.union_find import find_root
from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray


class Dendrogram(NamedTuple):
    """Nodes are numbered as in SciPy: those below n are rows, and merge i creates node n + i."""

    children: IntArray  # (n - 1, 2)
    heights: FloatArray  # (n - 1,), ascending.
    sizes: IntArray  # (2n - 1,)


def orient_edges(tree: SpanningTree) -> SpanningTree:
    """Direct each edge away from row 0, as Prim's algorithm does, to number clusters as scikit-learn does."""
    edges = tree.edges.copy()
    n_rows = len(tree.core_distances)
    _orient_from_leaves(edges, np.bincount(edges.ravel(), minlength=n_rows), np.zeros(n_rows, np.intp))
    return tree._replace(edges=edges)


def build_dendrogram(tree: SpanningTree) -> Dendrogram:
    """Return the single-linkage dendrogram of a spanning tree."""
    return merge_along_edges(tree.edges, tree.weights)


def merge_along_edges(edges: IntArray, heights: FloatArray) -> Dendrogram:
    """Merge the rows along the edges, in order. The first end of an edge is in the left child."""
    n_rows = len(edges) + 1
    children = np.empty((n_rows - 1, 2), np.intp)
    sizes = np.ones(2 * n_rows - 1, np.intp)
    _link_edges(np.ascontiguousarray(edges), np.arange(n_rows), np.arange(n_rows), children, sizes)
    return Dendrogram(children, heights, sizes)


def cut_dendrogram(dendrogram: Dendrogram, height: float, min_cluster_size: int = 1) -> IntArray:
    """Label the components formed by the merges below `height`. Smaller ones than the minimum get -1."""
    n_clusters = len(dendrogram.heights) + 1 - int(dendrogram.heights.searchsorted(height))
    return cut_into_clusters(dendrogram, n_clusters, min_cluster_size)


def cut_into_clusters(dendrogram: Dendrogram, n_clusters: int, min_cluster_size: int = 1) -> IntArray:
    """Label the `n_clusters` subtrees below the last merges, in the order of their root nodes, in O(n) time.

    `n_clusters` is from 1 to the number of rows. Subtrees smaller than `min_cluster_size` get -1.
    """
    n_rows = len(dendrogram.heights) + 1
    n_nodes = 2 * n_rows - n_clusters
    labels = np.empty(n_nodes, np.intp)
    _label_subtrees(dendrogram, float(min_cluster_size), np.arange(n_nodes), labels)
    return labels[:n_rows]


@kernel(_nrt=False)
def _orient_from_leaves(edges: IntArray, degree: IntArray, edge_sums: IntArray) -> None:
    """Remove leaves one by one. `edge_sums` sums a row's remaining edge indices: at a leaf, its one edge."""
    for edge in range(len(edges)):
        edge_sums[edges[edge, 0]] += edge
        edge_sums[edges[edge, 1]] += edge
    for row in range(1, len(degree)):
        while row and degree[row] == 1:
            edge = edge_sums[row]
            parent = edges[edge, 0] + edges[edge, 1] - row
            edges[edge, 0] = parent
            edges[edge, 1] = row
            degree[row] = 0
            degree[parent] -= 1
            edge_sums[parent] -= edge
            row = parent


@kernel(_nrt=False)
def _link_edges(
    edges: IntArray, parent: IntArray, set_nodes: IntArray, children: IntArray, sizes: IntArray
) -> None:
    """Fill `children` and `sizes`. `parent` holds disjoint sets of rows, and `set_nodes` each root's node."""
    for i in range(len(edges)):
        left_root = find_root(parent, edges[i, 0])
        right_root = find_root(parent, edges[i, 1])
        left = set_nodes[left_root]
        right = set_nodes[right_root]
        node = len(parent) + i
        children[i, 0] = left
        children[i, 1] = right
        sizes[node] = sizes[left] + sizes[right]
        root = left_root if sizes[left] > sizes[right] else right_root
        parent[left_root] = parent[right_root] = root
        set_nodes[root] = node


@kernel(_nrt=False)
def _label_subtrees(dendrogram: Dendrogram, min_size: float, roots: IntArray, labels: IntArray) -> None:
    """Find each node's root in the forest of the first len(roots) nodes, and label the rows by root."""
    n_rows = len(dendrogram.heights) + 1
    for node in range(len(roots) - 1, n_rows - 1, -1):
        roots[dendrogram.children[node - n_rows, 0]] = roots[node]
        roots[dendrogram.children[node - n_rows, 1]] = roots[node]
    n_clusters = 0
    for node in range(len(roots)):
        is_cluster = roots[node] == node and dendrogram.sizes[node] >= min_size
        labels[node] = n_clusters if is_cluster else -1
        n_clusters += is_cluster
    for row in range(n_rows):
        labels[row] = labels[roots[row]]
