"""Formatting of numbers, lists and user-supplied text, for results, reports and the terminal."""

import math
from collections.abc import Sequence

_NON_FINITE_TEXT = "–"
# Magnitudes outside this range use scientific notation.
_MIN_FIXED_POINT = 1e-5
_MAX_FIXED_POINT = 1e15
# Four-digit numbers have no thousands separator, since they may be years.
_MIN_GROUPED = 10_000


def format_number(value: float, digits: int = 3) -> str:
    """Round to `digits` significant digits, but keep the integer part: 0.0123, 41.5, 2007, 52,247."""
    if not math.isfinite(value):
        return _NON_FINITE_TEXT
    if value == 0:
        return "0"
    magnitude = abs(value)
    if not _MIN_FIXED_POINT <= magnitude < _MAX_FIXED_POINT:
        return f"{value:.{digits}g}"
    decimals = max(digits - 1 - math.floor(math.log10(magnitude)), 0)
    separator = "," if magnitude >= _MIN_GROUPED else ""
    text = f"{value:{separator}.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_percent(fraction: float) -> str:
    """Format a fraction as a percentage, which is 0% or 100% only if the fraction is exactly 0 or 1."""
    if not math.isfinite(fraction):
        return _NON_FINITE_TEXT
    if 0 < fraction < 0.0005:
        return "<0.1%"
    if 0.9995 <= fraction < 1:
        return ">99.9%"
    needs_decimal = 0 < fraction < 0.0095 or 0.995 <= fraction < 1
    return f"{fraction:.1%}" if needs_decimal else f"{fraction:.0%}"


def pluralize(count: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_list(items: Sequence[str], limit: int = 6, conjunction: str = "and") -> str:
    """Return "a, b and c", or "a, b and 7 more" for over `limit` items."""
    parts = list(items[:limit])
    if len(items) > limit:
        parts[-1] = f"{len(items) - limit + 1:,} more"
    if len(parts) <= 1:
        return "".join(parts)
    return f"{', '.join(parts[:-1])} {conjunction} {parts[-1]}"


def truncate_text(text: object, width: int = 40) -> str:
    """Return at most `width` characters of `text`, with spaces for line breaks and control characters."""
    line = str(text)[: width + 1]
    if not line.isprintable():
        line = "".join(character if character.isprintable() else " " for character in line)
    return line if len(line) <= width else line[: width - 1] + "…"


def quote_text(text: str, width: int = 40) -> str:
    """Truncate and quote a cell value or column name for a message."""
    return repr(truncate_text(text, width))
