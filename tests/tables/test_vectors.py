"""Columns of numeric lists, such as embeddings."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import covey
from covey._io.tables.reader import open_table
from covey._preprocessing.fit import fit_preprocessor

RNG = np.random.default_rng(0)
TOPICS = np.repeat([0, 1], [120, 80])
VECTORS = (RNG.normal(size=(2, 40))[TOPICS] + 0.3 * RNG.normal(size=(200, 40))).astype(np.float32)
NAMES = [f"emb[{index}]" for index in range(40)]
FRAME = pl.DataFrame({"words": RNG.integers(5, 900, 200), "emb": VECTORS})
FORMS = {
    "arrays": lambda: FRAME,
    "lists": lambda: FRAME.with_columns(pl.col("emb").arr.to_list()),
    "pandas arrays": lambda: pd.DataFrame({"emb": list(VECTORS)}),
    "pandas lists": lambda: pd.DataFrame({"emb": VECTORS.tolist()}),
    "JSON text": lambda: pl.DataFrame({"emb": list(map(json.dumps, VECTORS.tolist()))}),
    "printed arrays": lambda: pl.DataFrame({"emb": list(map(str, VECTORS))}),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_element_becomes_a_column(form):
    assert_allclose(covey.read_table(FORMS[form]())[NAMES], VECTORS, atol=1e-6)


def test_streamed_vectors_are_expanded(small_memory_limits, tmp_path):
    pl.concat([FRAME] * 5).write_parquet(tmp_path / "many.parquet")
    table = open_table(tmp_path / "many.parquet")
    assert table.is_streamed
    assert_array_equal(table.read_all()[NAMES], np.tile(VECTORS, (5, 1)))


def test_null_and_wrong_length_lists_are_missing():
    cells = [None, [1.0, 2.0], *VECTORS[2:].tolist()]
    with pytest.warns(UserWarning, match=r"lists of 40 numbers, so 1 cell of another length .* row 2"):
        frame = covey.read_table(pd.DataFrame({"emb": cells}))
    assert frame["emb[0]"].is_null().arg_true().to_list() == [0, 1]


def test_ragged_lists_and_intervals_are_not_expanded():
    frame = pl.DataFrame(
        {"tags": [[1] * (index % 5) for index in range(50)], "age": ["[0, 10]", "[10, 20]"] * 25}
    )
    assert covey.read_table(frame).equals(frame)


def test_embedding_is_selected_alone_and_by_vector_name():
    frame = covey.read_table(FRAME)
    assert (
        fit_preprocessor(frame).used_columns == fit_preprocessor(frame, columns="EMB").used_columns == NAMES
    )
    assert fit_preprocessor(frame, ignore="emb").used_columns == ["words"]


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_embedding_round_trip_through_clustering(tmp_path, format):
    result = covey.find_clusters(FRAME)
    assert_array_equal(result.labels, TOPICS)
    result.save_all(tmp_path, format)
    rows = tmp_path / f"rows.{format}"
    assert getattr(pl, f"read_{format}")(rows).columns[:3] == ["words", "emb", "cluster"]
    assert_array_equal(covey.load(tmp_path / "model.covey").assign(rows), TOPICS)
    for length in (39, 41):
        with pytest.raises(covey.InputError, match=f"lists of 40 numbers, not {length}"):
            result.assign(pl.DataFrame({"emb": np.ones((3, length))}))


def test_scores_replace_the_embedding(tmp_path):
    covey.find_components(FRAME, 2).save_scores(tmp_path / "scores.csv")
    assert pl.read_csv(tmp_path / "scores.csv").columns == ["words", "PC1", "PC2"]


def test_embedding_clusters_are_named_by_other_columns_or_by_an_exemplar():
    titled = FRAME.with_columns(title=pl.format("Ticket no. {}", pl.int_range(200)))
    result = covey.find_clusters(titled)
    assert all(name.startswith("like row ") for name in result.names)
    assert "emb (40 numbers)" in repr(result) and "emb[" not in repr(result) + result._render_report()
    teams = titled.with_columns(team=np.array(["sales", "help"])[TOPICS])
    assert covey.find_clusters(teams).names == ("team is sales", "team is help")
