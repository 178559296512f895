"""Date parsing: 2024-02-01, 01/02/2024, 1.2.24, 1 Feb 2024 or February 1st, 2024, with an optional time.

A pattern only separates the date, the time and the zone. polars parses each with `strptime` formats.
"""

from collections.abc import Sequence
from functools import partial

import polars as pl

from covey._io.tables.options import DateOrder
from covey._io.tables.values.columns import map_distinct

# Abbreviations that commonly denote one UTC offset. IST, for example, denotes three.
_ZONE_OFFSETS = {
    "z": "+00",
    "utc": "+00",
    "gmt": "+00",
    "bst": "+01",
    "cet": "+01",
    "cest": "+02",
    "eet": "+02",
    "eest": "+03",
    "jst": "+09",
    "aest": "+10",
    "aedt": "+11",
    "est": "-05",
    "edt": "-04",
    "cst": "-06",
    "cdt": "-05",
    "mst": "-07",
    "mdt": "-06",
    "pst": "-08",
    "pdt": "-07",
}
_MONTH_NAME = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_SEPARATOR = r"(?:st|nd|rd|th)?[-/., ]+"
DATE_PATTERN = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    rf"(?P<date>(?:[0-9]{{4}}|[0-9]{{1,2}}|{_MONTH_NAME}){_SEPARATOR}"
    rf"(?:[0-9]{{1,2}}|{_MONTH_NAME}){_SEPARATOR}(?:[0-9]{{4}}|[0-9]{{1,2}}))"
    r"(?:(?:T|,? +)(?P<time>[0-9]{1,2}[:.][0-9]{2}(?:[:.][0-9]{2}(?:[.,][0-9]+)?)?\s?(?:[ap]m)?)\s?"
    rf"(?:(?:UTC|GMT)?(?P<offset>[-+][0-9]{{1,2}}(?::?[0-9]{{2}})?)(?: [a-z]{{3,4}}|\[.+\])?"
    rf"|(?P<zone>{'|'.join(_ZONE_OFFSETS)}))?)?$"
)
TIME_OF_DAY_PATTERN = r"[T ][0-9]{1,2}[:.][0-9]{2}"
UTC_OFFSET_PATTERN = r":[0-9]{2}[^-+]*[-+][0-9]|[0-9Mm] (?:[A-FH-TV-Z][A-Z]{1,2}T)$"
_ISO_TIMESTAMP_PATTERN = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:"
# A score such as 7.5/10 or a range such as 1-2.5 has three fields, but is not a date.
_DECIMAL_PAIR_PATTERN = r"^[0-9]+(?:[.,][0-9]+ ?[-/]| ?[-/] ?[0-9]+[.,][0-9])"
# %y comes first, since %Y would read 24 as the year 24. Two-digit years span 1970 to 2069.
_NAMED_MONTH_FORMATS = ["%d %b %y", "%d %b %Y", "%b %d %y", "%b %d %Y"]
_NUMERIC_FORMATS = {"day-first": ["%d %m %y", "%d %m %Y"], "month-first": ["%m %d %y", "%m %d %Y"]}
_YEAR_FIRST_FORMATS = ["%Y %m %d", "%Y %b %d"]
_EPOCH_DAY = "1970-01-01 "
_TIME_FORMATS = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f%p", "%I:%M%p"]


def parse_dates(text: pl.Series, order: DateOrder) -> pl.Series:
    """Parse cells as naive datetimes, in UTC if they have a zone. Cells invalid under `order` become null."""
    # Timestamps are mostly distinct, so deduplication does not help them; polars' ISO parser does.
    if text.head(100).str.contains(_ISO_TIMESTAMP_PATTERN).all():
        iso_text = text.str.replace(" ", "T").str.strip_suffix("Z")
        iso_format = "%FT%T%.f%#z" if text.head(1).str.contains(UTC_OFFSET_PATTERN).any() else "%FT%T%.f"
        timestamps = iso_text.str.to_datetime(iso_format, time_unit="us", strict=False)
        if timestamps.count() == text.count():
            return timestamps.dt.replace_time_zone(None)
    return map_distinct(text, partial(_parse_timestamps, order=order))


def _parse_timestamps(text: pl.Series, order: DateOrder) -> pl.Series:
    fields = text.str.to_lowercase().str.extract_groups(DATE_PATTERN).struct.unnest()
    dates = map_distinct(fields["date"], partial(_parse_date_fields, order=order))
    times = map_distinct(fields["time"].fill_null("0:00"), _parse_time_fields)
    zones = fields["offset"].fill_null(fields["zone"]).fill_null("utc")
    return dates + times + map_distinct(zones, _parse_zone_fields)


def _parse_any_format(text: pl.Series, formats: Sequence[str]) -> pl.Series:
    """Parse each cell with the first of `formats` that fits it."""
    timestamps = pl.Series(dtype=pl.Datetime("us")).clear(len(text))
    for pattern in formats:
        if timestamps.count() == text.count():
            break
        timestamps = timestamps.fill_null(text.str.to_datetime(pattern, time_unit="us", strict=False))
    return timestamps


def _parse_date_fields(text: pl.Series, order: DateOrder) -> pl.Series:
    text = text.set(text.str.contains(_DECIMAL_PAIR_PATTERN).fill_null(False), None)
    text = text.str.replace_all("([a-z]{3})[a-z]*", "${1}").str.replace_all(_SEPARATOR, " ")
    year_first = text.str.extract("^[0-9]{4}.*", 0)
    year_last = text.str.extract("^[0-9]{0,2}[a-z]* .* [0-9]{2,4}$", 0)
    dates = _parse_any_format(year_last, [*_NUMERIC_FORMATS[order], *_NAMED_MONTH_FORMATS])
    return dates.fill_null(_parse_any_format(year_first, _YEAR_FIRST_FORMATS))


def _parse_time_fields(text: pl.Series) -> pl.Series:
    """Return the durations since midnight."""
    text = text.str.replace_all(r"\s", "").str.replace(",", ".", literal=True)
    text = text.str.replace(r"^([0-9]+)\.([0-9]+)\.", "${1}:${2}:").str.replace(r"^([0-9]+)\.", "${1}:")
    on_epoch_day = (_EPOCH_DAY + text).str.replace("01 24:", "02 00:", literal=True)
    return _subtract_epoch(_parse_any_format(on_epoch_day, [f"%F {pattern}" for pattern in _TIME_FORMATS]))


def _parse_zone_fields(text: pl.Series) -> pl.Series:
    """Return the durations that convert local times to UTC."""
    offsets = text.replace(_ZONE_OFFSETS).str.replace("^([-+])([0-9](?::?[0-9]{2})?)$", "${1}0${2}")
    midnights = f"{_EPOCH_DAY}00:00" + offsets
    return _subtract_epoch(midnights.str.to_datetime("%F %R%#z", time_unit="us", strict=False))


def _subtract_epoch(timestamps: pl.Series) -> pl.Series:
    return timestamps.dt.epoch("us").cast(pl.Duration("us"))


def infer_date_order(text: pl.Series) -> tuple[DateOrder | None, str | None]:
    """Return the order under which more cells parse. On a tie, return None and any ambiguous cell."""
    text = text.filter(text.str.contains(r"^(?:[A-Za-z]+,? )?[0-9]{1,2}[-/. ]+[0-9]"))
    if text.is_empty():
        return None, None
    day_first = parse_dates(text, "day-first")
    month_first = parse_dates(text, "month-first")
    if day_first.count() != month_first.count():
        return "day-first" if day_first.count() > month_first.count() else "month-first", None
    # Dotted dates such as 1.2.2024 are day-first by convention.
    ambiguous_cells = text.filter((day_first != month_first) & ~text.str.contains(r"^[0-9]+\."))
    return None, ambiguous_cells[0] if len(ambiguous_cells) else None
