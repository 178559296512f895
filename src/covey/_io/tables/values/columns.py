"""Subsampling and stacking of text columns, which bound the cost of type inference.

Throughout `_io`, `alias("")` precedes Series operations, because polars reads a name such as * or ^a$ as a
column selector.
"""

from collections.abc import Callable, Sequence

import polars as pl

# Trades the cost of inference against the chance of missing a rare format.
_PROBE_SIZE = 2000


def take_probe(column: pl.Series, max_size: int = _PROBE_SIZE) -> pl.Series:
    """Return at most `max_size` evenly spaced cells."""
    return column.gather_every(len(column) // max_size + 1)


def map_distinct(text: pl.Series, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """Return `parse(text)`, but call it only with the distinct non-null cells."""
    distinct = text.drop_nulls().unique()
    values = parse(distinct)
    return text.replace_strict(distinct, values, default=None, return_dtype=values.dtype).cast(values.dtype)


def stack_columns(columns: Sequence[pl.Series]) -> pl.Series:
    """Concatenate columns, so that one polars call processes all of them."""
    return pl.concat([column.alias("") for column in columns], rechunk=True)
