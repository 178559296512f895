"""Limits BLAS to one thread while covey's thread pool runs, to avoid oversubscription.

threadpoolctl finds the libraries, but OpenBLAS and MKL are limited through their own C functions. The scope
of threadpoolctl's setter depends on its version, and from 3.8 it ignores all but the first calling thread.
"""

import os
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

from threadpoolctl import ThreadpoolController


class _BlasLibrary(NamedTuple):
    path: str
    is_thread_local: bool  # Whether a limit applies only to the thread that sets it.
    get_limit: Callable[[], int]
    set_limit: Callable[[int], Any]
    setter_returns_previous: bool = False

    def limit_to_one_thread(self) -> Callable[[], None]:
        """Set the limit to 1, and return the function that restores it."""
        if self.setter_returns_previous:
            return partial(self._restore_limit, self.set_limit(1))
        previous_limit = self.get_limit()
        self.set_limit(1)
        return partial(self._restore_limit, previous_limit)

    def _restore_limit(self, limit: int) -> None:
        if self.get_limit() == 1:  # Otherwise the caller has set a limit since, which takes precedence.
            self.set_limit(limit)


def _bind_library(controller: Any) -> _BlasLibrary:
    """Select the functions that get and set the thread limit of a threadpoolctl library controller."""
    path = controller.filepath
    dll = controller.dynlib
    if controller.internal_api == "mkl":
        # The previous value may be 0, which means that the thread follows the process-wide limit.
        return _BlasLibrary(
            path, True, dll.MKL_Get_Max_Threads, dll.MKL_Set_Num_Threads_Local, setter_returns_previous=True
        )
    if controller.internal_api != "openblas":
        return _BlasLibrary(path, False, controller.get_num_threads, controller.set_num_threads)
    if controller.threading_layer == "openmp" and hasattr(dll, "omp_set_num_threads"):
        return _BlasLibrary(path, True, dll.omp_get_max_threads, dll.omp_set_num_threads)
    # Builds add a prefix or suffix to `openblas_get_num_threads`.
    getter_name = next(name for name in controller.check_symbols if hasattr(dll, name))
    return _BlasLibrary(path, False, dll[getter_name], dll[getter_name.replace("_get_", "_set_")])


@cache
def _find_blas_libraries(is_scipy_loaded: bool) -> list[_BlasLibrary]:
    """Return the loaded BLAS libraries. The argument is only a cache key: SciPy loads a BLAS of its own."""
    return list(map(_bind_library, ThreadpoolController().select(user_api="blas").lib_controllers))


def _get_blas_libraries() -> list[_BlasLibrary]:
    # Unlike `scipy.linalg`, this module is registered only after SciPy's BLAS is loaded.
    return _find_blas_libraries("scipy.linalg.lapack" in sys.modules)


def get_blas_thread_count() -> int:
    """Return the most threads that a BLAS call from this thread would use."""
    return max((library.get_limit() or 1 for library in _get_blas_libraries()), default=1)


class _LimitScope:
    """The limits that are set for one thread or for the process. The last exit restores them."""

    def __init__(self) -> None:
        self.n_entries = 0
        self.restorers: dict[str, Callable[[], None]] = {}  # By the path of the library.

    def restore_limits_if_unused(self) -> None:
        while self.restorers and not self.n_entries:
            _, restore_limit = self.restorers.popitem()
            restore_limit()


class _ThreadLimitScope(_LimitScope, threading.local):
    pass


class _SingleThreadedBlas:
    """A reentrant, thread-safe context manager. Each thread that calls BLAS must enter it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process_scope = _LimitScope()
        self._thread_scope = _ThreadLimitScope()

    def __enter__(self) -> None:
        with self._lock:
            for library in _get_blas_libraries():
                scope = self._thread_scope if library.is_thread_local else self._process_scope
                if library.path not in scope.restorers:
                    scope.restorers[library.path] = library.limit_to_one_thread()
            self._thread_scope.n_entries += 1
            self._process_scope.n_entries += 1

    def __exit__(self, *exc_info: object) -> None:
        with self._lock:
            for scope in self._thread_scope, self._process_scope:
                scope.n_entries -= 1
                scope.restore_limits_if_unused()

    def reset_after_fork(self) -> None:
        """Discard the entries of the threads that do not exist in the child process."""
        self._lock = threading.Lock()
        self._process_scope.n_entries = self._thread_scope.n_entries
        self._process_scope.restore_limits_if_unused()


single_threaded_blas = _SingleThreadedBlas()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=single_threaded_blas.reset_after_fork)
