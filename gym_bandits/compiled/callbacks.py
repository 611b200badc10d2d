"""Calling a Python function from a kernel. Its errors pass through unchanged."""

import ctypes
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils

from gym_bandits.checks import Array
from gym_bandits.compiled.arithmetic import compiled_as


class _Addresses(NamedTuple):
    addresses: Array  # Compiled code cannot hold the functions themselves.


class Callback(_Addresses):
    """A field of a kernel. It keeps its functions alive, and a copy of it calls copies of them.

    A function takes no arguments. It shares arrays with the kernel, and reads and writes those.
    """

    functions: tuple[Callable[[], None], ...]

    @classmethod
    def of(cls, *functions: Callable[[], None]) -> Callback:
        callback = cls(np.array([id(function) for function in functions], np.int64))
        callback.functions = functions
        return callback

    def call(self, which: int = 0) -> None:
        _call_python(self.addresses[which])

    def stored(self) -> dict[str, Array]:
        return {}

    def __reduce__(self) -> Any:
        return Callback.of, self.functions


def _call(typing: Any, address: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        result = python.call_function_objargs(builder.inttoptr(arguments[0], python.pyobj), [])
        python.decref(result)
        python.gil_release(lock)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)

    return types.void(types.int64), build


@compiled_as(_call)
def _call_python(address: int) -> None:
    ctypes.cast(int(address), ctypes.py_object).value()
