"""Carrying DQN's replay buffer between a real SB3 model and its twin."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_bandits.checks import Array


def take(buffer: Any, twin: Any) -> None:
    held = buffer.size()
    twin.kernel = twin._with_room(twin.kernel, held)
    replay, space = twin.kernel.replay, buffer.observation_space
    for own, theirs in ((replay.observation, buffer.observations), (replay.next_observation, buffer.next_observations)):
        own[0, :held] = theirs[:held, 0, 0] if isinstance(space, spaces.Discrete) else _rows(space, theirs, held)
    replay.action[0, :held] = buffer.actions[:held, 0, 0]
    replay.reward[0, :held] = buffer.rewards[:held, 0]
    replay.terminated[0, :held] = buffer.dones[:held, 0] > buffer.timeouts[:held, 0]
    replay.added[0] = buffer.pos + buffer.full * buffer.buffer_size


def give(buffer: Any, twin: Any) -> None:
    replay, space = twin.kernel.replay, buffer.observation_space
    held = replay.held(0)
    for own, theirs in ((replay.observation, buffer.observations), (replay.next_observation, buffer.next_observations)):
        if isinstance(space, spaces.Discrete):
            theirs[:held, 0, 0] = own[0, :held]
        else:
            _write_rows(space, own[0, :held], theirs)
    buffer.actions[:held, 0, 0] = replay.action[0, :held]
    buffer.rewards[:held, 0] = replay.reward[0, :held]
    buffer.dones[:held, 0] = replay.terminated[0, :held]
    buffer.pos, buffer.full = int(replay.added[0] % buffer.buffer_size), held == buffer.buffer_size


def _rows(space: Any, stored: Any, held: int) -> Array:
    """SB3's first observations as [step, feature], with each discrete part one-hot."""
    if isinstance(space, spaces.Dict):
        return np.hstack([_rows(part, stored[key], held) for key, part in space.items()])
    values = stored[:held, 0].reshape(held, np.prod(stored.shape[2:]))
    if counts := _counts(space):
        return np.hstack([values[:, [part]] == np.arange(count) for part, count in enumerate(counts)])
    return np.asarray(values)


def _write_rows(space: Any, rows: Array, stored: Any) -> None:
    """The inverse of `_rows`."""
    if isinstance(space, spaces.Dict):
        parts = _split(rows, [spaces.flatdim(part) for part in space.values()])
        for (key, part), columns in zip(space.items(), parts, strict=True):
            _write_rows(part, columns, stored[key])
        return
    if counts := _counts(space):
        rows = np.stack([part.argmax(1) for part in _split(rows, counts)], 1)
    stored[: len(rows), 0] = rows.reshape(len(rows), *stored.shape[2:])


def _counts(space: Any) -> list[int]:
    """How many values each part of a discrete space has."""
    if isinstance(space, spaces.MultiDiscrete):
        return list(space.nvec.tolist())
    return [int(space.n)] if isinstance(space, spaces.Discrete) else []


def _split(rows: Array, widths: list[int]) -> list[Array]:
    return np.split(rows, np.cumsum(widths)[:-1], 1)
