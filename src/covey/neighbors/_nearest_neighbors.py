"""The NearestNeighbors estimator."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.neighbors import BallTree, KDTree
from sklearn.neighbors import NearestNeighbors as SklearnNearestNeighbors
from sklearn.utils.validation import check_is_fitted

from covey._algorithms.distances import TREE_METRICS, resolve_metric_name
from covey._algorithms.neighbors.knn import NeighborIndex
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import limit_threads
from covey._utils.call_report import mark_fallback
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import delegate_to_sklearn, make_sklearn_estimator
from covey._utils.validation import validate_matrix

_ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute", "approximate")


@drop_in
class NearestNeighbors(SklearnNearestNeighbors):
    """Search for the nearest rows, or for all rows within a radius.

    Rows of few dimensions go in a k-d tree, where a query takes about O(log n) time. Others go in an inverted
    file of k-means cells (Jégou, Douze and Schmid, 2011), where 8-bit codes exclude most pairs and an exact
    query takes at worst O(n d). Distances are computed in float64, and memory is linear in the rows.

    This is a subclass of scikit-learn's estimator, from which it inherits `kneighbors_graph` and
    `radius_neighbors_graph`. Among rows at equal distance, it may return others than scikit-learn does.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute", "approximate"}, default="auto"
        With "approximate", `kneighbors` scans only enough cells to find over 95% of the true neighbors, as
        measured on a sample of the fitted rows. The other values all select covey's exact search, and differ
        only in fits that are delegated to scikit-learn.
    leaf_size : int, default=30
        Used only by fits that are delegated to scikit-learn.
    metric : str or callable, default="minkowski"
        "euclidean", "manhattan", "cosine" and "haversine" (latitude and longitude, in radians) are
        accelerated. Other metrics, `metric_params` and sparse X are delegated to scikit-learn.
    p : float, default=2
        The power of the "minkowski" metric: 2 is "euclidean", and 1 is "manhattan".
    metric_params : dict or None, default=None
        Keyword arguments for the metric.
    n_jobs : int or None, default=None
        Threads to use. None is every core, or ``OMP_NUM_THREADS``. The result does not depend on it.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only where X has column names.

    Examples
    --------
    >>> from covey.neighbors import NearestNeighbors
    >>> model = NearestNeighbors(n_neighbors=2).fit([[0], [1], [3], [10]])
    >>> distances, indices = model.kneighbors([[2.5]])
    >>> distances.tolist(), indices.tolist()
    ([[0.5, 1.5]], [[2, 1]])
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: str | Callable[..., float] = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Index the rows of X. As in scikit-learn, the estimator may keep a view of X."""
        self._check_parameters()
        name = resolve_metric_name(self.metric, self.p, self.algorithm)
        is_prebuilt = isinstance(X, (KDTree, BallTree)) or hasattr(X, "n_samples_fit_")
        if name is None or self.metric_params or is_prebuilt or issparse(X):
            return self._fit_with_sklearn(X)
        matrix = validate_matrix(self, X)
        metric = TREE_METRICS[name]
        if metric.find_undefined_rows(matrix).any():
            return self._fit_with_sklearn(X)
        with limit_threads(self.n_jobs), single_threaded_blas:
            self._index: NeighborIndex | None = NeighborIndex(matrix, metric, self.algorithm == "approximate")
        self.effective_metric_ = name
        self.effective_metric_params_: dict[str, Any] = {}
        self.n_samples_fit_ = len(matrix)
        # scikit-learn's neighbor estimators read these three when they are fitted on this one.
        self._fit_X = matrix
        self._fit_method = "brute"
        self._tree = None
        return self

    def kneighbors(
        self, X: ArrayLike | None = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest fitted rows of each row of X, sorted by distance and then by index.

        If X is None, the fitted rows are the queries, and no row is its own neighbor.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance`.
        indices : ndarray of shape (n_queries, n_neighbors)
        """
        check_is_fitted(self)
        if self._index is None:
            mark_fallback()
            return super().kneighbors(X, n_neighbors, return_distance)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        if not isinstance(k, Integral):
            raise TypeError(f"n_neighbors does not take {type(k)} value, enter integer value; got {k!r}.")
        if k <= 0:
            raise InputError(f"Expected n_neighbors > 0. Got {k}.")
        is_accelerated, queries = self._validate_queries(self._index, X)
        if not is_accelerated:
            return self._refit_in_sklearn().kneighbors(queries, k, return_distance)
        if k + (X is None) > self.n_samples_fit_:
            n_queries = self.n_samples_fit_ if queries is None else len(queries)
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but n_neighbors = {k}, "
                f"n_samples_fit = {self.n_samples_fit_}, n_samples = {n_queries}; use fewer neighbors."
            )
        with limit_threads(self.n_jobs), single_threaded_blas:
            distances, indices = self._index.query_neighbors(int(k), queries)
        return (distances, indices) if return_distance else indices

    def radius_neighbors(
        self,
        X: ArrayLike | None = None,
        radius: float | None = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find all fitted rows within `radius` of each row of X, inclusive. The search is always exact.

        If X is None, the fitted rows are the queries, and no row is its own neighbor. The order of a query's
        neighbors is unspecified, unless `sort_results` sorts them as in `kneighbors`.

        Returns
        -------
        distances : ndarray of shape (n_queries,), of arrays
            Only if `return_distance`.
        indices : ndarray of shape (n_queries,), of arrays
        """
        check_is_fitted(self)
        if self._index is None:
            mark_fallback()
            return super().radius_neighbors(X, radius, return_distance, sort_results)
        if sort_results and not return_distance:
            raise InputError("return_distance must be True if sort_results is True.")
        radius = self.radius if radius is None else radius
        is_accelerated, queries = self._validate_queries(self._index, X)
        if not is_accelerated or np.ndim(radius):
            return self._refit_in_sklearn().radius_neighbors(queries, radius, return_distance, sort_results)
        check_number("radius", radius, 0)
        with limit_threads(self.n_jobs), single_threaded_blas:
            distances, indices = self._index.query_radius(float(radius), queries, sort_results)
        return (distances, indices) if return_distance else indices

    def _check_parameters(self) -> None:
        check_choice("algorithm", self.algorithm, _ALGORITHMS)
        check_number("leaf_size", self.leaf_size, 1, integer=True)
        if self.n_neighbors is not None:
            check_number("n_neighbors", self.n_neighbors, 1, integer=True)
        if self.radius is not None:
            check_number("radius", self.radius, 0)
        if self.p is not None:
            check_number("p", self.p, 0, exclusive_low=True)

    def _validate_queries(self, index: NeighborIndex, X: Any) -> tuple[bool, Any]:
        """Return whether `index` can search for the rows of X, and those rows without column names."""
        if X is None or issparse(X):
            return X is None, X
        queries = validate_matrix(self, X, reset=False)
        return not index.metric.find_undefined_rows(queries).any(), queries

    def _fit_with_sklearn(self, X: ArrayLike) -> Self:
        delegate_to_sklearn(self, SklearnNearestNeighbors, "fit", X, overrides=self._get_sklearn_overrides())
        self._index = None
        return self

    def _refit_in_sklearn(self) -> Any:
        """Return scikit-learn's estimator for the fitted rows, for queries that covey does not accelerate."""
        delegate = make_sklearn_estimator(self, SklearnNearestNeighbors, **self._get_sklearn_overrides())
        return delegate.fit(self._fit_X)

    def _get_sklearn_overrides(self) -> dict[str, Any]:
        return {"algorithm": "auto"} if self.algorithm == "approximate" else {}
