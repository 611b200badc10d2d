"""Argument checks. Compiled code checks nothing, so every public value passes through here first."""

import decimal
import difflib
import math
import numbers
import reprlib
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gym_bandits.reductions import across

Array = NDArray[Any]
type Numbers = Any  # One, or an array of them: a rule that is written for one serves for both.

LARGEST = 1e50  # Sums of squares of such numbers stay far from overflow.
MOST_CELLS = 20_000_000  # Entries in one model or in one run's table.
MOST_STEPS = 10**12
MOST_SEED = 2**63 - 1
ROUNDING = 2e-3  # How far from 1 probabilities may sum: enough for a few that were written to three decimals.


def number(name: str, value: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= value <= high:  # type: ignore[operator]
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {reprlib.repr(value)}")
    return float(value)


def positive(name: str, value: Any, high: float = LARGEST) -> float:
    return number(name, value, 1 / LARGEST, high)


def integer(name: str, value: Any, low: int, high: int) -> int:
    """A whole number in [low, high]. Floats such as 1e5 count."""
    if type(value) is np.int64:
        value = int(value)
    elif type(value) is not int:
        value = _scalar(value)
        value = int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value
    if type(value) is not int or not low <= value <= high:
        raise ValueError(f"{name} must be a whole number from {low:,} to {high:,}, not {reprlib.repr(value)}")
    return value


def parsed(text: str) -> float | str:
    """The number that the text spells, or else the text, for the next check to name."""
    try:
        return float(text)
    except ValueError:
        return text


def given(value: Any, default: Any) -> Any:
    return default if value is None else value


def unwrapped(value: Any) -> Any:
    """The number within an array, tensor or list that holds just one. Anything else comes back as it is."""
    if isinstance(value, np.generic):
        return value.item()
    while not isinstance(value, int | float):
        if isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        elif hasattr(value, "item") and math.prod(getattr(value, "shape", (0,))) == 1 and value.item() is not value:
            value = value.item()
        else:
            return float(value) if isinstance(value, decimal.Decimal) else value
    return value


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise ValueError(f"{name} must be true or false, not {reprlib.repr(value)}")
    return bool(value)


def choice(name: str, value: Any, options: Iterable[str]) -> str:
    """One of `options`. The error offers one that the value nearly spells, and lists them if they are few."""
    options = list(options)
    if isinstance(value, str) and value in options:
        return value
    meant = near_miss(str(value), options)
    hint = f": the nearest is {meant!r}" if meant else ""
    listing = f" (of {', '.join(options)})" if 0 < len(options) <= 30 else ""
    raise ValueError(f"unknown {name} {value!r}{hint}{listing}")


def near_miss(word: str, options: list[str]) -> str | None:
    """The option that `word` is a slip for. A merely similar word tends to mean something else."""
    spelled = {option.lower(): option for option in options}
    for close in difflib.get_close_matches(word.lower(), spelled, cutoff=0.75):
        is_shortened = word.lower() in close
        if is_shortened or abs(len(word) - len(close)) <= 1:
            return spelled[close]
    return None


def floats(name: str, value: Any) -> Array:
    """A fresh float64 array, whatever its values."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array of numbers, but its rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be an array of numbers, not {reprlib.repr(value)}")
    return array.astype(np.float64, order="C")


def finite(name: str, value: Any, low: float = -LARGEST, high: float = LARGEST) -> Array:
    """A fresh float64 array with every entry in [low, high]."""
    return _within(name, floats(name, value), low, high)


def whole(name: str, value: Any, low: int, high: int) -> Array:
    """An int64 array with every entry in [low, high]."""
    array = value if isinstance(value, np.ndarray) and value.dtype.kind in "iu" else floats(name, value)
    if array.size and not (low <= array.min() and array.max() <= high and (array.dtype.kind != "f" or _whole(array))):
        index = np.argwhere(~((array >= low) & (array <= high) & (array == np.floor(array))))[0]
        integer(f"{name}{index.tolist() or ''}", array[tuple(index)], low, high)
    return array.astype(np.int64, order="C")


def distribution(name: str, value: Any) -> Array:
    """Probabilities along the last axis, rescaled so that rounding in the input leaves no trace."""
    array = np.atleast_1d(_within(name, without_noise(floats(name, value)), 0, 1 + ROUNDING))
    totals = across(np.add, array)
    if (wrong := np.abs(totals - 1) > ROUNDING).any():
        index = np.argwhere(wrong)[0]
        raise ValueError(f"{name}{index.tolist() or ''} must sum to 1, not {totals[tuple(index)]:.9g}")
    array /= totals[..., None]
    return array


def without_noise(probabilities: Array) -> Array:
    """One that was computed as 1 less the others may come out just below 0."""
    if probabilities.size and probabilities.min() < 0:
        return np.where((probabilities < 0) & (probabilities > -1e-6), 0, probabilities)
    return probabilities


def fits(what: str, *sizes: int, most: int = MOST_CELLS) -> None:
    """Refuse a size before anything is allocated for it."""
    if (size := math.prod(sizes)) > most:
        raise ValueError(f"{what} is {size:,}, above the limit of {most:,}")


def _within(name: str, array: Array, low: float, high: float) -> Array:
    if array.size and not low <= array.min() <= array.max() <= high:
        index = np.argwhere(~((array >= low) & (array <= high)))[0]
        number(f"{name}{index.tolist() or ''}", array[tuple(index)], low, high)
    return array


def _whole(array: Array) -> bool:
    return bool((array == np.floor(array)).all())


def _scalar(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray) and value.ndim == 0 else value
