"""The shipped hyperparameters. `scripts/tune.py` writes them from the sweeps in `scripts/sweeps`."""

import functools
import tomllib
from collections.abc import Iterable
from importlib import resources
from typing import Any

from agents import registry

FAMILIES = {
    "bandit": ("KArmed-v0", "KArmedBernoulli-v0", "KArmedDrifting-v0", "KArmedContextual-v0"),
    "aliased": ("ShortCorridor-v0", "DiscountTrap-v0"),
    "grid": ("GridWorld-v0", "WindyGridworld-v0"),
    "chain": ("Chain-v0",),
    "random": ("RandomMDP-v0", "Tabular-v0"),
    "lake": ("FrozenLake-v1",),
    "cartpole": ("CartPole-v1",),
}


def under(env: Any, agent: Any, arguments: dict[str, Any], varied: Iterable[str] = ()) -> dict[str, Any]:
    """`arguments`, with the preset for this env id filling in what neither they nor `varied` name."""
    family = next((name for name, ids in FAMILIES.items() if str(env).removeprefix("gym_bandits:") in ids), "")
    name = arguments.get("algorithm", registry.name_of(agent))
    preset, given = _shipped().get(family, {}).get(str(name), {}), {*arguments, *varied}
    if name == "reinforce" and given & {"step_size", "optimizer", "policy"}:
        given |= {"step_size", "optimizer"}  # A step size means nothing apart from its optimizer and policy.
    return {key: value for key, value in preset.items() if key not in given} | arguments


@functools.cache
def _shipped() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("presets.toml").read_text("utf-8"))
