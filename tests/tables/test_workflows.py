"""Ordinal words and durations in the workflows: new rows, targets, colors and descriptions."""

import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import covey
from covey._results.column_scale import SECONDS_PER_DAY, ValueFormat

LEVELS = ["Never", "Rarely", "Sometimes", "Often", "Always"]


@pytest.fixture(scope="module")
def survey():
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=200)
    return pl.DataFrame({"visits": np.take(LEVELS, codes), "spend": codes + rng.normal(0, 0.1, 200)})


def test_components_read_new_rows_with_the_training_levels(survey):
    result = covey.find_components(survey, 2)
    is_new = survey["visits"] != "Never"
    assert_allclose(result.transform(survey.filter(is_new)), result.scores[is_new])


def test_features_read_new_rows_with_the_training_levels(survey):
    result = covey.find_features(survey, "spend", max_formulas=1)
    is_new = survey["visits"] != "Never"
    assert_allclose(result.predict(survey.filter(is_new)), result.predict(survey)[is_new])


@pytest.mark.parametrize("is_named", [True, False])
def test_ordinal_target_keeps_its_labels(survey, is_named):
    result = covey.find_features(survey, "visits" if is_named else survey["visits"], max_formulas=1)
    assert set(result.classes) == set(LEVELS)
    assert result.columns_used == ["spend"]
    assert (result.predict(survey) == survey["visits"].to_numpy()).mean() > 0.95


def test_ordinal_target_is_numeric_for_regression(survey):
    assert covey.find_features(survey, "visits", task="regression", max_formulas=1).r2["features"] > 0.95


def test_feature_notes_omit_ignored_columns(survey):
    frame = survey.with_columns(age=np.sqrt(np.arange(200)))
    assert covey.find_features(frame, "spend", ignore="visits", max_formulas=1).notes == []


def test_color_legend_has_the_levels_in_order(survey):
    result = covey.find_components(survey, 2, color="visits")
    assert result._input.plotted_rows.color_groups.categories == LEVELS


@pytest.mark.parametrize(
    ("seconds", "digits", "expected"),
    [(5425.4, 3, "1:30:25"), (3599.9, 3, "1:00:00"), (-9.58, 3, "-0:00:09.58"), (93_600, 15, "26:00:00")],
)
def test_duration_format(seconds, digits, expected):
    value_format = ValueFormat(digits, is_date=False, includes_time=False, is_duration=True)
    assert value_format.format_value(seconds / SECONDS_PER_DAY) == expected


def test_clusters_are_described_in_durations_and_words(tmp_path):
    rng = np.random.default_rng(0)
    is_slow = np.arange(200) % 2
    seconds = (10_000 + 6000 * is_slow + rng.normal(0, 400, 200)).astype(int)
    frame = pl.DataFrame(
        {
            "finish": [f"{value // 3600}:{value // 60 % 60:02}:{value % 60:02}" for value in seconds],
            "training": np.take(LEVELS, 3 - 3 * is_slow + rng.integers(2, size=200)),
        }
    )
    result = covey.find_clusters(frame, 2, columns="finish")
    cluster = result.describe().row(0, named=True)
    assert re.fullmatch(r"finish is (under|at least) \d:\d\d:00", cluster["rule"])
    assert re.fullmatch(r"\d:\d\d:\d\d", cluster["finish: median"])
    assert "training: share that is Never" in cluster
    result.save_report(tmp_path / "report.html")
    assert cluster["finish: median"] in (tmp_path / "report.html").read_text()
    rule = covey.find_clusters(frame, 2, columns="training").describe()["rule"][0]
    assert re.fullmatch(r"training is (under|at least) \d \((Rarely|Often|Always)\)", rule)
