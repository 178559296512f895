"""Structure detection for text files and sheets: the header and the first data row."""

import re
from collections.abc import Collection, Sequence
from itertools import compress, pairwise
from statistics import median_high
from typing import NamedTuple

import numpy as np
import polars as pl

from covey._io.tables.cell_types import CellMasks, Row, classify_cells
from covey._io.tables.column_names import check_column_count, make_column_names, normalize_name
from covey._io.tables.header_rows import HeaderBlock, has_only_years
from covey._utils.arrays import BoolArray, FloatArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize, quote_text
from covey._utils.parameters import format_option

HEAD_ROWS = 200  # Bounds the cost of detection. A header below these rows is not found.
_MAX_COMPARED_ROWS = 20  # A numeric header must differ in pattern from this many following rows.
_MAX_NAME_WORDS = 4  # In a single column of text, a longer first line is a sentence unless it is a question.


class Layout(NamedTuple):
    """Where the table starts. Row indices are 0-based."""

    header: list[str]  # Empty if no row has column names.
    header_rows: range  # The rows that `header` is joined from.
    first_data_row: int
    is_value_column: BoolArray  # Which of the first columns have numbers or dates.


def detect_layout(
    rows: Sequence[Row], header_number: int | None = None, model_columns: Collection[str] = ()
) -> Layout:
    """Find the header among a table's first `rows`.

    `header_number` overrides detection. It is 1-based, and 0 means that there is no header. Otherwise a row
    that has most of `model_columns`, the names that a fitted model expects, is the header.
    """
    masks = classify_cells(rows)
    if header_number == 0:
        return Layout([], range(0), 0, masks.is_value_column)
    if header_number is not None:
        if header_number > len(rows):
            raise InputError(f"{format_option('header')} is past the end of the table.")
        block = HeaderBlock(rows, masks, header_number - 1)
        first_data_row = header_number
        while first_data_row < len(rows) - 1 and block.is_label_row(first_data_row):
            first_data_row += 1
        header_rows = range(header_number - 1, header_number)
        return Layout(list(rows[header_rows[0]]), header_rows, first_data_row, masks.is_value_column)

    first_row = _find_model_header(rows, model_columns)
    is_header = first_row is not None
    if first_row is None:
        first_row, is_header = _find_first_row(rows, masks)
        has_unnamed_model = all(re.fullmatch("column_[0-9]+", name) for name in model_columns or [""])
        # Without numeric columns, nothing distinguishes a header from the first row of such a model's input.
        is_header = is_header and not (has_unnamed_model and not masks.is_value_column.any())
    if not is_header:
        return Layout([], range(0), first_row, masks.is_value_column)
    return Layout(*HeaderBlock(rows, masks, first_row).merge_rows(), masks.is_value_column)


def _find_model_header(rows: Sequence[Row], model_columns: Collection[str]) -> int | None:
    names = set(map(normalize_name, model_columns))
    for index, row in enumerate(rows if names else ()):
        if 2 * len(names.intersection(map(normalize_name, row))) > len(names):
            return index
    return None


def _find_first_row(rows: Sequence[Row], masks: CellMasks) -> tuple[int, bool]:
    """Return the table's first row, and whether it is a header: the fullest text row above the numbers."""
    n_nonempty, n_values, n_texts = (mask.sum(axis=1) for mask in masks[:3])
    # Titles and footnotes may outnumber the records of a short table, so rows with values set the width.
    width_rows = n_values > 1 if (n_values > 1).sum() > 1 else n_nonempty > 0
    median_width = median_high(n_nonempty[width_rows].tolist() or [1])
    # pandas writes its index under an empty name. Count that cell, or the header would resemble a title.
    n_nonempty += (n_nonempty > 0) & ~masks.is_nonempty[:, 0] & masks.is_nonempty[:, 0].any()
    wide_rows = np.flatnonzero(n_nonempty > median_width / 2).tolist() or [0]
    value_rows = [
        row for row in wide_rows if n_values[row] > n_texts[row] and n_nonempty[row] >= median_width
    ]
    # A single numeric row may be a caption such as "Year, 2024", so prefer one with another close below.
    paired_rows = [row for row, next_row in pairwise(value_rows) if next_row - row <= 2]
    body_start = min(paired_rows or value_rows or [len(rows)])

    text_rows = [row for row in wide_rows if row < body_start and n_texts[row] >= max(n_values[row], 1)]
    # A line with more cells than any record, and than another candidate, is a logger's metadata.
    max_cells = max(map(len, rows[body_start:]), default=0)
    text_rows = [row for row in text_rows if len(rows[row]) <= max_cells + 1] or text_rows
    if text_rows:
        # Among equally full rows, take the first one after the last blank row.
        header_row = max(text_rows, key=lambda row: (n_nonempty[row], (n_nonempty[:row] == 0).sum(), -row))
        return header_row, True
    # A row of survey questions is sparse if most questions span several columns.
    question_rows = np.flatnonzero(n_texts[:body_start] > max(2, masks.is_value_column.sum() / 2))
    if len(question_rows):
        return int(question_rows[0]), True

    first_row = next((row for row in wide_rows[:10] if n_nonempty[row] >= median_width), wide_rows[0])
    if masks.is_value.any():
        is_header = _is_numeric_header(rows, first_row, masks)
    else:
        is_header = _is_text_table_header(rows, first_row)
    if is_header:
        return first_row, True
    if value_rows:
        return min(first_row, int(np.argmax(n_values > n_texts))), False
    return wide_rows[0], False


def _is_text_table_header(rows: Sequence[Row], candidate: int) -> bool:
    """In a table without numbers, accept row `candidate` if at most half its cells recur in their column."""
    if len(rows[candidate]) == 1:
        cell = rows[candidate][0]
        if len(cell.split()) > _MAX_NAME_WORDS and not cell.rstrip().endswith(("?", ":")):
            return False
    later_rows = rows[candidate + 1 :]
    recurs = [
        any(row[column : column + 1] == [cell] for row in later_rows)
        for column, cell in enumerate(rows[candidate])
    ]
    return sum(recurs) <= len(recurs) / 2


def _is_numeric_header(rows: Sequence[Row], candidate: int, masks: CellMasks) -> bool:
    """Return whether the numbers in row `candidate` are column names, such as years or 0, 1, 2."""
    later_rows = range(candidate + 1, len(rows))[:_MAX_COMPARED_ROWS]

    def get_values(row: int) -> list[str]:
        return list(compress(rows[row], masks.is_value[row]))

    def compute_steps(row: int) -> FloatArray:
        numbers = pl.Series(get_values(row), dtype=pl.String).cast(pl.Float64, strict=False)
        return np.diff(numbers.to_numpy()).round(9)

    def has_constant_positive_step(row: int) -> bool:
        steps = compute_steps(row)
        return len(set(steps)) == 1 and steps[0] > 0

    if has_only_years(get_values(candidate)) and not any(map(has_only_years, map(get_values, later_rows))):
        return True
    steps = compute_steps(candidate)
    if masks.is_text[candidate].any():
        # Accept "sample, 400, 410, 425", but not a data row with one invalid cell.
        return bool(masks.is_text[candidate, 0] and not (steps <= 0).any())
    if not has_constant_positive_step(candidate) or any(map(has_constant_positive_step, later_rows)):
        return False
    # A short progression can occur by chance, so it must be the column indices, above fractional data.
    has_fractions = any("." in cell for row in later_rows for cell in rows[row])
    is_column_index = has_fractions and rows[candidate][-1] == str(len(steps)) and steps[0] == 1
    return len(steps) > 3 or is_column_index


def map_raw_names(header: Row) -> dict[str, str]:
    """Return a mapping from each unique column name to its cell in `header`."""
    check_column_count(len(header))
    return dict(zip(make_column_names(header), header, strict=True))


def describe_header(rows: Sequence[Row], layout: Layout, header: Row) -> dict[str, str]:
    """Return notes on the rows skipped above the data, and on an absent or numeric header."""
    leading_rows = rows[: layout.first_data_row]
    skipped_rows = [row for index, row in enumerate(leading_rows) if index not in layout.header_rows]
    notes = describe_skipped_rows(skipped_rows, "above")
    if not layout.header_rows:
        remedy = f"{format_option('header')} selects one"
        notes["header"] = f"No row holds column names, so they are column_1, column_2, …; {remedy}."
    elif len(layout.header_rows) > 1:
        remedy = f"{format_option('header')} selects one"
        notes["header"] = f"The column names are joined from {len(layout.header_rows)} rows; {remedy}."
    elif all(re.fullmatch(r"[-0-9. ]*", name) for name in header):
        remedy = f"{format_option('header', 0)} reads it as data"
        notes["header"] = f"The first row of numbers is read as column names; {remedy}."
    return notes


def describe_skipped_rows(rows: Sequence[Row], position: str) -> dict[str, str]:
    """Return a note on the nonblank `rows` skipped at `position`, which is "above" or "below"."""
    lines = [line for row in rows if (line := " ".join(" ".join(row).split()))]
    if not lines:
        return {}
    count = pluralize(len(lines), "row")
    return {position: f"Left out {count} {position} the data, starting with {quote_text(lines[0])}."}


def describe_blank_rows(n_blank_rows: int) -> dict[str, str]:
    return {"blank_rows": f"Left out {pluralize(n_blank_rows, 'blank row')}."} if n_blank_rows else {}
