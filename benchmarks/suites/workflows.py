"""The workflows on tables, at ten times the rows

Each table holds blobs, noise or repeated rows, and is given as an array or a frame, or read from a file that
is written beforehand. The search and the descriptions see a sample of bounded size, so they grow by less than
the rows do; reading, labeling and writing should grow by ten, and no more.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import covey
from benchmarks.sweep import Call, InputSpec, Sweep


def iter_calls(library, X, spec):
    with TemporaryDirectory() as name:
        directory, frame = Path(name), pl.DataFrame(np.asarray(X))
        frame.write_csv(directory / "table.csv", float_precision=4)
        frame.write_parquet(directory / "table.parquet")
        yield Call("Read CSV", lambda: covey.read_table(directory / "table.csv").height)
        yield Call("Read Parquet", lambda: covey.read_table(directory / "table.parquet").height)
        results = {}

        def run_workflow(workflow):
            results[workflow] = workflow(X)
            return results[workflow].n_rows

        yield Call("`find_clusters`", lambda: run_workflow(covey.find_clusters))
        clusters = results[covey.find_clusters]
        yield Call("`assign`", lambda: clusters.assign(X))
        # Renaming gives a result that has yet to describe its clusters.
        yield Call("`save_all`", lambda: len(clusters.rename({}).save_all(directory, "parquet")))
        yield Call("`find_components`", lambda: run_workflow(covey.find_components))
        yield Call("`transform`", lambda: results[covey.find_components].transform(X))


SWEEP = Sweep(
    iter_calls,
    scaling_inputs=[
        InputSpec(100, 3, container="pandas"),
        InputSpec(300_000, 1),
        InputSpec(100_000, 10, container="pandas"),
        InputSpec(20_000, 10, values="duplicates"),
        InputSpec(10_000, 10, values="noise", container="polars"),
        InputSpec(2000, 100, "float32"),
        InputSpec(200, 1000),
    ],
)
