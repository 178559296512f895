"""The description length (cost) of formulas and constants, in nats.

By the minimum description length principle, a formula is kept when it raises the log-likelihood by more than
it costs. A cost is roughly the logarithm of the number of alternatives that the search had, so a chance fit
rarely covers it.
"""

import math
from functools import lru_cache

import numpy as np

from covey._algorithms.symbolic_regression.formula import (
    ANGLE,
    COLUMN,
    COS,
    ONE,
    RADIUS,
    SIN,
    SUM,
    Node,
    is_raw_column,
)
from covey._algorithms.symbolic_regression.tape import (
    COEFFICIENT,
    EXPONENT,
    FIXED,
    RADIANS,
    ROLES,
    WEIGHT,
    Tape,
)
from covey._utils.arrays import BoolArray, FloatArray, IntArray

# The cost of a constant that is not round.
FULL_PRECISION_COST = 5.0
# A constant of at least this cost is a fitted value cut to a few digits, and counts as a free parameter.
FREE_PARAMETER_COST = 3.9

# The candidates for rounding a constant: 0, ±1, multiples of each step, and 1 to 7 significant digits.
_STEPS = np.array([1, 1 / 2, 1 / 3, 1 / 4, math.pi / 4])
_EXTRA_DIGITS = np.arange(7)
_DIGIT_COSTS = [4.0, 4.4, 4.7, 4.8, 4.9, 4.93, 4.96]
_STEP_CANDIDATES = slice(2, 2 + len(_STEPS))
_DIGIT_CANDIDATES = slice(_STEP_CANDIDATES.stop, None)

# The cost of each candidate, by the constant's role.
_CANDIDATE_COSTS = np.full((len(ROLES), _STEP_CANDIDATES.stop + len(_DIGIT_COSTS)), np.inf)
_CANDIDATE_COSTS[FIXED] = 0
_CANDIDATE_COSTS[EXPONENT] = [0, 0.3, 0.7, 2, 3.5, 3.8, np.inf, *_DIGIT_COSTS]
_CANDIDATE_COSTS[WEIGHT] = [0, 0.5, 1.5, 2.5, 4.5, 4.2, np.inf, *_DIGIT_COSTS]
_CANDIDATE_COSTS[RADIANS] = [0, 0.5, 1.5, 2.5, 4.5, 4.2, 2.5, *_DIGIT_COSTS]
# A coefficient depends on the units of the data, so it is only ever rounded to 0.
_CANDIDATE_COSTS[COEFFICIENT, 0] = 0

# Each occurrence of a column costs this, plus the logarithm of the number of columns.
_COLUMN_COST = 0.7
_RAW_TERM_COST = 1
_FORMULA_TERM_COST = 3
_SUM_COST = 1.5
_CALL_COST = 2.5
# High powers overfit the extreme rows, so each unit of an exponent beyond the threshold costs extra.
_HIGH_POWER_THRESHOLD = 3
_HIGH_POWER_COST = 1.5
# A radius or angle about any center is a common feature, so the center's coordinates cost less.
_POLAR_CENTER_DISCOUNT = 0.4
# Long equations are hard to read, so the squares of the total and of each formula's cost are added.
_TOTAL_SQUARE_DIVISOR = 600
_FORMULA_SQUARE_DIVISOR = 200


def get_rounding_candidates(constants: FloatArray, roles: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each constant's round values and their costs, both of shape (n_constants, n_candidates)."""
    magnitudes = np.abs(constants)[:, None] + 1e-300
    steps = np.ones((len(constants), _CANDIDATE_COSTS.shape[1]))
    steps[:, _STEP_CANDIDATES] = _STEPS
    steps[:, _DIGIT_CANDIDATES] = 10.0 ** (np.floor(np.log10(magnitudes)) - _EXTRA_DIGITS)
    values = np.rint(constants[:, None] / steps) * steps
    values[:, 0] = 0
    values[:, 1] = np.copysign(1, constants)
    costs = _CANDIDATE_COSTS[roles]
    costs[:, _STEP_CANDIDATES] += np.log(np.maximum(magnitudes, 1))
    return values, costs


@lru_cache(4096)
def compute_constant_cost(constant: float, role: int) -> float:
    values, costs = get_rounding_candidates(np.array([constant]), np.array([role]))
    is_equal = np.abs(values - constant) <= 1e-13 * abs(constant)
    return float(costs[is_equal].min(initial=FULL_PRECISION_COST))


def select_free_constants(tape: Tape, min_cost: float) -> BoolArray:
    """Return a mask of the coefficients, and of the other constants that cost at least `min_cost`."""
    return np.array(
        [
            role == COEFFICIENT or (role != FIXED and compute_constant_cost(constant, role) >= min_cost)
            for constant, role in zip(tape.constants.tolist(), tape.roles.tolist(), strict=True)
        ]
    )


def compute_column_cost(n_columns: int) -> float:
    return math.log(n_columns) + _COLUMN_COST


def compute_term_cost(term: Node, n_columns: int) -> float:
    """Return the cost of one term of a model. The intercept is free."""
    if term == ONE:
        return 0.0
    base_cost = _RAW_TERM_COST if is_raw_column(term) else _FORMULA_TERM_COST
    return base_cost + _compute_product_cost(term, n_columns)


def compute_model_cost(model: Node, n_columns: int) -> float:
    """Return the cost of a model, which is superlinear in the costs of its formulas."""
    term_costs = {term: compute_term_cost(term, n_columns) for term, _ in model.operands}
    formula_costs = [cost for term, cost in term_costs.items() if not is_raw_column(term)]
    return (
        sum(term_costs.values())
        + sum(formula_costs) ** 2 / _TOTAL_SQUARE_DIVISOR
        + sum(cost * cost for cost in formula_costs) / _FORMULA_SQUARE_DIVISOR
    )


@lru_cache(4096)
def _compute_product_cost(term: Node, n_columns: int) -> float:
    cost = 0.0
    for base, exponent in term.operands:
        cost += _HIGH_POWER_COST * max(abs(exponent) - _HIGH_POWER_THRESHOLD, 0)
        exponent_cost = compute_constant_cost(exponent, EXPONENT)
        if base.op == COLUMN:
            cost += exponent_cost + compute_column_cost(n_columns)
            continue
        if base.op == SUM:
            cost += _SUM_COST + exponent_cost
            arguments = [base]
        else:
            cost += _CALL_COST + 2 * exponent_cost
            arguments = [argument for argument, _ in base.operands]
        discount = _POLAR_CENTER_DISCOUNT if base.op in (RADIUS, ANGLE) else 1
        role = RADIANS if base.op in (SIN, COS) else WEIGHT
        for argument in arguments:
            cost += sum(
                discount * compute_constant_cost(weight, role) + _compute_product_cost(inner_term, n_columns)
                for inner_term, weight in argument.operands
            )
    return cost
