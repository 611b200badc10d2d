"""Sums and maxima over the actions of many policies."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray


def across(operation: np.ufunc, array: NDArray[Any]) -> NDArray[Any]:
    """Reduce the last axis. Along a short one, NumPy takes several times as long to add in the same order."""
    if 1 < array.shape[-1] < 8 and array.size > 1000:
        return np.asarray(functools.reduce(operation, np.moveaxis(array, -1, 0)))
    return np.asarray(operation.reduce(array, -1))
