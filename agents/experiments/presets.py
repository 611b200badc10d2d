"""The shipped hyperparameters. `scripts/tune.py` writes them from the sweeps in `scripts/sweeps`."""

import functools
import tomllib
from collections.abc import Iterable
from importlib import resources
from typing import Any

from agents import registry
from agents.base import Budget

FAMILIES = {
    "bandit": ("KArmed-v0", "KArmedBernoulli-v0", "KArmedDrifting-v0", "KArmedContextual-v0"),
    "aliased": ("ShortCorridor-v0", "DiscountTrap-v0"),
    "grid": ("GridWorld-v0",),  # On WindyGridworld-v0, with its far longer episodes, these steps collapse some runs.
    "chain": ("Chain-v0",),
    "random": ("RandomMDP-v0", "Tabular-v0"),
    "lake": ("FrozenLake-v1",),
    "cartpole": ("CartPole-v1",),
}

# Short budgets reward bold steps, which settle too early on long ones. Past this multiple, class defaults apply.
_STRETCH = 5


def under(env: Any, agent: Any, arguments: dict[str, Any], varied: Iterable[str], budget: Budget) -> dict[str, Any]:
    """`arguments`, with the preset for this env id filling in what neither they nor `varied` name.

    A subclass gets its base's preset, or else a comparison of the two would credit it with the difference in tuning.
    """
    family = next((name for name, ids in FAMILIES.items() if str(env).removeprefix("gym_bandits:") in ids), "")
    steps = budget.amount * (20 if budget.in_episodes and family != "bandit" else 1)  # A guess.
    if not family or steps > _STRETCH * _shipped()[family]["steps"]:
        return arguments
    cls = registry.agent_class(agent)
    bases = (
        [agent] if agent in registry.SB3_NAMES else [arguments.get("algorithm"), *map(registry.name_of, cls.__mro__)]
    )
    name = next((base for base in bases if isinstance(base, str) and base in registry.AGENTS), "")
    preset, given = _shipped()[family].get(name, {}), {*arguments, *varied}
    if name == "reinforce" and given & {"step_size", "optimizer", "policy"}:
        given |= {"step_size", "optimizer"}  # A step size means nothing apart from its optimizer and policy.
    # SB3's agents fit these to a small budget themselves.
    given |= {key for key in ("n_steps", "learning_starts") if 2 * preset.get(key, 0) > budget.amount}
    accepted = cls.accepted_arguments() or preset
    return {key: value for key, value in preset.items() if key in accepted and key not in given} | arguments


@functools.cache
def _shipped() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("presets.toml").read_text("utf-8"))
