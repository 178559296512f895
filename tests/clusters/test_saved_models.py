import json
import zipfile
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey._algorithms.model_selection.predictors import ClusterPredictor
from covey._results.serialization import FORMAT_VERSION

SAMPLES = Path(__file__).with_name("samples")


@pytest.fixture
def model_path(result, tmp_path):
    result.rename({0: "Young"}).save(tmp_path / "model.covey")
    return tmp_path / "model.covey"


def read_archive(path):
    """Return the parsed model.json, and the arrays by key."""
    with np.load(path) as archive:
        members = dict(archive)
    return json.loads(members.pop("model.json")), members


def write_archive(path, header, arrays):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("model.json", json.dumps(header))
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w") as member:
                np.save(member, array)


def update_archive(path, modify):
    header, arrays = read_archive(path)
    modify(header, arrays)
    write_archive(path, header, arrays)


@pytest.mark.filterwarnings("ignore::covey.DriftWarning")
@pytest.mark.parametrize(
    "path", sorted(SAMPLES.glob("*/*.covey")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_sample_models_reproduce_saved_predictions(path, tmp_path):
    expected = pl.read_csv(path.with_suffix(".csv"))
    n_input_columns = expected.columns.index("confidence") - 1
    covey.load(path).assign_to_file(expected[:, :n_input_columns], tmp_path / "rows.csv")
    rows = pl.read_csv(tmp_path / "rows.csv").select(expected.columns)
    assert rows.drop("confidence").equals(expected.drop("confidence"))
    assert_allclose(rows["confidence"].to_numpy(), expected["confidence"].to_numpy(), atol=0.005)


def test_samples_cover_every_predictor_and_representation():
    samples = [covey.load(path)._record.pipeline for path in (SAMPLES / f"v{FORMAT_VERSION}").glob("*.covey")]
    assert {type(sample.predictor) for sample in samples} == set(ClusterPredictor.__subclasses__())
    assert {sample.representation for sample in samples} == {"raw", "scaled", "sphere"}


def test_loaded_model_assigns_new_rows(model_path, result, new_shoppers, true_labels):
    model = covey.load(model_path)
    assert model.names == ("Young", *result.names[1:])
    reordered = new_shoppers.select("visits", "spend", "age", extra=1)
    for labels in (model.assign(reordered), result.assign(reordered)):
        assert (labels == true_labels(new_shoppers)).mean() > 0.98
    assert model.assign(new_shoppers[:1]) == true_labels(new_shoppers)[0]


def test_round_trip_gives_same_bytes(model_path, tmp_path):
    covey.load(model_path).save(tmp_path / "again.covey")
    assert (tmp_path / "again.covey").read_bytes() == model_path.read_bytes()


def test_model_contains_no_values_of_skipped_columns(model_path):
    assert b"Shopper" not in model_path.read_bytes()
    assert b"family" not in model_path.read_bytes()


def test_missing_column_error_names_column(model_path, new_shoppers):
    with pytest.raises(covey.InputError, match=r"no column 'spend'.*'spending'"):
        covey.load(model_path).assign(new_shoppers.rename({"spend": "spending"}))


def test_unseen_level_is_assigned_by_other_columns(shoppers, true_labels):
    result = covey.find_clusters(shoppers, 3, columns=["age", "spend", "visits", "plan"])
    with pytest.warns(covey.DriftWarning, match="'plan' has unseen values in 300 rows"):
        labels = result.assign(shoppers.with_columns(plan=pl.lit("platinum")))
    assert_array_equal(labels, true_labels(shoppers))


def test_newer_format_raises_upgrade_error(model_path):
    update_archive(model_path, lambda header, arrays: header.update(version=FORMAT_VERSION + 1, names=None))
    with pytest.raises(covey.InputError, match="upgrade covey"):
        covey.load(model_path)


@pytest.mark.parametrize(
    "modify",
    [
        lambda header, arrays: header.clear(),
        lambda header, arrays: header.update(format="something else"),
        lambda header, arrays: header.update(version="one"),
        lambda header, arrays: header["names"].pop(),
        lambda header, arrays: header.update(representation="sphere"),
        lambda header, arrays: header["columns"].pop(),
        lambda header, arrays: header.update(schema={"columns": {"age": {"kind": "other"}}}),
        lambda header, arrays: header.update(n_fitted_rows=0),
        lambda header, arrays: header["predictor"].update(max_norm=float("nan")),
        lambda header, arrays: arrays.update(radii=arrays["radii"] * np.nan),
        lambda header, arrays: arrays.update(imputer_variances=-arrays["imputer_variances"]),
        lambda header, arrays: arrays.update(imputer_tie_counts=arrays["imputer_tie_counts"] + 1),
        lambda header, arrays: arrays.update(histogram_edges=arrays["histogram_edges"][:, :2]),
        lambda header, arrays: arrays.popitem(),
        lambda header, arrays: header.update(noun="group"),
        lambda header, arrays: arrays.update(axes=np.array([{}])),  # Saved as a pickle.
    ],
)
def test_inconsistent_file_raises(model_path, modify):
    update_archive(model_path, modify)
    with pytest.raises(covey.InputError, match="damaged"):
        covey.load(model_path)


def test_truncated_or_corrupted_file_raises_or_loads_intact(model_path, shoppers, result):
    original = model_path.read_bytes()
    rng = np.random.default_rng(0)
    for offset in [*rng.integers(len(original), size=40), *range(len(original) - 1200, len(original), 11)]:
        for content in (
            original[:offset],
            original[:offset] + bytes([original[offset] ^ 0x5B]) + original[offset + 1 :],
        ):
            model_path.write_bytes(content)
            try:
                model = covey.load(model_path)
            except covey.InputError as error:
                assert "damaged" in str(error)
            else:
                assert_array_equal(model.assign(shoppers), result.labels)


@pytest.mark.parametrize(
    ("name", "predictor_keys"),
    [("customers", ["weights", "means", "covariances"]), ("spirals", ["points", "confidence"])],
)
def test_format_1_keys(name, predictor_keys, tmp_path):
    sample_path = SAMPLES / "v1" / f"{name}.covey"
    with pytest.warns(UserWarning, match="format 1, which holds input rows"):
        covey.load(sample_path).save(tmp_path / "model.covey")
    header, arrays = read_archive(tmp_path / "model.covey")
    assert list(arrays) == ["origin", "axes", "clusters", "reach", *predictor_keys]
    assert list(header) == ["format", "version", "noun", "names", "geometry", "preparation"]
    assert (header["format"], header["version"]) == ("covey cluster model", 1)
    assert list(header["preparation"]) == [
        *("columns", "geometries", "donors", "codes", "skipped"),
        *("describing", "name_column", "coordinates", "notes"),
    ]
    for column in header["preparation"]["columns"]:
        assert list(column) == ["name", "kind", "knee", "centre", "spread", "levels", "n_filled"]
    expected_header, expected_arrays = read_archive(sample_path)
    assert header == expected_header
    np.testing.assert_equal(arrays, expected_arrays)


def assert_load_raises(tmp_path, header, arrays, message):
    write_archive(tmp_path / "model.covey", header, arrays)
    with pytest.raises(covey.InputError, match=f"is damaged or is not a covey model.*{message}"):
        covey.load(tmp_path / "model.covey")


@pytest.mark.parametrize("name", ["customers", "spirals"])
@pytest.mark.parametrize(
    ("key", "modify", "message"),
    [
        ("axes", lambda array: array[:, :1], "`axes` has shape"),
        ("axes", lambda array: array[:0], "expected a nonempty 2-D array"),
        ("origin", lambda array: array * np.nan, "`origin` contains NaN"),
        ("clusters", lambda array: array + 1, "`clusters` is not numbered consecutively"),
        ("clusters", lambda array: array.astype(float), "`clusters` has the wrong dtype"),
        ("reach", lambda array: array * np.nan, "`reach` contains NaN"),
        ("reach", lambda array: array[None], "`reach` has shape"),
    ],
)
def test_invalid_array_raises(name, key, modify, message, tmp_path):
    header, arrays = read_archive(SAMPLES / "v1" / f"{name}.covey")
    assert_load_raises(tmp_path, header, arrays | {key: modify(arrays[key])}, message)


def test_unknown_array_raises(tmp_path):
    header, arrays = read_archive(SAMPLES / "v1" / "spirals.covey")
    assert_load_raises(tmp_path, header, arrays | {"extra": np.zeros(1)}, "match no predictor")


@pytest.mark.parametrize("key", ["weights", "covariances"])
def test_nonpositive_gaussian_parameter_raises(key, tmp_path):
    header, arrays = read_archive(SAMPLES / "v1" / "customers.covey")
    assert_load_raises(tmp_path, header, arrays | {key: -arrays[key]}, "is not positive")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"columns": []}, ""),
        ({"donors": [[1.0]]}, ""),
        ({"donors": []}, "`donors` is empty"),
        ({"geometries": ["sphere"]}, "`geometries` is not"),
        ({"codes": 3}, ""),
    ],
)
def test_invalid_preprocessor_raises(changes, message, tmp_path):
    header, arrays = read_archive(SAMPLES / "v1" / "customers.covey")
    header["preparation"].update(changes)
    assert_load_raises(tmp_path, header, arrays, message)


@pytest.mark.parametrize(
    "changes", [{"kind": "text"}, {"levels": ["a"]}, {"spread": 0}, {"knee": -1}, {"centre": float("nan")}]
)
def test_invalid_column_encoder_raises(changes, tmp_path):
    header, arrays = read_archive(SAMPLES / "v1" / "customers.covey")
    header["preparation"]["columns"][0].update(changes)
    assert_load_raises(tmp_path, header, arrays, "column 'age' has an invalid")


def test_format_1_levels_stay_case_sensitive():
    encoder = covey.load(SAMPLES / "v1" / "customers.covey")._record.pipeline.preprocessor.columns[2]
    assert encoder.extract_values(pl.Series(["basic", "BASIC"])).tolist() == [
        encoder.levels.index("basic"),
        -1,
    ]


@pytest.mark.parametrize("content", [b" " * 30_000_000, b"[]," * 1_000_000], ids=["bytes", "objects"])
def test_header_that_expands_enormously_is_refused(content, tmp_path):
    with zipfile.ZipFile(tmp_path / "model.covey", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", b"[" + content + b"0]")
    with pytest.raises(covey.InputError, match=r"would take \d+ MB"):
        covey.load(tmp_path / "model.covey")


def test_array_that_declares_a_huge_shape_is_refused(model_path):
    stream = BytesIO()
    np.lib.format.write_array_header_1_0(stream, {"descr": "<f8", "fortran_order": False, "shape": (10**10,)})
    with zipfile.ZipFile(model_path, "a") as archive:
        archive.writestr("huge.npy", stream.getvalue())
    with pytest.raises(covey.InputError, match=r"huge\.npy does not hold the numbers"):
        covey.load(model_path)
