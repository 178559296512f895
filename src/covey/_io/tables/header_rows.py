"""Headers of several rows: group names above the column names, and labels, units or subheadings below."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from covey._io.tables.cell_types import CellMasks, Row
from covey._utils.arrays import BoolArray

_MAX_ADJACENT_ROWS = 4  # On each side of the column names.
# A record that has this many different words in place of numbers, and no number, is implausible.
_MIN_LABELS = 3
# A question, a sentence, or Qualtrics' JSON metadata.
_QUESTION_PATTERN = re.compile(r'[?？]|^\{"|(\S+\s+){4}\S')
_MAX_CATEGORY_FRACTION = 1 / 3  # Of distinct values among the cells of a categorical column.
_UNIT_PATTERN = re.compile(
    r"[(\[].*[)\]]|.*[%‰°µ²³$€£¥].*|[\w.]{1,5}/[\w.]{2,5}|\w{1,5}/[shmlLd]|[kmcnMG]?([gmlLsVAWJNt]|Wh|Pa|Hz)"
    r"|h|K|min|lbs?|ft|mph|rpm|ppm|bar|USD|EUR|GBP|CHF|JPY|(?i:years|months|days|hours|minutes|seconds|units?)"
)


def has_only_years(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(re.fullmatch(r"\s*(19|20)[0-9]{2}\s*", cell) for cell in cells)


class HeaderBlock:
    """Extends the row `header_row` of `rows` to the adjacent rows that belong to the header.

    The rules hold for new rows as for a training table, so none may match a record with invalid cells.
    """

    def __init__(self, rows: Sequence[Row], masks: CellMasks, header_row: int) -> None:
        self.rows = rows
        self.masks = masks
        self.header_row = header_row

    def merge_rows(self) -> tuple[list[str], range, int]:
        """Return the header cells, the rows that they are joined from, and the first data row."""
        start = self.header_row
        stop = start + 1
        cells = list(self.rows[start])
        while start > max(self.header_row - _MAX_ADJACENT_ROWS, 0) and self._is_ambiguous(cells, stop):
            if not self._is_group_row(start - 1):
                break
            start -= 1
            cells = _join_levels(self.rows[start:stop])
        first_data_row = stop
        for index in range(stop, min(stop + _MAX_ADJACENT_ROWS, len(self.rows) - 1)):
            is_ambiguous = index == stop and self._is_ambiguous(cells, index + 1)
            if is_ambiguous and self._is_subheading_row(index, cells):
                stop += 1
                cells = _join_levels(self.rows[start:stop])
            elif index == stop > self.header_row + 1 and self._is_index_name_row(index):
                cells[0] = self.rows[index][0]
            elif not (self.is_label_row(index) or self._is_units_row(index)):
                break
            first_data_row = index + 1
        return cells, range(start, stop), first_data_row

    def _list_unnamed_columns(self, cells: Row, body_start: int) -> list[int]:
        has_data = self.masks.is_nonempty[body_start:].any(axis=0)
        return [index for index in _list_indices(has_data) if index >= len(cells) or not cells[index].strip()]

    def _is_ambiguous(self, cells: Row, body_start: int) -> bool:
        """Return whether `cells` repeats a name, or lacks one for a column that has data."""
        names = [cell.strip() for cell in cells if cell.strip()]
        return len(set(names)) < len(names) or bool(self._list_unnamed_columns(cells, body_start))

    def _is_group_row(self, index: int) -> bool:
        """Return whether the row names groups of columns. A title or a caption has only its first cells."""
        columns = np.flatnonzero(self.masks.is_nonempty[index])
        if not len(columns):
            return False
        first_column = self.masks.is_nonempty[self.header_row :].any(axis=0).argmax()
        return bool(columns[-1] > first_column + (columns[0] == first_column))

    def _is_subheading_row(self, index: int, cells: Row) -> bool:
        """Return whether the row completes the ambiguous names `cells`, as a survey's answer options do."""
        unnamed_columns = self._list_unnamed_columns(cells, index + 1)
        is_value = self.masks.is_value
        values = self._get_cells(index, is_value)
        if has_only_years(values) and is_value[index, 1:].sum() == self.masks.is_value_column[1:].sum():
            later_values = self._get_cells(index + 1, is_value)
            return not has_only_years(later_values)
        spanned_columns = [column for column in unnamed_columns if column > 0]
        if spanned_columns and self.masks.is_nonempty[index, spanned_columns].all():
            # Subheadings may be numbers, but then the columns with names of their own are blank.
            is_required = is_value[index + 1 :].mean(axis=0) > 0.9
            lacks_values = (is_required & ~self.masks.is_nonempty[index]).sum() >= _MIN_LABELS
            has_labels = self.masks.is_text[index, spanned_columns].any() or self._list_unseen_cells(index)
            if lacks_values or (has_labels and not values):
                return True
        counts = Counter(cells)
        repeated_columns = [
            column
            for column in _list_indices(self.masks.is_value_column[: len(cells)])
            if counts[cells[column]] > 1
        ]
        return (
            len(repeated_columns) > 1
            and not values
            and self.masks.is_text[index, repeated_columns].all().item()
        )

    def _is_index_name_row(self, index: int) -> bool:
        """Return whether the row is the line on which pandas writes the index name, below several levels."""
        is_nonempty = self.masks.is_nonempty[index]
        return bool(is_nonempty[0] and is_nonempty.sum() == 1 and not self.masks.is_value[index, 0])

    def is_label_row(self, index: int) -> bool:
        """Return whether the row has labels where the rows below have numbers or categories."""
        masks = self.masks
        if masks.is_value[index].any():
            return False
        texts = self._get_cells(index, masks.is_text)
        # A few answers in words are too few to tell categories from labels, but they are not questions.
        has_only_questions = _count_questions(self.rows[index]) >= _MIN_LABELS and not any(
            map(_count_questions, self.rows[index + 1 :])
        )
        if len(set(texts)) >= _MIN_LABELS or has_only_questions:
            return True
        labels = texts + self._list_unseen_cells(index)
        n_value_columns = masks.is_value_column.sum()
        has_only_labels = len(texts) == n_value_columns > 1
        if (has_only_labels or len(labels) >= _MIN_LABELS) and any(map(_QUESTION_PATTERN.search, labels)):
            return True
        if masks.is_nonempty[index, 0] or masks.is_nonempty[index + 1 :, 0].mean() <= 0.5:
            return False
        # Unlike a record, the row has no name or number in the first column.
        has_subheading = "Open-Ended Response" in self.rows[index]  # SurveyMonkey's, above free text.
        return bool(has_only_labels or has_subheading or (labels and n_value_columns >= _MIN_LABELS))

    def _is_units_row(self, index: int) -> bool:
        """Return whether the row is a horizontal rule, or has units and no value in the numeric columns."""
        if re.fullmatch(r"[-=: ]*[-=]{3}[-=: ]*", "".join(self.rows[index])):
            return True
        units = list(filter(_UNIT_PATTERN.fullmatch, self._get_cells(index, self.masks.is_text)))
        # One letter may be a size or a flag in a record.
        is_certain = (
            len("".join(units)) > 1 or not self.masks.is_nonempty[index, 0] or not "".join(units).isalpha()
        )
        return bool(units) and is_certain and not self.masks.is_value[index].any()

    def _list_unseen_cells(self, index: int) -> list[str]:
        """Return the row's cells in categorical columns, or none if any of them occurs in a later row."""
        cells = []
        for column in _list_indices(self.masks.is_nonempty[index] & ~self.masks.is_value_column):
            later_rows = self.rows[index + 1 :]
            counts = Counter(
                row[column] for row in compress(later_rows, self.masks.is_nonempty[index + 1 :, column])
            )
            cell = self.rows[index][column]
            if counts and len(counts) <= _MAX_CATEGORY_FRACTION * counts.total():
                if cell not in counts:
                    cells.append(cell)
                elif len(counts) > 1:  # A checkbox column has one value, which is also its subheading.
                    return []
        return cells

    def _get_cells(self, index: int, mask: BoolArray) -> list[str]:
        return [cell.strip() for cell in compress(self.rows[index], mask[index])]


def _count_questions(row: Row) -> int:
    """Count the distinct cells in which a question mark follows a word. Alone, it denotes a missing value."""
    return sum(bool(re.search(r"\w\s?[?？]", cell)) for cell in set(row))


def _list_indices(mask: Any) -> list[int]:
    return np.flatnonzero(mask).tolist()


def _join_levels(levels: Sequence[Row]) -> list[str]:
    """Join each column's cells with spaces. A blank cell above a nonblank one repeats the previous."""
    current = [""] * len(levels)
    names = []
    for column in range(max(map(len, levels))):
        cells = [level[column].strip() if column < len(level) else "" for level in levels]
        first_level = next((level for level, cell in enumerate(cells) if cell), 0)
        current[first_level:] = cells[first_level:]
        names.append(" ".join(dict.fromkeys(filter(None, current))))
    return names
