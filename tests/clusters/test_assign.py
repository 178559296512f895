"""New rows: how they are read, their confidence, outliers and drift."""

import json
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import covey
from covey._inspection.drift import detect_drift
from covey._preprocessing.fit import fit_preprocessor
from covey._results.column_histograms import compute_histograms, fit_histograms

pytestmark = pytest.mark.filterwarnings("error::covey.DriftWarning")


@pytest.fixture(scope="module")
def weight_model(tmp_path_factory):
    """A saved and loaded model of two equal clusters that differ only in weight, which has a unit."""
    rng = np.random.default_rng(0)
    weights = rng.normal(np.tile([30, 68], 150), 3)
    frame = pl.DataFrame(
        {"weight": [f"{weight:.1f} kg" for weight in weights], "age": rng.normal(40, 6, 300)}
    )
    path = tmp_path_factory.mktemp("weights") / "model.covey"
    covey.find_clusters(frame).save(path)
    return covey.load(path)


def write_rows(model, data, tmp_path):
    model.assign_to_file(data, tmp_path / "assigned.csv")
    return pl.read_csv(tmp_path / "assigned.csv")


def test_training_file_reproduces_its_rows(shoppers, tmp_path):
    rng = np.random.default_rng(0)
    frame = shoppers.with_columns(
        shoppers[name].clone().scatter(rng.choice(300, 40, replace=False), None) for name in ("age", "spend")
    )
    frame.write_csv(tmp_path / "train.csv")
    covey.find_clusters(tmp_path / "train.csv").save_all(tmp_path / "out")
    model = covey.load(tmp_path / "out" / "model.covey")
    model.assign_to_file(tmp_path / "train.csv", tmp_path / "assigned.csv")
    assert (tmp_path / "assigned.csv").read_bytes() == (tmp_path / "out" / "rows.csv").read_bytes()

    pipeline = model._record.pipeline
    parts = [pipeline.predict(part).confidence for part in frame.iter_slices(37)]
    assert_array_equal(np.concatenate(parts), pipeline.predict(frame).confidence)


def test_transposed_rows_need_no_option(shoppers, tmp_path):
    path = tmp_path / "wide.csv"
    numbers = shoppers.select("age", "spend", "visits")
    numbers.transpose(include_header=True, column_names=shoppers["customer"]).write_csv(path)
    result = covey.find_clusters(path, transpose=True)
    assert_array_equal(result.assign(path), result.labels)


def test_rows_that_are_left_out_warn(weight_model, tmp_path):
    (tmp_path / "new.csv").write_text("weight,age\n30,40\n,\n68,40\n")
    with pytest.warns(UserWarning, match="Left out 1 blank row") as caught:
        assert len(weight_model.assign(tmp_path / "new.csv")) == 2
    assert caught[0].filename == __file__


def test_units_above_a_single_record_get_no_label(weight_model, tmp_path):
    (tmp_path / "new.csv").write_text("weight,age\nkg,years\n30,40\n")
    assert len(weight_model.assign(tmp_path / "new.csv")) == 1


@pytest.mark.parametrize("n_rows", [1, 3])
def test_questions_above_a_few_answers_get_no_label(tmp_path, n_rows):
    lines = ["q1,q2,q3", "Is it good?,Is it cheap?,Is it fast?"]
    lines += 20 * ["Agree,Agree,Disagree", "Disagree,Neutral,Agree", "Neutral,Disagree,Neutral"]
    (tmp_path / "all.csv").write_text("\n".join(lines))
    (tmp_path / "few.csv").write_text("\n".join(lines[: 2 + n_rows]))
    result = covey.find_clusters(tmp_path / "all.csv", 3)
    assert_array_equal(result.assign(tmp_path / "few.csv"), result.labels[:n_rows])


def test_rare_level_of_a_used_column_is_not_named(shoppers, tmp_path):
    frame = shoppers.with_columns(shoppers["plan"].clone().scatter(0, "ann@example.org"))
    covey.find_clusters(frame, columns=["plan", "age"]).save_all(tmp_path)
    for name in "report.html", "clusters.csv", "model.covey":
        assert b"ann@" not in (tmp_path / name).read_bytes()


def test_other_unit_raises(weight_model):
    with pytest.raises(covey.InputError, match=r"(?=.*kg)(?=.*lb)"):
        weight_model.assign(pl.DataFrame({"weight": ["66.1 lb", "68.0 lb"], "age": [40, 38]}))


def test_decimal_mark_is_stored(tmp_path):
    rng = np.random.default_rng(0)
    prices = rng.normal(np.tile([2, 7], 50), 0.3)
    rows = "".join(f"{price:.3f},{rng.integers(30, 70)}\n" for price in prices)
    (tmp_path / "train.csv").write_text(f"price,score\n{rows}")
    result = covey.find_clusters(tmp_path / "train.csv", decimal=",")
    result.save(tmp_path / "model.covey")
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(tmp_path / "train.csv"), result.segments)


def test_confidence_reflects_what_was_imputed(weight_model, tmp_path):
    with pytest.warns(covey.DriftWarning, match="'weight' is empty"):
        rows = write_rows(weight_model, pl.DataFrame({"weight": None, "age": [40, 38, 42]}), tmp_path)
    assert rows["confidence"].is_between(0.45, 0.7).all()
    with pytest.warns(covey.DriftWarning, match="'age' is empty"):
        rows = write_rows(weight_model, pl.DataFrame({"weight": [30, 68], "age": None}), tmp_path)
    assert rows["confidence"].min() > 0.95
    assert rows["cluster"].n_unique() == 2


@pytest.mark.filterwarnings("ignore::covey.DriftWarning")
def test_far_rows_are_outliers_of_segments(segment_result, tmp_path):
    rows = write_rows(segment_result.model, np.array([[0, 0.5, 0], [0, 30, 0], [-1e140, 0, 0]]), tmp_path)
    assert rows["outlier"].to_list() == [False, True, True]
    assert rows["segment"].min() >= 0
    assert rows["confidence"][1:].max() < 0.1
    assert not segment_result.outliers.any()


def test_noise_rows_are_outliers(shoppers):
    result = covey.find_clusters(shoppers.with_columns(shoppers["age"].clone().scatter(3, 400.5)))
    assert np.flatnonzero(result.outliers).tolist() == [3]
    assert result.confidence[3] == 0


def test_categories_match_in_any_case_and_spacing(tmp_path):
    rows = [("Basic", "Corner shop", "Cash"), ("Gold", "Web", "Card")] * 50
    names = ["plan", "channel", "pay"]
    model = covey.find_clusters(pl.DataFrame(rows, names, orient="row")).model
    rows = [rows[0], ("BASIC", " corner  SHOP", "cash"), ("Basic", "Phone", "Cash"), ("x", "y", "z")]
    with pytest.warns(covey.DriftWarning, match="'plan' has unseen values in 1 row.*'channel' has unseen"):
        assigned = write_rows(model, pl.DataFrame(rows, names, orient="row"), tmp_path)
    assert assigned["cluster"].to_list() == [assigned["cluster"][0]] * 3 + [-1]
    assert assigned["confidence"].to_list() == pytest.approx([1, 1, 2 / 3, 0], abs=0.01)
    assert assigned["outlier"].to_list() == [False, False, False, True]


def test_command_reports_drift(result, new_shoppers, tmp_path):
    result.save(tmp_path / "model.covey")
    new_shoppers.with_columns(pl.col("spend") / 1000).write_csv(tmp_path / "new.csv")
    command = [sys.executable, "-m", "covey", "assign", "model.covey", "new.csv", "--json"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    drift = json.loads(process.stdout)["drift"]
    assert [(entry["column"], entry["kind"]) for entry in drift] == [("spend", "drifted")]
    assert process.stderr == f"covey: warning: {drift[0]['message']}\n"


def make_population(n_rows, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "income": rng.lognormal(10, 1, n_rows),
            "rating": rng.integers(1, 6, n_rows) / 10,
            "spend": np.where(rng.random(n_rows) < 0.6, 0, rng.exponential(50, n_rows)),
            "age": np.where(rng.random(n_rows) < 0.2, np.nan, rng.normal(40, 9, n_rows)),
            "town": rng.zipf(1.6, n_rows),
        }
    ).with_columns(town=pl.format("town {}", "town"))


@pytest.fixture(scope="module")
def find_drift():
    frame = make_population(1000, seed=0)
    preprocessor = fit_preprocessor(frame, columns=frame.columns)
    columns = preprocessor.columns
    fitted = fit_histograms(columns, preprocessor.extract_values(frame))

    def find_drift(new):
        values = preprocessor.extract_values(new)
        first, second = (
            compute_histograms(columns, half, fitted.edges) for half in np.array_split(values, 2)
        )
        merged = first.merge(second)
        assert_array_equal(merged.cumulative_counts, (values[:, None] <= fitted.edges).sum(axis=0))
        return [entry[:2] for entry in detect_drift(columns, fitted, merged)]

    return find_drift


@pytest.mark.parametrize(("n_rows", "n_samples"), [(1, 30), (10, 30), (300, 30), (100_000, 1)])
def test_same_population_has_no_drift(find_drift, n_rows, n_samples):
    for seed in range(1, n_samples + 1):
        assert find_drift(make_population(n_rows, seed).cast({"rating": pl.Float32})) == []


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (pl.col("income") / 1000, ("income", "drifted")),
        (pl.col("age") + 6, ("age", "drifted")),
        ((pl.col("age") - 40) * 3 + 40, ("age", "drifted")),
        (pl.col("spend") - 1, ("spend", "drifted")),
        (pl.when(pl.col("spend") == 0).then("income"), ("income", "missing")),
        (pl.lit(None).alias("age"), ("age", "empty")),
        (pl.col("town").replace("town 1", "city"), ("town", "unseen")),
        (pl.col("town").replace("town 1", "town 2"), ("town", "drifted")),
    ],
)
def test_changed_column_is_named(find_drift, change, expected):
    drift = find_drift(make_population(300, seed=1).with_columns(change))
    assert drift[0] == expected
    assert {column for column, _ in drift} == {expected[0]}
