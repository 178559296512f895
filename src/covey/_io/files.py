"""Paths and outputs. A write is all or nothing, and replaces neither an input nor a file of the user's."""

import filecmp
import os
import shutil
import stat
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from pathlib import Path

from covey._io.provenance import compute_checksum, get_provenance, record_output
from covey._io.signatures import has_output_signature, is_from_report_run
from covey._io.staging import commit_files, create_partial_file, is_partial_file, remove_stale_files
from covey._utils.exceptions import InputError
from covey._utils.parameters import format_option, is_in_command

PathLike = str | os.PathLike[str]
Writers = Mapping[str, Callable[[Path], object]]  # File name -> function that writes that file.

_BACKUP_DIRECTORY = ".covey-backup"
# By default, a command writes to the directory <input stem>-<suffix>.
_DEFAULT_DIRECTORY_SUFFIXES = ("clusters", "components", "umap", "features", "quantized")
_is_overwrite_allowed: ContextVar[bool] = ContextVar("is_overwrite_allowed", default=False)


def expand_path(path: PathLike) -> Path:
    """Expand a leading ~. Unlike `Path.expanduser`, this accepts a name such as ~$book.xlsx."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def get_name(path: PathLike) -> str:
    """Return the last component of `path`, which is all that a report shows of it."""
    expanded = expand_path(path)
    return expanded.resolve().name if expanded.is_dir() else expanded.name


def get_stem(path: PathLike) -> str:
    """Return the base name for an input's outputs: "sales" for sales.csv.gz, and "stdin" for -."""
    if os.fspath(path) == "-":
        return "stdin"
    name = get_name(path)
    return name if expand_path(path).is_dir() else Path(name.removesuffix(".gz")).stem


def list_input_files(directory: Path) -> list[Path]:
    """Return the sorted files under `directory`, except hidden paths and its default output directories."""
    output_names = _get_default_output_names(directory)
    return sorted(
        path
        for path in directory.rglob("*")
        if not any(part.startswith(".") or part in output_names for part in path.relative_to(directory).parts)
        and not path.is_dir()
    )


@contextmanager
def allow_overwrite() -> Iterator[None]:
    """Let outputs replace any file but an input inside the block, as `--overwrite` does.

    By default, covey replaces only a file that it wrote and that has not changed since.

    Examples
    --------
    >>> with covey.allow_overwrite():
    ...     result.save_report("report.html")  # doctest: +SKIP
    """
    token = _is_overwrite_allowed.set(True)
    try:
        yield
    finally:
        _is_overwrite_allowed.reset(token)


def check_outputs(
    paths: Sequence[PathLike], inputs: Iterable[PathLike], keyword: str = "path", has_report: bool = False
) -> None:
    """Raise InputError unless every path may be written, and delete the stale partial files beside them.

    It creates nothing, so it can precede a long run. `keyword` is the parameter that the message names.
    `has_report` means that the paths are written together with a report.html.
    """
    check_not_input(inputs, paths, keyword)
    paths_by_directory = {}
    for path in paths:
        if expand_path(path).is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise InputError(f"{path} is a directory; give the name of a file.")
        target = _resolve_path(path)
        if not (_is_special_file(path) or is_partial_file(target)):
            paths_by_directory[target.parent] = path
            if target.exists():
                _check_replaceable(path, keyword, has_report)
    for directory, path in paths_by_directory.items():
        _check_directory(directory, path, keyword)
        remove_stale_files(directory)


def check_output_directory(
    directory: PathLike, names: Iterable[str], inputs: Iterable[PathLike]
) -> list[Path]:
    """Return the paths of a report and its files, `names`, after `check_outputs` has accepted them."""
    paths = [Path(directory, name) for name in names]
    check_outputs(paths, inputs, "folder", has_report=True)
    return paths


def check_writable(path: PathLike, keyword: str = "path") -> None:
    """Raise InputError unless `path` may be written; see `check_outputs`."""
    check_outputs([path], [], keyword)


def check_not_input(inputs: Iterable[PathLike], outputs: Iterable[PathLike], keyword: str = "path") -> None:
    """Raise InputError if an output is an input under any name or link, or lies in an input directory.

    A default output directory may lie in its input, as it does for `covey reduce .`, since readers skip it.
    """
    input_ids = set(map(_get_file_id, inputs)) - {None}
    for path in outputs if input_ids else ():
        if _get_file_id(path) in input_ids:
            raise _make_output_error(f"{path} is an input and would be overwritten", keyword)
        target = _resolve_path(path)
        for parent in target.parents:
            if _get_file_id(parent) in input_ids and _get_default_output_names(parent).isdisjoint(
                target.parent.relative_to(parent).parts
            ):
                problem = f"{path} is inside the input directory, so the next run would read it"
                raise _make_output_error(problem, keyword)


@contextmanager
def write_atomically(path: PathLike, keyword: str = "path") -> Iterator[Path]:
    """Check `path`, and yield a temporary path with the same suffix, which replaces it if the block succeeds.

    As with `open`, an existing file keeps its permissions, and links, pipes and devices are written through.
    """
    check_writable(path, keyword)
    with stage_outputs() as stage_output:
        yield stage_output(path)


def write_files_atomically(directory: PathLike, writers: Writers, inputs: Iterable[PathLike]) -> list[Path]:
    """Run `writers` in order and return the paths written. If one fails, no file in `directory` changes."""
    paths = check_output_directory(directory, writers, inputs)
    with stage_outputs() as stage_output:
        for write, path in zip(writers.values(), paths, strict=True):
            write(stage_output(path))
    return paths


@contextmanager
def stage_outputs(in_place: bool = False) -> Iterator[Callable[[PathLike], Path]]:
    """Yield a function from a checked output path to its temporary path. All are committed on success.

    With `in_place` the outputs replace their inputs, so they remain the user's files and are not recorded.
    """
    targets: dict[Path, Path] = {}
    given_paths: dict[str, str] = {}
    with ExitStack() as stack:

        def stage_output(path: PathLike) -> Path:
            expanded = expand_path(path)
            if _is_special_file(path) or is_partial_file(expanded):  # An outer call commits a partial file.
                return expanded
            expanded.parent.mkdir(parents=True, exist_ok=True)
            target = _resolve_path(path)
            try:
                temporary_path = stack.enter_context(create_partial_file(target, expanded.suffix))
            except OSError as error:
                error.filename = os.fspath(path)
                raise
            targets[temporary_path] = target
            given_paths[str(temporary_path)] = os.fspath(path)
            return temporary_path

        try:
            yield stage_output
            if in_place:
                commit_files(targets)
            else:
                _commit_outputs(targets)
        except OSError as error:
            if str(error.filename) in given_paths:
                raise OSError(error.errno, error.strerror, given_paths[str(error.filename)]) from error
            raise


def _commit_outputs(targets: Mapping[Path, Path]) -> None:
    checksums = {target: compute_checksum(temporary_path) for temporary_path, target in targets.items()}
    for temporary_path, target in targets.items():
        # This also covers a file that was created or edited after `check_outputs`.
        if (
            _needs_verification(target)
            and get_provenance(target) != "unchanged"
            and not filecmp.cmp(temporary_path, target, shallow=False)
        ):
            _back_up_file(target)
    commit_files(targets)
    for target, checksum in checksums.items():
        record_output(target, checksum)


def _back_up_file(path: Path) -> None:
    directory = path.with_name(_BACKUP_DIRECTORY)
    directory.mkdir(exist_ok=True)
    shutil.copy2(path, directory / f"{path.stem}-{compute_checksum(path)}{path.suffix}")
    warnings.warn(
        f"Earlier outputs could not be verified as unedited, so copies are in {directory}.", stacklevel=1
    )


def _needs_verification(target: Path) -> bool:
    """Return whether replacing `target` could lose data without consent. An empty file holds none."""
    return not _is_overwrite_allowed.get() and target.exists() and target.stat().st_size > 0


def _check_replaceable(path: PathLike, keyword: str, has_report: bool) -> None:
    target = _resolve_path(path)
    if not target.stat().st_mode & stat.S_IWUSR:
        raise _make_output_error(f"{path} is read-only", keyword)
    try:
        target.open("r+b").close()
    except OSError as error:  # On Windows, a file that is open in Excel can be neither opened nor replaced.
        problem = f"{path} cannot be replaced ({error.strerror})"
        raise _make_output_error(problem, keyword, "close any program that has it open, or ") from None
    if not _needs_verification(target):
        return
    provenance = get_provenance(target)
    if provenance == "unchanged":
        return
    if provenance == "modified":
        reason = "has changed since covey wrote it"
    elif not has_output_signature(target):
        reason = "was not written by covey"
    elif has_report and not is_from_report_run(target):
        reason = "is not as an earlier run left it"
    else:
        return
    override = "--overwrite" if is_in_command() else "`with covey.allow_overwrite():`"
    raise _make_output_error(f"{path} {reason}", keyword, f"move it, use {override} to replace it, or ")


def _check_directory(directory: Path, path: PathLike, keyword: str) -> None:
    """Raise InputError unless a file can be created in `directory`, or in its nearest existing ancestor."""
    ancestor = next(filter(Path.exists, [directory, *directory.parents]), directory)
    if ancestor.is_file():
        name = next((parent for parent in Path(path).parents if expand_path(parent).is_file()), ancestor)
        raise _make_output_error(f"{name} is a file, not a directory", keyword)
    try:
        # Not `TemporaryFile`: on Windows it takes a denial for a name collision, and retries almost forever.
        with create_partial_file(ancestor / "probe"):
            pass
    except OSError as error:
        raise _make_output_error(f"{path} cannot be written ({error.strerror})", keyword) from None


def _get_default_output_names(input_directory: Path) -> set[str]:
    name = get_name(input_directory)
    if "=" in name:  # The table reader would take the output directory for a partition.
        return set()
    return {f"{name}-{suffix}" for suffix in _DEFAULT_DIRECTORY_SUFFIXES}


def _resolve_path(path: PathLike) -> Path:
    """Follow links. Unlike `Path.resolve`, this does not raise RuntimeError on a loop."""
    return Path(os.path.realpath(expand_path(path)))


def _is_special_file(path: PathLike) -> bool:
    """Return whether `path`, which is not a directory, is a pipe or a device."""
    expanded = expand_path(path)
    return expanded.exists() and not expanded.is_file()


def _get_file_id(path: PathLike) -> tuple[int, int] | str | None:
    """Return a key that is equal for all names of a regular file or directory, or None for any other path."""
    file = expand_path(path)
    if not (file.is_file() or file.is_dir()):
        return None
    status = file.stat()
    if not status.st_ino:  # Some network and virtual drives report 0 for every file.
        return os.path.normcase(_resolve_path(path))
    return status.st_dev, status.st_ino


def _make_output_error(problem: str, keyword: str, other_remedies: str = "") -> InputError:
    return InputError(f"{problem}; {other_remedies}choose another {format_option(keyword)}.")
