"""The interface between the format readers and `Table`: a repeatable stream of row chunks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import polars as pl

from covey._io.tables.options import DecimalMark
from covey._io.tables.values.decimal_marks import DecimalPrior

# The keys of `Source.notes` that report dropped or incomplete rows. `read_table` warns about these.
DATA_LOSS_SUBJECTS = ("above", "below", "totals", "short_lines", "skipped_lines")
_STRING_VIEW_BYTES = 16


class Chunk(NamedTuple):
    """Consecutive rows of a source. Plain numbers in `values` may be parsed already."""

    values: pl.DataFrame
    read_raw_cells: Callable[[], pl.DataFrame] | None = None

    def get_raw_cells(self) -> pl.DataFrame:
        """Return the cells as the input stores them."""
        return self.read_raw_cells() if self.read_raw_cells else self.values


@dataclass
class Source:
    """Rows that can be read any number of times, always with the same columns."""

    iter_chunks: Callable[[], Iterator[Chunk]]
    # Column name -> header cell, for formats whose header is normalized.
    raw_names: dict[str, str] = field(default_factory=dict)
    # The decimal mark with which the float columns of the chunks were parsed.
    decimal: DecimalMark = "."
    decimal_prior: DecimalPrior = DecimalPrior.POINT
    # Keyed by subject, so that a second pass does not duplicate them.
    notes: dict[str, str] = field(default_factory=dict)
    n_rows: int | None = None
    index: Any = None  # A pandas index of row names.
    # Text files and sheets may be reports. The other formats store only records.
    may_have_totals: bool = False
    min_rows_with_totals: int = 0


def select_columns(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """Select columns by literal name. `DataFrame.select` would read a name such as * as a pattern."""
    return frame if frame.columns == names else pl.DataFrame({name: frame.get_column(name) for name in names})


def estimate_bytes(frame: pl.DataFrame) -> float:
    """Return the memory size of `frame`, including the string views that `estimated_size` omits."""
    return frame.estimated_size() + _STRING_VIEW_BYTES * frame.height * frame.dtypes.count(pl.String())
