"""`find_components`: PCA or UMAP of a table or a set of images."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from covey._algorithms.umap.options import UMAPOptions
from covey._backend.thread_pool import limit_threads
from covey._io.images.stacks import SizeLike, read_image_stack
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import open_table
from covey._preprocessing.column_selection import ColumnNames
from covey._preprocessing.fit import Scale, fit_preprocessor, get_sample_size
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_choice, format_option
from covey._workflows.components.fit import fit_image_pca, fit_table_pca
from covey._workflows.components.images import ImageComponents
from covey._workflows.components.inputs import ImageInput, TableInput
from covey._workflows.components.options import build_umap_options, parse_n_components
from covey._workflows.components.tables import TableComponents

if TYPE_CHECKING:
    from covey._workflows.components.umap import UMAPResult


def find_components(
    data: Any,
    n_components: int | float | str | None = None,
    columns: ColumnNames = None,
    ignore: ColumnNames = None,
    *,
    method: Literal["pca", "umap"] = "pca",
    color: str | None = None,
    label: str | None = None,
    scale: Scale = "auto",
    log: ColumnNames = None,
    size: SizeLike = None,
    n_neighbors: int | None = None,
    random_state: int = 0,
    n_jobs: int | None = None,
    **read_options: Any,
) -> "TableComponents | ImageComponents | UMAPResult":
    """Reduce a table's rows, or a set of images, to a few dimensions, by PCA or UMAP.

    A table's numeric columns are standardized first. A file that is too large for memory is streamed. PCA
    fits every row; UMAP fits up to 200,000 and adds the others. Images are resized to a common size, and
    their pixels are not standardized.

    Parameters
    ----------
    data : table or images
        A table is anything that `covey.read_table` accepts. Images are a directory; a list of paths, Pillow
        images or arrays; an array of shape (n, height, width) or (n, height, width, channels), or a .npy or
        .npz file of one; or a multi-page image file.
    n_components : int or float, optional
        The number of components to keep. A fraction in (0, 1) keeps the fewest that explain more than that
        fraction of the variance. By default, enough for 95%, but at least 2 and at most 100.
        For UMAP, the number of dimensions, by default 2.
    columns, ignore : list of str, optional
        The columns of a table to use, or to exclude from everything but the written rows.
    method : {"pca", "umap"}, default "pca"
        PCA finds linear components with loadings. UMAP keeps similar rows together, and distorts the rest.
    color : str, optional
        The column that colors the report's scatter plot. For images, "folder" or the name of another array
        in the .npz file.
    label : str, optional
        The column, or pandas index, whose values name the points in the report; "image" for file names. By
        default points are identified by number, so that the report can be shared.
    scale : {"auto", "standard", "none"}, default "auto"
        "none" keeps a table's original units.
    log : list of str, optional
        The columns to transform to a log scale.
    size : (width, height) or str such as "64x64", optional
        The common size of the images. By default their median size, reduced to at most 512 pixels a side.
    n_neighbors : int, optional
        For UMAP, the size of each neighborhood, by default 15. Larger values favor global structure.
    random_state : int, default 0
        For UMAP. The same data and seed give the same result.
    n_jobs : int, optional
        The number of threads. By default OMP_NUM_THREADS if it is set, and otherwise one per core.
    **read_options
        The keywords of `covey.read_table`.

    Returns
    -------
    TableComponents, ImageComponents or UMAPResult

    Warns
    -----
    UserWarning
        For each image that is skipped because it cannot be read.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> result = covey.find_components(load_iris().data, 2)
    >>> result.scores.shape, round(result.variance_kept, 3)
    ((150, 2), 0.958)
    """
    n_components = parse_n_components(n_components)
    check_choice("method", method, ("pca", "umap"))
    umap_options = build_umap_options(n_components, n_neighbors, random_state) if method == "umap" else None
    if umap_options is None and n_neighbors is not None:
        raise InputError(f"{format_option('n_neighbors')} needs {format_option('method', 'umap')}.")
    options = ReadOptions.from_keywords(find_components, read_options)
    with limit_threads(n_jobs):
        if (stack := read_image_stack(data, size)) is not None:
            explicit_scale = None if scale == "auto" else scale
            table_options = {"columns": columns, "ignore": ignore, "log": log, "scale": explicit_scale}
            _check_options_unset(table_options | read_options)
            images = ImageInput(stack, color=color, label=label)
            if umap_options is not None:
                return _embed_input(images, umap_options)
            return ImageComponents(images, *fit_image_pca(stack, n_components))

        if size is not None:
            raise InputError(f"{format_option('size')} is for images, but the input is a table; omit it.")
        table = open_table(data, options)
        sample = table.sample(get_sample_size(len(table.columns))).frame
        preprocessor = fit_preprocessor(sample, columns, ignore, scale, log, "reduce", table.missing_tokens)
        rows = TableInput(table, preprocessor, scale=scale, color=color, label=label)
        if umap_options is not None:
            return _embed_input(rows, umap_options)
        return TableComponents(
            rows, fit_table_pca(table, preprocessor, n_components, standardize=scale != "none")
        )


def _embed_input(data: TableInput | ImageInput, options: UMAPOptions) -> "UMAPResult":
    # Deferred, so that PCA does not import SciPy's sparse graphs and the neighbor search.
    from covey._workflows.components.umap import embed_images, embed_table

    return embed_table(data, options) if isinstance(data, TableInput) else embed_images(data, options)


def _check_options_unset(table_options: Mapping[str, object]) -> None:
    for keyword, value in table_options.items():
        if value is not None:
            raise InputError(f"{format_option(keyword)} is for tables, but the input is images; omit it.")
