"""Conversion of an in-memory grid of text cells, such as a sheet or a transposed table, to a source."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np
import polars as pl

from covey._io.tables import footer_detection, header_detection
from covey._io.tables.column_names import MAX_COLUMNS, make_default_names
from covey._io.tables.formats.frames import open_polars
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Chunk, Source
from covey._io.tables.values.columns import stack_columns
from covey._io.tables.values.decimal_marks import DecimalPrior, infer_table_mark
from covey._io.tables.values.plain_numbers import parse_plain_columns
from covey._utils.arrays import BoolArray
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option

_DURATION_PATTERN = r"^(-?)([0-9]+):([0-9]{2}):([0-9]{2}(?:\.[0-9]+)?)$"


def open_cell_grid(
    cells: pl.DataFrame,
    options: ReadOptions,
    prior: DecimalPrior = DecimalPrior.POINT,
    duration_columns: Collection[int] = (),
) -> Source:
    """Find the table in `cells`. The columns at the indices `duration_columns` may have time cells."""
    notes: dict[str, str] = {}
    header_number = options.header
    if options.transpose:
        cells, notes = _transpose_grid(cells, options.header)
        header_number = 0 if options.header == 0 else None
        duration_columns = ()
    head = _to_rows(cells.head((header_number or 0) + header_detection.HEAD_ROWS))
    layout = header_detection.detect_layout(head, header_number, options.model_columns)
    header = layout.header or [""] * cells.width
    raw_names = header_detection.map_raw_names(header)
    tail = _to_rows(cells[layout.first_data_row :].tail(footer_detection.TAIL_ROWS))
    n_footer_rows = footer_detection.count_footer_rows(tail, cells.width, layout.is_value_column)
    body = cells[layout.first_data_row : cells.height - n_footer_rows]
    nonblank_rows = body.filter(_mark_nonblank_cells(body).sum(axis=1) > 0)
    nonblank_rows.columns = list(raw_names)

    # Numeric cells always have a point, so text cells with a decimal comma are left to schema inference.
    mark = infer_table_mark(nonblank_rows.head(header_detection.HEAD_ROWS), prior)
    is_point = mark == "." and (options.decimal != "," or not options.transpose)
    source = open_polars(parse_plain_columns(nonblank_rows, "." if is_point else None, lossless=True))
    if duration_names := [nonblank_rows.columns[index] for index in duration_columns]:
        source.iter_chunks = partial(_iter_duration_chunks, list(source.iter_chunks()), duration_names)
    source.raw_names = raw_names
    source.decimal_prior = prior
    source.may_have_totals = True
    source.notes = (
        header_detection.describe_header(head, layout, header)
        | header_detection.describe_blank_rows(body.height - nonblank_rows.height)
        | header_detection.describe_skipped_rows(tail[len(tail) - n_footer_rows :], "below")
        | notes
    )
    return source


def _to_rows(cells: pl.DataFrame) -> list[list[str]]:
    return [[cell or "" for cell in row] for row in cells.rows()]


def _mark_nonblank_cells(cells: pl.DataFrame) -> BoolArray:
    is_nonblank = (stack_columns(cells.get_columns()).str.strip_chars() != "").fill_null(False)
    return is_nonblank.to_numpy().reshape(cells.width, cells.height).T


def check_transposed_size(n_rows: int) -> None:
    if n_rows > MAX_COLUMNS:
        option = format_option("transpose")
        raise InputError(f"{option} makes a column of each row, and the limit is {MAX_COLUMNS:,} columns.")


def _transpose_grid(cells: pl.DataFrame, first_row_number: int | None) -> tuple[pl.DataFrame, dict[str, str]]:
    """Transpose the table without its titles and footnotes, the outer rows with one or two cells."""
    n_cells = _mark_nonblank_cells(cells).sum(axis=1)
    table_rows = np.flatnonzero(n_cells > min(2, n_cells.max() - 1))
    start = first_row_number - 1 if first_row_number else table_rows[0]
    stop = table_rows[-1] + 1
    if start >= stop:
        raise InputError(f"{format_option('header')} is past the end of the table.")
    notes = header_detection.describe_skipped_rows(_to_rows(cells[:start]), "above")
    notes |= header_detection.describe_skipped_rows(_to_rows(cells[stop:]), "below")
    table = cells[start:stop].filter(n_cells[start:stop] > 0)
    check_transposed_size(table.height)
    return table.transpose(), notes


def apply_transpose(source: Source, options: ReadOptions) -> Source:
    """Transpose a typed source if `options` says so. Its index or first text column names the new columns."""
    if not options.transpose:
        return source
    frames = []
    for chunk in source.iter_chunks():
        frames.append(chunk.values)
        check_transposed_size(sum(map(len, frames)))
    if not frames:
        return source
    frame = pl.concat(frames, how="vertical_relaxed")
    columns = frame.get_columns()
    if any(column.dtype.is_nested() for column in columns):
        raise InputError(f"{format_option('transpose')} needs one value in each cell, not lists.")
    has_sample_names = frame.columns != make_default_names(frame.width)
    if source.index is not None:
        header = [str(label) for label in source.index]
    elif columns[0].dtype in (pl.String, pl.Categorical, pl.Enum) and len(columns) > 1:
        header = columns.pop(0).cast(pl.String).fill_null("").to_list()
    else:
        header = [""] * frame.height
    if not all(column.dtype.is_numeric() for column in columns):
        columns = [column.alias("").cast(pl.String).alias(column.name) for column in columns]
    transposed = pl.DataFrame(columns).transpose()
    if has_sample_names:
        transposed.insert_column(0, pl.Series("sample", [column.name for column in columns]))
        header.insert(0, "sample")
    transposed.columns = list(header_detection.map_raw_names(header))
    result = open_polars(transposed)
    result.notes = source.notes
    return result


def _iter_duration_chunks(chunks: list[Chunk], names: list[str]) -> Iterator[Chunk]:
    """Yield `chunks` with those of the columns `names` as Duration that have no other text."""
    is_duration = {
        name: all(
            chunk.values.schema[name] == pl.String
            and chunk.values.get_column(name).alias("").str.contains(_DURATION_PATTERN).all()
            for chunk in chunks
        )
        and any(chunk.values.get_column(name).count() for chunk in chunks)
        for name in names
    }
    for chunk in chunks:
        durations = [_parse_durations(chunk.values.get_column(name)) for name in names if is_duration[name]]
        yield Chunk(chunk.values.with_columns(durations), chunk.values.clone)


def _parse_durations(text: pl.Series) -> pl.Series:
    sign, *fields = text.alias("").str.extract_groups(_DURATION_PATTERN).struct.unnest().get_columns()
    hours, minutes, seconds = (field.cast(pl.Float64) for field in fields)
    milliseconds = (1000 * (3600 * hours + 60 * minutes + seconds)).round().cast(pl.Int64)
    return (-milliseconds).zip_with(sign == "-", milliseconds).cast(pl.Duration("ms")).alias(text.name)
