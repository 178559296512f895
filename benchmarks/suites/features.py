"""Feature search

Each formula gives 1,000 random training rows to `FeatureSearch`, and a linear model on its features is scored
on 2,000 new rows. Noise is Gaussian, 1% of the target's standard deviation, and the score is then against the
clean values. A formula counts only if it took at most 8 features. The search was developed on the Feynman
formulas; the others, in `benchmarks/formulas.py`, were written afterwards.

autofeat runs with its defaults, on the 34th and 68th Feynman formulas, in an environment of its own:
`uv venv autofeat && uv pip install --python autofeat autofeat "scikit-learn<1.6"`, then set
`AUTOFEAT_PYTHON` to that environment's `python`. Its time covers `fit` alone, as covey's does.

The shots are scored on the last fifth of `NBA_xy_features.csv`; covey's time there includes its own three
reference fits. The noise targets are normal, log-normal, Cauchy and two classes in turn, on 200 rows of
1 to 5 columns. Across inputs, the target is a noisy distance from a point, and scikit-learn has no
equivalent.
"""

import os
import subprocess
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import covey
from benchmarks.formulas import HELD_OUT_FORMULAS, Formula, load_feynman_formulas
from benchmarks.harness import SHARED_DATA, format_table
from benchmarks.sweep import Call, InputSpec, Sweep
from covey.preprocessing import FeatureSearch, PolarTransformer

AUTOFEAT = """
import time, numpy as np
from autofeat import AutoFeatRegressor
rows = np.load("rows.npz")
start = time.perf_counter()
model = AutoFeatRegressor().fit(rows["X"], rows["y"])
seconds = time.perf_counter() - start
print(model.score(rows["X_new"], rows["y_new"]), len(model.good_cols_), seconds)
"""


def measure_time(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def run_covey(formula: Formula, noise: float = 0) -> tuple[float, int, float]:
    """Return the R² on new rows, the number of features, and the seconds to fit."""
    (X, y), (X_new, y_new) = formula.sample_data(1000, 1), formula.sample_data(2000, 2)
    y = y + noise * y.std() * np.random.default_rng(3).normal(size=len(y))
    model, seconds = measure_time(
        make_pipeline(FeatureSearch(), StandardScaler(), LinearRegression()).fit, X, y
    )
    with warnings.catch_warnings(action="ignore"):  # Rows outside a domain count against the score.
        return r2_score(y_new, model.predict(X_new)), len(model[0].features_), seconds


def run_autofeat(formula: Formula) -> tuple[float, ...]:
    (X, y), (X_new, y_new) = formula.sample_data(1000, 1), formula.sample_data(2000, 2)
    with TemporaryDirectory() as directory:
        np.savez(Path(directory, "rows.npz"), X=X, y=y, X_new=X_new, y_new=y_new)
        command = [Path(os.environ["AUTOFEAT_PYTHON"]).absolute(), "-c", AUTOFEAT]
        stdout = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True).stdout
    return tuple(map(float, stdout.split()[-3:]))


def measure_recovery() -> str:
    rows = []
    for name, formulas, noise, target in [
        ("Feynman", load_feynman_formulas(), 0, "75 and 60"),
        ("Feynman, 1% noise", load_feynman_formulas(), 0.01, "65 at 0.999"),
        ("Others", HELD_OUT_FORMULAS, 0, ""),
    ]:
        r2, n_features, seconds = np.array([run_covey(formula, noise) for formula in formulas]).T
        reached = [f"{np.sum((r2 >= level) & (n_features <= 8))} of {len(r2)}" for level in (0.999, 0.999999)]
        times = f"{seconds.mean():.2f} s, {seconds.max():.1f} s"
        rows.append([name, *reached, target, f"{n_features.mean():.1f}", times])
    header = "Formulas", "R² ≥ 0.999", "R² ≥ 0.999999", "Target", "Mean features", "Mean and longest time"
    return format_table(header, rows)


def compare_autofeat() -> str:
    if "AUTOFEAT_PYTHON" not in os.environ:
        return "autofeat was not run: `AUTOFEAT_PYTHON` is not set."
    formulas = load_feynman_formulas()[33::34]
    results = np.array([(run_covey(formula), run_autofeat(formula)) for formula in formulas])
    rows = [
        [f"`{formula.text}`", *(f"{r2:.6f}, {count:.0f}, {seconds:.2f} s" for r2, count, seconds in pair)]
        for formula, pair in zip(formulas, results, strict=True)
    ]
    actual, expected = results[:, :, 2].sum(axis=0)
    rows.append(
        [f"In all: **{expected / actual:.0f}x** as fast (target 10x)", f"{actual:.2f} s", f"{expected:.1f} s"]
    )
    return format_table(("Formula", "covey: R², features, time", "autofeat"), rows)


def measure_other_targets() -> str:
    shots = covey.read_table(SHARED_DATA / "course" / "NBA_xy_features.csv")
    result, seconds = measure_time(covey.find_features, shots, "shot_outcome", ordered=True)
    training = shots.to_numpy()[: result.n_train]
    one_fit = min(
        measure_time(LogisticRegression().fit, training[:, :2], training[:, 2])[1] for _ in range(3)
    )
    n_empty = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        targets = (
            rng.normal(size=200),
            rng.lognormal(size=200),
            rng.standard_cauchy(200),
            rng.integers(2, size=200),
        )
        n_empty += (
            not FeatureSearch().fit(rng.uniform(1, 5, (200, 1 + seed % 5)), targets[seed % 4]).features_
        )
    rows = [
        ("Shots, error", f"{result.errors['features']:.1%}", "39.6% or less"),
        ("Shots, time", f"{seconds:.2f} s, {seconds / one_fit:.1f}x one logistic fit", "20x or less"),
        ("Pure noise, runs with no feature", f"{n_empty} of 40", "95%"),
    ]
    return format_table(("Case", "covey", "Target"), rows)


def build_report() -> str:
    run_covey(HELD_OUT_FORMULAS[0])  # Loads the kernels.
    return "\n\n".join([measure_recovery(), compare_autofeat(), measure_other_targets()])


def iter_calls(library: str, X: np.ndarray, spec: InputSpec) -> Iterator[Call]:
    if library != "covey":
        return
    a, b = np.asarray(X)[:, :2].T
    y = np.hypot(a - 1, b) + 0.1 * np.random.default_rng(0).normal(size=len(a))
    search, polar = FeatureSearch(), PolarTransformer()
    yield Call("`find_features`", lambda: covey.find_features(X, y).features)
    yield Call("Search, two classes", lambda: search.fit(X, y > np.median(y)).features_)
    yield Call("Search, numbers", lambda: search.fit(X, y).features_)
    yield Call("Its `transform`", lambda: search.transform(X)[:100])
    yield Call("Polar `fit`", lambda: polar.fit(X, y).center_)
    yield Call("Its `transform` and back", lambda: polar.inverse_transform(polar.transform(X))[:100])


SWEEP = Sweep(
    iter_calls,
    [
        InputSpec(100, 2, container="pandas"),
        InputSpec(2000, 300, "float32"),
        InputSpec(1_000_000, 2, container="polars"),
    ],
    scaling_inputs=[InputSpec(30_000, 4)],
)
