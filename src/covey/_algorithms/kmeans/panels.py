"""A float32 matrix product between selected rows and groups of centers, which BLAS cannot do without copies.

As in a GEMM microkernel, the centers are packed into panels, and a batch of rows is multiplied by a panel in
registers. The *score* of row x and center c is |c|² - 2 x·c: their squared distance minus |x|².
"""

from typing import NamedTuple

import numpy as np

from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import FloatArray, IntArray

PANEL_SIZE = 32  # Centers per panel: two float32 vectors of AVX-512.
BATCH_ROWS = 6  # Rows per product. Twelve accumulators and their operands fill the 16 registers of AVX2.

VectorPair = tuple[simd.Vector, simd.Vector]


class Panels(NamedTuple):
    """Packed groups of centers. Each group has `group_size` slots, a multiple of PANEL_SIZE."""

    center_indices: IntArray  # (n_groups, group_size): the center in each slot, or -1 for padding.
    values: FloatArray  # (n_panels, n_features, PANEL_SIZE): -2 (center - origin).
    sq_norms: FloatArray  # (n_groups, group_size): infinite for padding, so that it is never nearest.


def pack_centers(centers: FloatArray, origin: FloatArray, center_indices: IntArray) -> Panels:
    """Pack the centers into the slots that `center_indices` specifies."""
    values = np.empty((center_indices.size // PANEL_SIZE, len(origin), PANEL_SIZE), np.float32)
    sq_norms = np.empty(center_indices.shape, np.float32)
    _fill_panels(centers, origin, center_indices.reshape(-1), values, sq_norms.reshape(-1))
    return Panels(center_indices, values, sq_norms)


@kernel
def _fill_panels(
    centers: FloatArray,
    origin: FloatArray,
    center_indices: IntArray,
    values: FloatArray,
    sq_norms: FloatArray,
) -> None:
    for slot in range(len(center_indices)):
        j = center_indices[slot]
        sq_norm = 0.0
        for column in range(len(origin)):
            value = centers[j, column] - origin[column] if j >= 0 else 0.0
            values[slot // PANEL_SIZE, column, slot % PANEL_SIZE] = -2 * value
            sq_norm += value * value
        sq_norms[slot] = sq_norm if j >= 0 else np.inf


@kernel(fastmath={"reassoc", "contract"}, forceinline=True)
def pack_row(X: FloatArray, i: int, origin: FloatArray, tile: FloatArray, tile_row: int) -> float:
    """Write `X[i] - origin` to `tile[tile_row]`, and return its squared norm."""
    sq_norm = 0.0
    for column in range(len(origin)):
        value = X[np.uintp(i), column] - origin[column]
        tile[np.uintp(tile_row), column] = value
        sq_norm += value * value
    return sq_norm


@inline_kernel
def _add_product(sums: VectorPair, x: float, centers: VectorPair) -> VectorPair:
    x_vector = simd.splat(centers[0], x)
    return simd.fma(x_vector, centers[0], sums[0]), simd.fma(x_vector, centers[1], sums[1])


@inline_kernel
def _load_pair(array: FloatArray, index: int) -> VectorPair:
    return simd.load(array, index), simd.load(array, index + simd.get_lane_count(array))


@inline_kernel
def _store_pair(array: FloatArray, index: int, pair: VectorPair) -> None:
    simd.store(array, index, pair[0])
    simd.store(array, index + simd.get_lane_count(array), pair[1])


@inline_kernel
def score_batch(
    tile: FloatArray, tile_rows: IntArray, start: int, panels: Panels, group: int, scores: FloatArray
) -> None:
    """Write the scores of `tile[tile_rows[start : start + BATCH_ROWS]]` and every slot of `group`."""
    n_lanes = simd.get_lane_count(tile)
    n_features = tile.shape[1]
    group_size = scores.shape[1]
    _, values, sq_norms = panels
    row0 = tile_rows[start]
    row1 = tile_rows[start + 1]
    row2 = tile_rows[start + 2]
    row3 = tile_rows[start + 3]
    row4 = tile_rows[start + 4]
    row5 = tile_rows[start + 5]
    for offset in range(0, group_size, 2 * n_lanes):
        slot = group * group_size + offset
        sums0 = sums1 = sums2 = sums3 = sums4 = sums5 = _load_pair(sq_norms, slot)
        first_value = slot // PANEL_SIZE * PANEL_SIZE * n_features + slot % PANEL_SIZE
        for column in range(n_features):
            centers = _load_pair(values, first_value + column * PANEL_SIZE)
            sums0 = _add_product(sums0, tile[row0, column], centers)
            sums1 = _add_product(sums1, tile[row1, column], centers)
            sums2 = _add_product(sums2, tile[row2, column], centers)
            sums3 = _add_product(sums3, tile[row3, column], centers)
            sums4 = _add_product(sums4, tile[row4, column], centers)
            sums5 = _add_product(sums5, tile[row5, column], centers)
        _store_pair(scores, offset, sums0)
        _store_pair(scores, offset + group_size, sums1)
        _store_pair(scores, offset + 2 * group_size, sums2)
        _store_pair(scores, offset + 3 * group_size, sums3)
        _store_pair(scores, offset + 4 * group_size, sums4)
        _store_pair(scores, offset + 5 * group_size, sums5)


@inline_kernel
def find_two_smallest(scores: FloatArray, row: int) -> tuple[float, float, int]:
    """Return the smallest value of `scores[row]`, the second smallest, and the slot of the smallest."""
    n_lanes = simd.get_lane_count(scores)
    group_size = scores.shape[1]
    lane_best = lane_second = simd.splat(scores, np.inf)
    for slot in range(0, group_size, n_lanes):
        score = simd.load(scores, row * group_size + slot)
        lane_second = simd.minimum(simd.maximum(score, lane_best), lane_second)
        lane_best = simd.minimum(score, lane_best)
    best = simd.reduce_min(lane_best)
    is_best = lane_best == simd.splat(lane_best, best)
    mask = simd.to_bitmask(is_best)
    is_tied = mask & (mask - 1)  # Nonzero if more than one bit is set.
    second = best if is_tied else simd.reduce_min(simd.where(is_best, lane_second, lane_best))
    lane = simd.count_trailing_zeros(mask) if mask else 0  # The mask is 0 for a row of NaN.
    best_slot = 0
    for slot in range(lane, group_size, n_lanes):
        best_slot = slot if scores[np.uintp(row), np.uintp(slot)] == best else best_slot
    return best, second, best_slot
