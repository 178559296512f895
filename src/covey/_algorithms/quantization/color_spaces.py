"""Maps colors to four-dimensional points whose Euclidean distance is the error that a palette minimizes.

Three coordinates are RGB, OKLab or the HSV cone, centered on mid gray and premultiplied by alpha. The fourth
is transparency, scaled so that a squared distance in RGB is exactly the mean of the squared errors over a
black and a white background. Every space is scaled to about the same black-to-white distance as RGB.
"""

import colorsys
import math
from typing import Any

import numpy as np

from covey._backend.jit import inline_kernel, kernel
from covey._utils.arrays import Array, FloatArray, as_readonly_contiguous

COLOR_SPACES = ("rgb", "oklab", "hsv")
RGB, OKLAB, HSV = range(3)  # Indices into COLOR_SPACES, for kernels.
Point = tuple[Any, Any, Any, Any]  # Four float32 coordinates.

OPAQUE_ALPHA_BITS = 0xFF000000  # A packed pixel is opaque if it is at least this.
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D  # That of xorshift64*.

_MID_GRAY = 127.5
_LIGHTNESS_SCALE = math.sqrt(3)  # The diagonal of the unit RGB cube.
_TRANSPARENCY_SCALE = _LIGHTNESS_SCALE / 2

_LEVELS = np.arange(256) / 255
_SRGB_TO_LINEAR = np.where(_LEVELS <= 0.04045, _LEVELS / 12.92, ((_LEVELS + 0.055) / 1.055) ** 2.4)
# Björn Ottosson's matrices: from linear sRGB to LMS cone responses, and from their cube roots to OKLab.
_LINEAR_TO_LMS = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ]
)
_LMS_TO_LAB = (255 * _LIGHTNESS_SCALE) * np.array(
    [
        [0.2104542553, 0.7936177850, -0.0040720468],
        [1.9779984951, -2.4285922050, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.8086757660],
    ]
)


def to_points(colors: Array, space: int) -> FloatArray:
    """Return the (n, 4) float32 coordinates of gray, RGB or RGBA bytes, whose last axis is the channels."""
    n_channels = colors.shape[-1]
    points = np.empty((colors.size // n_channels, 4), np.float32)
    _embed_pixels(as_readonly_contiguous(colors, np.uint8).reshape(-1), n_channels, space, points)
    return points


def to_colors(points: FloatArray, space: int) -> Array:
    """Invert `to_points`. Return RGBA bytes, clipped to the sRGB gamut."""
    alpha = 255 - points[:, 3:].astype(float) / _TRANSPARENCY_SCALE
    unpremultiplied = points[:, :3] * 255 / np.maximum(alpha, 1e-3)
    if space == RGB:
        rgb = unpremultiplied + _MID_GRAY
    elif space == OKLAB:
        unpremultiplied[:, 0] += _MID_GRAY * _LIGHTNESS_SCALE
        lms = np.linalg.solve(_LMS_TO_LAB, unpremultiplied.T) ** 3
        rgb = np.interp(np.linalg.solve(_LINEAR_TO_LMS, lms).T, _SRGB_TO_LINEAR, np.arange(256))
    else:
        height, x, y = unpremultiplied.T
        value = np.maximum(height / _LIGHTNESS_SCALE + _MID_GRAY, 1e-3)
        hue = np.arctan2(y, x) / math.tau % 1
        saturation = np.hypot(x, y) / value
        rgb = np.array(list(map(colorsys.hsv_to_rgb, hue, saturation, value)))
    return _clear_transparent_colors(np.rint(np.hstack([rgb, alpha])).clip(0, 255).astype(np.uint8))


def deduplicate_colors(colors: Array) -> Array:
    """Return the distinct RGBA colors in order of first appearance. Fully transparent colors are equal."""
    colors = np.ascontiguousarray(_clear_transparent_colors(colors))
    _, first_indices = np.unique(colors.view(np.uint32), return_index=True)
    return colors[np.sort(first_indices)]


def _clear_transparent_colors(colors: Array) -> Array:
    return np.where(colors[:, 3:] > 0, colors, 0)


@inline_kernel
def load_pixel(values: Array, n_channels: int, index: int) -> Any:
    """Pack pixel `index` of a flat gray, RGB or RGBA array as 0xAABBGGRR. A fully transparent pixel is 0."""
    offset = np.uint64(index * n_channels)  # Unsigned indices skip Numba's check for negative ones.
    if n_channels == 1:
        return np.int64(values[offset]) * 0x010101 | OPAQUE_ALPHA_BITS
    alpha = 255 if n_channels == 3 else np.int64(values[offset + np.uint64(3)])
    green = np.int64(values[offset + np.uint64(1)])
    blue = np.int64(values[offset + np.uint64(2)])
    return np.int64(values[offset]) | green << 8 | blue << 16 | alpha << 24 if alpha else 0


@inline_kernel
def hash_pixel(pixel: int) -> int:
    """Return a multiplicative hash whose low 24 bits are usable."""
    return pixel * _HASH_MULTIPLIER >> 40


@inline_kernel
def embed_pixel(pixel: int, space: int) -> Point:
    """Return the coordinates of a packed pixel."""
    red = pixel & 255
    green = pixel >> 8 & 255
    blue = pixel >> 16 & 255
    alpha = pixel >> 24 & 255
    if space == RGB:
        x, y, z = red - _MID_GRAY, green - _MID_GRAY, blue - _MID_GRAY
    elif space == OKLAB:
        x, y, z = _apply_matrix(
            _LINEAR_TO_LMS, _SRGB_TO_LINEAR[red], _SRGB_TO_LINEAR[green], _SRGB_TO_LINEAR[blue]
        )
        x, y, z = _apply_matrix(_LMS_TO_LAB, x ** (1 / 3), y ** (1 / 3), z ** (1 / 3))
        x -= _MID_GRAY * _LIGHTNESS_SCALE
    else:
        x, y, z = _to_hsv_cone(red, green, blue)
    opacity = alpha * (1 / 255)
    return (
        np.float32(x * opacity),
        np.float32(y * opacity),
        np.float32(z * opacity),
        np.float32((255 - alpha) * _TRANSPARENCY_SCALE),
    )


@inline_kernel
def _apply_matrix(matrix: FloatArray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@inline_kernel
def _to_hsv_cone(red: int, green: int, blue: int) -> tuple[float, float, float]:
    """Return value, and chroma as a vector at the hue angle: hue wraps around, and vanishes near black."""
    value = max(red, green, blue)
    chroma = value - min(red, green, blue)
    if value == red:
        scaled_hue = green - blue
    elif value == green:
        scaled_hue = 2 * chroma + blue - red
    else:
        scaled_hue = 4 * chroma + red - green
    hue = scaled_hue * (math.pi / 3) / max(chroma, 1)
    return (value - _MID_GRAY) * _LIGHTNESS_SCALE, chroma * math.cos(hue), chroma * math.sin(hue)


@kernel
def _embed_pixels(values: Array, n_channels: int, space: int, points: FloatArray) -> None:
    for i in range(len(points)):
        pixel = load_pixel(values, n_channels, i)
        points[i, 0], points[i, 1], points[i, 2], points[i, 3] = embed_pixel(pixel, space)
