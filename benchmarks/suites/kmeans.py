"""k-means

Times are for `fit` as a user calls it, on overlapping Gaussian blobs. The Lloyd cases start every library
from the same rows with `tol=0` and stop after 25 iterations, or sooner if nothing moves. faiss is given all
rows, works in float32 only, and is timed with the assignment that gives its labels. In the large default
fits faiss is left out, since by default it clusters only a sample. In the 600 small fits it runs its own
default, one random start, which is less work than the default fit of the others. It is the same work in both
rows, so compare covey with the lower of its two times.
"""

from importlib import import_module

import numpy as np

from benchmarks.data import make_blobs
from benchmarks.harness import SHARED_DATA, Case, ResultMismatch, format_table
from benchmarks.sweep import Call, InputSpec, Sweep


def get_kmeans_class(library):
    return import_module(f"{library}.cluster").KMeans


def make_runners(run_estimator, **others):
    baselines = {"scikit-learn": lambda X: run_estimator(get_kmeans_class("sklearn"), X)}
    baselines["intelex"] = lambda X: run_estimator(get_kmeans_class("sklearnex"), X)
    return {"covey": lambda X: run_estimator(get_kmeans_class("covey"), X), "baselines": baselines | others}


def run_faiss(X, k, n_iter, seed=0, init=None):
    import faiss

    X = np.asarray(X, np.float32)
    model = faiss.Kmeans(
        X.shape[1], k, niter=n_iter, seed=seed, min_points_per_centroid=1, max_points_per_centroid=len(X)
    )
    model.train(X, init_centroids=None if init is None else np.asarray(init, np.float32))
    return model.index.search(X, 1)


def check_same_fit(X, actual, expected):
    same = np.mean(actual[1] == expected[1])
    relative_error = abs(compute_inertia(X, actual) / compute_inertia(X, expected) - 1)
    if relative_error > 1e-3:
        raise ResultMismatch(f"inertia differs by {relative_error:.1e}")
    return f"{same:.2%} of labels equal, inertia within {relative_error:.0e}"


def make_lloyd_case(n, d, k, dtype, target, label):
    def run_estimator(KMeans, X):
        model = KMeans(k, init=X[:k], n_init=1, max_iter=25, tol=0).fit(X)
        return model.cluster_centers_, model.labels_

    name = f"Lloyd, {label} × {d}, k={k}, {np.dtype(dtype)}"
    runners = make_runners(run_estimator, faiss=lambda X: run_faiss(X, k, 25, init=X[:k]))
    return Case(
        name,
        lambda: make_blobs(n, d, k, dtype),
        check_agreement=check_same_fit,
        target=target,
        single_run=["faiss"],
        **runners,
    )


def compute_inertia(X, fit):
    centers, labels = fit
    return sum(
        ((X[start : start + 4096] - centers[labels[start : start + 4096]]) ** 2).sum(dtype=float)
        for start in range(0, len(X), 4096)
    )


def check_inertia(X, actual, expected):
    ratio = compute_inertia(X, actual) / compute_inertia(X, expected)
    if ratio > 1.001:
        raise ResultMismatch(f"inertia is {ratio:.4f} of scikit-learn's")
    return f"inertia {ratio:.4f} of scikit-learn's"


def make_default_case(n, d, k, dtype, target, label):
    def run_estimator(KMeans, X):
        model = KMeans(k, random_state=0).fit(X)
        return model.cluster_centers_, model.labels_

    name = f"Default fit, {label} × {d}, k={k}, {np.dtype(dtype)}"
    return Case(
        name,
        lambda: make_blobs(n, d, k, dtype),
        check_agreement=check_inertia,
        target=target,
        **make_runners(run_estimator),
    )


RESTARTS = [(k, seed) for k in range(1, 7) for seed in range(100)]


def make_restarts_case(title, **options):
    def run_estimator(KMeans, X):
        return sum(KMeans(k, random_state=seed, **options).fit(X).inertia_ for k, seed in RESTARTS)

    def check_agreement(X, actual, expected):
        return f"total inertia {actual / expected:.4f} of scikit-learn's"

    name = f"600 fits, {title}, 300 × 2, k=1 to 6"
    return Case(
        name,
        lambda: make_blobs(300, 2, 3),
        check_agreement=check_agreement,
        target=2,
        **make_runners(run_estimator, faiss=run_faiss_restarts),
    )


def run_faiss_restarts(X):
    return [run_faiss(X, k, 25, seed) for k, seed in RESTARTS]


def make_predict_case(n, d, k, dtype, method, label):
    models = {}  # The warm-up run fits the model, and the timed runs reuse it.

    def run_estimator(KMeans, X):
        if not models:
            models[0] = KMeans(k, init=X[:k], n_init=1, max_iter=1).fit(X[:1000])
        return getattr(models[0], method)(X)[:20_000]

    def check_agreement(X, actual, expected):
        same = np.isclose(actual, expected, rtol=1e-3, atol=2e-2).mean()
        if same < 0.999:
            raise ResultMismatch(f"{same:.2%} equal")
        return f"{same:.2%} equal"

    name = f"`{method}`, {label} × {d}, k={k}, {np.dtype(dtype)}"
    return Case(
        name,
        lambda: make_blobs(n, d, k, dtype),
        check_agreement=check_agreement,
        **make_runners(run_estimator),
    )


CASES = [
    make_lloyd_case(1_000_000, 3, 64, np.float32, 5, "1M"),
    make_lloyd_case(1_000_000, 16, 16, np.float64, 4, "1M"),
    make_lloyd_case(200_000, 64, 256, np.float32, 2, "200k"),
    make_lloyd_case(50_000, 768, 512, np.float32, 2, "50k"),
    make_default_case(1_000_000, 8, 32, np.float64, 4, "1M"),
    make_default_case(30_000, 384, 100, np.float32, None, "30k"),
    make_restarts_case("default"),
    make_restarts_case("one random start", init="random", n_init=1),
    make_predict_case(1_000_000, 8, 32, np.float64, "predict", "1M"),
    make_predict_case(1_000_000, 8, 32, np.float64, "transform", "1M"),
]


def is_not_higher(actual, expected):
    return actual <= expected * 1.02


def is_mostly_equal(actual, expected):
    return np.mean(actual == expected) > 0.99


def is_similar(actual, expected):
    return np.allclose(actual, expected, rtol=0.05)  # scikit-learn adds up float32 errors in float32.


def has_same_count(actual, expected):
    return len(set(actual)) == len(
        set(expected)
    )  # Sums round differently, and one draw changes all the rest.


def iter_calls(library, X, spec):
    cluster, k = import_module(f"{library}.cluster"), spec.k
    start = np.asarray(X)[np.unique(np.asarray(X)[: 200 * k, 0], return_index=True)[1]]
    start = start[np.random.default_rng(0).choice(len(start), k, replace=False)]
    model = cluster.KMeans(k, init=start, max_iter=15, tol=0)
    yield Call("Default fit", lambda: cluster.KMeans(k, random_state=0).fit(X).inertia_, is_not_higher)
    yield Call("15 iterations", lambda: model.fit(X).inertia_, is_similar)
    yield Call(
        "`kmeans_plusplus`",
        lambda: cluster.kmeans_plusplus(np.asarray(X), k, random_state=0)[1],
        has_same_count,
    )
    model.cluster_centers_ = np.asarray(start, model.cluster_centers_.dtype, order="C")
    yield Call("`predict`", lambda: model.predict(X), is_mostly_equal)
    yield Call("`transform`", lambda: model.transform(X))
    yield Call("`score`", lambda: model.score(X), is_similar)


SWEEP = Sweep(
    iter_calls,
    [
        InputSpec(100, 2, k=2),
        InputSpec(100, 2000, k=5),
        InputSpec(100, 10, k=3, container="pandas"),
        InputSpec(100, 10, k=3, container="polars"),
        InputSpec(1000, 1, k=4),
        InputSpec(1500, 40, "float32", k=12),
        InputSpec(2000, 768, "float32", k=40),
        InputSpec(10_000, 20, k=200),
        InputSpec(10_000, 2000, "float32", k=2),
        InputSpec(10_000, 128, "float32", k=1000),
        InputSpec(20_000, 3, k=4096),
        InputSpec(20_000, 500, k=3),
        InputSpec(30_000, 200, "float32", k=20, container="Fortran"),
        InputSpec(30_000, 100, k=30, values="noise"),
        InputSpec(50_000, 300, k=6, container="pandas"),
        InputSpec(100_000, 10, k=10, values="duplicates"),
        InputSpec(100_000, 24, "float32", k=16, one_thread=True),
        InputSpec(200_000, 12, k=7, container="polars"),
        InputSpec(1_000_000, 1, k=2),
        InputSpec(1_000_000, 6, k=5, container="Fortran"),
        InputSpec(10_000_000, 2, "float32", k=3),
    ],
    scaling_inputs=[InputSpec(300_000, 8, k=20), InputSpec(10_000, 256, "float32", k=64)],
)


def build_report():
    rows = []
    for name in ("sipu_a3", "sipu_s3", "sipu_birch1"):
        with np.load(SHARED_DATA / "clustering" / f"{name}.npz") as data:
            X, k = data["X"].astype(float), len(np.unique(data["labels"][0]))
        actual, expected = (
            np.mean(
                [
                    get_kmeans_class(library)(k, n_init=n_init, random_state=seed).fit(X).inertia_
                    for seed in range(20)
                ]
            )
            for library, n_init in (("covey", "auto"), ("sklearn", 10))
        )
        rows.append([name, k, f"{actual:.6g}", f"{expected:.6g}", f"{actual / expected:.5f}"])
    header = ["Set", "k", "covey, default", "scikit-learn, `n_init=10`", "Ratio"]
    return "## Quality\n\nMean inertia over 20 seeds; lower is better.\n\n" + format_table(header, rows)
