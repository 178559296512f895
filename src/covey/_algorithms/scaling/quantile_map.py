"""The piecewise-linear map from each column's quantiles to a uniform or normal distribution, and back."""

import numpy as np
from numpy.typing import DTypeLike
from scipy.special import ndtr, ndtri

from covey._algorithms.scaling import kernels
from covey._algorithms.scaling.tiles import raise_if_infinite
from covey._utils.arrays import FloatArray, as_readonly_contiguous

# As in scikit-learn: the tail probability at which normal output is clipped, to about ±5.2.
_BOUNDS_THRESHOLD = 1e-7
_NORMAL_LIMITS = ndtri([_BOUNDS_THRESHOLD - np.spacing(1), 1 - (_BOUNDS_THRESHOLD - np.spacing(1))])
# Keeps the margin at the bounds from covering a column whose range is tiny.
_MAX_RELATIVE_MARGIN = 1e-4


class QuantileMap:
    """Interpolates between `quantiles`, of shape (n_quantiles, n_columns), and their `probabilities`.

    A value that equals several quantiles maps to the midpoint of their probabilities. `dtype` is that of
    the data to transform.
    """

    def __init__(
        self,
        quantiles: FloatArray,
        probabilities: FloatArray,
        dtype: DTypeLike,
        *,
        normal: bool,
        inverse: bool,
    ) -> None:
        self.quantiles = as_readonly_contiguous(quantiles.T, np.float64)
        self.probabilities = as_readonly_contiguous(probabilities[None], np.float64)
        self.normal = normal
        self.inverse = inverse
        # Inputs at or beyond a column's two bounds map to its first or last output.
        bounds = (self.probabilities if inverse else self.quantiles)[:, [0, -1]]
        self.bounds = np.empty((len(self.quantiles), 2))
        self.bounds[:] = _add_margins(bounds, dtype) if normal else bounds

    def transform_tile(self, tile: FloatArray, columns: slice, out: FloatArray) -> None:
        raise_if_infinite(np.isinf(tile).any())
        values = ndtr(tile, dtype=np.float64) if self.normal and self.inverse else tile
        # Converted here and not in __init__, because pickling to a Dask worker may reset the read-only flag.
        quantiles = as_readonly_contiguous(self.quantiles[columns])
        probabilities = as_readonly_contiguous(self.probabilities)
        bounds = as_readonly_contiguous(self.bounds[columns])
        knots_x, knots_y = (probabilities, quantiles) if self.inverse else (quantiles, probabilities)
        result = out if out.dtype == np.float64 else np.empty(out.shape)
        kernels.interpolate_columns(
            as_readonly_contiguous(values, np.float64), knots_x, knots_y, bounds, result
        )
        if self.normal and not self.inverse:
            np.clip(ndtri(result, out=result), *_NORMAL_LIMITS, out=out)
        elif result is not out:
            out[:] = result


def _add_margins(bounds: FloatArray, dtype: DTypeLike) -> FloatArray:
    """Move each (lower, upper) pair inward, as scikit-learn does for normal output.

    Where `dtype` cannot resolve the margin, scikit-learn's strict comparison excludes the bound itself, so
    that bound moves outward by one ulp instead.
    """
    inward = np.array([1, -1])
    margins = np.minimum(_BOUNDS_THRESHOLD, _MAX_RELATIVE_MARGIN * np.diff(bounds))
    is_resolvable = (bounds - inward * _BOUNDS_THRESHOLD).astype(dtype) != bounds.astype(dtype)
    return np.where(is_resolvable, bounds + inward * margins, np.nextafter(bounds, -inward * np.inf))
