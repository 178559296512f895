"""Kernels that evaluate a compiled formula, and differentiate it in reverse mode."""

import math
from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.formula import (
    ABS,
    ASIN,
    COS,
    EXP,
    LOG,
    PRODUCT,
    RADIUS,
    SIN,
    SUM,
    TANH,
)
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray


class Program(NamedTuple):
    """Nodes in postorder. Node i owns the edges offsets[i]:offsets[i + 1].

    Edge e reads the slot children[e] and has one constant.
    """

    ops: IntArray
    offsets: IntArray
    children: IntArray


class Workspace(NamedTuple):
    """One row per slot: the columns first, then the nodes. `logs` is valid only where it is needed."""

    values: FloatArray
    logs: FloatArray


@kernel(fastmath={"contract"})
def run_forward_pass(program: Program, constants: FloatArray, workspace: Workspace) -> None:
    """Compute the values of the nodes from those of the columns."""
    values, logs = workspace
    n_columns = len(values) - len(program.ops)
    n_rows = values.shape[1]
    for node in range(len(program.ops)):
        op = program.ops[node]
        start, stop = program.offsets[node], program.offsets[node + 1]
        out = values[n_columns + node]
        if op == SUM:
            for i in range(n_rows):
                out[i] = 0.0
            for edge in range(start, stop):
                term = values[program.children[edge]]
                weight = constants[edge]
                for i in range(n_rows):
                    out[i] += weight * term[i]
        elif op == PRODUCT:
            # Fractional powers share one exponential. Integer powers are multiplied out, to keep their sign.
            has_fractional_power = False
            for i in range(n_rows):
                out[i] = 0.0
            for edge in range(start, stop):
                slot = program.children[edge]
                exponent = constants[edge]
                if exponent != np.floor(exponent):
                    has_fractional_power = True
                    log = logs[slot]
                    if slot >= n_columns:
                        for i in range(n_rows):
                            log[i] = np.log(values[slot, i])
                    for i in range(n_rows):
                        out[i] += exponent * log[i]
            for i in range(n_rows):
                out[i] = math.exp(out[i]) if has_fractional_power else 1.0
            for edge in range(start, stop):
                base = values[program.children[edge]]
                exponent = constants[edge]
                if exponent == np.floor(exponent):
                    for _ in range(int(abs(exponent))):
                        for i in range(n_rows):
                            out[i] = out[i] * base[i] if exponent > 0 else out[i] / base[i]
        else:
            first = values[program.children[start]]
            last = values[program.children[stop - 1]]
            for i in range(n_rows):
                out[i] = _apply_function(op, first[i], last[i])


@inline_kernel
def _apply_function(op: int, x: float, y: float) -> float:
    """Evaluate a function. Only RADIUS and ANGLE read `y`."""
    if op == EXP:
        return math.exp(x)
    if op == LOG:
        return np.log(x)
    if op == SIN:
        return math.sin(x)
    if op == COS:
        return math.cos(x)
    if op == TANH:
        return math.tanh(x)
    if op == ASIN:
        return np.arcsin(x)
    if op == ABS:
        return abs(x)
    if op == RADIUS:
        return math.sqrt(x * x + y * y)
    return math.atan2(y, x)


@inline_kernel
def _compute_derivative(op: int, value: float, x: float, other: float, is_first: bool) -> float:
    """Return a function's derivative with respect to its argument `x`, given the function's `value`."""
    if op == EXP:
        return value
    if op == LOG:
        return 1 / x
    if op == SIN:
        return math.cos(x)
    if op == COS:
        return -math.sin(x)
    if op == TANH:
        return 1 - value * value
    if op == ASIN:
        return 1 / np.sqrt(1 - x * x)
    if op == ABS:
        return math.copysign(1.0, x)
    if op == RADIUS:
        return x / value
    return (-other if is_first else other) / (x * x + other * other)


@kernel
def run_backward_pass(
    program: Program,
    constants: FloatArray,
    jacobian_rows: IntArray,
    workspace: Workspace,
    adjoints: FloatArray,
    jacobian: FloatArray,
) -> None:
    """Propagate the root's adjoint, the last row of `adjoints`, to the other rows and to `jacobian`.

    Constant e has the row jacobian_rows[e], or -1 if it is not free. The row of an exponent is 0 if its base
    has negative values, which keeps the exponent an integer.
    """
    values, logs = workspace
    n_columns = len(values) - len(program.ops)
    n_rows = values.shape[1]
    for node in range(len(program.ops) - 1, -1, -1):
        op = program.ops[node]
        start, stop = program.offsets[node], program.offsets[node + 1]
        adjoint = adjoints[node]
        value = values[n_columns + node]
        for edge in range(start, stop):
            slot = program.children[edge]
            constant = constants[edge]
            child = values[slot]
            if slot >= n_columns:
                out = adjoints[slot - n_columns]
                other = values[program.children[start + stop - 1 - edge]]
                if op == SUM:
                    for i in range(n_rows):
                        out[i] = adjoint[i] * constant
                else:
                    for i in range(n_rows):
                        if op == PRODUCT:
                            derivative = constant * value[i] / child[i]
                        else:
                            derivative = _compute_derivative(op, value[i], child[i], other[i], edge == start)
                        out[i] = adjoint[i] * derivative if abs(derivative) < np.inf else 0.0
            if jacobian_rows[edge] < 0:
                continue
            out = jacobian[jacobian_rows[edge]]
            if op == SUM:
                for i in range(n_rows):
                    out[i] = adjoint[i] * child[i]
                continue
            log = logs[slot]
            has_negative = False
            for i in range(n_rows):
                has_negative |= child[i] < 0
            if slot >= n_columns and constant == np.floor(constant):  # The forward pass skipped this log.
                for i in range(n_rows):
                    log[i] = 0.0 if has_negative else np.log(child[i])
            for i in range(n_rows):
                out[i] = 0.0 if has_negative | (child[i] == 0) else adjoint[i] * value[i] * log[i]
