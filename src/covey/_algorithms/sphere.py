"""Conversion of latitude and longitude to 3-D points, whose distance increases with the great-circle one."""

import numpy as np

from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError

# Small enough for a block's temporary arrays to stay in cache.
_BLOCK_ROWS = 2**13
# The tolerance admits a pole that was rounded to float32.
_MAX_LATITUDE = np.pi / 2 + 1e-6


def check_latitudes(angles: FloatArray, max_latitude: float = _MAX_LATITUDE) -> None:
    """Raise InputError if the first column of the finite `angles` cannot be latitudes in radians."""
    if (latitude := np.abs(angles[:, 0]).max(initial=0)) > max_latitude:
        raise InputError(
            f"Haversine distance takes (latitude, longitude) in radians, but a latitude of {latitude:g} is "
            "beyond ±π/2; convert degrees with numpy.radians."
        )


def to_unit_sphere(angles: FloatArray) -> FloatArray:
    """Return rows of latitude and longitude, in radians, as float64 points on the unit sphere."""
    return ArrayMatrix(angles, dtype=np.float64).map(_fill_cartesian, width=3, block_rows=_BLOCK_ROWS)


def _fill_cartesian(angles: FloatArray, out: FloatArray) -> None:
    latitude, longitude = angles.T
    cos_latitude = np.cos(latitude)
    out[:, 0] = cos_latitude * np.cos(longitude)
    out[:, 1] = cos_latitude * np.sin(longitude)
    out[:, 2] = np.sin(latitude)
