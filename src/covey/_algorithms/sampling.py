"""Subsampling of rows and of sorted values."""

import numpy as np

from covey._utils.arrays import FloatArray, IntArray


def sample_indices(n_rows: int, max_count: int, seed: int | np.random.Generator = 0) -> IntArray:
    """Return `min(n_rows, max_count)` row indices in ascending order, drawn uniformly without replacement."""
    if n_rows <= max_count:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, max_count, replace=False))


def select_spaced_indices(n_rows: int, max_count: int) -> IntArray:
    """Return at most `max_count` distinct row indices, evenly spaced from the first row to the last."""
    return np.unique(np.linspace(0, n_rows - 1, max_count).astype(int))


def get_sorted_quantile(sorted_values: FloatArray, probability: float) -> float:
    """Return a quantile of values in ascending order, by the nearest rank."""
    return float(sorted_values[round(probability * (len(sorted_values) - 1))])
