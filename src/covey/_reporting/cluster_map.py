"""The layout of the cluster map, and of its thumbnail for each solution."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from covey._reporting.charts import Axis, Series, View, layout_chart
from covey._reporting.cluster_axes import build_column_axis, build_geographic_axes
from covey._results.cluster_diagnostics import ColumnView, GeographicView, MapView
from covey._utils.arrays import FloatArray, IntArray

_UNLABELED_AXIS = Axis(ticks={})
_THUMBNAIL_ASPECT = 1.6
# The coastlines are too coarse for a map that spans fewer degrees.
_MIN_COASTLINE_SPAN = 12
_LINEAR_CAPTIONS = {
    "pca": "Each dot is a row. The axes blend the columns, to show as much of their variation as possible.",
    "discriminant": "Each dot is a row. The axes blend the columns, to best separate the clusters.",
}
_LAYOUT_CAPTION = (
    "No flat projection separates all the clusters, so each is drawn near those it resembles. "
    "The gaps are not to scale; rows between two clusters could belong to either."
)


def build_view(view: MapView) -> View:
    """Add axes, a title and a caption to the coordinates of `view`."""
    if isinstance(view, GeographicView):
        return _build_geographic_view(view)
    if isinstance(view, ColumnView):
        return _build_column_view(view)
    axes = _UNLABELED_AXIS, _UNLABELED_AXIS
    if view.method == "cluster_layout":
        return View(view.coordinates, *axes, "Spread out", _LAYOUT_CAPTION, same_units=True)
    return View(view.coordinates, *axes, "Overview", _LINEAR_CAPTIONS[view.method])


def layout_thumbnail(view: View, labels: IntArray, sort_by_size: bool) -> dict[str, Any]:
    """Lay out the first points of `view`, colored by `labels` or, if `sort_by_size`, by their size rank."""
    x, y = view.xy[: len(labels)].T
    sizes = np.bincount(labels[labels >= 0])
    order: Sequence[int] = np.argsort(-sizes, kind="stable").tolist() if sort_by_size else range(len(sizes))
    series = [
        Series(x[labels == label], y[labels == label], "dots", color_index=color_index)
        for color_index, label in enumerate([-1, *order], start=-1)
    ]
    return layout_chart(series, Axis("", view.x.limits, {}), Axis("", view.y.limits, {}), _THUMBNAIL_ASPECT)


def _build_column_view(view: ColumnView) -> View:
    axes = [build_column_axis(scale) for scale in view.scales]
    caption = "Each dot is a row."
    if len(axes) == 1:
        caption += " Height means nothing: it only keeps the dots apart."
        return View(view.coordinates, axes[0], _UNLABELED_AXIS, "One column", caption)
    if view.has_jittered_ties:
        caption += " Equal values are jittered."
    return View(view.coordinates, axes[0], axes[1], "Two columns", caption)


def _build_geographic_view(view: GeographicView) -> View:
    caption = "Each dot is a row, drawn at its location."
    coastlines = []
    if view.span > _MIN_COASTLINE_SPAN:
        caption += " Coastlines: Natural Earth."
        coastlines = [line * [view.longitude_factor, 1] for line in _load_coastlines(view.west_longitude)]
    x_axis, y_axis = build_geographic_axes(view)
    return View(view.coordinates, x_axis, y_axis, "Locations", caption, True, coastlines)


def _load_coastlines(west_longitude: float) -> list[FloatArray]:
    """Return (longitude, latitude) polylines, wrapped to start at `west_longitude` and split at that edge."""
    lines = []
    # Each line is delta-encoded, in tenths of a degree.
    for deltas in json.loads(Path(__file__).with_name("coastlines.json").read_bytes())["lines"]:
        line = np.cumsum(np.reshape(deltas, (-1, 2)), axis=0) / 10
        line[:, 0] = (line[:, 0] - west_longitude) % 360 + west_longitude
        lines += np.split(line, np.flatnonzero(abs(np.diff(line[:, 0])) > 180) + 1)
    return lines
