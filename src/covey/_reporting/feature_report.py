"""The HTML report of a feature search: the equation, the errors, and charts of the fit on the test rows."""

from typing import Any, NamedTuple

import numpy as np

from covey._reporting.charts import Axis, Series, View, layout_chart, layout_scatter, to_data_uri
from covey._reporting.colors import get_cluster_color
from covey._reporting.feature_summary import format_error_table, format_headline
from covey._reporting.page import render_template
from covey._results.features import (
    CalibrationCurve,
    DecisionRegions,
    FeatureSummary,
    FitDiagnostics,
    Residuals,
    ResponseCurve,
)
from covey._utils.arrays import IntArray
from covey._utils.formatting import truncate_text

# The alpha, out of 255, of a decision region at confidence 1. The points must stay visible on it.
_MAX_REGION_ALPHA = 75


class _Chart(NamedTuple):
    title: str
    note: str
    layout: Any


def render_report(summary: FeatureSummary, diagnostics: FitDiagnostics) -> str:
    class_names = dict(enumerate(map(str, summary.classes)))
    charts = []
    if diagnostics.response_curve:
        charts.append(_layout_response_curve(diagnostics.response_curve, summary.target, class_names))
    if diagnostics.residuals:
        charts += _layout_residuals(diagnostics.residuals, summary.target)
    if diagnostics.calibration:
        charts.append(_layout_calibration(diagnostics.calibration))
    regions = diagnostics.decision_regions
    confusion_matrix = diagnostics.confusion_matrix
    return render_template(
        "features.html",
        summary=summary,
        headline=format_headline(summary),
        error_table=format_error_table(summary),
        class_names=class_names,
        charts=charts,
        regions=None if regions is None else _layout_decision_regions(regions, class_names),
        confusion_table=None
        if confusion_matrix is None
        else _format_confusion_table(confusion_matrix, class_names),
    )


def _make_reference_line(x: list[float], y: list[float]) -> Series:
    return Series(x, y, "dashed", color_index=-1)


def _layout_response_curve(curve: ResponseCurve, target: str, class_names: dict[int, str]) -> _Chart:
    if curve.classes is None:
        series = [
            Series(curve.x, curve.y, "dots", "Rows held out"),
            Series(curve.grid, curve.outputs[:, 0], "line", "Equation", 1),
        ]
        y_axis = Axis(target)
    else:
        series = [
            Series(curve.grid, probabilities, "line", class_names[code], code)
            for code, probabilities in zip(curve.classes.tolist(), curve.outputs.T, strict=True)
        ]
        y_axis = Axis(f"Probability of each {target}", (0, 1), as_percent=True)
    return _Chart("The fit", "", layout_chart(series, Axis(curve.column), y_axis))


def _layout_residuals(fit: Residuals, target: str) -> list[_Chart]:
    x_axis = Axis(f"Predicted {target}")
    ends = [fit.predicted.min(), fit.predicted.max()]
    actual_layout = layout_chart(
        [Series(fit.predicted, fit.actual, "dots"), _make_reference_line(ends, ends)], x_axis, Axis(target)
    )
    # An exact fit leaves only rounding error, which would look like a pattern on an axis of its own size.
    limit = 1.05 * max(np.abs(fit.residuals).max(), 1e-4 * np.ptp(ends), 1e-300)
    residual_layout = layout_chart(
        [Series(fit.predicted, fit.residuals, "dots"), _make_reference_line(ends, [0, 0])],
        x_axis,
        Axis("Actual minus predicted", (-limit, limit)),
    )
    return [
        _Chart(
            "Actual against predicted", "A perfect model puts every row on the dashed line.", actual_layout
        ),
        _Chart("Residuals", "A curve here would be a pattern that the features miss.", residual_layout),
    ]


def _layout_calibration(curve: CalibrationCurve) -> _Chart:
    ends = [min(curve.confidence.min(), curve.accuracy.min(), 0.5), 1]
    series = [
        _make_reference_line(ends, ends),
        Series(curve.confidence, curve.accuracy),
        Series(curve.confidence, curve.accuracy, "dots"),
    ]
    layout = layout_chart(
        series, Axis("The model's confidence", as_percent=True), Axis("Accuracy", as_percent=True)
    )
    return _Chart("Calibration", "On the dashed line, the model is right as often as it claims.", layout)


def _format_confusion_table(matrix: IntArray, class_names: dict[int, str]) -> list[list[str]]:
    names = [truncate_text(name, 24) for name in class_names.values()]
    rows = [[name, *(f"{count:,}" for count in counts)] for name, counts in zip(names, matrix, strict=True)]
    return [["Actual ↓ Predicted →", *names], *rows]


def _layout_decision_regions(regions: DecisionRegions, class_names: dict[int, str]) -> dict[str, Any]:
    """Lay out the points over an image of the predicted class, whose opacity shows the confidence."""
    x_axis = Axis(regions.columns[0], regions.x_limits)
    y_axis = Axis(regions.columns[1], regions.y_limits)
    view = View(regions.xy, x_axis, y_axis, same_units=regions.same_units)
    colors = np.array([list(bytes.fromhex(get_cluster_color(code)[1:])) for code in class_names])
    pixels = np.dstack([colors[regions.predicted], _MAX_REGION_ALPHA * regions.confidence]).astype(np.uint8)
    return {"scatter": layout_scatter([view], regions.labels, class_names), "image": to_data_uri(pixels)}
