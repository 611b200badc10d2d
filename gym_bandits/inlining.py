"""Teaching numba to call kernels' methods and `inline` functions, by pasting them into their caller."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from numba import types
from numba.core import compiler, errors
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGES = ("gym_bandits", "agents")

_defaults: dict[str, Any] = {}


def inline(function: Function) -> Function:
    """Let compiled code call `function`. From Python it stays an ordinary function, which takes arrays too."""
    vars(function)["is_inline"] = True  # A mark survives the trip to a worker process, and a registration would not.
    return function


def optional_method(default: Function) -> Function:
    """Let `default` stand in for the method of its name, in kernels that have none."""
    _defaults[default.__name__] = default
    return default


def is_ours(thing: Any) -> bool:
    return thing.__module__.partition(".")[0] in PACKAGES


@infer_getattr
class _KernelMethods(AttributeTemplate):  # type: ignore[misc]
    """Makes `x.name(...)` on a named tuple compile to the method of x's own class."""

    key = types.BaseNamedTuple

    def generic_resolve(self, owner: Any, name: str) -> Any:
        method = getattr(owner.instance_class, name, _defaults.get(name))
        return types.BoundFunction(_template(method), owner) if inspect.isfunction(method) else None


def declare_callees(function: Any) -> None:
    """Tell numba of the `inline` functions that `function` names, directly or as `module.name`."""
    code, enclosed = function.__code__, [cell.cell_contents for cell in function.__closure__ or ()]
    named = [function.__globals__.get(name) for name in code.co_names] + enclosed
    named += [vars(one).get(name) for one in named if inspect.ismodule(one) for name in code.co_names]
    for callee in named:
        if inspect.isfunction(callee) and hasattr(callee, "is_inline"):
            _declare(callee)


@functools.cache
def _declare(function: Any) -> None:
    infer_global(function, types.Function(_template(function)))


@functools.cache
def _template(function: Any) -> Any:
    @lower_builtin((_KernelMethods, function), types.VarArg(types.Any))  # type: ignore[untyped-decorator]
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        compiled = _translate(function, tuple(signature.args))
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = (_KernelMethods, function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            if keywords:
                raise TypeError(f"in compiled code, {function.__name__} takes its arguments by position")
            owner = (self.this,) if hasattr(self, "this") else ()
            signature = _translate(function, (*owner, *map(types.unliteral, arguments))).signature
            signature = signature.replace(pysig=inspect.signature(function))
            return signature.as_method() if owner else signature

    return Template


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise and assemble each level of nested calls afresh, which doubles the wait for a first run."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _translate(function: Any, argument_types: tuple[Any, ...]) -> Any:
    declare_callees(function)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
    flags.error_model = "numpy"
    # Our rules allocate nothing, and counting references to their arrays would cost more than a step does.
    flags.nrt = not is_ours(function)
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Unoptimised(target.codegen(), function.__qualname__)
    try:
        return compiler.compile_extra(typing, target, function, argument_types, None, flags, {}, library)
    except (errors.NumbaError, errors.UnsupportedBytecodeError) as error:
        # Left to numba, the cause would be buried under a report from every caller.
        lines = [line.strip() for line in str(error).splitlines() if line.strip() and "nopython" not in line]
        places = [line.rstrip(":") for line in lines if line.startswith('File "')]
        place = next(
            (f" ({line})" for line in reversed(places) if Path(function.__code__.co_filename).name in line), ""
        )
        cause = " ".join(lines[: 1 + lines[0].endswith(":")])
        raise ValueError(f"numba cannot compile {function.__qualname__}{place}: {cause}") from error
