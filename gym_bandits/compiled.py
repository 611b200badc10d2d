"""How rules reach numba.

A kernel is a `NamedTuple` of arrays and numbers whose methods are compiled. They may call other kernels' methods and
`inline` functions. Python calls them through an `entry` function.
"""

import functools
import hashlib
import inspect
import itertools
import logging
import sys
import threading
import types
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate
from numba.extending import infer_getattr, lower_builtin, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGES = ("gym_bandits", "agents")
_INLINED = {"forceinline": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_renamed: weakref.WeakSet[type] = weakref.WeakSet()
_serial = itertools.count()
_lock = threading.RLock()


def inline(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays an ordinary function, which takes arrays too."""
    return cast(Function, register_jitable(**_INLINED)(function))


@infer_getattr
class _KernelMethods(AttributeTemplate):  # type: ignore[misc]
    """Makes `x.name(...)` on a named tuple compile to the method of x's own class."""

    key = numba.types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method = getattr(owner.instance_class, name, None)
        return numba.types.BoundFunction(_method_template(method), owner) if inspect.isfunction(method) else None


@functools.cache
def _method_template(method: Any) -> Any:
    dispatcher = numba.njit(**_INLINED)(method)

    @lower_builtin((_KernelMethods, method), numba.types.VarArg(numba.types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = dispatcher.get_compile_result(signature)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = (_KernelMethods, method)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            plain = (self.this, *map(numba.types.unliteral, arguments))
            return numba.types.Dispatcher(dispatcher).get_call_type(self.context, plain, keywords).as_method()

    return Template


def entry(function: Function) -> Function:
    """Compile `function` on first use, once for each combination of kernels. It runs without the GIL."""
    dispatchers: dict[tuple[type, ...], Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        classes = tuple(map(type, arguments))
        if classes not in dispatchers:
            with _lock:
                if classes not in dispatchers:
                    dispatchers[classes] = _compile(function, arguments)
        return dispatchers[classes](*arguments)

    return cast(Function, call)


def _compile(function: Any, arguments: tuple[Any, ...]) -> Any:
    kernels = [type(argument) for argument in arguments if hasattr(argument, "_fields")]
    for kernel in kernels:
        if not is_ours(kernel) and kernel not in _renamed:
            # numba tells named tuples apart by name and fields, so an edited class would run its old methods.
            kernel.__name__ = f"{kernel.__name__}_{next(_serial)}"
            _renamed.add(kernel)
    ours = all(map(is_ours, [function, *kernels]))
    signature = tuple(map(numba.typeof, arguments))
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    if ours:
        # The name picks the cache file. numba alone would miss edits to other files and run the old rule, and two
        # processes that add different signatures to one file can swap their code.
        packages = sorted({"gym_bandits", *map(_package, [function, *kernels])})
        key = repr((signature, numba.config.BOUNDSCHECK, [_source_hash(package) for package in packages]))
        copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    # Our kernels allocate nothing, and counting references to their arrays would cost more than a step does.
    dispatcher = numba.njit(nogil=True, error_model="numpy", _nrt=not ours)(copy)
    if ours:
        with suppress(RuntimeError):  # No folder is writable: compile in every process.
            dispatcher.enable_caching()
    with event.install_listener("numba:compile", _Announcer()), suppress(OSError):  # A full disk costs only the cache.
        dispatcher.compile(signature)
    return dispatcher


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        _announce()

    def on_end(self, _: Any) -> None:
        pass


@functools.cache
def _announce() -> None:
    logging.getLogger("gym_bandits").warning("Compiling for first use; this takes a few seconds.")


def _package(thing: Any) -> str:
    return str(thing.__module__.partition(".")[0])


def is_ours(thing: Any) -> bool:
    return _package(thing) in _PACKAGES


@functools.cache
def _source_hash(package: str) -> str:
    files = sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
