"""Saved agents: a zip of `agent.json` and `.npy` arrays. Reading one runs no code from it and imports nothing."""

import inspect
import io
import json
import zipfile
import zlib
from collections import deque
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from agents import registry, spaces
from agents.files import write_atomically
from gym_bandits.inspection import Env
from gym_bandits.mdp import FiniteMDP

if TYPE_CHECKING:
    from agents.base import Agent

FORMAT = 1
_HEADER = "agent.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, AttributeError, RuntimeError, MemoryError)


def save(agent: "Agent", path: str | PathLike[str]) -> None:
    content = to_bytes(agent)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(Path(path), content)


def load(path: str | PathLike[str], env: Env | str) -> "Agent":
    """The agent in a file, on an env with the same spaces. If it is of your own class, import that first."""
    try:
        return from_bytes(Path(path).read_bytes(), env)
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from error


def to_bytes(agent: "Agent") -> bytes:
    buffer = io.BytesIO(agent.base_archive())
    with zipfile.ZipFile(buffer, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        header = {
            "format": FORMAT,
            "agent": registry.name_of(type(agent)),
            "spaces": [spaces.describe(agent.observation_space), spaces.describe(agent.action_space)],
            "hyperparameters": {name: _encode(name, v, archive) for name, v in agent.saved_arguments().items()},
            "state": {name: _encode(name, value, archive) for name, value in agent.get_state().items()},
        }
        archive.writestr(_HEADER, json.dumps(header))
    return buffer.getvalue()


def from_bytes(content: bytes, env: Env | str) -> "Agent":
    env = registry.as_env(env)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            header = json.loads(archive.read(_HEADER))
            if header["format"] > FORMAT:
                raise ValueError(f"it has format {header['format']}, newer than this version's {FORMAT}; upgrade")
            present = [spaces.describe(env.observation_space), spaces.describe(env.action_space)]
            if header["spaces"] != present:
                raise ValueError(f"it was trained on the spaces {header['spaces']}, but this env has {present}")
            arguments, state = (
                {name: _decode(value, archive) for name, value in header[part].items()}
                for part in ("hyperparameters", "state")
            )
        agent: Agent = registry.agent_class(header["agent"], may_import=False)(env, **arguments)
        agent.read_base_archive(content)
        agent.set_state(state)
    except _DAMAGE as error:
        raise ValueError(f"it is not a saved agent, or is damaged ({type(error).__name__}: {error})") from error
    return agent


def is_rebuilt(name: str, value: Any) -> bool:
    """Whether an attribute is one that the constructor makes again."""
    return (
        name in ("hyperparameters", "_fixed")
        or inspect.isroutine(value)
        or isinstance(value, gym.Env | gym.Space | FiniteMDP)
    )


def _encode(name: str, value: Any, archive: zipfile.ZipFile) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        member = f"arrays/{len(archive.filelist)}.npy"
        with archive.open(member, "w", force_zip64=True) as file:
            np.save(file, value, allow_pickle=False)
        return {"array" if isinstance(value, np.ndarray) else "scalar": member}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64):
        return {"generator": value.bit_generator.state}
    if isinstance(value, dict):
        return {"dict": [_encode(name, list(item), archive) for item in value.items()]}
    if type(value) in (list, tuple, set, deque):
        items = [_encode(name, item, archive) for item in value]
        return items if type(value) is list else {type(value).__name__: items, "maxlen": getattr(value, "maxlen", None)}
    raise ValueError(f"cannot save {name}, which holds a {type(value).__name__}; see get_state and set_state")


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    match value:
        case {"array": member}:
            return np.load(io.BytesIO(archive.read(member)), allow_pickle=False)
        case {"scalar": member}:
            return _decode({"array": member}, archive)[()]
        case {"generator": state}:
            generator = np.random.Generator(np.random.PCG64())
            generator.bit_generator.state = state
            return generator
        case {"dict": items}:
            return dict(_decode(items, archive))
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"set": items}:
            return set(_decode(items, archive))
        case {"deque": items}:
            return deque(_decode(items, archive), value["maxlen"])
        case list():
            return [_decode(item, archive) for item in value]
    return value
