"""Type inference for one text column: boolean, duration, number, date or text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import polars as pl

from covey._io.tables.options import DateOrder
from covey._io.tables.values.columns import take_probe
from covey._io.tables.values.dates import DATE_PATTERN, UTC_OFFSET_PATTERN, infer_date_order, parse_dates
from covey._io.tables.values.durations import has_duration_syntax, infer_duration_format, parse_durations
from covey._io.tables.values.null_tokens import drop_null_tokens
from covey._io.tables.values.numbers import is_zero_padded_column
from covey._io.tables.values.quantities import NOT_DETECTED_TOKENS, QuantityColumn, infer_quantity
from covey._io.tables.values.schema import ColumnFormat
from covey._utils.formatting import format_percent, quote_text
from covey._utils.parameters import format_option

# A column has a type if either fraction parses. The second admits one frequent token among many values.
_MIN_PARSED_CELL_FRACTION = 0.95
_MIN_PARSED_DISTINCT_FRACTION = 0.8
# This many distinct cells such as C5366 among integers are not typing errors, so all cells are identifiers.
_MIN_ALPHANUMERIC_CODES = 5
_QUANTITY_PATTERN = r"^[0-9][0-9.,]* \pL"


class Inference(NamedTuple):
    """A column's format. `reason` explains why a near match stays text."""

    format: ColumnFormat = ColumnFormat("text")
    reason: str | None = None
    remarks: Sequence[str] = ()  # Each completes "In COLUMN, ...".
    quantity: QuantityColumn | None = None


@dataclass
class TextColumn:
    """The non-null cells of a column, and what the options and the rest of the table say about it."""

    name: str
    cells: pl.Series
    null_tokens: Sequence[str]
    date_order: DateOrder | None
    expected: ColumnFormat | None  # From the schema of a training table.
    has_detection_limits: bool  # Whether any column has cells such as <0.5.

    def get_values(self) -> pl.Series:
        """Return all cells, stripped and without null tokens."""
        return drop_null_tokens(self.cells.str.strip_chars(), self.null_tokens)


def infer_type(column: TextColumn) -> Inference:
    """Infer a column's format, except for its decimal mark, which depends on the other columns."""
    if column.expected and column.expected.kind == "text":
        return Inference(column.expected)
    probe = drop_null_tokens(take_probe(column.cells).str.strip_chars(), column.null_tokens)
    if probe.is_empty():
        probe = take_probe(column.get_values())
    # Each of these returns None if the column does not resemble its type.
    inference = _infer_boolean(column, probe)
    may_be_numeric = probe.str.contains("[0-9]").any() and not is_zero_padded_column(probe)
    if inference is None and (may_be_numeric or (column.expected and column.expected.kind == "number")):
        inference = (
            _infer_duration(column, probe) or _infer_date(column, probe) or _infer_number(column, probe)
        )
    inference = inference or Inference()
    # Among two-letter codes, NA is Namibia or North America.
    if inference.format.kind == "text" and probe.str.contains("^[A-Z]{2}$").any():
        return inference._replace(format=ColumnFormat("text", is_na_category=True))
    return inference


def _has_type(column: TextColumn, probe: pl.Series, is_parsed: pl.Series) -> bool:
    if column.expected:  # A new file may have only a few rows.
        return 2 * is_parsed.sum() >= len(probe)
    min_parsed = _MIN_PARSED_CELL_FRACTION * len(probe)
    if is_parsed.sum() >= min_parsed:
        return True
    # A cell such as "2 seasons" among minutes is another quantity, and not a token for a missing value.
    failed = probe.filter(~is_parsed)
    n_quantities = failed.str.contains(_QUANTITY_PATTERN).sum()
    return bool(
        len(probe) - n_quantities >= min_parsed
        and probe.filter(is_parsed).n_unique() >= _MIN_PARSED_DISTINCT_FRACTION * probe.n_unique()
    )


def _infer_boolean(column: TextColumn, probe: pl.Series) -> Inference | None:
    literals = ["true", "false"]
    if probe.is_empty() or not probe.str.to_lowercase().is_in(literals).all():
        return None
    is_boolean = drop_null_tokens(column.get_values(), literals).is_empty()
    return Inference(ColumnFormat("boolean" if is_boolean else "text"))


def _infer_duration(column: TextColumn, probe: pl.Series) -> Inference | None:
    expected = column.expected
    if not (expected.kind == "duration" if expected else has_duration_syntax(probe)):
        return None
    if not _has_type(column, probe, parse_durations(probe, None).is_not_null()):
        return None
    duration_format = expected and expected.duration_format
    duration_format = duration_format or infer_duration_format(column.name, column.cells.str.strip_chars())
    remarks = []
    if duration_format:
        fields = "12 hours and 30 minutes" if duration_format == "h:m" else "12 minutes and 30 seconds"
        remarks.append(f"a time such as 12:30 is {fields}")
    return Inference(ColumnFormat("duration", duration_format=duration_format), remarks=remarks)


def _infer_date(column: TextColumn, probe: pl.Series) -> Inference | None:
    if probe.is_empty() or not _has_type(column, probe, probe.str.contains(DATE_PATTERN)):
        return None
    order = column.date_order
    if order is None:
        order, ambiguous_cell = infer_date_order(probe)
        if ambiguous_cell:
            order, ambiguous_cell = infer_date_order(column.cells.str.strip_chars())
        order = order or (column.expected.date_order if column.expected else None)
        if ambiguous_cell and order is None:
            remedy = f"set {format_option('dates')} to day-first or month-first"
            return Inference(reason=f"{quote_text(ambiguous_cell)} could be two dates; {remedy}")
    if not _has_type(column, probe, parse_dates(probe, order or "day-first").is_not_null()):
        return None
    remarks = (
        ["times with a zone are converted to UTC"] if probe.str.contains(UTC_OFFSET_PATTERN).any() else []
    )
    return Inference(ColumnFormat("date", date_order=order), remarks=remarks)


def _infer_number(column: TextColumn, probe: pl.Series) -> Inference | None:
    expected = column.expected if column.expected and column.expected.kind == "number" else ColumnFormat()
    if column.has_detection_limits and column.cells.str.strip_chars().is_in(NOT_DETECTED_TOKENS).any():
        expected = replace(expected, is_nd_zero=True)
    quantity = infer_quantity(probe, expected)
    codes = probe.filter(~quantity.is_parsed & probe.str.contains("^[A-Z]*-?[0-9]+[A-Z]*$"))
    if (
        not column.expected
        and codes.n_unique() >= _MIN_ALPHANUMERIC_CODES
        and not probe.str.contains("[.,]").any()
    ):
        return None
    if expected.units and probe.str.contains("^[^0-9]{0,4}[0-9]").any():
        pass  # The converter reports the cells that have another unit.
    elif quantity.conflict:
        is_numeric = _has_type(column, probe, probe.str.contains(r"^\S{0,4} ?[0-9][0-9.,'’ ]*[^0-9]{0,12}$"))
        return Inference(reason=quantity.conflict) if is_numeric else None
    elif not _has_type(column, probe, quantity.is_parsed):
        if quantity.is_parsed.sum() <= len(probe) / 2:
            return None
        percent = format_percent(quantity.is_parsed.to_numpy().mean())
        failed = probe.filter(~quantity.is_parsed)
        example = quote_text(failed[0])
        if re.search("[0-9]", failed[0]):
            return Inference(reason=f"only {percent} of its cells are numbers, and {example} is not")
        remedy = f"if {example} means missing, list it in {format_option('missing')}"
        return Inference(reason=f"only {percent} of its cells are numbers; {remedy}")
    if len(probe) < len(column.cells):  # One cell outside the probe may have another unit.
        quantity = infer_quantity(column.get_values(), expected)
    if quantity.conflict:
        return Inference(reason=quantity.conflict)
    return Inference(quantity.format, remarks=quantity.remarks, quantity=quantity)
