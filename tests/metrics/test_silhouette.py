import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import metrics

from benchmarks.data import make_blobs
from covey.metrics import silhouette_samples, silhouette_score
from tests.arrays import make_column
from tests.naive.silhouette import compute_silhouettes


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cityblock", "cosine"])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_clusters"), [(7, 2, 5), (1025, 5, 3), (600, 60, 20)])
def test_matches_naive(n_rows, n_columns, n_clusters, metric, dtype):
    X = make_blobs(n_rows, n_columns, n_clusters, dtype)
    X[::3] = X[0]
    labels = np.random.default_rng(n_rows).integers(n_clusters, size=n_rows)
    scores = silhouette_samples(X, labels, metric=metric)
    assert scores.dtype == dtype
    expected = compute_silhouettes(cdist(X, X, metric).round(14), labels)
    assert_allclose(scores, expected, atol=1e-5 if dtype == np.float32 else 1e-11)


@pytest.mark.parametrize("n_clusters", [2, 9, 900])
def test_matches_scikit_learn_on_any_thread_count(n_clusters):
    X = make_blobs(2600, 3, 4)
    labels = np.random.default_rng(0).integers(n_clusters, size=2600)
    scores = silhouette_samples(X, labels, n_jobs=4)
    assert_array_equal(scores, silhouette_samples(X, labels, n_jobs=1))
    assert_allclose(scores, metrics.silhouette_samples(X, labels), atol=1e-9)


@pytest.mark.parametrize("options", [{"sample_size": 50, "random_state": 3}, {"metric": "chebyshev"}])
def test_options_match_scikit_learn(options):
    X = make_blobs(200, 3, 4)
    labels = np.arange(200) % 3
    assert silhouette_score(X, labels, **options) == pytest.approx(
        metrics.silhouette_score(X, labels, **options)
    )


def test_singletons_and_identical_rows_score_zero():
    assert_allclose(silhouette_samples(make_column([0, 1, 10]), [0, 0, 1]), [0.9, 8 / 9, 0])
    assert_array_equal(silhouette_samples(np.ones((4, 1)), [0, 0, 1, 1]), 0)


def test_minus_one_is_a_cluster():
    score = silhouette_score(make_column([0, 1, 10, 11, -50, 60]), [0, 0, 1, 1, -1, -1])
    assert score == pytest.approx(0.418015, abs=1e-6)


@pytest.mark.parametrize("labels", [[0, 0, 0, 0], [0, 1, 2, 3]])
def test_label_count_must_be_between_2_and_n_samples_minus_1(labels):
    with pytest.raises(ValueError, match="Number of labels"):
        silhouette_score(make_column([0, 1, 10, 11]), labels)


@pytest.mark.parametrize("n_columns", [1, 100])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [7, 7, 10**9, 10**9], list("aabb")])
def test_large_offset_and_any_labels(labels, n_columns):
    assert silhouette_score(np.tile(1e9 + make_column([0, 1, 10, 11]), n_columns), labels) == pytest.approx(
        359 / 399
    )


def test_score_does_not_depend_on_memory_layout(layout):
    assert silhouette_score(layout(make_column([0, 1, 10, 11])), [0, 0, 1, 1]) == pytest.approx(359 / 399)


@pytest.mark.parametrize(
    "X", [make_column([0, 1, np.nan, 11]), make_column([0, 1, np.inf, 11]), np.empty((0, 1)), np.ones(4)]
)
def test_invalid_input_raises(X):
    with pytest.raises(ValueError, match=r"NaN|infinity|0 sample|2D"):
        silhouette_score(X, [0, 0, 1, 1])


def test_scores_are_invariant_to_scales_whose_squares_underflow():
    X = np.random.default_rng(0).normal(size=(60, 3))
    labels = np.arange(60) % 3
    assert_allclose(silhouette_samples(X * 1e-200, labels), silhouette_samples(X, labels))
    row_scales = np.where(np.arange(60) % 2, 1, 1e-200)[:, None]
    expected = silhouette_samples(X, labels, metric="cosine")
    assert_allclose(silhouette_samples(X * row_scales, labels, metric="cosine"), expected)
