"""Decimal-mark inference.

A cell that parses under only one mark is evidence for it: 1.5 for the point, and 1.234,5 for the comma. A
cell such as 1.234 is ambiguous. The mark of a table is the one that all evidence agrees on.

The readers apply this rule to a table's first rows, so that they can parse plain numbers while reading.
Schema inference applies it to the columns that are still text afterwards.
"""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

import polars as pl

from covey._io.tables.options import DecimalMark
from covey._io.tables.values.columns import stack_columns, take_probe
from covey._io.tables.values.notes import ColumnNote
from covey._io.tables.values.numbers import parse_numbers
from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text
from covey._utils.parameters import format_option

_MAX_HEAD_COLUMNS = 64  # Bounds the cost on wide tables.


class DecimalPrior(Enum):
    """How a format resolves 1.234 and 1,234 when no cell is evidence for either mark."""

    POINT = auto()  # Both have a decimal point.
    LIKELY_POINT = auto()  # 1.234 has a decimal point, with a note; 1,234 is an error.
    UNKNOWN = auto()  # Both are errors.


class _Evidence(NamedTuple):
    """The number of cells that parse under only each mark, and the cells that have two values."""

    counts: dict[DecimalMark, int]
    ambiguous_cells: pl.Series


class _ColumnMark(NamedTuple):
    """A column's decimal mark if its cells determine it, and otherwise an ambiguous cell if it has one."""

    mark: DecimalMark | None = None
    ambiguous_cell: str | None = None


def infer_table_mark(head: pl.DataFrame, prior: DecimalPrior) -> DecimalMark | None:
    """Infer one mark for all columns from the text cells in `head`, or None to decide per column later."""
    text = stack_columns(head.get_columns()[:_MAX_HEAD_COLUMNS]).str.strip_chars()
    marks = {mark for mark, count in _collect_evidence(text).counts.items() if count}
    return _get_unanimous_mark(marks, default="." if prior is DecimalPrior.POINT else None)


def infer_column_marks(
    columns: Mapping[str, pl.Series],
    table_mark: DecimalMark | None,
    prior: DecimalPrior,
    schema_marks: Mapping[str, DecimalMark],
) -> tuple[dict[str, DecimalMark], list[ColumnNote]]:
    """Return the mark of each numeric text column, and at most one note on an assumed mark.

    In order of precedence, a mark comes from the column's own cells, the other columns, `table_mark`,
    `schema_marks` and `prior`. Raises InputError if none of them resolves an ambiguous cell.
    """
    inferred = {}
    for name, text in columns.items():
        needs_proof = name in schema_marks
        from_probe = _infer_column_mark(take_probe(text), needs_proof)
        inferred[name] = from_probe if from_probe.mark else _infer_column_mark(text, needs_proof)
    shared_mark = _get_unanimous_mark({mark for mark, _ in inferred.values() if mark}, default=table_mark)
    # If the training table mixed the marks, one column is no evidence for another.
    overriding_mark = shared_mark if len(set(schema_marks.values())) == 1 else None
    marks: dict[str, DecimalMark] = {
        name: mark or overriding_mark or schema_marks.get(name) or shared_mark or "."
        for name, (mark, _) in inferred.items()
    }
    if shared_mark or prior is DecimalPrior.POINT:
        return marks, []

    point_option = format_option("decimal", ".")
    comma_option = format_option("decimal", ",")
    notes = []
    for name, (_, cell) in inferred.items():
        if not cell or name in schema_marks:
            continue
        problem = f", {quote_text(cell)} may have a decimal or a thousands mark"
        if prior is DecimalPrior.UNKNOWN or "." not in cell:
            raise InputError(f"In column {quote_text(name)}{problem}; set {point_option} or {comma_option}")
        assumption = f"It is read as a decimal point; {comma_option} overrides this."
        notes.append(ColumnNote(name, "In column ", f"{problem}. {assumption}"))
    return marks, notes[:1]


def _collect_evidence(text: pl.Series) -> _Evidence:
    with_point = parse_numbers(text, ".")
    with_comma = parse_numbers(text, ",")
    n_both = int((with_point.is_not_null() & with_comma.is_not_null()).sum())
    counts: dict[DecimalMark, int] = {".": with_point.count() - n_both, ",": with_comma.count() - n_both}
    return _Evidence(counts, text.filter(with_point != with_comma))


def _get_unanimous_mark(marks: set[DecimalMark], default: DecimalMark | None) -> DecimalMark | None:
    """Return the only element of `marks`, `default` if it is empty, or None if the marks conflict."""
    return None if len(marks) > 1 else next(iter(marks), default)


def _infer_column_mark(text: pl.Series, needs_proof: bool) -> _ColumnMark:
    has_mark = text.str.contains("[.,]")
    if not has_mark.any():
        return _ColumnMark()
    counts, ambiguous_cells = _collect_evidence(text.filter(has_mark))
    if counts["."] != counts[","]:
        return _ColumnMark("." if counts["."] > counts[","] else ",")
    if ambiguous_cells.is_empty():
        return _ColumnMark()
    if not needs_proof and _has_thousands_separators(ambiguous_cells, text.filter(~has_mark)):
        return _ColumnMark("," if "." in ambiguous_cells[0] else ".")
    return _ColumnMark(ambiguous_cell=ambiguous_cells[0])


def _has_thousands_separators(ambiguous_cells: pl.Series, unmarked_cells: pl.Series) -> bool:
    """Return whether integers below 1,000 show that cells such as 1.234 are integers too.

    Integers are rare among values with three decimals. A program that trims 214.000 to 214 never writes
    1.230, so two integers suffice if an ambiguous cell has a trailing zero.
    """
    n_integers = int(parse_numbers(unmarked_cells, ".").unique().is_between(1, 999).sum())
    if ambiguous_cells.str.contains(r"[.,][0-9]{2}0").any():
        return n_integers >= 2
    return n_integers >= max(10, len(ambiguous_cells) / 4)
