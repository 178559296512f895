"""Column profiling: each column's semantic type, from its values and its name."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum

import numpy as np
import polars as pl

from covey._backend.thread_pool import map_tasks
from covey._io.tables.values.durations import is_time_of_day_range
from covey._preprocessing.encoding import as_numbers, get_dtype_kind
from covey._preprocessing.sentinels import detect_sentinels
from covey._utils.arrays import FloatArray

MAX_DISCRETE_LEVELS = 12  # Covers months and rating scales.
MAX_CATEGORY_LEVELS = 50  # Bounds the width of a one-hot encoding.
_MAX_FLAG_LEVELS = 3
_MIN_ITEMS = 3  # This many columns with the same levels are the items of a questionnaire.
_MIN_BINARY_ITEMS = 5  # Unrelated flags share their two levels, so more of them are needed.
_MIN_UNIQUE_FRACTION = 0.9  # Tolerates a few duplicated rows or shared codes.
_MIN_CODE = 500  # Postal and product codes start above this, and counts near zero.
# A measurement in which this many ties are expected has none with a probability of exp(-15).
_MIN_EXPECTED_TIES = 15
# In a measurement, sampling noise makes most adjacent integers differ in frequency.
_MIN_EQUAL_COUNT_FRACTION = 0.8
# A shorter column may lack ties, or have equal frequencies, by design.
_MIN_KEYS = 1000
_MIN_RANKS = 50
_TEXT_PROBE_SIZE = 1000
_MAX_MEAN_NAME_LENGTH = 50  # In characters. Longer cells are free text.

# Words in column names.
_AMBIGUOUS_SUFFIXES = {"code", "phone", "key", "label", "class", "cluster"}  # These can also be counted.
_IDENTIFIER_SUFFIXES = {
    *("id", "uid", "zip", "zipcode", "postcode", "plz", "fips", "sku", "ean", "isbn", "bib"),
    *_AMBIGUOUS_SUFFIXES,
}
# Before such a suffix, these make the name a quantity: lines_of_code, minutes_on_phone or avg_class.
_QUANTITY_WORDS = {
    *("of", "in", "on", "per", "by", "for", "with", "to", "from"),
    *("n", "num", "count", "total", "sum", "avg", "mean", "lines", "pct"),
}
# Most lowercase words that end in "id" are not keys: acid, hybrid, lipid, paid.
_FUSED_ID_PATTERN = (
    r"(user|cust|customer|client|member|account|person|patient|subject|student|emp|employee|player|team|resp|"
    r"respondent|response|case|record|row|obj|object|item|product|order|store|movie|session|sample|geo|hh|seq)id\b"
)
_SERIAL_NUMBER_SUFFIXES = {"no", "nr", "num", "number"}
_DATE_WORDS = {"date", "dt", "datum", "fecha", "dob", "timestamp", "created", "updated", "joined"}


class SemanticType(Enum):
    """The role that a column can have. The values appear in reports."""

    MEASUREMENT = "measurement"
    RATING = "rating"  # A number with 4 to 12 levels, or an item with 3.
    FLAG = "flag"  # Any other number with 2 or 3 levels, or a boolean.
    CATEGORY = "category"
    DATE = "date"
    TIME_OF_DAY = "time of day"
    NAME = "name"
    ROW_NUMBER = "row number"
    IDENTIFIER = "identifier"
    FREE_TEXT = "free text"
    SPARSE = "mostly empty"
    CONSTANT = "constant"
    EMPTY = "empty"
    UNSUPPORTED = "neither numbers nor text"
    IGNORED = "ignored"


@dataclass
class ColumnProfile:
    series: pl.Series
    semantic_type: SemanticType = SemanticType.UNSUPPORTED
    # For numbers and dates: the observed values in ascending order, without sentinels.
    sorted_values: FloatArray = field(default_factory=lambda: np.empty(0))
    # The column's sentinels.
    sentinels: list[float] = field(default_factory=list)
    n_observed: int = 0
    n_distinct: int = 0
    # Whether it is one of several columns with the same few levels, like the answers to a questionnaire.
    is_item: bool = False

    @property
    def name(self) -> str:
        return self.series.name

    @property
    def name_words(self) -> list[str]:
        """The lowercase words of the name: ["customer", "id"] for "CustomerID"."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        spaced = re.sub(_FUSED_ID_PATTERN, r"\1 id", spaced.lower())
        return re.findall(r"[^\W\d_]+", spaced) or [""]


def profile_columns(
    frame: pl.DataFrame, sentinels: Sequence[float] | None, ignored_names: Collection[str] = ()
) -> list[ColumnProfile]:
    """Profile each column. `sentinels` apply to all numeric columns; if None, they are detected.

    The profile of a column in `ignored_names` has its name and length, but none of its cells.
    """
    ignored = {
        name: ColumnProfile(pl.Series(name).clear(frame.height), SemanticType.IGNORED)
        for name in ignored_names
    }
    profiles = map_tasks(_create_profile, [column for column in frame if column.name not in ignored])
    numeric = {profile.name: profile for profile in profiles if profile.series.dtype.is_numeric()}
    if sentinels is None:
        by_column = detect_sentinels({name: profile.sorted_values for name, profile in numeric.items()})
    else:
        by_column = {name: sorted(set(sentinels)) for name in numeric}
    for name, profile in numeric.items():
        profile.sentinels = by_column[name]
        if profile.sentinels:
            profile.sorted_values = profile.sorted_values[~np.isin(profile.sorted_values, profile.sentinels)]
    for profile in profiles:
        profile.n_observed, profile.n_distinct = _count_values(profile)
        profile.semantic_type = _classify_column(profile)
    _mark_items(profiles)
    by_name = ignored | {profile.name: profile for profile in profiles}
    return [by_name[name] for name in frame.columns]


def _mark_items(profiles: Sequence[ColumnProfile]) -> None:
    """Set `is_item`, and make the three-point items ratings."""
    discrete_types = (SemanticType.RATING, SemanticType.FLAG, SemanticType.CATEGORY)
    discrete = [
        profile
        for profile in profiles
        if profile.semantic_type in discrete_types
        and profile.n_distinct <= MAX_DISCRETE_LEVELS
        and not _has_identifier_name(profile)
    ]
    scales = list(map(_get_scale, discrete))
    n_columns = Counter(scales)
    for profile, scale in zip(discrete, scales, strict=True):
        is_binary = profile.n_distinct == 2
        profile.is_item = n_columns[scale] >= (_MIN_BINARY_ITEMS if is_binary else _MIN_ITEMS)
        if profile.is_item and profile.semantic_type == SemanticType.FLAG and not is_binary:
            profile.semantic_type = SemanticType.RATING


def _get_scale(profile: ColumnProfile) -> frozenset[float | str]:
    """Return a category's levels, or a number's extremes, since an item may lack a level in between."""
    if profile.semantic_type == SemanticType.CATEGORY:
        return frozenset(profile.series.alias("").drop_nulls().unique())
    return frozenset(profile.sorted_values[[0, -1]].tolist())


def _create_profile(series: pl.Series) -> ColumnProfile:
    if get_dtype_kind(series.dtype) not in ("number", "date"):
        return ColumnProfile(series)
    values = np.sort(as_numbers(series))  # NaN sorts last.
    return ColumnProfile(series, sorted_values=values[: np.searchsorted(values, np.nan)])


def _count_values(profile: ColumnProfile) -> tuple[int, int]:
    """Return the numbers of observed and of distinct values."""
    kind = get_dtype_kind(profile.series.dtype)
    if kind is None:
        return 0, 0
    if kind == "category":
        text = profile.series.alias("").drop_nulls().cast(pl.String)
        return len(text), text.n_unique()
    values = profile.sorted_values
    return len(values), int(np.count_nonzero(values[1:] != values[:-1])) + 1


def _classify_column(profile: ColumnProfile) -> SemanticType:
    kind = get_dtype_kind(profile.series.dtype)
    if kind is None and profile.series.dtype != pl.Null:
        return SemanticType.UNSUPPORTED
    if profile.n_observed == 0:
        return SemanticType.EMPTY
    if profile.n_distinct == 1:
        return SemanticType.CONSTANT
    if profile.n_observed < len(profile.series) / 2:
        return SemanticType.SPARSE
    if kind == "date":
        return SemanticType.DATE
    if profile.series.dtype == pl.Duration:
        min_hours, max_hours = 24 * profile.sorted_values[[0, -1]]
        is_time_of_day = is_time_of_day_range(profile.name, min_hours, max_hours)
        return SemanticType.TIME_OF_DAY if is_time_of_day else SemanticType.MEASUREMENT
    return _classify_text(profile) if kind == "category" else _classify_numbers(profile)


def _classify_text(profile: ColumnProfile) -> SemanticType:
    has_few_levels = profile.n_distinct <= MAX_DISCRETE_LEVELS
    if has_few_levels and profile.n_distinct < profile.n_observed:
        return SemanticType.CATEGORY
    probe = profile.series.alias("").drop_nulls().head(_TEXT_PROBE_SIZE).cast(pl.String)
    if not has_few_levels and probe.str.len_chars().to_numpy().mean() > _MAX_MEAN_NAME_LENGTH:
        return SemanticType.FREE_TEXT
    is_mostly_unique = profile.n_distinct > profile.n_observed / 2
    if profile.name_words[-1] in ("id", "uid") and (
        is_mostly_unique or profile.n_distinct > MAX_CATEGORY_LEVELS
    ):
        return SemanticType.IDENTIFIER
    if not is_mostly_unique:
        return SemanticType.CATEGORY
    is_alphanumeric_code = probe.str.contains(r"^\S*[0-9]\S*$").all()
    return SemanticType.IDENTIFIER if is_alphanumeric_code else SemanticType.NAME


def _classify_numbers(profile: ColumnProfile) -> SemanticType:
    values = profile.sorted_values
    if profile.series.dtype == pl.Boolean:
        return SemanticType.FLAG
    if profile.n_distinct <= min(MAX_DISCRETE_LEVELS, len(values) / 2):
        is_rating = profile.n_distinct > _MAX_FLAG_LEVELS and not _has_identifier_name(profile)
        return SemanticType.RATING if is_rating else SemanticType.FLAG
    # A strided subsample finds a fraction in most float columns without a full scan.
    if (values[:: len(values) // 64 + 1] % 1).any() or (values % 1).any():
        return SemanticType.MEASUREMENT
    if _is_named_identifier(profile):
        return SemanticType.IDENTIFIER
    if _is_integer_date(profile):
        return SemanticType.DATE
    if _is_row_number(profile) or _is_group_rank(profile):
        return SemanticType.ROW_NUMBER
    return SemanticType.IDENTIFIER if _is_unique_key(profile) else SemanticType.MEASUREMENT


def _has_identifier_name(profile: ColumnProfile) -> bool:
    words = profile.name_words
    return words[0] == "id" or (words[-1] in _IDENTIFIER_SUFFIXES and not _QUANTITY_WORDS.intersection(words))


def _is_named_identifier(profile: ColumnProfile) -> bool:
    """Return whether both the name and the values of an integer column are those of an identifier."""
    words = profile.name_words
    values = profile.sorted_values
    is_unique = profile.n_distinct == len(values)
    span = values[-1] - values[0] + 1
    if _has_identifier_name(profile):
        return _has_identifier_values(profile)
    if words[-1] not in _SERIAL_NUMBER_SUFFIXES or _QUANTITY_WORDS.intersection(words[:-1]):
        return False
    # "Invoice No" is an identifier, but the same suffix can name a count: small and right-skewed.
    is_consecutive = span == profile.n_distinct and values[len(values) // 2] > span / 4
    return bool(is_consecutive or values[0] >= 1000 or (is_unique and len(values) > 50))


def _has_identifier_values(profile: ColumnProfile) -> bool:
    """Return whether integers are distributed like keys or codes, and unlike a count or a measurement."""
    values = profile.sorted_values
    if profile.n_distinct >= _MIN_UNIQUE_FRACTION * len(values) or values[0] >= _MIN_CODE:
        return True
    levels, counts = np.unique(values, return_counts=True)
    # A rounded measurement with ties fills its range, and has them near its center. Keys have neither order.
    is_sparse = np.median(np.diff(levels)) > 1 and np.median(counts) > 1
    first_quartile, median, third_quartile = values[np.arange(1, 4) * len(values) // 4]
    span = levels[-1] - levels[0]
    is_spread = 3 * (third_quartile - first_quartile) > span
    if profile.name_words[-1] in _AMBIGUOUS_SUFFIXES:
        return bool(is_sparse or (is_spread and 2 * len(levels) > span))
    # Keys that are assigned in order of popularity are skewed like a count, but have no lower tail.
    has_lower_tail = first_quartile - levels[0] > 2 * (median - first_quartile)
    return bool(is_sparse or is_spread or not has_lower_tail)


def _is_integer_date(profile: ColumnProfile) -> bool:
    """Detect YYYYMMDD integers and, if the name suggests a date, spreadsheet serial days and Unix times."""
    values = profile.sorted_values
    if 19e6 < values[0] <= values[-1] < 21e6:
        month_indices = (values // 100 % 100 - 1) % 100
        day_indices = (values - 1) % 100
        return bool((month_indices < 12).all() and (day_indices < 31).all())
    is_serial_day = 10_000 < values[0] <= values[-1] < 60_000  # 1927 to 2064.
    is_unix_time = values[0] > 5e8  # After 1985.
    return bool((is_serial_day or is_unix_time) and _DATE_WORDS.intersection(profile.name_words))


def _is_row_number(profile: ColumnProfile) -> bool:
    """Detect unique integers that are nearly consecutive, or that increase at a nearly constant rate."""
    values = profile.sorted_values
    n_values = len(values)
    if profile.n_distinct < n_values or n_values < 10:
        return False
    span = values[-1] - values[0] + 1
    if span <= 1.1 * n_values:
        return True
    is_linear = np.abs(values - np.linspace(values[0], values[-1], n_values)).max() < 0.1 * span
    return bool(n_values >= 50 and is_linear and profile.series.alias("").drop_nulls().is_sorted())


def _is_group_rank(profile: ColumnProfile) -> bool:
    """Detect ranks within groups of unequal size: each integer from 1 occurs once per group that has it."""
    values = profile.sorted_values
    if values[0] != 1 or profile.n_distinct < max(_MIN_RANKS, _MIN_UNIQUE_FRACTION * values[-1]):
        return False
    counts = np.bincount(values.astype(np.intp))[1:]
    return bool(counts[0] > counts[-1] and np.mean(np.diff(counts) == 0) >= _MIN_EQUAL_COUNT_FRACTION)


def _is_unique_key(profile: ColumnProfile) -> bool:
    """Detect unique integers that are too dense to differ by chance, or have 9 or more digits each."""
    values = profile.sorted_values
    if profile.n_distinct == len(values) >= _MIN_KEYS:
        # The birthday problem, for the middle half of the values.
        middle = values[len(values) // 4 : 3 * len(values) // 4]
        if len(middle) ** 2 > 2 * _MIN_EXPECTED_TIES * (np.ptp(middle) + 1):
            return True
    has_fixed_length = values[0] >= 1e8 and len(f"{values[0]:.0f}") == len(f"{values[-1]:.0f}")
    # From 2**53, every float is integral and distinct integers can collide, so rely on the dtype.
    is_unique = profile.n_distinct == len(values) if values[-1] < 2**53 else profile.series.dtype.is_integer()
    return bool(has_fixed_length and is_unique and len(values) >= 30)
