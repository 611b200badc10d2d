"""A user's advantage. It stays in Python, so it may use all of NumPy."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled.callbacks import Callback
from gym_bandits.compiled.views import copy
from gym_bandits.exact.groups import Weigh, not_finite, weights_for


class OwnAdvantage(NamedTuple):
    answer: Callback
    message: Array  # [3, episode]: the rewards and lengths, and the advantages that come back.

    @classmethod
    def of(cls, function: Weigh | None, size: int) -> OwnAdvantage:
        message = np.zeros((3, size))
        return cls(Callback.of(partial(_answer, function, message)), message)

    def fill(self, rewards: Array, lengths: Array, advantages: Array) -> None:
        copy(rewards, self.message[0])
        copy(lengths, self.message[1])
        self.answer.call()
        copy(self.message[2], advantages)


@np.errstate(all="ignore")
def _answer(function: Any, message: Array) -> None:
    rewards, lengths, advantages = message
    advantages[:] = weights_for(function, rewards.copy(), lengths.astype(int))
    if not math.isfinite(sum(advantages.tolist())):
        raise not_finite(function, advantages, rewards, lengths.astype(int))
