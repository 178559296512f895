"""FeatureSearch and PolarTransformer."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_circles
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from covey.preprocessing import FeatureSearch, PolarTransformer

X = np.random.default_rng(0).uniform(1, 5, (200, 3))


@pytest.mark.parametrize("estimator", [FeatureSearch(max_formulas=1), PolarTransformer()], ids=repr)
def test_sklearn_estimator_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_pipeline_separates_circles():
    points, labels = make_circles(300, noise=0.05, factor=0.5, random_state=0)
    for step in FeatureSearch(), PolarTransformer():
        assert (
            cross_val_score(make_pipeline(step, LogisticRegression()), points + 7, labels, cv=2).min() > 0.97
        )


def test_feature_names_use_frame_columns():
    frame = pd.DataFrame(X, columns=["mass", "top speed", "unused"])
    features = FeatureSearch().set_output(transform="pandas").fit_transform(frame, X[:, 0] * X[:, 1] ** 2 / 2)
    assert list(features) == ["mass*`top speed`^2"]
    assert_allclose(features.iloc[:, 0], X[:, 0] * X[:, 1] ** 2)


def test_pipeline_predicts_mean_without_features():
    y = np.random.default_rng(1).normal(size=200)
    pipeline = make_pipeline(FeatureSearch(), LinearRegression()).fit(X, y)
    assert pipeline[0].features_ == []
    assert_allclose(pipeline.predict(X), y.mean())


def test_zero_divisor_warns():
    search = FeatureSearch().fit(X, X[:, 0] / X[:, 1])
    with pytest.warns(UserWarning, match="x0/x1 in 1 row"):
        assert search.transform([[1, 0, 1]]) == np.median(X[:, 0] / X[:, 1])


def test_features_are_independent_of_memory_layout(layout):
    integers = np.round(10 * X)
    assert FeatureSearch().fit(layout(integers), integers[:, 0] / integers[:, 2]).features_ == ["x0/x2"]


def test_output_is_independent_of_thread_count():
    y = np.sin(X[:, 0] * X[:, 1] / 3) + np.random.default_rng(1).normal(0, 0.1, 200)
    assert_array_equal(*(FeatureSearch(n_jobs=n_jobs).fit_transform(X, y) for n_jobs in (1, 3)))


@pytest.mark.parametrize("target", [None, "radius", "sector"])
def test_polar_center_is_recovered(target):
    rng = np.random.default_rng(0)
    angle, radius = rng.uniform(0, 4, 600), rng.uniform(0, 5, 600) if target else np.full(600, 3.0)
    points = np.column_stack([10 + radius * np.cos(angle), -4 + radius * np.sin(angle)])
    y = {None: None, "radius": np.exp(-radius), "sector": angle // 1}[target]
    assert_allclose(PolarTransformer().fit(points, y).center_, [10, -4], atol=0.15)


def test_polar_transform_round_trips():
    polar = PolarTransformer(center=(1, 1)).fit(X)
    assert_allclose(polar.transform([[1, 3, 7]]), [[2, np.pi / 2, 7]])
    assert_allclose(polar.inverse_transform(polar.transform(X)), X)
    assert list(polar.get_feature_names_out()) == ["radius", "angle", "x2"]
