"""Tokens that denote a missing value. All are lowercase, and match case-insensitively."""

from collections.abc import Sequence

import polars as pl

# Missing in a column of any type.
TEXT_NULL_TOKENS = [
    *("", "?", "-", "--", "–", "—", "\\n"),
    *("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null"),
]
# Missing among numbers, dates and booleans. In a text column, "None" can be a valid category.
VALUE_NULL_TOKENS = [
    *TEXT_NULL_TOKENS,
    *("none", "nil", "missing", "unknown", ".", "..", "...", "n.d.", "k.a.", ":"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#na", "#nv"),
]


def is_blank(column: pl.Series) -> pl.Series:
    """Return a mask of the cells that are null, empty or only whitespace."""
    if column.dtype != pl.String:
        return column.is_null()
    return column.alias("").str.strip_chars().fill_null("") == ""


def is_null_token(text: pl.Series, tokens: Sequence[str] = VALUE_NULL_TOKENS) -> pl.Series:
    """Return a mask of the cells that equal one of `tokens`. Null cells stay null."""
    is_token = text.str.to_lowercase().is_in(tokens)
    # Eurostat follows its token with flags, as in ": c" for a confidential value.
    return is_token | text.str.contains("^: ?@?[A-Za-z]{0,3} ?$") if ":" in tokens else is_token


def drop_null_tokens(text: pl.Series, tokens: Sequence[str]) -> pl.Series:
    return text.filter(~is_null_token(text, tokens))
