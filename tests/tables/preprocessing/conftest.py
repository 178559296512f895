"""Frames for the preprocessing tests."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from tests.tables.samples import N_ROWS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def measurements(rng):
    return pl.DataFrame({"height": rng.normal(170, 10, N_ROWS), "weight": rng.normal(70, 20, N_ROWS)})


@pytest.fixture
def mixed_frame(measurements, rng):
    return measurements.with_columns(
        spend=rng.lognormal(5, 1.5, N_ROWS),
        town=rng.choice(["Ayr", "Bath", "Cork"], N_ROWS),
        day=pl.Series([date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(300, size=N_ROWS)]),
        level=np.where(rng.random(N_ROWS) < 0.1, -999, rng.normal(5, 1, N_ROWS)),
    )
