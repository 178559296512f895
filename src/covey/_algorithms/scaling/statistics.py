"""The moments, minimum and maximum of each column, in one pass."""

from typing import NamedTuple

import numpy as np

from covey._algorithms.scaling import kernels
from covey._algorithms.scaling.tiles import allocate_scratch, raise_if_infinite, reduce_columns
from covey._backend.block_matrix import Block, BlockMatrix
from covey._utils.arrays import UNIT_WEIGHTS, FloatArray


class Moments(NamedTuple):
    """Per-column statistics in float64. An all-NaN column has weight 0, and NaN mean and variance."""

    weight: FloatArray
    mean: FloatArray
    variance: FloatArray

    def merge(self, other: "Moments") -> "Moments":
        """Return the moments of both sets of rows together (Chan, Golub and LeVeque, 1983)."""
        weight = self.weight + other.weight
        with np.errstate(invalid="ignore", divide="ignore"):
            self_fraction = self.weight / weight
            other_fraction = other.weight / weight
            delta = other.mean - self.mean
            mean = self.mean + other_fraction * delta
            variance = self_fraction * self.variance + other_fraction * (
                other.variance + self_fraction * delta**2
            )
        # A side with zero weight has NaN moments, which must not propagate.
        merged = np.where(self.weight, (mean, variance), (other.mean, other.variance))
        return Moments(weight, *np.where(other.weight, merged, (self.mean, self.variance)))


def compute_moments(rows: BlockMatrix) -> Moments:
    """Return the weighted moments of each column. Raises InputError for infinity."""
    return Moments(*reduce_columns(rows, _compute_tile_moments, _merge_moments))


def compute_block_moments(block: Block) -> Moments:
    """Like `compute_moments`, for one block."""
    out = _compute_tile_moments(block.X[None], block.weight)
    return Moments(out[0], out[1], out[2])


def _compute_tile_moments(tile: FloatArray, weight: FloatArray | None) -> FloatArray:
    n_slabs, _, slab_columns = tile.shape
    if weight is None:
        weight = UNIT_WEIGHTS
        scratch = allocate_scratch(tile, 4, np.float64)
    else:
        scratch = np.empty((4, slab_columns))  # The kernel takes a weight per chunk, so a chunk is one row.
    out = np.empty((3, n_slabs * slab_columns))
    raise_if_infinite(kernels.compute_moments(tile.reshape(n_slabs, -1), weight, scratch, out))
    return out


def _merge_moments(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.array(Moments(*first).merge(Moments(*second)))


def compute_min_max(rows: BlockMatrix) -> FloatArray:
    """Return two rows, the column minima and maxima; NaN if all NaN. Raises InputError for infinity."""
    return reduce_columns(rows, _compute_tile_min_max, _merge_min_max)


def check_no_infinity(rows: BlockMatrix) -> None:
    """Raise InputError if `rows` contains infinity."""
    compute_min_max(rows)


def _compute_tile_min_max(tile: FloatArray, weight: FloatArray | None) -> FloatArray:
    n_slabs, _, slab_columns = tile.shape
    scratch = allocate_scratch(tile, 2, tile.dtype)
    out = np.empty((2, n_slabs * slab_columns), tile.dtype)
    raise_if_infinite(kernels.compute_min_max(tile.reshape(n_slabs, -1), scratch, out))
    return out


def _merge_min_max(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.array([np.fmin(first[0], second[0]), np.fmax(first[1], second[1])])
