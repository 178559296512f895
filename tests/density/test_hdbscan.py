import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.metrics import adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

from covey._algorithms.density.spanning_tree import build_spanning_tree
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey.cluster import HDBSCAN
from tests.arrays import make_column
from tests.naive import density as naive

pytestmark = pytest.mark.filterwarnings("ignore:The default value of `copy`")

SELECTIONS = [
    {},
    {"min_cluster_size": 2},
    {"min_cluster_size": 30},
    {"cluster_selection_method": "leaf"},
    {"max_cluster_size": 40},
    {"allow_single_cluster": True, "min_cluster_size": 260},
]


def to_comembership(labels):
    """Return whether each pair of rows is in the same cluster."""
    return (labels[:, None] == labels) & (labels >= 0)


@pytest.mark.parametrize("selection", SELECTIONS, ids=str)
def test_fit_and_recut_equal_scikit_learn_where_no_edges_tie(make_blobs, selection):
    for seed, metric in enumerate(["euclidean", "manhattan", "euclidean"]):
        X = make_blobs(500, 2 + seed, seed)
        params = {"min_samples": 1, "metric": metric, "store_centers": "both"}
        expected = cluster.HDBSCAN(**params, **selection).fit(X)
        for model in HDBSCAN(**params, **selection).fit(X), HDBSCAN(**params).fit(X).recut(**selection):
            assert_array_equal(model.labels_, expected.labels_)
            assert_allclose(model.probabilities_, expected.probabilities_)
            assert_allclose(model.centroids_, expected.centroids_)
            if model.min_cluster_size > 2:  # The medoid of two rows is ambiguous.
                assert_allclose(model.medoids_, expected.medoids_)


@pytest.mark.parametrize(
    ("n_columns", "params"),
    [
        (2, {}),
        (2, {"alpha": 1.5}),
        (2, {"metric": "haversine"}),
        (10, {"metric": "manhattan"}),
        (50, {}),
        (50, {"metric": "cosine"}),
    ],
)
def test_agrees_with_scikit_learn(make_blobs, n_columns, params):
    X = make_blobs(1000, n_columns) / 20
    actual = HDBSCAN(15, **params).fit(X)
    expected = cluster.HDBSCAN(15, **params).fit(X)
    assert adjusted_rand_score(actual.labels_, expected.labels_) > 0.99
    assert np.isclose(actual.probabilities_, expected.probabilities_).mean() > 0.98
    assert_array_equal(actual.predict(X), actual.labels_)
    cut_distance = np.median(np.sort(naive.compute_distances(X, X, actual.metric))[:, 14])
    assert_array_equal(
        to_comembership(actual.dbscan_clustering(cut_distance)),
        to_comembership(expected.dbscan_clustering(cut_distance)),
    )


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("allow_single_cluster", [False, True])
def test_selection_epsilon_matches_naive(make_blobs, method, allow_single_cluster):
    X = make_blobs(250, 2)
    model = HDBSCAN(
        4, min_samples=1, cluster_selection_method=method, allow_single_cluster=allow_single_cluster
    ).fit(X)
    for epsilon in 0, 0.4, 0.7, 2.5, 6, 30:
        expected = naive.run_hdbscan(naive.compute_distances(X, X), 4, method, epsilon, allow_single_cluster)
        assert_array_equal(
            to_comembership(model.recut(cluster_selection_epsilon=epsilon).labels_), to_comembership(expected)
        )


def test_dbscan_clustering_matches_dbscan_without_border_rows(tied_inputs):
    for X, metric, rng in tied_inputs:
        D = naive.compute_distances(X, X, metric)
        min_samples = int(min(len(X), rng.integers(1, 9)))
        model = HDBSCAN(min_samples=min_samples, metric=metric).fit(X)
        for cut_distance in np.maximum(np.quantile(D, [0.02, 0.1, 0.4], method="lower"), 1):
            labels, is_core = naive.run_dbscan(D, np.nextafter(cut_distance, 0), min_samples)
            expected = to_comembership(np.where(is_core, labels, -1))
            expected &= expected.sum(axis=1) >= 3
            assert_array_equal(to_comembership(model.dbscan_clustering(cut_distance, 3)), expected)


def test_clusters_have_min_size_and_are_connected_with_tied_edges(tied_inputs):
    for X, metric, rng in tied_inputs:
        size = int(min(len(X), rng.integers(2, 12)))
        method = rng.choice(["eom", "leaf"])
        model = HDBSCAN(size, metric=metric, cluster_selection_method=method).fit(X)
        W, _ = naive.compute_mutual_reachability(naive.compute_distances(X, X, metric), size)
        for label in range(model.labels_.max() + 1):
            is_member = model.labels_ == label
            assert is_member.sum() >= size
            components, _ = naive.run_dbscan(W, W[is_member][:, ~is_member].min(), 1)
            assert len(set(components[is_member])) == 1
            assert components[is_member][0] >= 0
        assert_array_equal(model.predict(X), model.labels_)  # This implies that duplicates share a label.
        assert ((model.probabilities_ >= 0) & (model.probabilities_ <= 1)).all()


@pytest.mark.parametrize("n_columns", [2, 24])
def test_results_do_not_depend_on_thread_count(make_blobs, n_columns):
    X = make_blobs(12_000, n_columns).round(1 if n_columns == 2 else 0)
    serial = HDBSCAN(8, n_jobs=1).fit(X)
    parallel = HDBSCAN(8, n_jobs=5).fit(X)
    assert_array_equal(serial.labels_, parallel.labels_)
    assert_array_equal(serial.probabilities_, parallel.probabilities_)


@pytest.mark.parametrize("method", ["eom", "leaf"])
@pytest.mark.parametrize("n_duplicates", [10, 300])
def test_duplicates_form_clusters_with_probability_one(n_duplicates, method):
    model = HDBSCAN(5, cluster_selection_method=method).fit(np.repeat([[0, 0], [5, 5]], n_duplicates, axis=0))
    assert model.labels_.tolist() == [0] * n_duplicates + [1] * n_duplicates
    assert (model.probabilities_ == 1).all()


def test_identical_rows_are_noise_or_a_single_cluster():
    assert HDBSCAN(5).fit_predict(np.ones((10, 2))).tolist() == [-1] * 10
    assert HDBSCAN(5, allow_single_cluster=True).fit_predict(np.ones((10, 2))).tolist() == [0] * 10


def test_cluster_count_on_a_grid_does_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    X = rng.integers(1, 6, (3000, 4))
    n_point_masses = (np.unique(X, axis=0, return_counts=True)[1] >= 10).sum()
    assert {HDBSCAN(10).fit_predict(rng.permutation(X)).max() + 1 for _ in range(5)} == {n_point_masses}


def test_min_samples_counts_the_row_itself_and_cannot_exceed_the_rows():
    X = make_column([0, 1, 3, 7, 15])
    assert build_spanning_tree(build_kdtree(X), 3).weights.tolist() == [3, 3, 6, 12]
    with pytest.raises(ValueError, match="min_samples"):
        HDBSCAN(2, min_samples=6).fit(X)


def test_tied_row_merges_no_clusters_in_any_row_order():
    X = make_column([0, 1, 2, 6, 10, 11, 12])
    for order in map(list, itertools.islice(itertools.permutations(range(7)), 0, None, 97)):
        labels = HDBSCAN(3, min_samples=1).fit_predict(X[order])[np.argsort(order)]
        assert {tuple(labels[:3]), tuple(labels[4:])} == {(0, 0, 0), (1, 1, 1)}
        assert labels[3] >= 0


def test_nan_and_infinity_get_reserved_labels():
    X = make_column([0, 1, 2, 10, 11, 12, np.nan, np.inf])
    model = HDBSCAN(3, store_centers="centroid").fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0, 0, 0, 1, 1, 1, -3, -2]
    assert_array_equal(model.probabilities_[6:], [np.nan, 0])
    assert_allclose(model.centroids_, [[1], [11]])
    assert model.predict([[np.nan]]).tolist() == [-3]


@pytest.mark.parametrize("n_columns", [2, 30])
def test_predict_agrees_with_a_fit_on_all_rows(make_blobs, n_columns):
    X = make_blobs(3000, n_columns, seed=1)
    model = pickle.loads(pickle.dumps(HDBSCAN(25, min_samples=5).fit(X[:2500])))
    assert (
        adjusted_rand_score(model.predict(X[2500:]), HDBSCAN(25, min_samples=5).fit_predict(X)[2500:]) > 0.97
    )
    assert model.predict(X[:1] + 1e3).tolist() == [-1]


@pytest.mark.parametrize(("n_columns", "metric"), [(2, "haversine"), (5, "cosine"), (60, "euclidean")])
def test_medoids_minimize_the_weighted_distance_in_each_metric(make_blobs, n_columns, metric):
    X = make_blobs(300, n_columns) / 20
    model = HDBSCAN(8, metric=metric, store_centers="medoid").fit(X)
    assert len(model.medoids_) == model.labels_.max() + 1 > 1
    for label, medoid in enumerate(model.medoids_):
        rows = X[model.labels_ == label]
        weights = model.probabilities_[model.labels_ == label]
        assert_array_equal(medoid, rows[(naive.compute_distances(rows, rows, metric) @ weights).argmin()])


@pytest.mark.parametrize("n_columns", [2, 30])
def test_mutating_input_after_fit_does_not_change_predictions(make_blobs, n_columns):
    X = make_blobs(120, n_columns)
    model = HDBSCAN().fit(X)
    original = X.copy()
    X += 100
    assert_array_equal(model.predict(original), model.labels_)


def test_recut_preserves_min_samples_and_the_original_estimator(make_blobs):
    X = make_blobs(600, 2)
    model = HDBSCAN(4).fit(X)
    original_labels = model.labels_.copy()
    coarse = model.recut(min_cluster_size=50)
    assert_array_equal(coarse.labels_, HDBSCAN(**coarse.get_params()).fit_predict(X))
    assert_array_equal(coarse.predict(X), coarse.labels_)
    assert_array_equal(model.labels_, original_labels)
    assert (model.min_cluster_size, coarse.min_samples) == (4, 4)
    with pytest.raises(ValueError, match="cannot change 'min_samples'"):
        model.recut(min_samples=2)


def test_fit_does_not_depend_on_memory_layout(layout):
    X = layout(np.array([[0.0, 0], [1, 0], [10, 5], [11, 5]]))
    model = HDBSCAN(2).fit(X)
    assert model.labels_.tolist() == model.predict(X).tolist() == [0, 0, 1, 1]


def test_precomputed_distances_are_delegated_and_not_overwritten(make_blobs):
    X = make_blobs(200, 2)
    D = naive.compute_distances(X, X)
    model = HDBSCAN(metric="precomputed").fit(D)
    assert_array_equal(D, naive.compute_distances(X, X))
    assert_array_equal(
        to_comembership(model.dbscan_clustering(2)), to_comembership(HDBSCAN().fit(X).dbscan_clustering(2))
    )
    assert not hasattr(model, "predict")


def test_estimator_checks():
    check_estimator(HDBSCAN(), on_skip=None)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_columns", [3, 60])
def test_cosine_predict_is_invariant_to_row_scale(make_blobs, n_columns, dtype):
    X = make_blobs(600, n_columns).astype(dtype)
    model = HDBSCAN(metric="cosine").fit(X)
    scales = np.random.default_rng(0).uniform(0.1, 10, (len(X), 1)).astype(dtype)
    assert_array_equal(model.predict(X * scales), model.labels_)


def test_refit_removes_centers_that_are_not_requested(make_blobs):
    X = make_blobs(120, 2)
    model = HDBSCAN(store_centers="both").fit(X)
    assert not hasattr(model.set_params(store_centers="medoid").fit(X), "centroids_")
    assert not hasattr(model.set_params(store_centers=None, metric="chebyshev").fit(X), "medoids_")


def test_haversine_rejects_degrees():
    degrees = np.random.default_rng(0).uniform(40, 50, (20, 2))
    model = HDBSCAN(metric="haversine").fit(np.radians(degrees))
    for method in model.predict, model.fit:
        with pytest.raises(ValueError, match="radians"):
            method(degrees)


def test_fit_rejects_data_whose_squared_differences_underflow(make_blobs):
    with pytest.raises(ValueError, match="too small to square"):
        HDBSCAN().fit(make_blobs(50, 2) * 1e-200)
