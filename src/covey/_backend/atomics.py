"""Atomic operations on arrays that threads share. For kernels only."""

from typing import Any

from numba import types
from numba.extending import intrinsic


@intrinsic
def compare_and_swap(typing_context: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Atomically set array[index] to `new` if it equals `expected`, and return whether it did."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.extract_value(builder.cmpxchg(address, args[2], args[3], "seq_cst"), 1)

    return types.boolean(array, types.intp, array.dtype, array.dtype), generate_code
