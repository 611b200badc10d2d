"""From a group's rewards and lengths to a weight for each episode: its advantage times the aggregate's factor."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.core import making
from agents.estimators.advantages import mean_and_deviation
from agents.estimators.own_advantage import OwnAdvantage
from gym_bandits import checks
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import Repeated, entry, inline
from gym_bandits.exact.groups import MOST_GROUP_SIZE

ADVANTAGES = ("none", "rloo", "dr_grpo", "grpo", "max_rl", "pass_at_k")
NONE, RLOO, DR_GRPO, GRPO, MAX_RL, PASS_AT_K, OWN = range(7)
AGGREGATES = ("sum", "sequence", "token")
SUM, SEQUENCE, TOKEN = range(3)
# These methods are defined on the sum over a response's tokens. "grpo" and a user's function take TRL's "token".
_SUMMED = ("none", "rloo", "dr_grpo", "max_rl", "pass_at_k")


@inline
def advantage_of(kind: int, reward: Numbers, mean: float, deviation: float, size: int) -> Numbers:
    if kind == RLOO:  # The reward less the mean of the others (Kool et al., 2019).
        return (reward - mean) * size / (size - 1)
    if kind == DR_GRPO:  # Liu et al., 2025.
        return reward - mean
    if kind == GRPO:  # Shao et al., 2024.
        return (reward - mean) / (deviation + 1e-4)
    if kind == MAX_RL:  # For rewards of 0 or 1. The absolute value keeps a negative mean from reversing the update.
        return (reward - mean) / (abs(mean) + 1e-6)
    return reward


@inline
def factor_of(kind: int, length: Numbers, total_length: int, size: int) -> Numbers:
    """The mean over episodes of the sum, or of the mean, over their tokens; or the mean over all the group's tokens."""
    if kind == SUM:
        return 1 / size
    if kind == SEQUENCE:
        return 1 / (size * length)
    return 1 / total_length


class BestOfK(NamedTuple):
    """k × (the best of this episode and k − 1 others, less the best of k others), averaged over all such choices.

    That is unbiased for the gradient of the best reward among k tries, which for rewards of 0 or 1 is pass@k.
    Where k is the group's size, all the others stand for the k others.
    """

    k: int
    is_best: Array  # [2, rank]: the chance that the other episode of this rank tops a draw of k − 1, and of k.
    scratch_ranks: Array

    @classmethod
    def of(cls, k: int, size: int) -> BestOfK:
        others = size - 1
        chances = [
            [math.comb(rank, drawn - 1) / math.comb(others, drawn) if drawn else 0.0 for rank in range(others)]
            for drawn in (min(k - 1, others), min(k, others))
        ]
        return cls(k, np.array(chances), np.zeros(size, np.int64))

    def fill(self, rewards: Array, advantages: Array) -> None:
        ranks = self.scratch_ranks
        for i in range(len(rewards)):
            ranks[i] = 0
            for j in range(len(rewards)):
                ranks[i] += rewards[j] < rewards[i] or (rewards[j] == rewards[i] and j < i)
        for i in range(len(rewards)):
            gain = rewards[i] if self.k == 1 else 0.0
            for j in range(len(rewards)):
                if j != i:
                    rank = ranks[j] - (ranks[j] > ranks[i])
                    gain += self.is_best[0, rank] * max(rewards[i], rewards[j]) - self.is_best[1, rank] * rewards[j]
            advantages[i] = self.k * gain


class Group(NamedTuple):
    """Whoever fills in the rewards and lengths calls `weigh`. Every array is [episode]."""

    rewards: Array
    lengths: Array
    factors: Array
    weights: Array
    advantage: int
    aggregate: int
    best_of_k: BestOfK
    own: OwnAdvantage

    def weigh(self) -> None:
        size = len(self.rewards)
        total_length = self.lengths.sum()
        mean, deviation = mean_and_deviation(self.rewards, range(size))
        if self.advantage == OWN:
            self.own.fill(self.rewards, self.lengths, self.weights)
        elif self.advantage == PASS_AT_K:
            self.best_of_k.fill(self.rewards, self.weights)
        else:
            for i in range(size):
                self.weights[i] = advantage_of(self.advantage, self.rewards[i], mean, deviation, size)
        for i in range(size):
            self.factors[i] = factor_of(self.aggregate, self.lengths[i], total_length, size)
            self.weights[i] *= self.factors[i]


class GroupWeights:
    """The `weigh(rewards, lengths)` that `GRPO` follows, for `exact.group_moments`.

    `advantage` is a name, or a function of `(rewards, lengths)`, itself or as "module:name". `k` is for "pass_at_k".
    `aggregate` defaults to the method's own.
    """

    def __init__(self, advantage: Any = "grpo", aggregate: str | None = None, k: int = 4) -> None:
        advantage = making.user_code(advantage)
        self.advantage = advantage if callable(advantage) else checks.choice("advantage", advantage, ADVANTAGES)
        usual = "sum" if self.advantage in _SUMMED else "token"
        self.aggregate = checks.choice("aggregate", checks.given(aggregate, usual), AGGREGATES)
        self.k = checks.integer("k", k, 1, MOST_GROUP_SIZE)
        self.__name__ = getattr(advantage, "__name__", str(advantage))
        self._groups: dict[int, Group] = {}
        self._weigh = Repeated(_weigh)

    def __call__(self, rewards: Any, lengths: Any) -> Array:
        if (group := self._groups.get(len(rewards))) is None:
            group = self._groups[len(rewards)] = self.make_group(len(rewards))
        group.rewards[:], group.lengths[:] = rewards, lengths
        self._weigh(group)
        return group.weights.copy()

    def make_group(self, size: int) -> Group:
        size = checks.integer("group_size", size, 2, MOST_GROUP_SIZE)
        kind = OWN if callable(self.advantage) else ADVANTAGES.index(self.advantage)
        if kind == PASS_AT_K and self.k > size:
            raise ValueError(f"pass_at_k needs a k of at most the group_size, {size}, not {self.k}")
        return Group(
            rewards=np.zeros(size),
            lengths=np.zeros(size, np.int64),
            factors=np.zeros(size),
            weights=np.zeros(size),
            advantage=kind,
            aggregate=AGGREGATES.index(self.aggregate),
            best_of_k=BestOfK.of(self.k if kind == PASS_AT_K else 1, size),
            own=OwnAdvantage.of(self.advantage if callable(self.advantage) else None, size),
        )


@entry
def _weigh(group: Group) -> None:
    group.weigh()
