"""Sixteen numbers in the processor's vector registers.

The compiler will not keep sums over an inner loop in registers unless it is told to. Each function here is written in
NumPy, for its meaning, and is compiled as the instructions beside it.

A rule that uses `read` and `write` is written once, for a `Place` that is one index or a slice of sixteen. Both go
through the same operations, so no result depends on which it was.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import compiled_as

LANES = 16

Place = int | slice


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")

    def can_convert_from(self, typing: Any, other: Any) -> Any:
        """A number stands for itself in every lane."""
        return Conversion.safe if isinstance(other, types.Number) else None

    def unify(self, typing: Any, other: Any) -> Any:
        return self if isinstance(other, types.Number) else None


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.dtype].get_value_type(), LANES))


@lower_cast(types.Number, _Lanes)  # type: ignore[untyped-decorator]
def _spread(context: Any, builder: Any, given: Any, wanted: _Lanes, value: Any) -> Any:
    blank, number = context.get_value_type(wanted)(ir.Undefined), context.cast(builder, value, given, wanted.dtype)
    single = builder.insert_element(blank, number, ir.IntType(32)(0))
    return builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))


def _lane_by_lane(operators: list[Any], instruction: Callable[[Any, Any, Any], Any]) -> None:
    def signature_for(a: Any, b: Any) -> Any:
        kind = a if isinstance(a, _Lanes) else b
        return kind(kind, kind) if isinstance(kind, _Lanes) else None

    for one in operators:
        type_callable(one)(lambda typing: signature_for)
        lower_builtin(one, _Lanes, _Lanes)(lambda context, builder, signature, values: instruction(builder, *values))


def _one_if_at_least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">=", a, b), a.type(1.0), a.type(0.0))


_lane_by_lane([operator.add, operator.iadd], ir.IRBuilder.fadd)
_lane_by_lane([operator.sub, operator.isub], ir.IRBuilder.fsub)
_lane_by_lane([operator.mul], ir.IRBuilder.fmul)
_lane_by_lane([operator.truediv], ir.IRBuilder.fdiv)
_lane_by_lane([operator.ge], _one_if_at_least)


def _element(row: Any, place: Any) -> Any:
    return _Lanes(row.dtype) if isinstance(place, types.SliceType) else row.dtype


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    row, place = signature.args[:2]
    first = builder.extract_value(values[1], 0) if isinstance(place, types.SliceType) else values[1]
    pointer = builder.gep(context.make_array(row)(context, builder, values[0]).data, [first])
    return builder.bitcast(pointer, context.get_value_type(_element(row, place)).as_pointer())


def _read(typing: Any, row: Any, place: Any) -> Any:
    signature = _element(row, place)(row, place if isinstance(place, types.SliceType) else types.intp)
    build = lambda context, builder, *rest: builder.load(_pointer(context, builder, *rest), align=4)  # noqa: E731
    return (signature, build) if row.layout == "C" else None


@compiled_as(_read)
def read(row: Array, place: Place) -> Any:
    return row[place].copy()


def _write(typing: Any, row: Any, place: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _pointer(context, builder, signature, values), align=4)

    signature = types.void(row, place if isinstance(place, types.SliceType) else types.intp, _element(row, place))
    return (signature, build) if row.layout == "C" else None


@compiled_as(_write)
def write(row: Array, place: Place, value: Any) -> None:
    row[place] = value


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    first = cgutils.get_item_pointer(context, builder, kind, array, values[1:3])
    return builder.bitcast(first, context.get_value_type(_Lanes(kind.dtype)).as_pointer())


def _load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    signature = _Lanes(matrix.dtype)(matrix, types.intp, types.intp)
    return signature, lambda context, builder, *rest: builder.load(_address(context, builder, *rest), align=4)


@compiled_as(_load)
def lanes(matrix: Array, row: int, column: int) -> Array:
    return matrix[row, column : column + LANES].copy()


def _store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(matrix, types.intp, types.intp, value), build


@compiled_as(_store)
def set_lanes(matrix: Array, row: int, column: int, value: Array) -> None:
    matrix[row, column : column + LANES] = value


def _zeros(typing: Any, like: Any) -> Any:
    return _Lanes(like.dtype)(like), lambda context, _, signature, __: context.get_constant_null(signature.return_type)


@compiled_as(_zeros)
def zero_lanes(like: Array) -> Array:
    return np.zeros(LANES, like.dtype)


def _multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[2].type
        name = f"llvm.fmuladd.v{LANES}f{c.dtype.bitwidth}" if isinstance(c, _Lanes) else f"llvm.fmuladd.f{c.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, values)

    return c(c, c, c), build


@compiled_as(_multiply_add)
def multiply_add(a: Any, b: Any, c: Any) -> Any:
    """For lanes or numbers, in the precision of `c`."""
    return a * b + c


def _total(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        part, width = values[0], LANES
        while (width := width // 2) > 0:
            places = ir.VectorType(ir.IntType(32), width)
            halves = (builder.shuffle_vector(part, part, places([*range(at, at + width)])) for at in (0, width))
            part = builder.fadd(*halves)
        return builder.extract_element(part, ir.IntType(32)(0))

    return value.dtype(value), build


@compiled_as(_total)
def total(value: Array) -> Any:
    return value.sum()
