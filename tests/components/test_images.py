import json

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ExifTags, Image

import covey
from tests.naive.pca import compute_naive_pca

PIXELS = np.random.default_rng(0).integers(256, size=(30, 12, 16, 3), dtype=np.uint8)


@pytest.fixture
def image_directory(tmp_path):
    for index, pixels in enumerate(PIXELS):
        path = tmp_path / "photos" / "ab"[index // 15] / f"{index:02}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return tmp_path / "photos"


def test_all_input_types_match_naive_pca(image_directory, tmp_path):
    images = list(map(Image.fromarray, PIXELS))
    np.save(tmp_path / "stack.npy", PIXELS)
    np.savez(tmp_path / "stack.npz", PIXELS, person=np.arange(30))
    images[0].save(tmp_path / "stack.tif", save_all=True, append_images=images[1:])
    variance, components = compute_naive_pca(PIXELS.reshape(30, -1))
    for data in (
        PIXELS,
        list(PIXELS),
        images,
        image_directory,
        sorted(image_directory.glob("*/*")),
        *tmp_path.glob("stack.*"),
    ):
        result = covey.find_components(data, 4)
        assert_allclose(result.explained_variance, variance[:4], rtol=1e-5)
        assert_allclose(result.component_images, components[:4].reshape(4, 12, 16, 3), atol=1e-5)
        assert_allclose(result.mean_image, PIXELS.mean(axis=0), rtol=1e-5)


def test_reconstruction_error_matches_discarded_variance():
    result = covey.find_components(PIXELS[..., 0], 2)
    errors = [((result.reconstruct(n_components=k) - result.images) ** 2).sum() for k in (0, 2, 25, 29)]
    variance = compute_naive_pca(PIXELS[..., 0].reshape(30, -1))[0]
    assert_allclose(errors, [29 * variance[k:].sum() for k in (0, 2, 25, 29)], rtol=1e-4, atol=1e-2)
    assert result.reconstruct(3).shape == (12, 16)


def test_float_pixels_keep_their_range(tmp_path):
    result = covey.find_components(PIXELS[..., 0] * 1e-3 - 7, 2)
    assert_allclose(result.mean_image, PIXELS[..., 0].mean(axis=0) * 1e-3 - 7)
    result.save_all(tmp_path)
    assert_allclose(Image.open(tmp_path / "mean.png"), PIXELS[..., 0].mean(axis=0), atol=1)


def test_images_are_resized_and_composited_on_white():
    images = [Image.new("L", (8, 6), 10), Image.new("RGBA", (8, 6)), Image.new("RGB", (90, 20), (50, 50, 50))]
    result = covey.find_components(images)
    assert_array_equal(result.images, np.broadcast_to(np.reshape([10, 255, 50], (3, 1, 1)), (3, 6, 8)))
    assert result.notes == ["Scaled and cropped 1 image to 8 × 6."]
    assert covey.find_components(images, size="4x5").images.shape == (3, 5, 4)
    assert covey.find_components([image.resize((2048, 8)) for image in images]).size == (512, 2)


@pytest.mark.parametrize(("n_components", "percent"), [(100, 93.54), (2, 37.81)])
def test_olivetti_published_variance_ratio(shared_data, n_components, percent):
    result = covey.find_components(shared_data / "faces" / "olivetti.npz", n_components)
    assert round(100 * result.variance_kept, 2) == percent


@pytest.mark.filterwarnings("default")
def test_skipped_files_are_reported(covey_command, image_directory):
    (image_directory / "a" / "03.png").write_bytes((image_directory / "a" / "03.png").read_bytes()[:200])
    (image_directory / "b" / "raw.cr2").touch()
    status, out, err = covey_command("reduce", image_directory, "--color", "folder", "--json")
    summary = json.loads(out)
    assert (status, summary["n_rows"], list(summary["skipped"])) == (0, 29, ["a/03.png"])
    assert "a/03.png" in err and "b/raw.cr2" in str(summary["notes"])
    scores = pl.read_csv("photos-components/scores.csv")
    readable = np.delete(PIXELS, 3, axis=0)
    assert scores.row(3)[:2] == ("a/04.png", "a")
    assert_allclose(scores[:, 2:], covey.find_components(readable).scores, atol=1e-3)


def test_numeric_looking_metadata_is_written_verbatim(tmp_path):
    np.savez(tmp_path / "stack.npz", PIXELS[:3], code=["007", "NA", "1e3"])
    covey.find_components(tmp_path / "stack.npz").save_scores(tmp_path / "scores.csv")
    assert pl.read_csv(tmp_path / "scores.csv", infer_schema=False)["code"].to_list() == ["007", "NA", "1e3"]


def test_previous_output_is_not_read_as_input(covey_command, image_directory):
    first = covey_command("reduce", image_directory, "--out", image_directory.parent / "out", "--json")
    (image_directory.parent / "out").rename(image_directory / "out")
    second = covey_command("reduce", image_directory, "--out", image_directory.parent / "out", "--json")
    assert first == second and first.status == 0
    assert Image.open(image_directory / "out" / "mean.png").size == (16, 12)


def test_directory_of_tables_with_one_image_is_a_table(tmp_path):
    pl.DataFrame(np.random.default_rng(0).normal(size=(50, 3))).write_csv(tmp_path / "part.csv")
    Image.fromarray(PIXELS[0]).save(tmp_path / "logo.png")
    assert covey.find_components(tmp_path).n_rows == 50


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (PIXELS[:1], {}, "2 readable images or more"),
        ([], {}, "no rows"),
        (["absent.png", "gone.png"], {}, "absent.png"),
        (PIXELS[[0, 0]], {}, "no variation"),
        (np.zeros((2, 3, 4, 5)), {}, "shape"),
        (np.full((2, 3, 4), np.nan), {}, "NaN"),
        (PIXELS, {"columns": "a"}, "`columns` is for tables"),
        (PIXELS, {"size": "big"}, "not a size"),
        (PIXELS, {"size": (10**6, 10**6)}, "smaller `size`"),
    ],
)
def test_invalid_input_raises(data, options, message):
    with pytest.raises(covey.InputError, match=message):
        covey.find_components(data, **options)


@pytest.mark.parametrize("name", ["truncated.npz", "truncated.npy", "truncated.tif"])
def test_corrupt_file_gives_one_line_error(covey_command, tmp_path, name):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and no more")
    status, _, err = covey_command("reduce", name)
    assert (status, err.count("\n"), name in err) == (1, 1, True)


def test_npz_without_images_is_a_table(tmp_path):
    np.savez(tmp_path / "table.npz", X=np.random.default_rng(0).normal(size=(30, 4)))
    assert covey.find_components(tmp_path / "table.npz", 2).scores.shape == (30, 2)


def test_tiff_preview_is_not_a_page(tmp_path):
    first, second, preview = map(Image.fromarray, [PIXELS[0], PIXELS[1], PIXELS[0, ::4, ::4]])
    preview.encoderinfo = {"tiffinfo": {ExifTags.Base.NewSubfileType: 1}}
    first.save(tmp_path / "stack.tif", save_all=True, append_images=[preview, second])
    assert covey.find_components(tmp_path / "stack.tif").n_rows == 2


def test_previous_workbook_of_scores_is_not_input(image_directory, tmp_path):
    covey.find_components(image_directory, 2).save_all(tmp_path / "output", "xlsx")
    (tmp_path / "output").rename(image_directory / "output")
    assert covey.find_components(image_directory, 2).notes == []
