"""The input validation that DBSCAN and HDBSCAN share: whether a fit can use covey's neighbor search."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from covey._algorithms.distances import TREE_METRICS, Metric, resolve_metric_name
from covey._utils.arrays import Array
from covey._utils.finite import MIN_SQUARABLE, check_ranges_squarable
from covey._utils.parameters import check_choice, check_number
from covey._utils.validation import validate_matrix

_ALGORITHMS = ("auto", "brute", "ball_tree", "kd_tree")


def resolve_tree_metric(estimator: Any, p: float | None = None) -> Metric | None:
    """Return the estimator's metric, or None if its parameters need scikit-learn's neighbor search."""
    check_choice("algorithm", estimator.algorithm, _ALGORITHMS)
    check_number("leaf_size", estimator.leaf_size, 1, integer=True)
    name = resolve_metric_name(estimator.metric, p, estimator.algorithm)
    return None if name is None or estimator.metric_params else TREE_METRICS[name]


def validate_tree_input(estimator: Any, X: Any, p: float | None = None) -> tuple[Metric, Array] | None:
    """Return the estimator's metric and the validated X, or None if scikit-learn must do the fit."""
    metric = resolve_tree_metric(estimator, p)
    if metric is None or issparse(X):
        return None
    matrix = validate_matrix(estimator, X)
    if metric.find_undefined_rows(matrix).any():
        return None
    if abs(float(matrix[0, 0])) < MIN_SQUARABLE and matrix.dtype == np.float64:  # Usually saves the scan.
        check_ranges_squarable(matrix.min(axis=0), matrix.max(axis=0))
    return metric, matrix
