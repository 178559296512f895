import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from covey._algorithms.density.spanning_tree import build_spanning_tree
from covey._algorithms.neighbors.filters import compute_upper_bound, fit_pairwise_filter
from covey._algorithms.neighbors.kdtree import build_kdtree
from covey._algorithms.neighbors.queries import make_self_queries
from covey._algorithms.neighbors.search import compute_kth_distances, query_neighbors
from tests.naive import density as naive


def test_neighbors_match_naive(tied_inputs):
    for X, metric, rng in tied_inputs:
        tree = build_kdtree(X, metric == "manhattan")
        k = int(rng.integers(1, min(len(X), 70) + 1))
        for X_query in None, X[rng.integers(len(X), size=45)] + rng.integers(-2, 3, X.shape[1]):
            D = naive.compute_distances(X if X_query is None else X_query, X, metric)
            distances, rows = query_neighbors(tree, k, X_query)
            assert_array_equal(distances, np.sort(D)[:, :k])
            assert_array_equal(distances, np.take_along_axis(D, rows, axis=1))
            assert np.diff(np.sort(rows)).all()
        expected = np.sort(naive.compute_distances(X, X, metric))[tree.order, k - 1]
        assert_array_equal(compute_kth_distances(tree, make_self_queries(tree), k), expected)


def test_spanning_tree_matches_naive(tied_inputs):
    for X, metric, rng in tied_inputs:
        tree = build_kdtree(X, metric == "manhattan")
        D = naive.compute_distances(X, X, metric)
        for min_samples in np.minimum([1, 3, 8, 17, 40], len(X)):
            alpha = rng.choice([1, 1, 0.5, 2])
            edges, weights, core_distances = build_spanning_tree(tree, min_samples, alpha)
            W, expected_core_distances = naive.compute_mutual_reachability(D, min_samples, alpha)
            assert_array_equal(core_distances, expected_core_distances)
            assert_array_equal(weights, naive.compute_spanning_tree_weights(W))
            assert_array_equal(weights, W[*edges.T])
            assert connected_components(coo_array((weights + 1, edges.T), shape=D.shape))[0] == 1


def test_tree_built_in_many_tasks_matches_scipy(make_blobs):
    X = make_blobs(40_001, 3)
    assert_array_equal(query_neighbors(build_kdtree(X), 4)[1], KDTree(X).query(X, 4)[1])


DISTORTIONS = {
    "far from the origin": lambda X: X + 1e12,
    "huge": lambda X: X * 1e140,
    "tiny": lambda X: X * 1e-140,
    "in two distant halves": lambda X: X + 1e9 * (np.arange(len(X)) % 2)[:, None],
    "with outliers": lambda X: X * np.where(np.arange(len(X)) < 9, 1e60, 1)[:, None],
    "with one dominant column": lambda X: X * np.r_[1e8, np.ones(X.shape[1] - 1)],
    "mostly zero": lambda X: X * (np.arange(len(X)) % 5 == 0)[:, None],
    "constant": np.ones_like,
}


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize("n_columns", [41, 256])
@pytest.mark.parametrize("filter_name", ["projection", "pairwise"])
def test_float32_filter_keeps_every_neighbor(make_blobs, distortion, n_columns, filter_name, force_filter):
    force_filter(filter_name)
    X = DISTORTIONS[distortion](make_blobs(200, n_columns))
    assert_allclose(
        query_neighbors(build_kdtree(X), 6)[0], np.sort(naive.compute_distances(X, X))[:, :6], rtol=1e-13
    )


@pytest.mark.parametrize("distortion", DISTORTIONS)
@pytest.mark.parametrize("n_columns", [17, 3000])
def test_float32_lower_and_upper_bounds_hold(distortion, n_columns):
    rng = np.random.default_rng(0)  # Nearly constant rows, so that rounding errors accumulate.
    X = DISTORTIONS[distortion](rng.random((40, 1)) + 1e-7 * rng.random((40, n_columns)))
    bound_filter = fit_pairwise_filter(X)
    scale = bound_filter.scale
    norm_terms = bound_filter.norm_terms.astype(float)
    sq_distances = naive.compute_distances(X, X) ** 2
    for padded_bounds in bound_filter.compute_lower_bounds(), bound_filter.compute_lower_bounds(X):
        lower_bounds = padded_bounds[:, :40].astype(float)
        upper_bounds = compute_upper_bound(lower_bounds, norm_terms, scale, bound_filter.relative_error)
        assert (2 * lower_bounds / scale**2 < sq_distances).all()
        assert (upper_bounds > sq_distances).all()


@pytest.mark.parametrize(("n_columns", "filter_name"), [(2, None), (20, "projection"), (20, "pairwise")])
def test_queries_in_many_batches_keep_their_order(
    make_blobs, n_columns, filter_name, force_filter, monkeypatch
):
    force_filter(filter_name)
    monkeypatch.setattr("covey._algorithms.neighbors.queries._BATCH_VALUES", 700)
    X, X_query = np.split(make_blobs(900, n_columns), [100])
    assert_array_equal(query_neighbors(build_kdtree(X), 3, X_query)[1], KDTree(X).query(X_query, 3)[1])


def test_pca_stage_is_added_only_if_it_explains_enough_variance(make_blobs, force_filter):
    force_filter("projection")
    noise = np.random.default_rng(0).normal(size=(8000, 256))
    blobs_width = build_kdtree(make_blobs(200, 256)).leaf_tiles.shape[1]
    noise_width = build_kdtree(noise).leaf_tiles.shape[1]
    assert blobs_width - noise_width == 65  # One stage and its norm term.


@pytest.mark.parametrize("filter_name", ["projection", "pairwise"])
def test_empty_query_returns_empty_result(filter_name, force_filter):
    force_filter(filter_name)
    assert query_neighbors(build_kdtree(np.eye(20)), 2, np.empty((0, 20)))[1].shape == (0, 2)


def test_values_whose_squares_overflow_raise():
    with pytest.raises(ValueError, match="too large"):
        build_kdtree(np.array([[0.0], [1e200]]))


def test_more_neighbors_than_rows_raises():
    with pytest.raises(ValueError, match="only 3 rows"):
        query_neighbors(build_kdtree(np.eye(3)), 4)
