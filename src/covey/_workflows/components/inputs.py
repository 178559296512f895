"""The two types of input, with what every reduction method needs to describe, plot and write their rows."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import polars as pl

from covey._algorithms.sampling import sample_indices
from covey._inspection.component_scores import build_plotted_rows
from covey._inspection.row_labels import read_row_labels
from covey._io.files import PathLike, check_not_input
from covey._io.images.stacks import ImageStack
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike, open_table
from covey._io.tables.table import Batch, Table
from covey._io.tables.vectors import collapse_vector_columns, get_vector_name
from covey._io.tables.writer import write_rows
from covey._preprocessing.column_selection import get_ignored_columns
from covey._preprocessing.fit import Scale
from covey._preprocessing.preprocessor import TablePreprocessor
from covey._reporting.charts import MAX_POINTS
from covey._results.components import ImageDetails, PlottedRows, TableDetails
from covey._utils.arrays import FloatArray
from covey._utils.formatting import pluralize
from covey._workflows.components.options import resolve_single_column

ComputeColumns = Callable[[Batch], Mapping[str, FloatArray]]


class TableInput:
    """A table, its fitted preprocessor, and the columns that color and name its rows."""

    noun = "row"

    def __init__(
        self,
        table: Table,
        preprocessor: TablePreprocessor,
        *,
        scale: Scale,
        color: str | None,
        label: str | None,
    ) -> None:
        self.name = table.name
        self.paths = table.input_paths
        self.n_rows = table.n_rows
        self.table = table
        self.preprocessor = preprocessor
        self.scale = scale
        self._color_column = resolve_single_column("color", color, table.columns)
        self._row_labels = read_row_labels(table, table.sample(MAX_POINTS), label)
        self._writer_notes: list[str] = []

    @cached_property
    def names(self) -> list[Any] | None:
        """The values of `label`, or else of a pandas index or a detected column of names."""
        index = self.table.get_index(slice(None))
        if self._row_labels is not None and self._row_labels.name in self.table.stored_types:
            column = self._row_labels.name
        elif index is not None:
            return index.to_list()
        elif self.preprocessor.name_column is not None:
            column = self.preprocessor.name_column
        else:
            return None
        return [
            name
            for batch in self.table.iter_batches()
            for name in batch.chunk.get_raw_cells().get_column(column)
        ]

    @cached_property
    def plotted_rows(self) -> PlottedRows:
        sample = self.table.sample(MAX_POINTS)
        color_values = None
        if self._color_column is not None:
            color_values = self.preprocessor.mask_missing(sample.frame.get_column(self._color_column))
            color_values = self.table.schema.restore_labels(color_values)
        return build_plotted_rows(sample.rows, self._row_labels, color_values)

    def open_new_rows(self, data: TableLike, options: ReadOptions) -> Table:
        """Open `data` with the schema of the used columns."""
        return open_table(data, options, schema=self.table.schema.select(self.preprocessor.used_columns))

    def get_notes(self, n_scored_rows: int) -> list[str]:
        notes = self.table.get_notes(get_ignored_columns(self.preprocessor.skipped_columns))
        notes += self.preprocessor.notes
        if n_unscored := self.n_rows - n_scored_rows:
            notes.append(
                f"No scores for {pluralize(n_unscored, 'row')} with over half of the values missing."
            )
        return notes + self._writer_notes

    def build_details(self) -> TableDetails:
        return TableDetails(
            is_standardized=self.scale != "none",
            column_transforms=collapse_vector_columns(self.preprocessor.describe_transforms()),
            skipped_columns=collapse_vector_columns(self.preprocessor.skipped_columns),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns_used": self.preprocessor.used_columns,
            "columns_skipped": dict(self.preprocessor.skipped_columns),
        }

    def write_scores(self, path: PathLike, compute_columns: ComputeColumns) -> None:
        """Write the scores in place of the used columns, except those that color or name the rows."""
        used_columns = self.preprocessor.used_columns
        label_column = None if self._row_labels is None else self._row_labels.name
        replaced = {*used_columns, *map(get_vector_name, used_columns)} - {self._color_column, label_column}
        kept = [name for name in self.table.stored_types if name not in replaced]
        self._writer_notes = write_rows(self.table, path, compute_columns, keep=kept).notes


class ImageInput:
    """A stack of images, and the metadata columns that color and name them."""

    noun = "image"

    def __init__(self, stack: ImageStack, *, color: str | None, label: str | None) -> None:
        self.name = stack.name
        self.paths = stack.paths
        self.n_rows = len(stack.pixels)
        self.stack = stack
        self._color_column = resolve_single_column("color", color, stack.metadata.columns)
        self._label_column = resolve_single_column("label", label, stack.metadata.columns)

    @property
    def names(self) -> list[Any]:
        """The values of `label`, or else the file names."""
        metadata = self.stack.metadata
        return metadata.get_column(self._label_column or metadata.columns[0]).to_list()

    @cached_property
    def plotted_rows(self) -> PlottedRows:
        indices = sample_indices(self.n_rows, MAX_POINTS)

        def read_column(name: str | None) -> pl.Series | None:
            return None if name is None else self.stack.metadata.get_column(name)[indices]

        return build_plotted_rows(indices, read_column(self._label_column), read_column(self._color_column))

    def get_notes(self, n_scored_rows: int) -> list[str]:
        return list(self.stack.notes)

    def build_details(self) -> ImageDetails:
        return ImageDetails(*self.stack.size, is_color=self.stack.is_color)

    def to_dict(self) -> dict[str, Any]:
        width, height = self.stack.size
        return {"width": width, "height": height, "skipped": dict(self.stack.skipped)}

    def write_scores(self, path: PathLike, compute_columns: ComputeColumns) -> None:
        check_not_input(self.paths, [path])
        write_rows(open_table(self.stack.metadata), path, compute_columns)
