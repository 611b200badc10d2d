"""What can be known about an env from outside: its time limit, and whether a table or kernel truly describes it."""

import hashlib
from collections.abc import Container, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit

from gym_bandits.envs import BanditEnv, KernelEnv, TabularEnv, TokenTreeEnv
from gym_bandits.mdp import FiniteMDP
from gym_bandits.stand_ins import STAND_INS

Env = gym.Env[Any, Any]

_STANDARD = (TimeLimit, OrderEnforcing, PassiveEnvChecker)
_MONITORS = {"gymnasium.wrappers.common.RecordEpisodeStatistics", "stable_baselines3.common.monitor.Monitor"}
_RENDERING = {f"gymnasium.wrappers.rendering.{name}" for name in ("RenderCollection", "RecordVideo", "HumanRendering")}
_TOY_TEXT = {
    f"gymnasium.envs.toy_text.{name}"
    for name in ("frozen_lake.FrozenLakeEnv", "cliffwalking.CliffWalkingEnv", "taxi.TaxiEnv")
}


def wrappers(env: Env) -> Iterator[Any]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def time_limit(env: Env) -> int | None:
    """The smallest limit in the wrapper stack."""
    return min((layer._max_episode_steps for layer in wrappers(env) if isinstance(layer, TimeLimit)), default=None)


def set_elapsed_steps(env: Env, steps: int) -> None:
    """Tell the time limits of steps that were taken past them."""
    for layer in wrappers(env):
        if isinstance(layer, TimeLimit):
            vars(layer)["_elapsed_steps"] = steps


def is_monitor(layer: Any) -> bool:
    """Whether a wrapper records the returns of episodes. Telling needs no import of SB3."""
    return any(f"{cls.__module__}.{cls.__qualname__}" in _MONITORS for cls in type(layer).__mro__)


def changes_nothing(layer: Any) -> bool:
    """Whether a wrapper is known to leave rewards, actions and observations alone."""
    return (type(layer) in _STANDARD or _name(layer) in _MONITORS | _RENDERING) and not _patched(layer)


def is_bare(env: Env) -> bool:
    """Whether `env` has only the wrappers that `gym.make` adds, so that nobody would miss its steps."""
    standard = all(type(layer) in _STANDARD and not _patched(layer) for layer in wrappers(env))
    return standard and not _patched(env.unwrapped) and env.render_mode != "human"


def is_bare_bandit(env: Env) -> bool:
    core = env.unwrapped
    return isinstance(core, KernelEnv) and core.is_bandit and is_bare(env)


def drifts(env: Env) -> bool:
    """Whether it is our bandit with arms that move."""
    return isinstance(env.unwrapped, BanditEnv) and env.unwrapped.drift > 0


def kernel_env(env: Env) -> KernelEnv | None:
    """A `KernelEnv` that may be stepped in place of `env`, if there is one."""
    core = env.unwrapped
    if not is_bare(env):
        return None
    if isinstance(core, KernelEnv):
        return core if _keeps(core, KernelEnv, "step", "reset") else None
    if _is_gymnasiums(core, STAND_INS):
        stand_in = STAND_INS[_name(core)]()
        return stand_in if stand_in.describes(core) else None
    return TabularEnv(_table(core)) if _has_table(core) else None


def state_name(env: Env) -> str:
    """The attribute of a Gymnasium env that holds what the kernel standing in for it calls `state`."""
    return "s" if _has_table(env.unwrapped) else "state"


def why_no_model(env: Env) -> str | None:
    """Why no table is known to describe `env`; None if one does."""
    for layer in wrappers(env):
        if not changes_nothing(layer):
            return f"the wrapper {type(layer).__name__} may change its rewards, actions or observations"
    core = env.unwrapped
    ours = any(_keeps(core, cls, "step", "reset", "make_kernel") for cls in (BanditEnv, TabularEnv, TokenTreeEnv))
    if not _patched(core) and (ours or _has_table(core)):
        return None
    if _is_gymnasiums(core, _TOY_TEXT) and getattr(core, "fickle_passenger", False):
        return "Taxi's table leaves out the fickle passenger"
    return f"{type(core).__name__} has no table that is known to describe it"


def model(env: Env | str) -> FiniteMDP:
    """The model of one of our envs, or of Gymnasium's FrozenLake, CliffWalking or Taxi, with its time limit."""
    env = gym.make(env) if isinstance(env, str) else env
    if not isinstance(env, gym.Env):
        raise ValueError(f"env must be a Gymnasium env or an id, not {env!r}")
    if reason := why_no_model(env):
        raise ValueError(f"this env has no exact model: {reason}")
    core = env.unwrapped
    limit = time_limit(env)
    if isinstance(core, BanditEnv):
        return core.model()
    mdp = core.mdp if isinstance(core, TabularEnv) else _table(core)
    # A declared best value holds for the model's own limit, or the registered one, and for longer ones.
    registered = gym.registry[core.spec.id].max_episode_steps if core.spec and core.spec.id in gym.registry else None
    shortened = limit is not None and limit < (mdp.limit or registered or 0)
    return mdp.replace(limit=limit, best_value=None if shortened else mdp.best_value)


def is_multi_step(env: Env) -> bool:
    """Whether an action is known to affect later steps."""
    core = env.unwrapped
    if time_limit(env) == 1:
        return False
    if isinstance(core, TabularEnv):
        return not core.mdp.terminated[core.mdp.start[core.mdp.state] > 0].all()
    return any(cls.__module__.startswith("gymnasium.envs.") for cls in type(core).__mro__)


def position(env: Env) -> str:
    """A digest that changes when someone resets or steps `env`, as far as its generator and clocks can tell."""
    core = env.unwrapped
    marks: list[Any] = [layer._elapsed_steps for layer in wrappers(env) if isinstance(layer, TimeLimit)]
    marks.append(core._np_random and core._np_random.bit_generator.state)
    marks.append(core.kernel.random.counters.tolist() if isinstance(core, KernelEnv) and core.kernel else None)
    marks.append(int(core.s) if _has_table(core) and hasattr(core, "s") else None)
    marks += [np.asarray(vars(core).get("state")).tolist()] if _name(core) in STAND_INS else []
    return hashlib.sha256(repr(marks).encode()).hexdigest()


def _name(thing: Any) -> str:
    return f"{type(thing).__module__}.{type(thing).__qualname__}"


def _patched(env: Any) -> bool:
    return "step" in vars(env) or "reset" in vars(env)


def _keeps(core: Any, base: type, *methods: str) -> bool:
    return isinstance(core, base) and all(getattr(type(core), name) is getattr(base, name) for name in methods)


def _is_gymnasiums(core: Any, names: Container[str]) -> bool:
    """Whether it is one of these classes, with the methods that it came with."""
    methods = type(core).step, type(core).reset
    return _name(core) in names and all(
        getattr(one, "__globals__", {}).get("__name__") == type(core).__module__ for one in methods
    )


def _has_table(core: Any) -> bool:
    return _is_gymnasiums(core, _TOY_TEXT) and not getattr(core, "fickle_passenger", False)


def _table(core: Any) -> FiniteMDP:
    return FiniteMDP.from_table(core.P, core.initial_state_distrib, picture=_picture(core))


def _picture(core: Any) -> list[str] | None:
    if hasattr(core, "_cliff"):
        cells = np.where(core._cliff, "C", ".")
        cells[-1, 0], cells[-1, -1] = "S", "G"
        return ["".join(row) for row in cells]
    is_lake = core.desc.size == len(core.P)
    return [row.tobytes().decode().replace("F", ".") for row in core.desc] if is_lake else None
