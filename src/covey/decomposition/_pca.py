"""The PCA estimator."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.decomposition import PCA as SklearnPCA
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from covey._algorithms.pca.fit import PCAFit, fit_pca
from covey._algorithms.pca.likelihood import ProbabilisticPCA, estimate_rank
from covey._algorithms.pca.projection import project_rows, reconstruct_rows
from covey._backend.block_matrix import BlockMatrix
from covey._backend.thread_pool import limit_threads
from covey._backend.validation import validate_block_matrix
from covey._utils.arrays import Array, FloatArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, check_number
from covey._utils.sklearn_dispatch import drop_in
from covey._utils.sklearn_fallback import delegate_to_sklearn, make_sklearn_estimator

_TRUNCATED_SOLVERS = ("arpack", "randomized")


@drop_in
class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal component analysis: the orthogonal directions of greatest variance.

    The solver depends on the shape of X: the covariance matrix if it is tall, the Gram matrix if it is wide,
    and block Lanczos iteration if both dimensions are large. All agree with a full SVD, also at large
    offsets, and none copies X. With m = min(X.shape), a fit takes at most O(X.size · m) time and O(m²) memory
    per thread. Sparse matrices are delegated to scikit-learn.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        A count; a fraction, for the fewest components that explain more than that fraction of the variance;
        "mle", for Minka's estimate; or None, for min(n_samples, n_features).
    whiten : bool, default=False
        Whether to scale the scores to unit variance. A component with zero variance has scores of 0.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "full" is accurate to rounding error. The others may use float32 products for float32 data, or
        iterate, where the variances keep a relative accuracy of 1e-4 (float32) or 1e-7 (float64). Each
        accepts the same values of `n_components` as in scikit-learn.
    copy, tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Used only for sparse matrices. Dense X is never modified, and its result is deterministic.
    n_jobs : int, optional
        The number of threads; by default, one per core.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        Orthonormal rows, each with its largest entry positive.
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray of shape (n_components_,)
        The variance has divisor n_samples - 1.
    mean_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the omitted components.
    n_components_, n_samples_ : int

    Examples
    --------
    >>> pca = PCA(n_components=1).fit([[-3, 4], [0, 0], [3, -4]])
    >>> pca.components_.round(6), pca.explained_variance_.round(6)
    (array([[-0.6,  0.8]]), array([25.]))
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.copy = copy
        self.whiten = whiten
        self.svd_solver = svd_solver
        self.tol = tol
        self.iterated_power = iterated_power
        self.n_oversamples = n_oversamples
        self.power_iteration_normalizer = power_iteration_normalizer
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None) -> Self:
        """Compute the components of X, of shape (n_samples, n_features)."""
        if issparse(X):
            return delegate_to_sklearn(self, SklearnPCA, "fit", X)
        with limit_threads(self.n_jobs):
            self._fit(validate_block_matrix(self, X))
        return self

    def fit_transform(self, X: Any, y: object = None) -> Array:
        """Fit, and return the scores of X."""
        if issparse(X):
            return delegate_to_sklearn(self, SklearnPCA, "fit_transform", X)
        with limit_threads(self.n_jobs):
            rows = validate_block_matrix(self, X)
            scores = self._fit(rows).training_scores
            if scores is None:
                return self._project_rows(rows)
        scale = self._compute_whitening_scale() if self.whiten else 1
        return scores[:, : self.n_components_] * scale

    def transform(self, X: Any) -> Array:
        """Return the scores of X, of shape (n_samples, n_components_)."""
        check_is_fitted(self)
        if issparse(X):
            return make_sklearn_estimator(self, SklearnPCA).transform(X)
        with limit_threads(self.n_jobs):
            return self._project_rows(validate_block_matrix(self, X, reset=False))

    def inverse_transform(self, X: Any) -> Array:
        """Reconstruct samples from their scores X, of shape (n_samples, n_components_)."""
        check_is_fitted(self)
        scores = validate_block_matrix(None, X)
        components = self.components_
        if scores.shape[1] != len(components):
            raise InputError(
                f"X has {scores.shape[1]} columns, but this PCA has {len(components)} components."
            )
        if self.whiten:
            components = components * self._component_std[:, None]
        with limit_threads(self.n_jobs):
            return reconstruct_rows(scores, self.mean_, components)

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood under probabilistic PCA (Tipping and Bishop, 1999)."""
        with limit_threads(self.n_jobs):
            return self._build_probabilistic_model().compute_log_likelihood(
                validate_block_matrix(self, X, reset=False)
            )

    def score(self, X: Any, y: object = None) -> float:
        """Return the mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def get_covariance(self) -> FloatArray:
        """Return the covariance matrix of the probabilistic model."""
        return self._build_probabilistic_model().compute_covariance()

    def get_precision(self) -> FloatArray:
        """Return the inverse of `get_covariance`."""
        return self._build_probabilistic_model().compute_precision()

    def _fit(self, rows: BlockMatrix) -> PCAFit:
        self._check_parameters()
        fit = fit_pca(rows, self._resolve_n_components(*rows.shape), exact=self.svd_solver == "full")
        n_rows = rows.shape[0]
        k = len(fit.components)
        if self.n_components == "mle":
            k = estimate_rank(fit.variance, n_rows)
        self.n_samples_ = n_rows
        self.n_components_ = k
        self.mean_ = fit.mean
        self.components_ = fit.components[:k]
        self.explained_variance_ = fit.variance[:k].astype(rows.dtype)
        self.explained_variance_ratio_ = fit.variance_ratio[:k].astype(rows.dtype)
        self.singular_values_ = np.sqrt(fit.variance[:k] * (n_rows - 1)).astype(rows.dtype)
        residual_variance = fit.residual_variance + fit.variance[k:].sum()
        self.noise_variance_ = rows.dtype.type(residual_variance / max(min(rows.shape) - k, 1))
        return fit

    def _check_parameters(self) -> None:
        check_choice("copy", self.copy, (True, False))
        check_choice("whiten", self.whiten, (True, False))
        check_choice("svd_solver", self.svd_solver, ("auto", "full", "covariance_eigh", *_TRUNCATED_SOLVERS))
        check_choice(
            "power_iteration_normalizer", self.power_iteration_normalizer, ("auto", "QR", "LU", "none")
        )
        check_number("tol", self.tol, 0)
        check_number("n_oversamples", self.n_oversamples, 1, integer=True)
        if self.iterated_power != "auto":
            check_number("iterated_power", self.iterated_power, 0, integer=True)
        if not isinstance(self.random_state, Integral):
            check_random_state(self.random_state)

    def _resolve_n_components(self, n_rows: int, n_columns: int) -> int | float:
        """Return the count or the variance fraction to fit, with scikit-learn's limits for `svd_solver`."""
        n_components = self.n_components
        max_components = min(n_rows, n_columns)
        solver = "full" if self.svd_solver == "auto" else self.svd_solver
        if n_components is None:
            return max_components - 1 if solver == "arpack" else max_components
        if n_components == "mle":
            if solver in _TRUNCATED_SOLVERS:
                raise InputError(f"n_components='mle' cannot be a string with svd_solver={solver!r}.")
            if n_rows < n_columns:
                raise InputError("n_components='mle' is only supported if n_samples >= n_features.")
            return max_components

        is_count = isinstance(n_components, Integral)
        if not (is_count or (isinstance(n_components, Real) and 0 < float(n_components) < 1)):
            raise InputError(
                "The 'n_components' parameter must be an integer, a fraction between 0 and 1, 'mle' or None, "
                f"not {n_components!r}."
            )
        min_components = 1 if solver in _TRUNCATED_SOLVERS else 0
        limit_text = f"min(n_samples, n_features)={max_components} with svd_solver={solver!r}"
        if not min_components <= float(n_components) <= max_components:
            raise InputError(
                f"n_components={n_components} must be between {min_components} and {limit_text}."
            )
        if solver == "arpack" and n_components == max_components:
            raise InputError(f"n_components={n_components} must be strictly less than {limit_text}.")
        return int(n_components) if is_count else float(n_components)

    def _project_rows(self, rows: BlockMatrix) -> Array:
        min_std = float(self._component_std.min(initial=np.inf))
        if not self.whiten:
            return project_rows(rows, self.mean_, self.components_, min_std)
        # Scale the scores or the components, whichever array is smaller.
        scale = self._compute_whitening_scale()
        if rows.shape[0] < rows.shape[1]:
            return project_rows(rows, self.mean_, self.components_, min_std) * scale
        return project_rows(rows, self.mean_, self.components_ * scale[:, None], min_std)

    def _compute_whitening_scale(self) -> FloatArray:
        """Return the reciprocal standard deviation of each component, or 0 if it has no variance."""
        return 1 / np.where(self._component_std > 0, self._component_std, np.inf)

    def _build_probabilistic_model(self) -> ProbabilisticPCA:
        check_is_fitted(self)
        noise_variance = float(self.noise_variance_)
        signal_variance = np.maximum(self.explained_variance_ - noise_variance, 0)
        if self.whiten:  # As in scikit-learn, whose whitened model multiplies by each variance again.
            signal_variance *= self.explained_variance_
        return ProbabilisticPCA(
            self.mean_, self.components_, signal_variance + noise_variance, noise_variance
        )

    @property
    def _component_std(self) -> FloatArray:
        """The square root of `explained_variance_`, which itself may underflow or overflow float32."""
        return self.singular_values_ / math.sqrt(max(self.n_samples_ - 1, 1))

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = self.svd_solver in ("auto", "arpack", "covariance_eigh")
        return tags
