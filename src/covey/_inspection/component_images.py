"""Display intensities of images and of their principal components, for reports and plots."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from covey._results.components import ImagePreviews
from covey._utils.arrays import Array, FloatArray

IntensityRange = tuple[float, float]  # The values that are displayed as black and as white.

# Loadings above this quantile of the magnitudes saturate. Otherwise a few pixels take all of the contrast.
_SATURATION_QUANTILE = 0.999
# With the original, this fills one six-column row of the report.
_MAX_RECONSTRUCTIONS = 5
# The longer side of a mosaic in pixels, and the bounds on its cell count per side. More cells hide fewer
# images, but show each one smaller.
_MOSAIC_SIZE = 1056
_MIN_MOSAIC_CELLS = 8
_MAX_MOSAIC_CELLS = 24


def normalize_intensity(values: Array, intensity_range: IntensityRange) -> FloatArray:
    """Map `intensity_range` linearly to [0, 1], and clip the values outside it."""
    black, white = intensity_range
    return (np.subtract(values, black, dtype=float) / (white - black or 1)).clip(0, 1)


def compute_component_range(component: FloatArray) -> IntensityRange:
    """Return a symmetric intensity range, so that a loading of zero is mid-gray."""
    magnitudes = abs(component)
    limit = float(np.quantile(magnitudes, _SATURATION_QUANTILE)) or float(magnitudes.max())
    return -limit, limit


def select_component_counts(n_components: int) -> list[int]:
    """Return geometrically spaced counts from 1 to `n_components`, at which to show reconstructions."""
    counts = np.geomspace(1, n_components, _MAX_RECONSTRUCTIONS)
    return np.unique(counts.round().astype(int)).tolist()


def compute_image_range(images: Array) -> IntensityRange:
    """Return the full range of uint8 images, and the observed range of any other dtype."""
    return (0, 255) if images.dtype == np.uint8 else (float(images.min()), float(images.max()))


def build_previews(
    mean: FloatArray,
    components: FloatArray,
    reconstructions: Sequence[Array],
    component_counts: Sequence[int],
    image_range: IntensityRange,
) -> ImagePreviews:
    """Convert images to uint8: each component by its own range, and all the others by `image_range`.

    `reconstructions` holds the stack of originals, then one stack for each of `component_counts`.
    """
    return ImagePreviews(
        mean=_to_uint8(mean, image_range),
        components=[_to_uint8(component, compute_component_range(component)) for component in components],
        reconstructions=[
            [_to_uint8(image, image_range) for image in versions]
            for versions in zip(*reconstructions, strict=True)
        ],
        component_counts=component_counts,
    )


def build_image_mosaic(pixels: Array, positions: FloatArray) -> Array:
    """Return a uint8 grid over 2-D `positions`, whose occupied cells show the image nearest their center.

    `pixels` has shape (n_images, height, width, channels). The second coordinate points up.
    """
    n_cells = int(np.clip(2 * len(pixels) ** 0.5, _MIN_MOSAIC_CELLS, _MAX_MOSAIC_CELLS))
    image_shape = np.array(pixels.shape[1:3])
    height, width = np.maximum(image_shape * (_MOSAIC_SIZE // n_cells) // image_shape.max(), 1).tolist()
    oriented = positions[:, ::-1] * [-1, 1]
    oriented -= oriented.min(axis=0)
    grid_positions = oriented / (oriented.max(axis=0) + np.finfo(float).tiny) * (n_cells - 1)
    cells = grid_positions.round().astype(int)
    order = np.argsort(((grid_positions - cells) ** 2).sum(axis=1))
    nearest_indices = order[np.unique(cells[order], axis=0, return_index=True)[1]]

    image_range = compute_image_range(pixels)
    mosaic = Image.new("RGB", (n_cells * width, n_cells * height), "white")
    for index in nearest_indices:
        rgb = np.broadcast_to(_to_uint8(pixels[index], image_range), (*image_shape, 3))
        row, column = cells[index].tolist()
        mosaic.paste(Image.fromarray(rgb).resize((width, height)), (column * width, row * height))
    return np.asarray(mosaic)


def _to_uint8(values: Array, intensity_range: IntensityRange) -> Array:
    return (255 * normalize_intensity(values, intensity_range)).round().astype(np.uint8)
