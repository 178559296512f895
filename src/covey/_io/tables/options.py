"""Options for reading a table. `covey --help` loads this module, so it imports neither NumPy nor polars."""

import codecs
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any, Literal, Self

from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option

WHITESPACE = " "  # As a delimiter, any run of spaces and tabs.
_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": WHITESPACE, "comma": ",", "semicolon": ";"}

DecimalMark = Literal[".", ","]
DateOrder = Literal["day-first", "month-first"]
OutputFormat = Literal["csv", "parquet", "xlsx"]  # For the rows that a workflow writes.


@dataclass(frozen=True)
class ReadOptions:
    """Options for reading a table. An option left as None is inferred from the table.

    Parameters
    ----------
    sheet : str or int, optional
        The workbook sheet, by name or by 1-based number.
    separator : str, optional
        One character, "tab", or "space" for any run of whitespace.
    encoding : str, optional
        Any of Python's text encodings.
    decimal : {".", ","}, optional
        The decimal mark.
    header : int, optional
        The 1-based line or sheet row of the column names, or 0 if there is none.
    dates : {"day-first", "month-first"}, optional
        The field order of dates such as 01/02/2024.
    missing : str, float or list of these, optional
        Values that denote a missing value. Setting this disables sentinel detection.
    ordinal : dict, list or str, optional
        Ordinal scales, each from its lowest level to its highest. ``{"tier": ["bronze", "silver", "gold"]}``
        or ``"tier=bronze,silver,gold"`` orders one column. ``["bronze", "silver", "gold"]`` orders every
        column that has only these values. "none" disables the built-in scales.
    transpose : bool, default False
        Whether the samples are in the columns of the input, and the features in its rows.
    """

    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None
    decimal: DecimalMark | None = None
    header: int | None = None
    dates: DateOrder | None = None
    missing: Sequence[str | float] | str | float | None = None
    ordinal: Mapping[str, Sequence[str]] | Sequence[str | Sequence[str]] | str | None = None
    transpose: bool | None = False
    # The columns that a fitted model expects. `open_table` sets this from its `schema`; it is not a keyword.
    model_columns: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        delimiter = self.delimiter
        if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
            raise self._make_error("separator", "one ASCII character, 'tab' or 'space'")
        if self.decimal not in (None, ".", ","):
            raise self._make_error("decimal", "'.' or ','")
        if self.dates not in (None, "day-first", "month-first"):
            raise self._make_error("dates", "'day-first' or 'month-first'")
        if self.header is not None and (type(self.header) is not int or self.header < 0):
            raise self._make_error("header", "a line number from 1, or 0 for no header")
        try:
            "".encode(codecs.lookup(self.encoding or "utf-8").name)  # Rejects binary codecs too.
        except LookupError:
            raise self._make_error("encoding", "a text encoding such as 'utf-8' or 'cp1252'") from None

    def _make_error(self, keyword: str, expected: str) -> InputError:
        return InputError(f"{format_option(keyword)} must be {expected}, not {getattr(self, keyword)!r}.")

    @classmethod
    def from_keywords(cls, function: Callable[..., Any], keywords: Mapping[str, Any]) -> Self:
        """Build options from the extra keywords of a public `function`. A TypeError names that function."""
        field_names = [field.name for field in fields(cls) if field.name != "model_columns"]
        for keyword in keywords:
            if keyword not in field_names:
                valid_names = [*inspect.signature(function).parameters, *field_names]
                matches = get_close_matches(keyword, valid_names, n=1)
                matches = matches or [name for name in field_names if name.startswith(keyword)]
                hint = f"; did you mean {matches[0]!r}?" if matches else "."
                raise TypeError(f"{function.__name__}() got an unexpected keyword argument {keyword!r}{hint}")
        return cls(**keywords)

    @property
    def delimiter(self) -> str | None:
        """`separator`, with an alias such as "tab" resolved to its character."""
        return _SEPARATOR_ALIASES.get(self.separator or "", self.separator)

    @property
    def missing_tokens(self) -> tuple[str, ...] | None:
        """`missing` as strings, split at commas."""
        if self.missing is None:
            return None
        entries = [self.missing] if isinstance(self.missing, str | int | float) else self.missing
        return tuple(token.strip() for entry in entries for token in str(entry).split(","))
