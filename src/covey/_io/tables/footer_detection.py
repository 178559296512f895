"""Detection of the footnotes below a table. Totals are found by their arithmetic, in `totals`."""

import re
from collections.abc import Sequence

from covey._io.tables.cell_types import Row, classify_cells
from covey._utils.arrays import BoolArray

TAIL_ROWS = 100  # Bounds the cost of detection. A longer footer is found only in part.
# A caption such as "Source: census", a rule, or a marker such as *, 1), (a), [2] or a superscript.
_FOOTNOTE_PATTERN = re.compile(
    r"\w\s?(: |:$|：)|^([*©`†‡※¹²³⁴]|[#:] |[-_=]{3}|[(\[]\w{1,3}[)\]]\s*\w|[0-9a-z]{1,2}[)/] \w)"
)
# Fewer words may be a name. A line without separators is less likely to be a record.
_MIN_SENTENCE_WORDS = 5
_MIN_UNSEPARATED_SENTENCE_WORDS = 3


def count_footer_rows(tail: Sequence[Row], n_columns: int, is_value_column: BoolArray) -> int:
    """Count the trailing rows of `tail` that are blank or footnotes.

    The rows after the last value may be records with missing values. The footer starts at the first of them
    that follows a blank row, or is formatted as a footnote or a sentence when no record is.
    """
    cells = [[cell.strip() for cell in row if cell.strip()] for row in tail]
    has_value = classify_cells(tail, is_value_column).is_value
    max_sparse_cells = max(1, n_columns // 3)

    def may_be_footnote(index: int) -> bool:
        if not cells[index] or n_columns == 1:
            return not cells[index]
        is_ragged = len(tail[index]) != n_columns
        if is_ragged and _FOOTNOTE_PATTERN.search(cells[index][0]):
            return True  # The commas in its text split it into cells.
        if is_value_column.any():
            # A footnote's number or year may be in the first column, with its text in the second.
            has_marker = is_value_column[1:].any() and len(cells[index]) == 2 and " " in cells[index][1]
            return not has_value[index, 1 if has_marker else 0 :].any() and (
                len(cells[index]) <= max(2, max_sparse_cells)
                or is_ragged
                or _FOOTNOTE_PATTERN.search(cells[index][0]) is not None
            )
        return len(cells[index]) <= max_sparse_cells and bool(tail[index][0].strip())

    end = len(tail)
    while end > 1 and may_be_footnote(end - 1):
        end -= 1
    labels = [row[0] for row in cells[:end] if row] or [""]
    max_label_words = max(len(label.split()) for label in labels)
    has_marked_labels = 2 * sum(bool(_FOOTNOTE_PATTERN.search(label)) for label in labels) > len(labels)
    # In a table with blank rows between its records, a blank row does not mark the end.
    is_double_spaced = 3 * sum(not row for row in cells[:end]) > end
    for index in range(end, len(tail)):
        if not cells[index]:
            if not is_double_spaced or not any(cells[index:]):
                return len(tail) - index
            continue
        min_words = _MIN_SENTENCE_WORDS if len(tail[index]) == n_columns else _MIN_UNSEPARATED_SENTENCE_WORDS
        is_sentence = len(cells[index][0].split()) >= max(min_words, max_label_words + 2)
        if is_sentence or (_FOOTNOTE_PATTERN.search(cells[index][0]) and not has_marked_labels):
            return len(tail) - index
    return 0
