"""Duration parsing: 1:30:25, 12:30.5, 2 days 03:00:00, 1h 30m, 4'35" or PT1H30M."""

import re
from functools import partial

import polars as pl

from covey._io.tables.values.columns import map_distinct
from covey._io.tables.values.schema import DurationFormat

_NUMBER = "[0-9]{1,6}(?:[.,][0-9]+)?"
_CLOCK_PATTERN = (
    r"(?i)^(?P<sign>[-+−])?(?:(?P<days>[0-9]{1,5})(?: ?d(?:ays?)?,? \+?|\.))?"
    r"(?P<first>[0-9]{1,5}):(?P<second>[0-5][0-9])(?::(?P<third>[0-5][0-9]))?(?P<fraction>[.,][0-9]+)?"
    r"(?: ?(?:h|min|/ ?km|/ ?mi?))?$"
)
_UNITS_PATTERN = (
    rf"(?i)^(?P<sign>[-+−])?P?(?:(?P<days>{_NUMBER}) ?d(?:ays?)?,? ?)?T?"
    rf"(?:(?P<hours>{_NUMBER}) ?h(?:rs?|ours?)?,? ?)?"
    rf"(?:(?P<minutes>{_NUMBER}) ?(?:m(?:ins?|inutes?)?|['′]),? ?)?"
    rf"(?:(?P<seconds>{_NUMBER}) ?(?:s(?:ecs?|econds?)?|''|[\"″]))?$"
)
# A colon, an ISO 8601 prefix or two units. A column of cells such as 5 min holds numbers with a unit, and
# 5'11" may be a height, so it needs an hour or over 11 seconds.
_EVIDENCE_PATTERN = (
    r"(?i)[0-9]:[0-5][0-9]|^PT[0-9]|[0-9] ?[dhm][a-z]*,? ?T?[0-9]+ ?[hms'′]|['′] ?(?:1[3-9]|[2-5][0-9])"
    r"|^[0-9]{1,2}h[0-5][0-9]$"
)
_SECONDS_PER_UNIT = {"days": 86_400, "hours": 3600, "minutes": 60, "seconds": 1}
# Times of day start by noon and reach the evening. Race times rarely do both.
_MAX_FIRST_CLOCK_HOUR = 12
_MIN_LAST_CLOCK_HOUR = 17
_DURATION_NAME_PATTERN = r"(?i)durat|dauer|elapsed|length|finish|split|pace|lap\b|spent|wait|runtime|chip|gun"


def has_duration_syntax(text: pl.Series) -> bool:
    return bool(text.str.contains(_EVIDENCE_PATTERN).any())


def is_time_of_day_range(name: str, min_hours: float, max_hours: float) -> bool:
    """Return whether a column with this range holds times of day, and not durations."""
    spans_day = 0 <= min_hours < _MAX_FIRST_CLOCK_HOUR + 1 and _MIN_LAST_CLOCK_HOUR <= max_hours <= 24
    return spans_day and not re.search(_DURATION_NAME_PATTERN, name)


def infer_duration_format(name: str, text: pl.Series) -> DurationFormat | None:
    """Return the fields of cells such as 12:30, or None if there are none."""
    if not text.str.contains("^[^:]*:[^:]*$").any():
        return None
    leading_fields = text.str.extract("^([0-9]{1,5}):").cast(pl.Int64).drop_nulls().sort()
    if text.str.contains(r":.*:|:[0-9]+[.,]|(?i:min|km|mi|/m)$").any() or leading_fields.is_empty():
        return "m:s"  # Timers omit the hours when they are zero.
    has_hour_label = re.search(r"(?i)hour|sleep|\bhrs?\b|\bh+:mm?\b", name) or text.str.ends_with("h").any()
    return (
        "h:m"
        if has_hour_label or is_time_of_day_range(name, leading_fields[0], leading_fields[-1])
        else "m:s"
    )


def parse_durations(text: pl.Series, duration_format: DurationFormat | None) -> pl.Series:
    """Parse cells as Duration. Invalid cells become null."""
    seconds = map_distinct(text, partial(_parse_seconds, duration_format=duration_format))
    return (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))


def _parse_seconds(text: pl.Series, duration_format: DurationFormat | None) -> pl.Series:
    seconds = _parse_clock_seconds(text, duration_format)
    return seconds.fill_null(_parse_unit_seconds(text)) if seconds.has_nulls() else seconds


def _get_field(name: str) -> pl.Expr:
    return pl.col(name).str.replace(",", ".", literal=True).cast(pl.Float64)


def _apply_sign(seconds: pl.Expr) -> pl.Expr:
    return pl.when(pl.col("sign") != "+").then(-seconds).otherwise(seconds)


def _parse_clock_seconds(text: pl.Series, duration_format: DurationFormat | None) -> pl.Series:
    two_fields = 60 * _get_field("first") + _get_field("second")
    three_fields = 60 * two_fields + _get_field("third")
    clock = three_fields.fill_null(60 * two_fields if duration_format == "h:m" else two_fields)
    clock += _get_field("fraction").fill_null(0)
    # In Python's "-1 day, 23:00:00", the sign belongs to the days only.
    seconds = (_apply_sign(_SECONDS_PER_UNIT["days"] * _get_field("days")) + clock).fill_null(
        _apply_sign(clock)
    )
    return text.str.extract_groups(_CLOCK_PATTERN).struct.unnest().select(seconds).to_series()


def _parse_unit_seconds(text: pl.Series) -> pl.Series:
    terms = [size * _get_field(unit) for unit, size in _SECONDS_PER_UNIT.items()]
    seconds = pl.when(pl.coalesce(terms).is_not_null()).then(_apply_sign(pl.sum_horizontal(terms)))
    text = text.str.replace("(?i)([0-9] ?h ?[0-5][0-9])$", "${1}m")  # French writes 1h30.
    return text.str.extract_groups(_UNITS_PATTERN).struct.unnest().select(seconds).to_series()
