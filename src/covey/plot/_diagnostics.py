"""Diagnostic plots, for evaluating a clustering and choosing its parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.base import clone

from covey import cluster, metrics
from covey._algorithms.sampling import select_spaced_indices
from covey._reporting.colors import CLUSTER_COLORS
from covey._utils.arrays import Array, BoolArray, FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_number, format_percent, truncate_text
from covey._utils.parameters import check_number
from covey.plot._axes import (
    LITERAL_TEXT,
    MUTED_COLOR,
    annotate_point,
    ensure_axes,
    ensure_axes_list,
    get_foreground_color,
    replace_ticks_with_frame,
    set_labels,
)
from covey.plot._data import validate_plot_data
from covey.plot._labels import Labeling, encode_labels
from covey.plot._points import draw_points, set_equal_aspect_if_comparable
from covey.plot._scores import MAX_SCORED_ROWS, get_scorer

_MAX_TICK_LABELS = 25  # The names of more clusters would overlap.
_MAX_TICK_LABEL_LENGTH = 24
_MAX_RESTART_ROWS = 5000  # Bounds the time of the len(ks) × n_restarts fits.
# Two runs agree if their centers differ by at most this fraction of the RMS distance from row to center.
_AGREEMENT_TOLERANCE = 0.1
_MAX_CURVE_POINTS = 2000  # More than the width of the axes in pixels.


def silhouette(
    X: Any, labels: Any, *, reference: Any = None, metric: Any = "euclidean", ax: Axes | None = None
) -> Axes:
    """Plot each row's silhouette coefficient, sorted within its cluster, and their mean.

    A row with a negative coefficient is closer to another cluster than to its own. Noise is excluded, and
    at most 10,000 rows are sampled; the axis label reports both.

    Parameters
    ----------
    X, labels, reference, ax
        As in `scatter`.
    metric : str or callable, default "euclidean"
        As in `silhouette_samples`.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from covey import plot
    >>> ax = plot.silhouette([0, 1, 10, 11], [0, 0, 1, 1])
    """
    data = validate_plot_data(X, labels, reference=reference).drop_incomplete_rows()
    sample = data.sample_rows(MAX_SCORED_ROWS)
    is_clustered = sample.labeling.codes >= 0
    labeling = sample.labeling.take_rows(is_clustered)
    cluster_codes, sizes = np.unique(labeling.codes, return_counts=True)
    if len(cluster_codes) < 2:
        raise InputError(f"The silhouette needs labels with at least 2 clusters, not {len(cluster_codes)}.")
    coefficients = metrics.silhouette_samples(sample.X[is_clustered], labeling.codes, metric=metric)

    ax = ensure_axes(ax)
    _draw_silhouette_bands(ax, coefficients, labeling, cluster_codes, sizes)
    ax.set_xlim(min(coefficients.min() - 0.02, 0), 1)
    mean = coefficients.mean()
    ax.axvline(mean, color=get_foreground_color(), linestyle="--", linewidth=1)
    ax.annotate(f"mean {mean:.2f}", (mean, 1), (4, 0), ("data", "axes fraction"), "offset points", va="top")
    ax.margins(y=0.08)

    notes = []
    if noise_fraction := float(np.mean(data.labeling.codes < 0)):
        notes.append(f"{format_percent(noise_fraction)} noise left out")
    if len(sample.X) < len(data.X):
        notes.append("a sample of the rows")
    set_labels(ax, f"silhouette ({'; '.join(notes)})" if notes else "silhouette", "cluster")
    return ax


def _draw_silhouette_bands(
    ax: Axes, coefficients: FloatArray, labeling: Labeling, cluster_codes: IntArray, sizes: IntArray
) -> None:
    """Draw one polygon per cluster, with its coefficients in decreasing order from the top."""
    n_clusters = len(cluster_codes)
    stops = np.cumsum(sizes)
    spacing_fraction = min(0.02, 0.2 / n_clusters)
    starts = stops - sizes + np.arange(n_clusters) * len(coefficients) * spacing_fraction
    bands = np.split(coefficients[np.lexsort((-coefficients, labeling.codes))], stops[:-1])
    polygons = list(map(_compute_band_vertices, bands, starts))
    colors = np.array(labeling.colors)[cluster_codes]
    ax.add_collection(PolyCollection(polygons, facecolors=colors, linewidths=0, snap=False))

    if n_clusters <= _MAX_TICK_LABELS:
        names = [truncate_text(labeling.names[code], _MAX_TICK_LABEL_LENGTH) for code in cluster_codes]
        ax.set_yticks(starts + sizes / 2, names, **LITERAL_TEXT)
    else:
        ax.set_yticks([])
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.yaxis.set_inverted(True)


def _compute_band_vertices(values: FloatArray, y_start: float) -> FloatArray:
    """Return the outline of adjacent horizontal bars of unit height, from x = 0 to each value."""
    x = np.r_[0, values.repeat(2), 0]
    y = y_start + np.arange(len(values) + 1).repeat(2)
    return np.column_stack([x, y])


def score_by_k(
    X: Any,
    ks: Iterable[int] = range(2, 11),
    *,
    score: Any = "silhouette",
    model: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Cluster X for each number of clusters in `ks`, and plot a score against that number.

    Parameters
    ----------
    X, ax
        As in `scatter`.
    ks : iterable of int, default 2 to 10
    score : {"silhouette", "density", "inertia"} or function of (X, labels), default "silhouette"
        The first two are computed on at most 10,000 rows, and their maximum is marked. Inertia decreases
        with k, so look for its elbow.
    model : estimator, optional
        A clusterer with an `n_clusters` parameter. It is cloned. By default ``KMeans(random_state=0)``.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from covey import plot
    >>> ax = plot.score_by_k(make_blobs(300, random_state=0)[0], range(1, 7), score="inertia")
    """
    X = validate_plot_data(X).drop_incomplete_rows().X
    scorer = get_scorer(score)
    ks = _validate_ks(ks)
    if model is None:
        model = cluster.KMeans(random_state=0)
    partitions = (clone(model).set_params(n_clusters=k).fit_predict(X) for k in ks)
    scores = np.array([scorer.compute(X, encode_labels(labels, len(X)).codes) for labels in partitions])

    ax = ensure_axes(ax, (6, 3.8))
    ax.plot(ks, scores, "o-", color=CLUSTER_COLORS[0], markersize=5)
    ax.margins(y=0.12)
    if score == "inertia":
        ax.set_ylim(bottom=0)
    elif isinstance(score, str) and np.isfinite(scores).any():
        best = int(np.nanargmax(scores))
        offset = (7, 5) if best < len(ks) * 0.8 else (-7, 5)  # Keeps the text inside the axes.
        annotate_point(ax, f"k = {ks[best]}", (ks[best], scores[best]), offset)
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True))
    set_labels(ax, "number of clusters, k", scorer.name)
    return ax


def restarts(
    X: Any,
    ks: Iterable[int] = range(1, 7),
    *,
    n_restarts: int = 100,
    init: str = "random",
    random_state: int | None = 0,
    ax: Any = None,
) -> Array:
    """Run Lloyd's algorithm from many initializations for each k, and plot the final centers.

    Runs that agree with the run of lowest inertia are blue, and the others are orange. At a k that suits
    the data, most runs agree. At most 5,000 rows are sampled.

    Parameters
    ----------
    X
        As in `scatter`.
    ks : iterable of int, default 1 to 6
    n_restarts : int, default 100
        The number of runs for each k.
    init : {"random", "k-means++"}, default "random"
    random_state : int or None, default 0
    ax : array of Axes, optional
        By default, a new figure is created.

    Returns
    -------
    ndarray of Axes
        One for each k, in increasing order.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> from covey import plot
    >>> len(plot.restarts(make_blobs(300, random_state=0)[0], [2, 3, 4], n_restarts=20))
    3
    """
    check_number("n_restarts", n_restarts, 1, integer=True)
    data = validate_plot_data(X).drop_incomplete_rows().sample_rows(_MAX_RESTART_ROWS)
    ks = _validate_ks(ks)
    # A RandomState instance, unlike a seed, gives each fit a different initialization.
    model = cluster.KMeans(
        init=init, n_init=1, refine=False, random_state=np.random.RandomState(random_state)
    )
    results = [_run_restarts(model.set_params(n_clusters=k), data.X, n_restarts) for k in ks]

    project = data.fit_projection().transform
    xy = project(data.X)
    panels = ensure_axes_list(ax, len(ks), 3, (3, 3.2))
    for k, (centers, matches_best), panel in zip(ks, results, panels, strict=True):
        draw_points(panel, xy, np.full(len(xy), -1), alpha=0.5)
        for is_selected, color in (
            (~matches_best, (CLUSTER_COLORS[5], 0.5)),
            (matches_best, CLUSTER_COLORS[0]),
        ):
            x, y = project(centers[is_selected].reshape(-1, centers.shape[2])).T
            panel.scatter(x, y, s=42, color=color, edgecolors="white", linewidths=0.5)
        set_equal_aspect_if_comparable(panel, box_aspect=1)
        replace_ticks_with_frame(panel)
        set_labels(panel, title=f"k = {k}")
        caption = f"{matches_best.sum():,} of {n_restarts:,} runs end at the best centers"
        set_labels(panel, xlabel=caption, fontsize="small", color=MUTED_COLOR)
    return panels


def _run_restarts(model: Any, X: FloatArray, n_restarts: int) -> tuple[FloatArray, BoolArray]:
    """Return the centers, of shape (n_restarts, k, n_features), and which runs agree with the best."""
    from scipy.spatial.distance import cdist

    inertias = []
    centers_by_run = []
    for _ in range(n_restarts):
        model.fit(X)
        inertias.append(model.inertia_)
        centers_by_run.append(model.cluster_centers_)
    best_centers = centers_by_run[np.argmin(inertias)]
    tolerance = _AGREEMENT_TOLERANCE * np.sqrt(min(inertias) / len(X))

    matches_best = []
    for centers in centers_by_run:
        dist = cdist(best_centers, centers)
        hausdorff_dist = max(*dist.min(axis=0), *dist.min(axis=1))
        matches_best.append(hausdorff_dist <= tolerance)
    return np.array(centers_by_run), np.array(matches_best)


def _validate_ks(ks: Iterable[int]) -> list[int]:
    values = list(ks) if isinstance(ks, Iterable) else []
    if not values:
        raise InputError(f"ks must be a nonempty iterable of integers, such as range(2, 9), not {ks!r}.")
    for k in values:
        check_number("ks", k, 1, integer=True)
    return sorted(values)


def k_distance(
    X: Any,
    *,
    min_samples: int = 5,
    eps: float | None = None,
    metric: str = "euclidean",
    ax: Axes | None = None,
) -> Axes:
    """Plot the sorted distances to each row's `min_samples`-th nearest neighbor, and DBSCAN's `eps`.

    Rows below the line are core samples. A good `eps` is at the knee of the curve.

    Parameters
    ----------
    X : fitted ``DBSCAN(eps="auto")``, or as in `scatter`
    min_samples, metric
        As in `DBSCAN`. Ignored if X is a fitted estimator.
    eps : float, optional
        The radius to mark. By default the one that ``eps="auto"`` selects.
    ax : Axes, optional
        By default, a new figure is created.

    Returns
    -------
    Axes

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from covey import plot
    >>> ax = plot.k_distance(make_moons(300, noise=0.05, random_state=0)[0], min_samples=8)
    """
    if eps is not None:
        check_number("eps", eps, 0, exclusive_low=True)
    if hasattr(X, "fit"):
        model = X
    else:
        model = cluster.DBSCAN("auto", min_samples=min_samples, metric=metric)
        model.fit(validate_plot_data(X).drop_incomplete_rows().X)
    if not hasattr(model, "k_distances_"):
        raise InputError(
            "Only a DBSCAN fitted with eps='auto' has k_distances_; pass the data and eps instead."
        )
    if eps is None:
        eps = model.eps_
    distances = model.k_distances_
    ranks = select_spaced_indices(len(distances), _MAX_CURVE_POINTS)
    core_fraction = np.searchsorted(distances, eps, "right") / len(distances)

    ax = ensure_axes(ax, (6, 3.8))
    ax.plot((ranks + 1) / len(distances), distances[ranks], color=CLUSTER_COLORS[0], linewidth=2)
    ax.axhline(eps, color=get_foreground_color(), linestyle="--", linewidth=1)
    text = f"eps = {format_number(eps)}: {format_percent(core_fraction)} are core rows"
    annotate_point(ax, text, (core_fraction, eps), (-8 if core_fraction > 0.5 else 8, 6))
    # Limit the y axis, or a single outlier would flatten the knee.
    outlier_threshold = 3 * max(eps, np.quantile(distances, 0.99))
    y_max = max(1.3 * eps, min(distances[-1], outlier_threshold))
    ax.set(xlim=(0, 1.02), ylim=(0, 1.03 * y_max))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    set_labels(ax, "rows, from the densest to the sparsest", f"distance to neighbor {model.min_samples}")
    return ax
