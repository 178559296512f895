"""Partial files: their names, the commit that moves them to their targets, and the removal of stale ones."""

import errno
import os
import platform
import re
import shutil
import stat
import time
import uuid
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_HOST_ID = f"{zlib.crc32(platform.node().encode()):08x}"
# Release 0.2.0 wrote no host and process ID.
_PARTIAL_NAME = re.compile(r"\.partial-[0-9a-f]{12}(?:-(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9}))?(\.[^.]*)?")
# A partial file that is idle for this long is stale, whichever process wrote it. A live writer is not idle.
_MAX_IDLE_SECONDS = 3600


def is_partial_file(path: Path) -> bool:
    return _PARTIAL_NAME.fullmatch(path.name) is not None


@contextmanager
def create_partial_file(target: Path, suffix: str = "") -> Iterator[Path]:
    """Yield an empty file beside `target`, with its permissions. It is deleted unless it was committed."""
    path = _make_partial_path(target, suffix)
    try:
        path.touch(exist_ok=False)
        if target.is_file():
            with suppress(PermissionError):  # Some mounts have fixed permissions.
                path.chmod(stat.S_IMODE(target.stat().st_mode))
        yield path
    finally:
        _remove_file(path)


def commit_files(targets: Mapping[Path, Path]) -> None:
    """Sync each partial file and rename it to its target. If one fails, restore the targets before it."""
    for path in targets:
        _sync_path(path, os.O_RDWR)  # Windows syncs only a writable descriptor.
    with ExitStack() as cleanup, ExitStack() as rollback:
        for path, target in targets.items():
            if len(targets) == 1:
                path.replace(target)
            elif target.exists():
                backup = _make_partial_path(target, "")
                cleanup.callback(_remove_file, backup)
                _link_or_copy(target, backup)
                path.replace(target)
                rollback.callback(backup.replace, target)
            else:
                path.replace(target)
                rollback.callback(target.unlink)
        rollback.pop_all()
    for directory in {target.parent for target in targets.values()}:
        with suppress(OSError):  # Windows cannot open a directory.
            _sync_path(directory, os.O_RDONLY)


def remove_stale_files(directory: Path) -> None:
    """Delete the partial files that killed processes left in `directory`."""
    with suppress(OSError), os.scandir(directory) as entries:
        for entry in entries:
            if not (match := _PARTIAL_NAME.fullmatch(entry.name)):
                continue
            with suppress(OSError):  # Its writer may just have committed it.
                is_idle = time.time() - entry.stat().st_mtime > _MAX_IDLE_SECONDS
                if is_idle or (match["host"] == _HOST_ID and _has_exited(int(match["pid"]))):
                    _remove_file(Path(entry))


def _make_partial_path(target: Path, suffix: str) -> Path:
    return target.with_name(f".partial-{uuid.uuid4().hex[:12]}-{_HOST_ID}-{os.getpid()}{suffix}")


def _has_exited(pid: int) -> bool:
    """Return True only if the process is known not to exist. On Windows, `os.kill` would signal it."""
    if os.name != "posix":
        return False
    try:
        os.kill(pid, 0)
    except OSError as error:
        return error.errno == errno.ESRCH
    return False


def _link_or_copy(source: Path, destination: Path) -> None:
    try:
        destination.hardlink_to(source)
    except OSError:  # FAT and some network file systems have no hard links.
        shutil.copy2(source, destination)


def _sync_path(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # The file system cannot sync.
            raise
    finally:
        os.close(descriptor)


def _remove_file(path: Path) -> None:
    """Delete `path` if possible. A failure must not hide the error that is being handled."""
    with suppress(OSError):
        path.unlink()
