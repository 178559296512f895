"""Evaluates a feature model on test rows: errors, residuals, calibration, confusion and decision regions."""

from collections.abc import Sequence

import numpy as np

from covey._algorithms.sampling import sample_indices
from covey._algorithms.symbolic_regression.feature_model import FeatureModel
from covey._algorithms.symbolic_regression.linear_model import fit_linear_model, is_categorical
from covey._results.features import (
    CalibrationCurve,
    DecisionRegions,
    FitDiagnostics,
    Residuals,
    ResponseCurve,
)
from covey._utils.arrays import Array, FloatArray, IntArray

# The number of test rows and of grid points trade the size of a report for detail.
_MAX_POINTS = 3000
_CURVE_RESOLUTION = 600
_REGION_RESOLUTION = 400
# Smaller calibration bins give accuracies that are mostly noise.
_MIN_BIN_ROWS = 15
_MAX_BINS = 12
# The grid of decision regions extends beyond the points by this fraction of their range.
_REGION_MARGIN = 0.04
# Two columns whose ranges differ by less than this factor are taken to have the same units.
_MAX_RANGE_RATIO = 3
# The grid of such columns is widened to these bounds of width over height, so it fills an undistorted chart.
_REGION_ASPECT_LIMITS = (1.25, 2.2)


def predict_baselines(X_train: FloatArray, y_train: Array, X_test: FloatArray) -> dict[str, Array]:
    """Return the test predictions of a constant, and of linear models on raw and standardized columns."""
    return {
        "baseline": fit_linear_model(X_train[:, :0], y_train).predict(X_test[:, :0]),
        "raw": fit_linear_model(X_train, y_train, standardize=False).predict(X_test),
        "standardised": fit_linear_model(X_train, y_train).predict(X_test),
    }


def compute_error(y: Array, predicted: Array) -> float:
    """Return the error rate for class indices, or else the mean squared error."""
    return float(np.mean(predicted != y if is_categorical(y) else (predicted - y) ** 2))


def compute_r2(y: Array, errors: dict[str, float]) -> dict[str, float] | None:
    """Convert mean squared errors to R². Return None for class indices, or a constant `y`."""
    variance = 0 if is_categorical(y) else float(y.var())
    return {name: 1 - error / variance for name, error in errors.items()} if variance else None


def compute_diagnostics(
    model: FeatureModel, X: FloatArray, y: Array, column_names: Sequence[str], n_classes: int
) -> FitDiagnostics:
    """Return the diagnostics that apply to a model, on the test rows `X` and `y`."""
    columns = model.feature_map.input_columns
    if not columns:
        return FitDiagnostics()
    features = model.feature_map.transform(X).values
    predicted = model.linear.predict(features)
    rows = sample_indices(len(y), _MAX_POINTS)
    curve = None
    if len(columns) == 1:
        curve = _compute_response_curve(model, X[rows], y[rows], columns[0], column_names)
    if not is_categorical(y):
        return FitDiagnostics(curve, Residuals(y[rows], predicted[rows], y[rows] - predicted[rows]))
    plane = [0, 1] if X.shape[1] == 2 else columns
    regions = None
    if len(plane) == 2:
        regions = _compute_decision_regions(model, X[rows], y[rows], plane, column_names)
    return FitDiagnostics(
        response_curve=curve,
        calibration=compute_calibration_curve(_compute_confidence(model, features), predicted == y),
        confusion_matrix=compute_confusion_matrix(y, predicted, n_classes),
        decision_regions=regions,
    )


def compute_confusion_matrix(y: IntArray, predicted: IntArray, n_classes: int) -> IntArray:
    return np.bincount(y * n_classes + predicted, minlength=n_classes**2).reshape(n_classes, n_classes)


def compute_calibration_curve(confidence: FloatArray, is_correct: Array) -> CalibrationCurve:
    n_bins = np.clip(len(confidence) // _MIN_BIN_ROWS, 1, _MAX_BINS)
    bins = np.array_split(np.argsort(confidence), n_bins)
    return CalibrationCurve(
        confidence=np.array([confidence[rows].mean() for rows in bins]),
        accuracy=np.array([is_correct[rows].mean() for rows in bins]),
    )


def _compute_confidence(model: FeatureModel, features: FloatArray) -> FloatArray:
    """Return the probability of the predicted class."""
    return np.exp(model.linear.predict_log_proba(features).max(axis=1))


def _compute_response_curve(
    model: FeatureModel, X: FloatArray, y: Array, column: int, column_names: Sequence[str]
) -> ResponseCurve:
    x = X[:, column]
    grid = np.linspace(x.min(), x.max(), _CURVE_RESOLUTION)
    features = model.feature_map.restrict_columns([column]).transform(grid[:, None]).values
    if model.linear.classes is None:
        outputs = model.linear.decision_function(features)
    else:
        outputs = np.exp(model.linear.predict_log_proba(features))
    return ResponseCurve(column_names[column], x, y, grid, outputs, model.linear.classes)


def _compute_decision_regions(
    model: FeatureModel, X: FloatArray, y: IntArray, columns: list[int], column_names: Sequence[str]
) -> DecisionRegions:
    xy = X[:, columns]
    ranges = np.ptp(xy, axis=0)
    same_units = bool(ranges.max() < _MAX_RANGE_RATIO * ranges.min())
    (left, right), (bottom, top) = _compute_grid_limits(xy, same_units).tolist()
    grid = np.meshgrid(
        np.linspace(left, right, _REGION_RESOLUTION), np.linspace(top, bottom, _REGION_RESOLUTION)
    )
    points = np.column_stack([coordinate.ravel() for coordinate in grid])
    features = model.feature_map.restrict_columns(columns).transform(points).values
    return DecisionRegions(
        columns=(column_names[columns[0]], column_names[columns[1]]),
        xy=xy,
        labels=y,
        x_limits=(left, right),
        y_limits=(bottom, top),
        same_units=same_units,
        predicted=model.linear.predict(features).reshape(grid[0].shape),
        confidence=_compute_confidence(model, features).reshape(grid[0].shape),
    )


def _compute_grid_limits(xy: FloatArray, same_units: bool) -> FloatArray:
    """Return the lower and upper limit of each of the two columns."""
    limits = np.column_stack([xy.min(axis=0), xy.max(axis=0)])
    for axis, (low, high) in enumerate(limits.tolist()):
        margin = _REGION_MARGIN * (high - low) or 0.5 * abs(low) or 1  # A constant column needs a range too.
        limits[axis] += -margin, margin
    if same_units:
        width, height = np.ptp(limits, axis=1)
        aspect = np.clip(width / height, *_REGION_ASPECT_LIMITS)
        padding = np.maximum([aspect * height - width, width / aspect - height], 0)
        limits += np.outer(padding, [-0.5, 0.5])
    return limits
