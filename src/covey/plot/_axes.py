"""Creates and styles axes. Styles are set on artists, never in matplotlib's rcParams."""

import math
from typing import Any

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes

from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.formatting import truncate_text

FigureSize = tuple[float, float]  # (width, height) in inches.

MUTED_COLOR = "#737a88"
# Text properties for user-supplied strings. Without them matplotlib parses "$z_$" as mathtext, and raises.
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}

_FRAME_COLOR = "#d5d8de"
_MAX_LABEL_LENGTH = 60  # Characters per line; about the width of a default figure.


def get_foreground_color() -> Any:
    """Return the current style's color for marks that belong to no cluster."""
    return rcParams["text.color"]


def ensure_axes(ax: Axes | None, figsize: FigureSize = (6.4, 4.4)) -> Axes:
    """Return `ax`, or the axes of a new figure if `ax` is None."""
    if ax is not None and not isinstance(ax, Axes):
        raise InputError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ensure_axes_grid(ax, (1, 1), figsize)[0, 0]


def ensure_axes_grid(ax: Any, shape: tuple[int, int], panel_size: FigureSize) -> Array:
    """Return `ax` as an array of `shape`, or the axes of a new figure if `ax` is None."""
    n_rows, n_columns = shape
    if ax is None:
        # Deferred, so that a server can draw on its own Figure without importing pyplot.
        import matplotlib.pyplot as plt

        figsize = (n_columns * panel_size[0], n_rows * panel_size[1])
        _, ax = plt.subplots(n_rows, n_columns, figsize=figsize, layout="constrained")
    grid = np.array(ax, dtype=object)
    if grid.size != n_rows * n_columns or not all(isinstance(panel, Axes) for panel in grid.flat):
        expected = f"{n_rows} × {n_columns}" if n_rows > 1 else n_columns
        raise InputError(f"This plot needs {expected} axes, but ax has {grid.size} elements.")
    for panel in grid.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return grid.reshape(shape)


def ensure_axes_list(ax: Any, n_panels: int, max_columns: int, panel_size: FigureSize) -> Array:
    """Return `n_panels` axes in row-major order, and hide any others. `max_columns` shapes a new figure."""
    if ax is None:
        shape = (math.ceil(n_panels / max_columns), min(n_panels, max_columns))
    else:
        shape = (1, max(np.size(ax), n_panels))
    panels = ensure_axes_grid(ax, shape, panel_size).ravel()
    for unused_panel in panels[n_panels:]:
        unused_panel.set_axis_off()
    return panels[:n_panels]


def apply_layout(ax: Axes) -> None:
    """Run the layout engine of a figure that `ensure_axes` created, so that the size of `ax` is final."""
    figure: Any = ax.figure
    figure.get_layout_engine().execute(figure)


def set_labels(
    ax: Axes, xlabel: object = None, ylabel: object = None, title: object = None, **text_properties: Any
) -> None:
    """Set the axis labels and the title that are not None, as truncated literal text."""
    for set_text, text in ((ax.set_xlabel, xlabel), (ax.set_ylabel, ylabel), (ax.set_title, title)):
        if text is not None:
            lines = [truncate_text(line, _MAX_LABEL_LENGTH) for line in str(text).split("\n")]
            set_text("\n".join(lines), **LITERAL_TEXT, **text_properties)


def replace_ticks_with_frame(ax: Axes) -> None:
    """Remove the ticks and draw a light frame, for a panel whose coordinates do not matter."""
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set(visible=True, color=_FRAME_COLOR)


def annotate_point(ax: Axes, text: str, xy: tuple[float, float], offset: tuple[float, float]) -> None:
    """Circle the point `xy` and label it. `offset` is in points, and the text extends in its direction."""
    color = get_foreground_color()
    ax.plot(*xy, "o", markersize=11, markerfacecolor="none", color=color, clip_on=False, zorder=4)
    ax.annotate(
        text,
        xy,
        offset,
        textcoords="offset points",
        ha="left" if offset[0] > 0 else "right",
        va="bottom" if offset[1] > 0 else "top",
        color=color,
    )
