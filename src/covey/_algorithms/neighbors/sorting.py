"""The order of search results: by distance, then by row index."""

from typing import NamedTuple

import numpy as np

from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray

# Above this many candidates per query, NumPy's sort is faster than a quadratic one.
_MAX_INSERTION_SORT_SIZE = 128


class Neighbors(NamedTuple):
    """A row for each query, nearest neighbor first."""

    distances: FloatArray
    indices: IntArray


def allocate_neighbors(n_queries: int, k: int) -> Neighbors:
    return Neighbors(np.empty((n_queries, k)), np.empty((n_queries, k), np.intp))


def write_sorted_neighbors(
    distances: FloatArray, indices: IntArray, rows: IntArray, exclude_self: bool, out: Neighbors
) -> None:
    """Sort each query's candidates, overwriting them, and write the nearest to its row of `out`, in `rows`.

    With `exclude_self`, skip the candidate whose index is that row. If duplicates displaced it, skip the
    first of them, as scikit-learn does.
    """
    if distances.shape[1] > _MAX_INSERTION_SORT_SIZE:
        order = np.lexsort((indices, distances))
        distances = np.take_along_axis(distances, order, axis=1)
        indices = np.take_along_axis(indices, order, axis=1)
    _sort_and_scatter(distances, indices, rows, exclude_self, out)


@kernel(_nrt=False)
def _sort_and_scatter(
    all_distances: FloatArray, all_indices: IntArray, rows: IntArray, exclude_self: bool, out: Neighbors
) -> None:
    one = np.uintp(1)  # Unsigned indices need no wraparound check.
    for query in range(len(rows)):
        distances = all_distances[query]
        indices = all_indices[query]
        for i in range(one, np.uintp(len(indices))):
            distance = distances[i]
            index = indices[i]
            j = np.uintp(i)
            while j and (
                distances[j - one] > distance or (distances[j - one] == distance and indices[j - one] > index)
            ):
                distances[j] = distances[j - one]
                indices[j] = indices[j - one]
                j -= one
            distances[j] = distance
            indices[j] = index
        row = rows[query]
        skipped = 0 if exclude_self else len(indices)
        if exclude_self:
            for i in range(len(indices)):
                skipped = i if indices[i] == row else skipped
        for i in range(out.indices.shape[1]):
            out.distances[row, i] = distances[i + (i >= skipped)]
            out.indices[row, i] = indices[i + (i >= skipped)]
