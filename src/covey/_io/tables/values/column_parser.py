"""Conversion of a text column to a known type."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import polars as pl

from covey._io.tables.values.dates import parse_dates
from covey._io.tables.values.durations import parse_durations
from covey._io.tables.values.null_tokens import is_null_token
from covey._io.tables.values.numbers import parse_numbers, scale_numbers
from covey._io.tables.values.ordinals import is_nonresponse, parse_ordinals
from covey._io.tables.values.quantities import resolve_affixes
from covey._io.tables.values.schema import ColumnFormat

# Excel's accounting format writes zero as a dash and three spaces, and other numbers with one space.
_ACCOUNTING_ZERO_PATTERN = "^ *-   $"


@dataclass(frozen=True)
class ColumnParser:
    """The target type and the text format of one column. Without a format, numbers have a decimal point."""

    dtype: type[pl.DataType]
    null_tokens: Sequence[str] = ()
    format: ColumnFormat | None = None
    # Cells that are missing although they parse, such as 3+ in the `missing` option.
    forced_null_tokens: Sequence[str] = ()

    def parse_cells(self, cells: pl.Series) -> tuple[pl.Series, pl.Series]:
        """Return the values, and the indices of the cells that neither parse nor are null tokens."""
        no_failures = pl.Series(dtype=pl.UInt32)
        if cells.dtype.is_numeric() and self.dtype.is_numeric():  # The reader has parsed this chunk.
            affixes = self.format and resolve_affixes("0", self.format)
            numbers = scale_numbers(cells, affixes.factor) if affixes and affixes.factor != 1 else cells
            return numbers.cast(self.dtype), no_failures
        cells = cells.cast(pl.String)
        text = cells.str.strip_chars()
        if self.dtype is pl.String:
            return _mask_tokens(text, self.null_tokens), no_failures
        if self.dtype.is_numeric() and (text == "-").any() and not cells.str.contains("[0-9]  $").any():
            text = text.set(cells.str.contains(_ACCOUNTING_ZERO_PATTERN).fill_null(False), "0")
        if self.forced_null_tokens:
            text = _mask_tokens(text, self.forced_null_tokens)
        values = self._parse_values(text)
        null_indices = (values.is_null() & text.is_not_null()).arg_true()
        failed_indices = null_indices.filter(~is_null_token(text.gather(null_indices), self.null_tokens))
        if self.format and self.format.kind == "ordinal":
            failed_cells = text.gather(failed_indices)
            nonresponses = list(filter(is_nonresponse, failed_cells.unique()))
            failed_indices = failed_indices.filter(~failed_cells.is_in(nonresponses))
        return values.cast(pl.Date) if self.dtype is pl.Date else values, failed_indices

    def _parse_values(self, text: pl.Series) -> pl.Series:
        column_format = self.format
        if column_format is None:
            return parse_numbers(text, ".").cast(self.dtype)
        if column_format.kind == "boolean":
            literals = {"true": True, "false": False}
            return text.str.to_lowercase().replace_strict(literals, default=None).cast(pl.Boolean)
        if column_format.kind == "date":
            return parse_dates(text, column_format.date_order or "day-first")
        if column_format.kind == "duration":
            return parse_durations(text, column_format.duration_format)
        if column_format.kind == "ordinal":
            return parse_ordinals(text, column_format.levels).cast(self.dtype)
        parse_template = partial(resolve_affixes, column_format=column_format)
        numbers = parse_numbers(text, column_format.decimal or ".", parse_template)
        if self.dtype is pl.Int64:  # Above 2**53, only the direct cast is exact.
            integers = text.cast(pl.Int64, strict=False)
            return integers.zip_with(integers.is_not_null(), numbers.cast(pl.Int64, strict=False))
        return numbers


def _mask_tokens(text: pl.Series, tokens: Sequence[str]) -> pl.Series:
    # Lowercasing is costly, so test only the cells that are short enough to be a token.
    max_token_bytes = max(len(token.encode()) for token in tokens)
    short_indices = (text.str.len_bytes() <= max_token_bytes).arg_true()
    null_indices = short_indices.filter(is_null_token(text.gather(short_indices), tokens))
    return text.scatter(null_indices, None) if len(null_indices) else text
