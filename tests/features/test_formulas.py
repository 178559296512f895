"""Expression trees: values, derivatives, simplification and text."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from covey._algorithms.symbolic_regression.deduplication import deduplicate_rows
from covey._algorithms.symbolic_regression.formula import (
    ANGLE,
    EXP,
    ONE,
    PRODUCT,
    RADIUS,
    SIN,
    SUM,
    make_call,
    make_column,
    make_offset,
    make_product,
    make_sum,
)
from covey._algorithms.symbolic_regression.levenberg_marquardt import Target
from covey._algorithms.symbolic_regression.objective import Objective
from covey._algorithms.symbolic_regression.printing import format_formula
from covey._algorithms.symbolic_regression.simplification import simplify_formula
from covey._algorithms.symbolic_regression.tape import FIXED, Tape, evaluate_formulas
from tests.naive.features import evaluate_formula

NAMES = ["a", "b", "c"]
X = np.random.default_rng(0).uniform(0.5, 1.5, (40, 3))
A, B = make_column(0), make_column(1)


def make_random_sum(rng, depth):
    def make_base():
        op = rng.integers(SUM, ANGLE + 1) if depth and rng.random() < 0.5 else PRODUCT
        if op in (RADIUS, ANGLE):
            return make_call(op, make_offset(A, rng.normal()), make_offset(B, rng.normal()))
        if op == PRODUCT:
            return make_column(int(rng.integers(3)))
        inner = make_random_sum(rng, depth - 1)
        return inner if op == SUM else make_call(op, inner)

    def make_term():
        return make_product(
            *((make_base(), rng.choice([1, 1, 2, -1, 0.5, -1.3])) for _ in range(rng.integers(1, 3)))
        )

    weights = rng.choice([1, -1, 0.3, 1 / 3, -0.25, np.pi / 4], 3)
    return make_sum(*zip([make_term(), make_term(), ONE][rng.integers(2) :], weights, strict=False))


@pytest.fixture(scope="module")
def models():
    """Random models that are finite and moderate on X, with their values."""
    rng = np.random.default_rng(0)
    candidates = [make_random_sum(rng, 2) for _ in range(400)]
    bounded = [
        pair
        for pair in zip(candidates, evaluate_formulas(candidates, X), strict=True)
        if np.abs(pair[1]).max() < 20
    ]
    assert len(bounded) > 100
    return bounded


def test_text_matches_values(models):
    for model, values in models:
        assert_allclose(
            evaluate_formula(format_formula(model, NAMES), dict(zip(NAMES, X.T, strict=True))),
            values,
            atol=1e-6,
        )


def test_simplification_preserves_values(models):
    for model, values in models:
        assert_allclose(evaluate_formulas([simplify_formula(model)], X)[0], values, atol=1e-9)


def test_jacobian_matches_finite_differences(models):
    objective = Objective(X, Target(np.zeros(len(X)), np.ones(len(X)), False), np.zeros(len(X)), len(X))
    errors = []
    for model, values in models[:40]:
        tape = Tape(model, 3, extra_columns=[0, 2])
        is_free = tape.roles != FIXED
        jacobian = objective.linearize_model(tape, is_free).jacobian
        for derivative, step in zip(jacobian, 1e-8 * np.eye(len(is_free))[is_free], strict=True):
            perturbed = evaluate_formulas([tape.to_tree(tape.constants + step)], X)[0]
            if np.isfinite(perturbed).all():
                errors.append(
                    np.abs((perturbed - values) / 1e-8 - derivative).max() / (1 + np.abs(derivative).max())
                )
            else:  # The exponent of a base with negative values is fixed.
                assert not derivative.any()
    assert max(errors) < 1e-4


@pytest.mark.parametrize(
    ("term", "text"),
    [
        (make_call(SIN, make_sum((A, 1.0), (ONE, np.pi / 2))), "cos(a)"),
        (make_call(SIN, make_sum((A, -2.0), (ONE, 2 * np.pi))), "-sin(2*a)"),
        (make_product((make_call(EXP, A), 2.0), (make_call(EXP, B), -1.0)), "exp(2*a - b)"),
        (make_product((make_sum((A, 2.0), (ONE, -6.0)), 2.0)), "4*(a - 3)^2"),
        (make_product((make_sum((A, 1.0), (B, 0.0)), 2.0), (B, -0.5)), "a^2/sqrt(b)"),
    ],
)
def test_simplified_forms(term, text):
    assert format_formula(simplify_formula(make_sum((term, 1.0))), NAMES) == text


def test_deduplication_finds_distinct_rows():
    rows = np.random.default_rng(0).integers(-3, 4, (2000, 3)) * np.array([1, 0.5, -1])
    unique = deduplicate_rows(rows, np.random.default_rng(0))
    assert len(unique.X) == len(np.unique(rows + 0.0, axis=0))
    assert (unique.X[unique.inverse] == rows).all()
    assert_allclose(unique.compute_means(rows[:, 1]), unique.X[:, 1])
