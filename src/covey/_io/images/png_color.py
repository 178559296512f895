"""Converts to sRGB the pixels of a PNG whose color space is given by its cICP, cHRM or gAMA chunk."""

import struct
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from covey._utils.arrays import FloatArray

# Chromaticities in the order of cHRM: the x and y of white, red, green and blue.
_D65 = (0.3127, 0.3290)
_P3_PRIMARIES = (0.680, 0.320, 0.265, 0.690, 0.150, 0.060)
_SRGB_CHROMATICITIES = (*_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060)
# The code points of cICP are those of ITU-T H.273.
_CHROMATICITIES_BY_CODE = {
    1: _SRGB_CHROMATICITIES,
    5: (*_D65, 0.640, 0.330, 0.290, 0.600, 0.150, 0.060),  # BT.601, 625 lines.
    6: (*_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070),  # BT.601, 525 lines.
    9: (*_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046),  # BT.2020.
    11: (0.314, 0.351, *_P3_PRIMARIES),  # DCI-P3.
    12: (*_D65, *_P3_PRIMARIES),  # Display P3.
}
# None is the sRGB curve. The video curves (1, 6, 14 and 15) are displayed with the exponent of BT.1886.
_EXPONENTS_BY_CODE = {1: 2.4, 4: 2.2, 5: 2.8, 6: 2.4, 8: 1.0, 13: None, 14: 2.4, 15: 2.4}
_NARROW_RANGE = (16, 235)
_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# Encoders write rounded sRGB chromaticities, and a gamma of 1 / 2.2, to mean sRGB.
_MATRIX_TOLERANCE = 0.005
_SRGB_GAMMA_RANGE = (0.445, 0.465)
_BLOCK_PIXELS = 2**16  # Bounds the memory of the floating-point copy.


class ColorSpace(NamedTuple):
    """An RGB color space, relative to sRGB."""

    matrix: FloatArray | None  # From linear RGB to linear sRGB; None for the primaries of sRGB.
    exponent: float | None  # Of the curve that linearizes a sample; None for that of sRGB.
    sample_range: tuple[int, int] = (0, 255)


def read_cicp_chunk(file: IO[bytes]) -> bytes | None:
    """Return the data of a PNG's cICP chunk, which Pillow skips. It moves the position of `file`."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        length, chunk_type = struct.unpack(">I4s", header)
        if chunk_type == b"IDAT":
            break
        if (length, chunk_type) == (4, b"cICP"):
            return file.read(length)
        file.seek(length + 4, 1)  # The data and its CRC.
    return None


def parse_cicp_chunk(data: bytes) -> ColorSpace | None:
    """Return the color space, or None if it is not supported, as with the HDR curves PQ and HLG."""
    primaries_code, transfer_code, _, is_full_range = data
    if primaries_code not in _CHROMATICITIES_BY_CODE or transfer_code not in _EXPONENTS_BY_CODE:
        return None
    matrix = _compute_srgb_matrix(_CHROMATICITIES_BY_CODE[primaries_code])
    return ColorSpace(matrix, _EXPONENTS_BY_CODE[transfer_code], (0, 255) if is_full_range else _NARROW_RANGE)


def parse_color_info(info: Mapping[Any, Any], keep_gamma: bool) -> ColorSpace | None:
    """Return the color space of cHRM and gAMA in Pillow's `info`, or None if no conversion is needed."""
    if "srgb" in info:
        return None
    matrix = _compute_srgb_matrix(info["chromaticity"]) if "chromaticity" in info else None
    gamma = info.get("gamma")
    if matrix is None and (keep_gamma or not gamma or _SRGB_GAMMA_RANGE[0] < gamma < _SRGB_GAMMA_RANGE[1]):
        return None
    return ColorSpace(matrix, 1 / gamma if gamma else None)


def convert_to_srgb(image: Image.Image, space: ColorSpace) -> Image.Image:
    """Convert an image of mode L or RGB. Colors outside the sRGB gamut are clipped."""
    samples = np.interp(np.arange(256), space.sample_range, (0, 1))
    linear_samples = _decode_srgb(samples) if space.exponent is None else samples**space.exponent
    if space.matrix is None or image.mode == "L":
        return image.point(_encode_srgb(linear_samples).astype(int).tolist() * len(image.mode))
    pixels = np.array(image)
    rows = pixels.reshape(-1, 3)
    for start in range(0, len(rows), _BLOCK_PIXELS):
        block = rows[start : start + _BLOCK_PIXELS]
        block[:] = _encode_srgb(linear_samples[block] @ space.matrix.T)
    return Image.fromarray(pixels)


def _decode_srgb(samples: FloatArray) -> FloatArray:
    return np.where(samples <= 0.04045, samples / 12.92, ((samples + 0.055) / 1.055) ** 2.4)


def _encode_srgb(linear: FloatArray) -> FloatArray:
    """Return sRGB samples, rounded to whole numbers from 0 to 255."""
    linear = np.clip(linear, 0, 1)
    return np.rint(255 * np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055))


def _compute_srgb_matrix(chromaticities: Sequence[float]) -> FloatArray | None:
    """Return `ColorSpace.matrix`. Degenerate chromaticities are ignored, as image viewers ignore them."""
    try:
        with np.errstate(all="raise"):
            matrix = np.linalg.solve(
                _compute_cone_matrix(_SRGB_CHROMATICITIES), _compute_cone_matrix(chromaticities)
            )
    except (np.linalg.LinAlgError, FloatingPointError):
        return None
    return None if np.abs(matrix - np.eye(3)).max() < _MATRIX_TOLERANCE else matrix


def _compute_cone_matrix(chromaticities: Sequence[float]) -> FloatArray:
    """Return the matrix from linear RGB to Bradford cone responses, relative to those of the white point."""
    x, y = np.reshape(chromaticities, (4, 2)).T
    responses = _BRADFORD @ np.array([x, y, 1 - x - y])
    primaries = responses[:, 1:] / responses[:, :1]
    return primaries * np.linalg.solve(primaries, np.ones(3))
