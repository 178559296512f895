"""Scatter plots of rows, colored by cluster."""

from numbers import Integral
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from covey._utils.arrays import Array, FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey.plot._annotations import annotate_rows, select_farthest_points
from covey.plot._axes import FigureSize, apply_layout, ensure_axes, ensure_axes_grid, set_labels
from covey.plot._data import PlotData, format_component_labels, validate_plot_data
from covey.plot._labels import COLOR_TABLE, add_legend
from covey.plot._points import draw_centers, draw_points, set_equal_aspect_if_comparable
from covey.plot._tables import Columns, get_column, get_fitted_columns, list_feature_columns

# Drawing time is quadratic in each of these, and a larger plot is not legible.
_MAX_PAIR_PLOT_COLUMNS = 10
_MAX_ANNOTATED_ROWS = 200


def scatter(
    X: Any,
    labels: Any = None,
    *,
    centers: Any = None,
    reference: Any = None,
    columns: Columns = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot rows in the colors of their clusters, with noise in gray and centers as crosses.

    Every row without a missing value is drawn. More than 10,000 rows are aggregated into pixels.

    Parameters
    ----------
    X : array, pandas or polars frame, or path
        Of a table, only the numeric columns are used. More than two columns are projected on their first
        two principal components; a table is standardized first, without its identifiers and codes. An array
        is drawn with an equal aspect ratio, unless its two ranges differ by a factor of 4 or more.
    labels : array of shape (n_rows,), str, fitted estimator, or result of `find_clusters`, optional
        Integers or strings, or the name of a column of X. Negative and missing labels are noise.
    centers : array of shape (n_clusters, n_columns), optional
        By default the estimator's `cluster_centers_`.
    reference : same types as `labels`, optional
        Another labeling of the same rows. Each cluster takes the color of its best match in `reference`.
    columns : list of str or int, optional
        The columns to plot, by name or position.
    legend : bool, default True
        Whether to add a legend. There is none for a single color or for more than 12 clusters.
    ax : Axes, optional
        The axes to draw on. By default, a new figure is created.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from covey import cluster, plot
    >>> X, y = make_blobs(500, random_state=0)
    >>> ax = plot.scatter(X, cluster.KMeans(3, random_state=0).fit(X), reference=y)
    """
    data = _select_and_project(validate_plot_data(X, labels, centers, reference), columns, labels)
    owns_figure = ax is None
    ax = _draw_scatter(ax, data, legend, (6.4, 4.8))
    if data.table is None and not _is_jittered(data):
        if owns_figure:
            apply_layout(ax)
        set_equal_aspect_if_comparable(ax)
    return ax


def projection(
    X: Any,
    labels: Any = None,
    *,
    names: Any = None,
    named: Any = 20,
    columns: Columns = None,
    legend: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Plot rows in two dimensions, and annotate some of them with names that do not overlap.

    The names are repositioned whenever the figure is drawn. A name with no free position is hidden.

    Parameters
    ----------
    X : result of `find_components`, or as in `scatter`
        A result supplies its `scores` and `names`. `columns` then indexes its components; by default (0, 1).
    names : array of shape (n_rows,) or str, optional
        Each row's name, or the column of X that contains the names.
    named : int or list, default 20
        The number of outermost rows to annotate, or a list of row names or positions in order of decreasing
        priority. At most 200.
    labels, columns, legend, ax
        As in `scatter`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covey import plot
    >>> ax = plot.projection([[0, 0], [3, 1], [1, 2]], names=["Oslo", "Lima", "Pune"], named=["Lima"])
    """
    if hasattr(X, "scores") and hasattr(X, "component_names"):
        column_names = X.component_names
        if hasattr(X, "explained_variance_ratio"):
            column_names = format_component_labels(X.explained_variance_ratio)
        data = validate_plot_data(X.scores, labels)._replace(column_names=column_names)
        columns = columns or range(min(X.n_components, 2))
        if names is None:
            names = X.names
    else:
        data = validate_plot_data(X, labels)
    data = _select_and_project(data, columns, labels)
    if names is None:
        return _draw_scatter(ax, data, legend, (8, 5.6))

    names = np.asarray(get_column(data.table, names) if isinstance(names, str) else names, dtype=object)
    if names.shape != (len(data.X),):
        raise InputError(
            f"names must have one entry for each of {len(data.X):,} rows, not shape {names.shape}."
        )
    rows = _select_annotated_rows(named, names, data.X)
    ax = _draw_scatter(ax, data, legend, (9, 6.2))
    ax.margins(0.08)
    annotate_rows(ax, data.X, rows, names[rows].tolist())
    return ax


def _select_and_project(data: PlotData, columns: Columns, labels: Any) -> PlotData:
    """Project `columns`. By default, exclude a table's identifiers and codes, which would add stripes."""
    is_wide_table = data.table is not None and len(data.column_names) > 2
    if columns is None and is_wide_table and not get_fitted_columns(labels):
        feature_columns = list_feature_columns(data.table)
        columns = [name for name in data.column_names if name in feature_columns] or None
    return data.select_columns(columns).project_to_2d()


def _is_jittered(data: PlotData) -> bool:
    """Return whether projected data came from one column, so that its y coordinate has no meaning."""
    return not data.column_names[1]


def _select_annotated_rows(named: Any, names: Array, xy: FloatArray) -> IntArray:
    if isinstance(named, str):
        named = [named]
    n_named = int(named) if isinstance(named, Integral) else len(named)
    if n_named > _MAX_ANNOTATED_ROWS:
        raise InputError(f"named can select at most {_MAX_ANNOTATED_ROWS} rows, not {n_named:,}.")
    if isinstance(named, Integral):
        return select_farthest_points(xy, n_named)
    unique_rows = dict.fromkeys(_find_row(key, names) for key in named)
    return np.array(list(unique_rows), dtype=np.intp)


def _find_row(key: Any, names: Array) -> int:
    """Return `key` if it is a valid position, and otherwise the first row with that name."""
    if isinstance(key, Integral) and 0 <= int(key) < len(names):
        return int(key)
    matches = np.flatnonzero(names == key)
    if not len(matches):
        raise InputError(f"named contains {key!r}, which is neither a row name nor a row position.")
    return int(matches[0])


def _draw_scatter(ax: Axes | None, data: PlotData, legend: bool, figsize: FigureSize) -> Axes:
    owns_figure = ax is None
    ax = ensure_axes(ax, figsize)
    draw_points(ax, data.X, data.labeling.row_color_indices)
    draw_centers(ax, data.centers)
    set_labels(ax, *data.column_names)
    if _is_jittered(data):
        ax.set_yticks([])
    if legend:
        add_legend(ax, data.labeling, outside=owns_figure)
    return ax


def pair_plot(
    X: Any,
    labels: Any = None,
    *,
    centers: Any = None,
    reference: Any = None,
    columns: Columns = None,
    ax: Any = None,
) -> Array:
    """Plot a scatter matrix of up to 10 columns, with each column's histograms on the diagonal.

    Parameters
    ----------
    X, labels, centers, reference, columns
        As in `scatter`.
    ax : array of Axes of shape (n_columns, n_columns), optional
        By default, a new figure is created.

    Returns
    -------
    ndarray of Axes of shape (n_columns, n_columns)
        The axes above the diagonal are hidden.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from covey import plot
    >>> plot.pair_plot(*load_iris(return_X_y=True)).shape
    (4, 4)
    """
    data = validate_plot_data(X, labels, centers, reference).select_columns(columns)
    n_columns = len(data.column_names)
    if n_columns > _MAX_PAIR_PLOT_COLUMNS:
        raise InputError(
            f"pair_plot shows at most {_MAX_PAIR_PLOT_COLUMNS} columns, but X has {n_columns:,}; "
            "select fewer with `columns`."
        )
    color_indices = data.labeling.row_color_indices
    panel_inches = np.clip(8 / n_columns, 1.5, 3)
    grid = ensure_axes_grid(ax, (n_columns, n_columns), (panel_inches, panel_inches))
    for (row, column), panel in np.ndenumerate(grid):
        if column > row:
            panel.set_axis_off()
            continue
        if column == row:
            _draw_histograms(panel, data.X[:, column], color_indices)
        else:
            draw_points(panel, data.X[:, [column, row]], color_indices)
            draw_centers(panel, None if data.centers is None else data.centers[:, [column, row]])
            panel.locator_params("y", nbins=4)
        panel.locator_params("x", nbins=4)
        is_bottom_row = row == n_columns - 1
        panel.tick_params(labelsize="small", labelbottom=is_bottom_row, labelleft=column == 0)
        if is_bottom_row:
            set_labels(panel, xlabel=data.column_names[column])
        if column == 0 and row > 0:
            set_labels(panel, ylabel=data.column_names[row])
    add_legend(grid[0, -1], data.labeling, loc="upper right")
    return grid


def _draw_histograms(ax: Axes, values: FloatArray, color_indices: IntArray) -> None:
    """Draw one histogram per color, with shared bins."""
    is_finite = np.isfinite(values)
    n_bins = int(np.clip(len(values) ** 0.5 * 1.5, 10, 60))  # A multiple of the square-root rule.
    edges = np.histogram_bin_edges(values[is_finite].astype(float), n_bins)
    for color_index in np.flatnonzero(np.bincount(color_indices + 1)) - 1:
        members = values[is_finite & (color_indices == color_index)]
        counts, _ = np.histogram(members, n_bins, (edges[0], edges[-1]))
        color = COLOR_TABLE[color_index]
        ax.stairs(counts, edges, fill=True, facecolor=(color, 0.35), edgecolor=color, linewidth=1)
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)
