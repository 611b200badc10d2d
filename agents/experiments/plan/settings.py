"""What an agent ran with, as plain data, so that a table can show it without the agent's code."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from agents.core.base import Agent
from agents.core.budget import Budget
from agents.core.names import name_of
from gym_bandits.mdp import FiniteMDP


class Settings(NamedTuple):
    values: dict[str, Any]  # Every argument, given or not.
    changed: list[str]  # Those that are not the constructor's default.
    fitted: dict[str, Any]  # Those that the agent changed to fit the budget.
    optimizer: str

    @classmethod
    def of(cls, agent: Agent, budget: Budget) -> Settings:
        defaults = plain(agent.defaults)
        fitted = agent.fitted_to(budget)
        values = defaults | plain(agent.hyperparameters) | fitted
        changed = [name for name, value in values.items() if name not in defaults or value != defaults[name]]
        return cls(values, changed, fitted, agent.optimizer_name)


def worth_showing(settings: Mapping[str, Settings]) -> dict[str, dict[str, Any]]:
    """For each agent: γ, whatever is not its default, and whatever another agent has otherwise."""
    seen: dict[str, set[str]] = {}
    for own in settings.values():
        for name, value in own.values.items():
            seen.setdefault(name, set()).add(repr(float(value) if type(value) is int else value))
    return {
        label: {
            name: value
            for name, value in own.values.items()
            if (name == "gamma" or name in own.changed or len(seen[name]) > 1) and name != "algorithm"
        }
        for label, own in settings.items()
    }


def plain(value: Any) -> Any:
    """As numbers, text, None, and lists and dicts of them. A class or function goes by its name."""
    value = value.to_dict() if isinstance(value, FiniteMDP) else value
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if callable(value):
        return name_of(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return value if isinstance(value, int | float | str | None) else name_of(type(value))


def spell(arguments: Mapping[str, Any], digits: int = 17) -> str:
    """As they are typed on the command line."""
    return " ".join(f"{name}={_spelled(value, digits)}" for name, value in arguments.items())


def _spelled(value: Any, digits: int) -> str:
    if callable(value):
        return name_of(value)
    if type(value) is float:
        return repr(float(f"{value:.{digits}g}")).removesuffix(".0")
    return f"[{','.join(_spelled(item, digits) for item in value)}]" if isinstance(value, list | tuple) else str(value)
