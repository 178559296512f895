import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from covey._backend import blas
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import limit_threads, map_tasks


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def get_counts_inside_limit():
    with single_threaded_blas:
        return get_blas_thread_counts()


@pytest.fixture
def run_in_worker():
    """Runs functions on one thread that stays alive, while the main thread holds a BLAS limit of 2."""
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as executor:
        if get_blas_thread_counts() != {2}:
            pytest.skip("needs a multithreaded BLAS")
        yield lambda function: executor.submit(function).result()


def test_worker_thread_is_limited_after_the_main_thread(run_in_worker):
    assert get_counts_inside_limit() == {1}
    assert run_in_worker(get_counts_inside_limit) == {1}
    assert get_blas_thread_counts() == {2}


def test_overlapping_contexts_restore_the_limit(run_in_worker):
    with single_threaded_blas:
        run_in_worker(single_threaded_blas.__enter__)
    assert run_in_worker(get_blas_thread_counts) == {1}
    run_in_worker(single_threaded_blas.__exit__)
    assert get_blas_thread_counts() == {2}


def test_threadpool_limits_works_after_another_thread_was_limited():
    with ThreadPoolExecutor(1) as executor:
        executor.submit(get_counts_inside_limit).result()
        with threadpool_limits(1, "blas"):
            assert get_blas_thread_counts() == {1}


def test_limit_that_the_caller_restores_meanwhile_is_kept(run_in_worker):
    with threadpool_limits(1, "blas"):
        run_in_worker(single_threaded_blas.__enter__)
    run_in_worker(single_threaded_blas.__exit__)
    assert get_blas_thread_counts() == {2}


class FakeMkl(threading.local):
    local_limit = 0

    def MKL_Get_Max_Threads(self):
        return self.local_limit or 8

    def MKL_Set_Num_Threads_Local(self, limit):
        previous_limit = self.local_limit
        self.local_limit = limit
        return previous_limit


def test_thread_local_limit_is_set_on_every_pool_thread(monkeypatch):
    mkl = FakeMkl()
    library = blas._bind_library(SimpleNamespace(filepath="libmkl_rt", internal_api="mkl", dynlib=mkl))
    monkeypatch.setattr(blas, "_get_blas_libraries", lambda: [library])
    barrier = threading.Barrier(3, timeout=30)

    def get_limit(_):
        barrier.wait()  # Each task runs on its own thread.
        return mkl.MKL_Get_Max_Threads()

    with limit_threads(3):
        assert map_tasks(get_limit, range(3)) == [1, 1, 1]
    assert mkl.local_limit == 0
