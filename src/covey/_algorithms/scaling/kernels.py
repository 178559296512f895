"""Compiled loops over one tile of a matrix; see `tiles` for the layout.

Most kernels take the tile as `values`, of shape (n_slabs, n_rows · slab_columns), and split each slab into
chunks as long as a row of `scratch`. A chunk holds several whole rows, so the inner loop is long enough to
vectorize for any column count; lane i of a chunk belongs to column i % slab_columns.
"""

import numpy as np

from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import Array, FloatArray

# Values whose binary searches are interleaved.
_SEARCH_BATCH_SIZE = 256
# With a larger ratio of (mean - shift)² to the variance, computing the variance cancels over 5 bits.
_MAX_SQ_OFFSET_RATIO = 32


@inline_kernel
def _accumulate_deviations(
    values: FloatArray, weight: FloatArray, shift: FloatArray, sums: FloatArray
) -> None:
    """Add w, w·(x - shift) and w·(x - shift)² to the first three rows of `sums`, skipping NaN."""
    chunk_size = len(shift)
    weight_sums = sums[0]
    deviation_sums = sums[1]
    square_sums = sums[2]
    for chunk_index, start in enumerate(range(0, len(values), chunk_size)):
        chunk = values[start : start + chunk_size]
        w = weight[chunk_index] if len(weight) else 1.0
        for lane in range(len(chunk)):
            is_present = chunk[lane] == chunk[lane]
            deviation = chunk[lane] - shift[lane] if is_present else 0.0
            weight_sums[lane] += w if is_present else 0.0
            deviation_sums[lane] += w * deviation
            square_sums[lane] += w * deviation * deviation


@kernel
def compute_moments(values: FloatArray, weight: FloatArray, scratch: FloatArray, out: FloatArray) -> bool:
    """Write each column's weight, mean and variance to the rows of `out`. Return whether there is infinity.

    `scratch` has four rows. `weight` is empty, or has one value per chunk.
    """
    slab_columns = out.shape[1] // len(values)
    shift = scratch[3]
    for slab in range(len(values)):
        first_column = slab * slab_columns
        # The shifted-data algorithm: about the first row, and again about the mean if that lost precision.
        for attempt in range(2):
            for j in range(slab_columns):
                estimate = out[1, first_column + j] if attempt else values[slab, j]
                for lane in range(j, len(shift), slab_columns):
                    scratch[0, lane] = scratch[1, lane] = scratch[2, lane] = 0
                    shift[lane] = estimate if estimate == estimate else 0.0
            _accumulate_deviations(values[slab], weight, shift, scratch)
            is_accurate = True
            for j in range(slab_columns):
                weight_sum = deviation_sum = square_sum = 0.0
                for lane in range(j, len(shift), slab_columns):
                    weight_sum += scratch[0, lane]
                    deviation_sum += scratch[1, lane]
                    square_sum += scratch[2, lane]
                if not (abs(deviation_sum) < np.inf and abs(shift[j]) < np.inf):
                    return True
                offset = deviation_sum / weight_sum
                variance = square_sum / weight_sum - offset * offset
                out[0, first_column + j] = weight_sum
                out[1, first_column + j] = shift[j] + offset
                out[2, first_column + j] = 0.0 if variance < 0 else variance
                is_accurate &= weight_sum == 0 or offset * offset <= _MAX_SQ_OFFSET_RATIO * variance
            if is_accurate:
                break
    return False


@kernel
def compute_min_max(values: FloatArray, scratch: FloatArray, out: FloatArray) -> bool:
    """Write each column's minimum and maximum, or NaN, to `out`. Return whether there is infinity."""
    slab_columns = out.shape[1] // len(values)
    lane_min = scratch[0]
    lane_max = scratch[1]
    chunk_size = len(lane_min)
    for slab in range(len(values)):
        for lane in range(chunk_size):
            lane_min[lane] = np.inf
            lane_max[lane] = -np.inf
        for start in range(0, values.shape[1], chunk_size):
            chunk = values[slab, start : start + chunk_size]
            for lane in range(len(chunk)):
                x = chunk[lane]
                low = lane_min[lane]
                high = lane_max[lane]
                lane_min[lane] = x if x < low else low  # The comparisons are false for NaN.
                lane_max[lane] = x if x > high else high
        for j in range(slab_columns):
            low = lane_min[j]
            high = lane_max[j]
            for lane in range(j + slab_columns, chunk_size, slab_columns):
                low = lane_min[lane] if lane_min[lane] < low else low
                high = lane_max[lane] if lane_max[lane] > high else high
            if low == -np.inf or high == np.inf:
                return True
            out[0, slab * slab_columns + j] = low if low <= high else np.nan
            out[1, slab * slab_columns + j] = high if low <= high else np.nan
    return False


@kernel
def apply_affine(
    values: FloatArray,
    coefficients: FloatArray,
    limits: FloatArray,
    divide: bool,
    scratch: FloatArray,
    out: FloatArray,
) -> bool:
    """Write (x - offset) / scale if `divide`, else x · scale + offset. Return whether there is infinity.

    `coefficients` has one (offset, scale) row per column. The output is clipped to `limits`.
    """
    slab_columns = len(coefficients) // len(values)
    offset = scratch[0]
    scale = scratch[1]
    chunk_size = len(offset)
    low, high = limits[0], limits[1]
    has_infinity = False
    for slab in range(len(values)):
        for j in range(slab_columns):
            for lane in range(j, chunk_size, slab_columns):
                offset[lane] = coefficients[slab * slab_columns + j, 0]
                scale[lane] = coefficients[slab * slab_columns + j, 1]
        for start in range(0, values.shape[1], chunk_size):
            chunk = values[slab, start : start + chunk_size]
            out_chunk = out[slab, start : start + chunk_size]
            if divide:
                for lane in range(len(chunk)):
                    has_infinity |= abs(chunk[lane]) == np.inf
                    out_chunk[lane] = _clip_value((chunk[lane] - offset[lane]) / scale[lane], low, high)
            else:
                for lane in range(len(chunk)):
                    has_infinity |= abs(chunk[lane]) == np.inf
                    out_chunk[lane] = _clip_value(chunk[lane] * scale[lane] + offset[lane], low, high)
    return has_infinity


@inline_kernel
def _clip_value(x: float, low: float, high: float) -> float:
    """Clip x to [low, high], propagating NaN."""
    x = low if x < low else x
    return high if x > high else x


@inline_kernel
def _search_knots(knots: FloatArray, queries: FloatArray, indices: Array, strict: bool) -> None:
    """Write the index of the last knot <= each query (< if `strict`), or 0 if there is none.

    The binary searches are branchless and advance in lockstep, so their memory loads overlap.
    """
    for i in range(len(queries)):
        indices[i] = 0
    remaining = len(knots)
    while remaining > 1:
        half = np.uint64(remaining // 2)
        remaining -= remaining // 2
        for i in range(len(queries)):
            knot = knots[indices[i] + half]
            indices[i] += half * np.uint64(knot < queries[i] if strict else knot <= queries[i])


@kernel
def interpolate_columns(
    tile: FloatArray, knots_x: FloatArray, knots_y: FloatArray, bounds: FloatArray, out: FloatArray
) -> None:
    """Apply each column's piecewise-linear function; see `QuantileMap`.

    `knots_x` and `knots_y` have one row per column, or a single row for all columns.
    """
    n_slabs, n_rows, slab_columns = tile.shape
    one = np.uint64(1)  # Unsigned indices need no check for negative values.
    last = np.uint64(knots_x.shape[1] - 1)
    buffer = np.empty(_SEARCH_BATCH_SIZE)
    indices = np.empty(_SEARCH_BATCH_SIZE, np.uint64)
    tied_values = np.empty(_SEARCH_BATCH_SIZE)
    tied_rows = np.empty(_SEARCH_BATCH_SIZE, np.uint64)
    for start in range(0, n_rows, _SEARCH_BATCH_SIZE):
        batch = buffer[: min(_SEARCH_BATCH_SIZE, n_rows - start)]
        for column in range(n_slabs * slab_columns):
            slab, j = divmod(column, slab_columns)
            xs = knots_x[column % len(knots_x)]
            ys = knots_y[column % len(knots_y)]
            for i in range(len(batch)):
                batch[i] = tile[slab, start + i, j]
            _search_knots(xs, batch, indices, False)
            x_min, x_max = bounds[column, 0], bounds[column, 1]
            y_min, y_max = ys[0], ys[last]
            n_tied = 0
            for i in range(len(batch)):
                x = batch[i]
                left = indices[i]
                right = min(left + one, last)
                y = (ys[right] - ys[left]) / (xs[right] - xs[left]) * (x - xs[left]) + ys[left]
                y = ys[left] if x == xs[left] else y
                y = y_max if x >= x_max else y
                out[slab, start + i, j] = y_min if x <= x_min else y
                # A branchless append of the values that equal a repeated knot.
                tied_values[n_tied] = x
                tied_rows[n_tied] = i
                n_tied += (x == xs[max(left, one) - one]) & (x_min < x) & (x < x_max)
            # Those have the output of the last equal knot so far. Average it with that of the first.
            _search_knots(xs, tied_values[:n_tied], indices, True)
            for i in range(n_tied):
                row = start + np.intp(tied_rows[i])
                first = indices[i] + np.uint64(xs[0] < tied_values[i])
                out[slab, row, j] = (out[slab, row, j] + ys[first]) / 2
