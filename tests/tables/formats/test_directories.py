"""Directories of table files."""

import polars as pl
import pytest

from covey import InputError
from covey._io.tables.reader import open_table


def test_files_are_concatenated_in_natural_order(tmp_path):
    for year, number, frame in [
        (2023, 10, pl.DataFrame({"y": ["b"], "x": [2.5]})),
        (2023, 2, pl.DataFrame({"x": [1], "y": ["a"]})),
        (2024, 1, pl.DataFrame({"x": [3], "y": [None]})),
    ]:
        frame.write_parquet(tmp_path / f"year={year}" / f"part-{number}.parquet", mkdir=True)
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "README.txt").write_text("About these files")
    table = open_table(tmp_path)
    assert table.read_all().rows() == [(1, "a", 2023), (2.5, "b", 2023), (3, None, 2024)]
    assert len(table.paths) == 3


def test_empty_directory_and_mismatched_columns_are_rejected(tmp_path):
    with pytest.raises(InputError, match="contains no"):
        open_table(tmp_path)
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")
    with pytest.raises(InputError, match=r"b\.csv.*'y' and 'z'"):
        open_table(tmp_path)
