"""The `covey quantize` and `covey palette` commands."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from covey._cli.console import JsonFlag, print_error, print_json, show_progress
from covey._utils.formatting import format_percent, pluralize, truncate_text

if TYPE_CHECKING:
    from covey._workflows.quantization.batch import FileFailure, FileResult
    from covey._workflows.quantization.palette import Palette

ImagesArgument = Annotated[
    list[Path], typer.Argument(metavar="IMAGE", help="Image files, or directories of them.")
]
ColorsOption = Annotated[
    int,
    typer.Option("--colors", "--colours", min=1, max=256, metavar="N", help="The maximum number of colors."),
]
QualityOption = Annotated[
    float | None,
    typer.Option(
        metavar="DB", help="Use the fewest colors that reach this PSNR: 30 is coarse, 40 very close."
    ),
]
KeepOption = Annotated[
    str | None, typer.Option(metavar="COLORS", help="Colors to keep exactly, such as 'white,#e30613'.")
]
SpaceOption = Annotated[Literal["rgb", "oklab", "hsv"], typer.Option(help="The color space of distances.")]
SortKey = Literal["share", "red", "green", "blue", "hue", "saturation", "value", "norm", "pc1"]

_MAX_PATH_LENGTH = 4096  # PATH_MAX on Linux, so `truncate_text` only removes control characters.
_SWATCH_WIDTH = 8  # In terminal columns.


def quantize(
    images: ImagesArgument,
    colors: ColorsOption = 256,
    dither: Annotated[
        float, typer.Option(min=0, max=1, metavar="0..1", help="The strength of dithering in gradients.")
    ] = 1,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE_OR_DIR", help="By default NAME-quantized.png, or NAME-quantized/ for a directory."
        ),
    ] = None,
    file_format: Annotated[
        Literal["png", "gif", "webp"] | None,
        typer.Option("--format", help="By default that of --out, or png."),
    ] = None,
    quality: QualityOption = None,
    palette: Annotated[str | None, typer.Option(metavar="FILE_OR_COLORS", help="Use these colors.")] = None,
    keep: KeepOption = None,
    space: SpaceOption = "rgb",
    shared: Annotated[bool, typer.Option("--shared", help="Fit one palette to all of the images.")] = False,
    in_place: Annotated[
        bool, typer.Option("--in-place", help="Replace each input that gets smaller.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Reduce images to a few colors, for smaller files."""
    from covey._workflows.quantization.batch import FileFailure, FileResult, create_tasks, run_tasks
    from covey._workflows.quantization.color_parsing import filter_file_paths
    from covey._workflows.quantization.quantizer import Quantizer

    _apply_pixel_limit()
    quantizer = Quantizer(colors, palette, dither, space, keep, quality)
    palette_paths = filter_file_paths(palette, keep)
    tasks = create_tasks(images, out, file_format, in_place, palette_paths, shared or palette is not None)
    with show_progress():
        outcomes = run_tasks(tasks, quantizer, shared)
    results = [outcome for outcome in outcomes if isinstance(outcome, FileResult)]
    failures = [outcome for outcome in outcomes if isinstance(outcome, FileFailure)]
    if json:
        messages = {str(path): message for path, message in failures}
        print_json({"images": [_serialize_result(result) for result in results], "failed": messages})
    else:
        _print_results(results)
    _report_failures(failures)


def palette(
    images: ImagesArgument,
    colors: ColorsOption = 8,
    sort: Annotated[SortKey, typer.Option(help="The order of the colors.")] = "share",
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .json, .css, .gpl or .png file.")
    ] = None,
    quality: QualityOption = None,
    keep: KeepOption = None,
    space: SpaceOption = "rgb",
    json: JsonFlag = False,
) -> None:
    """Show the dominant colors of one image, or of several together."""
    from covey._io.files import check_outputs
    from covey._workflows.quantization.api import collect_images, find_palette
    from covey._workflows.quantization.batch import run_on_readable_files
    from covey._workflows.quantization.color_parsing import filter_file_paths
    from covey._workflows.quantization.palette import check_palette_path

    _apply_pixel_limit()
    paths = collect_images(images)
    if out:
        check_palette_path(out)
        check_outputs([out], [*images, *paths, *filter_file_paths(keep)])
    with show_progress():
        result, failures = run_on_readable_files(
            lambda paths: find_palette(paths, colors, quality=quality, keep=keep, space=space).sorted(sort),
            paths,
        )
    if out:
        result.save(out)
    if json:
        print_json(result.to_dict())
    else:
        _print_palette(result)
    _report_failures(failures)


def _apply_pixel_limit() -> None:
    """Align Pillow's limit with `MAX_PIXELS`. Pillow warns at its limit, and raises at twice that."""
    from PIL import Image

    from covey._io.images.reader import MAX_PIXELS

    Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2
    warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def _serialize_result(result: "FileResult") -> dict[str, Any]:
    return {
        "input": str(result.task.input_path),
        "output": str(result.task.output_path) if result.is_written else None,
        "bytes_before": result.bytes_before,
        "bytes_after": result.bytes_after,
        "n_colors": result.n_colors,
        "psnr": round(result.psnr, 3) if math.isfinite(result.psnr) else None,
        "kept_original": result.is_original_kept,
    }


def _print_results(results: Sequence["FileResult"]) -> None:
    for result in results:
        name = truncate_text(result.task.output_path, _MAX_PATH_LENGTH)
        if result.n_colors is None:
            print(f"{name}: kept the original {result.bytes_before:,} bytes, since quantizing saves none")
            continue
        if not result.is_written:
            name += " (unchanged)"
        sizes = _format_size_change(result.bytes_before, result.bytes_after)
        error = f"PSNR {result.psnr:.1f} dB" if math.isfinite(result.psnr) else "exact"
        print(f"{name}: {sizes}, {pluralize(result.n_colors, 'color')}, {error}")
    if len(results) > 1:
        before = sum(result.bytes_before for result in results)
        after = sum(result.bytes_after if result.is_written else result.bytes_before for result in results)
        print(f"{pluralize(len(results), 'image')}: {_format_size_change(before, after)}")


def _print_palette(result: "Palette") -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console()
    for code, share in zip(result.hex, result.shares, strict=True):
        line = Text()
        if console.color_system:
            line.append(" " * _SWATCH_WIDTH, style=f"on {code[:7]}")  # Terminal colors have no alpha.
            line.append("  ")
        line.append(f"{code:9} {share:6.1%}")
        console.print(line)


def _format_size_change(before: int, after: int) -> str:
    if after == before:
        change = "no change"
    else:
        change = f"{format_percent(abs(after / before - 1))} {'smaller' if after < before else 'larger'}"
    return f"{before:,} -> {after:,} bytes ({change})"


def _report_failures(failures: Sequence["FileFailure"]) -> None:
    """Print each failure, and exit with status 1 if there are any."""
    for failure in failures:
        print_error(truncate_text(failure.message, _MAX_PATH_LENGTH))
    if failures:
        raise typer.Exit(1)
