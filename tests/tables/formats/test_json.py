"""JSON and JSON Lines."""

import json

import pytest

from covey import InputError


def test_json_lines(open_content):
    text = '{"a": {"b": 1}, "x": NaN}\n\n{"a": {"b": 2}, "x": 1.5, "late": "y"}\n'
    assert open_content(text).read_all().to_dict(as_series=False) == {
        "a.b": [1, 2],
        "x": [None, 1.5],
        "late": [None, "y"],
    }
    with pytest.raises(InputError, match="line 2 is not valid JSON"):
        open_content('{"a": 1}\n{"a": }\n')


@pytest.mark.parametrize("indent", [None, 2])
def test_records_nested_in_one_object(open_content, indent):
    records = [{"id": row, "at": {"x": row / 2}} for row in range(12)]
    table = open_content(json.dumps({"page": 1, "links": [{"to": "next"}], "data": records}, indent=indent))
    assert table.read_all().rows() == [(row, row / 2) for row in range(12)]
    assert table.notes == ["The rows are those of the field 'data'."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[" + '{"a":' * 2000 + "1" + "}" * 2000 + "]", "nested deeper"),
        ('{"a":' + "[" * 100 + "]" * 100 + "}", "nested deeper"),
        ("".join(f'{{"tags": {{"k{row}": 1}}}}\n' for row in range(21_000)), "distinct keys"),
        ("".join(f'{{"tags": [{{"k{row}": 1}}]}}\n' for row in range(8000)), "limit of 512 MB"),
    ],
    ids=["objects", "arrays", "columns", "cells"],
)
def test_json_that_expands_is_rejected(open_content, text, message):
    with pytest.raises(InputError, match=message):
        open_content(text)
