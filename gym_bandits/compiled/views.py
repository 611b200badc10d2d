"""Views and copies of arrays, in forms that cost compiled code no more than they must."""

import math
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import compiled_as
from gym_bandits.compiled.inlining import inline


def _matrix(typing: Any, flat: Any, start: Any, rows: Any, columns: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(flat)(context, builder, values[0])
        view = context.make_array(signature.return_type)(context, builder)
        size = context.get_constant(types.intp, flat.dtype.bitwidth // 8)
        data = builder.gep(source.data, [values[1]])
        strides = [builder.mul(values[3], size), size]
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


def _head(typing: Any, array: Any, count: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        source = context.make_array(array)(context, builder, values[0])
        view = context.make_array(array)(context, builder)
        shape = [values[1], *cgutils.unpack_tuple(builder, source.shape)[1:]]
        populate_array(view, source.data, shape, source.strides, source.itemsize, meminfo=None)
        return view._getvalue()

    return array(array, types.intp), build


@compiled_as(_head)
def head(array: Array, count: int) -> Array:
    """For a count from 0 to the array's length. A slice would first clamp it."""
    return array[:count]


@inline
def copy(source: Array, target: Array) -> None:
    """Between contiguous arrays of one size. `target[:] = source` would check, and might allocate."""
    values = flattened(source)
    places = flattened(target)
    for index in range(len(places)):
        places[index] = values[index]


@inline
def fill(target: Array, value: float) -> None:
    places = flattened(target)
    for index in range(len(places)):
        places[index] = value


def aligned_zeros(shape: int | tuple[int, ...], dtype: Any = np.float64) -> Array:
    """Starting on a cache line, so that no lanes straddle two."""
    size = shape if isinstance(shape, int) else math.prod(shape)
    item = np.dtype(dtype).itemsize
    room = np.zeros(size + 64 // item, dtype)
    start = -room.ctypes.data % 64 // item
    return room[start : start + size].reshape(shape)
