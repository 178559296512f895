"""Seeded data that several suites use."""

import numpy as np


def make_blobs(
    n_rows: int, n_columns: int, n_blobs: int, dtype: type = np.float64, seed: int = 0
) -> np.ndarray:
    """Return overlapping unit Gaussians, whose centers lie some 3 to 8 apart whatever the shape."""
    rng = np.random.default_rng(seed)
    spread = max(1.2 * n_blobs ** (1 / n_columns), 1) * min(1, (16 / n_columns) ** 0.5)
    centers = rng.normal(scale=spread, size=(n_blobs, n_columns)).astype(dtype)
    X = rng.standard_normal((n_rows, n_columns), dtype=dtype)
    X += centers[rng.integers(n_blobs, size=n_rows)]
    return X
