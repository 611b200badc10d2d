"""A user's advantage. It stays in Python, so it may use all of NumPy, and the kernel remembers its answers."""

from typing import NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import callbacks
from gym_bandits.compiled.callbacks import call_python
from gym_bandits.compiled.views import copy
from gym_bandits.exact.groups import Weigh, weights_of
from gym_bandits.streams import scramble

_REMEMBERED_CELLS = 2**16
_callbacks: dict[int, tuple[int, object]] = {}  # By the function's id: a number, and the callback that keeps it alive.


class OwnAdvantage(NamedTuple):
    """Groups are sorted first, so with few distinct rewards and lengths nearly every group has been seen before."""

    callback: int
    order: Array  # [episode]
    message: Array  # [3, episode]: the sorted rewards and lengths, and the advantages that come back.
    bits: Array  # The message, read as integers.
    digests: Array  # [slot]: of the group that each slot answers for.
    answers: Array  # [slot, episode]

    @classmethod
    def of(cls, function: Weigh | None, size: int) -> "OwnAdvantage":
        callback, slots = (_callback_for(function), _REMEMBERED_CELLS // size) if function else (0, 0)
        message, memory = np.zeros((3, size)), (np.zeros(slots, np.uint64), np.zeros((slots, size)))
        return cls(callback, np.zeros(size, np.int64), message, message.view(np.uint64), *memory)

    def fill(self, rewards: Array, lengths: Array, advantages: Array) -> None:
        self.sort(rewards, lengths)
        digest = np.uint64(1)
        for place, i in enumerate(self.order):
            self.message[0, place], self.message[1, place] = rewards[i], lengths[i]
            digest = scramble(scramble(digest ^ self.bits[0, place]) ^ self.bits[1, place])
        slot = digest % np.uint64(len(self.digests))
        if self.digests[slot] != digest:
            call_python(self.callback, self.message)
            self.digests[slot] = digest
            copy(self.message[2], self.answers[slot])
        for place, i in enumerate(self.order):
            advantages[i] = self.answers[slot, place]

    def sort(self, rewards: Array, lengths: Array) -> None:
        order = self.order
        for i in range(len(order)):
            place = i
            while place and (rewards[order[place - 1]], lengths[order[place - 1]]) > (rewards[i], lengths[i]):
                order[place], place = order[place - 1], place - 1
            order[place] = i


def _callback_for(function: Weigh) -> int:
    def answer(message: Array) -> None:
        rewards, lengths, advantages = message.reshape(3, 1, -1)
        advantages[:] = weights_of(function, rewards, lengths.astype(int))

    if id(function) not in _callbacks:
        _callbacks[id(function)] = callbacks.register(answer), answer
    return _callbacks[id(function)][0]
