"""Schema inference for a table: each column's format and parser, with the evidence of the other columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from covey._backend.thread_pool import map_tasks
from covey._io.tables.options import DecimalMark, ReadOptions
from covey._io.tables.values.column_parser import ColumnParser
from covey._io.tables.values.columns import take_probe
from covey._io.tables.values.dates import TIME_OF_DAY_PATTERN
from covey._io.tables.values.decimal_marks import DecimalPrior, infer_column_marks
from covey._io.tables.values.notes import ColumnNote
from covey._io.tables.values.null_tokens import TEXT_NULL_TOKENS, VALUE_NULL_TOKENS
from covey._io.tables.values.ordinals import describe_levels, infer_ordinals, is_nonresponse
from covey._io.tables.values.quantities import is_code_list_column
from covey._io.tables.values.schema import ColumnFormat, TableSchema
from covey._io.tables.values.type_inference import Inference, TextColumn, infer_type
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, quote_text

# An exponent, 19 or more digits, or infinity: the value may not fit Int64.
_NON_INT64_PATTERN = r"[0-9][eE][-+0-9]|(?:[0-9][^0-9]?){19}|(?i:inf)"
_HEAD_SIZE = 100
_MAX_CODE_LISTS = 5000  # Bounds the time to test a column for lists of choices.


class InferredSchema(NamedTuple):
    """The formats of the scalar columns, and a parser for each one whose stored values need one."""

    schema: TableSchema
    parsers: dict[str, ColumnParser]
    notes: list[ColumnNote]


def infer_schema(
    frame: pl.DataFrame,
    options: ReadOptions,
    expected: Mapping[str, ColumnFormat],
    table_mark: DecimalMark,
    prior: DecimalPrior,
    is_complete: bool,
) -> InferredSchema:
    """Infer the format of each column of `frame`. Those in `expected` keep their type and conventions.

    `table_mark` is the decimal mark with which the reader parsed the float columns. If `is_complete` is
    False, `frame` is a sample: other rows may have fractions or times, so Float64 and Datetime are chosen.
    """
    user_tokens = [token.lower() for token in options.missing_tokens or ()]
    cells = {
        column.name: column.alias("").drop_nulls()
        for column in frame.get_columns()
        if column.dtype in (pl.String, pl.Categorical, pl.Enum)
    }
    reader_mark = table_mark if any(dtype.is_float() for dtype in frame.dtypes) else None
    inferences = _infer_types(cells, options, expected, [*VALUE_NULL_TOKENS, *user_tokens], reader_mark)
    digits = {name: inference.quantity.digits for name, inference in inferences.items() if inference.quantity}
    notes: list[ColumnNote] = []
    if options.decimal:
        marks = dict.fromkeys(digits, options.decimal)
    else:
        schema_marks = {name: value.decimal for name, value in expected.items() if value.decimal}
        marks, notes = infer_column_marks(digits, reader_mark, prior, schema_marks)

    formats = {}
    parsers = {}
    for column in frame.get_columns():
        name = column.name
        if inference := inferences.get(name):
            formats[name] = replace(inference.format, decimal=marks.get(name))
            dtype = _select_dtype(inference._replace(format=formats[name]), cells[name], is_complete)
            parsers[name] = _make_parser(dtype, formats[name], user_tokens)
            notes += _describe_inference(name, inference, cells[name])
        elif column_format := _get_stored_format(column, options.decimal or reader_mark):
            formats[name] = column_format
            if name in expected:
                _check_kind(column, column_format, expected[name])
                if expected[name].is_fraction and expected[name].units and column.dtype.is_numeric():
                    parsers[name] = ColumnParser(pl.Float64, format=expected[name])
        is_float = parsers[name].dtype is pl.Float64 if name in parsers else column.dtype.is_float()
        if is_float and options.decimal is None and formats[name].decimal == ",":
            notes.append(ColumnNote(name, "The comma is read as the decimal mark in "))
    return InferredSchema(TableSchema(formats, options.missing_tokens), parsers, notes)


def _infer_types(
    cells: Mapping[str, pl.Series],
    options: ReadOptions,
    expected: Mapping[str, ColumnFormat],
    null_tokens: Sequence[str],
    reader_mark: DecimalMark | None,
) -> dict[str, Inference]:
    """Infer the type of each text column, and of the Categorical and Enum columns that are ordinal."""
    ordinals = infer_ordinals(cells, options, expected, null_tokens)
    texts = {name: text for name, text in cells.items() if text.dtype == pl.String and name not in ordinals}
    probes = [take_probe(text) for text in texts.values()]
    has_limits = any(probe.str.contains(r"^\s*<\s*[0-9.]").any() for probe in probes)
    has_point = reader_mark == "." or any(
        probe.str.contains(r"^\D{0,4}\d+\.\d\d?\D*$").any() for probe in probes
    )

    def infer_column(name: str) -> Inference:
        column = TextColumn(name, texts[name], null_tokens, options.dates, expected.get(name), has_limits)
        if not (options.decimal or column.expected) and _has_code_lists(column, has_point):
            return Inference(reason="its commas separate choices")
        return infer_type(column)

    inferences = dict(zip(texts, map_tasks(infer_column, list(texts)), strict=True))
    return inferences | {name: Inference(column_format) for name, column_format in ordinals.items()}


def _has_code_lists(column: TextColumn, has_point_elsewhere: bool) -> bool:
    if not take_probe(column.cells).str.contains("^[0-9]{1,2}(?:, ?[0-9]{1,2})+$").any():
        return False
    distinct = column.get_values().unique()
    return len(distinct) <= _MAX_CODE_LISTS and is_code_list_column(distinct, has_point_elsewhere)


def _select_dtype(inference: Inference, cells: pl.Series, is_complete: bool) -> type[pl.DataType]:
    column_format = inference.format
    if quantity := inference.quantity:
        float_pattern = rf"[{column_format.decimal}][0-9]|{_NON_INT64_PATTERN}"
        # The probe rejects most float columns without a full scan.
        has_floats = any(text.str.contains(float_pattern).any() for text in (take_probe(cells), cells))
        return pl.Int64 if is_complete and quantity.has_integer_factors and not has_floats else pl.Float64
    if column_format.kind == "ordinal":
        return pl.Float64 if any(number % 1 for number in column_format.levels.values()) else pl.Int64
    if column_format.kind == "date":
        return pl.Date if is_complete and not cells.str.contains(TIME_OF_DAY_PATTERN).any() else pl.Datetime
    dtypes: dict[str, type[pl.DataType]] = {"boolean": pl.Boolean, "duration": pl.Duration}
    return dtypes.get(column_format.kind, pl.String)


def _make_parser(
    dtype: type[pl.DataType], column_format: ColumnFormat, user_tokens: Sequence[str]
) -> ColumnParser:
    if column_format.kind != "text":
        return ColumnParser(dtype, VALUE_NULL_TOKENS, column_format, user_tokens)
    tokens = [token for token in TEXT_NULL_TOKENS if token != "na" or not column_format.is_na_category]
    return ColumnParser(dtype, [*tokens, *user_tokens], column_format)


def _describe_inference(name: str, inference: Inference, cells: pl.Series) -> list[ColumnNote]:
    notes = [ColumnNote(name, "In ", f", {remark}.") for remark in inference.remarks]
    if inference.reason:
        notes.append(ColumnNote(name, "", f" is kept as text, since {inference.reason}."))
    if levels := inference.format.levels:
        notes.append(ColumnNote(name, "The words in ", f" are ordered: {describe_levels(levels)}."))
        labels = cells.unique().cast(pl.String).str.strip_chars().unique().sort()
        if answers := [
            quote_text(label) for label in labels if label not in levels and is_nonresponse(label)
        ]:
            notes.append(
                ColumnNote(name, "In ", f", {format_list(answers, conjunction='or')} counts as missing.")
            )
    return notes


def _get_stored_format(column: pl.Series, decimal: DecimalMark | None) -> ColumnFormat | None:
    """Return the format of a column that is not stored as text, or None if it has an unsupported type."""
    dtype = column.dtype
    if dtype.is_numeric():
        # The first cells reject most columns without a full scan.
        parts = (column.slice(0, _HEAD_SIZE), column)
        is_fraction = dtype.is_float() and not any((abs(part.to_numpy()) > 1).any() for part in parts)
        return ColumnFormat(decimal=decimal, is_fraction=is_fraction)
    if dtype in (pl.Date, pl.Datetime):
        return ColumnFormat("date")
    if dtype in (pl.Categorical, pl.Enum, pl.Time):
        return ColumnFormat("text")
    if dtype == pl.Duration:
        return ColumnFormat("duration")
    return ColumnFormat("boolean") if dtype == pl.Boolean else None


def _check_kind(column: pl.Series, actual: ColumnFormat, expected: ColumnFormat) -> None:
    """Raise InputError for numbers in place of durations or the reverse, since their unit is unknown."""
    if {actual.kind, expected.kind} == {"number", "duration"} and column.count():
        raise InputError(
            f"Column {quote_text(column.name)} had {expected.kind}s when the model was fitted, "
            f"but has {actual.kind}s; convert them."
        )
