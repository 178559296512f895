"""Conversion of stored rows to typed rows. It holds no data, so it is cheap to send to Dask workers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from covey._backend.thread_pool import map_tasks
from covey._io.tables.values.column_parser import ColumnParser
from covey._io.tables.values.quantities import check_units
from covey._io.tables.values.schema import ColumnFormat
from covey._io.tables.vectors import expand_vector
from covey._utils.arrays import IntArray


class ParseFailures(NamedTuple):
    """The number of cells in a column that failed to parse, and the first such cell."""

    n_cells: int
    first_row: int
    first_cell: str


@dataclass(frozen=True)
class RowConverter:
    """Parses text columns, expands vector columns, and replaces NaN and `sentinels` by null."""

    stored_types: Mapping[str, pl.DataType]
    vector_lengths: Mapping[str, int]
    parsers: Mapping[str, ColumnParser]
    sentinels: Sequence[float]
    expected_formats: Mapping[str, ColumnFormat]  # From the schema of a training table.

    def convert_rows(
        self, values: pl.DataFrame, rows: IntArray | range, failures: dict[str, ParseFailures]
    ) -> pl.DataFrame:
        """Convert `values`, whose row indices in the table are `rows`. Updates `failures` in place."""
        stored = {name: values.get_column(name) for name in self.stored_types}

        def parse_column(name: str) -> tuple[dict[str, pl.Series], pl.Series]:
            if name in self.vector_lengths:
                return expand_vector(stored[name], self.vector_lengths[name])
            column, failed_indices = self.parsers[name].parse_cells(stored[name].alias(""))
            expected = self.expected_formats.get(name)
            if expected and expected.units and len(failed_indices):
                check_units(name, stored[name].alias("").gather(failed_indices), expected)
            return {name: column}, failed_indices

        parsed_names = [*self.vector_lengths, *self.parsers]
        results = dict(zip(parsed_names, map_tasks(parse_column, parsed_names), strict=True))
        columns: dict[str, pl.Series] = {}
        for name, dtype in self.stored_types.items():
            column = stored[name]
            if name not in results:
                columns[name] = column if column.dtype == dtype else column.alias("").cast(dtype)
                continue
            parsed_columns, failed_indices = results[name]
            columns |= parsed_columns
            if len(failed_indices):
                first_cell = str(column.slice(failed_indices[0], 1).to_list()[0])
                previous = failures.get(name) or ParseFailures(0, int(rows[failed_indices[0]]), first_cell)
                failures[name] = previous._replace(n_cells=previous.n_cells + len(failed_indices))
        return pl.DataFrame({name: self._mask_missing(column) for name, column in columns.items()})

    def _mask_missing(self, column: pl.Series) -> pl.Series:
        dtype = column.dtype
        if dtype.is_float() and math.isnan(column.sum()):
            column = column.alias("").fill_nan(None)
        if self.sentinels and dtype.is_numeric():
            column = column.alias("")
            column = column.set(column.cast(pl.Float64).is_in(self.sentinels).fill_null(False), None)
        return column
