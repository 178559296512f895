"""The Numba decorators for kernels, with invalidation of the on-disk cache when a dependency changes."""

import hashlib
import pickle
import re
import sys
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar, cast, overload

from numba import njit
from numba.core import event, serialize
from numba.extending import is_jitted, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

_SOURCE_ROOT = Path(__file__).parents[2]
_IMPORT_PATTERN = re.compile(rb"^from (covey[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_NJIT_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Hexadecimal digits of the source hash. They are part of a file name, so they are few.
_HASH_LENGTH = 10
# A compilation shorter than this is not reported.
_NOTICE_DELAY_SECONDS = 2


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(**options: Any) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a serial loop that Python calls. It compiles on first use, releases the GIL, and is cached."""
    if function is None:
        return partial(kernel, **options)
    # Numba invalidates its cache only when the function's own file changes, but names the cache file after
    # __qualname__. With a hash of the imported modules in that name, a changed callee or constant is a miss.
    function.__qualname__ += "_" + _hash_dependencies(function.__module__)
    try:
        dispatcher = njit(cache=True, **_NJIT_OPTIONS, **options)(function)
    except RuntimeError:  # No cache directory is writable.
        return njit(**_NJIT_OPTIONS, **options)(function)
    if is_jitted(dispatcher):  # False with NUMBA_DISABLE_JIT.
        dispatcher._cache._cache_file = _VerifiedCacheFile(dispatcher._cache._cache_file)
    return dispatcher


def inline_kernel(function: F) -> F:
    """Compile a function that only kernels call, and that neither allocates nor returns arrays.

    It has no Python wrapper to compile, and no reference counting, which can cost 40 ns per call.
    """
    return cast(F, njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_NJIT_OPTIONS)(function))


def jitable(function: F) -> F:
    """Make a scalar function callable from kernels, which inline it. Python callers run it uncompiled."""
    return cast(F, register_jitable(forceinline=True, _nrt=False, error_model="numpy")(function))


class _VerifiedCacheFile:
    """Wraps a kernel's cache files, so that a corrupt entry is a miss and a failed write is ignored."""

    def __init__(self, cache_file: Any) -> None:
        self._cache_file = cache_file

    def load(self, key: Any) -> Any:
        try:
            entry = self._cache_file.load(key)
            if entry is None:
                return None
            # Corrupt machine code can unpickle without an error, and then crashes the process.
            checksum, payload = entry
            if zlib.crc32(payload) != checksum:
                return None
            # Processes that compile different signatures at once may select the same file name.
            saved_key, data = pickle.loads(payload)
            return data if saved_key == key else None
        except Exception:  # Unpickling corrupt bytes can raise any exception.
            self.flush()
            return None

    def save(self, key: Any, data: Any) -> None:
        payload = serialize.dumps((key, data))
        with suppress(Exception):  # The disk is full, or the index is corrupt and read-only.
            self._cache_file.save(key, (zlib.crc32(payload), payload))

    def flush(self) -> None:
        with suppress(OSError):
            self._cache_file.flush()


@cache
def _read_module(module: str) -> tuple[bytes, list[str]]:
    """Return a module's source, empty if there is no such file, and the names it imports from covey."""
    path = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imports = []
    for parent, names in _IMPORT_PATTERN.findall(source):
        imports.append(parent.decode())
        # Each imported name may be a submodule.
        imports += [f"{parent.decode()}.{name}" for name in re.findall(r"\w+", names.decode())]
    return source, imports


@cache
def _hash_dependencies(module: str) -> str:
    """Hash the source of a module and of every covey module that it imports, transitively."""
    sources: dict[str, bytes] = {}
    pending = [module]
    while pending:
        name = pending.pop()
        if name not in sources:
            sources[name], imports = _read_module(name)
            pending += imports
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:_HASH_LENGTH]


class _CompilationListener(event.Listener):
    """Prints one notice to a terminal if covey is still compiling _NOTICE_DELAY_SECONDS after it started."""

    def __init__(self) -> None:
        self._n_active = 0
        self._timer: threading.Timer | None = None
        self._is_due = False
        self._is_printed = False

    def on_start(self, compile_event: Any) -> None:
        self._n_active += 1
        if not compile_event.data["dispatcher"].py_func.__module__.startswith("covey."):
            return
        if self._timer is None and sys.stderr is not None and sys.stderr.isatty():
            self._timer = threading.Timer(_NOTICE_DELAY_SECONDS, self._print_notice)
            self._timer.daemon = True
            self._timer.start()
        elif self._is_due:
            self._print_notice()

    def on_end(self, compile_event: Any) -> None:
        self._n_active -= 1

    def _print_notice(self) -> None:
        """Print the notice if a compilation is active, and otherwise when the next one starts."""
        self._is_due = True
        if self._n_active and not self._is_printed:
            self._is_printed = True
            print("covey: compiling, first run only", file=sys.stderr)


event.register("numba:compile", _CompilationListener())
