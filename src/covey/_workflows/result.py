"""The base class of workflow results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from html import escape
from pathlib import Path
from typing import Any, get_args

from covey._io.files import PathLike, check_not_input, expand_path, write_atomically
from covey._io.tables.options import OutputFormat


def describe_stale_rows(directory: PathLike, rows_name: str) -> list[str]:
    """Return a note for each file in `directory` that has the name `rows_name` in another format."""
    paths = [(expand_path(directory) / rows_name).with_suffix(f".{name}") for name in get_args(OutputFormat)]
    return [
        f"{path.name} is from an earlier run." for path in paths if path.name != rows_name and path.exists()
    ]


class WorkflowResult(ABC):
    """A result with an HTML report, which can be saved or displayed in a notebook."""

    _input_paths: Sequence[Path]  # The input files, which no output may overwrite.

    @abstractmethod
    def _render_report(self) -> str:
        """Return the report as an HTML page."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return the object that the command prints with --json."""

    @abstractmethod
    def save_all(self, folder: PathLike, format: OutputFormat = "csv") -> list[Path]:
        """Write every output file of the command to the directory `folder`, and return their paths."""

    def save_report(self, path: PathLike) -> None:
        """Write the report to `path`, as one HTML file that works offline."""
        check_not_input(self._input_paths, [path])
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(self._render_report(), encoding="utf-8", errors="replace")

    def _repr_html_(self) -> str:
        """Return the report in an iframe, which isolates its styles from the notebook's."""
        style = "width:100%;height:820px;border:1px solid #dfe2e7;border-radius:8px"
        page = escape(self._render_report())
        return f'<iframe title="Report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
