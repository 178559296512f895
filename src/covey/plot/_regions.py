"""Plots the decision regions of a model with two features."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.exceptions import DriftWarning, InputError
from covey._utils.parameters import check_number
from covey.plot._axes import ensure_axes, get_foreground_color, set_labels
from covey.plot._data import PlotData, validate_plot_data
from covey.plot._labels import add_legend, encode_labels
from covey.plot._points import compute_bounds, draw_points, set_equal_aspect_if_comparable
from covey.plot._tables import get_column, get_fitted_columns, to_frame

# These two bound the time: each class costs a filter and two contour passes over resolution² cells.
_MAX_CLASSES = 300
_MAX_RESOLUTION = 2000
_MARGIN_FRACTION = 0.06  # Of the data range, on each side.
_SMOOTHING_SIGMA = 0.9  # In grid cells. Removes the staircase pattern from the boundaries.


def decision_regions(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    background: Any = None,
    extent: Sequence[float] | None = None,
    resolution: int = 300,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Color the plane by the predictions of a model with two features, and plot rows on top.

    Parameters
    ----------
    model : object with a `predict` method
        A fitted classifier, pipeline or clusterer, or a result of `find_features`.
    X : array, frame or path with two numeric columns, optional
        The rows to plot.
    y : array of shape (n_rows,) or str, optional
        The true classes, or the name of their column in X. By default, rows are colored by prediction.
    background : path, Pillow image or array, optional
        An image to draw under the regions, such as a map. It fills `extent`.
    extent : (left, right, bottom, top), optional
        The limits of the plot; by default, the bounds of X. If top < bottom, the y axis is inverted.
    resolution : int, default 300
        The number of grid points along each axis at which to predict.
    legend, ax
        As in `scatter`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from covey import plot
    >>> X, y = make_moons(200, noise=0.2, random_state=0)
    >>> ax = plot.decision_regions(KNeighborsClassifier().fit(X, y), X, y)
    """
    check_number("resolution", resolution, 2, _MAX_RESOLUTION, integer=True)
    if not hasattr(model, "predict"):
        raise InputError(f"model must have a predict method, but {type(model).__name__} has none.")
    if extent is None and (X is None or background is not None):
        raise InputError("Without X, or with a background, pass extent=(left, right, bottom, top).")
    feature_names = get_fitted_columns(model)
    n_features = len(feature_names) or getattr(model, "n_features_in_", 2)
    if n_features != 2:
        raise InputError(f"model must be fitted to 2 features, not {n_features}.")
    data = None if X is None else _select_features(validate_plot_data(X, y), feature_names)
    if extent is None and data is not None:
        extent = _compute_extent(data.X)
    extent = _validate_extent(extent)

    def predict_classes(points: FloatArray) -> Array:
        model_input = to_frame(points, feature_names, like=X) if feature_names else points
        with warnings.catch_warnings(action="ignore", category=DriftWarning):  # A grid is unlike any data.
            return np.asarray(model.predict(model_input))

    grid_x = np.linspace(*extent[:2], resolution)
    grid_y = np.linspace(*extent[2:], resolution)
    grid_points = np.column_stack([values.ravel() for values in np.meshgrid(grid_x, grid_y)])
    classes = predict_classes(grid_points.astype(float if data is None else data.X.dtype))
    if data is not None:
        if y is None:
            row_classes = predict_classes(np.nan_to_num(data.X, posinf=0, neginf=0))
        else:
            row_classes = np.asarray(get_column(data.table, y) if isinstance(y, str) else y)
        # Encode the grid and the rows together, so that a class has the same color in both.
        classes = np.concatenate([classes, row_classes])
    labeling = encode_labels(
        _escape_negative_classes(model, classes), len(classes), "The model's predictions"
    )
    if len(labeling.names) > _MAX_CLASSES:
        raise InputError(
            f"model predicts {len(labeling.names):,} classes; at most {_MAX_CLASSES} can be drawn."
        )

    owns_figure = ax is None
    ax = ensure_axes(ax, (6.4, 4.8))
    if background is not None:
        from covey._io.images.reader import read_image

        ax.imshow(read_image(background).convert("RGBA"), extent=extent)
    grid_codes = labeling.codes[: len(grid_points)].reshape(resolution, resolution)
    _draw_regions(ax, grid_x, grid_y, grid_codes, labeling.colors)
    if data is not None:
        draw_points(ax, data.X, labeling.row_color_indices[len(grid_points) :])
    if data is None or data.table is None:
        set_equal_aspect_if_comparable(ax)
    ax.set(xlim=extent[:2], ylim=extent[2:])
    default_labels = ["x0", "x1"] if data is None else data.column_names
    set_labels(ax, *(feature_names or default_labels))
    if legend:
        add_legend(ax, labeling, outside=owns_figure)
    return ax


def _select_features(data: PlotData, feature_names: list[str]) -> PlotData:
    """Select a table's columns by the model's feature names, if any, and check that there are two."""
    if feature_names and data.table is not None:
        data = data.select_columns(feature_names)
    if len(data.column_names) != 2:
        raise InputError(f"X must have 2 numeric columns, not {len(data.column_names)}.")
    return data


def _validate_extent(extent: Any) -> tuple[float, float, float, float]:
    limits = np.asarray(extent, dtype=float)
    if limits.shape != (4,) or not np.isfinite(limits).all() or (limits[::2] == limits[1::2]).any():
        raise InputError(
            f"extent must be finite (left, right, bottom, top) with nonzero area, not {extent!r}."
        )
    return limits[0], limits[1], limits[2], limits[3]


def _compute_extent(xy: FloatArray) -> list[float]:
    """Return the (left, right, bottom, top) bounds of the finite points, with a margin."""
    low, high = compute_bounds(xy[np.isfinite(xy).all(axis=1)])
    margin = np.where(high > low, _MARGIN_FRACTION * (high - low), 1)
    return np.column_stack([low - margin, high + margin]).ravel().tolist()


def _escape_negative_classes(model: Any, classes: Array) -> Array:
    """Convert `classes` to strings if the classifier has a negative class, which would be drawn as noise."""
    model_classes = np.asarray(getattr(model, "classes_", getattr(model, "classes", ())))
    if model_classes.dtype.kind in "if" and (model_classes < 0).any():
        return classes.astype(model_classes.dtype).astype(str)
    return classes


def _draw_regions(ax: Axes, x: FloatArray, y: FloatArray, codes: IntArray, colors: list[str]) -> None:
    """Fill and outline the 0.5 level set of each class's smoothed indicator function."""
    from scipy.ndimage import gaussian_filter

    for code in np.unique(codes[codes >= 0]):
        indicator = gaussian_filter((codes == code).astype(float), _SMOOTHING_SIGMA)
        if indicator.max() > 0.5:
            ax.contourf(
                x, y, indicator, [0.5, 2], colors=[colors[code]], alpha=0.22, antialiased=True, zorder=0.5
            )
        if indicator.max() > 0.5 > indicator.min():
            ax.contour(x, y, indicator, [0.5], colors=[get_foreground_color()], linewidths=0.6, zorder=1.5)
