"""Calling an env that someone else wrote. What comes back is checked, and is ours to keep."""

import reprlib
from types import NoneType
from typing import Any

import numpy as np

from agents.core import generators, spaces
from gym_bandits import checks
from gym_bandits.envs import KernelEnv
from gym_bandits.inspection import Env

type StepResult = tuple[Any, float, bool, bool, dict[str, Any]]

# These are spared the slower checks.
_USUAL_NUMBERS = {float, np.float64, np.float32, int, np.int64}
_USUAL_TRUTHS = {bool, np.bool}


def reset(env: Env, seed: int | None = None) -> Any:
    """The first observation."""
    result: Any = env.reset(seed=seed)
    if not (isinstance(result, (tuple, list)) and len(result) == 2 and isinstance(result[1], (dict, NoneType))):
        raise ValueError(f"{_method(env, 'reset')} must return (observation, info), not {reprlib.repr(result)}")
    return spaces.own(result[0])


def reset_by_key(env: Env, key: int) -> Any:
    """A reset whose draws all follow from `key`, so that it can be repeated. Later draws go on as they would have."""
    core = env.unwrapped
    counters = core.kernel.random.counters if isinstance(core, KernelEnv) and core.kernel else np.zeros(1, np.uint64)
    own, counters[0] = counters[0], key
    try:
        with generators.keyed(core.np_random, key):
            return reset(env)
    finally:
        counters[0] = own


def step(env: Env, action: Any) -> StepResult:
    """A Discrete action goes in as NumPy's integer, which is what the space's own samples are."""
    result = env.step(np.int64(action) if type(action) is int else spaces.own(action))
    observation, *rest = checked(env, result)
    return spaces.own(observation), *rest  # type: ignore[return-value]


def checked(env: Env, result: Any) -> StepResult:
    """What `env.step` returned. The observation is left as it is."""
    if type(result) is tuple and len(result) == 5:
        _, reward, terminated, truncated, info = result
        is_plain = type(reward) is float and type(terminated) is type(truncated) is bool and info is not None
        if is_plain and -checks.LARGEST <= reward <= checks.LARGEST:
            return result
    if not (isinstance(result, (tuple, list)) and len(result) == 5):
        expected = "(observation, reward, terminated, truncated, info)"
        raise ValueError(f"{_method(env, 'step')} must return {expected}, not {reprlib.repr(result)}")
    observation, reward, terminated, truncated, info = result
    try:
        if not (type(terminated) is type(truncated) is bool):
            terminated = _truth("terminated", terminated)
            truncated = _truth("truncated", truncated)
        return observation, checked_reward(reward), terminated, truncated, {} if info is None else info
    except ValueError as error:
        raise fault(env, "step", error) from None


def fault(env: Env, method: str, error: Exception) -> ValueError:
    return ValueError(f"in what {_method(env, method)} returned, {error}")


def checked_reward(reward: Any) -> float:
    if type(reward) in _USUAL_NUMBERS and abs(number := float(reward)) <= checks.LARGEST:
        return number
    reward = checks.unwrapped(reward)
    return checks.number("reward", 1.0 * reward if isinstance(reward, bool) else reward)


def _truth(name: str, value: Any) -> bool:
    if type(value) in _USUAL_TRUTHS:
        return bool(value)
    if not isinstance(value := checks.unwrapped(value), int | float | None):
        raise ValueError(f"{name} must be true or false, not {reprlib.repr(value)}")
    return bool(value)


def _method(env: Env, name: str) -> str:
    return f"{type(env.unwrapped).__name__}.{name}"
