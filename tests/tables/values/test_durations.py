"""Duration formats."""

import pytest


@pytest.mark.parametrize(
    ("name", "cells", "expected_seconds"),
    [
        ("x", ["1:30:25", "59:10", "-", "100:00:00"], [5425, 3550, None, 360_000]),
        ("x", ["1:23.456", "0:59,5"], [83.456, 59.5]),
        ("x", ["25:30", "5:07"], [1530, 307]),
        ("x", ["5:07 /km", "4:30/km"], [307, 270]),
        ("x", ["+1:05", "-0:30"], [65, -30]),
        ("hours", ["7:30", "8:00"], [27_000, 28_800]),
        ("start", ["08:30", "18:00"], [30_600, 64_800]),
        ("x", ["2 days 03:00:00", "1 day, 0:00:01", "-1 days +23:00:00"], [183_600, 86_401, -3600]),
        ("x", ["1h 30m", "45m", "2 hrs 5 mins", "1d 2h", "3m20s"], [5400, 2700, 7500, 93_600, 200]),
        ("x", ["3h54", "1h05"], [14_040, 3900]),
        ("pace", ["5:07/M", "8:30/M"], [307, 510]),
        ("sleep", ["7:30", "8:00"], [27_000, 28_800]),
        ("x", ["PT1H30M", "PT45S"], [5400, 45]),
        ("x", ["4'35\"", "5'02''"], [275, 302]),
    ],
)
def test_duration_is_parsed(open_cells, name, cells, expected_seconds):
    table = open_cells(cells, name)
    assert [value and value.total_seconds() for value in table.read_all()[name]] == expected_seconds
    assert table.data_loss_notes == []


def test_runners_without_a_time_are_reported(open_cells):
    table = open_cells([f"3:{minute:02}:00" for minute in range(30)] + ["DNF"] * 10)
    assert table.read_all()["x"].null_count() == 10
    assert "holds durations" in table.notes[-1]
