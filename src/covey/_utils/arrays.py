"""Array type aliases, and conversion to the layout that kernels take."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def is_dask(data: Any) -> bool:
    """Return whether `data` is a Dask collection, without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def get_float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Return the dtype to compute in: float32 for float32, and float64 for any other dtype."""
    return np.dtype(np.float32 if np.dtype(dtype).type is np.float32 else np.float64)


def as_readonly_contiguous(array: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return a C-contiguous, aligned, read-only view, copying only if the dtype or layout differs.

    Numba compiles a specialization per layout and read-only flag, so user arrays are normalized here.
    """
    view = np.ascontiguousarray(array, dtype=dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.flags.writeable = False
    return view


# Kernels treat an empty weight array as unit weights, which avoids a specialization for None.
UNIT_WEIGHTS = as_readonly_contiguous(np.empty(0))
