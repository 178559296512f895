"""Conversion of typed columns to floats, one-hot encoding and scaling."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from covey._algorithms.scaling.standardization import Standardization
from covey._backend.thread_pool import map_ranges
from covey._io.tables.values.column_parser import ColumnParser
from covey._io.tables.values.null_tokens import VALUE_NULL_TOKENS
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize, quote_text
from covey._utils.parameters import format_option

ColumnKind = Literal["number", "date", "category"]

_MICROSECONDS_PER_DAY = 86_400e6
# Larger values are placeholders, such as the maximum float, and their squares would overflow.
_MAX_MAGNITUDE = 1e150
_BLOCK_CELLS = 1 << 17  # 1 MB of float64, to stay in cache.
_MIN_STACK_BLOCK_ROWS = 1024  # Amortizes the slicing of each column in a wide table.


@dataclass(frozen=True)
class ColumnEncoder:
    """The fitted encoding of one column.

    A category is one-hot encoded over `levels`. A number or date x is scaled to
    (asinh(x / asinh_scale) - center) / scale, or to (x - center) / scale if `asinh_scale` is None.
    """

    name: str
    kind: ColumnKind = "number"
    asinh_scale: float | None = None
    center: float = 0.0
    scale: float = 1.0
    levels: Sequence[str] = ()
    n_imputed: int = 0
    # Whether enough fitted rows matched no level that such rows form a group, encoded as all zeros.
    has_other_levels: bool = False

    @property
    def width(self) -> int:
        """The number of encoded features."""
        return len(self.levels) or 1

    def describe_transform(self, is_scaled: bool) -> str:
        steps = []
        if self.kind == "category":
            steps.append(pluralize(len(self.levels), "level"))
        elif is_scaled:
            if self.asinh_scale:
                steps.append("log scale")
            if self.scale != 1:
                steps.append("standardized")
        description = ", ".join(steps) or "in its own units"
        if self.n_imputed:
            description += f"; {self.n_imputed:,} missing filled from similar rows"
        return description

    def extract_values(self, series: pl.Series) -> FloatArray:
        """Return numbers unchanged, dates as days since 1970, and levels as indices, with -1 if unseen."""
        if self.kind == "category":
            return self._get_level_indices(series.alias("").cast(pl.String))
        kind = get_dtype_kind(series.dtype)
        if self.kind == "number" and kind == "category":
            # In a small table, one invalid cell or leading zero makes schema inference keep a column as text.
            numbers, failed_indices = ColumnParser(pl.Float64, VALUE_NULL_TOKENS).parse_cells(
                series.alias("")
            )
            series = numbers if len(failed_indices) <= numbers.count() else series.gather(failed_indices)
            kind = get_dtype_kind(series.dtype)
        if kind != self.kind and series.count():
            cell = quote_text(str(series.drop_nulls()[0]))
            hint = f"; if the order is ambiguous, set {format_option('dates')}" if self.kind == "date" else ""
            raise InputError(
                f"Column {quote_text(self.name)} should hold {self.kind}s, but holds {cell}{hint}."
            )
        return as_numbers(series)

    def unscale_values(self, scaled: FloatArray) -> FloatArray:
        """Invert the scaling of a number or date."""
        values = scaled * self.scale + self.center
        return np.sinh(values) * self.asinh_scale if self.asinh_scale else values

    def _get_level_indices(self, text: pl.Series) -> FloatArray:
        indices = self._find_exact_levels(text)
        # Normalization is costly, so apply it only to the distinct cells without an exact match.
        unmatched = (indices.is_null() & text.is_not_null()).arg_true()
        if len(unmatched):
            cells = text.gather(unmatched)
            distinct = cells.unique()
            level_keys = self._make_match_keys(pl.Series(self.levels, dtype=pl.String))
            # Of two levels with one key, the first is the more frequent.
            key_indices = {key: index for index, key in reversed(list(enumerate(level_keys)))}
            matches = self._make_match_keys(distinct).replace_strict(
                key_indices, default=-1, return_dtype=pl.Float64
            )
            matches = self._find_exact_levels(normalize_levels(distinct)).fill_null(matches)
            indices.scatter(unmatched, cells.replace_strict(distinct, matches))
        return indices.to_numpy()

    def _find_exact_levels(self, text: pl.Series) -> pl.Series:
        return text.cast(pl.Enum(self.levels), strict=False).to_physical().cast(pl.Float64)

    def _make_match_keys(self, text: pl.Series) -> pl.Series:
        """Return text that is equal for cells that differ only in case and spacing."""
        compact = normalize_levels(text.str.replace_all(r"\s", ""))
        return compact.str.to_uppercase().str.to_lowercase()  # Also equates ß and SS.


def get_dtype_kind(dtype: pl.DataType) -> ColumnKind | None:
    """Return how a dtype is encoded, or None if it is unsupported."""
    if dtype.is_numeric() or dtype in (pl.Duration, pl.Boolean):
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "date"
    return "category" if dtype in (pl.String, pl.Categorical, pl.Enum, pl.Time) else None


def as_numbers(series: pl.Series) -> FloatArray:
    """Return float64 values, with times in days, and NaN for nulls and magnitudes above _MAX_MAGNITUDE."""
    dtype = series.dtype
    if dtype.is_temporal():
        microsecond_dtype = pl.Duration("us") if dtype == pl.Duration else pl.Datetime("us")
        microseconds = series.alias("").cast(microsecond_dtype).to_physical().cast(pl.Float64)
        return microseconds.to_numpy() / _MICROSECONDS_PER_DAY
    values = (series if dtype == pl.Float64 else series.cast(pl.Float64)).to_numpy()
    if len(values) and (np.fmax.reduce(values) > _MAX_MAGNITUDE or np.fmin.reduce(values) < -_MAX_MAGNITUDE):
        return np.where(np.abs(values) > _MAX_MAGNITUDE, np.nan, values)
    return values


def normalize_levels(series: pl.Series) -> pl.Series:
    """Return category values as NFC text in which 7, 7.0 and '007' are equal."""
    text = series.alias("").cast(pl.String).str.normalize("NFC")
    return text.str.replace(r"^0*([0-9]+?)(?:\.0)?$", "${1}")


def mask_sentinels(values: FloatArray, sentinels: Sequence[float]) -> FloatArray:
    return np.where(np.isin(values, sentinels), np.nan, values) if sentinels else values


def encode_one_hot(encoders: Sequence[ColumnEncoder], values: FloatArray) -> FloatArray:
    """Expand level indices to indicator columns. Without categories, return `values` itself.

    An unseen level gives all zeros, and a missing one all NaN.
    """
    is_category = [encoder.kind == "category" for encoder in encoders]
    if not any(is_category):
        return values
    widths = np.array([encoder.width for encoder in encoders])
    offsets = widths.cumsum() - widths
    X = np.zeros((len(values), widths.sum()))

    def encode_block(start: int, stop: int) -> None:
        block = values[start:stop]
        encoded = X[start:stop]
        is_level = (block >= 0) & is_category
        indices = offsets + np.where(is_level, block, 0).astype(int)
        np.put_along_axis(encoded, indices, np.where(is_category, is_level, block), axis=1)
        is_missing = np.isnan(block)
        if is_missing.any():
            encoded[is_missing.repeat(widths, axis=1)] = np.nan

    map_ranges(encode_block, len(X), _BLOCK_CELLS // X.shape[1] + 1)
    return X


def scale_features(encoders: Sequence[ColumnEncoder], X: FloatArray) -> FloatArray:
    """Apply asinh and standardization to the one-hot encoded `X` in place, and return it."""
    widths = [encoder.width for encoder in encoders]
    asinh_scales = np.repeat([encoder.asinh_scale or 0.0 for encoder in encoders], widths)
    asinh_columns = np.flatnonzero(asinh_scales)
    standardization = Standardization(
        center=np.repeat([encoder.center for encoder in encoders], widths),
        scale=np.repeat([encoder.scale for encoder in encoders], widths),
    )

    def scale_block(start: int, stop: int) -> None:
        block = X[start:stop]
        block[:, asinh_columns] = np.arcsinh(block[:, asinh_columns] / asinh_scales[asinh_columns])
        standardization.transform(block, out=block)

    map_ranges(scale_block, len(X), _BLOCK_CELLS // X.shape[1] + 1)
    return X


def to_matrix(columns: Sequence[FloatArray]) -> FloatArray:
    """Stack `columns` into a C-ordered matrix, transposing in cache-sized blocks."""
    X = np.empty((len(columns[0]), len(columns)))

    def stack_block(start: int, stop: int) -> None:
        X[start:stop] = np.array([column[start:stop] for column in columns]).T

    map_ranges(stack_block, len(X), max(_BLOCK_CELLS // len(columns), _MIN_STACK_BLOCK_ROWS))
    return X
