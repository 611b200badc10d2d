"""What a stretch of consecutive runs leaves behind, and how stretches join."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from agents.core.base import Agent
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.notices import say_once

Points = dict[str, tuple[list[int], list[float]]]  # By tag: x and y.


@dataclass
class Outcome:
    runs: range
    # By tag, [6, point]: the clock; and the count, mean, squared deviations, lowest and highest of the runs.
    curves: dict[str, Array]
    per_run: dict[str, Array]
    seconds: float
    singles: dict[str, Array] = field(default_factory=dict)  # By tag, [run, point]: the curves of the first few runs.
    sample: dict[str, Array] = field(default_factory=dict)  # The same for `exact/value`, of many more runs.
    # The rest belongs to the first run.
    frames: dict[str, Array] = field(default_factory=dict)  # At a few points: the clock, policy and a bandit's means.
    losses: dict[str, Array] = field(default_factory=dict)  # [2, point]: the clock and the value.
    agent: bytes | Agent = b""  # Saving takes longer than a small experiment, so it waits.
    problem: str = ""  # A digest, where a user's code made the env.
    env: Env | None = None  # Kept where it could not be made again. It is never stored.
    random_play: dict[str, Array] = field(default_factory=dict)  # With no model: its "return", on each problem.

    def saved_agent(self) -> bytes:
        """Empty for a user's agent that cannot be saved. It can still be replayed."""
        try:
            return self.agent if isinstance(self.agent, bytes) else self.agent.to_bytes()
        except ValueError as error:
            say_once(f"The first run's agent is not kept: {error}")
            self.agent = b""
            return b""

    @classmethod
    def join(cls, parts: Sequence[Outcome]) -> Outcome:
        """The parts are in order, so the sums do not depend on which finished first."""
        if len(parts) == 1:
            return parts[0]
        tags = dict.fromkeys(tag for part in parts for tag in part.curves)
        return replace(
            parts[0],
            runs=range(parts[0].runs.start, parts[-1].runs.stop),
            curves={tag: _pool(np.array([part.curves[tag] for part in parts if tag in part.curves])) for tag in tags},
            per_run=_stacked([part.per_run for part in parts]),
            seconds=sum(part.seconds for part in parts),
            singles=_stacked([part.singles for part in parts if part.singles]),
            sample=_stacked([part.sample for part in parts if part.sample]),
            random_play=_stacked([part.random_play for part in parts if part.random_play]),
        )


def points_of(curves: dict[str, Array], until: float = np.inf) -> Points:
    known = {tag: curve[:, (curve[1] > 0) & (curve[0] <= until)] for tag, curve in curves.items()}
    return {tag: (curve[0].astype(int).tolist(), curve[2].tolist()) for tag, curve in known.items()}


def _stacked(parts: list[dict[str, Array]]) -> dict[str, Array]:
    """Each name's runs end to end. Runs that lack a name have NaN."""
    shapes = {name: array.shape[1:] for part in parts for name, array in part.items()}
    sized = [(part, len(next(iter(part.values())))) for part in parts]
    return {
        name: np.concatenate([part[name] if name in part else np.full((runs, *shape), np.nan) for part, runs in sized])
        for name, shape in shapes.items()
    }


def _pool(samples: Array) -> Array:
    """The rows of a curve, for several samples together."""
    clocks, counts, means, deviations, lowest, highest = samples.swapaxes(0, 1)
    count = counts.sum(0)
    with np.errstate(invalid="ignore", over="ignore"):
        mean = (counts * means).sum(0) / np.maximum(count, 1)
        squares = (deviations + counts * (means - mean) ** 2).sum(0)
    return np.array([clocks[0], count, mean, squares, lowest.min(0), highest.max(0)])
