"""Number formats, and the inference of numeric and boolean columns."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.tables.samples import EXPECTED, format_amounts


def format_european(number):
    return f"{number:,.1f}".translate(str.maketrans(",.", ".,"))


NUMBER_FORMATS = {
    "decimal commas": format_amounts(lambda x: f"{x}".replace(".", ","), delimiter=";"),
    "quoted decimal commas": format_amounts(lambda x: f"{x}".replace(".", ",")),
    "thousands commas": format_amounts(lambda x: f"{x:,.1f}"),
    "thousands points": format_amounts(format_european, delimiter=";"),
    "thousands spaces": format_amounts(lambda x: format_european(x).replace(".", "\u202f"), delimiter=";"),
    "swiss": format_amounts(lambda x: f"CHF {x:,.2f}".replace(",", "'")),
    "dollars": format_amounts(lambda x: f"${x:,.2f} " if x >= 0 else f"(${-x:,.2f})"),
    "euros": format_amounts(lambda x: format_european(x) + " €", delimiter=";"),
    "percent": format_amounts(lambda x: f"{x}%"),
    "units": format_amounts(lambda x: f"{x} kg"),
    "minus sign": format_amounts(lambda x: f"{x}".replace("-", "−")),
    "trailing minus": format_amounts(lambda x: f"{abs(x)}{'-' if x < 0 else ''}"),
    "exponents": format_amounts(lambda x: f"{x:E}"),
}


@pytest.mark.parametrize("variant", NUMBER_FORMATS)
def test_number_format_is_parsed(open_content, variant):
    assert_frame_equal(open_content(NUMBER_FORMATS[variant]).read_all(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\n1.5K,$5\n2K,€6\n900,$7\n", {"a": [1500, 2000, 900], "b": ["$5", "€6", "$7"]}),
        ("a,b\n007,NA\n012,FR\n", {"a": ["007", "012"], "b": ["NA", "FR"]}),
        ("a,b\nTRUE,None\nfalse,NA\n,Some\n", {"a": [True, False, None], "b": ["None", None, "Some"]}),
        ("a,b\n9007199254740993,1\n,2\n", {"a": [9007199254740993, None], "b": [1, 2]}),
    ],
)
def test_column_type_is_inferred(open_content, text, expected):
    table = open_content(text)
    assert table.read_all().to_dict(as_series=False) == expected
    assert table.data_loss_notes == []


@pytest.mark.parametrize("n_integers", [200, 5000])
def test_dtype_is_inferred_from_all_rows(open_content, n_integers):
    column = open_content("x\n" + "1\n" * n_integers + "2.5\n").read_all()["x"]
    assert (column.dtype, column.sum()) == (pl.Float64, n_integers + 2.5)


def test_parse_failures_are_reported(open_content):
    table = open_content("x,y\n" + "1,2\n" * 1200 + "A7,3\n")
    assert table.read_all()["x"].null_count() == 1
    assert "'A7', in data row 1,201" in table.notes[0]
