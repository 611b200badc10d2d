"""Knowing the arguments that an agent was built with, so that users' classes need no code to be logged or saved."""

import functools
import inspect
from abc import ABCMeta
from annotationlib import Format
from typing import Any

from gym_bandits import checks
from gym_bandits.introspection import signature_of

_SB3_WORDS = {
    "learning_rate": "here it is called 'step_size'",
    "tensorboard_log": "for TensorBoard, use train(..., logdir=...)",
    "net_arch": "a twin takes it in policy_kwargs, as SB3 does, and our other agents as 'hidden'",
}


class Recording(ABCMeta):
    """Checks the names of a constructor's arguments, and remembers their values."""

    @property
    def __signature__(cls: Any) -> inspect.Signature:
        """The constructor's, which `__call__` would otherwise hide from `inspect` and from editors."""
        signature = signature_of(cls.__init__)
        return signature.replace(parameters=list(signature.parameters.values())[1:])

    def __call__(cls: Any, *arguments: Any, **keywords: Any) -> Any:
        accepted = cls.accepted_arguments()
        for name in keywords if accepted else ():
            if name in _SB3_WORDS and name not in accepted:
                raise ValueError(f"unknown argument of {cls.__name__} {name!r}: {_SB3_WORDS[name]}")
            checks.choice(f"argument of {cls.__name__}", name, accepted)
        places = _positional(cls)
        values = _parameters(cls) | dict(zip(places, arguments, strict=False)) | keywords
        agent = cls.__new__(cls)
        agent.hyperparameters = {name: value for name, value in values.items() if name not in ("seed", *places[:1])}
        agent.__init__(*arguments, **keywords)
        agent._fixed = frozenset(accepted) - {"env", "seed"}
        return agent


def accepted_arguments(cls: Any) -> list[str]:
    own = list(_parameters(cls))
    if not _argument_spec(cls).varkw:
        return own
    inherited: list[str] = _base_of(cls).accepted_arguments()
    return inherited and list(dict.fromkeys(own + inherited))


def defaults(cls: Any) -> dict[str, Any]:
    """Of the hyperparameters, with those that the constructor hands on to a base class."""
    inherited = defaults(_base_of(cls)) if _argument_spec(cls).varkw else {}
    own = {name: value for name, value in _parameters(cls).items() if value is not inspect.Parameter.empty}
    return {name: value for name, value in (inherited | own).items() if name != "seed"}


@functools.cache
def _argument_spec(cls: Any) -> inspect.FullArgSpec:
    return inspect.getfullargspec(cls.__init__, annotation_format=Format.FORWARDREF)


@functools.cache
def _parameters(cls: Any) -> dict[str, Any]:
    parameters = list(signature_of(cls.__init__).parameters.values())[1:]
    return {one.name: one.default for one in parameters if one.kind not in (one.VAR_KEYWORD, one.VAR_POSITIONAL)}


def _positional(cls: Any) -> list[str]:
    spec = _argument_spec(cls)
    return list(dict.fromkeys(spec.args[1:] + (_positional(_base_of(cls)) if spec.varargs else [])))


def _base_of(cls: Any) -> Any:
    """The class whose constructor `super().__init__` reaches."""
    owner = next(base for base in cls.__mro__ if "__init__" in vars(base))
    return next(base for base in owner.__mro__[1:] if isinstance(base, Recording))
