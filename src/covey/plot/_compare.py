"""A grid that compares methods across data sets."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score

from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_number, format_percent, pluralize
from covey.plot._axes import MUTED_COLOR, ensure_axes_grid, replace_ticks_with_frame, set_labels
from covey.plot._data import PlotData, as_matrix, validate_plot_data
from covey.plot._labels import Labeling, encode_labels
from covey.plot._points import draw_centers, draw_points, set_equal_aspect_if_comparable
from covey.plot._scores import Scorer, get_scorer
from covey.plot._tables import to_frame


class _MethodResult(NamedTuple):
    data: PlotData
    caption: str | None = None  # None unless the method is a clustering.


def compare(
    datasets: Mapping[str, Any], methods: Mapping[str, Any], *, score: Any = None, ax: Any = None
) -> Array:
    """Run each method on each data set, and plot the results with one row per data set.

    Within a row, cluster colors are matched to the true labels, or else to the first clustering.

    Parameters
    ----------
    datasets : dict
        Maps a title to X, or to a tuple of X and its true labels, as in `scatter`.
    methods : dict
        Maps a title to one of the following. Estimators are cloned before they are fitted.

        - A clusterer, or a pipeline that ends in one: plots its labels on the original data.
        - A function from X to labels: the same.
        - A transformer, such as a scaler: plots the transformed data, colored by the true labels.
        - None: plots the original data, colored by the true labels.
    score : {"silhouette", "density", "inertia"} or function of (X, labels), optional
        The score in each clustering's caption. By default, the adjusted Rand index (ARI) if there are true
        labels.
    ax : array of Axes of shape (len(datasets), len(methods)), optional
        By default, a new figure is created.

    Returns
    -------
    ndarray of Axes of shape (len(datasets), len(methods))

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from covey import cluster, plot
    >>> moons = make_moons(300, noise=0.05, random_state=0)
    >>> plot.compare({"Moons": moons}, {"k-means": cluster.KMeans(2), "DBSCAN": cluster.DBSCAN(0.2)}).shape
    (1, 2)
    """
    for parameter, value in (("datasets", datasets), ("methods", methods)):
        if not (isinstance(value, Mapping) and value):
            raise InputError(
                f"{parameter} must be a dict from titles to {parameter}, with at least one entry."
            )
    scorer = None if score is None else get_scorer(score)
    results = [_run_methods(dataset, methods, scorer) for dataset in datasets.values()]

    grid = ensure_axes_grid(ax, (len(datasets), len(methods)), (2.1, 2.35))
    for title, row_results, panels in zip(datasets, results, grid, strict=True):
        set_labels(panels[0], ylabel=title, fontsize="large")
        for result, panel in zip(row_results, panels, strict=True):
            _draw_result(panel, result)
    for title, panel in zip(methods, grid[0], strict=True):
        set_labels(panel, title=title)
    return grid


def _run_methods(dataset: Any, methods: Mapping[str, Any], scorer: Scorer | None) -> list[_MethodResult]:
    """Return each method's result on one data set, projected to two dimensions."""
    X, labels = dataset if isinstance(dataset, tuple) else (dataset, None)
    data = validate_plot_data(X, labels)
    X = data.X if data.table is None else to_frame(data.X, data.column_names, like=X)
    true_labeling = None if labels is None else data.labeling
    color_reference = true_labeling
    results = []
    for title, method in methods.items():
        if method is None:
            results.append(_MethodResult(data))
        elif hasattr(method, "fit_predict") or callable(method):
            model = clone(method) if hasattr(method, "fit_predict") else None
            labeling = encode_labels(method(X) if model is None else model.fit_predict(X), len(X), title)
            if color_reference is None:
                color_reference = labeling
            clustered = data._replace(
                labeling=labeling.match_colors(color_reference),
                centers=getattr(model, "cluster_centers_", None),
            )
            results.append(_MethodResult(clustered, _format_caption(clustered, true_labeling, scorer)))
        elif hasattr(method, "fit_transform"):
            transformed = as_matrix(clone(method).fit_transform(X), title)
            results.append(_MethodResult(validate_plot_data(transformed)._replace(labeling=data.labeling)))
        else:
            raise InputError(
                f"methods[{title!r}] must be a clusterer, a transformer, a function or None, not {method!r}."
            )
    return [result._replace(data=result.data.project_to_2d()) for result in results]


def _format_caption(data: PlotData, true_labeling: Labeling | None, scorer: Scorer | None) -> str:
    codes = data.labeling.codes
    caption = pluralize(len(data.labeling.names), "cluster")
    separator = ", "
    if noise_fraction := (codes < 0).mean():
        caption += f", {format_percent(noise_fraction)} noise"
        separator = "\n"
    if scorer is not None:
        caption += f"{separator}{scorer.name} {format_number(scorer.compute(data.X, codes), 2)}"
    elif true_labeling is not None:
        caption += f"{separator}ARI {adjusted_rand_score(true_labeling.codes, codes):z.2f}"
    return caption


def _draw_result(ax: Axes, result: _MethodResult) -> None:
    draw_points(ax, result.data.X, result.data.labeling.row_color_indices)
    draw_centers(ax, result.data.centers)
    set_equal_aspect_if_comparable(ax, box_aspect=1)
    ax.set_box_aspect(1)
    if result.caption is None:
        ax.tick_params(labelsize="x-small", labelcolor=MUTED_COLOR)
    else:
        replace_ticks_with_frame(ax)
        set_labels(ax, xlabel=result.caption, fontsize="small", color=MUTED_COLOR)
