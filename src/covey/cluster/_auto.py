"""AutoCluster: `covey.find_clusters` as an estimator."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from covey._backend.thread_pool import limit_threads
from covey._preprocessing.column_selection import ColumnNames
from covey._preprocessing.fit import Scale
from covey._utils.arrays import IntArray
from covey._workflows.clustering.find import ClusterCount, find_clusters


class AutoCluster(ClusterMixin, BaseEstimator):
    """Clustering that selects its own method and cluster count, and tests whether the clusters are real.

    It accepts arrays, and pandas and polars frames with text, dates and missing values. The search uses at
    most 10,000 rows. Beyond that, time and memory are those of one prediction per row.

    Parameters
    ----------
    n_clusters, columns, ignore, scale, log, n_jobs
        As in `covey.find_clusters`.
    random_state : int, RandomState or None, default 0
        Seeds the row sample and the search.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        0 is the largest cluster, and -1 is noise. With the verdict "none", all rows are in one cluster.
    n_clusters_ : int
        The number of clusters, excluding noise.
    verdict_ : {"distinct", "overlapping", "none"}
        The outcome of the test for cluster structure.
    confidence_ : ndarray of shape (n_samples,)
        The confidence in each label, from 0 to 1.
    stability_ : ndarray of shape (n_clusters_,)
        The mean Jaccard similarity of each cluster under subsampling. With the verdict "none",
        `confidence_` and `stability_` describe the segments in `result_`.
    model_ : covey.ClusterModel
        The fitted preprocessing and predictor.
    result_ : covey.Clusters
        The descriptions, the runners-up, the segments and the report. It references X, and is not pickled.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> X, _ = make_moons(400, noise=0.05, random_state=0)
    >>> model = AutoCluster().fit(X)
    >>> model.n_clusters_, model.verdict_
    (2, 'distinct')
    """

    def __init__(
        self,
        n_clusters: ClusterCount = None,
        *,
        columns: ColumnNames = None,
        ignore: ColumnNames = None,
        scale: Scale = "auto",
        log: ColumnNames = None,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.columns = columns
        self.ignore = ignore
        self.scale = scale
        self.log = log
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        """Find the clusters of X."""
        options = self.get_params()
        if not isinstance(self.random_state, Integral):
            options["random_state"] = check_random_state(self.random_state).randint(2**31)
        table = self._validate_table(X, reset=True)
        self._column_names = list(map(str, table.columns)) if hasattr(table, "columns") else None
        self.result_ = find_clusters(table, **options)
        self.labels_ = self.result_.labels
        self.n_clusters_ = self.result_.n_clusters
        self.verdict_ = self.result_.verdict
        self.confidence_ = self.result_.confidence
        self.stability_ = self.result_.stability
        self.model_ = self.result_.model
        return self

    def predict(self, X: Any) -> IntArray:
        """Return the cluster of each row of X, numbered as in `labels_`."""
        check_is_fitted(self)
        with limit_threads(self.n_jobs):
            labels = self.model_.assign(self._align_columns(self._validate_table(X, reset=False)))
        # Without cluster structure the model predicts segments, which all belong to cluster 0.
        return np.minimum(labels, 0) if self.model_.noun == "segment" else labels

    def _validate_table(self, X: Any, reset: bool) -> Any:
        """Validate an array. Return a data frame unconverted, because its columns may have any type."""
        if not hasattr(X, "columns"):
            X = check_array(X, ensure_all_finite="allow-nan", ensure_min_samples=2 if reset else 1)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _align_columns(self, table: Any) -> Any:
        """Match columns by position if `fit` or `predict` received an array. `model_` matches by name."""
        if hasattr(table, "columns"):
            return table.to_numpy() if self._column_names is None else table
        return table if self._column_names is None else pl.DataFrame(table, self._column_names, orient="row")

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "result_"}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
