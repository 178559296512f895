"""The parts of the search that serve tables of more than three columns."""

import itertools

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score, silhouette_score

import covey
from covey._algorithms.graph.louvain import detect_communities
from covey._algorithms.model_selection.agreement import compute_pairwise_ari
from covey._algorithms.model_selection.candidates import CandidatePool
from covey._algorithms.model_selection.column_relevance import find_informative_columns
from covey._algorithms.model_selection.ensemble import build_ensemble
from covey._algorithms.model_selection.partition_statistics import PartitionEvaluator
from covey._algorithms.model_selection.representation import fit_representation
from covey._algorithms.model_selection.scoring import rank_candidates
from covey._algorithms.model_selection.selector import load_selector
from tests.naive.graph import compute_modularity


def make_blobs_beside_noise(n_noise_columns):
    rng = np.random.default_rng(0)
    labels = np.arange(450) % 3
    signal = rng.normal(np.array([[0, 0], [7, 0], [0, 7]])[labels])
    columns = {"m0": signal[:, 0], "m1": signal[:, 1]}
    return pl.DataFrame(columns | {f"n{j}": rng.normal(size=450) for j in range(n_noise_columns)}), labels


def make_topics():
    """40 topics of 20 rows, whose centers span more dimensions than the boundary tests see."""
    rng = np.random.default_rng(0)
    labels = np.arange(800) % 40
    return rng.normal(size=(40, 96))[labels] + rng.normal(0, 1.3, (800, 96)), labels


@pytest.fixture(scope="module")
def topics_result():
    return covey.find_clusters(make_topics()[0])


def test_pairwise_ari_matches_sklearn():
    rng = np.random.default_rng(0)
    base = rng.integers(6, size=200)
    partitions = np.array([base, base // 2, np.where(rng.random(200) < 0.3, 0, base), rng.permutation(base)])
    expected = [[max(adjusted_rand_score(a, b), 0) for b in partitions] for a in partitions]
    assert_allclose(compute_pairwise_ari(partitions), expected, atol=1e-12)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("resolution", [0.5, 1, 3])
def test_no_merge_of_communities_increases_modularity(seed, resolution):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.random((40, 40)) * (rng.random((40, 40)) < 0.15), 1)
    weights += weights.T
    labels = detect_communities(csr_array(weights), resolution)
    modularity = compute_modularity(weights, labels, resolution)
    assert modularity > compute_modularity(weights, np.arange(40), resolution)
    for a, b in itertools.combinations(range(labels.max() + 1), 2):
        assert compute_modularity(weights, np.where(labels == a, b, labels), resolution) <= modularity + 1e-12


def test_communities_are_the_planted_cliques():
    expected = np.arange(60) % 6
    weights = np.where(expected[:, None] == expected, 1, 0.02) - np.eye(60)
    assert adjusted_rand_score(expected, detect_communities(csr_array(weights))) == 1


def test_partition_statistics_match_their_definitions():
    X = np.random.default_rng(0).normal(size=(200, 5))
    labels = np.digitize(X[:, 0], [-0.5, 0.8])
    representation = fit_representation("raw", X, X, seed=0)
    statistics = PartitionEvaluator(representation).compute_statistics(labels)
    graph = representation.sample.manifold.umap.graph.toarray()
    assert statistics.silhouette == pytest.approx(silhouette_score(X, labels))
    assert 200 * np.exp(statistics.log_calinski_harabasz) == pytest.approx(calinski_harabasz_score(X, labels))
    assert statistics.modularity == pytest.approx(compute_modularity(graph, labels), abs=1e-6)


def test_selector_weights_match_the_features():
    X = np.random.default_rng(0).normal(size=(120, 5))
    pools = [CandidatePool(fit_representation("raw", X, X, seed=0))]
    features = build_ensemble(pools, rank_candidates(pools)).features
    assert list(features) == load_selector().feature_names
    assert np.isfinite(list(features.values())).all()


def test_informative_columns_are_dependent_or_multimodal():
    rng = np.random.default_rng(0)
    latent = rng.normal(size=1000)
    columns = [
        latent,
        np.where(rng.random(1000) < 0.2, np.nan, latent > rng.normal(size=1000)),
        rng.normal(8 * rng.integers(2, size=1000)),
        rng.lognormal(size=1000),
        rng.integers(3, size=1000),
        rng.integers(1, 6, size=1000),
    ]
    is_category = np.array([False, True, False, False, True, False])
    assert (
        find_informative_columns(np.column_stack(columns), is_category).tolist() == [True] * 3 + [False] * 3
    )


def test_independent_columns_are_rarely_informative():
    samples = [np.random.default_rng(seed).exponential(size=(300, 12)).round(1) for seed in range(40)]
    assert sum(find_informative_columns(X, np.zeros(12, bool)).any() for X in samples) <= 2


@pytest.mark.parametrize("n_noise_columns", [30, 60])
def test_irrelevant_columns_are_dropped(n_noise_columns):
    table, expected = make_blobs_beside_noise(n_noise_columns)
    result = covey.find_clusters(table)
    assert adjusted_rand_score(expected, result.labels) > 0.95
    assert result.columns_used == ["m0", "m1"]
    assert result.columns_skipped["n0"].startswith("unrelated to the other columns")
    assert_array_equal(result.assign(table.select("m0", "m1")), result.labels)


def test_requested_columns_are_all_used():
    table, _ = make_blobs_beside_noise(8)
    assert covey.find_clusters(table, columns=table.columns).columns_used == table.columns


def test_categories_form_clusters_beside_noise(tmp_path):
    rng = np.random.default_rng(0)
    expected = np.arange(450) % 3
    levels = np.array(list("abc"))
    codes = np.where(
        rng.random((6, 450)) < 0.9, expected + np.arange(6)[:, None], rng.integers(3, size=(6, 450))
    )
    table = pl.DataFrame({f"choice_{j}": levels[codes[j] % 3] for j in range(6)})
    table = table.with_columns(x=rng.normal(size=450), y=rng.normal(size=450))
    result = covey.find_clusters(table)
    assert adjusted_rand_score(expected, result.labels) > 0.95
    result.save_all(tmp_path)
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(table), result.labels)


def test_few_categories_only_describe_the_clusters():
    table, labels = make_blobs_beside_noise(0)
    table = table.with_columns(species=np.array(list("abc"))[labels], island=np.array(list("xxy"))[labels])
    assert covey.find_clusters(table).columns_used == ["m0", "m1"]


def test_an_isolated_frequent_value_is_a_cluster():
    rng = np.random.default_rng(0)
    price = np.where(np.arange(150) % 3, rng.integers(10, 60, 150), 499)
    result = covey.find_clusters(pl.DataFrame({"price": price, "rating": rng.normal(4, 0.6, 150).round(2)}))
    assert (result.n_clusters, result.sizes.tolist()) == (2, [100, 50])


def test_many_small_clusters_in_wide_rows(topics_result):
    assert adjusted_rand_score(make_topics()[1], topics_result.labels) > 0.9


def test_wide_model_reproduces_its_labels(topics_result, tmp_path):
    topics_result.save(tmp_path / "model.covey")
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(make_topics()[0]), topics_result.labels)


def test_ensemble_does_not_depend_on_the_thread_count(topics_result):
    result = covey.find_clusters(make_topics()[0], n_jobs=1)
    assert_array_equal(result.labels, topics_result.labels)
    assert result.runners_up.equals(topics_result.runners_up)
