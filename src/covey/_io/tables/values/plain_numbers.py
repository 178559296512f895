"""Fast path for columns of plain numbers: they are parsed during reading and skip schema inference.

The columns are stacked into one Series, so that many short columns cost no more than one long column.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np
import polars as pl

from covey._io.tables.options import DecimalMark
from covey._io.tables.values.columns import stack_columns
from covey._io.tables.values.null_tokens import is_null_token
from covey._io.tables.values.numbers import ZERO_PADDED_PATTERN, parse_plain_numbers
from covey._utils.arrays import BoolArray

_PROBE_ROWS = 1000  # Text columns are rejected on these rows, before any column is parsed in full.
_INEXACT_INTEGER_PATTERN = "^[0-9]{16,}$"  # Float64 may round an integer of this length.


def parse_plain_columns(
    cells: pl.DataFrame, decimal: DecimalMark | None, lossless: bool = False
) -> pl.DataFrame:
    """Parse the text columns that contain only plain numbers and null tokens. Other columns are unchanged.

    If `decimal` is None, only integer columns are parsed. If `lossless`, a column also stays text when
    parsing would discard a null token or round an integer.
    """
    columns = [column for column in cells.get_columns() if column.dtype == pl.String]
    if not (columns and cells.height):
        return cells
    probe = stack_columns([column.slice(0, _PROBE_ROWS) for column in columns])
    is_number = parse_plain_numbers(probe, decimal or ".").is_not_null()
    is_integer = _parse_integers(probe).is_not_null()
    text_indices = (~is_number).arg_true().filter(~is_null_token(probe.filter(~is_number)))

    mark_columns = partial(_mark_columns, n_cells=len(probe), n_columns=len(columns))
    has_text = mark_columns(text_indices)
    has_fractions = mark_columns((is_number & ~is_integer).arg_true())
    has_padding = mark_columns(probe.str.contains(ZERO_PADDED_PATTERN).arg_true())
    is_candidate = ~has_text & (has_fractions | ~has_padding)  # Integers such as 007 are identifiers.

    integer_columns = list(compress(columns, is_candidate & ~has_fractions))
    parsed = _parse_stacked(integer_columns, _parse_integers, lossless)
    if decimal:
        float_columns = [column for column in compress(columns, is_candidate) if column.name not in parsed]
        parsed |= _parse_stacked(float_columns, partial(parse_plain_numbers, decimal=decimal), lossless)
    return pl.DataFrame({column.name: parsed.get(column.name, column) for column in cells.get_columns()})


def _parse_stacked(
    columns: Sequence[pl.Series], parse: Callable[[pl.Series], pl.Series], lossless: bool
) -> dict[str, pl.Series]:
    """Apply `parse`, and return by name the columns with at least one number and no parse failure."""
    if not columns:
        return {}
    text = stack_columns(columns)
    numbers = parse(text).rechunk()
    failed_indices = (numbers.is_null() & text.is_not_null()).arg_true()
    if not lossless:
        failed_indices = failed_indices.filter(~is_null_token(text.gather(failed_indices)))
    elif numbers.dtype.is_float():
        failed_indices = pl.concat([failed_indices, text.str.contains(_INEXACT_INTEGER_PATTERN).arg_true()])
    has_failure = _mark_columns(failed_indices, len(text), len(columns))
    n_rows = len(columns[0])
    parsed = {
        columns[index].name: numbers.slice(index * n_rows, n_rows)
        for index in np.flatnonzero(~has_failure).tolist()
    }
    return {name: column for name, column in parsed.items() if column.null_count() < n_rows}


def _parse_integers(text: pl.Series) -> pl.Series:
    return text.cast(pl.Int64, strict=False)


def _mark_columns(cell_indices: pl.Series, n_cells: int, n_columns: int) -> BoolArray:
    """Return a mask of the columns that contain any of `cell_indices`, which index the stacked cells."""
    column_indices = cell_indices.to_numpy() // (n_cells // n_columns)
    return np.bincount(column_indices, minlength=n_columns) > 0
