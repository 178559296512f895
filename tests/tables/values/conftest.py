import pytest

from tests.tables.samples import format_csv


@pytest.fixture
def open_cells(open_content):
    """A function that opens a file whose first column, x by default, has the given cells."""

    def open_column(cells, name="x", **read_options):
        rows = [[cell, index] for index, cell in enumerate(cells)]
        return open_content(format_csv([[name, "n"], *rows]), header=1, **read_options)

    return open_column
