"""Reads a set of images into one array, at a common size."""

import os
import re
import warnings
import zipfile
import zlib
from collections.abc import Sequence
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np
import polars as pl
from PIL import Image, ImageOps, ImageSequence

from covey._backend.thread_pool import map_tasks
from covey._io.files import expand_path, get_stem, list_input_files
from covey._io.images.reader import IMAGE_SUFFIXES, is_tiff_preview, list_images, read_image
from covey._io.tables.options import OutputFormat
from covey._utils import progress
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.formatting import format_list, pluralize, quote_text, truncate_text
from covey._utils.parameters import format_option

Size = tuple[int, int]  # (width, height)
SizeLike = Size | str | None

# The files that `covey reduce` writes for images. They are never read back as input.
PREVIEW_FILENAMES = ("mean.png", "components.png", "reconstructions.png")
_SCORE_FILENAMES = tuple(f"scores.{suffix}" for suffix in get_args(OutputFormat))
_OUTPUT_FILENAMES = (*PREVIEW_FILENAMES, *_SCORE_FILENAMES, "report.html", "variance.csv")

_GIGABYTE = 1 << 30
# Limits on the inferred size, which trade detail for time and memory. Bytes count the whole stack.
_DEFAULT_MAX_SIDE = 512
_DEFAULT_MAX_BYTES = _GIGABYTE
# The limit for an explicit `size` and for a multi-page file.
_MAX_BYTES = 8 * _GIGABYTE
# The number of images whose sizes are measured. Each is decoded an extra time.
_SIZE_SAMPLE_COUNT = 15
# Bounds on the text that a message quotes.
_MAX_QUOTED_ERRORS = 3
_MAX_ERROR_LENGTH = 300
_MAX_NAME_LENGTH = 200


class ImageStack(NamedTuple):
    """Images of equal size, and their provenance."""

    pixels: Array  # Shape (n_images, height, width, 1 or 3).
    metadata: pl.DataFrame  # One row per image. The first column is its name.
    name: str = "images"
    paths: Sequence[Path] = ()
    notes: Sequence[str] = ()
    skipped: Sequence[tuple[str, str]] = ()  # (name, error message) of each unreadable image.

    @property
    def size(self) -> Size:
        return self.pixels.shape[2], self.pixels.shape[1]

    @property
    def is_color(self) -> bool:
        return self.pixels.shape[3] > 1

    @property
    def image_shape(self) -> tuple[int, ...]:
        """(height, width, 3) for color, and (height, width) for grayscale."""
        return self.pixels.shape[1:] if self.is_color else self.pixels.shape[1:3]


def read_image_stack(data: Any, size: SizeLike) -> ImageStack | None:
    """Return the images in `data`, or None if `data` should be read as a table."""
    size = _parse_size(size)
    if isinstance(data, np.ndarray):
        return _read_array(data, size) if data.ndim > 2 else None
    if isinstance(data, list | tuple):
        return _read_sequence(data, size)
    if not isinstance(data, str | os.PathLike):
        return None

    path = expand_path(data)
    if path.is_dir():
        return _read_directory(path, size)
    stack = None
    if path.suffix.lower() in (".npy", ".npz"):
        stack = _read_numpy_file(path, size)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        stack = _read_multipage_file(path, size)
    return None if stack is None else stack._replace(name=get_stem(path), paths=[path])


def _parse_size(size: SizeLike) -> Size | None:
    if size is None:
        return None
    sides: Any = size
    if isinstance(size, str):
        sides = [int(side) if side.isdecimal() else None for side in re.split("[xX×]", size.replace(" ", ""))]
    if np.shape(sides) != (2,) or not all(isinstance(side, Integral) and int(side) > 0 for side in sides):
        raise InputError(
            f"{format_option('size', size)} is not a size; use a positive width and height, such as 64x48."
        )
    return int(sides[0]), int(sides[1])


def _make_default_names(n_images: int) -> list[str]:
    return [f"image {index + 1}" for index in range(n_images)]


def _read_sequence(items: Sequence[Any], size: Size | None) -> ImageStack | None:
    """Read a list of paths, Pillow images or arrays. Any other list is the rows of a table."""
    if not items or not all(
        isinstance(item, str | os.PathLike | Image.Image) or getattr(item, "ndim", 0) > 1 for item in items
    ):
        return None
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    names = list(map(str, paths)) if len(paths) == len(items) else _make_default_names(len(items))
    return _load_images(items, names, size)._replace(paths=paths)


def _read_array(array: Array, size: Size | None) -> ImageStack:
    """Keep the dtype and range of `array`, unless it must be resized or has an alpha channel."""
    pixels = array[..., None] if array.ndim == 3 else array
    has_valid_shape = pixels.ndim == 4 and 1 <= pixels.shape[3] <= 4 and pixels.size > 0
    if not has_valid_shape or pixels.dtype.kind not in "biuf":
        raise InputError(
            "An image stack must be numeric, with shape (n, height, width) or (n, height, width, 1 to 4); "
            f"got dtype {array.dtype} and shape {array.shape}."
        )
    names = _make_default_names(len(pixels))
    has_alpha = pixels.shape[3] in (2, 4)
    if size is not None or has_alpha or len(pixels) < 2:  # `_load_images` rejects a single image.
        return _load_images(list(pixels), names, size)
    return ImageStack(np.ascontiguousarray(pixels), pl.DataFrame({"image": names}))


def _read_numpy_file(path: Path, size: Size | None) -> ImageStack | None:
    """Read a .npy or .npz file. In an archive, each array with one value per image becomes metadata."""
    try:
        content = np.load(path, mmap_mode="r")
        if not isinstance(content, np.ndarray):
            with content as archive:
                content = {name: np.asarray(array) for name, array in archive.items()}
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is corrupt or contains pickled objects; save plain arrays.") from error
    if isinstance(content, np.ndarray):
        return read_image_stack(content, size)

    image_arrays = [array for array in content.values() if array.ndim > 2]
    if not image_arrays:
        return None
    if len(image_arrays) > 1:
        raise InputError(f"{path} contains {len(image_arrays)} image stacks; save exactly one.")
    stack = _read_array(image_arrays[0], size)
    columns = [
        pl.Series(name, array.astype(str))
        for name, array in content.items()
        if array.shape == stack.pixels.shape[:1] and name != "image"
    ]
    return stack._replace(metadata=stack.metadata.hstack(columns))


def _read_multipage_file(path: Path, size: Size | None) -> ImageStack:
    with path.open("rb") as file:
        try:
            image = Image.open(file)
            n_bytes = 4 * getattr(image, "n_frames", 1) * image.width * image.height  # As RGBA.
            frames = (frame for frame in ImageSequence.Iterator(image) if not is_tiff_preview(frame))
            pages = [frame.copy() for frame in frames] if n_bytes <= _MAX_BYTES else None
        except Exception as error:  # Pillow's decoders share no exception type.
            raise InputError(f"{path} is not a readable image.") from error
    if pages is None:
        raise InputError(
            f"The pages of {path} exceed the limit of {_MAX_BYTES // _GIGABYTE} GB; "
            "save them as separate files."
        )
    return _load_images(pages, _make_default_names(len(pages)), size)


def _read_directory(directory: Path, size: Size | None) -> ImageStack | None:
    """Read the images under `directory`. Return None if about two thirds of its files are not images."""
    try:
        image_paths = [path for path in list_images(directory) if not _is_previous_output(path)]
    except InputError:
        return None
    other_names = _list_other_files(directory, image_paths)
    if len(other_names) >= 2 * len(image_paths) - 1:
        return None

    stack = _load_images(image_paths, [path.relative_to(directory).as_posix() for path in image_paths], size)
    metadata = stack.metadata.with_columns(folder=pl.col("image").str.extract("^(.*)/"))
    has_subdirectories = metadata["folder"].count() > 0
    notes = list(stack.notes)
    if other_names:
        notes.append(f"Not images, so left out: {format_list([quote_text(name) for name in other_names])}.")
    return stack._replace(
        metadata=metadata if has_subdirectories else stack.metadata,
        name=get_stem(directory),
        paths=[directory, *image_paths],
        notes=notes,
    )


def _list_other_files(directory: Path, image_paths: Sequence[Path]) -> list[str]:
    """Return the relative paths of the files that are not images, hidden, or output of a previous run."""
    paths = sorted(set(list_input_files(directory)).difference(image_paths))
    return [path.relative_to(directory).as_posix() for path in paths if not _is_previous_output(path)]


def _is_previous_output(path: Path) -> bool:
    return path.name in _OUTPUT_FILENAMES and path.with_name("variance.csv").exists()


def _load_images(sources: Sequence[Any], names: Sequence[str], size: Size | None) -> ImageStack:
    """Decode `sources` in parallel into uint8, with one channel if all are gray. Skip unreadable ones."""
    width, height = size or _infer_size(sources)
    if 3 * len(sources) * width * height > _MAX_BYTES:
        raise InputError(
            f"{len(sources):,} images of {width} × {height} pixels exceed the limit of "
            f"{_MAX_BYTES // _GIGABYTE} GB; use a smaller {format_option('size')}."
        )
    pixels = np.empty((len(sources), height, width, 3), np.uint8)
    errors: dict[int, str] = {}
    resized_indices: list[int] = []

    def load_image(index: int) -> bool:
        """Fill `pixels[index]`, and return whether the image has color."""
        image = _try_read_image(sources[index])
        advance(1)
        if isinstance(image, str):
            errors[index] = image
            return False
        if image.mode == "RGBA":
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
        if image.size != (width, height):
            resized_indices.append(index)
            image = ImageOps.fit(image, (width, height))
        channels = np.atleast_3d(np.asarray(image))
        pixels[index] = channels
        return bool((channels != channels[..., :1]).any())

    with progress.report_stage("Reading the images", len(sources)) as advance:
        is_color = any(map_tasks(load_image, range(len(sources))))
    skipped = [(names[index], errors[index]) for index in sorted(errors)]
    loaded_indices = [index for index in range(len(sources)) if index not in errors]
    _report_unreadable_images(skipped, len(loaded_indices))

    # Compact in place, to avoid a second copy of the stack.
    for target_index, source_index in enumerate(loaded_indices):
        pixels[target_index] = pixels[source_index]
    n_channels = 3 if is_color else 1
    pixels = np.ascontiguousarray(pixels[: len(loaded_indices), ..., :n_channels])

    notes = []
    if resized_indices:
        notes.append(f"Scaled and cropped {pluralize(len(resized_indices), 'image')} to {width} × {height}.")
    if skipped:
        notes.append(f"Unreadable, so left out: {format_list([quote_text(name) for name, _ in skipped])}.")
    # A file name can contain bytes that are not UTF-8, which Polars rejects.
    loaded_names = [os.fsencode(names[index]).decode(errors="replace") for index in loaded_indices]
    return ImageStack(pixels, pl.DataFrame({"image": loaded_names}), notes=notes, skipped=skipped)


def _report_unreadable_images(skipped: Sequence[tuple[str, str]], n_loaded: int) -> None:
    """Raise if fewer than two images were loaded. Otherwise warn about each skipped image."""
    if n_loaded < 2:
        causes = [truncate_text(error, _MAX_ERROR_LENGTH) for _, error in skipped[:_MAX_QUOTED_ERRORS]]
        raise InputError(" ".join([f"PCA needs 2 readable images or more, not {n_loaded}.", *causes]))
    for name, error in skipped:
        message = f"Skipped {quote_text(name, _MAX_NAME_LENGTH)}: {truncate_text(error, _MAX_ERROR_LENGTH)}"
        warnings.warn(message, stacklevel=2)


def _try_read_image(source: Any) -> Image.Image | str:
    """Return the image, or the error message if it cannot be read."""
    try:
        return read_image(source)
    except (InputError, OSError) as error:
        return str(error)


def _infer_size(sources: Sequence[Any]) -> Size:
    """Return the median size of a sample of `sources`, reduced to the default limits on side and memory."""
    step = len(sources) // _SIZE_SAMPLE_COUNT + 1
    sizes = _measure_sizes(sources[::step]) or _measure_sizes(sources) or [(1, 1)]
    width, height = np.sort(sizes, axis=0)[len(sizes) // 2].tolist()
    max_area_ratio = _DEFAULT_MAX_BYTES / (3 * max(len(sources), 1) * width * height)
    factor = min(1, _DEFAULT_MAX_SIDE / max(width, height), max_area_ratio**0.5)
    return max(round(width * factor), 1), max(round(height * factor), 1)


def _measure_sizes(sources: Sequence[Any]) -> list[Size]:
    """Return the sizes of the readable images."""

    def measure_size(source: Any) -> Size | None:
        image = _try_read_image(source)
        return None if isinstance(image, str) else image.size

    return [size for size in map_tasks(measure_size, sources) if size is not None]
