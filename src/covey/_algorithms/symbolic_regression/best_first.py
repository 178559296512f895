"""Best-first search over models: fit many mutations of a good model coarsely, refine the best, and repeat."""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from covey._algorithms.symbolic_regression.basis_library import BasisLibrary, build_default_library
from covey._algorithms.symbolic_regression.description_length import compute_model_cost
from covey._algorithms.symbolic_regression.formula import (
    COLUMN,
    PRODUCT,
    Node,
    get_nesting_depth,
    get_terms,
    is_raw_column,
    make_model,
)
from covey._algorithms.symbolic_regression.initial_models import (
    generate_power_laws,
    generate_restarts,
    generate_sparse_sums,
)
from covey._algorithms.symbolic_regression.mutations import generate_insertions, generate_reductions
from covey._algorithms.symbolic_regression.objective import Objective, ScoredModel
from covey._algorithms.symbolic_regression.periodogram import Periodogram
from covey._algorithms.symbolic_regression.refinement import MIN_IMPROVEMENT, refine_model, snap_exponents
from covey._algorithms.symbolic_regression.tape import EXPONENT, FIXED, Tape
from covey._backend.thread_pool import map_tasks
from covey._utils.arrays import FloatArray

# Levenberg-Marquardt iterations in one coarse fit.
_COARSE_MAX_ITER = 8
# The number of candidates of a batch that are refined.
_N_REFINED = 4
# The weights of the cost, used in rotation: a short model that fits fairly well is often nearer the truth.
_COMPLEXITY_WEIGHTS = (0.7, 3, 0.7, 8)
# About what a free exponent costs once it is rounded.
_FREE_EXPONENT_COST = 1.5
# A fraction of the variance too small to hide a whole term that resembles no basis function.
_CLOSE_FIT_TOLERANCE = 0.02
# Candidates whose losses differ by less than this many nats count as the same model.
_DUPLICATE_LOSS_TOLERANCE = 0.02
# An exact model of a higher cost may be a longer form of a simpler one.
_MAX_SOLUTION_COST = 45
_MAX_NESTING_DEPTH = 3
_MAX_REDUCTIONS = 12
# The search restarts from new initial models once in this many rounds.
_RESTART_PERIOD = 4


class BestFirstSearch:
    """A pool of scored models for one objective, with the best model of each skeleton."""

    def __init__(self, objective: Objective, max_formulas: int) -> None:
        self.objective = objective
        self.max_formulas = max_formulas
        self._pool: dict[Node, ScoredModel] = {}
        self._expanded: set[Node] = set()
        self._converged: set[Node] = set()  # Skeletons whose residual is noise.
        self._null_fit = objective.score_model(make_model())
        self.add_model(self._null_fit)

    @cached_property
    def _library(self) -> BasisLibrary:
        return build_default_library(self.objective)

    @cached_property
    def _periodogram(self) -> Periodogram:
        return Periodogram(self.objective.X)

    def rank_models(self) -> list[ScoredModel]:
        return sorted(self._pool.values(), key=lambda fit: fit.score)

    @property
    def best(self) -> ScoredModel:
        return self.rank_models()[0]

    @property
    def unexplained_variance(self) -> float:
        """For least squares, the fraction of the variance that the best model leaves."""
        return math.exp(2 * (self.best.loss - self._null_fit.loss) / self.objective.effective_size)

    @property
    def is_solved(self) -> bool:
        """Whether the best model is short, and is exact or leaves only a little noise."""
        best = self.best
        return best.cost < _MAX_SOLUTION_COST and (
            best.is_exact or (self._has_close_fit and _get_skeleton(best.model) in self._converged)
        )

    @property
    def _has_close_fit(self) -> bool:
        return not self.objective.target.is_logistic and self.unexplained_variance < _CLOSE_FIT_TOLERANCE

    def add_model(self, fit: ScoredModel) -> None:
        """Add a model to the pool, if it is within the limits and the best of its skeleton."""
        skeleton = _get_skeleton(fit.model)
        previous_score = self._pool[skeleton].score if skeleton in self._pool else np.inf
        if fit.score < previous_score and self._is_within_limits(fit.model):
            self._pool[skeleton] = fit

    def _is_within_limits(self, model: Node) -> bool:
        n_formulas = sum(not is_raw_column(term) for term in get_terms(model))
        return n_formulas <= self.max_formulas and get_nesting_depth(model) <= _MAX_NESTING_DEPTH

    def evaluate_candidates(self, models: Iterable[Node], n_refined: int = _N_REFINED) -> None:
        """Fit each model coarsely, with fixed and with free exponents, then refine and add the best."""
        objective = self.objective
        trials = []
        costs = []
        for model in filter(self._is_within_limits, dict.fromkeys(models)):
            cost = compute_model_cost(model, objective.n_columns)
            tape = Tape(model, objective.n_columns)
            trials.append((tape, (tape.roles != FIXED) & (tape.roles != EXPONENT)))
            costs.append(cost)
            extended = objective.make_extended_tape(model)
            trials.append((extended, extended.roles != FIXED))
            costs.append(cost + _FREE_EXPONENT_COST * (extended.roles == EXPONENT).sum())

        def fit_trial(index: int) -> float:
            return objective.fit_constants(*trials[index], _COARSE_MAX_ITER)

        losses = np.array(map_tasks(fit_trial, range(len(trials))))
        shortlist = _select_candidates(losses, np.array(costs), 3 * n_refined)
        for _ in range(2):  # Each fit continues from the last.
            losses[shortlist] = map_tasks(fit_trial, shortlist)
        for index in _select_candidates(losses, np.array(costs), n_refined):
            fit = refine_model(objective, *trials[index])
            self.add_model(fit)
            if fit.is_exact and self.is_solved:
                break
            self.add_model(snap_exponents(objective, fit.model))

    def initialize_pool(self) -> None:
        """Add the initial models, the fastest to compute first, until one solves the problem."""
        objective = self.objective
        y, _, is_logistic = objective.target
        if not is_logistic:
            self._add_initial_models(map(make_model, generate_power_laws(y, objective)))
            if not self.is_solved:
                self._add_initial_models(map(make_model, generate_power_laws(y, objective, self._library)))
        # A solution with a function in it may be a longer form of a plain sum.
        if not self.is_solved or (get_nesting_depth(self.best.model) and not is_logistic):
            sums = generate_sparse_sums(objective, self._library, self.max_formulas)
            self._add_initial_models(sums, 2 * _N_REFINED)
        if not self.is_solved:
            self._expand_model(make_model())

    def _add_initial_models(self, models: Iterable[Node], n_refined: int = _N_REFINED) -> None:
        self.evaluate_candidates(models, n_refined)
        self.expand_close_fit()

    def expand_close_fit(self) -> None:
        """Expand the best model if it is short and fits closely, since that may end the search."""
        best = self.best
        if (
            self._has_close_fit
            and best.cost < _MAX_SOLUTION_COST
            and not best.is_exact
            and _get_skeleton(best.model) not in self._expanded
        ):
            self._expand_model(best.model)

    def _expand_model(self, model: Node) -> None:
        skeleton = _get_skeleton(model)
        model = self.objective.score_model(model).model
        insertions = list(generate_insertions(model, self.objective, self._library, self._periodogram))
        self._expanded.add(skeleton)
        if not insertions:
            self._converged.add(skeleton)
        self.evaluate_candidates([*insertions, *islice(generate_reductions(model), _MAX_REDUCTIONS)])

    def run_rounds(self, max_rounds: int, n_iter_no_change: int) -> None:
        """Expand one model per round, until solved or `n_iter_no_change` rounds have gained under a nat."""
        n_stalls = 0
        for round_index in range(max_rounds):
            previous = self.best
            frontier = [fit for skeleton, fit in self._pool.items() if skeleton not in self._expanded]
            max_stalls = n_iter_no_change if get_terms(previous.model) else 1
            if self.is_solved or n_stalls >= max_stalls or not frontier:
                break
            if round_index % _RESTART_PERIOD == 1 and not self.objective.target.is_logistic:
                self.evaluate_candidates(generate_restarts(previous.model, self.objective, self._library))
                if self.is_solved:
                    break
            complexity_weight = _COMPLEXITY_WEIGHTS[round_index % len(_COMPLEXITY_WEIGHTS)]
            if previous.is_exact:  # Only a shorter model can improve on it.
                complexity_weight *= 4
            self._expand_model(min(frontier, key=lambda fit: fit.loss + complexity_weight * fit.cost).model)
            n_stalls = 0 if self.best.score < previous.score - 1 else n_stalls + 1

    def reduce_best_model(self) -> None:
        """Apply reductions to the best model while its score improves."""
        previous_score = np.inf
        while self.best.score < previous_score - MIN_IMPROVEMENT:
            previous_score = self.best.score
            self.evaluate_candidates(generate_reductions(self.best.model), n_refined=2)


def _select_candidates(losses: FloatArray, costs: FloatArray, max_count: int) -> list[int]:
    """Return the indices of the best distinct candidates under each complexity weight in rotation."""
    selected = []
    losses = losses.copy()
    for complexity_weight in islice(cycle(_COMPLEXITY_WEIGHTS), max_count):
        if not (losses < np.inf).any():
            break
        index = int(np.argmin(losses + complexity_weight * costs))
        selected.append(index)
        losses[np.abs(losses - losses[index]) < _DUPLICATE_LOSS_TOLERANCE] = np.inf
    return selected


def _get_skeleton(node: Node) -> Node:
    """Return a key for a formula's structure: no weights, and exponents in whole halves."""
    if node.op == COLUMN:
        return node
    is_product = node.op == PRODUCT
    operands = (
        (_get_skeleton(child), round(2 * constant) if is_product else 0) for child, constant in node.operands
    )
    return Node(node.op, tuple(operands))
