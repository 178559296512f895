import numpy as np
import pandas as pd
import polars as pl
import pytest

from covey._utils.validation import validate_matrix
from covey.cluster import KMeans

CONTAINERS = {
    "numpy": lambda X: X,
    "pandas": lambda X: pd.DataFrame(X, columns=["a", "b"], copy=False),
    "polars": lambda X: pl.DataFrame(X, schema=["a", "b"]),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("has_estimator", [False, True])
def test_numeric_input_is_not_copied(container, dtype, has_estimator):
    X = np.ones((100, 2), dtype, order="F")
    array = validate_matrix(KMeans() if has_estimator else None, CONTAINERS[container](X))
    assert array.dtype == dtype
    assert np.shares_memory(array, X)
