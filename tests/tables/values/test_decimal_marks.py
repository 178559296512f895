"""Decimal-mark inference."""

import pytest

from covey import InputError
from covey._utils.parameters import format_options_as_flags


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a;b\n1,5;2\n2,25;3\n", {"a": [1.5, 2.25], "b": [2, 3]}),
        ("a\n1,5\n2,25\n3\n", {"a": [1.5, 2.25, 3]}),
        ("a;b\n1.234;0,5\n2.345;1\n", {"a": [1234, 2345], "b": [0.5, 1]}),
        ("a;b\n1.234;0.5\n2.345;1\n", {"a": [1.234, 2.345], "b": [0.5, 1]}),
        ("a;b\n1.230;1\n214;2\n75;3\n", {"a": [1230, 214, 75], "b": [1, 2, 3]}),
        ('a,b\n"1,234",1\n"12,34,567",2\n', {"a": [1234, 1234567], "b": [1, 2]}),
        (
            "a\tb\n1.009\t1\n" + "".join(f"{n}\t1\n" for n in range(20)),
            {"a": [1009, *range(20)], "b": [1] * 21},
        ),
    ],
)
def test_decimal_mark_is_inferred(open_content, text, expected):
    table = open_content(text)
    assert table.read_all().to_dict(as_series=False) == expected
    assert table.data_loss_notes == []


def test_ambiguous_mark_names_the_column_and_the_option(open_content):
    text = "a;b\n1.234;1\n2.345;2\n"
    with pytest.raises(InputError, match=r"'a'.*'1.234'.*decimal=','"):
        open_content(text)
    assert "decimal=','" in open_content(text.replace(";", "\t")).notes[0]
    assert open_content(text, decimal=",").read_all()["a"].to_list() == [1234, 2345]
    assert open_content(text, decimal=".").read_all()["a"].to_list() == [1.234, 2.345]


def test_ambiguous_mark_names_the_flag_in_a_command(open_content):
    with format_options_as_flags(), pytest.raises(InputError, match=r"--decimal \. or --decimal ,"):
        open_content("a;b\n1.234;1\n2.345;2\n")


def test_conflicting_marks_are_inferred_per_column(open_content):
    assert open_content("a;b\n1,5;2.5\n2,25;3.75\n").read_all().rows() == [(1.5, 2.5), (2.25, 3.75)]


@pytest.mark.usefixtures("small_memory_limits")
@pytest.mark.parametrize("last_cell", ["1.234,5", "1.234", "n/a"])
def test_decimal_comma_is_consistent_across_blocks(open_content, last_cell):
    lines = [f"{row},125;01.02.2024;0,5" for row in range(3000)]
    table = open_content("\n".join(["x;day;y", *lines, f"{last_cell};01.02.2024;0,5"]))
    expected = [row + 0.125 for row in range(3000)] + [{"1.234,5": 1234.5, "1.234": 1234}.get(last_cell)]
    assert table.read_all()["x"].to_list() == expected
    assert "The comma is read as the decimal mark in 'x' and 'y'." in table.notes
