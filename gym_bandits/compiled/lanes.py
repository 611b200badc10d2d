"""Sixteen numbers in the processor's vector registers, and matrix views of flat arrays.

The compiler will not keep a matrix product's partial sums in registers unless it is told to. Each function here is
written in NumPy, for its meaning, and is compiled as the instructions beside it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, register_model
from numba.np.arrayobj import populate_array

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import compiled_as

LANES = 16


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager[lanes.dtype].get_value_type(), LANES))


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
        first, kind = values[0], values[2].type
        if first.type != kind:
            single = builder.insert_element(kind(ir.Undefined), first, ir.IntType(32)(0))
            first = builder.shuffle_vector(single, single, ir.VectorType(ir.IntType(32), LANES)(None))
        name = f"llvm.fmuladd.v{LANES}f{c.dtype.bitwidth}" if isinstance(c, _Lanes) else f"llvm.fmuladd.f{c.bitwidth}"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 3), name)
        return builder.call(function, [first, *values[1:]])

    return c(a if isinstance(a, _Lanes) else getattr(c, "dtype", c), c, c), build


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


def _matrix(typing: Any, flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(flat)(context, builder, values[0])
        view = context.make_array(signature.return_type)(context, builder)
        size = context.get_constant(types.intp, flat.dtype.bitwidth // 8)
        data, strides = builder.gep(source.data, [values[1]]), [builder.mul(values[3], size), size]
        populate_array(view, data, values[2:], strides, size, meminfo=None)
        return view._getvalue()

    return flat.copy(ndim=2)(flat, types.intp, types.intp, types.intp), build


@compiled_as(_matrix)
def matrix(flat: Array, start: int, rows: int, columns: int) -> Array:
    return flat[start : start + rows * columns].reshape(rows, columns)


def _flattened(typing: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        view = context.make_array(signature.return_type)(context, builder)
        populate_array(view, source.data, [source.nitems], [source.itemsize], source.itemsize, meminfo=None)
        return view._getvalue()

    return (array.copy(ndim=1)(array), build) if array.layout == "C" else None


@compiled_as(_flattened)
def flattened(array: Array) -> Array:
    return array.reshape(-1)


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Starting on a cache line, so that no lanes straddle two."""
    size, item = int(np.prod(shape)), np.dtype(dtype).itemsize
    room = np.zeros(size + 64 // item, dtype)
    start = -room.ctypes.data % 64 // item
    return room[start : start + size].reshape(shape)
