"""Reference tables. Tests write them in many formats, and expect to read the same frame back."""

import csv
import io
from datetime import date

import polars as pl

N_ROWS = 400  # The height of the preprocessing fixtures.

HEADER = ["name", "amount", "count"]
ROWS = [[f"Zoë {'abcdefghijkl'[i]}", f"{1000.5 * i - 2000:.1f}", str(7 * i % 5)] for i in range(12)]
EXPECTED = pl.DataFrame(ROWS, schema=HEADER, orient="row").cast({"amount": pl.Float64, "count": pl.Int64})

TYPED_FRAME = pl.DataFrame(
    {
        "name": ["Ann", None, "Bo"],
        "x": [1.5e-12, 2.25, None],
        "n": [1, 2, 3],
        "day": [date(2024, 1, 31), date(2024, 2, 1), None],
        "ok": [True, False, True],
    }
)


def format_csv(rows=(HEADER, *ROWS), **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def format_amounts(format_number, **dialect):
    """Return the reference CSV with `format_number` applied to the "amount" column."""
    rows = [[name, format_number(float(amount)), count] for name, amount, count in ROWS]
    return format_csv([HEADER, *rows], **dialect)
