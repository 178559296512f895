"""Silhouette

`silhouette_score` of overlapping Gaussian blobs, labeled by k-means. scikit-learn is the only baseline that
has it. In the sweep, the labels are at random.
"""

from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import Case, ResultMismatch
from benchmarks.sweep import Call, InputSpec, Sweep


def check_agreement(data, actual, expected):
    if abs(actual - expected) > 1e-5:
        raise ResultMismatch(f"{actual} against {expected}")
    return f"within {max(abs(actual - expected), 1e-16):.0e}"


def make_case(n, d, k, dtype, target=None):
    def make_data():
        from covey.cluster import KMeans

        X = make_blobs(n, d, k, dtype)
        return X, KMeans(k, init=X[:k], max_iter=3).fit_predict(X)

    def make_runner(library):
        return lambda data: import_module(f"{library}.metrics").silhouette_score(*data)

    name = f"{n:,} × {d}, k={k}, {np.dtype(dtype)}"
    return Case(
        name,
        make_data,
        make_runner("covey"),
        {"scikit-learn": make_runner("sklearn")},
        check_agreement,
        target,
    )


CASES = [
    make_case(30_000, 2, 8, np.float64, 40),
    make_case(30_000, 32, 8, np.float32, 10),
    make_case(10_000, 768, 100, np.float32),
    make_case(300, 4, 3, np.float64),
]


def iter_calls(library, X, spec):
    metrics, labels = (
        import_module(f"{library}.metrics"),
        np.random.default_rng(0).permutation(len(X)) % spec.k,
    )
    for metric in ("euclidean", "cosine", "manhattan"):
        yield Call(metric.title(), partial(metrics.silhouette_samples, X, labels, metric=metric))
    options = {"sample_size": min(len(X) // 2, 1000), "random_state": 0}
    yield Call("Score of a sample", partial(metrics.silhouette_score, X, labels, **options))


SWEEP = Sweep(
    iter_calls,
    [
        InputSpec(100, 2, k=2),
        InputSpec(100, 2000, k=5),
        InputSpec(100, 10, k=3, container="pandas"),
        InputSpec(1000, 2000, "float32", k=10),
        InputSpec(2000, 40, k=4, values="noise"),
        InputSpec(3000, 200, k=6, container="Fortran"),
        InputSpec(3000, 100, "float32", k=10, values="duplicates"),
        InputSpec(3000, 60, "float32", k=8, one_thread=True),
        InputSpec(5000, 12, k=7, container="polars"),
        InputSpec(5000, 3, k=4096),
        InputSpec(8000, 1, k=2),
    ],
    scaling_inputs=[InputSpec(3000, 8, k=20)],
)
