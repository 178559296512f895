"""The feature search on a table: read the target, split the rows, preprocess, search, and predict."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from covey._algorithms.sampling import sample_indices
from covey._algorithms.symbolic_regression.feature_model import describe_imputation
from covey._algorithms.symbolic_regression.feature_selection import FORMULA_LIMIT, fit_feature_model
from covey._algorithms.symbolic_regression.linear_model import N_FOLDS, assign_folds
from covey._backend.thread_pool import limit_threads
from covey._inspection.feature_diagnostics import predict_baselines
from covey._io.tables.options import ReadOptions
from covey._io.tables.reader import TableLike, open_table
from covey._preprocessing.column_selection import ColumnNames, resolve_columns
from covey._preprocessing.encoding import as_numbers
from covey._preprocessing.fit import fit_preprocessor
from covey._utils.arrays import Array, BoolArray
from covey._utils.exceptions import InputError
from covey._utils.formatting import quote_text
from covey._utils.parameters import check_number
from covey._workflows.features.result import FeatureResult, HoldoutSet
from covey._workflows.features.target import get_target_column, read_target_values
from covey._workflows.features.target_encoding import Task, encode_target

# A larger table is sampled down to these limits, which bound the memory.
_MAX_ROWS = 1_000_000
_MAX_CELLS = 20_000_000
# The preprocessor is fitted to at most this many training rows, which bounds its time.
_MAX_PREPROCESSOR_ROWS = 50_000


def find_features(
    data: TableLike,
    target: Any,
    *,
    columns: ColumnNames = None,
    ignore: ColumnNames = None,
    threshold: float | None = None,
    task: Task = "auto",
    ordered: bool = False,
    max_formulas: int = 8,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    **read_options: Any,
) -> FeatureResult:
    """Find the transforms of a table's columns that make a linear or logistic model fit a target.

    Four fifths of the rows are for training, and the rest only score the result. The search uses at most
    30,000 rows and 32 columns, so its time is bounded: from milliseconds to a few seconds for each class.

    Parameters
    ----------
    data : path, array, or pandas or polars frame
    target : str, int or array of shape (n_rows,)
        A column's name or index, or the values themselves. Rows without a target are left out.
    columns, ignore : str or list of str, optional
        The only columns to build features from, and columns never to use.
    threshold : float, optional
        Predict whether the target is at least this, instead of its value.
    task : {"auto", "regression", "classification"}, default "auto"
        With "auto", text, two values, and up to 10 distinct integers are classes.
    ordered : bool, default False
        Hold out the last rows, as suits a time series, instead of random ones.
    max_formulas : int, default 8
        The maximum number of formulas, from 1 to 20. Raw columns in the model do not count toward it.
    random_state : int or None, default 0
        Seeds the split and the search. The result does not depend on `n_jobs`.
    n_jobs : int, optional
        The number of threads; by default, every core.
    **read_options
        How to read a file; see `read_table`.

    Returns
    -------
    FeatureResult

    Examples
    --------
    >>> import covey, numpy as np, polars as pl
    >>> x = np.arange(150) / 5
    >>> covey.find_features(pl.DataFrame({"x": x, "y": 3 * np.cos(2 * x) + 1}), "y").equation
    'y = 3*cos(2*x) + 1'
    """
    check_number("max_formulas", max_formulas, 1, FORMULA_LIMIT, integer=True)
    if random_state is not None:
        check_number("random_state", random_state, 0, integer=True)
    rng = np.random.default_rng(random_state)
    table = open_table(data, ReadOptions.from_keywords(find_features, read_options))
    rows, frame = table.sample(min(_MAX_ROWS, _MAX_CELLS // len(table.columns)), int(rng.integers(2**32)))

    series, labeled = get_target_column(target, table, frame, rows)
    needs_numbers = task == "regression" or threshold is not None
    values, has_target, target_notes = read_target_values(
        series if needs_numbers else labeled, table, threshold
    )
    target_name = series.name if threshold is None else f"{series.name} >= {threshold:.15g}"
    y, labels = encode_target(values, task, f"The target {quote_text(target_name)}")

    included = resolve_columns(columns, table.columns)
    frame = _drop_target(frame, series, included).filter(has_target)
    ignored = resolve_columns(ignore, table.columns)
    is_test = _select_test_rows(y, ordered, rng)
    y_train = y[~is_test]
    if np.ptp(y_train) == 0:
        raise InputError(
            f"The target {quote_text(target_name)} varies only in the rows held out, "
            "so there is nothing to fit."
        )

    training_frame = frame.filter(~is_test)
    preprocessor = fit_preprocessor(
        training_frame[sample_indices(training_frame.height, _MAX_PREPROCESSOR_ROWS, rng)],
        [name for name in included if name in frame],
        [name for name in ignored if name in frame],
        "none",
        "none",
        "features",
        table.missing_tokens,
    )
    X = preprocessor.transform(frame, "raw")
    X_train, X_test = X[~is_test], X[is_test]
    with limit_threads(n_jobs):
        model = fit_feature_model(X_train, y_train, max_formulas, rng)

    test_features, n_imputed = model.feature_map.transform(X_test)
    predictions = predict_baselines(X_train, y_train, X_test)
    predictions["features"] = model.linear.predict(test_features)

    notes = table.get_notes(ignored)
    if len(rows) < table.n_rows:
        notes.append(f"Used a random {len(rows):,} of the {table.n_rows:,} rows.")
    notes += target_notes
    feature_names = model.feature_map.get_feature_names(preprocessor.get_feature_names("raw"))
    if note := describe_imputation(n_imputed, feature_names, rows_suffix=" held out"):
        notes.append(note)
    notes += preprocessor.notes
    # Listing the target as skipped lets new rows include it or not.
    target_columns = {name: "the target" for name in table.columns if name not in frame}
    return FeatureResult(
        source=table.name,
        target=target_name,
        classes=labels,
        n_rows=table.n_rows,
        n_without_target=int((~has_target).sum()),
        n_train=len(y_train),
        ordered=ordered,
        columns_skipped=dict(preprocessor.skipped_columns),
        _fit_notes=notes,
        _table=table,
        _preprocessor=replace(
            preprocessor, skipped_columns={**target_columns, **preprocessor.skipped_columns}
        ),
        _model=model,
        _holdout=HoldoutSet(rows[has_target][is_test], X_test, y[is_test], predictions),
    )


def _select_test_rows(y: Array, ordered: bool, rng: np.random.Generator) -> BoolArray:
    """Return a mask of the last fifth of the rows, or of a stratified random fifth."""
    if ordered:
        return np.arange(len(y)) >= len(y) * (N_FOLDS - 1) // N_FOLDS
    return assign_folds(y, rng) == 0


def _drop_target(frame: pl.DataFrame, target: pl.Series, included: list[str]) -> pl.DataFrame:
    """Drop every column that equals the target, whatever its name. One of `included`, if any, must remain."""
    predictors = [column for column in frame.get_columns() if not _has_equal_values(column, target)]
    if not any(column.name in included or not included for column in predictors):
        raise InputError(
            f"There is no column but the target, {quote_text(target.name)}, to build features from."
        )
    return pl.DataFrame(predictors)


def _has_equal_values(a: pl.Series, b: pl.Series) -> bool:
    if a.dtype.is_numeric() and b.dtype.is_numeric():
        return np.array_equal(as_numbers(a), as_numbers(b), equal_nan=True)
    return a.equals(b, check_dtypes=True)
