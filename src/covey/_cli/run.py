"""covey run."""

import atexit
import os
import runpy
import subprocess
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import covey

# Options after SCRIPT belong to the script.
RUN_CONTEXT_SETTINGS = {"allow_interspersed_args": False}


def run(
    script: Annotated[
        Path, Argument(metavar="SCRIPT", exists=True, dir_okay=False, help="A Python file to run.")
    ],
    arguments: Annotated[list[str] | None, Argument(metavar="[ARG...]", help="Its arguments.")] = None,
    report: Annotated[
        bool, Option("--report", help="List the calls that ran on covey, and those that fell back.")
    ] = False,
) -> None:
    """Run an unedited scikit-learn script on covey."""
    # The script must not inherit this command's signal, warning and error handlers. -P omits the working
    # directory from sys.path, as `python SCRIPT` does.
    code = f"from covey._cli.run import run_script; run_script(print_report={report})"
    command = [sys.executable, "-P", "-c", code, str(script), *(arguments or [])]
    if os.name == "posix":
        os.execv(sys.executable, command)
    raise Exit(subprocess.call(command))  # On Windows, execv would return to the shell at once.


def run_script(print_report: bool) -> None:
    """Run `sys.argv[1]` as the main module, with scikit-learn patched."""
    del sys.argv[0]
    report = covey.patch_sklearn()
    if print_report:
        atexit.register(print, report, file=sys.stderr)
    sys.path.insert(0, str(Path(sys.argv[0]).resolve().parent))
    runpy.run_path(str(Path(sys.argv[0]).absolute()), run_name="__main__")
