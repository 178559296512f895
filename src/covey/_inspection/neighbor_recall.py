"""Measures how many nearest neighbors an embedding preserves."""

import numpy as np

from covey._algorithms.neighbors.knn import find_neighbors
from covey._algorithms.sampling import sample_indices
from covey._results.components import NeighborRecall
from covey._utils.arrays import FloatArray, IntArray

# Fixed, so that maps with different n_neighbors are comparable.
_MAX_NEIGHBORS = 15
# A small input uses at most this fraction of the other rows, since any map preserves all of them.
_MAX_NEIGHBOR_FRACTION = 0.25
# Gives a standard error of about 0.01.
_MAX_QUERIES = 500


def measure_neighbor_recall(X: FloatArray, embedding: FloatArray) -> NeighborRecall:
    """Compare the exact neighbors of a sample of the distinct rows X with those in their `embedding`."""
    n_other_rows = len(X) - 1
    n_neighbors = int(np.clip(_MAX_NEIGHBOR_FRACTION * n_other_rows, 1, _MAX_NEIGHBORS))
    queries = sample_indices(len(X), _MAX_QUERIES)

    def find_other_rows(points: FloatArray) -> IntArray:
        return find_neighbors(points, n_neighbors + 1, points[queries])[1][:, 1:]

    is_kept = (find_other_rows(X)[:, :, None] == find_other_rows(embedding)[:, None]).any(axis=2)
    return NeighborRecall(n_neighbors, float(is_kept.mean()), n_neighbors / n_other_rows)
