"""The records of a feature search: its summary, and the diagnostics of its fit."""

from dataclasses import dataclass
from typing import Any

from covey._utils.arrays import Array, FloatArray, IntArray


@dataclass(frozen=True)
class FeatureSummary:
    """The features, the equation and the test errors. `FeatureResult` documents the fields."""

    source: str
    target: str
    classes: list[Any]
    features: list[str]
    formulas: list[str]
    equation: str
    metric: str
    errors: dict[str, float]
    r2: dict[str, float] | None
    ordered: bool
    columns_used: list[str]
    columns_skipped: dict[str, str]
    notes: list[str]
    n_train: int
    n_test: int


@dataclass(frozen=True, eq=False)
class ResponseCurve:
    """The output of a model that reads one column, on a grid, with a sample of test rows (`x`, `y`)."""

    column: str
    x: FloatArray
    y: Array
    grid: FloatArray
    outputs: FloatArray  # Shape (len(grid), 1) for regression; else each class's probability.
    classes: IntArray | None  # The class index of each column of `outputs`.


@dataclass(frozen=True, eq=False)
class Residuals:
    """The target, the prediction and their difference, for a sample of test rows."""

    actual: FloatArray
    predicted: FloatArray
    residuals: FloatArray


@dataclass(frozen=True, eq=False)
class CalibrationCurve:
    """The mean confidence and the accuracy of test rows, in equal-count bins of confidence."""

    confidence: FloatArray
    accuracy: FloatArray


@dataclass(frozen=True, eq=False)
class DecisionRegions:
    """A classifier's predictions on a grid over two columns, with a sample of test rows (`xy`, `labels`)."""

    columns: tuple[str, str]
    xy: FloatArray
    labels: IntArray
    x_limits: tuple[float, float]
    y_limits: tuple[float, float]
    same_units: bool
    # Images of the grid: the first row is at the upper y limit.
    predicted: IntArray
    confidence: FloatArray


@dataclass(frozen=True, eq=False)
class FitDiagnostics:
    """The diagnostics on the test rows. Those that do not apply to the model are None."""

    response_curve: ResponseCurve | None = None
    residuals: Residuals | None = None
    calibration: CalibrationCurve | None = None
    confusion_matrix: IntArray | None = None  # Actual classes in rows, predicted ones in columns.
    decision_regions: DecisionRegions | None = None
