import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import covey
from covey._inspection import projections
from covey._preprocessing import fit, preprocessor


def test_labels_are_in_input_order_and_sorted_by_size(result, shoppers, true_labels):
    assert (result.verdict, result.n_clusters, result.n_rows) == ("distinct", 3, 300)
    assert_array_equal(result.labels, true_labels(shoppers))
    assert result.sizes.tolist() == [150, 100, 50]
    assert result.confidence.min() >= 0 and 0.9 < np.median(result.confidence) <= result.confidence.max() <= 1
    assert result.columns_used == ["age", "spend", "visits"]
    assert set(result.columns_skipped) == {"customer", "plan", "replied"}


def test_input_types_give_same_labels(result, shoppers, shoppers_csv):
    for data in (shoppers_csv, shoppers.to_pandas(), shoppers.select(result.columns_used).to_numpy()):
        assert_array_equal(covey.find_clusters(data).labels, result.labels)


def test_labels_are_invariant_to_row_order(result, shoppers):
    order = np.random.default_rng(0).permutation(300)
    assert_array_equal(covey.find_clusters(shoppers[order]).labels, result.labels[order])


def test_result_is_invariant_to_thread_count(result, shoppers):
    assert covey.find_clusters(shoppers, n_jobs=1).to_dict() == result.to_dict()


def test_sizes_count_all_rows_when_sampling(shoppers, true_labels, monkeypatch):
    monkeypatch.setattr(fit, "_MAX_SAMPLE_ROWS", 150)
    sampled = covey.find_clusters(shoppers, 3, label="customer")
    assert_array_equal(sampled.labels, true_labels(shoppers))
    assert sampled.describe()["rows"].to_list() == [150, 100, 50]
    assert sampled.to_dict()["n_rows_described"] == 150
    for label, cluster in enumerate(sampled.to_dict()["clusters"]):
        for name in cluster["typical_rows"]:
            row = int(name[8:11])
            assert name == f"Shopper {row:03} (row {row + 1})" and sampled.labels[row] == label


def test_unstructured_data_gives_one_cluster_and_segments(segment_result, tmp_path):
    assert (segment_result.verdict, segment_result.n_clusters, segment_result.noun) == ("none", 1, "segment")
    assert not segment_result.labels.any()
    assert segment_result.segments.max() >= 1
    segment_result.save_all(tmp_path)
    rows = pl.read_csv(tmp_path / "rows.csv")
    assert rows.columns[3:] == ["segment", "confidence", "segment_name", "outlier"]
    assert_array_equal(rows["segment"], segment_result.segments)
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(rows), segment_result.segments)
    assert "No natural clusters" in str(segment_result)


@pytest.mark.parametrize("n_clusters", [5, "5", (4, 6), "4-6", range(4, 7), np.int64(5)])
def test_n_clusters_accepts_count_or_range(shoppers, n_clusters):
    result = covey.find_clusters(shoppers, n_clusters)
    assert result.n_clusters == result.labels.max() + 1
    assert result.n_clusters in ([5] if str(n_clusters) == "5" else [4, 5, 6])


def test_summary_reports_default_verdict_when_one_cluster_requested(shoppers):
    assert "covey finds distinct clusters" in " ".join(str(covey.find_clusters(shoppers, 1)).split())


@pytest.mark.parametrize("n_clusters", [0, -1, 2.5, "many", "6-3", "3-", (1, 2, 3), range(2, 9, 2)])
def test_invalid_n_clusters_raises(shoppers, n_clusters):
    with pytest.raises(covey.InputError, match="not a number of clusters"):
        covey.find_clusters(shoppers, n_clusters)


def test_every_runner_up_can_be_chosen_and_saved(result, shoppers, tmp_path):
    assert result.runners_up["chosen"].to_list()[:2] == [True, False]
    for choice, count in result.runners_up.select("choice", "n_clusters").rows():
        other = result.choose(choice)
        assert other.n_clusters == count
        assert other.sizes.tolist() == sorted(np.bincount(other.labels[other.labels >= 0]), reverse=True)
        other.save(tmp_path / "other.covey")
        assert_array_equal(covey.load(tmp_path / "other.covey").assign(shoppers), other.labels)
    assert_array_equal(covey.find_clusters(shoppers, choose=choice).labels, other.labels)
    with pytest.raises(covey.InputError, match="no runner-up 99"):
        result.choose(99)


def test_mostly_missing_row_is_unassigned(shoppers, tmp_path):
    incomplete = shoppers.with_columns(pl.when(pl.int_range(300) != 7).then(pl.col("age", "spend")))
    result = covey.find_clusters(incomplete)
    assert (result.labels[7], result.n_unassigned, result.n_noise) == (-1, 1, 0)
    result.save_rows(tmp_path / "rows.csv")
    assert pl.read_csv(tmp_path / "rows.csv").row(7)[-4:-1] == (
        -1,
        None,
        "unassigned: too many missing values",
    )


def test_rename_returns_copy(result):
    renamed = result.rename({2: "Big spenders"})
    assert renamed.names == (*result.names[:2], "Big spenders") != result.names
    assert renamed.describe()["name"][2] == renamed.model.names[2] == "Big spenders"
    for names in ({3: "x"}, {"0": "x"}, {0: " "}, {0: None}):
        with pytest.raises(covey.InputError):
            result.rename(names)


def test_pipeline_is_picklable_and_independent_of_batching(result, shoppers):
    pipeline = pickle.loads(pickle.dumps(result.model._record.pipeline))
    parts = [pipeline.predict(part) for part in (shoppers[:1], shoppers[1:1], shoppers[1:])]
    assert_array_equal(np.concatenate([part.labels for part in parts]), result.labels)
    np.testing.assert_allclose(
        np.concatenate([part.confidence for part in parts]), result.confidence, atol=2e-3
    )


@pytest.mark.parametrize("method", ["save", "save_rows", "save_report"])
def test_output_cannot_overwrite_input(shoppers_csv, method):
    before = shoppers_csv.read_bytes()
    with pytest.raises(covey.InputError, match="is an input"):
        getattr(covey.find_clusters(shoppers_csv), method)(shoppers_csv)
    assert shoppers_csv.read_bytes() == before


def make_edge_cases():
    rng = np.random.default_rng(0)
    bimodal = rng.normal(size=80) + np.repeat([0, 12], 40)
    with_nan = np.r_[np.nan, bimodal[1:]]
    days = pl.Series(np.datetime64("2020-01-01") + (100 * bimodal).astype("m8[D]"))
    typed_columns = {
        "when": days,
        "time": pl.Series(rng.integers(4, size=80) * 3_600_000_000_000).cast(pl.Time),
        "took": pl.Series(rng.integers(1, 10**9, 80)).cast(pl.Duration("ms")),
        "flag": bimodal > 6,
        "price": pl.Series(rng.random(80)).cast(pl.Decimal(10, 2)),
        "kind": pl.Series(np.where(bimodal > 6, "a", "b")).cast(pl.Categorical),
    }
    typed = pl.DataFrame(
        {"x": bimodal, "y": bimodal + rng.normal(size=80), "list": [[1]] * 80} | typed_columns
    )
    return {
        "three rows": ([[0.5, 1.5], [1.5, 0.2], [9.1, 9.3]], {}),
        "one column": (bimodal[:, None], {}),
        "one cluster requested": (typed, {"n_clusters": 1}),
        "extreme magnitudes": (np.c_[bimodal * 1e120, bimodal * 1e-120, bimodal + 1e12], {}),
        "few distinct rows": (np.repeat([[0.5, 1], [3.5, 7]], 30, axis=0), {}),
        "infinity": (np.c_[np.r_[np.inf, bimodal[1:]], bimodal**2, rng.random(80)], {}),
        "every dtype descriptive": (typed, {"columns": ["x", "y"]}),
        "every dtype used": (typed, {"columns": list(typed_columns)}),
        "only categories": (pl.DataFrame({name: rng.choice(["no", "yes", "?!"], 80) for name in "abcd"}), {}),
        "regex-like names": (
            pl.DataFrame({"*": with_nan, "^a.*$": with_nan**2, "cluster": rng.random(80)}),
            {},
        ),
        "tiny geographic extent": (
            pl.DataFrame({"lat": 51.5 + bimodal / 1e4, "lon": rng.normal(size=80) / 1e4}),
            {},
        ),
        "more columns than rows": (rng.normal(size=(12, 60)), {"n_clusters": 2}),
        "as many clusters as rows": (rng.normal(size=(6, 3)), {"n_clusters": 6}),
    }


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", make_edge_cases())
def test_edge_cases_produce_all_outputs(case, tmp_path):
    data, options = make_edge_cases()[case]
    result = covey.find_clusters(data, **options)
    result.save_all(tmp_path)
    assert json.loads(json.dumps(result.to_dict(), allow_nan=False))["n_rows"] == len(data)
    assert len(set(result.names)) == len(result.sizes) == pl.read_csv(tmp_path / "clusters.csv").height
    assert "nan" not in (tmp_path / "report.html").read_text().split("<main>")[1].replace("discriminant", "")
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(data), result.segments)


@pytest.mark.parametrize("label", ["customer", "index"])
def test_pandas_index_names_rows_on_request(shoppers, tmp_path, label):
    frame = pd.DataFrame(shoppers.to_dict(as_series=False)).set_index("customer")
    result = covey.find_clusters(frame, label=label)
    assert all(text.startswith("Shopper ") for text in result.describe()["typical_rows"])
    result.save_all(tmp_path)
    assert pl.read_csv(tmp_path / "rows.csv")["customer"].equals(shoppers["customer"])
    assert "Shopper 299 (row 300)" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_index_named_like_output_column_is_preserved(shoppers, tmp_path):
    frame = pd.DataFrame(shoppers.to_dict(as_series=False)).set_index("customer").rename_axis("cluster")
    covey.find_clusters(frame).save_rows(tmp_path / "rows.csv")
    assert pl.read_csv(tmp_path / "rows.csv").columns[-5:-3] == ["cluster_2", "cluster"]


def test_categorical_labels_are_independent_of_block_size(monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=600)
    answers = pl.DataFrame(labels[:, None] * 3 + rng.integers(3, size=(600, 8))).select(
        pl.all().cast(str) + "/x"
    )
    result = covey.find_clusters(answers, 2)
    monkeypatch.setattr(preprocessor, "_BLOCK_CELLS", 2000)
    assert_array_equal(result.assign(answers), result.labels)
    assert len(set(zip(labels, result.labels, strict=True))) == 2


def test_inspection_is_lazy(shoppers, monkeypatch):
    result = covey.find_clusters(shoppers)
    assert len(result.labels) == 300 and result.runners_up.height > 1
    assert "_profiles" not in vars(result)
    monkeypatch.delattr(projections, "project_principal_components")
    assert str(result) and result.to_dict() and result.describe().height == 3
    assert "_diagnostics" not in vars(result)
