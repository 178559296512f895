"""Initial centers for k-means on colors: divisive principal-axis splits, followed by Ward merges.

Greedy splits leave thin clusters along the early cutting planes. Splitting into more clusters than required,
then merging the pairs that add the least variance, lets clusters extend across those planes.
"""

import numpy as np

from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray

_N_AXES = 5  # Points are padded to a constant dimension, so that loops over it unroll.
# Columns that follow the coordinates. Rows have both, and clusters have only the weight.
_WEIGHT = _N_AXES
_PROJECTION = _N_AXES + 1
_N_BINS = 32  # Candidate thresholds along a principal axis.
_N_POWER_ITERATIONS = 6
_MIN_SPLIT_RANGE = 1e-4  # A cluster with a smaller extent is one point, up to rounding.

# Limits on the clusters beyond `n_centers`. Merging takes quadratic time in their number.
_EXTRA_CLUSTER_FACTOR = 2
_MAX_EXTRA_CLUSTERS = 256
_MIN_POINTS_PER_EXTRA_CLUSTER = 12


def compute_initial_centers(points: FloatArray, weights: FloatArray, n_centers: int) -> FloatArray:
    """Return `n_centers` weighted means of points in at most 5 dimensions, or fewer if no split remains."""
    n_points, n_features = points.shape
    n_clusters = n_centers + min(
        _EXTRA_CLUSTER_FACTOR * n_centers, _MAX_EXTRA_CLUSTERS, n_points // _MIN_POINTS_PER_EXTRA_CLUSTER
    )
    rows = np.zeros((n_points, _N_AXES + 2))
    rows[:, :n_features] = points
    rows[:, _WEIGHT] = weights
    clusters = np.zeros((n_clusters, _N_AXES + 1))
    ranges = np.zeros((n_clusters, 2), np.int64)
    splits = np.zeros((n_clusters, 2))
    n_clusters = _split_clusters(rows, clusters, ranges, splits, np.empty((_N_BINS, _N_AXES)))
    clusters = clusters[:n_clusters]
    _merge_clusters(clusters, n_centers, np.full(n_clusters, -1), np.empty(n_clusters))
    return clusters[clusters[:, _WEIGHT] > 0, :n_features].astype(points.dtype)


@inline_kernel
def _project_on_principal_axis(
    rows: FloatArray, start: int, stop: int, cluster: FloatArray, scratch: FloatArray
) -> tuple[float, float]:
    """Write the mean and weight of rows start:stop to `cluster`, and their projections to `rows`.

    Return the minimum and maximum projection.
    """
    scratch.fill(0.0)
    cluster.fill(0.0)
    for i in range(start, stop):
        cluster[_WEIGHT] += rows[i, _WEIGHT]
        for a in range(_N_AXES):
            cluster[a] += rows[i, _WEIGHT] * rows[i, a]
    for a in range(_N_AXES):
        cluster[a] /= cluster[_WEIGHT]
    for i in range(start, stop):
        for a in range(_N_AXES):
            for b in range(a + 1):
                scratch[a, b] += rows[i, _WEIGHT] * (rows[i, a] - cluster[a]) * (rows[i, b] - cluster[b])

    # Power iteration from the axis of greatest variance. The first rows of `scratch` hold the lower triangle
    # of the scatter matrix, and each iterate takes the next row.
    max_variance_axis = 0
    for a in range(_N_AXES):
        if scratch[a, a] > scratch[max_variance_axis, max_variance_axis]:
            max_variance_axis = a
    scratch[_N_AXES, max_variance_axis] = 1
    eigenvector_row = _N_AXES + _N_POWER_ITERATIONS
    for iterate_row in range(_N_AXES, eigenvector_row):
        for a in range(_N_AXES):
            for b in range(_N_AXES):
                scratch[iterate_row + 1, a] += scratch[max(a, b), min(a, b)] * scratch[iterate_row, b]
    sq_norm = 1e-300
    for a in range(_N_AXES):
        sq_norm += scratch[eigenvector_row, a] ** 2

    lower = upper = 0.0
    for i in range(start, stop):
        projection = 0.0
        for a in range(_N_AXES):
            projection += (rows[i, a] - cluster[a]) * scratch[eigenvector_row, a]
        projection *= sq_norm**-0.5
        rows[i, _PROJECTION] = projection
        lower = min(lower, projection)
        upper = max(upper, projection)
    return lower, upper


@inline_kernel
def _find_best_split(
    rows: FloatArray, start: int, stop: int, cluster: FloatArray, scratch: FloatArray
) -> tuple[float, float]:
    """Apply Otsu's method along the principal axis. Return the variance reduction and the threshold bin.

    Writes `cluster`, and leaves each row's bin index in its projection column.
    """
    lower, upper = _project_on_principal_axis(rows, start, stop, cluster, scratch)
    best_gain = threshold = 0.0
    if upper - lower < _MIN_SPLIT_RANGE:
        return best_gain, threshold
    scratch.fill(0.0)
    for i in range(start, stop):
        projection = rows[i, _PROJECTION]
        bin_index = min(int((projection - lower) * (_N_BINS / (upper - lower))), _N_BINS - 1)
        rows[i, _PROJECTION] = bin_index
        scratch[bin_index, 0] += rows[i, _WEIGHT]
        scratch[bin_index, 1] += rows[i, _WEIGHT] * projection
    left_weight = left_moment = 0.0
    for bin_index in range(_N_BINS - 1):
        left_weight += scratch[bin_index, 0]
        left_moment += scratch[bin_index, 1]
        gain = left_moment**2 * cluster[_WEIGHT] / (left_weight * (cluster[_WEIGHT] - left_weight))
        if gain > best_gain and 0 < left_weight < cluster[_WEIGHT]:
            best_gain = gain
            threshold = bin_index
    return best_gain, threshold


@kernel
def _split_clusters(
    rows: FloatArray, clusters: FloatArray, ranges: IntArray, splits: FloatArray, scratch: FloatArray
) -> int:
    """Repeatedly split the cluster with the greatest gain, partitioning `rows` in place.

    Per cluster, `ranges` holds (start, stop) and `splits` holds (gain, threshold). Return the cluster count.
    """
    ranges[0, 1] = len(rows)
    selected = 0
    for newest in range(len(clusters)):
        # Visits `selected` and `newest`, the halves of the last split. One call site is inlined once.
        for i in range(selected, newest + 1, max(newest - selected, 1)):
            splits[i, 0], splits[i, 1] = _find_best_split(
                rows, ranges[i, 0], ranges[i, 1], clusters[i], scratch
            )
        for i in range(newest + 1):
            selected = i if splits[i, 0] > splits[selected, 0] else selected
        if splits[selected, 0] == 0 or newest + 1 == len(clusters):
            break
        pivot = ranges[selected, 0]
        stop = ranges[selected, 1]
        for i in range(pivot, stop):  # Swaps unconditionally, because a branch here would be unpredictable.
            is_left = rows[i, _PROJECTION] <= splits[selected, 1]
            for column in range(_N_AXES + 1):
                rows[i, column], rows[pivot, column] = rows[pivot, column], rows[i, column]
            pivot += is_left
        ranges[selected, 1] = pivot
        ranges[newest + 1, 0] = pivot
        ranges[newest + 1, 1] = stop
    return newest + 1


@kernel
def _merge_clusters(clusters: FloatArray, n_centers: int, neighbors: IntArray, costs: FloatArray) -> None:
    """Merge by Ward's criterion until `n_centers` clusters have nonzero weight.

    `neighbors` and `costs` cache each cluster's cheapest merge. A neighbor of -1 must be recomputed.
    """
    for _ in range(len(clusters) - n_centers):
        kept = 0
        for i in range(len(clusters)):
            if neighbors[i] < 0:
                neighbors[i] = i
                costs[i] = np.inf
                for j in range(len(clusters)):
                    weight = clusters[i, _WEIGHT]
                    other_weight = clusters[j, _WEIGHT]
                    sq_distance = 0.0
                    for a in range(_N_AXES):
                        sq_distance += (clusters[i, a] - clusters[j, a]) ** 2
                    numerator = sq_distance * weight * other_weight
                    if numerator < costs[i] * (weight + other_weight) and other_weight > 0 and j != i:
                        neighbors[i] = j
                        costs[i] = numerator / (weight + other_weight)
            kept = i if costs[i] < costs[kept] else kept

        removed = neighbors[kept]
        clusters[kept, _WEIGHT] += clusters[removed, _WEIGHT]
        for a in range(_N_AXES):
            difference = clusters[removed, a] - clusters[kept, a]
            clusters[kept, a] += difference * clusters[removed, _WEIGHT] / clusters[kept, _WEIGHT]
        for i in range(len(clusters)):
            if neighbors[i] == kept or neighbors[i] == removed:
                neighbors[i] = -1
        clusters[removed, _WEIGHT] = 0
        neighbors[removed] = removed
        costs[removed] = np.inf
