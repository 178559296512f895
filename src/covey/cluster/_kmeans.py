"""The KMeans estimator and k-means++ seeding."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from covey._algorithms.distances import normalize_rows
from covey._algorithms.kmeans.assignment import assign_labels, compute_center_distances
from covey._algorithms.kmeans.centers import LloydOptions
from covey._algorithms.kmeans.fit import initialize_centers, make_lloyd_options, select_plusplus_centers
from covey._algorithms.kmeans.lloyd import Callback, KMeansResult, compute_inertia, run_lloyd
from covey._backend.blas import single_threaded_blas
from covey._backend.block_matrix import ArrayMatrix, BlockMatrix
from covey._backend.thread_pool import limit_threads
from covey._backend.validation import validate_block_matrix
from covey._utils.arrays import FloatArray, IntArray, get_float_dtype
from covey._utils.call_report import mark_fallback
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import delegate_to_sklearn
from covey._utils.validation import validate_matrix, validate_sample_weight

# The value of n_init="auto" for a random or callable init, as in scikit-learn.
_AUTO_N_INIT = 10
# Runs whose inertias differ by less than this fraction differ only by rounding, and the first is kept.
_INERTIA_RTOL = 1e-12


@drop_in
class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    """K-means clustering.

    From given centers this is Lloyd's algorithm. Distances are computed in float32, and again in float64
    where rounding could change a label. X may be a memory map or a Dask array.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : {"k-means++", "random"}, array of shape (n_clusters, n_features) or callable, default="k-means++"
        The initial centers. A callable is called as ``init(X, n_clusters, random_state=...)``.
    n_init : int or "auto", default="auto"
        The number of runs, of which the one with the lowest inertia is kept. "auto" is 10 for "random" or a
        callable, and otherwise 1.
    max_iter : int, default=300
        The maximum number of iterations per run. A small value also shortens the search of `refine`.
    tol : float, default=1e-4
        A run has converged when the squared shifts of the centers sum to at most `tol` times the mean
        variance of the features.
    verbose : int, default=0
        If positive, print the inertia at each iteration.
    random_state : int, RandomState or None, default=None
        The seed of the initialization.
    copy_x : bool, default=True
        Accepted for compatibility, and ignored: X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Accepted for compatibility, and ignored: both give the same result.
    refine : "auto" or bool, default="auto"
        Improve the initial centers by breathing k-means on a sample, before iterating on all rows. It applies
        only to ``init="k-means++"``. With False, a seed selects the same initial centers as in scikit-learn.
    metric : {"euclidean", "cosine"}, default="euclidean"
        "cosine" is spherical k-means: rows and centers are normalized to unit length, and `inertia_`, `score`
        and `transform` use the cosine distance.
    callback : callable or None, default=None
        Called as ``callback(n_iter, centers)`` before the first iteration on all rows, and after each one.
        Returning True stops that run.
    n_jobs : int or None, default=None
        The number of threads. None is every core, or ``OMP_NUM_THREADS``. The result does not depend on it.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centers.
    labels_ : ndarray of shape (n_samples,)
        The index of each sample's nearest center.
    inertia_ : float
        The weighted sum of squared distances from the samples to their centers.
    n_iter_ : int
        The number of iterations on all rows in the best run.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The column names seen in `fit`, if X has them.

    Notes
    -----
    An iteration takes O(n_samples × n_features × n_clusters) time at most; the bounds of Hamerly's algorithm
    or of Yinyang k-means skip most distances. Memory beyond X is 12 bytes per sample, plus at most a quarter
    of the size of X if there are many features and clusters.

    References
    ----------
    Hamerly (2010), "Making k-means even faster". Ding et al. (2015), "Yinyang k-means". Fritzke (2020),
    "Breathing k-means", arXiv:2006.15666.

    Examples
    --------
    >>> from covey.cluster import KMeans
    >>> model = KMeans(2, random_state=0).fit([[0], [1], [10], [11]])
    >>> sorted(model.cluster_centers_.ravel().tolist()), model.inertia_
    ([0.5, 10.5], 1.0)
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: str | ArrayLike | Callable[..., ArrayLike] = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        refine: bool | str = "auto",
        metric: str = "euclidean",
        callback: Callback | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state
        self.copy_x = copy_x
        self.algorithm = algorithm
        self.refine = refine
        self.metric = metric
        self.callback = callback
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Compute the k-means clustering of X.

        Parameters
        ----------
        X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
            The samples. Sparse input is delegated to scikit-learn.
        y : ignored
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights. A weight of w counts as w copies of the sample.

        Returns
        -------
        self : KMeans
        """
        self._check_params()
        if issparse(X):
            return self._delegate_sparse("fit", X, sample_weight=sample_weight)
        matrix = validate_block_matrix(self, X, sample_weight)
        _check_sample_count(matrix, self.n_clusters)
        matrix = matrix.persist()
        best = None
        # Limiting BLAS once here saves each pass over the data from doing so.
        with limit_threads(self.n_jobs), single_threaded_blas:
            options = make_lloyd_options(matrix, self.tol, self._is_cosine)
            for initial_centers in self._generate_initial_centers(matrix, options):
                result = self._run_lloyd(matrix, initial_centers, options)
                if best is None or result.inertia < best.inertia * (1 - _INERTIA_RTOL):
                    best = result
        assert best is not None
        n_nonempty = np.count_nonzero(best.cluster_weights)
        if n_nonempty < self.n_clusters:
            warnings.warn(
                f"Number of distinct clusters ({n_nonempty}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self.cluster_centers_ = best.centers
        self.labels_ = best.labels
        self.inertia_ = self._convert_inertia(best.inertia)
        self.n_iter_ = best.n_iter
        self._n_features_out = self.n_clusters
        return self

    def fit_predict(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> IntArray:
        """Fit, and return `labels_`. The parameters are those of `fit`."""
        return self.fit(X, sample_weight=sample_weight).labels_

    def fit_transform(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> FloatArray:
        """Fit, and return `transform(X)`. The parameters are those of `fit`."""
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Any) -> IntArray:
        """Return the index of each sample's nearest center. Ties go to the lowest index."""
        return self._apply_centers("predict", assign_labels, X)

    def transform(self, X: Any) -> FloatArray:
        """Return the distance from each sample to each center, with shape (n_samples, n_clusters)."""
        return self._apply_centers("transform", compute_center_distances, X)

    def score(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> float:
        """Return the negative inertia of X with the fitted centers. The parameters are those of `fit`."""
        return self._apply_centers("score", self._compute_score, X, sample_weight=sample_weight)

    @property
    def _is_cosine(self) -> bool:
        return self.metric == "cosine"

    def _convert_inertia(self, sq_euclidean: float) -> float:
        """Convert an inertia to `metric`. For unit vectors, the cosine distance is |x - y|² / 2."""
        return sq_euclidean / 2 if self._is_cosine else sq_euclidean

    def _compute_score(self, matrix: BlockMatrix, centers: FloatArray, cosine: bool) -> float:
        return -self._convert_inertia(compute_inertia(matrix, centers, cosine))

    def _apply_centers(self, method: str, function: Callable[..., Any], X: Any, **weight_params: Any) -> Any:
        """Return `function(matrix, centers, cosine)`, or delegate `method` if X is sparse."""
        check_is_fitted(self, "cluster_centers_")
        if issparse(X):
            return self._delegate_sparse(method, X, **weight_params)
        with limit_threads(self.n_jobs):
            matrix = validate_block_matrix(self, X, reset=False, **weight_params)
            return function(matrix, self.cluster_centers_, self._is_cosine)

    def _delegate_sparse(self, method: str, X: Any, **weight_params: Any) -> Any:
        from sklearn import cluster

        if self.metric != "euclidean" or self.callback is not None:
            raise InputError("metric='cosine' and callback do not support sparse X; pass X.toarray().")
        if method == "fit":
            return delegate_to_sklearn(self, cluster.KMeans, "fit", X, **weight_params)
        # scikit-learn's methods need private attributes that only its own fit sets, so fit it on the centers.
        mark_fallback()
        centers = self.cluster_centers_
        delegate = cluster.KMeans(len(centers), init=centers, max_iter=1).set_output(transform="default")
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            delegate.fit(centers)
        delegate.cluster_centers_ = centers.astype(get_float_dtype(X.dtype))
        return getattr(delegate, method)(X, **weight_params)

    def _check_params(self) -> None:
        check_number("n_clusters", self.n_clusters, 1, integer=True)
        check_number("max_iter", self.max_iter, 1, integer=True)
        check_number("tol", self.tol, 0)
        check_choice("algorithm", self.algorithm, ("lloyd", "elkan"))
        check_choice("refine", self.refine, ("auto", True, False))
        check_choice("metric", self.metric, ("euclidean", "cosine"))
        if isinstance(self.init, str):
            check_choice("init", self.init, ("k-means++", "random"))
        if self.n_init != "auto":
            check_number("n_init", self.n_init, 1, integer=True)
        if self.algorithm == "elkan" and self.n_clusters == 1:
            message = "algorithm='elkan' doesn't make sense for a single cluster, and has no effect."
            warnings.warn(message, RuntimeWarning, stacklevel=3)

    def _generate_initial_centers(self, matrix: BlockMatrix, options: LloydOptions) -> Iterator[FloatArray]:
        """Yield the initial centers of each run."""
        init = self.init
        if not (isinstance(init, str) or callable(init)):
            if self.n_init not in ("auto", 1):
                message = (
                    f"Explicit initial center position passed: performing only one init, not {self.n_init}."
                )
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            yield self._validate_centers(init, matrix)
            return

        random_state = check_random_state(self.random_state)
        auto_n_init = 1 if init == "k-means++" else _AUTO_N_INIT
        n_init = auto_n_init if self.n_init == "auto" else int(self.n_init)
        for _ in range(n_init):
            if callable(init):
                if not matrix.has_random_access:
                    raise InputError("A callable init needs X in memory; pass an array of centers as init.")
                centers = init(matrix.read(), self.n_clusters, random_state=random_state)
                yield self._validate_centers(centers, matrix)
            elif init == "random":
                yield self._validate_centers(matrix.sample_rows(self.n_clusters, random_state), matrix)
            else:
                refine = bool(self.refine)
                yield initialize_centers(
                    matrix, self.n_clusters, options, random_state, refine, self.max_iter
                )

    def _validate_centers(self, centers: Any, matrix: BlockMatrix) -> FloatArray:
        """Return initial centers as a dense array of the matrix's dtype, normalized for the cosine metric."""
        if issparse(centers):
            centers = centers.toarray()
        centers = np.asarray(validate_matrix(None, centers), matrix.dtype)
        mismatch = f"The shape of the initial centers {centers.shape} does not match the number of"
        if centers.shape[0] != self.n_clusters:
            raise InputError(f"{mismatch} clusters {self.n_clusters}.")
        if centers.shape[1] != matrix.shape[1]:
            raise InputError(f"{mismatch} features of the data {matrix.shape[1]}.")
        if not np.isfinite(centers).all():
            raise InputError("init contains NaN or infinity; pass finite centers.")
        return normalize_rows(centers) if self._is_cosine else centers

    def _run_lloyd(
        self, matrix: BlockMatrix, initial_centers: FloatArray, options: LloydOptions
    ) -> KMeansResult:
        """Run Lloyd's algorithm once, printing scikit-learn's progress messages if `verbose`."""
        if not self.verbose:
            return run_lloyd(matrix, initial_centers, options, self.max_iter, self.callback)

        def print_progress(n_iter: int, centers: FloatArray) -> Any:
            inertia = self._convert_inertia(compute_inertia(matrix, centers, options.cosine))
            print(f"Iteration {n_iter}, inertia {inertia}.")
            return self.callback and self.callback(n_iter, centers)

        print("Initialization complete")
        result = run_lloyd(matrix, initial_centers, options, self.max_iter, print_progress)
        if result.total_sq_shift <= options.tol:
            if options.tol:
                reason = f"center shift {result.total_sq_shift} within tolerance {options.tol}"
            else:
                reason = "strict convergence"
            print(f"Converged at iteration {result.n_iter}: {reason}.")
        return result

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.metric == "euclidean"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@drop_in
def kmeans_plusplus(
    X: Any,
    n_clusters: int,
    *,
    sample_weight: ArrayLike | None = None,
    x_squared_norms: ArrayLike | None = None,
    random_state: int | np.random.RandomState | None = None,
    n_local_trials: int | None = None,
) -> tuple[FloatArray, IntArray]:
    """Select initial centers by greedy k-means++ (Arthur and Vassilvitskii, 2007).

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples. Sparse input is delegated to scikit-learn.
    n_clusters : int
        The number of centers.
    sample_weight : array-like of shape (n_samples,), default=None
        Non-negative weights.
    x_squared_norms : array-like of shape (n_samples,), default=None
        Accepted for compatibility. Distances between dense rows are computed without it.
    random_state : int, RandomState or None, default=None
        A seed selects the same rows as in scikit-learn, except for ties and rounding.
    n_local_trials : int, default=None
        The number of candidates for each center. None is 2 + log(n_clusters).

    Returns
    -------
    centers : ndarray of shape (n_clusters, n_features)
        The selected rows.
    indices : ndarray of shape (n_clusters,)
        Their indices in X.

    Examples
    --------
    >>> from covey.cluster import kmeans_plusplus
    >>> kmeans_plusplus([[0], [0], [9]], 2, random_state=0)[0].ravel()
    array([0., 9.])
    """
    if issparse(X):
        from sklearn import cluster

        mark_fallback()
        return cluster.kmeans_plusplus(
            X,
            n_clusters,
            sample_weight=sample_weight,
            x_squared_norms=x_squared_norms,
            random_state=random_state,
            n_local_trials=n_local_trials,
        )
    check_number("n_clusters", n_clusters, 1, integer=True)
    if n_local_trials is not None:
        check_number("n_local_trials", n_local_trials, 1, integer=True)
    X = validate_matrix(None, X)
    matrix = ArrayMatrix(X, validate_sample_weight(sample_weight, len(X)))
    _check_sample_count(matrix, n_clusters)
    if x_squared_norms is not None and (n_norms := len(np.asarray(x_squared_norms))) != len(X):
        raise InputError(
            f"The length of x_squared_norms {n_norms} should be equal to the length of n_samples {len(X)}."
        )
    options = make_lloyd_options(matrix, tol=0)  # Also checks that X is finite.
    generator = check_random_state(random_state)
    centers, indices = select_plusplus_centers(matrix, n_clusters, options, generator, n_local_trials)
    return centers.astype(matrix.dtype), indices


def _check_sample_count(matrix: BlockMatrix, n_clusters: int) -> None:
    n_samples = matrix.shape[0]
    if n_samples < n_clusters:
        raise InputError(
            f"n_samples={n_samples} should be >= n_clusters={n_clusters}; use n_clusters <= {n_samples}."
        )
