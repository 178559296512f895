import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.data import make_blobs
from covey._backend.thread_pool import fold_tasks, get_thread_count, limit_threads, map_ranges, map_tasks
from covey.cluster import KMeans


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def compute_kmeans_inertia(_=None):
    X = make_blobs(140_000, 2, 4)
    return KMeans(4, init=X[:4], max_iter=5, n_jobs=3).fit(X).inertia_


def test_results_are_folded_in_index_order():
    last_task_finished = threading.Event()

    def run_task(index):
        if index == 0:
            last_task_finished.wait(timeout=30)
        elif index == 9:
            last_task_finished.set()
        return str(index)

    with limit_threads(3):
        assert fold_tasks(run_task, 10, str.__add__) == "0123456789"


def test_map_ranges_partitions_rows():
    assert map_ranges(lambda *bounds: bounds, 10, 4) == [(0, 4), (4, 8), (8, 10)]
    assert map_ranges(lambda *bounds: bounds, 0, 4) == []


def test_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    assert get_thread_count() == 7
    with limit_threads(3), limit_threads(None):
        assert get_thread_count() == 3
        assert map_tasks(lambda _: get_thread_count(), range(4)) == [1] * 4
    with pytest.raises(ValueError, match="n_jobs=0"), limit_threads(0):
        pass


def test_task_error_propagates():
    with limit_threads(3), pytest.raises(ZeroDivisionError):
        map_tasks(lambda index: 1 / (index - 20), range(40))


def test_keyboard_interrupt_cancels_nested_tasks():
    def run_task(index):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt  # A real SIGINT would be ignored in a background job.
        fold_tasks(lambda _: 0, 10**12, max)

    with limit_threads(3), pytest.raises(KeyboardInterrupt):
        map_tasks(run_task, range(100))


def test_concurrent_fits_agree_and_restore_blas_limit():
    expected = compute_kmeans_inertia()
    with threadpool_limits(2, "blas"):
        original_counts = get_blas_thread_counts()
        with ThreadPoolExecutor(4) as executor:
            assert set(executor.map(compute_kmeans_inertia, range(8))) == {expected}
        assert map_tasks(lambda _: get_blas_thread_counts(), range(2)) == [{1}, {1}]
        assert get_blas_thread_counts() == original_counts


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_child_creates_new_executor():
    expected = compute_kmeans_inertia()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(compute_kmeans_inertia).get(timeout=300) == expected


def test_runs_under_joblib():
    results = joblib.Parallel(2)(joblib.delayed(compute_kmeans_inertia)() for _ in range(2))
    assert np.all(np.equal(results, compute_kmeans_inertia()))
