"""How the values of one numeric column are formatted and mapped to an axis."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from covey._utils.arrays import FloatArray
from covey._utils.formatting import format_number

SECONDS_PER_DAY = 86_400
DURATION_STEPS = (1, 5, 10, 30, 60, 300, 600, 1800, 3600)  # Round durations, in seconds.
_MAX_SECOND_DECIMALS = 6  # Durations are stored in microseconds.
_MAGNITUDE_SUFFIXES = {2: "M", 3: "B", 4: "T"}  # By power of 1000.


class ValueFormat(NamedTuple):
    """The display format of a column. Durations and dates are floats, in days (since the Unix epoch)."""

    digits: int
    is_date: bool
    includes_time: bool
    is_duration: bool = False

    @property
    def is_temporal(self) -> bool:
        return self.is_date or self.is_duration

    def format_value(self, value: float, digits: int | None = None) -> str:
        """Return `value` as text. Without explicit `digits`, a large number is abbreviated, as in 12.5M."""
        if self.is_date and np.isfinite(value):
            timestamp = np.datetime64(round(value * SECONDS_PER_DAY), "s")
            return str(timestamp if self.includes_time else timestamp.astype("M8[D]")).replace("T", " ")
        if self.is_duration and np.isfinite(value):
            return _format_duration(value * SECONDS_PER_DAY, digits or self.digits)
        if digits is None and 1e7 <= abs(value) < 1e15:
            power = int(np.log10(abs(value))) // 3
            return format_number(value / 1000**power, self.digits) + _MAGNITUDE_SUFFIXES[power]
        return format_number(value, digits or self.digits)


def _format_duration(seconds: float, digits: int) -> str:
    """Return h:mm:ss, with the decimals that `digits` significant digits of the seconds need."""
    n_decimals = int(np.clip(digits - len(str(int(abs(seconds)))), 0, _MAX_SECOND_DECIMALS))
    whole, _, fraction = f"{abs(seconds):.{n_decimals}f}".partition(".")
    minutes, second = divmod(int(whole), 60)
    hours, minute = divmod(minutes, 60)
    sign = "-" if seconds < 0 else ""
    return f"{sign}{hours}:{minute:02}:{second:02}" + f".{fraction}".rstrip("0").rstrip(".")


class ColumnScale(NamedTuple):
    """A linear or asinh map from a column's values to axis positions between 0 and 100."""

    name: str
    value_format: ValueFormat
    clip_range: tuple[float, float]  # In the column's units.
    asinh_scale: float | None  # None for a linear axis.
    limits: tuple[float, float]  # The transformed values at positions 0 and 100.
    step: float  # The smallest difference between distinct values; 0 on an asinh axis.

    @property
    def resolution(self) -> float:
        """The length of `step` on the axis."""
        return 100 * self.step / (self.limits[1] - self.limits[0])

    def to_positions(self, values: ArrayLike) -> FloatArray:
        """Return the axis position of each value, after clipping to `clip_range`."""
        clipped = np.asarray(np.clip(values, *self.clip_range), float)
        transformed = np.arcsinh(clipped / self.asinh_scale) if self.asinh_scale else clipped
        low, high = self.limits
        return 100 * (transformed - low) / (high - low)
