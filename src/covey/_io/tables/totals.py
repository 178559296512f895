"""Removal of total and subtotal rows from a source of any size.

The first pass only screens the chunks. The full search, which holds the numeric columns of all rows, runs if
the first rows contain totals, or if a row is far larger than those and equals the sum of the rows before it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import numpy as np
import polars as pl

from covey._io.tables.options import DecimalMark
from covey._io.tables.source import Chunk, Source
from covey._io.tables.total_search import EDGE_ROWS, find_total_rows
from covey._io.tables.values.columns import stack_columns
from covey._io.tables.values.numbers import parse_numbers
from covey._utils.arrays import BoolArray, FloatArray, IntArray
from covey._utils.formatting import pluralize, quote_text

# These trade the cost of screening against the evidence that it sees.
_PROBE_ROWS = 2000
_TYPE_PROBE_ROWS = 50
_MAX_COLUMNS = 12
_MAX_SCREENED_COLUMNS = 4
# A sum of more than _PROBE_ROWS values is typically at least 45 times their magnitude, even with mixed signs.
_MIN_MAGNITUDE_RATIO = 10
_SCREEN_TOLERANCE = 1e-3  # Relative. It only needs to be rare, since the search decides.
# A label only lowers the evidence that a total needs, so the list need not be complete.
_LABELS = "totals?|totale|totaal|sum|summe|gesamt|insgesamt|average|mean|合計|合计|итого"
_LABEL_PATTERN = rf"(?i)^\s*(grand )?({_LABELS})\s*:?\s*$"


class TotalDetector:
    """Observes the chunks of one pass over a source, and then finds its totals."""

    def __init__(self, source: Source) -> None:
        self._decimal = source.decimal
        self._names: list[str] = []
        self._n_rows = 0
        self._head: FloatArray = np.empty((0, 0))
        self._screened_names: list[str] = []
        self._thresholds = np.empty(0)
        self._sums = np.empty(0)
        self._has_candidate = False

    def observe_chunk(self, chunk: Chunk) -> None:
        frame = chunk.values
        if not frame.height:
            return
        if not self._n_rows:
            self._inspect_head(frame.head(_PROBE_ROWS))
        self._n_rows += frame.height
        if self._names and not self._has_candidate:
            self._screen_rows(frame)

    def _inspect_head(self, head: pl.DataFrame) -> None:
        self._names = _select_evenly(_list_numeric_columns(head, self._decimal), _MAX_COLUMNS)
        if not self._names:
            return
        self._head = _to_matrix(head, self._names, self._decimal)
        # Formatted numbers are slow to parse, so they are screened only if plain ones are scarce.
        plain_names = [name for name in self._names if head.schema[name].is_numeric()]
        screened_names = plain_names if len(plain_names) >= _MAX_SCREENED_COLUMNS else self._names
        self._screened_names = _select_evenly(screened_names, _MAX_SCREENED_COLUMNS)
        magnitudes = np.nan_to_num(np.abs(self._head[:, list(map(self._names.index, self._screened_names))]))
        self._thresholds = _MIN_MAGNITUDE_RATIO * magnitudes[EDGE_ROWS:].sum(axis=0) / len(magnitudes)
        self._sums = np.zeros(len(self._screened_names))
        # A total above its group exceeds the sum of the rest of the head.
        exceeds_head = magnitudes[:EDGE_ROWS].max(axis=0) > magnitudes[EDGE_ROWS:].sum(axis=0)
        self._has_candidate = bool(exceeds_head.any())

    def _screen_rows(self, frame: pl.DataFrame) -> None:
        """Set `_has_candidate` if a large value equals the sum of all values above it in its column."""
        for index, name in enumerate(self._screened_names):
            column = _to_numbers(frame.get_column(name), self._decimal)
            extremes = np.array([column.min(), column.max()], float)
            if (np.abs(extremes) > self._thresholds[index]).any():
                values = np.nan_to_num(column.to_numpy(), posinf=0, neginf=0)
                rows = np.flatnonzero(np.abs(values) > self._thresholds[index])
                preceding_sums = self._sums[index] + values.cumsum()[rows] - values[rows]
                self._has_candidate |= np.isclose(values[rows], preceding_sums, _SCREEN_TOLERANCE, 0).any()
            self._sums[index] += column.sum()

    def find_totals(self, chunks: Iterable[Chunk]) -> tuple[IntArray, dict[str, str]]:
        """Return the indices of the totals, and a note. `chunks` is consumed only if there may be any."""
        if not self._names or not (self._n_rows == len(self._head) or self._is_promising()):
            return np.arange(0), {}
        matrices = []
        labels = []
        for chunk in chunks:
            matrices.append(_to_matrix(chunk.values, self._names, self._decimal))
            labels.append(_get_labels(chunk.values))
        row_labels = pl.concat(labels)
        rows = find_total_rows(np.vstack(matrices), _mark_total_labels(row_labels))
        if not len(rows):
            return rows, {}
        label = row_labels[int(rows[0])]
        first = f"data row {rows[0] + 1:,}" + (f", {quote_text(label)}" if label else "")
        return rows, {"totals": f"Left out {pluralize(len(rows), 'row')} of totals (the first is {first})."}

    def _is_promising(self) -> bool:
        if self._has_candidate:
            return True
        return len(find_total_rows(self._head, np.zeros(len(self._head), bool))) > 0


def _list_numeric_columns(head: pl.DataFrame, decimal: DecimalMark) -> list[str]:
    """Return the columns that store numbers, or text of which most parses as numbers."""
    text_columns = [
        column.head(_TYPE_PROBE_ROWS) for column in head.get_columns() if column.dtype == pl.String
    ]
    parsed_names = set()
    if text_columns:
        cells = stack_columns(text_columns).str.strip_chars()
        is_number = parse_numbers(cells, decimal).is_not_null().to_numpy().reshape(len(text_columns), -1)
        parsed_names = {text_columns[index].name for index in np.flatnonzero(is_number.mean(axis=1) > 0.5)}
    return [name for name, dtype in head.schema.items() if dtype.is_numeric() or name in parsed_names]


def _select_evenly(names: list[str], max_count: int) -> list[str]:
    """Return at most `max_count` evenly spaced names. They include the last, since amounts follow keys."""
    indices = np.linspace(0, len(names) - 1, min(max_count, len(names))).round().astype(int)
    return [names[index] for index in indices]


def _to_numbers(column: pl.Series, decimal: DecimalMark) -> pl.Series:
    column = column.alias("")
    if column.dtype == pl.String:
        return parse_numbers(column.str.strip_chars(), decimal).fill_nan(None)
    numbers = column.cast(pl.Float64, strict=False)
    return numbers.fill_nan(None) if math.isnan(numbers.sum()) else numbers


def _to_matrix(frame: pl.DataFrame, names: Sequence[str], decimal: DecimalMark) -> FloatArray:
    """Return the columns `names` as floats, with NaN for any cell that is not a finite, summable number."""
    X = np.column_stack([_to_numbers(frame.get_column(name), decimal).to_numpy() for name in names])
    return np.where(np.abs(X) < 1e100, X, np.nan)


def _get_labels(frame: pl.DataFrame) -> pl.Series:
    """Return the first text cell of each row."""
    columns = [column for column in frame.get_columns() if column.dtype == pl.String][:_MAX_COLUMNS]
    labels = pl.repeat(None, frame.height, dtype=pl.String, eager=True).alias("")
    for column in columns:
        labels = labels.fill_null(column.alias(""))
    return labels


def _mark_total_labels(labels: pl.Series) -> BoolArray:
    """Mark the first and last rows whose label is a word for a total, unless it recurs as a category does."""
    has_label = labels.str.contains(_LABEL_PATTERN).fill_null(False) & labels.is_unique()
    is_marked = has_label.to_numpy(writable=True)
    is_marked[1:-EDGE_ROWS] = False
    return is_marked


def iter_chunks_without(iter_chunks: Callable[[], Iterator[Chunk]], rows: IntArray) -> Iterator[Chunk]:
    """Yield the chunks without the rows at the sorted indices `rows`."""
    start = 0
    for chunk in iter_chunks():
        stop = start + chunk.values.height
        first, last = np.searchsorted(rows, [start, stop])
        if first < last:
            is_kept = np.ones(stop - start, bool)
            is_kept[rows[first:last] - start] = False
            chunk = Chunk(chunk.values.filter(is_kept), partial(_filter_raw_cells, chunk, is_kept))
        yield chunk
        start = stop


def _filter_raw_cells(chunk: Chunk, is_kept: BoolArray) -> pl.DataFrame:
    return chunk.get_raw_cells().filter(is_kept)
