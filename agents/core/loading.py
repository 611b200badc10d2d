"""From a name to an agent's class, and from a file to an agent."""

import importlib
import inspect
from os import PathLike
from pathlib import Path
from typing import Any

from agents.core import making, migrations, saving, spaces
from agents.core.base import Agent
from agents.core.names import AGENTS, SB3_NAMES, is_sb3s
from gym_bandits import checks
from gym_bandits.inspection import Env


def agent_class(agent: Any, may_import: bool = True) -> Any:
    """The class for a built-in name, for `module:Class`, or for itself. For one of SB3's classes it is `SB3Agent`."""
    if isinstance(agent, str) and ":" not in agent:
        module, _, name = AGENTS[checks.choice("agent", agent, AGENTS)].partition(":")
        return getattr(importlib.import_module(module), name)
    agent = making.user_code(agent, may_import)
    if is_sb3s(agent):
        return agent_class("ppo")
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise ValueError(f"agent must be a name or a subclass of Agent, not {agent!r}")
    if inspect.isabstract(agent):
        raise ValueError(f"{agent.__name__} must define {' and '.join(sorted(agent.__abstractmethods__))}")
    return agent


def implied_arguments(agent: Any, may_import: bool = True) -> dict[str, Any]:
    """Naming one of SB3's algorithms says which `SB3Agent` is to run."""
    if agent in SB3_NAMES:
        return {"algorithm": agent}
    cls = making.user_code(agent, may_import)
    return {"algorithm": cls} if is_sb3s(cls) else {}


def named_code(cls: Any, arguments: dict[str, Any], may_import: bool) -> dict[str, Any]:
    """The classes and functions that these arguments of an agent name."""
    return {name: making.user_code(arguments[name], may_import) for name in cls.CODE_ARGUMENTS if name in arguments}


def load(path: str | PathLike[str], env: Env | str) -> Agent:
    """The agent in a file, on an env with the same spaces. If it is of your own class, import that first."""
    try:
        return from_bytes(Path(path).read_bytes(), env)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def from_bytes(content: bytes, env: Env | str) -> Agent:
    env = making.as_env(env)
    try:
        saved = saving.unpack(content)
        present = [spaces.describe(env.observation_space), spaces.describe(env.action_space)]
        if saved.spaces != present:
            raise ValueError(f"it was trained on the spaces {saved.spaces}, but this env has {present}")
        cls = agent_class(saved.agent, may_import=False)
        named_code(cls, saved.hyperparameters, may_import=False)
        agent: Agent = cls(env, **saved.hyperparameters)
        agent.take_up(migrations.upgraded(saved, agent), content)
    except saving.DAMAGE as error:
        raise ValueError(f"it is not a saved agent, or is damaged ({type(error).__name__}: {error})") from error
    return agent
