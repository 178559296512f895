"""Table structure: titles, headers, blank rows and footers."""

import pytest
from polars.testing import assert_frame_equal

import covey
from tests.tables.samples import EXPECTED, HEADER, ROWS, format_csv

LAYOUTS = {
    "title": "Sales report\n\n" + format_csv(),
    "padded title": "Sales report,,\n,,\n" + format_csv(),
    "captions": "Year,2024\nAuthor,Ann\n\n" + format_csv(),
    "comments": "# made by a logger, version 2\n# units: none\n" + format_csv(),
    "sep line": "sep=;\n" + format_csv(delimiter=";"),
    "group names": "Who,What,\n" + format_csv(),
    "units row": format_csv([HEADER, ["", "EUR", "pieces"], *ROWS]),
    "blank rows": format_csv([HEADER, *ROWS[:3], [], ["", "", ""], [" "], *ROWS[3:], ["", "", ""]]),
    "blank columns": format_csv([["", *row[:2], "", row[2], ""] for row in [HEADER, *ROWS]]),
    "separator after data only": format_csv([HEADER, *([*row, ""] for row in ROWS)]),
    "total": format_csv() + "Total,42033.0,22\n",
    "source": format_csv() + "\nSource: the ledger\n",
    "joined files": format_csv([HEADER, *ROWS[:6], HEADER, *ROWS[6:]]),
}


@pytest.mark.parametrize("variant", LAYOUTS)
def test_non_data_rows_are_skipped(open_content, variant):
    assert_frame_equal(open_content(LAYOUTS[variant]).read_all(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a,b\nAnn,1\nBo,2\nZimbabwe,\n", {"a": ["Ann", "Bo", "Zimbabwe"], "b": [1, 2, None]}),
    ],
)
def test_last_row_with_missing_values_is_not_a_footer(open_content, text, expected):
    table = open_content(text)
    assert table.read_all().to_dict(as_series=False) == expected
    assert table.data_loss_notes == []


@pytest.mark.parametrize("variant", ["title", "units row", "blank rows", "total", "source", "joined files"])
def test_skipped_rows_are_reported(open_content, variant):
    assert any(note.startswith("Left out") for note in open_content(LAYOUTS[variant]).notes)


def test_read_table_warns_about_skipped_rows(tmp_path):
    (tmp_path / "a.csv").write_text(LAYOUTS["total"], encoding="utf-8")
    with pytest.warns(UserWarning, match="1 row of totals.*row 13, 'Total'"):
        assert_frame_equal(covey.read_table(tmp_path / "a.csv"), EXPECTED)


@pytest.mark.parametrize(
    ("text", "columns", "n_rows"),
    [
        ("1.5,2\n3,4.5\n5,6\n", ["column_1", "column_2"], 3),
        ("1,2\n3,9\n5,1\n", ["column_1", "column_2"], 3),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.1,2.8,virginica\n", ["column_1", "column_2", "column_3"], 3),
        ("Readings\n1.5,2,7\n3,4.5,1\n5,6,2\n", ["column_1", "column_2", "column_3"], 3),
        ("yes,red\nno,red\nyes,blue\n", ["column_1", "column_2"], 3),
        ("smoker,color\nno,red\nyes,blue\n", ["smoker", "color"], 2),
        ("country,2019,2020\nPeru,5,3\nChad,7,1\n", ["country", "2019", "2020"], 2),
        ("country,2019,2020\nPeru,3,5\nChad,7,1\n", ["country", "2019", "2020"], 2),
        ("country,2020,2015,2000\nPeru,3,5,4\nChad,7,1,2\n", ["country", "2020", "2015", "2000"], 2),
        ("Ann,1950,2001\nBo,1962,2020\nCy,1931,1999\n", ["column_1", "column_2", "column_3"], 3),
        ("id,400,410,425\n7,0.3,0.1,0.5\n9,0.2,0.4,0.1\n", ["id", "400", "410", "425"], 2),
        ("0,1\n0.5,0.25\n0.75,0.1\n", ["0", "1"], 2),
        (",0,1\n0,0.5,0.25\n1,0.75,0.1\n", ["column_1", "0", "1"], 2),
        (",x\n0,1.5\n1,2.5\n", ["column_1", "x"], 2),
        ('"x" "y"\n"a" 1 2\n"b" 3 5\n', ["column_1", "x", "y"], 2),
        ("# x y\n1 2\n3 5\n", ["x", "y"], 2),
        ("x,x,<b>y</b>,$z_$\n1,2,3,4\n", ["x", "x_2", "<b>y</b>", "$z_$"], 1),
        ('*,^a.*$," Density\n(P/Km2) "\n1,x,$3\n', ["*", "^a.*$", "Density (P/Km2)"], 1),
        ("full name\nAnn Lee\nBo Kay\nJo Ann Roe\nCher\n", ["full name"], 4),
    ],
)
def test_header_is_detected(open_content, text, columns, n_rows):
    table = open_content(text)
    assert (table.columns, table.n_rows) == (columns, n_rows)


def test_header_option(open_content):
    assert open_content("a,b\n10,7\n1,2\n3,4\n", header=2).columns == ["10", "7"]
    assert open_content("a,b\nc,d\n", header=0).n_rows == 2
