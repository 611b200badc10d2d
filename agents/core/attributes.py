"""Which of an agent's attributes are saved, and under what names. A user's own need no code for that."""

import inspect
from collections.abc import Collection
from typing import Any

import gymnasium as gym

from gym_bandits.mdp import FiniteMDP

# What every agent saves of its progress, and the attribute that holds it.
_PROGRESS = {
    "seed": "seed",
    "steps": "num_timesteps",
    "episodes": "num_episodes",
    "rng": "rng",
    "predict_rng": "_predict_rng",
    "global_generators": "_generators",
    "env_position": "_env_position",
    "observation": "_observation",
    "age": "_age",
}


def as_state(attributes: dict[str, Any], rebuilt: Collection[str]) -> dict[str, Any]:
    """All but what the constructor builds again: the `rebuilt` names, and functions, envs, spaces and models."""
    own = {name: value for name, value in attributes.items() if name not in rebuilt}
    progress = {name: own.pop(attribute) for name, attribute in _PROGRESS.items() if attribute in own}
    return {name: value for name, value in own.items() if not _is_rebuilt(value)} | {"Agent": progress}


def restore(attributes: dict[str, Any], state: dict[str, Any], rebuilt: Collection[str]) -> None:
    for name, value in state.items():
        if name == "Agent":
            attributes.update({_PROGRESS[key]: item for key, item in value.items()})
        elif isinstance(present := attributes.get(name), dict) and isinstance(value, dict):
            present.clear()  # A defaultdict stays one.
            present.update(value)
        elif name not in rebuilt:
            attributes[name] = value


def _is_rebuilt(value: Any) -> bool:
    return inspect.isroutine(value) or isinstance(value, gym.Env | gym.Space | FiniteMDP)
