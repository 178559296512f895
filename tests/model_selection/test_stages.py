"""Unit tests of the stages of the search: mixtures, linkage, boundary tests, jitter and predictors."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from covey._algorithms.mixture.em import (
    Mixture,
    Monomials,
    compute_weighted_log_densities,
    fit_mixture,
    merge_redundant_components,
)
from covey._algorithms.model_selection import boundaries  # pytest would collect an imported `test_boundary`.
from covey._algorithms.model_selection.agglomeration import build_dendrogram
from covey._algorithms.model_selection.graph import build_neighbor_graph, link_subclusters
from covey._algorithms.model_selection.predictors import GaussianPredictor, PrototypePredictor
from covey._algorithms.model_selection.representation import jitter_ties
from covey._algorithms.model_selection.scoring import compute_adjusted_rand_index
from covey._algorithms.model_selection.search import search_clusterings
from covey._algorithms.model_selection.search_sample import SearchSample
from tests.naive import model_selection as naive


def make_two_gaussians(n_samples, distance, n_features=2):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=n_samples)
    X = rng.normal(size=(n_samples, n_features))
    X[:, 0] += distance * (labels - 0.5)
    return X, labels


def make_rings(n_samples=600):
    rng = np.random.default_rng(0)
    angles = rng.uniform(0, 2 * np.pi, n_samples)
    labels = rng.integers(2, size=n_samples)
    X = (1 + labels[:, None]) * np.c_[np.cos(angles), np.sin(angles)]
    return X + rng.normal(0, 0.06, (n_samples, 2)), labels


def run_boundary_test(X, labels):
    sample = SearchSample(X, seed=0)
    labels = labels.astype(np.intp)
    return boundaries.test_boundary(sample, labels, *boundaries.compute_cluster_statistics(sample, labels))


@pytest.mark.parametrize("n_covariances", [1, 3])
def test_log_densities_match_scipy(n_covariances):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(50, 4))
    weights = np.array([0.2, 0.3, 0.5])
    means = rng.normal(size=(3, 4))
    factors = rng.normal(size=(n_covariances, 4, 6))
    covariances = factors @ factors.mT
    actual = compute_weighted_log_densities(Monomials(X), Mixture("full", weights, means, covariances))
    expected = naive.compute_weighted_log_densities(
        X, weights, means, np.broadcast_to(covariances, (3, 4, 4))
    )
    assert_allclose(actual, expected)


@pytest.mark.parametrize("covariance_type", ["spherical", "tied", "full"])
def test_mixture_log_likelihood_matches_sklearn(covariance_type):
    X, labels = make_two_gaussians(2000, distance=4, n_features=3)
    fit = fit_mixture(Monomials(X), labels, covariance_type, tol=1e-7)
    reference = GaussianMixture(2, covariance_type=covariance_type, tol=1e-7, random_state=0).fit(X)
    assert fit.log_density.mean() == pytest.approx(reference.score(X), abs=0.005)


def test_redundant_components_are_merged():
    X, labels = make_two_gaussians(1000, distance=10)
    fit = fit_mixture(Monomials(X), 2 * labels + (X[:, 1] > 0), "full")
    assert adjusted_rand_score(labels, merge_redundant_components(Monomials(X), fit)) == 1


@pytest.mark.parametrize("min_size", [2, 7, 40])
def test_link_subclusters_matches_naive(min_size):
    X, _ = make_two_gaussians(200, distance=3)
    graph = build_neighbor_graph(X)
    order = np.argsort(graph.lengths, kind="stable")
    edges = zip(graph.sources[order], graph.targets[order], strict=True)
    expected = naive.link_subclusters(len(X), edges, min_size)
    assert adjusted_rand_score(expected, link_subclusters(graph, graph.lengths, min_size)) == 1


def test_fisher_separation_matches_naive():
    X, labels = make_two_gaussians(300, distance=3, n_features=4)
    clusters = boundaries.compute_cluster_statistics(SearchSample(X, seed=0), labels)
    separation, _ = boundaries.compute_fisher_separation(*clusters)
    expected = naive.compute_fisher_separation(X[labels == 0], X[labels == 1])
    assert separation == pytest.approx(expected, rel=1e-4)


def test_adjusted_rand_index_matches_sklearn():
    labels, noise = np.random.default_rng(0).integers(4, size=(2, 500))
    perturbed = np.where(noise == 0, 4, labels)
    expected = adjusted_rand_score(labels, perturbed)
    assert compute_adjusted_rand_index(labels, perturbed) == pytest.approx(expected)


def test_boundary_between_separated_clusters_is_significant():
    assert run_boundary_test(*make_rings()).is_significant
    assert run_boundary_test(*make_two_gaussians(600, distance=6)).is_significant


def test_cut_through_one_cluster_has_negative_log_odds():
    rings, labels = make_rings()
    square = np.random.default_rng(0).uniform(-1, 1, (800, 2))
    gaussian, _ = make_two_gaussians(800, distance=0)
    for X in rings[labels == 1], square, gaussian:
        assert run_boundary_test(X, X[:, 0] > 0).log_odds < 0


@pytest.mark.parametrize("use_edge_lengths", [False, True])
def test_dendrogram_merges_subclusters_within_clusters_first(use_edge_lengths):
    X, labels = make_rings()
    sample = SearchSample(X, seed=0)
    quadrant_labels = 4 * labels + 2 * (X[:, 0] > 0) + (X[:, 1] > 0)
    dendrogram = build_dendrogram(sample, quadrant_labels, sample.graph.lengths if use_edge_lengths else None)
    assert adjusted_rand_score(labels, dendrogram.get_labels(6)) == 1
    assert [boundary.is_significant for boundary in dendrogram.boundaries] == [False] * 6 + [True]
    assert sum(boundary.information for boundary in dendrogram.boundaries) == pytest.approx(3, abs=0.02)


def test_jitter_fills_rounding_gaps_only():
    jittered = jitter_ties(np.repeat([1.0, 2, 3, 20, 21], 200), np.random.default_rng(0))
    assert (np.diff(np.sort(jittered)) > 0.2).sum() == 1
    assert not ((jittered > 4) & (jittered < 19)).any()


@pytest.fixture(scope="module", params=[GaussianPredictor, PrototypePredictor])
def data_and_predictor(request):
    X, _ = make_two_gaussians(400, distance=8) if request.param is GaussianPredictor else make_rings()
    predictor = search_clusterings({"raw": X}).solutions[0].predictor
    assert type(predictor) is request.param
    return X, predictor


def test_prediction_is_independent_of_batch_size(data_and_predictor):
    X, predictor = data_and_predictor
    assert_array_equal(predictor.predict(np.tile(X, (300, 1)))[0], np.tile(predictor.predict(X)[0], 300))
    assert predictor.predict(X[:0])[0].shape == (0,)


def test_distant_rows_are_predicted_as_noise(data_and_predictor):
    _, predictor = data_and_predictor
    labels, confidence, _ = predictor.predict(np.array([[50.0, 50], [1e300, -1e300]]))
    assert labels.tolist() == [-1, -1]
    assert confidence.tolist() == [0, 0]
