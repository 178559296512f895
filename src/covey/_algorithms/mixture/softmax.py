"""Responsibilities from log densities."""

import math

import numpy as np

from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray

# A lower responsibility becomes 0, which keeps products with it clear of the slow subnormal numbers.
_MIN_LOG_RESPONSIBILITY = -200.0
# The logarithm of the smallest normal float64, rounded up.
MIN_LOG_NORMAL = -708.0

# Adding 1.5 × 2⁵² rounds to an integer, and leaves it in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**52
_MANTISSA_BITS = 52
_EXPONENT_BIAS = 1023
_LOG_2 = math.log(2)
# The Taylor series of exp to degree 12, highest first. Its relative error is 2e-16 within ±log(2) / 2.
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(degree) for degree in range(12, -1, -1))


def apply_softmax(
    table: FloatArray, log_background: float = -np.inf, min_log: float = _MIN_LOG_RESPONSIBILITY
) -> FloatArray:
    """Overwrite the log(weight × density) in `table` with responsibilities. Return each sample's log density.

    `log_background` is that of one more component, which is uniform. A responsibility whose ratio to the
    sample's largest has a logarithm below `min_log` becomes 0.
    """
    maxima = table.max(axis=0, initial=log_background)
    totals = np.empty_like(maxima)
    _normalize_exponentials(table, float(log_background), min_log, maxima, totals)
    return maxima + np.log(totals)


@kernel(_nrt=False, fastmath={"contract"})
def _normalize_exponentials(
    table: FloatArray, log_background: float, min_log: float, maxima: FloatArray, totals: FloatArray
) -> None:
    for i in range(len(totals)):
        totals[i] = _compute_exp(log_background - maxima[i], min_log)
    for component in range(len(table)):
        for i in range(len(totals)):
            table[component, i] = _compute_exp(table[component, i] - maxima[i], min_log)
            totals[i] += table[component, i]
    for component in range(len(table)):
        for i in range(len(totals)):
            table[component, i] /= totals[i]


@kernel(_nrt=False, no_cpython_wrapper=True, forceinline=True, fastmath={"contract"})
def _compute_exp(x: float, min_x: float) -> float:
    """Return exp(x) for x <= 0, or 0 below `min_x`. Unlike a call to the C library, this vectorizes."""
    shifted = np.float64(x * (1 / _LOG_2) + _ROUNDING_OFFSET)
    remainder = x - (shifted - _ROUNDING_OFFSET) * _LOG_2
    series = 0.0
    for coefficient in _TAYLOR_COEFFICIENTS:
        series = series * remainder + coefficient
    power_of_two = np.int64((shifted.view(np.int64) + _EXPONENT_BIAS) << _MANTISSA_BITS).view(np.float64)
    return 0.0 if x < min_x else series * power_of_two
