"""Number parsing. A plain number is a float literal; a formatted one is like 1,234.5, $12, <0.5 or (7)."""

from collections.abc import Callable, Sequence

import polars as pl

from covey._io.tables.options import DecimalMark
from covey._io.tables.values.affixes import Affixes, parse_affixes
from covey._io.tables.values.units import is_currency

ZERO_PADDED_PATTERN = "^0[0-9]{2,}$"
# A leading mark belongs to the number in $.50, but not in Rs.50.
_DIGITS_PATTERN = r"(?:(?-u:\B)[.,])?[0-9](?:[0-9.,'’\s]*[0-9])?(?:[eE][-+]?[0-9]+)?"
_MAX_TEMPLATE_BYTES = 48  # Longer cells are prose, and are rejected without a call into Python.
_FULL_WIDTH_CHARACTERS = list("０１２３４５６７８９．，－％＜＞＄￥")
_ASCII_CHARACTERS = list("0123456789.,-%<>$¥")
_SIGNIFICANT_DIGITS = 15  # Rounding a product to these makes 0.58 * 100 equal 58.


def _parse_unambiguous_affixes(template: str) -> Affixes | None:
    """Accept the affixes that mark a number in any column. 5K and 10 km may be names or categories."""
    affixes = parse_affixes(template, "flag")
    return affixes if affixes and (affixes.unit in ("", "%") or is_currency(affixes.unit)) else None


def parse_numbers(
    text: pl.Series,
    decimal: DecimalMark,
    parse_template: Callable[[str], Affixes | None] = _parse_unambiguous_affixes,
) -> pl.Series:
    """Parse plain and formatted numbers as Float64.

    A cell becomes null if it is invalid under `decimal`, or if `parse_template` rejects its template.
    """
    numbers = parse_plain_numbers(text, decimal)
    plain_affixes = parse_template("0")
    if plain_affixes and plain_affixes.factor != 1:
        numbers = scale_numbers(numbers, plain_affixes.factor)
    unparsed_indices = (numbers.is_null() & text.is_not_null()).arg_true()
    if len(unparsed_indices):
        parsed = _parse_formatted_numbers(text.gather(unparsed_indices), decimal, parse_template)
        numbers.scatter(unparsed_indices, parsed)
    return numbers


def parse_plain_numbers(text: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Parse float literals as Float64. Other cells become null."""
    cell = pl.col("cell")
    if decimal == ",":
        has_point = cell.str.contains(".", literal=True)
        cell = pl.when(~has_point).then(cell.str.replace(",", ".", literal=True))
    return text.to_frame("cell").select(cell.cast(pl.Float64, strict=False)).to_series()


def split_cells(text: pl.Series) -> pl.DataFrame:
    """Return the `digits` of each cell, and its `template`, in which they are replaced by 0."""
    cell = pl.col("cell").str.replace_many(_FULL_WIDTH_CHARACTERS, _ASCII_CHARACTERS)
    template = pl.col("cell").str.replace(_DIGITS_PATTERN, "0")
    parts = (
        text.to_frame("cell")
        .select(cell)
        .select(digits=pl.col("cell").str.extract(_DIGITS_PATTERN, 0), template=template)
    )
    is_short = pl.col("template").str.len_bytes() <= _MAX_TEMPLATE_BYTES
    return parts.with_columns(template=pl.when(is_short).then("template").otherwise(pl.lit("")))


def parse_digits(digits: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Parse unsigned numbers with optional digit groups. Invalid groups give null."""
    numbers = parse_plain_numbers(digits, decimal)
    if numbers.count() == digits.count():
        return numbers
    group_separator = r"[,'’\s]" if decimal == "." else r"[.'’\s]"
    thousands_grouping = rf"[1-9][0-9]{{0,2}}(?:{group_separator}[0-9]{{3}})+"
    indian_grouping = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
    valid_pattern = rf"^(?:[0-9]*|{thousands_grouping}|{indian_grouping})(?:[{decimal}][0-9]*)?(?:[eE].*)?$"
    cell = pl.col("cell")
    literal = cell.str.replace_all(group_separator, "").str.replace(",", ".", literal=True)
    number = pl.when(cell.str.contains(valid_pattern)).then(literal.cast(pl.Float64, strict=False))
    return digits.to_frame("cell").select(number).to_series()


def scale_numbers(numbers: pl.Series, factor: float | pl.Series) -> pl.Series:
    return (numbers.cast(pl.Float64) * factor).round_sig_figs(_SIGNIFICANT_DIGITS)


def _parse_formatted_numbers(
    text: pl.Series, decimal: DecimalMark, parse_template: Callable[[str], Affixes | None]
) -> pl.Series:
    digits, templates = split_cells(text).get_columns()
    affixes = {template: parsed for template in templates.unique() if (parsed := parse_template(template))}
    if not affixes:
        return pl.repeat(None, len(text), dtype=pl.Float64, eager=True)

    def map_templates(values: Sequence[float]) -> pl.Series:
        new_values = pl.Series(values, dtype=pl.Float64)
        return templates.replace_strict(list(affixes), new_values, default=None, return_dtype=pl.Float64)

    digits = digits.fill_null("0")
    factors = map_templates([parsed.factor for parsed in affixes.values()])
    numbers = parse_digits(digits, decimal)
    has_limits = any(parsed.limit for parsed in affixes.values())
    if has_limits:
        # Half of the last digit puts <0.5 below a measured 0.5, without assuming a distribution.
        limits = map_templates([parsed.limit for parsed in affixes.values()])
        numbers += limits * factors.sign() * _get_last_digit_value(digits, decimal) / 2
    if has_limits or any(abs(parsed.factor) not in (0, 1) for parsed in affixes.values()):
        return scale_numbers(numbers, factors)
    return numbers * factors


def _get_last_digit_value(digits: pl.Series, decimal: DecimalMark) -> pl.Series:
    """Return 0.01 for 3.14, and 1e-16 for 2e-16."""
    n_decimals = digits.str.extract(f"[{decimal}]([0-9]+)").str.len_bytes().cast(pl.Float64).fill_null(0)
    exponents = digits.str.extract("[eE](.+)").cast(pl.Float64).fill_null(0)
    return 10.0 ** (exponents - n_decimals)


def is_number(text: pl.Series) -> pl.Series:
    """Return a mask of the cells that are numbers under either decimal mark."""
    has_point = parse_numbers(text, ".").is_not_null()
    return has_point | parse_numbers(text.set(has_point, None), ",").is_not_null()


def is_zero_padded_column(text: pl.Series) -> bool:
    """Return whether all cells are digits and some are zero-padded, like 007. Such cells are identifiers."""
    has_padding = text.str.contains(ZERO_PADDED_PATTERN).any()
    return bool(has_padding and text.drop_nulls().str.contains("^[0-9]+$").all())


def parse_sentinels(tokens: Sequence[str] | None) -> list[float]:
    """Return the finite numbers among the tokens of the `missing` option."""
    if not tokens:
        return []
    text = pl.Series(tokens, dtype=pl.String)
    # A token such as 3+ or <5 denotes that text, and not the number in it.
    numbers = parse_numbers(
        text.filter(text.str.contains("^[-+−]?[0-9.][-+0-9.eE]*[0-9.]$|^[-+−]?[0-9]$")), "."
    )
    return numbers.filter(numbers.is_finite()).to_list()
