"""HDBSCAN

A whole `fit`, with `min_cluster_size=min_samples=10` and every core, on the data of the
[DBSCAN page](dbscan.md). fast_hdbscan does not count a row as its own neighbor, so it gets `min_samples=9`.
Many edges of the spanning tree tie, and each library breaks ties its own way, so results are compared by the
adjusted Rand index (ARI) with the first baseline's. The baselines' time on embeddings grows with the square
of the rows, to minutes at 20k, so hdbscan-rs runs only at 3k.

Across inputs the settings are the same. A time alone is that of a call which scikit-learn does not have.
`density_score` scores the fit's labels, and `match_labels` matches them to those of a cut of the same tree.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import Case, ResultMismatch
from benchmarks.suites._density import SMALL_INPUTS, load_earthquakes, make_embeddings, make_noisy_blobs
from benchmarks.sweep import Call, InputSpec, Sweep


def run_covey(X: np.ndarray, metric: str) -> np.ndarray:
    from covey.cluster import HDBSCAN

    return HDBSCAN(10, metric=metric, copy=True).fit_predict(X)


def run_sklearn(X: np.ndarray, metric: str) -> np.ndarray:
    from sklearn.cluster import HDBSCAN

    return HDBSCAN(10, metric=metric, copy=True, n_jobs=-1).fit_predict(X)


def run_hdbscan_rs(X: np.ndarray, metric: str) -> np.ndarray:
    from hdbscan_rs import HDBSCAN

    return np.asarray(HDBSCAN(10, metric=metric).fit_predict(np.asarray(X, np.float64)))


def run_fast_hdbscan(X: np.ndarray, metric: str) -> np.ndarray:
    from fast_hdbscan import HDBSCAN

    return HDBSCAN(min_cluster_size=10, min_samples=9, metric=metric).fit_predict(X)


def check_agreement(X: np.ndarray, actual: np.ndarray, expected: np.ndarray) -> str:
    from sklearn.metrics import adjusted_rand_score

    index = adjusted_rand_score(actual, expected)
    if index < 0.95:
        raise ResultMismatch(f"ARI {index:.3f}")
    return f"ARI {index:.4f}"


def make_case(
    name: str,
    make_data: Callable[[], np.ndarray],
    baselines: str,
    target: float | None,
    metric: str = "euclidean",
) -> Case:
    runner_by_name = {
        "scikit-learn": run_sklearn,
        "hdbscan-rs": run_hdbscan_rs,
        "fast_hdbscan": run_fast_hdbscan,
    }
    runners = {baseline: partial(runner_by_name[baseline], metric=metric) for baseline in baselines.split()}
    return Case(
        name,
        make_data,
        partial(run_covey, metric=metric),
        runners,
        check_agreement,
        target,
        single_run=["scikit-learn", "hdbscan-rs"],
    )


CASES = [
    make_case("Blobs, 200k × 2", lambda: make_noisy_blobs(200_000, 2), "hdbscan-rs fast_hdbscan", 2),
    make_case("Blobs, 50k × 10", lambda: make_noisy_blobs(50_000, 10), "hdbscan-rs fast_hdbscan", 2),
    make_case("Embeddings, 3k × 384", lambda: make_embeddings(3000, 384), "scikit-learn hdbscan-rs", 2),
    make_case("Embeddings, 20k × 384", lambda: make_embeddings(20_000, 384), "scikit-learn", 20),
    make_case("Earthquakes, 23k, haversine", load_earthquakes, "scikit-learn", 20, "haversine"),
    make_case(
        "Duplicates: blobs with each row 20 times, 200k × 2",
        lambda: np.tile(make_noisy_blobs(10_000, 2), (20, 1)),
        "hdbscan-rs",
        2,
    ),
]


def is_similar_partition(actual, expected):
    """Ties move a few rows, in scikit-learn too when the rows are shuffled."""
    from sklearn.metrics import adjusted_rand_score

    return adjusted_rand_score(actual, expected) > 0.9


def is_same_partition(actual, expected):
    pairs = set(zip(actual, expected, strict=True))
    return np.array_equal(actual < 0, expected < 0) and len(pairs) == len(set(actual)) == len(set(expected))


def iter_calls(library, X, spec):
    from sklearn.metrics import pairwise_distances

    estimator = partial(import_module(f"{library}.cluster").HDBSCAN, 10, copy=True)
    model, rows = estimator(), np.asarray(X, np.float64)
    cut, angle = (
        1.0001 * np.median(np.sort(pairwise_distances(rows[:9], rows, metric))[:, 10])
        for metric in ("euclidean", "cosine")
    )
    yield Call("`fit`", lambda: model.fit(X).labels_, is_similar_partition)
    if spec.n_columns > 1 and spec.n_rows <= 3000:  # scikit-learn holds every distance for this metric.
        cosine_model = estimator(metric="cosine")
        yield Call(
            "Cosine, `fit` and cut", lambda: cosine_model.fit(X).dbscan_clustering(angle), is_same_partition
        )
    yield Call("`dbscan_clustering`", lambda: model.dbscan_clustering(cut), is_same_partition)
    if library == "covey":
        from covey.metrics import density_score, match_labels

        X_new, other = rows[:10_000] + rows.std() / 100, model.dbscan_clustering(cut)
        yield Call("`predict`, up to 10k rows", lambda: model.predict(X_new))
        yield Call("`predict`, 1 row", lambda: model.predict(X_new[:1]))
        yield Call("`recut`", lambda: model.recut(min_cluster_size=30).labels_)
        yield Call("`density_score`", lambda: density_score(X, model.labels_))
        yield Call("`match_labels`", lambda: match_labels(model.labels_, other))


SWEEP = Sweep(
    iter_calls,
    [
        *SMALL_INPUTS,
        InputSpec(500, 1536, "float32"),
        InputSpec(1000, 1),
        InputSpec(1000, 384, values="noise"),
        InputSpec(2000, 100, "float32", container="Fortran"),
        InputSpec(3000, 30, container="pandas"),
        InputSpec(4000, 16, values="noise"),
        InputSpec(5000, 12, values="duplicates"),
        InputSpec(8000, 6, one_thread=True),
        InputSpec(10_000, 3, "float32", container="polars"),
        InputSpec(15_000, 2, values="noise"),
    ],
    scaling_inputs=[InputSpec(50_000, 2), InputSpec(10_000, 5, values="noise"), InputSpec(3200, 30)],
)
