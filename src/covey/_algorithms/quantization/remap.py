"""Maps each pixel to its nearest palette color, and measures the quantization error."""

import math
from typing import Any

import numpy as np

from covey._algorithms.quantization.color_spaces import (
    OPAQUE_ALPHA_BITS,
    RGB,
    Point,
    embed_pixel,
    hash_pixel,
    load_pixel,
    to_points,
)
from covey._backend import simd
from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, BoolArray, FloatArray, IntArray

TABLE_ROWS = 5  # A search table has one column per color: four coordinates and a penalty.
TABLE_ALIGNMENT = 16  # Its width is padded to a multiple of this, which every SIMD lane count divides.
EXCLUSION_PENALTY = np.float32(1e9)  # Greater than any squared distance between colors.
_MIN_BLOCK_PIXELS = 2**17
_MAX_BLOCKS = 64  # Each block starts with an empty cache.
_ERROR_BLOCK_PIXELS = 2**19
_CACHE_SIZE = 2**15


def remap_pixels(pixels: Array, colors: Array, space: int) -> Array:
    """Return the index of each pixel's nearest RGBA color. Opaque pixels get opaque colors, if any exist."""
    height, width, n_channels = pixels.shape
    values = pixels.reshape(-1)
    indices = np.empty(height * width, np.uint8)
    # Table 0 is for non-opaque pixels, and table 1 for opaque ones.
    is_excluded = np.zeros((2, len(colors)), bool)
    if (colors[:, 3] == 255).any():
        is_excluded[1] = colors[:, 3] < 255
    tables = build_search_tables(to_points(colors, space), is_excluded)

    def remap_block(start: int, stop: int) -> None:
        cache = np.full(_CACHE_SIZE, -1, np.int64)
        block = values[start * n_channels : stop * n_channels]
        _remap_block(block, n_channels, space, tables, cache, indices[start:stop])

    map_ranges(remap_block, len(indices), max(_MIN_BLOCK_PIXELS, len(indices) // _MAX_BLOCKS))
    return indices.reshape(height, width)


def measure_palette_error(pixels: Array, colors: Array, indices: Array) -> FloatArray:
    """Return, per color, its pixel count and the sum of its pixels' mean squared errors in RGB."""
    n_channels = pixels.shape[2]
    points = to_points(colors, RGB)
    values = pixels.reshape(-1)
    indices = indices.reshape(-1)

    def measure_block(start: int, stop: int) -> FloatArray:
        totals = np.zeros((len(colors), 2))
        block = values[start * n_channels : stop * n_channels]
        _accumulate_errors(block, n_channels, points, indices[start:stop], totals)
        return totals

    totals = np.sum(map_ranges(measure_block, len(indices), _ERROR_BLOCK_PIXELS), axis=0)
    totals[:, 1] /= 3  # The mean over red, green and blue.
    return totals


def build_search_tables(points: FloatArray, is_excluded: BoolArray) -> FloatArray:
    """Return one table for `find_nearest_color` per row of `is_excluded`.

    `points` has shape (n_colors, 4), or (n_tables, n_colors, 4) if the tables have different colors.
    """
    n_tables, n_colors = is_excluded.shape
    table_width = math.ceil(n_colors / TABLE_ALIGNMENT) * TABLE_ALIGNMENT
    tables = np.full((n_tables, TABLE_ROWS, table_width), EXCLUSION_PENALTY)
    tables[:, :4, :n_colors] = points.swapaxes(-1, -2)
    tables[:, 4, :n_colors] = EXCLUSION_PENALTY * is_excluded
    return tables


@inline_kernel
def find_nearest_color(tables: FloatArray, table_index: int, width: int, point: Point) -> int:
    """Return the column of `tables[table_index]` that is nearest to `point`. Ties go to the first."""
    offset = table_index * TABLE_ROWS * width
    n_lanes = simd.get_lane_count(tables)
    # Per lane: the smallest squared distance, and the start of the vector in which it occurred.
    min_sq_distances = _compute_sq_distances(tables, offset, width, point)
    starts = simd.splat(tables, 0)
    for start in range(n_lanes, width, n_lanes):
        sq_distances = _compute_sq_distances(tables, offset + start, width, point)
        starts = simd.where(sq_distances < min_sq_distances, simd.splat(tables, start), starts)
        min_sq_distances = simd.minimum(sq_distances, min_sq_distances)
    is_minimum = min_sq_distances == simd.splat(tables, simd.reduce_min(min_sq_distances))
    if width == n_lanes:
        return simd.count_trailing_zeros(simd.to_bitmask(is_minimum))
    first_start = simd.reduce_min(simd.where(is_minimum, starts, simd.splat(tables, width)))
    is_first_minimum = is_minimum & (starts == simd.splat(tables, first_start))
    return int(first_start) + simd.count_trailing_zeros(simd.to_bitmask(is_first_minimum))


@inline_kernel
def _compute_sq_distances(tables: FloatArray, offset: int, width: int, point: Point) -> Any:
    """Return the penalized squared distances from `point` to one SIMD vector of colors."""
    dx = simd.load(tables, offset) - simd.splat(tables, point[0])
    dy = simd.load(tables, offset + width) - simd.splat(tables, point[1])
    dz = simd.load(tables, offset + 2 * width) - simd.splat(tables, point[2])
    dw = simd.load(tables, offset + 3 * width) - simd.splat(tables, point[3])
    penalty = simd.load(tables, offset + 4 * width)
    return simd.fma(dx, dx, dy * dy) + simd.fma(dz, dz, simd.fma(dw, dw, penalty))


@kernel
def _remap_block(
    values: Array, n_channels: int, space: int, tables: FloatArray, cache: IntArray, indices: Array
) -> None:
    """Fill `indices`. `cache` is direct-mapped, and each entry is pixel << 8 | color index."""
    for i in range(len(indices)):
        pixel = load_pixel(values, n_channels, i)
        slot = np.uint64(hash_pixel(pixel) & _CACHE_SIZE - 1)
        if cache[slot] >> 8 != pixel:
            table_index = int(pixel >= OPAQUE_ALPHA_BITS)
            color_index = find_nearest_color(tables, table_index, tables.shape[2], embed_pixel(pixel, space))
            cache[slot] = pixel << 8 | color_index
        indices[i] = cache[slot] & 255


@kernel
def _accumulate_errors(
    values: Array, n_channels: int, points: FloatArray, indices: Array, totals: FloatArray
) -> None:
    for i in range(len(indices)):
        point = embed_pixel(load_pixel(values, n_channels, i), RGB)
        color_index = indices[i]
        sq_distance = 0.0
        for axis in range(4):
            sq_distance += (point[axis] - points[color_index, axis]) ** 2
        totals[color_index, 0] += 1
        totals[color_index, 1] += sq_distance
