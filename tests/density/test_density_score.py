import itertools

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_moons
from sklearn.metrics import silhouette_score

from covey.cluster import DBSCAN
from covey.metrics import density_score
from tests.naive import density as naive


def test_density_score_matches_naive(tied_inputs):
    for X, metric, rng in itertools.islice(tied_inputs, 8):
        min_samples = int(min(len(X), rng.integers(1, 7)))
        D = naive.compute_distances(X, X, metric)
        for low, high in (-1, 0), (0, 1), (-1, 1), (0, 3), (-2, 20):
            labels = rng.integers(low, high, len(X))
            expected = naive.compute_disco_scores(D, labels, min_samples).mean()
            assert density_score(X, labels, min_samples=min_samples, metric=metric) == pytest.approx(expected)


@pytest.mark.parametrize("eps", [0.4, 0.8, 3, 30])
def test_density_score_of_clusters_that_follow_the_density_matches_naive(make_blobs, eps):
    X = make_blobs(160, 2)
    labels = DBSCAN(eps, min_samples=3).fit_predict(X)
    assert density_score(X, labels) == pytest.approx(
        naive.compute_disco_scores(naive.compute_distances(X, X), labels, 5).mean()
    )


def test_density_score_rejects_a_zero_row_for_cosine():
    with pytest.raises(ValueError, match="row of zeros"):
        density_score(np.eye(6, 5), [0, 0, 0, 1, 1, 1], metric="cosine")


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_density_score_with_embedded_metrics_matches_naive(make_blobs, metric):
    X = make_blobs(90, 2) / 20
    labels = np.where(X[:, 0] > 0, X[:, 1] > 0, -1)
    expected = naive.compute_disco_scores(naive.compute_distances(X, X, metric), labels, 5).mean()
    assert density_score(X, labels, metric=metric) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(8))
def test_density_score_prefers_true_moons_where_the_silhouette_does_not(seed):
    X, true_labels = make_moons(360, noise=0.1, random_state=seed)
    kmeans_labels = KMeans(2, random_state=0).fit_predict(X)
    assert silhouette_score(X, kmeans_labels) > silhouette_score(X, true_labels)
    assert density_score(X, true_labels) > density_score(X, kmeans_labels)


def test_density_score_is_highest_with_correct_noise_labels():
    X, true_labels = make_moons(400, noise=0.05, random_state=0)
    X = np.r_[X, np.random.default_rng(0).uniform(3, 9, (30, 2))]
    noisy_labels = np.r_[true_labels, [-1] * 30]
    assert density_score(X, noisy_labels) > density_score(X, np.maximum(noisy_labels, 0))
    assert density_score(X, noisy_labels) > density_score(X, np.where(np.arange(430) % 3, noisy_labels, -1))


def test_density_score_accepts_any_labels_layout_and_thread_count(layout):
    X = layout(np.array([[0.0], [1], [2], [12], [13], [14]]))
    for n_jobs, values in enumerate([[0, 1], [7, 10**12], ["a", "b"]], 1):
        assert density_score(X, np.repeat(values, 3), min_samples=2, n_jobs=n_jobs) == pytest.approx(0.9)


@pytest.mark.parametrize(
    ("X", "labels", "message"),
    [
        (np.eye(5), [0, 1], "one per row"),
        (np.eye(2), [0, 1], "min_samples"),
        ([[np.nan]] * 5, [0] * 5, "NaN"),
    ],
)
def test_density_score_rejects_invalid_input(X, labels, message):
    with pytest.raises(ValueError, match=message):
        density_score(X, labels)


def test_density_score_rejects_haversine_in_degrees():
    with pytest.raises(ValueError, match="radians"):
        density_score([[48, 2], [49, 2], [52, 13], [53, 13]], [0, 0, 1, 1], min_samples=2, metric="haversine")
