"""SPSS, Stata and SAS files."""

import sys

import pandas as pd
import polars as pl
import pytest

from covey import InputError
from covey._io.tables.reader import open_table
from covey._io.tables.writer import write_rows

pyreadstat = pytest.importorskip("pyreadstat")

FRAME = pd.DataFrame({"rating": [3.0, 1.0, 9.0, None], "age": [31.0, 99.0, 45.0, 1.0], "x": [0.5, 1, 2, 3]})
LABELS = {"rating": {1: "Poor", 2: "Fair", 3: "Good", 9: "Refused"}, "age": {1: "One or less"}}


@pytest.fixture
def survey_path(tmp_path):
    path = tmp_path / "survey.sav"
    pyreadstat.write_sav(
        FRAME, path, variable_value_labels=LABELS, missing_ranges={"rating": [9], "age": [99]}
    )
    return path


def test_value_labels_and_missing_values(survey_path):
    values = next(open_table(survey_path).iter_batches()).chunk.values
    assert values.schema["rating"] == pl.Enum(["Poor", "Fair", "Good"])
    assert values.rows() == [("Good", 31, 0.5), ("Poor", None, 1), (None, 45, 2), (None, 1, 3)]


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_written_rows_keep_missing_value_codes(survey_path, tmp_path, suffix):
    write_rows(open_table(survey_path), tmp_path / f"rows.{suffix}", lambda batch: {})
    rows = getattr(pl, f"read_{suffix}")(tmp_path / f"rows.{suffix}").rows()
    assert rows == [("Good", 31, 0.5), ("Poor", 99, 1), ("Refused", 45, 2), (None, 1, 3)]


def test_stata_labels_that_repeat(tmp_path):
    labels = {"rating": {1: "Low", 3: "Other", 9: "Other"}}
    pyreadstat.write_dta(FRAME, tmp_path / "survey", variable_value_labels=labels)
    values = next(open_table(tmp_path / "survey").iter_batches()).chunk.values
    assert values["rating"].to_list() == ["Other (3)", "Low", "Other (9)", None]


@pytest.mark.parametrize("kind", ["sav", "por", "dta", "xport"])
def test_format_is_detected_from_content(tmp_path, kind):
    getattr(pyreadstat, f"write_{kind}")(FRAME.rename(columns=str.upper), tmp_path / "data")
    assert open_table(tmp_path / "data").read_all()["X"].to_list() == [0.5, 1, 2, 3]


def test_truncated_file_raises_one_line_error(survey_path, open_content):
    with pytest.raises(InputError, match="not a readable SPSS"):
        open_content(survey_path.read_bytes()[:300])


def test_error_names_the_extra(survey_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"covey\[stats\]"):
        open_table(survey_path)
