"""The rounding-error model of the float32 distance computations.

Several algorithms compare distances in float32, and recompute in float64 the comparisons that rounding may
have decided. The bounds here select those comparisons, so a looser bound costs time but not accuracy.

Each operation has a relative error of at most the unit roundoff u. A dot product of n terms, summed in any
order, then satisfies |fl(x·y) - x·y| <= r |x| |y|, where

- r = n u / (1 - n u) in the worst case (Higham, 2002, "Accuracy and Stability of Numerical Algorithms"):
  `bound_dot_error`;
- r is proportional to sqrt(n) u with high probability, if the errors are independent (Higham and Mary, 2019,
  "A New Approach to Probabilistic Rounding Error Analysis"): `estimate_dot_error`.

Both take `n_extra_roundings`, the caller's allowance for the operations around the dot product: centering,
conversion to float32, adding norms and taking a square root.

The norm expansion |x|² + |y|² - 2 x·y of a squared distance therefore has an absolute error of at most

    r (|x| + |y|)² / 2  <=  r (|x|² + |y|²).

That is relative to the norms and not to the distance, so callers center the data first. The left side is also
at most r (4 |x|² + |x - y|²), which needs only one of the norms.

The functions that are marked `jitable` can be called from Python and from kernels.
"""

from typing import Any

import numpy as np

from covey._backend.jit import jitable

FLOAT32_UNIT_ROUNDOFF = 2.0**-24
# Multiplying a float32 bound by 1 ± FLOAT32_EPS compensates for rounding it to float32.
FLOAT32_EPS = 2 * FLOAT32_UNIT_ROUNDOFF

# Absolute errors that cover underflow, where the relative model fails: float32 is subnormal below 1.2e-38.
DISTANCE_UNDERFLOW = 1e-18
SQ_DISTANCE_UNDERFLOW = 1e-35
# Above this squared norm, the terms of a norm expansion may overflow float32, whose maximum is 3.4e38.
MAX_SQ_NORM = 1e30

# The bits of a norm expansion that may cancel, of the 24 in float32 and the 53 in float64.
_MAX_CANCELED_BITS_FLOAT32 = 5
_MAX_CANCELED_BITS_FLOAT64 = 13


@jitable
def bound_dot_error(n_terms: int, n_extra_roundings: int) -> float:
    """Return the worst-case relative error r of a float32 dot product."""
    first_order = (n_terms + n_extra_roundings) * FLOAT32_UNIT_ROUNDOFF
    # 1 + 2 n u >= 1 / (1 - n u) for n u <= 1/2, and stays positive beyond that.
    return first_order * (1 + 2 * first_order)


@jitable
def estimate_dot_error(n_terms: int, n_extra_roundings: int) -> float:
    """Return the probabilistic relative error r of a float32 dot product."""
    return FLOAT32_UNIT_ROUNDOFF * (n_extra_roundings + 2 * np.sqrt(n_terms))


@jitable
def bound_sq_distance_below(sq_distance: float, sq_norm: float, relative_error: float) -> float:
    """Return a lower bound on a squared distance from norm expansion. `sq_norm` is that of either row.

    The bound is 0 if the expansion is NaN or may have overflowed.
    """
    bound = sq_distance * (1 - relative_error) - 4 * relative_error * sq_norm - SQ_DISTANCE_UNDERFLOW
    return bound if (bound > 0) & (sq_norm < MAX_SQ_NORM) else 0.0


@jitable
def bound_sq_distance_above(sq_distance: float, sq_norm: float, relative_error: float) -> float:
    """Return an upper bound on a squared distance from norm expansion. `sq_norm` is that of either row."""
    return sq_distance * (1 + relative_error) + 4 * relative_error * sq_norm + SQ_DISTANCE_UNDERFLOW


def get_cancellation_threshold(dtype: np.dtype[Any]) -> Any:
    """Return the fraction of |x|² + |y|² at or below which a norm expansion in `dtype` must be recomputed.

    This is for distances that are returned rather than compared. Those above the threshold have a relative
    error of at most r / threshold. The result is a scalar of type `dtype`.
    """
    max_canceled_bits = _MAX_CANCELED_BITS_FLOAT32 if dtype == np.float32 else _MAX_CANCELED_BITS_FLOAT64
    return dtype.type(2.0**-max_canceled_bits)
