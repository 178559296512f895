"""Scalers

`fit_transform` with default settings, beside scikit-learn; scikit-learn-intelex has no scalers. The columns
are uniform, with different means and spreads. The extra memory includes the output. Across inputs, the two
that take quantiles are left out above 5M values, where scikit-learn would take most of the run.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.harness import Case, ResultMismatch
from benchmarks.sweep import Call, InputSpec, Sweep

TARGETS = {
    "StandardScaler": 3,
    "MinMaxScaler": 2,
    "MaxAbsScaler": 2,
    "RobustScaler": 4,
    "QuantileTransformer": 8,
}
FITTED_ATTRIBUTES = dict(
    zip(TARGETS, ["var_", "data_range_", "max_abs_", "scale_", "quantiles_"], strict=True)
)


def make_columns(n_rows: int, n_columns: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.random((n_rows, n_columns)) * rng.uniform(0.1, 10, n_columns) + rng.normal(0, 100, n_columns)


def make_scaler(module: str, name: str) -> Any:
    seed = {"random_state": 0} if name == "QuantileTransformer" else {}
    return getattr(import_module(f"{module}.preprocessing"), name)(**seed)


def fit_transform(module: str, name: str, X: np.ndarray) -> np.ndarray:
    return make_scaler(module, name).fit_transform(X)[::97].copy()


def check_agreement(X: np.ndarray, actual: np.ndarray, expected: np.ndarray) -> str:
    difference = abs(actual - expected).max()
    if not difference < 1e-9:
        raise ResultMismatch(f"outputs differ by {difference:.0e}")
    return f"outputs within {difference:.0e}" if difference else "identical"


CASES = [
    Case(
        f"{name}, 2M × 20",
        partial(make_columns, 2_000_000, 20),
        partial(fit_transform, "covey", name),
        {"scikit-learn": partial(fit_transform, "sklearn", name)},
        check_agreement,
        target,
        single_run=["scikit-learn"] if target > 3 else [],
    )
    for name, target in TARGETS.items()
]
CASES.append(
    replace(
        CASES[0],
        name="StandardScaler, 2M × 20 by column",
        make_data=lambda: make_columns(2_000_000, 20).copy("F"),
    )
)


def iter_calls(library: str, X: np.ndarray, spec: InputSpec) -> Iterator[Call]:
    for name in TARGETS:
        scaler, short = make_scaler(library, name), re.sub("Scaler|Transformer", "", name)
        if spec.n_rows * spec.n_columns > 5_000_000 and TARGETS[name] > 3:
            continue
        yield Call(
            f"{short} `fit`", lambda s=scaler, name=name: getattr(s.fit(X), FITTED_ATTRIBUTES[name])[:100]
        )
        yield Call(f"{short} `transform`", lambda s=scaler: s.transform(X)[:100])


SWEEP = Sweep(
    iter_calls,
    [
        InputSpec(100, 2),
        InputSpec(100, 10, container="pandas"),
        InputSpec(100, 10, container="polars"),
        InputSpec(100, 2000),
        InputSpec(1000, 1),
        InputSpec(1500, 40, "float32"),
        InputSpec(2000, 768, "float32"),
        InputSpec(10_000, 200, "float32", container="Fortran"),
        InputSpec(20_000, 100, container="pandas"),
        InputSpec(100_000, 10, values="duplicates"),
        InputSpec(100_000, 24, "float32", values="noise", one_thread=True),
        InputSpec(200_000, 12, container="polars"),
        InputSpec(1_000_000, 3, container="Fortran"),
        InputSpec(10_000, 2000),
        InputSpec(10_000_000, 1, "float32"),
    ],
    scaling_inputs=[InputSpec(50_000, 10)],
)
