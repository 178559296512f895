"""The NearestNeighbors estimator, against naive references and scikit-learn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import neighbors as sklearn_neighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import InputError
from covey.neighbors import NearestNeighbors
from tests.naive.neighbors import compute_distances, compute_self_distances


def make_rows(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).uniform(-1.5, 1.5, size=(n_rows, n_columns))


@parametrize_with_checks([NearestNeighbors()])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("metric", "n_rows", "n_columns"),
    [
        ("euclidean", 33, 1),
        ("euclidean", 2100, 3),
        ("euclidean", 100, 40),
        ("euclidean", 1100, 40),
        ("manhattan", 1100, 20),
        ("cosine", 1100, 20),
        ("haversine", 300, 2),
    ],
)
@pytest.mark.parametrize("is_self_query", [True, False])
def test_results_match_naive(metric, n_rows, n_columns, is_self_query):
    X = make_rows(n_rows, n_columns)
    queries = None if is_self_query else make_rows(70, n_columns, seed=1)
    expected = compute_self_distances(X, metric) if is_self_query else compute_distances(queries, X, metric)
    model = NearestNeighbors(n_neighbors=7, metric=metric).fit(X)
    order = expected.argsort(axis=1)
    distances, indices = model.kneighbors(queries)
    assert_array_equal(indices, order[:, :7])
    assert_allclose(distances, np.take_along_axis(expected, indices, axis=1), rtol=1e-9)

    radius = distances[:, -1].mean()
    distances, indices = model.radius_neighbors(queries, radius, sort_results=True)
    assert [len(row) for row in indices] == (expected <= radius).sum(axis=1).tolist()
    is_inside = np.sort(expected, axis=1) <= radius
    assert_array_equal(np.concatenate(indices), order[is_inside])
    assert_allclose(np.concatenate(distances), np.sort(expected, axis=1)[is_inside], rtol=1e-9)


@pytest.mark.parametrize("n_neighbors", [1, 200, 600, 1099])
def test_any_neighbor_count(n_neighbors):
    X = make_rows(1100, 20)
    indices = NearestNeighbors(n_neighbors=n_neighbors).fit(X).kneighbors(return_distance=False)
    assert_array_equal(indices, compute_self_distances(X).argsort(axis=1)[:, :n_neighbors])


def test_radius_that_holds_every_row():
    X = make_rows(1500, 2)
    indices = NearestNeighbors(radius=np.inf).fit(X).radius_neighbors(X[:100], return_distance=False)
    assert_array_equal(np.sort(np.stack(indices)), np.tile(np.arange(1500), (100, 1)))


@pytest.mark.parametrize("n_columns", [2, 20])
def test_ties_are_sorted_by_index_on_any_thread_count(n_columns):
    X = np.random.default_rng(0).integers(2, size=(3000, n_columns))
    distances, indices = NearestNeighbors(n_jobs=1).fit(X).kneighbors()
    assert_array_equal(indices, NearestNeighbors(n_jobs=2).fit(X).kneighbors()[1])
    assert (np.diff(indices)[np.diff(distances) == 0] > 0).all()
    assert (indices != np.arange(len(X))[:, None]).all()


@pytest.mark.parametrize("n_columns", [3, 20])
def test_fitted_rows_as_queries_find_themselves(n_columns):
    X = make_rows(1100, n_columns)
    model = NearestNeighbors().fit(X)
    distances, indices = model.kneighbors(X.copy())
    assert_array_equal(indices[:, 0], np.arange(len(X)))
    assert_array_equal(distances[:, 1:], model.kneighbors(n_neighbors=4)[0])
    assert_array_equal(indices[:-1], model.kneighbors(X[:-1])[1])


def test_layouts(layout):
    X = np.random.default_rng(0).integers(1000, size=(1100, 20)).astype(float)
    distances, _ = NearestNeighbors().fit(layout(X)).kneighbors(layout(X[:50]))
    assert_allclose(distances, np.sort(compute_distances(X[:50], X))[:, :5], rtol=1e-12)


@pytest.mark.parametrize("method", ["kneighbors_graph", "radius_neighbors_graph"])
@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_match_sklearn(method, mode):
    X = make_rows(200, 3)
    graph = getattr(NearestNeighbors().fit(X), method)(mode=mode)
    expected = getattr(sklearn_neighbors.NearestNeighbors().fit(X), method)(mode=mode)
    assert type(graph) is type(expected)
    assert_allclose(graph.toarray(), expected.toarray())


@pytest.mark.parametrize("algorithm", ["brute", "approximate"])
@pytest.mark.parametrize(
    ("metric", "convert_fitted", "convert_queries"),
    [
        ("chebyshev", np.asarray, np.asarray),
        ("euclidean", sparse.csr_array, np.asarray),
        ("euclidean", np.asarray, sparse.csr_array),
        ("cosine", lambda X: np.vstack([X, np.zeros(20)]), np.asarray),
        ("cosine", np.asarray, lambda X: np.vstack([X, np.zeros(20)])),
    ],
)
def test_delegated_input_matches_sklearn(algorithm, metric, convert_fitted, convert_queries):
    X = convert_fitted(make_rows(50, 20))
    queries = convert_queries(make_rows(5, 20, seed=1))
    model = NearestNeighbors(algorithm=algorithm, metric=metric).fit(make_rows(9, 2)).fit(X)
    expected = sklearn_neighbors.NearestNeighbors(metric=metric).fit(X)
    assert_allclose(model.kneighbors(queries), expected.kneighbors(queries))
    assert_allclose(
        model.radius_neighbors_graph(queries).toarray(), expected.radius_neighbors_graph(queries).toarray()
    )


def test_column_names_and_pickle():
    frame = pd.DataFrame(make_rows(1100, 20)).add_prefix("x")
    model = NearestNeighbors().fit(frame)
    restored = pickle.loads(pickle.dumps(model))
    assert_array_equal(restored.kneighbors(frame[:9]), model.kneighbors(frame[:9]))
    with pytest.raises(ValueError, match="feature names"):
        model.kneighbors(frame.add_prefix("other"))


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_neighbors": 0}, "'n_neighbors'.*not 0"),
        ({"n_neighbors": 10}, "n_neighbors = 10, n_samples_fit = 10"),
        ({"radius": -1}, "'radius'.*not -1"),
        ({"algorithm": "hnsw"}, "'algorithm'.*not 'hnsw'"),
        ({"metric": "unknown"}, "'metric'.*'unknown'"),
        ({"p": 0}, "'p'.*not 0"),
        ({"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_invalid_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        NearestNeighbors(**parameters).fit(make_rows(10, 2)).kneighbors()


@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN in column 3"), (np.inf, "infinity in column 3")]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_non_finite_values_are_rejected(value, message, dtype):
    X = make_rows(1100, 20).astype(dtype)
    model = NearestNeighbors().fit(X.copy())
    X[7, 3] = value
    for method in (model.kneighbors, model.radius_neighbors, model.fit):
        with pytest.raises(InputError, match=message):
            method(X)
