"""Adapts the table reader and the column selection of `_preprocessing` to the plots.

Those modules import Polars, so each is imported on first use: a plot of an array does not need it.
"""

from collections.abc import Sequence
from typing import Any

from covey._algorithms.sampling import select_spaced_indices
from covey._utils.arrays import FloatArray
from covey._utils.exceptions import InputError

Columns = str | int | Sequence[str | int] | None

_MAX_PROFILED_ROWS = 20_000  # Bounds the time to infer the column types of a large table.


def read_frame(X: Any) -> Any:
    """Return a path or a data frame as a Polars frame."""
    from covey._io.tables.reader import open_table

    return open_table(X).read_all()


def to_frame(X: FloatArray, column_names: list[str], like: Any) -> Any:
    """Return `X` as a frame for a user's model: pandas if `like` is a pandas frame, and otherwise Polars."""
    import polars as pl

    frame_type = type(like) if hasattr(like, "iloc") else pl.DataFrame
    return frame_type(dict(zip(column_names, X.T, strict=True)))


def get_fitted_columns(model: Any) -> list[str]:
    """Return the column names that an estimator or a result was fitted to, or [] if it has none."""
    return [*getattr(model, "feature_names_in_", getattr(model, "columns_used", ()))]


def find_column_indices(columns: Columns, column_names: Sequence[str]) -> list[int]:
    """Return the positions of the columns that a user gave by name or by position."""
    from covey._preprocessing.column_selection import resolve_columns

    return [column_names.index(name) for name in resolve_columns(columns, column_names)]


def get_column(table: Any, name: str) -> Any:
    """Return the Polars series that `name` refers to. `table` is None if X was an array."""
    if table is None:
        raise InputError(f"{name!r} is a column name, but X is not a table; pass the values instead.")
    return table.to_series(find_column_indices(name, table.columns)[0])


def list_numeric_columns(table: Any) -> list[str]:
    """Return the names of the numeric and Boolean columns."""
    from covey._preprocessing.encoding import get_dtype_kind

    return [
        name
        for name, dtype in table.schema.items()
        if get_dtype_kind(dtype) == "number" and not dtype.is_temporal()
    ]


def list_feature_columns(table: Any) -> list[str]:
    """Return the columns that `find_components` would use, which excludes identifiers and codes."""
    from covey._preprocessing.fit import fit_preprocessor

    sample = table[select_spaced_indices(table.height, _MAX_PROFILED_ROWS)]
    try:
        return fit_preprocessor(sample, purpose="reduce").used_columns
    except InputError:  # No column qualifies, as in a table of very few rows.
        return []
