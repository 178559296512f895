"""The arguments and options shared by the commands that read a table."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, Literal

from typer import Argument, Option

from covey._io.tables.options import DateOrder
from covey._io.tables.sheet_limits import expect_output_format

TableArgument = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="CSV, Excel, Parquet, JSON, NumPy, ARFF, SPSS, Stata or SAS; a directory; - for stdin.",
    ),
]
Columns = Annotated[list[str] | None, Option(metavar="A,B", help="Use exactly these columns.")]
Ignore = Annotated[
    list[str] | None, Option(metavar="A,B", help="Exclude these columns from all but the written rows.")
]
Scale = Annotated[
    Literal["auto", "standard", "none"],
    Option(help="Standardize the columns (standard), or keep their units (none)."),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The same file and seed give the same result.")]
Log = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="Log-transform these columns, or 'none'. By default, the skewed ones."),
]

_READ_OPTIONS = {
    "sheet": Annotated[str | None, Option(metavar="NAME", help="The workbook sheet, by name or number.")],
    "separator": Annotated[str | None, Option(metavar="CHAR", help="One character, 'tab' or 'space'.")],
    "encoding": Annotated[str | None, Option(metavar="NAME", help="The text encoding, such as cp1250.")],
    "decimal": Annotated[str | None, Option(metavar="MARK", help="The decimal mark: . or ,")],
    "header": Annotated[int | None, Option(metavar="LINE", help="The line of column names; 0 for none.")],
    "dates": Annotated[DateOrder | None, Option(help="How to read 01/02/2024.")],
    "missing": Annotated[
        list[str] | None, Option(metavar="A,B", help="The values that mean missing, such as -999, or 'none'.")
    ],
    "ordinal": Annotated[
        list[str] | None,
        Option(
            metavar="[COLUMN=]A,B,C", help="Ordered words, lowest first, or 'none'. Repeat for more scales."
        ),
    ],
    "transpose": Annotated[bool | None, Option("--transpose", help="The samples are in the columns.")],
}


def add_read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace the `**kwargs` in the signature of `command` with one Typer option per ReadOptions field.

    A command with a `format` option also rejects a table that does not fit that format, once it is read.
    """
    *own_parameters, _ = inspect.signature(command).parameters.values()
    parameters = own_parameters + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _READ_OPTIONS.items()
    ]

    @wraps(command)
    def run_command(*arguments: Any, **keywords: Any) -> None:
        with expect_output_format(keywords.get("format")):
            command(*arguments, **keywords)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
