import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.cluster import KMeans

import covey
from tests.naive.palette import blend_over_black_and_white, compute_psnr, compute_sq_errors, to_rgba

SPACES = ["rgb", "oklab", "hsv"]


def get_colors(image):
    image = image.copy()
    image.apply_transparency()
    return np.reshape(image.getpalette("RGBA"), (-1, 4)).tolist()


def apply_blur(image):
    return gaussian_filter(to_rgba(image), (1.5, 1.5, 0))


def make_gradient(low, high, width=512, height=300):
    return np.tile(np.linspace(low, high, width).round().astype(np.uint8)[None, :, None], (height, 1, 3))


@pytest.mark.parametrize("n_colors", [4, 16, 50])
def test_error_is_close_to_converged_kmeans(photo, n_colors):
    X = photo.reshape(-1, 3).astype(float)
    rounding_variance = 1 / 12  # Palette colors are rounded to integers.
    reference = KMeans(n_colors, random_state=0).fit(X).inertia_ / X.size + rounding_variance
    result = covey.quantize(photo, n_colors, dither=0)
    assert (result.mode, result.size, len(get_colors(result))) == ("P", (160, 120), n_colors)
    assert compute_sq_errors(photo, result).mean() < 1.02 * reference


@pytest.mark.parametrize(("n_colors", "min_psnr"), [(16, 29.33), (50, 33.92), (256, 39.55)])
def test_kodak_psnr(shared_data, n_colors, min_psnr):
    photos = [Image.open(path).convert("RGB") for path in (shared_data / "images/kodak").glob("*.png")]
    results = [covey.quantize(photo, n_colors, dither=0).convert("RGB") for photo in photos]
    errors = [
        np.mean(np.subtract(*pair, dtype=np.float32) ** 2) for pair in zip(photos, results, strict=True)
    ]
    assert np.mean(10 * np.log10(255**2 / np.array(errors))) > min_psnr


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("n_colors", [1, 2, 17, 256])
def test_image_with_few_colors_is_exact(space, n_colors):
    rng = np.random.default_rng(n_colors)
    colors = rng.integers([100, 0, 250, 1], [104, 4, 256, 3], size=(n_colors, 4)).astype(np.uint8)
    colors[::2, 3] = 255
    pixels = colors[rng.integers(n_colors, size=(40, 40))]
    assert_array_equal(to_rgba(covey.quantize(pixels, n_colors, space=space)), pixels)


def test_transparent_pixels_share_one_entry():
    pixels = np.uint8([[[255, 0, 0, 0], [0, 255, 0, 0], [0, 0, 255, 255], [255, 255, 0, 255]]])
    assert get_colors(covey.quantize(pixels, 3)) == [[0, 0, 0, 0], [0, 0, 255, 255], [255, 255, 0, 255]]
    palette = covey.find_palette(pixels, 3)
    assert dict(zip(palette.hex, palette.shares, strict=True)) == {"#0000ff": 0.5, "#ffff00": 0.5}


def test_fully_transparent_image():
    pixels = np.zeros((3, 3, 4), np.uint8)
    assert not to_rgba(covey.quantize(pixels)).any()
    assert covey.find_palette(pixels).hex == ["#00000000"]


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("n_colors", [2, 5, 64])
@pytest.mark.parametrize("dither", [0, 1])
def test_opaque_and_transparent_pixels_keep_their_alpha(rgba_photo, space, n_colors, dither):
    result = covey.quantize(rgba_photo, n_colors, dither=dither, space=space)
    assert len(get_colors(result)) <= n_colors
    for alpha in 0, 255:
        assert (to_rgba(result)[rgba_photo[:, :, 3] == alpha, 3] == alpha).all()


def test_color_distance_does_not_overflow_uint8():
    result = covey.quantize(np.uint8([[[0, 100, 200]]]), palette=[(16, 116, 216), (3, 103, 203)])
    assert result.getpixel((0, 0)) == 1


def test_explicit_palette_keeps_order_and_gains_transparent_entry(rgba_photo):
    result = covey.quantize(rgba_photo, palette="white, #f00,0000ff rgb(1, 2, 3)")
    assert get_colors(result) == [[255] * 4, [255, 0, 0, 255], [0, 0, 255, 255], [1, 2, 3, 255], [0] * 4]
    assert (np.asarray(result)[rgba_photo[:, :, 3] == 0] == 4).all()


@pytest.mark.parametrize("space", SPACES)
@pytest.mark.parametrize("n_colors", [3, 4, 20])
def test_kept_colors_are_exact(rgba_photo, space, n_colors):
    colors = get_colors(covey.quantize(rgba_photo, n_colors, keep=["#e30613", (227, 6, 20)], space=space))
    assert len(colors) == n_colors
    assert [227, 6, 19, 255] in colors
    assert [227, 6, 20, 255] in colors


def test_keep_with_more_colors_than_image():
    result = covey.quantize(np.uint8([[0, 100, 255]]), 5, keep="red,lime,blue,cyan")
    assert len(get_colors(result)) == 5


def test_hsv_hue_wraps_around():
    pixels = np.uint8([[[255, 0, 20], [255, 20, 0], [0, 255, 255]]])
    palette = covey.find_palette(pixels, 2, space="hsv")
    assert_allclose(palette.colors, [[255, 0, 0], [0, 255, 255]], atol=2)


@pytest.mark.parametrize("quality", [22, 30])
def test_quality_selects_minimum_color_count(rgba_photo, quality):
    assert compute_psnr(rgba_photo, covey.quantize(rgba_photo, quality=quality)) >= quality
    result = covey.quantize(rgba_photo, quality=quality, dither=0)
    one_fewer = covey.quantize(rgba_photo, len(get_colors(result)) - 1, dither=0)
    assert compute_psnr(rgba_photo, one_fewer) < quality <= compute_psnr(rgba_photo, result)


def test_unreachable_quality_warns(photo):
    with pytest.warns(UserWarning, match="with 8 colors is .* below the requested quality of 45 dB"):
        assert len(get_colors(covey.quantize(photo, 8, quality=45))) == 8


@pytest.mark.parametrize("space", SPACES)
def test_blurred_psnr_increases_with_dither(photo, space):
    psnrs = [
        compute_psnr(apply_blur(photo), apply_blur(covey.quantize(photo, 32, dither=dither, space=space)))
        for dither in (0, 0.5, 1)
    ]
    assert psnrs == sorted(psnrs)
    assert psnrs[2] > psnrs[0] + 1.5


def test_dithering_preserves_mean_level_across_strips():
    gradient = make_gradient(0, 255)
    result = to_rgba(covey.quantize(gradient, palette=["black", "white"]))[:, :, 0]
    assert_allclose(
        result.reshape(300, 16, 32).mean(axis=(0, 2)), gradient[0, :, 0].reshape(16, 32).mean(axis=1), atol=2
    )
    assert np.abs(gaussian_filter(result.mean(axis=1), 1)[20:-4] - 127.5).max() < 3


@pytest.mark.parametrize("n_rotations", [0, 1])
def test_shallow_gradient_is_dithered(n_rotations):
    gradient = np.rot90(make_gradient(100, 140, 1200, 60), n_rotations)
    undithered, dithered = (
        compute_psnr(apply_blur(gradient), apply_blur(covey.quantize(gradient, 4, dither=dither)))
        for dither in (0, 1)
    )
    assert dithered > undithered + 4


def test_flat_regions_are_not_dithered():
    pixels = make_gradient(0, 255)
    pixels[50:120, 250:450] = 77
    pixels[200:, :80] = 200
    result = np.asarray(covey.quantize(pixels, palette=[(level,) * 3 for level in range(0, 256, 17)]))
    assert len(np.unique(result[50:120, 250:450])) == len(np.unique(result[200:, :80])) == 1
    assert len(np.unique(result[130:190, 110])) > 1


def test_dithering_expands_palette_range():
    undithered, dithered = (
        to_rgba(covey.quantize(make_gradient(0, 255), 4, dither=dither))[:, :, 0] for dither in (0, 1)
    )
    assert dithered.min() < undithered.min() - 5
    assert dithered.max() > undithered.max() + 5


def test_background_color_is_exact(photo):
    page = np.pad(photo, [(60, 60), (60, 60), (0, 0)], constant_values=255)
    page[:20] = 245
    assert (to_rgba(covey.quantize(page, 6))[-50:] == 255).all()


def test_result_is_invariant_to_n_jobs(rgba_photo):
    large = np.tile(rgba_photo, (5, 4, 1))
    large[:, :, :3] ^= np.random.default_rng(0).integers(4, size=(600, 640, 3), dtype=np.uint8)
    serial, parallel = (covey.quantize(large, 200, n_jobs=n_jobs) for n_jobs in (1, 3))
    assert_array_equal(to_rgba(serial), to_rgba(parallel))


@pytest.mark.parametrize("shape", [(1, 1), (1, 160), (120, 1)])
def test_single_row_or_column(photo, shape):
    thin = photo[: shape[0], : shape[1]]
    assert compute_sq_errors(thin, covey.quantize(thin, 16)).mean() < 100


@pytest.mark.parametrize("n_colors", [2, 3, 5, 16, 17, 256])
@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_output_file_matches_returned_image(rgba_photo, tmp_path, n_colors, suffix):
    result = covey.quantize(rgba_photo[:, :157], n_colors, out=tmp_path / f"out.{suffix}")
    with Image.open(tmp_path / f"out.{suffix}") as written:
        assert_array_equal(blend_over_black_and_white(written), blend_over_black_and_white(result))


def test_gif_thresholds_alpha_at_128(rgba_photo, tmp_path):
    result = covey.quantize(rgba_photo, 32, out=tmp_path / "out.gif")
    with Image.open(tmp_path / "out.gif") as written:
        assert_array_equal(to_rgba(written)[:, :, 3] == 255, rgba_photo[:, :, 3] >= 128)
        assert_array_equal(blend_over_black_and_white(written), blend_over_black_and_white(result))


def test_png_inherits_resolution_and_gamma(photo, tmp_path):
    image = Image.fromarray(photo)
    image.info.update(dpi=(144, 144), gamma=0.35)
    covey.quantize(image, 4, out=tmp_path / "out.png")
    with Image.open(tmp_path / "out.png") as written:
        assert written.info == {"gamma": 0.35, "dpi": pytest.approx((144, 144), abs=0.1)}


def test_out_equal_to_input_raises(save_image, photo):
    path = save_image(photo)
    with pytest.raises(covey.InputError, match="overwritten"):
        covey.quantize(path, out=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_colors": 0}, "n_colors"),
        ({"n_colors": 257}, "n_colors"),
        ({"n_colors": 2.5}, "n_colors"),
        ({"n_colors": 1}, "Transparent pixels"),
        ({"dither": np.nan}, "dither"),
        ({"space": "lab"}, "space"),
        ({"quality": 80}, "PSNR in dB"),
        ({"palette": []}, "1 to 256"),
        ({"palette": ["reddish"]}, "reddish"),
        ({"palette": [(300, 0, 0)]}, "not a color"),
        ({"palette": "red", "keep": "blue"}, "`palette` .* cannot be combined with `keep`"),
        ({"palette": [(level, 0, 0) for level in range(256)]}, "at most 255"),
        ({"n_colors": 1, "keep": "red,blue"}, "`keep` has 2 colors, but n_colors=1"),
        ({"out": "out.jpg"}, "webp"),
    ],
)
def test_invalid_arguments_raise(rgba_photo, options, message):
    with pytest.raises(covey.InputError, match=message):
        covey.quantize(rgba_photo, **options)
