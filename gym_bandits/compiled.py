"""How rules reach numba.

A kernel is a `NamedTuple` of arrays and numbers whose methods are compiled. They may call other kernels' methods and
`inline` functions. Python calls them through an `entry` function.
"""

import functools
import hashlib
import itertools
import logging
import threading
import types
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import event

from gym_bandits.inlining import PACKAGES, Function, declare_callees, inline, is_ours

__all__ = ["classes_in", "entry", "inline"]

_renamed: weakref.WeakSet[type] = weakref.WeakSet()
_nested: dict[type, list[int]] = {}
_serial = itertools.count()
_lock = threading.RLock()


def entry(function: Function) -> Function:
    """Compile `function` on first use, once for each combination of kernels. It runs without the GIL."""
    dispatchers: dict[tuple[type, ...], Any] = {}

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        classes = classes_in(arguments)
        if classes not in dispatchers:
            with _lock:
                if classes not in dispatchers:
                    dispatchers[classes] = _compile(function, arguments)
        return dispatchers[classes](*arguments)

    return cast(Function, call)


def classes_in(values: tuple[Any, ...]) -> tuple[type, ...]:
    """The classes of the kernels among `values`, and of the kernels within those."""
    classes: tuple[type, ...] = ()
    for value in values:
        if isinstance(value, tuple):
            cls = type(value)
            if cls not in _nested:  # Looking at every field on every call would slow an env's step.
                _nested[cls] = [index for index, part in enumerate(value) if isinstance(part, tuple)]
            classes += (cls,)
            for index in _nested[cls]:
                classes += classes_in(value[index : index + 1])
    return classes


def _compile(function: Any, arguments: tuple[Any, ...]) -> Any:
    kernels = [cls for cls in classes_in(arguments) if cls is not tuple]
    for kernel in kernels:
        if not is_ours(kernel) and kernel not in _renamed:
            # numba tells named tuples apart by name and fields, so an edited class would run its old methods.
            kernel.__name__ = f"{kernel.__name__}_{next(_serial)}"
            _renamed.add(kernel)
    declare_callees(function)
    signature = tuple(map(numba.typeof, arguments))
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__)
    # The name picks the cache file. numba alone would miss edits to other files and run the old rule, and two
    # processes that add different signatures to one file can swap their code.
    key = repr((signature, [kernel.__module__ for kernel in kernels], numba.config.BOUNDSCHECK, SOURCES_AT_IMPORT))
    copy.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:16]}"
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=not is_ours(function))(copy)
    if all(map(is_ours, [function, *kernels])) and _hash_sources() == SOURCES_AT_IMPORT:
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


def _hash_sources() -> dict[str, str]:
    root = Path(__file__).parents[1]
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("[!.]*.py"))
    return {file.relative_to(root).as_posix(): hashlib.sha256(file.read_bytes()).hexdigest()[:16] for file in files}


SOURCES_AT_IMPORT = _hash_sources()  # After an edit, this process holds code that the files no longer describe.
