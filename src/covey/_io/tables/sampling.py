"""The first pass over a source: caches all rows if they fit in memory, and otherwise a uniform sample."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from covey._io.tables.options import DecimalMark
from covey._io.tables.source import Chunk, Source, estimate_bytes, select_columns
from covey._io.tables.totals import TotalDetector, iter_chunks_without
from covey._io.tables.values.null_tokens import is_blank
from covey._utils import progress
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.exceptions import InputError

# A larger table is streamed, and a sample of about a quarter of this size stays in memory.
MAX_CACHED_BYTES = 256 << 20
_MAX_SAMPLE_ROWS = 1_000_000
# The reservoir is pruned at this multiple of the sample size: more memory for fewer copies.
_MAX_RESERVOIR_GROWTH = 1.5


class TableSample(NamedTuple):
    """Sorted row indices, and those rows."""

    rows: IntArray
    frame: pl.DataFrame


class ScanResult(NamedTuple):
    """`chunks` is None if the table is streamed. Otherwise `sample` contains every row."""

    n_rows: int
    chunks: list[Chunk] | None
    sample: TableSample


class _KeyedRows(NamedTuple):
    """Rows with uniform random keys. The rows whose keys are below any threshold are a uniform sample."""

    rows: IntArray
    keys: FloatArray
    frame: pl.DataFrame

    def select_below(self, threshold: float) -> "_KeyedRows":
        indices = np.flatnonzero(self.keys < threshold)
        return _KeyedRows(self.rows[indices], self.keys[indices], self.frame[indices])


def scan_and_sample(source: Source) -> ScanResult:
    """Count and sample the rows. If `source` has totals, it is modified to omit them, and read again."""
    if not source.may_have_totals:
        return _scan_chunks(source)
    detector = TotalDetector(source)
    result = _scan_chunks(source, detector.observe_chunk)
    if result.n_rows < source.min_rows_with_totals:
        return result
    total_rows, notes = detector.find_totals(result.chunks or source.iter_chunks())
    if not len(total_rows):
        return result
    del result  # Frees the cached chunks.
    source.iter_chunks = partial(iter_chunks_without, source.iter_chunks, total_rows)
    source.n_rows = source.n_rows and source.n_rows - len(total_rows)
    source.notes |= notes
    return _scan_chunks(source)


def _scan_chunks(source: Source, observe_chunk: Callable[[Chunk], None] | None = None) -> ScanResult:
    """Read `source` once, with reservoir sampling. The sample omits blank columns that have no name."""
    rng = np.random.default_rng(0)
    chunks: list[Chunk] | None = []
    reservoir: list[_KeyedRows] = []
    blank_names = {name for name, raw_name in source.raw_names.items() if not raw_name.strip()}
    n_rows = 0
    n_bytes = 0.0
    sample_size = 0
    threshold = 1.0
    with progress.report_stage("Reading the table", source.n_rows) as advance:
        for chunk in source.iter_chunks():
            if observe_chunk:
                observe_chunk(chunk)
            height = chunk.values.height
            keyed_rows = _KeyedRows(np.arange(n_rows, n_rows + height), rng.random(height), chunk.values)
            reservoir.append(keyed_rows if chunks is not None else keyed_rows.select_below(threshold))
            blank_names = {name for name in blank_names if is_blank(chunk.values.get_column(name)).all()}
            n_rows += height
            if chunks is not None:
                chunks.append(chunk)
                n_bytes += estimate_bytes(chunk.values)
                if n_bytes > MAX_CACHED_BYTES:
                    chunks = None
                    sample_size = min(n_rows // 4 + 1, _MAX_SAMPLE_ROWS)
            if (
                chunks is None
                and sum(len(item.rows) for item in reservoir) > _MAX_RESERVOIR_GROWTH * sample_size
            ):
                merged = _concatenate_rows(reservoir, source.decimal)
                threshold = float(np.partition(merged.keys, sample_size)[sample_size])
                reservoir = [merged.select_below(threshold)]
            advance(height)
    if not reservoir:
        return ScanResult(0, chunks, TableSample(np.arange(0), pl.DataFrame()))
    rows, _, frame = _concatenate_rows(reservoir, source.decimal)
    frame = select_columns(frame, [name for name in frame.columns if name not in blank_names])
    return ScanResult(n_rows, chunks, TableSample(rows, frame))


def _concatenate_rows(items: Sequence[_KeyedRows], decimal: DecimalMark) -> _KeyedRows:
    """Concatenate rows. If a column is text in any item, its floats are formatted with `decimal`."""
    rows, keys, frames = zip(*items, strict=True)
    try:
        merged = pl.concat(frames, how="vertical_relaxed")
    except pl.exceptions.PolarsError as error:
        raise InputError(f"The files store a column in incompatible types: {error}") from error
    if decimal == ",":
        text_names = [name for name, dtype in merged.schema.items() if dtype == pl.String]
        formatted_frames = (_format_with_decimal_comma(frame, text_names) for frame in frames)
        merged = pl.concat(formatted_frames, how="vertical_relaxed")
    return _KeyedRows(np.concatenate(rows), np.concatenate(keys), merged)


def _format_with_decimal_comma(frame: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    return frame.with_columns(
        column.alias("").cast(pl.String).str.replace(".", ",", literal=True).alias(column.name)
        for column in map(frame.get_column, names)
        if column.dtype.is_float()
    )
