"""Fixed-width vectors for the Numba kernels.

LLVM does not vectorise short loops over sparse rows by itself. With explicit vectors it keeps a row's sum in
registers, and it splits them to fit whichever CPU it compiles for.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

FEW = 4  # the numbers in one narrow vector
LANES = 16  # the numbers in one vector
BLOCK = 32  # the numbers in one wide vector, and so the sources that a kernel evolves together

intrinsic: Any = numba.extending.intrinsic  # its first parameter is Numba's own, and a caller leaves it out


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), context.get_value_type(vector).as_pointer())


def _convert(context: Any, builder: Any, value: Any, source: Any, target: Vector) -> Any:
    """Round or widen a vector, or repeat a scalar in every lane."""
    llvm = context.get_value_type(target)
    if source == target:
        return value
    if isinstance(source, Vector):
        return (builder.fpext if source.dtype.bitwidth < target.dtype.bitwidth else builder.fptrunc)(value, llvm)
    scalar = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(llvm(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), target.count)(None))


def _loader(count: int) -> Any:
    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        vector = Vector(array.dtype, count)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_address(context, builder, signature, arguments, vector), align=4)

        return vector(array, types.intp), emit

    return load


# (contiguous array, flat offset) -> that many entries
load_few, load, load_block = _loader(FEW), _loader(LANES), _loader(BLOCK)


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write a vector at a flat offset of a contiguous array, in the array's precision."""
    vector = Vector(array.dtype, value.count)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = _convert(context, builder, arguments[2], value, vector)
        builder.store(stored, _address(context, builder, signature, arguments, vector), align=4)

    return types.void(array, types.intp, value), emit


@intrinsic
def array_at(_: Any, address: Any, like: Any) -> Any:
    """The array at a memory address, with the shape and dtype of another. The caller keeps it alive."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array = context.make_array(like)(context, builder, arguments[1])
        array.data = builder.inttoptr(arguments[0], array.data.type)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()

    return like(types.intp, like), emit


@intrinsic
def widen(_: Any, value: Any) -> Any:
    """A vector in float64."""
    vector = Vector(types.float64, value.count)
    return vector(value), lambda context, builder, _, arguments: _convert(context, builder, arguments[0], value, vector)


def _zeros(count: int) -> Any:
    @intrinsic
    def zeros(_: Any) -> Any:
        vector = Vector(types.float64, count)
        return vector(), lambda context, *_: context.get_value_type(vector)(None)

    return zeros


few_zeros, zeros = _zeros(FEW), _zeros(LANES)  # () -> that many zeros in float64


@intrinsic
def sign(_: Any, value: Any) -> Any:
    """−1, 0 or 1 in each lane."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        llvm = arguments[0].type
        above, below = (builder.uitofp(builder.fcmp_ordered(test, arguments[0], llvm(None)), llvm) for test in "><")
        return builder.fsub(above, below)

    return value(value), emit


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    """The absolute value of each lane."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        llvm, name = arguments[0].type, f"llvm.fabs.v{value.count}f{value.dtype.bitwidth}"
        return builder.call(
            cgutils.get_or_insert_function(builder.module, ir.FunctionType(llvm, [llvm]), name), arguments
        )

    return value(value), emit


@intrinsic
def clamp(_: Any, value: Any, limit: Any) -> Any:
    """Each lane, brought within ±limit. A NaN stays."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        lanes, top = arguments[0], _convert(context, builder, arguments[1], limit, value)
        for test, bound in ((">", top), ("<", builder.fneg(top))):
            lanes = builder.select(builder.fcmp_ordered(test, lanes, bound), bound, lanes)
        return lanes

    return value(value, limit), emit


@intrinsic
def larger(_: Any, left: Any, right: Any) -> Any:
    """The larger of two in each lane. A NaN in either wins."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        first, second = arguments
        keep = builder.or_(builder.fcmp_ordered(">", first, second), builder.fcmp_unordered("uno", first, first))
        return builder.select(keep, first, second)

    return left(left, left), emit


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of a non-zero integer."""
    return types.intp(types.intp), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(1))


def _arithmetic(function: Callable[..., Any], instruction: str) -> None:
    """Teach Numba `vector ∘ vector` and `vector ∘ scalar`, in the precision of the left side."""

    @type_callable(function)
    def infer(_: Any) -> Any:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        right = _convert(context, builder, arguments[1], signature.args[1], signature.args[0])
        return getattr(builder, instruction)(arguments[0], right, flags=["contract"])


_arithmetic(operator.add, "fadd")
_arithmetic(operator.sub, "fsub")
_arithmetic(operator.mul, "fmul")
_arithmetic(operator.truediv, "fdiv")
