"""Reads and validates the target of a feature search."""

import math
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from covey._io.tables.reader import open_table
from covey._io.tables.table import Table
from covey._io.tables.values.numbers import parse_sentinels
from covey._preprocessing.column_selection import resolve_columns
from covey._preprocessing.column_types import profile_columns
from covey._preprocessing.encoding import as_numbers, get_dtype_kind, mask_sentinels
from covey._utils.arrays import Array, BoolArray, IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize, quote_text
from covey._utils.parameters import check_number, format_option

MIN_ROWS = 10


class TargetValues(NamedTuple):
    values: Array  # Without the missing values.
    is_present: BoolArray  # For each row, whether it has a value.
    notes: list[str]


class TargetColumn(NamedTuple):
    """The target as it was read, and with the words of an ordinal scale in place of their numbers."""

    series: pl.Series
    labeled: pl.Series


def get_target_column(target: Any, table: Table, frame: pl.DataFrame, rows: IntArray) -> TargetColumn:
    """Return the target for `frame`, which holds these `rows` of `table`, from a name, an index or values."""
    if target is None:
        raise InputError("The target is missing; give a column's name, or one value for each row.")
    if isinstance(target, str | int | np.integer):
        names = resolve_columns(target if isinstance(target, str) else int(target), table.columns)
        if len(names) != 1:
            raise InputError(f"{format_option('target', target)} matches {len(names)} columns; name one.")
        series = frame.get_column(names[0])
        return TargetColumn(series, table.schema.restore_labels(series))
    target_table = open_table(target)
    values = target_table.read_all()
    if values.shape != (table.n_rows, 1):
        raise InputError(
            f"The target has shape {values.shape}; give one value for each of {table.n_rows:,} rows."
        )
    name = getattr(target, "name", None)
    name = name if name and isinstance(name, str) else "target"
    series = values.to_series().gather(rows)
    return TargetColumn(series.alias(name), target_table.schema.restore_labels(series).alias(name))


def read_target_values(series: pl.Series, table: Table, threshold: float | None) -> TargetValues:
    """Drop the missing values of a target, and binarize it if there is a `threshold`."""
    name = quote_text(series.name)
    kind = get_dtype_kind(series.dtype)
    notes = []
    if series.null_count() == len(series):
        raise InputError(f"The target {name} is empty.")
    if kind == "number":
        sentinels = None if table.missing_tokens is None else parse_sentinels(table.missing_tokens)
        (profile,) = profile_columns(series.to_frame(), sentinels)
        numbers = as_numbers(series)
        is_present = ~np.isnan(mask_sentinels(numbers, profile.sentinels))
        values = numbers[is_present] if series.dtype == pl.Duration else series.filter(is_present).to_numpy()
        for sentinel in profile.sentinels:
            option = format_option("missing", "none")
            notes.append(f"{sentinel:.15g} in the target counts as missing; {option} keeps it.")
    elif kind == "category" and threshold is None:
        is_present = series.is_not_null().to_numpy()
        values = series.drop_nulls().cast(pl.String).to_numpy()
    else:
        expected = "numbers or classes" if threshold is None else "numbers to compare with a threshold"
        raise InputError(f"The target {name} holds {series.dtype.base_type()} values, not {expected}.")
    if len(values) < MIN_ROWS:
        raise InputError(
            f"Only {pluralize(len(values), 'row')} with a target; at least {MIN_ROWS} are needed."
        )
    if len(values) < len(series):
        notes.append(f"Left out {pluralize(len(series) - len(values), 'row')} without a target.")
    if threshold is None:
        return TargetValues(values, is_present, notes)
    check_number("threshold", threshold, -math.inf)
    if not values.min() < threshold <= values.max():
        raise InputError(
            f"The target {name} ranges from {values.min():.6g} to {values.max():.6g}, "
            f"so {format_option('threshold', threshold)} does not split it."
        )
    return TargetValues(values >= threshold, is_present, notes)
