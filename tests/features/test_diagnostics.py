"""Diagnostics of a feature model on test rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix

from covey._algorithms.symbolic_regression.feature_model import FeatureMap, FeatureModel
from covey._algorithms.symbolic_regression.formula import as_term, make_column
from covey._algorithms.symbolic_regression.linear_model import LinearModel
from covey._inspection.feature_diagnostics import compute_calibration_curve, compute_diagnostics
from covey._reporting.charts import Axis, View, layout_scatter


def make_half_plane_case(x_scale):
    """Return random rows and labels, and the diagnostics of a model that predicts 1 where x1 > x0."""
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (100, 2)) * [x_scale, 1]
    y = rng.integers(2, size=100)
    feature_map = FeatureMap.fit([as_term(make_column(index)) for index in range(2)], X)
    model = FeatureModel(feature_map, LinearModel(np.array([[-1.0, 1.0]]), np.zeros(1), np.arange(2)))
    return X, y, compute_diagnostics(model, X, y, ["a", "b"], n_classes=2)


def test_confusion_matrix_matches_sklearn():
    X, y, diagnostics = make_half_plane_case(1)
    assert_array_equal(diagnostics.confusion_matrix, confusion_matrix(y, X[:, 1] > X[:, 0]))


def test_calibration_curve_bins_by_confidence():
    confidence = np.tile([0.9, 0.6], 15)
    curve = compute_calibration_curve(confidence, confidence > 0.7)
    assert_allclose(curve.confidence, [0.6, 0.9])
    assert_allclose(curve.accuracy, [0, 1])


@pytest.mark.parametrize("x_scale", [0.5, 1, 2.8, 10])
def test_decision_regions_fill_the_chart(x_scale):
    regions = make_half_plane_case(x_scale)[2].decision_regions
    assert (regions.predicted[0, 0], regions.predicted[-1, -1]) == (1, 0)
    x_axis, y_axis = Axis("a", regions.x_limits), Axis("b", regions.y_limits)
    (panel,) = layout_scatter([View(regions.xy, x_axis, y_axis, same_units=regions.same_units)])["panels"]
    assert_allclose([panel["x"].low, panel["x"].high], regions.x_limits)
    assert_allclose([panel["y"].low, panel["y"].high], regions.y_limits)
