"""`find_clusters`: read, preprocess, search, and label every row."""

import os
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import polars as pl

from covey._algorithms.model_selection.representation import INFORMATIVE, get_search_sample_size
from covey._algorithms.model_selection.search import search_clusterings
from covey._algorithms.sampling import sample_indices
from covey._backend.thread_pool import limit_threads
from covey._inspection.row_labels import read_row_labels
from covey._io.files import get_name
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike, open_table
from covey._preprocessing.column_selection import ColumnNames
from covey._preprocessing.fit import Scale, get_sample_size
from covey._preprocessing.informative_columns import fit_cluster_preprocessors
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import check_number, format_option
from covey._workflows.clustering.result import ClusteringRun, Clusters

ClusterCount = int | tuple[int, int] | range | str | None


def find_clusters(
    data: TableLike,
    n_clusters: ClusterCount = None,
    columns: ColumnNames = None,
    ignore: ColumnNames = None,
    random_state: int = 0,
    *,
    describe: ColumnNames = None,
    label: str | None = None,
    choose: int = 0,
    scale: Scale = "auto",
    log: ColumnNames = None,
    n_jobs: int | None = None,
    distributed: bool = False,
    **read_options: Any,
) -> Clusters:
    """Cluster a table: select the columns, the method and the number of clusters, and test for structure.

    For a large table, the search runs on a sample and every row is then labeled. A file that does not fit
    in memory is streamed, which takes three bytes of memory per row.

    Parameters
    ----------
    data : path, array of shape (n_rows, n_columns), pandas or polars frame, or Dask array or frame
        A path may be any file or directory that `covey.read_table` reads.
    n_clusters : int, (low, high), range or str such as "3-6", optional
        Return the best partition of this size. By default the size is selected automatically, and may be 1.
    columns, ignore : list of str, optional
        Cluster on exactly these columns, or exclude these from everything but the written rows.
    random_state : int, default 0
        The same data and seed give the same result.
    describe : list of str, optional
        Profile the clusters by these columns, but do not cluster on them.
    label : str, optional
        The column, or pandas index, whose values name the rows in the report and in `describe()`. By default
        rows are identified by number, so that the report can be shared.
    choose : int, default 0
        The index of the solution to return; see `Clusters.runners_up`.
    scale : {"auto", "standard", "none"}, default "auto"
        "standard" standardizes the columns, "none" keeps their units, and "auto" tries both.
    log : list of str or "none", optional
        The columns to log-transform. By default, the heavily skewed ones.
    n_jobs : int, optional
        The number of threads. By default one per core, unless OMP_NUM_THREADS is set.
    distributed : bool, default False
        Read and label the Parquet files at `data` on the workers of the current Dask client.
    **read_options
        The keywords of `covey.read_table`.

    Returns
    -------
    Clusters
        The labels, the verdict, the cluster descriptions and the model.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (200, 2)), rng.normal(8, 1, (100, 2))])
    >>> result = covey.find_clusters(X)
    >>> result.verdict, result.n_clusters, result.sizes.tolist()
    ('distinct', 2, [200, 100])
    """
    parsed_n_clusters = _parse_n_clusters(n_clusters)
    check_number("random_state", random_state, 0, 2**32 - 1, integer=True)
    seed = int(random_state)
    # None stands for a default, which the report omits from the call that reproduces the result.
    options = {
        "n_clusters": parsed_n_clusters,
        "columns": _to_builtin(columns),
        "ignore": _to_builtin(ignore),
        "describe": _to_builtin(describe),
        "label": label,
        "random_state": seed or None,
        "scale": None if scale == "auto" else scale,
        "log": _to_builtin(log),
    } | read_options
    with limit_threads(n_jobs):
        table = open_table(data, ReadOptions.from_keywords(find_clusters, read_options), distributed)
        sample = table.sample(get_sample_size(len(table.columns)), random_state)
        row_labels = read_row_labels(table, sample, label)
        preprocessors = fit_cluster_preprocessors(
            sample.frame, columns, ignore, scale, log, describe=describe, missing=table.missing_tokens
        )
        search_result = search_clusterings(
            build_search_matrices(preprocessors, sample.frame, seed), parsed_n_clusters, seed
        )
        run = ClusteringRun(
            table=table,
            sample=sample,
            preprocessors=preprocessors,
            search_result=search_result,
            input_name=get_name(data) if isinstance(data, str | os.PathLike) else None,
            row_labels=row_labels,
            options={keyword: value for keyword, value in options.items() if value is not None},
        )
        return Clusters._from_run(run, choose)


def build_search_matrices(
    preprocessors: Sequence[TablePreprocessor], frame: pl.DataFrame, seed: int
) -> dict[str, FloatArray]:
    """Sample the rows for the search, and return them as one matrix per representation."""
    preprocessor, *alternatives = preprocessors
    values = preprocessor.extract_values(frame)
    rows = np.flatnonzero(preprocessor.has_enough_values(values))
    if not rows.size:
        raise InputError(
            "Every row is missing most of the columns in use; "
            f"select columns with fewer missing values with {format_option('columns')}."
        )
    rows = rows[sample_indices(len(rows), get_search_sample_size(preprocessor.width), seed)]
    matrices = {
        name: preprocessor.transform_values(values[rows], name) for name in preprocessor.representations
    }
    if alternatives:
        matrices[INFORMATIVE] = alternatives[0].transform(frame[rows])
    return matrices


def _to_builtin(names: Any) -> Any:
    """Convert an index or array of names to a list, whose repr is valid Python."""
    return names.tolist() if hasattr(names, "tolist") else names


def _parse_n_clusters(n_clusters: ClusterCount) -> int | tuple[int, int] | None:
    """Return None, a count, or the inclusive bounds of a range of several counts."""
    if n_clusters is None:
        return None
    bounds: Sequence[Any] = [n_clusters]
    if isinstance(n_clusters, str):
        bounds = [int(text) if text.strip().isdecimal() else None for text in n_clusters.split("-")]
    elif isinstance(n_clusters, range):
        bounds = [n_clusters.start, n_clusters.stop - 1] if n_clusters.step == 1 else []
    elif isinstance(n_clusters, tuple | list):
        bounds = n_clusters
    has_integer_bounds = len(bounds) in (1, 2) and all(isinstance(bound, Integral) for bound in bounds)
    if not (has_integer_bounds and 1 <= bounds[0] <= bounds[-1]):
        raise InputError(
            f"{format_option('n_clusters', n_clusters)} is not a number of clusters; "
            "use a positive integer such as 4, or a range such as 3-6."
        )
    low = int(bounds[0])
    high = int(bounds[-1])
    return low if low == high else (low, high)
