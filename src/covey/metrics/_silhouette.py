"""Silhouette coefficients."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import check_random_state, column_or_1d

from covey._algorithms.distances import COSINE, HAVERSINE, MAX_MAGNITUDE, METRICS, SQEUCLIDEAN, normalize_rows
from covey._algorithms.silhouette import compute_silhouette_samples
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import Array, FloatArray, get_float_dtype
from covey._utils.call_report import mark_fallback
from covey._utils.exceptions import InputError
from covey._utils.finite import raise_non_finite
from covey._utils.parameters import check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.validation import validate_matrix

# Float32 input is computed in float64 unless its largest magnitude is in this range, where squares are safe.
_MIN_FLOAT32_MAGNITUDE = 1e-10
_MAX_FLOAT32_MAGNITUDE = 1e15


@drop_in
def silhouette_samples(
    X: Any, labels: ArrayLike, *, metric: Any = "euclidean", n_jobs: int | None = None, **kwds: Any
) -> FloatArray:
    """Return the silhouette coefficient of each row, from -1 to 1.

    With a the row's mean distance to the rest of its cluster and b that to the nearest other cluster, this
    is (b - a) / max(a, b), or 0 for a singleton cluster (Rousseeuw, 1987). It is exact, in time quadratic
    and memory linear in rows.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    labels : array of shape (n_samples,)
        From 2 to n_samples - 1 distinct values. -1 is a cluster like any other.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan" and "cosine" are accelerated. Others are delegated to
        scikit-learn.
    n_jobs : int or None, default=None
        As in `covey.cluster.KMeans`.
    **kwds
        Keyword arguments for the metric. With any, the call is delegated to scikit-learn.

    Returns
    -------
    ndarray of shape (n_samples,)

    Examples
    --------
    >>> from covey.metrics import silhouette_samples
    >>> silhouette_samples([[0], [1], [10]], [0, 0, 1]).round(3)
    array([0.9  , 0.889, 0.   ])
    """
    resolved_metric = METRICS.get(metric) if isinstance(metric, str) else None
    if resolved_metric is None or resolved_metric is HAVERSINE or kwds or issparse(X):
        return _compute_with_sklearn(X, labels, metric=metric, n_jobs=n_jobs, **kwds)
    X = validate_matrix(None, X)
    if resolved_metric is COSINE and not X.any(axis=1).all():  # A row of zeros cannot be normalized.
        return _compute_with_sklearn(X, labels, metric=metric, n_jobs=n_jobs)
    values, codes = np.unique(_validate_labels(labels, len(X)), return_inverse=True)
    if not 1 < len(values) < len(X):
        raise InputError(
            f"Number of labels is {len(values)}. Valid values are 2 to n_samples - 1 (inclusive)."
        )
    dtype = get_float_dtype(X.dtype)
    magnitude = max(abs(float(X.max())), abs(float(X.min())))
    if not magnitude < MAX_MAGNITUDE:
        raise_non_finite(X)
    fits_float32 = _MIN_FLOAT32_MAGNITUDE < magnitude < _MAX_FLOAT32_MAGNITUDE
    points = X.astype(dtype if fits_float32 else np.float64, copy=False)
    if magnitude < _MIN_FLOAT32_MAGNITUDE:  # Scores are invariant to scale, and a power of two is exact.
        points = np.ldexp(points, -np.frexp(magnitude)[1])
    if resolved_metric is COSINE:
        # This gives twice the cosine distance, and the factor cancels in the ratio.
        points = normalize_rows(points)
        resolved_metric = SQEUCLIDEAN
    with limit_threads(n_jobs):
        scores = compute_silhouette_samples(points, codes, resolved_metric)
    return scores.astype(dtype, copy=False)


@drop_in
def silhouette_score(
    X: Any,
    labels: ArrayLike,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: int | np.random.RandomState | None = None,
    **kwds: Any,
) -> float:
    """Return the mean silhouette coefficient, from -1 to 1.

    Parameters
    ----------
    X, labels, metric, **kwds
        As in `silhouette_samples`.
    sample_size : int or None, default=None
        Score a random subset of this many rows. None uses all rows.
    random_state : int, RandomState or None, default=None
        Seeds the choice of that subset.

    Returns
    -------
    float

    Examples
    --------
    >>> from covey.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], ["a", "a", "b", "b"]), 4)
    0.8997
    """
    if sample_size is not None:
        check_number("sample_size", sample_size, 1, integer=True)
        X = X.tocsr() if issparse(X) else validate_matrix(None, X)
        indices = check_random_state(random_state).permutation(X.shape[0])[:sample_size]
        labels = _validate_labels(labels, X.shape[0])[indices]
        X = X[indices][:, indices] if metric == "precomputed" else X[indices]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean(dtype=np.float64))


def _compute_with_sklearn(X: Any, labels: ArrayLike, **kwargs: Any) -> FloatArray:
    from sklearn import metrics

    mark_fallback()
    return metrics.silhouette_samples(X, labels, **kwargs)


def _validate_labels(labels: ArrayLike, n_rows: int) -> Array:
    array = labels if type(labels) is np.ndarray and labels.ndim == 1 else column_or_1d(labels, warn=True)
    if len(array) != n_rows:
        raise InputError(f"X and labels have inconsistent numbers of samples: {n_rows} and {len(array)}.")
    if (array != array).any():
        raise InputError("labels contains NaN; give every row a label.")
    return array
