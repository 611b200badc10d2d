"""Branch-free arithmetic that LLVM can apply to several runs in one instruction. For compiled code only."""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import float64, uint64
from numba.extending import intrinsic

from gym_bandits.compiled import inline

_TAYLOR = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_LOG2_E = math.log2(math.e)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2**52 + 1023  # Adding it rounds to a whole number, and leaves that exponent in the low bits.


@intrinsic  # type: ignore[untyped-decorator]
def multiply_add(context: Any, a: Any, b: Any, c: Any) -> Any:
    """a b + c, rounded the same way in vector and scalar code, so that a run does not depend on its lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        double = values[0].type
        prototype = ir.FunctionType(double, [double] * 3)
        return builder.call(builder.module.declare_intrinsic("llvm.fmuladd", [double], prototype), values)

    return float64(float64, float64, float64), build


@intrinsic  # type: ignore[untyped-decorator]
def reorderable_add(context: Any, a: Any, b: Any) -> Any:
    """a + b, in a sum whose terms the compiler may group as suits it."""
    return float64(float64, float64), lambda context, builder, signature, values: builder.fadd(
        *values, flags=["reassoc"]
    )


@intrinsic  # type: ignore[untyped-decorator]
def float_from_bits(context: Any, bits: Any) -> Any:
    return float64(uint64), _reinterpret


@intrinsic  # type: ignore[untyped-decorator]
def bits_of_float(context: Any, value: Any) -> Any:
    return uint64(float64), _reinterpret


def _reinterpret(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.bitcast(values[0], context.get_value_type(signature.return_type))


@inline
def exp(x: float) -> float:
    """eˣ for x ≤ 0, as 2ⁿ eʳ with |r| ≤ ln(2)/2. Below e⁻⁷⁰⁸ it is 0."""
    rounded = multiply_add(x, _LOG2_E, _ROUNDER)
    n = rounded - _ROUNDER
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    series = _TAYLOR[0]
    for index in range(1, len(_TAYLOR)):
        series = multiply_add(series, r, _TAYLOR[index])
    power: float = float_from_bits(bits_of_float(rounded) << np.uint64(52))
    return 0.0 if x < -708.0 else series * power
