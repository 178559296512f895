"""The public functions `quantize` and `find_palette`."""

import os
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np
from PIL import Image

from covey._backend.thread_pool import limit_threads
from covey._io.files import PathLike, check_outputs, expand_path, write_atomically
from covey._io.images.reader import ImageLike, list_images, read_pixels
from covey._io.images.writer import encode_image, infer_image_format
from covey._utils.exceptions import InputError
from covey._workflows.quantization.color_parsing import filter_file_paths
from covey._workflows.quantization.palette import Palette
from covey._workflows.quantization.quantizer import PixelLoader, Quantizer, load_for_format


def quantize(
    image: ImageLike,
    n_colors: int = 256,
    palette: Any = None,
    dither: float = 1.0,
    *,
    quality: float | None = None,
    keep: Any = None,
    space: str = "rgb",
    out: PathLike | None = None,
    n_jobs: int | None = None,
) -> Image.Image:
    """Reduce an image to a palette, fitted by k-means to all of its pixels.

    An image with at most `n_colors` colors is reproduced exactly. Time and memory are linear in the number
    of pixels, and the result does not depend on the number of threads.

    Parameters
    ----------
    image : path, Pillow image, or array of shape (height, width) or (height, width, n_channels)
        An array holds integers up to 255, uint16, or floats from 0 to 1. EXIF orientation and the color
        space are applied. Animations are not supported.
    n_colors : int from 1 to 256, default 256
        The maximum number of colors. Fully transparent pixels take one of them.
    palette : Palette, colors or path, optional
        Use these colors, in this order, instead of fitting a palette. Colors are names, hex codes or rows of
        numbers. A path is a file that `Palette.save` wrote, or any image of swatches.
    dither : float from 0 to 1, default 1
        The strength of error diffusion. 0 gives the lowest error per pixel and the smallest file.
    quality : float from 10 to 60, optional
        Use the fewest colors that reach this PSNR in dB. 30 is coarse; at 40 a difference is hard to see.
        Warns if `n_colors` is too low to reach it.
    keep : colors, optional
        Colors that the palette must contain exactly, in any form that `palette` accepts.
    space : {"rgb", "oklab", "hsv"}, default "rgb"
        The color space of distances. RGB gives the best PSNR; OKLab is closer to human perception.
    out : path, optional
        Also write a .png, .gif or lossless .webp file. The PNG is smaller than the one Pillow would save.
    n_jobs : int, optional
        The number of threads. By default, all cores are used.

    Returns
    -------
    PIL.Image.Image
        An sRGB image of mode P, with the orientation applied.

    Examples
    --------
    >>> quantize(np.random.default_rng(0).random((40, 60, 3)), 16).size
    (60, 40)
    """
    quantizer = Quantizer(n_colors, palette, dither, space, keep, quality)
    file_format = infer_image_format(out) if out else "png"
    if out:
        check_outputs([out], filter_file_paths(getattr(image, "filename", image), palette, keep), "out")
    with limit_threads(n_jobs):
        pixels, metadata = load_for_format(image, file_format, quantizer.has_fixed_colors)
        result = quantizer.quantize_pixels(pixels)
    result.info.update(metadata)
    if out:
        with write_atomically(out, "out") as temporary_path:
            temporary_path.write_bytes(encode_image(result, file_format))
    return result


def find_palette(
    images: ImageLike | Iterable[ImageLike],
    n_colors: int = 8,
    *,
    quality: float | None = None,
    keep: Any = None,
    space: str = "rgb",
    n_jobs: int | None = None,
) -> Palette:
    """Find the dominant colors of one image, or of several images together.

    Parameters
    ----------
    images : image, iterable of images, or directory
        Each image is in any form that `quantize` accepts. Every pixel has the same weight.
    n_colors : int from 1 to 256, default 8
        The maximum number of colors. Fully transparent pixels are ignored, and take none of them.
    quality, keep, space, n_jobs
        As in `quantize`.

    Returns
    -------
    Palette
        The colors, in order of decreasing frequency.

    Examples
    --------
    >>> find_palette(np.array([[[255, 0, 0], [255, 0, 0], [255, 0, 0], [0, 0, 255]]]), 2)
    Palette(#ff0000 75.0%, #0000ff 25.0%)
    """
    quantizer = Quantizer(n_colors, space=space, keep=keep, quality=quality)
    loaders: list[PixelLoader] = [partial(read_pixels, image) for image in collect_images(images)]
    if len(loaders) == 1:  # Several images are decoded again in each pass, which bounds memory.
        loaders = [cache(loaders[0])]
    with limit_threads(n_jobs):
        colors = quantizer.fit(loaders, count_transparent=False)
        counts = quantizer.measure_error(loaders, colors)[:, 0]
    is_visible = colors[:, 3] > 0
    if counts[is_visible].any():  # A fully transparent image keeps its transparent color.
        colors = colors[is_visible]
        counts = counts[is_visible]
    return Palette(colors, counts / counts.sum()).sorted()


def collect_images(images: Any) -> list[Any]:
    """Flatten an image, a 4-D array, a directory or an iterable of these into a list of images."""
    if isinstance(images, str | os.PathLike):
        path = expand_path(images)
        return list_images(path) if path.is_dir() else [images]
    if isinstance(images, Image.Image) or not np.iterable(images) or getattr(images, "ndim", 4) < 4:
        return [images]
    items = list(images)
    if not items:
        raise InputError("`images` is empty; pass at least one image.")
    if isinstance(items[0], list | tuple):  # Nested lists are the pixel rows of one image.
        return [items]
    return [image for item in items for image in collect_images(item)]
