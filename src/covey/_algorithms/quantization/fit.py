"""Fits a palette to a histogram: seeding and breathing k-means on a coarse copy, then Lloyd's algorithm."""

import numpy as np

from covey._algorithms.kmeans.breathing import run_breathing_kmeans
from covey._algorithms.kmeans.centers import LloydOptions
from covey._algorithms.kmeans.lloyd import run_lloyd
from covey._algorithms.quantization.color_spaces import deduplicate_colors, to_colors, to_points
from covey._algorithms.quantization.histogram import ColorHistogram
from covey._algorithms.quantization.seeding import compute_initial_centers
from covey._backend.block_matrix import ArrayMatrix
from covey._utils.arrays import Array, FloatArray

# If any color has transparency, a fifth coordinate of this magnitude marks the nearly opaque ones. It keeps
# them in separate clusters, so that opaque pixels get opaque colors.
_OPAQUE_INDICATOR = 128
_MIN_NEARLY_OPAQUE_ALPHA = 252
_MAX_SQ_SNAP_DISTANCE = 12**2  # A center this close to the majority color of its cluster is replaced by it.

# The remaining constants trade palette quality against time. A thorough search is cheap relative to the
# passes over a large image. For an icon, or a small image with many colors, it dominates and gains little.
_PIXELS_PER_EFFORT_LEVEL = 2**22
_COARSE_BINS_PER_COLOR = 48
_MIN_COARSE_BINS = 2048
_MAX_COARSE_BINS = 8192
_BREATHING_BUDGET = 200  # Cycles × colors, at effort level 0.
_MAX_BREATHING_CYCLES = 8
_MIN_PIXELS_PER_CYCLE = 1500
_COARSE_MAX_ITER = 10
_FINAL_MAX_ITER = 15
_COARSE_TOL_PER_COLOR = 0.01
_FINAL_TOL_PER_COLOR = _COARSE_TOL_PER_COLOR / 4


def fit_palette(histogram: ColorHistogram, n_colors: int, space: int, fixed_colors: Array) -> Array:
    """Return at most `n_colors` distinct RGBA colors, including `fixed_colors`, which must be distinct."""
    if (exact_palette := find_exact_palette(histogram, n_colors, fixed_colors)) is not None:
        return exact_palette
    colors = histogram.colors
    counts = histogram.counts
    n_pixels = int(counts.sum())
    n_fixed = len(fixed_colors)
    has_alpha = bool(colors[:, 3].min() < 255 or (fixed_colors[:, 3] < 255).any())

    effort_level = n_pixels // _PIXELS_PER_EFFORT_LEVEL
    n_bins = min(max(_COARSE_BINS_PER_COLOR * n_colors, _MIN_COARSE_BINS), _MAX_COARSE_BINS)
    capacity = min(n_bins * (1 + effort_level), histogram.capacity)
    coarse = ColorHistogram(capacity, histogram.level).add_histogram(histogram)
    coarse_points = _to_features(coarse.colors, space, has_alpha)
    coarse_weights = coarse.counts / coarse.counts.mean()
    centers = compute_initial_centers(coarse_points, coarse_weights, n_colors)
    centers = _prepend_fixed_centers(centers, _to_features(fixed_colors, space, has_alpha), n_colors)

    n_cycles = min(
        _BREATHING_BUDGET // n_colors + effort_level, _MAX_BREATHING_CYCLES, n_pixels // _MIN_PIXELS_PER_CYCLE
    )
    if n_cycles and len(coarse_points) > len(centers):
        matrix = ArrayMatrix(coarse_points, coarse_weights)
        options = LloydOptions(tol=_COARSE_TOL_PER_COLOR * n_colors, n_fixed=n_fixed)
        random_state = np.random.RandomState(0)
        centers = run_breathing_kmeans(matrix, centers, options, random_state, n_cycles, _COARSE_MAX_ITER)

    points = _to_features(colors, space, has_alpha)
    options = LloydOptions(tol=_FINAL_TOL_PER_COLOR * n_colors, n_fixed=n_fixed)
    matrix = ArrayMatrix(points, counts / counts.mean())
    centers, labels, *_ = run_lloyd(matrix, centers, options, _FINAL_MAX_ITER)
    palette = _from_features(centers, space)

    # Keep a background color exact, rather than tinted by the antialiased edges in its cluster.
    majority_bins = np.flatnonzero(2 * counts > np.bincount(labels, counts)[labels])
    sq_distances = ((points[majority_bins] - centers[labels[majority_bins]]) ** 2).sum(axis=1)
    snapped_bins = majority_bins[sq_distances < _MAX_SQ_SNAP_DISTANCE]
    palette[labels[snapped_bins]] = colors[snapped_bins]
    return deduplicate_colors(np.concatenate([fixed_colors, palette[n_fixed:]]))


def find_exact_palette(histogram: ColorHistogram, n_colors: int, fixed_colors: Array) -> Array | None:
    """Return `fixed_colors` and all colors of the histogram, or None if there are more than `n_colors`."""
    if histogram.level > 0 or len(histogram.counts) > n_colors:
        return None
    colors = deduplicate_colors(np.concatenate([fixed_colors, histogram.colors]))
    return colors if len(colors) <= n_colors else None


def _to_features(colors: Array, space: int, has_alpha: bool) -> FloatArray:
    """Return three color coordinates and, if `has_alpha`, transparency and the opaque indicator."""
    points = to_points(colors, space)
    if not has_alpha:
        return points[:, :3].copy()
    indicator = (colors[:, 3:] >= _MIN_NEARLY_OPAQUE_ALPHA) * np.float32(_OPAQUE_INDICATOR)
    return np.hstack([points, indicator])


def _from_features(centers: FloatArray, space: int) -> Array:
    """Return the RGBA colors of `centers`. A cluster of mostly opaque pixels gets an opaque color."""
    points = np.zeros((len(centers), 4), centers.dtype)
    points[:, :3] = centers[:, :3]
    if centers.shape[1] > 3:
        points[:, 3] = np.where(centers[:, 4] < _OPAQUE_INDICATOR / 2, centers[:, 3], 0)
    return to_colors(points, space)


def _prepend_fixed_centers(centers: FloatArray, fixed_centers: FloatArray, n_colors: int) -> FloatArray:
    """Prepend `fixed_centers`. While the total exceeds `n_colors`, each replaces its nearest center."""
    n_excess = max(len(centers) + len(fixed_centers) - n_colors, 0)
    for fixed_center in fixed_centers[:n_excess]:
        centers = np.delete(centers, ((centers - fixed_center) ** 2).sum(axis=1).argmin(), axis=0)
    return np.concatenate([fixed_centers, centers])
