"""Lloyd's algorithm against the reference implementation, with Hamerly's and the Yinyang kernel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.data import make_blobs
from covey._algorithms.kmeans.assignment import assign_labels
from covey._algorithms.kmeans.breathing import run_breathing_kmeans
from covey._algorithms.kmeans.centers import LloydOptions
from covey._algorithms.kmeans.lloyd import run_lloyd
from covey._backend.block_matrix import ArrayMatrix
from tests.naive import kmeans as naive

SHAPES = [(65, 1, 2), (257, 3, 7), (1000, 8, 33), (700, 20, 5), (900, 40, 1), (1500, 70, 130), (900, 200, 70)]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("n_rows", "n_features", "n_clusters"), SHAPES)
def test_matches_naive_lloyd(n_rows, n_features, n_clusters, dtype):
    X = make_blobs(n_rows, n_features, n_clusters, dtype, seed=n_rows) + dtype(100)
    weight = np.random.default_rng(0).integers(0, 4, n_rows).astype(float)
    weight[:n_clusters] = 1
    expected_centers, expected_labels = naive.run_lloyd(X, X[:n_clusters], weight, 6)
    expected_inertia = naive.compute_sq_distances(X, expected_centers).min(axis=1) @ weight
    result = run_lloyd(ArrayMatrix(X, weight), X[:n_clusters], LloydOptions(), max_iter=6)
    assert_array_equal(result.labels, expected_labels)
    assert_allclose(result.centers, expected_centers, rtol=16 * np.finfo(dtype).eps)
    assert result.inertia == pytest.approx(expected_inertia, rel=1e-5)


@pytest.mark.parametrize("seed", range(40))
def test_bounds_never_prune_nearest_center(seed):
    """Compact, distant clusters at extreme scales, where float32 distances cancel, underflow or overflow."""
    rng = np.random.default_rng(seed)
    n_features = rng.choice([1, 2, 9, 50, 130])
    n_clusters = rng.choice([3, 40, 100])
    means = rng.normal(size=(4, n_features)) * 10.0 ** rng.integers(0, 9)
    X = means[rng.integers(4, size=500)] + rng.normal(size=(500, n_features))
    X *= 10.0 ** rng.choice([-40, -20, 0, 0, 25])
    result = run_lloyd(ArrayMatrix(X), X[:n_clusters], LloydOptions(), max_iter=int(rng.integers(1, 12)))
    assert_array_equal(result.labels, naive.compute_sq_distances(X, result.centers).argmin(axis=1))


@pytest.mark.parametrize("n_features", [2, 40])
def test_ties_go_to_lowest_index(n_features):
    rng = np.random.default_rng(0)
    X = rng.integers(0, 3, (500, n_features))
    centers = rng.integers(0, 3, (70, n_features))
    expected = naive.compute_sq_distances(X, centers).argmin(axis=1)
    assert_array_equal(assign_labels(ArrayMatrix(X), centers), expected)


class StateDroppingMatrix(ArrayMatrix):
    """Discards the state of the first block before each pass, like a worker that restarts."""

    def with_stored_layout(self):
        return self

    def fold(self, step, params, combine, states, block_rows=None):
        states.pop(0, None)
        return super().fold(step, params, combine, states, block_rows)


@pytest.mark.parametrize(("n_rows", "n_features", "n_clusters"), [(70_000, 2, 9), (5000, 300, 256)])
def test_lost_state_does_not_change_result(n_rows, n_features, n_clusters):
    X = make_blobs(n_rows, n_features, n_clusters)
    expected = run_lloyd(ArrayMatrix(X), X[:n_clusters], LloydOptions(), max_iter=5)
    result = run_lloyd(StateDroppingMatrix(X), X[:n_clusters], LloydOptions(), max_iter=5)
    assert_array_equal(result.labels, expected.labels)
    assert_array_equal(result.centers, expected.centers)


def test_fixed_centers_are_not_moved_or_removed():
    X = make_blobs(500, 2, 6)
    initial_centers = np.vstack([[50.0, 50.0], X[:5]])
    options = LloydOptions(n_fixed=1)
    assert_array_equal(run_lloyd(ArrayMatrix(X), initial_centers, options).centers[0], [50, 50])
    centers = run_breathing_kmeans(ArrayMatrix(X), initial_centers, options, np.random.RandomState(0), 5, 10)
    assert_array_equal(centers[0], [50, 50])


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")])
@pytest.mark.parametrize("n_clusters", [3, 100])
def test_assign_labels_rejects_non_finite_rows(n_clusters, value, message):
    X = make_blobs(300, 90, n_clusters)
    centers = X[:n_clusters].copy()
    X[200, 7] = value
    with pytest.raises(ValueError, match=message):
        assign_labels(ArrayMatrix(X), centers)


@pytest.mark.parametrize(("n_features", "n_clusters"), [(11, 4), (100, 70)])
@pytest.mark.parametrize(
    "convert",
    [np.asfortranarray, lambda X: X.astype(np.int16), lambda X: X[::-1].copy()[::-1]],
    ids=["fortran", "int16", "reversed"],
)
def test_layout_of_large_input_does_not_change_labels(n_features, n_clusters, convert):
    n_rows = 2**19 // n_features + 1  # Just too large to be copied to C order.
    X = (make_blobs(n_rows, n_features, n_clusters) * 9).round()
    expected = run_lloyd(ArrayMatrix(X), X[:n_clusters], LloydOptions(), max_iter=3)
    result = run_lloyd(ArrayMatrix(convert(X)), X[:n_clusters], LloydOptions(), max_iter=3)
    assert_array_equal(result.labels, expected.labels)
