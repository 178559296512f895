"""Image palettes

The photos are Kodak's 1, 3, 5, 8, 13, 15, 20 and 23, of 0.4 megapixels each; times are for all eight.
The 24-megapixel photo is number 23, enlarged and given fresh grain. Both sides take a decoded Pillow image
and return one. libimagequant is the `imagequant` package with its defaults, and runs on one thread. Errors
are mean PSNR in RGB; for dithered images, after a Gaussian blur of 1 pixel on both the photo and the result.

The directory holds 100 copies of those photos, and is timed as whole commands with their defaults: 256
colors, dithered. One pngquant process runs on each core. The memory of these processes is not counted.

The last table compares undithered PNG files with those of `pngquant --nofs`. For the size at equal PSNR,
each photo's pngquant size is carried along the line through its results at that count and at a fifth fewer.
"""

import io
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

import covey
from benchmarks.harness import SHARED_DATA, Case, ResultMismatch, format_table

KODAK = [SHARED_DATA / f"images/kodak/kodim{number:02}.png" for number in (1, 3, 5, 8, 13, 15, 20, 23)]


def load_photos():
    return [Image.open(path).convert("RGB") for path in KODAK]


def make_large_photo():
    pixels = np.asarray(load_photos()[-1].resize((6000, 4000)), np.int16)
    pixels += np.random.default_rng(0).integers(-3, 4, pixels.shape, dtype=np.int16)
    return [Image.fromarray(pixels.clip(0, 255).astype(np.uint8))]


def make_photo_directory():
    temporary = tempfile.TemporaryDirectory()
    for index in range(100):
        shutil.copy(KODAK[index % len(KODAK)], Path(temporary.name, f"{index:03}.png"))
    return temporary


def compute_psnr(photo, result, blur=0):
    from scipy.ndimage import gaussian_filter

    error = gaussian_filter(
        np.asarray(photo, np.float32) - np.asarray(result.convert("RGB")), (blur, blur, 0)
    )
    return 10 * np.log10(255**2 / np.mean(error**2, dtype=float))


def run_covey(images, n_colors, dither):
    return [covey.quantize(image, n_colors, dither=dither) for image in images]


def run_libimagequant(images, n_colors, dither):
    import imagequant

    return [imagequant.quantize_pil_image(image, float(dither), n_colors) for image in images]


def compare_errors(images, *results, blur):
    a, b = (
        np.mean([compute_psnr(*pair, blur) for pair in zip(images, result, strict=True)])
        for result in results
    )
    text = f"{a:.2f} dB against {b:.2f}{', blurred' if blur else ''}"
    if a < b:
        raise ResultMismatch(text)
    return text


def run_pngquant(path, *options):
    if not shutil.which("pngquant"):
        raise ModuleNotFoundError("pngquant")
    with path.open("rb") as file:
        return subprocess.run(
            ["pngquant", *map(str, options), "-"], stdin=file, capture_output=True, check=True
        ).stdout


def run_covey_command(source):
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(
            [sys.executable, "-m", "covey", "quantize", source.name, "--out", out],
            capture_output=True,
            check=True,
        )
        return sum(path.stat().st_size for path in Path(out).iterdir())


def run_parallel_pngquant(source):
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return sum(map(len, pool.map(run_pngquant, Path(source.name).iterdir())))


CASES = [
    Case(
        f"{title}, {n_colors} colors{', dithered' if dither else ''}",
        make_data,
        partial(run_covey, n_colors=n_colors, dither=dither),
        {"libimagequant": partial(run_libimagequant, n_colors=n_colors, dither=dither)},
        partial(compare_errors, blur=dither),
        target=2 if dither else 4,
        single_run=["libimagequant"],
    )
    for title, make_data, dither, counts in [
        ("8 photos", load_photos, 0, [16, 50, 256]),
        ("8 photos", load_photos, 1, [16, 256]),
        ("24 megapixels", make_large_photo, 0, [256]),
        ("24 megapixels", make_large_photo, 1, [256]),
    ]
    for n_colors in counts
] + [
    Case(
        "Directory of 100 photos",
        make_photo_directory,
        run_covey_command,
        {"pngquant": run_parallel_pngquant},
        lambda _, a, b: f"{a / 1e6:.1f} MB against {b / 1e6:.1f}",
        target=2,
        single_run=["pngquant"],
    )
]


def _measure_file(content, photo):
    return len(content), compute_psnr(photo, Image.open(io.BytesIO(content)))


def _compare_file_sizes(path, photo, n_colors):
    """Return covey's size and PSNR, pngquant's, and pngquant's size at covey's PSNR."""
    with tempfile.TemporaryDirectory() as out:
        covey.quantize(photo, n_colors, dither=0, out=Path(out, "ours.png"))
        size, error = _measure_file(Path(out, "ours.png").read_bytes(), photo)
    same, fewer = (
        _measure_file(run_pngquant(path, "--nofs", n), photo) for n in (n_colors, n_colors * 4 // 5)
    )
    slope = (same[0] - fewer[0]) / (same[1] - fewer[1])
    return size, error, *same, same[0] + slope * (error - same[1])


def build_report():
    if not (shutil.which("pngquant") and KODAK[0].exists()):
        return "File sizes were not compared: that needs pngquant and the Kodak photos."
    rows = []
    for n_colors in 16, 50, 256:
        with ThreadPoolExecutor() as pool:
            means = np.mean(
                list(pool.map(partial(_compare_file_sizes, n_colors=n_colors), KODAK, load_photos())), axis=0
            )
        cells = [f"{size / 1e3:.1f} kB, {error:.2f} dB" for size, error in (means[:2], means[2:4])]
        rows.append([n_colors, *cells, f"**{means[0] / means[4]:.0%}**"])
    return format_table(["Colors", "covey", "pngquant", "covey's size at equal PSNR"], rows)
