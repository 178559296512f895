"""The thread pool: runs indexed tasks in parallel, and folds their results in index order."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from numbers import Integral
from typing import Any, Generic, TypeVar

from covey._backend.blas import single_threaded_blas
from covey._backend.cpu_count import count_usable_cpus
from covey._utils.exceptions import InputError

T = TypeVar("T")
R = TypeVar("R")

# The capacity of the executor, which starts threads only on demand.
_MAX_THREADS = 256

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
# Inside a task, the parallel fold that it belongs to.
_current_fold: ContextVar["_ParallelFold[Any] | None"] = ContextVar("current_fold", default=None)


@contextmanager
def limit_threads(n_jobs: int | None) -> Iterator[None]:
    """Use `n_jobs` threads in this context: -1 is every core, -2 all but one, and None the current limit."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs={n_jobs!r} is invalid; use a positive integer, -1 for every core, or None.")
    token = _n_jobs.set(_n_jobs.get() if n_jobs is None else int(n_jobs))
    try:
        yield
    finally:
        _n_jobs.reset(token)


def get_thread_count() -> int:
    """Return the number of threads that the next call may use. Inside a task of the pool, it is 1."""
    if _current_fold.get() is not None:
        return 1
    n_cores = count_usable_cpus()
    n_jobs = _n_jobs.get()
    if n_jobs is None:
        omp_limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
        n_jobs = int(omp_limit) if omp_limit.isdigit() and int(omp_limit) > 0 else n_cores
    return min(n_jobs, _MAX_THREADS) if n_jobs > 0 else max(n_cores + 1 + n_jobs, 1)


def fold_tasks(task: Callable[[int], R], n_tasks: int, combine: Callable[[R, R], R]) -> R:
    """Run `task(0)` to `task(n_tasks - 1)`, with n_tasks >= 1, and left-fold the results as they arrive.

    `combine` may modify its first argument. The order is fixed, so the result is bitwise identical for any
    number of threads.
    """
    n_threads = 1 if n_tasks == 1 else min(get_thread_count(), n_tasks)
    with single_threaded_blas:
        if n_threads > 1:
            return _ParallelFold(task, n_tasks, combine).run_tasks(n_threads)
        _raise_if_canceled()
        total = task(0)
        for index in range(1, n_tasks):
            _raise_if_canceled()
            total = combine(total, task(index))
        return total


def map_tasks(task: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `[task(item) for item in items]`, computed in parallel."""
    if len(items) == 0:
        return []
    return fold_tasks(lambda index: [task(items[index])], len(items), list.__iadd__)


def map_ranges(task: Callable[[int, int], R], n_rows: int, block_rows: int) -> list[R]:
    """Call `task(start, stop)` on each block of `range(n_rows)`, and return the results in order."""
    return map_tasks(lambda start: task(start, min(start + block_rows, n_rows)), range(0, n_rows, block_rows))


def _raise_if_canceled() -> None:
    """Stop a long task between its nested tasks, if Ctrl-C or an error has ended the enclosing fold."""
    fold = _current_fold.get()
    if fold is not None and fold.errors:
        raise CancelledError


@cache
def _get_executor() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MAX_THREADS, thread_name_prefix="covey")


if hasattr(os, "register_at_fork"):  # A child process does not inherit the executor's threads.
    os.register_at_fork(after_in_child=_get_executor.cache_clear)


class _ParallelFold(Generic[R]):
    """One call of `fold_tasks`. The calling thread also runs tasks, so concurrent calls cannot starve it."""

    _total: R

    def __init__(self, task: Callable[[int], R], n_tasks: int, combine: Callable[[R, R], R]) -> None:
        self.errors: list[BaseException] = []
        self._task = task
        self._combine = combine
        self._lock = threading.Lock()
        self._indices = iter(range(n_tasks))
        self._pending_results: dict[int, R] = {}  # Finished before a task with a lower index.
        self._n_folded = 0

    def run_tasks(self, n_threads: int) -> R:
        """Return the folded result, or raise the first error of any thread."""
        futures = []
        try:
            for _ in range(n_threads - 1):
                futures.append(_get_executor().submit(copy_context().run, self._run_worker))
            copy_context().run(self._run_worker)
            wait([future for future in futures if not future.cancel()])
        except BaseException as interrupt:
            self.errors.append(interrupt)
            raise
        if self.errors:
            raise self.errors[0]
        return self._total

    def _run_worker(self) -> None:
        _current_fold.set(self)
        try:
            with single_threaded_blas:  # The limits of some libraries are per thread.
                while not self.errors:
                    with self._lock:
                        index = next(self._indices, None)
                    if index is None:
                        return
                    self._add_result(index, self._task(index))
        except BaseException as error:
            self.errors.append(error)

    def _add_result(self, index: int, result: R) -> None:
        with self._lock:
            self._pending_results[index] = result
            while self._n_folded in self._pending_results:
                result = self._pending_results.pop(self._n_folded)
                self._total = self._combine(self._total, result) if self._n_folded else result
                self._n_folded += 1
