"""Teaching numba to call kernels' methods and `inline` functions, by pasting them into their caller."""

import functools
import gc
import inspect
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, cast

from numba import typeof, types
from numba.core import compiler, errors
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

from gym_bandits.compiled.lowering import KernelLowering, Uncounted, with_whole_kernels
from gym_bandits.compiled.sources import globals_of
from gym_bandits.introspection import signature_of

_ALLOCATORS = ("NRT_MemInfo_alloc", "NRT_MemInfo_new", "NRT_Allocate")
_kernel_code: weakref.WeakSet[Any] = weakref.WeakSet()


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays an ordinary function, which takes arrays too."""
    vars(function)["is_inline"] = True  # A mark survives the trip to a worker process, and a registration would not.
    return function


def optional[Function: Callable[..., Any]](default: Function) -> Function:
    """Make `name(kernel, ...)` call the kernel's method of that name, or `default` if it has none."""

    @functools.wraps(default)
    def call(kernel: Any, *arguments: Any) -> Any:
        return _method_or(default, type(kernel))(kernel, *arguments)

    vars(call)["default"] = default
    return cast(Function, inline(call))


def _method_or(default: Any, cls: type) -> Any:
    method = getattr(cls, default.__name__, None)
    return method if inspect.isfunction(method) else default


class Callee(NamedTuple):
    """A function that has been compiled for some types of argument."""

    signature: Any
    emit: Callable[[Any, Any, Any, Any], Any]  # Writes a call, given numba's context, builder, signature and values.


class KernelCompiler(compiler.Compiler):  # type: ignore[misc]
    """numba's compiler, for functions that may call kernels."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [(KernelLowering if one is NativeLowering else one, name) for one, name in pipeline.passes]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        _kernel_code.add(function)
        for callee in globals_of(function):
            if inspect.isfunction(callee) and hasattr(callee, "is_inline"):
                _declare(callee)
        self.state.typingctx.refresh()
        self.state.targetctx.refresh()
        was_collecting = gc.isenabled()
        gc.disable()  # It would take an eighth of the time, and find little.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


@infer_getattr
class _KernelMethods(AttributeTemplate):  # type: ignore[misc]
    """Makes `x.name(...)` on a named tuple compile to the method of x's own class, in kernels and nowhere else."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        stack = self.context.callstack
        method = getattr(owner.instance_class, name, None)
        if len(stack) and stack[0].func_id.func in _kernel_code and inspect.isfunction(method):
            return types.BoundFunction(_template(method), owner)
        return None


@functools.cache
def _declare(function: Any) -> None:
    infer_global(function, types.Function(_template(function)))


@functools.cache
def _template(function: Any) -> Any:
    @lower_builtin((_KernelMethods, function), types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if len(values) < len(signature.args):  # numba leaves out a `self` that has no fields.
            values = [context.get_constant_null(signature.args[0]), *values]
        return _callee(function, tuple(signature.args)).emit(context, builder, signature, values)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = (_KernelMethods, function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            owner = (self.this,) if hasattr(self, "this") else ()
            signature = _callee(function, _in_order(function, (*owner, *arguments), keywords)).signature
            signature = signature.replace(pysig=_lenient_signature(function))
            return signature.as_method() if owner else signature

    return Template


def _in_order(function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """The type of each parameter, with those that are given by name or left to their defaults."""
    signature = signature_of(function)
    try:
        given = signature.bind(*arguments, **keywords).arguments
    except TypeError as error:
        raise ValueError(f"a kernel calls {function.__qualname__}{signature} wrongly: {error}") from None
    kinds = [given[name] if name in given else typeof(one.default) for name, one in signature.parameters.items()]
    return tuple(map(types.unliteral, kinds))


def _lenient_signature(function: Any) -> inspect.Signature:
    """For numba to put a checked call in order by. It would misplace a parameter that is only given by name."""
    parameters = [
        one.replace(kind=one.POSITIONAL_OR_KEYWORD, default=None if one.default is one.empty else one.default)
        for one in signature_of(function).parameters.values()
    ]
    return inspect.Signature(parameters)


def forget_translations() -> None:
    """Callers share the translation of each function, which holds its constants as they then were."""
    _callee.cache_clear()


@functools.cache
def _callee(function: Any, argument_types: tuple[Any, ...]) -> Callee:
    if hasattr(function, "default"):
        method = _method_or(function.default, argument_types[0].instance_class)
        if len(signature_of(method).parameters) != len(argument_types):
            _, *names = signature_of(function.default).parameters
            raise ValueError(f"{method.__qualname__} must take ({', '.join(['self', *names])})")
        return _callee(method, argument_types)
    if hasattr(function, "compile_apart"):
        return cast(Callee, function.compile_apart(argument_types))
    try:
        return _translate(function, argument_types)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        raise _refusal(function, error) from error


def _translate(function: Any, argument_types: tuple[Any, ...]) -> Callee:
    """Counting references to arrays would cost more than a step does, so only code that allocates does it."""
    target = cpu_target.target_context
    uncounted = Uncounted(target, True)
    compiled = _compile(function, argument_types, target.subtarget(nrt=uncounted, cached_internal_func={}))
    allocates = uncounted.is_given_memory or compiled.library.allocates
    if allocates:
        compiled = _compile(function, argument_types, target)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([compiled.library])
        result = with_whole_kernels(context).call_internal(builder, compiled.fndesc, signature, values)
        if isinstance(context.nrt, Uncounted):
            gives_memory = context.data_model_manager[signature.return_type].contains_nrt_meminfo()
            context.nrt.is_given_memory |= allocates and gives_memory
        elif context.enable_nrt and not allocates:  # The caller will release a reference that nobody has taken.
            context.nrt.incref(builder, signature.return_type, result)
        return result

    return Callee(compiled.signature, emit)


def _compile(function: Any, argument_types: tuple[Any, ...], target: Any) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = flags.nrt = True
    flags.error_model = "numpy"
    typing = cpu_target.typing_context
    library = _Unoptimised(target.codegen(), function.__qualname__)
    return compiler.compile_extra(typing, target, function, argument_types, None, flags, {}, library, KernelCompiler)


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise and assemble each level of nested calls afresh, which doubles the wait for a first run."""

    allocates = False  # By its own code or numba's. The kernels that it calls answer for themselves.

    def add_ir_module(self, module: Any) -> None:
        self._note_allocation(module)
        super().add_ir_module(module)

    def add_linking_library(self, library: Any) -> None:
        if not isinstance(library, _Unoptimised):
            self._note_allocation(library._final_module)
        super().add_linking_library(library)

    def _note_allocation(self, module: Any) -> None:
        self.allocates |= any(function.name.startswith(_ALLOCATORS) for function in module.functions)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _refusal(function: Any, error: Exception) -> ValueError:
    """Left to numba, the cause would be buried under a report from every caller."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip() and "nopython" not in line]
    places = [line.rstrip(":") for line in lines if line.startswith('File "')]
    place = next((f" ({line})" for line in reversed(places) if Path(function.__code__.co_filename).name in line), "")
    cause = " ".join(lines[: 1 + lines[0].endswith(":")])
    return ValueError(f"numba cannot compile {function.__qualname__}{place}: {cause}")
