"""What `tuned=True` searches for each agent, and between which values it starts."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from agents.core.budget import Budget
from agents.core.names import AGENTS, is_sb3s, name_of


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


def spaces_for(agent: Any, given: dict[str, Any], budget: Budget) -> list[Space]:
    """For an agent built with the `given` arguments, which stay fixed. A subclass has those of its base."""
    accepted = type(agent).accepted_arguments()

    def is_free(name: str) -> bool:
        return name not in given and (name in accepted or not accepted)

    spaces = _spaces(agent, budget)
    if "step_size" in given or not all(is_free(name) for space in spaces for name in space.fixed):
        spaces = [spaces[0]._replace(fixed={})]  # The optimiser is settled, and the first space is for it.
    spaces = [space._replace(axes=[axis for axis in space.axes if is_free(axis.name)]) for space in spaces]
    return [space for space in spaces if space.axes]


def _spaces(agent: Any, budget: Budget) -> list[Space]:
    quarter = 2 ** max(1, budget.amount.bit_length() - 3)  # The longest rollout leaves time for four updates.
    match _family(agent):
        case "gradient-bandit":
            return [Space([Axis("step_size", 1e-3, 10)])]
        case "epsilon-greedy":
            return [Space([Axis("epsilon", 1e-3, 1, most=1)])]
        case "ucb":
            return [Space([Axis("c", 0.03, 100)])]
        case "thompson" if agent.posterior == "gaussian":
            return [Space([Axis("noise", 0.01, 100)])]
        case "exact-gradient":
            return [Space([Axis("step_size", 1e-3, 1e3)])]
        case "actor-critic" if agent.policy == "mlp":
            return [Space([Axis("step_size", 1e-5, 0.01), Axis("value_step_size", 1e-3, 0.1, most=1)])]
        case "actor-critic":
            return [Space([Axis("step_size", 0.01, 30), Axis("value_step_size", 0.005, 0.5, most=1)])]
        case "reinforce":
            steps = {"sgd": Axis("step_size", 1e-4, 10), "adam": Axis("step_size", 2e-3, 0.5)}
            if agent.policy == "mlp":
                fewest = 2 if agent.baseline == "leave_one_out" else 1
                return _by_optimizer(agent, steps, [Axis.of_counts("episodes_per_update", 1, 8, fewest, 128)])
            critic = [Axis("value_step_size", 0.01, 0.2, most=1)] if agent.baseline == "value" else []
            return _by_optimizer(agent, steps, critic)
        case "grpo":
            return _by_optimizer(agent, {"sgd": Axis("step_size", 0.03, 100), "adam": Axis("step_size", 3e-3, 1)}, [])
        case "q-learning" | "sarsa":
            return [Space([Axis("step_size", 0.01, 1, most=1), Axis("epsilon", 0.02, 0.8, most=1)])]
        case "ppo":
            return [Space([Axis("learning_rate", 3e-5, 0.03), Axis.of_counts("n_steps", 8, 512, 2, quarter)])]
        case "a2c":
            axes = [Axis("learning_rate", 2e-4, 0.02), Axis.of_counts("n_steps", 2, 64, 2, quarter)]
            return [Space(axes, {"use_rms_prop": uses}) for uses in (True, False)]
        case "dqn":
            interval = Axis.of_counts("target_update_interval", 16, 4096, 1, 2**20)
            return [Space([Axis("learning_rate", 1e-4, 0.1), interval])]
    return [Space([Axis("learning_rate", 1e-5, 0.1)] if is_sb3s(type(_model_of(agent))) else [])]


def _by_optimizer(agent: Any, steps: dict[str, Axis], others: list[Axis]) -> list[Space]:
    """The agent's own optimiser, and then plain ascent."""
    names = dict.fromkeys([agent.optimizer, "sgd"])
    return [Space([steps.get(name, steps["adam"]), *others], {"optimizer": name}) for name in names]


def _model_of(agent: Any) -> Any:
    return agent.model if "ppo" in map(name_of, type(agent).__mro__) else None  # That is the name of `SB3Agent`.


def _family(agent: Any) -> str:
    """A twin has the ranges of the real thing."""
    names = map(name_of, type(_model_of(agent) or agent).__mro__)
    return next((name for name in names if name in AGENTS), "").removeprefix("fast-")
