"""Atomic writes and the protection of inputs."""

import os
from pathlib import Path

import pytest

from covey import InputError
from covey._io.files import check_not_input, expand_path, write_atomically, write_files_atomically

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and pipes")


def write_new_text(path):
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")


def test_failed_write_keeps_only_the_existing_file(tmp_path):
    output_path = tmp_path / "rows.csv"
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_text("earlier")
    with pytest.raises(KeyboardInterrupt), write_atomically(output_path) as temporary_path:
        temporary_path.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_symlink_to_an_input_is_rejected(tmp_path):
    (tmp_path / "input").touch()
    (tmp_path / "link").symlink_to(tmp_path / "input")
    with pytest.raises(InputError, match="overwritten"):
        check_not_input([tmp_path / "input"], [tmp_path / "new", tmp_path / "link"])


@posix_only
def test_permissions_are_preserved_during_and_after_the_write(tmp_path):
    output_path = tmp_path / "rows.csv"
    output_path.touch(0o600)
    with write_atomically(output_path) as temporary_path:
        assert temporary_path.stat().st_mode & 0o777 == 0o600
    assert output_path.stat().st_mode & 0o777 == 0o600


def test_read_only_file_is_not_replaced(tmp_path):
    (tmp_path / "rows.csv").touch(0o444)
    with pytest.raises(InputError, match="read-only"):
        write_new_text(tmp_path / "rows.csv")


def test_symlink_is_written_through(tmp_path):
    (tmp_path / "real").touch()
    (tmp_path / "link").symlink_to(tmp_path / "real")
    write_new_text(tmp_path / "link")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "real").read_text() == "new"


@posix_only
def test_pipe_is_written_through(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:  # noqa: PTH123
        write_new_text(tmp_path / "pipe")
        assert reader.read() == "new"
    assert (tmp_path / "pipe").is_fifo()


@posix_only
def test_tilde_is_expanded_in_output_paths(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write_new_text("~/rows.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
    with pytest.raises(InputError, match="overwritten"):
        check_not_input(["rows.csv"], ["~/rows.csv"])
    assert expand_path("~$book.xlsx") == Path("~$book.xlsx")


@pytest.mark.parametrize(
    ("name", "message"),
    [("file/deep/rows.csv", "file is a file, not a directory"), ("new/", "is a directory")],
)
def test_file_and_directory_mismatch_is_rejected(tmp_path, name, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        write_new_text(f"{tmp_path}/{name}")


def test_error_names_the_output_path_instead_of_the_temporary_path(tmp_path):
    (tmp_path / "rows.csv").symlink_to(tmp_path / "unmounted" / "rows.csv")
    with pytest.raises(FileNotFoundError) as failure:
        write_new_text(tmp_path / "rows.csv")
    assert failure.value.filename == str(tmp_path / "rows.csv")


def test_multiple_files_are_written_all_or_nothing(tmp_path):
    with pytest.raises(ZeroDivisionError):
        write_files_atomically(tmp_path, {"first": write_new_text, "second": lambda path: 1 / 0}, [])
    assert not list(tmp_path.iterdir())
    paths = write_files_atomically(tmp_path, {"a": write_new_text, "b": write_new_text}, [])
    assert [path.read_text() for path in paths] == ["new", "new"]
