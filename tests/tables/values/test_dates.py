"""Date and time formats."""

from datetime import date, datetime

import polars as pl
import pytest

from tests.tables.samples import format_csv


@pytest.mark.parametrize(
    "date_format",
    ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d-%b-%Y", "%B %d, %Y", "%a %d %b %Y"],
)
def test_date_format_is_parsed(open_content, date_format):
    days = [date(2024, 2, 1), date(1999, 12, 31), date(2003, 5, 4)]
    assert (
        open_content(format_csv([["d", "x"], *([day.strftime(date_format), 1] for day in days)]))
        .read_all()["d"]
        .to_list()
        == days
    )


def test_time_of_day_is_parsed(open_content):
    text = "d,x\n2024-02-01T13:05:09.5Z,1\n2/13/2024 1:05 PM,2\n2/14/2024 12:30 am,3\n"
    expected = [
        datetime(2024, 2, 1, 13, 5, 9, 500_000),
        datetime(2024, 2, 13, 13, 5),
        datetime(2024, 2, 14, 0, 30),
    ]
    assert open_content(text).read_all()["d"].to_list() == expected


def test_ambiguous_dates_stay_text(open_content):
    text = "d,x\n01/02/2024,1\n03/04/2024,2\n"
    assert open_content(text).read_all()["d"].dtype == pl.String
    assert "`dates`" in open_content(text).notes[0]
    assert open_content(text, dates="month-first").read_all()["d"][0] == date(2024, 1, 2)


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-01 12:00:00-08:00", "2026-03-01 12:00:00+09:00"],
        ["2026-03-01T20:00:00Z", "2026-03-01T08:30+0530"],
        ["Sun, 1 Mar 2026 12:00:00 -0800", "March 1st, 2026 12:00 PM GMT+9"],
        ["2026-03-01 12:00 PST", "2026-03-01 12:00:00 +0900 JST"],
    ],
)
def test_offsets_are_converted_to_utc(open_cells, cells):
    table = open_cells(cells)
    assert table.read_all()["x"].to_list() == [datetime(2026, 3, 1, 20), datetime(2026, 3, 1, 3)]
    assert "UTC" in table.notes[-1]
