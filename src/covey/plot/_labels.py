"""Encodes labels of any type as integer codes, with their colors and legend."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from covey._algorithms.matching import match_labels
from covey._reporting.colors import CLUSTER_COLORS, NOISE_COLOR, get_cluster_color
from covey._utils.arrays import Array, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import truncate_text
from covey.plot._axes import LITERAL_TEXT

# RGBA values by color index. The noise color is last, so that its index is -1.
COLOR_TABLE = to_rgba_array([*CLUSTER_COLORS, NOISE_COLOR])

# The `str` of each missing-value object of Python, NumPy and pandas.
_MISSING_VALUE_STRINGS = ("None", "nan", "<NA>", "NaT")
_MAX_LEGEND_LABEL_LENGTH = 32  # Trades the end of a long name for the width of the axes.


class Labeling(NamedTuple):
    """An assignment of rows to named, colored clusters or classes."""

    codes: IntArray  # Per row: its cluster's index, or -1 for noise.
    names: list[str]  # Per cluster.
    color_labels: IntArray  # Per cluster: the integer label whose color it has.

    @property
    def row_color_indices(self) -> IntArray:
        """Each row's index in COLOR_TABLE."""
        return np.append(self.color_labels % len(CLUSTER_COLORS), -1)[self.codes]

    @property
    def colors(self) -> list[str]:
        """Each cluster's color."""
        return [get_cluster_color(label) for label in self.color_labels]

    def take_rows(self, rows: Any) -> "Labeling":
        return self._replace(codes=self.codes[rows])

    def match_colors(self, reference: "Labeling") -> "Labeling":
        """Recolor the clusters by the one-to-one matching to `reference` that has the most overlap."""
        # Each array has an extra last element, which the noise code -1 indexes.
        reference_labels = np.append(reference.color_labels, -1)[reference.codes]
        color_labels = np.append(self.color_labels, -1)
        color_labels[self.codes] = match_labels(self.codes, reference_labels)
        return self._replace(color_labels=color_labels[:-1])

    def rename_clusters(self, names: Sequence[object] | Mapping[int, object]) -> "Labeling":
        """Replace the name of each cluster whose integer label is an index or key of `names`."""
        name_by_label = names if isinstance(names, Mapping) else dict(enumerate(names))
        clusters = zip(self.color_labels, self.names, strict=True)
        return self._replace(names=[str(name_by_label.get(label, name)) for label, name in clusters])


def encode_labels(labels: Any, n_rows: int, parameter: str = "labels") -> Labeling:
    """Encode integers, which determine their own colors, or strings. Negative or missing labels are noise.

    `parameter` names `labels` in error messages.
    """
    array = np.zeros(n_rows, int) if labels is None else np.asarray(labels)
    if array.shape != (n_rows,):
        raise InputError(
            f"{parameter} must have one entry for each of {n_rows:,} rows, not shape {array.shape}."
        )
    if array.dtype.kind in "iuf":
        return _encode_numeric_labels(array, parameter)
    # Read a list directly, because NumPy converts a NaN among strings to the string "nan".
    values = labels if isinstance(labels, list) else array.tolist()
    classes = {value for value in set(values) if not _is_missing(value)}
    if all(isinstance(value, Real) and not isinstance(value, bool) for value in classes):
        return _encode_numeric_labels(
            np.array([value if value in classes else -1 for value in values]), parameter
        )
    code_by_class = {value: code for code, value in enumerate(sorted(classes, key=str))}
    codes = np.fromiter((code_by_class.get(value, -1) for value in values), np.intp, n_rows)
    return Labeling(codes, [str(value) for value in code_by_class], np.arange(len(code_by_class)))


def _is_missing(value: object) -> bool:
    return not isinstance(value, str) and str(value) in _MISSING_VALUE_STRINGS


def _encode_numeric_labels(labels: Array, parameter: str) -> Labeling:
    is_labeled = labels >= 0  # False for NaN.
    classes, inverse = np.unique(labels[is_labeled], return_inverse=True)
    non_integers = classes[np.isinf(classes) | (classes != classes.round())]
    if len(non_integers):
        raise InputError(
            f"{parameter} must be integers or strings, not {non_integers[0]:g}; bin continuous values first."
        )
    codes = np.full(len(labels), -1)
    codes[is_labeled] = inverse
    return Labeling(codes, [str(int(label)) for label in classes], classes.astype(np.intp))


def add_legend(ax: Axes, labeling: Labeling, *, outside: bool = False, **placement: Any) -> None:
    """Add a legend, unless it would have one entry or repeated colors. `placement` goes to `ax.legend`."""
    entries = list(zip(labeling.names, labeling.colors, strict=True))
    if (labeling.codes < 0).any():
        entries.append(("noise", NOISE_COLOR))
    if len(entries) < 2 or len(labeling.names) > len(CLUSTER_COLORS):
        return
    if outside:
        placement = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False, "borderaxespad": 0}
    handles = [Line2D([], [], marker="o", linestyle="", color=color) for _, color in entries]
    names = [truncate_text(name, _MAX_LEGEND_LABEL_LENGTH) for name, _ in entries]
    legend = ax.legend(handles, names, handletextpad=0.1, edgecolor="none", **placement)
    for text in legend.get_texts():
        text.set(**LITERAL_TEXT)
