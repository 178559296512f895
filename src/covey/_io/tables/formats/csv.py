"""Blockwise reader for delimited text.

polars reads each block and parses its plain numeric columns. A block that polars rejects, or that has blank
or ragged lines, falls back to Python's `csv` module, which can report line numbers.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import polars as pl

from covey._io.tables import footer_detection, header_detection
from covey._io.tables.formats.cell_grid import check_transposed_size, open_cell_grid
from covey._io.tables.formats.csv_dialect import NO_SEPARATOR, detect_dialect
from covey._io.tables.formats.decoding import TextFile
from covey._io.tables.formats.limits import check_memory
from covey._io.tables.options import WHITESPACE, ReadOptions
from covey._io.tables.source import Chunk, Source
from covey._io.tables.values.decimal_marks import DecimalPrior, infer_table_mark
from covey._io.tables.values.null_tokens import is_blank
from covey._io.tables.values.plain_numbers import parse_plain_columns
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize
from covey._utils.parameters import format_option

_PROBE_BYTES = 1 << 20  # Bounds the search for the header and for the footer.
_CELL_BYTES = 32  # Two string views, before and after transposition.
# Locales with a decimal comma export with semicolons. Other separators imply LIKELY_POINT.
_DECIMAL_PRIORS = {",": DecimalPrior.POINT, NO_SEPARATOR: DecimalPrior.POINT, ";": DecimalPrior.UNKNOWN}


def open_csv(path: Path, options: ReadOptions) -> Source:
    file = TextFile(path, options.encoding)
    return _open_transposed(file, options) if options.transpose else _CsvReader(file, options).source


def _open_transposed(file: TextFile, options: ReadOptions) -> Source:
    """Read all cells into memory, since the header is detected after they are transposed."""
    first_line = max((options.header or 0) - 1, 0)
    lines: list[str] = []
    for block, _ in file.iter_line_blocks():
        lines += [line.decode() for line in block.splitlines(keepends=True)]
        check_transposed_size(len(lines) - first_line - header_detection.HEAD_ROWS)
    lines = lines[first_line:]
    if not any(map(str.strip, lines)):
        raise InputError("the file is empty.")
    dialect = detect_dialect(lines[: 2 * header_detection.HEAD_ROWS], options.delimiter)
    rows = [pl.Series(cells, dtype=pl.String) for _, cells in dialect.iter_records(lines, first_line + 1)]
    width = max(map(len, rows))
    check_memory(_CELL_BYTES * width * len(rows), file.path, "give all lines the same number of cells")
    if len(rows[0]) == width - 1:  # R's write.table omits the header cell of the row names.
        rows[0] = pl.Series([""]).append(rows[0])
    padded_rows = {str(index): row.extend_constant("", width - len(row)) for index, row in enumerate(rows)}
    cells = pl.DataFrame(padded_rows).transpose().select(pl.all().replace("", None))
    prior = _DECIMAL_PRIORS.get(dialect.separator, DecimalPrior.LIKELY_POINT)
    source = open_cell_grid(cells, replace(options, header=options.header and 1), prior)
    source.notes |= file.notes
    return source


@dataclass
class _ParseIssues:
    """The lines that one pass over a file dropped or padded."""

    n_blank_lines: int = 0
    skipped_lines: list[int] = field(default_factory=list)  # Comments and repeated headers.
    short_lines: list[int] = field(default_factory=list)

    def to_notes(self) -> dict[str, str]:
        notes = header_detection.describe_blank_rows(self.n_blank_lines)
        if lines := self.skipped_lines:
            notes["skipped_lines"] = (
                f"Left out {pluralize(len(lines), 'line')} of comments or repeated names "
                f"(the first is line {lines[0]:,})."
            )
        if lines := self.short_lines:
            notes["short_lines"] = (
                f"The last cells of {pluralize(len(lines), 'line')} are absent and count as missing "
                f"(the first is line {lines[0]:,})."
            )
        return notes


class _CsvReader:
    """Detects the encoding, dialect, header and decimal mark on construction, and builds `source`."""

    def __init__(self, file: TextFile, options: ReadOptions) -> None:
        self.file = file
        header_line = options.header or 0
        max_records = header_line + header_detection.HEAD_ROWS
        lines = self._read_head_lines(2 * max_records)  # A record can span several lines.
        self.dialect = detect_dialect(lines[max(header_line - 1, 0) :] or lines, options.delimiter)
        records = self.dialect.parse_head(lines, max_records)
        if len(records) < 2:  # If a parse error stopped parse_head, raise it.
            records = list(self.dialect.iter_records(lines))

        rows = [record.cells for record in records]
        header_number = options.header
        if header_line:  # Convert the line number to a record number.
            header_number = sum(record.line_number < header_line for record in records) + 1
        layout = header_detection.detect_layout(rows, header_number, options.model_columns)
        self.is_value_column = layout.is_value_column
        body = [row for row in rows[layout.first_data_row :] if row]
        has_data = layout.first_data_row < len(rows)
        self.first_data_line = records[layout.first_data_row].line_number if has_data else len(lines) + 1
        self.header = self._align_header(layout.header, body)
        raw_names = header_detection.map_raw_names(self.header)
        self.names = list(raw_names)

        cells = self._to_frame([row for row in body if len(row) >= len(self.names)])
        prior = _DECIMAL_PRIORS.get(self.dialect.separator, DecimalPrior.LIKELY_POINT)
        self.decimal = options.decimal or infer_table_mark(cells, prior)
        self.initial_dtypes = _get_direct_dtypes(cells, parse_plain_columns(cells, self.decimal))
        notes = file.notes  # The file adds to these if it detects its encoding in a later block.
        notes |= header_detection.describe_header(rows, layout, self.header)
        self.source = Source(
            self._iter_chunks, raw_names, self.decimal or ".", prior, notes, may_have_totals=True
        )

    def _read_head_lines(self, max_lines: int) -> list[str]:
        head, _ = next(self.file.iter_line_blocks(_PROBE_BYTES), (b"", True))
        lines = [line.decode() for line in head.splitlines(keepends=True)[:max_lines]]
        if not any(map(str.strip, lines)):
            raise InputError("the file is empty.")
        return lines

    def _align_header(self, names: list[str], body: list[list[str]]) -> list[str]:
        """Return one header cell, possibly empty, for each column of `body`."""
        width = Counter(map(len, body)).most_common(1)[0][0] if body else len(names)
        if names[:1] == ["#"] and len(names) == width + 1:  # numpy.savetxt writes the header as a comment.
            return names[1:]
        has_last_column = any(row[-1].strip() for row in body if len(row) == width)
        if names and len(names) == width - 1 and has_last_column and self.dialect.separator != ",":
            return ["", *names]  # R's write.table omits the header cell of the row names.
        return names or [""] * width

    def _iter_chunks(self) -> Iterator[Chunk]:
        line_number = 1
        issues = _ParseIssues()
        dtypes = self.initial_dtypes
        for block, is_last in self.file.iter_line_blocks():
            start = 0
            while line_number < self.first_data_line and start < len(block):
                start = block.find(b"\n", start) + 1 or len(block)
                line_number += 1
            block = self._strip_footer(block[start:]) if is_last else block[start:]
            if not block:
                continue
            normalized = self._normalize_whitespace(block)
            values = self._try_polars(normalized, dtypes)
            if values is not None:
                read_raw_cells = partial(self._read_with_polars, normalized, {})
                yield Chunk(parse_plain_columns(values, self.decimal), read_raw_cells)
            else:
                cells = self._try_polars(normalized, {})
                if cells is None:
                    cells = self._read_with_python(block, line_number, issues)
                chunk = Chunk(parse_plain_columns(cells, self.decimal), cells.clone)
                dtypes = _get_direct_dtypes(cells, chunk.values)
                yield chunk
            # Without quotes, each row from polars is one line, which saves a scan for newlines.
            line_number += block.count(b"\n") if values is None or b'"' in block else values.height
        self.source.notes |= issues.to_notes()

    def _strip_footer(self, block: bytes) -> bytes:
        """Remove the footer from the last block, and record a note about it."""
        block = block.rstrip(b"\r\n\x1a")  # 0x1a is the DOS end-of-file marker.
        lines = block[-_PROBE_BYTES:].split(b"\n")[-footer_detection.TAIL_ROWS :]
        # Records are parsed from the end, since the first of `lines` may be inside a multiline cell.
        records: list[bytes] = []
        for line in reversed(lines):
            if records and self.dialect.quote and records[-1].count(b'"') % 2:
                records[-1] = line + b"\n" + records[-1]
            else:
                records.append(line)
        records.reverse()
        tail = [self._parse_record(record.decode(errors="replace")) for record in records]
        n_footer_rows = footer_detection.count_footer_rows(tail, len(self.names), self.is_value_column)
        if not n_footer_rows:
            return block
        self.source.notes |= header_detection.describe_skipped_rows(tail[-n_footer_rows:], "below")
        footer = b"\n".join(records[-n_footer_rows:])
        return block[: -len(footer) - 1].rstrip(b"\r")

    def _parse_record(self, text: str) -> list[str]:
        return [
            cell for record in self.dialect.parse_head([text.replace("\n", " ")]) for cell in record.cells
        ]

    def _normalize_whitespace(self, block: bytes) -> bytes:
        """Collapse separating whitespace to single spaces for polars, unless it might be inside quotes."""
        if self.dialect.separator != WHITESPACE or b'"' in block or not _has_irregular_whitespace(block):
            return block
        return b"\n".join([b" ".join(line.split()) for line in block.splitlines()]) + b"\n"

    def _read_with_polars(self, block: bytes, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame:
        """Read the columns in `dtypes` as those types, and the others as text."""
        schema = {str(index): dtypes.get(name, pl.String()) for index, name in enumerate(self.names)}
        frame = pl.read_csv(
            block,
            has_header=False,
            separator=self.dialect.separator,
            schema=schema,
            decimal_comma=self.decimal == ",",
        )
        frame.columns = self.names
        return frame

    def _try_polars(self, block: bytes, dtypes: Mapping[str, pl.DataType]) -> pl.DataFrame | None:
        """Read with polars, or return None if it fails or could misread `block`."""
        dialect = self.dialect
        if dialect.skip_initial_space or dialect.has_backslash_escapes or dialect.quote != '"':
            return None
        if dialect.separator == WHITESPACE and _has_irregular_whitespace(block):
            return None
        with suppress(pl.exceptions.PolarsError):
            frame = self._read_with_polars(block, dtypes)
            return frame if self._is_valid_read(frame, block) else None
        return None

    def _is_valid_read(self, frame: pl.DataFrame, block: bytes) -> bool:
        """Return whether every row of `frame` is a complete data row, with its numbers parsed correctly."""
        first_column = frame.to_series(0).alias("")
        if first_column.dtype == pl.String and (first_column == self.header[0]).any():  # A repeated header.
            return False
        # Even with decimal_comma, polars parses the thousands separator in 1.234 as a decimal point.
        if self.decimal == "," and b"." in block and block.count(b".") != _count_in_text(frame, "."):
            return False
        if not is_blank(frame.to_series(-1).alias("")).any():
            return True
        # polars pads a short line with nulls, so only the separator count can detect one.
        separator = self.dialect.separator
        n_quoted = _count_in_text(frame, separator) if b'"' in block else 0
        is_rectangular = block.count(separator.encode()) - n_quoted == (frame.width - 1) * frame.height
        return is_rectangular and not _has_blank_rows(frame)

    def _read_with_python(self, block: bytes, first_line_number: int, issues: _ParseIssues) -> pl.DataFrame:
        """Read all columns as text, and record dropped and padded lines in `issues`."""
        width = len(self.names)
        lines = [line.decode() for line in block.splitlines(keepends=True)]
        rows = []
        for line_number, cells in self.dialect.iter_records(lines, first_line_number):
            if not any(map(str.strip, cells)):
                issues.n_blank_lines += 1
            elif cells == self.header or (len(cells) < width and cells[0].startswith("# ")):
                issues.skipped_lines.append(line_number)
            else:
                rows.append(
                    cells if len(cells) == width else self._align_ragged_row(line_number, cells, issues)
                )
        return self._to_frame(rows)

    def _align_ragged_row(self, line_number: int, cells: list[str], issues: _ParseIssues) -> list[str]:
        """Align the cells of a ragged line with the columns, or raise InputError if that is ambiguous."""
        width = len(self.names)
        separator = self.dialect.separator
        if len(cells) > width and not any(map(str.strip, cells[width:])):
            return cells
        if separator == "\t" and len(nonempty_cells := list(filter(None, cells))) == width:
            return nonempty_cells
        if len(cells) < width and separator != WHITESPACE:
            issues.short_lines.append(line_number)
            return cells + [""] * (width - len(cells))
        raise InputError(
            f"line {line_number:,} has {pluralize(len(cells), 'cell')}, but the table has "
            f"{pluralize(width, 'column')}; quote any cell that contains the separator, or set "
            f"{format_option('separator')} or {format_option('header')}."
        )

    def _to_frame(self, rows: list[list[str]]) -> pl.DataFrame:
        """Convert rows to text columns, with null for empty cells. Surplus cells are ignored."""
        columns = zip(*rows, strict=False) if rows else [()] * len(self.names)
        return pl.DataFrame(
            {
                name: pl.Series([cell or None for cell in column], dtype=pl.String)
                for name, column in zip(self.names, columns, strict=False)
            }
        )


def _has_irregular_whitespace(block: bytes) -> bool:
    return any(pattern in block for pattern in (b"\t", b"  ", b"\n "))


def _count_in_text(frame: pl.DataFrame, character: str) -> int:
    """Count the occurrences of `character` in the text columns."""
    columns = (column.alias("") for column in frame.get_columns() if column.dtype == pl.String)
    return sum(int(column.str.count_matches(character, literal=True).sum()) for column in columns)


def _has_blank_rows(frame: pl.DataFrame) -> bool:
    is_blank_row = pl.repeat(True, frame.height, eager=True)
    for column in frame.iter_columns():
        is_blank_row &= is_blank(column)
        if not is_blank_row.any():
            return False
    return True


def _get_direct_dtypes(cells: pl.DataFrame, values: pl.DataFrame) -> dict[str, pl.DataType]:
    """Return the dtypes of the columns without null tokens, which polars can parse while reading."""
    pairs = zip(cells.get_columns(), values.get_columns(), strict=True)
    return {text.name: parsed.dtype for text, parsed in pairs if parsed.null_count() == text.null_count()}
