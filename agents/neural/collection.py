"""Playing a batch of episodes at once, through an env's own vector form."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from agents import spaces
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env


def vector_form(env: Env, copies: int) -> Any:
    """A native vector env that behaves as `env` does, or None."""
    core, limit = env.unwrapped, inspection.time_limit(env)
    spec = core.spec
    # A bandit may keep state from one episode to the next, which copies would not share.
    if not (spec and spec.vector_entry_point and limit and inspection.is_bare(env)) or getattr(
        core, "is_bandit", False
    ):
        return None
    fresh = gym.make(spec).unwrapped
    settings = {name: value for name, value in vars(fresh).items() if isinstance(value, int | float | str)}
    if type(fresh) is not type(core) or any(getattr(core, name) != value for name, value in settings.items()):
        return None  # Changed since it was made.
    return gym.make_vec(spec, copies, max_episode_steps=limit)


def play(envs: Any, choose: Callable[[Array], Array], seed: int) -> list[Array]:
    """One episode in each copy, laid end to end: features, actions, rewards, terminated, truncated.

    Whatever a copy does after its episode has ended, filler steps included, is left out.
    """
    observations, _ = envs.reset(seed=seed)
    live, rows = np.ones(envs.num_envs, bool), []
    while live.any():
        features = spaces.flatten(envs.single_observation_space, observations)
        actions = choose(features)
        observations, rewards, terminated, truncated, _ = envs.step(actions)
        rows.append((live, features, actions, rewards.copy(), terminated.copy(), truncated.copy()))
        live = live & ~(terminated | truncated)
    real, *columns = (np.array(column).swapaxes(0, 1) for column in zip(*rows, strict=True))
    steps = [column[real] for column in columns]
    steps[2] = checks.finite("reward", steps[2])
    return steps
