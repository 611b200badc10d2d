"""Models written as arrays, dense or sparse."""

from typing import Any

import numpy as np
lazy from scipy import sparse

from gym_bandits import checks
from gym_bandits.checks import Array


def outcomes(transitions: Any, rewards: Any, terminal: Any, reward_std: Any, action_first: bool) -> dict[str, Any]:
    """The outcome columns of a `FiniteMDP`, from the arguments of `from_arrays`."""
    chances = _read("transitions", transitions, action_first)
    shape = chances.shape
    if len(shape) != 3 or shape[0] != shape[2] or 0 in shape:
        order = "[action, state, next_state]" if action_first else "[state, action, next_state]"
        given = (shape[1], shape[0], shape[2]) if action_first and len(shape) == 3 else shape
        fits_the_other = len(shape) == 3 and shape[1] == shape[2]
        other = f"; for the other order, pass action_first={not action_first}" if fits_the_other else ""
        raise ValueError(f"transitions must have shape {order}, not {given}{other}")
    checks.fits("states × actions", *shape[:2])
    ends = np.zeros(shape[0], bool)
    is_mask = checks.floats("terminal", terminal).shape == ends.shape and np.asarray(terminal).dtype == bool
    ends[terminal if is_mask else checks.whole("terminal", terminal, 0, len(ends) - 1)] = True

    listed = np.array(chances.coords if _is_sparse(chances) else chances.nonzero(), np.int64)
    listed = np.unique(listed, axis=1) if _is_sparse(chances) else listed  # A sparse array may list a place twice.
    listed = listed[:, ~ends[listed[0]]]
    # Every other pair stays where it is: surely in a terminal state, and elsewhere never, which the checks then name.
    is_empty = np.ones(shape[:2], bool)
    is_empty[listed[0], listed[1]] = False
    state, action = np.nonzero(is_empty)
    probability = np.r_[_at(chances, listed), ends[state]]
    places = np.c_[listed, [state, action, state]]

    def by_outcome(name: str, value: Any) -> Array:
        array = _read(name, value, action_first)
        if array.shape != shape[: len(array.shape)]:
            raise ValueError(f"{name} must have shape {shape[:1]}, {shape[:2]} or {shape}, not {array.shape}")
        return np.where(ends[places[0]], 0.0, _at(array, places))

    return dict(zip(("state", "action", "next_state"), places, strict=True)) | {
        "probability": probability,
        "reward": by_outcome("rewards", rewards),
        "terminated": ends[places[2]],
        "reward_std": by_outcome("reward_std", reward_std),
    }


def _read(name: str, value: Any, action_first: bool) -> Any:
    """An ndarray, or a sparse array of coordinates, with the state first."""
    is_list = isinstance(value, list | tuple) or (
        isinstance(value, np.ndarray) and value.dtype == object and value.ndim
    )
    if is_list and any(map(_is_sparse, value)):
        array = _stacked(name, value)
    elif _is_sparse(value):
        array = value.tocoo() if value.ndim == 3 else checks.floats(name, value.toarray())
    else:
        array = checks.floats(name, list(value) if is_list else value)
    return array.transpose((1, 0, 2)) if action_first and array.ndim == 3 else array


def _stacked(name: str, matrices: Any) -> Any:
    parts = [sparse.coo_array(matrix) for matrix in matrices]
    if len({part.shape for part in parts}) > 1:
        raise ValueError(f"{name} must be matrices of one shape")
    return sparse.vstack(parts).tocoo().reshape((len(parts), *parts[0].shape))


def _at(array: Any, places: Array) -> Any:
    if not _is_sparse(array):
        return array[tuple(places[: array.ndim])]
    rows = array.reshape((-1, array.shape[2])).tocsr()
    return rows[places[0] * array.shape[1] + places[1], places[2]].astype(float) if places.size else np.zeros(0)


def _is_sparse(value: Any) -> bool:
    return hasattr(value, "tocoo")
