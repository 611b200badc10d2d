"""From a function that describes an env to an entry point for both `gym.make` and `gym.make_vec`."""

import functools
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

import gymnasium as gym

from gym_bandits import checks
from gym_bandits.envs.bandit import BanditEnv
from gym_bandits.envs.base import KernelEnv
from gym_bandits.envs.tabular import TabularEnv
from gym_bandits.envs.vector import KernelVectorEnv
from gym_bandits.introspection import signature_of
from gym_bandits.mdp import FiniteMDP


def environment(describe: Callable[..., FiniteMDP | KernelEnv]) -> Callable[..., Any]:
    parameters = signature_of(describe).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

    @functools.wraps(describe, updated=())
    def make(render_mode: str | None = None, **arguments: Any) -> gym.Env[Any, Any] | KernelVectorEnv:
        own = ("num_envs", "max_episode_steps", "autoreset_mode") if "num_envs" in arguments else ()
        vector = {name: arguments.pop(name) for name in own if name in arguments}
        for name in () if takes_any else arguments:
            checks.choice("env argument", name, [*parameters, "max_episode_steps"])
        described = describe(**arguments)
        env = TabularEnv(described) if isinstance(described, FiniteMDP) else described
        if render_mode is not None:
            env.render_mode = checks.choice("render_mode", render_mode, env.metadata["render_modes"])
        if isinstance(env, BanditEnv) and env.problem.shape not in ((), (vector.get("num_envs"),)):
            raise ValueError("problem must be one number, or one for each copy of a vector env")
        limit = env.mdp.limit if isinstance(env, TabularEnv) else None
        if vector:
            vector.setdefault("max_episode_steps", limit)
            return KernelVectorEnv(env, **vector)
        return gym.wrappers.TimeLimit(env, limit) if limit and not _sets_a_limit(sys._getframe(1)) else env

    make.metadata = KernelEnv.metadata  # type: ignore[attr-defined]
    return make


def _sets_a_limit(caller: FrameType) -> bool:
    """Whether the calling `gym.make` has a time limit to apply. It tells an entry point so in no other way."""
    if caller.f_code is not gym.make.__code__:
        return False
    given = caller.f_locals["max_episode_steps"]
    spec = caller.f_locals["env_spec"]
    return given is not None or spec.max_episode_steps is not None
