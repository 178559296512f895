"""Standardization of small in-memory matrices, in NumPy so that callers compile no kernel for it."""

from typing import NamedTuple

import numpy as np

from covey._utils.arrays import FloatArray


class Standardization(NamedTuple):
    """The per-column map (x - center) / scale."""

    center: FloatArray
    scale: FloatArray

    def transform(self, X: FloatArray, out: FloatArray | None = None) -> FloatArray:
        """Return the standardized values. `out` may be `X` itself."""
        centered = np.subtract(X, self.center, out=out)
        centered /= self.scale
        return centered


def fit_standardization(X: FloatArray) -> Standardization:
    """Return the mean and standard deviation along axis 0. A constant column gets scale 1."""
    std = X.std(axis=0)
    # Rounding of the mean can give a constant column a tiny nonzero deviation, so test the range too.
    return Standardization(X.mean(axis=0), np.where((std > 0) & (np.ptp(X, axis=0) > 0), std, 1.0))


def standardize_columns(X: FloatArray) -> FloatArray:
    """Return a copy of `X` with mean 0 and standard deviation 1 in each nonconstant column."""
    return fit_standardization(X).transform(X)
