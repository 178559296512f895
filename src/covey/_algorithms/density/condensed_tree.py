"""HDBSCAN's condensed tree, and the selection of clusters from it."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.density.dendrogram import Dendrogram
from covey._algorithms.neighbors.kdtree import KDTree
from covey._backend.jit import kernel
from covey._utils.arrays import BoolArray, FloatArray, IntArray


class CondensedTree(NamedTuple):
    """The clusters of a dendrogram that have a minimum size. 0 is the root, and parents precede children."""

    parent: IntArray
    birth: FloatArray  # The distance at which the cluster splits from its parent.
    death: FloatArray  # The distance at which it splits or becomes too small.
    size: IntArray
    sort_key: IntArray  # Orders the clusters by depth in the dendrogram, then from left to right.
    last_cluster: IntArray  # By row: the smallest cluster that contains it.
    exit_distance: FloatArray  # By row: the distance at which it leaves that cluster.


class ClusterSelection(NamedTuple):
    labels: IntArray  # -1 is noise.
    probabilities: FloatArray
    thresholds: FloatArray  # By label: the mutual reachability below which a point belongs to the cluster.


def condense_tree(dendrogram: Dendrogram, min_cluster_size: int) -> CondensedTree:
    """Keep the splits that leave at least `min_cluster_size` rows, which must be 2 or more, on both sides."""
    n_rows = len(dendrogram.heights) + 1
    n_nodes = 2 * n_rows - 1
    max_clusters = 2 * (n_rows // min_cluster_size) + 1
    tree = CondensedTree(
        parent=np.zeros(max_clusters, np.intp),
        birth=np.full(max_clusters, np.inf),
        death=np.full(max_clusters, np.inf),
        size=np.zeros(max_clusters, np.intp),
        sort_key=np.zeros(max_clusters, np.intp),
        last_cluster=np.zeros(n_nodes, np.intp),
        exit_distance=np.full(n_nodes, -1.0),
    )
    tree.size[0] = n_rows
    n_clusters = _fill_condensed_tree(
        dendrogram, min_cluster_size, tree, np.zeros(n_nodes, np.intp), np.full(n_nodes, np.inf)
    )
    *cluster_fields, last_cluster, exit_distance = tree
    return CondensedTree._make(
        [*(field[:n_clusters] for field in cluster_fields), last_cluster[:n_rows], exit_distance[:n_rows]]
    )


def merge_duplicates(tree: CondensedTree, kdtree: KDTree) -> CondensedTree:
    """Put identical rows in one cluster. They can differ only if they exit at the distance of a split."""
    positions = np.flatnonzero(np.isin(tree.exit_distance, tree.birth)[kdtree.order])
    points = kdtree.points[positions] + 0.0  # The addition converts -0.0 to 0.0.
    row_bytes = points.view(f"V{kdtree.points[0].nbytes}").ravel()
    _, first_indices, inverse = np.unique(row_bytes, return_index=True, return_inverse=True)
    rows = kdtree.order[positions]
    last_cluster = tree.last_cluster.copy()
    last_cluster[rows] = last_cluster[rows[first_indices]][inverse]
    return tree._replace(last_cluster=last_cluster)


def select_clusters(
    tree: CondensedTree,
    method: str = "eom",
    *,
    allow_single_cluster: bool = False,
    epsilon: float = 0.0,
    max_cluster_size: int | None = None,
) -> ClusterSelection:
    """Select the most stable clusters ("eom") or the leaves ("leaf"), undoing splits below `epsilon`."""
    n_clusters = len(tree.parent)
    if method == "eom":
        stability = _compute_stability(tree)
        is_eligible = tree.size <= (max_cluster_size or tree.size[0])
        is_eligible[0] &= allow_single_cluster
    else:
        stability = np.zeros(n_clusters)
        is_eligible = np.bincount(tree.parent, minlength=n_clusters) == 0
    defers_to_parent = (tree.birth < epsilon) & ((tree.parent > 0) | allow_single_cluster)
    ancestor = np.full(n_clusters, -1)
    _find_selected_ancestors(
        tree.parent, stability, is_eligible, defers_to_parent, np.zeros(n_clusters), ancestor
    )

    selected = np.flatnonzero(ancestor == np.arange(n_clusters))
    selected = selected[tree.sort_key[selected].argsort()]
    cluster_labels = np.full(n_clusters + 1, -1)  # The last entry is for an ancestor of -1.
    cluster_labels[selected] = np.arange(len(selected))
    labels = cluster_labels[ancestor][tree.last_cluster]
    thresholds = tree.birth[selected]
    if ancestor[0] == 0:  # The root contains every row, so only the rows that stay until its death count.
        thresholds[0] = np.nextafter(epsilon or tree.death[0], np.inf)
        labels[tree.exit_distance >= thresholds[0]] = -1
    death = tree.death[ancestor][tree.last_cluster]
    exits_early = tree.exit_distance > death
    probabilities = np.divide(death, tree.exit_distance, out=np.ones(len(labels)), where=exits_early)
    return ClusterSelection(labels, np.where(labels < 0, 0.0, probabilities), thresholds)


def _compute_stability(tree: CondensedTree) -> FloatArray:
    """Return each cluster's excess of mass: the range of lambda = 1 / distance in it, summed over rows."""
    n_clusters = len(tree.parent)
    with np.errstate(divide="ignore"):
        birth_lambda = 1 / tree.birth
        row_ranges = 1 / tree.exit_distance - birth_lambda[tree.last_cluster]
    row_mass = np.bincount(tree.last_cluster, row_ranges, n_clusters)
    child_mass = np.bincount(tree.parent, (birth_lambda - birth_lambda[tree.parent]) * tree.size, n_clusters)
    return np.add(row_mass, child_mass, dtype=float)


@kernel(_nrt=False)
def _fill_condensed_tree(
    dendrogram: Dendrogram, min_size: int, out: CondensedTree, sort_keys: IntArray, min_heights: FloatArray
) -> int:
    """Fill `out` from the root down, and return the cluster count. Its by-row fields cover all nodes.

    `min_heights` receives the lowest height at which a subtree of each node has `min_size` rows. A child is a
    cluster only if that is below the split, so that the order of tied edges can neither create a cluster nor
    split a set of duplicates. An `exit_distance` is negative while the node is still in its cluster.
    """
    children, heights, sizes = dendrogram
    n_rows = len(heights) + 1
    for i in range(n_rows - 1):
        if sizes[n_rows + i] >= min_size:
            child_height = min(min_heights[children[i, 0]], min_heights[children[i, 1]])
            min_heights[n_rows + i] = min(heights[i], child_height)
    n_clusters = 1
    for i in range(n_rows - 2, -1, -1):
        node = n_rows + i
        height = heights[i]
        left = children[i, 0]
        cluster = out.last_cluster[node]
        exit_distance = out.exit_distance[node]
        is_split = min_heights[left] < height and min_heights[children[i, 1]] < height
        if exit_distance < 0:
            out.death[cluster] = height
        for side in range(2):
            child = children[i, side]
            sort_keys[child] = sort_keys[node] + n_rows + side * sizes[left]
            out.last_cluster[child] = n_clusters if is_split else cluster
            exits_here = exit_distance < 0 and min_heights[child] >= height
            out.exit_distance[child] = height if exits_here else exit_distance
            if is_split:
                out.parent[n_clusters] = cluster
                out.birth[n_clusters] = height
                out.size[n_clusters] = sizes[child]
                out.sort_key[n_clusters] = sort_keys[child]
                n_clusters += 1
    return n_clusters


@kernel(_nrt=False)
def _find_selected_ancestors(
    parent: IntArray,
    stability: FloatArray,
    is_eligible: BoolArray,
    defers_to_parent: BoolArray,
    subtree_stability: FloatArray,
    ancestor: IntArray,
) -> None:
    """Set `ancestor` to the selected cluster that contains each cluster. `subtree_stability` is scratch."""
    for cluster in range(len(parent) - 1, -1, -1):
        if is_eligible[cluster] and stability[cluster] >= subtree_stability[cluster]:
            ancestor[cluster] = cluster
            subtree_stability[cluster] = stability[cluster]
        subtree_stability[parent[cluster]] += subtree_stability[cluster]
        if ancestor[cluster] >= 0 and defers_to_parent[cluster]:
            ancestor[parent[cluster]] = parent[cluster]
    for cluster in range(1, len(parent)):
        if ancestor[parent[cluster]] >= 0:
            ancestor[cluster] = ancestor[parent[cluster]]
