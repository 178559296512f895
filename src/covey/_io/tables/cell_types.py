"""Classification of the cells in a table's first or last rows, from which its header and footer are found."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from covey._io.tables.values.dates import DATE_PATTERN
from covey._io.tables.values.null_tokens import is_null_token
from covey._io.tables.values.numbers import is_number
from covey._utils.arrays import BoolArray

Row = Sequence[str]

MAX_PROBE_COLUMNS = 64  # Bounds the cost for a wide table.
# A duration, or a number with a limit sign, a flag or a unit: 1:30:25, <0.5, 51.9 p, 12 kg.
_ANNOTATED_NUMBER_PATTERN = r"^[<>≤≥]?\s?[-+]?[0-9][0-9.,:]*(\s[\p{L}°/]{1,4})?$"
# The unit "thousands", as in (000) or £000.
_THOUSANDS_LABEL_PATTERN = r"^[($£€]{1,2}000\)?$"


class CellMasks(NamedTuple):
    """Masks of shape (n_rows, n_columns). `is_value` and `is_text` are False outside `is_value_column`."""

    is_nonempty: BoolArray
    is_value: BoolArray  # A number or a date.
    is_text: BoolArray  # Neither a value nor a null token.
    is_value_column: BoolArray  # Of shape (n_columns,).


def classify_cells(rows: Sequence[Row], is_value_column: BoolArray | None = None) -> CellMasks:
    """Classify the first columns of `rows`. By default, the value columns are inferred from `rows` too."""
    if is_value_column is None:
        width = min(max(map(len, rows), default=1), MAX_PROBE_COLUMNS) or 1
    else:
        width = len(is_value_column)
    padding = [""] * width
    text = pl.Series([cell for row in rows for cell in [*row[:width], *padding][:width]], dtype=pl.String)
    text = text.str.strip_chars()
    is_nonempty = (text != "").to_numpy().reshape(-1, width)
    matches_pattern = text.str.contains(DATE_PATTERN) | text.str.contains(_ANNOTATED_NUMBER_PATTERN)
    is_thousands_label = text.str.contains(_THOUSANDS_LABEL_PATTERN)
    is_parsed = ((is_number(text) | matches_pattern) & ~is_thousands_label).to_numpy().reshape(-1, width)
    is_null = is_null_token(text).to_numpy().reshape(-1, width)
    is_value = is_parsed & ~is_null
    is_text = ~is_parsed & ~is_null
    if is_value_column is None:
        # Classify columns by the lower half of the rows, which is least likely to contain titles. The
        # footnotes of a short table are there too, so the text after the last two values is not counted.
        nonempty_rows = np.flatnonzero(is_nonempty.any(axis=1))
        last_row = max(np.flatnonzero(is_value.sum(axis=1) > 1), default=len(rows))
        nonempty_rows = nonempty_rows[nonempty_rows <= last_row]
        lower_rows = nonempty_rows[len(nonempty_rows) // 2 :]
        is_value_column = is_value[lower_rows].sum(axis=0) > is_text[lower_rows].sum(axis=0)
        if len(lower_rows) == 2:  # A single record may follow a row of units.
            is_value_column |= is_value[lower_rows[-1]]
    return CellMasks(is_nonempty, is_value & is_value_column, is_text & is_value_column, is_value_column)
