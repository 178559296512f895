"""Reader for Weka's ARFF format, dense or sparse, through liac-arff."""

import re
from dataclasses import replace
from pathlib import Path

import arff
import polars as pl

from covey._io.tables.column_names import check_column_count, make_column_names
from covey._io.tables.formats.decoding import TextFile
from covey._io.tables.formats.frames import open_polars
from covey._io.tables.formats.limits import check_memory
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Source
from covey._utils.exceptions import InputError

_CELL_BYTES = 48  # Each cell is a Python object, also those that a sparse row omits.
# liac-arff has no date type and truncates fractions in integer attributes, which Weka treats as real.
_ATTRIBUTE_PATTERN = r"""(?im)^[ \t]*@attribute\s+("[^"\n]*"|'[^'\n]*'|[^\s{]+)\s*"""
_TYPE_REPLACEMENTS = {r"date\b.*": "string", r"(integer|real|numeric)\b.*": "real", r"(?=\{)": ""}


def open_arff(path: Path, options: ReadOptions) -> Source:
    file = TextFile(path, options.encoding)
    text = file.read_utf8().decode()
    n_columns = len(re.findall(_ATTRIBUTE_PATTERN, text))
    check_column_count(n_columns)
    check_memory(_CELL_BYTES * n_columns * text.count("\n"), path)
    for type_pattern, replacement in _TYPE_REPLACEMENTS.items():
        text = re.sub(
            _ATTRIBUTE_PATTERN + rf"(?<=[\s'\"]){type_pattern}", rf"@attribute \1 {replacement}", text
        )
    try:
        document = arff.loads(re.sub(r"(?im)^\s*@relation\b.*", "@relation table", text, count=1))
    except (arff.ArffException, ValueError) as error:
        raise InputError(f"not valid ARFF: {str(error).partition(chr(10))[0][:200]}") from error
    names = make_column_names([name for name, _ in document["attributes"]])
    columns = {}
    for index, (name, (_, kind)) in enumerate(zip(names, document["attributes"], strict=True)):
        cells = [row[index] for row in document["data"]]
        column = pl.Series(cells, dtype=pl.Float64 if kind == "REAL" else pl.String, strict=False)
        is_integer = kind == "REAL" and ((column == column.round()) & (column.abs() <= 2**53)).all()
        columns[name] = column.cast(pl.Int64) if is_integer else column
    return replace(open_polars(pl.DataFrame(columns)), notes=file.notes)
