"""The record of how a table's columns were read, with which a saved model reads new files the same way.

It holds conventions and the words of ordinal scales, but no row of data.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self, get_args

import polars as pl

from covey._io.tables.column_names import normalize_name
from covey._io.tables.options import DateOrder, DecimalMark
from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text, truncate_text

ValueKind = Literal["number", "boolean", "date", "duration", "ordinal", "text"]
# The fields of a duration with one colon, such as 12:30.
DurationFormat = Literal["m:s", "h:m"]
# The meaning of a suffix that has several: m is meters, millions or a flag, and Cr is crore or a credit.
# With "ledger", S and D are debits. With "limit", 2,500- is "2,500 or less" and not negative.
SuffixMeaning = Literal["unit", "magnitude", "flag", "credit", "ledger", "limit"]


@dataclass(frozen=True)
class ColumnFormat:
    """The type and the text conventions of one column. None means that the table gave no evidence."""

    kind: ValueKind = "number"
    decimal: DecimalMark | None = None
    # The unit, currency or % of the values, followed by the other units that are converted to it.
    units: tuple[str, ...] = ()
    suffix_meaning: SuffixMeaning | None = None
    # Whether a number without a percent sign is a fraction, so that 0.58 equals 58%.
    is_fraction: bool = False
    # Whether ND means "not detected", and not "no data".
    is_nd_zero: bool = False
    date_order: DateOrder | None = None
    duration_format: DurationFormat | None = None
    # The number of each word of an ordinal scale, in ascending order.
    levels: Mapping[str, float] = field(default_factory=dict)
    # Whether NA is a category, such as Namibia, and not a missing value.
    is_na_category: bool = False


@dataclass(frozen=True)
class TableSchema:
    """The format of each column, and the tokens of the `missing` option.

    `Table.schema` creates one, and `open_table(data, options, schema=schema)` applies it. A model stores
    `schema.select(used_columns)`, so that its other columns cannot make a new file invalid.
    """

    columns: Mapping[str, ColumnFormat] = field(default_factory=dict)
    missing_tokens: tuple[str, ...] | None = None

    @classmethod
    def from_text_columns(cls, names: Iterable[str]) -> Self:
        """Return the schema for a model that stores none: `names`, its category columns, stay text."""
        return cls(dict.fromkeys(names, ColumnFormat("text")))

    def select(self, names: Iterable[str]) -> "TableSchema":
        """Return the schema of only those of `names` that it has."""
        columns = {name: self.columns[name] for name in names if name in self.columns}
        return TableSchema(columns, self.missing_tokens)

    def match_columns(self, names: Iterable[str]) -> dict[str, ColumnFormat]:
        """Return the format of each of `names` that matches a column, in any case and spacing."""
        by_key = {normalize_name(name): column_format for name, column_format in self.columns.items()}
        matches = {name: self.columns.get(name) or by_key.get(normalize_name(name)) for name in names}
        return {name: column_format for name, column_format in matches.items() if column_format}

    def get_level_labels(self, name: str) -> dict[float, str]:
        """Return a word for each number of an ordinal column, ascending, and {} for any other column."""
        levels = self.columns.get(name, ColumnFormat()).levels
        return {float(number): label for label, number in levels.items()}

    def restore_labels(self, column: pl.Series) -> pl.Series:
        """Return an ordinal column as an Enum of its words, and any other column unchanged."""
        labels = self.get_level_labels(column.name)
        if not (labels and column.dtype.is_numeric()):
            return column
        words = column.alias("").cast(pl.Float64).replace_strict(labels, default=None)
        return words.cast(pl.Enum(list(labels.values()))).alias(column.name)

    def to_dict(self) -> dict[str, Any]:
        """Return JSON-serializable data. A column's fields other than `kind` are omitted at their default."""
        return {
            "columns": {name: _serialize_format(value) for name, value in self.columns.items()},
            "missing_tokens": None if self.missing_tokens is None else list(self.missing_tokens),
        }

    @classmethod
    def from_dict(cls, data: Any) -> Self:
        """Validate the output of `to_dict`, and raise InputError for anything else."""
        if not (isinstance(data, dict) and isinstance(data.get("columns"), dict)):
            raise InputError("The schema must be an object with the object 'columns'.")
        tokens = data.get("missing_tokens")
        if tokens is not None and not _is_text_list(tokens):
            raise InputError("The schema's 'missing_tokens' must be null or a list of strings.")
        columns = {name: _deserialize_format(name, fields) for name, fields in data["columns"].items()}
        return cls(columns, None if tokens is None else tuple(tokens))


def _is_text_list(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_boolean(value: Any) -> bool:
    return isinstance(value, bool)


def _is_level_mapping(value: Any) -> bool:
    return isinstance(value, dict) and all(
        type(number) in (int, float) and abs(number) < 2**53 for number in value.values()
    )


# The keys of a serialized ColumnFormat, which are part of the model format.
_FIELD_VALIDATORS: dict[str, Callable[[Any], bool]] = {
    "kind": get_args(ValueKind).__contains__,
    "decimal": get_args(DecimalMark).__contains__,
    "units": _is_text_list,
    "suffix_meaning": get_args(SuffixMeaning).__contains__,
    "is_fraction": _is_boolean,
    "is_nd_zero": _is_boolean,
    "date_order": get_args(DateOrder).__contains__,
    "duration_format": get_args(DurationFormat).__contains__,
    "levels": _is_level_mapping,
    "is_na_category": _is_boolean,
}


def _serialize_format(column_format: ColumnFormat) -> dict[str, Any]:
    fields = {key: getattr(column_format, key) for key in _FIELD_VALIDATORS}
    fields |= {"units": list(column_format.units), "levels": dict(column_format.levels)}
    return {key: value for key, value in fields.items() if value}


def _deserialize_format(name: str, fields: Any) -> ColumnFormat:
    if not (isinstance(fields, dict) and "kind" in fields):
        raise InputError(f"The schema of column {quote_text(name)} must be an object with a 'kind'.")
    for key, value in fields.items():
        if key not in _FIELD_VALIDATORS or not _FIELD_VALIDATORS[key](value):
            raise InputError(
                f"The schema of column {quote_text(name)} has an invalid {quote_text(key)}: "
                f"{truncate_text(repr(value))}."
            )
    return ColumnFormat(**{**fields, "units": tuple(fields.get("units", ()))})
