import struct

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from PIL.PngImagePlugin import PngInfo

import covey
from covey._io.images.reader import read_image, read_pixels

SRGB = (31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
DISPLAY_P3 = (31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
# sRGB red, green and mid-gray, in Display P3.
P3_PIXELS = np.uint8([[[234, 51, 35], [117, 251, 76], [128, 128, 128]]])
SRGB_PIXELS = [[[255, 0, 0], [0, 255, 0], [128, 128, 128]]]


@pytest.fixture
def save_png(save_image):
    def save(pixels, **chunks):
        info = PngInfo()
        for name, data in chunks.items():
            info.add(name.encode(), data if isinstance(data, bytes) else struct.pack(f">{len(data)}I", *data))
        return save_image(pixels, pnginfo=info)

    return save


@pytest.mark.parametrize(
    "chunks", [{"cHRM": DISPLAY_P3}, {"cICP": bytes([12, 13, 0, 1]), "sRGB": b"\0", "gAMA": [100_000]}]
)
def test_wide_gamut_is_converted_once(save_png, tmp_path, chunks):
    path = save_png(np.dstack([P3_PIXELS, np.uint8([[255, 255, 9]])]), **chunks)
    covey.quantize(path, out=tmp_path / "out.png")
    for pixels in map(read_pixels, [path, read_image(path), tmp_path / "out.png"]):
        assert_allclose(pixels[:, :, :3], SRGB_PIXELS, atol=4)
        assert pixels[0, :, 3].tolist() == [255, 255, 9]


@pytest.mark.parametrize(
    "chunks",
    [
        {"cHRM": SRGB, "gAMA": [45455]},
        {"sRGB": b"\0", "cHRM": DISPLAY_P3, "gAMA": [100_000]},
        {"cICP": bytes([1, 13, 0, 1])},
        {"cHRM": [0] * 8, "gAMA": [0]},
    ],
)
def test_srgb_and_degenerate_chunks_change_nothing(save_png, photo, chunks):
    assert_array_equal(read_pixels(save_png(photo, **chunks)), photo)


def test_gamma_is_applied_where_it_cannot_be_inherited(save_png, tmp_path):
    path = save_png(np.uint8([[128]]), gAMA=[100_000])
    assert covey.find_palette(path).hex == ["#bcbcbc"]
    for name, palette in ("out.png", None), ("out.gif", None), ("fixed.png", "#808080,#bcbcbc"):
        covey.quantize(path, palette=palette, out=tmp_path / name)
        assert read_pixels(tmp_path / name)[0, 0, 0] == 0xBC
    with Image.open(tmp_path / "out.png") as image:
        assert image.info["gamma"] == 1


def test_hdr_is_refused(save_png):
    with pytest.raises(covey.InputError, match="HDR"):
        covey.quantize(save_png(P3_PIXELS, cICP=bytes([9, 16, 0, 1])))
