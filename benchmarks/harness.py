"""Times covey and each baseline of a case in a separate process, and compares their results."""

import ctypes
import gc
import importlib
import multiprocessing
import re
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
HEADER = (
    "Case",
    "covey",
    "Baselines",
    "Speedup",
    "Target",
    "Extra memory, covey / fastest baseline",
    "Agreement",
)

_MAX_RUNS = 7
_TIME_BUDGET_SECONDS = 1.5


class ResultMismatch(Exception):
    """Raised by a case's `check_agreement` when covey's result is not the baseline's."""


@dataclass(frozen=True)
class Case:
    """One table row. `covey` and each baseline take the data, import their library and return a result."""

    name: str
    make_data: Callable[[], Any]
    covey: Callable[[Any], Any]
    baselines: dict[str, Callable[[Any], Any]]
    # Gets the data, covey's result and the first baseline's. Describes the agreement, or raises
    # ResultMismatch.
    check_agreement: Callable[[Any, Any, Any], str]
    target: float | None = None
    # Baselines so slow that warming up changes nothing, and one run is enough.
    single_run: Sequence[str] = ()


class Measurement(NamedTuple):
    seconds: float
    megabytes: float
    result: Any


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def load_suite(name: str) -> Any:
    return importlib.import_module(f"benchmarks.suites.{name}")


def run_case(suite: str, index: int, with_baselines: bool = True) -> list[str]:
    """Measure one case, and return its row of the table."""
    case = load_suite(suite).CASES[index]
    covey_run = _measure_in_subprocess(suite, index, None)
    baselines = {}
    not_installed = []
    for name in case.baselines if with_baselines else ():
        try:
            baselines[name] = _measure_in_subprocess(suite, index, name)
        except ModuleNotFoundError:
            not_installed.append(f"{name} not installed")
    times = ", ".join(
        [f"{name} {format_duration(baseline.seconds)}" for name, baseline in baselines.items()]
        + not_installed
    )
    target = f"{case.target:g}x" if case.target else ""
    if not baselines:
        return [
            case.name,
            format_duration(covey_run.seconds),
            times,
            "",
            target,
            f"{covey_run.megabytes:.0f} MB",
            "",
        ]
    try:
        agreement = case.check_agreement(
            case.make_data(), covey_run.result, next(iter(baselines.values())).result
        )
    except ResultMismatch as difference:
        agreement = f"DISAGREE: {difference}"
    fastest = min(baselines.values(), key=lambda baseline: baseline.seconds)
    ratio = fastest.seconds / covey_run.seconds
    missed = ", missed" if case.target and ratio < case.target else ""
    memory = f"{covey_run.megabytes:.0f} / {fastest.megabytes:.0f} MB"
    return [
        case.name,
        format_duration(covey_run.seconds),
        times,
        f"**{ratio:.1f}x**",
        target + missed,
        memory,
        agreement,
    ]


def format_duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def start_process() -> ProcessPoolExecutor:
    """Isolate a library, so that its spinning threads and retained memory do not affect the next one."""
    return ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn"))


def measure_call(run: Callable[[], Any], seconds: float, warm_up: bool, max_runs: int) -> Measurement:
    """Return the best time of as many runs as fit in `seconds`, and the first one's memory."""
    if warm_up:
        run()
    before = _reset_peak_memory()
    times: list[float] = []
    while len(times) < max_runs and sum(times) < seconds:
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
        if len(times) == 1:
            megabytes = _read_memory_megabytes("VmHWM") - before
    return Measurement(min(times), megabytes, result)


def _measure_in_subprocess(suite: str, index: int, baseline: str | None) -> Measurement:
    with start_process() as process:
        return process.submit(_measure_case, suite, index, baseline).result()


def _measure_case(suite: str, index: int, baseline: str | None) -> Measurement:
    case = load_suite(suite).CASES[index]
    run = partial(case.covey if baseline is None else case.baselines[baseline], case.make_data())
    return measure_call(run, _TIME_BUDGET_SECONDS, baseline not in case.single_run, _MAX_RUNS)


def _reset_peak_memory() -> float:
    """Give freed memory back to Linux, restart its high-water mark, and return the megabytes in use."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return _read_memory_megabytes("VmRSS")


def _read_memory_megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
