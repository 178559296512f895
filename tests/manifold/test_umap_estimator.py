import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist
from scipy.stats import spearmanr
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import InputError
from covey.manifold import UMAP, _umap
from tests.naive import umap as naive

X_SMALL = np.random.default_rng(0).normal(size=(80, 5))


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(X))
    return X[order], y[order], UMAP(random_state=0).fit(X[order[:1400]])


def count_foreign_neighbors(embedding, labels):
    nearest = NearestNeighbors(n_neighbors=1).fit(embedding).kneighbors(return_distance=False)[:, 0]
    return np.count_nonzero(labels[nearest] != labels)


@parametrize_with_checks([UMAP(n_epochs=9)])
def test_sklearn_estimator_checks(estimator, check):
    check(estimator)


def test_digits_keep_their_neighbors(digits):
    X, _, model = digits
    assert model.embedding_.dtype == np.float32
    assert trustworthiness(X[:1400], model.embedding_, n_neighbors=15) > 0.98


def test_transform_puts_new_digits_with_their_class(digits):
    X, y, model = digits
    classifier = KNeighborsClassifier(10).fit(model.embedding_, y[:1400])
    assert classifier.score(model.transform(X[1400:]), y[1400:]) > 0.96


def test_transform_is_independent_of_the_batch(digits):
    X, _, model = digits
    expected = model.transform(X[1390:])
    assert_array_equal(expected[:10], model.embedding_[1390:])
    assert_array_equal(model.transform(X[1390:][::-1]), expected[::-1])
    assert_array_equal(pickle.loads(pickle.dumps(model)).transform(X[-1:]), expected[-1:])


def test_thread_count_does_not_change_the_bits():
    X = np.random.default_rng(0).normal(size=(11_000, 5))
    models = [UMAP(n_epochs=12, random_state=1, n_jobs=n_jobs).fit(X[:6000]) for n_jobs in (1, 2, 5)]
    for model in models[1:]:
        assert_array_equal(model.embedding_, models[0].embedding_)
        assert_array_equal(model.transform(X[6000:]), models[0].transform(X[6000:]))


def test_seed_changes_the_embedding():
    assert not np.array_equal(*(UMAP(random_state=seed).fit_transform(X_SMALL) for seed in (0, 1)))


def test_duplicates_share_coordinates_and_change_nothing_else():
    indices = np.r_[0, 0, np.arange(80), np.full(200, 7)]
    expected = UMAP(random_state=0).fit(X_SMALL)
    model = UMAP(random_state=0).fit(X_SMALL[indices])
    assert_array_equal(model.embedding_, expected.embedding_[indices])
    first_indices = np.r_[0, 3:82]
    assert model.graph_.nnz == expected.graph_.nnz
    assert_array_equal(
        model.graph_.toarray()[np.ix_(first_indices, first_indices)], expected.graph_.toarray()
    )


@pytest.mark.parametrize("n_groups", [2, 12, 400])
def test_disconnected_groups_stay_apart(n_groups):
    rng = np.random.default_rng(0)
    labels = np.arange(n_groups).repeat(10)
    X = 1000 * rng.normal(size=(n_groups, 5))[labels] + rng.normal(size=(len(labels), 5))
    embedding = UMAP(n_neighbors=8, random_state=0).fit_transform(X)
    assert count_foreign_neighbors(embedding, labels) <= 0.01 * len(X)


def test_disconnected_groups_keep_their_arrangement():
    rng = np.random.default_rng(0)
    centers = 1000 * rng.normal(size=(12, 2))
    embedding = UMAP(random_state=0).fit_transform(centers.repeat(50, axis=0) + rng.normal(size=(600, 2)))
    assert spearmanr(pdist(centers), pdist(embedding.reshape(12, 50, 2).mean(axis=1))).statistic > 0.6


@pytest.mark.parametrize("init", ["spectral", "pca", "random"])
@pytest.mark.parametrize("n_rows", [1, 2, 3, 16])
def test_tiny_inputs_get_distinct_finite_coordinates(n_rows, init):
    model = UMAP(n_components=6, init=init, random_state=0).fit(X_SMALL[:n_rows])
    assert np.unique(model.embedding_, axis=0).shape == (n_rows, 6)
    assert np.isfinite(model.transform(X_SMALL)).all()


def test_identical_rows_are_at_the_origin():
    assert_array_equal(UMAP().fit_transform(np.ones((30, 3))), np.zeros((30, 2)))


@pytest.mark.parametrize("factor", [2.0**-300, 2.0**300])
def test_units_do_not_matter(factor):
    assert_allclose(
        UMAP(random_state=0).fit_transform(X_SMALL * factor), UMAP(random_state=0).fit_transform(X_SMALL)
    )


@pytest.mark.parametrize(
    "parameters",
    [
        {"set_op_mix_ratio": 0, "n_neighbors": 2},
        {"negative_sample_rate": 0},
        {"min_dist": 0, "n_components": 1},
        {"a": 1e6, "b": 10},
        {"a": 1, "b": 1},
        {"repulsion_strength": 1e6, "learning_rate": 1e6},
        {"local_connectivity": 0},
    ],
)
def test_extreme_parameters_give_finite_coordinates(parameters):
    model = UMAP(random_state=0, **parameters).fit(X_SMALL)
    assert np.isfinite(model.embedding_).all()
    assert np.isfinite(model.transform(X_SMALL + 0.1)).all()


def test_spread_scales_the_embedding():
    scaled = UMAP(spread=4, min_dist=0.4, random_state=0).fit_transform(X_SMALL)
    assert_array_equal(scaled, 4 * UMAP(random_state=0).fit_transform(X_SMALL))


def test_min_dist_separates_nearest_points():
    embeddings = (UMAP(min_dist=value, random_state=0).fit_transform(X_SMALL) for value in (0, 0.8))
    tight, loose = (NearestNeighbors(n_neighbors=1).fit(rows).kneighbors()[0].mean() for rows in embeddings)
    assert loose > 2 * tight


def test_init_array_is_the_start():
    init = X_SMALL[:, :2] * 5
    assert_allclose(UMAP(init=init, n_epochs=0, random_state=0).fit_transform(X_SMALL), init, atol=0.01)


@pytest.mark.parametrize("metric", ["cosine", "correlation", "cityblock", "sqeuclidean", "canberra"])
def test_metric_defines_the_graph(metric):
    model = UMAP(metric=metric, n_epochs=3).fit(X_SMALL)
    assert_allclose(model.graph_.toarray(), naive.compute_fuzzy_graph(X_SMALL, 15, metric), atol=2e-3)
    assert_array_equal(model.transform(X_SMALL), model.embedding_)


def test_cosine_accepts_a_row_of_zeros():
    assert np.isfinite(UMAP(metric="cosine").fit_transform(np.vstack([X_SMALL, np.zeros(5)]))).all()


def test_precomputed_and_sparse_inputs_give_the_same_graph(monkeypatch):
    monkeypatch.setattr(_umap, "_MAX_DENSIFIED_VALUES", 0)
    distances, indices = NearestNeighbors(n_neighbors=20).fit(X_SMALL).kneighbors(X_SMALL)
    for parameters, X in [
        ({"metric": "precomputed"}, cdist(X_SMALL, X_SMALL)),
        ({"precomputed_knn": (indices, distances)}, X_SMALL),
        ({"metric": "minkowski", "metric_kwds": {"p": 2}}, X_SMALL),
        ({}, csr_array(X_SMALL)),
    ]:
        model = UMAP(n_epochs=3, **parameters).fit(X)
        assert_allclose(model.graph_.toarray(), naive.compute_fuzzy_graph(X_SMALL, 15), atol=2e-3)
        assert_array_equal(model.transform(X[:9]), model.embedding_[:9])


def test_layout_of_the_input_does_not_matter(layout):
    X = (X_SMALL * 100).round()
    assert_array_equal(UMAP(random_state=0).fit_transform(layout(X)), UMAP(random_state=0).fit_transform(X))


def test_later_changes_to_the_input_do_not_affect_transform():
    X = X_SMALL.copy()
    model = UMAP().fit(X)
    X[:] = 0
    assert_array_equal(model.transform(X_SMALL), model.embedding_)


def test_pandas_output():
    frame = pd.DataFrame(X_SMALL, columns=list("abcde"))
    assert list(UMAP().set_output(transform="pandas").fit_transform(frame)) == ["umap0", "umap1"]


@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_value_names_its_column(value, name):
    X = X_SMALL.copy()
    X[5, 3] = value
    for method in (UMAP().fit, UMAP(n_epochs=0).fit(X_SMALL).transform):
        with pytest.raises(InputError, match=f"{name} in column 3"):
            method(X)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_neighbors", 1),
        ("n_components", 0),
        ("min_dist", 2),
        ("spread", 0),
        ("n_epochs", -1),
        ("learning_rate", np.nan),
        ("init", "other"),
        ("init", np.zeros((3, 2))),
        ("metric", "other"),
        ("metric", 3),
        ("n_jobs", 0),
        ("precomputed_knn", (np.zeros((80, 3), int), np.zeros((80, 3)))),
        ("precomputed_knn", (np.full((80, 15), 80), np.zeros((80, 15)))),
        ("precomputed_knn", (np.zeros((80, 15), int), np.zeros((80, 15)))),
    ],
)
def test_invalid_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        UMAP(**{name: value}).fit(X_SMALL)
