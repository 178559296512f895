"""Runs the search, selects among its formulas and the raw columns by cross-validation, and fits the model."""

from collections.abc import Sequence

import numpy as np

from covey._algorithms.symbolic_regression.column_screening import (
    compute_rank_log_likelihood,
    select_significant_columns,
)
from covey._algorithms.symbolic_regression.constant_rounding import round_weights
from covey._algorithms.symbolic_regression.description_length import compute_term_cost
from covey._algorithms.symbolic_regression.feature_model import FeatureMap, FeatureModel
from covey._algorithms.symbolic_regression.formula import Node, as_term, is_raw_column, make_column
from covey._algorithms.symbolic_regression.linear_model import (
    LinearModel,
    assign_folds,
    compute_cv_loss,
    fit_linear_model,
    get_responses,
    is_categorical,
)
from covey._algorithms.symbolic_regression.search import MAX_COLUMNS, search_terms
from covey._backend.blas import single_threaded_blas
from covey._backend.thread_pool import map_tasks
from covey._utils import progress
from covey._utils.arrays import Array, FloatArray

# The largest value of `max_formulas`.
FORMULA_LIMIT = 20

_DEFAULT_C = 1.0
# Formulas often separate the classes, which takes larger weights than the default regularization allows.
_WEAK_REGULARIZATION_C = 300.0
# The cost of each feature, in nats, when sets of features are compared.
_FEATURE_COST = 2
# Up to this many extra raw columns are tested one by one. More are included or excluded together.
_MAX_TESTED_COLUMNS = 5
# Bounds the time of cross-validation.
_MAX_CV_ROWS = 20_000
# The loss, in nats, that rounding one coefficient may add. A model of raw columns stays near least squares.
_FORMULA_ROUNDING_LOSS = 0.25
_RAW_ROUNDING_LOSS = 0.002


def fit_feature_model(X: FloatArray, y: Array, max_formulas: int, rng: np.random.Generator) -> FeatureModel:
    """Find and fit the features of a finite float64 `X`, for a float `y` or class indices from 0."""
    with single_threaded_blas:
        selector = _FeatureSelector(X, y, rng)
        terms, C = selector.select_features(_search_all_responses(X, y, max_formulas, rng), max_formulas)
    feature_map = FeatureMap.fit(terms, selector.X)
    features = feature_map.transform(X).values
    model = FeatureModel(feature_map, fit_linear_model(features, y, C=C))
    return model if is_categorical(y) else _round_coefficients(model, features, y)


def _round_coefficients(model: FeatureModel, features: FloatArray, y: FloatArray) -> FeatureModel:
    """Round the coefficients of a regression, and drop the features whose coefficient becomes 0."""
    terms = model.feature_map.terms
    coefficients = round_weights(
        np.append(model.linear.weights, model.linear.intercept),
        np.vstack([features.T, np.ones(len(y))]),
        y,
        max_loss=_RAW_ROUNDING_LOSS if all(map(is_raw_column, terms)) else _FORMULA_ROUNDING_LOSS,
    )
    nonzero = np.flatnonzero(coefficients[:-1])
    return FeatureModel(
        FeatureMap([terms[index] for index in nonzero.tolist()], model.feature_map.medians[nonzero]),
        LinearModel(coefficients[None, nonzero], coefficients[-1:]),
    )


def _search_all_responses(X: FloatArray, y: Array, max_formulas: int, rng: np.random.Generator) -> list[Node]:
    """Return the distinct terms that the search finds for the target, or for each class against the rest."""
    responses = get_responses(y)
    n_searches = len(responses)
    rngs = rng.spawn(n_searches)
    with progress.report_stage("Searching for formulas", n_searches if n_searches > 1 else None) as advance:

        def search_response(index: int) -> list[Node]:
            effort = n_searches**-0.5
            terms = search_terms(X, responses[index], is_categorical(y), max_formulas, rngs[index], effort)
            advance(1)
            return terms

        results = map_tasks(search_response, range(n_searches))
    return list(dict.fromkeys(term for terms in results for term in terms))


class _FeatureSelector:
    """Compares sets of features by cross-validation, with description length as the selection penalty."""

    def __init__(self, X: FloatArray, y: Array, rng: np.random.Generator) -> None:
        order = rng.permutation(len(y))
        if is_categorical(y):  # The limit is per class, so that a rare class keeps all its rows.
            classes = np.flatnonzero(np.bincount(y))
            max_class_rows = _MAX_CV_ROWS // len(classes)
            rows = np.concatenate([order[y[order] == code][:max_class_rows] for code in classes])
        else:
            rows = order[:_MAX_CV_ROWS]
        self.X, self.y = X[rows], y[rows]
        self.folds = assign_folds(self.y, rng)

    def select_features(self, proposed: list[Node], max_formulas: int) -> tuple[list[Node], float]:
        """Return the features to keep, and the `C` of a logistic model on them."""
        responses = get_responses(self.y)
        significant = select_significant_columns(self.X, responses).tolist()
        baseline = [as_term(make_column(index)) for index in significant]
        formulas = sorted((term for term in proposed if not is_raw_column(term)), key=self._compute_cost)
        if not formulas:
            return baseline, _DEFAULT_C
        raw_columns = [term for term in proposed if is_raw_column(term)]
        formulas = self._run_backward_elimination(formulas[: 2 * max_formulas], raw_columns)[:max_formulas]
        feature_sets = [formulas + raw_columns]
        # The search considers raw columns too, but only MAX_COLUMNS of them, and without regularization.
        extra_columns = [term for term in baseline if term not in raw_columns]
        if extra_columns and (is_categorical(self.y) or self.X.shape[1] > MAX_COLUMNS):
            if len(extra_columns) <= _MAX_TESTED_COLUMNS:
                extra_columns = self._run_backward_elimination(extra_columns, feature_sets[0])
            feature_sets.append(formulas + sorted(raw_columns + extra_columns))
        Cs = (_DEFAULT_C, _WEAK_REGULARIZATION_C) if is_categorical(self.y) else (_DEFAULT_C,)
        trials = [(self._compute_loss(terms, C), terms, C) for terms in feature_sets for C in Cs]
        loss, terms, C = min(trials, key=lambda trial: trial[0] + _FEATURE_COST * len(trial[1]))
        selection_penalty = sum(map(self._compute_cost, formulas))
        if loss + selection_penalty >= min(self._compute_loss(baseline, C) for C in Cs):
            return baseline, _DEFAULT_C
        if baseline:
            return terms, C
        # No column is associated with the target, so a rank test must confirm that the formulas are.
        features = self._compute_features(terms)
        rank_gain = sum(
            compute_rank_log_likelihood(fit_linear_model(features, y).predict(features), y) for y in responses
        )
        return (terms, C) if rank_gain > min(selection_penalty, len(self.y) / 2) else (baseline, _DEFAULT_C)

    def _run_backward_elimination(self, terms: list[Node], fixed: list[Node]) -> list[Node]:
        """Drop the terms that gain less than they cost beside the others, last first. One always stays."""
        if len(terms) == 1:
            return terms
        loss = self._compute_loss(terms + fixed, _WEAK_REGULARIZATION_C)
        for term in terms[::-1]:
            if remaining := [other for other in terms if other != term]:
                reduced_loss = self._compute_loss(remaining + fixed, _WEAK_REGULARIZATION_C)
                if reduced_loss < loss + self._compute_cost(term):
                    terms = remaining
                    loss = reduced_loss
        return terms

    def _compute_features(self, terms: Sequence[Node]) -> FloatArray:
        return FeatureMap.fit(terms, self.X).transform(self.X).values

    def _compute_loss(self, terms: Sequence[Node], C: float) -> float:
        return compute_cv_loss(self._compute_features(terms), self.y, self.folds, C)

    def _compute_cost(self, term: Node) -> float:
        return compute_term_cost(term, self.X.shape[1])
