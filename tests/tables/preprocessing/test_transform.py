"""Scaling, representations and the transform of new rows."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import skew

from covey import InputError
from covey._io.tables.reader import open_table
from covey._preprocessing.fit import fit_preprocessor
from tests.tables.samples import N_ROWS


def test_asinh_reduces_skew_and_keeps_zeros_adjacent(measurements, rng):
    spend = rng.lognormal(6, 1.3, N_ROWS)
    frame = measurements.with_columns(spend=spend, often_zero=np.where(rng.random(N_ROWS) < 0.4, 0, spend))
    X = fit_preprocessor(frame).transform(frame)
    assert skew(spend) > 3 > 1 > skew(X[:, 2])
    assert np.diff(np.unique(X[:, 3])[:2]) < 0.1
    assert np.corrcoef(X[:, 0], frame["height"])[0, 1] == pytest.approx(1)
    assert skew(fit_preprocessor(frame, log="none").transform(frame)[:, 2]) == pytest.approx(skew(spend))
    assert fit_preprocessor(frame, log=["height"]).describe_transforms()["height"].startswith("log")
    assert_array_equal(fit_preprocessor(frame, scale="none").transform(frame), frame.to_numpy())


def test_outlier_does_not_determine_the_scale(measurements):
    measurements[0, "height"] = 1e7
    assert_allclose(fit_preprocessor(measurements).transform(measurements)[1:].std(axis=0), 1, atol=0.06)


@pytest.mark.parametrize(
    ("std_ratio", "expected"), [(1, ("raw",)), (8, ("scaled", "raw")), (500, ("scaled",))]
)
def test_representations_depend_on_the_std_ratio(rng, std_ratio, expected):
    frame = open_table(rng.normal(size=(N_ROWS, 2)) * [1, std_ratio]).read_all()
    assert fit_preprocessor(frame).representations == expected
    assert fit_preprocessor(frame, scale="standard").representations == ("scaled",)


def test_pixels_are_not_scaled(rng):
    pixels = rng.integers(17, size=(N_ROWS, 40)) * (rng.random((N_ROWS, 40)) < np.linspace(0.02, 0.9, 40))
    preprocessor = fit_preprocessor(open_table(pixels).read_all())
    assert (len(preprocessor.used_columns), preprocessor.representations) == (40, ("raw",))


def test_reduce_and_features_purposes(mixed_frame):
    X = mixed_frame.select("height", "weight", "spend").to_numpy()
    assert_allclose(
        fit_preprocessor(mixed_frame, ignore="level", purpose="reduce").transform(mixed_frame),
        (X - X.mean(0)) / X.std(0),
    )
    with_counters = mixed_frame.with_columns(week=np.arange(N_ROWS), index=np.arange(N_ROWS))
    features = fit_preprocessor(with_counters, ignore="level", purpose="features")
    assert features.used_columns == ["height", "weight", "spend", "town", "day", "week"]
    assert_array_equal(features.extract_values(with_counters)[:, :3], X)


def test_absent_or_mistyped_column_is_rejected(measurements):
    with pytest.raises(InputError, match="no column 'weight'; did you mean 'weight_kg'"):
        fit_preprocessor(measurements).transform(measurements.rename({"weight": "weight_kg"}))
    with pytest.raises(InputError, match="'weight' should hold numbers, but holds 'heavy'"):
        fit_preprocessor(measurements).transform(measurements.with_columns(weight=pl.lit("heavy")))


def test_regex_like_names_and_overflowing_values(mixed_frame):
    frame = mixed_frame.rename({"height": "*", "town": "^t.*$", "level": "^.*$", "day": "^d$"})
    frame = frame.with_columns(weight=pl.Series([np.inf, 1.7e308, *mixed_frame["weight"][2:]]))
    frame = open_table(frame).read_all()
    for preprocessor in (fit_preprocessor(frame), fit_preprocessor(frame, columns=frame.columns)):
        assert np.abs(preprocessor.transform(frame)).max() < 10
        assert [preprocessor.mask_missing(column).name for column in frame] == frame.columns


def test_extra_unnamed_column_is_rejected(measurements):
    X = measurements.to_numpy()
    preprocessor = fit_preprocessor(open_table(X).read_all())
    with pytest.raises(InputError, match="3 unnamed columns, but the fitted table had 2"):
        preprocessor.transform(open_table(np.column_stack([np.arange(N_ROWS), X])).read_all())


def test_transform_is_independent_of_batching_and_order(mixed_frame, rng):
    preprocessor = fit_preprocessor(mixed_frame, columns=mixed_frame.columns)
    X = preprocessor.transform(mixed_frame)
    assert_array_equal(np.vstack([preprocessor.transform(batch) for batch in mixed_frame.iter_slices(37)]), X)
    order = rng.permutation(N_ROWS)
    assert_allclose(
        fit_preprocessor(mixed_frame[order], columns=mixed_frame.columns).transform(mixed_frame), X
    )
    assert_array_equal(
        preprocessor.transform(mixed_frame.select(reversed(mixed_frame.columns)).rename(str.upper)), X
    )
