"""Inference of a numeric column's unit and suffixes, so that different quantities never become equal."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from covey._io.tables.values.affixes import Affixes, infer_suffix_meaning, parse_affixes
from covey._io.tables.values.numbers import parse_digits, split_cells
from covey._io.tables.values.schema import ColumnFormat
from covey._io.tables.values.units import Unit, get_conversion_factor, is_currency, is_known_unit, parse_unit
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, quote_text

NOT_DETECTED_TOKENS = ("ND", "N.D.", "N.D", "n.d.", "nd")
# Numbers without a unit share that of the other cells if their medians differ by at most this factor. It is
# the geometric midpoint between a fraction and a percentage.
_MAX_MEDIAN_RATIO = 10


class QuantityColumn(NamedTuple):
    """A column's format, and which of its cells have valid digits and affixes under it."""

    format: ColumnFormat
    is_parsed: pl.Series
    digits: pl.Series  # Of the parsed cells.
    has_integer_factors: bool
    remarks: list[str]  # Each completes "In COLUMN, ...".
    conflict: str | None  # Why the cells are not one quantity.


def resolve_affixes(template: str, column_format: ColumnFormat) -> Affixes | None:
    """Parse a template, with a factor that converts to the column's unit. Reject other units."""
    if column_format.is_nd_zero and template in NOT_DETECTED_TOKENS:
        return Affixes(0.0)
    affixes = parse_affixes(template, column_format.suffix_meaning)
    if affixes is None:
        return None
    target = column_format.units[0] if column_format.units else ""
    factor: float | None = None
    if not affixes.unit:
        factor = 100 if column_format.is_fraction and target == "%" else 1
    elif parse_unit(affixes.unit) in map(parse_unit, column_format.units):
        factor = get_conversion_factor(affixes.unit, target)
    elif column_format.is_fraction and not target and affixes.unit == "%":
        factor = 0.01
    return None if factor is None else affixes._replace(factor=affixes.factor * factor)


def check_units(name: str, failed_cells: pl.Series, expected: ColumnFormat) -> None:
    """Raise InputError if one of the cells that `expected` does not parse has another unit or currency."""
    for template in split_cells(failed_cells.str.strip_chars())["template"].unique(maintain_order=True):
        affixes = parse_affixes(template, expected.suffix_meaning)
        if affixes and affixes.unit and resolve_affixes(template, expected) is None:
            raise InputError(
                f"Column {quote_text(name)} was in {quote_text(expected.units[0])} when the model was "
                f"fitted, but has values in {quote_text(affixes.unit)}; convert them."
            )


def infer_quantity(text: pl.Series, expected: ColumnFormat) -> QuantityColumn:
    """Infer what `expected` leaves open, but for the decimal mark, from cells without null tokens."""
    cells = split_cells(text)
    counts = dict(cells["template"].value_counts().sort("count", "template", descending=True).iter_rows())
    meaning = expected.suffix_meaning or infer_suffix_meaning(counts)
    if meaning is None and "0-" in counts and _is_bottom_coded(cells):
        meaning = "limit"
    affixes = {template: parsed for template in counts if (parsed := parse_affixes(template, meaning))}
    unit_counts: Counter[str] = Counter()
    for template, parsed in affixes.items():
        unit_counts[parsed.unit] += counts[template]
    units = expected.units or _select_units(unit_counts)
    column_format = replace(expected, units=units, suffix_meaning=meaning)
    conflict = None
    if any(get_conversion_factor(unit, units[0]) is None for unit in units):
        conflict = f"it mixes {format_list(sorted(units))}"
    elif expected.is_fraction and not expected.units:
        column_format = replace(
            column_format, units=() if units == ("%",) else units, is_fraction=units in ((), ("%",))
        )
    elif units and unit_counts[""] and not is_currency(units[0]):
        ratio = _compare_bare_numbers(cells, affixes, units[0])
        if units[0] == "%":
            column_format = replace(column_format, is_fraction=ratio < 1 / _MAX_MEDIAN_RATIO)
        elif not expected.units and abs(math.log(ratio)) > math.log(_MAX_MEDIAN_RATIO):
            conflict = f"it mixes {units[0]} and numbers of another size without a unit"

    resolved = {
        template: parsed for template in counts if (parsed := resolve_affixes(template, column_format))
    }
    digits = cells["digits"].fill_null("0")
    is_parsed = cells["template"].is_in(list(resolved)) & _parse_either_mark(digits).is_not_null()
    return QuantityColumn(
        column_format,
        is_parsed | text.cast(pl.Float64, strict=False).is_not_null(),  # Infinity has no digits.
        digits.filter(is_parsed),
        all(parsed.factor % 1 == 0 and not parsed.limit for parsed in resolved.values()),
        _describe_conventions(column_format, resolved),
        conflict,
    )


def _is_bottom_coded(cells: pl.DataFrame) -> bool:
    """Return whether only the lowest number has a trailing minus, as the US Census marks "or less"."""
    numbers = _parse_either_mark(cells["digits"])
    marked = numbers.filter(cells["template"] == "0-")
    return len(marked) > 1 and marked.max() == numbers.min()


def _select_units(unit_counts: Counter[str]) -> tuple[str, ...]:
    """Return one spelling of each unit, most frequent first. A rare unknown suffix is an invalid cell."""
    spellings: dict[Unit, str] = {}
    for rank, (unit, _) in enumerate(unit_counts.most_common()):
        if unit and (rank == 0 or is_known_unit(unit)):
            spellings.setdefault(parse_unit(unit), unit)
    return tuple(spellings.values())


def _parse_either_mark(digits: pl.Series) -> pl.Series:
    numbers = parse_digits(digits, ".")
    return numbers.fill_null(parse_digits(digits, ",")) if numbers.has_nulls() else numbers


def _compare_bare_numbers(cells: pl.DataFrame, affixes: Mapping[str, Affixes], unit: str) -> float:
    """Return the median of the nonzero magnitudes without a unit over that of those in `unit`, or else 1."""
    medians = []
    for selected_unit in ("", unit):
        templates = [template for template, parsed in affixes.items() if parsed.unit == selected_unit]
        numbers = _parse_either_mark(cells.filter(pl.col("template").is_in(templates))["digits"])
        medians.append(numbers.filter((numbers > 0) & numbers.is_finite()).to_frame().median().item())
    return float(medians[0] / medians[1]) if all(medians) else 1.0


def _describe_conventions(column_format: ColumnFormat, affixes: Mapping[str, Affixes]) -> list[str]:
    remarks = []
    units = column_format.units
    if len(units) > 1:
        remarks.append(f"values in {format_list(units[1:])} are converted to {units[0]}")
    if column_format.is_fraction and any(parsed.unit == "%" for parsed in affixes.values()):
        remarks.append("numbers without % are fractions, so 0.5 equals 50%")
    if any(parsed.limit for parsed in affixes.values()):
        remarks.append("a limit counts as half a digit beyond it, so <0.5 is 0.45 and >200 is 200.5")
    if any(parsed.is_flagged for parsed in affixes.values()):
        remarks.append("the flags and footnote marks after numbers are dropped")
    if words := [quote_text(template) for template in affixes if "0" not in template and "-" not in template]:
        remarks.append(f"{format_list(words, conjunction='or')} counts as 0")
    if column_format.suffix_meaning == "ledger":
        remarks.append("debits (S or D) are negative")
    if any(
        template.lower().rstrip(".").endswith(("dr", "db")) and parsed.factor < 0
        for template, parsed in affixes.items()
    ):
        remarks.append("debits (Dr) are negative")
    if column_format.suffix_meaning == "credit":
        remarks.append("credits (Cr) are negative")
    return remarks


def is_code_list_column(text: pl.Series, has_point_elsewhere: bool) -> bool:
    """Return whether cells such as 2,5 list the choices of a survey question, and have no decimal comma.

    `text` holds the distinct cells. Choices are small integers that also occur alone.
    """
    if not text.str.contains(r"^[1-9]?[0-9](?:, ?[1-9]?[0-9])*$").all():
        return False
    lists = [[int(code) for code in cell.split(",")] for cell in text]
    single_codes = [codes[0] for codes in lists if len(codes) == 1]
    lists = [codes for codes in lists if len(codes) > 1]
    if any(len(codes) > 2 for codes in lists):
        return True
    if not (lists and single_codes) or any(first == second for first, second in lists):
        return False
    is_ascending = all(first < second for first, second in lists)
    is_bounded = max(map(max, lists)) <= max(single_codes)
    if has_point_elsewhere:
        return is_ascending or is_bounded
    # Half-star ratings such as 3,5 are ascending and bounded too, but always end in 5.
    return is_ascending and is_bounded and len({second for _, second in lists}) > 2
