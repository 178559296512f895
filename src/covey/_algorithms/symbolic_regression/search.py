"""Finds the formulas in which one target is linear, in passes over increasing numbers of rows.

The first pass finds the structure on few rows, where thousands of formulas are cheap to try. The second, on
enough rows to detect weak effects, starts from the best of those and from the raw columns. If there are more
rows still, a third pass only refits the constants.
"""

import math

import numpy as np

from covey._algorithms.symbolic_regression.best_first import BestFirstSearch
from covey._algorithms.symbolic_regression.column_screening import rank_columns
from covey._algorithms.symbolic_regression.deduplication import deduplicate_rows
from covey._algorithms.symbolic_regression.formula import (
    Node,
    get_columns,
    get_terms,
    make_column,
    make_model,
    remap_columns,
)
from covey._algorithms.symbolic_regression.levenberg_marquardt import Target
from covey._algorithms.symbolic_regression.objective import Objective
from covey._algorithms.symbolic_regression.refinement import prune_terms, truncate_constants
from covey._algorithms.symbolic_regression.simplification import simplify_formula
from covey._backend.blas import single_threaded_blas
from covey._utils.arrays import FloatArray

MAX_COLUMNS = 32

# A formula must cover its cost on this many rows, however many there are: significance is not enough.
_MAX_EFFECTIVE_SIZE = 8_000
# The distinct rows of each pass, and its rounds at `effort` 1. They trade time for weaker effects.
_STRUCTURE_ROWS = 256
_STRUCTURE_ROUNDS = 14
_SEARCH_ROWS = 3000
_SEARCH_ROUNDS = 5
_REFIT_ROWS = 30_000
# The majority class is undersampled to this many times the minority class.
_MAX_CLASS_RATIO = 4
# Labels move toward 1/2 by this, over the number of rows, so that separable classes get finite weights.
_LABEL_SMOOTHING = 0.004


def search_terms(
    X: FloatArray,
    y: FloatArray,
    is_logistic: bool,
    max_formulas: int,
    rng: np.random.Generator,
    effort: float = 1.0,
) -> list[Node]:
    """Return the terms of the best model: at most `max_formulas` formulas, and any raw columns.

    `X` is finite float64. For a logistic model, `y` holds 0 and 1. `effort` scales the rounds and the rows.
    """
    with np.errstate(all="ignore"), single_threaded_blas:
        if is_logistic:
            # Undersampling shifts only the intercept, and leaves room in each pass for the minority class.
            is_majority = y == (y.mean() > 0.5)
            n_majority = max(_MAX_CLASS_RATIO * (~is_majority).sum(), _SEARCH_ROWS * effort)
            is_kept = ~is_majority | (rng.random(len(y)) * is_majority.sum() < n_majority)
            X, y = X[is_kept], y[is_kept]
        rows = rng.permutation(len(y))[:_REFIT_ROWS]
        columns = rank_columns(X[rows], y[rows], MAX_COLUMNS)
        if not columns:
            return []
        model = _MultiPassSearch(X[:, columns], y, is_logistic, max_formulas, rng).find_model(effort)
        return get_terms(simplify_formula(remap_columns(model, columns)))


def _get_min_effective_size(n_columns: int) -> int:
    """Return the number of rows at which a good formula outweighs the cost of selecting its columns."""
    return 40 + 6 * min(n_columns, 12)


class _MultiPassSearch:
    """The shuffled distinct rows of one target. Each pass takes a prefix of them."""

    def __init__(
        self, X: FloatArray, y: FloatArray, is_logistic: bool, max_formulas: int, rng: np.random.Generator
    ) -> None:
        self.is_logistic = is_logistic
        self.max_formulas = max_formulas
        self.unique = deduplicate_rows(X, rng)
        self.n_columns = X.shape[1]
        if is_logistic:
            smoothed = y + (0.5 - y) * _LABEL_SMOOTHING / min(len(y), _SEARCH_ROWS)
            self.y = self.unique.compute_means(smoothed)
            self.within_variance: FloatArray = np.zeros(len(self.y))
        else:
            self.y = self.unique.compute_means(y)
            self.within_variance = self.unique.compute_means(np.square(y - self.y[self.unique.inverse]))

    def find_model(self, effort: float) -> Node:
        initial_models: list[Node] = []
        effective_size = float(_MAX_EFFECTIVE_SIZE)
        if not self.is_logistic:
            initial_models, effective_size = self._run_structure_pass(effort)
        search = self._start_pass(_SEARCH_ROWS, effective_size, initial_models)
        search.expand_close_fit()
        if not search.is_solved:
            linear = search.objective.score_model(make_model(*map(make_column, range(self.n_columns))))
            pruned = prune_terms(search.objective, linear.model)
            if linear.is_exact and len(self.y) > 10 * self.n_columns:  # No formula can improve on it.
                return pruned.model
            search.add_model(pruned)
            # With a small effective size, this pass can detect little that the structure pass could not.
            if effective_size > 200 or self.is_logistic:
                search.initialize_pool()
            search.run_rounds(
                round(_SEARCH_ROUNDS * effort), n_iter_no_change=2 if effective_size > 120 else 1
            )
        search.reduce_best_model()
        if len(self.y) > _SEARCH_ROWS:
            finalists = [fit.model for fit in search.rank_models()[:3]]
            search = self._start_pass(_REFIT_ROWS, effective_size, finalists)
        return truncate_constants(search.objective, search.best).model

    def _run_structure_pass(self, effort: float) -> tuple[list[Node], float]:
        """Return the initial models and the effective size for the later passes."""
        models, unexplained = self._find_structure(list(range(self.n_columns)), effort)
        used_columns = get_columns(models[0])
        # With fewer columns, a library of the same size reaches higher degrees.
        if unexplained > 1e-9 and 0 < len(used_columns) <= self.n_columns - 3:
            subset_models, subset_unexplained = self._find_structure(used_columns, effort / 2)
            models = subset_models[:2] + models[:2]
            unexplained = min(unexplained, subset_unexplained)
        # The closer the fit, the less a further halving of its error justifies a longer formula.
        discount = min(4 * math.sqrt(unexplained), 1)
        effective_size = min(len(self.unique.inverse), _MAX_EFFECTIVE_SIZE) * discount
        return models, max(effective_size, _get_min_effective_size(self.n_columns))

    def _find_structure(self, columns: list[int], effort: float) -> tuple[list[Node], float]:
        """Return the best few models of these columns, and the fraction of the variance left unexplained."""
        objective = self._make_objective(_STRUCTURE_ROWS, _get_min_effective_size(len(columns)), columns)
        search = BestFirstSearch(objective, self.max_formulas)
        search.initialize_pool()
        search.run_rounds(round(_STRUCTURE_ROUNDS * effort), n_iter_no_change=4)
        search.reduce_best_model()
        models = [remap_columns(fit.model, columns) for fit in search.rank_models()[:4]]
        return models, search.unexplained_variance

    def _start_pass(self, n_rows: int, effective_size: float, models: list[Node]) -> BestFirstSearch:
        search = BestFirstSearch(self._make_objective(n_rows, effective_size, slice(None)), self.max_formulas)
        for model in models:
            search.add_model(search.objective.score_model(model))
        if not search.is_solved:
            search.evaluate_candidates(models)
        return search

    def _make_objective(self, n_rows: int, effective_size: float, columns: list[int] | slice) -> Objective:
        target = Target(self.y[:n_rows], self.unique.counts[:n_rows], self.is_logistic)
        return Objective(
            self.unique.X[:n_rows, columns], target, self.within_variance[:n_rows], effective_size
        )
