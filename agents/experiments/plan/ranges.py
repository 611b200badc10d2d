"""The standard grids that `tuned=True` searches. Each has the same number of settings."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.names import AGENTS, is_sb3s, name_of

SHAPE = 7, 5  # Values of an agent's first and second argument. With only one to vary, it gets all 35.


class Axis(NamedTuple):
    """Values in equal ratios from `low` to `high`. Counts are powers of two."""

    name: str
    low: float
    high: float
    is_count: bool = False

    def values(self, count: int) -> list[Any]:
        values = np.geomspace(self.low, self.high, count).tolist()
        rounded = [2 ** round(math.log2(value)) if self.is_count else float(f"{value:.2g}") for value in values]
        return list(dict.fromkeys(rounded))


def standard_grid(agent: Any, given: dict[str, Any], budget: Budget) -> dict[str, list[Any]]:
    """For an agent built with the `given` arguments, which stay fixed. A subclass has the grid of its base."""
    accepted = type(agent).accepted_arguments()
    axes = [axis for axis in _axes(agent, budget) if axis.name not in given and axis.name in (accepted or [axis.name])]
    counts = SHAPE if len(axes) == 2 else [SHAPE[0] * SHAPE[1]]
    grid = {axis.name: axis.values(count) for axis, count in zip(axes, counts, strict=False)}
    if "step_size" in grid and "optimizer" in accepted and "optimizer" not in given:
        grid["optimizer"] = [agent.optimizer]  # A step size alone would ask for plain ascent.
    return grid


def _axes(agent: Any, budget: Budget) -> list[Axis]:
    rollout = min(2048, max(2, 2 ** (budget.amount.bit_length() - 3)))  # The longest leaves time for four updates.
    match _family(agent):
        case "gradient-bandit":
            return [Axis("step_size", 1e-4, 30)]
        case "epsilon-greedy":
            return [Axis("epsilon", 1e-4, 1)]
        case "ucb":
            return [Axis("c", 0.01, 1000)]
        case "thompson":
            return [Axis("noise", 0.003, 300)] if agent.posterior == "gaussian" else []
        case "exact-gradient":
            return [Axis("step_size", 1e-4, 1e4)]
        case "actor-critic" if agent.policy == "mlp":
            return [Axis("step_size", 1e-5, 0.01), Axis("value_step_size", 3e-4, 0.1)]
        case "actor-critic":
            return [Axis("step_size", 0.01, 100), Axis("value_step_size", 0.001, 1)]
        case "reinforce":
            step = Axis("step_size", 1e-3, 1) if agent.optimizer != "sgd" else Axis("step_size", 1e-5, 10)
            if agent.policy == "mlp":
                return [step, Axis("episodes_per_update", 1 + (agent.baseline == "leave_one_out"), 32, is_count=True)]
            return [step, Axis("value_step_size", 3e-4, 1)] if agent.baseline == "value" else [step]
        case "q-learning" | "sarsa":
            return [Axis("step_size", 0.01, 1), Axis("epsilon", 0.02, 0.8)]
        case "grpo":
            return [Axis("step_size", 1e-4, 3) if agent.optimizer != "sgd" else Axis("step_size", 1e-3, 1000)]
        case "ppo":
            shortest = min(rollout, max(4, rollout / 128))
            return [Axis("learning_rate", 2e-5, 0.1), Axis("n_steps", shortest, rollout, is_count=True)]
        case "a2c":
            return [Axis("learning_rate", 1e-4, 0.1), Axis("n_steps", 2, min(rollout, 128), is_count=True)]
        case "dqn":
            return [Axis("learning_rate", 1e-4, 0.1), Axis("target_update_interval", 4, 8192, is_count=True)]
    return [Axis("learning_rate", 1e-5, 0.1)] if is_sb3s(type(getattr(agent, "model", None))) else []


def _family(agent: Any) -> str:
    """A twin has the grid of the real thing."""
    real = type(agent.model).__mro__ if hasattr(agent, "model") and is_sb3s(type(agent.model)) else ()
    names = [getattr(agent, "algorithm", None), *map(name_of, real or type(agent).__mro__)]
    return next((name for name in names if isinstance(name, str) and name in AGENTS), "")
