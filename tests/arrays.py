"""Constructors for small literal test inputs."""

import numpy as np


def make_column(values, dtype=np.float64):
    """Return `values` as a matrix with one column."""
    return np.array(values, dtype)[:, None]
