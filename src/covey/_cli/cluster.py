"""covey cluster and covey demo."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from covey._backend.dask_client import connect_scheduler
from covey._cli.cluster_names import Names, parse_names
from covey._cli.console import JsonFlag, print_files, print_json, show_progress
from covey._cli.options import (
    Columns,
    Ignore,
    Log,
    Scale,
    Seed,
    TableArgument,
    add_read_options,
)
from covey._cli.outputs import resolve_output_directory
from covey._io.files import check_output_directory
from covey._io.tables.options import OutputFormat


@add_read_options
def cluster(
    file: TableArgument,
    clusters: Annotated[
        str | None,
        Option(metavar="N", help="How many clusters, or a range such as 3-6. By default, covey decides."),
    ] = None,
    columns: Columns = None,
    ignore: Ignore = None,
    describe: Annotated[
        list[str] | None, Option(metavar="A,B", help="Profile these columns, but do not cluster on them.")
    ] = None,
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="Embed this column in the report, to name and find rows.")
    ] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The output directory. By default, <stem>-clusters.")
    ] = None,
    format: Annotated[OutputFormat, Option(help="The format of the labeled rows.")] = "csv",
    choose: Annotated[int, Option(metavar="N", help="Use this runner-up instead of the best solution.")] = 0,
    names: Names = None,
    seed: Seed = 0,
    scale: Scale = "auto",
    log: Log = None,
    scheduler: Annotated[
        str | None, Option(metavar="ADDRESS", help="Label Parquet rows on this running Dask cluster.")
    ] = None,
    json: JsonFlag = False,
    **read_options: Any,
) -> None:
    """Find the clusters in a table, and write a report, the labeled rows and a model."""
    from covey._workflows.clustering.find import find_clusters

    custom_names = parse_names(names)
    output_directory = resolve_output_directory(out, file, "clusters", _list_output_names(format))
    options = {
        "describe": describe,
        "label": label,
        "choose": choose,
        "scale": scale,
        "log": log,
        "distributed": bool(scheduler),
        **read_options,
    }
    with connect_scheduler(scheduler) if scheduler else nullcontext(), show_progress():
        result = find_clusters(file, clusters, columns, ignore, seed, **options).rename(custom_names)
        paths = result.save_all(output_directory, format)
    if json:
        print_json(result.to_dict() | {"files": list(map(str, paths))})
    else:
        print(result)
        print_files(paths)
        print("Options: --clusters N, --columns A,B, --choose RUNNER-UP, --name N=TEXT.")


def demo(
    out: Annotated[Path, Option(metavar="DIR", help="The output directory.")] = Path("demo-clusters"),
    json: JsonFlag = False,
) -> None:
    """Run `covey cluster` on the chemistry of 178 wines from three grapes."""
    from sklearn.datasets import load_wine

    from covey._io.tables.writer import write_csv

    file = out / "demo-wine.csv"
    check_output_directory(out, [file.name, *_list_output_names("csv")], [])
    wine = load_wine()
    varieties = [f"variety {'ABC'[index]}" for index in wine.target]
    write_csv(dict(zip(wine.feature_names, wine.data.T, strict=True)) | {"grape": varieties}, file)
    if not json:
        print(f"Running: covey cluster {file} --out {out}\n")
    cluster(str(file), out=out, json=json)


def _list_output_names(format: OutputFormat) -> list[str]:
    return [f"rows.{format}", "clusters.csv", "model.covey", "report.html"]
