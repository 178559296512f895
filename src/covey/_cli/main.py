"""The entry point: registers the commands, and reports bad input as one line and an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

from covey import __version__
from covey._cli.assign import assign
from covey._cli.cluster import cluster, demo
from covey._cli.console import print_error
from covey._cli.features import features
from covey._cli.images import palette, quantize
from covey._cli.outputs import add_overwrite_flag
from covey._cli.reduce import reduce
from covey._cli.run import RUN_CONTEXT_SETTINGS, run
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_options_as_flags

_UsageError: Any = typer.BadParameter.__base__  # Typer does not export it.

# Plain help, since importing Rich would double the time that --help takes.
app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False)
for command in (cluster, assign, reduce, features, quantize, palette, demo):
    # Without `short_help`, Typer truncates the summaries in the list of commands.
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(add_overwrite_flag(command))
app.command(short_help=run.__doc__, context_settings=RUN_CONTEXT_SETTINGS)(run)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print("covey", __version__)
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")]


@app.callback()
def handle_global_options(version: Version = False) -> None:
    """Find the structure in data."""


def main() -> None:
    # Importing Numba and polars creates hundreds of thousands of live objects, so collecting is wasted work.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Exit by exception, as for Ctrl-C, so that partial outputs and the copy of standard input are deleted.
    signal.signal(signal.SIGTERM, lambda signal_number, frame: sys.exit(128 + signal_number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters that the terminal's encoding lacks, instead of raising.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), format_options_as_flags():
            warnings.showwarning = lambda message, *args, **kwargs: print_error(message)
            sys.exit(app(None if sys.argv[1:] else ["--help"], standalone_mode=False))
    except _UsageError as error:
        message = error.format_message()
        if not message.endswith((".", "?")):
            message += "."
        command_path = error.ctx.command_path if error.ctx else "covey"
        print_error(f"{message} See `{command_path} --help`.")
        sys.exit(2)
    except (InputError, MemoryError, OSError) as error:
        # The reader closed the pipe, as `head` does. Typer handles EPIPE, but polars sets no errno.
        if str(error).startswith("Broken pipe"):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Otherwise the flush at exit fails too.
            sys.exit(1)
        if isinstance(error, OSError) and error.filename:
            print_error(f"{error.filename}: {error.strerror}")
        else:
            print_error(str(error) or "out of memory")
        sys.exit(1)
