"""Plots of color palettes and quantized images."""

import io
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from PIL import Image

from covey._algorithms.quantization.color_spaces import COLOR_SPACES, to_points
from covey._algorithms.quantization.remap import measure_palette_error
from covey._algorithms.sampling import sample_indices
from covey._io.images.reader import ImageLike, read_image, read_pixels
from covey._io.images.writer import encode_image, get_image_palette
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_number, format_percent, pluralize
from covey._utils.parameters import check_choice
from covey._workflows.quantization.palette import Palette
from covey._workflows.quantization.quantizer import compute_psnr
from covey.plot._axes import ensure_axes, ensure_axes_list

_MAX_PLOTTED_PIXELS = 6000  # Trades detail for the time to draw and rotate a 3-D scatter plot.
_MIN_LABELED_WIDTH = 0.06  # The fraction of the strip that fits a hex code.
_LUMA_WEIGHTS = (0.3, 0.6, 0.1)  # Rec. 601, rounded.


class _ColorAxis(NamedTuple):
    """A plot axis: `points[:, column] * scale + offset` is a coordinate in its conventional units."""

    label: str
    column: int
    scale: float
    offset: float


_ROOT3_SCALE = 3**-0.5 / 255  # The quantizer multiplies these coordinates by 255 √3.
# The x, y and z axes of each color space.
_COLOR_AXES = {
    "rgb": [
        _ColorAxis("red", 0, 1, 127.5),
        _ColorAxis("green", 1, 1, 127.5),
        _ColorAxis("blue", 2, 1, 127.5),
    ],
    "oklab": [
        _ColorAxis("a", 1, _ROOT3_SCALE, 0),
        _ColorAxis("b", 2, _ROOT3_SCALE, 0),
        _ColorAxis("lightness", 0, _ROOT3_SCALE, 0.5),
    ],
    "hsv": [
        _ColorAxis("chroma × cos hue", 1, 1 / 255, 0),
        _ColorAxis("chroma × sin hue", 2, 1 / 255, 0),
        _ColorAxis("value", 0, _ROOT3_SCALE, 0.5),
    ],
}


def palette_strip(palette: Palette, *, equal: bool = False, ax: Axes | None = None) -> Axes:
    """Plot a palette as a horizontal strip of its colors, in order.

    Parameters
    ----------
    palette : Palette
    equal : bool, default False
        Give every color the same width. By default, widths are proportional to `palette.shares`.
    ax : Axes, optional
        By default, a new figure is created.

    Returns
    -------
    Axes
    """
    ax = ensure_axes(ax, (9, 1.3))
    widths = np.full(len(palette), 1 / len(palette)) if equal else palette.shares
    starts = np.cumsum(widths) - widths
    ax.barh(0, widths, height=1, left=starts, color=palette.hex, linewidth=0)
    for index in np.flatnonzero(widths >= _MIN_LABELED_WIDTH):
        # 255 minus the luma of the color over a white background.
        darkness = (255 - palette.colors[index]) @ _LUMA_WEIGHTS * palette.rgba[index, 3] / 255
        text_color = "white" if darkness > 128 else "black"
        text = f"{palette.hex[index]}\n{format_percent(palette.shares[index])}"
        x = starts[index] + widths[index] / 2
        ax.text(x, 0, text, color=text_color, ha="center", va="center", fontsize=7)
    ax.set(xlim=(0, 1), ylim=(-0.5, 0.5), xticks=[], yticks=[])
    ax.spines[:].set_visible(True)  # Separates a white swatch from the background.
    return ax


def color_space(
    image: ImageLike, palette: Palette | None = None, *, space: str = "rgb", ax: Any = None
) -> Axes:
    """Plot a sample of an image's pixels in a 3-D color space.

    Parameters
    ----------
    image : path, Pillow image or array
    palette : Palette, optional
        Colors to plot among the pixels, with marker areas that grow with `palette.shares`.
    space : {"rgb", "oklab", "hsv"}, default "rgb"
    ax : Axes with ``projection="3d"``, optional
        By default, a new figure is created.

    Returns
    -------
    Axes
    """
    check_choice("space", space, COLOR_SPACES)
    pixels = np.asarray(read_image(image).convert("RGBA")).reshape(-1, 4)
    pixels = pixels[pixels[:, 3] > 0]
    sample = pixels[sample_indices(len(pixels), _MAX_PLOTTED_PIXELS)]
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.figure(figsize=(6.5, 6), layout="constrained").add_subplot(projection="3d")
    if ax.name != "3d":
        raise InputError(f"ax must be created with projection='3d', not {ax.name!r}.")
    ax.computed_zorder = False  # With depth sorting, the pixels would hide the palette colors.

    _draw_colors(ax, sample, space, s=4, linewidths=0, alpha=0.6)
    if palette is not None:
        _draw_colors(ax, palette.rgba, space, s=25 + 900 * palette.shares, edgecolors="black", linewidths=1)
    x_axis, y_axis, z_axis = _COLOR_AXES[space]
    ax.set(xlabel=x_axis.label, ylabel=y_axis.label, zlabel=z_axis.label)
    ax.locator_params(nbins=4)
    ax.zaxis.set_rotate_label(True)
    ax.set_box_aspect(None, zoom=0.9)
    return ax


def _draw_colors(ax: Any, rgba: Array, space: str, **marker_properties: Any) -> None:
    rgb = rgba[:, :3]
    points = to_points(rgb, COLOR_SPACES.index(space))
    xyz = [points[:, axis.column] * axis.scale + axis.offset for axis in _COLOR_AXES[space]]
    ax.scatter(*xyz, c=rgb / 255, depthshade=False, **marker_properties)


def before_after(image: ImageLike, quantized: Image.Image, *, ax: Any = None) -> Array:
    """Plot an image beside its quantized version, with their file sizes and the PSNR.

    Parameters
    ----------
    image : path, Pillow image or array
        The size shown is that of the file for a path, and otherwise that of a PNG encoding.
    quantized : Pillow image
        The result of ``quantize(image)``. The size shown is that of a PNG encoding.
    ax : pair of Axes, optional
        By default, a new figure is created.

    Returns
    -------
    ndarray of two Axes
    """
    original = read_image(image, keep_gamma="gamma" in getattr(quantized, "info", ()))
    if getattr(quantized, "mode", None) != "P" or quantized.size != original.size:
        raise InputError(
            f"quantized must be what quantize returned for image: mode 'P' and size {original.size}."
        )
    if isinstance(image, str | os.PathLike):
        original_bytes = Path(image).stat().st_size
    else:
        buffer = io.BytesIO()
        original.save(buffer, "png")
        original_bytes = buffer.tell()
    quantized_bytes = len(encode_image(quantized, "png"))
    colors = get_image_palette(quantized)
    psnr = compute_psnr(measure_palette_error(read_pixels(np.asarray(original)), colors, np.array(quantized)))
    quality = f"{psnr:.1f} dB" if np.isfinite(psnr) else "exact"
    titles = [
        f"Original: {format_number(original_bytes / 1000)} kB",
        f"{pluralize(len(colors), 'color')}: {format_number(quantized_bytes / 1000)} kB, {quality}",
    ]

    panel_height = min(5.4 * original.height / original.width, 7) + 0.5
    panels = ensure_axes_list(ax, 2, 2, (5.5, panel_height))
    for panel, version, title in zip(panels, (original, quantized), titles, strict=True):
        panel.imshow(version.convert("RGBA"))
        panel.set_title(title)
        panel.set_axis_off()
    return panels
