"""The assignment step for few features or few clusters, vectorized over rows.

This is Hamerly's algorithm (2010, "Making k-means even faster") with its two bounds merged into one. Each row
stores a *margin*: a lower bound on the distance to its second-nearest center minus that to its nearest. By
the triangle inequality, the margin decreases by at most the shifts of those centers. A row is *stale* when
its margin is no longer positive, and only stale rows are reassigned. Their distances are computed in float32,
and again in float64 if the margin is within the rounding error.
"""

import numpy as np

from covey._algorithms.distances import compute_sq_distance
from covey._algorithms.error_bounds import DISTANCE_UNDERFLOW, FLOAT32_EPS, estimate_dot_error
from covey._algorithms.kmeans.centers import COUNT_COLUMN, LloydOptions, move_row, update_centers
from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._backend.transpose import TRANSPOSE_WIDTH, gather_columns
from covey._utils.arrays import FloatArray, IntArray

_TILE_ROWS = 32  # Rows per transposed tile: two float32 vectors of AVX-512.
_BATCH_ROWS = 1024  # Stale rows per batch, which sets the size of the scratch arrays.
_MASK_BITS = 64  # Rows per bitmask: the width of an int64.
_PREFETCH_BYTES = 1024  # The length of the prefix of a row that is prefetched.
# Allows for centering, conversion to float32, and the square roots and difference that give a margin.
_EXTRA_ROUNDINGS = 8
# Keeps a margin a lower bound although its update is rounded to float32.
_ROUND_DOWN = np.float32(1 - 2 * FLOAT32_EPS)

# The rows of the `results` array, of shape (2, _BATCH_ROWS).
_LABEL = 0
_MARGIN = 1

# Per lane: the smallest squared distance, the second smallest, and the label of the smallest.
NearestTwo = tuple[simd.Vector, simd.Vector, simd.Vector]


@inline_kernel
def _update_nearest_two(nearest: NearestTwo, sq_distance: simd.Vector, label: simd.Vector) -> NearestTwo:
    """Merge the squared distances to the center `label` into `nearest`."""
    best, second, best_label = nearest
    return (
        simd.minimum(sq_distance, best),
        simd.minimum(simd.maximum(sq_distance, best), second),
        simd.where(sq_distance < best, label, best_label),
    )


@inline_kernel
def _store_results(
    nearest: NearestTwo, tile: FloatArray, offset: int, tile_start: int, results: FloatArray
) -> None:
    """Store the labels of one vector of rows, and their margins less the rounding error."""
    sq_norm = simd.splat(tile, 0)
    for column in range(len(tile)):
        x = simd.load(tile, column * _TILE_ROWS + offset)
        sq_norm = simd.fma(x, x, sq_norm)
    best = simd.sqrt(nearest[0])
    second = simd.sqrt(nearest[1])
    relative_error = simd.splat(tile, estimate_dot_error(len(tile), _EXTRA_ROUNDINGS))
    error = simd.fma(simd.sqrt(sq_norm) + second, relative_error, simd.splat(tile, DISTANCE_UNDERFLOW))
    simd.store(results, _LABEL * _BATCH_ROWS + tile_start + offset, nearest[2])
    simd.store(results, _MARGIN * _BATCH_ROWS + tile_start + offset, second - best - error)


@inline_kernel
def _search_tile(tile: FloatArray, centers: FloatArray, tile_start: int, results: FloatArray) -> None:
    """Find the label and margin of each row of a tile. The number of centers must be even.

    The inner loop keeps two vectors of rows by two centers in registers: `sum01` is for rows 0 and center 1.
    """
    n_lanes = simd.get_lane_count(tile)
    zero = simd.splat(tile, 0)
    one = simd.splat(tile, 1)
    infinity = simd.splat(tile, np.inf)
    for offset in range(0, _TILE_ROWS, 2 * n_lanes):
        nearest0 = nearest1 = (infinity, infinity, zero)
        label = zero
        for pair in range(len(centers) // 2):
            sum00 = sum01 = sum10 = sum11 = zero
            for column in range(len(tile)):
                x0 = simd.load(tile, column * _TILE_ROWS + offset)
                x1 = simd.load(tile, column * _TILE_ROWS + offset + n_lanes)
                center0 = simd.splat(x0, centers[2 * pair, column])
                center1 = simd.splat(x0, centers[2 * pair + 1, column])
                sum00 = simd.add_square(sum00, x0 - center0)
                sum01 = simd.add_square(sum01, x0 - center1)
                sum10 = simd.add_square(sum10, x1 - center0)
                sum11 = simd.add_square(sum11, x1 - center1)
            nearest0 = _update_nearest_two(nearest0, sum00, label)
            nearest0 = _update_nearest_two(nearest0, sum01, label + one)
            nearest1 = _update_nearest_two(nearest1, sum10, label)
            nearest1 = _update_nearest_two(nearest1, sum11, label + one)
            label = label + one + one
        _store_results(nearest0, tile, offset, tile_start, results)
        _store_results(nearest1, tile, offset + n_lanes, tile_start, results)


@inline_kernel
def _find_stale_rows(margins: FloatArray, i: int, stale_rows: IntArray) -> tuple[int, int]:
    """Write the indices of a batch of stale rows, starting from row i. Return the next row and the count."""
    n_lanes = simd.get_lane_count(margins)
    n_stale = 0
    while i + _MASK_BITS <= len(margins) and n_stale <= _BATCH_ROWS - _MASK_BITS:
        valid_mask = 0
        for offset in range(0, _MASK_BITS, n_lanes):
            valid_mask |= simd.to_bitmask(simd.load(margins, i + offset) > simd.splat(margins, 0)) << offset
        while valid_mask != -1:
            stale_rows[np.uintp(n_stale)] = i + simd.count_trailing_zeros(~valid_mask)
            valid_mask |= valid_mask + 1  # Sets the lowest zero bit.
            n_stale += 1
        i += _MASK_BITS
    while len(margins) - _MASK_BITS < i < len(margins) and n_stale < _BATCH_ROWS:
        stale_rows[np.uintp(n_stale)] = i
        n_stale += not margins[i] > 0
        i += 1
    return i, n_stale


@inline_kernel
def _gather_tile(
    X: FloatArray, stale_rows: IntArray, tile_start: int, origin: FloatArray, tile: FloatArray
) -> None:
    """Transpose the next stale rows, minus `origin`, into `tile`, and prefetch the following tile's rows."""
    n_features = len(origin)
    if n_features < TRANSPOSE_WIDTH or X.strides[1] != X.itemsize:
        for column in range(n_features):
            origin_value = origin[column]
            for offset in range(_TILE_ROWS):
                tile[column, offset] = X[stale_rows[np.uintp(tile_start + offset)], column] - origin_value
        return
    for start in range(tile_start, tile_start + _TILE_ROWS, simd.get_lane_count(tile)):
        for column in range(0, n_features, TRANSPOSE_WIDTH):
            gather_columns(X, stale_rows, start, min(column, n_features - TRANSPOSE_WIDTH), origin, tile)
    n_prefetched = min(n_features, _PREFETCH_BYTES // X.itemsize)
    row_stride = X.strides[0] // X.itemsize
    for column in range(0, n_prefetched, simd.CACHE_LINE_BYTES // X.itemsize):
        for offset in range(_TILE_ROWS, 2 * _TILE_ROWS):
            simd.prefetch(X, np.intp(stale_rows[np.uintp(tile_start + offset)]) * row_stride + column)


@inline_kernel
def _find_nearest_exact(X: FloatArray, i: int, centers: FloatArray) -> int:
    """Return the first center nearest to row i in float64, or len(centers) if no distance is finite."""
    best_sq_distance = np.inf
    label = len(centers)
    for j in range(len(centers)):
        sq_distance = compute_sq_distance(X, i, centers, j)
        if sq_distance < best_sq_distance:
            best_sq_distance = sq_distance
            label = j
    return label


@inline_kernel
def _convert_centers(centers: FloatArray, origin: FloatArray, out: FloatArray) -> None:
    """Write `centers - origin` to the float32 array `out`, and infinity to its padding row."""
    for j in range(len(out)):
        for column in range(len(origin)):
            out[j, column] = centers[j, column] - origin[column] if j < len(centers) else np.inf


@inline_kernel
def _compute_margin_decay(shifts: FloatArray, out: FloatArray) -> None:
    """Write the maximum decrease of a margin by label: the center's shift plus the largest other shift."""
    largest = second_largest = 0.0
    for j in range(len(shifts)):
        if shifts[j] > largest:
            second_largest = largest
            largest = shifts[j]
        elif shifts[j] > second_largest:
            second_largest = shifts[j]
    for j in range(len(shifts)):
        largest_other = second_largest if shifts[j] == largest else largest
        out[j] = (shifts[j] + largest_other) * (1 + FLOAT32_EPS)
    out[len(shifts)] = 0  # The label of unassigned rows.


@kernel
def update_assignment(
    X: FloatArray,
    weight: FloatArray,
    labels: IntArray,
    margins: FloatArray,
    centers: FloatArray,
    shifts: FloatArray,
    origin: FloatArray,
    totals: FloatArray,
    options: LloydOptions,
    max_iter: int,
) -> tuple[int, float]:
    """Update `labels`, `margins` and, unless it is empty, `totals` after the centers moved by `shifts`.

    Unassigned rows have the label len(centers) and a margin of 0. Non-finite rows keep that label.

    If X is the whole data set, `max_iter` may be positive. That many Lloyd iterations then follow, updating
    `centers` and `shifts` in place, which saves small fits the overhead of a Python call per iteration. They
    stop early on convergence or at an empty cluster. Returns their number, and the last total squared shift.
    """
    n_clusters, n_features = centers.shape
    tile = np.empty((n_features, _TILE_ROWS), np.float32)
    results = np.empty((2, _BATCH_ROWS), np.float32)
    # Whole tiles are gathered and prefetched, so entries past the batch must be valid row indices.
    stale_rows = np.zeros(_BATCH_ROWS + _TILE_ROWS, np.uint32)
    centers32 = np.empty((n_clusters + n_clusters % 2, n_features), np.float32)
    margin_decay = np.empty(n_clusters + 1, np.float32)
    n_iter = 0
    total_sq_shift = np.inf
    while True:
        _convert_centers(centers, origin, centers32)
        _compute_margin_decay(shifts, margin_decay)
        for i in range(len(X)):
            margins[i] = margins[i] * _ROUND_DOWN - margin_decay[np.uint32(labels[i])]

        i = 0
        while i < len(X):
            i, n_stale = _find_stale_rows(margins, i, stale_rows)
            for tile_start in range(0, n_stale, _TILE_ROWS):
                _gather_tile(X, stale_rows, tile_start, origin, tile)
                _search_tile(tile, centers32, tile_start, results)
            for index in range(n_stale):
                row = int(stale_rows[index])
                label = int(results[_LABEL, index])
                margins[row] = results[_MARGIN, index]
                if not results[_MARGIN, index] > 0:
                    label = _find_nearest_exact(X, row, centers)
                if label != labels[row] and label < n_clusters:
                    if len(totals):
                        move_row(X, weight, row, labels[row], label, origin, totals)
                    labels[row] = label

        if n_iter == max_iter or total_sq_shift <= options.tol:
            return n_iter, total_sq_shift
        for j in range(options.n_fixed, n_clusters):
            if totals[j, COUNT_COLUMN] == 0:
                return n_iter, total_sq_shift
        total_sq_shift = update_centers(totals, origin, options, centers, shifts)
        n_iter += 1
