"""find_features and `covey features`: targets, test errors, prediction, files and the report."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from covey import InputError, find_features, read_table

RNG = np.random.default_rng(0)
TABLE = pl.DataFrame({"a": RNG.uniform(1, 5, 100), "b": RNG.uniform(1, 5, 100)}).with_columns(
    y=pl.col("a").sqrt() / pl.col("b")
)


@pytest.fixture(scope="module")
def result():
    return find_features(TABLE, "y")


def test_errors_are_computed_on_test_rows(result):
    X = np.column_stack([TABLE["a"], TABLE["b"], np.ones(100)])
    y = TABLE["y"].to_numpy()
    is_test = np.isin(np.arange(100), result.test_rows)
    linear = X[is_test] @ np.linalg.lstsq(X[~is_test], y[~is_test])[0]
    assert (result.n_train, is_test.sum()) == (80, 20)
    assert result.errors["baseline"] == pytest.approx(np.mean((y[is_test] - y[~is_test].mean()) ** 2))
    assert result.errors["raw"] == pytest.approx(np.mean((y[is_test] - linear) ** 2))


def test_search_does_not_use_test_rows(result):
    y = TABLE["y"].to_numpy().copy()
    y[result.test_rows] += 1
    perturbed = find_features(TABLE.with_columns(y=y), "y")
    assert perturbed.equation == result.equation
    assert perturbed.errors["features"] == pytest.approx(1)


def test_target_values_are_excluded_from_predictors(result):
    assert find_features(TABLE, TABLE["y"]).equation == result.equation
    assert find_features(TABLE.to_numpy(), TABLE["y"].to_numpy()).columns_used == ["column_1", "column_2"]


def test_split_is_random_unless_ordered():
    table = TABLE.sort("a").select("a", big=pl.col("a") > 3)
    assert table["big"][find_features(table, "big").test_rows].n_unique() == 2
    assert find_features(table, "big", ordered=True).test_rows.tolist() == list(range(80, 100))


def test_rows_with_missing_target_are_dropped():
    result = find_features(
        TABLE.with_columns(TABLE["y"].clone().scatter([0, 1, 2], [None, np.nan, np.inf])), "y"
    )
    assert (result.n_without_target, result.n_train + len(result.test_rows)) == (3, 97)
    assert result.notes == ["Left out 3 rows without a target."]
    assert result.features == ["sqrt(a)/b"]


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("z", {}, "no column"),
        (None, {}, "target is missing"),
        (np.ones(100), {}, "constant"),
        (np.full(100, np.nan), {}, "empty|Only 0 rows"),
        ([f"remark number {i}" for i in range(100)], {}, "free text"),
        (["yes", "no"] * 50, {"task": "regression"}, "holds text"),
        (["yes", "no"] * 50, {"threshold": 1}, "threshold"),
        (np.arange(7.0), {}, "one value for each of 100 rows"),
        (np.arange(100) > 90, {"ordered": True}, "only in the rows held out"),
        ("y", {"threshold": 70}, "does not split"),
        ("y", {"max_formulas": 0}, "max_formulas"),
        ("y", {"columns": "y"}, "no column but the target"),
        ("y", {"ignore": "a,b"}, "No column is left"),
    ],
)
def test_invalid_target_raises(target, options, message):
    with pytest.raises(InputError, match=message):
        find_features(TABLE, target, **options)


def test_out_of_domain_rows_are_imputed_with_warning(result):
    new_rows = pl.DataFrame({"b": [2.0, 0.0, 2.0], "a": [16.0, 4.0, -1.0]})
    with pytest.warns(UserWarning, match=r"sqrt\(a\)/b in 2 rows"):
        values = result.transform(new_rows)["sqrt(a)/b"].to_numpy()
    assert_allclose(values, [2, TABLE["y"].median(), TABLE["y"].median()], rtol=0.1)


def test_result_is_picklable(result):
    assert_allclose(pickle.loads(pickle.dumps(result)).predict(TABLE.to_pandas()), TABLE["y"])


def test_search_finds_categorical_interaction():
    table = TABLE.select("a", kind=pl.Series(["p", "q"] * 50), y=pl.col("a") * pl.Series([0, 2] * 50))
    assert find_features(table, "y").equation == "y = 2*a*`kind = q`"


def test_command_writes_rows_and_report(covey_command, tmp_path):
    TABLE.vstack(pl.DataFrame({"a": [-1.0], "b": [1.0], "y": [None]})).write_csv(tmp_path / "t.csv")
    status, stdout, _ = covey_command("features", "t.csv", "--target", "y", "--json")
    summary = json.loads(stdout)
    rows = read_table(tmp_path / "t-features/rows.csv")
    assert (status, summary["features"], summary["n_without_target"]) == (0, ["sqrt(a)/b"], 1)
    assert "sqrt(a)/b in 1 row" in summary["notes"][-1]
    assert rows.columns == ["a", "b", "y", "sqrt(a)/b", "predicted y"]
    assert_allclose(rows["sqrt(a)/b"][:100], TABLE["y"])
    report = (tmp_path / "t-features/report.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("y = sqrt(a)/b", "Standardized columns", "Residuals"))


def test_command_escapes_names_and_draws_decision_regions(covey_command, tmp_path):
    labels = pl.Series(np.where(np.hypot(TABLE["a"] - 3, TABLE["b"] - 3) < 1.4, "<i>in", "out"))
    pl.DataFrame({"<b>a\x1b": TABLE["a"], "$z_$": TABLE["b"], "side": labels}).write_csv(tmp_path / "t.csv")
    status, stdout, _ = covey_command("features", "t.csv", "--target", "side")
    report = (tmp_path / "t-features/report.html").read_text(encoding="utf-8")
    assert status == 0 and "`$z_$`" in stdout and "\x1b" not in stdout
    assert "Decision regions" in report and "<b>a" not in report and "<i>in" not in report


def test_command_does_not_overwrite_input(covey_command, tmp_path):
    TABLE.write_csv(tmp_path / "rows.csv")
    status, _, stderr = covey_command("features", "rows.csv", "--target", "y", "--out", ".")
    assert status == 1 and "would be overwritten" in stderr
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]


def test_report_states_null_result():
    result = find_features(TABLE.drop("y"), np.random.default_rng(1).normal(size=100))
    assert result.errors["features"] == pytest.approx(result.errors["baseline"], rel=0.01)
    assert "Nothing here predicts" in result._repr_html_()


def test_predict_accepts_array_with_or_without_target():
    X = TABLE.to_numpy()
    result = find_features(X, -1)
    assert_allclose(result.predict(X), X[:, 2])
    assert_allclose(result.predict(X[:, :2]), X[:, 2])


def test_save_does_not_overwrite_input(tmp_path):
    path = tmp_path / "table.csv"
    TABLE.write_csv(path)
    result = find_features(path, "y")
    for save in result.save_report, lambda path: result.save_rows(TABLE.head(3), path):
        with pytest.raises(InputError, match="overwritten"):
            save(path)
    assert read_table(path).shape == TABLE.shape


def test_save_all_writes_rows_and_report(result, tmp_path):
    paths = result.save_all(tmp_path, "parquet")
    assert paths == [tmp_path / "rows.parquet", tmp_path / "report.html"]
    assert_allclose(read_table(paths[0])["predicted y"], TABLE["y"])
    with pytest.raises(InputError, match="format"):
        result.save_all(tmp_path, "ods")


def test_save_all_does_not_repeat_file_notes(tmp_path):
    result = find_features(TABLE.vstack(pl.DataFrame({"a": [-1.0], "b": [1.0], "y": [None]})), "y")
    for _ in range(2):
        result.save_all(tmp_path)
    assert sum("sqrt(a)/b in 1 row" in note for note in result.notes) == 1
