"""Ordinal words, numbered labels and the `ordinal` option."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from covey import InputError, read_table
from covey._io.tables.reader import open_table


@pytest.mark.parametrize(
    "scale",
    [
        "Strongly disagree|Disagree|Neither agree nor disagree|Agree|Strongly agree",
        "Disagree strongly|Disagree a little|Neutral|Agree a little|Agree strongly",
        "Strongly Disagree|Disagree|Somewhat Disagree|Undecided|Somewhat Agree|Agree|Strongly Agree",
        "Very dissatisfied|Dissatisfied|Neutral|Satisfied|Very satisfied",
        "Very Unsatisfied|Unsatisfied|Satisfied|Very Satisfied",
        "Extremely unlikely|Somewhat unlikely|Neither likely nor unlikely|Somewhat likely|Extremely likely",
        "Not at all important|Slightly important|Moderately important|Very important|Extremely important",
        "Very Inaccurate|Moderately Inaccurate|Slightly Accurate|Very Accurate",
        "Very difficult|Difficult|Neutral|Easy|Very easy",
        "Much worse|Somewhat worse|About the same|Somewhat better|Much better",
        "Not at all|Not very|Somewhat|Very",
        "Never|Rarely|Sometimes|Often|Always",
        "Never|Monthly|Weekly|Daily",
        "XS|S|M|L|XL|XXL",
        "small|medium|large|extra-large",
        "Poor|Fair|Good|Very good|Excellent",
        "None|Mild|Moderate|Severe",
        "Light|Medium|Heavy",
        "Short|Medium|Long",
        "VERY_LOW|LOW|MEDIUM|HIGH",
        "nie|selten|manchmal|oft|immer",
        "1 - Awful|2 - Meh|3 - Neutral|4 - Nice",
        "Awful (1)|Meh (2)|Nice (3)",
        "1 = Not at all|2|3|4|5 = Very much",
        "1 Strongly disagree|2 Disagree|3 Neutral",
        "Strongly disagree|2|3|4|Strongly agree",
    ],
)
def test_scale_is_ordered(open_cells, scale):
    labels = scale.split("|")
    table = open_cells(labels[::-1])
    assert table.read_all()["x"].to_list() == list(range(len(labels), 0, -1))
    assert f"1 = {labels[0]}, 2 = {labels[1]}" in table.notes[-1]
    assert table.schema.restore_labels(table.read_all()["x"]).to_list() == labels[::-1]


@pytest.mark.parametrize(
    "labels",
    ["Agree|Disagree", "Low|High|Purple", "Married|Unmarried|Divorced", "Yes|No|Maybe", "Not|Very|Banana"],
)
def test_other_words_stay_text(open_cells, labels):
    assert open_cells(labels.split("|")).read_all()["x"].to_list() == labels.split("|")


def test_nonresponses_are_missing_with_a_note(open_cells):
    table = open_cells(["Agree", " agree.", "Neutral", "Disagree", "Don’t know", "N/A"])
    assert table.read_all()["x"].to_list() == [3, 3, 2, 1, None, None]
    assert "know" in table.notes[-1]
    assert open_cells(["1. Bad", "2. OK", "3. Fine", "99. Refused"]).read_all()["x"].to_list() == [
        1,
        2,
        3,
        None,
    ]


def test_items_share_a_scale_and_may_be_typed():
    frame = pl.DataFrame({"a": ["Never", "Sometimes", "Always"], "b": ["Always", "Never", "Never"]})
    expected = [(1, 3), (2, 1), (3, 1)]
    assert read_table(frame).rows() == expected
    assert read_table(frame.cast(pl.Categorical)).rows() == expected
    dtype = pl.Enum(["Very good", "So-so", "Very bad"])
    assert read_table(pl.DataFrame({"a": pl.Series(["So-so", "Very good"], dtype=dtype)})).rows() == [
        (2,),
        (3,),
    ]


@pytest.mark.parametrize(
    "ordinal",
    [
        {"X": ["bronze", "silver", "gold"]},
        "x=bronze,silver,gold",
        ["bronze", "silver", "gold"],
        ["a,b", "bronze, silver, gold"],
    ],
)
def test_option_gives_an_order(open_cells, ordinal):
    assert open_cells(["Gold", "Bronze"], ordinal=ordinal).read_all()["x"].to_list() == [3, 1]


def test_option_can_disable_scales_and_is_validated(open_cells):
    cells = ["Low", "Medium", "High"]
    assert open_cells(cells, ordinal="none").read_all()["x"].to_list() == cells
    with pytest.raises(InputError, match="'Medium'; add it"):
        open_cells(cells, ordinal="x=Low,High")
    with pytest.raises(InputError, match="no text column 'y'"):
        open_cells(cells, ordinal="y=Low,High")
    with pytest.raises(InputError, match="2 distinct levels"):
        open_cells(cells, ordinal="Low,low")


def test_new_rows_keep_the_training_numbers():
    schema = open_table(pl.DataFrame({"a": ["Disagree", "Neutral", "Agree"]})).schema
    new_rows = pl.DataFrame({"a": ["AGREE", "Strongly agree", "2"]})
    assert open_table(new_rows, schema=schema).read_all()["a"].to_list() == [3, 4, 2]


def test_real_words_equal_their_numbers(shared_data):
    directory = shared_data / "tables"
    words = read_table(directory / "personality_words.csv.gz")
    assert_frame_equal(words, read_table(directory / "personality_numbers.csv"))


@pytest.mark.parametrize("codes", ["1 - North|2 - South|3 - East", "1=Male|2=Female|3=Other"])
def test_numbered_nominal_labels_stay_text(open_cells, codes):
    assert open_cells(codes.split("|")).read_all()["x"].to_list() == codes.split("|")


def test_numbered_labels_that_items_share_are_ordered():
    labels = ["1 - Nigdy", "2 - Czasami", "3 - Zawsze"]
    assert read_table(pl.DataFrame(dict.fromkeys("abc", labels)))["a"].to_list() == [1, 2, 3]
