"""Agglomerative clustering from its definition."""

from itertools import combinations

import numpy as np


def compute_linkage_distance(A, B, linkage):
    if linkage == "ward":
        scatters = [((rows - rows.mean(axis=0)) ** 2).sum() for rows in (np.vstack([A, B]), A, B)]
        return np.sqrt(2 * max(scatters[0] - scatters[1] - scatters[2], 0))
    distances = np.linalg.norm(A[:, None] - B, axis=2)
    return {"single": np.min, "average": np.mean, "complete": np.max}[linkage](distances)


def compute_merge_distances(X, children, linkage):
    """Return, for each merge of a tree, the distance of its pair and the least distance of any pair."""
    clusters = {row: X[row : row + 1] for row in range(len(X))}
    distances = {
        (a, b): compute_linkage_distance(clusters[a], clusters[b], linkage)
        for a, b in combinations(clusters, 2)
    }
    merged = []
    least = []
    for node, pair in enumerate(children, len(X)):
        a, b = sorted(pair)
        merged.append(distances[a, b])
        least.append(min(distances.values()))
        union = np.vstack([clusters.pop(a), clusters.pop(b)])
        distances = {key: value for key, value in distances.items() if a not in key and b not in key}
        for other, rows in clusters.items():
            distances[other, node] = compute_linkage_distance(rows, union, linkage)
        clusters[node] = union
    return np.array(merged), np.array(least)
