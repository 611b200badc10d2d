"""A start's episodes, sorted into classes by return and length, with the moments of ∇ log π in each class."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from gym_bandits.checks import Array
from gym_bandits.mdp import FiniteMDP

_ENDED = -1


class Layer(NamedTuple):
    """One step of every episode. Episodes that have the same state and return so far are one node."""

    parents: Array  # [edge]: a node of the layer before, among those that went on.
    outcomes: Array  # [edge]: an outcome of the model.
    children: Array  # [edge]
    ended: Array  # [node]
    returns: Array  # [node]


class Classes(NamedTuple):
    """In the order in which the layers end them. ψ is an episode's Σₜ ∇ log π(Aₜ|Sₜ)."""

    chance: Array  # [class]
    score: Array  # [class, observation, action]: the mean of ψ within the class.
    square: Array  # And that of ψ².
    observations: Array  # Those that these episodes can meet. At any other, ψ is 0.


def layers_from(mdp: FiniteMDP, start: int) -> Iterator[Layer]:
    states = np.array([start])
    returns = np.zeros(1)
    grain = 1e-12 * (np.abs(mdp.reward).max() or 1)  # Sums that differ only by rounding are one return.
    for time in count(1):
        first = mdp.offsets[states * mdp.action_count]
        last = mdp.offsets[(states + 1) * mdp.action_count]
        parents = np.repeat(np.arange(len(states)), last - first)
        outcomes = np.arange(len(parents)) + (last - np.cumsum(last - first))[parents]
        reached = np.where(mdp.terminated[outcomes] | (time == mdp.limit), _ENDED, mdp.next_state[outcomes])
        earned = returns[parents] + mdp.reward[outcomes]
        nodes = reached + 1j * np.round(earned / grain)
        _, examples, children = np.unique(nodes, return_index=True, return_inverse=True)
        ended = reached[examples] == _ENDED
        yield Layer(parents, outcomes, children, ended, earned[examples])
        if ended.all():
            return
        states = reached[examples][~ended]
        returns = earned[examples][~ended]


def observations_in(mdp: FiniteMDP, layers: list[Layer]) -> Array:
    return np.unique(mdp.observations[mdp.state[np.concatenate([layer.outcomes for layer in layers])]])


def classes_of(mdp: FiniteMDP, layers: list[Layer], policy: Array) -> Classes:
    """Carries each node's Pr, Pr × ψ and Pr × ψ² forward."""
    observations = observations_in(mdp, layers)
    actions = np.arange(mdp.action_count)
    shape = len(observations), mdp.action_count
    chance = np.ones(1)
    score = np.zeros((1, *shape))
    square = np.zeros((1, *shape))
    found = []
    for parents, outcomes, children, ended, _ in layers:
        seen = mdp.observations[mdp.state[outcomes]]
        action = mdp.action[outcomes]
        weight = policy[seen, action] * mdp.probability[outcomes]
        row = np.searchsorted(observations, seen)
        added = (action[:, None] == actions) - policy[seen]
        new_score = weight[:, None] * chance[parents, None] * added
        new_square = (new_score + 2 * weight[:, None] * score[parents, row]) * added
        moves = csr_array((weight, (children, parents)), (len(ended), len(chance)))
        score, square = ((moves @ old.reshape(len(old), -1)).reshape(-1, *shape) for old in (score, square))
        np.add.at(score, (children, row), new_score)
        np.add.at(square, (children, row), new_square)
        chance = moves @ chance
        found.append((chance[ended], score[ended], square[ended]))
        chance = chance[~ended]
        score = score[~ended]
        square = square[~ended]
    chance, score, square = map(np.concatenate, zip(*found, strict=True))
    divisor = np.where(chance > 0, chance, 1)[:, None, None]
    return Classes(chance, score / divisor, square / divisor, observations)
