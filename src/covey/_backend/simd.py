"""Portable SIMD vectors, for kernels whose loops LLVM does not vectorize automatically.

A vector has the width of this processor's widest register. Vectors support + - * / (but not +=), and the
comparisons < <= > >= ==, which return a mask. Masks support & and |. The intrinsics can be called only from
kernels, and do not check bounds. Those that mirror an instruction or a NumPy function have its name.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

CPU_FEATURES = (
    binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
)
VECTOR_BYTES = 64 if "+avx512f" in CPU_FEATURES else 32 if "+avx2" in CPU_FEATURES else 16
CACHE_LINE_BYTES = 64  # On x86 and most Arm processors. It only spaces prefetches.

_I32 = ir.IntType(32)
# The arguments of llvm.prefetch after the address: for reading, with locality 2 (the L2 cache), as data.
_PREFETCH_HINTS = (_I32(0), _I32(2), _I32(1))


class Vector(types.Type):
    """The Numba type of `count` lanes of `dtype`. A mask is a vector of booleans."""

    def __init__(self, dtype: Any, count: int | None = None) -> None:
        self.dtype = dtype
        self.count = count or VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.count))


def _emit_address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    vector = context.get_value_type(Vector(array_type.dtype))
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _emit_llvm_intrinsic(builder: Any, name: str, vector: Vector, args: Any) -> Any:
    """Call an LLVM intrinsic that returns the type of its first argument."""
    signature = ir.FunctionType(args[0].type, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{vector.count}f{vector.dtype.bitwidth}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)


def emit_shuffle(builder: Any, a: Any, b: Any, indices: Sequence[int]) -> Any:
    """Generate a vector of the lanes `indices` of `a` and `b` concatenated. For use in intrinsics."""
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(_I32, len(indices)), list(indices)))


@intrinsic
def get_lane_count(typing_context: Any, array: Any) -> Any:
    """Return the number of lanes in a vector of the array's dtype, as a compile-time constant."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.get_constant(types.intp, Vector(array.dtype).count)

    return types.intp(array), generate_code


@intrinsic
def load(typing_context: Any, array: Any, index: Any) -> Any:
    """Read a vector at a flat index of a C-contiguous array of any number of dimensions."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_address(context, builder, array, *args), align=1)

    return Vector(array.dtype)(array, types.intp), generate_code


@intrinsic
def store(typing_context: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector at a flat index of a C-contiguous array."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _emit_address(context, builder, array, *args[:2]), align=1)

    return types.void(array, types.intp, Vector(array.dtype)), generate_code


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start loading the cache line at a flat index of an array. The index may be out of bounds."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        builder.call(function, [address, *_PREFETCH_HINTS])

    return types.void(array, types.intp), generate_code


@intrinsic
def splat(typing_context: Any, like: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane, of the type of the array or vector `like`."""
    vector = Vector(like.dtype)

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = builder.insert_element(context.get_value_type(vector)(ir.Undefined), args[1], _I32(0))
        return emit_shuffle(builder, first, first, [0] * vector.count)

    return vector(like, like.dtype), generate_code


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, fused if the processor supports it."""
    return a(a, a, a), lambda context, builder, signature, args: _emit_llvm_intrinsic(
        builder, "fmuladd", a, args
    )


@intrinsic
def add_square(typing_context: Any, total: Any, a: Any) -> Any:
    """Return `fma(a, a, total)`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _emit_llvm_intrinsic(builder, "fmuladd", a, (args[1], args[1], args[0]))

    return a(a, a), generate_code


@intrinsic
def sqrt(typing_context: Any, a: Any) -> Any:
    return a(a), lambda context, builder, signature, args: _emit_llvm_intrinsic(builder, "sqrt", a, args)


@intrinsic
def absolute(typing_context: Any, a: Any) -> Any:
    return a(a), lambda context, builder, signature, args: _emit_llvm_intrinsic(builder, "fabs", a, args)


@intrinsic
def where(typing_context: Any, mask: Any, a: Any, b: Any) -> Any:
    """Return the lanes of `a` where `mask` is true, and otherwise those of `b`."""
    return a(mask, a, a), lambda context, builder, signature, args: builder.select(*args)


@intrinsic
def to_bitmask(typing_context: Any, mask: Any) -> Any:
    """Return a mask as an integer whose bit i is lane i."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), generate_code


@intrinsic
def count_trailing_zeros(typing_context: Any, value: Any) -> Any:
    """Return the index of the lowest set bit of a non-zero integer."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), generate_code


# Generates a binary operation: emit(builder, vector_type, a, b).
Emitter = Callable[[Any, Vector, Any, Any], Any]


def _make_elementwise(emit: Emitter) -> Any:
    @intrinsic
    def apply_elementwise(typing_context: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: emit(builder, a, *args)

    return apply_elementwise


def _make_reduction(emit: Emitter) -> Any:
    """Return an intrinsic that reduces a vector to a scalar, by repeatedly combining its halves."""

    @intrinsic
    def reduce_lanes(typing_context: Any, vector: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            while half := value.type.count // 2:
                low = emit_shuffle(builder, value, value, range(half))
                high = emit_shuffle(builder, value, value, range(half, 2 * half))
                value = emit(builder, vector, low, high)
            return builder.extract_element(value, _I32(0))

        return vector.dtype(vector), generate_code

    return reduce_lanes


def _make_arithmetic_emitter(instruction: str) -> Emitter:
    def emit_arithmetic(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        return getattr(builder, "f" + instruction if vector.dtype in types.real_domain else instruction)(a, b)

    return emit_arithmetic


def _make_comparison_emitter(symbol: str) -> Emitter:
    def emit_comparison(builder: Any, vector: Vector, a: Any, b: Any) -> Any:
        compare = builder.fcmp_ordered if vector.dtype in types.real_domain else builder.icmp_signed
        return compare(symbol, a, b)

    return emit_comparison


def _make_selection_emitter(symbol: str) -> Emitter:
    """Return the emitter of `a if a <symbol> b else b`."""
    emit_comparison = _make_comparison_emitter(symbol)
    return lambda builder, vector, a, b: builder.select(emit_comparison(builder, vector, a, b), a, b)


def _register_operator(function: Any, emit: Emitter, returns_mask: bool = False) -> None:
    """Define an operator on vectors. Unlike `numba.extending.overload`, this compiles no extra function."""

    @type_callable(function)
    def make_typer(context: Any) -> Any:
        def infer_result_type(a: Any, b: Any) -> Any:
            if isinstance(a, Vector) and a == b:
                return Vector(types.boolean, a.count) if returns_mask else a
            return None

        return infer_result_type

    @lower_builtin(function, Vector, Vector)
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, signature.args[0], *args)


# If either value is NaN, `minimum` and `maximum` return the second.
minimum = _make_elementwise(_make_selection_emitter("<"))
maximum = _make_elementwise(_make_selection_emitter(">"))
reduce_min = _make_reduction(_make_selection_emitter("<"))
reduce_max = _make_reduction(_make_selection_emitter(">"))
reduce_sum = _make_reduction(_make_arithmetic_emitter("add"))

for _name in ("add", "sub", "mul", "and_", "or_"):
    _register_operator(getattr(operator, _name), _make_arithmetic_emitter(_name))
_register_operator(operator.truediv, _make_arithmetic_emitter("div"))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _register_operator(getattr(operator, _name), _make_comparison_emitter(_symbol), returns_mask=True)
