"""Sufficient statistics for PCA on a stream of batches, each of which is read once."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.pca.centered_matrix import TallCenteredMatrix
from covey._algorithms.pca.eigensolvers import FLOAT64_EPS, compute_all_eigenpairs
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import FloatArray


class ScatterMatrix(NamedTuple):
    """The row count, mean and scatter matrix of a set of rows."""

    n_rows: int
    mean: FloatArray
    matrix: FloatArray  # The Gram matrix of the centered rows.

    @classmethod
    def from_array(cls, X: FloatArray) -> "ScatterMatrix":
        """Return the statistics of the rows of X."""
        centered = TallCenteredMatrix(ArrayMatrix(X))
        matrix = centered.compute_gram(np.float64)
        return cls(len(X), centered.mean, matrix)

    def merge(self, other: "ScatterMatrix") -> "ScatterMatrix":
        """Return the statistics of both sets of rows together (Chan, Golub and LeVeque, 1983)."""
        n_rows = self.n_rows + other.n_rows
        delta = other.mean - self.mean
        mean = self.mean + delta * (other.n_rows / n_rows)
        between_scatter = np.outer(delta, delta * (self.n_rows * other.n_rows / n_rows))
        return ScatterMatrix(n_rows, mean, self.matrix + other.matrix + between_scatter)

    def compute_sigma_points(self) -> FloatArray:
        """Return sigma points: 2 · n_columns rows with zero mean and the sample covariance of the data."""
        norms = np.sqrt(self.matrix.diagonal().clip(0))
        # Decomposing the correlation matrix gives columns of any scale the same relative accuracy.
        divisors = np.where(norms > 0, norms, 1)
        values, vectors = compute_all_eigenpairs(self.matrix / np.outer(divisors, divisors))
        n_columns = len(values)
        values[values < 4 * n_columns * FLOAT64_EPS * values[0]] = 0
        points = (vectors * np.sqrt(values * (n_columns - 0.5) / max(self.n_rows - 1, 1))).T * norms
        return np.vstack([points, -points])
