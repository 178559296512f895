"""Initial models, from transforms of the target under which whole families of formulas are linear."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from covey._algorithms.symbolic_regression.basis_library import (
    FAMILIES,
    MONOMIAL,
    BasisLibrary,
    build_library_from_monomials,
)
from covey._algorithms.symbolic_regression.formula import (
    ABS,
    COLUMN,
    EXP,
    LOG,
    ONE,
    PRODUCT,
    Node,
    get_terms,
    make_call,
    make_column,
    make_model,
    make_product,
    make_sum,
    walk_tree,
)
from covey._algorithms.symbolic_regression.least_squares import (
    compute_partial_r2,
    compute_whitening_matrix,
    orthonormalize_rows,
)
from covey._algorithms.symbolic_regression.levenberg_marquardt import MAX_EXPONENT
from covey._algorithms.symbolic_regression.objective import Objective
from covey._algorithms.symbolic_regression.tape import evaluate_formulas
from covey._utils.arrays import BoolArray, FloatArray

# Noise dominates the logarithm or reciprocal of a small value, so row weights are |y|, up to this quantile.
_WEIGHT_CAP_QUANTILE = 0.7
# The number of basis functions in a power law, in a sum inside a function, and in a sum of squares.
_MAX_POWER_LAW_FACTORS = 3
_MAX_INNER_TERMS = 4
_MAX_SQUARED_TERMS = 5
# A fitted exponent this near a multiple of 1/2 is taken to be exact.
_EXPONENT_TOLERANCE = 0.06
# An exponent below this fraction of the largest in its product is taken to be 0.
_MIN_RELATIVE_EXPONENT = 0.2
# exp(y) is tried only while |y| is below this, since a few rows would dominate it otherwise.
_MAX_EXP_ARGUMENT = 8


class _StepwiseRegression:
    """Stepwise selection of `candidates` beside `fixed` regressors. Row weights are `row_scale` squared."""

    def __init__(
        self, candidates: FloatArray, fixed: FloatArray, y: FloatArray, row_scale: FloatArray
    ) -> None:
        row_scale = row_scale / row_scale.max()
        self.candidates = candidates * row_scale.astype(np.float32)
        self.fixed = fixed * row_scale
        self.y = y * row_scale
        self.sq_norms = np.einsum("ij,ij->i", self.candidates, self.candidates)

    def compute_log_errors(self, selected: list[int]) -> FloatArray:
        """Return the log of the residual sum of squares after adding each candidate to `selected`."""
        basis = orthonormalize_rows(np.vstack([self.fixed, self.candidates[selected]]))
        residual = self.y - (basis @ self.y) @ basis
        partial_r2 = compute_partial_r2(self.candidates, self.sq_norms, basis, residual)
        return np.log((1 - partial_r2) * (residual @ residual) + 1e-13 * (self.y @ self.y))

    def fit_weights(self, selected: list[int]) -> list[float]:
        """Return the weights of the fixed regressors, then those of the selected candidates."""
        regressors = np.vstack([self.fixed, self.candidates[selected]])
        whitening = compute_whitening_matrix(regressors)
        return (whitening.T @ (whitening @ (regressors @ self.y))).tolist()

    def generate_subsets(self, penalties: FloatArray, max_size: int) -> Iterator[list[int]]:
        """Yield growing subsets while the penalized error falls, by sequential replacement."""
        selected: list[int] = []
        best_score = np.inf
        while len(selected) < max_size:
            selected = [*selected, int((self.compute_log_errors(selected) + penalties).argmin())]
            for _ in range(len(selected)):
                scores = self.compute_log_errors(selected[1:]) + penalties
                selected = [*selected[1:], int(scores.argmin())]
            score = scores.min() + penalties[selected[:-1]].sum()
            if not score < best_score:
                return
            best_score = score
            yield selected


class _TargetTransform(NamedTuple):
    values: FloatArray
    row_scale: FloatArray  # Undoes the transform's stretching of the noise.
    inverse: Callable[[Node], Node]


def generate_power_laws(
    y: FloatArray, objective: Objective, library: BasisLibrary | None = None
) -> Iterator[Node]:
    """Yield products of powers of the columns and of a few basis functions, by log-log regression."""
    nonzero_columns = [index for index in range(objective.n_columns) if objective.columns[index].all()]
    column_values = objective.columns[nonzero_columns]
    # A monomial is redundant with the powers of the columns.
    usable = np.flatnonzero(library.families != MONOMIAL) if library else np.arange(0)
    basis_values = library.values[usable] if library else np.empty((0, len(y)), np.float32)
    regression = _StepwiseRegression(
        candidates=np.log(np.abs(basis_values) + 1e-20),
        fixed=np.vstack([np.ones(len(y)), np.log(np.abs(column_values))]),
        y=np.log(np.abs(y) + 1e-300),
        row_scale=_clip_magnitudes(y) + 1e-300,
    )
    has_constant_sign = y.min() >= 0 or y.max() <= 0

    def fit_power_law(selected: list[int]) -> Node:
        bases = [make_column(index) for index in nonzero_columns]
        if library:
            bases += [library.formulas[index] for index in usable[selected]]
        base_values = (*column_values, *basis_values[selected])
        factors = []
        for base, values, power in zip(bases, base_values, regression.fit_weights(selected)[1:], strict=True):
            if not abs(power) < MAX_EXPONENT:
                continue
            if not values.min() < 0:
                factors.append((base, power))
            elif round(power) % 2 and has_constant_sign:
                factors.append((make_call(ABS, base), power))
            else:
                factors.append((base, float(round(power))))
        return make_product(*factors)

    if not library:
        yield fit_power_law([])
        return
    penalties = library.costs[usable] * 2 / objective.effective_size
    scores = regression.compute_log_errors([]) + penalties
    for family in FAMILIES:
        members = np.flatnonzero(library.families[usable] == family)
        for first in members[np.argsort(scores[members])[:2]].tolist():
            yield fit_power_law([first])
            second = int((regression.compute_log_errors([first]) + penalties).argmin())
            yield fit_power_law([first, second])
    yield from map(fit_power_law, regression.generate_subsets(penalties, _MAX_POWER_LAW_FACTORS))


def generate_restarts(model: Node, objective: Objective, library: BasisLibrary) -> Iterator[Node]:
    """Yield initial models that reuse the inner monomials and monomial terms of an approximate model."""
    y = objective.target.y
    libraries = [library]
    if monomials := _extract_monomials(model):
        focused_library = build_library_from_monomials(objective, monomials)
        yield from map(make_model, generate_power_laws(y, objective, focused_library))
        libraries = [focused_library, library]
    polynomial = make_sum(*((term, weight) for term, weight in model.operands if _is_monomial(term)))
    if len(polynomial.operands) < len(model.operands):
        remainder = y - evaluate_formulas([polynomial], objective.X)[0]
        for source in libraries:
            for power_law in islice(generate_power_laws(remainder, objective, source), 0, None, 2):
                yield make_model(power_law, *get_terms(polynomial))


def _is_monomial(term: Node) -> bool:
    return all(base.op == COLUMN and power == round(power) for base, power in term.operands)


def _extract_monomials(model: Node) -> list[Node]:
    """Return the two most common monomials among a model's inner products and the ratios of its terms."""
    terms = get_terms(model)
    inner_products = [node for path, node in walk_tree(model) if node.op == PRODUCT and len(path) > 1]
    ratios = [make_product((a, 1.0), (b, -1.0)) for a, b in pairwise(terms)]
    counts: Counter[Node] = Counter()
    for node in inner_products + ratios + terms[:1]:
        factors = [(base, power) for base, power in node.operands if base.op == COLUMN]
        max_power = max((abs(power) for _, power in factors), default=0)
        factors = [
            (base, power) for base, power in factors if abs(power) > _MIN_RELATIVE_EXPONENT * max_power
        ]
        if factors:
            unit = math.copysign(min(abs(power) for _, power in factors), factors[0][1])
            counts[make_product(*((base, float(round(power / unit))) for base, power in factors))] += 1
    return [monomial for monomial, _ in counts.most_common(2)]


def generate_sparse_sums(objective: Objective, library: BasisLibrary, max_terms: int) -> Iterator[Node]:
    """Yield sums of basis functions and functions of such sums, alone and times a common power law."""
    yield from _generate_sums_with_factor(ONE, objective, library, max_terms)
    if objective.target.is_logistic:
        return
    (power_law,) = generate_power_laws(objective.target.y, objective)
    factor = make_product(
        *(
            (base, rounded)
            for base, power in power_law.operands
            if abs(power - (rounded := round(2 * power) / 2)) < _EXPONENT_TOLERANCE
        )
    )
    if factor != ONE:
        yield from _generate_sums_with_factor(factor, objective, library, max_terms)


def _generate_sums_with_factor(
    factor: Node, objective: Objective, library: BasisLibrary, max_terms: int
) -> Iterator[Node]:
    """Fit y / factor with all the basis functions, with the monomials only, and with the squares only."""
    divisor = evaluate_formulas([factor], objective.X)[0]
    y = objective.target.y / divisor
    base_scale = np.sqrt(objective.target.sample_weight) * np.abs(divisor)
    is_any = np.ones(len(library.formulas), bool)

    def fit_sums(
        response: FloatArray, row_scale: FloatArray, is_allowed: BoolArray, max_size: int
    ) -> list[Node]:
        if not (np.isfinite(response).all() and is_allowed.any()):
            return []
        members = np.flatnonzero(is_allowed)
        regression = _StepwiseRegression(
            library.values[members], np.ones((1, len(y))), response, row_scale * base_scale
        )
        penalties = library.costs[members] * 2 / objective.effective_size
        sums = []
        for selected in regression.generate_subsets(penalties, max_size):
            intercept, *weights = regression.fit_weights(selected)
            terms = (
                (library.formulas[index], weight / library.rms[index].item())
                for index, weight in zip(members[selected], weights, strict=True)
            )
            sums.append(make_sum(*terms, (ONE, intercept)))
        return sums

    for is_allowed in is_any, library.families == MONOMIAL:
        sums = fit_sums(y, np.ones(len(y)), is_allowed, max_terms)
        for node in sums[:1] + sums[-2:]:
            products = (make_product((term, 1.0), (factor, 1.0)) for term, _ in node.operands)
            yield make_model(*(product for product in products if product != ONE))
    if objective.target.is_logistic:
        return
    for response, row_scale, inverse in _generate_target_transforms(y):
        general_sums = fit_sums(response, row_scale, is_any, _MAX_INNER_TERMS)
        sums_of_squares = fit_sums(response, row_scale, library.is_square, _MAX_SQUARED_TERMS)
        for node in general_sums[-2:] + sums_of_squares[-1:]:
            yield make_model(make_product((inverse(node), 1.0), (factor, 1.0)))


def _generate_target_transforms(y: FloatArray) -> Iterator[_TargetTransform]:
    magnitudes = np.abs(y)
    capped = _clip_magnitudes(y)
    yield _TargetTransform(1 / y, capped * magnitudes, lambda node: make_product((node, -1.0)))
    if y.min() > 0 or y.max() < 0:
        yield _TargetTransform(y**2, np.ones(len(y)), lambda node: make_product((node, 0.5)))
        yield _TargetTransform(y**-2, capped**3, lambda node: make_product((node, -0.5)))
        yield _TargetTransform(np.log(magnitudes), capped, lambda node: make_call(EXP, node))
    if magnitudes.max() < _MAX_EXP_ARGUMENT:
        yield _TargetTransform(np.exp(y), np.exp(-y), lambda node: make_call(LOG, node))


def _clip_magnitudes(y: FloatArray) -> FloatArray:
    magnitudes = np.abs(y)
    return np.minimum(magnitudes, np.quantile(magnitudes, _WEIGHT_CAP_QUANTILE))
