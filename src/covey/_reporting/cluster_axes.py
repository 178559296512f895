"""Axis titles and ticks for the columns and coordinates in the clustering report."""

import numpy as np

from covey._reporting.charts import Axis, compute_ticks, format_tick
from covey._results.cluster_diagnostics import GeographicView
from covey._results.column_scale import DURATION_STEPS, SECONDS_PER_DAY, ColumnScale
from covey._utils.formatting import format_number

# Date labels are long, so a date axis has only two, at these fractions of its range.
_DATE_TICK_FRACTIONS = (0.15, 0.85)
# A duration tick is rounded to a step of at most this fraction of the distance between the ticks.
_DURATION_TICK_TOLERANCE = 0.25
# Maps that span more degrees than this use the conventional graticule of 30 degrees.
_MIN_GRATICULE_SPAN = 100
_GRATICULE_STEP = 30
# Maps that span more degrees than this label only every second meridian.
_MIN_SPARSE_MERIDIAN_SPAN = 200


def build_column_axis(scale: ColumnScale, max_ticks: int = 6) -> Axis:
    """Return an axis over the positions of `scale`, labeled in the column's units."""
    format_value = scale.value_format.format_value if scale.value_format.is_temporal else format_tick
    ticks = {
        float(scale.to_positions(value)): format_value(value) for value in _select_ticks(scale, max_ticks)
    }
    title = f"{scale.name} (log scale)" if scale.asinh_scale else scale.name
    return Axis(title, (0, 100), ticks)


def build_geographic_axes(view: GeographicView) -> tuple[Axis, Axis]:
    """Return the longitude axis and the latitude axis."""
    step = _GRATICULE_STEP if view.span > _MIN_GRATICULE_SPAN else np.diff(compute_ticks(0, view.span, 5))[0]
    longitude_step = 2 * step if view.span > _MIN_SPARSE_MERIDIAN_SPAN else step
    meridians = _list_multiples(longitude_step, view.west_longitude + 180)
    parallels = _list_multiples(step, view.standard_parallel)
    longitude_ticks = {value * view.longitude_factor: _format_degrees(value, "E", "W") for value in meridians}
    latitude_ticks = {value: _format_degrees(value, "N", "S") for value in parallels}
    return Axis(view.longitude_name, ticks=longitude_ticks), Axis(view.latitude_name, ticks=latitude_ticks)


def _select_ticks(scale: ColumnScale, max_ticks: int) -> list[float]:
    low, high = scale.clip_range
    if scale.value_format.is_date or low == high:
        return [low + fraction * (high - low) for fraction in _DATE_TICK_FRACTIONS]
    if scale.value_format.is_duration:
        return _select_duration_ticks(scale)
    if scale.asinh_scale:
        powers = 10.0 ** np.arange(np.round(np.log10(scale.asinh_scale)), np.log10(high) + 1e-9)
        if len(powers) < 3:
            powers = np.outer(powers, [1, 3]).ravel()
        return [value for value in [0, *powers[:: len(powers) // max_ticks + 1]] if low <= value <= high]
    min_step = scale.step if scale.step % 1 == 0 else 0  # An integer column gets no fractional ticks.
    ticks = compute_ticks(low, high, max_ticks, min_step)
    return ticks if len(ticks) > 1 else compute_ticks(low, high, max_ticks + 2, min_step)


def _select_duration_ticks(scale: ColumnScale) -> list[float]:
    """Return round durations near `_DATE_TICK_FRACTIONS` of the axis, in days."""
    ticks = np.interp(_DATE_TICK_FRACTIONS, (0, 1), scale.limits)
    if scale.asinh_scale:
        ticks = np.sinh(ticks) * scale.asinh_scale
    tolerance = _DURATION_TICK_TOLERANCE * min(ticks[1] - ticks[0], abs(ticks[0])) * SECONDS_PER_DAY
    step = max((step for step in DURATION_STEPS if step <= tolerance), default=0) / SECONDS_PER_DAY
    return list(np.round(ticks / step) * step if step else ticks)


def _list_multiples(step: float, center: float) -> list[float]:
    """Return enough multiples of `step` around `center` to cover the axis, which drops the others."""
    return (step * (round(center / step) + np.arange(-9, 10))).tolist()


def _format_degrees(degrees: float, positive_suffix: str, negative_suffix: str) -> str:
    degrees = (degrees + 180) % 360 - 180
    text = f"{format_number(abs(degrees), 8)}°"
    if degrees % 180 == 0:
        return text
    return text + (negative_suffix if degrees < 0 else positive_suffix)
