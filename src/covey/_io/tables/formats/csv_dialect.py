"""CSV dialect detection, and record parsing with Python's lenient `csv` module."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from covey._io.tables.formats.decoding import BLOCK_BYTES
from covey._io.tables.header_detection import HEAD_ROWS
from covey._io.tables.options import WHITESPACE
from covey._utils.exceptions import InputError

# In order of preference. The comma is last because it is the most likely to occur inside cells.
_SEPARATORS = "\t;|,"
# Below this consistency, tabs may be padding that aligns columns, so whitespace is tried too.
_MIN_TAB_CONSISTENCY = 0.8
# Whitespace also splits ordinary text, so it must give a clear majority of lines the same width.
_MIN_WHITESPACE_CONSISTENCY = 0.6
_MIN_TABLE_RECORDS = 10  # This many lines of equal width are a table, even if its footnotes outnumber them.
# Punctuation in sentences gives fewer lines the same width than this, and fewer cells that are numbers.
_MAX_PROSE_CONSISTENCY = 0.7
_MAX_PROSE_NUMBER_FRACTION = 0.1
NO_SEPARATOR = "\x1f"  # For a single column. The ASCII unit separator does not occur in text.
_DECIMAL_COMMA_COLUMN_PATTERN = r"[^,0-9\n][^,\n]*(\n[-0-9.]*(,[0-9]+)?\r?)+"


class Record(NamedTuple):
    """The cells of one row, and the 1-based number of the line on which it starts."""

    line_number: int
    cells: list[str]


@dataclass(frozen=True)
class Dialect:
    separator: str
    quote: str | None = '"'
    # Spaces occur between a separator and an opening quote.
    skip_initial_space: bool = False
    # A quote inside a cell is written \" instead of "".
    has_backslash_escapes: bool = False

    def iter_records(self, lines: Sequence[str], first_line_number: int = 1) -> Iterator[Record]:
        """Parse `lines`. Raises InputError at an unclosed quote."""
        if self.separator == WHITESPACE:
            lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
        csv.field_size_limit(max(csv.field_size_limit(), BLOCK_BYTES))
        reader = self._make_reader(lines)
        start = 0
        try:
            for cells in reader:
                # Validate a multiline record strictly, or an unclosed quote would absorb the later rows.
                if reader.line_num > start + 1:
                    next(self._make_reader(lines[start : reader.line_num], strict=True))
                yield Record(first_line_number + start, cells)
                start = reader.line_num
        except csv.Error:
            line_number = first_line_number + start
            raise InputError(f"line {line_number:,} opens a quote that is not closed properly.") from None

    def parse_head(self, lines: Sequence[str], max_records: int = HEAD_ROWS) -> list[Record]:
        """Return the first records, stopping silently at an invalid one."""
        records: list[Record] = []
        with suppress(InputError):
            records.extend(islice(self.iter_records(lines), max_records))
        return records

    def _make_reader(self, lines: Sequence[str], strict: bool = False) -> Any:
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar="\\" if self.has_backslash_escapes else None,
            skipinitialspace=self.skip_initial_space or self.separator == WHITESPACE,
            strict=strict,
        )


class _SeparatorScore(NamedTuple):
    modal_width: int = 1  # The most frequent cell count above 1.
    consistency: float = 0.0  # The fraction of records with `modal_width` cells.
    coverage: float = 0.0  # The fraction of records with more than one cell.
    n_records: int = 0  # The number of records with `modal_width` cells.


def detect_dialect(lines: Sequence[str], separator: str | None) -> Dialect:
    """Detect the quoting and, if `separator` is None, the separator."""
    text = "".join(lines)
    return _detect_quoting(text, separator or _detect_separator(lines, text))


def _detect_separator(lines: Sequence[str], text: str) -> str:
    """Return the separator that gives the most lines the same cell count, or NO_SEPARATOR."""
    scores = {
        separator: _score_dialect(_detect_quoting(text, separator), lines)
        for separator in _SEPARATORS
        if separator in text
    }
    best = max(scores, key=lambda separator: scores[separator].consistency, default=",")
    score = scores.get(best, _SeparatorScore())
    is_rare = score.coverage <= 0.5 and not (score.modal_width > 2 and score.n_records >= _MIN_TABLE_RECORDS)
    if (is_rare and re.search("[0-9]", text)) or (best == "\t" and score.consistency < _MIN_TAB_CONSISTENCY):
        whitespace_score = _score_dialect(Dialect(WHITESPACE), lines)
        is_more_consistent = whitespace_score.consistency > max(
            score.consistency, _MIN_WHITESPACE_CONSISTENCY
        )
        if is_more_consistent and (is_rare or whitespace_score.modal_width <= score.modal_width):
            return WHITESPACE
    if best == "," and re.fullmatch(_DECIMAL_COMMA_COLUMN_PATTERN, text):
        return ";"  # The file is one column of numbers with decimal commas.
    return NO_SEPARATOR if not score.coverage or _is_prose(lines, best, score) else best


def _is_prose(lines: Sequence[str], separator: str, score: _SeparatorScore) -> bool:
    """Return whether `separator` is punctuation in one column of text: irregular, and followed by a space."""
    if separator not in ",;":
        return False
    rows = [cells for _, cells in Dialect(separator).parse_head(lines) if cells] or [[]]
    has_unsplit_lines = len(rows[0]) == 1 and any(len(row) == 1 for row in rows[2:-1])
    if score.consistency >= _MAX_PROSE_CONSISTENCY and not has_unsplit_lines:
        return False
    later_cells = [cell for row in rows for cell in row[1:]]
    is_spaced = 2 * sum(cell.startswith(" ") for cell in later_cells) > len(later_cells)
    n_numbers = sum(bool(re.fullmatch(r"[-+0-9.\s]+", cell)) for row in rows for cell in row)
    return is_spaced and n_numbers <= _MAX_PROSE_NUMBER_FRACTION * sum(map(len, rows))


def _detect_quoting(text: str, separator: str) -> Dialect:
    if separator == NO_SEPARATOR:
        # Lines are quoted as cells only if every quote that starts a line also ends one.
        unquoted_text = re.sub(r'(?m)^"(?:[^"]|"")*+(?:"[ \t\r]*$|\Z)', "", text)
        if re.search('(?m)^"', unquoted_text):
            return Dialect(separator, quote=None)
    escaped = re.escape(separator)
    single_quoted_cell = rf"(?m)(?:^|{escaped})'[^'\n]*'(?={escaped}|\r?$)"
    space_before_quote = rf'{escaped} +"[^"\n]+" *(?:{escaped}|\r?\n)'
    backslash_escape = rf'\\"[^{escaped}"\r\n]'
    has_single_quotes = '"' not in text and len(re.findall(single_quoted_cell, text)) > 1
    return Dialect(
        separator,
        quote="'" if has_single_quotes else '"',
        skip_initial_space=separator != WHITESPACE and bool(re.search(space_before_quote, text)),
        has_backslash_escapes=bool(re.search(backslash_escape, text)),
    )


def _score_dialect(dialect: Dialect, lines: Sequence[str]) -> _SeparatorScore:
    widths = [len(cells) for _, cells in dialect.parse_head(lines) if cells and not cells[0].startswith("#")]
    width_counts = Counter(width for width in widths if width > 1)
    if not width_counts:
        return _SeparatorScore()
    modal_width, count = width_counts.most_common(1)[0]
    return _SeparatorScore(modal_width, count / len(widths), width_counts.total() / len(widths), count)
