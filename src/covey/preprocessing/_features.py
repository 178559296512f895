"""Feature engineering transformers: symbolic feature search, and polar coordinates."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from covey._algorithms.symbolic_regression.feature_model import describe_imputation
from covey._algorithms.symbolic_regression.feature_selection import FORMULA_LIMIT, fit_feature_model
from covey._algorithms.symbolic_regression.linear_model import get_responses
from covey._algorithms.symbolic_regression.polar_center import fit_circle_center, fit_supervised_center
from covey._backend.thread_pool import limit_threads
from covey._utils.arrays import Array, FloatArray
from covey._utils.exceptions import InputError
from covey._utils.finite import raise_non_finite
from covey._utils.parameters import check_number
from covey._utils.validation import validate_matrix
from covey._workflows.features.target_encoding import EncodedTarget, Task, encode_target

# With fewer rows, some cross-validation fold is empty, and a supervised center is not determined.
_MIN_SAMPLES = 5


def _validate_finite_matrix(estimator: Any, X: Any, *, reset: bool, min_rows: int = 1) -> FloatArray:
    matrix = validate_matrix(estimator, X, reset=reset, min_rows=min_rows).astype(np.float64, copy=False)
    if not np.isfinite(matrix).all():
        raise_non_finite(matrix)
    return matrix


def _validate_target(X: FloatArray, y: Any, task: Task) -> EncodedTarget:
    y = column_or_1d(y, warn=True)
    check_consistent_length(X, y)
    if y.dtype == object and not any(isinstance(value, str) for value in y):
        y = np.array(y.tolist())
    is_complete = all(isinstance(value, str) for value in y) if y.dtype.kind in "OU" else np.isfinite(y).all()
    if not is_complete:
        raise InputError("y contains NaN, infinity or None; drop those rows, as find_features does.")
    return encode_target(y, task, "y")


def _get_input_names(estimator: Any, input_features: Any) -> list[str]:
    """Return the names of the input's columns, by scikit-learn's rules."""
    return [str(name) for name in OneToOneFeatureMixin.get_feature_names_out(estimator, input_features)]


class FeatureSearch(TransformerMixin, BaseEstimator):
    """Replace the columns with the few formulas that make a linear or logistic model fit the target.

    This is the search of `covey.find_features`, on all the rows that `fit` is given. Where no transform helps
    beyond chance, the features are the significant raw columns. Where there are none, `features_` is empty
    and `transform` returns one column of ones, so that the next step of a pipeline predicts the baseline.

    Parameters
    ----------
    max_formulas : int, default 8
    task : {"auto", "regression", "classification"}, default "auto"
    random_state : int, RandomState or None, default 0
        See `covey.find_features` for these three.
    n_jobs : int, optional
        The number of threads; by default, every core.

    Attributes
    ----------
    features_ : list of str
        The features, as formulas in the input's column names.
    equation_ : str
        The linear or logistic model on them.

    Examples
    --------
    >>> import numpy as np
    >>> from covey.preprocessing import FeatureSearch
    >>> X = np.random.default_rng(0).uniform(1, 5, (200, 3))
    >>> FeatureSearch().fit(X, X[:, 0] / X[:, 2] ** 2).features_
    ['x0/x2^2']
    """

    def __init__(
        self, max_formulas: int = 8, *, task: Task = "auto", random_state: Any = 0, n_jobs: int | None = None
    ) -> None:
        self.max_formulas = max_formulas
        self.task = task
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any) -> Self:
        """Search X, of shape (n_samples, n_features), for the features of y: numbers or class labels."""
        check_number("max_formulas", self.max_formulas, 1, FORMULA_LIMIT, integer=True)
        X = _validate_finite_matrix(self, X, reset=True, min_rows=_MIN_SAMPLES)
        target, labels = _validate_target(X, y, self.task)
        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        with limit_threads(self.n_jobs):
            self._model = fit_feature_model(X, target, self.max_formulas, rng)
        column_names = _get_input_names(self, None)
        self.features_ = self._model.feature_map.get_feature_names(column_names)
        self.equation_ = self._model.format_equation(column_names, "y", labels)
        return self

    def transform(self, X: Any) -> FloatArray:
        """Return the features. Outside a formula's domain, warn and impute its training median."""
        check_is_fitted(self, "features_")
        with limit_threads(self.n_jobs):
            values, n_imputed = self._model.feature_map.transform(
                _validate_finite_matrix(self, X, reset=False)
            )
        if note := describe_imputation(n_imputed, self.features_):
            warnings.warn(note, stacklevel=3)
        return values if self.features_ else np.ones((len(values), 1))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return the formulas, written in the given names or those seen in `fit`."""
        check_is_fitted(self, "features_")
        names = self._model.feature_map.get_feature_names(_get_input_names(self, input_features))
        return np.array(names or ["1"], dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class PolarTransformer(TransformerMixin, BaseEstimator):
    """Replace the first two columns with the radius and the angle about a center. Any others pass through.

    The angle is in radians, from -π to π, counterclockwise from the first column's axis. It jumps by 2π to
    the left of the center, so exclude it from a linear model in which only the distance matters.

    Parameters
    ----------
    center : pair of floats, optional
        By default it is fitted. Given a target, it is the point about which a smooth function of the radius,
        or of the angle, fits that target best. Without one, it is the center of the least-squares circle.

    Attributes
    ----------
    center_ : ndarray of shape (2,)

    Examples
    --------
    >>> from covey.preprocessing import PolarTransformer
    >>> PolarTransformer(center=(1, 1)).fit_transform([[4, 5], [3, 1]]).round(3).tolist()
    [[5.0, 0.927], [2.0, 0.0]]
    """

    def __init__(self, center: Any = None) -> None:
        self.center = center

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the center to X, of shape (n_samples, n_features), and to numbers or labels y, if given."""
        X = _validate_finite_matrix(self, X, reset=True)
        if X.shape[1] < 2:
            raise InputError("X has 1 feature(s), but a radius and an angle need two.")
        if self.center is not None:
            center = np.array(self.center)
            if center.shape != (2,) or center.dtype.kind not in "iuf" or not np.isfinite(center).all():
                raise InputError(f"The 'center' parameter must be two finite numbers, not {self.center!r}.")
            self.center_: FloatArray = center.astype(np.float64)
        elif y is None or len(X) < _MIN_SAMPLES:
            self.center_ = fit_circle_center(X[:, :2])
        else:
            responses = get_responses(_validate_target(X, y, "auto").y)
            self.center_ = fit_supervised_center(X[:, :2], responses)
        return self

    def transform(self, X: Any) -> FloatArray:
        """Return the radius, the angle and any further columns."""
        check_is_fitted(self, "center_")
        X = _validate_finite_matrix(self, X, reset=False)
        dx = X[:, 0] - self.center_[0]
        dy = X[:, 1] - self.center_[1]
        return np.column_stack([np.hypot(dx, dy), np.arctan2(dy, dx), X[:, 2:]])

    def inverse_transform(self, X: Any) -> FloatArray:
        """Return the points that have these radii and angles."""
        check_is_fitted(self, "center_")
        X = _validate_finite_matrix(None, X, reset=False)
        if X.shape[1] != self.n_features_in_:
            raise InputError(f"X has {X.shape[1]} features, but {self.n_features_in_} are expected.")
        offsets = X[:, :1] * np.column_stack([np.cos(X[:, 1]), np.sin(X[:, 1])])
        return np.column_stack([offsets + self.center_, X[:, 2:]])

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Return "radius", "angle" and the names of any further columns."""
        check_is_fitted(self, "center_")
        return np.array(["radius", "angle", *_get_input_names(self, input_features)[2:]], dtype=object)
