"""Reading and preparing tables

covey opens the file, works out its layout and types from all rows, chooses the columns, fits the
preprocessor on a sample of 200,000 rows, and turns every row into the matrix that is clustered. The baseline
only reads: it is `polars.read_csv` or `read_parquet`, told the separator and the decimal mark. So ratios
are below 1, and the target of 0.5 means at most twice a bare read.

The second table runs whole processes on files too large to hold, which are read twice: once for the
sample, and once for the matrix and the output. Peak memory includes the interpreter and its libraries.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import Case, ResultMismatch, format_table

DIRECTORY = Path(tempfile.gettempdir()) / "covey-benchmark-tables"
MILLION = 1_000_000


def make_numeric_table(n_rows: int, n_columns: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    centers = 4 * rng.normal(size=(6, n_columns))
    return pl.DataFrame(
        (centers[rng.integers(6, size=n_rows)] + rng.normal(size=(n_rows, n_columns))).round(4)
    )


def make_customer_table(n_rows: int) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    return make_numeric_table(n_rows, 10).with_columns(
        pl.when(pl.lit(rng.random(n_rows)) > 0.05).then(pl.first()),
        id=pl.format("C{}", pl.int_range(n_rows)),
        town=rng.choice(["Ayr", "New York, NY", "Köln"], n_rows),
        seen=pl.Series(rng.integers(10**9, 2 * 10**9, n_rows) * 10**6).cast(pl.Datetime("us")),
    )


def get_cached_file(
    name: str, make_data: Callable[[], pl.DataFrame], copies: int = 1, **options: Any
) -> Path:
    """Write the file on first use. Libraries run in separate processes, and share it."""
    path = DIRECTORY / name
    if not path.exists():
        DIRECTORY.mkdir(exist_ok=True)
        rows = pl.concat([make_data().lazy()] * copies)
        partial_path = path.with_suffix(".partial")
        (rows.sink_csv if path.suffix == ".csv" else rows.sink_parquet)(partial_path, **options)
        partial_path.replace(path)
    return path


def run_covey(path: Path, out: Path | None = None) -> tuple[int, float]:
    from covey._io.tables.reader import open_table
    from covey._io.tables.writer import write_rows
    from covey._preprocessing.fit import fit_preprocessor

    table = open_table(path)
    preprocessor = fit_preprocessor(table.sample(200_000).frame)
    if out:
        write_rows(table, out, lambda batch: {"sign": preprocessor.transform(batch.frame)[:, 0] > 0})
        return table.n_rows, 0.0
    total = 0.0
    for batch in table.iter_batches():
        preprocessor.transform(batch.frame)
        total += batch.frame["column_1"].sum()
    return table.n_rows, total


def run_polars(path: Path, **options: Any) -> tuple[int, float]:
    frame = pl.read_csv(path, **options) if path.suffix == ".csv" else pl.read_parquet(path)
    return frame.height, frame["column_1"].sum()


def check_values(path: Path, actual: tuple[int, float], expected: tuple[int, float]) -> str:
    if not np.allclose(actual, expected, rtol=1e-12):
        raise ResultMismatch(f"rows and sum {actual} against {expected}")
    return "same rows and column sum"


def make_case(title: str, make_data: Callable[[], Path], target: float | None = None, **options: Any) -> Case:
    return Case(title, make_data, run_covey, {"polars": partial(run_polars, **options)}, check_values, target)


make_clean_table = partial(make_numeric_table, MILLION, 20)
european = {"separator": ";", "decimal_comma": True}
CASES = [
    make_case("Clean CSV, 1M × 20", partial(get_cached_file, "clean.csv", make_clean_table), 0.5),
    make_case(
        "CSV with IDs, text, times and NA, 1M × 13",
        partial(get_cached_file, "customers.csv", partial(make_customer_table, MILLION), null_value="NA"),
        null_values="NA",
        try_parse_dates=True,
    ),
    make_case(
        "CSV with decimal commas, 1M × 20",
        partial(get_cached_file, "european.csv", make_clean_table, **european),
        **european,
    ),
    make_case(
        "Wide CSV, 5,000 × 2,000",
        partial(get_cached_file, "wide.csv", partial(make_numeric_table, 5000, 2000)),
    ),
    make_case("Parquet, 1M × 20", partial(get_cached_file, "clean.parquet", make_clean_table)),
]

_PROCESS = """
import re, sys, time
from pathlib import Path
from benchmarks.suites.tables import run_covey
start = time.perf_counter()
run_covey(*map(Path, sys.argv[1:]))
print(time.perf_counter() - start, re.findall(r"VmHWM:\\s+(\\d+)", Path("/proc/self/status").read_text())[0])
"""


def build_report() -> str:
    make_narrow_table = partial(make_numeric_table, MILLION, 8)
    rows = []
    for title, suffix, make_data, out, sizes in [
        ("CSV, 20 columns, to the matrix", "csv", make_clean_table, [], (3, 10)),
        (
            "Parquet, 8 columns, to Parquet with a column added",
            "parquet",
            make_narrow_table,
            [DIRECTORY / "out.parquet"],
            (10, 30),
        ),
    ]:
        for millions in sizes:
            path = get_cached_file(f"{millions}M.{suffix}", make_data, millions)
            stdout = subprocess.check_output([sys.executable, "-c", _PROCESS, path, *out])
            seconds, kilobytes = map(float, stdout.split())
            rows.append(
                [
                    title,
                    f"{millions}M",
                    f"{seconds:.1f} s",
                    f"{seconds / millions:.2f} s",
                    f"{kilobytes / 1e3:.0f} MB",
                ]
            )
    return format_table(["Streamed", "Rows", "Time", "Per million rows", "Peak memory"], rows)
