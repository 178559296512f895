"""Refines a coarsely fitted model: fits it to convergence, rounds its constants and prunes its terms."""

from itertools import pairwise

import numpy as np

from covey._algorithms.symbolic_regression.constant_rounding import RoundingStep, round_constants
from covey._algorithms.symbolic_regression.description_length import (
    FULL_PRECISION_COST,
    compute_column_cost,
    select_free_constants,
)
from covey._algorithms.symbolic_regression.formula import Node, ensure_intercept
from covey._algorithms.symbolic_regression.least_squares import compute_whitening_matrix
from covey._algorithms.symbolic_regression.objective import FAILED_FIT, Objective, ScoredModel
from covey._algorithms.symbolic_regression.simplification import simplify_formula
from covey._algorithms.symbolic_regression.tape import COEFFICIENT, EXPONENT, FIXED, Tape
from covey._utils.arrays import BoolArray, FloatArray

# Refinement and pruning repeat only while the score falls by more than this many nats.
MIN_IMPROVEMENT = 0.5

_MAX_ROUNDING_PASSES = 3
# Levenberg-Marquardt iterations: for the first fit, after a rounding, and between rounding passes.
_MAX_ITER = 40
_REFIT_MAX_ITER = 15
_RESTART_MAX_ITER = 10
# The loss, in nats, that cutting the digits of all the constants may add.
_MAX_TRUNCATION_LOSS = 0.3


def refine_model(objective: Objective, tape: Tape, is_free: BoolArray) -> ScoredModel:
    """Fit the free constants in place, round those that allow it, drop the zeros, and score the result."""
    if not objective.fit_constants(tape, is_free, _MAX_ITER) < np.inf:
        return FAILED_FIT
    best = _score_simplified(objective, tape)
    for _ in range(_MAX_ROUNDING_PASSES):
        rounded = _round_and_refit(objective, tape, is_free, best)
        if not rounded.score < best.score - MIN_IMPROVEMENT:
            return min(best, rounded, key=lambda fit: fit.score)
        best = rounded
        tape = Tape(best.model, objective.n_columns)
        is_free = tape.roles != FIXED
        objective.fit_constants(tape, is_free, _RESTART_MAX_ITER)
    return best


def prune_terms(objective: Objective, model: Node) -> ScoredModel:
    """Drop the terms that gain less than they cost, and round nothing else."""
    tape = Tape(model, objective.n_columns)
    is_coefficient = tape.roles == COEFFICIENT
    if steps := _plan_rounding(objective, tape, is_coefficient):
        tape.constants[is_coefficient] = steps[-1].constants
    return _score_simplified(objective, tape)


def snap_exponents(objective: Objective, model: Node) -> ScoredModel:
    """Force every exponent to the nearest half, which may reveal the exact law behind an approximation."""
    tape = Tape(model, objective.n_columns)
    constants = np.where(tape.roles == EXPONENT, np.rint(2 * tape.constants) / 2, tape.constants)
    return _refit_model(objective, tape.to_tree(constants))


def truncate_constants(objective: Objective, fit: ScoredModel) -> ScoredModel:
    """Cut the constants that are not round to the fewest significant digits that barely raise the loss."""
    tape = Tape(fit.model, objective.n_columns)
    is_unrounded = select_free_constants(tape, FULL_PRECISION_COST) & (tape.roles != COEFFICIENT)
    if not is_unrounded.any():
        return fit
    constants = tape.constants[is_unrounded]
    for n_digits in range(2, 8):
        tape.constants[is_unrounded] = [float(f"{constant:.{n_digits}g}") for constant in constants]
        truncated = objective.score_model(tape.to_tree(tape.constants))
        if truncated.loss < fit.loss + _MAX_TRUNCATION_LOSS:
            return truncated
    return fit


def _round_and_refit(objective: Objective, tape: Tape, is_free: BoolArray, best: ScoredModel) -> ScoredModel:
    """Return the first rounding that scores as well as `best`, or else the last one tried."""
    steps = _plan_rounding(objective, tape, is_free)
    fit = best
    # The quadratic approximation can be wrong, so a failed rounding is retried with fewer steps.
    for n_steps in sorted({len(steps), len(steps) * 2 // 3, len(steps) // 3} - {0}, reverse=True):
        adjusted = tape.constants.copy()
        adjusted[is_free] = steps[n_steps - 1].constants
        fit = _refit_model(objective, tape.to_tree(adjusted))
        if not fit.loss < np.inf:  # Start again without the adjustments to the other constants.
            rounded_indices = np.flatnonzero(is_free)[[step.rounded_index for step in steps[:n_steps]]]
            unadjusted = tape.constants.copy()
            unadjusted[rounded_indices] = adjusted[rounded_indices]
            fit = _refit_model(objective, tape.to_tree(unadjusted))
        if fit.score < best.score + 1e-6:
            break
    return fit


def _score_simplified(objective: Objective, tape: Tape) -> ScoredModel:
    return objective.score_model(simplify_formula(tape.to_tree(tape.constants)))


def _refit_model(objective: Objective, model: Node) -> ScoredModel:
    """Fit the constants that are not round, and score the result."""
    tape = Tape(ensure_intercept(simplify_formula(model)), objective.n_columns)
    is_free = select_free_constants(tape, FULL_PRECISION_COST)
    if not objective.fit_constants(tape, is_free, _REFIT_MAX_ITER) < np.inf:
        return FAILED_FIT
    return _score_simplified(objective, tape)


def _plan_rounding(objective: Objective, tape: Tape, is_free: BoolArray) -> list[RoundingStep]:
    """Return the greedy sequence of roundings of the free constants."""
    deviance, _, jacobian, *_ = objective.linearize_model(tape, is_free)
    dispersion = objective.estimate_dispersion(deviance)
    constants = tape.constants[is_free]
    roles = tape.roles[is_free]
    savings = _estimate_zero_savings(tape)[is_free]
    # To first order, exponents can compensate for a dropped term, but only other weights really can. So a
    # weight that is significant given the other weights alone must not become 0.
    is_weight = roles != EXPONENT
    variances = np.square(compute_whitening_matrix(jacobian[is_weight])).sum(axis=0) * dispersion
    is_significant = np.square(constants[is_weight]) > 2 * variances * (
        savings[is_weight] + FULL_PRECISION_COST
    )
    savings[np.flatnonzero(is_weight)[is_significant]] = -np.inf
    whitening = compute_whitening_matrix(jacobian)
    return round_constants(constants, whitening.T @ whitening * dispersion, roles, savings)


def _estimate_zero_savings(tape: Tape) -> FloatArray:
    """Estimate the cost of each edge's subtree, which is saved if the edge's constant becomes 0."""
    children = tape.program.children.tolist()
    slot_costs = [compute_column_cost(tape.n_columns)] * tape.n_columns
    for start, stop in pairwise(tape.program.offsets.tolist()):
        edges = (edge for edge in range(start, stop) if abs(tape.constants[edge]) > 0)
        slot_costs.append(0.5 + sum(slot_costs[children[edge]] + 0.5 for edge in edges))
    savings = np.array(slot_costs)[tape.program.children]
    savings[tape.roles == COEFFICIENT] += 2 - FULL_PRECISION_COST
    savings[-1] = -np.inf  # The intercept is never dropped.
    return savings
