"""Tables whose batches are processed by Dask workers: Dask frames and arrays, and Parquet files."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import dask
import dask.array as da
import numpy as np
import polars as pl

from covey._algorithms.sampling import sample_indices
from covey._backend.dask_matrix import as_dask_matrix
from covey._backend.thread_pool import limit_threads
from covey._io.tables.converter import RowConverter
from covey._io.tables.formats import frames
from covey._io.tables.formats.directories import align_chunk, get_partition_keys
from covey._io.tables.options import ReadOptions
from covey._io.tables.sampling import TableSample
from covey._io.tables.source import Chunk, Source
from covey._io.tables.table import Table
from covey._io.tables.values.schema import TableSchema
from covey._utils import progress
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError

R = TypeVar("R")

# These bound the network transfer and the client's memory.
_MAX_SAMPLE_ROWS = 200_000
_MAX_SAMPLE_CELLS = 20_000_000
_MAX_TASK_CELLS = 16_000_000  # Trades a worker's memory against the scheduler's overhead per task.


class _Partition(NamedTuple):
    """A delayed pandas frame or NumPy array that contains rows start:stop."""

    delayed: Any
    start: int
    stop: int


class DistributedParquetTable(Table):
    """Parquet files that this process samples and rewrites, and that workers read for `map_batches`.

    Both use the local reader, so the sample, the types and the written rows equal those of a local run.
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        name: str,
        paths: Sequence[Path],
        schema: TableSchema | None,
        root: Path,
    ) -> None:
        super().__init__(source, options, name, paths, schema)
        self._partition_keys = [get_partition_keys(path, root) for path in paths]

    def map_batches(self, function: Callable[[pl.DataFrame], R], title: str) -> Iterator[tuple[slice, R]]:
        job = dask.delayed((self._converter, function), traverse=False)
        task_rows = max(_MAX_TASK_CELLS // len(self.columns), 1)
        row_slices = []
        tasks = []
        file_start = 0
        for path, partition_keys in zip(self.paths, self._partition_keys, strict=True):
            n_rows = frames.scan_parquet(path).select(pl.len()).collect().item()
            for offset in range(0, n_rows, task_rows):
                length = min(task_rows, n_rows - offset)
                block = dask.delayed(_read_parquet_rows)(path, offset, length, partition_keys)
                row_slices.append(slice(file_start + offset, file_start + offset + length))
                tasks.append(dask.delayed(_process_partition)(block, file_start + offset, job))
            file_start += n_rows
        with progress.report_stage(title):
            return zip(row_slices, dask.compute(*tasks), strict=True)


def _read_parquet_rows(path: Path, offset: int, length: int, partition_keys: dict[str, str]) -> pl.DataFrame:
    frame = frames.scan_parquet(path).slice(offset, length).collect()
    return align_chunk(
        Chunk(frame), list(dict.fromkeys([*frame.columns, *partition_keys])), partition_keys
    ).values


class DaskTable(Table):
    """A Dask frame or array. Its rows stay in their partitions, and only a sample reaches the client."""

    is_streamed = True

    def __init__(self, data: Any, options: ReadOptions, schema: TableSchema | None = None) -> None:
        if isinstance(data, da.Array):
            data = as_dask_matrix(data[:, None] if data.ndim == 1 else data)
            blocks = data.to_delayed()[:, 0]
            lengths = data.chunks[0]
        else:
            data = data.to_frame() if data.ndim == 1 else data
            blocks = data.to_delayed()
            lengths = data.map_partitions(len).compute().tolist()
        offsets = np.cumsum([0, *lengths]).tolist()
        self._partitions = [
            _Partition(block, start, stop)
            for block, (start, stop) in zip(blocks, pairwise(offsets), strict=False)
            if stop > start
        ]
        if not self._partitions:
            raise InputError("The table has no rows of data.")
        rows = sample_indices(offsets[-1], min(_MAX_SAMPLE_ROWS, _MAX_SAMPLE_CELLS // data.shape[1]))
        # Infer the schema from the sample, then point the table at all partitions.
        super().__init__(frames.open_polars(self._fetch_rows(rows)), options, schema=schema)
        self.n_rows = offsets[-1]
        self._sample = TableSample(rows[self._sample.rows], self._sample.frame)
        self._cached_chunks = None
        self._source = Source(self._iter_chunks)

    def map_batches(self, function: Callable[[pl.DataFrame], R], title: str) -> Iterator[tuple[slice, R]]:
        with progress.report_stage(title):
            results = dask.compute(*self._build_tasks(function))
        return zip((slice(start, stop) for _, start, stop in self._partitions), results, strict=True)

    def map_to_array(self, function: Callable[[pl.DataFrame], IntArray], dtype: type) -> Any:
        """Return a lazy Dask array of the value that `function` computes for each row."""
        pairs = zip(self._build_tasks(function), self._partitions, strict=True)
        return da.concatenate(
            [da.from_delayed(task, (stop - start,), dtype) for task, (_, start, stop) in pairs]
        )

    def _build_tasks(self, function: Callable[[pl.DataFrame], Any]) -> list[Any]:
        """Return one delayed call of `function` per partition. The tasks share one copy of its state."""
        job = dask.delayed((self._converter, function), traverse=False)
        return [dask.delayed(_process_partition)(block, start, job) for block, start, _ in self._partitions]

    def _fetch_rows(self, rows: IntArray) -> pl.DataFrame:
        """Fetch the stored rows at the sorted indices `rows`."""
        tasks = []
        for block, start, stop in self._partitions:
            first, last = np.searchsorted(rows, [start, stop])
            tasks.append(dask.delayed(_to_polars)(block, rows[first:last] - start))
        return pl.concat(dask.compute(*tasks), how="vertical_relaxed")

    def _iter_chunks(self) -> Iterator[Chunk]:
        for partition in self._partitions:
            yield Chunk(dask.delayed(_to_polars)(partition.delayed).compute())


def _to_polars(block: Any, rows: IntArray | slice = slice(None)) -> pl.DataFrame:
    if isinstance(block, pl.DataFrame):
        return block
    convert = frames.from_array if isinstance(block, np.ndarray) else frames.from_pandas
    return convert(block, rows)


def _process_partition(block: Any, start: int, job: tuple[RowConverter, Callable[[pl.DataFrame], R]]) -> R:
    converter, function = job
    with limit_threads(1):  # Dask already runs one task per core.
        return function(converter.convert_rows(_to_polars(block), range(start, start + len(block)), {}))
