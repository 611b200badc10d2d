"""The envs, through Gymnasium."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import gymnasium as gym

import gym_bandits
from scripts.benchmarks.timing import Row, faster, medians


def play(env: Any, steps: int) -> None:
    for step in range(steps):
        if any(env.step(step & 1)[2:4]):
            env.reset()


def stepping() -> Iterator[Row]:
    """One step, with its share of resets"""
    ids = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith("gym_bandits.")]
    arguments = {"Tabular-v0": {"mdp": gym_bandits.FiniteMDP.from_map("S..\n..G")}}
    for name in ids:
        envs = [gym.make(name, **arguments.get(name, {})), gym.make("FrozenLake-v1")]  # type: ignore[arg-type]
        for env in envs:
            env.reset(seed=0)
        ours, theirs = medians(*(partial(play, env, 5000) for env in envs))
        yield faster(f"`make`, {name}", ours / 5000, "FrozenLake-v1", theirs / 5000, 1)
    for name in ids:
        given: dict[str, Any] = arguments.get(name, {})
        native = gym.make_vec(name, 1024, **given)
        sync = gym.make_vec(name, 1024, "sync", {"autoreset_mode": native.metadata["autoreset_mode"]}, **given)
        native.reset(seed=0), sync.reset(seed=0)
        actions = native.action_space.sample()
        many, theirs = medians(partial(_repeat, native, actions, 100), partial(sync.step, actions))
        yield faster(f"`make_vec`, 1,024 of {name}", many / 100, "sync", theirs, 100)


def _repeat(envs: Any, actions: Any, times: int) -> None:
    for _ in range(times):
        envs.step(actions)
