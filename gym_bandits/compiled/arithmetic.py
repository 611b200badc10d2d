"""Branch-free arithmetic that serves several runs in one instruction.

Each function is written in Python, for its meaning, and is compiled as the instructions beside it.
"""

import math
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba import float64, uint64, void
from numba.core import cgutils
from numba.core.extending import _Intrinsic

# The Chebyshev fit to 2ᵗ on [−1/2, 1/2], lowest power first.
_POWER_OF_TWO = (
    1.0,
    0.69314718055995,
    0.24022650695910097,
    0.05550410866444772,
    0.009618129107606888,
    0.0013333558230164974,
    0.0001540353044173605,
    1.5252657260200837e-05,
    1.321544258792169e-06,
    1.0208690299958306e-07,
    7.072585949269223e-09,
)
_LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**52  # Adding it rounds to a whole number, and leaves that number in the low bits.


class _Twofold(_Intrinsic):  # type: ignore[misc]
    python: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.python(*arguments)

    def __reduce__(self) -> str:
        return self.python.__name__


def compiled_as[Function: Callable[..., Any]](instructions: Callable[..., Any]) -> Callable[[Function], Function]:
    """Compiled code gets the instructions. The decorated function runs when Python calls it."""

    def join(python: Function) -> Function:
        both = _Twofold(instructions.__name__, instructions)
        both.python = python
        both._register()
        return cast(Function, both)

    return join


def _exp(builder: Any, x: Any) -> Any:
    """eˣ for x ≤ 0 as 2ⁿ 2ᵗ, with |t| ≤ 1/2. Below e⁻⁷⁰⁸ it is 0. The relative error is under (4 + |x|) 2⁻⁵².

    A number and a vector go through the same operations, so a run's result does not depend on its place in a block.
    """
    lanes = getattr(x.type, "count", 0)
    integers = ir.VectorType(ir.IntType(64), lanes) if lanes else ir.IntType(64)
    name = f"llvm.fmuladd.v{lanes}f64" if lanes else "llvm.fmuladd.f64"
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type] * 3), name)

    def multiply_add(*terms: Any) -> Any:
        return builder.call(function, [x.type(term) if isinstance(term, float) else term for term in terms])

    rounded = multiply_add(x, _LOG2_E, _ROUNDER)
    t = multiply_add(x, _LOG2_E, builder.fsub(x.type(_ROUNDER), rounded))
    square, even, odd = builder.fmul(t, t), _POWER_OF_TWO[10], _POWER_OF_TWO[9]
    for degree in (8, 6, 4, 2):
        even, odd = (
            multiply_add(even, square, _POWER_OF_TWO[degree]),
            multiply_add(odd, square, _POWER_OF_TWO[degree - 1]),
        )
    fraction = builder.bitcast(multiply_add(multiply_add(even, t, odd), t, 1.0), integers)
    scaled = builder.add(fraction, builder.shl(builder.bitcast(rounded, integers), integers(52)))
    return builder.select(builder.fcmp_ordered("<", x, x.type(-708.0)), x.type(0.0), builder.bitcast(scaled, x.type))


def _exp_of(context: Any, x: Any) -> Any:
    kind = float64 if isinstance(x, numba.types.Number) else x
    return kind(kind), lambda context, builder, signature, values: _exp(builder, values[0])


@compiled_as(_exp_of)
def exp(x: Any) -> Any:
    """For x ≤ 0, as a number or in lanes."""
    return np.exp(x)


def _exp_four(context: Any, values: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, places = ir.VectorType(ir.DoubleType(), 4)(ir.Undefined), list(map(ir.IntType(32), range(4)))
        for place, value in zip(places, cgutils.unpack_tuple(builder, arguments[0]), strict=True):
            vector = builder.insert_element(vector, value, place)
        result = _exp(builder, vector)
        return cgutils.pack_array(builder, [builder.extract_element(result, place) for place in places])

    four = numba.types.UniTuple(float64, 4)
    return four(four), build


@compiled_as(_exp_four)
def exp_four(values: tuple[float, float, float, float]) -> tuple[float, ...]:
    return tuple(map(math.exp, values))


def _maximum(context: Any, a: Any, b: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = values[0].type
        name = f"llvm.maxnum.v{kind.count}f64" if hasattr(kind, "count") else "llvm.maxnum.f64"
        function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(kind, [kind] * 2), name)
        return builder.call(function, values, fastmath=["nnan", "nsz"])

    return b(b, b), build


@compiled_as(_maximum)
def maximum(a: Any, b: Any) -> Any:
    """Of numbers or lanes. `max` compiles to a masked store, which is slow on AMD processors."""
    return np.maximum(a, b)


def _reorderable_add(context: Any, a: Any, b: Any) -> Any:
    return a(a, a), lambda context, builder, _, values: builder.fadd(*values, flags=["reassoc"])


@compiled_as(_reorderable_add)
def reorderable_add(a: Any, b: Any) -> Any:
    """In a sum whose terms the compiler may group as suits it."""
    return a + b


def _float_from_bits(context: Any, bits: Any) -> Any:
    return float64(uint64), lambda context, builder, signature, values: builder.bitcast(values[0], ir.DoubleType())


@compiled_as(_float_from_bits)
def float_from_bits(bits: Any) -> float:
    return float(np.uint64(bits).view(np.float64))


def _assume(context: Any, fact: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.assume(values[0])

    return void(fact), build


@compiled_as(_assume)
def assume(fact: bool) -> None:
    """Let the compiler rely on it."""
    assert fact
