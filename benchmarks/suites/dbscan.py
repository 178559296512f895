"""DBSCAN

A whole `fit`, with `min_samples=10` and every core. Blobs are 20 Gaussians of mixed spread, with 5% uniform
noise, and eps makes most of their rows core. `dbscan` is the PyPI package of that name, which takes only
Euclidean rows of up to 20 columns, and may give a border row to another of the clusters in its reach.

Across inputs, `min_samples=5`, and eps makes about half of the rows core, which leaves the least to skip.
scikit-learn has no `predict` or `eps="auto"`, so it does the same work with `NearestNeighbors`.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module

import numpy as np

from benchmarks.harness import Case, ResultMismatch
from benchmarks.suites._density import SMALL_INPUTS, load_earthquakes, make_embeddings, make_noisy_blobs
from benchmarks.sweep import Call, InputSpec, Sweep

LabelsAndCores = tuple[np.ndarray, np.ndarray]  # Labels, and the numbers of the core rows.


def run_covey(X: np.ndarray, **params: object) -> LabelsAndCores:
    from covey.cluster import DBSCAN

    model = DBSCAN(min_samples=10, **params).fit(X)
    return model.labels_, model.core_sample_indices_


def run_sklearn(X: np.ndarray, **params: object) -> LabelsAndCores:
    from sklearn.cluster import DBSCAN

    model = DBSCAN(min_samples=10, n_jobs=-1, **params).fit(X)
    return model.labels_, model.core_sample_indices_


def run_dbscan_package(X: np.ndarray, eps: float) -> LabelsAndCores:
    from dbscan import DBSCAN

    labels, is_core = DBSCAN(X, eps, 10)
    return labels, np.flatnonzero(is_core)


def check_agreement(X: np.ndarray, actual: LabelsAndCores, expected: LabelsAndCores, eps: float) -> str:
    from scipy.spatial import KDTree

    (labels, cores), (expected_labels, expected_cores) = actual, expected
    missed = np.setdiff1d(cores, expected_cores)
    if len(cores) - len(missed) != len(expected_cores):
        raise ResultMismatch("the baseline has core rows that covey lacks")
    if len(missed) and KDTree(X).query_ball_point(X[missed], eps, return_length=True).min() < 10:
        raise ResultMismatch("covey has false core rows")
    pairs = np.unique(labels[expected_cores] * len(X) + expected_labels[expected_cores])
    if not len(pairs) == len(np.unique(labels[expected_cores])) == expected_labels.max() + 1:
        raise ResultMismatch("other clusters")
    if len(missed):
        return f"same clusters; the baseline misses {len(missed)} core rows, which SciPy's count confirms"
    if not np.array_equal(labels < 0, expected_labels < 0):
        raise ResultMismatch("other noise rows")
    return "same labels" if np.array_equal(labels, expected_labels) else "same core rows, clusters and noise"


def make_case(
    name: str, make_data: Callable[[], np.ndarray], baselines: str, target: float, **params: object
) -> Case:
    runner_by_name = {"scikit-learn": run_sklearn, "dbscan": run_dbscan_package}
    runners = {baseline: partial(runner_by_name[baseline], **params) for baseline in baselines.split()}
    title = ", ".join([name, *(f"{key}={value}" for key, value in params.items())])
    check = partial(check_agreement, eps=params["eps"])
    return Case(
        title, make_data, partial(run_covey, **params), runners, check, target, single_run=["scikit-learn"]
    )


CASES = [
    make_case("Blobs, 1M × 2", lambda: make_noisy_blobs(1_000_000, 2), "dbscan", 2, eps=0.1),
    make_case("Blobs, 10M × 2", lambda: make_noisy_blobs(10_000_000, 2), "dbscan", 2, eps=0.03),
    make_case("Blobs, 500k × 3", lambda: make_noisy_blobs(500_000, 3), "dbscan", 2, eps=0.7),
    make_case("Blobs, 100k × 8", lambda: make_noisy_blobs(100_000, 8), "scikit-learn", 3, eps=4),
    make_case("Blobs, 50k × 64", lambda: make_noisy_blobs(50_000, 64), "scikit-learn", 3, eps=20),
    make_case(
        "Blobs, 100k × 4", lambda: make_noisy_blobs(100_000, 4), "scikit-learn", 3, eps=2, metric="manhattan"
    ),
    make_case(
        "Embeddings, 20k × 384",
        lambda: make_embeddings(20_000, 384),
        "scikit-learn",
        2,
        eps=0.35,
        metric="cosine",
    ),
    make_case("Earthquakes, 23k", load_earthquakes, "scikit-learn", 3, eps=0.015, metric="haversine"),
    make_case(
        "Duplicates: blobs in whole numbers, 200k × 2",
        lambda: make_noisy_blobs(200_000, 2).round(),
        "dbscan",
        2,
        eps=1.2,
    ),
    make_case(
        "Every pair near: blobs, 1M × 2", lambda: make_noisy_blobs(1_000_000, 2), "dbscan", 1, eps=1000
    ),
]


def estimate_eps(X):
    """Return about the median distance to a row's fifth nearest, copies aside, but no pair's exactly."""
    X = np.asarray(X, np.float64)
    squares = (np.unique(np.einsum("ij,ij->i", X - row, X - row)) for row in X[:21])
    return 1.0001 * float(np.median([np.sqrt(distinct[4]) for distinct in squares]))


def is_nearly_equal(actual, expected):
    """scikit-learn's products round, so it may put a pair at eps on the other side."""
    return (actual == expected).mean() > 0.999


def iter_calls(library, X, spec):
    from sklearn.neighbors import NearestNeighbors

    eps, X_new = estimate_eps(X), np.asarray(X)[:10_000] + np.asarray(X)[:10_000].std() / 100
    X_new = type(X)(dict(zip(X.columns, X_new.T, strict=True))) if hasattr(X, "columns") else X_new
    # scikit-learn's tree search takes one core unless told otherwise, and its threads slow a small fit.
    thread_options = {"n_jobs": -1} if spec.n_rows >= 10_000 and not spec.one_thread else {}
    model = import_module(f"{library}.cluster").DBSCAN(eps, **thread_options)
    yield Call("`fit`", lambda: model.fit(X).labels_, is_nearly_equal)
    if library == "covey":
        predict, fit_auto_eps = (
            model.predict,
            lambda: type(model)("auto", **thread_options).fit(X).k_distances_,
        )
    else:
        cores = NearestNeighbors(radius=eps, **thread_options).fit(model.components_)
        labels = model.labels_[model.core_sample_indices_]

        def predict(rows):
            neighbors = cores.radius_neighbors(np.asarray(rows), return_distance=False)
            return [labels[result].min() if len(result) else -1 for result in neighbors]

        def fit_auto_eps():
            from covey._algorithms.density.dbscan import choose_eps

            curve = np.sort(NearestNeighbors(**thread_options).fit(X).kneighbors(X)[0][:, -1])
            type(model)(choose_eps(curve), **thread_options).fit(X)
            return curve

    yield Call("`predict`, up to 10k rows", lambda: predict(X_new), is_nearly_equal)
    yield Call("`predict`, 1 row", lambda: predict(X_new[:1]), is_nearly_equal)
    yield Call('`eps="auto"`', fit_auto_eps)


SWEEP = Sweep(
    iter_calls,
    [
        *SMALL_INPUTS,
        InputSpec(250, 150, "float32"),
        InputSpec(500, 768),
        InputSpec(1000, 1),
        InputSpec(1500, 2000, "float32", values="noise"),
        InputSpec(3000, 90, container="Fortran"),
        InputSpec(5000, 512, "float32"),
        InputSpec(6000, 250, values="noise"),
        InputSpec(8000, 16, values="noise"),
        InputSpec(10_000, 35, "float32", one_thread=True),
        InputSpec(10_000, 60, values="duplicates"),
        InputSpec(15_000, 100, container="pandas"),
        InputSpec(20_000, 7, container="polars"),
        InputSpec(50_000, 3, values="duplicates"),
        InputSpec(100_000, 2, "float32", container="Fortran"),
        InputSpec(200_000, 1, values="noise"),
    ],
    scaling_inputs=[InputSpec(200_000, 2), InputSpec(30_000, 5, values="noise"), InputSpec(3000, 50)],
)
