import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real files beside the checkout. Tests that use it skip where it is absent."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session", autouse=True)
def isolate_state_directory(tmp_path_factory):
    """Keep the checksums of test outputs out of the user's database."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


class CommandResult(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def covey_command(tmp_path, monkeypatch, capsys):
    """Run the command in this process, in an empty directory."""
    from covey._cli.main import main

    monkeypatch.chdir(tmp_path)

    def run_command(*args):
        monkeypatch.setattr(sys, "argv", ["covey", *map(str, args)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return CommandResult(exit_info.value.code or 0, *capsys.readouterr())

    return run_command


def _make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


LAYOUTS = {
    "read-only": _make_read_only,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "reversed": lambda X: X[::-1].copy()[::-1],
    "big-endian": lambda X: X.astype(">f8"),
    "int64": lambda X: X.astype(np.int64),
}


@pytest.fixture(params=LAYOUTS)
def layout(request):
    """A function that converts an integer-valued matrix to one memory layout or dtype."""
    return LAYOUTS[request.param]
