"""The errors for input whose sum of squares is NaN, overflows or underflows."""

from typing import NoReturn

import numpy as np

from covey._utils.arrays import Array
from covey._utils.exceptions import InputError

# The square of a smaller number is subnormal or zero in float64.
MIN_SQUARABLE = float(np.sqrt(np.finfo(np.float64).tiny))


def raise_non_finite(X: Array) -> NoReturn:
    """Raise an InputError that names the cause, for rows whose sum of squares is not finite."""
    for name, predicate in (("NaN", np.isnan), ("infinity", np.isinf)):
        is_affected = predicate(X).any(axis=0)
        if is_affected.any():
            raise InputError(
                f"Input X contains {name} in column {is_affected.argmax()}; impute or drop those rows."
            )
    raise InputError(f"Input X contains values too large to square, up to {np.abs(X).max():.3g}; rescale it.")


def check_ranges_squarable(low: Array, high: Array) -> None:
    """Raise InputError if the rows differ, but all of their squared differences underflow.

    `low` and `high` are the minimum and maximum of each column.
    """
    max_range = float(np.subtract(high, low, dtype=np.float64).max())
    if 0 < max_range < MIN_SQUARABLE:
        raise InputError(f"Input X has differences too small to square, at most {max_range:.3g}; rescale it.")
