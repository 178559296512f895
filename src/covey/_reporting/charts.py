"""Chart and scatter plot layouts, which the macros in templates/parts.html render.

Positions are percentages of the plot area, measured from its top left corner, so a chart can stretch to any
width while its text keeps its size. A point is an input row, so the page gets only its cell in a grid: enough
to draw it, and too coarse to recover its values.
"""

import base64
import io
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.formatting import format_number, truncate_text

# More points slow down a phone and add no information. Callers sample down to this count.
MAX_POINTS = 8000
# Each group is drawn in this many interleaved layers, so that no group covers another and dense regions
# are darker.
_N_LAYERS = 4
# The side of a grid cell, as a percentage of the axis. On the widest plot it is about the size of a point.
_CELL_SIZE = 0.5
# The padding on each side of automatic axis limits, as a fraction of the data range.
_MARGIN_FRACTION = 0.04
# Half the width of a bar, as a fraction of the smallest distance between bars.
_BAR_HALF_WIDTH = 0.38
# Width over height of a scatter plot, and its bounds where both axes have the same units.
_DEFAULT_ASPECT = 1.4
_MIN_ASPECT = 1.25
_MAX_ASPECT = 2.2
# In pixels. The diameter shrinks with the fourth root of the point count, within the bounds.
_BASE_POINT_SIZE = 28
_MIN_POINT_SIZE = 3
_MAX_POINT_SIZE = 9


class Axis(NamedTuple):
    """The specification of an axis. Limits and ticks that are None are computed from the data."""

    title: str = ""
    limits: tuple[float, float] | None = None
    ticks: Mapping[float, str] | None = None  # Labels by value. An empty mapping gives no ticks.
    as_percent: bool = False


class Series(NamedTuple):
    """One line, set of bars or set of points in a chart."""

    x: ArrayLike
    y: ArrayLike
    kind: Literal["line", "dashed", "bars", "dots"] = "line"
    name: str = ""  # The legend entry, if any.
    color_index: int = 0  # The argument of `get_cluster_color`.


class View(NamedTuple):
    """One set of coordinates for the points of a scatter plot. Multiple views are shown as tabs."""

    xy: FloatArray  # Shape (n_points, 2). Points with a NaN coordinate are not drawn.
    x: Axis = Axis()
    y: Axis = Axis()
    title: str = ""
    caption: str = ""
    same_units: bool = False  # Whether both axes are drawn to the same scale.
    background_lines: Sequence[FloatArray] = ()  # Polylines, each of shape (n_vertices, 2).


class AxisScale(NamedTuple):
    """An axis with resolved limits and ticks."""

    title: str
    low: float
    high: float
    tick_labels: Mapping[float, str]
    is_vertical: bool

    def to_positions(self, values: ArrayLike) -> FloatArray:
        fractions = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        return np.round(100 * (1 - fractions if self.is_vertical else fractions), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The position and label of each tick within the limits."""
        return [
            (float(self.to_positions(value)), label)
            for value, label in self.tick_labels.items()
            if self.low <= value <= self.high
        ]


def compute_ticks(low: float, high: float, max_intervals: int = 6, min_step: float = 0) -> list[float]:
    """Return the multiples of a round step, of at least `min_step`, between `low` and `high`."""
    min_step = max((high - low) / max_intervals, min_step)
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= min_step)
    return [index * step for index in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]


def format_tick(value: float) -> str:
    """Return a tick label, abbreviated as in 20k or 1.5M if that loses no digit."""
    for unit, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if 1e4 <= abs(value) < 1e12 and abs(value) >= unit and value % (unit / 100) == 0:
            return format_number(value / unit, 6) + suffix
    return format_number(value, 12)


def layout_chart(series: Sequence[Series], x: Axis, y: Axis, aspect: float = 1.8) -> dict[str, Any]:
    """Lay out lines, bars and points for the `chart` macro. `aspect` is width over height."""
    x_arrays = [np.asarray(item.x, dtype=float) for item in series]
    y_arrays = [np.asarray(item.y, dtype=float) for item in series]
    all_x = np.concatenate(x_arrays)
    all_y = np.concatenate(y_arrays)
    min_x_step = 1 if np.all(all_x == np.round(all_x)) else 0
    for item, x_values in zip(series, x_arrays, strict=True):
        if item.kind == "bars":  # The limits must include the sides and the baseline of the bars.
            half_width = _compute_bar_half_width(x_values)
            all_x = np.r_[all_x, x_values - half_width, x_values + half_width]
            all_y = np.r_[all_y, 0]
    x_scale = _resolve_axis(x, _compute_limits(x, all_x), is_vertical=False, min_step=min_x_step)
    y_scale = _resolve_axis(y, _compute_limits(y, all_y), is_vertical=True)
    paths = []
    for item, x_values, y_values in zip(series, x_arrays, y_arrays, strict=True):
        positions = x_scale.to_positions(x_values), y_scale.to_positions(y_values)
        if item.kind == "bars":
            half_width = 100 * _compute_bar_half_width(x_values) / (x_scale.high - x_scale.low)
            path = _format_bar_path(*positions, half_width, float(y_scale.to_positions(0)))
        elif item.kind == "dots":
            # Sorted, so that a point cannot be matched to its row by its order.
            points = np.unique(_snap_to_grid(np.column_stack(positions)), axis=0)
            path = _format_point_path(*points.T)
        else:
            path = _format_line_path(*positions)
        paths.append((item, path))
    return {"x": x_scale, "y": y_scale, "aspect": aspect, "paths": paths}


def layout_scatter(
    views: Sequence[View],
    groups: IntArray | None = None,
    group_names: Mapping[int, str] | None = None,
    *,
    names: Sequence[object] = (),
    annotated: Sequence[int] = (),
    group_labels: Mapping[int, str] | None = None,
) -> dict[str, Any]:
    """Lay out at most MAX_POINTS points for the `scatter` macro.

    `groups` sets the color of each point (-1 is noise). A point's tooltip shows its entries in `names` and
    `group_names`. Every name is embedded in the page, so pass row numbers unless the user set `label`.
    `annotated` lists the points to annotate with their names, in order of priority. `group_labels` are short
    texts drawn at the center of each group.
    """
    n_points = len(views[0].xy)
    groups = np.zeros(n_points, dtype=int) if groups is None else groups
    panels = [_layout_view(view, groups, group_labels or {}) for view in views]
    script_data = {
        "views": [panel.pop("points") for panel in panels],
        "groups": groups.tolist(),
        "groupNames": {int(group): truncate_text(name, 80) for group, name in (group_names or {}).items()},
        "names": [truncate_text(name, 80) for name in names],
        "annotated": [int(index) for index in annotated],
    }
    point_size = float(np.clip(_BASE_POINT_SIZE / max(n_points, 1) ** 0.25, _MIN_POINT_SIZE, _MAX_POINT_SIZE))
    return {"panels": panels, "data": script_data, "point_size": round(point_size, 1)}


def to_data_uri(pixels: Array, format: Literal["png", "jpeg"] = "png") -> str:
    """Encode uint8 pixels (gray, RGB or RGBA) as a base64 data URI."""
    from PIL import Image

    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format)
    return f"data:image/{format};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _layout_view(view: View, groups: IntArray, group_labels: Mapping[int, str]) -> dict[str, Any]:
    limits = np.array([_compute_limits(view.x, view.xy[:, 0]), _compute_limits(view.y, view.xy[:, 1])], float)
    aspect = _DEFAULT_ASPECT
    if view.same_units:
        width, height = np.ptp(limits, axis=1)
        aspect = float(np.clip(width / height, _MIN_ASPECT, _MAX_ASPECT))
        padding = np.array([max(aspect * height - width, 0), max(width / aspect - height, 0)])
        limits += np.outer(padding, [-0.5, 0.5])
    x_scale = _resolve_axis(view.x, tuple(limits[0]), is_vertical=False)
    y_scale = _resolve_axis(view.y, tuple(limits[1]), is_vertical=True)
    positions = np.column_stack([x_scale.to_positions(view.xy[:, 0]), y_scale.to_positions(view.xy[:, 1])])
    # The jitter hides the grid. It is independent of the data, so it discloses nothing.
    jitter = np.random.default_rng(0).uniform(-_CELL_SIZE / 2, _CELL_SIZE / 2, positions.shape)
    # Points outside explicit limits are drawn on the edge.
    x, y = np.round(np.clip(_snap_to_grid(positions) + jitter, 0, 100), 1).T
    is_finite = np.isfinite(x + y)
    members = {
        int(group): np.flatnonzero(is_finite & (groups == group)) for group in np.unique(groups[is_finite])
    }
    layers = [(-1, members.pop(-1))] if -1 in members else []  # Noise is drawn below all groups.
    for layer in range(_N_LAYERS):
        layers += [(group, rows[layer::_N_LAYERS]) for group, rows in members.items()]
    label_rows = {
        group: rows[_find_central_point(x[rows], y[rows])]
        for group, rows in members.items()
        if group in group_labels
    }
    return {
        "title": view.title,
        "caption": view.caption,
        "x": x_scale,
        "y": y_scale,
        "aspect": round(aspect, 3),
        "background": "".join(
            _format_line_path(x_scale.to_positions(line[:, 0]), y_scale.to_positions(line[:, 1]))
            for line in view.background_lines
        ),
        "paths": [(group, _format_point_path(x[rows], y[rows])) for group, rows in layers if rows.size],
        "group_labels": [(group, group_labels[group], x[row], y[row]) for group, row in label_rows.items()],
        # For page.js: in thousandths of the plot area, with -1 for a point that is not drawn.
        "points": [np.where(is_finite, np.round(10 * values), -1).astype(int).tolist() for values in (x, y)],
    }


def _snap_to_grid(positions: FloatArray) -> FloatArray:
    return np.round(positions / _CELL_SIZE) * _CELL_SIZE + 0.0  # Adding 0 removes the sign of -0.0.


def _find_central_point(x: FloatArray, y: FloatArray) -> int:
    """Return the index of the point nearest the median. Unlike the median, it lies on a ring-shaped group."""
    return int(np.argmin(np.hypot(x - np.median(x), y - np.median(y))))


def _compute_limits(axis: Axis, values: FloatArray) -> tuple[float, float]:
    finite_values = values[np.isfinite(values)]
    if axis.limits or not finite_values.size:
        return axis.limits or (0, 1)
    low = float(finite_values.min())
    high = float(finite_values.max())
    margin = _MARGIN_FRACTION * (high - low) or 0.5 * abs(low) or 1
    return low - margin, high + margin


def _resolve_axis(
    axis: Axis, limits: tuple[float, float], is_vertical: bool, min_step: float = 0
) -> AxisScale:
    tick_labels = axis.ticks
    if tick_labels is None:
        tick_labels = {
            value: f"{format_number(100 * value, 6)}%" if axis.as_percent else format_tick(value)
            for value in compute_ticks(*limits, min_step=min_step)
        }
    return AxisScale(axis.title, *limits, tick_labels, is_vertical)


def _compute_bar_half_width(x: FloatArray) -> float:
    return _BAR_HALF_WIDTH * float(np.diff(np.unique(x)).min(initial=np.ptp(x) or 1))


def _list_finite_points(x: FloatArray, y: FloatArray) -> list[tuple[float, float]]:
    is_finite = np.isfinite(x + y)
    return list(zip(x[is_finite].tolist(), y[is_finite].tolist(), strict=True))


def _format_line_path(x: FloatArray, y: FloatArray) -> str:
    return "M" + " ".join(f"{left:g} {top:g}" for left, top in _list_finite_points(x, y))


def _format_point_path(x: FloatArray, y: FloatArray) -> str:
    """Return zero-length SVG segments, whose round caps stay circular when the chart is stretched."""
    return "".join(f"M{left:g} {top:g}h0" for left, top in _list_finite_points(x, y))


def _format_bar_path(x: FloatArray, y: FloatArray, half_width: float, baseline: float) -> str:
    return "".join(
        f"M{center - half_width:.2f} {baseline}V{top}h{2 * half_width:.2f}V{baseline}z"
        for center, top in _list_finite_points(x, y)
    )
