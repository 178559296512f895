"""Excel's limits on a written sheet. `covey --help` loads this module, so it imports no NumPy."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from covey._utils.exceptions import InputError

MAX_ROWS = (1 << 20) - 1  # Below the header.
MAX_COLUMNS = 1 << 14
MAX_CELL_CHARACTERS = (1 << 15) - 1

_is_workbook_expected = ContextVar("is_workbook_expected", default=False)


def check_sheet_limit(count: int, limit: int, unit: str) -> None:
    if count > limit:
        raise InputError(
            f"An Excel sheet holds {limit:,} {unit}, not {count:,}; write CSV or Parquet instead."
        )


@contextmanager
def expect_output_format(output_format: str | None) -> Iterator[None]:
    """Declare the output format of the tables opened in this block, for `check_output_rows`."""
    token = _is_workbook_expected.set(output_format == "xlsx")
    try:
        yield
    finally:
        _is_workbook_expected.reset(token)


def check_output_rows(n_rows: int) -> None:
    """Raise InputError if the expected output cannot hold `n_rows`, so that no work precedes the refusal."""
    if _is_workbook_expected.get():
        check_sheet_limit(n_rows, MAX_ROWS, "data rows")
