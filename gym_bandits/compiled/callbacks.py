"""Calling a Python function from a kernel. Its errors pass through unchanged."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import compiled_as

_WRITABLE = 0x200  # CPython's PyBUF_WRITE.
_numbers = itertools.count()
_functions: WeakValueDictionary[int, Callable[[Array], None]] = WeakValueDictionary()


class _Numbered(NamedTuple):
    number: int  # Compiled code cannot hold the function itself.


class Callback(_Numbered):
    """A field of a kernel. It keeps its function alive, and a copy of it calls a copy of that function."""

    function: Callable[[Array], None]

    @classmethod
    def of(cls, function: Callable[[Array], None]) -> Callback:
        callback = cls(next(_numbers))
        callback.function = function
        _functions[callback.number] = function
        return callback

    def call(self, values: Array) -> None:
        """The function gets a flat view of these float64 values, and may write to it. It must not keep that view."""
        _call_python(self.number, values)

    def __reduce__(self) -> Any:
        return Callback.of, (self.function,)


def _dispatch(number: int, memory: Any) -> None:
    _functions[number](np.frombuffer(memory))


def _call(typing: Any, number: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        python, array = context.get_python_api(builder), context.make_array(values)(context, builder, arguments[1])
        prototype = ir.FunctionType(python.pyobj, [python.voidptr, python.py_ssize_t, ir.IntType(32)])
        view = cgutils.get_or_insert_function(builder.module, prototype, "PyMemoryView_FromMemory")
        memory = builder.bitcast(array.data, python.voidptr), builder.mul(array.nitems, array.itemsize)
        lock = python.gil_ensure()
        dispatch = python.unserialize(python.serialize_object(_dispatch))
        given = python.long_from_longlong(arguments[0]), builder.call(view, [*memory, ir.IntType(32)(_WRITABLE)])
        result = python.call_function_objargs(dispatch, given)
        for reference in (dispatch, *given, result):
            python.decref(reference)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)

    return types.void(types.int64, values), build


@compiled_as(_call)
def _call_python(number: int, values: Array) -> None:
    _dispatch(number, values.data)
