"""Estimation of the memory that a workbook takes, from its cells instead of the dimensions that it declares.

fastexcel loads a sheet as a dense grid from A1 to its last value, and copies a shared string into every
cell that refers to it.
"""

import io
import re
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO
from xml.parsers import expat

import numpy as np
import polars as pl

from covey._io.tables.formats.limits import check_memory
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError

_MAX_DECOMPRESSED_BYTES = 2 << 30
_MAX_CELLS = 100_000_000
_CELL_BYTES = 80  # fastexcel's grid, and the text and numeric columns made from it.
_TEXT_COPIES = 4  # Those two grids, and the copies made while trimming and parsing.
_BLOCK_BYTES = 4 << 20  # Trades memory against per-block overhead.
_REMEDY = "delete cells outside the table, or save it as CSV"

# A sheet may have any name, so only the large parts that are known to be something else are skipped.
_SHEET_PATTERN = r"(?i)^(?!.*(\.bin$|/media/|sharedstrings|pivotcache|calcchain))"
_BINARY_SHEET_PATTERN = r"(?i)sheets/(?!binaryindex)[^/]*\.bin$"
# Record types of xlsb. A row or cell record starts with its 0-based row or column index.
_ROW_RECORD = 0
_CELL_RECORDS = range(2, 12)
_SHARED_STRING_CELL_RECORD = 7
_SHARED_STRING_RECORD = 19

_PREFIX = r"(?:[\w.-]+:)?"
# A row's start tag, or a cell's start tag and the beginning of its content.
_TAG_PATTERN = rf"<{_PREFIX}(?:row(?:\s[^>]*)?>|c(?:\s[^>]*)?/>|c(?:\s[^>]*)?>\s*<[^>]*>\s*[0-9]*)"


def check_workbook_size(path: Path) -> None:
    """Raise InputError if loading a sheet of the xlsx, xlsb or ods file `path` would exceed the limits."""

    def check_sheet(n_cells: int, n_text_bytes: int) -> None:
        check_memory(_CELL_BYTES * n_cells + _TEXT_COPIES * n_text_bytes, path, _REMEDY)
        if n_cells > _MAX_CELLS:
            raise InputError(f"a sheet spans over {_MAX_CELLS:,} cells; {_REMEDY}.")

    with zipfile.ZipFile(path) as archive:
        # zipfile rejects a member that is longer than its declared size, so these sizes are reliable.
        n_bytes = sum(member.file_size for member in archive.infolist())
        if n_bytes > _MAX_DECOMPRESSED_BYTES:
            raise InputError(f"expands past the limit of {_MAX_DECOMPRESSED_BYTES >> 30} GB; save it as CSV.")
        check_memory(2 * n_bytes, path)
        names = archive.namelist()
        if "content.xml" in names:
            with archive.open("content.xml") as file:
                _OpenDocumentScanner(check_sheet).scan_file(file)
            return
        is_binary = "xl/workbook.bin" in names
        measure_strings = _measure_binary_strings if is_binary else _measure_shared_strings
        scan_sheet = _scan_binary_sheet if is_binary else _scan_sheet
        string_lengths: IntArray = np.zeros(1, np.int64)
        for name in names:
            if re.search(r"(?i)sharedstrings\.(xml|bin)$", name):
                with archive.open(name) as file:
                    string_lengths = measure_strings(file)
        for name in names:
            if re.search(_BINARY_SHEET_PATTERN if is_binary else _SHEET_PATTERN, name):
                with archive.open(name) as file:
                    scan_sheet(file, string_lengths, check_sheet)


def _iter_blocks(file: IO[bytes], element: bytes) -> Iterator[pl.Series]:
    """Yield the XML of `file` as one-cell Series, each of which ends with an end tag of `element`."""
    remainder = b""
    while block := file.read(max(_BLOCK_BYTES, len(remainder))):
        block = remainder + block
        end = max(block.rfind(b"/" + element + b">"), block.rfind(b":" + element + b">"), -1)
        end = end + len(element) + 2 if end >= 0 else 0
        remainder = block[end:]
        yield pl.Series([block[:end].decode(errors="replace")])
    yield pl.Series([remainder.decode(errors="replace")])


def _measure_shared_strings(file: IO[bytes]) -> IntArray:
    """Return the byte length of each shared string, with its markup, followed by 0."""
    pattern = rf"(?s)<{_PREFIX}si\s*/>|<{_PREFIX}si[\s>].*?</{_PREFIX}si\s*>"
    lengths = [block.str.extract_all(pattern)[0].str.len_bytes() for block in _iter_blocks(file, b"si")]
    return np.append(pl.concat(lengths).to_numpy().astype(np.int64), 0)


def _scan_sheet(file: IO[bytes], string_lengths: IntArray, check_sheet: Callable[[int, int], None]) -> None:
    """Call `check_sheet` with the grid size and the text size of an xlsx sheet, after each block."""
    last_row = n_rows = n_columns = n_text_bytes = 0
    for block in _iter_blocks(file, b"row"):
        tags = _parse_tags(block.str.extract_all(_TAG_PATTERN)[0], last_row)
        last_row = tags["row"][-1] if tags.height else last_row
        cells = tags.filter("has_value")
        n_rows = max(n_rows, int(cells["row"].to_numpy().max(initial=0)))
        n_columns = max(n_columns, int(cells["column"].to_numpy().max(initial=0)))
        string_indices = cells["string_index"].drop_nulls().to_numpy()
        n_text_bytes += int(string_lengths.take(string_indices, mode="clip").sum())
        check_sheet(n_rows * n_columns, n_text_bytes)


def _parse_tags(tags: pl.Series, previous_row: int) -> pl.DataFrame:
    """Return the 1-based position of each row or cell tag. One without an address follows its predecessor."""
    tag = pl.col("tag")
    address = pl.col("address")
    is_row = pl.col("is_row")
    row_count = is_row.cum_sum().cast(pl.Int64)
    tag_count = pl.int_range(pl.len(), dtype=pl.Int64)
    explicit_row = address.str.extract("([0-9]+)").cast(pl.Int64, strict=False)
    letters = address.str.extract("^([A-Za-z]+)").str.to_uppercase()
    # In base 36, A is 10. Letters beyond the three that Excel allows make the column out of range.
    number = letters.str.slice(0, 6).str.to_integer(base=36, strict=False)
    digits = [(number // 36**power % 36 - 9).clip(0) * 26**power for power in range(6)]
    explicit_column = pl.when(is_row).then(0).otherwise(pl.sum_horizontal(digits, ignore_nulls=False))
    is_shared_string = tag.str.contains(r"""\st\s*=\s*["']s["']""")
    return (
        tags.to_frame("tag")
        .lazy()
        .with_columns(
            address=tag.str.extract(r"""\sr\s*=\s*["']([^"']*)"""),
            is_row=tag.str.contains(f"^<{_PREFIX}row"),
        )
        .select(
            row=(explicit_row - row_count).forward_fill().fill_null(previous_row) + row_count,
            column=(explicit_column - tag_count).forward_fill().fill_null(1) + tag_count,
            has_value=tag.str.contains(r">\s*<[^/]"),
            string_index=pl.when(is_shared_string).then(
                tag.str.extract(r"([0-9]+)$").cast(pl.Int64, strict=False)
            ),
        )
        .collect()
    )


def _iter_binary_records(file: IO[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yield the type and the payload of each xlsb record. The type and the size have 7 bits per byte."""
    buffered = io.BufferedReader(file)  # type: ignore[type-var]

    def read_integer(max_bytes: int) -> int:
        value = 0
        for index in range(max_bytes):
            byte = int.from_bytes(buffered.read(1))
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                break
        return value

    while buffered.peek(1):
        record_type = read_integer(2)
        yield record_type, buffered.read(read_integer(4))


def _measure_binary_strings(file: IO[bytes]) -> IntArray:
    lengths = [len(payload) for kind, payload in _iter_binary_records(file) if kind == _SHARED_STRING_RECORD]
    return np.array([*lengths, 0])


def _scan_binary_sheet(
    file: IO[bytes], string_lengths: IntArray, check_sheet: Callable[[int, int], None]
) -> None:
    row = n_rows = n_columns = n_text_bytes = 0
    for kind, payload in _iter_binary_records(file):
        if kind == _ROW_RECORD:
            row = int.from_bytes(payload[:4], "little") + 1
        elif kind in _CELL_RECORDS:
            n_rows = max(n_rows, row)
            n_columns = max(n_columns, int.from_bytes(payload[:4], "little") + 1)
            if kind == _SHARED_STRING_CELL_RECORD:
                index = int.from_bytes(payload[8:12], "little")
                n_text_bytes += int(string_lengths[min(index, len(string_lengths) - 1)])
    check_sheet(n_rows * n_columns, n_text_bytes)


class _OpenDocumentScanner:
    """Measures the sheets of an ods file, in which a row or a cell can have a repeat count."""

    def __init__(self, check_sheet: Callable[[int, int], None]) -> None:
        self.check_sheet = check_sheet
        self.row = self.column = self.n_columns = self.n_text_bytes = 0
        self.row_repeats = self.cell_repeats = 1

    def scan_file(self, file: IO[bytes]) -> None:
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._start_element
        parser.CharacterDataHandler = lambda text: self._add_text(len(text))
        try:
            parser.ParseFile(file)
        except InputError:
            raise
        except (expat.ExpatError, ValueError) as error:
            raise InputError(f"not a readable workbook ({error}).") from error

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "table:table":
            self.row = self.n_columns = 0
        elif name == "table:table-row":
            self.row_repeats = int(attributes.get("table:number-rows-repeated", 1))
            self.row += self.row_repeats
            self.column = 0
        elif name in ("table:table-cell", "table:covered-table-cell"):
            self.cell_repeats = int(attributes.get("table:number-columns-repeated", 1))
            self.column += self.cell_repeats
            if any(key.startswith("office:") for key in attributes):
                self.n_columns = max(self.n_columns, self.column)
                self._add_text(len(attributes.get("office:string-value", "")))
        elif name == "text:s":  # A run of spaces.
            self._add_text(int(attributes.get("text:c", 1)))

    def _add_text(self, n_bytes: int) -> None:
        self.n_text_bytes += n_bytes * self.row_repeats * self.cell_repeats
        self.check_sheet(self.row * self.n_columns, self.n_text_bytes)
