"""Reads a path, a Pillow image or an array as 8-bit sRGB, with its EXIF orientation applied."""

import io
import os
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from covey._io.files import PathLike, expand_path, list_input_files
from covey._io.images.png_color import (
    ColorSpace,
    convert_to_srgb,
    parse_cicp_chunk,
    parse_color_info,
    read_cicp_chunk,
)
from covey._utils.arrays import Array, as_readonly_contiguous
from covey._utils.exceptions import InputError

ImageLike = PathLike | Image.Image | Array

MAX_PIXELS = 250_000_000  # Above the 200 million of the largest phone cameras.
IMAGE_SUFFIXES = tuple(
    f".{name}"
    for name in "avif bmp gif heic jfif jp2 jpeg jpg pbm pgm png ppm qoi tga tif tiff webp".split()  # noqa: SIM905
)
_N_PROBE_COLORS = 256
_AXIS_SWAPPING_ORIENTATIONS = (5, 6, 7, 8)
_WHITE_IS_ZERO = 0


def list_images(directory: PathLike) -> list[Path]:
    """Return the sorted image files under `directory`, recursively; see `list_input_files`."""
    files = list_input_files(Path(directory))
    paths = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()]
    if not paths:
        raise InputError(f"{directory} contains no images.")
    return paths


def read_pixels(source: ImageLike) -> Array:
    """Return a read-only, contiguous uint8 array of shape (height, width, 1, 3 or 4): gray, RGB or RGBA."""
    is_array = not isinstance(source, str | os.PathLike | Image.Image)
    pixels = np.asarray(source if is_array else read_image(source))
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4:
        raise InputError(
            f"The image array has shape {pixels.shape}; expected (height, width) or (height, width, 1 to 4)."
        )
    height, width, n_channels = pixels.shape
    _check_size("The image", width, height)
    if n_channels == 2:  # Gray and alpha.
        pixels = pixels[:, :, [0, 0, 0, 1]]
    return as_readonly_contiguous(_to_uint8(pixels))


def read_image(source: ImageLike, keep_gamma: bool = False) -> Image.Image:
    """Return an image of mode L, RGB or RGBA. It may be `source` itself, so do not modify it in place.

    The orientation and the color space are applied, so that reading the result again changes nothing.
    With `keep_gamma`, a gamma that is the only difference from sRGB stays in `info` instead.
    Raises InputError unless `source` is a valid single-frame image.
    """
    if isinstance(source, Image.Image):
        return _decode_image(source, getattr(source, "filename", "") or "The image", keep_gamma)
    if not isinstance(source, str | os.PathLike):
        pixels = read_pixels(source)
        return Image.fromarray(pixels[:, :, 0] if pixels.shape[2] == 1 else pixels)
    with expand_path(source).open("rb") as file:
        return _decode_image(file, str(source), keep_gamma)


def _decode_image(source: Any, name: str, keep_gamma: bool) -> Image.Image:
    try:
        image = source if isinstance(source, Image.Image) else Image.open(source)
        _select_main_frame(image, name)
        _check_header(image, name)
        cicp_space = _read_cicp_space(image, source, name)
        orientation = image.getexif().get(ExifTags.Base.Orientation)  # Loading a TIFF applies and removes it.
        image.load()
        is_inverted = (
            getattr(image, "tag_v2", {}).get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
        )
        image = _apply_orientation(image, orientation)
        if image.mode.startswith("I") or image.mode == "F":
            image = _reduce_gray_depth(image, is_inverted)
        return _to_srgb(image, cicp_space, keep_gamma)
    except (InputError, MemoryError):
        raise
    except UnidentifiedImageError:
        raise InputError(f"{name} is not an image in a format that Pillow reads.") from None
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} is too large: {str(error).partition(',')[0]}.") from None
    except Exception as error:  # Pillow's decoders raise many unrelated exception types.
        raise InputError(f"{name} cannot be decoded: {error}") from error


def _check_header(image: Image.Image, name: str) -> None:
    _check_size(name, *image.size)
    if image.format == "EPS":  # Pillow would execute it with Ghostscript.
        raise InputError(f"{name} is PostScript; export it as a PNG first.")


def _select_main_frame(image: Image.Image, name: str) -> None:
    """Seek to the only frame that is not a preview or a layer, or raise InputError if there are several."""
    # The extra frames of a camera's JPEG (MPO) or a Photoshop file are previews and layers of the first.
    if image.format in ("MPO", "PSD") or not getattr(image, "is_animated", False):
        return
    if image.format == "TIFF":
        initial_index = image.tell()
        frames = ImageSequence.Iterator(image)
        indices = list(islice((frame.tell() for frame in frames if not is_tiff_preview(frame)), 2))
        image.seek(indices[0] if len(indices) == 1 else initial_index)
        if len(indices) == 1:
            return
    raise InputError(f"{name} is an animation or has several pages; pass copies of its frames instead.")


def is_tiff_preview(frame: Any) -> bool:
    """Return whether either of TIFF's two subfile tags marks `frame` as a reduced-resolution copy."""
    tags = getattr(frame, "tag_v2", {})
    return bool(tags.get(ExifTags.Base.NewSubfileType, 0) & 1 or tags.get(ExifTags.Base.SubfileType) == 2)


def _read_cicp_space(image: Image.Image, source: Any, name: str) -> ColorSpace | None:
    """Return the color space in the cICP chunk of a PNG file, unless an ICC profile has to stand in."""
    if image is source or image.format != "PNG" or (data := read_cicp_chunk(source)) is None:
        return None
    space = parse_cicp_chunk(data)
    if space is None and not image.info.get("icc_profile"):
        raise InputError(f"{name} is HDR or has an unknown color space (cICP); export it as sRGB first.")
    return space


def _apply_orientation(image: Image.Image, orientation: int | None) -> Image.Image:
    if orientation in (None, 1):
        return image
    image = ImageOps.exif_transpose(image)
    if orientation in _AXIS_SWAPPING_ORIENTATIONS and "dpi" in image.info:
        image.info["dpi"] = image.info["dpi"][::-1]
    return image


def _check_size(name: str, width: int, height: int) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(f"{name} is {width} × {height} pixels; the limit is 1 to {MAX_PIXELS:,} in total.")


def _to_uint8(values: Array) -> Array:
    """Rescale to 0..255 from the range that the dtype implies."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise InputError(f"The image array has dtype {values.dtype}; expected numbers.")
    if values.dtype.kind in "bf":
        white_level = 1
    elif values.dtype.type is np.uint16:
        white_level = 65535
    else:
        white_level = 255
    minimum = float(values.min())
    maximum = float(values.max())
    if not -0.5 <= minimum * 255 / white_level <= maximum * 255 / white_level < 255.5:  # Rejects NaN too.
        raise InputError(
            f"Pixels of dtype {values.dtype} must range from 0 to {white_level}, "
            f"not {minimum:g} to {maximum:g}."
        )
    scaled = np.multiply(values, 255 / white_level, dtype=np.float32)
    return np.rint(scaled, out=scaled).astype(np.uint8)


def _to_srgb(image: Image.Image, cicp_space: ColorSpace | None, keep_gamma: bool) -> Image.Image:
    """Apply the first of cICP, the ICC profile, and the PNG chunks sRGB, cHRM and gAMA, as PNG specifies."""
    if image.mode == "La":  # Pillow converts this mode only to LA.
        image = image.convert("LA")
    color_mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    output_mode = "RGBA" if image.has_transparency_data else color_mode
    unmanaged = image if image.mode == output_mode else image.convert(output_mode)
    profile = image.info.get("icc_profile")
    if profile and not cicp_space:
        transform = _build_srgb_transform(profile, "CMYK" if image.mode == "CMYK" else color_mode)
        if not transform:
            return unmanaged
        converted = transform.apply(
            (unmanaged if output_mode == "RGBA" else image).convert(transform.input_mode)
        )
    elif space := cicp_space or parse_color_info(image.info, keep_gamma):
        converted = convert_to_srgb(unmanaged.convert("L" if output_mode == "L" else "RGB"), space)
    else:
        return unmanaged
    if output_mode == "RGBA":
        converted.putalpha(unmanaged.getchannel("A"))
    converted.info = {key: value for key, value in image.info.items() if key == "dpi"}
    return converted


def _reduce_gray_depth(image: Image.Image, is_inverted: bool) -> Image.Image:
    """Rescale 16-bit or floating-point grayscale to 8 bits. Pillow's `convert` would clip it.

    `is_inverted` is TIFF's WhiteIsZero, which Pillow applies only up to 8 bits.
    """
    values = np.asarray(image)
    if image.mode == "I":
        values = values.astype(np.uint16 if 0 <= values.min() <= values.max() <= 65535 else np.int32)
    levels = _to_uint8(values)
    gray = Image.fromarray(255 - levels if is_inverted else levels)
    gray.info = image.info.copy()
    if "transparency" in gray.info:
        gray.putalpha(Image.fromarray(values != gray.info.pop("transparency")))
    return gray


@lru_cache(maxsize=8)
def _build_srgb_transform(profile: bytes, mode: str) -> Any:
    """Return the transform from an ICC profile to sRGB, or None if it is the identity or is invalid.

    Image viewers also ignore an invalid profile.
    """
    from PIL import ImageCms

    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if source.profile.xcolor_space.strip() == "RGB" and mode == "L":
            mode = "RGB"
        transform = ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    except ImageCms.PyCMSError:
        return None
    # Most profiles are equivalent to sRGB. Detecting that on a few colors avoids converting every pixel.
    probe_bytes = np.random.default_rng(0).bytes(_N_PROBE_COLORS * len(mode))
    probe = Image.frombytes(mode, (_N_PROBE_COLORS, 1), probe_bytes)
    difference = np.asarray(transform.apply(probe), dtype=int) - np.asarray(probe.convert("RGB"))
    return transform if np.abs(difference).max() > 1 else None
