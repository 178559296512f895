"""Null tokens and the `missing` option."""

import pytest


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "a,b\n1,NA\nn/a,2.5\n?,-\n4,#DIV/0!\n5,NaN\n",
            {"a": [1, None, None, 4, 5], "b": [None, 2.5, *[None] * 3]},
        ),
    ],
)
def test_null_tokens_among_numbers(open_content, text, expected):
    table = open_content(text)
    assert table.read_all().to_dict(as_series=False) == expected
    assert table.data_loss_notes == []


def test_frequent_token_keeps_column_as_text_unless_listed_as_missing(open_content):
    text = "children,x\n" + "0,1\n1,1\n2,1\nmany,1\n" * 10
    assert open_content(text).read_all()["children"][3] == "many"
    assert "75% of its cells are numbers; if 'many' means missing" in open_content(text).notes[0]
    assert open_content(text, missing="many").read_all()["children"][:4].to_list() == [0, 1, 2, None]


def test_missing_option(open_content):
    frame = open_content("x,c\n1,a\n-9,zz\ngone,b\n-9.0,a\n", missing="-9,gone,zz").read_all()
    assert frame.rows() == [(1, "a"), (None, None), (None, "b"), (None, "a")]
