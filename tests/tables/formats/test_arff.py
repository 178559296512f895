"""ARFF files."""

from datetime import date

import pytest

from covey import InputError

HEADER = """% Measured in spring, summer
@RELATION field notes
@attribute 'leaf height' NUMERIC
@attribute count integer [0,10]
@attribute kind {oak,'é, lm'}
@attribute note string
@attribute day date "yyyy-MM-dd"
@data
"""


def test_attribute_types(open_content):
    table = open_content(HEADER + "8.5,2,oak,'a, b',2024-01-31\n% A comment\n?,3,'é, lm',c,?\n")
    assert table.read_all().to_dict(as_series=False) == {
        "leaf height": [8.5, None],
        "count": [2, 3],
        "kind": ["oak", "é, lm"],
        "note": ["a, b", "c"],
        "day": [date(2024, 1, 31), None],
    }


def test_sparse_rows(open_content):
    text = "@relation r\n@attribute a real\n@attribute b {no,yes}\n@data\n{0 1.5}\n{1 yes}\n"
    assert next(open_content(text).iter_batches()).chunk.values.rows() == [(1.5, "no"), (0, "yes")]


def test_invalid_row_is_named(open_content):
    with pytest.raises(InputError, match=r"not valid ARFF.*line 9"):
        open_content(HEADER + "8.5,2\n")
