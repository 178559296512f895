"""Plots of principal components."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from covey._algorithms.sampling import select_spaced_indices
from covey._inspection.component_images import (
    IntensityRange,
    compute_component_range,
    normalize_intensity,
    select_component_counts,
)
from covey._reporting.colors import CLUSTER_COLORS
from covey._utils.arrays import Array, FloatArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_percent, pluralize
from covey._utils.parameters import check_number
from covey.plot._axes import (
    FigureSize,
    annotate_point,
    ensure_axes,
    ensure_axes_grid,
    ensure_axes_list,
    set_labels,
)
from covey.plot._data import format_component_labels

_MAX_BARS = 60  # More bars are too narrow to tell apart, so they are drawn as one step curve.
_MAX_PANELS = 200  # Bounds the size of the figure and the time to create its axes.
_N_DEFAULT_IMAGES = 4
_RATIO_TOLERANCE = 1e-9  # Rounding error in a cumulative sum must not add a component.


class _ImageBasis(NamedTuple):
    mean_image: FloatArray
    components: FloatArray  # Shape (n_components, mean_image.size).
    variance_ratio: FloatArray


def explained_variance(model: Any, *, keep: float | None = 0.95, ax: Axes | None = None) -> Axes:
    """Plot each component's explained variance ratio, and their cumulative sum.

    Parameters
    ----------
    model : fitted PCA, or result of `find_components`
    keep : float or None, default 0.95
        Mark the smallest number of components that explain this fraction of the variance, or the last
        component if the fraction is not reached. None marks nothing.
    ax : Axes, optional
        By default, a new figure is created.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from covey import decomposition, plot
    >>> ax = plot.explained_variance(decomposition.PCA().fit(load_digits().data), keep=0.9)
    """
    if keep is not None:
        check_number("keep", keep, 0, 1)
    ratios = _get_fitted_attribute(model, "explained_variance_ratio")
    cumulative_ratios = ratios.cumsum()
    counts = np.arange(1, len(ratios) + 1)

    ax = ensure_axes(ax, (6, 3.8))
    if len(ratios) <= _MAX_BARS:
        ax.bar(counts, ratios, color=CLUSTER_COLORS[4], label="each component")
        line_format = "o-"
    else:
        ax.stairs(
            ratios, np.append(0, counts) + 0.5, fill=True, color=CLUSTER_COLORS[4], label="each component"
        )
        line_format = "-"
    ax.plot(
        counts, cumulative_ratios, line_format, markersize=3.5, color=CLUSTER_COLORS[0], label="running total"
    )
    if keep is not None:
        n_kept = min(int(np.searchsorted(cumulative_ratios, keep - _RATIO_TOLERANCE)) + 1, len(ratios))
        kept_ratio = cumulative_ratios[n_kept - 1]
        verb = "keeps" if n_kept == 1 else "keep"
        offset = (6, -8) if n_kept < 0.75 * len(ratios) else (-6, 7)  # Keeps the text inside the axes.
        text = f"{n_kept:,} {verb} {format_percent(min(kept_ratio, 1))}"
        annotate_point(ax, text, (n_kept, kept_ratio), offset)
    ax.set_ylim(0, 1.08)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(loc="center right" if cumulative_ratios[-1] > 0.7 else "best", edgecolor="none")
    set_labels(ax, "components", "share of the variance")
    return ax


def component_images(
    model: Any, shape: Sequence[int] | None = None, *, n_components: int = 11, ax: Any = None
) -> Array:
    """Plot the mean image and the leading components, with mid-gray for a loading of zero.

    Parameters
    ----------
    model : PCA fitted to flattened images, or result of `find_components` for images
    shape : (height, width) or (height, width, 3), optional
        The image shape. By default that of the result, or square grayscale for a PCA.
    n_components : int, default 11
        The maximum number of components to plot, up to 200.
    ax : array of Axes, optional
        By default, a new figure is created.

    Returns
    -------
    ndarray of Axes
        One for the mean, then one for each component.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from covey import decomposition, plot
    >>> len(plot.component_images(decomposition.PCA(5).fit(load_digits().data), (8, 8)))
    6
    """
    check_number("n_components", n_components, 1, _MAX_PANELS, integer=True)
    mean_image, components, variance_ratio = _get_image_basis(model, shape)
    components = components[:n_components]
    titles = format_component_labels(variance_ratio[:n_components])

    max_columns = max(6, math.isqrt(len(components)))
    panels = ensure_axes_list(ax, len(components) + 1, max_columns, _compute_panel_size(mean_image))
    _draw_image(panels[0], mean_image, _infer_intensity_range(mean_image), "mean")
    for panel, component, title in zip(panels[1:], components, titles, strict=True):
        _draw_image(panel, component.reshape(mean_image.shape), compute_component_range(component), title)
    return panels


def reconstructions(
    model: Any, images: Any = None, *, n_components: int | Iterable[int] | None = None, ax: Any = None
) -> Array:
    """Plot each image beside its reconstructions from increasing numbers of components.

    Parameters
    ----------
    model
        As in `component_images`.
    images : array of shape (n_images, height, width) or (n_images, height, width, 3), optional
        They need not be training images. Required for a PCA; by default, four of a result's `images`.
    n_components : int or list of int, optional
        By default, up to five geometrically spaced counts from 1 to the model's number of components.
    ax : array of Axes of shape (n_images, 1 + len(n_components)), optional
        By default, a new figure is created.

    Returns
    -------
    ndarray of Axes of shape (n_images, 1 + len(n_components))

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from covey import decomposition, plot
    >>> digits = load_digits()
    >>> pca = decomposition.PCA(20).fit(digits.data)
    >>> plot.reconstructions(pca, digits.images[:3], n_components=[5, 20]).shape
    (3, 3)
    """
    if images is None:
        if not hasattr(model, "images"):
            raise InputError("A PCA does not store its images; pass `images` of shape (n, height, width).")
        images = model.images[select_spaced_indices(len(model.images), _N_DEFAULT_IMAGES)]
    images = np.asarray(images)
    mean_image, components, _ = _get_image_basis(model, images.shape[1:] if images.ndim > 2 else None)
    if images.ndim < 2 or math.prod(images.shape[1:]) != mean_image.size:
        raise InputError(f"images has shape {images.shape}; expected {mean_image.size:,} values per image.")
    if n_components is None:
        n_components = select_component_counts(len(components))
    counts = list(n_components) if isinstance(n_components, Iterable) else [n_components]
    for count in counts:
        check_number("n_components", count, 0, len(components), integer=True)
    grid_shape = (len(images), len(counts) + 1)
    if not 0 < (n_panels := math.prod(grid_shape)) <= _MAX_PANELS:
        raise InputError(
            f"images has {pluralize(len(images), 'image')}, which need {n_panels:,} panels; expected 1 to "
            f"{_MAX_PANELS}, so pass a few, such as images[:5]."
        )

    intensity_range = _infer_intensity_range(images)
    images = images.reshape(-1, *mean_image.shape)
    scores = (images - mean_image).reshape(len(images), -1) @ components.T
    columns = [images]
    columns += [
        mean_image + (scores[:, :count] @ components[:count]).reshape(images.shape) for count in counts
    ]
    titles = ["original", *(pluralize(count, "component") for count in counts)]
    grid = ensure_axes_grid(ax, grid_shape, _compute_panel_size(mean_image, has_title=False))
    for (row, column), panel in np.ndenumerate(grid):
        _draw_image(panel, columns[column][row], intensity_range, titles[column] if row == 0 else None)
    return grid


def _get_fitted_attribute(model: Any, name: str) -> FloatArray:
    """Return `name` from a result of `find_components`, or `name` plus an underscore from a fitted PCA."""
    for attribute in (name, name + "_"):
        if hasattr(model, attribute):
            return np.asarray(getattr(model, attribute))
    raise InputError(
        f"model must be a fitted PCA or a result of find_components; this {type(model).__name__} is neither."
    )


def _get_image_basis(model: Any, shape: Sequence[int] | None) -> _ImageBasis:
    components = _get_fitted_attribute(model, "components")
    if not hasattr(model, "mean_image") and not hasattr(model, "mean_"):
        raise InputError("model has the components of a table; pass one that was fitted to images.")
    mean = model.mean_image if hasattr(model, "mean_image") else model.mean_
    side = math.isqrt(mean.size)
    default_shape = mean.shape if mean.ndim > 1 else (side, side)
    shape = tuple(shape or default_shape)
    if math.prod(shape) != mean.size or len(shape) < 2 or shape[2:] not in ((), (1,), (3,)):
        raise InputError(
            f"The model's images have {mean.size:,} values, which does not match the shape {shape}; "
            "use (height, width) or (height, width, 3)."
        )
    return _ImageBasis(
        mean.reshape(shape), components, _get_fitted_attribute(model, "explained_variance_ratio")
    )


def _infer_intensity_range(images: Array) -> IntensityRange:
    """Return the observed range of grayscale images, and the nominal one of RGB, to preserve its colors."""
    low = float(images.min())
    high = float(images.max())
    is_rgb = images.shape[-1] == 3 and low >= 0 and high <= 255
    if not is_rgb:
        return low, high
    return (0, 255) if high > 1 else (0, 1)


def _compute_panel_size(image: Array, has_title: bool = True) -> FigureSize:
    height, width = image.shape[:2]
    panel_width = 1.8 if width > height else 1.4
    margin = 0.4 if has_title else 0.15
    return panel_width, (panel_width - 0.1) * min(height / width, 2) + margin


def _draw_image(ax: Axes, image: Array, intensity_range: IntensityRange, title: str | None) -> None:
    ax.imshow(normalize_intensity(image, intensity_range), cmap="gray", vmin=0, vmax=1)
    ax.set_axis_off()
    set_labels(ax, title=title, fontsize="medium")
