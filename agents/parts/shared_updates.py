"""Where an update depends only on the parameters, runs that face one problem all follow one path."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled.views import copy

_CELLS = 2**22


class SharedUpdates(NamedTuple):
    """The first run to make an update keeps it, and the others copy it if they come with the very same parameters."""

    before: Array  # [slot, parameter]
    after: Array
    is_kept: Array  # [slot]

    @classmethod
    def blank(cls, size: int, is_used: bool) -> SharedUpdates:
        slots = _CELLS // size if is_used else 0
        return cls(np.zeros((slots, size)), np.zeros((slots, size)), np.zeros(slots, bool))

    def recall(self, update: int, parameters: Array) -> bool:
        """Move the parameters if this update is known. If not, make it and then call `keep`."""
        if not len(self.is_kept):
            return False
        slot = update % len(self.is_kept)
        is_known = self.is_kept[slot]
        for index in range(len(parameters)):
            is_known &= self.before[slot, index] == parameters[index]
        if is_known:
            copy(self.after[slot], parameters)
        else:
            self.is_kept[slot] = False
            copy(parameters, self.before[slot])
        return bool(is_known)

    def keep(self, update: int, parameters: Array) -> None:
        if len(self.is_kept):
            slot = update % len(self.is_kept)
            copy(parameters, self.after[slot])
            self.is_kept[slot] = True
