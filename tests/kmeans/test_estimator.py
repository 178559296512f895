import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from benchmarks.data import make_blobs
from covey.cluster import KMeans, kmeans_plusplus
from tests.arrays import make_column

EXPECTED_FAILED_CHECKS = dict.fromkeys(
    ["check_sample_weight_equivalence_on_dense_data", "check_sample_weight_equivalence_on_sparse_data"],
    "Weighted and repeated rows draw different initial centers, as in scikit-learn.",
)


def get_sorted_centers(model):
    return sorted(model.cluster_centers_.tolist())


@parametrize_with_checks(
    [KMeans(3, n_init=2), KMeans(3, metric="cosine")], expected_failed_checks=lambda _: EXPECTED_FAILED_CHECKS
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_matches_sklearn_without_refine(init, is_weighted):
    X = make_blobs(3000, 5, 9)
    weight = np.random.default_rng(0).random(3000) if is_weighted else None
    params = {"init": init, "n_init": 3, "random_state": 4}
    model = KMeans(9, refine=False, **params).fit(X, sample_weight=weight)
    expected = cluster.KMeans(9, **params).fit(X, sample_weight=weight)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.cluster_centers_, expected.cluster_centers_, atol=1e-12)
    assert model.n_iter_ == expected.n_iter_
    assert model.inertia_ == pytest.approx(expected.inertia_)
    assert_allclose(model.transform(X), expected.transform(X))
    assert model.score(X, sample_weight=weight) == pytest.approx(expected.score(X, sample_weight=weight))


@pytest.mark.parametrize(
    ("n_rows", "n_features", "n_clusters", "n_trials"),
    [(2000, 30, 12, None), (63, 1, 40, 1), (65, 3, 1, None), (700, 2, 30, 8), (90_001, 9, 7, 19)],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_kmeans_plusplus_matches_sklearn(n_rows, n_features, n_clusters, n_trials, is_weighted):
    X = make_blobs(n_rows, n_features, 12)
    weight = np.random.default_rng(0).integers(4, size=n_rows) if is_weighted else None
    params = {"random_state": 1, "n_local_trials": n_trials, "sample_weight": weight}
    _, expected = cluster.kmeans_plusplus(X, n_clusters, **params)
    for array in (X, np.asfortranarray(X)):
        _, indices = kmeans_plusplus(array, n_clusters, **params)
        assert_array_equal(indices, expected)


@pytest.mark.parametrize("seed", range(20))
def test_random_init_matches_sklearn_when_draws_collide(seed):
    X = make_column(range(12))
    history = []
    model = KMeans(10, init="random", n_init=1, random_state=seed)
    model.set_params(callback=lambda _, centers: history.append(centers)).fit(X)
    expected_indices = np.random.RandomState(seed).choice(12, 10, replace=False, p=np.full(12, 1 / 12))
    assert_array_equal(history[0], X[expected_indices])


def test_random_init_rejects_too_few_positive_weights():
    with pytest.raises(ValueError, match="only 6 have a sample_weight above 0"):
        KMeans(10, init="random", random_state=0).fit(make_column(range(12)), sample_weight=np.arange(12) % 2)


@pytest.mark.parametrize("n_clusters", [5, 25])
def test_fortran_order_matches_c_order(n_clusters):
    X = make_blobs(9001, 203, n_clusters, np.float32)
    expected = KMeans(n_clusters, init=X[:n_clusters]).fit(X)
    model = KMeans(n_clusters, init=X[:n_clusters]).fit(np.asfortranarray(X))
    assert_array_equal(model.labels_, expected.labels_)
    assert model.inertia_ == pytest.approx(expected.inertia_)


@pytest.mark.parametrize(("name", "n_clusters"), [("sipu_a3", 50), ("sipu_s3", 15)])
def test_default_inertia_is_no_worse_than_ten_restarts(shared_data, name, n_clusters):
    X = np.load(shared_data / "clustering" / f"{name}.npz")["X"].astype(float)

    def compute_mean_inertia(**params):
        return np.mean([KMeans(n_clusters, random_state=seed, **params).fit(X).inertia_ for seed in range(5)])

    assert compute_mean_inertia() <= compute_mean_inertia(refine=False, n_init=10) * 1.0005


def test_coreset_includes_small_distant_cluster():
    X = make_blobs(200_000, 2, 3)
    X[77_000:77_003] += 5000
    assert np.bincount(KMeans(4, random_state=0).fit_predict(X)).min() == 3


def test_coreset_with_nearly_all_weights_zero():
    X = make_blobs(20_000, 2, 3)
    weight = np.zeros(len(X))
    weight[[5, 19_000]] = 1
    model = KMeans(2, random_state=0).fit(X, sample_weight=weight)
    assert get_sorted_centers(model) == pytest.approx(np.array(sorted(X[weight > 0].tolist())))


@pytest.mark.parametrize(("n_rows", "n_features", "n_clusters"), [(150_000, 3, 10), (9000, 300, 100)])
def test_result_is_independent_of_thread_count(n_rows, n_features, n_clusters):
    X = make_blobs(n_rows, n_features, n_clusters)
    serial = KMeans(n_clusters, random_state=0, max_iter=8, n_jobs=1).fit(X)
    parallel = KMeans(n_clusters, random_state=0, max_iter=8, n_jobs=5).fit(X)
    assert_array_equal(parallel.cluster_centers_, serial.cluster_centers_)
    assert parallel.inertia_ == serial.inertia_


@pytest.mark.parametrize("order", ["C", "F"])
def test_peak_memory_is_below_half_of_input(order):
    X = np.asarray(make_blobs(400_000, 16, 8, np.float32), order=order)
    model = KMeans(8, random_state=0, n_jobs=1).fit(X)  # Compiles the kernels.
    tracemalloc.start()
    model.fit(X)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < X.nbytes / 2


def test_large_offset_in_float32():
    X = make_column(1e6 + np.array([0, 1, 10, 11]), np.float32)
    model = KMeans(2, random_state=0).fit(X)
    assert get_sorted_centers(model) == [[1e6 + 0.5], [1e6 + 10.5]]
    assert model.cluster_centers_.dtype == np.float32
    assert model.inertia_ == 1
    assert_array_equal(model.predict(X), model.labels_)


def test_near_ties_far_from_mean():
    X = make_column([-1e6, -1e6 + 1, 1e6, 1e6 + 1, 1e6 + 10, 1e6 + 11], np.float32)
    model = KMeans(3, init=make_column([-1e6, 1e6, 1e6 + 11])).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 1, 2, 2]
    assert model.inertia_ == 1.5


def test_more_clusters_than_distinct_rows():
    X = make_column([1, 1, 1, 5, 5])
    with pytest.warns(ConvergenceWarning):
        model = KMeans(3, random_state=0).fit(X)
    assert len(set(model.labels_)) == 2
    assert model.inertia_ == 0
    assert np.isfinite(model.cluster_centers_).all()
    with pytest.raises(ValueError, match="n_clusters=6"):
        KMeans(6).fit(X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_converges_with_empty_clusters_and_duplicate_rows(dtype, offset):
    rng = np.random.default_rng(0)
    distinct_rows = (rng.normal(size=(5, 6)) + offset).astype(dtype)
    X = distinct_rows[rng.integers(5, size=50_000)]
    with pytest.warns(ConvergenceWarning, match=r"clusters \(5\)"):
        assert KMeans(12, random_state=0).fit(X).n_iter_ < 5


def test_empty_cluster_is_relocated():
    model = KMeans(3, init=make_column([0, 10, 1000])).fit(make_column([0, 1, 10, 11]))
    assert len(set(model.labels_)) == 3
    assert model.inertia_ == 0.5


def test_sample_weight():
    X = make_column([0, 2, 10, 14])
    weight = np.array([3.0, 1, 1, 3])
    model = KMeans(2, random_state=0).fit(X, sample_weight=weight)
    assert get_sorted_centers(model) == [[0.5], [13]]
    assert model.inertia_ == 15
    assert weight.tolist() == [3, 1, 1, 3]
    with pytest.raises(ValueError, match="one weight per row"):
        model.fit(X, sample_weight=weight[:3])


def test_input_layouts(layout):
    values = np.array([[0.0, 0], [1, 0], [10, 5], [11, 5]])
    X = layout(values)
    model = KMeans(2, random_state=0).fit(X)
    assert get_sorted_centers(model) == [[0.5, 0], [10.5, 5]]
    assert model.inertia_ == 1
    assert_array_equal(X, values)


def test_uint8_input():
    model = KMeans(2, random_state=0).fit(make_column([0, 10, 240, 250], np.uint8))
    assert get_sorted_centers(model) == [[5], [245]]
    assert model.inertia_ == 100
    assert model.cluster_centers_.dtype == np.float64


def test_boolean_input():
    model = KMeans(2, random_state=0).fit(np.array([[0, 0], [0, 0], [1, 1], [1, 1]], bool))
    assert get_sorted_centers(model) == [[0, 0], [1, 1]]
    assert model.inertia_ == 0


def test_large_uint8_input_matches_float64():
    X = np.random.default_rng(0).integers(0, 256, (180_000, 3), np.uint8)
    expected = KMeans(5, init=X[:5], max_iter=4).fit(X.astype(float))
    model = KMeans(5, init=X[:5], max_iter=4).fit(X)
    assert_array_equal(model.cluster_centers_, expected.cluster_centers_)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (make_column([0, 1, np.nan, 11]), "NaN"),
        (make_column([0, 1, np.inf, 11]), "infinity"),
        (make_column([0, 1, 1e200, 11]), "too large"),
        (np.empty((0, 1)), "0 sample"),
        (np.arange(4.0), "2D"),
    ],
)
def test_invalid_input_error_names_cause(X, message):
    model = KMeans(2, random_state=0)
    with pytest.raises(ValueError, match=message):
        model.fit(X)
    assert not hasattr(model, "labels_")
    model.fit(make_column([0, 1, 2]))
    with pytest.raises(ValueError, match=message):
        model.predict(X)


def test_labels_match_final_centers():
    model = KMeans(2, init=make_column([0, 1]), max_iter=1).fit(make_column([0, 1, 10, 11, 20, 21]))
    assert_allclose(model.cluster_centers_, [[0], [12.6]])
    assert model.labels_.tolist() == [0, 0, 1, 1, 1, 1]
    assert model.inertia_ == pytest.approx(135.64)


@pytest.mark.parametrize("n_features", [3, 80])
def test_cosine_is_invariant_to_row_norms(n_features):
    X = make_blobs(600, n_features, 4)
    scaled_X = X * np.random.default_rng(0).lognormal(size=(600, 1))
    model = KMeans(4, metric="cosine", init=X[:4], tol=0).fit(X)
    scaled_model = KMeans(4, metric="cosine", init=X[:4], tol=0).fit(scaled_X)
    distances = 1 - X @ model.cluster_centers_.T / np.linalg.norm(X, axis=1, keepdims=True)
    assert_array_equal(model.labels_, scaled_model.labels_)
    assert_array_equal(model.predict(scaled_X), distances.argmin(axis=1))
    assert_allclose(model.transform(scaled_X), distances, atol=1e-12)
    assert model.inertia_ == pytest.approx(distances.min(axis=1).sum()) == -model.score(X)


def test_callback_receives_every_iteration():
    X = make_blobs(500, 2, 6)
    calls = []
    model = KMeans(6, init=X[:6], callback=lambda *args: calls.append(args)).fit(X)
    iterations, history = zip(*calls, strict=True)
    assert iterations == tuple(range(model.n_iter_ + 1))
    assert_array_equal(history[0], X[:6])
    assert_allclose(history[-1], KMeans(6, init=X[:6]).fit(X).cluster_centers_)


def test_callback_can_stop_run():
    X = make_blobs(500, 2, 6)
    assert KMeans(6, init=X[:6], callback=lambda n_iter, _: n_iter == 2).fit(X).n_iter_ == 2


def test_sparse_and_dense_input_are_interchangeable():
    X = make_blobs(200, 4, 3)
    dense_model = KMeans(3, init=X[:3]).fit(X)
    sparse_model = KMeans(3, init=X[:3]).fit(sparse.csr_array(X))
    assert_array_equal(dense_model.predict(sparse.csr_array(X)), sparse_model.predict(X))


@pytest.mark.parametrize(("dtype", "scale"), [(np.float32, 1e-30), (np.float32, 1e30), (np.float64, 1e-140)])
@pytest.mark.parametrize("n_features", [1, 3, 60])
def test_methods_are_accurate_at_extreme_scales(n_features, dtype, scale):
    X = (np.random.default_rng(0).normal(size=(200, n_features)) * scale).astype(dtype)
    model = KMeans(4, random_state=0).fit(X)
    differences = X[:, None].astype(np.float64) - model.cluster_centers_
    expected = np.linalg.norm(differences / scale, axis=2) * scale
    assert_allclose(model.transform(X), expected, rtol=1e-5)
    assert_array_equal(model.predict(X), expected.argmin(axis=1))
    assert_allclose(model.score(X), -(expected.min(axis=1) ** 2).sum(), rtol=1e-5)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_cosine_predict_is_invariant_to_extreme_scales(scale):
    X = np.random.default_rng(0).normal(size=(200, 3))
    model = KMeans(4, metric="cosine", random_state=0).fit(X)
    assert_array_equal(model.predict(X * scale), model.labels_)


def test_fit_rejects_data_whose_squared_differences_underflow():
    with pytest.raises(ValueError, match="too small to square"):
        KMeans(2).fit([[0.0], [1e-200], [5e-200]])
