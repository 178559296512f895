import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks

from covey import InputError
from covey.cluster import AgglomerativeClustering

X = np.random.default_rng(0).normal(size=(400, 4))
RATINGS = np.random.default_rng(0).integers(5, size=(300, 4))
OTHER_LINKAGES = ["average", "complete", "single"]


def assert_matches_sklearn(X, **params):
    model = AgglomerativeClustering(compute_distances=True, **params).fit(X)
    expected = cluster.AgglomerativeClustering(compute_distances=True, **params).fit(X)
    assert_array_equal(model.children_, expected.children_)
    assert_allclose(model.distances_, expected.distances_, rtol=1e-9)
    assert_array_equal(model.labels_, expected.labels_)
    for name in "n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_":
        assert getattr(model, name) == getattr(expected, name)


@parametrize_with_checks([AgglomerativeClustering(), AgglomerativeClustering(linkage="average")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "l1", "cosine", "sqeuclidean", "chebyshev"])
@pytest.mark.parametrize("linkage", OTHER_LINKAGES)
def test_metrics_match_sklearn(linkage, metric):
    assert_matches_sklearn(X, n_clusters=9, linkage=linkage, metric=metric)


@pytest.mark.parametrize("n_clusters", [1, 2, 37, len(X)])
def test_label_numbers_match_sklearn(n_clusters):
    assert_matches_sklearn(X.astype(np.float32), n_clusters=n_clusters)


@pytest.mark.parametrize("threshold", [0, 1, 5.5, 1e9])
def test_distance_threshold_matches_sklearn(threshold):
    assert_matches_sklearn(RATINGS, n_clusters=None, distance_threshold=threshold)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
@pytest.mark.parametrize("n_columns", [4, 60])
def test_ties_between_integer_rows_break_as_in_sklearn(linkage, n_columns):
    assert_matches_sklearn(
        np.random.default_rng(0).integers(3, size=(500, n_columns)), n_clusters=6, linkage=linkage
    )


def test_layouts_match_sklearn(layout):
    assert_matches_sklearn(layout(RATINGS.astype(float)), n_clusters=6)


def test_refit_drops_the_heights_of_the_previous_fit():
    model = AgglomerativeClustering(compute_distances=True).fit(X)
    model.set_params(compute_distances=False, connectivity=kneighbors_graph(X, 10)).fit(X)
    assert not hasattr(model, "distances_")
    assert not hasattr(model, "_heights")


def test_memory_caches_one_tree_for_all_cuts(tmp_path):
    for n_clusters in 2, 5:
        assert_matches_sklearn(X, n_clusters=n_clusters, memory=str(tmp_path))
    assert len(list(tmp_path.glob("joblib/covey/**/output.pkl"))) == 1


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({"n_clusters": 0}, X, "'n_clusters'.*0"),
        ({"n_clusters": 401}, X, "n_clusters=401, but X has only 400 rows"),
        ({"distance_threshold": 1}, X, "n_clusters=2 and distance_threshold=1"),
        ({"n_clusters": None, "distance_threshold": np.nan}, X, "'distance_threshold'.*nan"),
        ({"linkage": "median"}, X, "'linkage'.*'median'"),
        ({"n_jobs": 0}, X, "n_jobs=0"),
        ({}, [[0, 1], [2, np.nan]], "NaN in column 1"),
        ({"linkage": "average"}, [[np.inf, 1], [2, 3]], "infinity in column 0"),
        ({"linkage": "average", "metric": "cosine"}, [[0, 0], [2, 3]], "row of zeros"),
    ],
)
def test_invalid_input_is_named(params, data, message):
    with pytest.raises(InputError, match=message):
        AgglomerativeClustering(**params).fit(data)
