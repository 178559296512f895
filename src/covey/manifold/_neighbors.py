"""Selects UMAP's neighbor search for a metric, and validates neighbors that the caller has computed."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from covey._algorithms.distances import TREE_METRICS
from covey._algorithms.umap.fit import find_umap_neighbors
from covey._utils.arrays import FloatArray, IntArray
from covey._utils.exceptions import InputError


def search_neighbors(
    X: Any, n_neighbors: int, queries: Any, *, metric: Any, metric_kwds: dict[str, Any] | None, seed: int
) -> tuple[FloatArray, IntArray]:
    """Return distances and indices from covey's search if it supports the input, else from scikit-learn's."""
    is_dense = not (issparse(X) or issparse(queries))
    if metric == "correlation" and is_dense:
        metric = "cosine"
        X, queries = (
            None if rows is None else rows - rows.mean(axis=1, keepdims=True) for rows in (X, queries)
        )
    if is_dense and metric in TREE_METRICS and not metric_kwds:
        find_undefined_rows = TREE_METRICS[metric].find_undefined_rows
        if not any(find_undefined_rows(rows).any() for rows in (X, queries) if rows is not None):
            return find_umap_neighbors(X, n_neighbors, queries, TREE_METRICS[metric], seed)

    # Deferred, because most fits do not need it.
    from sklearn.neighbors import NearestNeighbors

    metric_params = dict(metric_kwds or {})
    p = metric_params.pop("p", 2)
    index = NearestNeighbors(metric=metric, p=p, metric_params=metric_params or None).fit(X)
    distances, indices = index.kneighbors(queries, n_neighbors)
    if not np.isfinite(distances).all():
        raise InputError(f"metric={metric!r} gives NaN or infinite distances for X; use another metric.")
    return distances, indices


def validate_precomputed_knn(
    precomputed_knn: Any, n_rows: int, n_neighbors: int
) -> tuple[FloatArray, IntArray]:
    """Return the sorted distances and the indices of each row's nearest other rows."""
    indices, distances = map(np.asarray, precomputed_knn[:2])
    has_valid_shape = indices.ndim == 2 and len(indices) == n_rows and indices.shape[1] >= n_neighbors
    if not has_valid_shape or distances.shape != indices.shape:
        raise InputError(
            f"precomputed_knn has indices of shape {indices.shape} and distances of shape {distances.shape}; "
            f"expected {n_rows} rows and at least n_neighbors={n_neighbors} columns in both."
        )
    if indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= n_rows:
        raise InputError(f"precomputed_knn[0] must hold integer row indices from 0 to {n_rows - 1}.")
    if not (np.isfinite(distances).all() and distances.min() >= 0):
        raise InputError("precomputed_knn[1] must hold finite distances >= 0.")
    if (np.diff(np.sort(indices, axis=1), axis=1) == 0).any():
        raise InputError("precomputed_knn[0] repeats an index within a row; list each neighbor once.")
    is_self = indices == np.arange(n_rows)[:, None]
    order = np.lexsort((distances, is_self))[:, : n_neighbors - 1]
    return np.take_along_axis(distances, order, axis=1), np.take_along_axis(indices, order, axis=1)
