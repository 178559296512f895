"""Kernels that fit the constants of a compiled model, for a squared or logistic loss."""

import math
from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.autodiff import (
    Program,
    Workspace,
    run_backward_pass,
    run_forward_pass,
)
from covey._algorithms.symbolic_regression.formula import PRODUCT
from covey._backend.jit import kernel
from covey._utils.arrays import FloatArray, IntArray

MAX_EXPONENT = 9.0

_REDUCTION_FASTMATH = {"reassoc", "contract"}
# Keeps the IRLS weight of a confidently classified row positive.
_MIN_LOGISTIC_VARIANCE = 1e-5
_MAX_STEP_HALVINGS = 5
_INITIAL_DAMPING = 1e-3
# The damping is multiplied by this after a rejected step, and divided by it after an accepted one.
_DAMPING_FACTOR = 8
# A rejected step raises the damping to at least this.
_MIN_RETRY_DAMPING = 1e-9
_MAX_STEP_ATTEMPTS = 7
# A step stalls if it lowers the deviance by less than this fraction of the mean deviance per row.
_STALL_TOLERANCE = 0.05
_MAX_STALLS = 2
# The same fraction, below which the initial Newton steps stop.
_NEWTON_TOLERANCE = 0.01


class Target(NamedTuple):
    y: FloatArray  # For a logistic model, the fraction of positives.
    sample_weight: FloatArray
    is_logistic: bool


@kernel(fastmath=_REDUCTION_FASTMATH)
def _dot(a: FloatArray, b: FloatArray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel(fastmath=_REDUCTION_FASTMATH)
def compute_deviance(
    output: FloatArray, target: Target, row_scale: FloatArray, residual: FloatArray
) -> float:
    """Return the deviance, and write the square roots of the IRLS weights and the scaled residuals."""
    y, weight, is_logistic = target
    deviance = 0.0
    if is_logistic:
        for i in range(len(y)):
            z = output[i]
            odds = math.exp(-abs(z))
            p_min = odds / (1 + odds)  # The probability of the less likely class.
            deviance += 2 * weight[i] * (np.log(1 + odds) + ((1 - y[i]) * z if z > 0 else -y[i] * z))
            row_scale[i] = math.sqrt(weight[i] * (p_min * (1 - p_min) + _MIN_LOGISTIC_VARIANCE))
            residual[i] = weight[i] * (y[i] - (1 - p_min if z > 0 else p_min)) / row_scale[i]
    else:
        for i in range(len(y)):
            row_scale[i] = math.sqrt(weight[i])
            residual[i] = row_scale[i] * (y[i] - output[i])
            deviance += residual[i] * residual[i]
    return deviance


@kernel
def _build_normal_equations(jacobian: FloatArray, residual: FloatArray, gram: FloatArray) -> None:
    """Write the lower triangle of jacobian @ jacobian.T to `gram`, with jacobian @ residual below it."""
    for i in range(len(jacobian)):
        gram[len(jacobian), i] = _dot(jacobian[i], residual)
        for j in range(i + 1):
            gram[i, j] = _dot(jacobian[i], jacobian[j])


@kernel
def _solve_cholesky(gram: FloatArray, ridge: FloatArray, n_unknowns: int) -> FloatArray:
    """Solve normal equations with `ridge` added to the diagonal. An undetermined unknown stays 0."""
    factor = np.zeros((n_unknowns + 1, n_unknowns))
    solution = np.zeros(n_unknowns)
    for j in range(n_unknowns):
        pivot = gram[j, j] + ridge[j] - _dot(factor[j], factor[j])
        if pivot > 1e-14 * gram[j, j]:
            root = math.sqrt(pivot)
            for i in range(j + 1, n_unknowns + 1):
                factor[i, j] = (gram[i, j] - _dot(factor[i], factor[j])) / root
            factor[j, j] = root
    for i in range(n_unknowns - 1, -1, -1):
        if factor[i, i] > 0:
            solution[i] = factor[n_unknowns, i] / factor[i, i]
            for j in range(i):
                factor[n_unknowns, j] -= factor[i, j] * solution[i]
    return solution


@kernel
def _update_coefficients(
    program: Program,
    constants: FloatArray,
    workspace: Workspace,
    target: Target,
    row_scale: FloatArray,
    residual: FloatArray,
    jacobian: FloatArray,
) -> float:
    """Take a Newton step in the coefficients, which is exact for least squares, and return the deviance.

    Updates `constants` and the root's values, and overwrites the last three arguments.
    """
    values = workspace.values
    start = program.offsets[len(program.ops) - 1]
    n_coefficients = len(constants) - start
    output = values[len(values) - 1]
    initial_deviance = compute_deviance(output, target, row_scale, residual)
    if not initial_deviance < np.inf:
        return np.inf
    for j in range(n_coefficients):
        term = values[program.children[start + j]]
        row = jacobian[j]
        for i in range(len(row)):
            row[i] = row_scale[i] * term[i]
    gram = np.zeros((n_coefficients + 1, n_coefficients))
    _build_normal_equations(jacobian[:n_coefficients], residual, gram)
    step = _solve_cholesky(gram, np.zeros(n_coefficients), n_coefficients)
    step_size = 1.0
    deviance = initial_deviance
    for _ in range(_MAX_STEP_HALVINGS):
        for j in range(n_coefficients):
            term = values[program.children[start + j]]
            change = step_size * step[j]
            constants[start + j] += change
            for i in range(len(output)):
                output[i] += change * term[i]
        deviance = compute_deviance(output, target, row_scale, residual)
        if deviance <= 1.0001 * initial_deviance or not target.is_logistic:
            break
        step_size = -abs(step_size) / 2  # The logistic step overshot: undo half of it.
    return deviance


@kernel
def _apply_step(
    program: Program,
    constants: FloatArray,
    jacobian_rows: IntArray,
    step: FloatArray,
    workspace: Workspace,
    trial: FloatArray,
) -> None:
    """Write constants + step to `trial`, with weights rescaled so that new exponents keep a term's size."""
    n_columns = len(workspace.values) - len(program.ops)
    for node in range(len(program.ops)):
        for edge in range(program.offsets[node], program.offsets[node + 1]):
            trial[edge] = constants[edge]
            if jacobian_rows[edge] < 0:
                continue
            trial[edge] += step[jacobian_rows[edge]]
            if program.ops[node] == PRODUCT:
                trial[edge] = min(max(trial[edge], -MAX_EXPONENT), MAX_EXPONENT)
                continue
            term = program.children[edge] - n_columns
            log_growth = 0.0
            for factor in range(program.offsets[term], program.offsets[term + 1]):
                if trial[factor] != constants[factor] and program.children[factor] < n_columns:
                    log = workspace.logs[program.children[factor]]
                    typical_log = (log[0] + log[len(log) // 2] + log[len(log) - 1]) / 3
                    if typical_log > -np.inf:
                        log_growth += (trial[factor] - constants[factor]) * typical_log
            trial[edge] = (trial[edge] + constants[edge] * log_growth) * math.exp(-log_growth)


@kernel
def fit_levenberg_marquardt(
    program: Program,
    constants: FloatArray,
    jacobian_rows: IntArray,
    workspace: Workspace,
    target: Target,
    max_iter: int,
) -> float:
    """Fit the free constants in place, and return the deviance. See `run_backward_pass` for `jacobian_rows`.

    The coefficients must be free. They are solved for after each step, as in variable projection.
    """
    n_rows = len(target.y)
    n_free = 0
    for row in jacobian_rows:
        n_free += row >= 0
    n_coefficients = len(constants) - program.offsets[len(program.ops) - 1]
    n_nonlinear = n_free - n_coefficients
    adjoints = np.zeros((len(program.ops), n_rows))
    row_scale = adjoints[len(adjoints) - 1]  # As the root's adjoint, it scales the whole Jacobian.
    residual = np.zeros(n_rows)
    jacobian = np.zeros((n_free, n_rows))
    gram = np.zeros((n_free + 1, n_free))
    trial = np.zeros(len(constants))
    max_diagonal = np.zeros(n_free)
    ridge = np.zeros(n_free)

    run_forward_pass(program, constants, workspace)
    deviance = np.inf
    max_newton_steps = 2 if n_nonlinear else 8
    for _ in range(max_newton_steps):
        previous_deviance = deviance
        deviance = _update_coefficients(program, constants, workspace, target, row_scale, residual, jacobian)
        if not deviance < (1 - _NEWTON_TOLERANCE / n_rows) * previous_deviance:
            break
    if not deviance < np.inf:
        return np.inf
    if n_nonlinear == 0:
        return deviance

    damping = _INITIAL_DAMPING
    n_stalls = 0
    for _ in range(max_iter):
        run_backward_pass(program, constants, jacobian_rows, workspace, adjoints, jacobian)
        _build_normal_equations(jacobian, residual, gram)
        trial_deviance = np.inf
        for _attempt in range(_MAX_STEP_ATTEMPTS):
            for j in range(n_nonlinear):
                max_diagonal[j] = max(max_diagonal[j] / 2, gram[j, j])
                ridge[j] = damping * max_diagonal[j]
            _apply_step(
                program, constants, jacobian_rows, _solve_cholesky(gram, ridge, n_free), workspace, trial
            )
            run_forward_pass(program, trial, workspace)
            trial_deviance = _update_coefficients(
                program, trial, workspace, target, row_scale, residual, jacobian
            )
            if trial_deviance < deviance:
                break
            damping = max(_DAMPING_FACTOR * damping, _MIN_RETRY_DAMPING)
        if not trial_deviance < deviance:
            break
        has_stalled = deviance - trial_deviance < _STALL_TOLERANCE * deviance / n_rows
        n_stalls = n_stalls + 1 if has_stalled else 0
        deviance = trial_deviance
        damping /= _DAMPING_FACTOR
        for edge in range(len(constants)):
            constants[edge] = trial[edge]
        if n_stalls == _MAX_STALLS:
            break
    return deviance
