"""`Lanes`: sixteen float32 values that Numba kernels treat as one number.

Numba's own vectoriser gives up on loops with several arrays or a search in them. These operations
are plain LLVM vector instructions, so they compile on any processor: one register with AVX-512, two
with AVX2, four on Arm. `+ - * /`, `abs`, `min`, `max` and `math.sqrt` work lane by lane.

`load` and `store` take a C-ordered float32 array and a flat offset, and check no bounds.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INT = ir.IntType(32)

# NumPy's error model lets a division compile without a zero check.
kernel = njit(cache=True, nogil=True, error_model="numpy")


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


Lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes_type: Any) -> None:
        super().__init__(manager, lanes_type, FLOATS)


def padded(count: int, multiple: int = WIDTH) -> int:
    return -(-count // multiple) * multiple


def pad_columns(matrix: np.ndarray) -> np.ndarray:
    """The matrix as C-ordered float32, with zero columns added to fill whole lanes."""
    missing = padded(matrix.shape[1]) - matrix.shape[1]
    if missing:
        matrix = np.pad(matrix, ((0, 0), (0, missing)))
    return np.ascontiguousarray(matrix, np.float32)


def call_llvm(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def broadcast(builder: Any, value: Any, width: int = WIDTH) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(None), value, _INT(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, width)(None))


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, of: Any) -> Any:
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), of.as_pointer())


def _is_float_buffer(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float32


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, array, values[0], values[1], FLOATS), align=4)

    return (Lanes(array, types.intp), generate) if _is_float_buffer(array) else None


@intrinsic
def store(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], address(context, builder, array, values[0], values[1], FLOATS), align=4
        )

    return (types.void(array, types.intp, Lanes), generate) if _is_float_buffer(array) else None


def _operation(emit: Callable[..., Any], returns: Any = Lanes) -> Any:
    """Compile `emit(builder, *vectors)`. A scalar argument stands for sixteen copies of itself."""

    def typed(*arguments: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vectors = [
                value
                if kind == Lanes
                else broadcast(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(values, signature.args, strict=True)
            ]
            return emit(builder, *vectors)

        return returns(*arguments), generate

    # Numba reads an intrinsic's arguments from its Python signature.
    by_arity = {
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        3: lambda _, a, b, c: typed(a, b, c),
        4: lambda _, a, b, c, d: typed(a, b, c, d),
    }
    return intrinsic(by_arity[emit.__code__.co_argcount - 1])


def _choose(builder: Any, a: Any, b: Any, if_less: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), if_less, otherwise)


def _mask_less(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


def _fold(builder: Any, vector: Any, combine: Callable[[Any, Any], Any]) -> Any:
    while (half := vector.type.count // 2) >= 1:
        low, high = (
            builder.shuffle_vector(vector, vector, ir.VectorType(_INT, half)(list(part)))
            for part in (range(half), range(half, 2 * half))
        )
        vector = combine(low, high)
    return builder.extract_element(vector, _INT(0))


splat = _operation(lambda builder, a: a)
multiply_add = _operation(
    lambda builder, a, b, c: call_llvm(builder, "llvm.fmuladd.v16f32", FLOATS, a, b, c)
)
round_even = _operation(lambda builder, a: call_llvm(builder, "llvm.rint.v16f32", FLOATS, a))
#: where_less(a, b, x, y) is x in the lanes where a < b, and y in the others.
where_less = _operation(_choose)
#: mask_less(a, b) is an integer with bit i set where a < b in lane i.
mask_less = _operation(_mask_less, types.int64)
total = _operation(lambda builder, a: _fold(builder, a, builder.fadd), types.float32)
largest = _operation(
    lambda builder, a: _fold(builder, a, lambda x, y: _choose(builder, x, y, y, x)), types.float32
)
smallest = _operation(
    lambda builder, a: _fold(builder, a, lambda x, y: _choose(builder, x, y, x, y)), types.float32
)


@intrinsic
def lowest_bit(_: Any, mask: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda _, builder, __, x: builder.cttz(x[0], cgutils.true_bit)


@intrinsic
def count_bits(_: Any, mask: Any) -> Any:
    return types.int64(types.int64), lambda _, builder, __, x: builder.ctpop(x[0])


def _overload_unary(function: Any, emit: Callable[..., Any]) -> None:
    operation = _operation(emit)
    overload(function)(lambda a: (lambda a: operation(a)) if a == Lanes else None)


def _overload_binary(functions: list[Any], emit: Callable[..., Any]) -> None:
    operation = _operation(emit)
    for function in functions:
        overload(function)(lambda a, b: (lambda a, b: operation(a, b)) if Lanes in (a, b) else None)


_overload_unary(abs, lambda builder, a: call_llvm(builder, "llvm.fabs.v16f32", FLOATS, a))
_overload_unary(math.sqrt, lambda builder, a: call_llvm(builder, "llvm.sqrt.v16f32", FLOATS, a))
_overload_unary(operator.neg, lambda builder, a: builder.fneg(a))
_overload_binary([operator.add, operator.iadd], lambda builder, a, b: builder.fadd(a, b))
_overload_binary([operator.sub, operator.isub], lambda builder, a, b: builder.fsub(a, b))
_overload_binary([operator.mul, operator.imul], lambda builder, a, b: builder.fmul(a, b))
_overload_binary([operator.truediv], lambda builder, a, b: builder.fdiv(a, b))
_overload_binary([min], lambda builder, a, b: _choose(builder, a, b, a, b))
_overload_binary([max], lambda builder, a, b: _choose(builder, b, a, a, b))
