import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import curve_fit
from scipy.sparse import csr_array
from scipy.stats import spearmanr
from sklearn.datasets import make_swiss_roll

from covey._algorithms.neighbors.knn import find_neighbors
from covey._algorithms.umap.curve import fit_similarity_curve
from covey._algorithms.umap.duplicates import find_distinct_rows
from covey._algorithms.umap.epoch import AdamState, EpochParameters, update_slices
from covey._algorithms.umap.fit import embed_neighbors, fit_umap
from covey._algorithms.umap.fuzzy_graph import compute_memberships
from covey._algorithms.umap.options import UMAPOptions
from covey._algorithms.umap.sliced_graph import SLICE_WIDTH, build_sliced_graph, to_slices
from tests.naive import umap as naive


@pytest.mark.parametrize("min_dist", [0, 0.1, 0.5, 1])
def test_similarity_curve_matches_scipy(min_dist):
    distances = np.linspace(0, 3, 300)
    target = np.minimum(np.exp(min_dist - distances), 1)
    expected = curve_fit(lambda d, a, b: 1 / (1 + a * d ** (2 * b)), distances, target)[0]
    assert_allclose(fit_similarity_curve(min_dist), expected, rtol=1e-4)


@pytest.mark.parametrize("set_op_mix_ratio", [1, 0.3, 0])
def test_graph_matches_naive(set_op_mix_ratio):
    X = np.random.default_rng(0).normal(size=(60, 4))
    graph = fit_umap(X, UMAPOptions(n_neighbors=8, set_op_mix_ratio=set_op_mix_ratio, n_epochs=0)).graph
    expected = naive.compute_fuzzy_graph(X, 8, set_op_mix_ratio=set_op_mix_ratio)
    assert_allclose(graph.toarray(), expected, atol=2e-3)


def test_memberships_of_tied_and_zero_distances():
    distances = np.array([[0, 0, 0, 0], [2, 2, 2, 2], [0, 0, 1, 5], [1, 1, 1, 9.0]])
    assert_allclose(compute_memberships(distances), [[1] * 4, [1] * 4, [1, 1, 1, 0], [1, 1, 1, 0]], atol=1e-6)


@pytest.mark.parametrize(
    ("local_connectivity", "n_full_weights"), [(0, 0), (0.5, 0), (2, 2), (2.5, 2), (99, 14)]
)
def test_local_connectivity_counts_full_weights(local_connectivity, n_full_weights):
    memberships = compute_memberships(np.arange(1.0, 15)[None], local_connectivity)
    assert (memberships == 1).sum() == n_full_weights


@pytest.mark.parametrize("n_components", [1, 2, 7])
@pytest.mark.parametrize("n_rows", [SLICE_WIDTH - 1, SLICE_WIDTH, 3 * SLICE_WIDTH + 1])
def test_forces_match_naive(n_rows, n_components):
    rng = np.random.default_rng(0)
    graph = rng.random((n_rows, n_rows), np.float32) * (rng.random((n_rows, n_rows)) < 0.4)
    np.fill_diagonal(graph, 0)
    positions = rng.normal(size=(n_rows, n_components)).astype(np.float32)
    negatives = rng.integers(n_rows, size=5, dtype=np.int32)
    sliced = to_slices(positions)
    state = AdamState(sliced, np.zeros_like(sliced), np.zeros_like(sliced))
    # With beta1=0, the first moment is the force.
    parameters = EpochParameters(1.5, 0.9, 0.25, 0.1, 0.0, 0.0, len(negatives), 0)
    out = np.empty((len(sliced) * SLICE_WIDTH, n_components), np.float32)
    sliced_graph = build_sliced_graph(csr_array(graph), n_components)
    update_slices(sliced_graph, positions, negatives * n_components, parameters, state, out, 0, len(sliced))

    forces = np.moveaxis(state.first_moments, -1, 1).reshape(-1, n_components)[:n_rows]
    expected = naive.compute_forces(graph, positions, negatives, 1.5, 0.9, 0.25)
    assert_allclose(forces, expected, atol=0.01 * abs(expected).max())
    assert_allclose(out[:n_rows], positions + 0.1 * np.sign(forces), atol=1e-4)


def test_distinct_rows_keep_their_order():
    X = np.array([[3, 0.0], [1, 2], [3, -0.0], [0, 0], [1, 2]])
    first_indices, inverse = find_distinct_rows(X)
    assert_array_equal(first_indices, [0, 1, 3])
    assert_array_equal(X[first_indices][inverse], X)


def test_spectral_start_unrolls_a_swiss_roll_from_neighbors_alone():
    X, arc_length = make_swiss_roll(2000, random_state=0)
    start, _ = embed_neighbors(*find_neighbors(X, 20), UMAPOptions(n_neighbors=10, n_epochs=0))
    assert abs(spearmanr(start[:, 0], arc_length).statistic) > 0.99
