"""Entry points that open a file, a directory, standard input or an in-memory object as a table."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from covey._io.files import PathLike, expand_path, get_stem
from covey._io.tables.formats.cell_grid import apply_transpose
from covey._io.tables.formats.detection import is_parquet_file, open_file
from covey._io.tables.formats.directories import concatenate_sources, iter_table_files
from covey._io.tables.formats.frames import open_in_memory
from covey._io.tables.options import ReadOptions
from covey._io.tables.sheet_limits import check_output_rows
from covey._io.tables.source import Chunk, Source
from covey._io.tables.table import Table, make_modified_error
from covey._io.tables.values.schema import TableSchema
from covey._utils.arrays import is_dask
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option

# A path, "-" for standard input, an array, a pandas or polars frame, or a Table.
TableLike = Any

# Among a few new rows, one may be the sum of the others and still need its label. A model's training table,
# whose totals must be left out again, is longer.
_MIN_NEW_ROWS_WITH_TOTALS = 10


def read_table(data: TableLike, **read_options: Any) -> pl.DataFrame:
    """Read a table as the workflows do, with numbers and dates parsed and missing values as nulls.

    A column x of equal-length numeric lists becomes the columns x[0], x[1], …

    Parameters
    ----------
    data : path, "-", array, or pandas or polars frame
        A path names delimited text, a workbook, Parquet, Feather, JSON, .npy, .npz, ARFF, SPSS, Stata or
        SAS, or a directory of them. "-" is standard input.
    **read_options
        `sheet`, `separator`, `encoding`, `decimal`, `header`, `dates`, `missing`, `ordinal` and `transpose`,
        as the command-line options of the same names. By default, each is inferred from the table.

    Returns
    -------
    polars.DataFrame
        All rows, in memory.

    Warns
    -----
    UserWarning
        If rows are dropped, or cells cannot be parsed as their column's type.

    Examples
    --------
    >>> import covey, polars
    >>> covey.read_table(polars.DataFrame({"price": ["$1,200.50", "n/a"]}))["price"].to_list()
    [1200.5, None]
    """
    table = open_table(data, ReadOptions.from_keywords(read_table, read_options))
    frame = table.read_all()
    for note in table.data_loss_notes:
        warnings.warn(note, stacklevel=2)
    return frame


def open_table(
    data: TableLike,
    options: ReadOptions | None = None,
    distributed: bool = False,
    schema: TableSchema | None = None,
) -> Table:
    """Open `data` as a Table. If `distributed`, Dask workers read Parquet files instead of this process.

    The columns in `schema` are read as it says, unless `options` or their own cells say otherwise.
    """
    if isinstance(data, Table):
        return data
    options = replace(options or ReadOptions(), model_columns=tuple(schema.columns) if schema else ())
    if is_dask(data):
        from covey._io.tables.dask_table import DaskTable

        if options.transpose:
            raise InputError(f"{format_option('transpose')} needs the table in memory; call its compute().")
        return DaskTable(data, options, schema=schema)
    if isinstance(data, str | os.PathLike):
        table = _open_path_table(data, options, distributed, schema)
        if table.paths:
            table.input_paths.append(expand_path(data).absolute())
    else:
        table = Table(apply_transpose(open_in_memory(data), options), options, schema=schema)
    check_output_rows(table.n_rows)
    return table


def _open_path_table(
    data: PathLike, options: ReadOptions, distributed: bool, schema: TableSchema | None
) -> Table:
    path = None if str(data) == "-" else expand_path(data)
    name = get_stem(data)
    source, files = _open_path(path, options)
    source = replace(source, iter_chunks=_PathChunkReader(source, path, files, options))
    if schema is not None:
        source.min_rows_with_totals = _MIN_NEW_ROWS_WITH_TOTALS
    if distributed and path and all(map(is_parquet_file, files)) and not options.transpose:
        from covey._io.tables.dask_table import DistributedParquetTable

        return DistributedParquetTable(source, options, name, files, schema, path)
    if distributed:
        source.notes["local"] = "Only Parquet is read on a cluster, so this machine did the work."
    return Table(source, options, name, files, schema)


def _open_path(path: Path | None, options: ReadOptions) -> tuple[Source, list[Path]]:
    """Open a directory, a file, or standard input if `path` is None. Also return the files read."""
    if path is None or not path.is_dir():
        return open_file(path, options), [path] if path else []
    files = list(iter_table_files(path))
    return concatenate_sources(path, files, [open_file(file, options) for file in files]), files


class _PathChunkReader:
    """Iterates over a path's chunks, and raises if its files were modified. It pickles as the path."""

    def __init__(self, source: Source, path: Path | None, files: list[Path], options: ReadOptions) -> None:
        self.source: Source | None = source
        self.path = path and path.absolute()
        self.options = options
        self.fingerprints = {file.absolute(): _get_fingerprint(file) for file in files if file.is_file()}

    def __call__(self) -> Iterator[Chunk]:
        for file, fingerprint in self.fingerprints.items():
            if _get_fingerprint(file) != fingerprint:
                raise make_modified_error(str(file))
        if self.source is None:
            if not self.fingerprints:
                raise InputError("The table was streamed from a pipe and cannot be read again; use a file.")
            self.source, _ = _open_path(self.path, self.options)
        return self.source.iter_chunks()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"source": None}


def _get_fingerprint(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
