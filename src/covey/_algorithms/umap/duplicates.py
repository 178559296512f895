"""Finds the distinct rows of a matrix."""

import numpy as np

from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray, get_float_dtype

# Small enough for a block's temporary arrays to stay in cache.
_BLOCK_VALUES = 2**16


def find_distinct_rows(X: Array) -> tuple[IntArray, IntArray]:
    """Return the ascending indices of each distinct row's first occurrence, and each row's index in them."""
    _, hash_indices, hash_counts = np.unique(_hash_rows(X), return_inverse=True, return_counts=True)
    candidates = np.flatnonzero(hash_counts[hash_indices] > 1)
    rows = _to_canonical_floats(X[candidates])
    row_bytes = rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()
    _, first_candidates, inverse = np.unique(row_bytes, return_index=True, return_inverse=True)
    first_occurrences = np.arange(len(X))
    first_occurrences[candidates] = candidates[first_candidates[inverse]]
    return np.unique(first_occurrences, return_inverse=True)


def _to_canonical_floats(X: Array) -> FloatArray:
    """Return a copy in which equal values have equal bytes. The addition converts -0.0 to 0.0."""
    return np.add(X, 0.0, dtype=get_float_dtype(X.dtype), order="C")


def _hash_rows(X: Array) -> IntArray:
    """Return a multilinear hash of each row's 32-bit words. A collision costs only time."""
    n_words = _to_canonical_floats(X[:1]).view(np.uint32).size
    multipliers = np.random.default_rng(0).integers(2**64, size=n_words, dtype=np.uint64)

    def hash_block(start: int, stop: int) -> IntArray:
        return _to_canonical_floats(X[start:stop]).view(np.uint32) @ multipliers

    return np.concatenate(map_ranges(hash_block, len(X), _BLOCK_VALUES // n_words + 1))
