"""How an agent says what `tuned=True` searches, and between which values it starts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from agents.core.budget import Budget


class Axis(NamedTuple):
    """An argument on a scale of ratios, with `low` at place 0 and `high` at 1. A search may go on to its bounds."""

    name: str
    low: float
    high: float
    least: float = 1e-12
    most: float = 1e12
    is_count: bool = False

    @classmethod
    def of_counts(cls, name: str, low: int, high: int, least: int, most: int) -> Axis:
        most = max(most, least + 1)
        high = min(high, most)
        return cls(name, max(least, min(low, high // 2)), high, least, most, is_count=True)

    def at(self, place: float) -> float:
        value = min(max(self.low * (self.high / self.low) ** place, self.least), self.most)
        if self.is_count:  # A power of two divides into whole minibatches.
            return min(max(2 ** round(math.log2(value)), self.least), self.most)
        return float(f"{value:.2g}")

    def place(self, value: float) -> float:
        return math.log(value / self.low) / math.log(self.high / self.low)


class Space(NamedTuple):
    """The settings of one optimiser."""

    axes: list[Axis]
    fixed: Mapping[str, Any] = frozendict()


def of_sb3(algorithm: str, budget: Budget, copies: int = 1) -> list[Space]:
    """The same for one of SB3's algorithms and for its twin."""
    longest = 2 ** max(1, (budget.amount // copies).bit_length() - 3)  # Such a rollout leaves time for four updates.
    match algorithm:
        case "ppo":
            return [Space([Axis("learning_rate", 3e-5, 0.03), Axis.of_counts("n_steps", 8, 512, 2, longest)])]
        case "a2c":
            axes = [Axis("learning_rate", 2e-4, 0.02), Axis.of_counts("n_steps", 2, 64, 2, longest)]
            return [Space(axes, {"use_rms_prop": uses}) for uses in (True, False)]
        case "dqn":
            interval = Axis.of_counts("target_update_interval", 16, 4096, 1, 2**20)
            return [Space([Axis("learning_rate", 1e-4, 0.1), interval])]
    return [Space([Axis("learning_rate", 1e-5, 0.1)])]
