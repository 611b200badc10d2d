"""Finding a method that was meant as a hook, but that nothing would ever call."""

import difflib
import functools
import inspect
from typing import Any

from agents.core import hooks, kernel_state, making
from gym_bandits.introspection import names_in

_HOOKS = {"act", "update", "prepare", "learn"}  # The last two are a baseline's.
_HOOKS |= {name for name, hook in vars(hooks).items() if hasattr(hook, "default")}


def refuse_in(kernel: Any, agent: type) -> None:
    _refuse(tuple(dict.fromkeys(type(part) for part in kernel_state.parts(kernel) if isinstance(part, tuple))), agent)


@functools.lru_cache(maxsize=100)
def _refuse(kernels: tuple[type, ...], agent: type) -> None:
    """A method that any of this code calls is a helper, whatever its name."""
    used = {
        name for cls in (*kernels, agent) for method in _methods(cls).values() for name in names_in(method.__code__)
    }
    for cls in kernels:
        ours = {name for base in cls.__mro__ if making.is_ours(base) for name in vars(base)}
        own = {name for name in _methods(cls) if not name.startswith("_")}
        known = {*_HOOKS, *(ours & own)}
        expected = {name for name in known if name in ours or name not in own}
        for name in sorted(own - used - known):
            if nearest := difflib.get_close_matches(name, expected, 1, 0.8):
                raise ValueError(f"nothing calls {cls.__name__}.{name}; did you mean {nearest[0]}?")


def _methods(cls: type) -> dict[str, Any]:
    return {name: method for name, method in inspect.getmembers(cls, inspect.isfunction) if not name.startswith("__")}
