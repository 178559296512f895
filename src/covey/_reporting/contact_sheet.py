"""Captions the previews of image components, and arranges them in grids."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from covey._results.components import ImagePreviews, get_component_names
from covey._utils.arrays import FloatArray
from covey._utils.formatting import format_percent, pluralize

# All in pixels.
_PADDING = 8
_FONT_SIZE = 13
_CAPTION_HEIGHT = 20
_CAPTION_MARGIN = 3
_MIN_TILE_SIZE = 110  # Fits a caption such as "100 components".
# These two trade detail for file size and encoding time.
_MAX_TILE_SIZE = 512
_MAX_SHEET_WIDTH = 2000


class Tile(NamedTuple):
    """An image and its caption."""

    image: Image.Image
    caption: str


def make_component_tiles(previews: ImagePreviews, variance_ratio: FloatArray) -> list[Tile]:
    """Return a tile for each previewed component, captioned with its explained variance ratio."""
    names = get_component_names(len(previews.components))
    return [
        Tile(Image.fromarray(pixels), f"{name}: {format_percent(ratio)}")
        for name, pixels, ratio in zip(names, previews.components, variance_ratio, strict=False)
    ]


def make_reconstruction_tiles(previews: ImagePreviews) -> list[list[Tile]]:
    """Return a row of tiles for each example image: the original, then its reconstructions."""
    captions = ["original", *(pluralize(count, "component") for count in previews.component_counts)]
    return [
        [Tile(Image.fromarray(pixels), caption) for pixels, caption in zip(versions, captions, strict=True)]
        for versions in previews.reconstructions
    ]


def render_previews(previews: ImagePreviews, variance_ratio: FloatArray) -> list[Image.Image]:
    """Return the mean image, the contact sheet of components, and the contact sheet of reconstructions."""
    tiles = make_component_tiles(previews, variance_ratio)
    n_columns = math.ceil(math.sqrt(len(tiles)))
    component_rows = [tiles[start : start + n_columns] for start in range(0, len(tiles), n_columns)]
    return [
        Image.fromarray(previews.mean),
        _render_sheet(component_rows),
        _render_sheet(make_reconstruction_tiles(previews)),
    ]


def resize_for_display(image: Image.Image, max_size: int) -> Image.Image:
    """Shrink the longer side to `max_size`, or enlarge a small image by an integer factor, without blur."""
    longer_side = max(image.size)
    factor = max_size / longer_side if longer_side > max_size else math.ceil(_MIN_TILE_SIZE / longer_side)
    width = max(round(image.width * factor), 1)
    height = max(round(image.height * factor), 1)
    return image.resize((width, height), Image.Resampling.BOX)


def _render_sheet(rows: Sequence[Sequence[Tile]]) -> Image.Image:
    """Draw tiles of equal size and mode in a grid. The first row must be the longest."""
    n_columns = len(rows[0])
    first_image = rows[0][0].image
    max_size = min(_MAX_SHEET_WIDTH // n_columns, _MAX_TILE_SIZE)
    image_width, image_height = resize_for_display(first_image, max_size).size
    cell_width = max(image_width, _MIN_TILE_SIZE) + _PADDING
    cell_height = image_height + _CAPTION_HEIGHT + _PADDING
    sheet_size = (n_columns * cell_width + _PADDING, len(rows) * cell_height + _PADDING)

    sheet = Image.new(first_image.mode, sheet_size, "white")
    draw = ImageDraw.Draw(sheet)
    font = ImageFont.load_default(_FONT_SIZE)
    for row_index, row in enumerate(rows):
        for column_index, tile in enumerate(row):
            left = _PADDING + column_index * cell_width
            top = _PADDING + row_index * cell_height
            sheet.paste(resize_for_display(tile.image, max_size), (left, top))
            draw.text((left, top + image_height + _CAPTION_MARGIN), tile.caption, "black", font)
    return sheet
