"""Output helpers for all commands: JSON, error messages and progress bars."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from covey._utils.progress import Advance, set_progress_display

JsonFlag = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def print_files(paths: Sequence[Path]) -> None:
    """Print the path of the report, which is last in `paths`, and the names of the other files."""
    *other_paths, report_path = paths
    print(f"\nOpen {report_path}. Beside it: {', '.join(path.name for path in other_paths)}.")


def print_error(message: object) -> None:
    print("covey:", " ".join(str(message).splitlines()), file=sys.stderr)


@contextmanager
def show_progress() -> Iterator[None]:
    """Show a progress bar for each stage reported in this block, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:

        @contextmanager
        def show_stage(title: str, total: float | None) -> Iterator[Advance]:
            task = progress.add_task(escape(title), total=total)
            try:
                yield lambda steps: progress.advance(task, steps)
            finally:
                progress.remove_task(task)

        with set_progress_display(show_stage):
            yield
