"""Handing kernels from function to function whole.

A kernel holds hundreds of numbers. numba would take it apart at every call, and copy it at every use of `self`. The
optimiser undoes all that, but writing and undoing it would take a quarter of the time of compiling.
"""

from functools import partial
from typing import Any

from numba import types
from numba.core import compiler_machinery, datamodel, lowering, typed_passes
from numba.core.runtime.context import NRTContext


class Uncounted(NRTContext):  # type: ignore[misc]
    """For code that counts no references to arrays."""

    is_given_memory = False  # By a callee, which the code must then free.

    def incref(self, builder: Any, kind: Any, value: Any) -> None:
        pass

    decref = incref


class _Whole:
    """numba's data models, except that a kernel is one argument."""

    def __init__(self, models: Any) -> None:
        self._models = models

    def lookup(self, kind: Any) -> Any:
        model = self._models.lookup(kind)
        if not (isinstance(kind, types.BaseNamedTuple) and len(kind)):
            return model
        return datamodel.models.PrimitiveModel(self._models, kind, model.get_value_type())


def with_whole_kernels(context: Any) -> Any:
    """The context in which a function that Python never calls is declared and called."""
    return context.subtarget(get_arg_packer=partial(datamodel.ArgPacker, _Whole(context.data_model_manager)))


class _Lower(lowering.Lower):  # type: ignore[misc]
    context: Any

    def init(self) -> None:
        super().init()
        self._kernels: dict[str, Any] = {}

    def setup_function(self, descriptor: Any) -> None:
        own = self.context
        self.context = with_whole_kernels(own) if self.flags.no_cpython_wrapper else own
        super().setup_function(descriptor)
        self._convention = self.context.call_conv
        self.context = own

    def extract_function_arguments(self) -> Any:
        self.fnargs = self._convention.decode_arguments(self.builder, self.fndesc.argtypes, self.function)
        return self.fnargs

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        is_fixed = argidx is not None and len(self.func_ir._definitions[name]) == 1
        is_uncounted = not self.context.enable_nrt or isinstance(self.context.nrt, Uncounted)
        if is_fixed and is_uncounted and isinstance(self.typeof(name), types.BaseNamedTuple):
            self._kernels[name] = value
        else:
            super().storevar(value, name, argidx)

    def loadvar(self, name: str) -> Any:
        return self._kernels[name] if name in self._kernels else super().loadvar(name)

    def delvar(self, name: str) -> None:
        if name not in self._kernels:
            super().delvar(name)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "kernel_lowering"
    lowering_class = _Lower
