"""Intrinsics for sets of small integers that are stored as the bits of an int64. For kernels only."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model


@intrinsic
def count_set_bits(typing_context: Any, bits: Any) -> Any:
    """Return the population count of `bits`."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic
def iter_set_bits(typing_context: Any, bits: Any) -> Any:
    """Iterate over the indices of the set bits, lowest first."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _SetBitIterator("SetBitIterator", types.int64)(types.int64), generate_code


class _SetBitIterator(types.SimpleIteratorType):
    """The Numba type of `iter_set_bits`: a pointer to the remaining bits."""


@register_model(_SetBitIterator)
class _SetBitIteratorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, iterator: _SetBitIterator) -> None:
        super().__init__(manager, iterator, manager.lookup(types.int64).get_value_type().as_pointer())


@lower_builtin("iternext", _SetBitIterator)
@iternext_impl(RefType.UNTRACKED)
def _advance_iterator(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    bits = builder.load(args[0])
    result.set_valid(builder.icmp_unsigned("!=", bits, bits.type(0)))
    result.yield_(builder.cttz(bits, cgutils.false_bit))
    builder.store(builder.and_(bits, builder.sub(bits, bits.type(1))), args[0])
