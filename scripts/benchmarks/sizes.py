"""Large sizes, and the features that have no outside peer."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import agents
from gym_bandits import exact
from scripts.benchmarks.kernels import curves
from scripts.benchmarks.timing import Row, medians, python, span

_MEASURED = """
import time, psutil, threading, gymnasium as gym, numpy as np
from agents import train
from gym_bandits import exact
peak, process = [0], psutil.Process()
def watch():
    while True:
        peak[0] = max(peak[0], process.memory_info().rss)
        time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
{setup}
began = time.perf_counter()
{work}
print(time.perf_counter() - began, peak[0])
"""


def measured(work: str, setup: str) -> tuple[float, str]:
    """The time in a fresh process, and that process's peak memory."""
    time, peak = map(float, python("-c", _MEASURED.format(setup=setup, work=work)).split())
    return time, f"{peak / 1e6:.0f} MB"


def scale() -> Iterator[Row]:
    """Time and peak memory at scale"""
    call = "train('gradient-bandit', 'KArmed-v0', runs={}, steps={})"
    for runs, steps in ((10**4, 1000), (10**5, 1000), (10**6, 1000), (1, 10**7), (1, 10**8), (1, 10**9)):
        time, memory = measured(call.format(runs, steps), call.format(min(runs, 2), 10))
        work = f"gradient bandit, {runs:,} × {steps:,} steps"
        yield Row(work, f"{span(time)}, {memory}", ratio=f"{span(time / runs / steps)} a step", target="< 1 GB")
    call = "train('{}', 'FrozenLake-v1', runs={}, steps=256)"
    for twin, runs in product(("fast-ppo", "fast-dqn"), (1000, 10_000)):
        time, memory = measured(call.format(twin, runs), call.format(twin, 2))
        yield Row(f"{twin}, FrozenLake-v1, {runs:,} × 256 steps", f"{span(time)}, {memory}", target="< 1 GB")
    setup = "mdp = exact.model(gym.make('RandomMDP-v0', states=100_000)); table = np.full((100_000, 4), 0.25)"
    for function in ("value", "gradient"):
        time, memory = measured(f"exact.{function}(mdp, table)", setup)
        yield Row(f"`exact.{function}`, RandomMDP-v0, 100,000 states", f"{span(time)}, {memory}", target="< 1 GB")


def others() -> Iterator[Row]:
    """Other features, and sizes that the code was not tuned on"""
    works: dict[str, Callable[[], Any]] = {}
    for env in ("ShortCorridor-v0", "FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4"):
        mdp = exact.model(env)
        table = np.full((mdp.observation_count, mdp.action_count), 1 / mdp.action_count)
        for function in (exact.value, exact.gradient, exact.estimator_moments):
            works[f"`exact.{function.__name__}`, {env}"] = partial(function, mdp, table)
    large = {"states": 3000, "actions": 7}
    grid = [agents.Entrant("ucb", grid={"c": [2.0**power for power in range(-4, 4)]})]
    works |= {
        "thompson, 37 arms, 777 × 3,000 steps": partial(
            curves, "thompson", "KArmed-v0", 777, 3000, env_kwargs={"k": 37}
        ),
        "reinforce, FrozenLake8x8-v1, 90 × 50,000 steps": partial(curves, "reinforce", "FrozenLake8x8-v1", 90, 50_000),
        "reinforce, RandomMDP-v0 of 3,000 × 7, 16 × 50,000 steps": partial(
            curves, "reinforce", "RandomMDP-v0", 16, 50_000, env_kwargs=large
        ),
        "reinforce, Blackjack-v1, 1 × 20,000 steps": partial(curves, "reinforce", "Blackjack-v1", 1, 20_000),
        "`sweep` of 8 settings, 2,000 × 1,000 steps": partial(agents.sweep, grid, "KArmed-v0", runs=2000, steps=1000),
    }
    with tempfile.TemporaryDirectory() as folder:
        for agent in (agents.Reinforce(gym.make("Taxi-v4")).learn(9999), agents.SB3Agent("Taxi-v4", "ppo")):
            path, name = Path(folder) / type(agent).__name__, type(agent).__name__
            works[f"`save`, {name} on Taxi-v4"] = partial(agent.save, path)
            works[f"`load`, {name} on Taxi-v4"] = partial(agents.load, path, agent.env)
        stored = partial(agents.train, "ucb", "KArmed-v0", runs=2000, steps=1000, logdir=folder)
        works |= {"`train` of ucb with `logdir`, 2,000 × 1,000 steps": stored}
        works |= {"`load_result` of that": partial(agents.load_result, str(stored().folder))}
        for name, work in works.items():
            yield Row(name, span(medians(work, repeats=1 if "moments" in name else 3)[0]))
