"""The HDBSCAN estimator."""

import copy
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from covey._algorithms.density.centers import compute_centroids, compute_medoids
from covey._algorithms.density.condensed_tree import condense_tree, merge_duplicates, select_clusters
from covey._algorithms.density.dendrogram import Dendrogram, build_dendrogram, cut_dendrogram, orient_edges
from covey._algorithms.density.spanning_tree import PredictionData, build_spanning_tree
from covey._algorithms.distances import COSINE, HAVERSINE, Metric
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._algorithms.sphere import check_latitudes
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import Array, IntArray, as_readonly_contiguous, get_float_dtype
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import SKLEARN_1_9, delegate_to_sklearn
from covey._utils.validation import validate_matrix
from covey.cluster._density import validate_tree_input

_INFINITE_LABEL = -2
_MISSING_LABEL = -3
# The rounding error of two float64 unit vectors, with a margin for the sums in their norms.
_NORMALIZATION_ERROR = 16 * np.finfo(np.float64).eps
_COPY_CHOICES = (True, False, "warn") if SKLEARN_1_9 else (True, False)
_DEFAULT_COPY = "warn" if SKLEARN_1_9 else True
_SELECTION_PARAMETERS = (
    "min_cluster_size",
    "max_cluster_size",
    "cluster_selection_method",
    "cluster_selection_epsilon",
    "allow_single_cluster",
)


class _FitState(NamedTuple):
    """The part of a fit that does not depend on the selection parameters."""

    metric: Metric
    non_finite_labels: IntArray  # By row, and 0 for a finite row. The other fields cover only finite rows.
    X: Array | None  # Kept only for `store_centers`.
    prediction_data: PredictionData
    dendrogram: Dendrogram


def _is_delegated(estimator: "HDBSCAN") -> bool:
    """Return whether the estimator is fitted, and scikit-learn did the fit."""
    return getattr(estimator, "_state", True) is None


def _check_not_delegated(estimator: "HDBSCAN") -> bool:
    if _is_delegated(estimator):
        raise AttributeError(
            "This fit was delegated to scikit-learn; use dense X and the Euclidean, Manhattan, cosine or "
            "haversine metric."
        )
    return True


@drop_in
class HDBSCAN(ClusterMixin, BaseEstimator):
    """Hierarchical density-based clustering, for clusters of any shape and varying density.

    HDBSCAN runs DBSCAN at every radius at once and keeps the clusters that are most stable (Campello, Moulavi
    and Sander, 2013). The spanning tree is exact and memory is linear in the rows. Time is near O(n log n)
    for a few columns, and at worst O(n² d). Where edges of the tree tie, labels may differ from
    scikit-learn's, which then depend on row order. Identical rows always share a label.

    Parameters
    ----------
    min_cluster_size : int, default=5
        Smaller groups of rows are noise.
    min_samples : int or None, default=None
        Density is measured by the distance to a row's `min_samples`-th nearest row, counting itself. None is
        `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters closer than this are not split.
    max_cluster_size : int or None, default=None
        The largest cluster that "eom" may choose.
    metric, metric_params, algorithm, leaf_size, n_jobs
        As for `DBSCAN`. Fits that are delegated to scikit-learn have neither `predict` nor `recut`.
    alpha : float, default=1.0
        Distances between rows are divided by this, and core distances are not.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Select the clusters by excess of mass, or take the leaves of the condensed tree.
    allow_single_cluster : bool, default=False
        Whether the root of the condensed tree may be selected.
    store_centers : {"centroid", "medoid", "both"} or None, default=None
        Which of `centroids_` and `medoids_` to compute.
    copy : bool, default=True
        False lets scikit-learn overwrite precomputed distances. With scikit-learn 1.9, the default gives the
        same FutureWarning as scikit-learn.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        Noise is -1, a row with infinity -2 and a row with NaN -3.
    probabilities_ : ndarray of shape (n_samples,)
        The strength of each row's membership in its cluster, from 0 for noise to 1.
    centroids_, medoids_ : ndarray of shape (n_clusters, n_features)
        Only if set by `store_centers`. Both are weighted by `probabilities_`.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only where X has column names.

    Examples
    --------
    >>> from covey.cluster import HDBSCAN
    >>> model = HDBSCAN(min_cluster_size=3, copy=True).fit([[0], [1], [2], [10], [11], [12]])
    >>> model.labels_.tolist(), model.predict([[10.5], [99]]).tolist()
    ([0, 0, 0, 1, 1, 1], [1, -1])
    """

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str | Callable[..., float] = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = _DEFAULT_COPY,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Cluster the rows of X."""
        self._check_parameters()
        tree_input = validate_tree_input(self, X)
        if tree_input is None or not self._supports_alpha(tree_input[0]):
            self._discard_centers()
            would_overwrite = self.metric == "precomputed" and self.copy == "warn"
            self._call_sklearn("fit", copy.deepcopy(X) if would_overwrite else X)
            self._state: _FitState | None = None
            return self
        if self.copy == "warn":
            warnings.warn(
                "The default value of `copy` will change from False to True in 1.10. "
                "That is scikit-learn's notice; pass copy=True.",
                FutureWarning,
                stacklevel=2,
            )
        self._state = self._build_hierarchy(*tree_input)
        return self._select_clusters(self._state)

    @available_if(_check_not_delegated)
    def predict(self, X: ArrayLike) -> IntArray:
        """Label new rows, without changing the clusters.

        A row takes the label of its nearest fitted row, by mutual reachability, if it is nearer than the
        distance at which that cluster split from its parent. A duplicate of a fitted row takes its label.
        """
        state = self._get_state()
        metric = state.metric
        labels, X_finite = _split_non_finite(validate_matrix(self, X, reset=False))
        with limit_threads(self.n_jobs), single_threaded_blas:
            points = _embed_rows(metric, X_finite)
            tolerance = _get_duplicate_tolerance(metric, X_finite)
            nearest_rows, distances = state.prediction_data.find_nearest_rows(points, tolerance)
        nearest_labels = self._selection.labels[nearest_rows]
        thresholds = np.append(self._selection.thresholds, 0)[nearest_labels]
        is_member = metric.from_embedded_distances(distances) < thresholds
        labels[labels == 0] = np.where(is_member & ~metric.find_undefined_rows(X_finite), nearest_labels, -1)
        return labels

    @available_if(_check_not_delegated)
    def recut(self, **params: Any) -> Self:
        """Return a fitted copy that selects its clusters from the same hierarchy, in O(n) time.

        `params` may set `min_cluster_size`, `max_cluster_size`, `cluster_selection_method`,
        `cluster_selection_epsilon` and `allow_single_cluster`. `min_samples` keeps its fitted value.
        """
        state = self._get_state()
        for name in params:
            if name not in _SELECTION_PARAMETERS:
                raise InputError(f"recut cannot change {name!r}, only {', '.join(_SELECTION_PARAMETERS)}.")
        estimator = copy.copy(self).set_params(min_samples=state.prediction_data.min_samples, **params)
        estimator._check_parameters()
        return estimator._select_clusters(state)

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> IntArray:
        """Return the labels of DBSCAN at a radius just under `cut_distance`, with border rows as noise."""
        if _is_delegated(self):
            return self._call_sklearn("dbscan_clustering", cut_distance, min_cluster_size)
        state = self._get_state()
        labels = state.non_finite_labels.copy()
        labels[labels == 0] = cut_dendrogram(state.dendrogram, cut_distance, min_cluster_size)
        return labels

    def _supports_alpha(self, metric: Metric) -> bool:
        # The search divides embedded distances by alpha, which is right only if they are the metric's own.
        # With algorithm="brute", scikit-learn also divides the core distances.
        return self.alpha == 1 or (self.algorithm != "brute" and metric not in (COSINE, HAVERSINE))

    def _call_sklearn(self, method: str, *args: Any) -> Any:
        from sklearn import cluster

        return delegate_to_sklearn(self, cluster.HDBSCAN, method, *args)

    def _get_state(self) -> _FitState:
        if not hasattr(self, "labels_"):  # `check_is_fitted` alone takes as long as a small cut.
            check_is_fitted(self, "labels_")
        assert self._state is not None
        return self._state

    def _build_hierarchy(self, metric: Metric, X: Array) -> _FitState:
        non_finite_labels, X_finite = _split_non_finite(X)
        n_rows = len(X_finite)
        min_samples = self.min_samples or self.min_cluster_size
        if n_rows < 2:
            raise InputError(f"n_samples={n_rows}, but HDBSCAN needs at least 2 finite rows.")
        if min_samples > n_rows:
            raise InputError(f"min_samples ({min_samples}) must be at most the number of rows ({n_rows}).")
        with limit_threads(self.n_jobs), single_threaded_blas:
            kdtree = build_kdtree(_embed_rows(metric, X_finite), metric.manhattan)
            spanning_tree = orient_edges(build_spanning_tree(kdtree, min_samples, self.alpha))
        weights = metric.from_embedded_distances(spanning_tree.weights)
        if np.may_share_memory(kdtree.points, X):  # The caller may modify X after the fit.
            kdtree = kdtree._replace(points=as_readonly_contiguous(kdtree.points.copy()))
        return _FitState(
            metric=metric,
            non_finite_labels=non_finite_labels,
            dendrogram=build_dendrogram(spanning_tree._replace(weights=weights)),
            X=X_finite.astype(np.float64) if self.store_centers else None,
            prediction_data=PredictionData(kdtree, spanning_tree.core_distances, min_samples, self.alpha),
        )

    def _select_clusters(self, state: _FitState) -> Self:
        """Set the fitted attributes that depend on the selection parameters."""
        condensed_tree = condense_tree(state.dendrogram, int(self.min_cluster_size))
        self._selection = select_clusters(
            merge_duplicates(condensed_tree, state.prediction_data.tree),
            self.cluster_selection_method,
            allow_single_cluster=self.allow_single_cluster,
            epsilon=self.cluster_selection_epsilon,
            max_cluster_size=self.max_cluster_size,
        )
        labels, probabilities, _ = self._selection
        is_finite = state.non_finite_labels == 0
        self.labels_ = state.non_finite_labels.copy()
        self.labels_[is_finite] = labels
        self.probabilities_ = np.where(state.non_finite_labels == _MISSING_LABEL, np.nan, 0)
        self.probabilities_[is_finite] = probabilities
        self._discard_centers()
        if state.X is not None and self.store_centers is not None:
            with limit_threads(self.n_jobs), single_threaded_blas:
                if self.store_centers != "medoid":
                    self.centroids_ = compute_centroids(state.X, labels, probabilities)
                if self.store_centers != "centroid":
                    self.medoids_ = compute_medoids(state.X, labels, probabilities, state.metric)
        return self

    def _discard_centers(self) -> None:
        """Delete the centers of an earlier fit, which `store_centers` may no longer request."""
        for name in "centroids_", "medoids_":
            self.__dict__.pop(name, None)

    def _check_parameters(self) -> None:
        check_number("min_cluster_size", self.min_cluster_size, 2, integer=True)
        for name in "min_samples", "max_cluster_size":
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1, integer=True)
        check_number("cluster_selection_epsilon", self.cluster_selection_epsilon, 0)
        check_number("alpha", self.alpha, 0, 1e6, exclusive_low=True)
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        check_choice("allow_single_cluster", self.allow_single_cluster, (True, False))
        check_choice("store_centers", self.store_centers, (None, "centroid", "medoid", "both"))
        check_choice("copy", self.copy, _COPY_CHOICES)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.metric != "precomputed"
        return tags


def _embed_rows(metric: Metric, X: Array) -> Array:
    """Embed the rows, and reject latitudes in degrees."""
    points = metric.embed_rows(X)
    if metric == HAVERSINE:
        check_latitudes(X, np.pi)  # scikit-learn's tests pass latitudes beyond π/2.
    return points


def _get_duplicate_tolerance(metric: Metric, X: Array) -> float:
    """Return the embedded distance within which a row of X is a duplicate of a fitted row.

    For the cosine metric, a scaled copy is a duplicate. It is rounded to the dtype of X and then normalized.
    """
    if metric != COSINE:
        return 0.0
    return float(np.finfo(get_float_dtype(X.dtype)).eps + _NORMALIZATION_ERROR)


def _split_non_finite(X: Array) -> tuple[IntArray, Array]:
    """Return the label of each non-finite row, with 0 for a finite one, and the finite rows."""
    labels = np.zeros(len(X), np.intp)
    is_finite = np.isfinite(X)
    if is_finite.all():
        return labels, X
    labels[~is_finite.all(axis=1)] = _INFINITE_LABEL
    labels[np.isnan(X).any(axis=1)] = _MISSING_LABEL
    return labels, X[labels == 0]
