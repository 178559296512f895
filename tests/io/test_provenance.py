"""Which existing files an output may replace."""

import os
import shutil

import numpy as np
import polars as pl
import pytest
from PIL import Image

import covey
from covey._io import provenance
from covey._io.files import write_atomically
from covey._io.signatures import has_output_signature
from covey._io.tables.workbook_writer import write_workbook

LABELED_ROWS = "x,cluster,confidence,cluster_name\n1,0,1.0,low x\n"


def write_output(path, text=LABELED_ROWS):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text)


def deny_operation(*arguments):
    raise PermissionError


@pytest.fixture(params=["both", "database", "attribute"])
def checksum_store(request, monkeypatch, tmp_path_factory):
    """Disable all but one of the stores of checksums."""
    if request.param == "database":
        monkeypatch.setattr(os, "setxattr", deny_operation, raising=False)
    elif request.param == "attribute":
        file = tmp_path_factory.mktemp("unusable") / "file"
        file.touch()
        try:
            os.setxattr(file, "user.test", b"")
        except (AttributeError, OSError):
            pytest.skip("needs extended attributes")
        monkeypatch.setenv("XDG_STATE_HOME", str(file))


def test_own_output_is_replaced_until_it_is_edited(tmp_path, checksum_store):
    path = tmp_path / "rows.csv"
    write_output(path, "first")
    write_output(path)
    assert list(tmp_path.iterdir()) == [path]
    edited = LABELED_ROWS.replace("low", "LOW")  # The size and the signature stay.
    path.write_text(edited)
    with pytest.raises(covey.InputError, match=r"has changed since.*allow_overwrite.*`path`"):
        write_output(path)
    assert path.read_text() == edited
    with covey.allow_overwrite():
        write_output(path, "forced")
    write_output(path, "last")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["last"]


def test_edit_that_replaces_the_file_is_detected(tmp_path):
    write_output(tmp_path / "rows.csv")
    (tmp_path / "edited").write_text(LABELED_ROWS + "2,0,1.0,low x\n")
    (tmp_path / "edited").replace(tmp_path / "rows.csv")
    with pytest.raises(covey.InputError, match="has changed"):
        write_output(tmp_path / "rows.csv")


def test_output_without_record_is_replaced_with_a_backup(tmp_path):
    write_output(tmp_path / "original.csv")
    shutil.copyfile(tmp_path / "original.csv", tmp_path / "copy.csv")
    with pytest.warns(UserWarning, match="covey-backup"):
        write_output(tmp_path / "copy.csv", "new")
    assert (tmp_path / "copy.csv").read_text() == "new"
    assert [path.read_text() for path in (tmp_path / ".covey-backup").iterdir()] == [LABELED_ROWS]


def test_file_created_during_the_write_is_not_lost(tmp_path):
    with pytest.warns(UserWarning, match="covey-backup"), write_atomically(tmp_path / "rows.csv"):
        (tmp_path / "rows.csv").write_text("mine")
    assert [path.read_text() for path in (tmp_path / ".covey-backup").iterdir()] == ["mine"]


def test_database_is_private_bounded_and_holds_no_names(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "setxattr", deny_operation, raising=False)
    monkeypatch.setattr(provenance, "_MAX_RECORDS", 3)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    paths = [tmp_path / f"salaries-{index}.csv" for index in range(5)]
    for path in paths:
        write_output(path)
    assert list(map(provenance.get_provenance, paths)) == 2 * ["unknown"] + 3 * ["unchanged"]
    assert b"salaries" not in (tmp_path / "covey" / "outputs.sqlite").read_bytes()
    assert os.name != "posix" or (tmp_path / "covey").stat().st_mode & 0o077 == 0


def test_corrupt_database_is_rebuilt(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "setxattr", deny_operation, raising=False)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "covey").mkdir()
    (tmp_path / "covey" / "outputs.sqlite").write_bytes(b"garbage" * 1000)
    write_output(tmp_path / "other.csv")
    for text in "first", "second":
        write_output(tmp_path / "rows.csv", text)
    assert (tmp_path / "rows.csv").read_text() == "second"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("cluster,cluster_2,confidence,cluster_name\n", True),
        ("x\tsegment\tconfidence\tsegment_name\n", True),
        ("x,cluster,confidence,cluster_name,outlier\r\n", True),
        ("x,cluster,confidence,cluster_name,my notes\n", False),
        ("id,PC1,PC2\n", False),
        ("x,y,log(x),predicted y\n", False),
        ("id,cluster,confidence\n", False),
        ("PC1,PC2,notes\n", False),
        ("<!doctype html>\n<title>About covey</title>", False),
        ("PK\3\4 truncated", False),
        ("PAR1 truncated", False),
    ],
)
def test_text_signatures(tmp_path, content, expected):
    (tmp_path / "file").write_bytes(content.encode())
    assert has_output_signature(tmp_path / "file") == expected


def test_binary_and_palette_signatures(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 4, (60, 60, 3), np.uint8) * 60
    for suffix in "json", "css", "gpl", "png":
        covey.find_palette(pixels).save(tmp_path / f"palette.{suffix}")
    covey.quantize(pixels, out=tmp_path / "small.png")
    pl.read_csv(LABELED_ROWS.encode()).write_parquet(tmp_path / "rows.parquet")
    write_workbook([[[1]]], tmp_path / "rows.xlsx", ["x"])
    assert all(map(has_output_signature, tmp_path.iterdir()))
    pl.DataFrame({"x": [1]}).write_parquet(tmp_path / "mine.parquet")
    pl.DataFrame({"x": [1]}).write_excel(tmp_path / "mine.xlsx")
    for suffix in "png", "gif":
        Image.fromarray(pixels).quantize().save(tmp_path / f"mine.{suffix}")
    assert not any(map(has_output_signature, tmp_path.glob("mine.*")))
