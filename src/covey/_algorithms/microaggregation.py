"""Microaggregation: replacing rows by the means of small groups, so that a model reveals no single row."""

import heapq

import numpy as np

from covey._utils.arrays import FloatArray, IntArray

# Every mean, category level and value that a saved model holds stands for at least this many rows.
MIN_GROUP_SIZE = 5

# An even count, so that the mean of evenly spaced values is none of them.
_ORDER_STATISTIC_WINDOW = MIN_GROUP_SIZE + 1
_N_LLOYD_ITERATIONS = 2  # Each moves rows that a split left on the wrong side, at the cost of one product.

_MAX_SORT_KEYS = 16
_MIN_DEDUPLICATED_ROWS = 30
_CONTINUOUS_DISTINCT_FRACTION = 0.9


def average_order_statistics(sorted_values: FloatArray, probabilities: FloatArray) -> FloatArray:
    """Return quantiles along axis 0, each as the mean of adjacent values instead of a single value."""
    window = min(_ORDER_STATISTIC_WINDOW, len(sorted_values))
    starts = np.round(probabilities * (len(sorted_values) - window)).astype(np.intp)
    return sorted_values[starts[:, None] + np.arange(window)].mean(axis=1)


def compute_group_means(X: FloatArray, groups: IntArray) -> FloatArray:
    """Return the mean row of each group. Groups are numbered consecutively, and -1 excludes a row."""
    order = np.argsort(groups, kind="stable")
    order = order[groups[order] >= 0]
    sizes = np.bincount(groups[order])
    return np.add.reduceat(X[order], sizes.cumsum() - sizes) / sizes[:, None]


def drop_small_groups(groups: IntArray) -> IntArray:
    """Renumber the groups of MIN_GROUP_SIZE or more rows consecutively, and all other rows as -1."""
    is_kept = np.bincount(groups + 1) >= MIN_GROUP_SIZE
    is_kept[0] = False
    return np.where(is_kept, is_kept.cumsum() - 1, -1)[groups + 1]


def group_similar_rows(X: FloatArray, max_groups: int) -> IntArray:
    """Return groups of MIN_GROUP_SIZE or more rows, and -1 for the rest, by bisecting k-means.

    X needs at least MIN_GROUP_SIZE rows. Groups are numbered in tree order, so similar ones are adjacent.
    """
    groups = split_groups(X, np.zeros(len(X), np.intp), max_groups)
    for _ in range(_N_LLOYD_ITERATIONS):
        means = compute_group_means(X, groups)
        groups = drop_small_groups(((means**2).sum(axis=1) / 2 - X @ means.T).argmin(axis=1))
    return groups


def split_groups(X: FloatArray, groups: IntArray, max_parts: int) -> IntArray:
    """Bisect each group into at most `max_parts` parts of MIN_GROUP_SIZE or more rows. -1 stays -1."""
    parts = np.full(len(X), -1)
    n_parts = 0
    for group in range(groups.max() + 1):
        members = np.flatnonzero(groups == group)
        for rows in _bisect_rows(X[members], max_parts):
            parts[members[rows]] = n_parts
            n_parts += 1
    return parts


def _bisect_rows(X: FloatArray, max_groups: int) -> list[IntArray]:
    """Split the largest group until there are `max_groups`, and return the row indices of each."""
    heap: list[tuple[int, str, IntArray]] = [(-len(X), "", np.arange(len(X)))]  # With its path in the tree.
    while len(heap) < max_groups and len(heap[0][2]) >= 2 * MIN_GROUP_SIZE:
        _, path, rows = heapq.heappop(heap)
        for branch, half in zip("01", _split_rows(X[rows]), strict=True):
            heapq.heappush(heap, (-len(half), path + branch, rows[half]))
    return [rows for _, _, rows in sorted(heap, key=lambda entry: entry[1])]


def _split_rows(X: FloatArray) -> list[IntArray]:
    """Return the row indices on each side of the best 2-means threshold in the column of largest variance."""
    centered = X - X.mean(axis=0)
    column = centered[:, np.einsum("ij,ij->j", centered, centered).argmax()]
    order = np.argsort(column, kind="stable")
    sizes = np.arange(MIN_GROUP_SIZE, len(X) - MIN_GROUP_SIZE + 1)
    between_scatter = column[order].cumsum()[sizes - 1] ** 2 / (sizes * (len(X) - sizes))
    return np.split(order, [sizes[between_scatter.argmax()]])


def get_canonical_order(X: FloatArray) -> IntArray:
    """Return the row indices in lexicographic order, so that the input order does not affect a fit.

    If most rows have duplicates that rounding cannot explain, only one of each is returned, because copies
    are not independent evidence.
    """
    order = np.lexsort(X.T[:_MAX_SORT_KEYS])
    run_starts = np.flatnonzero(np.r_[True, np.diff(X[order], axis=0).any(axis=1)])
    n_distinct = len(run_starts)
    if n_distinct >= _MIN_DEDUPLICATED_ROWS and np.median(np.diff(run_starts)) > 1:
        threshold = _CONTINUOUS_DISTINCT_FRACTION * n_distinct
        n_continuous_columns = sum(len(np.unique(column)) > threshold for column in X.T)
        if n_continuous_columns > 1:
            return order[run_starts]
    return order
