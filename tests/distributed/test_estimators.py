"""Dask input against in-memory input: labels are identical, and floats agree to 1e-9."""

import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.data import make_blobs
from covey import preprocessing
from covey.cluster import DBSCAN, HDBSCAN, KMeans
from covey.decomposition import PCA
from covey.metrics import silhouette_score

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pytestmark = pytest.mark.usefixtures("active_client")

X = make_blobs(6000, 4, 5) + 1000
WEIGHT = np.random.default_rng(0).integers(0, 4, len(X)).astype(float)
FRAME = pd.DataFrame(X, columns=list("abcd"))


def make_array_with_unknown_chunks():
    array = da.from_array(X, chunks=300)
    return array[array[:, 0] > 0]  # Selects every row.


DASK_INPUTS = {
    "uneven and empty": lambda: da.from_array(X, chunks=((0, 1, 2500, 0, 3499), (4,))),
    "split columns": lambda: da.from_array(X, chunks=(1000, 3)),
    "unknown sizes": make_array_with_unknown_chunks,
    "frame": lambda: dd.from_pandas(FRAME, npartitions=3),
}


@pytest.fixture(params=DASK_INPUTS)
def dask_X(request):
    return DASK_INPUTS[request.param]()


def assert_lazy_allclose(lazy_array, expected):
    assert isinstance(lazy_array, da.Array)
    assert_allclose(lazy_array.compute(), expected, rtol=1e-9, atol=1e-9)


def test_kmeans(dask_X):
    model = KMeans(5, init=X[:5], max_iter=4).fit(dask_X, sample_weight=da.from_array(WEIGHT, chunks=700))
    expected = KMeans(5, init=X[:5], max_iter=4).fit(X, sample_weight=WEIGHT)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    assert model.inertia_ == pytest.approx(expected.inertia_, rel=1e-9)
    assert model.score(dask_X) == pytest.approx(expected.score(X), rel=1e-9)
    assert_lazy_allclose(model.labels_, expected.labels_)
    assert_lazy_allclose(model.predict(dask_X), expected.labels_)
    assert_lazy_allclose(model.transform(dask_X), expected.transform(X))
    assert hasattr(model, "feature_names_in_") == hasattr(dask_X, "columns")


@pytest.mark.parametrize("options", [{}, {"refine": False}, {"init": "random", "n_init": 2}])
def test_kmeans_initialization(options):
    model = KMeans(3, random_state=0, tol=1e-2, **options).fit(da.from_array(X, chunks=2000))
    assert model.inertia_ < 1.2 * KMeans(3, random_state=0).fit(X).inertia_


def test_pca(dask_X):
    model = PCA(2).fit(dask_X)
    expected = PCA(2).fit(X)
    assert_allclose(model.components_, expected.components_, atol=1e-9)
    scores = model.transform(dask_X)
    assert_lazy_allclose(scores, expected.transform(X))
    assert_lazy_allclose(PCA(2).fit_transform(dask_X), expected.transform(X))
    assert_lazy_allclose(model.inverse_transform(scores), expected.inverse_transform(expected.transform(X)))


@pytest.mark.parametrize(
    "name", ["StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler", "QuantileTransformer"]
)
def test_scalers(name):
    dask_X = DASK_INPUTS["uneven and empty"]()
    scaler_class = getattr(preprocessing, name)
    model = scaler_class().fit(dask_X)
    expected = scaler_class().fit(X)
    scaled = model.transform(dask_X)
    assert_lazy_allclose(scaled, expected.transform(X))
    assert_lazy_allclose(model.inverse_transform(scaled), expected.inverse_transform(expected.transform(X)))


@pytest.mark.parametrize(
    ("metric", "eps", "border", "weight"),
    [
        ("euclidean", 0.025, "first", None),
        ("euclidean", 1e-9, "first", None),
        ("euclidean", 5, "first", None),
        ("manhattan", 0.03, "nearest", WEIGHT),
        ("haversine", 0.02, "first", None),
    ],
)
def test_dbscan(metric, eps, border, weight):
    points = np.random.default_rng(1).uniform(-1, 1, (len(X), 2))
    model = DBSCAN(eps, min_samples=4, metric=metric, border=border)
    dask_points = da.from_array(points, chunks=((900, 0, 1100, 1000, 1500, 1500), 2))
    labels = model.fit_predict(dask_points, sample_weight=weight)
    core_indices = model.core_sample_indices_.compute()
    assert_array_equal(labels.compute(), model.fit_predict(points, sample_weight=weight))
    assert_array_equal(core_indices, model.core_sample_indices_)


def test_dbscan_on_lattice_with_distances_equal_to_eps():
    points = np.random.default_rng(2).integers(0, 40, (1500, 2)).astype(float)
    model = DBSCAN(1, min_samples=5)
    labels = model.fit_predict(da.from_array(points, chunks=100)).compute()
    assert_array_equal(labels, model.fit_predict(points))


def test_unsupported_dask_input_error_names_remedy():
    dask_X = da.from_array(X, chunks=1000)
    for function in (HDBSCAN().fit, lambda dask_X: silhouette_score(dask_X, WEIGHT), DBSCAN("auto").fit):
        with pytest.raises(ValueError, match=r"X\.compute\(\)|sample"):
            function(dask_X)


def test_invalid_value_error_names_column():
    with pytest.raises(ValueError, match="NaN in column 1"):
        KMeans(2).fit(da.from_array(np.array([[0, 1], [1, 1], [2, np.nan]]), chunks=2))
    with pytest.raises(ValueError, match="'e' has the non-numeric dtype"):
        KMeans(2).fit(dd.from_pandas(FRAME.assign(e="text"), npartitions=2))


def test_kmeans_recovers_from_worker_failure(active_client):
    def kill_worker(n_iter, centers):
        if n_iter == 2:
            worker_pid = next(iter(active_client.run(os.getpid).values()))
            os.kill(worker_pid, signal.SIGKILL)

    dask_X = da.random.default_rng(0).normal(size=(40_000, 3), chunks=(5000, 3))
    initial_centers = make_blobs(6, 3, 1)
    model = KMeans(6, init=initial_centers, max_iter=5, callback=kill_worker).fit(dask_X)
    expected = KMeans(6, init=initial_centers, max_iter=5).fit(dask_X.compute())
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, rtol=1e-9)
    assert_lazy_allclose(model.labels_, expected.labels_)
