"""Traverses a matrix in storage order: by blocks of rows or, for column-major data, by groups of columns.

In both cases the callback receives a tile: a C-contiguous array of shape (n_slabs, n_rows, slab_columns).
A row-major tile is one slab of all the columns, and a column-major tile has one slab per column.
"""

from collections.abc import Callable
from functools import reduce
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from covey._backend.block_matrix import Block, BlockMatrix
from covey._backend.thread_pool import map_tasks
from covey._utils.arrays import Array, FloatArray, as_readonly_contiguous
from covey._utils.exceptions import InputError

# A tile of this many values stays in cache.
_TILE_VALUES = 2**18
# With fewer rows, the setup cost per column outweighs the cost of transposing.
_MIN_COLUMN_MAJOR_ROWS = 128

# Takes a tile and its row weights, and returns an array with one column per column of the tile.
TileSummarizer = Callable[[FloatArray, FloatArray | None], FloatArray]


class ColumnMap(Protocol):
    """An elementwise function with separate parameters for each column."""

    def transform_tile(self, tile: FloatArray, columns: slice, out: FloatArray) -> None:
        """Map a tile of these `columns` to `out`, which has the same shape."""


class _TileIndex(NamedTuple):
    rows: slice
    columns: slice
    is_column_major: bool

    def get_view(self, X: Array) -> Array:
        """Return this part of X in the shape of a tile."""
        values = X[self.rows, self.columns]
        return values.T[:, :, None] if self.is_column_major else values[None]

    def read_tile(self, matrix: BlockMatrix) -> FloatArray:
        return as_readonly_contiguous(self.get_view(matrix.read()), matrix.dtype)


def raise_if_infinite(has_infinity: bool | np.bool_) -> None:
    if has_infinity:
        raise InputError("Input X contains infinity or a value too large; use NaN for a missing value.")


def allocate_scratch(tile: FloatArray, n_buffers: int, dtype: DTypeLike) -> FloatArray:
    """Return `n_buffers` chunk buffers for a kernel. A chunk holds a whole number of rows of a slab."""
    _, n_rows, slab_columns = tile.shape
    if slab_columns > 128:  # One row is long enough to vectorize.
        return np.empty((n_buffers, slab_columns), dtype)
    # A multiple of 16 rows fills whole SIMD vectors; short tiles take fewer, to limit the setup cost.
    chunk_rows = min(32 * max(8 // slab_columns, 1), max(n_rows // 128 * 16, 1))
    return np.empty((n_buffers, chunk_rows * slab_columns), dtype)


def reduce_columns(
    rows: BlockMatrix, summarize: TileSummarizer, merge: Callable[[FloatArray, FloatArray], FloatArray]
) -> FloatArray:
    """Summarize each tile, and `merge` the summaries of the same columns in row order."""
    if rows.is_weighted or not _has_column_major_tiles(rows):
        return rows.reduce(_summarize_block, summarize, combine=merge)
    indices = _list_tiles(rows)
    summaries = map_tasks(lambda index: summarize(index.read_tile(rows), None), indices)
    n_groups = sum(index.rows.start == 0 for index in indices)
    row_summaries = (np.hstack(summaries[i : i + n_groups]) for i in range(0, len(summaries), n_groups))
    return reduce(merge, row_summaries)


def map_columns(rows: BlockMatrix, column_map: ColumnMap) -> FloatArray:
    """Return the transformed matrix. Column-major input gives column-major output, to avoid transposing."""
    if not _has_column_major_tiles(rows):
        return rows.map(_transform_block, column_map, width=rows.shape[1])
    out = np.empty(rows.shape, rows.dtype, order="F")

    def transform_tile(index: _TileIndex) -> None:
        column_map.transform_tile(index.read_tile(rows), index.columns, index.get_view(out))

    map_tasks(transform_tile, _list_tiles(rows))
    return out


def map_columns_in_place(rows: BlockMatrix, column_map: ColumnMap) -> None:
    """Overwrite `rows`, which must have random access to a writable array."""

    def transform_tile(index: _TileIndex) -> None:
        tile = index.read_tile(rows)
        out = np.empty(tile.shape, rows.dtype)
        column_map.transform_tile(tile, index.columns, out)
        index.get_view(rows.read())[...] = out

    map_tasks(transform_tile, _list_tiles(rows))


def _has_column_major_tiles(rows: BlockMatrix) -> bool:
    n_rows, n_columns = rows.shape
    return rows.is_column_major and n_rows >= _MIN_COLUMN_MAJOR_ROWS and n_columns > 1


def _list_tiles(rows: BlockMatrix) -> list[_TileIndex]:
    """Return the tiles, ordered by first row and then by first column."""
    n_rows, n_columns = rows.shape
    is_column_major = _has_column_major_tiles(rows)
    if is_column_major:
        tile_rows = _TILE_VALUES
        tile_columns = max(_TILE_VALUES // n_rows, 1)
    else:
        tile_rows = max(_TILE_VALUES // n_columns, 1)
        tile_columns = n_columns
    return [
        _TileIndex(slice(row, row + tile_rows), slice(column, column + tile_columns), is_column_major)
        for row, column in product(range(0, n_rows, tile_rows), range(0, n_columns, tile_columns))
    ]


def _summarize_block(block: Block, summarize: TileSummarizer) -> FloatArray:
    return summarize(block.X[None], block.weight)


def _transform_block(X: FloatArray, column_map: ColumnMap, out: FloatArray) -> None:
    column_map.transform_tile(X[None], slice(None), out[None])
