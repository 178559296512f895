"""A SIMD load from scattered indices."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from covey._backend.simd import Vector


@intrinsic
def gather(typing_context: Any, array: Any, offset: Any, indices: Any, start: Any) -> Any:
    """Read a vector whose lane i is array[offset + indices[start + i]], by flat index and unchecked."""
    vector = Vector(array.dtype)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        lane_indices = builder.gep(context.make_array(indices)(context, builder, args[2]).data, [args[3]])
        # Scalar loads exist on every processor, and a gather instruction is microcoded on many.
        result = context.get_value_type(vector)(ir.Undefined)
        for lane in map(ir.IntType(32), range(vector.count)):
            index = builder.load(builder.gep(lane_indices, [lane]))
            result = builder.insert_element(result, builder.load(builder.gep(values, [index])), lane)
        return result

    return vector(array, types.intp, indices, types.intp), generate_code
