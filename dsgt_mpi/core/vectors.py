"""The processor's vectors, as values inside kernels.

The compiler puts a plain loop in vectors by itself, but then keeps each running sum in memory. With `load`, `store`,
``+`` and ``*`` on whole vectors, sums stay in registers. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8 if binding.get_host_cpu_features().get("avx512f") else 4
"""Numbers in a vector. Each is worked on alone, so no result depends on this."""

Vector = Any
_MACHINE_TYPE = ir.VectorType(ir.DoubleType(), WIDTH)
_NUMBER_BYTES = 8


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _MACHINE_TYPE)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Of array[index], where these are the first two arguments, and the array is C-contiguous."""
    array_type, index_type = signature.args[:2]
    array, offset = context.make_array(array_type)(context, builder, values[0]), context.get_constant(types.intp, 0)
    for axis, number_type in enumerate(index_type):
        number = context.cast(builder, builder.extract_value(values[1], axis), number_type, types.intp)
        offset = builder.add(builder.mul(offset, builder.extract_value(array.shape, axis)), number)
    return builder.gep(array.data, [offset])


def _vector_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(_address(context, builder, signature, values), _MACHINE_TYPE.as_pointer())


def _filled(context: Any, builder: Any, number: Any) -> Any:
    vector = _MACHINE_TYPE(None)
    for place in range(WIDTH):
        vector = builder.insert_element(vector, number, context.get_constant(types.int32, place))
    return vector


def _load(_: Any, array: Any, index: Any) -> Any:
    """The WIDTH numbers from array[index] on. The index is a tuple."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_vector_address(context, builder, signature, values), align=_NUMBER_BYTES)

    return _VECTOR(array, index), generate


def _store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """The reverse of `load`. It also takes a single number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, values), values[2].type.as_pointer())
        builder.store(values[2], address, align=_NUMBER_BYTES)
        return context.get_dummy_value()

    return types.void(array, index, vector), generate


def _repeat(_: Any, number: Any) -> Any:
    """A vector with this number in every place."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _filled(context, builder, values[0])

    return _VECTOR(types.float64), generate


def _spread(_: Any, array: Any, index: Any) -> Any:
    """As ``repeat(array[index])``, without the test for a negative index."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _filled(context, builder, builder.load(_address(context, builder, signature, values)))

    return _VECTOR(array, index), generate


def _only_if(_: Any, mask: Any, index: Any, value: Any) -> Any:
    """A vector or a number, with 0 in place of each entry for which the mask, from mask[index] on, is false."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), WIDTH) if value == _VECTOR else ir.IntType(8)
        flags = builder.load(builder.bitcast(_address(context, builder, signature, values), kind.as_pointer()), align=1)
        return builder.select(builder.icmp_unsigned("!=", flags, kind(None)), values[2], values[2].type(None))

    return value(mask, index, value), generate


def _load_like(_: Any, model: Any, array: Any, index: Any) -> Any:
    """As `load` if the model is a vector, and array[index] if it is a number. So one loop can serve for both."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, model(array, index), values[1:])
        return builder.load(builder.bitcast(address, values[0].type.as_pointer()), align=_NUMBER_BYTES)

    return model(model, array, index), generate


def _like(_: Any, model: Any, number: Any) -> Any:
    """As `repeat` if the model is a vector, and the number itself if it is a number."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _filled(context, builder, values[1]) if model == _VECTOR else values[1]

    return model(model, types.float64), generate


only_if: Any = intrinsic(_only_if)
load_like: Any = intrinsic(_load_like)
like: Any = intrinsic(_like)
load: Any = intrinsic(_load)
store: Any = intrinsic(_store)
repeat: Any = intrinsic(_repeat)
spread: Any = intrinsic(_spread)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=["contract"])  # a product and a sum may be fused

        return _VECTOR(_VECTOR, _VECTOR), generate

    @overload(operation)
    def on_vectors(left, right):  # type: ignore[no-untyped-def]  # Numba wants the same signature as the lambda's
        return (lambda left, right: apply(left, right)) if left == right == _VECTOR else None


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
