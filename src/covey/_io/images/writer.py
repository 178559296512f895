"""Encodes an indexed image as PNG, GIF or lossless WebP."""

import io
import struct
from pathlib import Path

import deflate
import numpy as np
from PIL import Image

from covey._io.files import PathLike
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError

_MAX_SIDE_BY_FORMAT = {"png": 2**31 - 1, "gif": 65535, "webp": 16383}
_DEFLATE_LEVEL = 7  # Trades file size against encoding time.
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_INDEXED_COLOR_TYPE = 3
_PNG_GAMMA_SCALE = 100_000
_METERS_PER_INCH = 0.0254


def infer_image_format(path: PathLike) -> str:
    """Return "png", "gif" or "webp" from the suffix of an output path."""
    file_format = Path(path).suffix[1:].lower()
    if file_format not in _MAX_SIDE_BY_FORMAT:
        raise InputError(f"{path} has an unsupported suffix for an indexed image; use .png, .gif or .webp.")
    return file_format


def make_indexed_image(indices: Array, colors: Array) -> Image.Image:
    """Return an image of mode P. Alpha is stored in `info`, because Pillow corrupts RGBA palettes in GIFs."""
    image = Image.fromarray(indices)
    image.putpalette(colors[:, :3].tobytes())
    alphas = colors[:, 3].tobytes()
    non_opaque_alphas = alphas.strip(b"\xff")
    if non_opaque_alphas == b"\0":  # Pillow represents a single transparent color by its index.
        image.info["transparency"] = alphas.index(0)
    elif non_opaque_alphas:
        image.info["transparency"] = alphas
    return image


def get_image_palette(image: Image.Image) -> Array:
    """Return the RGBA colors of an image of mode P."""
    copy = image.crop((0, 0, 1, 1))  # `apply_transparency` works in place, and one pixel is cheap to copy.
    copy.apply_transparency()
    return np.array(copy.getpalette("RGBA"), np.uint8).reshape(-1, 4)


def encode_image(image: Image.Image, file_format: str) -> bytes:
    """Return the file content for an image of mode P. GIF renders translucent colors as opaque."""
    max_side = _MAX_SIDE_BY_FORMAT[file_format]
    if max(image.size) > max_side:
        raise InputError(
            f"The image is {image.width:,} × {image.height:,} pixels, but {file_format} allows at most "
            f"{max_side:,} per side; use png."
        )
    if file_format == "png":
        return _encode_png(image)
    buffer = io.BytesIO()
    if file_format == "gif":
        alphas = get_image_palette(image)[:, 3]
        transparent_index = None if alphas.all() else int(alphas.argmin())
        image.save(buffer, "gif", interlace=False, transparency=transparent_index)
    else:
        image.save(buffer, "webp", lossless=True)
    return buffer.getvalue()


def _encode_png(image: Image.Image) -> bytes:
    """Write the chunks that Pillow would, but with libdeflate, which is faster and about 5% smaller."""
    colors = get_image_palette(image)
    bit_depth = next(depth for depth in (1, 2, 4, 8) if len(colors) <= 2**depth)
    packed = np.frombuffer(image.tobytes("raw", "P" if bit_depth == 8 else f"P;{bit_depth}"), np.uint8)
    # Each scanline starts with its filter type. It is 0 (none): differences of indices compress worse.
    scanlines = np.pad(packed.reshape(image.height, -1), [(0, 0), (1, 0)])

    header = struct.pack(">2I5B", *image.size, bit_depth, _PNG_INDEXED_COLOR_TYPE, 0, 0, 0)
    chunks = [_encode_chunk(b"IHDR", header)]
    if gamma := image.info.get("gamma"):
        chunks.append(_encode_chunk(b"gAMA", struct.pack(">I", round(gamma * _PNG_GAMMA_SCALE))))
    chunks.append(_encode_chunk(b"PLTE", colors[:, :3].tobytes()))
    if alphas := colors[:, 3].tobytes().rstrip(b"\xff"):
        chunks.append(_encode_chunk(b"tRNS", alphas))
    if dpi := image.info.get("dpi"):
        pixels_per_meter = [round(value / _METERS_PER_INCH) for value in dpi]
        chunks.append(_encode_chunk(b"pHYs", struct.pack(">2IB", *pixels_per_meter, 1)))
    chunks.append(_encode_chunk(b"IDAT", deflate.zlib_compress(scanlines.data, _DEFLATE_LEVEL)))
    chunks.append(_encode_chunk(b"IEND", b""))
    return b"".join([_PNG_SIGNATURE, *chunks])


def _encode_chunk(chunk_type: bytes, data: bytes | bytearray) -> bytes:
    body = chunk_type + data
    return struct.pack(">I", len(data)) + body + struct.pack(">I", deflate.crc32(body))
