"""End-to-end tests of model selection, through `find_clusters`."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits, load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from benchmarks.shapes import NULL_GENERATORS
from covey import InputError, find_clusters


def make_four_blobs():
    return make_blobs(600, 2, centers=10 * np.eye(4, 2) + 10 * np.arange(4)[:, None], random_state=0)


def make_anisotropic_blobs(seed):
    X, y = make_blobs(300, centers=[[0, 0], [5, 1]], random_state=seed)
    return X * [1, 20], y


def make_touching_squares(seed):
    y = np.arange(300) % 2
    return np.random.default_rng(seed).random((300, 2)) - y[:, None], y


def compute_cluster_medians(path, separator):
    table = pl.read_csv(path, separator=separator).with_columns(cluster=find_clusters(path).labels)
    return table.filter(pl.col("cluster") >= 0).group_by("cluster").agg(pl.selectors.numeric().median())


def test_three_close_blobs_are_selected_or_first_runner_up():
    X, _ = make_blobs(300, centers=3, center_box=(-2, 2), cluster_std=0.5, random_state=1)
    result = find_clusters(X)
    assert result.n_clusters == 3 or (result.n_clusters, result.choose(1).n_clusters) == (2, 3)


def test_three_wide_blobs():
    X, _ = make_blobs(300, centers=3, cluster_std=2, random_state=1234)
    assert find_clusters(X).n_clusters == 3


@pytest.mark.parametrize(
    "make_dataset",
    [
        make_anisotropic_blobs,
        make_touching_squares,
        lambda seed: make_moons(400, noise=0.1, random_state=seed),
        lambda seed: make_circles(200, noise=0.05, factor=0.4, random_state=seed),
    ],
    ids=["anisotropic", "squares", "moons", "circles"],
)
def test_two_shapes_are_recovered_for_most_seeds(make_dataset):
    n_recovered = 0
    for seed in range(5):
        X, y = make_dataset(seed)
        result = find_clusters(X)
        n_recovered += result.n_clusters == 2 and adjusted_rand_score(y, result.labels) > 0.9
    assert n_recovered >= 4


@pytest.mark.parametrize("load_dataset", [load_wine, load_digits])
def test_sklearn_dataset_classes_are_recovered(load_dataset):
    X, y = load_dataset(return_X_y=True)
    assert adjusted_rand_score(y, find_clusters(X).labels) >= 0.7


def test_penguin_species_are_recovered(shared_data):
    path = shared_data / "tables" / "penguins.csv"
    assert adjusted_rand_score(pl.read_csv(path)["species"], find_clusters(path).labels) >= 0.9


def test_wheat_varieties_are_recovered(shared_data):
    path = shared_data / "tables" / "seeds_dataset.txt"
    assert adjusted_rand_score(np.loadtxt(path)[:, 7], find_clusters(path).labels) >= 0.7


@pytest.mark.parametrize(
    ("filename", "options", "expected_counts"),
    [
        ("old_faithful.csv", {}, [2]),
        ("Mall_Customers.csv", {}, [5, 6]),
        ("Mall_Customers.csv", {"ignore": ["Age"]}, [5]),
        ("wholesale_customers.csv", {}, [2]),
        ("marketing_campaign.csv", {}, [2, 3, 4]),
        ("earthquakes-23k.csv", {}, range(12, 200)),
    ],
)
def test_cluster_count_of_real_tables(shared_data, filename, options, expected_counts):
    assert find_clusters(shared_data / "tables" / filename, **options).n_clusters in expected_counts


def test_geographic_clusters_span_the_antimeridian(shared_data):
    path = shared_data / "tables" / "earthquakes-23k.csv"
    table = pl.read_csv(path).with_columns(cluster=find_clusters(path).labels)
    eastern = table.filter(pl.col("Longitude") > 178)
    western = table.filter(pl.col("Longitude") < -178)
    assert set(eastern["cluster"]) == set(western["cluster"])


def test_customer_clusters_differ_in_spending(shared_data):
    wholesale = compute_cluster_medians(shared_data / "tables" / "wholesale_customers.csv", ",")
    fresh, grocery = wholesale.sort("Grocery").to_dicts()
    assert fresh["Fresh"] > fresh["Grocery"]
    assert grocery["Grocery"] > grocery["Fresh"]
    wine = compute_cluster_medians(shared_data / "tables" / "marketing_campaign.csv", "\t")["MntWines"]
    assert wine.max() > 5 * wine.min()


def test_structureless_data_gets_segments_and_no_clusters():
    rng = np.random.default_rng(1)
    shapes = [(150, 1), (400, 2), (200, 12)]
    results = [find_clusters(make(rng, *shape)) for make in NULL_GENERATORS.values() for shape in shapes]
    negatives = [result for result in results if result.verdict == "none"]
    assert len(negatives) >= len(results) - 1
    assert all(result.n_clusters == 1 and result.segments.max() >= 1 for result in negatives)


def test_extreme_outliers_are_noise():
    X, y = make_four_blobs()
    X[:4] = [[500, 500], [501, 500], [500, 502], [-1e6, 0]]
    result = find_clusters(X)
    assert result.n_clusters == 4
    assert (result.labels[:4] == -1).all()
    assert adjusted_rand_score(y[4:], result.labels[4:]) > 0.99


def test_uniform_background_is_noise():
    X, y = make_moons(1500, noise=0.04, random_state=0)
    result = find_clusters(np.vstack([X, np.random.default_rng(0).uniform(-2, 3, (150, 2))]))
    assert adjusted_rand_score(y, result.labels[:1500]) > 0.95
    assert (result.labels[1500:] == -1).mean() > 0.7


def test_small_cluster_in_large_table_is_recovered():
    X, y = make_blobs([20_000] * 5 + [500], 10, random_state=0)
    result = find_clusters(X)
    assert result.n_clusters == 6
    assert (result.labels[y == 5] == 5).mean() > 0.98


@pytest.mark.parametrize(
    ("n_clusters", "expected"), [(1, 1), (2, 2), (7, 7), (40, 40), ((3, 6), 4), ((1, 500), 4)]
)
def test_n_clusters_count_or_range_is_respected(n_clusters, expected):
    X, _ = make_four_blobs()
    result = find_clusters(X, n_clusters)
    assert result.n_clusters == len(set(result.labels) - {-1}) == expected


def test_n_clusters_is_limited_by_distinct_rows():
    X = np.repeat([[0.0, 1], [4, 2], [9, 9]], 20, axis=0)
    assert find_clusters(X, 3).sizes.tolist() == [20, 20, 20]
    with pytest.raises(InputError, match=r"n_clusters.* only 3 distinct rows"):
        find_clusters(X, 4)


@pytest.mark.parametrize("n_samples", [2, 3, 4, 7, 12])
@pytest.mark.parametrize("n_features", [1, 3, 40])
def test_tiny_tables(n_samples, n_features):
    X = np.random.default_rng(n_samples).normal(size=(n_samples, n_features))
    assert len(find_clusters(X).labels) == n_samples
    assert find_clusters(X, 2).n_clusters == 2


def test_separated_clusters_have_high_stability_and_confidence():
    X, _ = make_four_blobs()
    result = find_clusters(X)
    assert result.verdict == "distinct"
    assert result.stability.min() > max(0.98, result.chance_stability)
    assert np.median(result.confidence) > 0.99


def test_confidence_is_low_between_overlapping_clusters():
    X, _ = make_blobs(1000, centers=[[-2, 0], [2, 0]], random_state=0)
    confidence = find_clusters(X, 2).confidence
    assert confidence[abs(X[:, 0]) < 0.2].mean() < 0.7
    assert confidence[abs(X[:, 0]) > 2].mean() > 0.99


def test_result_is_invariant_to_row_order_and_n_jobs():
    X, _ = make_moons(500, noise=0.09, random_state=0)
    serial = find_clusters(X, n_jobs=1)
    order = np.random.default_rng(0).permutation(500)
    assert adjusted_rand_score(serial.labels[order], find_clusters(X[order]).labels) == 1
    parallel = find_clusters(X, n_jobs=3)
    assert_array_equal(parallel.labels, serial.labels)
    assert_array_equal(parallel.stability, serial.stability)


def test_duplicated_rows_are_not_cluster_structure():
    X = np.repeat(np.random.default_rng(0).normal(size=(100, 2)), 10, axis=0)
    assert find_clusters(X).verdict == "none"


def test_independent_categorical_columns_are_not_cluster_structure():
    rng = np.random.default_rng(0)
    table = pl.DataFrame({name: rng.choice(list("abc"), 600) for name in "vwxyz"})
    assert find_clusters(table).verdict == "none"


def test_point_masses_are_distinct():
    assert find_clusters(np.repeat([[0.0, 0], [5, 5]], 20, axis=0)).verdict == "distinct"


def test_two_rows_have_no_structure():
    assert find_clusters(np.array([[1.0, 2], [3, 5]])).verdict == "none"


def test_grid_of_100_blobs():
    X, y = make_blobs(10_000, centers=5 * np.indices((10, 10)).reshape(2, -1).T, random_state=0)
    assert adjusted_rand_score(y, find_clusters(X).labels) > 0.9
