"""Parses color arguments: names, hex codes, numbers, a palette file or an image of swatches."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor

from covey._algorithms.quantization.color_spaces import deduplicate_colors
from covey._io.files import expand_path
from covey._io.images.reader import ImageLike, read_image, read_pixels
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._workflows.quantization.palette import Palette

MAX_COLORS = 256
_MAX_FILE_BYTES = 2**24
_TEXT_SUFFIXES = (".json", ".gpl", ".css", ".hex", ".txt")

_BARE_HEX_CODE = re.compile(r"[0-9a-fA-F]{6}(?:[0-9a-fA-F]{2})?")
_COLOR_TOKEN = re.compile(r"\w+\([^)]*\)|[^,\s]+")  # A function such as rgb(1, 2, 3), or one word.
_FILE_SUFFIX = re.compile(r"\.[a-zA-Z]\w+$")
_GPL_COLOR = re.compile(r"^\s*(\d+)[ \t]+(\d+)[ \t]+(\d+)", re.MULTILINE)
_CSS_COLOR = re.compile(r":\s*(#\w+|(?:rgba?|hsl)\([^)]*\))")


def parse_colors(value: Any) -> Array:
    """Return the 1 to 256 RGBA colors of a `palette` or `keep` argument, in their given order."""
    if isinstance(value, Palette):
        colors = value.rgba
    elif isinstance(value, Image.Image):
        colors = _read_image_colors(value)
    elif paths := filter_file_paths(value):
        colors = _read_palette_file(paths[0])
    elif isinstance(value, str):
        colors = _parse_color_list(_COLOR_TOKEN.findall(value))
    else:
        colors = _parse_color_list(value if np.iterable(value) else [value])
    if not 1 <= len(colors) <= MAX_COLORS:
        raise InputError(f"A palette must have 1 to {MAX_COLORS} colors, not {len(colors):,}.")
    return colors


def filter_file_paths(*values: Any) -> list[Path]:
    """Return the values that name a file: path objects, and strings that end in a file suffix."""
    return [
        expand_path(value)
        for value in values
        if isinstance(value, os.PathLike) or (isinstance(value, str) and _FILE_SUFFIX.search(value))
    ]


def _parse_color_list(values: Iterable[Any]) -> Array:
    return np.array([_parse_color(value) for value in values], np.uint8).reshape(-1, 4)


def _parse_color(value: Any) -> Any:
    """Return the four RGBA bytes of one color."""
    try:
        if isinstance(value, str):
            return ImageColor.getcolor("#" + value if _BARE_HEX_CODE.fullmatch(value) else value, "RGBA")
        if np.shape(value) in ((3,), (4,)):
            channels = read_pixels(np.array([[value]]))[0, 0]
            return channels if len(channels) == 4 else (*channels, 255)
    except ValueError:
        pass
    raise InputError(
        f"{value!r:.60} is not a color; use a name, a hex code, "
        "or 3 or 4 integers up to 255 or floats up to 1."
    )


def _read_image_colors(image: ImageLike) -> Array:
    return deduplicate_colors(np.asarray(read_image(image).convert("RGBA")).reshape(-1, 4))


def _read_palette_file(path: Path) -> Array:
    suffix = path.suffix.lower()
    if suffix not in _TEXT_SUFFIXES:
        return _read_image_colors(path)
    size = path.stat().st_size
    if size > _MAX_FILE_BYTES:
        raise InputError(f"{path} has {size:,} bytes; the limit for a palette file is {_MAX_FILE_BYTES:,}.")
    text = path.read_text("utf-8-sig", errors="replace")
    if suffix == ".gpl":
        return _parse_color_list(list(map(int, rgb)) for rgb in _GPL_COLOR.findall(text))
    if suffix == ".css":
        return _parse_color_list(dict.fromkeys(_CSS_COLOR.findall(text)))
    if suffix != ".json":
        return _parse_color_list(text.split())
    try:
        document = json.loads(text)
        values = document if isinstance(document, list) else [color["hex"] for color in document["colors"]]
        return _parse_color_list(values)
    except (json.JSONDecodeError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is neither a JSON list of colors nor a palette saved by covey.") from None
