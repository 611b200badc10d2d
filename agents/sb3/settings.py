"""Checking SB3's hyperparameters."""

from typing import Any

import stable_baselines3
import torch
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import LinearSchedule

from agents.core import making
from agents.core.names import SB3_NAMES, is_sb3s, name_of
from gym_bandits import checks
from gym_bandits.introspection import signature_of

_RESERVED = ("env", "seed", "tensorboard_log", "_init_setup_model")
_FRACTIONS = ("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps")
SCHEDULES = ("learning_rate", "clip_range", "clip_range_vf")
_CLASS_KEYS = ("activation_fn", "optimizer_class")
_CLASSES = {name: getattr(torch.nn, name) for name in torch.nn.modules.activation.__all__} | {
    cls.__name__: cls
    for cls in (torch.optim.SGD, torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop, RMSpropTFLike)
}
_MAY_BE_ZERO = {"learning_starts": 0, "verbose": 0, "gradient_steps": -1, "sde_sample_freq": -1}


def algorithm_class(algorithm: Any) -> Any:
    """For one of the three names, for `module:Name`, or for itself."""
    if isinstance(algorithm, str) and ":" not in algorithm:
        return getattr(stable_baselines3, checks.choice("algorithm", algorithm, SB3_NAMES).upper())
    if not is_sb3s(cls := making.user_code(algorithm)):
        raise ValueError(f"algorithm must be one of {', '.join(SB3_NAMES)}, or a class of SB3's, not {algorithm!r}")
    return cls


def defaults(cls: Any) -> dict[str, Any]:
    """With those that a subclass hands on to its base."""
    parameters = signature_of(cls).parameters.values()
    own = {one.name: one.default for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}
    hands_on = any(one.kind is one.VAR_KEYWORD for one in parameters)
    inherited = defaults(next(base for base in cls.__mro__[1:] if is_sb3s(base))) if hands_on else {}
    return {name: value for name, value in (inherited | own).items() if name not in _RESERVED}


_CHECKED = {name for algorithm in SB3_NAMES for name in defaults(algorithm_class(algorithm))}


def for_sb3(cls: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """SB3 takes a NaN or a negative rate without a word, so each value is checked against the kind of its default."""
    known = defaults(cls)
    algorithm = name_of(cls)
    for name in settings:
        checks.choice(f"argument of {algorithm}", name, [*known, "initial_policy", "seed"])
    return {name: _checked(name, value, known[name]) for name, value in settings.items()}


def names_a_class(key: Any, value: Any) -> bool:
    """Whether an argument, or a key within one, is a class written as `module:Name`."""
    takes_a_class = key in ("policy", "activation_fn") or str(key).endswith("_class")
    return takes_a_class and isinstance(value, str) and ":" in value


def _class_named(key: str, value: Any) -> Any:
    return _CLASSES[checks.choice(key, value, _CLASSES)] if isinstance(value, str) else value


def _checked(name: str, value: Any, default: Any) -> Any:
    if name in SCHEDULES and isinstance(value, str) and value.startswith("lin_"):  # The RL Zoo's notation.
        return LinearSchedule(checks.positive(name, checks.parsed(value.removeprefix("lin_"))), 0.0, 1.0)
    if name in SCHEDULES:
        return value if callable(value) or value is default else checks.positive(name, value, 1e30)
    if isinstance(value, dict):  # Copied, since SB3 adds to the dicts that it is given.
        return {key: _class_named(key, item) if key in _CLASS_KEYS else item for key, item in value.items()}
    if name == "action_noise" and isinstance(value, str):
        raise ValueError(f"action_noise must be an object, which a file cannot describe, not {value!r}; use Python")
    if name == "train_freq" and isinstance(value, list | tuple):
        return tuple(value)
    if name == "exploration_fraction":
        return checks.positive(name, value, 1)
    if name not in _CHECKED:  # Of another class's own arguments, only that class knows the range.
        return value
    if isinstance(default, bool):
        return checks.flag(name, value)
    if isinstance(default, float) or name == "max_grad_norm" or (name == "target_kl" and value is not None):
        return checks.number(name, value, 0, 1 if name in _FRACTIONS else 1e30)
    if isinstance(default, int):
        return checks.integer(name, value, _MAY_BE_ZERO.get(name, 1), 10**8)
    return value
