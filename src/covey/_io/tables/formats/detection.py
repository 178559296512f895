"""Opens one file with the reader that its magic bytes select, after spooling pipes and gzip to disk."""

import gzip
import io
import os
import re
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO

import polars as pl

from covey._io.tables.formats import frames
from covey._io.tables.formats.cell_grid import apply_transpose
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Chunk, Source
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option

# Against decompression bombs: gzip may expand to the larger of this size and this ratio.
_MAX_DECOMPRESSED_BYTES = 512 << 20
_MAX_COMPRESSION_RATIO = 200
_COPY_BUFFER_BYTES = 1 << 20

_PREFIX_BYTES = 1 << 16  # An ARFF file may start with pages of comments.
_JSON_PREFIX_BYTES = 256
_GZIP_MAGIC = b"\x1f\x8b"
_ZIP_MAGIC = b"PK\x03\x04"  # xlsx, xlsb, ods and npz.
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # xls.
_PARQUET_MAGIC = b"PAR1"
_FEATHER_MAGIC = b"ARROW1\x00"
_NPY_MAGIC = b"\x93NUMPY"
_BOM_AND_NUL_BYTES = b"\x00\xef\xbb\xbf\xfe\xff"  # Deleting these reduces UTF-16 and UTF-32 JSON to ASCII.
_JSON_OBJECT_PATTERN = rb'(?m)^\s*(\[\s*)?\{\s*"'
_ARFF_PATTERN = rb"(?i)(?:\s*+%[^\n]*\n)*+\s*@relation\s"
_HTML_TAG_PATTERN = rb"<(!doctype html|(html|head|meta|body|table|div|style)[\s>])"
_HTML_PATTERN = rb"(?is)\s*(mime-version:|(<\?xml[^>]*>\s*|<!--.*?-->\s*)*+%s)" % _HTML_TAG_PATTERN
_XML_PATTERN = rb"\s*<\?xml\s"
# The suffix of pyreadstat's reader, and the first bytes of its format.
_STATISTICAL_PATTERNS = {
    "sav": rb"\$FL[23]@",
    "por": rb"(?s).{40}ASCII SPSS PORT FILE",
    "dta": rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01",
    "sas7bdat": rb"\x00{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}

_CORRUPTION_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    gzip.BadGzipFile,
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
)


def open_file(path: Path | None, options: ReadOptions) -> Source:
    """Open a file, or standard input if `path` is None. Errors name the file, also on later passes."""
    label = path or "standard input"
    spool = _Spool()
    with _add_file_context(label):
        if path is None or (path.exists() and not path.is_file()):
            with path.open("rb") if path else nullcontext(sys.stdin.buffer) as stream:
                path = spool.copy_stream(stream)
        if _read_prefix(path).startswith(_GZIP_MAGIC):
            max_bytes = max(_MAX_DECOMPRESSED_BYTES, _MAX_COMPRESSION_RATIO * path.stat().st_size)
            with gzip.open(path) as decompressed:
                path = spool.copy_stream(decompressed, max_bytes)
        source = _open_by_format(path, options)

    # The default argument keeps the temporary files alive for as long as the source.
    def iter_chunks(spool: _Spool = spool) -> Iterator[Chunk]:
        with _add_file_context(label):
            yield from source.iter_chunks()

    return replace(source, iter_chunks=iter_chunks)


def is_parquet_file(path: Path) -> bool:
    if not path.is_file():
        return False
    prefix = _read_prefix(path)
    return prefix.startswith(_PARQUET_MAGIC) and b"\x00" in prefix  # A CSV header can start with PAR1 too.


def _open_by_format(path: Path, options: ReadOptions) -> Source:
    # The readers are imported on demand, since fastexcel and chardet add to the start-up time.
    prefix = _read_prefix(path)
    if prefix.startswith(_ZIP_MAGIC) and _is_npz_file(path):
        from covey._io.tables.formats.npz import open_npz

        return apply_transpose(open_npz(path, options), options)
    if prefix.startswith((_ZIP_MAGIC, _OLE_MAGIC)):
        from covey._io.tables.formats.excel import open_workbook

        return open_workbook(path, options)
    text_prefix = prefix.translate(None, _BOM_AND_NUL_BYTES)
    if re.match(_HTML_PATTERN, text_prefix):
        raise InputError(
            "the content is HTML; if it has a table, open it in a spreadsheet and save it as xlsx or CSV."
        )
    if re.match(_XML_PATTERN, text_prefix):
        raise InputError("the content is XML; open it in a spreadsheet and save it as xlsx or CSV.")
    if options.sheet is not None:
        raise InputError(f"{format_option('sheet')} requires a workbook, and this file is not one.")
    if source := _open_typed_file(path, prefix, text_prefix, options):
        return apply_transpose(source, options)
    from covey._io.tables.formats.csv import open_csv

    return open_csv(path, options)


def _open_typed_file(path: Path, prefix: bytes, text_prefix: bytes, options: ReadOptions) -> Source | None:
    """Open a format that declares its column names and types, or return None for any other."""
    if is_parquet_file(path):
        return frames.open_lazy(frames.scan_parquet(path))
    if prefix.startswith(_FEATHER_MAGIC):
        return frames.open_lazy(pl.scan_ipc(path, glob=False))
    if prefix.startswith(_NPY_MAGIC):
        return frames.open_npy(path)
    for kind, pattern in _STATISTICAL_PATTERNS.items():
        if re.match(pattern, prefix):
            from covey._io.tables.formats.statistical import open_statistical_file

            return open_statistical_file(path, kind, options)
    if re.match(_ARFF_PATTERN, text_prefix):
        from covey._io.tables.formats.arff import open_arff

        return open_arff(path, options)
    if re.search(_JSON_OBJECT_PATTERN, text_prefix[:_JSON_PREFIX_BYTES]):
        from covey._io.tables.formats.json import open_json

        return open_json(path, options)
    return None


def _is_npz_file(path: Path) -> bool:
    """Distinguish .npz from a workbook. Raises InputError for any other ZIP archive."""
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.startswith(("xl/", "xl\\", "content.xml")) for name in names):
        return False
    if names and all(name.endswith(".npy") for name in names):
        return True
    raise InputError("a zip archive, not a workbook; unpack it first.")


def _read_prefix(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_PREFIX_BYTES)


@contextmanager
def _add_file_context(label: object) -> Iterator[None]:
    """Re-raise a reader's error as a one-line InputError that starts with `label`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from error.__cause__
    except _CORRUPTION_ERRORS as error:
        first_line = str(error).partition("\n")[0]
        raise InputError(f"{label} is damaged or truncated: {first_line[:200]}") from error


class _Spool:
    """Temporary files that make streams rereadable. They are deleted when this object is collected."""

    def copy_stream(self, stream: IO[bytes] | io.BufferedIOBase, max_bytes: float = float("inf")) -> Path:
        descriptor, name = tempfile.mkstemp(prefix="covey-")
        weakref.finalize(self, Path(name).unlink, missing_ok=True)
        with os.fdopen(descriptor, "wb") as file:
            while block := stream.read(_COPY_BUFFER_BYTES):
                file.write(block)
                if file.tell() > max_bytes:
                    raise InputError(
                        f"expands past the limit of {max_bytes / 2**20:,.0f} MB; unpack it first."
                    )
        return Path(name)
