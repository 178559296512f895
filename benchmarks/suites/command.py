"""`covey cluster`: start-up and the report

Start-up times whole processes on penguins.csv, best of three. The script that covey is held to reads the
file with pandas and fits scikit-learn's `KMeans` once; covey reads, prepares and searches, and writes all
four files. The first run starts with an empty Numba cache, and is timed once.

The report's time is that of `save_report` on a result whose clusters have been described, as they have to be
for the other files; "Describing" is the time that took. The targets are 1 s and 3 MB.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.data import make_blobs
from benchmarks.harness import SHARED_DATA, format_table
from benchmarks.suites._process import COVEY, run_process

PENGUINS = SHARED_DATA / "tables" / "penguins.csv"
SCRIPT = f"""
import pandas
from sklearn.cluster import KMeans
KMeans(3).fit(pandas.read_csv({str(PENGUINS)!r}).select_dtypes("number").dropna())
"""
SHAPES = [(300, 4, 3), (1_000_000, 10, 8), (100_000, 2, 100), (5000, 500, 10)]


def measure_startup(directory: str) -> str:
    script = min(run_process(sys.executable, "-c", SCRIPT, cwd=directory).seconds for _ in range(3))
    times = [
        run_process(*COVEY, "cluster", PENGUINS, cwd=directory, NUMBA_CACHE_DIR=f"{directory}/cache")
        for _ in range(4)
    ]
    rows = [
        (
            name,
            f"{seconds:.2f} s",
            f"{script:.2f} s",
            f"**{seconds / script:.2f}x**",
            f"{limit}x, missed" if seconds > limit * script else f"{limit}x",
        )
        for name, seconds, limit in [
            ("Later runs", min(times[1:]).seconds, 1.5),
            ("First run", times[0].seconds, 12),
        ]
    ]
    return format_table(
        ("Start-up", "covey", "The script", "covey's time over the script's", "At most"), rows
    )


def measure_imports(directory: str) -> str:
    def measure_best_time(*command: str) -> float:
        return min(run_process(*command, cwd=directory).seconds for _ in range(5))

    numpy = measure_best_time(sys.executable, "-c", "import numpy")
    times = {
        "import covey": measure_best_time(sys.executable, "-c", "import covey"),
        "covey --help": measure_best_time(*COVEY, "--help"),
    }
    rows = [
        (f"`{name}`", f"{seconds:.2f} s", f"**{seconds / numpy:.2f}x**", "3x")
        for name, seconds in times.items()
    ]
    return format_table(("Process", "Time", "Over that of `import numpy`", "At most"), rows)


def measure_reports(directory: str) -> str:
    import covey

    rows, path = [], Path(directory, "report.html")
    for n_rows, n_columns, n_clusters in SHAPES:
        result = covey.find_clusters(make_blobs(n_rows, n_columns, n_clusters), n_clusters)
        start = time.perf_counter()
        result.describe()
        described = time.perf_counter()
        result.save_report(path)
        times = (f"{seconds:.2f} s" for seconds in (described - start, time.perf_counter() - described))
        rows.append((f"{n_rows:,} × {n_columns}", n_clusters, *times, f"{path.stat().st_size / 1e6:.2f} MB"))
    return format_table(("Table", "Clusters", "Describing", "Report", "Size"), rows)


def build_report() -> str:
    with TemporaryDirectory() as directory:
        tables = [measure_startup(directory)] if PENGUINS.exists() else []
        return "\n\n".join([*tables, measure_imports(directory), measure_reports(directory)])
