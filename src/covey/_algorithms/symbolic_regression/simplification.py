"""Algebraic simplification: rewrites a formula in a canonical form with the same values."""

import math

import numpy as np

from covey._algorithms.symbolic_regression.formula import (
    ABS,
    ANGLE,
    ASIN,
    COLUMN,
    COS,
    EXP,
    LOG,
    ONE,
    PRODUCT,
    RADIUS,
    SIN,
    SUM,
    TANH,
    Node,
    Operand,
    is_raw_column,
    make_call,
    make_product,
    make_sum,
)

_UFUNCS: dict[int, np.ufunc] = {
    EXP: np.exp,
    LOG: np.log,
    SIN: np.sin,
    COS: np.cos,
    TANH: np.tanh,
    ASIN: np.arcsin,
    ABS: np.abs,
}


def simplify_formula(node: Node) -> Node:
    """Drop a sum's zeros, merge its like terms, and move scale factors outward. The constant comes last."""
    weights: dict[Node, float] = {}
    for term, weight in node.operands:
        if weight:
            for simplified, scale in _simplify_term(term):
                weights[simplified] = weights.get(simplified, 0.0) + weight * scale
    operands = [(term, weight) for term, weight in weights.items() if weight]
    operands.sort(key=lambda operand: (operand[0] == ONE, operand))
    return Node(SUM, tuple(operands))


def _simplify_term(term: Node) -> tuple[Operand, ...]:
    """Return the weighted terms that a product equals: several if it reduces to a sum."""
    weight = 1.0
    factors = []
    exp_terms = []  # All the exponentials merge into one.
    for base, exponent in term.operands:
        if not exponent:
            continue
        if base.op == EXP:
            argument, _ = base.operands[0]
            exp_terms += [(inner, scale * exponent) for inner, scale in argument.operands]
            continue
        base, scale = _simplify_base(base)
        if scale < 0 and exponent % 1:
            base = _negate_formula(base)
            scale = -scale
        weight *= float(np.float64(scale) ** exponent)
        factors.append((base, exponent))
    if exp_terms:
        variable_terms, constant = _split_constant(simplify_formula(make_sum(*exp_terms)))
        weight *= float(np.exp(constant))
        if variable_terms:
            factors.append((make_call(EXP, make_sum(*variable_terms)), 1.0))
    term = make_product(*factors)
    if len(term.operands) == 1:
        base, exponent = term.operands[0]
        if base.op == SUM and exponent == 1:
            return tuple((inner, scale * weight) for inner, scale in base.operands)
    return ((term, weight),)


def _simplify_base(base: Node) -> Operand:
    """Return a simpler base, and the scale that was factored out of it."""
    if base.op == COLUMN:
        return base, 1.0
    if base.op == SUM:
        return _normalize_sum(simplify_formula(base))
    arguments = [simplify_formula(argument) for argument, _ in base.operands]
    if base.op == RADIUS:
        return make_call(RADIUS, *sorted(arguments)), 1.0
    if base.op == ANGLE:
        return make_call(ANGLE, *arguments), 1.0
    (argument,) = arguments
    variable_terms, constant = _split_constant(argument)
    if not variable_terms:
        return ONE, float(_UFUNCS[base.op](constant))
    if base.op in (SIN, COS):
        return _simplify_sinusoid(variable_terms, constant + math.pi / 2 if base.op == COS else constant)
    if base.op == LOG and len(argument.operands) == 1:
        term, scale = variable_terms[0]
        _, power = term.operands[0]
        if scale > 0 and power % 2:  # The base of an even power may be negative.
            root = Node(PRODUCT, tuple((inner, exponent / power) for inner, exponent in term.operands))
            operands = (make_call(LOG, root), power), (ONE, math.log(scale))
            return _normalize_sum(make_sum(*(operand for operand in operands if operand[1])))
    if base.op == ABS:
        argument, scale = _normalize_sum(argument)
        return make_call(ABS, argument), abs(scale)
    return make_call(base.op, argument), 1.0


def _normalize_sum(node: Node) -> Operand:
    """Factor out the leading weight of a sum, so that it has the form x - 3, or else 1 + 2*x*y."""
    operands = node.operands
    if len(operands) < 2:
        return operands[0] if operands else (ONE, 0.0)
    if operands[-1][0] == ONE and not is_raw_column(operands[0][0]):
        operands = operands[-1:] + operands[:-1]
    _, scale = operands[0]
    return make_sum(*((term, weight / scale) for term, weight in operands)), scale


def _simplify_sinusoid(terms: list[Operand], phase: float) -> Operand:
    """Rewrite sin(terms + phase) as ± a sine or cosine with a positive frequency and the smallest phase."""
    if terms[0][1] < 0:
        terms = [(term, -weight) for term, weight in terms]
        phase = math.pi - phase
    quarter_turns = float(np.rint(phase / (math.pi / 2)))
    phase -= quarter_turns * math.pi / 2
    argument = make_sum(*terms, (ONE, phase)) if abs(phase) > 1e-12 else make_sum(*terms)
    sign = -1.0 if quarter_turns % 4 > 1 else 1.0
    return make_call(COS if quarter_turns % 2 else SIN, argument), sign


def _split_constant(node: Node) -> tuple[list[Operand], float]:
    """Return a sum's variable terms, and its constant."""
    return [operand for operand in node.operands if operand[0] != ONE], dict(node.operands).get(ONE, 0.0)


def _negate_formula(node: Node) -> Node:
    if node.op == SUM:
        return make_sum(*((term, -weight) for term, weight in node.operands))
    return make_sum((node, -1.0))
