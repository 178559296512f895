"""CSV and Parquet output."""

import csv
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from covey import InputError
from covey._io.tables.reader import open_table
from covey._io.tables.writer import write_csv, write_rows


def compute_row_numbers(batch):
    return {"cluster": np.arange(batch.frame.height)}


def read_cells(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_raw_cells_are_preserved(open_content, tmp_path):
    table = open_content('id;country; x ;x\n007;NA;1,50;+3\n9007199254740993;FR;n/a;1e3\n;DE;"2;5";-200\n')
    write_rows(table, tmp_path / "rows.csv", compute_row_numbers)
    assert read_cells(tmp_path / "rows.csv") == [
        ["id", "country", " x ", "x", "cluster"],
        ["007", "NA", "1,50", "+3", "0"],
        ["9007199254740993", "FR", "n/a", "1e3", "1"],
        ["", "DE", "2;5", "-200", "2"],
    ]


def test_added_column_names_are_unique(open_content, tmp_path):
    summary = write_rows(open_content("Cluster,cluster_2\n1,2\n"), tmp_path / "rows.csv", compute_row_numbers)
    assert read_cells(tmp_path / "rows.csv")[0] == ["Cluster", "cluster_2", "cluster_3"]
    assert summary.output_names == {"cluster": "cluster_3"}
    assert "cluster_3" in summary.notes[0]


@pytest.mark.parametrize("keep", [[], ["b"]])
def test_keep_restricts_the_input_columns(open_content, tmp_path, keep):
    write_rows(open_content("cluster,b\n1,2\n"), tmp_path / "rows.csv", compute_row_numbers, keep=keep)
    assert read_cells(tmp_path / "rows.csv") == [[*keep, "cluster"], ["2"] * len(keep) + ["0"]]


def test_formulas_are_escaped_and_numbers_are_not(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=A1", "-cmd|' /C calc'!A0"]
    literals = ["-5", "+3.5", "-1,5", "-1e-7", "-$5.00", "-12%", "-", "a=b"]
    table = open_table(pl.DataFrame({"=head": formulas + literals, "n": -1}))
    summary = write_rows(table, tmp_path / "rows.csv", lambda batch: {"name": ["=x"] + ["y"] * 13})
    rows = read_cells(tmp_path / "rows.csv")
    assert [row[0] for row in rows] == ["'=head", *("'" + cell for cell in formulas), *literals]
    assert rows[1][1:] == ["-1", "'=x"]
    assert summary.n_escaped == len(formulas) + 2
    assert table.read_all()["=head"][0] == "=1+1"


def test_non_csv_dtypes_are_written_as_text(tmp_path):
    frame = pl.DataFrame(
        {
            "*": [[1, 2]],
            "b": [b"\x01"],
            "t": [timedelta(hours=1)],
            "c": pl.Series(["=x"], dtype=pl.Categorical),
        }
    )
    write_rows(open_table(frame), tmp_path / "rows.csv", compute_row_numbers)
    assert read_cells(tmp_path / "rows.csv")[1] == ["[1, 2]", "01", "PT1H", "'=x", "0"]
    write_rows(open_table(frame), tmp_path / "rows.parquet", compute_row_numbers)
    assert pl.read_parquet(tmp_path / "rows.parquet").row(0) == (*frame.row(0), 0)


def test_input_is_never_overwritten(open_content, tmp_path):
    with pytest.raises(InputError, match="overwritten"):
        write_rows(open_content("x\n1\n"), tmp_path / "table.csv", compute_row_numbers)
    assert (tmp_path / "table.csv").read_text() == "x\n1\n"


@pytest.mark.parametrize("name", ["rows.xls", "rows.csv.gz"])
def test_unsupported_suffix_is_rejected(open_content, tmp_path, name):
    with pytest.raises(InputError, match="written as"):
        write_rows(open_content("x\n1\n"), tmp_path / name, compute_row_numbers)


def test_standard_output(open_content, capfd):
    write_rows(open_content("1.5,2\n3,4\n"), "-", compute_row_numbers)
    assert capfd.readouterr().out == "column_1,column_2,cluster\n1.5,2,0\n3,4,1\n"


def test_write_csv(tmp_path):
    assert write_csv({"name": ["=x", "y"], "mean": np.array([-1.5, np.nan])}, tmp_path / "a.csv") == 1
    assert read_cells(tmp_path / "a.csv") == [["name", "mean"], ["'=x", "-1.5"], ["y", ""]]
