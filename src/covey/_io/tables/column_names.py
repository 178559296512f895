"""Generation, deduplication and lookup of column names, and the limit on their number."""

import re
from collections.abc import Container, Sequence
from difflib import get_close_matches

from covey._utils.exceptions import InputError

MAX_COLUMNS = 20_000  # Each column has a fixed overhead, which a small but very wide file would multiply.
_MAX_LISTED_NAMES = 8


def check_column_count(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"the table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}.")


def make_unique_name(name: str, existing: Container[str]) -> str:
    """Return the first of name, name_2, name_3, … whose case-folded form is not in `existing`."""
    candidate = name
    suffix = 1
    while candidate.casefold() in existing:
        suffix += 1
        candidate = f"{name}_{suffix}"
    return candidate


def make_column_names(header: Sequence[str], normalize_whitespace: bool = True) -> list[str]:
    """Return a unique, nonempty name for each header cell. An unnamed third column is `column_3`."""
    if normalize_whitespace:
        header = [" ".join(re.sub("[\ufeff\u200b]", "", cell).split()) for cell in header]
    existing = {name.casefold() for name in header}
    names: dict[str, None] = {}  # An ordered set.
    for number, name in enumerate(header, 1):
        if not name or name in names:
            name = make_unique_name(name or f"column_{number}", existing)
            existing.add(name.casefold())
        names[name] = None
    return list(names)


def make_default_names(n_columns: int) -> list[str]:
    """Return column_1, column_2, …"""
    return make_column_names([""] * n_columns)


def normalize_name(name: str) -> str:
    """Return a lookup key that ignores case and repeated or surrounding whitespace."""
    return " ".join(name.split()).casefold()


def make_unknown_name_error(kind: str, name: object, valid_names: Sequence[str]) -> InputError:
    """Return the error for an unknown column or sheet, which suggests the closest of `valid_names`."""
    names_by_key = {valid_name.casefold(): valid_name for valid_name in valid_names}
    query = str(name).casefold()
    matches = get_close_matches(query, names_by_key, n=1) or [key for key in names_by_key if query in key]
    if matches:
        return InputError(f"There is no {kind} {name!r}; did you mean {names_by_key[matches[0]]!r}?")
    listed_names = [repr(valid_name) for valid_name in valid_names[:_MAX_LISTED_NAMES]]
    if len(valid_names) > _MAX_LISTED_NAMES:
        listed_names.append("…")
    return InputError(f"There is no {kind} {name!r}; the {kind}s are {', '.join(listed_names)}.")
