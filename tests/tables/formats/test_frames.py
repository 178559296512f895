"""Arrays, .npy files, and pandas, polars and Arrow frames."""

from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import covey
from covey import InputError
from covey._io.tables.reader import open_table
from tests.tables.samples import TYPED_FRAME


def test_arrow_table_keeps_names_and_dtypes():
    assert_frame_equal(covey.read_table(TYPED_FRAME.to_arrow()), TYPED_FRAME)


def test_npy_object_array_is_rejected(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}, {}], dtype=object))
    with pytest.raises(InputError, match="plain values"):
        open_table(tmp_path / "a.npy")


def test_array_layouts(layout, tmp_path):
    X = np.arange(12.0).reshape(4, 3)
    np.save(tmp_path / "a.npy", layout(X))
    for data in (layout(X), tmp_path / "a.npy"):
        np.testing.assert_array_equal(covey.read_table(data).to_numpy(), X)


@pytest.mark.parametrize(
    ("data", "rows"),
    [
        ([1.5, np.nan], [(1.5,), (None,)]),
        (np.array([[1, 2]], np.float16), [(1, 2)]),
        (np.ma.masked_equal([[1, 2], [3, 4]], 2), [(1, None), (3, 4)]),
        (np.array([["a", 1.5], ["b", None]], object), [("a", 1.5), ("b", None)]),
        (np.array([(1, b"a")], [("n", "i4"), ("s", "S1")]), [(1, "a")]),
        (pd.Series([1, 2], name="x"), [(1,), (2,)]),
        (pl.LazyFrame({"x": [1, 2]}), [(1,), (2,)]),
    ],
)
def test_in_memory_inputs(data, rows):
    assert covey.read_table(data).rows() == rows


@pytest.mark.parametrize(
    "data", [np.ones((2, 2, 2)), np.ones((0, 2)), np.ones((2, 0)), [[1], [1, 2]], [1j], None]
)
def test_non_tabular_input_is_rejected(data):
    with pytest.raises(InputError):
        open_table(data)


def test_pandas_dtypes():
    frame = pd.DataFrame(
        {
            "int": pd.array([1, None], dtype="Int64"),
            "arrow": pd.array([1.5, None], dtype="float64[pyarrow]"),
            "flag": pd.array([True, None], dtype="boolean"),
            "level": pd.Categorical(["a", None]),
            "price": ["$1,200.50", None],
            "when": pd.to_datetime(["2024-01-31 10:00", None]).tz_localize("Europe/Paris"),
            "sparse": pd.arrays.SparseArray([2.0, np.nan]),
            0: [0.5, np.nan],
        }
    )
    assert covey.read_table(frame).rows() == [
        (1, 1.5, True, "a", 1200.5, datetime(2024, 1, 31, 9), 2, 0.5),
        (None,) * 8,
    ]
    assert covey.read_table(pd.DataFrame([[1, 2]], columns=["x", "x"])).columns == ["x", "x_2"]


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: pd.DataFrame(X, copy=False)])
def test_table_copies_its_input(wrap):
    X = np.asfortranarray([[1.5, 2], [3, 4]])
    table = open_table(wrap(X))
    X[:] = 0
    assert (
        table.read_all().rows()
        == next(table.iter_batches()).chunk.get_raw_cells().rows()
        == [(1.5, 2), (3, 4)]
    )
