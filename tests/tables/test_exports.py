"""The headers and footers of survey tools and statistical offices, also when a fitted model reads them."""

import numpy as np
import pandas as pd
import pytest

from covey._io.tables.reader import open_table
from tests.tables.samples import format_csv

N_ROWS = 24
WORDS = ["Red", "Green", "Blue"]
METADATA = [[str(11400 + row), "4077", f"2025-03-{row + 1:02} 10:00:00", ""] for row in range(N_ROWS)]
METADATA_NAMES = ["Respondent ID", "Collector ID", "Start Date", "Email"]
NUMBERS = [[str(value) for value in row] for row in np.random.default_rng(0).integers(1, 6, (N_ROWS, 9))]
ANSWERS = [[WORDS[int(value) % 3] for value in row] for row in NUMBERS]
REGIONS = [
    [f"Region {chr(65 + index)}", *(f"{cell}{index}.5" for cell in row[:4])]
    for index, row in enumerate(NUMBERS)
]


def add_metadata(rows, n_columns):
    return [metadata + row[:n_columns] for metadata, row in zip(METADATA, rows, strict=True)]


QUALTRICS_NAMES = ["ResponseId", "Progress", "StartDate", "Email", "Q1", "Q2"]
QUALTRICS_LABELS = ["Response ID", "Progress", "Start Date", "Email", "Which color?\nPick one", "And why?"]
QUALTRICS_IDS = [f'{{"ImportId":"{name}"}}' for name in QUALTRICS_NAMES]
GRID_HEADER = [[*METADATA_NAMES, "Rate", *[""] * 7, "Again?"], [""] * 4 + [*"abcdefgh", "Response"]]
GRID_NAMES = [*METADATA_NAMES, *(f"Rate {item}" for item in "abcdefgh"), "Again? Response"]
SEX_BY_YEAR = ["region", "2019 men", "2019 women", "2020 men", "2020 women"]
# Header rows, data rows and the expected column names.
HEADERS = {
    "Qualtrics, numbers": (
        [QUALTRICS_NAMES, QUALTRICS_LABELS, QUALTRICS_IDS],
        add_metadata(NUMBERS, 2),
        QUALTRICS_NAMES,
    ),
    "Qualtrics, words": (
        [QUALTRICS_NAMES, QUALTRICS_LABELS, QUALTRICS_IDS],
        add_metadata(ANSWERS, 2),
        QUALTRICS_NAMES,
    ),
    "Qualtrics, two rows": ([QUALTRICS_NAMES, QUALTRICS_LABELS], add_metadata(NUMBERS, 2), QUALTRICS_NAMES),
    "labels above words": (
        [["Q1", "Q2", "Q3"], ["Sky?", "Sea?", "Grass?"]],
        [row[:3] for row in ANSWERS],
        ["Q1", "Q2", "Q3"],
    ),
    "labels above two numbers": (
        [["Q1", "Q2"], ["How satisfied are you?", "How likely are you to return?"]],
        [row[:2] for row in NUMBERS],
        ["Q1", "Q2"],
    ),
    "SurveyMonkey, numbers": (GRID_HEADER, add_metadata(NUMBERS, 9), GRID_NAMES),
    "SurveyMonkey, words": (GRID_HEADER, add_metadata(ANSWERS, 9), GRID_NAMES),
    "SurveyMonkey, no grid": (
        [[*METADATA_NAMES, "Color?"], [""] * 4 + ["Response"]],
        add_metadata(ANSWERS, 1),
        [*METADATA_NAMES, "Color?"],
    ),
    "SurveyMonkey, no grid, numbers": (
        [[*METADATA_NAMES, "Rating?"], [""] * 4 + ["Response"]],
        add_metadata(NUMBERS, 1),
        [*METADATA_NAMES, "Rating?"],
    ),
    "years above": ([["", "2019", "", "2020", ""], ["region", *["men", "women"] * 2]], REGIONS, SEX_BY_YEAR),
    "years below": (
        [["Census"], [], ["region", "men", "", "women", ""], ["", *["2019", "2020"] * 2]],
        REGIONS,
        ["region", "men 2019", "men 2020", "women 2019", "women 2020"],
    ),
    "repeated groups": (
        [["region", "in", "in", "out", "out"], ["", *["men", "women"] * 2]],
        REGIONS,
        ["region", "in men", "in women", "out men", "out women"],
    ),
    "units": ([["region", *"abcd"], ["", "kg", "kg", "", ""]], REGIONS, ["region", *"abcd"]),
    "units in words": ([["region", *"abcd"], ["", *["persons"] * 4]], REGIONS, ["region", *"abcd"]),
}
FOOTERS = {
    "Destatis": "__________\n1) Vorläufig, ohne A, B, C, D, E und F.\n© Amt, 2024\n",
    "Eurostat": ",,,,\nSpecial value,,,,\n:,not available,,,\nAvailable flags:,,,,\np,provisional,,,\n",
    "Statistics Canada": '\n\nFootnotes:\n1,"Counts are rounded,\nand may not add up."\n2,Data for 2021\n',
    "World Bank": ",,,,\n,,,,\nData from database: Indicators,,,,\nLast Updated: 01/28/2025,,,,\n",
    "e-Stat": "注：速報値,,,,\n資料 総務省,,,,\n",
    "sentence": "Figures may not add up because of rounding,,,,\n",
    "many notes": "\n" + "".join(f"({index}) See the methods.\n" for index in range(60)),
}


def assert_same_rows_with_schema(table):
    refitted = open_table(table.paths[0], schema=table.schema)
    assert refitted.read_all().equals(table.read_all())


@pytest.mark.parametrize("variant", HEADERS)
def test_header_of_several_rows(open_content, variant):
    header_rows, rows, names = HEADERS[variant]
    table = open_content(format_csv([*header_rows, *rows]))
    assert table.columns == names
    assert table.n_rows == N_ROWS
    assert_same_rows_with_schema(table)


def test_header_option_selects_the_labels(open_content):
    header_rows, rows, _ = HEADERS["Qualtrics, numbers"]
    table = open_content(format_csv([*header_rows, *rows]), header=2)
    assert table.columns[-1] == "And why?"
    assert table.n_rows == N_ROWS


def test_pandas_header_with_two_levels(open_content):
    columns = pd.MultiIndex.from_product([["x", "y"], ["min", "max"]])
    frame = pd.DataFrame(
        np.array(NUMBERS)[:, :4], pd.Index([row[0] for row in REGIONS], name="region"), columns
    )
    table = open_content(frame.to_csv())
    assert table.columns == ["region", "x min", "x max", "y min", "y max"]
    assert table.n_rows == N_ROWS


@pytest.mark.parametrize("variant", FOOTERS)
def test_footnotes_are_left_out(open_content, variant):
    table = open_content(format_csv([SEX_BY_YEAR, *REGIONS]) + FOOTERS[variant])
    assert table.read_all()["region"].to_list() == [row[0] for row in REGIONS]
    assert "below the data" in table.data_loss_notes[0]
    assert_same_rows_with_schema(table)


@pytest.mark.parametrize(
    "lines",
    [
        ["Ann,pending,", "Bob,30,40", "Cy,66,41", "Di,31,39"],
        ["Ann,pending,unclear", "Bob,30,40", "Cy,66,41"],
        [",pending,", "Bob,30,40", "Cy,66,41"],
        ["Ann,,", "Bob,,", "Cy,66,41"],
        ["Bob,30,40", "Cy,66,41", "Mary Ann Lee,,", "Jo Roe"],
        ["Bob,30.17,40.29", "Cy,36.32,1.54", "Total,66.49,41.83"],
        ["Ann,L,", "Bob,30,40", "Cy,66,41"],
        ["Ann,pending,"],
    ],
)
def test_no_new_row_is_dropped(open_content, tmp_path, lines):
    schema = open_content("name,weight,age\nAnn,28.9,30\nBob,67.8,29\n").schema
    (tmp_path / "new.csv").write_text("\n".join(["name,weight,age", *lines]))
    table = open_table(tmp_path / "new.csv", schema=schema)
    assert table.columns == ["name", "weight", "age"]
    assert table.n_rows == len(lines)


def test_first_row_with_unseen_categories_is_data(open_content):
    table = open_content(
        format_csv([["a", "b", "c"], ["Pink", "Teal", "Gray"], *(row[:3] for row in ANSWERS)])
    )
    assert table.n_rows == N_ROWS + 1


def test_pandas_pivot_table_with_margins(open_content):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: rng.choice(list(levels), 300) for name, levels in [("a", "uvwxyz"), ("b", "NS"), ("c", "pq")]}
    )
    frame["amount"] = rng.integers(1, 500, 300)
    table = open_content(frame.pivot_table("amount", "a", ["b", "c"], "sum", margins=True).to_csv())
    assert table.columns == ["a", "N p", "N q", "S p", "S q", "All"]
    assert table.read_all()["a"].to_list() == list("uvwxyz")


def test_model_without_names_reads_no_header(open_content, tmp_path):
    schema = open_content("yes,red\nno,red\nyes,blue\n").schema
    (tmp_path / "new.csv").write_text("yes,red\nno,blue\n")
    assert open_table(tmp_path / "new.csv", schema=schema).n_rows == 2


@pytest.mark.parametrize("unit", ["(000)", "£000"])
def test_row_of_thousands_labels_is_not_data(open_content, unit):
    table = open_content(format_csv([["Region", *"abcd"], ["", *[unit] * 4], *REGIONS]))
    assert table.n_rows == N_ROWS
