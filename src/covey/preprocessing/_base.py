"""The base class of the scalers: input validation, in-place transforms, and the scikit-learn fallback."""

from abc import ABC, abstractmethod
from numbers import Real
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from covey._algorithms.scaling.statistics import check_no_infinity
from covey._algorithms.scaling.tiles import ColumnMap, map_columns, map_columns_in_place
from covey._backend.block_matrix import ArrayMatrix, BlockMatrix
from covey._backend.thread_pool import limit_threads
from covey._backend.validation import validate_block_matrix
from covey._utils.arrays import Array, FloatArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice
from covey._utils.sklearn_fallback import delegate_to_sklearn, make_sklearn_estimator


class BaseScaler(OneToOneFeatureMixin, TransformerMixin, BaseEstimator, ABC):
    """Fits one map per column. Subclasses define the statistics and the map."""

    copy: bool
    n_jobs: int | None
    _sklearn_class: type  # Handles sparse input.
    _boolean_parameters: tuple[str, ...]

    @abstractmethod
    def _fit_rows(self, rows: BlockMatrix, reset: bool) -> None:
        """Set the fitted attributes if `reset`, else update them."""

    @abstractmethod
    def _build_column_map(self, rows: BlockMatrix, inverse: bool) -> ColumnMap:
        """Return the fitted map, or its inverse, for the dtype of `rows`."""

    def _supports_sparse(self) -> bool:
        """Return False if the map has an offset, which would make a sparse matrix dense."""
        return True

    def _check_parameters(self) -> None:
        for name in self._boolean_parameters:
            check_choice(name, getattr(self, name), (True, False))

    def fit(self, X: Any, y: object = None) -> Self:
        """Compute the statistics of X, of shape (n_samples, n_features), ignoring NaN."""
        return self._fit("fit", X)

    def transform(self, X: Any) -> Array:
        """Scale X. NaN and the float dtype are preserved."""
        return self._transform("transform", X, self.copy)

    def inverse_transform(self, X: Any) -> Array:
        """Map X back to the original scale."""
        return self._transform("inverse_transform", X, self.copy)

    def _fit(self, method: str, X: Any, use_sklearn: bool = False, **fit_params: Any) -> Self:
        """Run `method`, which is "fit" or "partial_fit"."""
        self._check_parameters()
        if use_sklearn or issparse(X):
            return delegate_to_sklearn(self, self._sklearn_class, method, X, **fit_params)
        reset = method == "fit" or not hasattr(self, "n_samples_seen_")
        with limit_threads(self.n_jobs):
            self._fit_rows(validate_block_matrix(self, X, reset=reset, **fit_params), reset)
        return self

    def _transform(self, method: str, X: Any, copy: bool) -> Array:
        """Run `method`, which is "transform" or "inverse_transform"."""
        check_is_fitted(self)
        if issparse(X):
            return getattr(make_sklearn_estimator(self, self._sklearn_class, copy=copy), method)(X)
        inverse = method == "inverse_transform"
        # As in scikit-learn, inverse_transform does not check the feature names.
        rows = validate_block_matrix(None if inverse else self, X, reset=False)
        n_features = rows.shape[1]
        expected = getattr(self, "n_features_in_", n_features)
        if n_features != expected:
            raise InputError(
                f"X has {n_features} features, but {type(self).__name__} is expecting {expected} features "
                "as input."
            )
        column_map = self._build_column_map(rows, inverse)
        with limit_threads(self.n_jobs):
            if not copy and isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.flags.writeable:
                check_no_infinity(rows)  # First, so that an error leaves X unmodified.
                map_columns_in_place(ArrayMatrix(np.asarray(X)), column_map)
                return X
            result = map_columns(rows, column_map)
        return result.astype(np.float16) if getattr(X, "dtype", None) == np.float16 else result

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters. `n_jobs=None` is omitted, so that scikit-learn's scaler accepts them all."""
        params = super().get_params(deep)
        return {name: value for name, value in params.items() if name != "n_jobs" or value is not None}

    def set_params(self, **params: Any) -> Self:
        """Set parameters, including `n_jobs`."""
        self.n_jobs = params.pop("n_jobs", self.n_jobs)
        return super().set_params(**params)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scale_") or hasattr(self, "quantiles_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._supports_sparse()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def compute_range_scale(low: FloatArray, high: FloatArray) -> FloatArray:
    """Return high - low, or 1 for a column in which that is only rounding error."""
    magnitude = np.maximum(-low, high)
    # scikit-learn's threshold of 10 eps, made relative for magnitudes below 1.
    small_threshold = 10 * np.finfo(low.dtype).eps * np.minimum(magnitude, 1)
    threshold = np.maximum(small_threshold, 4 * np.finfo(np.float64).eps * magnitude)
    scale = high - low
    return np.where(scale <= threshold, 1, scale)


def check_number_pair(name: str, value: Any) -> tuple[float, float]:
    """Return `value` if it is a tuple of two numbers, else raise InputError."""
    if not (isinstance(value, tuple) and len(value) == 2 and all(isinstance(item, Real) for item in value)):
        raise InputError(f"The {name!r} parameter must be a tuple of two numbers, not {value!r}.")
    return value
