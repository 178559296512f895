"""Quantizes many files: assigns output paths, runs in parallel, and reports failures per file."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from covey._algorithms.quantization.remap import measure_palette_error
from covey._backend.thread_pool import map_tasks
from covey._io.files import allow_overwrite, check_outputs, stage_outputs
from covey._io.images.reader import IMAGE_SUFFIXES, list_images, read_image
from covey._io.images.writer import encode_image, get_image_palette, infer_image_format
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option
from covey._utils.progress import report_stage
from covey._workflows.quantization.api import collect_images
from covey._workflows.quantization.quantizer import Quantizer, compute_psnr, load_for_format

T = TypeVar("T")


class FileTask(NamedTuple):
    input_path: Path
    output_path: Path
    keep_if_larger: bool = False  # Whether to keep the original bytes if quantizing saves none.


class FileResult(NamedTuple):
    task: FileTask
    bytes_before: int
    bytes_after: int
    n_colors: int | None  # None for a copy of the input.
    psnr: float
    is_written: bool  # False if the output would have replaced its input without being smaller.
    is_original_kept: bool


class FileFailure(NamedTuple):
    input_path: Path
    message: str


def create_tasks(
    inputs: Sequence[Path],
    out: Path | None,
    file_format: str | None,
    in_place: bool,
    palette_paths: Sequence[Path],
    has_common_palette: bool,
) -> list[FileTask]:
    """Pair each input file with its output. Raise if an output may not be written, or is shared.

    `has_common_palette` means that every output must have the same colors, even if that makes it larger.
    """
    if in_place:
        if out or file_format:
            raise InputError(
                f"{format_option('in_place', True)} keeps each file's name and format, so it cannot be "
                f"combined with {format_option('out')} or {format_option('format')}."
            )
        unique_paths = {path.resolve(): path for path in collect_images(inputs)}
        with allow_overwrite():
            check_outputs(list(unique_paths.values()), palette_paths, "out")
        return [FileTask(path, path, keep_if_larger=True) for path in unique_paths.values()]

    tasks = list(dict.fromkeys(_iter_tasks(inputs, out, f".{file_format or 'png'}")))
    if out and out.suffix.lower() in IMAGE_SUFFIXES and not out.is_dir():
        option = format_option("out", str(out))
        if len(tasks) > 1:
            raise InputError(f"{option} is one file, but there are {len(tasks)} images; pass a directory.")
        out_format = infer_image_format(out)
        if file_format and file_format != out_format:
            raise InputError(f"The suffix of {option} does not match {format_option('format', file_format)}.")
        tasks = [FileTask(tasks[0].input_path, out)]
    elif (len(inputs) > 1 or inputs[0].is_dir()) and not has_common_palette:
        tasks = [
            task._replace(keep_if_larger=task.input_path.suffix.lower() == task.output_path.suffix)
            for task in tasks
        ]
    _check_unique_outputs(tasks)
    input_paths = [*inputs, *(task.input_path for task in tasks), *palette_paths]
    check_outputs([task.output_path for task in tasks], input_paths, "out")
    return tasks


def run_tasks(
    tasks: Sequence[FileTask], quantizer: Quantizer, share_palette: bool
) -> list[FileResult | FileFailure]:
    """Run the tasks in parallel. With `share_palette`, first set `quantizer.palette` from all the files."""
    if share_palette and quantizer.palette is None:
        file_format = tasks[0].output_path.suffix[1:].lower()

        def load_pixels(path: Path) -> Array:
            return load_for_format(path, file_format, needs_srgb=True)[0]

        def fit_shared_palette(paths: Sequence[Path]) -> Array:
            return quantizer.fit([partial(load_pixels, path) for path in paths])

        quantizer.palette, _ = run_on_readable_files(fit_shared_palette, [task.input_path for task in tasks])

    with report_stage("Quantizing", len(tasks)) as advance:

        def run_task(task: FileTask) -> FileResult | FileFailure:
            outcome = _try_operation(partial(_quantize_file, task, quantizer), task.input_path)
            advance(1)
            return outcome

        return map_tasks(run_task, tasks)


def run_on_readable_files(
    function: Callable[[Sequence[Path]], T], paths: Sequence[Path]
) -> tuple[T, list[FileFailure]]:
    """Call `function` on all paths. If that fails and only some are unreadable, retry without those."""
    try:
        return function(paths), []
    except (InputError, OSError):
        outcomes = map_tasks(lambda path: _try_operation(lambda: read_image(path).size, path), paths)
        failures = [outcome for outcome in outcomes if isinstance(outcome, FileFailure)]
        if len(failures) in (0, len(paths)):
            raise
    unreadable_paths = {failure.input_path for failure in failures}
    return function([path for path in paths if path not in unreadable_paths]), failures


def _iter_tasks(inputs: Sequence[Path], out: Path | None, suffix: str) -> Iterator[FileTask]:
    for input_path in inputs:
        if not input_path.is_dir():
            stem = input_path.stem
            yield FileTask(input_path, out / f"{stem}{suffix}" if out else Path(f"{stem}-quantized{suffix}"))
            continue
        name = input_path.resolve().name
        if not out:
            output_directory = Path(f"{name}-quantized")
        elif len(inputs) == 1:
            output_directory = out
        else:
            output_directory = out / name
        for path in list_images(input_path):
            yield FileTask(path, output_directory / path.relative_to(input_path).with_suffix(suffix))


def _check_unique_outputs(tasks: Sequence[FileTask]) -> None:
    inputs_by_output: dict[str, Path] = {}
    for input_path, output_path, _ in tasks:
        key = str(output_path.resolve()).casefold()  # Many file systems are case-insensitive.
        first_input = inputs_by_output.setdefault(key, input_path)
        if first_input != input_path:
            raise InputError(
                f"{first_input} and {input_path} would both be written to {output_path}; rename one."
            )


def _try_operation(operation: Callable[[], T], input_path: Path) -> T | FileFailure:
    """Return the result of `operation`, or a failure whose message starts with the file at fault."""
    try:
        return operation()
    except (InputError, OSError, MemoryError) as error:
        message = getattr(error, "strerror", None) or str(error) or "out of memory"
        filename = str(getattr(error, "filename", None) or input_path)
        return FileFailure(input_path, message if message.startswith(filename) else f"{filename}: {message}")


def _quantize_file(task: FileTask, quantizer: Quantizer) -> FileResult:
    file_format = infer_image_format(task.output_path)
    bytes_before = task.input_path.stat().st_size
    pixels, metadata = load_for_format(task.input_path, file_format, quantizer.has_fixed_colors)
    image = quantizer.quantize_pixels(pixels)
    image.info.update(metadata)
    content = encode_image(image, file_format)
    is_in_place = task.output_path == task.input_path
    is_original_kept = task.keep_if_larger and len(content) >= bytes_before
    is_written = not (is_in_place and is_original_kept)
    if is_written:
        with stage_outputs(is_in_place) as stage_output:
            stage_output(task.output_path).write_bytes(
                task.input_path.read_bytes() if is_original_kept else content
            )
        if is_original_kept:
            return FileResult(task, bytes_before, bytes_before, None, math.inf, is_written, is_original_kept)
    colors = get_image_palette(image)
    psnr = compute_psnr(measure_palette_error(pixels, colors, np.array(image)))
    return FileResult(task, bytes_before, len(content), len(colors), psnr, is_written, is_original_kept)
