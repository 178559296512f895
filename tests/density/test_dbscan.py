import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from covey.cluster import DBSCAN
from tests.arrays import make_column
from tests.naive import density as naive


def choose_radii(D, rng):
    """Return radii that equal distances in D, or slightly exceed those that are rounded square roots."""
    values = np.maximum(np.quantile(D, [*rng.uniform(0, 0.3, 3), 0.6, 1], method="lower"), 0.5)
    return np.where(values % 1, values + 1e-9, values)


def assert_same_fit(actual, expected):
    for name in "labels_", "core_sample_indices_", "components_":
        assert_array_equal(getattr(actual, name), getattr(expected, name), strict=True)


def test_matches_naive(tied_inputs):
    for X, metric, rng in tied_inputs:
        D = naive.compute_distances(X, X, metric)
        for eps in choose_radii(D, rng):
            for weights in None, rng.integers(1, 9, len(X)) / 4, np.r_[1, rng.integers(-1, 3, len(X) - 1)]:
                min_samples = int(np.quantile((eps >= D).sum(axis=1), rng.random()))
                model = DBSCAN(eps, min_samples=min_samples, metric=metric).fit(X, sample_weight=weights)
                labels, is_core = naive.run_dbscan(D, eps, min_samples, weights)
                assert_array_equal(model.labels_, labels)
                assert_array_equal(model.core_sample_indices_, np.flatnonzero(is_core))
                assert_array_equal(model.predict(X), labels)


def test_nearest_border_rule_is_nearest_and_ignores_row_order(tied_inputs):
    for X, metric, rng in tied_inputs:
        D = naive.compute_distances(X, X, metric)
        order = rng.permutation(len(X))
        for eps in choose_radii(D, rng):
            min_samples = int(np.quantile((eps >= D).sum(axis=1), 0.7))
            model = DBSCAN(eps, min_samples=min_samples, metric=metric, border="nearest")
            labels = model.fit_predict(X)
            first_labels, is_core = naive.run_dbscan(D, eps, min_samples)
            assert_array_equal(
                labels[is_core | (first_labels < 0)], first_labels[is_core | (first_labels < 0)]
            )
            distances_to_own_cluster = np.where(
                labels[:, None] == labels[is_core], D[:, is_core], np.inf
            ).min(axis=1)
            assert_array_equal(
                distances_to_own_cluster[first_labels >= 0], D[first_labels >= 0][:, is_core].min(axis=1)
            )
            assert_array_equal(model.predict(X), labels)
            shuffled_labels = model.fit_predict(X[order])
            assert_array_equal(
                shuffled_labels[:, None] == shuffled_labels, labels[order, None] == labels[order]
            )


@pytest.mark.parametrize(
    ("n_columns", "metric", "eps"),
    [
        (2, "euclidean", 0.3),
        (8, "euclidean", 2.2),
        (64, "euclidean", 9),
        (3, "manhattan", 0.9),
        (30, "manhattan", 27),
        (3, "cosine", 1e-4),
        (40, "cosine", 5e-3),
        (2, "haversine", 0.005),
    ],
)
@pytest.mark.parametrize("n_jobs", [1, 4])
def test_matches_scikit_learn(make_blobs, n_columns, metric, eps, n_jobs):
    X = make_blobs(2500, n_columns) / (60 if metric == "haversine" else 1)
    actual = DBSCAN(eps, metric=metric, n_jobs=n_jobs).fit(X)
    assert_same_fit(actual, cluster.DBSCAN(eps, metric=metric).fit(X))
    assert actual.labels_.max() > 1
    assert len(actual.core_sample_indices_) < (actual.labels_ >= 0).sum() < len(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("eps", [0.2, 0.3, 0.4, 0.5, 0.6, 0.7])
def test_decimal_data_at_exactly_eps_rounds_as_in_scikit_learn(eps, dtype):
    X = datasets.load_iris().data.astype(dtype)
    assert_same_fit(DBSCAN(eps).fit(X), cluster.DBSCAN(eps).fit(X))


def test_labels_do_not_depend_on_thread_count(make_blobs):
    X = make_blobs(60_000, 2)
    expected = DBSCAN(0.06, n_jobs=1).fit(X)
    for n_jobs in 2, 8, 32:
        assert_same_fit(DBSCAN(0.06, n_jobs=n_jobs).fit(X), expected)


def test_neighborhood_includes_the_boundary_and_the_row_itself():
    X = [[0, 0], [3, 4], [6, 8]]
    model = DBSCAN(5, min_samples=3).fit(X)
    assert (model.labels_.tolist(), model.core_sample_indices_.tolist()) == ([0, 0, 0], [1])
    assert DBSCAN(np.nextafter(5, 0), min_samples=3).fit_predict(X).tolist() == [-1, -1, -1]


def test_coordinate_range_much_larger_than_eps():
    X = [[0, 0], [0, 5e-4], [1e17, 0], [1e17, 5e-4], [-1e17, 0]]
    assert DBSCAN(1e-3, min_samples=2).fit_predict(X).tolist() == [0, 0, 1, 1, -1]


@pytest.mark.parametrize("eps", [2, 1e300])
def test_memory_is_linear_when_every_pair_is_within_eps(eps):
    X = np.random.default_rng(0).random((50_000, 2))
    DBSCAN(eps).fit(X[:100])
    tracemalloc.start()
    model = DBSCAN(eps).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * len(X)
    assert not model.labels_.any()
    assert len(model.core_sample_indices_) == len(X)


def test_shared_border_row_follows_the_rule_and_does_not_merge_clusters():
    X = make_column([0, 2, 4, 7, 15, 22, 25, 27, 29])
    assert DBSCAN(8, min_samples=4).fit_predict(X).tolist() == [0] * 5 + [1] * 4
    assert DBSCAN(8, min_samples=4, border="nearest").fit_predict(X).tolist() == [0] * 4 + [1] * 5


def test_sample_weight_makes_an_isolated_row_core():
    labels = DBSCAN(1, min_samples=3).fit_predict(make_column([0, 10, 10.5]), sample_weight=[3, 1, 1])
    assert labels.tolist() == [0, -1, -1]


def test_haversine_wraps_at_the_antimeridian_and_rejects_degrees():
    model = DBSCAN(5 / 6371, min_samples=2, metric="haversine")
    assert model.fit_predict(np.radians([[0, 179.99], [0, -179.99], [0, 0]])).tolist() == [0, 0, -1]
    for method in model.predict, model.fit:
        with pytest.raises(ValueError, match="radians"):
            method([[48.85, 2.35], [48.86, 2.35]])


def test_haversine_on_earthquakes_matches_scikit_learn(shared_data):
    path = shared_data / "tables" / "earthquakes-23k.csv"
    X = np.radians(np.loadtxt(path, delimiter=",", skiprows=1, usecols=(1, 2)))[::3]
    params = {"eps": 100 / 6371, "metric": "haversine"}
    assert_same_fit(DBSCAN(**params).fit(X), cluster.DBSCAN(**params).fit(X))


def test_predict_uses_only_core_rows():
    model = DBSCAN(1, min_samples=3).fit(make_column([0, 1, 2, 10, 11, 12]))
    assert model.predict(make_column([1.9, 2.5, 10, 6])).tolist() == [0, -1, 1, -1]
    assert pickle.loads(pickle.dumps(model)).predict([[11]]).tolist() == [1]


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@pytest.mark.parametrize("border", ["first", "nearest"])
def test_predict_without_core_rows_gives_noise(metric, border):
    model = DBSCAN(0.1, metric=metric, border=border).fit(np.eye(2))
    assert model.predict([[1, 0], [0, 0]]).tolist() == [-1, -1]


def test_refit_resets_the_cached_predictor():
    model = DBSCAN(1, min_samples=2)
    assert model.fit(make_column([0, 1])).predict([[0], [9]]).tolist() == [0, -1]
    assert model.fit(make_column([8, 9])).predict([[0], [9]]).tolist() == [-1, 0]


def test_cosine_with_underflow_overflow_and_nan():
    model = DBSCAN(0.6, min_samples=2, metric="cosine")
    assert model.fit_predict(1e-200 * np.eye(3)).tolist() == [-1, -1, -1]
    with pytest.raises(ValueError, match="too large"):
        model.fit(1e200 * np.eye(3))
    with pytest.raises(ValueError, match="NaN in column 1"):
        model.fit([[1, 1], [1, np.nan]])


def test_cosine_labels_zero_rows_as_noise():
    X = [[1, 0], [2, 0], [0, 0], [0, 0]]
    assert DBSCAN(0.6, min_samples=2, metric="cosine").fit_predict(X).tolist() == [0, 0, -1, -1]
    assert DBSCAN(0.6, min_samples=2, metric="cosine").fit(X[:2]).predict(X).tolist() == [0, 0, -1, -1]


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_auto_eps_finds_moons_in_noise_at_any_scale(metric, scale):
    X, y = datasets.make_moons(1000, noise=0.05, random_state=0)
    X = scale * np.r_[X, np.random.default_rng(0).uniform(-3, 3, (60, 2)), [[1e9, 0]]]
    model = DBSCAN("auto", metric=metric).fit(X)
    assert adjusted_rand_score(y, model.labels_[:1000]) > 0.97
    assert (model.labels_[1000:] < 0).mean() > 0.8
    assert_allclose(model.k_distances_, np.sort(np.sort(naive.compute_distances(X, X, metric))[:, 4]))
    assert (model.k_distances_ <= model.eps_).sum() == len(model.core_sample_indices_)
    assert_same_fit(model, DBSCAN(model.eps_, metric=metric).fit(X))


def test_auto_eps_on_duplicates_and_on_too_few_rows():
    assert DBSCAN("auto").fit_predict(make_column([0] * 5 + [1] * 5)).tolist() == [0] * 5 + [1] * 5
    assert DBSCAN("auto").fit_predict(make_column([0, 1])).tolist() == [-1, -1]


def test_fit_does_not_depend_on_memory_layout(layout):
    original = np.array([[0.0, 0], [1, 0], [10, 5], [11, 5]])
    X = layout(original.copy())
    model = DBSCAN(1, min_samples=2).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0, 0, 1, 1]
    assert_array_equal(X, original)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@pytest.mark.parametrize("X", [[[1, 1], [np.nan, 1]], [[1, 1], [1, np.inf]], np.empty((0, 2)), [0, 1]])
def test_invalid_input_raises_before_attributes_are_set(X, metric):
    model = DBSCAN(metric=metric)
    with pytest.raises(ValueError, match=r"NaN|infinity|0 sample|2D array"):
        model.fit(X)
    assert not hasattr(model, "labels_")
    with pytest.raises(ValueError, match=r"NaN|infinity|0 sample|2D array"):
        model.fit(np.eye(2)).predict(X)


@pytest.mark.parametrize(
    "params", [{"eps": 0}, {"eps": "knee"}, {"min_samples": 0}, {"border": "last"}, {"algorithm": "x"}]
)
def test_invalid_parameter_is_named_in_the_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        DBSCAN(**params).fit(np.eye(2))


def test_auto_eps_and_nearest_border_reject_unsupported_input():
    with pytest.raises(ValueError, match="sample_weight"):
        DBSCAN("auto").fit(np.eye(2), sample_weight=[1, 2])
    with pytest.raises(ValueError, match="dense rows"):
        DBSCAN(border="nearest", metric="chebyshev").fit(np.eye(2))


def test_sparse_input_is_delegated_and_matches_dense(make_blobs):
    X = make_blobs(200, 2)
    model = DBSCAN(1).fit(X[:50]).fit(csr_array(X))
    assert_array_equal(model.labels_, DBSCAN(1).fit_predict(X))
    assert_array_equal(model.predict(csr_array(X + 0.5)), DBSCAN(1).fit(X).predict(X + 0.5))
    assert not hasattr(DBSCAN(metric="precomputed"), "predict")


def test_estimator_checks():
    check_estimator(DBSCAN(), on_skip=None)
