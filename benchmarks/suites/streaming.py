"""Tables larger than memory

Whole processes, each run once, on a Parquet file of 8 float32 columns that holds six blobs, sorted by blob.
`covey cluster --format parquet` reads the file three times (to sample, to label and to write) and writes all
four files. Memory is the peak resident size; the target is 2 GB for 100M rows, in time linear from 10M. The
suite needs 7 GB of temporary disk.
"""

import sys
from tempfile import TemporaryDirectory

from benchmarks.harness import format_table
from benchmarks.suites._process import COVEY, run_process

# Run in a process of its own, since a child starts with its parent's peak memory.
GENERATOR_SCRIPT = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq
n_parts, rng = int(sys.argv[1]) // 500_000, np.random.default_rng(0)
centers = rng.normal(0, 4, (6, 8, 1)).astype(np.float32)
noise = rng.standard_normal((8, 600_000), dtype=np.float32)
schema = pa.schema(dict.fromkeys("abcdefgh", pa.float32()))
with pq.ParquetWriter("rows.parquet", schema, use_dictionary=False) as file:
    for part in range(n_parts):
        shifted = [column[at : at + 500_000] for column, at in zip(noise, rng.integers(100_000, size=8))]
        file.write_table(pa.table(list(shifted + centers[6 * part // n_parts]), schema=schema))
"""


def measure_commands(n_rows: int, with_assign: bool) -> list[list[str]]:
    commands = [("cluster", "rows.parquet", "--format", "parquet", "--out", "out")]
    if with_assign:
        commands.append(("assign", "out/model.covey", "rows.parquet", "--out", "assigned.parquet"))
    with TemporaryDirectory() as directory:
        run_process(sys.executable, "-c", GENERATOR_SCRIPT, n_rows, cwd=directory)
        usages = [(command[0], run_process(*COVEY, *command, cwd=directory)) for command in commands]
    return [
        [
            f"`covey {name}`",
            f"{n_rows:,}",
            f"{seconds:.1f} s",
            f"{1e6 * seconds / n_rows:.2f} s",
            f"{megabytes:.0f} MB",
        ]
        for name, (seconds, megabytes) in usages
    ]


def build_report() -> str:
    measure_commands(3_000_000, with_assign=False)  # Compiles the kernels, if that is still to do.
    rows = measure_commands(10_000_000, with_assign=True) + measure_commands(100_000_000, with_assign=False)
    return format_table(("Command", "Rows", "Time", "Per million rows", "Memory"), rows)
