"""An animation of Lloyd's algorithm for k-means."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation, writers
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from covey._algorithms.kmeans.assignment import assign_labels
from covey._algorithms.kmeans.lloyd import compute_inertia
from covey._backend.block_matrix import ArrayMatrix
from covey._io.files import PathLike, write_atomically
from covey._reporting.colors import CLUSTER_COLORS
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_number, pluralize
from covey.cluster import KMeans
from covey.plot._axes import (
    apply_layout,
    ensure_axes,
    get_foreground_color,
    replace_ticks_with_frame,
    set_labels,
)
from covey.plot._data import PlotData, validate_plot_data
from covey.plot._labels import COLOR_TABLE
from covey.plot._points import POINT_ALPHA, compute_marker_area, set_equal_aspect_if_comparable

_WRITER_BY_SUFFIX = {".gif": "pillow", ".mp4": "ffmpeg"}
_UNASSIGNED_COLOR = COLOR_TABLE[-1]
# These two trade detail for the time to render a frame.
_MAX_DRAWN_ROWS = 5000
_VORONOI_RESOLUTION = 700
_FRAME_INTERVAL_MS = 500
_N_FINAL_FRAMES = 4  # The last frame repeats, as a pause before the animation loops.


def kmeans_animation(
    X: Any,
    n_clusters: int,
    *,
    init: Any = "random",
    max_iter: int = 30,
    random_state: int | None = 0,
    out: PathLike | None = None,
    ax: Axes | None = None,
) -> FuncAnimation:
    """Animate Lloyd's algorithm, with one frame for each assignment step and each update step.

    The fit uses all rows, and at most 5,000 of them are drawn.

    Parameters
    ----------
    X, ax
        As in `scatter`.
    n_clusters, init, max_iter, random_state
        As in `KMeans`.
    out : path, optional
        A file to write: .gif, or .mp4 if ffmpeg is installed.

    Returns
    -------
    FuncAnimation
        A notebook plays it. Elsewhere, keep a reference to it while `plt.show` runs.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from covey import plot
    >>> X, _ = make_blobs(300, random_state=0)
    >>> animation = plot.kmeans_animation(X, 3, init="k-means++", max_iter=2, out="kmeans.gif")
    """
    writer = None if out is None else _select_writer(out)
    data = validate_plot_data(X).drop_incomplete_rows()
    center_history: list[FloatArray] = []
    model = KMeans(
        n_clusters,
        init=init,
        n_init=1,
        max_iter=max_iter,
        random_state=random_state,
        refine=False,
        callback=lambda _, centers: center_history.append(centers),
    ).fit(data.X)

    owns_figure = ax is None
    ax = ensure_axes(ax, (5.6, 5))
    scene = _KMeansScene(ax, data, np.array(center_history), converged=model.n_iter_ < max_iter)
    figure = ax.get_figure(root=True)
    assert figure is not None
    if owns_figure:  # Compute the layout once instead of on every frame.
        scene.draw_frame(0)
        apply_layout(ax)
        figure.set_layout_engine("none")
    animation = _NotebookAnimation(figure, scene, owns_figure)
    if out is not None:
        with write_atomically(out, "out") as temporary_path:
            animation.save(temporary_path, writer)
    return animation


def _select_writer(out: PathLike) -> str:
    writer = _WRITER_BY_SUFFIX.get(Path(out).suffix.lower())
    if writer is None:
        raise InputError(f"out={str(out)!r} has an unsupported suffix; use {' or '.join(_WRITER_BY_SUFFIX)}.")
    if not writers.is_available(writer):
        raise InputError(f"out={str(out)!r} needs ffmpeg, which is not installed; install it, or use .gif.")
    return writer


class _KMeansScene:
    """The artists of one run. Frame 0 is the initialization; odd frames assign, and even frames update.

    `center_history` has shape (n_iter + 1, n_clusters, n_features).
    """

    def __init__(self, ax: Axes, data: PlotData, center_history: FloatArray, converged: bool) -> None:
        self.last_frame = 2 * len(center_history) - 1
        self._ax = ax
        self._center_history = center_history
        self._converged = converged
        self._sample = data.sample_rows(_MAX_DRAWN_ROWS).X
        self._inertias = [compute_inertia(ArrayMatrix(data.X), centers) for centers in center_history]
        self._colors = COLOR_TABLE[np.arange(center_history.shape[1]) % len(CLUSTER_COLORS)]
        project = data.fit_projection().transform
        self._projected_centers = np.array([project(centers) for centers in center_history])

        foreground = get_foreground_color()
        x, y = project(self._sample).T
        area = compute_marker_area(ax, len(self._sample))
        self._points = ax.scatter(x, y, s=area, color=_UNASSIGNED_COLOR, linewidths=0, alpha=POINT_ALPHA)
        self._trajectories = LineCollection([], colors=foreground, linewidths=1.2)
        ax.add_collection(self._trajectories, autolim=False)
        x, y = self._projected_centers[0].T
        self._centers = ax.scatter(x, y, s=170, c=self._colors, marker="X", edgecolors=foreground, zorder=3)
        set_equal_aspect_if_comparable(ax)
        replace_ticks_with_frame(ax)

        # A projection has no Voronoi diagram: rows at the same position can have different nearest centers.
        self._voronoi_image: AxesImage | None = None
        if data.X.shape[1] == 2:
            xlim = ax.get_xlim()
            ylim = ax.get_ylim()
            x, y = np.meshgrid(
                np.linspace(*xlim, _VORONOI_RESOLUTION), np.linspace(*ylim, _VORONOI_RESOLUTION)
            )
            self._grid_points = np.column_stack([x.ravel(), y.ravel()]).astype(center_history.dtype)
            self._voronoi_image = ax.imshow(
                [[_UNASSIGNED_COLOR]],
                extent=(*xlim, *ylim),
                origin="lower",
                aspect=ax.get_aspect(),
                alpha=0.14,
            )

    def draw_frame(self, frame: int) -> list[Artist]:
        """Update the artists. The returned list is empty, because blitting is off."""
        n_updates = frame // 2
        assignment_step = max((frame - 1) // 2, 0)
        self._centers.set_offsets(self._projected_centers[n_updates])
        self._trajectories.set_segments(list(self._projected_centers[: n_updates + 1].swapaxes(0, 1)))
        if frame == 0:
            self._points.set(facecolor=_UNASSIGNED_COLOR)
            caption = " "  # Reserves the caption's space in the layout.
        else:
            self._points.set(facecolor=self._colors[self._assign_points(self._sample, assignment_step)])
            caption = f"inertia {format_number(self._inertias[assignment_step])}"
        if self._voronoi_image is not None:
            labels = self._assign_points(self._grid_points, assignment_step).reshape(_VORONOI_RESOLUTION, -1)
            self._voronoi_image.set(data=(255 * self._colors).astype(np.uint8)[labels], visible=frame > 0)
        set_labels(self._ax, xlabel=caption, title=self._format_title(frame))
        return []

    def _assign_points(self, points: FloatArray, step: int) -> IntArray:
        return assign_labels(ArrayMatrix(points), self._center_history[step])

    def _format_title(self, frame: int) -> str:
        if frame == 0:
            return f"Start from {pluralize(len(self._colors), 'center')}"
        if frame == self.last_frame:
            status = "Converged" if self._converged else "Stopped"
            return f"{status} after {pluralize(frame // 2, 'iteration')}"
        step = "rows join their nearest center" if frame % 2 else "centers move to their rows' mean"
        return f"Iteration {(frame + 1) // 2}: {step}"


class _NotebookAnimation(FuncAnimation):
    """An animation that a notebook plays regardless of rcParams["animation.html"]."""

    def __init__(self, figure: Figure, scene: _KMeansScene, owns_figure: bool) -> None:
        frames = list(range(scene.last_frame)) + [scene.last_frame] * _N_FINAL_FRAMES
        super().__init__(figure, scene.draw_frame, frames, interval=_FRAME_INTERVAL_MS)
        self._owned_figure = figure if owns_figure else None

    def _repr_html_(self) -> str:
        html = self.to_jshtml()
        if self._owned_figure is not None:
            import matplotlib.pyplot as plt

            plt.close(self._owned_figure)  # Otherwise the notebook also displays the static figure.
        return html
