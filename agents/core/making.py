"""Making an env from what a user gives: an id, `module:function`, or a function."""

import importlib
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from agents.core.names import name_of
from gym_bandits import checks
from gym_bandits.introspection import signature_of

PACKAGES = ("gym_bandits", "agents")
_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def env_source(env: Any, may_import: bool = True) -> EnvSpec | Callable[..., Any]:
    """The spec for an id or `module:id`; the function for `module:function`, or for itself."""
    if isinstance(env, str):
        module, _, name = env.rpartition(":")
        source = user_module(module, may_import) if module else None
        functions = [key for key in dir(source) if module and callable(getattr(source, key))]
        name = checks.choice("env", name, [*gym.registry, *functions])
        return getattr(source, name) if name in functions else gym.registry[name]
    if not callable(env):
        raise ValueError(f"env must be an id or a function that makes an env, not {env!r}")
    return env  # type: ignore[no-any-return]


def make_env(source: EnvSpec | Callable[..., Any], arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    creator = creator_of(source)
    parameters = signature_of(creator).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in arguments:
            common = ["max_episode_steps", "render_mode"] if isinstance(source, EnvSpec) else []
            checks.choice("env argument", name, dict.fromkeys([*parameters, *common]))
    if isinstance(source, EnvSpec) and (limit := arguments.get("max_episode_steps")) not in (None, -1):
        arguments = arguments | {"max_episode_steps": checks.integer("max_episode_steps", limit, 1, checks.MOST_STEPS)}
    try:
        env = gym.make(source, **arguments) if isinstance(source, EnvSpec) else source(**arguments)
    except (LookupError, TypeError, AssertionError) as error:  # How other people's envs tend to refuse an argument.
        raise ValueError(f"making the env with {arguments} failed: {type(error).__name__}: {error}") from error
    if not isinstance(env, gym.Env):
        raise ValueError(f"{name_of(source)} must return a Gymnasium env, not {env!r}")
    return env


def maker_of(env: Any) -> Callable[[], gym.Env[Any, Any]] | None:
    """Where a class or a function was given in place of an env."""
    return partial(make_env, env, {}) if callable(env) else None


def as_env(env: Any) -> gym.Env[Any, Any]:
    if maker := maker_of(env):
        env = maker()
    if type(env).__name__ == "DummyVecEnv" and env.num_envs == 1:  # What SB3's `make_vec_env` gives by default.
        [env] = env.envs
    if not isinstance(env, str | gym.Env):
        raise ValueError(f"env must be one Gymnasium env or an id, not {type(env).__name__}. For several, see n_envs")
    for name in () if isinstance(env, str) else ("observation_space", "action_space"):
        if not isinstance(getattr(env, name, None), gym.Space):
            raise ValueError(f"{type(env).__name__}.__init__ must set {name} to one of Gymnasium's spaces")
    return make_env(env_source(env), {}) if isinstance(env, str) else env


def creator_of(source: EnvSpec | Callable[..., Any]) -> Any:
    creator = source.entry_point if isinstance(source, EnvSpec) else source
    return gym.envs.registration.load_env_creator(creator) if isinstance(creator, str) else creator


def with_its_maker(source: Any) -> Any:
    """A spec that holds its env's maker itself, for a process that could not import it by name."""
    return replace(source, entry_point=creator_of(source)) if isinstance(source, EnvSpec) else source


def user_code(name: Any, may_import: bool = True) -> Any:
    """The class or function for `module:Name`. Anything else comes back as it is."""
    if not (isinstance(name, str) and ":" in name):
        return name
    module, _, name = name.partition(":")
    return getattr(source := user_module(module, may_import), checks.choice(f"name in {module}", name, dir(source)))


def importable_name(code: Any) -> str | None:
    """None for a lambda, or for anything else that its name would not bring back."""
    with suppress(ValueError):
        return name_of(code) if user_code(name_of(code), may_import=False) is code else None
    return None


def is_users(module: str) -> bool:
    """Whether an imported module is the user's own: neither installed, nor Python's, nor this library's."""
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    is_installed = file.startswith(_INSTALLED) or "site-packages" in file
    return module == "__main__" or (bool(file) and not is_installed and module.partition(".")[0] not in PACKAGES)


def is_ours(cls: type) -> bool:
    """Whether a class is this library's. The name of its module alone could be anyone's."""
    is_in_package = cls.__module__.partition(".")[0] in PACKAGES
    return is_in_package and getattr(sys.modules.get(cls.__module__), cls.__qualname__, None) is cls


def user_module(name: str, may_import: bool = True) -> Any:
    if name in sys.modules:
        return sys.modules[name]
    if not may_import:
        raise ValueError(f"a saved file never imports code: if you trust {name!r}, import it first (--import {name})")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(name)
    except (ImportError, TypeError) as error:
        raise ValueError(f"cannot import {name!r} from {Path.cwd()} or the installed packages: {error}") from error
