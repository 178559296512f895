"""Reader for JSON Lines and for a JSON array of objects, which may be a field of one top-level object."""

import io
import json
import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from covey._io.tables.formats.decoding import TextFile
from covey._io.tables.formats.frames import open_polars
from covey._io.tables.formats.json_size import measure_json
from covey._io.tables.formats.limits import check_memory
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Source
from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text

_MAX_BYTES = 1 << 30  # JSON is not streamed.
_CELL_BYTES = 32  # While polars parses, also for a key that a record lacks.
_MIN_NESTED_RECORDS = 10  # A shorter array is more likely an attribute of a single record.


def open_json(path: Path, options: ReadOptions) -> Source:
    """Read the whole file. Nested objects are flattened to columns such as `address.city`."""
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"JSON is read up to {_MAX_BYTES >> 30} GB; save it as Parquet or CSV.")
    file = TextFile(path, options.encoding)
    frame = _parse_json(file.read_utf8(), path)
    notes = file.notes
    if field := _find_records_field(frame):
        frame = frame.get_column(field)[0].struct.unnest()
        notes["field"] = f"The rows are those of the field {quote_text(field)}."
    while nested_names := [name for name, dtype in frame.schema.items() if dtype == pl.Struct]:
        frame = frame.unnest(nested_names, separator=".")
    return replace(open_polars(frame), notes=notes)


def _parse_json(text: bytes, path: Path) -> pl.DataFrame:
    is_single_document = bool(re.match(rb"\s*(\[|\{\s*\n)", text))
    size = measure_json([text] if is_single_document else io.BytesIO(text))
    check_memory(_CELL_BYTES * size.n_cells, path, "each distinct key is a column, so remove the rare ones")
    if size.has_constants:
        documents = [text] if is_single_document else filter(bytes.strip, text.splitlines())
        text = b"\n".join(map(_to_strict_json, documents))
    read = pl.read_json if is_single_document else pl.read_ndjson
    return read(text, infer_schema_length=None)


def _to_strict_json(document: bytes) -> bytes:
    """Replace Python's NaN and Infinity by null."""
    return json.dumps(json.loads(document, parse_constant=lambda name: None)).encode()


def _find_records_field(frame: pl.DataFrame) -> str | None:
    """Return the field of a single object that has the longest array of records, as in {"data": [...]}."""
    if frame.height != 1:
        return None
    lengths = {
        column.name: len(column[0])
        for column in frame.get_columns()
        if isinstance(column.dtype, pl.List) and column.dtype.inner == pl.Struct
    }
    candidates = [name for name, length in lengths.items() if length >= _MIN_NESTED_RECORDS]
    return max(candidates, key=lengths.__getitem__, default=None)
