"""From a function that describes an env to an entry point for both `gym.make` and `gym.make_vec`."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from gym_bandits import checks
from gym_bandits.envs.bandit import BanditEnv
from gym_bandits.envs.base import KernelEnv
from gym_bandits.envs.tabular import TabularEnv
from gym_bandits.envs.vector import KernelVectorEnv
from gym_bandits.mdp import FiniteMDP


def environment(describe: Callable[..., FiniteMDP | KernelEnv]) -> Callable[..., Any]:
    parameters = inspect.signature(describe).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())

    @functools.wraps(describe, updated=())
    def make(render_mode: str | None = None, **arguments: Any) -> KernelEnv | KernelVectorEnv:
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
        return KernelVectorEnv(env, **vector) if vector else env

    make.metadata = KernelEnv.metadata  # type: ignore[attr-defined]
    return make
