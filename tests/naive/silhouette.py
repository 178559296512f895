"""A reference implementation of the silhouette coefficient, on a full distance matrix."""

import numpy as np


def compute_silhouettes(distances, labels):
    scores = np.zeros(len(labels))
    for i, label in enumerate(labels):
        in_cluster = labels == label
        if in_cluster.sum() > 1:
            intra = distances[i, in_cluster].sum() / (in_cluster.sum() - 1)
            inter = min(distances[i, labels == other].mean() for other in set(labels) - {label})
            scores[i] = (inter - intra) / max(intra, inter) if max(intra, inter) else 0
    return scores
