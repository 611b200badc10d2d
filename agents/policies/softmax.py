"""From preferences or scores to actions. The `inline` functions are for compiled code."""

from typing import Any

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline
from gym_bandits.compiled.arithmetic import exp, exp_four
from gym_bandits.streams import Streams


@inline
def softmax(preferences: Array, policy: Array) -> None:
    """π(a) = exp H(a) / Σ exp H, written into `policy`."""
    top = np.float64(preferences[0])
    count = len(policy)
    for action in range(1, count):
        top = max(top, preferences[action])
    whole = count - count % 4
    for a in range(0, whole, 4):
        shifted = preferences[a] - top, preferences[a + 1] - top, preferences[a + 2] - top, preferences[a + 3] - top
        policy[a], policy[a + 1], policy[a + 2], policy[a + 3] = exp_four(shifted)
    for action in range(whole, count):
        policy[action] = exp(preferences[action] - top)
    total = 0.0
    for action in range(count):
        total += policy[action]
    for action in range(len(policy)):
        policy[action] *= 1 / total


@inline
def choose(policy: Array, uniform: float) -> int:
    """The action in whose share of [0, 1) `uniform` falls."""
    chosen = 0
    for action in range(len(policy) - 1):
        uniform -= policy[action]
        chosen += uniform >= 0
    return chosen


@inline
def first_best(scores: Array) -> int:
    best = 0
    top = scores[0]
    for action in range(1, len(scores)):
        best = action if scores[action] > top else best
        top = max(top, scores[action])
    return best


@inline
def choose_best(scores: Array, random: Streams, run: int) -> int:
    """The action with the highest score. Ties break at random."""
    best = first_best(scores)
    ties = 0
    top = scores[best]
    for action in range(len(scores)):
        ties += scores[action] == top
    if ties <= 1:
        return best
    for _ in range(random.below(run, ties)):
        best += 1
        while scores[best] != top:
            best += 1
    return best


@inline
def choose_mostly_best(scores: Array, epsilon: float, random: Streams, run: int) -> int:
    """ε-greedy: any action with probability `epsilon`, and otherwise the best."""
    return random.below(run, len(scores)) if random.uniform(run) < epsilon else choose_best(scores, random, run)


@inline
def score(chosen: Numbers, probability: Numbers) -> Numbers:
    """∂ log π(A) / ∂H(a) = 1[a = A] − π(a)."""
    return chosen - probability


def best_probabilities(scores: Array) -> Array:
    """How often `choose_best` picks each action on the last axis."""
    best = scores == scores.max(-1, keepdims=True)
    return np.asarray(best / best.sum(-1, keepdims=True))


def likeliest_only(policies: Array) -> Array:
    """The policies that always take the first of the likeliest actions, which are on the last axis."""
    return np.asarray(np.arange(policies.shape[-1]) == policies.argmax(-1)[..., None], float)


def mostly_best_probabilities(scores: Array, epsilon: float) -> Array:
    return np.asarray((1 - epsilon) * best_probabilities(scores) + epsilon / scores.shape[-1])


def table_of(policy: Any, observations: int, actions: int) -> Array:
    """[observation, action], from a policy given so or as [action]."""
    table = checks.distribution("policy", policy)
    if table.shape not in ((actions,), (observations, actions)):
        raise ValueError(f"policy must have shape [observation, action] = {observations, actions}, not {table.shape}")
    return np.broadcast_to(table, (observations, actions))


def initial_preferences(initial_policy: Any, observations: int, actions: int) -> Array:
    """[observation, action] preferences for a policy given as [action] or [observation, action]; None is uniform."""
    if initial_policy is None:
        return np.zeros((observations, actions))
    policy = checks.distribution("initial_policy", initial_policy)
    if policy.shape not in ((actions,), (observations, actions)) or not policy.all():
        raise ValueError(f"initial_policy needs a probability above 0 for each of {actions} actions")
    return np.broadcast_to(np.log(policy), (observations, actions)).copy()
