"""Linear and logistic regression on given features, and their cross-validation.

A target `y` is float for regression, and holds class indices from 0 for classification.
"""

import warnings
from typing import NamedTuple

import numpy as np

from covey._algorithms.scaling.standardization import Standardization, fit_standardization
from covey._utils.arrays import Array, FloatArray, IntArray

N_FOLDS = 5

# Up to this many weights, Newton's method is faster than L-BFGS, and it is invariant to the columns' units.
_MAX_NEWTON_WEIGHTS = 150
# A feature that varies by less than this fraction of its mean is rounding error, and is not scaled up.
_MIN_RELATIVE_STD = 1e-14
# Bounds the validation loss of one misclassified row, in nats.
_MAX_ROW_LOSS = 12


class LinearModel(NamedTuple):
    """One row of weights for regression or for the log-odds of two classes, or else one row per class."""

    weights: FloatArray
    intercept: FloatArray
    classes: IntArray | None = None

    def decision_function(self, features: FloatArray) -> FloatArray:
        return features @ self.weights.T + self.intercept

    def predict_log_proba(self, features: FloatArray) -> FloatArray:
        scores = self.decision_function(features)
        if scores.shape[1] == 1:
            scores = np.column_stack([np.zeros(len(scores)), scores])
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def predict(self, features: FloatArray) -> Array:
        scores = self.decision_function(features)
        if self.classes is None:
            return scores[:, 0]
        indices = (scores[:, 0] > 0).astype(int) if len(self.weights) == 1 else scores.argmax(axis=1)
        return self.classes[indices]


def is_categorical(y: Array) -> bool:
    return y.dtype.kind != "f"


def get_responses(y: Array) -> list[FloatArray]:
    """Return `y` itself, or its one-vs-rest indicators. Two classes need only one."""
    if not is_categorical(y):
        return [y]
    classes = np.flatnonzero(np.bincount(y))
    return [(y == code).astype(np.float64) for code in (classes[1:] if len(classes) == 2 else classes)]


def fit_linear_model(
    features: FloatArray, y: Array, *, standardize: bool = True, C: float = 1.0
) -> LinearModel:
    """Fit least squares, or logistic regression with scikit-learn's `C`. Weights are in the input's units."""
    center, scale = fit_standardization(features)
    is_scaled = standardize & (scale > _MIN_RELATIVE_STD * np.abs(center))
    scale = np.where(is_scaled, scale, 1.0)
    scaled = Standardization(center, scale).transform(features)
    if is_categorical(y):
        model = _fit_logistic_regression(scaled, y, C)
    else:
        solution = np.linalg.lstsq(scaled, y - y.mean(), rcond=1e-13)[0]
        model = LinearModel(solution[None], y.mean(keepdims=True))
    weights = model.weights / scale
    return LinearModel(weights, model.intercept - weights @ center, model.classes)


def _fit_logistic_regression(features: FloatArray, y: IntArray, C: float) -> LinearModel:
    counts = np.bincount(y)
    classes = np.flatnonzero(counts)
    if not features.shape[1]:
        log_counts = np.log(counts[classes])
        intercept = np.diff(log_counts) if len(classes) == 2 else log_counts
        return LinearModel(np.empty((len(intercept), 0)), intercept, classes)
    from sklearn.linear_model import LogisticRegression

    n_weights = features.shape[1] * (len(classes) - 1)
    solver = "newton-cholesky" if n_weights <= _MAX_NEWTON_WEIGHTS else "lbfgs"
    with warnings.catch_warnings(action="ignore"):  # A failure to converge shows in the validation error.
        estimator = LogisticRegression(C=C, solver=solver).fit(features, y)
    return LinearModel(estimator.coef_, estimator.intercept_, classes)


def assign_folds(y: Array, rng: np.random.Generator) -> IntArray:
    """Return a random fold for each row, stratified by class. The only row of a class gets -1: no fold."""
    order = rng.permutation(len(y))
    if is_categorical(y):
        order = order[np.argsort(y[order].astype(np.int16), kind="stable")]
    folds = np.empty(len(y), np.intp)
    folds[order] = np.arange(len(y)) % N_FOLDS
    return np.where(np.bincount(y)[y] > 1, folds, -1) if is_categorical(y) else folds


def compute_cv_loss(features: FloatArray, y: Array, folds: IntArray, C: float) -> float:
    """Return the cross-validated negative log-likelihood, in nats.

    For regression the likelihood is heavy-tailed, so a formula gains little by fitting a few outliers.
    """
    fold_errors = []
    for fold in range(folds.max() + 1):
        is_test = folds == fold
        model = fit_linear_model(features[~is_test], y[~is_test], C=C)
        if model.classes is None:
            fold_errors.append(np.abs(model.predict(features[is_test]) - y[is_test]))
        else:
            true_indices = np.searchsorted(model.classes, y[is_test])[:, None]
            log_proba = np.take_along_axis(model.predict_log_proba(features[is_test]), true_indices, axis=1)
            fold_errors.append(-log_proba.clip(-_MAX_ROW_LOSS))
    errors = np.concatenate(fold_errors)
    if is_categorical(y):
        return errors.sum()
    return np.log(errors + 2 * np.median(errors) + 1e-9 * y.std() + 1e-300).sum()
