"""Functions that are compiled whole: those that Python calls, and those that many kernels share."""

import functools
import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import binding
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from gym_bandits.compiled import cache
from gym_bandits.compiled.inlining import Callee, KernelCompiler, forget_translations, inline
from gym_bandits.compiled.lowering import with_whole_kernels
from gym_bandits.compiled.sources import Sources


class _Compiled(NamedTuple):
    result: Any  # numba's, which keeps the machine code alive.
    sources: Sources


_nested: dict[type, list[int]] = {}  # For each class of kernel that has been met: which fields are kernels too.
_entries: dict[tuple[Any, Any], _Compiled] = {}  # By function and types.
_outlines: dict[str, _Compiled] = {}  # By symbol.
_translated: list[Sources] = []  # Of all that has been compiled since translations were last forgotten.
_names: set[str] = set()
_serial = itertools.count()
_lock = threading.Lock()


def entry[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` for each combination of kernels, and again if its code changes. It runs without the GIL."""
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # Compiled arithmetic wraps and overflows in silence.

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return _compiled_for(function, arguments).result.entry_point(*arguments)

    vars(call)["uncompiled"] = function
    return cast(Function, call)


class Repeated:
    """An `entry` function that is given one kernel at every step, and other arguments whose types never change.

    Finding a kernel's type and checking all its sources takes several times as long as a step. So that is done only
    when the kernel is another, or when the user's own code has changed.
    """

    def __init__(self, function: Any) -> None:
        self._function = self._call = function
        self._kernel: Any = None
        self._users_readings: Any = None

    def __call__(self, kernel: Any, *rest: Any) -> Any:
        is_known = kernel is self._kernel and (self._users_readings is None or self._users_readings.still_hold())
        if not is_known and hasattr(self._function, "uncompiled"):
            self._compiled = _compiled_for(self._function.uncompiled, (kernel, *rest))
            self._call = self._compiled.result.entry_point
            self._users_readings = self._compiled.sources.users_readings or None
            self._kernel = kernel
        return self._call(kernel, *rest)

    def __reduce__(self) -> Any:
        return Repeated, (self._function,)


def _compiled_for(function: Any, arguments: tuple[Any, ...]) -> _Compiled:
    _meet_all(arguments)
    try:
        key = function, compute_fingerprint(arguments)  # It is far quicker to find than the types are.
    except NotImplementedError:  # A kernel holds something rare, such as text.
        key = function, numba.typeof(arguments)
    if key in _entries and _entries[key].sources.readings.still_hold():
        return _entries[key]
    with global_compiler_lock:
        signature = tuple(map(numba.typeof, arguments))
        sources = Sources(function, signature)
        is_same = key in _entries and _entries[key].sources.digest == sources.digest
        result = _entries[key].result if is_same else _compile(function, signature, sources)
        _entries[key] = _Compiled(result, sources)
        return _entries[key]


def outlined[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inline`, but compiled and cached once for all its callers. For long loops that allocate nothing."""

    def compile_apart(argument_types: tuple[Any, ...]) -> Callee:
        sources = Sources(function, argument_types)
        symbol = f"gym_bandits_{function.__name__}_{sources.digest}"
        if symbol not in _outlines:
            result = _compile(function, argument_types, sources, no_cpython_wrapper=True)
            binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
            _outlines[symbol] = _Compiled(result, sources)
            cache.outlines[symbol] = function, argument_types
        compiled = _outlines[symbol].result

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convention = with_whole_kernels(context).call_conv
            returned = compiled.signature.return_type
            given = compiled.signature.args
            callee = cgutils.get_or_insert_function(
                builder.module, convention.get_function_type(returned, given), symbol
            )
            status, result = convention.call_function(builder, callee, returned, given, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            return result

        return Callee(compiled.signature, emit)

    vars(function)["compile_apart"] = compile_apart
    return inline(function)


def _compile(function: Any, signature: tuple[Any, ...], sources: Sources, **options: bool) -> Any:
    if not all(earlier.readings.still_hold() for earlier in _translated):
        forget_translations()
        _translated.clear()
    _translated.append(sources)
    options |= {"nogil": True, "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = numba.njit(error_model="numpy", pipeline_class=KernelCompiler, **options)(function)
    dispatcher._cache = cache.Cache(function, signature, sources)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature]


def _meet(kernel: tuple[Any, ...]) -> None:
    """numba tells named tuples apart by name and fields, so an edited class would run its old methods."""
    cls = type(kernel)
    if cls not in _nested:
        with _lock:
            if cls not in _nested and cls is not tuple and cls.__name__ in _names:
                cls.__name__ = f"{cls.__name__}_{next(_serial)}"
            _names.add(cls.__name__)
            _nested[cls] = [index for index, part in enumerate(kernel) if isinstance(part, tuple) and cls is not tuple]
    for index in _nested[cls]:
        if isinstance(part := kernel[index], tuple):
            _meet(part)


def _meet_all(arguments: tuple[Any, ...]) -> None:
    for argument in arguments:
        if isinstance(argument, tuple):
            _meet(argument)
