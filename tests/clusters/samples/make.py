"""Writes the sample models of a new format version: python tests/clusters/samples/make.py

Each model comes with a CSV of new rows and their predictions. Once a version has been released, its
directory must never change, since it represents the files that users have saved.
"""

from pathlib import Path

import numpy as np
import polars as pl

import covey
from covey._results.serialization import FORMAT_VERSION


def make_customers(rng):
    """Gaussians, with a log scale, a category, a date, missing values and a sentinel."""
    labels = rng.integers(3, size=150)
    return pl.DataFrame(
        {
            "age": np.where(rng.random(150) < 0.05, -999, rng.normal(25 + 20 * labels, 3).round(1)),
            "spend": np.where(rng.random(150) < 0.05, np.nan, rng.lognormal(3 + 2 * labels, 0.3).round(2)),
            "plan": np.array(["basic", "famille", "金"])[labels],
            "joined": np.datetime64("2020-01-01") + rng.normal(400 * labels, 60).astype("m8[D]"),
        }
    ).fill_nan(None)


def make_spirals(rng):
    """A prototype predictor on the raw representation."""
    angle = rng.uniform(2, 8, 400)
    side = np.tile([1, -1], 200)
    arms = np.array([np.cos(angle), np.sin(angle)]) * angle * side + rng.normal(0, 0.1, (2, 400))
    return pl.DataFrame(arms.T.round(3), schema=["x", "y"])


def make_locations(rng):
    """The sphere representation, with a cluster on the antimeridian."""
    latitude, longitude = rng.normal(
        np.array([[-18, 180], [48, 2], [35, -100]])[rng.integers(3, size=120)], 3
    ).T
    return pl.DataFrame(
        {"latitude": latitude.round(2), "longitude": ((longitude + 180) % 360 - 180).round(2)}
    )


def make_segments(rng):
    """No cluster structure, and enough columns for dimensionality reduction."""
    return pl.DataFrame(rng.normal(size=(60, 12)).round(2))


if __name__ == "__main__":
    directory = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    directory.mkdir()
    for make_frame in (make_customers, make_spirals, make_locations, make_segments):
        name = make_frame.__name__.removeprefix("make_")
        rng = np.random.default_rng(0)
        frame = make_frame(rng)
        new_rows = make_frame(rng).head(30)
        log = ["spend"] if make_frame is make_customers else None
        result = covey.find_clusters(frame, columns=frame.columns, missing=[-999], log=log).rename(
            {0: "Größte"}
        )
        outlier = new_rows.head(1).with_columns(pl.col(pl.Float64) / 2 + 30, pl.col(pl.String) + " (unseen)")
        new_rows = pl.concat([new_rows, outlier, new_rows.clear(1)]).with_row_index()
        result.save(directory / f"{name}.covey")
        result.model.assign_to_file(new_rows, directory / f"{name}.csv")
        pipeline = result.model._record.pipeline
        print(name, result.verdict, pipeline.representation, type(pipeline.predictor).__name__)
