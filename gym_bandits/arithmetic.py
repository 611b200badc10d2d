"""Branch-free arithmetic that serves several runs in one instruction. For compiled code only."""

import math
from typing import Any

from llvmlite import ir
from numba import float64, int64, uint64, void
from numba.core import cgutils
from numba.extending import intrinsic

from gym_bandits.checks import Array
from gym_bandits.compiled import inline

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
_LANES = 16  # Four independent vectors keep the processor busy; with one it waits on each result.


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


@intrinsic  # type: ignore[untyped-decorator]
def exp(context: Any, x: Any) -> Any:
    return float64(float64), lambda context, builder, signature, values: _exp(builder, values[0])


@intrinsic  # type: ignore[untyped-decorator]
def _exp_lanes(context: Any, values: Any, shifts: Any, totals: Any, first: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), _LANES).as_pointer()
        arrays = (context.make_array(signature.args[i])(context, builder, arguments[i]) for i in range(3))
        values, shifts, totals = (builder.bitcast(builder.gep(array.data, [arguments[3]]), vector) for array in arrays)
        result = _exp(builder, builder.fsub(builder.load(values, align=8), builder.load(shifts, align=8)))
        builder.store(builder.fadd(builder.load(totals, align=8), result), totals, align=8)
        builder.store(result, values, align=8)

    return void(float64[::1], float64[::1], float64[::1], uint64), build


@inline
def exp_below(values: Array, shifts: Array, totals: Array, runs: range) -> None:
    """values[run] = exp(values[run] − shifts[run]), which is also added to totals[run]."""
    first, whole = int64(runs.start), len(runs) // _LANES * _LANES
    for run in range(first, first + whole, _LANES):
        _exp_lanes(values, shifts, totals, run)
    for run in range(uint64(first + whole), runs.stop):
        values[run] = result = exp(values[run] - shifts[run])
        totals[run] += result


@intrinsic  # type: ignore[untyped-decorator]
def maximum(context: Any, a: Any, b: Any) -> Any:
    """`x[i] = max(x[i], y)` becomes a masked store, which is slow on AMD processors. This does not."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()] * 2)
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.maxnum.f64")
        return builder.call(function, values, fastmath=["nnan", "nsz"])

    return float64(float64, float64), build


@intrinsic  # type: ignore[untyped-decorator]
def reorderable_add(context: Any, a: Any, b: Any) -> Any:
    """a + b, in a sum whose terms the compiler may group as suits it."""
    return float64(float64, float64), lambda context, builder, _, values: builder.fadd(*values, flags=["reassoc"])


@intrinsic  # type: ignore[untyped-decorator]
def float_from_bits(context: Any, bits: Any) -> Any:
    return float64(uint64), lambda context, builder, signature, values: builder.bitcast(values[0], ir.DoubleType())
