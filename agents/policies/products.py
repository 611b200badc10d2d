"""The arithmetic of a network's layers, in registers. An element's terms add in one order, whatever is beside it."""

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.compiled.lanes import LANES, lanes, multiply_add, set_lanes, total, zero_lanes

# tanh x ≈ x P(x²) / Q(x²), to float32's precision for |x| ≤ 8. The lowest power is first.
_P = tuple(np.array([1.0, 0.134467948, 0.00357431273, 2.19391145e-05, 1.5292447e-08], np.float32))
_Q = tuple(np.array([1.0, 0.467801241, 0.0261748016, 0.000341571764, 8.54768877e-07], np.float32))
_FLAT = np.float32(8)


@inline
def add_product(out: Array, left: Array, right: Array, panel: Array) -> None:
    """out += left @ right. `panel` is room for a strip of `right`, which is read fastest from a compact copy."""
    columns, is_transposed = out.shape[1], right.strides[1] != right.itemsize
    whole = columns - columns % LANES
    if len(out) < 3 and not is_transposed:
        for row in range(len(out)):
            _add_to_row(out, row, left, right, whole)
    else:
        for column in range(0, whole, LANES):
            for term in range(len(right)):
                if is_transposed:
                    for lane in range(LANES):
                        panel[term, lane] = right[term, np.uint64(column + lane)]
                else:
                    set_lanes(panel, term, 0, lanes(right, term, column))
            _add_to_strip(out, column, left, panel, len(right))
    for row in range(len(out) if whole < columns else 0):
        for term in range(len(right)):
            for column in range(whole, columns):
                out[row, column] = multiply_add(left[row, term], right[term, column], out[row, column])


@inline
def _add_to_strip(out: Array, column: int, left: Array, panel: Array, terms: int) -> None:
    """Four rows at a time. The last stands in for any that are missing."""
    last = len(out) - 1
    for i in range(0, len(out), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        a, b, c, d = lanes(out, i, column), lanes(out, j, column), lanes(out, k, column), lanes(out, m, column)
        for term in range(terms):
            shared = lanes(panel, term, 0)
            a, b = multiply_add(left[i, term], shared, a), multiply_add(left[j, term], shared, b)
            c, d = multiply_add(left[k, term], shared, c), multiply_add(left[m, term], shared, d)
        set_lanes(out, i, column, a)
        set_lanes(out, j, column, b)
        set_lanes(out, k, column, c)
        set_lanes(out, m, column, d)


@inline
def _add_to_row(out: Array, row: int, left: Array, right: Array, columns: int) -> None:
    """Likewise, four strips at a time."""
    last = columns - LANES
    for i in range(0, columns, 4 * LANES):
        j, k, m = min(i + LANES, last), min(i + 2 * LANES, last), min(i + 3 * LANES, last)
        a, b, c, d = lanes(out, row, i), lanes(out, row, j), lanes(out, row, k), lanes(out, row, m)
        for term in range(len(right)):
            shared = left[row, term]
            a, b = multiply_add(shared, lanes(right, term, i), a), multiply_add(shared, lanes(right, term, j), b)
            c, d = multiply_add(shared, lanes(right, term, k), c), multiply_add(shared, lanes(right, term, m), d)
        set_lanes(out, row, i, a)
        set_lanes(out, row, j, b)
        set_lanes(out, row, k, c)
        set_lanes(out, row, m, d)


@inline
def add_dots(out: Array, left: Array, right: Array) -> None:
    """out += left @ right.T, two rows by two."""
    inner = right.shape[1]
    whole = inner - inner % LANES
    for i in range(0, len(out), 2):
        j = min(i + 1, len(out) - 1)
        for k in range(0, len(right), 2):
            m = min(k + 1, len(right) - 1)
            a = b = c = d = zero_lanes(out)
            for term in range(0, whole, LANES):
                upper, lower = lanes(left, i, term), lanes(left, j, term)
                one, other = lanes(right, k, term), lanes(right, m, term)
                a, b = multiply_add(upper, one, a), multiply_add(upper, other, b)
                c, d = multiply_add(lower, one, c), multiply_add(lower, other, d)
            sums = out[i, k] + total(a), out[i, m] + total(b), out[j, k] + total(c), out[j, m] + total(d)
            out[i, k], out[i, m], out[j, k], out[j, m] = sums
    for row in range(len(out) if whole < inner else 0):
        for column in range(len(right)):
            for term in range(whole, inner):
                out[row, column] = multiply_add(left[row, term], right[column, term], out[row, column])


@inline
def tanh(value: float) -> float:
    """A ratio of polynomials, which serves many units in one instruction."""
    x = min(max(np.float32(value), -_FLAT), _FLAT)
    square, above, below = x * x, _P[4], _Q[4]
    for power in range(3, -1, -1):
        above, below = multiply_add(above, square, _P[power]), multiply_add(below, square, _Q[power])
    return x * above / below  # type: ignore[no-any-return]
