import colorsys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import covey


@pytest.fixture(scope="module")
def palette(photo):
    return covey.find_palette(photo, 12)


def test_shares_match_nearest_color_counts(photo, palette):
    indices = np.asarray(covey.quantize(photo, palette=palette, dither=0))
    # The tolerance allows for pixels that are equidistant from two colors.
    assert_allclose(palette.shares, np.bincount(indices.ravel()) / indices.size, atol=1e-3)
    assert (np.diff(palette.shares) <= 0).all()


def test_transparent_pixels_are_ignored(rgba_photo):
    palette = covey.find_palette(rgba_photo, 5)
    assert len(palette) == 5
    assert palette.rgba[:, 3].all()
    assert palette.shares.sum() == pytest.approx(1)


def test_multiple_images_are_pooled(photo, palette, save_image, tmp_path):
    halves = [photo[:60], photo[60:]]
    paths = [save_image(half, f"{i}.png") for i, half in enumerate(halves)]
    for images in halves, np.stack(halves), iter(paths), tmp_path:
        assert covey.find_palette(images, 12).hex == palette.hex


@pytest.mark.parametrize("by", ["red", "green", "blue", "hue", "saturation", "value", "norm", "pc1"])
def test_sorted_orders_colors_with_their_shares(palette, by):
    ordered = palette.sorted(by)
    rgb = ordered.colors.astype(float)
    hue, saturation, value = np.transpose([colorsys.rgb_to_hsv(*color) for color in rgb])
    axis = np.linalg.svd(rgb - rgb.mean(axis=0))[2][0]
    keys = dict(
        zip(["red", "green", "blue"], rgb.T, strict=True), hue=hue, saturation=saturation, value=value
    )
    keys |= {"norm": np.linalg.norm(rgb, axis=1), "pc1": rgb @ axis * np.sign(axis.sum())}
    assert (np.diff(keys[by]) >= -1e-9).all()
    expected = set(zip(palette.hex, palette.shares, strict=True))
    assert set(zip(ordered.hex, ordered.shares, strict=True)) == expected


@pytest.mark.parametrize("suffix", ["json", "css", "gpl", "png"])
def test_palette_file_round_trip(photo, palette, tmp_path, suffix):
    palette.save(tmp_path / f"palette.{suffix}")
    result = covey.quantize(photo, palette=str(tmp_path / f"palette.{suffix}"))
    assert_array_equal(np.reshape(result.getpalette(), (-1, 3)), palette.colors)


class TestPlots:
    @pytest.fixture(autouse=True)
    def close_figures(self):
        yield
        plt.close("all")

    def test_strip_widths_equal_shares(self, palette):
        bars = covey.plot.palette_strip(palette).patches
        assert_allclose([bar.get_width() for bar in bars], palette.shares)
        assert_allclose([bar.get_facecolor() for bar in bars], palette.rgba / 255)

    @pytest.mark.parametrize("space", ["rgb", "oklab", "hsv"])
    def test_color_space_plots_pixels_and_palette(self, photo, palette, space):
        ax = covey.plot.color_space(photo, palette, space=space)
        assert [len(collection.get_offsets()) for collection in ax.collections] == [6000, 12]

    def test_before_after_titles_show_file_sizes(self, photo, save_image, tmp_path):
        path = save_image(photo)
        result = covey.quantize(path, 8, out=tmp_path / "out.png")
        before, after = (ax.get_title() for ax in covey.plot.before_after(path, result))
        assert f"{path.stat().st_size / 1000:.3g} kB" in before
        assert f"8 colors: {(tmp_path / 'out.png').stat().st_size / 1000:.3g} kB" in after
        with pytest.raises(covey.InputError, match="what quantize returned"):
            covey.plot.before_after(path, Image.fromarray(photo))
