"""Recovery of known formulas, and the false-positive rate of the search."""

import numpy as np
import polars as pl
import pytest

from covey import find_features
from tests.naive.features import evaluate_formula

RATING_COLUMNS = "RottenTomatoes,RottenTomatoes_User,Metacritic,Metacritic_User,Fandango_Stars"


def make_uniform_columns(names, low=1, high=5, n_rows=400):
    rng = np.random.default_rng(0)
    return {name: rng.uniform(low, high, n_rows) for name in names}


@pytest.mark.parametrize(
    "formula",
    [
        "2.5*a*b/c^2",
        "a^0.7*b^0.3 + 5",
        "3*log(a) - 2",
        "a*exp(-b/c)",
        "a*b*sin(c)",
        "a/(b + c)",
        "sqrt((a - 2.5)^2 + (b + 1)^2)",
        "2*a - 3*c + 1",
    ],
)
def test_search_recovers_exact_formula(formula):
    columns = make_uniform_columns("abc")
    result = find_features(pl.DataFrame(columns | {"y": evaluate_formula(formula, columns)}), "y")
    assert result.equation == f"y = {formula}"


@pytest.mark.parametrize(
    ("formula", "low", "high"),
    [
        ("a*b*c - a", -2, 2),
        ("a/sqrt(1 - b^2/(40*c))", 1, 5),
        ("a*tanh(b/c)", 1, 5),
        ("a*b/c^2", 1e10, 1e12),
        ("a/b", 1e-12, 1e-11),
        ("(a - 2005)^2 + b", 1990, 2020),
    ],
)
def test_equation_generalizes_to_new_rows(formula, low, high):
    columns = make_uniform_columns("abc", low, high, 800)
    y = evaluate_formula(formula, columns)
    result = find_features(pl.DataFrame(columns)[:400], y[:400])
    assert len(result.features) <= 4
    assert np.std(evaluate_formula(result.equation.split(" = ")[1], columns) - y) < 1e-4 * y.std()


def test_search_ignores_noise_and_irrelevant_columns():
    columns = make_uniform_columns("abcdefgh", n_rows=1000)
    y = evaluate_formula("b*e/sqrt(g)", columns)
    result = find_features(
        pl.DataFrame(columns), y + np.random.default_rng(1).normal(0, 0.05 * y.std(), 1000)
    )
    assert result.features == ["b*e/sqrt(g)"]


@pytest.mark.parametrize(("frequency", "phase"), [(0.35, 1), (1.7, 0.6), (6.3, -2), (13, 0.3)])
def test_search_recovers_noisy_sinusoid(frequency, phase):
    x = np.arange(150) / 5
    signal = np.sin(frequency * x + phase)
    result = find_features(x, signal + np.random.default_rng(0).normal(0, 0.2, 150))
    assert len(result.features) == 1
    assert np.std(result.predict(x) - signal) < 0.08


def test_periodic_feature_extrapolates():
    hour = np.arange(8000)
    y = np.cos(2 * np.pi * hour / 24) + hour / 4000 + np.random.default_rng(0).normal(0, 0.3, 8000)
    assert find_features(pl.DataFrame({"hour": hour}), y, ordered=True).errors["features"] < 0.1


def test_radius_separates_rings():
    columns = make_uniform_columns("xy", -3, 3, 800)
    radius = np.hypot(columns["x"] - 0.7, columns["y"] + 0.4)
    result = find_features(
        pl.DataFrame(columns), np.array(["in", "mid", "out"])[np.digitize(radius, [1.2, 2.4])]
    )
    assert np.corrcoef(evaluate_formula(*result.features, columns), radius)[0, 1] > 0.98
    assert result.errors["features"] < 0.04 < 0.3 < result.errors["standardised"]


def test_undersampling_keeps_minority_class():
    columns = make_uniform_columns("xy", -3, 3, 60_000)
    result = find_features(pl.DataFrame(columns), np.hypot(columns["x"] - 1, columns["y"]) < 0.15)
    assert result.errors["features"] < result.errors["baseline"] / 3


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "standard_cauchy", "classes"])
def test_pure_noise_yields_no_features(distribution):
    n_false_positives = 0
    for seed in range(8):
        rng = np.random.default_rng(seed)
        y = rng.integers(2, size=120) if distribution == "classes" else getattr(rng, distribution)(size=120)
        n_false_positives += bool(find_features(rng.uniform(1, 5, (120, 3)), y).features)
    assert n_false_positives <= 1


def test_max_formulas_is_enforced():
    columns = make_uniform_columns("abc")
    result = find_features(
        pl.DataFrame(columns), evaluate_formula("a^2 + 20/b + 5*sin(3*c)", columns), max_formulas=1
    )
    assert len(result.formulas) == 1


def test_search_recovers_cosine_in_course_data(shared_data):
    result = find_features(
        pl.DataFrame({"x": np.arange(150) / 5}), np.load(shared_data / "course/mystery_data.npy")
    )
    assert result.features == ["cos(x)"]
    assert result.errors["features"] < 1e-12


def test_search_recovers_basket_distance(shared_data):
    result = find_features(shared_data / "course/NBA_xy_features.csv", "shot_outcome", ordered=True)
    assert "(x_Coordinate - 25)^2 + (y_Coordinate - 4" in result.formulas[0]
    assert [round(result.errors[name], 3) for name in ("baseline", "raw")] == [0.459, 0.419]
    assert result.errors["features"] <= 0.396


@pytest.mark.parametrize("seed", range(3))
def test_movie_ratings_error_is_at_most_linear_baseline(shared_data, seed):
    path = shared_data / "course/movie_ratings.csv"
    errors = find_features(path, "IMDB", columns=RATING_COLUMNS, threshold=7, random_state=seed).errors
    assert errors["features"] <= errors["standardised"]
