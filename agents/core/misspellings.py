"""Finding a method that was meant as a hook, but that nothing would ever call."""

import difflib
import functools
import inspect
from typing import Any

from agents.core import hooks, kernel_state, making
from gym_bandits.introspection import names_in

_HOOKS = {"act", "update", "prepare", "learn", "ascend"}  # The last three are a baseline's and an optimiser's.
_HOOKS |= {name for name, hook in vars(hooks).items() if hasattr(hook, "default")}
_IN_A_KERNEL = {"losses": "latest_losses", "action_probabilities": "probabilities"}  # By the agent's own names.
_MAKERS = {"make_baseline", "make_optimizer"}  # Not every agent has them.


def refuse_in(kernel: Any, agent: type) -> None:
    _refuse(tuple(dict.fromkeys(type(part) for part in kernel_state.parts(kernel) if isinstance(part, tuple))), agent)


@functools.lru_cache(maxsize=100)
def _refuse(kernels: tuple[type, ...], agent: type) -> None:
    """A method that any of this code calls is a helper, whatever its name."""
    used = {
        name for cls in (*kernels, agent) for method in _methods(cls).values() for name in names_in(method.__code__)
    }
    for cls in kernels:
        _refuse_near(cls, _HOOKS, set(_methods(cls)) - used)
    _refuse_near(agent, set(), {name for name in _methods(agent) if name.startswith("make_")} - used)


def _refuse_near(cls: type, hook_names: set[str], unused: set[str]) -> None:
    ours = {name for base in cls.__mro__ if making.is_ours(base) for name in _methods(base)}
    expected = ours | (hook_names - set(_methods(cls)))
    for name in sorted(unused - ours - hook_names):
        if name in _MAKERS:
            raise ValueError(f"nothing calls {cls.__name__}.{name}, since this kind of agent takes no such part")
        meant = _IN_A_KERNEL.get(name, name.lower())
        if not name.startswith("_") and (nearest := difflib.get_close_matches(meant, expected, 1, 0.8)):
            raise ValueError(f"nothing calls {cls.__name__}.{name}; did you mean {nearest[0]}?")


def _methods(cls: type) -> dict[str, Any]:
    return {name: method for name, method in inspect.getmembers(cls, inspect.isfunction) if not name.startswith("__")}
