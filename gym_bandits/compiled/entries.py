"""Functions that are compiled whole: those that Python calls, and those that many kernels share."""

import functools
import itertools
import threading
from typing import Any, cast

import numba
import numpy as np
from llvmlite import binding
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils

from gym_bandits.compiled import cache
from gym_bandits.compiled.inlining import Callee, Function, KernelCompiler, inline
from gym_bandits.compiled.lowering import with_whole_kernels

_nested: dict[type, list[int]] = {}  # For each class of kernel that has been met: which fields are kernels too.
_by_fingerprint: dict[tuple[Any, bytes], Any] = {}
_names: set[str] = set()
_serial = itertools.count()
_lock = threading.Lock()


def entry(function: Function) -> Function:
    """Compile `function` on first use, once for each combination of kernels. It runs without the GIL."""
    if numba.config.DISABLE_JIT:
        return np.errstate(all="ignore")(function)  # Compiled arithmetic wraps and overflows in silence.
    dispatcher = _dispatcher(function)

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        _meet_all(arguments)
        return dispatcher(*arguments)

    vars(call)["dispatcher"] = dispatcher
    return cast(Function, call)


class Repeated:
    """An `entry` function that is given one kernel at every step, and other arguments whose types never change.

    Finding a kernel's type takes several times as long as a step, so it is done only when the kernel is another.
    """

    def __init__(self, function: Any) -> None:
        self._function = self._compiled = function
        self._kernel: Any = None

    def __call__(self, kernel: Any, *rest: Any) -> Any:
        if kernel is not self._kernel and hasattr(self._function, "dispatcher"):
            _meet_all((kernel, *rest))
            self._compiled, self._kernel = _compiled_for(self._function.dispatcher, (kernel, *rest)), kernel
        return self._compiled(kernel, *rest)

    def __reduce__(self) -> Any:
        return Repeated, (self._function,)


def _compiled_for(dispatcher: Any, arguments: tuple[Any, ...]) -> Any:
    """Remembered by numba's fingerprint of the types, which is far quicker to find than they are."""
    try:
        key = dispatcher, compute_fingerprint(arguments)
    except NotImplementedError:  # A kernel holds something rare, such as text.
        return dispatcher
    if key not in _by_fingerprint:
        _by_fingerprint[key] = dispatcher.compile(tuple(map(numba.typeof, arguments)))
    return _by_fingerprint[key]


def outlined(function: Function) -> Function:
    """As `inline`, but compiled and cached once for all its callers. For long loops that allocate nothing."""

    @functools.cache
    def compile_apart(argument_types: tuple[Any, ...]) -> Callee:
        dispatcher = _dispatcher(function, no_cpython_wrapper=True)
        dispatcher.compile(argument_types)
        compiled = dispatcher.overloads[argument_types]
        symbol = f"gym_bandits_{function.__name__}_{cache.digest_of(function, argument_types) or next(_serial)}"
        binding.add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
        cache.outlines[symbol] = function, argument_types

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convention = with_whole_kernels(context).call_conv
            returned, given = compiled.signature.return_type, compiled.signature.args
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


def _dispatcher(function: Any, **options: bool) -> Any:
    options |= {"nogil": True, "no_cfunc_wrapper": True, "_nrt": False}
    dispatcher = numba.njit(error_model="numpy", pipeline_class=KernelCompiler, **options)(function)
    dispatcher._cache = cache.Cache(function)
    return dispatcher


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
