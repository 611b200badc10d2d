"""SB3's arguments and attributes as plain data, and back, without pickle.

A class or a function goes by its name, and an object by its class and attributes. A file may name only the user's own
code, or the kinds of class that SB3 is built from. So it cannot have anything else called.
"""

import dataclasses
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from enum import Enum
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.type_aliases import TrainFreq
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule

from agents.core import making, saving
from agents.core.names import name_of
from agents.sb3.settings import SCHEDULES

_PARTS = (torch.nn.Module, torch.optim.Optimizer, BaseBuffer)  # SB3 is given these as classes, and makes them itself.
_VALUES = (ActionNoise, ConstantSchedule, FloatSchedule, LinearSchedule, TrainFreq, RunningMeanStd, Enum, np.generic)
_DEFAULTS = (int, float, list, set, dict)  # What a `defaultdict` is usually made with.
_PROGRESS = np.linspace(0, 1, 10_001)


def each_as_data(values: dict[str, Any]) -> dict[str, Any]:
    """What cannot be written is `Missing`. A schedule that cannot becomes a table of its values."""
    data: dict[str, Any] = {}
    for name, value in values.items():
        data[name] = saving.Missing
        with suppress(ValueError, RecursionError):
            data[name] = _as_data(value)
        if name in SCHEDULES and callable(value) and (data[name] is saving.Missing or not isinstance(value, _VALUES)):
            data[name] = {"schedule": np.array([float(value(max(left, 1e-12))) for left in _PROGRESS.tolist()])}
    return data


def from_data(data: Any) -> Any:
    match data:
        case {"schedule": np.ndarray() as table}:
            return partial(np.interp, xp=_PROGRESS, fp=table)
        case {":tensor": array}:
            return torch.from_numpy(array)
        case {":code": name}:
            return named(name, may_import=False)
        case {":partial": [function, arguments, keywords]}:
            return partial(from_data(function), *from_data(arguments), **from_data(keywords))
        case {":counter": counts}:
            return Counter(from_data(counts))
        case {":defaultdict": [make, items]}:
            return defaultdict(from_data(make), from_data(items))
        case {":member": [cls, name]}:
            return from_data(cls)[name]
        case {":fields": [cls, values]}:
            return tuple.__new__(from_data(cls), from_data(values))
        case {":object": [cls, attributes]}:
            thing = object.__new__(from_data(cls))
            vars(thing).update(from_data(attributes))
            return thing
    return _mapped(from_data, data)


def named(name: str, may_import: bool) -> Any:
    code = making.user_code(name, may_import)
    if not (may_import or _may_be_named(code)):
        raise ValueError(f"a saved file may not name {name}, which is neither yours nor a part of an SB3 model")
    return code


def _as_data(value: Any) -> Any:
    if isinstance(value, Enum):
        return {":member": [_as_data(type(value)), value.name]}
    if isinstance(value, int | float | str | np.generic | None) or _is_array(value) or _is_generator(value):
        return value
    if type(value) in (dict, OrderedDict, list, tuple, set, deque):
        return _mapped(_as_data, value)
    if type(value) is Counter:
        return {":counter": _as_data(dict(value))}
    if type(value) is defaultdict:
        return {":defaultdict": _as_data([value.default_factory, dict(value)])}
    if isinstance(value, torch.Tensor):
        return {":tensor": value.detach().cpu().numpy()}
    if isinstance(value, torch.device | np.dtype):
        return str(value)
    if isinstance(value, partial):
        return {":partial": _as_data([value.func, value.args, value.keywords])}
    if hasattr(value, "__qualname__"):
        if not (_may_be_named(value) and making.importable_name(value)):
            raise ValueError(f"{name_of(value)} would not come back by its name")
        return {":code": name_of(value)}
    if isinstance(value, tuple):
        return {":fields": _as_data([type(value), list(value)])}
    is_only_attributes = hasattr(value, "__dict__") and not any(
        "__new__" in vars(cls) for cls in type(value).__mro__[:-1]
    )
    if is_only_attributes and not isinstance(value, _PARTS):
        return {":object": _as_data([type(value), vars(value)])}
    raise ValueError(f"a {type(value).__name__} is not plain data")


def _mapped(function: Any, value: Any) -> Any:
    """A container, with the function applied to what it holds. Anything else comes back as it is."""
    if type(value) in (dict, OrderedDict):
        return {key: function(item) for key, item in value.items()}
    if type(value) is deque:
        return deque(map(function, value), value.maxlen)
    return type(value)(map(function, value)) if type(value) in (list, tuple, set) else value


def _may_be_named(code: Any) -> bool:
    is_known_kind = isinstance(code, type) and (issubclass(code, _PARTS + _VALUES) or dataclasses.is_dataclass(code))
    return is_known_kind or any(code is one for one in _DEFAULTS) or making.is_users(getattr(code, "__module__", ""))


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and not value.dtype.hasobject


def _is_generator(value: Any) -> bool:
    return isinstance(value, np.random.Generator) and isinstance(value.bit_generator, np.random.PCG64)
