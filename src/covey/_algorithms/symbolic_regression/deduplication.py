"""Merges duplicate rows, so that the cost of a fit depends on the number of distinct rows only."""

from typing import NamedTuple

import numpy as np

from covey._utils.arrays import FloatArray, IntArray


class UniqueRows(NamedTuple):
    """The distinct rows in random order. `counts` and `inverse` are as in `numpy.unique`."""

    X: FloatArray
    counts: FloatArray
    inverse: IntArray

    def compute_means(self, values: FloatArray) -> FloatArray:
        """Average one value per original row over the duplicates of each distinct row."""
        return np.bincount(self.inverse, values) / self.counts


def deduplicate_rows(X: FloatArray, rng: np.random.Generator) -> UniqueRows:
    """Group the rows by a seeded 64-bit hash. Sorting by the hash also shuffles them."""
    hashes = np.zeros(len(X), np.uint64)
    for column in X.T:
        hashes ^= (column + 0.0).view(np.uint64)  # Adding 0 turns -0 into 0.
        for multiplier in rng.integers(2**63, size=2, dtype=np.uint64) * 2 + 1:
            hashes = (hashes ^ hashes >> 32) * multiplier
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    representatives = np.empty(len(counts), np.intp)
    representatives[inverse] = np.arange(len(X))
    return UniqueRows(X[representatives], counts.astype(np.float64), inverse)
