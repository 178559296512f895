"""Compatibility of every estimator with scikit-learn's meta-estimators, pickle, and data frames."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from covey import cluster, decomposition, preprocessing

LABELS = np.arange(90) % 3
X = np.random.default_rng(0).normal(size=(90, 2)) + 12 * np.eye(3)[LABELS, :2]
COLUMN_NAMES = ["width", "height"]

# Each estimator, and a parameter grid.
TRANSFORMERS = [
    (cluster.KMeans(3, random_state=0), {"n_clusters": [3, 4]}),
    (decomposition.PCA(), {"whiten": [False, True]}),
    (preprocessing.StandardScaler(), {"with_std": [False, True]}),
    (preprocessing.MinMaxScaler(), {"clip": [False, True]}),
    (preprocessing.MaxAbsScaler(), {"copy": [True]}),
    (preprocessing.RobustScaler(), {"unit_variance": [False, True]}),
    (preprocessing.QuantileTransformer(n_quantiles=20), {"n_quantiles": [10, 20]}),
    (preprocessing.PolarTransformer(), {}),
    (preprocessing.FeatureSearch(), {}),
]
CLUSTERERS = [
    (cluster.KMeans(3, random_state=0), {"n_clusters": [2, 3]}),
    (cluster.DBSCAN(3), {"eps": [3, 50]}),
    (cluster.HDBSCAN(10, copy=True), {"min_cluster_size": [10, 25]}),
    (cluster.AutoCluster(), {"n_clusters": [2, 3]}),
]
# KMeans is in both lists.
ESTIMATORS = TRANSFORMERS + CLUSTERERS[1:]


def with_estimators(cases):
    ids = [type(estimator).__name__ for estimator, _ in cases]
    return pytest.mark.parametrize(("estimator", "grid"), cases, ids=ids)


def make_frame(library, values=X, names=COLUMN_NAMES):
    return library.DataFrame(dict(zip(names, values.T, strict=True)))


def apply_estimator(fitted, data):
    return fitted.transform(data) if hasattr(fitted, "transform") else fitted.predict(data)


def run_grid_search(pipeline, step_index, grid, **options):
    step_name, _ = pipeline.steps[step_index]
    grid = {f"{step_name}__{name}": values for name, values in grid.items()}
    return GridSearchCV(pipeline, grid, cv=2, n_jobs=2, error_score="raise", **options).fit(X, LABELS)


@with_estimators(TRANSFORMERS)
def test_transformer_in_parallel_grid_search(estimator, grid):
    pipeline = make_pipeline(estimator, LogisticRegression(C=100))
    assert run_grid_search(pipeline, 0, grid).best_score_ > 0.9


@with_estimators(CLUSTERERS)
def test_clusterer_in_parallel_grid_search(estimator, grid):
    pipeline = make_pipeline(preprocessing.StandardScaler(with_std=False), estimator)
    best = run_grid_search(pipeline, 1, grid, scoring="adjusted_rand_score").best_estimator_
    assert adjusted_rand_score(LABELS, best.fit_predict(X)) > 0.95


@with_estimators(ESTIMATORS)
def test_pickle_and_clone_preserve_output(estimator, grid):
    fitted = clone(estimator).fit(X, LABELS)
    for copy in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(X, LABELS)):
        assert np.array_equal(apply_estimator(copy, X), apply_estimator(fitted, X))


@with_estimators(ESTIMATORS)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frame_matches_array_and_feature_names_are_checked(estimator, grid, library):
    fitted = clone(estimator).fit(make_frame(library), LABELS)
    assert fitted.feature_names_in_.tolist() == COLUMN_NAMES
    unnamed = clone(estimator).fit(X, LABELS)
    expected = pytest.approx(apply_estimator(unnamed, X), abs=1e-4)
    assert apply_estimator(fitted, make_frame(library)) == expected
    with pytest.raises(ValueError, match="same order"):
        apply_estimator(fitted, make_frame(library, names=COLUMN_NAMES[::-1]))
    with pytest.warns(UserWarning, match="fitted with feature names"):
        assert apply_estimator(fitted, X) == expected
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert apply_estimator(unnamed, make_frame(library)) == expected
    assert not hasattr(fitted.fit(X, LABELS), "feature_names_in_")


@with_estimators(ESTIMATORS)
def test_integer_column_names_are_ignored(estimator, grid):
    fitted = clone(estimator).fit(pd.DataFrame(X), LABELS)
    expected = pytest.approx(apply_estimator(clone(estimator).fit(X, LABELS), X), abs=1e-4)
    assert apply_estimator(fitted, pd.DataFrame(X)) == expected
    assert apply_estimator(fitted, X) == expected


@with_estimators(TRANSFORMERS)
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_transform_output_config(estimator, grid, library):
    frame = make_frame(pd).set_axis(range(100, 190)) if library is pd else make_frame(pl)
    with config_context(transform_output=library.__name__):
        fitted = clone(estimator).fit(frame, LABELS)
        output = fitted.transform(frame)
    assert isinstance(output, library.DataFrame)
    assert list(output.columns) == list(fitted.get_feature_names_out())
    assert_allclose(output.to_numpy(), fitted.transform(frame))
    if library is pd:
        assert output.index.equals(frame.index)


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame({"a": [1, 2, 6], "b": np.float32([0, 1, 0])}),
        pd.DataFrame({"a": [1, 2, 6], "b": [False, True, False]}),
        pd.DataFrame({"a": [1, 2, 6], "b": [0, 1, None]}, dtype="Int64").fillna(0),
        pd.DataFrame([[1, 0], [2, 1], [6, 0]]),
        pl.DataFrame({"a": [1, 2, 6], "b": [0, 1, 0]}, {"a": pl.Int8, "b": pl.UInt64}),
        pl.DataFrame({"a": [1, 2, 6], "b": [False, True, False]}),
    ],
)
def test_mixed_dtype_frame_is_converted_to_numeric(frame):
    assert_allclose(preprocessing.StandardScaler().fit(frame).mean_, [3, 1 / 3])
