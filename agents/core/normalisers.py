"""Gymnasium's normalising wrappers. Their running statistics are learned, so they belong to the agent."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakKeyDictionary, ref

from gymnasium.wrappers import NormalizeObservation, NormalizeReward

from gym_bandits import inspection
from gym_bandits.inspection import Env

# By kind of wrapper: the mean, var and count of each, from the outside in.
Statistics = dict[str, list[dict[str, Any]]]

_FEWEST_SEEN = 16
_KINDS = {"obs_rms": NormalizeObservation, "return_rms": NormalizeReward}  # By the attribute that holds them.
_owners: WeakKeyDictionary[Any, ref[Any]] = WeakKeyDictionary()  # By wrapper: the agent whose statistics it holds.


def of_env(env: Env) -> Statistics:
    found = {kind: [copy.deepcopy(vars(getattr(layer, kind))) for layer in _layers(env, kind)] for kind in _KINDS}
    return {kind: each for kind, each in found.items() if each}


def of_agent(agent: Any) -> Statistics:
    """They are in its env, unless another agent has taken that env over."""
    return agent._statistics or of_env(agent.env)


def take_over(agent: Any, statistics: Statistics | None = None) -> None:
    """Put these statistics, or the agent's own, into its env. Whoever had the env before keeps theirs."""
    layers = _all_layers(agent.env)
    for layer in layers:
        owner = _owners[layer]() if layer in _owners else None
        if owner is not None and owner is not agent:
            owner._statistics = of_agent(owner)
        _owners[layer] = ref(agent)
    if statistics := statistics or agent._statistics:
        _write(agent.env, statistics)
        agent._statistics = None


def share(env: Env, other: Env) -> None:
    """From now on `other`, which has the same wrappers, reads and moves the statistics of `env`."""
    for kind in _KINDS:
        for layer, others_layer in zip(_layers(env, kind), _layers(other, kind), strict=True):
            setattr(others_layer, kind, getattr(layer, kind))
            others_layer.update_running_mean = layer.update_running_mean


def require_alike(env: Env, statistics: Statistics) -> None:
    """A policy sees other numbers behind other wrappers, though the spaces may be equal."""
    trained = len(statistics.get("obs_rms", ()))
    present = len(_layers(env, "obs_rms"))
    if trained != present:
        raise ValueError(f"the agent was trained behind {trained} NormalizeObservation, but this env has {present}")


def require_learned(statistics: Statistics, steps: int) -> None:
    """Refuse statistics that have seen next to nothing, for a policy that was trained for so many steps."""
    if any(one["count"] < min(steps, _FEWEST_SEEN) for one in statistics.get("obs_rms", ())):
        raise ValueError(
            "the statistics of NormalizeObservation are part of this policy, and its file did not hold them; "
            "put those from its training into the env's obs_rms"
        )


@contextmanager
def frozen(env: Env, statistics: Statistics) -> Iterator[None]:
    """Within this, the env normalises by these statistics, and does not move them. Its own come back after."""
    require_alike(env, statistics)
    own = of_env(env)
    moving = [layer for layer in _all_layers(env) if layer.update_running_mean]
    try:
        _write(env, statistics)
        for layer in moving:
            layer.update_running_mean = False
        yield
    finally:
        _write(env, own)
        for layer in moving:
            layer.update_running_mean = True


def _write(env: Env, statistics: Statistics) -> None:
    for kind in _KINDS:
        for layer, values in zip(_layers(env, kind), statistics.get(kind, ()), strict=False):
            vars(getattr(layer, kind)).update(copy.deepcopy(values))


def _layers(env: Env, kind: str) -> list[Any]:
    return [layer for layer in inspection.wrappers(env) if isinstance(layer, _KINDS[kind])]


def _all_layers(env: Env) -> list[Any]:
    return [layer for kind in _KINDS for layer in _layers(env, kind)]
