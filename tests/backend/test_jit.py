"""The kernel cache, tested in a temporary package that holds a copy of `_backend` and two small modules."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import covey

CALLEE_SOURCE = """
from covey._backend.jit import inline_kernel
@inline_kernel
def get_constant():
    return {}
"""
CALLER_SOURCE = """
from covey._backend.jit import kernel
from covey.callee import get_constant
@kernel
def get_value():
    return get_constant()
"""


@pytest.fixture
def package_directory(tmp_path):
    directory = tmp_path / "covey"
    backend_directory = Path(covey.__file__).parent / "_backend"
    shutil.copytree(backend_directory, directory / "_backend", ignore=shutil.ignore_patterns("__pycache__"))
    (directory / "__init__.py").touch()
    (directory / "caller.py").write_text(CALLER_SOURCE)
    (directory / "callee.py").write_text(CALLEE_SOURCE.format(1))
    return directory


def run_kernel(package_directory, **environment_variables):
    """Return the kernel's value in a new process, and its number of cache hits."""
    code = "from covey.caller import get_value; print(get_value(), len(get_value.stats.cache_hits))"
    environment = os.environ | environment_variables
    environment.pop("NUMBA_CACHE_DIR", None)
    command = [sys.executable, "-B", "-c", code]
    output = subprocess.check_output(command, cwd=package_directory.parent, env=environment)
    return tuple(map(int, output.split()))


def test_changed_callee_invalidates_cache(package_directory):
    assert run_kernel(package_directory) == (1, 0)
    assert run_kernel(package_directory) == (1, 1)
    (package_directory / "callee.py").write_text(CALLEE_SOURCE.format(2))
    assert run_kernel(package_directory) == (2, 0)


def zero_machine_code(content):
    """Overwrite bytes inside the pickled object file, so that it still unpickles."""
    middle = len(content) // 4
    return content[:middle] + bytes(200) + content[middle + 200 :]


@pytest.mark.parametrize(
    ("suffix", "corrupt_content"),
    [("nbi", lambda content: content[:40]), ("nbc", lambda content: b""), ("nbc", zero_machine_code)],
)
def test_corrupt_cache_file_is_replaced(package_directory, suffix, corrupt_content):
    run_kernel(package_directory)
    (path,) = package_directory.glob(f"__pycache__/*.{suffix}")
    path.write_bytes(corrupt_content(path.read_bytes()))
    assert run_kernel(package_directory) == (1, 0)
    assert run_kernel(package_directory) == (1, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="redirects the per-user cache with XDG_CACHE_HOME")
def test_kernel_runs_without_writable_cache(package_directory):
    cache_path = package_directory / "__pycache__"
    cache_path.touch()  # Unlike permissions, a file at the directory's path also applies to root.
    assert run_kernel(package_directory, XDG_CACHE_HOME=str(cache_path)) == (1, 0)
