"""The output directory and the --overwrite flag, which all commands share."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from covey._io.files import allow_overwrite, check_output_directory, get_stem

_Overwrite = Annotated[
    bool,
    Option("--overwrite", help="Also replace output files that were edited, or that covey did not write."),
]


def resolve_output_directory(out: Path | None, data: str, suffix: str, names: Iterable[str]) -> Path:
    """Return `out`, or by default <stem>-<suffix>. Raise unless it can take the files `names`."""
    directory = out or Path(f"{get_stem(data)}-{suffix}")
    check_output_directory(directory, names, [data])
    return directory


def add_overwrite_flag(command: Callable[..., None]) -> Callable[..., None]:
    """Return `command` with an --overwrite flag, if it has an --out option."""
    parameters = inspect.signature(command).parameters
    if "out" not in parameters:
        return command

    @wraps(command)
    def run_command(*, overwrite: bool, **arguments: Any) -> None:
        with allow_overwrite() if overwrite else nullcontext():
            command(**arguments)

    flag = inspect.Parameter(
        "overwrite", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Overwrite
    )
    run_command.__signature__ = inspect.Signature([*parameters.values(), flag])  # type: ignore[attr-defined]
    run_command.__annotations__ = command.__annotations__ | {"overwrite": _Overwrite}
    return run_command
