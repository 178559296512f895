import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image, ImageCms

import covey
from covey._io.images.reader import list_images, read_image, read_pixels
from tests.naive.palette import compute_psnr, to_rgba

RED = [255, 0, 0]
BLUE = [0, 0, 255]


def make_srgb_profile():
    return ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def make_red_blue_swapped_profile():
    return make_srgb_profile().replace(b"rXYZ", b"swap").replace(b"bXYZ", b"rXYZ").replace(b"swap", b"bXYZ")


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp"])
def test_orientation_is_applied_once(save_image, tmp_path, name):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path = save_image(np.uint8([[RED, BLUE]]), name, exif=exif, lossless=True)
    result = covey.quantize(path, out=tmp_path / "out.png")
    assert_array_equal(result.convert("RGB"), [[RED], [BLUE]])
    assert not result.getexif()
    assert_array_equal(read_pixels(tmp_path / "out.png"), [[RED], [BLUE]])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_profile_is_applied_and_dropped(save_image, mode):
    path = save_image(
        Image.new("RGB", (1, 1), "red").convert(mode), icc_profile=make_red_blue_swapped_profile()
    )
    assert covey.find_palette(path).hex == ["#0000ff"]
    result = covey.quantize(path)
    assert_array_equal(result.convert("RGB"), [[BLUE]])
    assert "icc_profile" not in result.info


@pytest.mark.parametrize("profile", [make_srgb_profile(), b"not a profile"], ids=["srgb", "invalid"])
def test_srgb_and_invalid_profiles_are_ignored(save_image, rgba_photo, profile):
    assert_array_equal(read_pixels(save_image(rgba_photo, icc_profile=profile)), rgba_photo)


@pytest.mark.parametrize("suffix", ["avif", "bmp", "gif", "jp2", "jpg", "ppm", "qoi", "tga", "tiff", "webp"])
def test_common_formats_are_read(save_image, suffix):
    path = save_image(Image.new("RGB", (8, 8), (200, 100, 50)), f"a.{suffix}")
    assert_allclose(to_rgba(covey.quantize(path)), np.tile([200, 100, 50, 255], (8, 8, 1)), atol=3)


@pytest.mark.parametrize(
    "mode", ["1", "L", "LA", "La", "P", "PA", "RGBa", "RGBX", "HSV", "YCbCr", "LAB", "CMYK"]
)
def test_white_is_preserved_in_every_mode(mode):
    image = (
        Image.new("RGB", (2, 2), "white").convert({"La": "LA", "RGBa": "RGBA"}.get(mode, mode)).convert(mode)
    )
    assert_allclose(to_rgba(covey.quantize(image)), 255, atol=1)


def test_cmyk_key_channel_is_not_read_as_alpha(save_image):
    path = save_image(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "cmyk.jpg")
    assert_allclose(to_rgba(covey.quantize(path)), np.tile([*RED, 255], (8, 8, 1)), atol=2)


@pytest.mark.parametrize("name", ["deep.png", "deep.tiff", "deep.pgm"])
def test_16_bit_gray_is_rescaled(save_image, name):
    result = covey.quantize(save_image(np.uint16([[0, 32896, 65535]]), name), 3)
    assert_array_equal(result.convert("L"), [[0, 128, 255]])


def test_palette_transparency_round_trip(save_image, tmp_path):
    image = Image.fromarray(np.uint8([[0, 1]]))
    image.putpalette([*RED, *BLUE])
    result = covey.quantize(save_image(image, transparency=bytes([0, 128])), out=tmp_path / "covey.png")
    for path in tmp_path / "covey.png", save_image(result, "pillow.png"):
        with Image.open(path) as reopened:
            assert_array_equal(to_rgba(reopened), [[[0, 0, 0, 0], [*BLUE, 128]]])


def test_pixels_are_invariant_to_dtype_and_layout(photo):
    variants = [
        photo / 255,
        np.float32(photo) / 255,
        photo.astype(int),
        (photo * np.uint16(257)).astype(">u2"),
        np.asfortranarray(photo),
        photo[::-1].copy()[::-1],
        Image.fromarray(photo),
        photo.tolist(),
    ]
    for variant in variants:
        assert_array_equal(read_pixels(variant), photo)


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.full((2, 2, 3), 200.0), "from 0 to 1"),
        (np.full((2, 2, 3), np.nan), "from 0 to 1"),
        (np.full((2, 2), -1), "from 0 to 255"),
        (np.zeros((3, 8, 8)), "shape"),
        (np.zeros((0, 4, 3)), "4 × 0"),
        (np.array([["a"]]), "numbers"),
        (None, "shape"),
    ],
)
def test_invalid_arrays_raise(array, message):
    with pytest.raises(covey.InputError, match=message):
        covey.quantize(array)


@pytest.mark.parametrize("name", ["a.gif", "a.png", "a.webp", "a.tiff"])
def test_animation_raises(save_image, name):
    path = save_image(
        Image.new("RGB", (4, 4), "red"), name, save_all=True, append_images=[Image.new("RGB", (4, 4))]
    )
    with pytest.raises(covey.InputError, match="animation"):
        covey.quantize(path)


@pytest.mark.parametrize("preview_index", [0, 1])
@pytest.mark.parametrize("tags", [{ExifTags.Base.NewSubfileType: 1}, {ExifTags.Base.SubfileType: 2}])
def test_tiff_preview_is_ignored(save_image, photo, preview_index, tags):
    preview = Image.new("L", (4, 4))
    preview.encoderinfo = {"tiffinfo": tags}
    frames = [Image.fromarray(photo)]
    frames[0].encoderinfo = {"tiffinfo": {}}
    frames.insert(preview_index, preview)
    path = save_image(frames[0], "a.tif", save_all=True, append_images=frames[1:])
    assert_array_equal(read_pixels(path), photo)


@pytest.mark.parametrize("levels", [np.uint16([[0, 20000, 65535]]), np.float32([[0, 0.305, 1]])])
def test_white_is_zero_tiff_is_inverted(save_image, levels):
    path = save_image(levels, "a.tif", tiffinfo={ExifTags.Base.PhotometricInterpretation: 0})
    assert read_pixels(path).ravel().tolist() == [255, 177, 0]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize(("orientation", "dpi"), [(3, (200, 100)), (5, (100, 200)), (6, (100, 200))])
def test_resolution_follows_orientation(save_image, photo, name, orientation, dpi):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = covey.quantize(save_image(photo[:8, :16], name, exif=exif, dpi=(200, 100)))
    assert image.size == ((16, 8) if orientation == 3 else (8, 16))
    assert image.info["dpi"] == pytest.approx(dpi, abs=0.1)


def test_mpo_preview_frame_is_ignored(save_image, photo):
    path = save_image(photo, "a.jpg", format="MPO", save_all=True, append_images=[Image.new("RGB", (4, 4))])
    assert read_pixels(path).shape == photo.shape


@pytest.mark.parametrize("pillow_limit", [None, 10**8])
def test_oversized_image_raises_before_decoding(save_image, monkeypatch, pillow_limit):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", pillow_limit)
    path = save_image(np.uint8([[0]]))
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", 30_000, 30_000) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(covey.InputError, match="limit"):
        read_pixels(path)


@pytest.mark.parametrize("length", [0, 10, 2000])
def test_truncated_file_raises_with_filename(save_image, photo, length):
    path = save_image(photo, "truncated.jpg")
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(covey.InputError, match=r"truncated\.jpg"):
        read_pixels(path)


def test_psnr_of_all_real_images(shared_data):
    for path in list_images(shared_data / "images"):
        pixels = read_pixels(np.asarray(read_image(path, keep_gamma=True)))
        original = np.repeat(pixels, 3, axis=2) if pixels.shape[2] == 1 else pixels
        with np.errstate(divide="ignore"):
            assert compute_psnr(original[::3, ::3], to_rgba(covey.quantize(path))[::3, ::3]) > 27, path


def test_real_exif_orientations_agree(shared_data):
    a, b = (read_pixels(shared_data / f"images/exif/Portrait_{tag}.jpg")[::8, ::8] for tag in (2, 6))
    assert compute_psnr(a, b) > 25
