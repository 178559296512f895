"""The choice of a column's axis, so that neither skew nor outliers compress the bulk of its values."""

import numpy as np

from covey._algorithms.sampling import get_sorted_quantile
from covey._results.column_scale import ColumnScale, ValueFormat
from covey._utils.arrays import FloatArray

# The step between distinct values is estimated from at most this many values.
_MAX_STEP_SAMPLE_SIZE = 5000
# A column is skewed if its 98th percentile is this many times farther from the median than its 2nd.
_MIN_TAIL_RATIO = 5
# An asinh axis needs this many steps below the 98th percentile. It stays linear for the first few steps, so
# that small counts do not leave empty histogram bins between them.
_MIN_ASINH_STEPS = 30
_MIN_LINEAR_STEPS = 6
# A linear axis extends beyond the 2nd and 98th percentiles by at most this fraction of their distance.
_MAX_OVERHANG = 0.5
_MARGIN_FRACTION = 0.03


def fit_column_scale(
    name: str, sorted_values: FloatArray, value_format: ValueFormat, is_discrete: bool
) -> ColumnScale:
    """Return an asinh scale for a nonnegative, heavily skewed column, and else a clipped linear scale."""
    minimum, low, median, high, maximum = (
        get_sorted_quantile(sorted_values, fraction) for fraction in (0, 0.02, 0.5, 0.98, 1)
    )
    distinct_values = np.unique(sorted_values[:: len(sorted_values) // _MAX_STEP_SAMPLE_SIZE + 1])
    step = float(np.diff(distinct_values).min()) if len(distinct_values) > 1 else 0.0
    is_skewed = minimum >= 0 and high - median > _MIN_TAIL_RATIO * (median - low)
    if is_skewed and high > _MIN_ASINH_STEPS * step and not (is_discrete or value_format.is_date):
        positive_values = sorted_values[sorted_values > 0]
        first_decile = float(positive_values[len(positive_values) // 10])
        asinh_scale = max(first_decile, _MIN_LINEAR_STEPS * step)
        start, stop = np.arcsinh(np.array([minimum, maximum]) / asinh_scale)
        return ColumnScale(
            name, value_format, (minimum, maximum), asinh_scale, _add_margin(start, stop, 0), 0
        )
    overhang = _MAX_OVERHANG * (high - low) if high > low else np.inf
    start = max(minimum, low - overhang)
    stop = min(maximum, high + overhang)
    return ColumnScale(name, value_format, (start, stop), None, _add_margin(start, stop, step), step)


def _add_margin(start: float, stop: float, step: float) -> tuple[float, float]:
    """Widen an interval by at least half a `step`, which the outer bars of a discrete column need."""
    margin = max(step / 2, _MARGIN_FRACTION * (stop - start)) or 0.5 * abs(start) or 1
    return start - margin, stop + margin
