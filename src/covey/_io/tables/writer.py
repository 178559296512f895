"""Streaming CSV, Parquet and xlsx output. CSV cells are escaped against spreadsheet formula injection."""

import json
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from queue import Full, Queue
from typing import IO, Any, NamedTuple

import polars as pl

from covey._io.files import PathLike, check_not_input, check_writable, write_atomically
from covey._io.tables import sheet_limits
from covey._io.tables.column_names import make_unique_name
from covey._io.tables.table import Batch, Table
from covey._io.tables.vectors import is_number_list
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize

_UNSUPPORTED_SUFFIX_PATTERN = r"(?i)\.(xls[mb]?|ods|jsonl?|ndjson|np[yz]|feather|arrow|gz|bz2|xz|zst|zip)$"
_FORMULA_PATTERN = r"^\s*[-+=@]"
_SIGNED_NUMBER_PATTERN = r"^\s*[-+](?:[0-9.,'’\s%\p{Sc}]*(?:[0-9][eE][-+]?[0-9]+)?|(?i:inf|infinity)|-)\s*$"
_QUEUE_TIMEOUT_SECONDS = 0.1  # How long a full queue can hide a failure of the writer thread.


class WriteSummary(NamedTuple):
    """The output name of each added column, and the number of cells escaped as formulas."""

    output_names: dict[str, str]
    n_escaped: int

    @property
    def notes(self) -> list[str]:
        notes = [
            f"The input has a column {name!r}, so the added one is {output_name!r}."
            for name, output_name in self.output_names.items()
            if output_name != name
        ]
        if self.n_escaped:
            cells = pluralize(self.n_escaped, "cell")
            notes.append(f"{cells} that a spreadsheet would run as a formula gained a leading apostrophe.")
        return notes


def check_rows_path(path: PathLike) -> None:
    """Raise InputError unless `write_rows` can write to `path`."""
    if re.search(_UNSUPPORTED_SUFFIX_PATTERN, str(path)):
        raise InputError(f"Rows are written as .csv, .tsv, .parquet or .xlsx, not as {path}.")
    if str(path) != "-":
        check_writable(path)


def write_rows(
    table: Table,
    path: PathLike,
    compute_columns: Callable[[Batch], Mapping[str, Any]],
    keep: Collection[str] | None = None,
) -> WriteSummary:
    """Write the raw input columns, the index and the columns that `compute_columns` returns for each batch.

    `path` is a CSV, TSV, Parquet or xlsx file, or "-" for standard output. `keep` restricts the input
    columns.
    """
    check_not_input(table.input_paths, [path])
    check_rows_path(path)
    keep = set(table.stored_types if keep is None else keep)
    raw_names = {
        name: raw_name
        for name, raw_name in zip(table.stored_types, table.raw_names, strict=True)
        if name in keep
    }
    output_names: dict[str, str] = {}

    is_workbook = str(path).lower().endswith(".xlsx")
    if is_workbook:
        sheet_limits.check_sheet_limit(table.n_rows, sheet_limits.MAX_ROWS, "data rows")

    def iter_batches() -> Iterator[tuple[Batch, pl.DataFrame]]:
        for batch in table.iter_batches("Writing rows"):
            added = compute_columns(batch)
            index = table.get_index(batch.rows)
            if index is not None:
                added = {make_unique_name(index.name, added): index, **added}
            if not output_names:
                output_names.update(_choose_output_names(added, raw_names))
            cells = batch.chunk.get_raw_cells() if raw_names else pl.DataFrame()
            yield (
                batch,
                pl.DataFrame(
                    {name: cells.get_column(name) for name in raw_names}
                    | {output_names[name]: _to_series(values) for name, values in added.items()}
                ),
            )

    batches = iter_batches()
    first_batch, first_frame = next(batches)  # Sets output_names.
    batches = chain([(first_batch, first_frame)], batches)
    frames = (frame for _, frame in batches)
    header = [*raw_names.values(), *output_names.values()]
    if is_workbook:
        _write_workbook_batches(batches, path, header, raw_names)
        return WriteSummary(output_names, 0)
    numeric_names = {name for name in raw_names if table.stored_types[name].is_numeric()}
    if str(path) == "-":
        sys.stdout.flush()
        return WriteSummary(output_names, _write_csv_frames(frames, sys.stdout.buffer, header, numeric_names))
    with write_atomically(path) as temporary_path:
        suffix = temporary_path.suffix.lower()
        if suffix in (".parquet", ".pq"):
            # The files of a directory may store a column in different types; stored_types has the supertype.
            supertypes = {
                name: table.stored_types[name] for name in raw_names if first_frame[name].dtype != pl.String
            }
            _write_parquet_frames(frames, temporary_path, pl.Schema({**first_frame.schema, **supertypes}))
            return WriteSummary(output_names, 0)
        separator = "\t" if suffix == ".tsv" else ","
        with temporary_path.open("wb") as file:
            return WriteSummary(
                output_names, _write_csv_frames(frames, file, header, numeric_names, separator)
            )


def _write_workbook_batches(
    batches: Iterable[tuple[Batch, pl.DataFrame]],
    path: PathLike,
    header: Sequence[str],
    input_names: Collection[str],
) -> None:
    """Write the output frame of each batch. Its columns `input_names` are the raw cells of the batch."""
    from covey._io.tables.workbook_writer import restore_cell_types, write_workbook  # Slow to import.

    def get_cells(batch: Batch, column: pl.Series) -> list[Any]:
        if column.name in input_names and column.dtype == pl.String:
            typed = batch.frame.get_column(column.name, default=None)
            return restore_cell_types(column, batch.chunk.values.get_column(column.name), typed)
        return (column if column.dtype == pl.Duration else _to_csv_dtype(column.alias(""))).to_list()

    sheet_limits.check_sheet_limit(len(header), sheet_limits.MAX_COLUMNS, "columns")
    columns = ([get_cells(batch, column) for column in frame.get_columns()] for batch, frame in batches)
    with write_atomically(path) as temporary_path:
        write_workbook(columns, temporary_path, header)


def write_csv(columns: pl.DataFrame | Mapping[str, Any], path: PathLike) -> int:
    """Write an in-memory table atomically, and return the number of cells escaped as formulas."""
    if not isinstance(columns, pl.DataFrame):
        columns = pl.DataFrame({name: _to_series(values) for name, values in columns.items()})
    with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        return _write_csv_frames([columns], file, columns.columns, set())


def _choose_output_names(added_names: Iterable[str], input_names: Iterable[str]) -> dict[str, str]:
    """Map each added column to a name that no other column has, ignoring case."""
    existing = {name.casefold() for name in input_names}
    output_names = {}
    for name in added_names:
        output_names[name] = make_unique_name(name, existing)
        existing.add(output_names[name].casefold())
    return output_names


def _to_series(values: Any) -> pl.Series:
    """Convert an array-like to a Series, with null for NaN."""
    if getattr(values, "dtype", None) == object:  # noqa: E721
        values = values.tolist()
    series = values.alias("") if isinstance(values, pl.Series) else pl.Series(values=values, strict=False)
    return series.fill_nan(None) if series.dtype.is_float() else series


def _write_csv_frames(
    frames: Iterable[pl.DataFrame],
    file: IO[bytes],
    header: Sequence[str],
    numeric_names: set[str],
    separator: str = ",",
) -> int:
    """Write `frames` under one header, and return the number of escaped cells.

    The columns in `numeric_names` contain only plain numbers, even if stored as text, so they skip escaping.
    """
    names, n_escaped = _escape_formulas(pl.Series([name or None for name in header], dtype=pl.String))
    names.to_frame().transpose().write_csv(file, include_header=False, separator=separator)
    for frame in frames:
        columns = []
        for index, column in enumerate(frame.get_columns()):
            if column.name not in numeric_names:
                column, count = _escape_formulas(_to_csv_dtype(column.alias("")))
                n_escaped += count
            columns.append(column.alias(str(index)))
        pl.DataFrame(columns).write_csv(file, include_header=False, separator=separator)
    return n_escaped


def _to_csv_dtype(column: pl.Series) -> pl.Series:
    """Convert to String the categorical types, which need escaping, and those that CSV cannot store."""
    if column.dtype in (pl.Categorical, pl.Enum):
        return column.cast(pl.String)
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if is_number_list(column.dtype):
        numbers = column.cast(pl.List(pl.String)).list.eval(pl.element().fill_null("null"))
        return "[" + numbers.list.join(", ") + "]"
    if column.dtype.is_nested() or column.dtype == pl.Object:
        cells = [None if cell is None else json.dumps(cell, default=str) for cell in column.to_list()]
        return pl.Series(cells, dtype=pl.String)
    return column


def _escape_formulas(column: pl.Series) -> tuple[pl.Series, int]:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate. Also return their count."""
    if column.dtype != pl.String:
        return column, 0
    candidates = column.str.contains(_FORMULA_PATTERN).arg_true()
    indices = candidates.filter(~column.gather(candidates).str.contains(_SIGNED_NUMBER_PATTERN))
    if indices.is_empty():
        return column, 0
    return column.clone().scatter(indices, "'" + column.gather(indices)), len(indices)


def _write_parquet_frames(frames: Iterable[pl.DataFrame], path: Path, schema: pl.Schema) -> None:
    """Feed polars' writer through a queue, so that this thread computes `frames` and receives interrupts."""
    from polars.io.plugins import register_io_source

    queue: Queue[pl.DataFrame | None] = Queue(maxsize=1)  # None ends the stream.

    def iter_queue(*pushdown_arguments: object) -> Iterator[pl.DataFrame]:
        while (frame := queue.get()) is not None:
            yield frame if frame.schema == schema else frame.cast(schema)

    def write_file() -> None:
        try:
            register_io_source(iter_queue, schema=schema).sink_parquet(path)
        except pl.exceptions.PolarsError as error:  # For example, the disk is full.
            cause = str(error).rpartition("IO error: ")[2]
            raise OSError(f"The Parquet file could not be written: {cause}") from error

    def submit_frame(frame: pl.DataFrame | None) -> None:
        while not future.done():
            with suppress(Full):
                queue.put(frame, timeout=_QUEUE_TIMEOUT_SECONDS)
                return
        with suppress(Full):  # The writer has failed. Unblock iter_queue before raising its error.
            queue.put_nowait(None)
        future.result()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(write_file)
        try:
            for frame in frames:
                submit_frame(frame)
        finally:
            submit_frame(None)
        future.result()
