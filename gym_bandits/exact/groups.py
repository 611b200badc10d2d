"""The exact mean and variance of Σᵢ wᵢ ∇ log π(episode i), over a group of episodes that share their start.

The weights depend only on how many episodes of each return and length the group holds. So sum over those counts.
"""

import math
from collections.abc import Callable, Iterator
from itertools import chain, combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import gammaln

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.exact import episodes
from gym_bandits.exact.answers import gradient, softmax, table
from gym_bandits.exact.moments import Moments
from gym_bandits.introspection import signature_of
from gym_bandits.mdp import FiniteMDP

Weigh = Callable[[Array, Array], Any]  # (rewards, lengths) -> weights
Kind = tuple[float, int]  # The return and the length of a class of episodes.

MOST_GROUP_SIZE = 4096
_MOST_BRANCHES = 10**6
_LONGEST = 2000


class StartMoments(NamedTuple):
    """Given that a group starts here. The arrays are [observation, action], for these `observations`."""

    start: int
    observations: Array
    mean: Array
    square: Array
    gradient: Array
    value: float


def group_moments(mdp: FiniteMDP, preferences: Any, weigh: Weigh, group_size: int) -> Moments:
    """`weigh(rewards, lengths)` gives a weight for each episode of a group. An episode's reward is its whole return."""
    policies = softmax(table(mdp, "preferences", preferences))
    groups = Groups(mdp, weigh, group_size)
    (mean, square) = np.zeros((2, *policies.shape))
    for index in np.ndindex(policies.shape[:-2]):
        mean[index], square[index] = groups.pooled(list(groups.by_start(policies[index])))
    return Moments(mean, np.maximum(square - mean**2, 0), mean - gradient(mdp, preferences))


class Groups:
    """Every group that can be drawn, with its weights. Nothing here depends on the policy."""

    def __init__(self, mdp: FiniteMDP, weigh: Weigh, group_size: int) -> None:
        self.mdp = mdp
        self.size = checks.integer("group_size", group_size, 1, MOST_GROUP_SIZE)
        if mdp.reward_std[mdp.reachable[mdp.state]].any():
            raise ValueError("exact group moments need rewards without noise; check_bias samples any others")
        self._branches = 0
        self._layers = {start: self._walk(start) for start in np.flatnonzero(mdp.start).tolist()}
        self._kinds = {start: _kinds_in(layers) for start, layers in self._layers.items()}
        widest: list[set[Kind]] = []  # A start whose classes are among another's uses that one's groups.
        for kinds in sorted(map(set, self._kinds.values()), key=len, reverse=True):
            widest += [] if any(kinds <= other for other in widest) else [kinds]
            self._require_few(*map(len, widest))
        require_symmetric(weigh, self.size)
        self._counts = [_Counts.of(sorted(kinds), weigh, self.size) for kinds in widest]

    def by_start(self, policy: Array) -> Iterator[StartMoments]:
        for start, kinds in self._kinds.items():
            counts = next(counts for counts in self._counts if set(kinds) <= counts.places.keys())
            chance, score, square, observations = episodes.classes_of(self.mdp, self._layers[start], policy)
            total, own_square, products = counts.expected(kinds, chance)
            # Given the counts, episodes are independent: the mean square is Σ variances + (Σ means)².
            variances = np.tensordot(own_square, square - score**2, 1)
            mean_square = variances + (np.tensordot(products, score, 1) * score).sum(0)
            earned = chance * np.array(kinds)[:, 0]
            mean = np.tensordot(total, score, 1)
            true = np.tensordot(earned, score, 1)
            yield StartMoments(start, observations, mean, mean_square, true, float(earned.sum()))

    def pooled(self, starts: list[StartMoments]) -> Array:
        """The mean and the mean square, over the starts."""
        moments = np.zeros((2, self.mdp.observation_count, self.mdp.action_count))
        for one in starts:
            moments[:, one.observations] += self.mdp.start[one.start] * np.array([one.mean, one.square])
        return moments

    def _walk(self, start: int) -> list[episodes.Layer]:
        layers = []
        classes = 0
        for layer in episodes.layers_from(self.mdp, start):
            layers.append(layer)
            classes = classes + int(layer.ended.sum())
            self._branches = self._branches + len(layer.parents)
            self._require_few(classes)
            if self._branches > _MOST_BRANCHES or len(layers) > _LONGEST:
                raise ValueError(
                    f"exact group moments follow {_MOST_BRANCHES:,} branches and {_LONGEST:,} steps at most"
                )
        nodes = sum(len(layer.ended) for layer in layers)
        met = len(episodes.observations_in(self.mdp, layers))
        name = "the work of exact group moments, a start's nodes × observations × actions,"
        checks.fits(name, nodes, met, self.mdp.action_count, most=10**8)
        return layers

    def _require_few(self, *classes: int) -> None:
        cells = sum(math.comb(self.size + count - 1, self.size) * (self.size + count) for count in classes)
        if cells > checks.MOST_CELLS:
            raise ValueError(
                f"too many groups for exact moments: episodes have {max(classes)} or more pairs of return and length, "
                f"and a group has {self.size}. Groups × (size + pairs) may be {checks.MOST_CELLS:,}; check_bias samples"
            )


class _Counts(NamedTuple):
    places: dict[Kind, int]
    counts: Array  # [group, class]
    totals: Array  # [group, class]: the sum of the weights of that class's episodes.
    log_orders: Array  # [group]: of the number of orders in which it can be drawn.

    @classmethod
    def of(cls, kinds: list[Kind], weigh: Weigh, size: int) -> _Counts:
        groups = chain.from_iterable(combinations_with_replacement(range(len(kinds)), size))
        members = np.fromiter(groups, int).reshape(-1, size)
        returns, lengths = map(np.array, zip(*kinds, strict=True))
        weights = weights_of(weigh, returns[members], lengths[members])
        cells = (members + len(kinds) * np.arange(len(members))[:, None]).ravel()
        shape = (len(members), len(kinds))
        counts, totals = (np.bincount(cells, each, math.prod(shape)).reshape(shape) for each in (None, weights.ravel()))
        log_orders = gammaln(size + 1) - gammaln(counts + 1).sum(1)
        return cls({kind: place for place, kind in enumerate(kinds)}, counts, totals, log_orders)

    def expected(self, kinds: list[Kind], chances: Array) -> tuple[Array, Array, Array]:
        """For these classes: the mean of Σ w and of Σ w² within each, and of the product of two classes' Σ w."""
        own = [self.places[kind] for kind in kinds]
        logs = np.full(len(self.places), -1e4)
        logs[own] = np.log(chances, out=logs[own], where=chances > 0)
        totals = self.totals[:, own]
        weighted = np.exp(self.log_orders + self.counts @ logs)[:, None] * totals
        return weighted.sum(0), (weighted * totals / np.maximum(self.counts[:, own], 1)).sum(0), weighted.T @ totals


def weights_for(weigh: Weigh, rewards: Array, lengths: Array) -> Array:
    """Those of one group, from a function that someone else wrote."""
    weights = np.asarray(weigh(rewards, lengths))
    if weights.shape != rewards.shape:
        raise ValueError(f"{_name_of(weigh)} must return a number for each of {len(rewards)} episodes, not {weights}")
    return weights


def not_finite(weigh: Weigh, weights: Array, rewards: Array, lengths: Array) -> ValueError:
    return ValueError(f"{_name_of(weigh)} gave {weights} for rewards {rewards} and lengths {lengths}")


def weights_of(weigh: Weigh, rewards: Array, lengths: Array, must_be_finite: bool = True) -> Array:
    """[group, episode]"""
    weights = np.empty(rewards.shape)
    with np.errstate(all="ignore"):
        for place, group in enumerate(zip(rewards.copy(), lengths.copy(), strict=True)):
            weights[place] = weights_for(weigh, *group)
    if must_be_finite and (wrong := ~np.isfinite(weights).all(1)).any():
        first = wrong.argmax()
        raise not_finite(weigh, weights[first], rewards[first], lengths[first])
    return weights


def require_symmetric(weigh: Weigh, size: int) -> None:
    """Exact moments weigh a group in one order, and runs share one function. So weights must follow from episodes."""
    try:
        signature_of(weigh).bind("rewards", "lengths")
    except TypeError, ValueError:
        raise ValueError(f"an advantage or weigh must be a function of (rewards, lengths), not {weigh!r}") from None
    rng = np.random.default_rng(0)
    rewards = 1.0 * rng.integers(2, size=(16, size))
    lengths = rng.integers(1, 5, (16, size))
    rewards[:, 0], rewards[:, -1] = 0, 1
    shuffled = np.arange(16)[:, None], rng.random(rewards.shape).argsort()
    # These rewards are invented, so the function need not have a finite answer for them.
    weights, again = (weights_of(weigh, rewards[order], lengths[order], False) for order in ((), shuffled))
    if not np.allclose(again, weights[shuffled], 1e-5, 1e-6, equal_nan=True):
        raise ValueError(
            f"{_name_of(weigh)} must give an episode the same number wherever it stands in its group. "
            "So it must treat ties alike, with no random draws and no memory of earlier groups"
        )


def _kinds_in(layers: list[episodes.Layer]) -> list[Kind]:
    return [(value, time) for time, layer in enumerate(layers, 1) for value in layer.returns[layer.ended].tolist()]


def _name_of(weigh: Weigh) -> str:
    return f"the advantage or weigh function {getattr(weigh, '__name__', '')}".strip()
