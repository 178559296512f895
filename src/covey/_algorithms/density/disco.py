"""DISCO: the silhouette coefficient under density-connectivity distance, with a score for noise.

The distance between two rows is the height at which they merge in the dendrogram of mutual reachability. All
rows of a subtree that has no member of a cluster are therefore equally far from it, so each cluster is traced
only through the subtrees that contain its members, from their lowest common ancestor down.
"""

from typing import NamedTuple

import numpy as np

from covey._algorithms.density.dendrogram import Dendrogram, build_dendrogram
from covey._algorithms.density.spanning_tree import SpanningTree
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray


class _NodeStatistics(NamedTuple):
    """Arrays indexed by dendrogram node. A cluster is *external* to a node that has none of its members."""

    parent: IntArray
    start: IntArray  # The index of the node's first row in the left-to-right order of the leaves.
    max_core_distance: FloatArray  # Over the clusters that are entirely inside the node, or -1 if none is.
    inter_distance: FloatArray  # The lowest mean distance to an external cluster.
    # The lowest relative difference between the distance to an external cluster and its max core distance.
    separation: FloatArray
    n_members: IntArray  # For the cluster being traced: its members inside the node.
    distance_sum: FloatArray  # For the cluster being traced: the sum of distances to its members outside.


def compute_disco_scores(tree: SpanningTree, labels: IntArray) -> FloatArray:
    """Score each row from -1 to 1. Clusters are numbered consecutively from 0, and noise is negative."""
    n_rows = len(labels)
    is_noise = labels < 0
    if is_noise.all():
        return np.full(n_rows, -1.0)
    dendrogram = build_dendrogram(tree)
    nodes = _allocate_statistics(2 * n_rows - 1)
    _order_leaves(dendrogram, nodes)
    members = np.flatnonzero(~is_noise)
    members = members[(labels[members] * n_rows + nodes.start[members]).argsort()]
    sizes = np.bincount(labels[members])
    if len(sizes) == 1:  # With no other cluster, the nearest noise row serves as one.
        nodes.max_core_distance[:n_rows][is_noise] = 0
    core_distances = tree.core_distances
    intra = np.zeros(n_rows)
    _traverse_clusters(dendrogram, nodes, members, sizes, core_distances, np.empty(n_rows, np.intp), intra)
    _propagate_to_leaves(dendrogram, nodes)
    inter = np.where(np.isinf(nodes.inter_distance[:n_rows]), intra, nodes.inter_distance[:n_rows])
    scores = np.where(sizes[np.maximum(labels, 0)] > 1, _compute_relative_difference(inter, intra), 0)
    # A noise row's core distance and its distance to each cluster should exceed the core distances there.
    sparsity = _compute_relative_difference(core_distances[is_noise], core_distances[members].max())
    scores[is_noise] = np.minimum(sparsity, nodes.separation[:n_rows][is_noise])
    return scores


def _allocate_statistics(n_nodes: int) -> _NodeStatistics:
    return _NodeStatistics(
        parent=np.zeros(n_nodes, np.intp),
        start=np.zeros(n_nodes, np.intp),
        max_core_distance=np.full(n_nodes, -1.0),
        inter_distance=np.full(n_nodes, np.inf),
        separation=np.full(n_nodes, np.inf),
        n_members=np.zeros(n_nodes, np.intp),
        distance_sum=np.full(n_nodes, np.inf),
    )


def _compute_relative_difference(a: FloatArray, b: FloatArray) -> FloatArray:
    """Return (a - b) / max(a, b), or 0 where both are 0."""
    larger = np.maximum(a, b)
    return np.divide(a - b, larger, out=np.zeros_like(larger), where=larger > 0)


@kernel(_nrt=False)
def _order_leaves(dendrogram: Dendrogram, nodes: _NodeStatistics) -> None:
    """Make the smaller child of each merge the left one, and set each node's `parent` and `start`."""
    children, heights, sizes = dendrogram
    for i in range(len(heights) - 1, -1, -1):
        node = len(heights) + 1 + i
        left = children[i, 0]
        right = children[i, 1]
        if sizes[left] > sizes[right]:
            left, right = right, left
            children[i, 0] = left
            children[i, 1] = right
        nodes.parent[left] = nodes.parent[right] = node
        nodes.start[left] = nodes.start[node]
        nodes.start[right] = nodes.start[node] + sizes[left]


@kernel(_nrt=False)
def _traverse_clusters(
    dendrogram: Dendrogram,
    nodes: _NodeStatistics,
    members: IntArray,
    sizes: IntArray,
    core_distances: FloatArray,
    stack: IntArray,
    intra_distances: FloatArray,
) -> None:
    """Trace each cluster down to its members, and set their mean distances to the rest of the cluster.

    `members` is sorted by cluster and then by `nodes.start`.
    """
    n_rows = len(core_distances)
    start = nodes.start
    n_members = nodes.n_members
    distance_sum = nodes.distance_sum
    next_member = 0
    for size in sizes:
        members_end = next_member + size
        max_core_distance = 0.0
        for i in range(next_member, members_end):
            max_core_distance = max(max_core_distance, core_distances[members[i]])
        ancestor = members[next_member]
        while start[ancestor] + dendrogram.sizes[ancestor] <= start[members[members_end - 1]]:
            ancestor = nodes.parent[ancestor]
        nodes.max_core_distance[ancestor] = max(nodes.max_core_distance[ancestor], max_core_distance)
        n_members[ancestor] = size
        distance_sum[ancestor] = 0.0
        stack[0] = ancestor
        stack_size = 1
        while stack_size:
            stack_size -= 1
            node = stack[stack_size]
            if node < n_rows:
                intra_distances[node] = distance_sum[node] / max(size - 1, 1)
                next_member += 1
                continue
            left = dendrogram.children[node - n_rows, 0]
            right = dendrogram.children[node - n_rows, 1]
            height = dendrogram.heights[node - n_rows]
            split = next_member
            while split < members_end and start[members[split]] < start[right]:
                split += 1
            n_members[left] = split - next_member
            n_members[right] = n_members[node] - n_members[left]
            for child in right, left:
                distance_sum[child] = distance_sum[node] + (n_members[node] - n_members[child]) * height
                if n_members[child]:
                    stack[stack_size] = child
                    stack_size += 1
                else:
                    _add_external_cluster(nodes, child, distance_sum[child] / size, height, max_core_distance)


@kernel(_nrt=False)
def _propagate_to_leaves(dendrogram: Dendrogram, nodes: _NodeStatistics) -> None:
    """Add the clusters that are entirely inside each node's sibling, and pass the minima down to the rows."""
    children, heights, _ = dendrogram
    n_rows = len(heights) + 1
    max_core_distance = nodes.max_core_distance
    for i in range(n_rows - 1):
        child_maximum = max(max_core_distance[children[i, 0]], max_core_distance[children[i, 1]])
        max_core_distance[n_rows + i] = max(max_core_distance[n_rows + i], child_maximum)
    for i in range(n_rows - 2, -1, -1):
        for side in range(2):
            child = children[i, side]
            sibling = children[i, 1 - side]
            if max_core_distance[sibling] >= 0:
                _add_external_cluster(nodes, child, heights[i], heights[i], max_core_distance[sibling])
            nodes.inter_distance[child] = min(nodes.inter_distance[child], nodes.inter_distance[n_rows + i])
            nodes.separation[child] = min(nodes.separation[child], nodes.separation[n_rows + i])


@inline_kernel
def _add_external_cluster(
    nodes: _NodeStatistics, node: int, mean_distance: float, min_distance: float, max_core_distance: float
) -> None:
    """Update a node's minima with its distances to an external cluster."""
    larger = max(min_distance, max_core_distance)
    separation = (min_distance - max_core_distance) / larger if larger else 0.0
    nodes.inter_distance[node] = min(nodes.inter_distance[node], mean_distance)
    nodes.separation[node] = min(nodes.separation[node], separation)
