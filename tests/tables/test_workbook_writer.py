"""xlsx output."""

import zipfile
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import fastexcel
import polars as pl
import pytest

from covey import InputError
from covey._io.tables import sheet_limits
from covey._io.tables.reader import open_table
from covey._io.tables.writer import write_rows


def write_and_read(table, path):
    write_rows(table, path, lambda batch: {"cluster": [7] * batch.frame.height})
    return fastexcel.read_excel(path).load_sheet(0).to_polars().to_dict(as_series=False)


def test_text_stays_text_and_numbers_are_numbers(open_content, tmp_path):
    table = open_content(
        "code;id;=text;x;day\n007;9007199254740993;=1+1;1,5;2024-01-31\n010;1234567890123456789;<r>&</r>;-2;\n"
    )
    assert write_and_read(table, tmp_path / "rows.xlsx") == {
        "code": ["007", "010"],
        "id": ["9007199254740993", "1234567890123456789"],
        "=text": ["=1+1", "<r>&</r>"],
        "x": [1.5, -2],
        "day": [datetime(2024, 1, 31), None],
        "cluster": [7, 7],
    }
    with zipfile.ZipFile(tmp_path / "rows.xlsx") as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


def test_values_that_excel_cannot_store_are_text(tmp_path):
    expected = {
        "id": (2**60 + 1, "1152921504606846977"),
        "decimal": (Decimal("1234567890.123456789"), "1234567890.123456789"),
        "short decimal": (Decimal("1.50"), 1.5),
        "infinite": (float("inf"), "inf"),
        "old": (date(1850, 1, 2), "1850-01-02"),
        "instant": (datetime(2024, 1, 2, tzinfo=UTC), "2024-01-02 00:00:00+00:00"),
        "duration": (timedelta(hours=30), timedelta(hours=30)),
        "struct": ({"a": 1}, '{"a": 1}'),
        "flag": (True, True),
    }
    table = open_table(pl.DataFrame({name: [value] for name, (value, _) in expected.items()}))
    cells = write_and_read(table, tmp_path / "rows.xlsx")
    assert cells == {name: [cell] for name, (_, cell) in expected.items()} | {"cluster": [7]}


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COLUMNS"])
def test_table_past_a_limit_is_rejected(open_content, tmp_path, monkeypatch, limit):
    monkeypatch.setattr(sheet_limits, limit, 2)
    with pytest.raises(InputError, match=r"Excel sheet holds 2 .*CSV or Parquet"):
        write_and_read(open_content("a,b\n1,2\n3,5\n5,4\n"), tmp_path / "rows.xlsx")
    assert not (tmp_path / "rows.xlsx").exists()


def test_long_cell_is_rejected_and_not_truncated(open_content, tmp_path):
    with pytest.raises(InputError, match="characters in a cell"):
        write_and_read(open_content("a,b\n1," + "x" * 40_000), tmp_path / "rows.xlsx")
    assert not (tmp_path / "rows.xlsx").exists()


def test_expected_workbook_is_checked_when_the_table_is_opened(open_content, monkeypatch):
    monkeypatch.setattr(sheet_limits, "MAX_ROWS", 1)
    with sheet_limits.expect_output_format("xlsx"), pytest.raises(InputError, match="data rows"):
        open_content("a\n1\n2\n")
    assert open_content("a\n1\n2\n").n_rows == 2
