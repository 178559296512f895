"""Times every call of a family on many kinds of input, beside scikit-learn and at ten times the rows."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple
from unittest.mock import patch
from warnings import catch_warnings

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.data import make_blobs
from benchmarks.harness import (
    Measurement,
    format_duration,
    format_table,
    load_suite,
    measure_call,
    start_process,
)

_SECONDS_PER_CALL = 0.2
_MAX_RUNS = 100
_LARGE_VALUES = 100_000  # From here on scikit-learn, which compiles nothing, has no warm-up.
_ROWS_COMPARED = 20_000


@dataclass(frozen=True)
class InputSpec:
    n_rows: int
    n_columns: int
    dtype: str = "float64"
    k: int | None = None  # The clusters or components to ask for.
    values: str = "blobs"  # Or "noise", or "duplicates".
    container: str = "array"  # Or "Fortran", "pandas" or "polars".
    one_thread: bool = False

    def __str__(self) -> str:
        rows = f"{self.n_rows:,}".replace(",000,000", "M").replace(",000", "k")
        notes = [
            self.dtype,
            self.values,
            self.container,
            f"k={self.k}",
            "one thread" if self.one_thread else "",
        ]
        nondefault = [note for note in notes if note not in ("float64", "blobs", "array", "k=None", "")]
        return ", ".join([f"{rows} × {self.n_columns:,}", *nondefault])

    def make_data(self) -> Any:
        rng, shape = np.random.default_rng(1), (self.n_rows, self.n_columns)
        X = rng.random(shape) if self.values == "noise" else make_blobs(*shape, min(self.k or 8, 64), seed=1)
        if self.values == "duplicates":
            X = X[rng.integers(max(self.n_rows // 100, 20), size=self.n_rows)]
        X = np.asarray(X, self.dtype, order="F" if self.container == "Fortran" else "C")
        if self.container in ("pandas", "polars"):
            return __import__(self.container).DataFrame({f"c{j}": column for j, column in enumerate(X.T)})
        return X


def is_close(covey_result: Any, sklearn_result: Any) -> bool:
    return np.allclose(covey_result, sklearn_result, rtol=1e-3, atol=1e-2)


class Call(NamedTuple):
    name: str
    run: Callable[[], Any]
    # Gets covey's result and scikit-learn's, as arrays cut to their first rows. It is pickled by name.
    check_agreement: Callable[[Any, Any], bool] = is_close


@dataclass(frozen=True)
class Sweep:
    # Gets "covey" or "sklearn", the data and its description. Each call runs before the next is yielded.
    iter_calls: Callable[[str, Any, InputSpec], Iterator[Call]]
    inputs: Sequence[InputSpec] = ()
    scaling_inputs: Sequence[InputSpec] = ()  # Timed in covey alone, as given and with ten times the rows.


def run_sweep(suite: str, only: str) -> str:
    """Measure the inputs whose descriptions contain `only`, and return the tables."""
    sweep = load_suite(suite).SWEEP
    parts = []
    with start_process() as covey_process, start_process() as sklearn_process:

        def measure_library(library: str, spec: InputSpec) -> dict[str, Measurement]:
            process = covey_process if library == "covey" else sklearn_process
            return process.submit(_measure_calls, suite, library, spec).result()

        def compare_libraries(spec: InputSpec) -> dict[str, str]:
            covey_result, sklearn_result = measure_library("covey", spec), measure_library("sklearn", spec)
            return {
                name: _format_cell(measurement, sklearn_result.get(name))
                for name, measurement in covey_result.items()
            }

        def measure_scaling(spec: InputSpec) -> dict[str, str]:
            small, large = (
                measure_library("covey", replace(spec, n_rows=spec.n_rows * by)) for by in (1, 10)
            )
            return {
                name: f"{large[name].seconds / measurement.seconds:.0f}x, "
                f"{measurement.megabytes:.0f} to {large[name].megabytes:.0f} MB"
                for name, measurement in small.items()
            }

        for title, inputs, compute_cells in (
            (
                "Across inputs\n\nSpeedup over scikit-learn, and covey's time.",
                sweep.inputs,
                compare_libraries,
            ),
            (
                "At ten times the rows\n\nThe growth in time, and the extra memory.",
                sweep.scaling_inputs,
                measure_scaling,
            ),
        ):
            rows = {}
            for spec in inputs:
                if only in str(spec):
                    rows[spec] = compute_cells(spec)
                    print(spec, *map(" ".join, rows[spec].items()), sep=" | ", flush=True)
            if names := list(dict.fromkeys(name for row in rows.values() for name in row)):
                lines = [[spec, *(row.get(name, "") for name in names)] for spec, row in rows.items()]
                parts.append(f"## {title}\n\n{format_table(['Input', *names], lines)}")
    return "\n\n".join(parts)


def _format_cell(covey_result: Measurement, sklearn_result: Measurement | None) -> str:
    if sklearn_result is None:
        return format_duration(covey_result.seconds)
    verdict = "" if covey_result.result(sklearn_result.result) else ", DISAGREE"
    speedup = sklearn_result.seconds / covey_result.seconds
    return f"{speedup:.1f}x, {format_duration(covey_result.seconds)}{verdict}"


def _measure_calls(suite: str, library: str, spec: InputSpec) -> dict[str, Measurement]:
    """Time each call. For covey, the result is a function that compares it with that of scikit-learn."""
    X = spec.make_data()
    measurements = {}
    warm_up = library == "covey" or spec.n_rows * spec.n_columns < _LARGE_VALUES
    limit = {"OMP_NUM_THREADS": "1"} if spec.one_thread else {}
    with patch.dict(os.environ, limit), catch_warnings(action="ignore"):
        for name, run, check_agreement in load_suite(suite).SWEEP.iter_calls(library, X, spec):
            with threadpool_limits(1) if spec.one_thread else nullcontext():
                seconds, megabytes, result = measure_call(run, _SECONDS_PER_CALL, warm_up, _MAX_RUNS)
            result = np.atleast_1d(result)[:_ROWS_COMPARED, ...].copy()
            measurements[name] = Measurement(
                seconds, megabytes, partial(check_agreement, result) if library == "covey" else result
            )
    return measurements
