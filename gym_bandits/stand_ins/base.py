"""What a stand-in says of itself."""

import sys
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from gym_bandits.envs.base import KernelEnv


class StandIn(KernelEnv):
    """Its constructor takes no arguments. Its kernel's `state` has a row for each run, laid out as Gymnasium's is."""

    REPLACES: ClassVar[str]  # Gymnasium's class, with its module.
    SETTINGS: ClassVar[Mapping[str, Any]]  # That env's attributes, with the only values that the kernel computes.
    HELPERS: ClassVar[tuple[str, ...]] = ()  # The methods and the module's functions that its steps call.

    def describes(self, theirs: Any) -> bool:
        """Whether one of Gymnasium's envs is still as it came."""
        has_settings = all(np.array_equal(getattr(theirs, name, ()), value) for name, value in self.SETTINGS.items())
        has_spaces = (theirs.observation_space, theirs.action_space) == (self.observation_space, self.action_space)
        module = vars(sys.modules[type(theirs).__module__])
        helpers = [getattr(theirs, name, module.get(name)) for name in self.HELPERS]
        has_helpers = all(getattr(helper, "__globals__", None) is module for helper in helpers)
        return has_settings and has_spaces and has_helpers
