import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.naive.palette import compute_psnr, to_rgba


@pytest.fixture(autouse=True)
def restore_pillow_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", Image.MAX_IMAGE_PIXELS)


def load_image(path):
    with Image.open(path) as image:
        return image.copy()


def list_files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_quantize_prints_file_sizes_and_psnr(covey_command, save_image, photo):
    save_image(photo, "a.png")
    status, out, _ = covey_command("quantize", "a.png", "--colors", 16)
    before, after = (Path(name).stat().st_size for name in ("a.png", "a-quantized.png"))
    assert status == 0
    assert f"{before:,} -> {after:,} bytes" in out
    assert f"16 colors, PSNR {compute_psnr(photo, load_image('a-quantized.png')):.1f} dB" in out


def test_directory_is_mirrored_and_unreadable_files_are_skipped(covey_command, save_image, photo):
    for name in "in/a.png", "in/deep/b.JPG", "in/.hidden.png":
        save_image(photo, name)
    Path("in/bad.png").write_text("not an image")
    Path("in/notes.txt").write_text("not an image")
    status, out, err = covey_command("quantize", "in", "--format", "webp", "--json")
    assert status == 1
    outputs = [image["output"] for image in json.loads(out)["images"]]
    assert outputs == list_files()[:2] == ["in-quantized/a.webp", "in-quantized/deep/b.webp"]
    assert list(json.loads(out)["failed"]) == ["in/bad.png"]
    assert err.count("\n") == 1
    assert "bad.png" in err


def test_second_run_skips_previous_outputs(covey_command, save_image, photo):
    save_image(photo)
    for _ in range(2):
        assert covey_command("quantize", ".").status == 0
        assert len(list_files()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("quantize a.png --out a.png", "overwritten"),
        ("quantize a.png --out .", "overwritten"),
        ("quantize a.png --out link.png", "overwritten"),
        ("quantize a.jpg --palette a.png --out a.png", "overwritten"),
        ("quantize a.png a.jpg", "both"),
        ("quantize a.png other/A.png --out results", "both"),
        ("quantize a.png a.jpg --out b.png", "directory"),
        ("quantize a.png --out b.jpg", "webp"),
        ("quantize a.png --out b.png --format gif", "--out b.png does not match --format gif"),
        ("quantize a.jpg --in-place", "webp"),
        ("quantize a.png --in-place --out b.png", "--in-place"),
        ("quantize missing.png", "missing.png: No such file"),
        ("quantize a.png --palette missing.gpl", "missing.gpl: No such file"),
        ("palette a.png --out a.png", "overwritten"),
        ("palette a.png --out a.txt", ".gpl"),
    ],
)
def test_invalid_arguments_print_one_line_and_modify_no_file(
    covey_command, save_image, photo, arguments, message
):
    for name in "a.png", "a.jpg", "other/A.png":
        save_image(photo[:9, :9], name)
    Path("link.png").symlink_to("a.png")
    before = {name: Path(name).read_bytes() for name in list_files()}
    status, out, err = covey_command(*arguments.split())
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert {name: Path(name).read_bytes() for name in list_files()} == before


def test_larger_output_is_reported_and_does_not_replace_input(covey_command, save_image, photo):
    y, x = np.mgrid[:256, :256].astype(np.uint8)
    original = save_image(np.dstack([x, y, 0 * x]), "ramp.png").read_bytes()
    out = covey_command("quantize", "ramp.png").out
    assert "larger" in out
    assert "smaller" not in out
    save_image(photo, "photo.png").chmod(0o600)
    assert "(unchanged)" in covey_command("quantize", "ramp.png", "photo.png", "--in-place").out
    assert Path("ramp.png").read_bytes() == original
    assert load_image("photo.png").mode == "P"
    assert Path("photo.png").stat().st_mode & 0o777 == 0o600


def test_batch_keeps_originals_that_would_grow(covey_command, save_image, photo):
    y, x = np.mgrid[:256, :256].astype(np.uint8)
    original = save_image(np.dstack([x, y, 0 * x]), "in/ramp.png").read_bytes()
    save_image(photo, "in/photo.png")
    save_image(photo, "in/small.jpg", quality=10)
    assert "ramp.png: kept the original" in covey_command("quantize", "in", "--out", "out").out
    assert Path("out/ramp.png").read_bytes() == original
    assert load_image("out/photo.png").mode == load_image("out/small.png").mode == "P"
    images = json.loads(covey_command("quantize", "in", "--out", "out", "--json").out)["images"]
    assert [image["kept_original"] for image in images] == [False, True, False]
    assert images[1]["bytes_after"] == len(original)
    covey_command("quantize", "in", "--out", "out", "--shared")
    assert load_image("out/ramp.png").mode == "P"


def test_file_quantized_in_place_remains_the_users(covey_command, save_image, photo):
    save_image(photo, "a.webp", lossless=True)
    assert "unchanged" not in covey_command("quantize", "a.webp", "--in-place", "--colors", 4).out
    assert "not written by covey" in covey_command("quantize", save_image(photo), "--out", "a.webp").err


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_shared_palette_is_used_for_all_files(covey_command, save_image, photo, rgba_photo, suffix):
    save_image(photo // 2, "in/a.png")
    save_image(rgba_photo, "in/b.png")
    Path("in/bad.png").touch()
    status, _, _ = covey_command(
        "quantize", "in", "--shared", "--colors", 8, "--format", suffix, "--out", "o"
    )
    assert status == 1
    pixels = np.concatenate([to_rgba(load_image(f"o/{name}.{suffix}")) for name in "ab"]).reshape(-1, 4)
    assert len(np.unique(pixels, axis=0)) == 8


def test_palette_prints_and_saves_same_colors(covey_command, save_image):
    save_image(np.uint8([[[0, 0, 255]] * 3 + [[255, 0, 0]]]), "a.png")
    assert covey_command("palette", "a.png").out.split() == ["#0000ff", "75.0%", "#ff0000", "25.0%"]
    status, out, _ = covey_command(
        "palette", "a.png", "missing.png", "--sort", "hue", "--json", "--out", "p.json"
    )
    assert status == 1
    assert json.loads(out) == json.loads(Path("p.json").read_text())
    assert json.loads(out)["colors"][0] == {"hex": "#ff0000", "rgb": [255, 0, 0], "alpha": 255, "share": 0.25}


def test_commands_do_not_import_sklearn_polars_or_matplotlib(save_image, photo, tmp_path):
    script = """
import sys
from covey._cli.main import app
for command in "quantize", "palette":
    app([command, "image.png"], standalone_mode=False)
sys.exit(" ".join({"sklearn", "polars", "matplotlib"} & set(sys.modules)) or 0)
"""
    save_image(photo)
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == 0
