"""covey assign."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from covey._cli.cluster_names import Names, parse_names
from covey._cli.console import JsonFlag, print_error, print_json, show_progress
from covey._cli.options import TableArgument, add_read_options
from covey._io.files import check_not_input, get_stem
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize


@add_read_options
def assign(
    model: Annotated[
        Path, Argument(metavar="MODEL", help="The model.covey that `covey cluster` wrote, or its directory.")
    ],
    file: TableArgument,
    out: Annotated[
        str | None,
        Option(metavar="FILE", help="CSV, .parquet, .xlsx, or - for stdout. Default: <stem>-assigned.csv."),
    ] = None,
    names: Names = None,
    json: JsonFlag = False,
    **read_options: Any,
) -> None:
    """Assign new rows to the clusters of a saved model."""
    from covey._inspection.drift import format_drift
    from covey._io.tables.options import ReadOptions
    from covey._reporting.cluster_summary import format_count_table
    from covey._workflows.clustering.assignment import write_assignments
    from covey._workflows.clustering.model import load

    if json and out == "-":
        raise InputError("--json and --out - both use standard output; drop one.")
    model_path = model / "model.covey" if model.is_dir() else model
    cluster_model = load(model_path).rename(parse_names(names))
    out = out or f"{get_stem(file)}-assigned.csv"
    check_not_input([model_path, file], [out])
    with show_progress():
        summary = write_assignments(cluster_model._record, file, out, ReadOptions(**read_options))
    counts = summary.counts
    notes = list(summary.notes)
    if summary.n_outliers:
        rows = pluralize(summary.n_outliers, "row")
        notes.append(f"The outlier column flags {rows} far from every {cluster_model.noun}.")
    if json:
        print_json(
            {
                "n_rows": counts.n_rows,
                "names": cluster_model.names,
                "sizes": counts.sizes.tolist(),
                "n_noise": counts.n_noise,
                "n_unassigned": counts.n_unassigned,
                "n_outliers": summary.n_outliers,
                "drift": [entry._asdict() for entry in summary.drift],
                "notes": summary.notes,
                "files": [out],
            }
        )
    elif out == "-":
        for note in notes:
            print_error(note)
    else:
        table_lines = format_count_table(cluster_model.noun, cluster_model.names, counts)
        print(*table_lines, "", *notes, f"Wrote {out}.", sep="\n")
    for line in format_drift(summary.drift):
        print_error(f"warning: {line}")
