"""Validation of the arrays and weights that are passed to estimators and metrics."""

import sys
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data

from covey._utils.arrays import Array, FloatArray, is_dask
from covey._utils.exceptions import InputError


def validate_matrix(estimator: Any, X: Any, *, reset: bool = True, min_rows: int = 1) -> Array:
    """Return X as a dense 2-D numeric array. One that already is keeps its dtype and layout, without a copy.

    The estimator's feature count and names are recorded if `reset`, and otherwise checked; functions pass
    None. Values are not scanned, since the first pass of an algorithm detects NaN and infinity at no cost.
    """
    if is_dask(X):
        raise InputError(
            f"{type(estimator).__name__ if estimator else 'This function'} does not support Dask input. "
            "Pass X.compute() if it fits in memory, or else a sample of its rows."
        )
    options = {"ensure_all_finite": False, "ensure_min_samples": min_rows}
    # check_array inspects each column of a pandas frame in Python, which takes 0.1 s for 10,000 columns.
    values = X.to_numpy() if _is_numeric_pandas_frame(X) else X
    if estimator is None:
        array = check_array(values, **options)
    elif values is X:
        array = validate_data(estimator, X, reset=reset, **options)
    else:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        array = check_array(values, estimator=estimator, **options)
    return array if array.dtype.kind in "biuf" else check_array(array, dtype=np.float64, **options)


def _is_numeric_pandas_frame(X: Any) -> bool:
    """Return whether X is a pandas frame whose columns all have NumPy integer or float dtypes."""
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(X, pandas.DataFrame):
        return False
    return all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(X.dtypes.values))


def validate_sample_weight(
    sample_weight: Any, n_rows: int, *, allow_negative: bool = False
) -> FloatArray | None:
    """Return one finite float64 weight per row, or None if `sample_weight` is None."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        sample_weight = np.full(n_rows, sample_weight)
    weight = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (n_rows,):
        raise InputError(f"sample_weight.shape == {weight.shape}, expected {(n_rows,)}: one weight per row.")
    if not allow_negative and weight.min() < 0:
        raise InputError("Negative values in data passed to `sample_weight`; weights must be >= 0.")
    if not weight.any():
        raise InputError("Sample weights must contain at least one non-zero number.")
    return weight
