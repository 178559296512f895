"""The container of a model file: a ZIP archive of model.json and one .npy file per array.

Nothing in it is executed, and it is refused before it can take far more memory than its size on disk.
"""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from io import BytesIO
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from covey._io.files import PathLike, write_atomically
from covey._utils.arrays import Array
from covey._utils.exceptions import InputError

_HEADER_NAME = "model.json"
# covey writes members uncompressed, so its own files of any size stay within these limits.
_BASE_MEMORY_LIMIT = 128 * 2**20
_MEMORY_LIMIT_PER_FILE_BYTE = 24
# Upper estimates for CPython's parser: the bytes and their text, and an object for each value.
_JSON_MEMORY_PER_BYTE = 6
_JSON_MEMORY_PER_VALUE = 100


class ModelArchive(NamedTuple):
    header: dict[str, Any]
    arrays: dict[str, Array]


def write_archive(archive: ModelArchive, path: PathLike) -> None:
    """Write the file atomically. Equal contents give equal bytes."""
    # A ZipInfo built from a name alone carries no timestamp.
    with write_atomically(path) as temporary_path, zipfile.ZipFile(temporary_path, "w") as zip_file:
        zip_file.writestr(zipfile.ZipInfo(_HEADER_NAME), json.dumps(archive.header, indent=1))
        for key, array in archive.arrays.items():
            with zip_file.open(zipfile.ZipInfo(f"{key}.npy"), "w") as member:
                np.save(member, np.asarray(array, order="C"), allow_pickle=False)


def read_archive(file: BinaryIO) -> ModelArchive:
    """Read the header and the arrays. A damaged file raises any of the errors of zipfile, json and NumPy."""
    memory_limit = _BASE_MEMORY_LIMIT + _MEMORY_LIMIT_PER_FILE_BYTE * file.seek(0, os.SEEK_END)
    zip_file = zipfile.ZipFile(file)
    header_member = zip_file.getinfo(_HEADER_NAME)
    array_members = [member for member in zip_file.infolist() if member.filename.endswith(".npy")]

    def check_memory(n_bytes: int) -> None:
        if n_bytes > memory_limit:
            raise InputError(f"it would take {n_bytes // 2**20:,} MB of memory, far more than its size")

    memory = _JSON_MEMORY_PER_BYTE * header_member.file_size
    memory += 2 * sum(member.file_size for member in array_members)
    check_memory(memory)
    text = _read_member(zip_file, header_member)
    check_memory(memory + _JSON_MEMORY_PER_VALUE * sum(map(text.count, b",:[{")))
    arrays = {
        member.filename.removesuffix(".npy"): _parse_array(member.filename, _read_member(zip_file, member))
        for member in array_members
    }
    return ModelArchive(json.loads(text), arrays)


def check_arrays(
    arrays: Mapping[str, Array], axes_by_key: Mapping[str, str], axis_sizes: dict[str, int]
) -> None:
    """Raise InputError unless each array has the listed axes, one letter each.

    The first array with an axis that is not in `axis_sizes` adds it, and must not be empty.
    """
    for key, axes in axes_by_key.items():
        if key not in arrays:
            raise InputError(f"`{key}` is missing")
        shape = arrays[key].shape
        new_sizes = [size for axis, size in zip(axes, shape, strict=False) if axis not in axis_sizes]
        if len(shape) != len(axes) or 0 in new_sizes:
            raise InputError(f"`{key}` has shape {shape}; expected a nonempty {len(axes)}-D array")
        expected = tuple(map(axis_sizes.setdefault, axes, shape))
        if shape != expected:
            raise InputError(f"`{key}` has shape {shape}; expected {expected}")


def _read_member(zip_file: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Read at most the declared size. zipfile bounds its output only for these two methods."""
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{member.filename} has an unsupported compression method")
    with zip_file.open(member) as stream:
        return stream.read(member.file_size + 1)


def _parse_array(name: str, content: bytes) -> Array:
    """Parse a .npy file. NumPy allocates the declared shape before it reads, so check that first."""
    stream = BytesIO(content)
    if np.lib.format.read_magic(stream) != (1, 0):
        raise InputError(f"{name} is not a version 1.0 .npy file")
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in "if" or math.prod(shape) * dtype.itemsize != len(content) - stream.tell():
        raise InputError(f"{name} does not hold the numbers of shape {shape} that it declares")
    return np.load(BytesIO(content), allow_pickle=False)
