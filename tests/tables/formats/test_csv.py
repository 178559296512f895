"""Delimited text: dialects, encodings, malformed lines and limits."""

import csv
import gzip

import numpy as np
import pytest
from polars.testing import assert_frame_equal

from covey import InputError
from covey._io.tables.column_names import MAX_COLUMNS
from covey._io.tables.formats import decoding, detection
from covey._utils.parameters import format_options_as_flags
from tests.tables.samples import EXPECTED, HEADER, ROWS, format_csv

DIALECTS = {
    "clean": format_csv(),
    "semicolons": format_csv(delimiter=";"),
    "tabs": format_csv(delimiter="\t"),
    "bars": format_csv(delimiter="|"),
    "spaces": format_csv(delimiter=" "),
    "aligned with spaces": "".join(f'  "{a}"   {b:>9}  {c}\n' for a, b, c in [HEADER, *ROWS]),
    "doubled tabs": format_csv(delimiter="\t").replace("\t2\n", "\t\t2\n", 1),
    "all quoted": format_csv(quoting=csv.QUOTE_ALL),
    "single quotes": format_csv(quoting=csv.QUOTE_ALL, quotechar="'"),
    "space after separator": format_csv().replace(",", ", "),
    "space before quote": format_csv(quoting=csv.QUOTE_ALL).replace(",", ", "),
    "crlf": format_csv(lineterminator="\r\n"),
    "cr": format_csv(lineterminator="\r"),
    "crcrlf": format_csv(lineterminator="\r\r\n"),
    "no final newline": format_csv().rstrip(),
}


@pytest.mark.parametrize("variant", DIALECTS)
def test_dialect_is_detected(open_content, variant):
    assert_frame_equal(open_content(DIALECTS[variant]).read_all(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,b\n5" pipe,1\nnut,2\n', {"a": ['5" pipe', "nut"], "b": [1, 2]}),
        ('a,b\n"say \\"hi\\" now",1\nnut,2\n', {"a": ['say "hi" now', "nut"], "b": [1, 2]}),
        ('a,b\n"two\nlines",1\n"x, y",2\n', {"a": ["two\nlines", "x, y"], "b": [1, 2]}),
    ],
)
def test_quoted_cells(open_content, text, expected):
    table = open_content(text)
    assert table.read_all().to_dict(as_series=False) == expected
    assert table.data_loss_notes == []


def test_clean_file_has_no_notes(open_content):
    assert open_content(format_csv()).notes == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["señor", "crème", "£5"])
@pytest.mark.parametrize("n_ascii_rows", [0, 150_000])
def test_encoding_is_detected(open_content, encoding, word, n_ascii_rows):
    table = open_content(("x,name\n" + "1,plain\n" * n_ascii_rows + f"2,{word}\n3,other\n").encode(encoding))
    assert table.columns == ["x", "name"]
    assert table.read_all()["name"][-2] == word
    assert bool(table.notes) == (not encoding.startswith("utf-8"))


@pytest.mark.parametrize(
    ("encoding", "cell"),
    [
        ("cp1250", "Łódź Kraków Gdańsk"),
        ("cp1251", "Москва"),
        ("cp949", "서울 부산 똠방"),
        ("cp932", "合計"),
        ("gbk", "北京 上海"),
        ("utf-16-le", "plain text"),
    ],
)
def test_encoding_is_detected_in_a_later_block(open_content, monkeypatch, encoding, cell):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 8_000)
    filler = "1,plain\n" * 3000
    table = open_content(f"x,name\n{filler}2,{cell}\n{filler}".encode(encoding))
    assert table.read_all()["name"][3000] == cell
    assert "The text is read as" in table.notes[0]


def test_control_character_does_not_decide_the_encoding(open_content):
    table = open_content("x,name\n1,\x1b[32mgreen\n" + "1,plain\n" * 10_000 + "2,señor\n")
    assert table.read_all()["name"][-1] == "señor"


def test_encoding_note_shows_a_cell_with_a_lone_symbol(open_content):
    table = open_content("x,name\n2,20 °C\n3,other\n".encode("cp1252"))
    assert repr(table.read_all()["name"][0]) in table.notes[0]
    assert "`encoding`" in table.notes[0]


@pytest.mark.parametrize(
    "lines",
    [
        ["hello there", "reset my card", "thank you", "it broke; please help"],
        ["yes, thanks", "no, sorry, not today", "fine", "well, maybe", "ok, then"],
        ["it costs 5, not 6", "late", "too small, too dear", '"Great" is wrong', '"unclosed, quote', "end"],
        ["one", "two", *["three"] * 300, "four, five; six"],
    ],
)
def test_single_column_of_sentences(open_content, lines):
    assert open_content("\n".join(["text", *lines])).read_all().to_dict(as_series=False) == {"text": lines}


def test_single_column_of_quoted_sentences(open_content):
    lines = ["yes, thanks", "two\nlines", 'say "hi"', "fine"]
    assert (
        open_content(format_csv([[line] for line in ["text", *lines]])).read_all()["text"].to_list() == lines
    )


def test_encoding_option(open_content):
    text = "x,город\n1,Москва\n2,Тверь\n".encode("cp1251")
    assert open_content(text, encoding="cp1251").read_all()["город"].to_list() == ["Москва", "Тверь"]
    with pytest.raises(InputError, match="`encoding`"):
        open_content(text, encoding="utf-8")


def test_short_lines_are_padded_and_reported(open_content):
    table = open_content("a,b,c\n1,2,3\n4,5\n6,7,8\n")
    assert table.read_all().row(1) == (4, 5, None)
    assert "line 3" in table.notes[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3 has 3 cells.*`separator`"),
        ('title\n\na,b\n"x\ny",2\n3,4\n3,4,5\n', "line 7 has 3 cells"),
        ("a,b\n1,5,2\n2,25,3\n", "line 2 has 3 cells"),
        ("a b c\n1 2 3\n4 5\n6 7 8\n9 1 2\n", "line 3 has 2 cells"),
        ('a,b\n1,2\n3,"x\n4,y\n5,z\n', "line 3 opens a quote"),
        ("a,b\n", "no rows"),
        ("", "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not a table"),
        (gzip.compress(format_csv().encode())[:-20], "damaged"),
    ],
)
def test_invalid_file_raises_one_line_error_with_its_name(open_content, content, message):
    with pytest.raises(InputError, match=message) as error:
        open_content(content)
    assert "table.csv" in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize("seed", range(12))
def test_special_characters_across_block_boundaries(open_content, monkeypatch, seed):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 700)
    rng = np.random.default_rng(seed)
    fragments = ["a", "é", "漢", ",", ";", '"', "\n", " b", "\t"]
    rows = [[str(row), "w" + "".join(rng.choice(fragments, rng.integers(6))), "0.5"] for row in range(300)]
    text = format_csv(
        [["n", "text", "x"], *rows], delimiter=",;\t"[seed % 3], lineterminator=["\n", "\r\n"][seed % 2]
    )
    table = open_content(text.encode("utf-16" if seed > 5 else "utf-8"))
    assert [list(row) for batch in table.iter_batches() for row in batch.chunk.get_raw_cells().rows()] == rows


def test_separator_option(open_content):
    assert open_content("a:b\n1:2\n", separator=":").columns == ["a", "b"]


@pytest.mark.parametrize(
    "option", [{"separator": "ab"}, {"decimal": ";"}, {"encoding": "klingon"}, {"header": -1}, {"header": 9}]
)
def test_invalid_option_is_named_as_keyword_or_flag(open_content, option):
    (keyword,) = option
    with pytest.raises(InputError, match=f"`{keyword}`"):
        open_content("a,b\n1,2\n", **option)
    with format_options_as_flags(), pytest.raises(InputError, match=f"--{keyword}"):
        open_content("a,b\n1,2\n", **option)


def test_size_limits(open_content, monkeypatch):
    monkeypatch.setattr(detection, "_MAX_DECOMPRESSED_BYTES", 1 << 20)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 200_000)
    for content in (
        gzip.compress(b"0,0\n" * 2_000_000),
        "x," * MAX_COLUMNS + "x\n1\n",
        "x\n1\n" + "y" * 10**6,
    ):
        with pytest.raises(InputError, match="limit"):
            open_content(content)


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("Price (£)", "tea"),
        ("item", "£{} each"),
        ("Temperature °F", "mild"),
        ("Währung", "Gebühr {} €"),
        ("PM (µg/m³)", "low"),
        ("name", "it\u2019s fine"),
        ("name", "Pokémon {}"),
    ],
)
def test_western_file_with_few_symbols(open_content, name, cell):
    cells = [cell.format(index) for index in range(60)]
    text = "".join(f"{line};{index}\n" for index, line in enumerate([name, *cells]))
    table = open_content(text.encode("cp1252"), header=1)
    assert table.columns[0] == name
    assert next(table.iter_batches()).chunk.get_raw_cells()[name].to_list() == cells
