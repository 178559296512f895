"""The schema of a training table, and its application to new files."""

import json
from datetime import date, timedelta

import pytest

from covey import InputError
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import open_table
from covey._io.tables.values.schema import TableSchema


@pytest.fixture
def read_with_schema(open_content, tmp_path):
    """A function that reads `new` with the serialized schema of `training`, and returns its first column."""

    def read_column(training, new, training_options=None, **read_options):
        schema = open_content(training, **(training_options or {})).schema
        restored = TableSchema.from_dict(json.loads(json.dumps(schema.to_dict())))
        assert restored == schema
        path = tmp_path / "new.csv"
        path.write_text(new, encoding="utf-8")
        return open_table(path, ReadOptions(**read_options), schema=restored).read_all().to_series().to_list()

    return read_column


def test_decimal_mark_applies_unless_disproved_or_overridden(read_with_schema):
    training = "price,n\n5.113,1\n4.881,2\n"
    options = {"decimal": ","}
    assert read_with_schema(training, training.replace("price", " PRICE"), options) == [5113, 4881]
    assert read_with_schema(training, "price,n\n5.113,1\n4.5,2\n", options) == [5.113, 4.5]
    assert read_with_schema(training, "price,n\n5.113,1.5\n4.881,2\n", options) == [5.113, 4.881]
    assert read_with_schema(training, training, options, decimal=".") == [5.113, 4.881]
    assert read_with_schema("a;n\n1,5;1\n2,5;2\n", "a;n\n1,234;1\n2,345;2\n") == [1.234, 2.345]


def test_date_order_applies_unless_disproved(read_with_schema):
    training = "day,n\n01/31/2024,1\n02/03/2024,2\n"
    assert read_with_schema(training, "day,n\n01/02/2024,1\n") == [date(2024, 1, 2)]
    assert read_with_schema(training, "day,n\n01/02/2024,1\n13/02/2024,1\n")[0] == date(2024, 2, 1)


def test_other_unit_is_an_error(read_with_schema):
    training = "weight,n\n30 kg,1\n67.5 kg,2\n"
    assert read_with_schema(training, "weight,n\n31 kg,1\n32,1\n") == [31, 32]
    with pytest.raises(InputError, match=r"'weight'.*kg.*lb"):
        read_with_schema(training, "weight,n\n66.1 lb,1\n")


def test_missing_tokens_apply(read_with_schema):
    assert read_with_schema("x,n\n1,1\n2,2\n", "x,n\n-9,1\n2,2\n", {"missing": "-9"}) == [None, 2]


@pytest.mark.parametrize(
    "data",
    [
        [],
        {"columns": {"a": {}}},
        {"columns": {"a": {"kind": "money"}}},
        {"columns": {"a": {"kind": "number", "units": "kg"}}},
        {"columns": {"a": {"kind": "ordinal", "levels": {"low": "1"}}}},
        {"columns": {"a": {"kind": "number", "other": 1}}},
        {"columns": {}, "missing_tokens": [1]},
    ],
)
def test_invalid_schema_is_rejected(data):
    with pytest.raises(InputError, match="schema"):
        TableSchema.from_dict(data)


def test_notes_omit_ignored_columns(open_content):
    table = open_content("x,y\n" + "1,2\n" * 50 + "secret,3\n")
    assert "secret" in table.notes[0]
    assert table.get_notes(["x"]) == []


@pytest.mark.parametrize(
    ("training", "new", "expected"),
    [
        (["1 kg", "2 kg", "500 g"], ["250 g", "750 g"], [0.25, 0.75]),
        (["58%", "0.4", "0.6"], ["0.5", "0.25"], [50, 25]),
        (["0.4", "0.6"], ["50%", "25%"], [0.5, 0.25]),
        (["1.5k", "2m"], ["3m", "4m"], [3e6, 4e6]),
        (["$5", "$6"], ["7 USD", "pending"], [7, None]),
        (["5", "6"], ["$7", "8.5 p"], [7, 8.5]),
        (["red", "Low", "1.5K"], ["Low", "Medium", "High"], ["Low", "Medium", "High"]),
        (["08:30", "18:00"], ["09:00", "10:00"], [timedelta(hours=9), timedelta(hours=10)]),
    ],
)
def test_conventions_apply_to_new_cells(read_with_schema, training, new, expected):
    training_text, new_text = (
        "x,n\n" + "".join(f"{cell},1\n" for cell in cells) for cells in (training, new)
    )
    assert read_with_schema(training_text, new_text, {"header": 1}, header=1) == expected


def test_other_currency_and_plain_duration_are_errors(read_with_schema):
    with pytest.raises(InputError, match=r"'\$'.*'€'"):
        read_with_schema("x,n\n$5,1\n$6,2\n", "x,n\n$5,1\n€6,2\n")
    with pytest.raises(InputError, match=r"had durations.*has numbers"):
        read_with_schema("x,n\n1:00:00,1\n2:00:00,2\n", "x,n\n60,1\n120,2\n")
