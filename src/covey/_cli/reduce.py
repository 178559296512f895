"""The `covey reduce` command."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from covey._cli.console import JsonFlag, print_files, print_json, show_progress
from covey._cli.options import Columns, Ignore, Scale, Seed, add_read_options
from covey._cli.outputs import resolve_output_directory
from covey._io.tables.options import OutputFormat


@add_read_options
def reduce(
    data: Annotated[
        str,
        Argument(
            metavar="FILE_OR_FOLDER",
            help="A table, a directory of images, or an image stack (.npy, .npz, .tif).",
        ),
    ],
    components: Annotated[
        str | None,
        Option(
            metavar="N",
            help="The number of components, or a fraction of the variance. By default 0.95, and 2 for umap.",
        ),
    ] = None,
    method: Annotated[
        Literal["pca", "umap"], Option(help="Linear components (pca), or a map of neighborhoods (umap).")
    ] = "pca",
    columns: Columns = None,
    ignore: Ignore = None,
    color: Annotated[
        str | None, Option(metavar="COLUMN", help="Color the map by this column; for images, by 'folder'.")
    ] = None,
    label: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Embed this column in the report, to name points. For images: image."),
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The output directory. By default, <stem>-components or <stem>-umap."),
    ] = None,
    format: Annotated[OutputFormat, Option(help="The file format of the scores.")] = "csv",
    scale: Scale = "auto",
    log: Annotated[list[str] | None, Option(metavar="A,B", help="Put these columns on a log scale.")] = None,
    size: Annotated[
        str | None, Option(metavar="WxH", help="Resize and crop the images to this size.")
    ] = None,
    neighbors: Annotated[
        int | None, Option(min=2, metavar="N", help="The size of a neighborhood for umap. By default, 15.")
    ] = None,
    seed: Seed = 0,
    json: JsonFlag = False,
    **read_options: Any,
) -> None:
    """Reduce a table or a set of images to a few dimensions, by PCA or UMAP."""
    from covey._io.images.stacks import PREVIEW_FILENAMES
    from covey._workflows.components.find import find_components

    names = [f"scores.{format}", "report.html"]
    if method == "pca":
        names += ["variance.csv", "loadings.csv", *PREVIEW_FILENAMES]
    output_directory = resolve_output_directory(out, data, "components" if method == "pca" else method, names)
    with show_progress():
        result = find_components(
            data,
            components,
            columns,
            ignore,
            method=method,
            color=color,
            label=label,
            scale=scale,
            log=log,
            size=size,
            n_neighbors=neighbors,
            random_state=seed,
            **read_options,
        )
        paths = result.save_all(output_directory, format)
    if json:
        print_json(result.to_dict() | {"files": list(map(str, paths))})
    else:
        print(result)
        print_files(paths)
