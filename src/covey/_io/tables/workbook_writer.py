"""Streaming xlsx output. Text is never a formula, and a number that Excel would round is written as text."""

import math
import tempfile
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter

from covey._io.tables.sheet_limits import MAX_CELL_CHARACTERS, check_sheet_limit

_MAX_DIGITS = 15  # Excel's precision.
_MIN_SCIENTIFIC = 10**11  # From here, Excel's general format shows an integer in scientific notation.
_MIN_YEAR = 1901  # Excel has no dates before 1900, and takes that year for a leap year.
_NUMBER_FORMATS = {
    int: "0",
    date: "yyyy-mm-dd",
    datetime: "yyyy-mm-dd hh:mm:ss",
    time: "hh:mm:ss",
    timedelta: "[h]:mm:ss",
}
_IDENTIFIER_PATTERN = rf"^\s*[-+]?(0[0-9]+|[0-9]{{{_MAX_DIGITS + 1},}})\s*$"
_ISO_DATE_PATTERN = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}([ T][0-9:]{8})?$"


def restore_cell_types(raw: pl.Series, stored: pl.Series, typed: pl.Series | None) -> list[Any]:
    """Return the text cells `raw`, with plain numbers, time cells and ISO dates as values instead of text.

    `stored` is the column as its reader parsed it, and `typed` is the column after schema inference.
    """
    raw = raw.alias("")
    if stored.dtype.is_numeric() or stored.dtype == pl.Duration:
        values = stored.alias("").fill_nan(None) if stored.dtype.is_float() else stored
        is_value = ~raw.str.contains(_IDENTIFIER_PATTERN)
    elif typed is not None and typed.dtype in (pl.Date, pl.Datetime):
        values = typed
        is_value = raw.str.contains(_ISO_DATE_PATTERN)
    else:
        return raw.to_list()
    cells = zip(values.to_list(), is_value.to_list(), raw.to_list(), strict=True)
    return [value if is_valid and value is not None else text for value, is_valid, text in cells]


def write_workbook(batches: Iterable[Sequence[list[Any]]], path: Path, header: Sequence[str]) -> None:
    """Write one sheet. Each of `batches` is a list of columns of Python values."""
    with tempfile.TemporaryDirectory(prefix="covey-") as temporary_directory, path.open("wb") as file:
        options = {"constant_memory": True, "tmpdir": temporary_directory, "use_zip64": True}
        with xlsxwriter.Workbook(file, options) as workbook:
            workbook.set_properties({"author": "covey"})  # For `has_output_signature`.
            writer = _SheetWriter(workbook, header)
            for columns in batches:
                for row in zip(*columns, strict=True):
                    writer.append_row(row)


class _SheetWriter:
    def __init__(self, workbook: Any, header: Sequence[str]) -> None:
        self.sheet = workbook.add_worksheet("rows")
        self.formats = {
            kind: workbook.add_format({"num_format": code}) for kind, code in _NUMBER_FORMATS.items()
        }
        self.row_index = 0
        self.sheet.freeze_panes(1, 0)
        # At the default width, dates and long numbers show as ####.
        self.sheet.set_column(0, len(header) - 1, len(_NUMBER_FORMATS[datetime]))
        self.append_row(header)

    def append_row(self, row: Sequence[Any]) -> None:
        for column_index, value in enumerate(row):
            if value is not None:
                self._write_cell(column_index, value)
        self.row_index += 1

    def _write_cell(self, column_index: int, value: Any) -> None:
        address = (self.row_index, column_index)
        if isinstance(value, bool):
            self.sheet.write_boolean(*address, value)
        elif isinstance(value, float | int | Decimal) and _is_exact_number(value):
            is_long_integer = isinstance(value, int) and abs(value) >= _MIN_SCIENTIFIC
            self.sheet.write_number(*address, value, self.formats[int] if is_long_integer else None)
        elif isinstance(value, date | time | timedelta) and _is_exact_temporal(value):
            self.sheet.write_datetime(*address, value, self.formats[type(value)])
        else:
            self._write_text(address, str(value))

    def _write_text(self, address: tuple[int, int], text: str) -> None:
        check_sheet_limit(len(text), MAX_CELL_CHARACTERS, "characters in a cell")
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would write this string as raw XML. In fragments, it is escaped.
            self.sheet.write_rich_string(*address, text[0], text[1], text[2:])
        else:
            self.sheet.write_string(*address, text)


def _is_exact_number(value: float | Decimal) -> bool:
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < 10**_MAX_DIGITS
    return len(f"{abs(value):f}".replace(".", "").strip("0")) <= _MAX_DIGITS


def _is_exact_temporal(value: date | time | timedelta) -> bool:
    """Return whether Excel can represent `value`. It has no time zones and no negative durations."""
    if isinstance(value, timedelta):
        return value >= timedelta(0)
    return getattr(value, "tzinfo", None) is None and getattr(value, "year", _MIN_YEAR) >= _MIN_YEAR
