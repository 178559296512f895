"""Reference implementations of density clustering, from the definitions, on a full distance matrix."""

import numpy as np
from scipy.cluster.hierarchy import linkage, to_tree
from scipy.spatial.distance import squareform


def compute_distances(A, B, metric="euclidean"):
    A = np.asarray(A, float)[:, None]
    B = np.asarray(B, float)[None]
    if metric == "euclidean":
        return np.sqrt(((A - B) ** 2).sum(axis=2))
    if metric == "manhattan":
        return np.abs(A - B).sum(axis=2)
    if metric == "cosine":
        return np.maximum(1 - (A * B).sum(axis=2) / np.sqrt((A * A).sum(axis=2) * (B * B).sum(axis=2)), 0)
    haversines = np.sin((A - B) / 2) ** 2
    cosines = np.cos(A[..., 0]) * np.cos(B[..., 0])
    return 2 * np.arcsin(np.sqrt(haversines[..., 0] + cosines * haversines[..., 1]))


def run_dbscan(D, eps, min_samples, sample_weight=None):
    """Return the labels and the core mask, by breadth-first search from each core row in order."""
    is_neighbor = eps >= D
    is_core = is_neighbor @ (np.ones(len(D)) if sample_weight is None else sample_weight) >= min_samples
    labels = np.full(len(D), -1)
    for seed in np.flatnonzero(is_core):
        frontier = [seed] if labels[seed] < 0 else []
        label = labels.max() + 1
        while len(frontier):
            is_reached = is_neighbor[frontier].any(axis=0) & (labels < 0)
            labels[is_reached] = label
            frontier = np.flatnonzero(is_reached & is_core)
    return labels, is_core


def compute_mutual_reachability(D, min_samples, alpha=1):
    """Return the mutual reachability distance of every pair, and the core distances."""
    core_distances = np.sort(D, axis=1)[:, min_samples - 1]
    return np.maximum(D / alpha, np.maximum(core_distances, core_distances[:, None])), core_distances


def compute_spanning_tree_weights(W):
    """Return the sorted weights of a minimum spanning tree, by Prim's algorithm."""
    is_outside = np.arange(len(W)) > 0
    min_weights = W[0]
    weights = []
    while is_outside.any():
        row = np.where(is_outside, min_weights, np.inf).argmin()
        weights.append(min_weights[row])
        is_outside[row] = False
        min_weights = np.minimum(min_weights, W[row])
    return np.sort(weights)


def run_hdbscan(W, min_size, method, epsilon, allow_single_cluster):
    """Return the labels for a matrix of distinct, positive weights."""

    def select_clusters(cluster, birth):
        """Return the best total stability within `cluster`, and (rows, birth) of each selected cluster."""
        stability = 0
        children = [cluster]
        while len(children) == 1:
            node = children[0]
            children = [child for child in (node.left, node.right) if child.count >= min_size]
            n_remaining = children[0].count if len(children) == 1 else 0
            stability += (node.count - n_remaining) * (1 / node.dist - 1 / birth)
        results = [select_clusters(child, node.dist) for child in children]
        child_stability = sum(total for total, _ in results)
        selected = [entry for _, entries in results for entry in entries]
        is_root = cluster is root
        is_preferred = stability >= child_stability if method == "eom" else not children and not is_root
        splits_below_epsilon = any(child_birth < epsilon for _, child_birth in selected)
        if (is_preferred or splits_below_epsilon) and (not is_root or allow_single_cluster):
            rows = find_remaining_rows(root, epsilon or node.dist) if is_root else cluster.pre_order()
            selected = [(rows, birth)]
        return max(child_stability, stability), selected

    def find_remaining_rows(node, height):
        """Return the rows that are in a subtree of at least `min_size` rows at `height`."""
        if node.count < min_size:
            return []
        if node.dist <= height:
            return node.pre_order()
        return find_remaining_rows(node.left, height) + find_remaining_rows(node.right, height)

    root = to_tree(linkage(squareform(W, checks=False), "single"))
    labels = np.full(len(W), -1)
    for label, (rows, _) in enumerate(select_clusters(root, np.inf)[1]):
        labels[rows] = label
    return labels


def compute_disco_scores(D, labels, min_samples):
    """Return each row's DISCO score. Minimax path distances come from the Floyd-Warshall algorithm."""
    minimax, core_distances = compute_mutual_reachability(D, min_samples)
    for via in range(len(D)):
        minimax = np.minimum(minimax, np.maximum(minimax[:, via, None], minimax[via]))
    clusters = [np.flatnonzero(labels == label) for label in set(labels) if label >= 0]

    def compute_relative_difference(a, b):
        return (a - b) / max(a, b) if max(a, b) else 0

    def score_noise_row(row):
        differences = [
            compute_relative_difference(distance, core_distances[members].max())
            for members in clusters
            for distance in (core_distances[row], minimax[row, members].min())
        ]
        return min(differences, default=-1)

    def score_clustered_row(row):
        same_cluster = [other for other in np.flatnonzero(labels == labels[row]) if other != row]
        inter_distances = [minimax[row, members].mean() for members in clusters if row not in members]
        if not inter_distances:
            inter_distances = list(minimax[row, labels < 0])
        if not same_cluster or not inter_distances:
            return 0
        return compute_relative_difference(min(inter_distances), minimax[row, same_cluster].mean())

    return np.array([score_noise_row(i) if labels[i] < 0 else score_clustered_row(i) for i in range(len(D))])
