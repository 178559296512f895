import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from covey._algorithms.quantization.color_spaces import (
    HSV,
    OKLAB,
    RGB,
    deduplicate_colors,
    to_colors,
    to_points,
)
from covey._algorithms.quantization.histogram import ColorHistogram
from covey._algorithms.quantization.remap import measure_palette_error, remap_pixels
from covey._algorithms.quantization.seeding import compute_initial_centers
from covey._utils.arrays import as_readonly_contiguous
from tests.naive import palette as naive


def make_random_colors(*shape, seed=0):
    """Return RGBA colors: half opaque, a few fully transparent, and the rest translucent."""
    rng = np.random.default_rng(seed)
    colors = rng.integers(256, size=(*shape, 4))
    colors[..., 3] = rng.integers(-30, 540, size=shape).clip(0, 255)
    return as_readonly_contiguous(colors, np.uint8)


@pytest.mark.parametrize("space", [RGB, OKLAB, HSV])
def test_color_space_round_trip(space):
    colors = deduplicate_colors(make_random_colors(3000))
    assert_array_equal(to_colors(to_points(colors, space), space), colors)


def test_oklab_matches_naive():
    colors = make_random_colors(500) | np.uint8([0, 0, 0, 255])
    lab = to_points(colors, OKLAB)[:, :3] / (255 * 3**0.5) + [0.5, 0, 0]
    assert_allclose(lab, naive.to_oklab(colors[:, :3]), atol=1e-3)


def test_histogram_is_exact_within_capacity():
    pixels = as_readonly_contiguous(make_random_colors(600, 500)[:, :, :3] & 0xE0)
    histogram = ColorHistogram.from_pixels(pixels, 512)
    colors, counts = np.unique(pixels.reshape(-1, 3) @ [65536, 256, 1], return_counts=True)
    actual = histogram.colors[:, :3] @ [65536, 256, 1]
    assert histogram.level == 0
    assert_array_equal(np.sort(actual), colors)
    assert_array_equal(histogram.counts[actual.argsort()], counts)


@pytest.mark.parametrize("capacity", [16, 1000, 2**15])
def test_coarse_histogram_preserves_sums_and_alpha_classes(capacity):
    pixels = make_random_colors(600, 500)
    histogram = ColorHistogram.from_pixels(pixels, capacity)
    alpha = pixels[:, :, 3]
    assert len(histogram.counts) <= capacity
    assert histogram.counts.sum() == alpha.size
    assert_array_equal(histogram.bins[:, 2:].sum(axis=0), pixels[alpha > 0].sum(axis=0))
    for level in 0, 255:
        assert histogram.counts[histogram.colors[:, 3] == level].sum() == (alpha == level).sum()


def test_initial_centers_are_means_of_separated_groups():
    rng = np.random.default_rng(0)
    groups = rng.integers(7, size=900)
    weights = rng.random(900) + 0.1
    points = (rng.uniform(-100, 100, (7, 3))[groups] + rng.normal(size=(900, 3))).astype(np.float32)
    means = [
        np.average(points[groups == group], axis=0, weights=weights[groups == group]) for group in range(7)
    ]
    centers = compute_initial_centers(points, weights, 7)
    assert_allclose(np.sort(centers, axis=0), np.sort(means, axis=0), atol=1e-3)


def test_initial_centers_are_limited_by_distinct_points():
    centers = compute_initial_centers(np.float32([[1], [1], [5]]), np.ones(3), 4)
    assert_allclose(np.sort(centers, axis=0), [[1], [5]])


@pytest.mark.parametrize("n_colors", [1, 2, 16, 17, 100, 256])
def test_remap_and_error_match_naive(n_colors):
    pixels = make_random_colors(40, 50)
    colors = make_random_colors(n_colors, seed=1).copy()
    colors[0, 3] = 255
    indices = remap_pixels(pixels, colors, RGB)
    errors = naive.compute_sq_errors(pixels, colors[indices])
    assert_allclose(errors, naive.compute_min_sq_errors(pixels, colors), rtol=1e-4, atol=1e-3)
    expected = [np.bincount(indices.ravel(), weights, n_colors) for weights in (None, errors.ravel())]
    assert_allclose(measure_palette_error(pixels, colors, indices).T, expected, rtol=1e-4, atol=1e-2)
