"""Greedy point-feature label placement: annotates points with names that do not overlap.

Lengths are in typographic points. A box is [[left, bottom], [right, top]].
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import LineCollection
from matplotlib.text import Annotation
from matplotlib.transforms import IdentityTransform

from covey._algorithms.scaling.standardization import standardize_columns
from covey._utils.arrays import BoolArray, FloatArray, IntArray
from covey._utils.formatting import truncate_text
from covey.plot._axes import LITERAL_TEXT, MUTED_COLOR, get_foreground_color

# The candidate positions of a label: each distance from its anchor to its edge, in each direction.
_DISTANCE_STEPS = (4, 11, 19, 28, 40, 55, 75)
_N_DIRECTIONS = 16
_UNIT_VECTORS = np.exp(2j * np.pi * np.arange(_N_DIRECTIONS) / _N_DIRECTIONS).view(float).reshape(-1, 2)
_DISTANCES = np.repeat(_DISTANCE_STEPS, _N_DIRECTIONS)
_DIRECTIONS = np.tile(_UNIT_VECTORS, (len(_DISTANCE_STEPS), 1))

# Penalties, in the units of `_DISTANCES`: they trade a longer leader line for a less cluttered plot.
_OCCLUSION_PENALTY = 10  # For covering data points.
_CROSSING_PENALTY = 60  # For an intersection between a leader line and a label.
# These two trade the accuracy of the penalties for the time of each draw.
_MAX_OBSTACLES = 1000
_N_LEADER_SAMPLES = 12

_LABEL_PADDING = 2
_MARKER_RADIUS = 2.5
_LEADER_START = 3  # Just outside the circle around the anchor.
_MIN_LEADER_LENGTH = _DISTANCE_STEPS[0] + 1  # A label at the first distance needs no leader line.


class _Placement(NamedTuple):
    """The position of one label, relative to its anchor."""

    offset: FloatArray  # The center of the label.
    leader: FloatArray  # The two ends of the leader line.


def select_farthest_points(xy: FloatArray, n_points: int) -> IntArray:
    """Return the first finite rows of a farthest-first traversal that starts at the mean."""
    finite_rows = np.flatnonzero(np.isfinite(xy).all(axis=1))
    if not len(finite_rows):
        return finite_rows
    x, y = map(standardize_columns, xy[finite_rows].T)
    sq_dist = x * x + y * y
    selected = []
    for _ in range(min(n_points, len(finite_rows))):
        farthest = sq_dist.argmax()
        selected.append(farthest)
        np.minimum(sq_dist, (x - x[farthest]) ** 2 + (y - y[farthest]) ** 2, out=sq_dist)
        sq_dist[farthest] = -1  # Below the distance of a duplicate, so that no row is selected twice.
    return finite_rows[selected]


def annotate_rows(ax: Axes, xy: FloatArray, rows: IntArray, names: Sequence[object]) -> None:
    """Circle the points `xy[rows]` and label them with `names`, in order of decreasing priority."""
    color = get_foreground_color()
    ax.scatter(xy[rows, 0], xy[rows, 1], s=30, facecolors="none", edgecolors=color, linewidths=0.8, zorder=3)
    style = {"ha": "center", "va": "center", "color": color, "fontsize": "small", "zorder": 5, **LITERAL_TEXT}
    annotations = [
        ax.annotate(truncate_text(name), tuple(point), (0, 0), textcoords="offset points", **style)
        for name, point in zip(names, xy[rows], strict=True)
    ]
    background = {"facecolor": ax.get_facecolor(), "alpha": 0.6, "pad": 0, "linewidth": 0}
    for annotation in annotations:
        annotation.set(in_layout=False, bbox=background)
    obstacles = xy[:: len(xy) // _MAX_OBSTACLES + 1]
    ax.add_collection(LeaderLines(annotations, obstacles), autolim=False)


class LeaderLines(LineCollection):
    """The lines from points to their labels. Each draw repositions the labels, so they follow a resize."""

    def __init__(self, annotations: list[Annotation], obstacles: FloatArray) -> None:
        super().__init__([], colors=MUTED_COLOR, linewidths=0.6, zorder=2.5, transform=IdentityTransform())
        self._annotations = annotations
        self._obstacles = obstacles
        self.set_in_layout(False)

    def draw(self, renderer: RendererBase) -> None:
        ax = self.axes
        assert ax is not None
        pixels_per_point = np.asarray(renderer.points_to_pixels(1.0))
        for annotation in self._annotations:
            annotation.set_visible(True)  # An invisible annotation has no extent.
        anchors_in_data = np.reshape([annotation.xy for annotation in self._annotations], (-1, 2))
        sizes_in_pixels = np.array(
            [annotation.get_window_extent(renderer).size for annotation in self._annotations]
        )
        anchors = ax.transData.transform(anchors_in_data) / pixels_per_point
        placements = _find_placements(
            anchors,
            sizes=sizes_in_pixels / pixels_per_point + _LABEL_PADDING,
            obstacles=ax.transData.transform(self._obstacles) / pixels_per_point,
            axes_box=ax.bbox.get_points() / pixels_per_point,
        )

        segments = []
        for annotation, anchor, placement in zip(self._annotations, anchors, placements, strict=True):
            annotation.set_visible(placement is not None)
            if placement is None:
                continue
            annotation.set_position(tuple(placement.offset))
            if np.hypot(*placement.leader[1]) > _MIN_LEADER_LENGTH:
                segments.append((anchor + placement.leader) * pixels_per_point)
        self.set_segments(segments)
        super().draw(renderer)


def _find_placements(
    anchors: FloatArray, sizes: FloatArray, obstacles: FloatArray, axes_box: FloatArray
) -> list[_Placement | None]:
    """Give each label in turn its feasible candidate of lowest cost, or None if it has none.

    A candidate is feasible if it is inside `axes_box` and covers no anchor and no earlier label.
    """
    leader_ends = _DIRECTIONS * _DISTANCES[:, None]
    leader_samples = leader_ends[:, None] * np.linspace(0.2, 1, _N_LEADER_SAMPLES)[:, None]
    used_boxes = np.empty((0, 2, 2))
    used_leader_points = np.empty((0, 2))
    placements: list[_Placement | None] = []
    for anchor, size in zip(anchors, sizes, strict=True):
        # Shift the label so that its edge or corner, and not its center, is at the end of the leader.
        offsets = leader_ends + np.clip(1.5 * _DIRECTIONS, -1, 1) * size / 2
        boxes = anchor + offsets[:, None] + np.outer([-0.5, 0.5], size)
        padded_boxes = boxes + np.array([[-_MARKER_RADIUS], [_MARKER_RADIUS]])
        is_feasible = (boxes[:, 0] >= axes_box[0]).all(axis=1) & (boxes[:, 1] <= axes_box[1]).all(axis=1)
        is_feasible &= ~_intersect_boxes(boxes, used_boxes).any(axis=1)
        is_feasible &= ~_contains_points(padded_boxes, anchors).any(axis=1)
        is_anchor_visible = _contains_points(axes_box[None], anchor[None]).item()
        if not (is_anchor_visible and is_feasible.any()):
            placements.append(None)
            continue

        leader_points = anchor + leader_samples
        is_in_label = _contains_points(used_boxes, leader_points.reshape(-1, 2)).any(axis=0)
        has_crossing = is_in_label.reshape(-1, _N_LEADER_SAMPLES).any(axis=1)
        has_crossing |= _contains_points(boxes, used_leader_points).any(axis=1)
        n_occluded = _contains_points(padded_boxes, obstacles).sum(axis=1)
        costs = _DISTANCES + _CROSSING_PENALTY * has_crossing + _OCCLUSION_PENALTY * np.sqrt(4 * n_occluded)
        best = np.where(is_feasible, costs, np.inf).argmin()

        used_boxes = np.vstack([used_boxes, boxes[best, None]])
        used_leader_points = np.vstack([used_leader_points, leader_points[best]])
        leader = np.array([_LEADER_START * _DIRECTIONS[best], leader_ends[best]])
        placements.append(_Placement(offsets[best], leader))
    return placements


def _intersect_boxes(boxes: FloatArray, other_boxes: FloatArray) -> BoolArray:
    """Return whether each pair overlaps, with shape (len(boxes), len(other_boxes))."""
    overlaps_by_axis = (boxes[:, None, 0] < other_boxes[:, 1]) & (boxes[:, None, 1] > other_boxes[:, 0])
    return overlaps_by_axis[..., 0] & overlaps_by_axis[..., 1]


def _contains_points(boxes: FloatArray, points: FloatArray) -> BoolArray:
    """Return whether each box contains each point, with shape (len(boxes), len(points))."""
    (left, bottom), (right, top) = boxes.transpose(1, 2, 0)[..., None]
    x, y = points.T
    return (left <= x) & (x <= right) & (bottom <= y) & (y <= top)
