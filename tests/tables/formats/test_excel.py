"""Workbooks."""

import re
import struct
import zipfile
from datetime import date, datetime, timedelta

import polars as pl
import pytest
import xlsxwriter

import covey
from covey import InputError
from covey._io.tables.formats import workbook_size
from covey._io.tables.reader import open_table


def write_workbook(path, **rows_by_sheet):
    with xlsxwriter.Workbook(path) as workbook:
        for name, rows in rows_by_sheet.items():
            sheet = workbook.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 0, row)
    return path


def test_sheet_selection(tmp_path):
    data = [
        ["Sales"],
        [],
        [None, "a", "b"],
        [None, 1, 2.5],
        [],
        [None, 3, 4],
        [None, 5, 6],
        [],
        ["Source: us"],
    ]
    path = write_workbook(tmp_path / "b.xlsx", Notes=[["about"], ["this"]], Data=data, Empty=[])
    table = open_table(path)
    assert table.read_all().to_dict(as_series=False) == {"a": [1, 3, 5], "b": [2.5, 4, 6]}
    assert "'Data', not 'Notes'" in table.notes[0]
    assert (
        covey.read_table(path, sheet="notes").columns == covey.read_table(path, sheet=1).columns == ["about"]
    )
    with pytest.raises(InputError, match="did you mean 'Data'"):
        covey.read_table(path, sheet="Dta")
    with pytest.raises(InputError, match="'Empty' is empty"):
        covey.read_table(path, sheet="Empty")


def test_raw_cells_keep_text_among_numbers(tmp_path):
    rows = [["x", "country"], *([n, "NA"] for n in range(1200)), ["A7", "FR"]]
    table = open_table(write_workbook(tmp_path / "b.xlsx", Data=rows))
    assert table.read_all()["x"].dtype == pl.Int64
    assert "'A7'" in table.notes[0]
    assert next(table.iter_batches()).chunk.get_raw_cells().tail(2).rows() == [("1199", "NA"), ("A7", "FR")]


def test_oversized_workbook_is_rejected(tmp_path, monkeypatch):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", 1)
        sheet.write("XFD1000000", 1)
    with pytest.raises(InputError, match="cells outside the table"):
        open_table(tmp_path / "far.xlsx")
    monkeypatch.setattr(workbook_size, "_MAX_DECOMPRESSED_BYTES", 1000)
    with pytest.raises(InputError, match="limit"):
        open_table(write_workbook(tmp_path / "b.xlsx", Data=[["a"], [1]]))


def test_zip_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "x\n1\n")
    with pytest.raises(InputError, match="unpack"):
        open_table(tmp_path / "a.zip")


def write_open_document(path, rows_xml):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:body><office:spreadsheet>"
            '<table:table table:name="A">'
            f"{rows_xml}</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    return path


@pytest.mark.parametrize("date_1904", [False, True])
def test_time_cells_are_durations(tmp_path, date_1904):
    with xlsxwriter.Workbook(tmp_path / "b.xlsx", {"date_1904": date_1904}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["elapsed", "lap", "born"])
        sheet.write_column(1, 0, [1.25, 0.5], workbook.add_format({"num_format": "[h]:mm:ss"}))
        sheet.write_column(1, 1, [542.5 / 86400, 60 / 86400], workbook.add_format({"num_format": "mm:ss.0"}))
        days = [datetime(1904, 5, 6), datetime(1950, 1, 2)]
        sheet.write_column(1, 2, days, workbook.add_format({"num_format": "yyyy-mm-dd"}))
    batch = next(open_table(tmp_path / "b.xlsx").iter_batches())
    assert batch.chunk.values.row(0)[:2] == (timedelta(hours=30), timedelta(seconds=542.5))
    assert batch.chunk.get_raw_cells()["lap"].to_list() == ["0:09:02.5", "0:01:00"]
    assert batch.frame["born"].to_list() == [date(1904, 5, 6), date(1950, 1, 2)]


def test_open_document_time_cells_are_durations(tmp_path):
    cells = [
        'office:value-type="string" office:string-value="lap"',
        'office:value-type="time" office:time-value="PT01H30M25S"',
        'office:value-type="time" office:time-value="PT30H00M00.5S"',
    ]
    rows = "".join(f"<table:table-row><table:table-cell {cell}/></table:table-row>" for cell in cells)
    values = next(open_table(write_open_document(tmp_path / "b.ods", rows)).iter_batches()).chunk.values
    assert values["lap"].to_list() == [timedelta(seconds=5425), timedelta(hours=30, seconds=0.5)]


@pytest.mark.parametrize("removed_pattern", [rb"<dimension [^>]*>", rb' r="[A-Z]+[0-9]+"'])
def test_size_is_measured_from_the_cells(tmp_path, removed_pattern):
    with xlsxwriter.Workbook(tmp_path / "far.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, range(90))
        sheet.write("A1000000", 1)
    with (
        zipfile.ZipFile(tmp_path / "far.xlsx") as source,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as target,
    ):
        for name in source.namelist():
            target.writestr(name, re.sub(removed_pattern, b"", source.read(name)))
    with pytest.raises(InputError, match="limit of 512 MB"):
        open_table(tmp_path / "b.xlsx")


def test_repeated_content_counts_toward_the_size(tmp_path):
    with pytest.raises(InputError, match="limit of 512 MB"):
        open_table(write_workbook(tmp_path / "b.xlsx", Data=[["x" * 32_000] * 50] * 100))
    cell = '<table:table-cell table:number-columns-repeated="90" office:value-type="float" office:value="1"/>'
    row = f'<table:table-row table:number-rows-repeated="1000000">{cell}</table:table-row>'
    with pytest.raises(InputError, match="limit of 512 MB"):
        open_table(write_open_document(tmp_path / "b.ods", row))


def test_size_of_a_binary_workbook_is_measured_from_its_records(tmp_path):
    last_row = struct.pack("<BBI", 0, 4, 999_999)
    number_cell = struct.pack("<BBIId", 5, 16, 89, 0, 1.5)
    with zipfile.ZipFile(tmp_path / "b.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", b"")
        archive.writestr("xl/worksheets/sheet1.bin", last_row + number_cell)
    with pytest.raises(InputError, match="limit of 512 MB"):
        open_table(tmp_path / "b.xlsb")
