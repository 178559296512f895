"""Proposes the models that are one edit from a given model.

The adjoint of a node gives the first-order effect on the output of any change there. So one matrix product
ranks every basis function as an insertion at that node, and only the best are fitted.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.basis_library import FAMILIES, MONOMIAL, BasisLibrary
from covey._algorithms.symbolic_regression.description_length import FULL_PRECISION_COST, compute_term_cost
from covey._algorithms.symbolic_regression.formula import (
    ABS,
    ANGLE,
    ASIN,
    COLUMN,
    EXP,
    LOG,
    ONE,
    PRODUCT,
    RADIUS,
    SIN,
    SUM,
    TANH,
    Node,
    NodePath,
    get_operand,
    make_call,
    make_column,
    make_model,
    make_one_plus,
    make_product,
    make_sum,
    replace_operand,
    walk_tree,
)
from covey._algorithms.symbolic_regression.least_squares import orthonormalize_rows
from covey._algorithms.symbolic_regression.objective import Objective
from covey._algorithms.symbolic_regression.periodogram import Periodogram
from covey._algorithms.symbolic_regression.tape import FIXED
from covey._utils.arrays import FloatArray

# These bound the work of one expansion.
_MAX_SITES = 12
_MAX_WRAPPED_SITES = 4
_MAX_INSERTIONS = 16
# On pure noise, the best of all the basis functions seldom gains this many nats.
_SELECTION_PENALTY = 10
# New terms and monomials tend to gain more, once fitted, than the first-order estimate. In nats.
_GAIN_BONUS = 3
# A power with a smaller exponent is nearly a logarithm.
_MAX_LOG_EXPONENT = 0.4
# The maximum magnitude of the argument when a function first wraps a term, so that it is nearly linear.
_WRAPPED_MAGNITUDE = 0.8


class _Site(NamedTuple):
    """A sum or product. Adding c to it, or scaling it by 1 + c, adds c * sensitivity to the output."""

    path: NodePath
    node: Node
    values: FloatArray
    sensitivity: FloatArray


class _Insertion(NamedTuple):
    site: _Site
    formula: Node
    gain: float  # The estimated decrease in the loss.
    cost: float
    mean: float = 1.0  # The formula's mean, weighted by the squared sensitivity.


def generate_insertions(
    model: Node, objective: Objective, library: BasisLibrary, periodogram: Periodogram
) -> Iterator[Node]:
    """Yield models with one more basis function, sinusoid or outer function, unless only noise is left."""
    tape = objective.make_extended_tape(model)
    _, residual, jacobian, node_values, adjoints = objective.linearize_model(tape, tape.roles != FIXED)
    nodes = dict(_walk_mutable_nodes(model))
    sites = [
        _Site(path, node, values, adjoint * values if node.op == PRODUCT else adjoint)
        for path, values, adjoint in zip(tape.paths, node_values, adjoints, strict=True)
        if (node := nodes.get(path, ONE)) != ONE
    ]
    sites = [site for site in sites if 0 < np.abs(site.sensitivity).max() < np.inf]
    sites.sort(key=lambda site: (len(site.path), -site.sensitivity.std()))
    basis = orthonormalize_rows(jacobian)
    insertions: list[_Insertion] = []
    for site in sites[:_MAX_SITES]:
        insertions += _score_basis_functions(site, objective, library, basis, residual)
        insertions += _score_sinusoids(site, objective, periodogram, residual)
    # Whether the residual is noise is tested on all the rows, not on the effective size.
    gain_scale = max(min(objective.total_weight, objective.n_rows) / objective.effective_size, 1)
    if all(insertion.gain * gain_scale < max(insertion.cost, _SELECTION_PENALTY) for insertion in insertions):
        return
    insertions.sort(key=lambda insertion: insertion.cost - insertion.gain)
    for insertion in insertions[:_MAX_INSERTIONS]:
        yield from _apply_insertion(model, insertion)
    for site in sites[:_MAX_WRAPPED_SITES]:
        if not site.path:
            yield from _wrap_model(model, site.values)
        elif site.node.op == PRODUCT:
            yield from _wrap_term(model, site)


def _score_basis_functions(
    site: _Site, objective: Objective, library: BasisLibrary, basis: FloatArray, residual: FloatArray
) -> Iterator[_Insertion]:
    """Yield the best basis function of each family, and the best two monomials."""
    gains = objective.estimate_gain(library.compute_partial_r2(site.sensitivity, basis, residual), residual)
    weights = np.square(site.sensitivity / np.linalg.norm(site.sensitivity))
    for family in FAMILIES:
        members = np.flatnonzero(library.families == family)
        costs = library.costs[members]
        if not site.path:
            costs -= _GAIN_BONUS
        if family == MONOMIAL:
            costs -= _GAIN_BONUS
        for position in np.argsort(costs - gains[members])[: 2 if family == MONOMIAL else 1]:
            index = members[position]
            mean = (library.values[index] @ weights) * library.rms[index]
            yield _Insertion(site, library.formulas[index], gains[index], costs[position], mean)


def _score_sinusoids(
    site: _Site, objective: Objective, periodogram: Periodogram, residual: FloatArray
) -> Iterator[_Insertion]:
    """Yield sinusoids as terms, as terms with an amplitude proportional to a column, and as factors."""
    if len(site.path) > 1:
        return
    envelopes = [(ONE, site.sensitivity)]
    if not site.path:
        for index, values in enumerate(objective.columns[:2]):
            envelopes.append((make_column(index), site.sensitivity * values))
    for envelope, amplitude in envelopes:
        for partial_r2, sinusoid in periodogram.find_peaks(amplitude * residual):
            formula = make_product((envelope, 1.0), (sinusoid, 1.0))
            # Rounding will save about the cost of one constant.
            cost = compute_term_cost(formula, objective.n_columns) - FULL_PRECISION_COST
            yield _Insertion(site, formula, objective.estimate_gain(min(partial_r2, 0.999), residual), cost)


def _walk_mutable_nodes(model: Node) -> Iterator[tuple[NodePath, Node]]:
    """Yield the sums and products of a model, except those inside a radius or an angle."""
    polar_paths: list[NodePath] = []
    for path, node in walk_tree(model):
        if node.op in (RADIUS, ANGLE):
            polar_paths.append(path)
        elif node.op in (SUM, PRODUCT) and not any(path[: len(prefix)] == prefix for prefix in polar_paths):
            yield path, node


def _apply_insertion(model: Node, insertion: _Insertion) -> Iterator[Node]:
    """Yield the ways to insert a formula at a site. They are equivalent to first order."""
    path, node, *_ = insertion.site
    formula = insertion.formula
    if node.op == SUM:
        # A model's intercept stays last, and the fixed term of an inner sum stays first.
        index = len(node.operands) if path else 0
        yield replace_operand(model, (*path, index), (formula, 0.0), *node.operands[index : index + 1])
        return
    _, weight = get_operand(model, path)
    product = make_product((node, 1.0), (formula, 1.0))
    yield replace_operand(model, path, (node, weight), (product, 0.0))
    if any(base.op != COLUMN for base, _ in formula.operands):
        yield replace_operand(model, path, (product, weight / insertion.mean if insertion.mean else 0.0))
        return
    divisor = (make_one_plus(formula, 0.0), -1.0)
    exponential = (make_call(EXP, make_sum((formula, 0.0))), 1.0)
    for factor in divisor, exponential:
        yield replace_operand(model, path, (make_product((node, 1.0), factor), weight))


def _wrap_model(model: Node, output: FloatArray) -> Iterator[Node]:
    """Yield functions of a model with several terms, initialized to be nearly linear."""
    if len(model.operands) <= 2:
        return
    mean = output.mean()
    span = np.float64(np.ptp(output))
    normalized = make_sum(
        *((term, (weight - mean if term == ONE else weight) / span) for term, weight in model.operands)
    )
    for op in EXP, TANH, SIN:
        yield make_model(make_call(op, normalized))
    if output.min() > 0:
        yield make_model(make_product((model, 1.01)))


def _wrap_term(model: Node, site: _Site) -> Iterator[Node]:
    """Yield models with a function around one product, initialized to be nearly linear."""
    path, term, values, _ = site
    _, weight = get_operand(model, path)
    max_magnitude = np.abs(values).max()
    scale = _WRAPPED_MAGNITUDE / max_magnitude
    for op in TANH, SIN, ASIN:
        wrapped = make_call(op, make_sum((term, scale)))
        yield replace_operand(model, path, (wrapped, weight * max_magnitude / _WRAPPED_MAGNITUDE))
    if len(path) == 1:
        yield replace_operand(model, path, (make_call(LOG, make_one_plus(term, scale)), weight))
        for rate in 0.5 / max_magnitude, -0.5 / max_magnitude:
            yield replace_operand(model, path, (make_call(EXP, make_sum((term, rate))), weight))
            yield replace_operand(model, path, (make_product((make_one_plus(term, rate), -1.0)), weight))


def _find_common_factor(node: Node) -> Node:
    """Return the monomial whose removal leaves a sum with no denominator and no shared column."""
    term_powers = [dict(term.operands) for term, _ in node.operands]
    columns = {base for powers in term_powers for base in powers if base.op == COLUMN}
    return make_product(*((base, min(powers.get(base, 0.0) for powers in term_powers)) for base in columns))


def generate_reductions(model: Node) -> Iterator[Node]:
    """Yield simpler models: without a term, a factor, a function, a denominator or an unusual power."""
    for path, node in _walk_mutable_nodes(model):
        for index, (child, constant) in enumerate(node.operands):
            child_path = (*path, index)
            if node.op == PRODUCT and abs(constant) < _MAX_LOG_EXPONENT:
                yield replace_operand(model, child_path, (make_call(LOG, child), 1.0))
            if child.op == SUM and (common := _find_common_factor(child)) != ONE:
                quotient = make_sum(
                    *((make_product((term, 1.0), (common, -1.0)), weight) for term, weight in child.operands)
                )
                siblings = node.operands[:index] + node.operands[index + 1 :]
                factored = make_product(*siblings, (common, constant), (quotient, constant))
                yield replace_operand(model, path, (factored, get_operand(model, path)[1]))
            if child.op == RADIUS and constant != 1:
                yield replace_operand(model, child_path, (child, 1.0))
            is_intercept = child == ONE and not path
            is_only_term = node.op == SUM and len(node.operands) == 1
            if child.op == COLUMN or is_intercept or is_only_term:
                continue
            yield replace_operand(model, child_path)
            if child.op in (SIN, TANH, ASIN, ABS, LOG, EXP):
                yield replace_operand(model, child_path, (child.operands[0][0], constant))
