"""Detection of sentinels: numbers such as -999 that denote a missing value.

A frequent extreme can be real, like a list price or a rent. So a sentinel needs evidence that it cannot be
a measurement: it has the wrong sign, it is off a rating scale, or it is far from the other values and either
has conventional digits or recurs across columns.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from covey._utils.arrays import FloatArray

# Each of these trades missed sentinels against valid extreme values that would be discarded.
_MIN_OCCURRENCES = 3
_MIN_OTHER_VALUES = 10
_MIN_OTHER_LEVELS = 4
_MIN_GAP_TO_RANGE_RATIO = 3
_MIN_SHARING_COLUMNS = 3
_MAX_UNSHARED_FRACTION = 0.25  # In a single column, a more frequent 999 or loss of -100 is data.
_MIN_TOP_LEVEL_FRACTION = 0.03
_MAX_CODES_PER_SIDE = 3  # As in 997, 998 and 999.
_MAX_SCALE_LEVELS = 11  # From 0 to 10.

# Repeated digits as in 99, 998, 888 and 999.9, the limits of integer types, and small negative survey codes.
_CONVENTIONAL_PATTERN = r"-?(?:9+[6-9]|7{2,}|8{2,}|9{2,}\.9+|32767|32768|65535|214748364[78])|-[1-9]"
_PRICE_NAME_PATTERN = r"(?i)pri[cxs]|preis|precio|cost|fees?\b|fare|amount|charge|paid|msrp|mrp|[$€£₹¥]"


class _Extreme(NamedTuple):
    """The lowest or highest few distinct values of a column, and its other values, ascending."""

    codes: list[float]
    others: FloatArray
    gap: float


def detect_sentinels(sorted_columns: Mapping[str, FloatArray]) -> dict[str, list[float]]:
    """Return the sorted sentinels of each column, given its sorted values without NaN."""
    distant = {name: _find_distant_extremes(values) for name, values in sorted_columns.items()}
    n_columns = Counter(code for extremes in distant.values() for item in extremes for code in item.codes)
    detected = _detect_scale_codes(sorted_columns)
    measurement_codes = set()
    for name, extremes in distant.items():
        for extreme in extremes:
            if _is_sentinel(name, extreme, len(sorted_columns[name]), n_columns):
                detected[name].update(extreme.codes)
                measurement_codes.update(extreme.codes)
    # A sentinel detected in one column needs only to be an isolated extreme in another.
    for name, values in sorted_columns.items():
        detected[name].update(
            code
            for code in measurement_codes
            if _is_isolated(values, code) and not _is_possible_price(name, code)
        )
    return {name: sorted(codes) for name, codes in detected.items()}


def _is_conventional(value: float) -> bool:
    return re.fullmatch(_CONVENTIONAL_PATTERN, f"{value:.15g}") is not None


def _is_possible_price(name: str, value: float) -> bool:
    return value > 0 and re.search(_PRICE_NAME_PATTERN, name) is not None


def _count_levels(sorted_values: FloatArray) -> int:
    return int(np.count_nonzero(sorted_values[1:] != sorted_values[:-1])) + 1


def _iter_extremes(sorted_values: FloatArray, is_low: bool) -> Iterator[_Extreme]:
    """Yield the most extreme value and then, while they are conventional, the two and three most extreme."""
    codes: list[float] = []
    others = sorted_values
    while len(others) and len(codes) < _MAX_CODES_PER_SIDE:
        code = float(others[0] if is_low else others[-1])
        codes = [*codes, code]
        if len(codes) > 1 and not all(map(_is_conventional, codes)):
            return
        others = (
            others[np.searchsorted(others, code, "right") :]
            if is_low
            else others[: np.searchsorted(others, code)]
        )
        if len(others) >= _MIN_OTHER_VALUES and len(sorted_values) - len(others) >= _MIN_OCCURRENCES:
            yield _Extreme(codes, others, float(others[0] - code if is_low else code - others[-1]))


def _find_distant_extremes(sorted_values: FloatArray) -> list[_Extreme]:
    sides = (filter(_is_distant, _iter_extremes(sorted_values, is_low)) for is_low in (True, False))
    return [extreme for side in sides if (extreme := next(side, None))]


def _has_wrong_sign(extreme: _Extreme) -> bool:
    """Return whether codes are negative, below nonnegative values that are too many for a rating scale."""
    return (
        extreme.codes[-1] < 0 <= extreme.others[0] and _count_levels(extreme.others) > _MAX_SCALE_LEVELS + 1
    )


def _is_distant(extreme: _Extreme) -> bool:
    """With the wrong sign, the gap needs only to exceed the range of the lowest quarter of the others."""
    codes, others, gap = extreme
    code = codes[-1]
    if code == 0 or gap <= 1 or (code % 1 and not _is_conventional(code)):
        return False
    if _has_wrong_sign(extreme):
        return bool(gap > others[len(others) // 4] - others[0])
    is_away_from_zero = (code < 0) == (code < others[0])
    # Among temperatures, -99 is nearer than other codes.
    min_ratio = 1 if code <= -99 and _is_conventional(code) else _MIN_GAP_TO_RANGE_RATIO
    is_far = gap > min_ratio * (others[-1] - others[0])
    return bool(is_far and is_away_from_zero and _count_levels(others) >= _MIN_OTHER_LEVELS)


def _is_sentinel(name: str, extreme: _Extreme, n_values: int, n_columns: Mapping[float, int]) -> bool:
    """Weigh the evidence on a distant extreme. `n_columns` counts the columns in which a value is one."""
    code = extreme.codes[0]
    is_rare = len(extreme.others) >= (1 - _MAX_UNSHARED_FRACTION) * n_values
    is_shared = n_columns[code] >= _MIN_SHARING_COLUMNS
    if code < 0:
        return _is_conventional(code) or is_shared or (is_rare and _has_wrong_sign(extreme))
    return _is_conventional(code) and (is_rare or is_shared) and not _is_possible_price(name, code)


def _is_isolated(sorted_values: FloatArray, value: float) -> bool:
    """Return whether `value` is the minimum or maximum, with no other value within half its magnitude."""
    if not len(sorted_values) or value not in (sorted_values[0], sorted_values[-1]):
        return False
    others = sorted_values[sorted_values != value]
    return not len(others) or np.abs(others - value).min() > abs(value) / 2


def _get_integer_levels(sorted_values: FloatArray) -> list[float]:
    """Return the distinct values, or [] unless they are integers and few enough for a scale and its codes."""
    levels: list[float] = []
    index = 0
    while index < len(sorted_values):
        levels.append(float(sorted_values[index]))
        if levels[-1] % 1 or len(levels) > _MAX_SCALE_LEVELS + 2 * _MAX_CODES_PER_SIDE:
            return []
        index = int(np.searchsorted(sorted_values, levels[-1], "right"))
    return levels


def _split_scale(levels: list[float]) -> tuple[tuple[int, int], list[float]] | None:
    """Return the ends of a scale that counts from 0 or 1, and its codes, if there is no other level."""
    low = 0 if 0 in levels else 1
    high = low - 1
    while high + 1 in levels:
        high += 1
    codes = [level for level in levels if not low <= level <= high]
    are_codes = all((code in (7, 8, 9) or _is_conventional(code)) and code != low - 1 for code in codes)
    return ((low, high), codes) if low < high < _MAX_SCALE_LEVELS and are_codes else None


def _detect_scale_codes(sorted_columns: Mapping[str, FloatArray]) -> dict[str, set[float]]:
    """Detect values off a rating scale, such as 9 in several items from 1 to 6, or 99 in a single one."""
    levels = {name: _get_integer_levels(values) for name, values in sorted_columns.items()}
    scales = {name: scale for name in levels if (scale := _split_scale(levels[name]))}
    n_containing = Counter(level for column_levels in levels.values() for level in column_levels)
    n_off_scale = Counter(code for _, codes in scales.values() for code in codes)
    # The long tail of a count has gaps by chance, but the highest level before such a gap is rare.
    n_items = Counter(
        (ends, code)
        for name, (ends, codes) in scales.items()
        for code in codes
        if (sorted_columns[name] == ends[1]).mean() >= _MIN_TOP_LEVEL_FRACTION
    )
    shared_codes = {
        code
        for (_, code), count in n_items.items()
        if count >= _MIN_SHARING_COLUMNS and 2 * n_off_scale[code] > n_containing[code]
    }
    detected: dict[str, set[float]] = {name: set() for name in sorted_columns}
    for name, (ends, codes) in scales.items():
        for code in codes:
            is_repeated = np.count_nonzero(sorted_columns[name] == code) >= _MIN_OCCURRENCES
            is_far = (code <= -7 or code >= 77) and not _is_possible_price(name, code)
            is_item = n_items[ends, code] >= _MIN_SHARING_COLUMNS
            if (code in shared_codes and (is_item or is_repeated)) or (is_far and is_repeated):
                detected[name].add(code)
    return detected
