"""The values that name rows in a report. Without `label`, rows are identified only by number."""

import numpy as np
import polars as pl

from covey._io.tables.sampling import TableSample
from covey._io.tables.table import Table
from covey._preprocessing.column_selection import resolve_columns
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option


def read_row_labels(table: Table, sample: TableSample, label: str | None) -> pl.Series | None:
    """Return the sampled rows' values in the column `label`, which may name a pandas index."""
    if label is None:
        return None
    index = table.get_index(np.arange(0))
    if index is not None and label not in table.columns and label in (index.name, "index"):
        return table.get_index(sample.rows)
    names = resolve_columns(label, table.columns)
    if len(names) != 1:
        raise InputError(f"{format_option('label', label)} matches {len(names)} columns; name exactly one.")
    return sample.frame.get_column(names[0])
