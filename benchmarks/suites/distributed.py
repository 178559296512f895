"""Dask

Each library gets its own `LocalCluster`, with one single-threaded worker process per core on loopback, and
20M × 16 float64 rows of overlapping blobs that are already in the workers' memory, in 20 chunks. Times are
for `fit`. k-means uses each library's default start, so the inertias differ. dask-ml's PCA
uses its exact solver. Memory is the client's only.
"""

import os
from functools import cache
from importlib import import_module
from multiprocessing.util import Finalize

import numpy as np

from benchmarks.harness import Case, ResultMismatch

N_CHUNKS, CHUNK_ROWS, N_COLUMNS, K = 20, 1_000_000, 16, 16


def make_chunk(index):
    rng = np.random.default_rng(index)
    centers = np.random.default_rng(N_CHUNKS).normal(scale=1.4, size=(K, N_COLUMNS))
    return rng.standard_normal((CHUNK_ROWS, N_COLUMNS)) + centers[rng.integers(K, size=CHUNK_ROWS)]


@cache
def make_persisted_array():
    import dask
    import dask.array as da
    from distributed import Client, wait

    client = Client(
        n_workers=len(os.sched_getaffinity(0)), threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    Finalize(None, client.close, exitpriority=100)  # Unlike atexit, this runs in child processes too.
    chunks = [
        da.from_delayed(dask.delayed(make_chunk)(i), (CHUNK_ROWS, N_COLUMNS), float) for i in range(N_CHUNKS)
    ]
    X = client.persist(da.concatenate(chunks))
    wait(X)
    return client, X


def make_fit_runner(module, name, attribute, **options):
    def run_estimator(cluster):
        return np.asarray(getattr(getattr(import_module(module), name)(**options).fit(cluster[1]), attribute))

    return run_estimator


def check_inertia(_, actual, expected):
    from covey.cluster import KMeans

    X = make_chunk(0)
    actual, expected = (-KMeans(K, init=centers).fit(centers).score(X) for centers in (actual, expected))
    if actual > expected * 1.001:
        raise ResultMismatch(f"inertia is {actual / expected:.4f} of dask-ml's")
    return f"inertia {actual / expected:.4f} of dask-ml's"


def check_variances(_, actual, expected):
    relative_error = np.abs(actual / expected - 1).max()
    if relative_error > 1e-6:
        raise ResultMismatch(f"variances differ by {relative_error:.0e}")
    return f"variances within {relative_error:.0e}"


def make_case(title, module, name, attribute, check_agreement, target, **options):
    actual, expected = (
        make_fit_runner(f"{library}.{module}", name, attribute, **options) for library in ("covey", "dask_ml")
    )
    return Case(
        title,
        make_persisted_array,
        actual,
        {"dask-ml": expected},
        check_agreement,
        target,
        single_run=["dask-ml"],
    )


CASES = [
    make_case(
        "KMeans, k=16",
        "cluster",
        "KMeans",
        "cluster_centers_",
        check_inertia,
        5,
        n_clusters=K,
        random_state=0,
    ),
    make_case(
        "PCA, 4 components",
        "decomposition",
        "PCA",
        "explained_variance_",
        check_variances,
        2,
        n_components=4,
        svd_solver="full",
    ),
]
