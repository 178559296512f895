"""A fast approximation of x ** y for vectors of float32, from the bit layout of IEEE 754."""

from typing import Any

from llvmlite import ir
from numba.extending import intrinsic

_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
# For m in [0, 1), log2(1 + m) is about m + c m (1 - m), and 2 ** m about 1 + m - c m (1 - m). With this c,
# both are within 0.008.
_CURVATURE = 0.345


@intrinsic
def approximate_power(typing_context: Any, base: Any, exponent: Any) -> Any:
    """Return base ** exponent for base >= 0 and exponent > 0, within 1% for an exponent of at most 1.

    The result saturates at about 2 ** -64 and 2 ** 64, so it is never subnormal or infinite.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats = args[0].type
        integers = ir.VectorType(ir.IntType(32), floats.count)
        unit = 2**_MANTISSA_BITS

        def make_constant(vector_type: Any, value: float) -> Any:
            return ir.Constant(vector_type, [value] * floats.count)

        def emit_correction(bits: Any) -> Any:
            """Generate c m (1 - m) for the mantissa m of `bits`, in units of the last place."""
            mantissa = builder.sitofp(builder.and_(bits, make_constant(integers, unit - 1)), floats)
            slope = builder.fmul(mantissa, make_constant(floats, _CURVATURE / unit), flags=["contract"])
            slope = builder.fsub(make_constant(floats, _CURVATURE), slope, flags=["contract"])
            return builder.fmul(mantissa, slope, flags=["contract"])

        bias = make_constant(integers, _EXPONENT_BIAS * unit)
        bits = builder.sub(builder.bitcast(args[0], integers), bias)
        logarithm = builder.fadd(builder.sitofp(bits, floats), emit_correction(bits), flags=["contract"])
        logarithm = builder.fmul(logarithm, args[1])
        for symbol, limit in (("<", 64 * unit), (">", -64 * unit)):
            bound = make_constant(floats, limit)
            logarithm = builder.select(builder.fcmp_ordered(symbol, logarithm, bound), logarithm, bound)
        bits = builder.add(builder.fptosi(logarithm, integers), bias)
        bits = builder.sub(bits, builder.fptosi(emit_correction(bits), integers))
        return builder.bitcast(bits, floats)

    return base(base, base), generate_code
