"""Behavior common to all workflows and their results."""

import pickle

import numpy as np
import pandas as pd
import pytest

import covey

RNG = np.random.default_rng(0)
X = RNG.normal(size=(120, 3)) + 8 * RNG.integers(2, size=(120, 1))
FRAME = pd.DataFrame(X.round(3), [f"Site {index}" for index in range(120)], ["a", "b", "c"])
WORKFLOWS = [covey.find_clusters, covey.find_components]


def save_and_read(result, directory):
    return {path.name: path.read_bytes() for path in result.save_all(directory)}


@pytest.mark.parametrize("workflow", WORKFLOWS)
@pytest.mark.parametrize("input_kind", ["array", "frame", "table.csv", "table.csv.gz", "table.parquet"])
def test_unpickled_result_writes_same_files_without_input(workflow, input_kind, tmp_path):
    data = {"array": X, "frame": FRAME}.get(input_kind, tmp_path / input_kind)
    if input_kind.endswith(".parquet"):
        FRAME.to_parquet(data)
    elif ".csv" in input_kind:
        FRAME.to_csv(data, float_format="%.4f")
    result = workflow(data)
    pickled = pickle.dumps(result)
    expected = save_and_read(result, tmp_path / "before")
    (tmp_path / input_kind).unlink(missing_ok=True)
    assert save_and_read(pickle.loads(pickled), tmp_path / "after") == expected


def test_image_results_and_models_are_picklable():
    images = RNG.integers(256, size=(5, 6, 6, 3), dtype=np.uint8)
    results = [covey.find_components(images), covey.find_palette(images, 3), covey.find_clusters(X).model]
    assert repr(pickle.loads(pickle.dumps(results))) == repr(results)


def test_pickle_stores_input_array_once():
    rows = np.tile(X, (100, 1))
    assert len(pickle.dumps(covey.find_components(rows))) < 1.5 * rows.nbytes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: covey.find_clusters(X, n_cluster=2),
            "find_clusters.* 'n_cluster'; did you mean 'n_clusters'",
        ),
        (lambda: covey.find_components(X, colour="a"), "find_components.* did you mean 'color'"),
        (lambda: covey.read_table(X, sep=";"), "read_table.* did you mean 'separator'"),
        (lambda: covey.find_clusters(X).assign(X, quickly=True), r"assign\(\) got .* 'quickly'\.$"),
    ],
)
def test_unknown_keyword_error_names_called_function(call, message):
    with pytest.raises(TypeError, match=message):
        call()
