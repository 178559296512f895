"""The GaussianMixture estimator."""

import math
import time
import warnings
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from covey._algorithms.mixture import passes
from covey._algorithms.mixture.fit import INIT_METHODS, Estimate, compute_initial_moments, iterate_em
from covey._algorithms.mixture.gaussians import (
    Gaussians,
    compute_precision_factors,
    compute_precisions,
    count_parameters,
    estimate_parameters,
)
from covey._backend.blas import single_threaded_blas
from covey._backend.block_matrix import BlockMatrix
from covey._backend.thread_pool import limit_threads
from covey._backend.validation import validate_block_matrix
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import make_sklearn_estimator
from covey.mixture._parameters import (
    from_sklearn_shape,
    get_sklearn_shape,
    to_sklearn_shape,
    validate_means,
    validate_precisions,
    validate_weights,
)


class _Run(NamedTuple):
    """The outcome of EM from one initialization."""

    estimate: Estimate
    lower_bounds: list[float]
    converged: bool

    @property
    def lower_bound(self) -> float:
        return self.lower_bounds[-1] if self.lower_bounds else -np.inf


@drop_in
class GaussianMixture(DensityMixin, BaseEstimator):
    """A mixture of Gaussians, fitted by expectation-maximization (EM; Dempster, Laird and Rubin, 1977).

    From the same start, the results are scikit-learn's up to rounding. An iteration is one pass over X, in
    O(n k d²) time for full covariances and O(n k d) for diagonal ones. X may be a memory map or a Dask
    collection: no table of all samples by components is stored. Arithmetic is in float64, and the fitted
    attributes have the float type of X.

    Parameters
    ----------
    n_components : int, default=1
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        A matrix for each component, one matrix for all, a diagonal matrix for each, or one variance for each.
    tol : float, default=1e-3
        EM stops when an iteration changes the mean log-likelihood by less.
    reg_covar : float, default=1e-6
        Added to every variance, so that covariances are positive definite.
    max_iter : int, default=100
        The most iterations for each initialization. With 0, the fitted parameters are the initial ones.
    n_init : int, default=1
        The number of initializations. The fit with the highest likelihood is kept.
    init_params : {"kmeans", "k-means++", "random", "random_from_data"}, default="kmeans"
        Start from k-means clusters, from the rows that k-means++ selects, from random responsibilities, or
        from random rows.
    weights_init, means_init, precisions_init : array-like or None, default=None
        Initial values, shaped like `weights_`, `means_` and `precisions_`. They override `init_params`.
    random_state : int, RandomState or None, default=None
        Seeds the initialization and `sample`.
    warm_start : bool, default=False
        Whether `fit` continues from the previous fit, if there is one. It then ignores `n_init`.
    verbose : int, default=0
        1 prints progress every `verbose_interval` iterations, and 2 adds times and log-likelihoods.
    verbose_interval : int, default=10
    n_jobs : int or None, default=None
        The number of threads; None is every core. The result does not depend on it.

    Attributes
    ----------
    weights_ : ndarray of shape (n_components,)
    means_ : ndarray of shape (n_components, n_features)
    covariances_, precisions_, precisions_cholesky_ : ndarray
        The covariances, their inverses, and the upper triangular U whose U Uᵀ is that inverse. By
        `covariance_type`, the shape is (n_components, n_features, n_features), (n_features, n_features),
        (n_components, n_features) or (n_components,).
    converged_ : bool
    n_iter_ : int
    lower_bound_ : float
        The mean log-likelihood before the last M step. `lower_bounds_` lists it for every iteration.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,)
        Only where X has column names.

    Examples
    --------
    >>> from covey.mixture import GaussianMixture
    >>> model = GaussianMixture(2, random_state=0).fit([[0], [1], [2], [10], [11], [12]])
    >>> model.means_.round(3).tolist(), model.predict([[3], [9]]).tolist()
    ([[11.0], [1.0]], [1, 0])
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-3,
        reg_covar: float = 1e-6,
        max_iter: int = 100,
        n_init: int = 1,
        init_params: str = "kmeans",
        weights_init: ArrayLike | None = None,
        means_init: ArrayLike | None = None,
        precisions_init: ArrayLike | None = None,
        random_state: int | np.random.RandomState | None = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        """Fit to X, an array-like or Dask collection of shape (n_samples, n_features)."""
        self._check_parameters()
        is_warm = self.warm_start and hasattr(self, "converged_")
        matrix = validate_block_matrix(self, X, reset=not is_warm, min_rows=2)
        if matrix.shape[0] < self.n_components:
            raise InputError(
                f"Expected n_samples >= n_components but got n_components = {self.n_components}, "
                f"n_samples = {matrix.shape[0]}."
            )
        try:
            with limit_threads(self.n_jobs), single_threaded_blas:
                best = self._find_best_run(matrix.persist(), is_warm)
        except np.linalg.LinAlgError:
            raise InputError(
                "Fitting the mixture model failed because some components have ill-defined empirical "
                "covariance (for instance caused by singleton or collapsed samples). Try to decrease the "
                "number of components, increase reg_covar, or scale the input data. The fit had "
                f"n_components={self.n_components} and reg_covar={self.reg_covar}."
            ) from None
        if not best.converged and self.max_iter > 0:
            warnings.warn(
                "Best performing initialization did not converge. Try different init parameters, or increase "
                f"max_iter, tol, or check for degenerate data. The fit had max_iter={self.max_iter} and "
                f"tol={self.tol}.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._store_run(best, matrix.dtype)
        return self

    def fit_predict(self, X: Any, y: object = None) -> IntArray:
        """Fit, and return `predict(X)`."""
        return self.fit(X).predict(X)

    def predict(self, X: Any) -> IntArray:
        """Return each sample's most probable component. For Dask input, arrays are returned lazily."""
        return self._apply_gaussians(passes.assign_components, X)

    def predict_proba(self, X: Any) -> FloatArray:
        """Return each component's probability for each sample, with shape (n_samples, n_components)."""
        return self._apply_gaussians(passes.compute_responsibilities, X)

    def score_samples(self, X: Any) -> FloatArray:
        """Return the logarithm of the mixture's density at each sample."""
        return self._apply_gaussians(passes.compute_log_densities, X)

    def score(self, X: Any, y: object = None) -> float:
        """Return the mean of `score_samples(X)`."""
        return float(self.score_samples(X).mean())

    def bic(self, X: Any) -> float:
        """Return the Bayesian information criterion on X. Lower is better."""
        log_densities = self.score_samples(X)
        return self._n_parameters() * math.log(len(log_densities)) - 2 * float(log_densities.sum(dtype=float))

    def aic(self, X: Any) -> float:
        """Return the Akaike information criterion on X. Lower is better."""
        return 2 * self._n_parameters() - 2 * float(self.score_samples(X).sum(dtype=float))

    def sample(self, n_samples: int = 1) -> tuple[FloatArray, IntArray]:
        """Return random samples of the mixture, grouped by component, and the component of each."""
        from sklearn import mixture

        check_is_fitted(self, "means_")
        if n_samples < 1:
            raise InputError(f"Invalid value for 'n_samples': {n_samples}; use n_samples >= 1.")
        return make_sklearn_estimator(self, mixture.GaussianMixture).sample(n_samples)

    def _n_parameters(self) -> int:
        """Return the number of free parameters. Programs call this by scikit-learn's private name."""
        return count_parameters(len(self.means_), self.means_.shape[1], self.covariance_type)

    def _apply_gaussians(self, function: Callable[[BlockMatrix, Gaussians], Any], X: Any) -> Any:
        check_is_fitted(self, "means_")
        with limit_threads(self.n_jobs), single_threaded_blas:
            return function(validate_block_matrix(self, X, reset=False), self._get_gaussians())

    def _get_gaussians(self) -> Gaussians:
        """Read the public attributes, which programs also assign to build a mixture without fitting."""
        means = np.asarray(self.means_, np.float64)
        factors = from_sklearn_shape(self.precisions_cholesky_, self.covariance_type, means.shape[1])
        return Gaussians(np.asarray(self.weights_, np.float64), means, factors)

    def _find_best_run(self, matrix: BlockMatrix, is_warm: bool) -> _Run:
        if is_warm:
            self._print_progress("Initialization 0")
            return self._run_em(matrix, self._get_previous_estimate(), self.lower_bound_)
        random_state = check_random_state(self.random_state)

        def run_from_new_start(index: int) -> _Run:
            self._print_progress(f"Initialization {index}")
            return self._run_em(matrix, self._initialize_estimate(matrix, random_state), -np.inf)

        return max(map(run_from_new_start, range(self.n_init)), key=lambda run: run.lower_bound)

    def _get_previous_estimate(self) -> Estimate:
        n_features = self.means_.shape[1]
        expected_shape = get_sklearn_shape(self.covariance_type, self.n_components, n_features)
        if len(self.means_) != self.n_components or self.covariances_.shape != expected_shape:
            raise InputError(
                f"warm_start=True cannot continue with n_components={self.n_components} and covariance_type="
                f"{self.covariance_type!r}, which differ from the previous fit; use warm_start=False."
            )
        covariances = from_sklearn_shape(self.covariances_, self.covariance_type, n_features)
        return Estimate(self._get_gaussians(), covariances)

    def _initialize_estimate(self, matrix: BlockMatrix, random_state: np.random.RandomState) -> Estimate:
        """Return the given initial parameters, and estimate the others by `init_params`."""
        n_samples, n_features = matrix.shape
        if self.weights_init is None or self.means_init is None or self.precisions_init is None:
            moments = compute_initial_moments(
                matrix, self.n_components, self.covariance_type, self.init_params, random_state
            )
            counts, means, covariances = estimate_parameters(moments, self.covariance_type, self.reg_covar)
            weights: FloatArray = counts / n_samples
        if self.weights_init is not None:
            weights = validate_weights(self.weights_init, self.n_components)
        if self.means_init is not None:
            means = validate_means(self.means_init, self.n_components, n_features)
        if self.precisions_init is None:
            factors = compute_precision_factors(covariances)
        else:
            factors, covariances = validate_precisions(
                self.precisions_init, self.covariance_type, self.n_components, n_features
            )
        return Estimate(Gaussians(weights, means, factors), covariances)

    def _run_em(self, matrix: BlockMatrix, estimate: Estimate, previous_bound: float) -> _Run:
        run = _Run(estimate, [], converged=False)
        start_time = lap_time = time.perf_counter()
        iterations = iterate_em(matrix, estimate.gaussians, self.covariance_type, self.reg_covar)
        for n_iter, (lower_bound, updated) in enumerate(islice(iterations, self.max_iter), 1):
            change = lower_bound - previous_bound
            previous_bound = lower_bound
            run = _Run(updated, [*run.lower_bounds, lower_bound], converged=bool(abs(change) < self.tol))
            if n_iter % self.verbose_interval == 0:
                details = f"\t time lapse {time.perf_counter() - lap_time:.5f}s\t ll change {change:.5f}"
                self._print_progress(f"  Iteration {n_iter}", details)
                lap_time = time.perf_counter()
            if run.converged:
                break
        details = f" time lapse {time.perf_counter() - start_time:.5f}s\t lower bound {run.lower_bound:.5f}."
        self._print_progress(
            f"Initialization {'converged' if run.converged else 'did not converge'}.", details
        )
        return run

    def _print_progress(self, message: str, details: str = "") -> None:
        if self.verbose:
            print(message + details if self.verbose >= 2 else message)

    def _store_run(self, run: _Run, dtype: np.dtype[Any]) -> None:
        (weights, means, factors), covariances = run.estimate
        self.weights_ = weights.astype(dtype)
        self.means_ = means.astype(dtype)
        self.covariances_ = to_sklearn_shape(covariances, self.covariance_type).astype(dtype)
        self.precisions_cholesky_ = to_sklearn_shape(factors, self.covariance_type).astype(dtype)
        self.precisions_ = to_sklearn_shape(compute_precisions(factors), self.covariance_type).astype(dtype)
        self.converged_ = run.converged
        self.n_iter_ = len(run.lower_bounds)
        self.lower_bound_ = run.lower_bound
        self.lower_bounds_ = run.lower_bounds

    def _check_parameters(self) -> None:
        for name in "n_components", "n_init", "verbose_interval":
            check_number(name, getattr(self, name), 1, integer=True)
        for name in "max_iter", "verbose":
            check_number(name, getattr(self, name), 0, integer=True)
        for name in "tol", "reg_covar":
            check_number(name, getattr(self, name), 0)
        check_choice("covariance_type", self.covariance_type, ("full", "tied", "diag", "spherical"))
        check_choice("init_params", self.init_params, INIT_METHODS)
        check_choice("warm_start", self.warm_start, (True, False))
