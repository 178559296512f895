"""Validation of estimator input that is processed block by block."""

from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from covey._backend.block_matrix import ArrayMatrix, BlockMatrix
from covey._utils.arrays import is_dask
from covey._utils.exceptions import InputError
from covey._utils.validation import validate_matrix, validate_sample_weight


def validate_block_matrix(
    estimator: Any, X: Any, sample_weight: Any = None, *, reset: bool = True, min_rows: int = 1
) -> BlockMatrix:
    """Like `validate_matrix`, but also accept Dask input, and return a block matrix with its weights."""
    if is_dask(X):
        return _validate_dask_matrix(estimator, X, sample_weight, reset, min_rows)
    array = validate_matrix(estimator, X, reset=reset, min_rows=min_rows)
    return ArrayMatrix(array, validate_sample_weight(sample_weight, len(array)))


def _validate_dask_matrix(
    estimator: Any, X: Any, sample_weight: Any, reset: bool, min_rows: int
) -> BlockMatrix:
    from covey._backend.dask_matrix import DaskMatrix, as_dask_matrix

    array = as_dask_matrix(X)
    n_rows, n_columns = array.shape
    if n_rows < min_rows or n_columns == 0:
        raise InputError(
            f"Found array with {n_rows} sample(s) and {n_columns} feature(s), while a minimum of "
            f"{min_rows} sample(s) and 1 feature is required."
        )
    if estimator is not None:  # scikit-learn needs only the names and the number of the columns.
        empty_X = X._meta if hasattr(X, "columns") else np.empty((0, n_columns))
        validate_data(estimator, empty_X, reset=reset, skip_check_array=True)
    if not is_dask(sample_weight):
        return DaskMatrix(array, validate_sample_weight(sample_weight, n_rows))

    weight_column = sample_weight.to_frame() if hasattr(sample_weight, "to_frame") else sample_weight[:, None]
    weight = as_dask_matrix(weight_column)[:, 0]
    if (
        len(weight) != n_rows
        or not (np.isfinite(weight).all() & (weight.min() >= 0) & weight.any()).compute()
    ):
        raise InputError(f"sample_weight must have {n_rows} finite values >= 0, one per row, and not all 0.")
    return DaskMatrix(array, weight)
