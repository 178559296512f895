"""The library of basis functions: thousands of small formulas, evaluated once, that can extend a model."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations, islice, product
from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.description_length import compute_term_cost
from covey._algorithms.symbolic_regression.formula import (
    ABS,
    ANGLE,
    ASIN,
    COS,
    EXP,
    LOG,
    RADIUS,
    SIN,
    TANH,
    Node,
    as_term,
    make_call,
    make_column,
    make_offset,
    make_one_plus,
    make_product,
    make_sum,
)
from covey._algorithms.symbolic_regression.least_squares import compute_partial_r2
from covey._algorithms.symbolic_regression.objective import Objective
from covey._algorithms.symbolic_regression.tape import FormulaEvaluator, evaluate_formulas
from covey._utils.arrays import FloatArray

# The best of each family is tried, so that near misses from one family cannot exclude the others.
MONOMIAL, ALGEBRAIC, PERIODIC, TRANSCENDENTAL, LOCAL, POLAR, RADIAL_DECAY = FAMILIES = range(7)

# (max_rows, n_monomials). Few rows cannot distinguish thousands of monomials, and many rows make them slow.
_MONOMIAL_COUNTS = ((30, 200), (100, 1000), (300, 2500), (1200, 1000), (math.inf, 400))
_MAX_DEGREE = 6
# Each coordinate of a relevant radius is relevant by itself, so both rank among the first columns.
_MAX_POLAR_COLUMNS = 12
# Pairs among this many first columns also get a grid of centers.
_MAX_CENTER_GRID_COLUMNS = 3
# A radius needs columns in similar units: the ratio of their standard deviations is below this.
_MAX_POLAR_SCALE_RATIO = 5
# The quantiles of a column at which kinks, steps and bumps are located.
_LOCATION_QUANTILES = np.linspace(0.1, 0.9, 5)
# The maximum magnitudes to which the argument of a function is scaled.
_ARGUMENT_MAGNITUDES = (0.1, 0.4, 0.9, 3, 10)

_Entry = tuple[int, Node]  # A family and a formula.


class _BasisGroup(NamedTuple):
    """Basis functions, compiled but not yet evaluated."""

    formulas: list[Node]
    families: list[int]
    costs: list[float]
    evaluator: FormulaEvaluator


class BasisLibrary:
    """The basis functions that are finite on `X`, with their float32 `values` divided by their `rms`."""

    def __init__(self, X: FloatArray, *groups: _BasisGroup) -> None:
        values = np.vstack([group.evaluator(X) for group in groups])
        rms = np.sqrt(np.einsum("ij,ij->i", values, values) / len(X))
        families = np.concatenate([group.families for group in groups])
        # The sine of a multiple of π is rounding error, which the scaling would amplify into a signal.
        min_rms = np.where(families == PERIODIC, 1e-8, 1e-100)
        usable = np.flatnonzero((rms > min_rms) & (rms < 1e100))
        formulas = [formula for group in groups for formula in group.formulas]
        self.formulas = [formulas[index] for index in usable]
        self.families = families[usable]
        self.costs = np.concatenate([group.costs for group in groups])[usable]
        self.rms = rms[usable]
        self.values = (values[usable] / self.rms[:, None]).astype(np.float32)
        self.is_square = np.array([[power for _, power in term.operands] == [2] for term in self.formulas])
        self._sq_values = np.square(self.values)

    def compute_partial_r2(
        self, sensitivity: FloatArray, basis: FloatArray, residual: FloatArray
    ) -> FloatArray:
        """Return the fraction of `residual` that each formula times `sensitivity` explains beyond `basis`."""
        residual = residual - (basis @ residual) @ basis
        sensitivity = sensitivity / np.abs(sensitivity).max()
        sq_norms = self._sq_values @ np.square(sensitivity, dtype=np.float32)
        return compute_partial_r2(self.values, sq_norms, basis, residual, sensitivity)


def build_default_library(objective: Objective) -> BasisLibrary:
    """Return the basis functions to try on any data."""
    n_monomials = next(count for max_rows, count in _MONOMIAL_COUNTS if objective.n_rows <= max_rows)
    return BasisLibrary(
        objective.X,
        _get_standard_group(objective.n_columns, n_monomials),
        _compile_group(_generate_located_formulas(objective.X), objective.n_columns),
    )


def build_library_from_monomials(objective: Objective, monomials: list[Node]) -> BasisLibrary:
    """Return the common functions, at several scales, of powers of monomials that are known to matter."""
    arguments = [make_product((node, power)) for node in monomials for power in (1.0, -1.0, 2.0, -2.0)]
    max_magnitudes = np.abs(evaluate_formulas(arguments, objective.X)).max(axis=1).tolist()
    entries: list[_Entry] = []
    for argument, max_magnitude in zip(arguments, max_magnitudes, strict=True):
        entries += _generate_functions(argument, 1.0)
        if max_magnitude > 0:
            for magnitude in _ARGUMENT_MAGNITUDES:
                entries += _generate_functions(argument, magnitude / max_magnitude)
    return BasisLibrary(objective.X, _compile_group(iter(entries), objective.n_columns))


def generate_monomials(n_columns: int) -> Iterator[Node]:
    """Yield products of positive and negative integer powers of the columns, in order of degree."""
    for degree in range(1, _MAX_DEGREE + 1):
        for n_factors in range(min(degree, n_columns), 0, -1):
            for cuts in combinations(range(1, degree), n_factors - 1):
                degrees = np.diff([0, *cuts, degree]).tolist()
                for columns in combinations(map(make_column, range(n_columns)), n_factors):
                    for powers in product(*((float(power), -float(power)) for power in degrees)):
                        yield make_product(*zip(columns, powers, strict=True))


def _compile_group(entries: Iterator[_Entry], n_columns: int) -> _BasisGroup:
    families, nodes = zip(*entries, strict=True)
    formulas = [as_term(node) for node in nodes]
    costs = [compute_term_cost(formula, n_columns) for formula in formulas]
    return _BasisGroup(formulas, list(families), costs, FormulaEvaluator(formulas, n_columns))


@lru_cache(16)
def _get_standard_group(n_columns: int, n_monomials: int) -> _BasisGroup:
    return _compile_group(_generate_standard_formulas(n_columns, n_monomials), n_columns)


def _generate_functions(argument: Node, scale: float) -> Iterator[_Entry]:
    """Yield the common functions of scale * argument."""
    scaled = make_sum((argument, scale))
    decay = make_call(EXP, make_sum((argument, -scale)))
    for sign in 1.0, -1.0:
        yield ALGEBRAIC, make_product((make_one_plus(argument, sign * scale), -1.0))
        yield TRANSCENDENTAL, make_one_plus(decay, sign)
    for op in EXP, TANH, ASIN:
        yield TRANSCENDENTAL, make_call(op, scaled)
    yield TRANSCENDENTAL, make_call(LOG, make_one_plus(argument, scale))
    for op in SIN, COS:
        yield PERIODIC, make_call(op, scaled)


def _generate_standard_formulas(n_columns: int, n_monomials: int) -> Iterator[_Entry]:
    """Yield the formulas with round constants, which do not depend on the data."""
    monomials = list(islice(generate_monomials(n_columns), n_monomials))
    for monomial in monomials:
        yield MONOMIAL, monomial
    # An argument may have many columns, as dimensionless groups do, but seldom a high power.
    arguments = sorted(monomials, key=lambda node: sum(abs(power) ** 2 for _, power in node.operands))
    for rank, argument in enumerate(arguments[: n_monomials // 8]):
        degree = sum(abs(power) for _, power in argument.operands)
        if degree > 2 * len(argument.operands) + 1:
            continue
        for sign in 1.0, -1.0:
            yield ALGEBRAIC, make_product((make_one_plus(argument, sign), -1.0))
        decay = make_call(EXP, make_sum((argument, -1.0)))
        yield TRANSCENDENTAL, make_call(EXP, argument)
        yield TRANSCENDENTAL, decay
        yield TRANSCENDENTAL, make_one_plus(decay, -1.0)
        for op in SIN, COS:
            yield PERIODIC, make_call(op, argument)
        if rank < n_monomials // 32:
            for op in LOG, TANH:
                yield TRANSCENDENTAL, make_call(op, argument)
            yield TRANSCENDENTAL, make_call(LOG, make_one_plus(argument, 1.0))
            for op, frequency in product((SIN, COS), (0.5, 2.0, math.pi)):
                yield PERIODIC, make_call(op, make_sum((argument, frequency)))
    columns = [make_column(index) for index in range(n_columns)]
    for column, power in product(columns, (0.5, -0.5)):
        yield MONOMIAL, make_product((column, power))
    for a, b in islice(combinations(columns, 2), n_monomials // 40):
        for sign in 1.0, -1.0:
            linear = make_sum((a, 1.0), (b, sign))
            quadratic = make_sum((make_product((a, 2.0)), 1.0), (make_product((b, 2.0)), sign))
            for power in 1.0, 2.0, -1.0:
                yield ALGEBRAIC, make_product((linear, power))
            for power in 1.0, -1.0:
                yield ALGEBRAIC, make_product((quadratic, power))
            for op in SIN, COS:
                yield PERIODIC, make_call(op, linear)


def _generate_located_formulas(X: FloatArray) -> Iterator[_Entry]:
    """Yield formulas whose locations and widths come from the data. The first columns get the most."""
    columns = [make_column(index) for index in range(X.shape[1])]
    locations = np.quantile(X, _LOCATION_QUANTILES, axis=0).T.tolist()
    minima, maxima = X.min(axis=0), X.max(axis=0)
    means, stds = X.mean(axis=0), X.std(axis=0)
    centered = [make_offset(column, mean) for column, mean in zip(columns, means, strict=True)]
    continuous = [index for index, quantiles in enumerate(locations) if len(set(quantiles)) > 2]
    for index in continuous:
        x = columns[index]
        std = stds[index]
        yield LOCAL, make_product((centered[index], 2.0))
        yield LOCAL, make_call(LOG, make_offset(x, minima[index] - std / 4))
        yield LOCAL, make_call(EXP, make_offset(x, minima[index], -std))
        yield LOCAL, make_call(EXP, make_offset(x, maxima[index], std))
        for location in locations[index]:
            offset = make_offset(x, location)
            yield LOCAL, make_call(ABS, offset)
            yield LOCAL, make_call(TANH, make_offset(x, location, std / 2))
            yield LOCAL, make_call(EXP, make_sum((make_product((offset, 2.0)), -2 / std**2)))
    for a, b in combinations(centered, 2):
        yield LOCAL, make_product((a, 1.0), (b, 1.0))
    for i, j in combinations(continuous[:_MAX_POLAR_COLUMNS], 2):
        if not 1 / _MAX_POLAR_SCALE_RATIO < stds[i] / stds[j] < _MAX_POLAR_SCALE_RATIO:
            continue
        centers = [(means[i], means[j])]
        if j in continuous[:_MAX_CENTER_GRID_COLUMNS]:
            centers += product(locations[i], locations[j])
        for center_x, center_y in centers:
            dx = make_offset(columns[i], center_x)
            dy = make_offset(columns[j], center_y)
            radius = make_call(RADIUS, dx, dy)
            yield POLAR, radius
            yield POLAR, make_call(ANGLE, dx, dy)
            yield POLAR, make_call(ANGLE, dy, dx)
            yield RADIAL_DECAY, make_call(EXP, make_sum((radius, -2 / math.sqrt(stds[i] * stds[j]))))
    yield MONOMIAL, columns[0]  # A group must not be empty.
