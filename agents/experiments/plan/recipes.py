"""The hyperparameter files of the RL Baselines3 Zoo. Their Python text is read, and never run."""

import ast
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
lazy import yaml

from gym_bandits import checks
from gym_bandits.notices import say_once

_IN_PYTHON = ("policy_kwargs", "normalize", "replay_buffer_kwargs")
_NOT_IMPLEMENTED = {
    "frame_stack": "give an env with Gymnasium's FrameStackObservation",
    "env_wrapper": "give a function that makes the wrapped env",
    "vec_env_wrapper": "give a function that makes the wrapped env",
    "monitor_kwargs": "give a function that makes the env in its Monitor",
    "env_kwargs": "pass them as the experiment's env_kwargs",
    "callback": "pass it to an SB3Agent's learn",
    "noise_type": "pass an action_noise",
    "noise_std": "pass an action_noise",
}


class Recipe(NamedTuple):
    kwargs: dict[str, Any]  # For one of SB3's algorithms, or its twin.
    steps: int


def read_recipe(path: str | PathLike[str], env: str) -> Recipe:
    """The entry for an env's id. As in the Zoo, a registered env that has none gets the one called `default`."""
    try:
        entries = yaml.safe_load(Path(path).read_bytes())
        return _recipe(_entry_for(env, entries, Path(path).name))
    except (yaml.YAMLError, ValueError) as error:
        raise ValueError(f"{path}: {' '.join(str(error).split())}") from error


def _entry_for(env: str, entries: Any, file: str) -> dict[str, Any]:
    if not isinstance(entries, dict):
        raise ValueError("a recipe file must have an entry for each env")
    if not isinstance(env, str):
        raise ValueError(f"a recipe is found by its env's id, not by {env!r}")
    name = env.rpartition(":")[2]
    if name not in entries and name in gym.registry:
        fallback = "atari" if "AtariEnv" in str(gym.registry[name].entry_point) else "default"
        if fallback in entries:
            say_once(f"{file} has no entry for {name}, so its {fallback} is used.")
            name = fallback
    if name not in entries:
        nearest = checks.near_miss(name, list(map(str, entries)))
        raise ValueError(f"it has no entry for {name}" + (f"; did you mean {nearest}?" if nearest else ""))
    if not isinstance(entries[name], dict):
        raise ValueError(f"the entry for {name} must be a table of names and values")
    return {str(key): value for key, value in entries[name].items()}


def _recipe(entry: dict[str, Any]) -> Recipe:
    for name, remedy in _NOT_IMPLEMENTED.items():
        if name in entry:
            raise ValueError(f"{name} is not implemented; take it out, and {remedy}")
    kwargs = {name: _value(name, value) for name, value in entry.items()}
    steps = checks.integer("n_timesteps", kwargs.pop("n_timesteps", None), 1, checks.MOST_STEPS)
    if kwargs.get("n_envs") == 1:
        del kwargs["n_envs"]
    match kwargs:
        case {"policy_kwargs": {"net_arch": [dict(widths)]} as network}:  # As it was written before SB3 1.8.
            kwargs["policy_kwargs"] = network | {"net_arch": widths}
    return Recipe(kwargs, steps)


def _value(name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if name not in _IN_PYTHON:
        return checks.parsed(value)  # YAML takes 1e-3 for text.
    try:
        return _data(ast.parse(value.strip(), mode="eval").body)
    except (SyntaxError, ValueError, TypeError) as error:
        raise ValueError(f"{name} may hold only dicts, lists, constants and names, not {value!r}") from error


def _data(node: ast.expr) -> Any:
    """A class such as nn.ReLU becomes its name, which is how agents take one from a file."""
    match node:
        case ast.Call(func=ast.Name(id="dict"), args=[], keywords=keywords) if all(one.arg for one in keywords):
            return {keyword.arg: _data(keyword.value) for keyword in keywords}
        case ast.Dict(keys=keys, values=values) if all(keys):
            return {_data(key): _data(value) for key, value in zip(keys, values, strict=True) if key}
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_data(item) for item in items]
        case ast.Name(id=name) | ast.Attribute(attr=name, value=ast.Name() | ast.Attribute()):
            return name
    return ast.literal_eval(node)
