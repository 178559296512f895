"""Behavior common to all commands."""

import os
import signal
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest

import covey
from covey._utils.parameters import check_choice, check_number, format_options_as_flags

SLOW_COMMAND = """
import time
from covey._cli.main import app, main
from covey._io.files import write_atomically

@app.command()
def slow():
    with write_atomically("rows.csv"):
        print("writing", flush=True)
        time.sleep(60)

main()
"""


def test_version_flag_prints_version(covey_command):
    assert covey_command("--version") == (0, f"covey {version('covey')}\n", "")
    assert covey.__version__ == version("covey")


@pytest.mark.parametrize(
    "args", [["cluster"], ["clustre"], ["cluster", "a.csv", "--seed", "-1"], ["--cluster"]]
)
def test_usage_error_prints_one_line(covey_command, args):
    status, out, err = covey_command(*args)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.endswith("--help`.\n")


def test_no_arguments_prints_help(covey_command):
    assert covey_command() == covey_command("--help")


@pytest.mark.parametrize("command", [["cluster"], ["reduce"], ["features", "--target", "y"]])
def test_output_directory_is_checked_before_reading(covey_command, tmp_path, command):
    (tmp_path / "taken").write_text("notes")
    status, _, err = covey_command(*command, "absent.csv", "--out", "taken/results")
    assert (status, err) == (1, "covey: taken is a file, not a directory; choose another --out.\n")


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX pipes")
def test_closed_pipe_prints_no_error(tmp_path):
    X = np.random.default_rng(0).normal(size=(30_000, 2))
    np.save(tmp_path / "rows.npy", X)
    covey.find_clusters(X[:100], 2).save(tmp_path / "model.covey")
    command = [sys.executable, "-m", "covey", "assign", "model.covey", "rows.npy", "--out", "-"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"column_1,")
        process.stdout.close()
        assert process.stderr.read() == b""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_sigterm_leaves_no_partial_file(tmp_path):
    command = [sys.executable, "-c", SLOW_COMMAND, "slow"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"writing\n"
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())


def test_range_and_choice_errors_name_the_flag():
    with format_options_as_flags():
        with pytest.raises(ValueError, match=r"^--seed must be an integer >= 0, not -1\.$"):
            check_number("random_state", -1, 0, integer=True)
        with pytest.raises(ValueError, match=r"^--scale must be one of"):
            check_choice("scale", "log", ["none"])
