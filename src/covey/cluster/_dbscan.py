"""The DBSCAN estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from covey._algorithms.density.dbscan import BorderPredictor, BorderRule, choose_eps, run_dbscan
from covey._algorithms.distances import Metric
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._algorithms.neighbors.ordering import gather_rows
from covey._algorithms.neighbors.queries import make_self_queries
from covey._algorithms.neighbors.search import compute_kth_distances
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import limit_threads
from covey._backend.validation import validate_block_matrix
from covey._utils.arrays import Array, IntArray, is_dask
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import delegate_to_sklearn, make_sklearn_estimator
from covey._utils.validation import validate_matrix, validate_sample_weight
from covey.cluster._density import resolve_tree_metric, validate_tree_input


@dataclass(eq=False)
class _PredictionState:
    """What `predict` needs. Most fits never predict, so the first call builds `predictor`."""

    metric: Metric
    core_labels: IntArray
    border: BorderRule
    predictor: BorderPredictor | None = None


@drop_in
class DBSCAN(ClusterMixin, BaseEstimator):
    """Density-based clustering with a fixed radius, for clusters of any shape and noise.

    A row with `min_samples` rows within `eps` is a core row. Core rows within `eps` of each other share a
    cluster, other rows within `eps` of one are border rows, and the rest are noise (Ester, Kriegel, Sander
    and Xu, 1996). Labels and core rows match scikit-learn's, but memory is linear in the rows for any
    `eps`. Time is near O(n log n) for a few columns, and at worst O(n² d).

    Parameters
    ----------
    eps : float or "auto", default=0.5
        The radius of a neighborhood, inclusive. "auto" takes the knee of `k_distances_`.
    min_samples : int, default=5
        The number, or total weight, of rows in the neighborhood of a core row, including itself.
    metric : str or callable, default="euclidean"
        "euclidean", "manhattan", "cosine" and "haversine" (latitude and longitude, in radians) are
        accelerated. Other metrics, `metric_params` and sparse X are delegated to scikit-learn, and support
        neither ``eps="auto"`` nor ``border="nearest"``.
    metric_params : dict or None, default=None
        Keyword arguments for the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        Used only by fits that are delegated to scikit-learn.
    leaf_size : int, default=30
        Used only by fits that are delegated to scikit-learn.
    p : float or None, default=None
        The power of the "minkowski" metric. None is 2.
    n_jobs : int or None, default=None
        Threads to use. None is every core, or ``OMP_NUM_THREADS``. The result does not depend on it.
    border : {"first", "nearest"}, default="first"
        The label of a border row of two clusters: the lower one, as in scikit-learn, or that of its
        nearest core row, which makes the partition independent of row order.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Noise is -1.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
    components_ : ndarray of shape (n_core_samples, n_features)
        The core rows.
    eps_ : float
        The radius used.
    k_distances_ : ndarray of shape (n_samples,)
        Only with ``eps="auto"``: the rows' distances to their `min_samples`-th nearest row, sorted.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only where X has column names.

    Examples
    --------
    >>> from covey.cluster import DBSCAN
    >>> model = DBSCAN(eps=1, min_samples=2).fit([[0], [1], [10], [11], [50]])
    >>> model.labels_.tolist(), model.predict([[11.5], [30]]).tolist()
    ([0, 0, 1, 1, -1], [1, -1])
    """

    def __init__(
        self,
        eps: float | str = 0.5,
        *,
        min_samples: int = 5,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
        border: BorderRule = "first",
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.n_jobs = n_jobs
        self.border = border

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Cluster the rows of X. A row's weight, which may be negative, counts toward `min_samples`."""
        self._check_parameters(sample_weight)
        self.__dict__.pop("k_distances_", None)  # From an earlier fit.
        if is_dask(X):
            return self._fit_on_dask(X, sample_weight)
        tree_input = validate_tree_input(self, X, self.p)
        if tree_input is None:
            return self._fit_with_sklearn(X, sample_weight)
        metric, matrix = tree_input
        matrix = np.ascontiguousarray(matrix)
        weights = validate_sample_weight(sample_weight, len(matrix), allow_negative=True)
        with limit_threads(self.n_jobs), single_threaded_blas:
            tree = build_kdtree(metric.embed_checked_rows(matrix), metric.manhattan)
            queries = make_self_queries(tree)
            if isinstance(self.eps, str):
                distances = compute_kth_distances(tree, queries, min(self.min_samples, len(matrix)))
                self.k_distances_ = metric.from_embedded_distances(np.sort(distances))
                self.eps_ = choose_eps(self.k_distances_)
            else:
                self.eps_ = float(self.eps)
            self.labels_, self.core_sample_indices_ = run_dbscan(
                tree, queries, metric.to_embedded_distance(self.eps_), self.min_samples, weights, self.border
            )
            del tree, queries  # Free their memory before the core rows are copied.
            self.components_ = gather_rows(matrix, self.core_sample_indices_)
            core_labels = gather_rows(self.labels_, self.core_sample_indices_)
        self._state: _PredictionState | None = _PredictionState(metric, core_labels, self.border)
        return self

    def fit_predict(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> IntArray:
        """Cluster the rows of X, and return `labels_`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    @available_if(lambda self: self.metric != "precomputed")
    def predict(self, X: ArrayLike) -> IntArray:
        """Label new rows as border rows: by a core row within `eps_`, or -1. The clusters do not change."""
        check_is_fitted(self, "labels_")
        if is_dask(self.labels_):
            raise InputError(
                "After a fit on Dask, predict would gather the core rows; fit in memory instead."
            )
        if self._state is None:
            return self._predict_with_sklearn(X)
        state = self._state
        metric = state.metric
        matrix = validate_matrix(self, X, reset=False)
        with limit_threads(self.n_jobs), single_threaded_blas:
            if state.predictor is None:
                core_points = metric.embed_rows(self.components_)
                eps = metric.to_embedded_distance(self.eps_)
                state.predictor = BorderPredictor(
                    core_points, state.core_labels, metric.manhattan, eps, state.border
                )
            labels = state.predictor.predict(metric.embed_checked_rows(matrix))
        labels[metric.find_undefined_rows(matrix)] = -1
        return labels

    def _check_parameters(self, sample_weight: ArrayLike | None) -> None:
        if self.eps != "auto":
            check_number("eps", self.eps, 0, np.finfo(float).max, exclusive_low=True)
        elif sample_weight is not None:
            raise InputError("eps='auto' does not support sample_weight; pass a number for eps.")
        check_number("min_samples", self.min_samples, 1, integer=True)
        check_choice("border", self.border, get_args(BorderRule))
        if self.p is not None:
            check_number("p", self.p, 0)

    def _fit_on_dask(self, X: Any, sample_weight: ArrayLike | None) -> Self:
        import dask.array as da

        from covey._algorithms.density.distributed import run_distributed_dbscan

        metric = resolve_tree_metric(self, self.p)
        if metric is None or self.eps == "auto":
            raise InputError(
                "On Dask, DBSCAN needs a number for eps (try eps='auto' on a sample), and the Euclidean, "
                "Manhattan, haversine or cosine metric."
            )
        self.eps_ = float(self.eps)
        matrix: Any = validate_block_matrix(self, X, sample_weight).persist()
        eps = metric.to_embedded_distance(self.eps_)
        self.labels_, is_core = run_distributed_dbscan(
            matrix, partial(_embed_chunk, metric), metric.manhattan, eps, self.min_samples, self.border
        )
        self.core_sample_indices_ = da.flatnonzero(is_core)
        self.components_ = matrix.X[is_core]
        self._state = None
        return self

    def _fit_with_sklearn(self, X: ArrayLike, sample_weight: ArrayLike | None) -> Self:
        from sklearn import cluster

        if self.eps == "auto" or self.border != "first":
            raise InputError(
                "eps='auto' and border='nearest' need dense rows, and the Euclidean, Manhattan, haversine or "
                "cosine metric (the last with no row of zeros)."
            )
        delegate_to_sklearn(self, cluster.DBSCAN, "fit", X, sample_weight=sample_weight)
        self.eps_ = float(self.eps)
        self._state = None
        return self

    def _predict_with_sklearn(self, X: ArrayLike) -> IntArray:
        from sklearn.neighbors import NearestNeighbors

        X = validate_data(self, X, accept_sparse="csr", reset=False)
        core_labels = self.labels_[self.core_sample_indices_]
        if not len(core_labels):
            return np.full(np.shape(X)[0], -1)
        index = make_sklearn_estimator(self, NearestNeighbors, radius=self.eps_).fit(self.components_)
        neighborhoods = index.radius_neighbors(X, return_distance=False)
        return np.array([core_labels[indices].min() if len(indices) else -1 for indices in neighborhoods])

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        return tags


def _embed_chunk(metric: Metric, X: Array) -> Array:
    """Embed a Dask chunk, where undefined rows are an error because the fit cannot be delegated."""
    metric.check_rows_defined(X)
    return metric.embed_checked_rows(X)
