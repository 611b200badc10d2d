"""Carrying DQN's replay buffer between a real SB3 model and its twin."""

from typing import Any

import numpy as np
from gymnasium import spaces

from gym_bandits.checks import Array


def take(buffer: Any, twin: Any) -> None:
    held = buffer.size() * buffer.n_envs
    twin.kernel = twin._with_room(twin.kernel, held)
    replay = twin.kernel.replay
    space = buffer.observation_space
    for own, theirs in ((replay.observation, buffer.observations), (replay.next_observation, buffer.next_observations)):
        own[0, :held] = _steps(theirs)[:held, 0] if isinstance(space, spaces.Discrete) else _rows(space, theirs, held)
    replay.action[0, :held] = _steps(buffer.actions)[:held, 0]
    replay.reward[0, :held] = _steps(buffer.rewards)[:held]
    replay.terminated[0, :held] = _steps(buffer.dones)[:held] > _steps(buffer.timeouts)[:held]
    replay.added[0] = (buffer.pos + buffer.full * buffer.buffer_size) * buffer.n_envs


def give(buffer: Any, twin: Any) -> None:
    replay = twin.kernel.replay
    space = buffer.observation_space
    held = replay.held(0)
    for own, theirs in ((replay.observation, buffer.observations), (replay.next_observation, buffer.next_observations)):
        if isinstance(space, spaces.Discrete):
            _steps(theirs)[:held, 0] = own[0, :held]
        else:
            _write_rows(space, own[0, :held], theirs)
    _steps(buffer.actions)[:held, 0] = replay.action[0, :held]
    _steps(buffer.rewards)[:held] = replay.reward[0, :held]
    _steps(buffer.dones)[:held] = replay.terminated[0, :held]
    buffer.pos = int(replay.added[0] // buffer.n_envs % buffer.buffer_size)
    buffer.full = held == buffer.buffer_size * buffer.n_envs


def _steps(stored: Array) -> Array:
    """A view of SB3's [position, env] as our [step]."""
    return stored.reshape(-1, *stored.shape[2:], copy=False)


def _rows(space: Any, stored: Any, held: int) -> Array:
    """SB3's first observations as [step, feature], with each discrete part one-hot."""
    if isinstance(space, spaces.Dict):
        return np.hstack([_rows(part, stored[key], held) for key, part in space.items()])
    values = _steps(stored)[:held].reshape(held, np.prod(stored.shape[2:]))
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
    _steps(stored)[: len(rows)] = rows.reshape(len(rows), *stored.shape[2:])


def _counts(space: Any) -> list[int]:
    """How many values each part of a discrete space has."""
    if isinstance(space, spaces.MultiDiscrete):
        return list(space.nvec.tolist())
    return [int(space.n)] if isinstance(space, spaces.Discrete) else []


def _split(rows: Array, widths: list[int]) -> list[Array]:
    return np.split(rows, np.cumsum(widths)[:-1], 1)
