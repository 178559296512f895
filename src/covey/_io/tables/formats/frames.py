"""Readers for typed data: arrays, .npy files, pandas and polars frames, and Parquet and Feather scans."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from operator import getitem
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from covey._io.tables.column_names import check_column_count, make_column_names, make_default_names
from covey._io.tables.source import Chunk, Source, estimate_bytes
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError

_CHUNK_BYTES = 32 << 20  # Trades memory against per-chunk overhead.
_PROBE_ROWS = 100  # The row size is estimated from these.
_MIN_ROW_BYTES = 32  # Bounds the rows per chunk of a narrow table.
# Any slice of a Parquet file decodes whole row groups, so wide rows are fetched several chunks at a time.
_TARGET_FETCH_ROWS = 100_000
_MAX_CHUNKS_PER_FETCH = 6


def open_in_memory(data: Any) -> Source:
    """Open a polars query, a pandas object, an Arrow stream or an array-like."""
    if isinstance(data, pl.LazyFrame):
        return open_lazy(data)
    if hasattr(data, "iloc"):
        return _open_pandas(data.to_frame() if data.ndim == 1 else data)
    if hasattr(data, "__arrow_c_stream__"):  # polars, PyArrow, DuckDB and others.
        return open_polars(pl.DataFrame(data))
    if not isinstance(data, list | tuple) and not hasattr(data, "__array__"):
        raise InputError(
            f"A table is a path, an array, or a pandas or polars frame, not {type(data).__name__}."
        )
    try:
        return _open_array(data if np.ma.isMaskedArray(data) else np.asarray(data))
    except ValueError as error:
        raise InputError(str(error)) from error


def open_polars(frame: pl.DataFrame) -> Source:
    return _make_source(frame, len(frame), getitem)


def open_lazy(query: pl.LazyFrame) -> Source:
    """Open a file scan or any other query, which is collected one slice at a time."""
    return _make_source(query, query.select(pl.len()).collect().item(), _collect_rows)


def scan_parquet(path: Path) -> pl.LazyFrame:
    """Scan exactly one file, even if its name has brackets or its directory's name has an equals sign."""
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def open_npy(path: Path) -> Source:
    """Memory-map a .npy file. Object arrays are rejected, since loading them runs pickle."""
    try:
        array = np.load(path, mmap_mode="r")
    except ValueError as error:
        raise InputError(f"not an array of plain values ({error}).") from error
    check_column_count(array.shape[-1] if array.ndim == 2 else 1)
    return _open_array(array)


def _open_array(array: Any) -> Source:
    """Open a matrix, a single column or a structured array."""
    if array.ndim not in (1, 2):
        raise InputError(f"A table has 1 or 2 dimensions, but this array has shape {array.shape}.")
    return _make_source(array, len(array), from_array)


def _open_pandas(frame: Any) -> Source:
    is_positional_index = frame.index.name is None and frame.index.dtype.kind in "iu"
    return _make_source(frame, len(frame), from_pandas, None if is_positional_index else frame.index)


def _make_source(
    data: Any, n_rows: int, convert: Callable[[Any, slice], pl.DataFrame], index: Any = None
) -> Source:
    """Return a source that reads `convert(data, rows)`. It is picklable if `data` is."""
    return Source(partial(_iter_chunks, partial(convert, data), n_rows), n_rows=n_rows, index=index)


def _iter_chunks(fetch_rows: Callable[[slice], pl.DataFrame], n_rows: int) -> Iterator[Chunk]:
    probe = fetch_rows(slice(0, min(n_rows, _PROBE_ROWS)))
    row_bytes = max(estimate_bytes(probe) / _PROBE_ROWS, _MIN_ROW_BYTES)
    chunk_rows = int(_CHUNK_BYTES / row_bytes) + 1
    stride = chunk_rows * min(_TARGET_FETCH_ROWS // chunk_rows + 1, _MAX_CHUNKS_PER_FETCH)
    for start in range(0, n_rows, stride):
        frame = probe if n_rows <= _PROBE_ROWS else fetch_rows(slice(start, min(start + stride, n_rows)))
        yield from map(Chunk, frame.iter_slices(chunk_rows))


def _collect_rows(query: pl.LazyFrame, rows: slice) -> pl.DataFrame:
    return query.slice(rows.start, rows.stop - rows.start).collect()


def convert_index(index: Any) -> pl.Series:
    """Convert a pandas index to a text column."""
    name = _format_label(tuple(level for level in index.names if level is not None))
    return pl.Series(name or "name", list(map(_format_label, index)), pl.String)


def _format_label(label: object) -> str:
    """Format a pandas label, joining the levels of a MultiIndex with spaces."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def from_array(array: Any, rows: IntArray | slice) -> pl.DataFrame:
    block = array[rows]
    if block.dtype.names:
        return pl.DataFrame({name: _convert_column(block[name]) for name in block.dtype.names})
    columns = (block[:, None] if block.ndim == 1 else block).T
    return pl.DataFrame(
        dict(zip(make_default_names(len(columns)), map(_convert_column, columns), strict=True))
    )


def from_pandas(frame: Any, rows: IntArray | slice) -> pl.DataFrame:
    """Convert `rows` through NumPy, since `pl.from_pandas` requires pyarrow. The index is dropped."""
    names = make_column_names(list(map(_format_label, frame.columns)), normalize_whitespace=False)
    columns = {}
    for name, (_, column) in zip(names, frame.iloc[rows].items(), strict=True):
        if getattr(column.dtype, "tz", None):
            column = column.dt.tz_convert(None)  # To UTC.
        if hasattr(column, "sparse"):
            column = column.sparse.to_dense()
        if isinstance(column.dtype, np.dtype) and column.dtype.kind != "O":
            columns[name] = _convert_column(column.to_numpy())
            continue
        is_missing = column.isna().to_numpy()
        if column.dtype.kind in "biuf":  # A nullable extension type.
            values = column.to_numpy(column.dtype.numpy_dtype, na_value=column.dtype.numpy_dtype.type(0))
        else:
            values = column.to_numpy(object)
        columns[name] = _convert_column(np.ma.masked_array(values, is_missing))
    return pl.DataFrame(columns)


def _convert_column(values: Any) -> pl.Series:
    """Convert a 1-D array, which may be masked. Objects become text, which schema inference then parses."""
    is_missing = np.ma.getmask(values)
    values = np.asarray(values)
    kind = values.dtype.kind
    if kind == "c":
        raise InputError("Complex numbers are not supported; pass the real and imaginary parts as columns.")
    if kind == "O" and (lists := _convert_number_lists(values, is_missing)) is not None:
        return lists
    if kind in "OUSV":
        cells = values.astype(str) if kind == "S" else values
        series = pl.Series([None if cell is None else str(cell) for cell in cells.tolist()], dtype=pl.String)
    elif kind in "mM":
        series = pl.Series(values.astype(f"{kind}8[us]"))
    else:
        # Half and extended precision become float32 and float64, and all types get native byte order.
        dtype = {"e": np.float32, "g": np.float64}.get(values.dtype.char, values.dtype.newbyteorder("="))
        # Copy, or polars would share memory that the caller may modify while a result still reads it.
        series = pl.Series(np.array(values, dtype))
    return series.scatter(np.flatnonzero(is_missing), None) if is_missing.any() else series


def _convert_number_lists(cells: Any, is_missing: Any) -> pl.Series | None:
    """Convert an object array of numeric lists, with [] for missing cells. Return None for other contents."""
    is_missing = np.broadcast_to(is_missing, cells.shape)
    first_cell = cells[is_missing.argmin()] if len(cells) else None
    if not isinstance(first_cell, list | np.ndarray):
        return None
    is_float32 = getattr(first_cell, "dtype", None) == np.float32
    with suppress(TypeError, ValueError):
        arrays = [np.array(() if missing else cell) for cell, missing in zip(cells, is_missing, strict=True)]
        if all(array.ndim == 1 and array.dtype.kind in "iuf" for array in arrays):
            lists = pl.Series([array.astype(np.float32 if is_float32 else float) for array in arrays])
            return lists.cast(pl.List(pl.Float32 if is_float32 else pl.Float64))
    return None
