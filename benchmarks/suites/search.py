"""Automatic clustering: speed

`covey.find_clusters(X)`, with its verdict, runners-up and stabilities, beside scikit-learn's `KMeans` for
k = 2..20. On the public sets the baseline also computes each silhouette, to pick k; on the large inputs it
only fits. Scores are as in [quality](model_selection.md).
"""

import numpy as np

from benchmarks.harness import SHARED_DATA, Case, ResultMismatch
from benchmarks.suites.model_selection import load_public_sets, score_labels


def run_covey(sets):
    from covey import find_clusters

    return [find_clusters(X).labels for _, X, _ in sets]


def iter_kmeans_labels(X):
    from sklearn.cluster import KMeans

    return (KMeans(k, random_state=0).fit_predict(X) for k in range(2, 21))


def run_silhouette_search(sets):
    from sklearn.metrics import silhouette_score

    return [
        max(iter_kmeans_labels(X), key=lambda labels, X=X: silhouette_score(X, labels)) for _, X, _ in sets
    ]


def run_kmeans_fits(sets):
    return [sum(1 for _ in iter_kmeans_labels(X)) for _, X, _ in sets]


def compute_mean_score(sets, actual):
    return np.mean(
        [score_labels(labelings, labels) for (*_, labelings), labels in zip(sets, actual, strict=True)]
    )


def compare_scores(sets, actual, expected):
    return f"score {compute_mean_score(sets, actual):.2f} against {compute_mean_score(sets, expected):.2f}"


def check_cluster_recovery(sets, actual, expected):
    truth = sets[0][2][0]
    majority_labels = {
        np.bincount(actual[0][truth == label] + 1).argmax() for label in range(truth.max() + 1)
    } - {0}
    if len(majority_labels) <= truth.max():
        raise ResultMismatch(f"{len(majority_labels)} clusters of {truth.max() + 1}")
    return f"all {len(majority_labels)} clusters, score {compute_mean_score(sets, actual):.2f}"


def require_public_sets():
    if not (sets := load_public_sets()):
        raise FileNotFoundError(f"{SHARED_DATA} is absent")
    return sets


def make_million_rows():
    from sklearn.datasets import make_blobs

    X, labels = make_blobs([124_375] * 8 + [5_000], 10, cluster_std=2, random_state=0)
    return [("", X, labels[None])]


def load_birch():
    file = np.load(SHARED_DATA / "clustering" / "sipu_birch1.npz")
    return [("", file["X"], file["labels"])]


def make_case(name, make_data, baseline, check_agreement, target=None):
    return Case(
        name,
        make_data,
        run_covey,
        {"scikit-learn": baseline},
        check_agreement,
        target,
        single_run=["scikit-learn"],
    )


CASES = [
    make_case("The 37 public sets", require_public_sets, run_silhouette_search, compare_scores, 1),
    make_case(
        "1,000,000 × 10, one cluster of 0.5%", make_million_rows, run_kmeans_fits, check_cluster_recovery, 2
    ),
    make_case("sipu_birch1: 100,000 × 2, 100 clusters", load_birch, run_kmeans_fits, check_cluster_recovery),
]
