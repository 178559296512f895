"""StandardScaler, which scales by each column's mean and standard deviation."""

from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn import preprocessing
from sklearn.callback import CallbackSupportMixin, with_callbacks

from covey._algorithms.scaling.affine_map import AffineMap
from covey._algorithms.scaling.statistics import Moments, compute_moments
from covey._backend.block_matrix import BlockMatrix
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.sklearn_dispatch import drop_in
from covey.preprocessing._base import BaseScaler

# The rounding error of a mean is assumed to grow with the sample count only up to this count.
_MAX_ERROR_GROWTH = 10_000


@drop_in
class StandardScaler(CallbackSupportMixin, BaseScaler):
    """Standardize each column to a mean of 0 and a standard deviation of 1.

    Fitting is one pass over X, accumulated in float64, with no copy. A column that is constant up to rounding
    error gets a scale of 1. Sparse matrices are delegated to scikit-learn.

    Parameters
    ----------
    copy : bool, default=True
        If False, a writable NumPy array of floats is scaled in place.
    with_mean, with_std : bool, default=True
        Whether to subtract the mean, and whether to divide by the standard deviation.
    n_jobs : int, optional
        The number of threads; by default, one per core.

    Attributes
    ----------
    mean_, var_, scale_ : float64 ndarray of shape (n_features,), or None where not needed
        The variance has divisor n, and `scale_` is its square root.
    n_samples_seen_ : float, or ndarray of shape (n_features,) if NaN counts differ by column
        The count, or the total weight, of the non-NaN values.

    Examples
    --------
    >>> StandardScaler().fit_transform([[1.0], [float("nan")], [3.0]]).ravel()
    array([-1., nan,  1.])
    """

    _sklearn_class = preprocessing.StandardScaler
    _boolean_parameters = ("copy", "with_mean", "with_std")
    mean_: Any
    var_: Any
    n_samples_seen_: Any

    def __init__(
        self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True, n_jobs: int | None = None
    ) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: object = None, sample_weight: Any = None, **params: Any) -> Self:
        """Compute the mean and variance of each column, ignoring NaN. `params` are routed to callbacks."""
        return self._fit_with_callbacks("fit", X, y, sample_weight, params)

    def partial_fit(self, X: Any, y: object = None, sample_weight: Any = None, **params: Any) -> Self:
        """Update the statistics with the rows of X."""
        for parameter, attribute in ("with_mean", "mean_"), ("with_std", "var_"):
            if getattr(self, parameter) and getattr(self, attribute, ...) is None:
                raise InputError(
                    f"{parameter}=True, but the earlier batches were fitted without `{attribute}`; "
                    "call fit, or start again with a new scaler."
                )
        return self._fit_with_callbacks("partial_fit", X, y, sample_weight, params)

    def transform(self, X: Any, copy: bool | None = None) -> Array:
        """Scale X. NaN and the float dtype are preserved. `copy` overrides the constructor parameter."""
        return self._transform("transform", X, self.copy if copy is None else copy)

    def inverse_transform(self, X: Any, copy: bool | None = None) -> Array:
        """Map X back to the original scale."""
        return self._transform("inverse_transform", X, self.copy if copy is None else copy)

    @with_callbacks
    def _fit_with_callbacks(
        self, method: str, X: Any, y: object, sample_weight: Any, params: dict[str, Any]
    ) -> Self:
        has_metadata = params or (sample_weight is not None and hasattr(self, "_skl_callbacks"))
        if issparse(X) or has_metadata:  # scikit-learn then calls the callbacks and routes their metadata.
            return self._fit(method, X, use_sklearn=True, y=y, sample_weight=sample_weight, **params)
        context = self._init_callback_context()
        task = {"estimator": self, "X": X, "y": y, "metadata": {"sample_weight": sample_weight}}
        context.call_on_fit_task_begin(**task)
        self._fit(method, X, sample_weight=sample_weight)
        context.call_on_fit_task_end(**task, reconstruction_attributes={})
        return self

    def _supports_sparse(self) -> bool:
        return not self.with_mean

    def _fit_rows(self, rows: BlockMatrix, reset: bool) -> None:
        moments = compute_moments(rows)
        if not reset:
            moments = self._get_fitted_moments(rows.shape[1]).merge(moments)
        weight = moments.weight
        if self.with_std and (overflows := (weight > 0) & ~np.isfinite(moments.variance)).any():
            raise InputError(
                f"Column {overflows.argmax()} of X has values too large to square; "
                "rescale it, or use MaxAbsScaler."
            )
        self.n_samples_seen_ = weight[0] if (weight == weight[0]).all() else weight
        self.mean_ = moments.mean if self.with_mean or self.with_std else None
        self.var_ = None
        self.scale_ = None
        if self.with_std:
            # scikit-learn's bound on the rounding error of the mean, with the sample count capped.
            mean_error = np.clip(weight, 1, _MAX_ERROR_GROWTH) * np.finfo(np.float64).eps * abs(moments.mean)
            std = np.sqrt(moments.variance)
            self.var_ = moments.variance
            self.scale_ = np.where(std <= mean_error, 1, std)

    def _get_fitted_moments(self, n_features: int) -> Moments:
        """Return the fitted attributes as per-column arrays, with zeros for those that are None."""
        zeros = np.zeros(n_features)
        attributes = (self.n_samples_seen_, self.mean_, self.var_)
        return Moments(*(zeros if value is None else zeros + value for value in attributes))

    def _build_column_map(self, rows: BlockMatrix, inverse: bool) -> AffineMap:
        mean = self.mean_ if self.with_mean else None
        scale = self.scale_ if self.with_std else None
        return AffineMap(rows, mean, scale, divide=not inverse)
