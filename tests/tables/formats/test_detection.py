"""Format detection, gzip, standard input and import cost."""

import gzip
import io
import subprocess
import sys

import numpy as np
import pytest
from polars.testing import assert_frame_equal

import covey
from covey import InputError
from covey._io.tables.reader import open_table
from tests.tables.samples import EXPECTED, TYPED_FRAME, format_csv


@pytest.mark.parametrize("kind", ["parquet", "ipc", "ndjson", "json", "excel", "csv"])
def test_format_is_detected_from_content(tmp_path, kind):
    getattr(TYPED_FRAME, f"write_{kind}")(tmp_path / "data [1].xlsx")
    assert_frame_equal(covey.read_table(tmp_path / "data [1].xlsx"), TYPED_FRAME)


@pytest.mark.parametrize("kind", ["parquet", "excel", "npy"])
def test_truncated_file_raises_one_line_error(tmp_path, open_content, kind):
    if kind == "npy":
        path = tmp_path / "complete.npy"
        np.save(path, np.ones((50, 2)))
    else:
        path = tmp_path / "complete.xlsx"
        getattr(TYPED_FRAME, f"write_{kind}")(path)
    with pytest.raises(InputError, match=r"^[^\n]*table\.csv[^\n]*$"):
        open_content(path.read_bytes()[:-200])


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(format_csv().encode()))))
    table = open_table("-")
    assert table.name == "stdin"
    assert_frame_equal(table.read_all(), EXPECTED)


def test_no_heavy_imports_and_no_pyarrow_requirement():
    script = """if True:
        import sys
        sys.modules["pyarrow"] = None
        import covey._cli.options
        assert "polars" not in sys.modules and "numpy" not in sys.modules
        import covey._io.tables.reader, covey._io.tables.writer, covey._preprocessing.fit
        assert not {"sklearn", "pandas", "numba", "scipy"} & set(sys.modules)
        import pandas
        frame = pandas.DataFrame({"s": ["a", None], "n": pandas.array([1, None], dtype="Int64")})
        assert covey.read_table(frame).rows() == [("a", 1), (None, None)]
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), ("\t", "utf-16")])
def test_gzip_is_decompressed(open_content, delimiter, encoding):
    content = gzip.compress(format_csv(delimiter=delimiter).encode(encoding))
    assert_frame_equal(open_content(content).read_all(), EXPECTED)


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("<html>\n<body><table></table></body></html>", "HTML"),
        ("\n<!-- export --><!DOCTYPE html>\n", "HTML"),
        ('<TABLE border="1"><tr><td>1</td></tr></TABLE>', "HTML"),
        ('<?xml version="1.0"?>\n<Workbook></Workbook>', "XML"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_markup_is_named(open_content, text, kind, encoding):
    with pytest.raises(InputError, match=f"is {kind}"):
        open_content(text.encode(encoding))
