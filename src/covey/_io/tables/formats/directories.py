"""Reader for a directory of table files, with optional Hive-style partitions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from covey._io.tables.source import Chunk, Source, select_columns
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, pluralize, quote_text

_SUFFIXES = (
    "csv|tsv|txt|dat|parquet|pq|feather|arrow|jsonl?|ndjson|np[yz]|xls[xmb]?|ods"
    "|arff|z?sav|por|dta|sas7bdat|xpt"
)
_TABLE_FILE_PATTERN = re.compile(rf"(?i)(?![._~]|readme|licen[cs]e).*\.({_SUFFIXES})(\.gz)?$")


def iter_table_files(directory: Path) -> Iterator[Path]:
    """Yield the nonempty table files in natural order, descending into partitions such as year=2024."""
    for path in sorted(directory.iterdir(), key=_get_natural_sort_key):
        if path.is_dir():
            if "=" in path.name:
                yield from iter_table_files(path)
        elif _TABLE_FILE_PATTERN.match(path.name) and path.stat().st_size:
            yield path


def get_partition_keys(file: Path, directory: Path) -> dict[str, str]:
    """Return {"year": "2024"} for the file year=2024/part.csv in `directory`."""
    return dict(level.split("=", 1) for level in file.relative_to(directory).parts[:-1])


def _get_natural_sort_key(path: Path) -> str:
    """Zero-pad numbers, so that part-2 sorts before part-10."""
    return re.sub("[0-9]+", lambda number: number[0].zfill(20), path.name)


def concatenate_sources(directory: Path, files: Sequence[Path], sources: Sequence[Source]) -> Source:
    """Concatenate files that have the same columns, in any order. Partition keys become columns."""
    if not files:
        raise InputError(f"{directory} contains no CSV, Parquet or other table files.")
    file_names = format_list([quote_text(path.name) for path in files], 3)
    notes = {"files": f"Read {pluralize(len(files), 'file')}: {file_names}."}

    def iter_chunks() -> Iterator[Chunk]:
        expected_names: list[str] = []
        for path, source in zip(files, sources, strict=True):
            partition = get_partition_keys(path, directory)
            for chunk in source.iter_chunks():
                names = list(dict.fromkeys([*chunk.values.columns, *partition]))
                expected_names = expected_names or names
                if mismatched_names := sorted(set(names) ^ set(expected_names)):
                    difference = format_list(list(map(quote_text, mismatched_names)))
                    raise InputError(f"{path} and {files[0].name} differ in their columns: {difference}.")
                yield align_chunk(chunk, expected_names, partition)
        notes.update(_merge_notes(files, sources))

    row_counts = [source.n_rows for source in sources if source.n_rows is not None]
    n_rows = sum(row_counts) if len(row_counts) == len(files) else None
    decimal = "," if any(source.decimal == "," for source in sources) else sources[0].decimal
    return replace(sources[0], iter_chunks=iter_chunks, decimal=decimal, notes=notes, n_rows=n_rows)


def _merge_notes(files: Sequence[Path], sources: Sequence[Source]) -> dict[str, str]:
    """Return the first file's note on each subject, with a count of the other files that have one."""
    notes = {}
    for subject in dict.fromkeys(subject for source in sources for subject in source.notes):
        first, *others = [index for index, source in enumerate(sources) if subject in source.notes]
        notes[subject] = f"In {quote_text(files[first].name)}: {sources[first].notes[subject]}"
        if others:
            notes[subject] += f" Likewise in {pluralize(len(others), 'other file')}."
    return notes


def align_chunk(chunk: Chunk, names: Sequence[str], partition: Mapping[str, str]) -> Chunk:
    """Add the `partition` keys as constant columns, and order the columns as in `names`."""

    def align_columns(frame: pl.DataFrame) -> pl.DataFrame:
        constants = {name: pl.lit(value) for name, value in partition.items() if name not in frame}
        return select_columns(frame.with_columns(**constants), names)

    return Chunk(align_columns(chunk.values), lambda: align_columns(chunk.get_raw_cells()))
