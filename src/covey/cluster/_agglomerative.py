"""The AgglomerativeClustering estimator."""

from collections.abc import Callable
from heapq import heappush, heappushpop
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_memory

from covey._algorithms.density.dendrogram import Dendrogram, cut_into_clusters
from covey._algorithms.distances import HAVERSINE, METRICS, Metric
from covey._algorithms.linkage.hierarchy import LINKAGES, build_hierarchy
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import delegate_to_sklearn
from covey._utils.validation import validate_matrix


@drop_in
class AgglomerativeClustering(ClusterMixin, BaseEstimator):
    """Hierarchical clustering, which merges the two nearest clusters until one is left, and cuts that tree.

    The tree is exact, and is scikit-learn's except where merges tie. Ward and single linkage take memory
    linear in the rows, and subquadratic time for a few columns. Average and complete linkage take O(n²)
    time and 8n² bytes. See Müllner (2011), arXiv:1109.2378.

    Parameters
    ----------
    n_clusters : int or None, default=2
        Must be None if `distance_threshold` is set.
    metric : str or callable, default="euclidean"
        "euclidean" or "l2", which Ward linkage requires; "manhattan", "cityblock" or "l1"; "cosine"; or
        "sqeuclidean". Other metrics, callables and "precomputed" are delegated to scikit-learn.
    memory : str, joblib.Memory or None, default=None
        A directory or cache for the tree, so that fits that differ only in the cut build it once.
    connectivity : array-like, sparse matrix, callable or None, default=None
        The pairs of rows along which clusters may merge. If given, the fit is delegated to scikit-learn.
    compute_full_tree : "auto" or bool, default="auto"
        Whether to continue merging below `n_clusters`. Without `connectivity`, the tree is always full.
    linkage : {"ward", "complete", "average", "single"}, default="ward"
        The distance between clusters: by the increase in the sum of squares, or the maximum, mean or
        minimum of the distances between their rows.
    distance_threshold : float or None, default=None
        Clusters at this distance or more are not merged.
    compute_distances : bool, default=False
        Whether to set `distances_` without a `distance_threshold`.
    n_jobs : int or None, default=None
        The number of threads; None is every core. The result does not depend on it.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_ : int
    children_ : ndarray of shape (n_samples - 1, 2)
        The two nodes of each merge. Nodes below n_samples are rows, and merge i creates node n_samples + i.
    distances_ : ndarray of shape (n_samples - 1,)
        The height of each merge, ascending. Only with `distance_threshold` or `compute_distances`.
    n_leaves_, n_connected_components_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only where X has column names.

    Examples
    --------
    >>> from covey.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering(2).fit([[0], [1], [10], [12]])
    >>> model.labels_.tolist(), model.children_.tolist()
    ([1, 1, 0, 0], [[0, 1], [2, 3], [4, 5]])
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: str | Callable[..., Any] = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        """Build the tree of the rows of X, and cut it."""
        self._check_parameters()
        for name in "distances_", "_heights":  # Not every fit sets these.
            if hasattr(self, name):
                delattr(self, name)
        metric = self._resolve_metric()
        if metric is None:
            from sklearn import cluster

            return delegate_to_sklearn(self, cluster.AgglomerativeClustering, "fit", X)
        matrix = validate_matrix(self, X, min_rows=2)
        if (self.n_clusters or 1) > len(matrix):
            raise InputError(
                f"Cannot extract more clusters than samples: n_clusters={self.n_clusters}, but X has only "
                f"{len(matrix)} rows; use n_clusters <= {len(matrix)}."
            )
        metric.check_rows_defined(matrix)
        with limit_threads(self.n_jobs):
            dendrogram = check_memory(self.memory).cache(build_hierarchy)(matrix, self.linkage, metric)
        self.children_ = dendrogram.children
        self._heights = dendrogram.heights  # For `plot.dendrogram`.
        if self.compute_distances or self.distance_threshold is not None:
            self.distances_ = dendrogram.heights
        self.n_leaves_ = len(matrix)
        self.n_connected_components_ = 1
        self.n_clusters_ = self.n_clusters or 1 + int(np.sum(dendrogram.heights >= self.distance_threshold))
        self.labels_ = _label_as_sklearn(dendrogram, self.n_clusters_)
        return self

    def _resolve_metric(self) -> Metric | None:
        """Return the metric, or None if scikit-learn must do the fit or raise its error."""
        if self.connectivity is not None or not isinstance(self.metric, str):
            return None
        if self.linkage == "ward" and self.metric not in ("euclidean", "l2"):
            return None
        metric = METRICS.get(self.metric)
        return None if metric is HAVERSINE else metric

    def _check_parameters(self) -> None:
        check_choice("linkage", self.linkage, LINKAGES)
        check_choice("compute_full_tree", self.compute_full_tree, ("auto", True, False))
        check_choice("compute_distances", self.compute_distances, (True, False))
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise InputError(
                "Exactly one of n_clusters and distance_threshold has to be set and the other None, but "
                f"n_clusters={self.n_clusters!r} and distance_threshold={self.distance_threshold!r}."
            )
        if self.n_clusters is not None:
            check_number("n_clusters", self.n_clusters, 1, integer=True)
            return
        check_number("distance_threshold", self.distance_threshold, 0)
        if not self.compute_full_tree:
            raise InputError("compute_full_tree must be True if distance_threshold is set, but it is False.")


def _label_as_sklearn(dendrogram: Dendrogram, n_clusters: int) -> IntArray:
    """Cut the tree, and number the clusters as scikit-learn does: by their index in a max-heap of nodes."""
    n_rows = len(dendrogram.children) + 1
    negated_nodes = [-(2 * n_rows - 2)]
    for left, right in dendrogram.children[::-1][: n_clusters - 1].tolist():
        heappush(negated_nodes, -left)
        heappushpop(negated_nodes, -right)
    return np.argsort(negated_nodes)[::-1][cut_into_clusters(dendrogram, n_clusters)]
