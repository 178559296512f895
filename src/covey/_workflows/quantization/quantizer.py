"""Fits a palette to one or more images, and converts an image to palette indices."""

import math
import warnings
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
from PIL import Image

from covey._algorithms.quantization.color_spaces import COLOR_SPACES, deduplicate_colors
from covey._algorithms.quantization.dithering import dither_pixels, expand_palette
from covey._algorithms.quantization.fit import find_exact_palette, fit_palette
from covey._algorithms.quantization.histogram import ColorHistogram
from covey._algorithms.quantization.remap import measure_palette_error, remap_pixels
from covey._backend.thread_pool import fold_tasks
from covey._io.images.reader import ImageLike, read_image, read_pixels
from covey._io.images.writer import make_indexed_image
from covey._utils.arrays import Array, FloatArray, as_readonly_contiguous
from covey._utils.exceptions import InputError
from covey._utils.formatting import pluralize
from covey._utils.parameters import check_choice, check_number, format_option
from covey._utils.progress import report_stage
from covey._workflows.quantization.color_parsing import MAX_COLORS, parse_colors

T = TypeVar("T")
PixelLoader = Callable[[], Array]  # Returns the pixels of one image. Each call may decode the file again.

_TRANSPARENT = np.zeros((1, 4), np.uint8)
_LUMA_WEIGHTS = (3, 6, 1)  # Approximate. They only order the palette.
_MIN_PSNR = 10
_MAX_PSNR = 60
_MAX_DPI = 1e6
# The larger histogram gains 0.02 dB, which is worth its time only for a large image.
_HISTOGRAM_CAPACITY = 2**15
_LARGE_HISTOGRAM_CAPACITY = 65_000
_LARGE_IMAGE_BYTES = 2**23


class Quantizer:
    """The validated parameters of `quantize`, applicable to any number of images."""

    def __init__(
        self,
        n_colors: int = MAX_COLORS,
        palette: Any = None,
        dither: float = 0.0,
        space: str = "rgb",
        keep: Any = None,
        quality: float | None = None,
    ) -> None:
        check_number("n_colors", n_colors, 1, MAX_COLORS, integer=True)
        check_number("dither", dither, 0, 1)
        check_choice("space", space, COLOR_SPACES)
        if quality is not None:
            check_number("quality (PSNR in dB)", quality, _MIN_PSNR, _MAX_PSNR)
        if palette is not None and (keep is not None or quality is not None):
            raise InputError(
                f"{format_option('palette')} fixes every color, so it cannot be combined with "
                f"{format_option('keep')} or {format_option('quality')}."
            )
        self.n_colors = int(n_colors)
        self.dither = dither
        self.quality = quality
        self.space = COLOR_SPACES.index(space)
        self.palette = None if palette is None else parse_colors(palette)
        if keep is None or (isinstance(keep, list | tuple) and not keep):
            self.keep: Array = np.empty((0, 4), np.uint8)
        else:
            self.keep = deduplicate_colors(parse_colors(keep))
        if len(self.keep) > n_colors:
            raise InputError(
                f"{format_option('keep')} has {len(self.keep)} colors, but "
                f"{format_option('n_colors', self.n_colors)} allows fewer; use at least {len(self.keep)}."
            )

    @property
    def has_fixed_colors(self) -> bool:
        """Whether some colors are given, in sRGB, rather than fitted to the image."""
        return self.palette is not None or len(self.keep) > 0

    def fit(self, loaders: Sequence[PixelLoader], count_transparent: bool = True) -> Array:
        """Return one RGBA palette for all images, ordered by alpha and then from dark to light.

        With `count_transparent=False`, the fully transparent color does not count toward `n_colors`.
        """
        histogram = _reduce_images(loaders, "Counting colors", _build_histogram, ColorHistogram.add_histogram)
        return self._fit_histogram(histogram, loaders, count_transparent)

    def measure_error(self, loaders: Sequence[PixelLoader], colors: Array) -> FloatArray:
        """Return the sum of `measure_palette_error` over all images, quantized to `colors`."""

        def measure_image(pixels: Array) -> FloatArray:
            return measure_palette_error(pixels, colors, self._assign_indices(pixels, colors))

        return _reduce_images(loaders, "Measuring the error", measure_image, np.add)

    def quantize_pixels(self, pixels: Array) -> Image.Image:
        """Return an image of mode P. A palette is fitted unless `self.palette` is set."""
        if self.palette is not None:
            colors = _add_transparent_color(self.palette, pixels)
            return make_indexed_image(self._assign_indices(pixels, colors), colors)
        histogram = _build_histogram(pixels)
        colors = self._fit_histogram(histogram, [lambda: pixels])
        if find_exact_palette(histogram, len(colors), colors) is not None:  # There is no error to diffuse.
            return make_indexed_image(remap_pixels(pixels, colors, self.space), colors)
        if self.dither and self.quality is None:
            is_kept = (colors[:, None] == self.keep).all(axis=2).any(axis=1, keepdims=True)
            colors = np.where(is_kept, colors, expand_palette(pixels, colors, self.space, self.dither))
        return make_indexed_image(self._assign_indices(pixels, colors), colors)

    def _fit_histogram(
        self, histogram: ColorHistogram, loaders: Sequence[PixelLoader], count_transparent: bool = True
    ) -> Array:
        is_visible = histogram.colors[:, 3] > 0
        fixed_colors = self.keep
        max_colors = self.n_colors
        if not is_visible.all():
            fixed_colors = deduplicate_colors(np.concatenate([_TRANSPARENT, fixed_colors]))
            if not count_transparent:
                max_colors = min(max_colors + 1, MAX_COLORS)
        min_colors = max(len(fixed_colors), len(np.unique(is_visible)))
        if max_colors < min_colors:
            raise InputError(
                f"Transparent pixels need their own palette entry, so "
                f"{format_option('n_colors', self.n_colors)} is too low; use at least {min_colors}."
            )

        @cache
        def fit_colors(n_colors: int) -> Array:
            colors = fit_palette(histogram, n_colors, self.space, fixed_colors)
            return colors[np.lexsort([colors[:, :3] @ _LUMA_WEIGHTS, colors[:, 3]])]

        @cache
        def measure_psnr(n_colors: int) -> float:
            return compute_psnr(self.measure_error(loaders, fit_colors(n_colors)))

        if self.quality is None:
            return fit_colors(max_colors)
        n_colors = bisect_left(range(max_colors), self.quality, min_colors, key=measure_psnr)
        if measure_psnr(n_colors) < self.quality:
            warnings.warn(
                f"The PSNR with {pluralize(n_colors, 'color')} is {measure_psnr(n_colors):.1f} dB, "
                f"below the requested quality of {self.quality:g} dB.",
                stacklevel=4,
            )
        return fit_colors(n_colors)

    def _assign_indices(self, pixels: Array, colors: Array) -> Array:
        indices = remap_pixels(pixels, colors, self.space)
        return dither_pixels(pixels, colors, indices, self.space, self.dither) if self.dither else indices


def load_for_format(source: ImageLike, file_format: str, needs_srgb: bool) -> tuple[Array, dict[str, Any]]:
    """Return the pixels as `file_format` can represent them, and the metadata that the output inherits.

    Unless `needs_srgb`, a PNG inherits the gamma of its input, which is lossless where converting is not.
    """
    keep_gamma = file_format == "png" and not needs_srgb
    image = source if isinstance(source, np.ndarray | list) else read_image(source, keep_gamma)
    pixels = read_pixels(np.asarray(image))
    if file_format == "gif" and pixels.shape[2] == 4:  # GIF has only binary transparency.
        alpha = (pixels[:, :, 3] >= 128) * np.uint8(255)
        pixels = as_readonly_contiguous(np.dstack([pixels[:, :, :3], alpha]))
    info = getattr(image, "info", {})
    metadata = {}
    if "dpi" in info and all(1 <= dpi < _MAX_DPI for dpi in info["dpi"]):
        metadata["dpi"] = tuple(map(float, info["dpi"]))
    if (
        keep_gamma and "gamma" in info and not {"srgb", "icc_profile"} & info.keys()
    ):  # A profile overrides gamma.
        metadata["gamma"] = info["gamma"]
    return pixels, metadata


def compute_psnr(totals: FloatArray) -> float:
    """Return the peak signal-to-noise ratio in dB from `measure_palette_error`, or infinity if exact."""
    n_pixels, sq_error = totals.sum(axis=0)
    return 10 * math.log10(255**2 * n_pixels / sq_error) if sq_error else math.inf


def _build_histogram(pixels: Array) -> ColorHistogram:
    capacity = _LARGE_HISTOGRAM_CAPACITY if pixels.size > _LARGE_IMAGE_BYTES else _HISTOGRAM_CAPACITY
    return ColorHistogram.from_pixels(pixels, capacity)


def _add_transparent_color(colors: Array, pixels: Array) -> Array:
    """Append a fully transparent color if some pixel's alpha is closer to 0 than to that of any color."""
    if pixels.shape[2] < 4 or 2 * int(pixels[:, :, 3].min()) >= colors[:, 3].min():
        return colors
    if len(colors) == MAX_COLORS:
        raise InputError(
            f"Transparent pixels need their own palette entry, but {format_option('palette')} has "
            f"{MAX_COLORS} colors; pass at most {MAX_COLORS - 1}."
        )
    return np.concatenate([colors, _TRANSPARENT])


def _reduce_images(
    loaders: Sequence[PixelLoader], title: str, summarize: Callable[[Array], T], combine: Callable[[T, T], T]
) -> T:
    """Summarize each image and combine the summaries, with at most one decoded image per thread."""
    if len(loaders) == 1:
        return summarize(loaders[0]())
    with report_stage(title, len(loaders)) as advance:

        def summarize_image(index: int) -> T:
            summary = summarize(loaders[index]())
            advance(1)
            return summary

        return fold_tasks(summarize_image, len(loaders), combine)
