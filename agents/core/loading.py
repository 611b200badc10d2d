"""From a name to an agent's class, and from a file to an agent."""

import importlib
import inspect
from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from agents.core import making, migrations, normalisers, saving, spaces
from agents.core.base import Agent
from agents.core.kernel_agent import KernelAgent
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


def load(path: str | PathLike[str], env: Env | str | Callable[[], Env], **arguments: Any) -> Agent:
    """The agent in a file, on an env with the same spaces. If it uses classes of your own, import those first.

    `arguments` are those of the agent's that no file can hold, such as a lambda.
    """
    try:
        agent = from_bytes(Path(path).read_bytes(), env, arguments)
        if ignored := [name for name, value in arguments.items() if agent.hyperparameters.get(name) is not value]:
            raise ValueError(f"load takes only the arguments that the file lacks, and {ignored[0]} is not one")
        return agent
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def from_bytes(content: bytes, source: Any, spare: dict[str, Any]) -> Agent:
    """Arguments that the file lacks come from `spare`."""
    env = making.as_env(source)
    try:
        saved = saving.unpack(content)
        if saved.normalisers is not None:
            normalisers.require_alike(env, saved.normalisers)
        present = migrations.described_spaces(env, saved.format)
        if saved.spaces != present:
            raise ValueError(f"it was trained on the spaces {saved.spaces}, but this env has {present}")
        cls = agent_class(saved.agent, may_import=False)
        missing = [name for name, value in saved.hyperparameters.items() if value is saving.Missing]
        if lacking := [name for name in missing if name not in spare]:
            raise ValueError(
                f"no file can hold its {lacking[0]}, so give that again: load(path, env, {lacking[0]}=...)"
            )
        arguments = cls.with_code(saved.hyperparameters, may_import=False) | {name: spare[name] for name in missing}
        agent: Agent = cls(spaces.with_keys_as(env, saved.spaces), **arguments)
        if isinstance(agent, KernelAgent):
            agent.env_maker = making.maker_of(source)
        agent.take_up(migrations.upgraded(saved, agent, content), content)
        normalisers.take_over(agent, saved.normalisers)
    except saving.DAMAGE as error:
        raise ValueError(f"it is not a saved agent, or is damaged ({type(error).__name__}: {error})") from error
    return agent
