"""`train` on the compiled path."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from agents import BanditAgent, train
from agents.core import loading
from agents.core.names import AGENTS, TWINS
from agents.core.step import Step
from agents.policies import choose_best
from gym_bandits import exact
from gym_bandits.checks import Array
from gym_bandits.streams import Streams
from scripts.benchmarks import peers
from scripts.benchmarks.timing import Row, faster, medians, span, within

PLAIN = {"step_size": 0.1, "baseline": "none"}


def curves(agent: Any, env: Any, runs: int, steps: int, **options: Any) -> None:
    result = train(agent, env, runs=runs, steps=steps, **options)
    for tag in result.tags:
        result.curve(tag)


def bandit(runs: int = 2000, steps: int = 1000, arms: int = 10) -> None:
    curves("gradient-bandit", "KArmed-v0", runs, steps, env_kwargs={"k": arms}, agent_kwargs={"step_size": 0.1})


def tabular(env: str = "FrozenLake-v1", exact_points: int | None = 0) -> None:
    curves("reinforce", env, 256, 20_000, agent_kwargs=PLAIN, exact_points=exact_points, score="mean_reward")


def against_jax() -> Iterator[Row]:
    """`train`, with its curves"""
    for runs, steps, arms, target, repeats in [
        (2000, 1000, 10, 5, 21),
        (2000, 1000, 2, 2, 11),
        (2000, 1000, 100, 2, 3),
        (100_000, 1000, 10, 2, 1),
        (1, 10**6, 10, 2, 3),
    ]:
        peer = peers.fastest(partial(peers.gradient_bandit, runs, steps, arms))
        ours, theirs = medians(partial(bandit, runs, steps, arms), peer, repeats=repeats)
        yield faster(f"gradient bandit, {runs:,} × {steps:,} steps, {arms} arms", ours, "JAX", theirs, target)
    for runs in (1, 100):
        few, many = medians(partial(bandit, runs), bandit)
        yield within(f"gradient bandit, {runs} × 1,000 steps", few, "2,000 runs", many, 0.25)
    ours, theirs = medians(tabular, peers.fastest(partial(peers.lake_reinforce, 256, 20_000)))
    yield faster("Reinforce, FrozenLake-v1, 256 × 20,000 steps", ours, "JAX", theirs, 4)
    for env in ("FrozenLake-v1", "Taxi-v4"):
        with_exact, without = medians(partial(tabular, env, None), partial(tabular, env))
        yield within(f"the same on {env} with exact values", with_exact, "without", without, 2)


def groups() -> Iterator[Row]:
    """Group estimators"""
    for env in ("TokenTree-v0", "FrozenLake-v1", "Taxi-v4"):
        plain = {"agent_kwargs": {"step_size": 0.01}}
        ours, theirs = medians(*(partial(curves, name, env, 256, 20_000, **plain) for name in ("grpo", "reinforce")))
        yield within(f"grpo with a table, {env}, 256 × 20,000 steps", ours, "reinforce", theirs, 2)
    own = partial(curves, "grpo", "TokenTree-v0", 256, 20_000, agent_kwargs={"advantage": _normalised})
    users, built_in = medians(own, partial(curves, "grpo", "TokenTree-v0", 256, 20_000))
    yield within("grpo with an advantage in NumPy, TokenTree-v0", users, "built in", built_in, 2)
    [time] = medians(partial(exact.group_moments, exact.model("TokenTree-v0"), np.zeros((320, 4)), _normalised, 16))
    yield Row("`exact.group_moments` of that advantage, in groups of 16", span(time), target="< 1 s")


def _normalised(rewards: Array, lengths: Array) -> Any:
    return (rewards - rewards.mean()) / (rewards.std(ddof=1) + 1e-4)


class GreedyKernel(NamedTuple):
    """A user's kernel."""

    values: Array
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = choose_best(self.values[run], self.random, run)

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            self.values[run, step.action[run]] += 0.1 * (step.reward[run] - self.values[run, step.action[run]])


class Greedy(BanditAgent):
    def make_kernel(self, random: Streams) -> GreedyKernel:
        return GreedyKernel(np.zeros((random.runs, self.action_count)), random)


def pairs() -> Iterator[Row]:
    """Every tabular agent and env, with default arguments: the slowest agent on each env, and any over the target"""
    ours = [name for name, spec in gym.registry.items() if str(spec.entry_point).startswith("gym_bandits.")]
    others = *TWINS, *TWINS.values(), "exact-gradient"  # The last solves the whole env at each update.
    names = [name for name in AGENTS if name not in others]
    for env in [*ours[:-1], "FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"]:  # Tabular-v0 runs the same code.
        is_bandit, ratios = env.startswith("KArmed"), {}
        size, peer = ((2000, 1000), bandit) if is_bandit else ((256, 20_000), partial(tabular, exact_points=None))
        for name in names:
            try:
                loading.agent_class(name)(env)
            except ValueError:
                continue
            ratios[name] = medians(partial(curves, name, env, *size), peer, repeats=3)
        slowest = max(ratios, key=lambda name: ratios[name][0] / ratios[name][1])
        for name, (time, reference) in ratios.items():
            if name == slowest or time > 4 * reference:
                yield within(f"{name}, {env}", time, "gradient bandit" if is_bandit else "Reinforce", reference, 4)
    built_in = partial(curves, "epsilon-greedy", "KArmed-v0", 2000, 1000, agent_kwargs={"epsilon": 0, "step_size": 0.1})
    users, reference = medians(partial(curves, Greedy, "KArmed-v0", 2000, 1000), built_in)
    yield within("a user's greedy kernel, KArmed-v0", users, "epsilon-greedy", reference, 4)
