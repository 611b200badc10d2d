"""What a stretch of consecutive runs leaves behind, and how stretches join."""

import io
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from agents import saving
from agents.base import Agent
from gym_bandits.checks import Array

Points = dict[str, tuple[list[int], list[float]]]  # By tag: x and y.


@dataclass
class Outcome:
    runs: range
    curves: dict[str, Array]  # By tag, [4, point]: the clock, and the count, mean and squared deviations of runs.
    per_run: dict[str, Array]
    seconds: float
    losses: dict[str, Array] = field(default_factory=dict)  # The first run's: [2, point], clock and value.
    agent: bytes | Agent = b""  # The first run's agent. Saving takes longer than a small experiment, so it waits.

    def saved_agent(self) -> bytes:
        """Empty for a user's agent that cannot be saved. It can still be replayed."""
        try:
            return self.agent if isinstance(self.agent, bytes) else saving.to_bytes(self.agent)
        except ValueError as error:
            logging.getLogger("gym_bandits").warning("The first run's agent is not kept: %s", error)
            self.agent = b""
            return b""

    @classmethod
    def join(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """The parts are in order, so the sums do not depend on which finished first."""
        if len(parts) == 1:
            return parts[0]
        tags = dict.fromkeys(tag for part in parts for tag in part.curves)
        curves = {tag: _pool(np.array([part.curves[tag] for part in parts if tag in part.curves])) for tag in tags}
        names = [name for name in parts[0].per_run if all(name in part.per_run for part in parts)]
        per_run = {name: np.concatenate([part.per_run[name] for part in parts]) for name in names}
        runs, seconds = range(parts[0].runs.start, parts[-1].runs.stop), sum(part.seconds for part in parts)
        return cls(runs, curves, per_run, seconds, parts[0].losses, parts[0].agent)

    def to_bytes(self) -> bytes:
        groups = {"curves": self.curves, "per_run": self.per_run, "losses": self.losses}
        arrays = {f"{group}/{name}": array for group, members in groups.items() for name, array in members.items()}
        buffer, runs = io.BytesIO(), [self.runs.start, self.runs.stop]
        np.savez(buffer, allow_pickle=False, runs=runs, seconds=self.seconds, **arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Outcome":
        with np.load(io.BytesIO(content), allow_pickle=False) as file:
            curves, per_run, losses = (
                {name.removeprefix(group): file[name] for name in file if name.startswith(group)}
                for group in ("curves/", "per_run/", "losses/")
            )
            return cls(range(*file["runs"]), curves, per_run, float(file["seconds"]), losses)


def points_of(curves: dict[str, Array], until: float = np.inf) -> Points:
    known = {tag: curve[:, (curve[1] > 0) & (curve[0] <= until)] for tag, curve in curves.items()}
    return {tag: (curve[0].astype(int).tolist(), curve[2].tolist()) for tag, curve in known.items()}


def _pool(samples: Array) -> Array:
    """The count, mean and squared deviations of several samples together."""
    clocks, counts, means, deviations = samples.swapaxes(0, 1)
    count = counts.sum(0)
    with np.errstate(invalid="ignore", over="ignore"):  # An exact value may be −inf.
        mean = (counts * means).sum(0) / np.maximum(count, 1)
        return np.array([clocks[0], count, mean, (deviations + counts * (means - mean) ** 2).sum(0)])
