"""A typed table of any size: its row count, a uniform sample, and batches that share one schema."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from covey._algorithms.sampling import sample_indices
from covey._io.tables.converter import ParseFailures, RowConverter
from covey._io.tables.formats.frames import convert_index
from covey._io.tables.options import ReadOptions
from covey._io.tables.sampling import TableSample, scan_and_sample
from covey._io.tables.source import DATA_LOSS_SUBJECTS, Chunk, Source, select_columns
from covey._io.tables.values.notes import format_column_notes
from covey._io.tables.values.numbers import parse_sentinels
from covey._io.tables.values.schema import TableSchema
from covey._io.tables.values.schema_inference import infer_schema
from covey._io.tables.vectors import detect_vector_lengths, get_vector_name
from covey._utils import progress
from covey._utils.arrays import IntArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize, quote_text

R = TypeVar("R")


class Batch(NamedTuple):
    """Consecutive rows: typed in `frame`, and as stored in `part`."""

    rows: slice
    frame: pl.DataFrame
    chunk: Chunk


class Table:
    """A typed table. The constructor reads the source once; only a streamed table reads it again.

    `stored_types` is the schema of the input. `columns` lists the typed columns, with vectors expanded.
    `schema` records how the columns were read. The constructor's `schema` is that of a training table.
    """

    def __init__(
        self,
        source: Source,
        options: ReadOptions,
        name: str = "table",
        paths: Sequence[Path] = (),
        schema: TableSchema | None = None,
    ) -> None:
        schema = schema or TableSchema()
        if options.missing is None:
            options = replace(options, missing=schema.missing_tokens)
        has_decimal_comma = any(column.decimal == "," for column in schema.columns.values())
        if has_decimal_comma and source.decimal == "." and options.decimal is None:
            # The reader may have parsed 1.234 with a decimal point by default, without evidence.
            source = replace(source, iter_chunks=partial(_iter_raw_chunks, source.iter_chunks))
        self.name = name
        self.missing_tokens = options.missing_tokens
        self.paths = tuple(path.absolute() for path in paths)
        self.input_paths = list(self.paths)  # For `check_not_input`; it also gets an input directory.
        self._source = source
        self.n_rows, self._cached_chunks, (sample_rows, stored) = scan_and_sample(source)
        if self.n_rows == 0:
            raise InputError(f"{paths[0] if paths else 'The table'} has no rows of data.")
        self.stored_types = stored.schema

        vector_lengths = detect_vector_lengths(stored)
        scalars = select_columns(stored, [name for name in stored.columns if name not in vector_lengths])
        expected = schema.match_columns(scalars.columns)
        self.schema, parsers, self._column_notes = infer_schema(
            scalars, options, expected, source.decimal, source.decimal_prior, is_complete=not self.is_streamed
        )
        sentinels = parse_sentinels(self.missing_tokens)
        self._converter = RowConverter(self.stored_types, vector_lengths, parsers, sentinels, expected)
        self._failures: dict[str, ParseFailures] = {}
        # Unless the table is streamed, the sample contains every row.
        self._sample = TableSample(
            sample_rows, self._converter.convert_rows(stored, sample_rows, self._failures)
        )
        self.columns = self._sample.frame.columns

    @property
    def is_streamed(self) -> bool:
        return self._cached_chunks is None

    @property
    def raw_names(self) -> list[str]:
        """The header cells of the stored columns, or the generated names if the input has no header."""
        raw_names = self._source.raw_names if any(self._source.raw_names.values()) else {}
        return [raw_names.get(name, name) for name in self.stored_types]

    @property
    def notes(self) -> list[str]:
        """Notes on how the table was read. For a streamed table, counts are final only after a full pass."""
        return self.get_notes()

    def get_notes(self, ignored_columns: Collection[str] = ()) -> list[str]:
        """Return `notes`, without any name or cell of `ignored_columns`."""
        ignored_names = {*ignored_columns, *filter(None, map(get_vector_name, ignored_columns))}
        notes = [*self._source.notes.values(), *format_column_notes(self._column_notes, ignored_names)]
        notes += [
            self._describe_failures(name, failures)
            for name, failures in self._failures.items()
            if name not in ignored_names
        ]
        return list(dict.fromkeys(notes))

    @property
    def dropped_row_notes(self) -> list[str]:
        """The notes on the rows between records that were left out."""
        notes = self._source.notes
        return [notes[subject] for subject in ("blank_rows", "totals", "skipped_lines") if subject in notes]

    @property
    def data_loss_notes(self) -> list[str]:
        """The notes on input rows that were dropped and cells that failed to parse."""
        notes = [note for subject, note in self._source.notes.items() if subject in DATA_LOSS_SUBJECTS]
        return notes + [self._describe_failures(name, failures) for name, failures in self._failures.items()]

    def _describe_failures(self, name: str, failures: ParseFailures) -> str:
        cells = pluralize(failures.n_cells, "cell")
        if length := self._converter.vector_lengths.get(name):
            expected = f"lists of {length:,} numbers"
            invalid = f"{cells} of another length"
        else:
            kind = self.schema.columns[name].kind
            expected = "ordered words" if kind == "ordinal" else f"{kind}s"
            invalid = f"{cells} of text"
        verb = "counts" if failures.n_cells == 1 else "count"
        return (
            f"{quote_text(name)} holds {expected}, so {invalid} {verb} as missing "
            f"(the first is {quote_text(failures.first_cell)}, in data row {failures.first_row + 1:,})."
        )

    def sample(self, n_rows: int, seed: int = 0) -> TableSample:
        """Return a uniform sample of at most `n_rows` rows, in input order."""
        rows, frame = self._sample
        if n_rows >= len(rows):
            return self._sample
        indices = sample_indices(len(rows), n_rows, seed)
        is_sampled = np.zeros(len(rows), bool)
        is_sampled[indices] = True  # On a frame with several chunks, a filter is faster than a gather.
        return TableSample(rows[indices], frame.filter(is_sampled))

    def read_all(self) -> pl.DataFrame:
        """Return all typed rows in memory, even if the table is streamed."""
        if self.is_streamed:
            return pl.concat(batch.frame for batch in self.iter_batches())
        return self._sample.frame

    def get_index(self, rows: IntArray | slice) -> pl.Series | None:
        """Return the pandas index labels of `rows` as text, or None if the table has no index."""
        return None if self._source.index is None else convert_index(self._source.index[rows])

    def iter_batches(self, title: str = "Reading rows") -> Iterator[Batch]:
        """Yield all rows in order, reporting progress under `title`."""
        start = 0
        failures: dict[str, ParseFailures] = {}
        with progress.report_stage(title, self.n_rows) as advance:
            for chunk in self._cached_chunks or self._source.iter_chunks():
                stop = start + chunk.values.height
                if stop > self.n_rows:
                    raise make_modified_error(self.name)
                if self.is_streamed:
                    frame = self._converter.convert_rows(chunk.values, range(start, stop), failures)
                else:
                    frame = self._sample.frame[start:stop]
                if stop > start:
                    yield Batch(slice(start, stop), frame, chunk)
                advance(stop - start)
                start = stop
        if start != self.n_rows:
            raise make_modified_error(self.name)
        self._failures |= failures

    def map_batches(self, function: Callable[[pl.DataFrame], R], title: str) -> Iterator[tuple[slice, R]]:
        """Yield `(batch.rows, function(batch.frame))` for each batch. `DaskTable` runs it on the workers."""
        return ((batch.rows, function(batch.frame)) for batch in self.iter_batches(title))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle a cached table with its raw cells, so that it outlives its file, and others by source."""
        if self._cached_chunks is None:
            return vars(self)
        chunks = [Chunk(chunk.get_raw_cells()) for chunk in self._cached_chunks]
        pairs = zip(chunks, self.iter_batches(), strict=False)
        if all(chunk.values.equals(batch.frame) for chunk, batch in pairs):
            chunks = [Chunk(self._sample.frame)]  # Raw and typed cells are equal, so store them once.
        source = replace(self._source, iter_chunks=chunks.__iter__)
        return vars(self) | {"_cached_chunks": chunks, "_source": source}


def _iter_raw_chunks(iter_chunks: Callable[[], Iterator[Chunk]]) -> Iterator[Chunk]:
    return (Chunk(chunk.get_raw_cells()) for chunk in iter_chunks())


def make_modified_error(name: str) -> InputError:
    return InputError(f"{name} changed while it was being read; run this again.")
