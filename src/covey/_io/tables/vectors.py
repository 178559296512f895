"""Vector columns: a column x of equal-length numeric lists expands to the columns x[0], x[1], …"""

import re
from collections import Counter
from collections.abc import Mapping

import polars as pl

from covey._io.tables.column_names import MAX_COLUMNS
from covey._io.tables.values.columns import take_probe

MIN_EMBEDDING_LENGTH = 30  # The elements of a shorter vector are treated as separate features.
_PROBE_SIZE = 200
_MIN_EQUAL_LENGTH_FRACTION = 0.95  # Tolerates a few truncated lists, which become missing values.
# At least 8 numbers. Shorter lists in text are more often intervals such as [0, 10], which are categories.
_TEXT_LIST_PATTERN = r"^\s*\[\s*(?:[-+]?[0-9][-+.0-9eE]*[,\s]+){7}"


def get_vector_name(name: str) -> str | None:
    """Return "x" for the element column "x[3]", or None for any other column."""
    match = name.endswith("]") and re.fullmatch(r"(?s)(.+)\[[0-9]+\]", name)
    return match[1] if match else None


def collapse_vector_columns(descriptions: Mapping[str, str]) -> dict[str, str]:
    """Replace the entries for an embedding's elements by one entry, with the first element's description."""
    lengths = Counter(map(get_vector_name, descriptions))
    collapsed: dict[str, str] = {}
    for name, description in descriptions.items():
        vector_name = get_vector_name(name)
        if vector_name is not None and lengths[vector_name] >= MIN_EMBEDDING_LENGTH:
            name = f"{vector_name} ({lengths[vector_name]:,} numbers)"
        collapsed.setdefault(name, description)
    return collapsed


def is_number_list(dtype: pl.DataType) -> bool:
    return isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()


def detect_vector_lengths(frame: pl.DataFrame) -> dict[str, int]:
    """Return the list length of each column in which nearly all lists have the same length."""
    vector_lengths = {}
    expanded_names = set(map(get_vector_name, frame.columns))
    for name, dtype in frame.schema.items():
        if name in expanded_names or not (is_number_list(dtype) or dtype == pl.String):
            continue
        cells = frame.get_column(name).alias("").drop_nulls()
        if dtype == pl.String and not cells.head(3).str.contains(_TEXT_LIST_PATTERN).any():
            continue
        lengths = _to_lists(take_probe(cells, _PROBE_SIZE)).list.drop_nulls().list.len()
        lengths = lengths.filter(lengths > 0).sort()
        median = lengths[len(lengths) // 2] if len(lengths) else 0
        if 1 < median <= MAX_COLUMNS and (lengths == median).sum() >= _MIN_EQUAL_LENGTH_FRACTION * len(
            lengths
        ):
            vector_lengths[name] = median
    return vector_lengths


def expand_vector(cells: pl.Series, length: int) -> tuple[dict[str, pl.Series], pl.Series]:
    """Return one column per element, and the indices of the nonempty lists of a different length."""
    lists = _to_lists(cells.alias("list"))
    lengths = lists.list.len()
    valid_lists = lists.to_frame().select(pl.when(lengths == length).then(pl.col("list"))).to_series()
    elements = valid_lists.list.to_array(length).arr.to_struct().struct.unnest().get_columns()
    columns = {f"{cells.name}[{index}]": element for index, element in enumerate(elements)}
    return columns, ((lengths != length) & (lengths > 0)).arg_true()


def _to_lists(cells: pl.Series) -> pl.Series:
    if cells.dtype == pl.String:
        return cells.str.extract_all(r"[^\[\],\s]+").cast(pl.List(pl.Float64), strict=False)
    return cells.arr.to_list() if cells.dtype == pl.Array else cells
