"""The `covey features` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from covey._cli.console import JsonFlag, print_files, print_json, show_progress
from covey._cli.options import (
    Columns,
    Ignore,
    Seed,
    TableArgument,
    add_read_options,
)
from covey._cli.outputs import resolve_output_directory
from covey._io.tables.options import OutputFormat
from covey._utils.formatting import truncate_text


@add_read_options
def features(
    file: TableArgument,
    target: Annotated[str, Option(metavar="COLUMN", help="The column to predict: numbers or classes.")],
    columns: Columns = None,
    ignore: Ignore = None,
    threshold: Annotated[
        float | None, Option(metavar="X", help="Predict whether the target is at least this.")
    ] = None,
    task: Annotated[
        Literal["auto", "regression", "classification"],
        Option(help="By default, text, two values, or up to 10 distinct integers are classes."),
    ] = "auto",
    ordered: Annotated[
        bool, Option("--ordered", help="Score on the last rows, as suits a time series, not on random ones.")
    ] = False,
    max_formulas: Annotated[int, Option(metavar="N", help="The maximum number of formulas.")] = 8,
    seed: Seed = 0,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The output directory. By default, <stem>-features.")
    ] = None,
    format: Annotated[OutputFormat, Option(help="The format of the rows.")] = "csv",
    json: JsonFlag = False,
    **read_options: Any,
) -> None:
    """Find the transforms of the columns that make a linear model fit a target."""
    from covey._workflows.features.find import find_features

    output_directory = resolve_output_directory(out, file, "features", [f"rows.{format}", "report.html"])
    with show_progress():
        result = find_features(
            file,
            target,
            columns=columns,
            ignore=ignore,
            threshold=threshold,
            task=task,
            ordered=ordered,
            max_formulas=max_formulas,
            random_state=seed,
            **read_options,
        )
        paths = result.save_all(output_directory, format)
    if json:
        print_json(result.to_dict() | {"files": list(map(str, paths))})
        return
    print(result)
    if result.notes:
        print()
    for note in result.notes:
        print(f"Note: {truncate_text(note, 500)}")
    print_files(paths)
