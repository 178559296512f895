"""Sentinel detection and imputation."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from covey._io.tables.reader import open_table
from covey._preprocessing.fit import fit_preprocessor
from tests.tables.samples import N_ROWS


@pytest.mark.parametrize(
    ("low", "high", "value", "is_sentinel"),
    [
        (20, 80, 999, True),
        (0, 1500, -999, True),
        (-5, 40, -99, True),
        (0, 40, -200, True),
        (-50, 40, -1200, False),
        (20, 80, 499, False),
        (0, 20, 999.9, True),
        (500, 900, 0, False),
        (20, 100, 100, False),
        (20, 80, 150, False),
        (-50, 50, -80, False),
    ],
)
def test_distant_point_mass_is_a_sentinel(measurements, rng, low, high, value, is_sentinel):
    frame = measurements.with_columns(
        x=np.where(np.arange(N_ROWS) % 8, rng.uniform(low, high, N_ROWS), value)
    )
    preprocessor = fit_preprocessor(frame)
    assert preprocessor.mask_missing(frame["x"]).null_count() == (N_ROWS // 8 if is_sentinel else 0)
    assert any(str(value) in note for note in preprocessor.notes) == is_sentinel
    assert fit_preprocessor(frame, missing=["none"]).sentinels == {}


def test_explicit_sentinels_apply_to_new_rows(measurements):
    preprocessor = fit_preprocessor(measurements, missing=["-1"])
    assert np.isnan(preprocessor.extract_values(pl.DataFrame({"height": [-1], "weight": [60]}))[0, 0])


@pytest.mark.parametrize("representation", ["scaled", "raw"])
def test_imputation_preserves_clusters_and_variance(rng, representation):
    labels = np.arange(2000) % 2
    X = rng.normal(size=(2000, 3)) + 10 * labels[:, None]
    is_missing = rng.random(2000) < 0.3
    X[is_missing, 0] = np.nan
    preprocessor = fit_preprocessor(frame := open_table(X).read_all())
    column = preprocessor.transform(frame, representation)[:, 0]
    assert_array_equal(column[is_missing] > column.mean(), labels[is_missing])
    assert 0.85 < column[is_missing & (labels == 0)].std() / column[~is_missing & (labels == 0)].std() < 1.15
    assert f"Filled {is_missing.sum()} missing" in preprocessor.notes[0]


def test_imputed_values_are_distinct_and_not_autocorrelated(rng):
    X = rng.normal(size=(6000, 2))
    X[::3, 0] = np.nan
    frame = open_table(X).read_all()
    x, y = fit_preprocessor(frame).transform(frame)[::3].T
    assert len(np.unique(x)) > 0.99 * len(x)
    x_by_y = x[np.argsort(y)]
    assert np.corrcoef(x_by_y[1:], x_by_y[:-1])[0, 1] < 0.15


@pytest.mark.filterwarnings("error")
def test_extreme_value_does_not_affect_imputation_of_other_rows(rng):
    labels = np.arange(N_ROWS) % 2
    X = 10 * labels[:, None] + rng.normal(size=(N_ROWS, 2))
    X[:2, 0] = [1e30, 1e60]
    X[1:80, 1] = np.nan
    frame = open_table(X).read_all()
    imputed = fit_preprocessor(frame, log="none").transform(frame, "scaled")[2:80, 1]
    assert_array_equal(imputed > 0, labels[2:80])


def test_row_needs_half_of_its_values(mixed_frame):
    rows = pl.DataFrame(
        {"height": [1.0, None, None], "weight": [1.0, None, None], "spend": [1, 1, None], "level": 5.0}
    )
    preprocessor = fit_preprocessor(mixed_frame)
    assert preprocessor.has_enough_values(preprocessor.extract_values(rows)).tolist() == [True, True, False]
    assert np.isfinite(preprocessor.transform(rows)).all()


def test_imputed_values_stay_on_the_grid_and_in_the_range_of_their_column(rng):
    labels = np.arange(2000) % 2
    complete = pl.DataFrame(
        {
            "x": rng.normal(10 * labels),
            "rating": rng.integers(1, 6, 2000) / 2,
            "spend": np.where(rng.random(2000) < 0.4, 0, rng.exponential(50, 2000)),
            "plan": np.array(["basic", "gold"])[labels],
        }
    )
    preprocessor = fit_preprocessor(complete, columns=complete.columns)
    expected = preprocessor.extract_values(complete)
    values = expected.copy()
    values[:, 1:] = np.nan
    preprocessor.imputer.impute(values)
    assert set(values[:, 1]) == set(complete["rating"])
    assert values[:, 2].min() == 0
    assert 0.3 < (values[:, 2] == 0).mean() < 0.5
    assert_array_equal(values[:, 3], expected[:, 3])
