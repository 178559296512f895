"""The data of the DBSCAN and HDBSCAN suites."""

import numpy as np

from benchmarks.harness import SHARED_DATA
from benchmarks.sweep import InputSpec

SMALL_INPUTS = [
    InputSpec(100, 2),
    InputSpec(100, 10, container="pandas"),
    InputSpec(100, 40, container="polars"),
    InputSpec(100, 2000),
]


def make_noisy_blobs(n_rows: int, n_columns: int) -> np.ndarray:
    """Return 20 Gaussians with spreads from 0.5 to 2.5, and 5% of the rows uniform over their range."""
    rng = np.random.default_rng(0)
    centers = rng.uniform(-50, 50, (20, n_columns)) * min(1, 2 / n_columns**0.5)
    blob = rng.integers(20, size=n_rows)
    X = rng.standard_normal((n_rows, n_columns))
    X *= rng.uniform(0.5, 2.5, 20)[blob, None]
    X += centers[blob]
    X[::20] = rng.uniform(X.min(), X.max(), X[::20].shape)
    return X


def make_embeddings(n_rows: int, n_columns: int) -> np.ndarray:
    """Return float32 unit rows: 50 topics in 48 hidden dimensions, with noise in every column."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(50, 48))[rng.integers(50, size=n_rows)] + 0.7 * rng.normal(size=(n_rows, 48))
    X = latent @ rng.normal(scale=48**-0.5, size=(48, n_columns)) + 0.4 * rng.normal(size=(n_rows, n_columns))
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)


def load_earthquakes() -> np.ndarray:
    """Return 23k latitudes and longitudes, in radians."""
    path = SHARED_DATA / "tables" / "earthquakes-23k.csv"
    return np.radians(np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2)))
