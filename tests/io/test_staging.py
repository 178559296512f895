"""Rollback, syncing and stale partial files. Faults of Windows and of network drives are simulated."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from covey import InputError
from covey._io.files import check_not_input, check_writable, write_atomically, write_files_atomically


def write_outputs(directory, names, text):
    return write_files_atomically(directory, dict.fromkeys(names, lambda path: path.write_text(text)), [])


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def deny_operation(*arguments, **keywords):
    raise PermissionError(errno.EACCES, "Access is denied")


@pytest.mark.parametrize("has_hard_links", [True, False])
@pytest.mark.parametrize("locked_name", "abcd")
def test_failed_replace_restores_every_file(tmp_path, monkeypatch, locked_name, has_hard_links):
    write_outputs(tmp_path, "acd", "earlier")
    replace = os.replace

    def replace_unless_locked(source, target):
        if Path(target).name == locked_name:
            raise PermissionError(errno.EACCES, "Access is denied", str(source), None, str(target))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace_unless_locked)
        if not has_hard_links:
            patch.setattr(os, "link", deny_operation)
        with pytest.raises(PermissionError) as failure:
            write_outputs(tmp_path, "abcd", "new")
    assert failure.value.filename == str(tmp_path / locked_name)
    assert read_directory(tmp_path) == dict.fromkeys("acd", "earlier")
    write_outputs(tmp_path, "abcd", "new")
    assert read_directory(tmp_path) == dict.fromkeys("abcd", "new")


def test_locked_file_is_refused_before_any_write(tmp_path, monkeypatch):
    write_outputs(tmp_path, "a", "earlier")
    monkeypatch.setattr(Path, "open", deny_operation)
    with pytest.raises(InputError, match=r"close any program.*`folder`"):
        write_files_atomically(tmp_path, {"a": pytest.fail}, [])


def test_unwritable_directory_is_probed_once(tmp_path, monkeypatch):
    attempts = []
    with monkeypatch.context() as patch, pytest.raises(InputError, match="Access is denied"):
        patch.setattr(os, "open", lambda path, *arguments: attempts.append(path) or deny_operation())
        check_writable(tmp_path / "rows.csv")
    assert len(attempts) == 1


def test_content_is_synced_before_the_replace(tmp_path, monkeypatch):
    events = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_size))
    monkeypatch.setattr(os, "replace", lambda source, target: events.append("replace"))
    write_outputs(tmp_path, "ab", "new")
    assert events[:4] == [3, 3, "replace", "replace"]


def test_inode_zero_is_not_identity(tmp_path, monkeypatch):
    write_outputs(tmp_path, "ab", "text")
    stat = os.stat

    def stat_without_inode(*arguments, **keywords):
        mode, _, *others = stat(*arguments, **keywords)
        return os.stat_result([mode, 0, *others])

    monkeypatch.setattr(os, "stat", stat_without_inode)
    check_not_input([tmp_path / "a"], [tmp_path / "b"])
    with pytest.raises(InputError, match="overwritten"):
        check_not_input([tmp_path / "a"], [tmp_path / ".." / tmp_path.name / "a"])


@pytest.mark.skipif(os.name != "posix", reason="needs to test whether a process exists")
def test_only_stale_partial_files_are_removed(tmp_path):
    script = (
        "import os; from covey._io.files import write_atomically\nwith write_atomically('a'): os._exit(0)"
    )
    with write_atomically(tmp_path / "active") as active_path:
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
        assert len(list(tmp_path.iterdir())) == 2
        for name in ".partial-0123456789ab.csv", ".partial-notes.csv":
            (tmp_path / name).touch()
            os.utime(tmp_path / name, (0, 0))
        check_writable(tmp_path / "a")
        assert set(read_directory(tmp_path)) == {active_path.name, ".partial-notes.csv"}
