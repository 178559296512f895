"""Records the checksum of each output, so that a later run can tell it from a file of the user's.

The checksum is stored twice, and neither copy adds a file to the output directory. An extended attribute
(Linux only) follows the file to another name, user or container. A per-user database works on every file
system, and outlives an editor that replaces the file. A store that fails is skipped.
"""

import hashlib
import os
import sqlite3
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

Provenance = Literal["unchanged", "modified", "unknown"]

_ATTRIBUTE = "user.covey.checksum"
_READ_BYTES = 2**20
# The database keeps this many of the latest writes. Trades its size against the largest batch of images.
_MAX_RECORDS = 250_000


def compute_checksum(path: Path) -> str:
    """Return the size and CRC-32 of a file. This detects edits, not forgery, at the speed of the disk."""
    crc = 0
    with path.open("rb") as file:
        while block := file.read(_READ_BYTES):
            crc = zlib.crc32(block, crc)
        return f"{file.tell()}-{crc:08x}"


def record_output(path: Path, checksum: str) -> None:
    """Record that covey wrote the file at `path`, whose content has this `checksum`."""
    if sys.platform == "linux":
        with suppress(OSError):
            os.setxattr(path, _ATTRIBUTE, checksum.encode())
    with suppress(OSError, sqlite3.Error), _open_database() as database:
        database.execute("INSERT OR REPLACE INTO checksums VALUES (?, ?)", (_hash_path(path), checksum))
        database.execute("DELETE FROM checksums WHERE rowid <= last_insert_rowid() - ?", (_MAX_RECORDS,))


def get_provenance(path: Path) -> Provenance:
    """Return whether the file is as covey wrote it, has changed since, or has no record."""
    checksums = set()
    if sys.platform == "linux":
        with suppress(OSError):
            checksums.add(os.getxattr(path, _ATTRIBUTE).decode(errors="replace"))
    with suppress(OSError, sqlite3.Error), _open_database() as database:
        rows = database.execute("SELECT checksum FROM checksums WHERE path_hash = ?", (_hash_path(path),))
        checksums.update(checksum for (checksum,) in rows)
    if not checksums:
        return "unknown"
    return "unchanged" if compute_checksum(path) in checksums else "modified"


@contextmanager
def _open_database() -> Iterator[sqlite3.Connection]:
    state_directory = os.environ.get("XDG_STATE_HOME") or os.environ.get("LOCALAPPDATA") or "~/.local/state"
    try:
        directory = Path(state_directory, "covey").expanduser()
    except RuntimeError as error:  # The user has no home directory.
        raise OSError(error) from error
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = directory / "outputs.sqlite"
    try:
        with closing(sqlite3.connect(path, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")  # A lost record costs only a refusal or a backup.
            database.execute("CREATE TABLE IF NOT EXISTS checksums (path_hash UNIQUE, checksum)")
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path.unlink()  # The next call creates it again.
        raise


def _hash_path(path: Path) -> bytes:
    """Return the database key. It is a hash, so that the database is no history of file names."""
    return hashlib.blake2b(os.fsencode(os.path.normcase(os.path.realpath(path))), digest_size=16).digest()
