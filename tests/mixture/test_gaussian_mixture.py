import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn import mixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import InputError
from covey._algorithms.mixture import passes
from covey._algorithms.mixture.softmax import MIN_LOG_NORMAL, apply_softmax
from covey.mixture import GaussianMixture
from tests.naive.mixture import run_em_iteration

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ATTRIBUTES = "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_", "lower_bounds_"


def make_clusters(n_samples, n_features, separation=3.0):
    rng = np.random.default_rng(0)
    labels = np.arange(n_samples) % 3
    centers = rng.normal(scale=separation / n_features**0.5, size=(3, n_features))
    return centers[labels] + rng.normal(size=(n_samples, n_features)) * (1 + labels[:, None]) / 2


X = make_clusters(1200, 4)


@pytest.fixture(params=["full", "tied", "diag", "spherical"])
def covariance_type(request):
    return request.param


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(passes, "_BLOCK_VALUES", 0)
    monkeypatch.setattr(passes, "_MIN_BLOCK_ROWS", 299)


def expand_covariances(model):
    n_components, n_features = model.means_.shape
    if model.covariance_type in ("full", "tied"):
        return np.broadcast_to(model.covariances_, (n_components, n_features, n_features))
    return model.covariances_.reshape(n_components, -1, 1) * np.eye(n_features)


def assert_same_fit(model, expected, rtol=1e-7):
    assert (model.n_iter_, model.converged_) == (expected.n_iter_, expected.converged_)
    for name in ATTRIBUTES:
        assert_allclose(
            getattr(model, name), getattr(expected, name), rtol=rtol, atol=rtol / 100, err_msg=name
        )


@parametrize_with_checks([GaussianMixture(), GaussianMixture(2, covariance_type="diag")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("n_features", [1, 5, 70])
def test_fit_and_predictions_match_sklearn(covariance_type, n_features):
    X = make_clusters(900, n_features)
    params = {"covariance_type": covariance_type, "random_state": 0, "n_init": 2}
    model = GaussianMixture(3, **params).fit(X)
    expected = mixture.GaussianMixture(3, **params).fit(X)
    assert_same_fit(model, expected)
    for method in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(model, method)(X), getattr(expected, method)(X), rtol=1e-7, atol=1e-300)
    assert_array_equal(model.sample(20)[1], expected.sample(20)[1])


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("init_params", ["k-means++", "random", "random_from_data"])
def test_initializations_match_sklearn(init_params):
    params = {"init_params": init_params, "random_state": 0, "tol": 0, "max_iter": 3}
    assert_same_fit(GaussianMixture(3, **params).fit(X), mixture.GaussianMixture(3, **params).fit(X))


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(
    "offsets",
    [[0, 0, 0], [1e9, 1e9, 1e9], [0, 1e2, -1e2], [0, 1e5, 1e9]],
    ids=["none", "common", "near", "far"],
)
def test_iteration_matches_naive_at_any_offset(covariance_type, offsets):
    shifted = X + np.resize(offsets, len(X))[:, None]
    model = GaussianMixture(3, covariance_type=covariance_type, max_iter=1, warm_start=True, random_state=0)
    model.fit(shifted)
    expected = run_em_iteration(
        shifted, model.weights_, model.means_, expand_covariances(model), covariance_type
    )
    model.fit(shifted)
    assert_allclose(model.lower_bound_, expected[0], rtol=1e-7)
    assert_allclose(model.weights_, expected[1], rtol=1e-7)
    assert_allclose(model.means_, expected[2], rtol=1e-13, atol=1e-9)
    assert_allclose(expand_covariances(model), expected[3], atol=1e-6)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_component_that_collapses_in_one_iteration_keeps_its_variance(covariance_type):
    X = np.repeat([[0.1], [1e7 / 3]], 500, axis=0)
    precisions = np.full((2, 1, 1) if covariance_type == "full" else (2, 1), 1e-8)
    model = GaussianMixture(2, covariance_type=covariance_type, precisions_init=precisions, max_iter=1).fit(X)
    assert_allclose(model.covariances_.ravel(), 1e-6, rtol=1e-6)


def test_more_components_than_distinct_rows(covariance_type):
    X = np.repeat([[1.0, 2.0], [5.0, 3.0]], 10, axis=0)
    model = GaussianMixture(4, covariance_type=covariance_type, random_state=0).fit(X)
    assert_allclose(np.sort(model.weights_), [0, 0, 0.5, 0.5], atol=1e-12)
    assert_allclose(model.means_[model.predict(X)], X)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("n_features", [4, 60])
def test_thread_count_does_not_change_the_bits(covariance_type, n_features):
    X = make_clusters(1200, n_features)
    params = {"covariance_type": covariance_type, "random_state": 0, "max_iter": 3}
    assert_same_fit(*(GaussianMixture(3, n_jobs=n_jobs, **params).fit(X) for n_jobs in (1, 2)), rtol=0)


def test_layouts_give_the_same_fit(layout):
    X = np.round(10 * make_clusters(300, 4))
    assert_same_fit(*(GaussianMixture(3, random_state=0).fit(data) for data in (layout(X), X)))


def test_memory_map_is_fitted_without_a_table_of_responsibilities(tmp_path):
    np.save(tmp_path / "X.npy", make_clusters(400_000, 2))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    model = GaussianMixture(40, max_iter=1, init_params="random", random_state=0, n_jobs=1).fit(X[:100])
    tracemalloc.start()
    model.fit(X).bic(X)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < len(X) * 40 * 8 / 4


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
def test_dask_input_matches_an_array_from_the_same_start(init_params):
    da = pytest.importorskip("dask.array")
    lazy = da.from_array(X, chunks=((0, 1, 700, 499), (4,)))
    start = GaussianMixture(3, init_params=init_params, max_iter=1, random_state=0).fit(lazy)
    params = {
        "weights_init": start.weights_,
        "means_init": start.means_,
        "precisions_init": start.precisions_,
    }
    model = GaussianMixture(3, max_iter=3, **params).fit(lazy)
    assert_same_fit(model, GaussianMixture(3, max_iter=3, **params).fit(X), rtol=1e-9)
    assert_array_equal(model.predict(lazy).compute(), model.predict(X))
    assert_allclose(model.predict_proba(lazy).compute(), model.predict_proba(X))
    assert_allclose(model.bic(lazy), model.bic(X))


def test_softmax_is_accurate_down_to_the_smallest_normal_number():
    table = np.stack([np.zeros(10_001), np.linspace(-700, 30, 10_001), np.full(10_001, -np.inf)])
    expected = softmax(table, axis=0)
    expected_log_density = logsumexp(table, axis=0)
    assert_allclose(apply_softmax(table, min_log=MIN_LOG_NORMAL), expected_log_density, atol=1e-15)
    assert_allclose(table, expected, rtol=1e-13)


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize(
    ("value", "message"), [(np.nan, "NaN in column 2"), (np.inf, "infinity in column 2")]
)
def test_non_finite_values_are_named(init_params, value, message):
    invalid = X.copy()
    invalid[-1, 2] = value
    with pytest.raises(InputError, match=message):
        GaussianMixture(2, init_params=init_params).fit(invalid)
    with pytest.raises(InputError, match=message):
        GaussianMixture().fit(X).predict(invalid)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_components": 0}, "'n_components'.*0"),
        ({"n_components": 5000}, "n_components = 5000, n_samples = 1200"),
        ({"covariance_type": "round"}, "'covariance_type'.*'round'"),
        ({"init_params": "ward"}, "'init_params'.*'ward'"),
        ({"reg_covar": -1}, "'reg_covar'.*-1"),
        ({"weights_init": [0.5]}, "weights_init.*0.5"),
        ({"n_components": 2, "weights_init": [2, -1]}, "weights_init.*max value 2.0+, min value -1"),
        ({"means_init": [0, 1]}, r"means_init.*\(1, 4\), but got \(2,\)"),
        ({"precisions_init": np.ones((1, 4, 4))}, "precisions_init.*not positive-definite"),
    ],
)
def test_invalid_parameters_are_named(params, message):
    with pytest.raises(InputError, match=message):
        GaussianMixture(**params).fit(X)


def test_warm_start_refuses_another_structure():
    model = GaussianMixture(2, warm_start=True, random_state=0).fit(X)
    with pytest.raises(InputError, match="warm_start=True cannot continue with n_components=3"):
        model.set_params(n_components=3).fit(X)
