"""The update step of k-means: running totals per cluster, and the centers computed from them.

`totals` has shape (n_clusters, n_features + 3). Row j holds the weighted sum of the rows of cluster j, and
then the three columns named below. Sums are relative to `origin`, a point near the data, so that a large
offset does not cause cancellation.
"""

from typing import NamedTuple

import numpy as np

from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray

# The total weight of the cluster.
WEIGHT_COLUMN = -3
# The number of rows with positive weight. Unlike the weight, it is exactly 0 once the cluster is empty.
COUNT_COLUMN = -2
# The number of rows that were added or removed.
UPDATES_COLUMN = -1
N_EXTRA_COLUMNS = 3


class LloydOptions(NamedTuple):
    """The update rule and the convergence criterion of Lloyd's algorithm."""

    tol: float = 0.0  # Converged when the squared shifts of the centers sum to at most this.
    cosine: bool = False  # Spherical k-means: rows and centers are normalized to unit length.
    n_fixed: int = 0  # The number of leading centers that are never updated.
    round_to_float32: bool = False  # Keeps the labels consistent with centers that are returned as float32.


@inline_kernel
def move_row(
    X: FloatArray,
    weight: FloatArray,
    i: int,
    old_label: int,
    new_label: int,
    origin: FloatArray,
    totals: FloatArray,
) -> None:
    """Add row i to the totals of `new_label`, and subtract it from those of `old_label`.

    An empty `weight` means unit weights, and `old_label == len(totals)` that the row was unassigned.
    """
    row_weight = weight[i] if len(weight) else 1.0
    n_features = X.shape[1]
    n_updates = 1 if old_label == len(totals) else 2
    cluster = np.uintp(new_label)
    sign = 1.0
    for _ in range(0 if row_weight == 0 else n_updates):
        for column in range(n_features):
            totals[cluster, column] += sign * row_weight * (X[np.uintp(i), column] - origin[column])
        # Non-negative indices of WEIGHT_COLUMN, COUNT_COLUMN and UPDATES_COLUMN.
        totals[cluster, n_features] += sign * row_weight
        totals[cluster, n_features + 1] += sign
        totals[cluster, n_features + 2] += 1
        cluster = np.uintp(old_label)
        sign = -1.0


@kernel
def add_totals(totals: FloatArray, delta: FloatArray) -> FloatArray:
    """Add a block's `delta` to `totals` in place, skipping the clusters that the block did not update."""
    for j in range(len(totals)):
        if delta[j, UPDATES_COLUMN]:
            for column in range(totals.shape[1]):
                totals[j, column] += delta[j, column]
    return totals


@kernel
def update_centers(
    totals: FloatArray, origin: FloatArray, options: LloydOptions, centers: FloatArray, shifts: FloatArray
) -> float:
    """Set each center to the mean of its cluster, and `shifts` to the distance that it moved.

    Returns the sum of the squared shifts. Fixed centers and those of empty clusters are unchanged.
    """
    total_sq_shift = 0.0
    for j in range(len(centers)):
        norm = 1.0
        if options.cosine:
            sq_norm = 0.0
            for column in range(len(origin)):
                mean = origin[column] + totals[j, column] / totals[j, WEIGHT_COLUMN]
                sq_norm += mean * mean
            norm = np.sqrt(sq_norm)
        sq_shift = 0.0
        if j >= options.n_fixed and totals[j, COUNT_COLUMN] > 0 and totals[j, WEIGHT_COLUMN] > 0 and norm > 0:
            for column in range(len(origin)):
                mean = (origin[column] + totals[j, column] / totals[j, WEIGHT_COLUMN]) / norm
                if options.round_to_float32:
                    mean = np.float64(np.float32(mean))
                difference = mean - centers[j, column]
                sq_shift += difference * difference
                centers[j, column] = mean
        shifts[j] = np.sqrt(sq_shift)
        total_sq_shift += sq_shift
    return total_sq_shift
