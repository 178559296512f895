"""Floyd–Steinberg error diffusion that smooths gradients, and leaves flat regions and edges undithered.

Each pixel chooses among the 16 palette colors nearest to its undithered color. The cost is therefore
independent of the palette size, and no distant color can appear.
"""

from typing import Any, NamedTuple

import numpy as np

from covey._algorithms.quantization.color_spaces import Point, embed_pixel, load_pixel, to_colors, to_points
from covey._algorithms.quantization.remap import (
    EXCLUSION_PENALTY,
    TABLE_ALIGNMENT,
    TABLE_ROWS,
    build_search_tables,
    find_nearest_color,
    remap_pixels,
)
from covey._backend.jit import inline_kernel, kernel
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import Array, FloatArray, IntArray, as_readonly_contiguous

_N_CANDIDATES = TABLE_ALIGNMENT
_STRIP_ROWS = 128
_WARMUP_ROWS = 6  # Each strip first dithers this many rows above it, so that no seam is visible.

_SQ_EDGE_CONTRAST = 24**2  # In a dense palette, half of the error is diffused across this contrast.
_MAX_GRADIENT_STEP = 6  # In levels of one channel. A larger step is an edge.
_FLAT_PROBE_DISTANCES = (1, 4, 16, 64)  # In pixels, in each of four directions.
_MIN_FLAT_PROBES = 4
_MAX_FLAT_SQ_ERROR = 32**2  # A flat region with a larger error looks better dithered than solid.
# The squared error limit is this mix of the squared palette spacing and the pixel's own squared error.
_LIMIT_SPACING_WEIGHT = np.float32(0.2)
_LIMIT_ERROR_WEIGHT = np.float32(0.8)
_MAX_RESOLUTION_FACTOR = 5

_EXPANSION_SAMPLE_PIXELS = 2**15
# Only some of a color's pixels keep it under dithering, so its correction must exceed the mean error.
_EXPANSION_BASE_GAIN = 1.25
_EXPANSION_RESOLUTION_GAIN = 0.25
_EXPANSION_PRIOR_COUNT = 4  # Shrinks the correction of a color with few pixels.
_MAX_EXACT_FRACTION = 0.25  # A color with more exact matches belongs to a flat region, and is not moved.


class _DitherParameters(NamedTuple):
    """Lookup tables with one row per palette color, and scalar settings."""

    candidates: IntArray  # The palette indices that may replace the color, nearest first.
    tables: FloatArray  # The same candidates, as search tables.
    sq_spacings: FloatArray  # To the second nearest other color, since a color on a ramp has two neighbors.
    strength: np.float32
    resolution_factor: np.float32


def dither_pixels(pixels: Array, colors: Array, indices: Array, space: int, strength: float) -> Array:
    """Return dithered palette indices, given the `indices` of the nearest colors."""
    points = to_points(colors, space)
    sq_distances = sum(np.subtract.outer(axis, axis) ** 2 for axis in points.T.copy())
    is_excluded = np.outer(colors[:, 3] == 255, colors[:, 3] < 255)  # Opaque pixels stay opaque.
    # Pack each index into the low byte of its distance. Sorting that is several times as fast as argsort.
    distance_bits = (sq_distances + EXCLUSION_PENALTY * is_excluded).view(np.int32)
    keys = distance_bits & ~255 | np.arange(len(colors), dtype=np.int32)
    candidates = (np.sort(keys, axis=1)[:, :_N_CANDIDATES] & 255).astype(np.int64)
    parameters = _DitherParameters(
        candidates,
        tables=build_search_tables(points[candidates], np.take_along_axis(is_excluded, candidates, axis=1)),
        sq_spacings=np.sort(sq_distances, axis=1)[:, :3].max(axis=1),
        strength=np.float32(strength),
        resolution_factor=_get_resolution_factor(pixels),
    )
    dithered = np.empty_like(indices)

    def dither_strip(start: int, stop: int) -> None:
        last_points, errors = np.zeros((2, 4 * (pixels.shape[1] + 2)), np.float32)
        _dither_rows(pixels, indices, start, stop, space, parameters, last_points, errors, dithered)

    map_ranges(dither_strip, len(pixels), _STRIP_ROWS)
    return dithered


def expand_palette(pixels: Array, colors: Array, space: int, strength: float) -> Array:
    """Move the extreme colors outward, by the mean error that remains after dithering a subsample.

    Centroids lie strictly inside the convex hull of the pixels, so no mixture of them reproduces the
    highlights and shadows.
    """
    n_colors = len(colors)
    stride = int((pixels.shape[0] * pixels.shape[1] / _EXPANSION_SAMPLE_PIXELS) ** 0.5) + 1
    sample = as_readonly_contiguous(pixels[::stride, ::stride])
    points = to_points(colors, space)
    nearest = remap_pixels(sample, colors, space)
    dithered = dither_pixels(sample, colors, nearest, space, strength)
    errors = to_points(sample, space) - points[dithered.ravel()]

    labels = nearest.ravel()
    counts = np.bincount(labels, minlength=n_colors)
    exact_counts = np.bincount(labels, ~errors.any(axis=1), n_colors)
    error_sums = np.column_stack([np.bincount(labels, errors[:, axis], n_colors) for axis in range(3)])
    gain = _EXPANSION_BASE_GAIN + _EXPANSION_RESOLUTION_GAIN * _get_resolution_factor(pixels)
    points[:, :3] += gain * (error_sums / (counts[:, None] + _EXPANSION_PRIOR_COUNT))
    is_movable = (exact_counts < _MAX_EXACT_FRACTION * counts) & (colors[:, 3] > 0)
    return np.where(is_movable[:, None], to_colors(points, space), colors)


def _get_resolution_factor(pixels: Array) -> np.float32:
    """Return the size in megapixels, clipped. In a larger image, noise is less visible and banding more."""
    return np.float32(min(max(pixels.shape[0] * pixels.shape[1] / 2**20, 1), _MAX_RESOLUTION_FACTOR))


@kernel(fastmath={"contract", "nnan", "nsz"})
def _dither_rows(
    pixels: Array,
    indices: Array,
    start: int,
    stop: int,
    space: int,
    parameters: _DitherParameters,
    last_points: FloatArray,
    errors: FloatArray,
    dithered: Array,
) -> None:
    """Write rows start:stop of `dithered`.

    `last_points` and `errors` are zeroed buffers. They hold one point per column, for the pixel last
    processed in it, and one point of padding at each end.
    """
    height, width, n_channels = pixels.shape
    values = pixels.reshape(-1)
    flat_tables = parameters.tables.reshape(-1)
    last_index = height * width - 1
    zero = _load_point(errors, 0, 1)
    for row in range(max(start - _WARMUP_ROWS, 0), stop):
        forward = 4 if row & 1 else -4  # Serpentine scanning avoids diagonal artifacts.
        previous_pixel = -1
        error = diagonal_error = zero
        for step in range(width):
            column = step if row & 1 else width - 1 - step
            offset = 4 * column + 4
            color_index = int(indices[row, column])
            index = row * width + column
            pixel = load_pixel(values, n_channels, index)
            point = embed_pixel(pixel, space)
            table_offset = color_index * TABLE_ROWS * _N_CANDIDATES
            above_error = _load_point(errors, offset, 1)
            sq_error = _compute_sq_distance(point, _load_point(flat_tables, table_offset, _N_CANDIDATES))
            next_pixel = load_pixel(values, n_channels, min(max(index + forward // 4, 0), last_index))
            is_in_run = (pixel == previous_pixel) | (pixel == next_pixel)
            if sq_error == 0 or (
                is_in_run and sq_error < _MAX_FLAT_SQ_ERROR and _is_flat_region(pixels, row, column)
            ):
                error = zero
            else:
                # Attenuate the incoming error by the contrast with the previous pixel and the one above.
                sq_spacing = parameters.sq_spacings[color_index]
                contrast = _compute_sq_distance(point, _load_point(last_points, offset - forward, 1))
                contrast += _compute_sq_distance(point, _load_point(last_points, offset, 1))
                contrast_scale = parameters.resolution_factor * (_SQ_EDGE_CONTRAST + sq_spacing / 3)
                gain = parameters.strength / 16 / (1 + contrast / contrast_scale)

                # The Floyd–Steinberg weights are 1, 5 and 3 sixteenths from above, and 7 from behind.
                row_error = _add_scaled(diagonal_error, 5.0, above_error)
                row_error = _add_scaled(row_error, 3.0, _load_point(errors, offset + forward, 1))
                target = _add_scaled(_add_scaled(point, gain, row_error), 7 * gain, error)
                candidate = find_nearest_color(parameters.tables, color_index, _N_CANDIDATES, target)
                candidate_point = _load_point(flat_tables, table_offset + candidate, _N_CANDIDATES)

                # No mixture of nearby colors can cancel an error beyond their spacing, so clip it.
                sq_limit = _LIMIT_SPACING_WEIGHT * sq_spacing + _LIMIT_ERROR_WEIGHT * sq_error
                limit = np.sqrt(parameters.resolution_factor * sq_limit)
                error = _clip_point(_add_scaled(target, -1.0, candidate_point), limit)
                color_index = parameters.candidates[color_index, candidate]
            _store_point(last_points, offset, point)
            _store_point(errors, offset, error)
            previous_pixel = pixel
            diagonal_error = above_error
            if row >= start:
                dithered[row, column] = color_index


@inline_kernel
def _is_flat_region(pixels: Array, row: int, column: int) -> bool:
    """Distinguish a flat region, which ends at edges, from a gradient band, which ends at a small step."""
    height, width, n_channels = pixels.shape
    n_equal = 0
    for dy, dx in ((0, -1), (0, 1), (-1, 0), (1, 0)):
        for distance in _FLAT_PROBE_DISTANCES:
            y = min(max(row + dy * distance, 0), height - 1)
            x = min(max(column + dx * distance, 0), width - 1)
            step: Any = 0
            for channel in range(n_channels):
                difference = np.int64(pixels[y, x, channel]) - np.int64(pixels[row, column, channel])
                step = max(step, abs(difference))
            if step > _MAX_GRADIENT_STEP:
                break
            if step:
                return False
            n_equal += 1
    return n_equal >= _MIN_FLAT_PROBES


@inline_kernel
def _add_scaled(a: Point, factor: Any, b: Point) -> Point:
    """Return a + factor × b, in float32."""
    factor = np.float32(factor)
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2], a[3] + factor * b[3]


@inline_kernel
def _compute_sq_distance(a: Point, b: Point) -> float:
    return (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2 + (a[3] - b[3]) ** 2


@inline_kernel
def _clip_point(point: Point, limit: float) -> Point:
    return (
        max(min(point[0], limit), -limit),
        max(min(point[1], limit), -limit),
        max(min(point[2], limit), -limit),
        max(min(point[3], limit), -limit),
    )


@inline_kernel
def _load_point(values: FloatArray, offset: int, stride: int) -> Point:
    return (
        values[np.uint64(offset)],
        values[np.uint64(offset + stride)],
        values[np.uint64(offset + 2 * stride)],
        values[np.uint64(offset + 3 * stride)],
    )


@inline_kernel
def _store_point(values: FloatArray, offset: int, point: Point) -> None:
    for axis in range(4):
        values[np.uint64(offset + axis)] = point[axis]
