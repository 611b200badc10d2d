"""True returns, gradients and estimator variances of a `FiniteMDP`, by dynamic programming.

A policy is `[observation, action]`. Axes in front of those are a batch, and come back in front of the result.
"""

from gym_bandits.exact.answers import (
    best_value,
    entropy,
    gradient,
    observation_values,
    optimal_value,
    state_values,
    value,
)
from gym_bandits.exact.groups import group_moments
from gym_bandits.exact.moments import Moments, estimator_moments
from gym_bandits.inspection import model

__all__ = [
    "Moments",
    "best_value",
    "entropy",
    "estimator_moments",
    "gradient",
    "group_moments",
    "model",
    "observation_values",
    "optimal_value",
    "state_values",
    "value",
]
