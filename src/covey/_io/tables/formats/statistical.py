"""Reader for SPSS, Stata and SAS files, through pyreadstat."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from covey._io.tables.column_names import check_column_count
from covey._io.tables.formats.limits import check_memory
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Chunk, Source
from covey._utils.exceptions import InputError

_CELL_BYTES = 48  # pyreadstat holds each cell as a Python object before it builds the frame.
_CHUNK_CELLS = 4_000_000  # Trades memory against per-chunk overhead.


def open_statistical_file(path: Path, kind: str, options: ReadOptions) -> Source:
    """Read a whole file with pyreadstat's `read_<kind>`.

    A column whose values all have labels becomes an Enum in code order. User-defined missing values are null
    in the values, and keep their label or code in the raw cells.
    """
    frame, metadata = _read_file(path, kind, options.encoding)
    values = {}
    raw_cells = {}
    for column in frame.get_columns():
        labels = metadata.variable_value_labels.get(column.name, {})
        missing_ranges = metadata.missing_ranges.get(column.name, [])
        values[column.name], raw_cells[column.name] = _convert_column(
            column.alias(""), labels, missing_ranges
        )
    notes = {}
    if any(column.dtype == pl.Enum for column in values.values()):
        notes["value_labels"] = "Columns in which every code has a value label are read as those labels."
    iter_chunks = partial(_iter_chunks, pl.DataFrame(values), pl.DataFrame(raw_cells))
    return Source(iter_chunks, notes=notes, n_rows=frame.height)


def _read_file(path: Path, kind: str, encoding: str | None) -> tuple[pl.DataFrame, Any]:
    try:
        import pyreadstat
    except ImportError:
        raise InputError("SPSS, Stata and SAS files need pyreadstat; pip install 'covey[stats]'.") from None
    keywords: dict[str, Any] = {"output_format": "polars"}
    if kind == "sav":
        keywords["user_missing"] = True
    if encoding and kind != "por":
        keywords["encoding"] = encoding
    read_file = partial(getattr(pyreadstat, f"read_{kind}"), path, **keywords)
    try:
        _, metadata = read_file(metadataonly=True)
        check_column_count(metadata.number_columns)
        check_memory(_CELL_BYTES * metadata.number_columns * (metadata.number_rows or 0), path)
        return read_file()
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(f"not a readable SPSS, Stata or SAS file ({error}).") from error


def _convert_column(
    codes: pl.Series, labels: Mapping[Any, str], missing_ranges: Sequence[Mapping[str, Any]]
) -> tuple[pl.Series, pl.Series]:
    """Return the values and the raw cells of one column."""
    # These formats store integers as floats.
    if codes.dtype.is_float() and ((codes == codes.round()) & (codes.abs() <= 2**53)).all():
        codes = codes.cast(pl.Int64)
    if not (codes.dtype.is_numeric() or codes.dtype == pl.String) or not (labels or missing_ranges):
        return codes, codes

    def is_missing(code: Any) -> bool:
        return code == "" or any(bounds["lo"] <= code <= bounds["hi"] for bounds in missing_ranges)

    observed_codes = codes.drop_nulls().unique().to_list()
    valid_codes = [code for code in observed_codes if not is_missing(code)]
    is_valid = codes.is_in(pl.Series(valid_codes, dtype=codes.dtype).implode()).fill_null(False)
    if not valid_codes or not labels.keys() >= set(valid_codes):
        return codes.set(~is_valid, None), codes

    # Stata labels its missing values .a to .z by letter, among numeric codes.
    is_text = codes.dtype == pl.String
    labels = _make_unique_labels(
        {code: label for code, label in labels.items() if isinstance(code, str) == is_text}
    )
    names = [labels.get(code, str(code)) for code in observed_codes]
    raw_cells = codes.replace_strict(observed_codes, names, default=None, return_dtype=pl.String)
    levels = [labels[code] for code in sorted(labels) if not is_missing(code)]
    return raw_cells.set(~is_valid, None).cast(pl.Enum(levels)), raw_cells


def _make_unique_labels(labels: Mapping[Any, str]) -> dict[Any, str]:
    """Append its code to each label that is blank or that several codes share."""
    counts = Counter(labels.values())
    return {
        code: label if label.strip() and counts[label] == 1 else f"{label} ({str(code).removesuffix('.0')})"
        for code, label in labels.items()
    }


def _iter_chunks(values: pl.DataFrame, raw_cells: pl.DataFrame) -> Iterator[Chunk]:
    chunk_rows = _CHUNK_CELLS // max(values.width, 1)
    for start in range(0, values.height, chunk_rows):
        yield Chunk(values.slice(start, chunk_rows), partial(raw_cells.slice, start, chunk_rows))
