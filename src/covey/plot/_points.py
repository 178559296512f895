"""Draws colored points: as markers if they are few, and otherwise aggregated into pixels."""

import math
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase

from covey._utils.arrays import Array, FloatArray, IntArray
from covey.plot._axes import get_foreground_color
from covey.plot._labels import COLOR_TABLE

POINT_ALPHA = 0.85

# Markers cost time and vector file size per point, so more points than this are rasterized.
_MAX_MARKERS = 10_000
# The number of invisible markers that represent rasterized points in the legend's placement search.
_N_LEGEND_PROXIES = 1000
# Axes whose data ranges differ by this factor or more are assumed to have different units.
_MAX_RANGE_RATIO = 4
# The width of a rasterized point. It trades resolution for the visibility of an isolated point.
_RASTER_POINT_INCHES = 1 / 55
_BLOCK_ROWS = 2**19  # Bounds the temporary arrays of rasterization.


def draw_points(ax: Axes, xy: FloatArray, color_indices: IntArray, alpha: float = POINT_ALPHA) -> None:
    """Draw the finite rows of `xy` in the colors `COLOR_TABLE[color_indices]`, and extend the limits."""
    if not np.isfinite(xy).all():
        is_finite = np.isfinite(xy).all(axis=1)
        xy = xy[is_finite]
        color_indices = color_indices[is_finite]
    if len(xy) > _MAX_MARKERS:
        ax.add_artist(RasterizedPoints(xy, color_indices)).set_in_layout(False)
        proxies = xy[:: len(xy) // _N_LEGEND_PROXIES]
        ax.scatter(*proxies.T, color=get_foreground_color(), visible=False)
        ax.update_datalim(compute_bounds(xy))
        ax.autoscale_view()
        return
    # Draw noise first. Shuffle the rest, or the last cluster of sorted data would cover the others.
    order = np.random.default_rng(0).permutation(len(xy))
    order = order[np.argsort(color_indices[order] >= 0, kind="stable")]
    x, y = xy[order].T
    area = compute_marker_area(ax, len(xy))
    ax.scatter(x, y, s=area, c=COLOR_TABLE[color_indices[order]], alpha=alpha, linewidths=0)


def compute_marker_area(ax: Axes, n_points: int) -> float:
    """Return a marker area, in points squared, that grows with the axes and shrinks with `n_points`."""
    side_inches = min(ax.bbox.width, ax.bbox.height) / ax.figure.dpi
    return float(np.clip(110 * side_inches / max(n_points, 1) ** 0.5, 2.5, 30))


def draw_centers(ax: Axes, centers: FloatArray | None) -> None:
    """Draw `centers`, of shape (n_clusters, 2), as crosses above the points."""
    if centers is None:
        return
    x, y = centers.T
    ax.scatter(
        x,
        y,
        s=3.5 * compute_marker_area(ax, 25 * len(centers)) + 10,
        color=get_foreground_color(),
        marker="X",
        edgecolors=ax.get_facecolor(),
        linewidths=0.9,
        zorder=3,
    )


def compute_bounds(xy: FloatArray) -> FloatArray:
    """Return [[x_min, y_min], [x_max, y_max]]."""
    # Reducing each column separately is ten times as fast as reducing along axis 0.
    return np.array([[column.min() for column in xy.T], [column.max() for column in xy.T]], dtype=float)


def set_equal_aspect_if_comparable(ax: Axes, box_aspect: float | None = None) -> None:
    """If the x and y ranges are comparable, use an equal aspect ratio and widen one range to fill the box.

    `box_aspect` is the height of the axes divided by their width; by default, the current ratio.
    """
    low, high = ax.dataLim.get_points()
    ranges = high - low
    if np.isfinite(ranges).all() and ranges.max() < _MAX_RANGE_RATIO * ranges.min():
        box_size = np.array([1, box_aspect or ax.bbox.height / ax.bbox.width])
        half_ranges = box_size * (ranges / box_size).max() / 2
        center = (low + high) / 2
        ax.update_datalim([center - half_ranges, center + half_ranges])
        ax.autoscale_view()
        ax.set_aspect("equal")


class RasterizedPoints(Artist):
    """An artist that bins any number of points into the pixels of the current view.

    A pixel has the mean color of its points. Its opacity is 0.5 for one point and grows with the logarithm
    of their count, so an isolated point stays visible.
    """

    zorder = 1

    def __init__(self, xy: FloatArray, color_indices: IntArray) -> None:
        super().__init__()
        self._xy = xy
        self._color_indices = color_indices
        self._cache_key: object = None

    def draw(self, renderer: RendererBase) -> None:
        if not self.get_visible():
            return
        ax: Any = self.axes
        magnification = renderer.get_image_magnification()  # Not 1 in the PDF and SVG backends.
        origin = ax.bbox.min.round()
        # Cache the image, because `savefig` draws a figure twice.
        cache_key = (magnification, ax.bbox.bounds, ax.viewLim.bounds, ax.get_xscale(), ax.get_yscale())
        if cache_key != self._cache_key:
            point_size = math.ceil(ax.figure.dpi * magnification * _RASTER_POINT_INCHES)
            self._image = _render_image(self._accumulate_colors(ax, origin, magnification), point_size)
            self._cache_key = cache_key
        context = renderer.new_gc()
        context.set_clip_rectangle(ax.bbox)
        renderer.draw_image(context, origin[0], origin[1], self._image)
        context.restore()
        self.stale = False

    def _accumulate_colors(self, ax: Axes, origin: FloatArray, magnification: float) -> FloatArray:
        """Return RGBA sums of shape (4, height, width), bottom row first. The alpha sum is the count."""
        width, height = (math.ceil(side * magnification) for side in ax.bbox.size)
        color_sums = np.zeros((4, height * width), np.float32)
        for start in range(0, len(self._xy), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            x, y = ax.transData.transform(self._xy[block]).T
            x = (x - origin[0]) * magnification
            y = (y - origin[1]) * magnification
            is_visible = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            pixel_indices = y[is_visible].astype(np.intp) * width + x[is_visible].astype(np.intp)
            color_indices = self._color_indices[block][is_visible]
            for channel_sums, channel in zip(color_sums, COLOR_TABLE.T, strict=True):
                channel_sums += np.bincount(pixel_indices, channel[color_indices], len(channel_sums))
        return color_sums.reshape(4, height, width)


def _render_image(color_sums: FloatArray, point_size: int) -> Array:
    """Return the uint8 RGBA image in which each point is a square of `point_size` pixels."""
    from scipy.ndimage import uniform_filter

    rgba = uniform_filter(color_sums, (1, point_size, point_size), mode="constant") * point_size**2
    counts = rgba[3].round()
    rgba[:3] /= np.maximum(counts, 1)
    relative_log_counts = np.log(np.maximum(counts, 1)) / np.log(max(counts.max(initial=0), 2))
    rgba[3] = np.where(counts > 0, 0.5 + 0.5 * relative_log_counts, 0)
    return np.ascontiguousarray(np.moveaxis(rgba.clip(0, 1) * 255, 0, 2).round(), np.uint8)
