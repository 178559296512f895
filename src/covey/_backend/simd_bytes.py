"""Intrinsics for dot products of 8-bit integers, on the vectors of `simd`. For kernels only.

An int32 lane holds either four bytes or two 16-bit sums. Every instruction set gives the same result.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from covey._backend.simd import CPU_FEATURES, VECTOR_BYTES, Vector

# By vector size: the x86 feature that provides the PMADDUBSW instruction, and its LLVM intrinsic.
_PMADDUBSW = {
    16: ("+ssse3", "llvm.x86.ssse3.pmadd.ub.sw.128"),
    32: ("+avx2", "llvm.x86.avx2.pmadd.ub.sw"),
    64: ("+avx512bw", "llvm.x86.avx512.pmaddubs.w.512"),
}
_BYTES = ir.VectorType(ir.IntType(8), VECTOR_BYTES)
_SHORTS = ir.VectorType(ir.IntType(16), VECTOR_BYTES // 2)


@intrinsic
def multiply_add_bytes(typing_context: Any, unsigned: Any, signed: Any, sums: Any) -> Any:
    """Add the products of bytes 0 and 1 to each lane's low sum, and of bytes 2 and 3 to its high sum.

    The sums wrap modulo 2**16. Each sum of two products must fit in an int16.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        products = _multiply_byte_pairs(builder, args[0], args[1])
        return builder.bitcast(builder.add(builder.bitcast(args[2], _SHORTS), products), args[2].type)

    return sums(sums, sums, sums), generate_code


@intrinsic
def add_halves(typing_context: Any, sums: Any) -> Any:
    """Return the total of each lane's two signed 16-bit sums, as float32."""
    result = Vector(types.float32)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.add(*_split_lanes(builder, args[0], builder.ashr))
        return builder.sitofp(total, context.get_value_type(result))

    return result(sums), generate_code


@intrinsic
def store_bytes(typing_context: Any, array: Any, byte_offset: Any, values: Any) -> Any:
    """Truncate float32 `values` in [0, 256) to one byte each, and write them into a C-contiguous array."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        integers = builder.fptosi(args[2], ir.VectorType(ir.IntType(32), values.count))
        packed = builder.trunc(integers, ir.VectorType(ir.IntType(8), values.count))
        data = context.make_array(array)(context, builder, args[0]).data
        builder.store(packed, cgutils.pointer_add(builder, data, args[1], packed.type.as_pointer()), align=1)

    return types.void(array, types.intp, values), generate_code


@intrinsic
def round_to_integers(typing_context: Any, values: Any) -> Any:
    """Round float32 `values` of magnitude below 2**22 to the nearest integers."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        shift = ir.Constant(args[0].type, [1.5 * 2**23] * values.count)  # The sum has no fraction bits.
        return builder.fsub(builder.fadd(args[0], shift), shift)

    return values(values), generate_code


def _multiply_byte_pairs(builder: Any, unsigned: Any, signed: Any) -> Any:
    feature, name = _PMADDUBSW[VECTOR_BYTES]
    if feature in CPU_FEATURES:
        function = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(_SHORTS, [_BYTES] * 2), name
        )
        return builder.call(function, [builder.bitcast(unsigned, _BYTES), builder.bitcast(signed, _BYTES)])
    unsigned_low, unsigned_high = _split_lanes(builder, builder.bitcast(unsigned, _SHORTS), builder.lshr)
    signed_low, signed_high = _split_lanes(builder, builder.bitcast(signed, _SHORTS), builder.ashr)
    return builder.add(builder.mul(unsigned_low, signed_low), builder.mul(unsigned_high, signed_high))


def _split_lanes(builder: Any, vector: Any, shift_right: Any) -> tuple[Any, Any]:
    """Return the low and high half of each lane, zero- or sign-extended by `shift_right`."""
    half_width = ir.Constant(vector.type, [vector.type.element.width // 2] * vector.type.count)
    return shift_right(builder.shl(vector, half_width), half_width), shift_right(vector, half_width)
