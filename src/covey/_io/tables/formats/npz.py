"""Reader for NumPy's .npz archives."""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from covey._io.tables.column_names import check_column_count, make_column_names, make_unknown_name_error
from covey._io.tables.formats.frames import from_array, open_polars
from covey._io.tables.formats.limits import check_memory
from covey._io.tables.options import ReadOptions
from covey._io.tables.source import Source
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, quote_text
from covey._utils.parameters import format_option


def open_npz(path: Path, options: ReadOptions) -> Source:
    """Read the array that `options.sheet` names, or the largest and each vector with one value per row."""
    arrays = _load_arrays(path)
    if {"format", "shape", "data"} <= arrays.keys():
        raise InputError("a SciPy sparse matrix; save its toarray() with numpy.save.")
    if options.sheet is not None:
        if options.sheet not in arrays:
            raise make_unknown_name_error("array", options.sheet, list(arrays))
        arrays = {str(options.sheet): arrays[str(options.sheet)]}
    main_name = max(arrays, key=lambda name: (arrays[name].ndim > 1, arrays[name].size))
    main = arrays[main_name]
    if main.ndim not in (1, 2):
        raise InputError(f"a table has 1 or 2 dimensions, but {main_name!r} has shape {main.shape}.")
    check_column_count(len(arrays) + (main.shape[1] if main.ndim == 2 else 0))

    columns = []
    skipped_names = []
    for name, array in sorted(arrays.items(), key=lambda item: item[1].ndim < main.ndim):
        is_vector = array.shape == (len(main),) and not array.dtype.names
        if is_vector:
            columns.append(from_array(array, slice(None)).to_series().alias(name))
        elif name == main_name:
            columns += from_array(array, slice(None)).get_columns()
        else:
            skipped_names.append(quote_text(name))
    names = make_column_names([column.name for column in columns])
    source = open_polars(pl.DataFrame(dict(zip(names, columns, strict=True))))
    if not skipped_names:
        return source
    remedy = f"{format_option('sheet')} chooses another"
    note = f"Read array {quote_text(main_name)}, not {format_list(skipped_names)}; {remedy}."
    return replace(source, notes={"sheet": note})


def _load_arrays(path: Path) -> dict[str, Any]:
    """Load every array. Object arrays are rejected, since loading them runs pickle."""
    with zipfile.ZipFile(path) as archive:
        check_memory(2 * sum(member.file_size for member in archive.infolist()), path, "save it as .npy")
    try:
        with path.open("rb") as file, np.load(file) as arrays:
            return dict(arrays)
    except (ValueError, MemoryError) as error:
        raise InputError(f"not an archive of plain arrays ({error}).") from error
