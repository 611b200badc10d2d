"""How rules reach numba.

A kernel is a `NamedTuple` of arrays and numbers whose methods are compiled. They may call other kernels' methods and
`inline` functions. Python calls them through an `entry` function.
"""

import functools
import hashlib
import itertools
import logging
import sys
import threading
import types
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

from gym_bandits.inlining import Function, inline, is_ours, package_of

__all__ = ["entry", "inline"]

_renamed: weakref.WeakSet[type] = weakref.WeakSet()
_serial = itertools.count()
_lock = threading.RLock()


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
        packages = sorted({"gym_bandits", *map(package_of, [function, *kernels])})
        key = repr((signature, numba.config.BOUNDSCHECK, [_source_hash(package) for package in packages]))
        copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=not is_ours(function))(copy)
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


@functools.cache
def _source_hash(package: str) -> str:
    files = sorted(Path(sys.modules[package].__path__[0]).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
