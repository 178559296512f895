"""Tables whose samples are in columns."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import covey
from covey._io.tables.column_names import MAX_COLUMNS
from tests.tables.samples import EXPECTED, HEADER, ROWS, format_csv

TRANSPOSED = list(zip(HEADER, *ROWS, strict=True))
GENES = pl.DataFrame({"gene": ["a", "b", "c"], "S1": [1, 2, 3], "S2": [4.5, 5, 6]})


@pytest.mark.parametrize(
    "text",
    [
        format_csv(TRANSPOSED),
        format_csv(TRANSPOSED, delimiter=";").replace(".", ","),
        "Sales, by person\n\n" + format_csv(TRANSPOSED) + "Source: the ledger\n",
    ],
)
def test_text_file(open_content, text):
    assert_frame_equal(open_content(text, transpose=True).read_all(), EXPECTED)


def test_header_without_a_corner_cell(open_content):
    table = open_content("S1\tS2\tS3\na\t1\t2\t7\nb\t3\t4\t9\n", transpose=True)
    assert table.read_all().rows() == [("S1", 1, 3), ("S2", 2, 4), ("S3", 7, 9)]


@pytest.mark.parametrize("kind", ["csv", "excel", "parquet"])
def test_files(tmp_path, kind):
    getattr(GENES, f"write_{kind}")(tmp_path / "genes.xlsx")
    frame = covey.read_table(tmp_path / "genes.xlsx", transpose=True)
    assert frame.columns[1:] == ["a", "b", "c"]
    assert frame.rows() == [("S1", 1, 2, 3), ("S2", 4.5, 5, 6)]


def test_frames_and_arrays():
    frame = pd.DataFrame({"S1": [1, 2], "S2": [3, 4]}, index=["a", "b"])
    assert covey.read_table(frame, transpose=True).to_dict(as_series=False) == {
        "sample": ["S1", "S2"],
        "a": [1, 3],
        "b": [2, 4],
    }
    assert covey.read_table(np.arange(6).reshape(2, 3), transpose=True).rows() == [(0, 3), (1, 4), (2, 5)]


def test_too_many_rows_are_rejected(open_content):
    with pytest.raises(covey.InputError, match=r"`transpose`.*limit"):
        open_content("1,2\n" * (2 * MAX_COLUMNS), transpose=True)
