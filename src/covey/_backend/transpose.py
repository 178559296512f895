"""SIMD transposition between row-major and column-major layouts."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from covey._backend.jit import kernel
from covey._backend.simd import VECTOR_BYTES, emit_shuffle
from covey._utils.arrays import Array

_DEINTERLEAVE_STAGES = 3
# The number of columns that are transposed at once.
TRANSPOSE_WIDTH = 2**_DEINTERLEAVE_STAGES
_N_LANES = VECTOR_BYTES // 4  # Of float32.


def _emit_vector_pointer(builder: Any, data: Any, index: Any, n_lanes: int) -> Any:
    """Return a pointer to the vector of `n_lanes` values at `data[index]`."""
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(data.type.pointee, n_lanes).as_pointer())


def _emit_stride(builder: Any, array: Any, axis: int, dtype: Any) -> Any:
    """Return the stride of an axis in elements."""
    stride_bytes = builder.extract_value(array.strides, axis)
    return builder.sdiv(stride_bytes, stride_bytes.type(dtype.bitwidth // 8))


def _emit_deinterleave(builder: Any, vectors: list[Any]) -> list[Any]:
    """Transpose a row-major matrix of TRANSPOSE_WIDTH columns, stored in as many vectors, to one per column.

    Each stage separates the even elements from the odd ones.
    """
    pair_size = 2 * vectors[0].type.count
    for _ in range(_DEINTERLEAVE_STAGES):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [
            emit_shuffle(builder, a, b, range(parity, pair_size, 2)) for parity in (0, 1) for a, b in pairs
        ]
    return vectors


def _emit_regroup(builder: Any, vectors: list[Any], n_lanes: int) -> list[Any]:
    """Concatenate vectors, whose number is a power of 2, and split the result into vectors of `n_lanes`."""
    while len(vectors) > 1:
        indices = range(2 * vectors[0].type.count)
        vectors = [
            emit_shuffle(builder, a, b, indices) for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    (values,) = vectors
    starts = range(0, values.type.count, n_lanes)
    return [emit_shuffle(builder, values, values, range(start, start + n_lanes)) for start in starts]


@intrinsic
def gather_columns(
    typing_context: Any, X: Any, rows: Any, start: Any, column: Any, origin: Any, tile: Any
) -> Any:
    """For i in `start : start + n_lanes` and j in `column : column + TRANSPOSE_WIDTH`, set

        tile[j, i % tile.shape[1]] = X[rows[i], j] - origin[j]

    X may have any numeric dtype, and its rows must be contiguous. The difference is computed in float64, and
    `tile` is float32.
    """
    conversion = "fpext"
    if X.dtype in types.integer_domain:
        conversion = "sitofp" if X.dtype.signed else "uitofp"

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source = context.make_array(X)(context, builder, args[0])
        row_indices = context.make_array(rows)(context, builder, args[1])
        first_row, first_column = args[2:4]
        origin_array = context.make_array(origin)(context, builder, args[4])
        target = context.make_array(tile)(context, builder, args[5])
        intp = first_row.type

        origin_pointer = _emit_vector_pointer(builder, origin_array.data, first_column, TRANSPOSE_WIDTH)
        origin_values = builder.load(origin_pointer, align=1)
        row_stride = _emit_stride(builder, source, 0, X.dtype)
        row_vectors = []
        for lane in range(_N_LANES):
            row = builder.load(builder.gep(row_indices.data, [builder.add(first_row, intp(lane))]))
            index = builder.add(builder.mul(builder.zext(row, intp), row_stride), first_column)
            values = builder.load(_emit_vector_pointer(builder, source.data, index, TRANSPOSE_WIDTH), align=1)
            centered = builder.fsub(getattr(builder, conversion)(values, origin_values.type), origin_values)
            row_vectors.append(builder.fptrunc(centered, ir.VectorType(ir.FloatType(), TRANSPOSE_WIDTH)))

        column_vectors = _emit_deinterleave(builder, _emit_regroup(builder, row_vectors, _N_LANES))
        tile_width = builder.extract_value(target.shape, 1)
        for offset, vector in enumerate(column_vectors):
            tile_row = builder.add(first_column, intp(offset))
            index = builder.add(builder.mul(tile_row, tile_width), builder.urem(first_row, tile_width))
            builder.store(vector, _emit_vector_pointer(builder, target.data, index, _N_LANES), align=1)

    return types.void(X, rows, types.intp, types.intp, origin, tile), generate_code


@intrinsic
def _copy_tile(typing_context: Any, X: Any, row: Any, column: Any, out: Any) -> Any:
    """Copy the square of side TRANSPOSE_WIDTH at (row, column) from column-major X to row-major `out`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        source = context.make_array(X)(context, builder, args[0])
        first_row, first_column = args[1:3]
        target = context.make_array(out)(context, builder, args[3])
        intp = first_row.type

        def emit_pointers(array: Any, outer_axis: int, outer_start: Any, inner_start: Any) -> list[Any]:
            """Return pointers to the contiguous rows or columns of the square."""
            stride = _emit_stride(builder, array, outer_axis, X.dtype)
            pointers = []
            for offset in range(TRANSPOSE_WIDTH):
                index = builder.add(builder.mul(builder.add(outer_start, intp(offset)), stride), inner_start)
                pointers.append(_emit_vector_pointer(builder, array.data, index, TRANSPOSE_WIDTH))
            return pointers

        column_pointers = emit_pointers(source, 1, first_column, first_row)
        row_pointers = emit_pointers(target, 0, first_row, first_column)
        column_vectors = [builder.load(pointer, align=1) for pointer in column_pointers]
        for vector, pointer in zip(_emit_deinterleave(builder, column_vectors), row_pointers, strict=True):
            builder.store(vector, pointer, align=1)

    return types.void(X, types.intp, types.intp, out), generate_code


@kernel
def _copy_tiles(X: Array, out: Array) -> None:
    n_rows, n_columns = X.shape
    for column in range(0, n_columns, TRANSPOSE_WIDTH):
        for row in range(0, n_rows, TRANSPOSE_WIDTH):
            # The last tile in each direction overlaps the previous one.
            _copy_tile(X, min(row, n_rows - TRANSPOSE_WIDTH), min(column, n_columns - TRANSPOSE_WIDTH), out)


def copy_to_c_order(X: Array) -> Array:
    """Return a C-contiguous copy of X, which has contiguous columns and dimensions >= TRANSPOSE_WIDTH."""
    source = X.view()
    source.flags.writeable = False  # One compiled specialization for writable and read-only input.
    out = np.empty(X.shape, X.dtype)
    _copy_tiles(source, out)
    return out
