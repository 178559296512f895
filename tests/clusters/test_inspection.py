import re

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import covey
from covey._inspection import data_quality, projections
from covey._inspection.column_statistics import CategoricalStatistics, LongitudeStatistics, NumericStatistics
from covey._inspection.rules import find_rule
from covey._utils.formatting import format_list, format_number, format_percent, truncate_text


def evaluate_rule(rule, frame):
    """Parse the text of a rule, and return the mask of the rows that satisfy it."""
    is_match = np.ones(frame.height, bool)
    for condition in rule.split(" and "):
        name, predicate = condition.split(" is ")
        values = frame[name].to_numpy()
        numbers = [float(text.replace(",", "")) for text in re.findall(r"-?[\d,]*\.?\d+", predicate)]
        if predicate.startswith("outside"):
            is_match &= (values < numbers[0]) | (values >= numbers[1])
        elif predicate.startswith(("at least", "under")):
            is_match &= values >= (numbers[0] if "at least" in predicate else -np.inf)
            is_match &= values < (numbers[-1] if "under" in predicate else np.inf)
        else:
            is_match &= np.isin(values, re.split(", | or ", predicate))
    return is_match


def compute_statistics(frame, labels):
    classes = {
        name: CategoricalStatistics if dtype == pl.String else NumericStatistics
        for name, dtype in frame.schema.items()
    }
    return [classes[name](name, frame[name], labels, labels.max() + 1) for name in frame.columns]


@pytest.mark.parametrize(("seed", "n_rows"), [(0, 60), (1, 500), (2, 3000), (3, 60_000)])
def test_rule_text_matches_reported_precision_and_recall(seed, n_rows):
    rng = np.random.default_rng(seed)
    labels = rng.integers(-1, 4, n_rows)
    X = rng.normal(size=(5, 3))[labels] * 2 + rng.normal(size=(n_rows, 3))
    X[rng.random(X.shape) < 0.03] = np.nan
    levels = np.array(list("abcdef"))[(labels + rng.integers(3, size=n_rows)) % 6]
    frame = pl.DataFrame({"x": X[:, 0].round(1), "y": X[:, 1] * 1e5, "z": X[:, 2] / 100, "kind": levels})
    for label in range(4):
        rule = find_rule(compute_statistics(frame, labels), labels == label)
        is_match = evaluate_rule(rule.text, frame)
        assert rule.precision == pytest.approx((labels[is_match] == label).mean())
        assert rule.recall == pytest.approx(is_match[labels == label].mean())


def test_rule_recovers_box_with_round_thresholds():
    frame = pl.DataFrame(np.random.default_rng(0).integers(0, 50, (4000, 3)), schema=["a", "b", "c"])
    labels = evaluate_rule("a is at least 10 but under 30 and c is under 20", frame).astype(int)
    rule = find_rule(compute_statistics(frame, labels), labels == 1)
    assert set(rule.text.split(" and ")) == {"a is at least 10 but under 30", "c is under 20"}
    assert rule.precision == rule.recall == 1


def test_longitude_statistics_wrap_at_antimeridian():
    rng = np.random.default_rng(0)
    labels = np.repeat([0, 1, 2], 200)
    longitudes = (np.array([180, 100, -90])[labels] + rng.normal(0, 4, 600) + 180) % 360 - 180
    column = LongitudeStatistics("lon", pl.Series(longitudes), labels, 3)
    rule = find_rule([column], labels == 0)
    assert abs(column.centers[0]) > 179
    assert (evaluate_rule(rule.text, pl.DataFrame({"lon": longitudes})) == (labels == 0)).mean() > 0.99


def test_feature_kind_is_low_mid_or_high():
    labels = np.repeat([0, 1, 2], 100)
    column = NumericStatistics(
        "x", pl.Series(10.0 * labels + np.random.default_rng(0).random(300)), labels, 3
    )
    assert [column.describe_cluster(label).kind for label in range(3)] == ["low", "mid", "high"]
    assert column.strength.min() > 0.95


def test_cluster_table_matches_group_by(result, shoppers):
    table = result.describe()
    by_cluster = shoppers.with_columns(label=result.labels).group_by("label")
    expected = by_cluster.agg(
        median=pl.median("age"), mean=pl.mean("age"), spend=pl.sum("spend"), rate=pl.mean("replied")
    ).sort("label")
    assert_allclose(table["age: median"], expected["median"])
    assert_allclose(table["age: mean"], expected["mean"])
    assert_allclose(table["spend: share of total"], expected["spend"] / shoppers["spend"].sum())
    assert_allclose(table["replied: share that is 1"], expected["rate"])


def test_cluster_name_uses_distinguishing_feature(result, shoppers):
    cluster = result.to_dict()["clusters"][2]
    assert "high spend" in cluster["name"]
    assert cluster["also"][0] == "plan is gold (100% against 17% overall)"
    assert (evaluate_rule(cluster["rule"], shoppers) == (result.labels == 2)).mean() > 0.99


def test_geographic_clusters_are_named_by_location():
    rng = np.random.default_rng(0)
    coordinates = np.repeat([[48, 2], [-34, -58]], [120, 80], axis=0) + rng.normal(0, 0.2, (200, 2))
    result = covey.find_clusters(pl.DataFrame(coordinates, schema=["latitude", "longitude"]))
    assert result.names == ("around 48°N 2°E", "around 34°S 58°W")


def test_checks_find_outliers_duplicates_and_correlated_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    X[:, 2] = -np.exp(X[:, 0] / 4)
    X[17, 1], X[300], X[301] = -40, X[5], X[5]
    frame = pl.DataFrame(X, schema=list("abcd"))
    columns = compute_statistics(frame, np.zeros(400, int))
    assert [(row, column.name) for row, column in data_quality.find_outliers(columns)] == [(17, "b")]
    assert data_quality.find_duplicate_rows(frame, frame.columns) == [[5, 300, 301]]
    assert data_quality.find_correlated_columns(columns) == [(["a", "c"], pytest.approx(1, abs=0.01))]


def test_discriminant_separates_clusters_that_pca_hides():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    X = projections.project_principal_components(
        np.c_[rng.normal(0, 30, (600, 3)), rng.normal(size=600) + 10 * labels]
    )
    assert projections.compute_neighbor_accuracy(X[:, :2], labels) < 0.5
    assert projections.compute_neighbor_accuracy(projections.project_discriminant(X, labels), labels) > 0.95


def test_cluster_layout_separates_more_clusters_than_discriminant():
    rng = np.random.default_rng(0)
    labels = rng.integers(20, size=1000)
    X = projections.project_principal_components(8 * np.eye(20)[labels] + rng.normal(size=(1000, 20)))
    assert projections.compute_neighbor_accuracy(projections.project_discriminant(X, labels), labels) < 0.7
    assert projections.compute_neighbor_accuracy(projections.compute_cluster_layout(X, labels), labels) > 0.95


def test_format_helpers():
    assert [format_number(x) for x in (0.012345, 41.52, 2007, 52247.4, -1e-9, np.nan)] == [
        *("0.0123", "41.5", "2007", "52,247", "-1e-09", "–")
    ]
    assert [format_percent(x) for x in (0, 1e-6, 0.004, 0.5, 0.997, 1 - 1e-6, 1)] == [
        *("0%", "<0.1%", "0.4%", "50%", "99.7%", ">99.9%", "100%")
    ]
    assert [format_list(list("abcde")[:n], 3) for n in (1, 3, 5)] == ["a", "a, b and c", "a, b and 3 more"]
    assert truncate_text("a\x1b[2J\nb" + "c" * 20, 10) == "a [2J bcc…"
