"""Advantages from a critic's values, for steps that run on across the ends of episodes."""

import math

from gym_bandits.checks import Array
from gym_bandits.compiled import inline


@inline
def generalised_advantages(
    rewards: Array, ended: Array, values: Array, last_value: float, gamma: float, gae_lambda: float, advantages: Array
) -> None:
    """Schulman et al., 2016: Aₜ = δₜ + γ λ Aₜ₊₁, with δₜ = Rₜ₊₁ + γ v(Sₜ₊₁) − v(Sₜ)."""
    next_value, next_advantage = last_value, 0.0
    for t in range(len(advantages) - 1, -1, -1):
        discount = 0.0 if ended[t] else gamma
        advantages[t] = rewards[t] + discount * next_value - values[t] + discount * gae_lambda * next_advantage
        next_value, next_advantage = values[t], advantages[t]


@inline
def mean_and_deviation(values: Array, chosen: Array | range) -> tuple[float, float]:
    """Of the chosen values, of which there are two or more. The variance is over n − 1."""
    mean = squares = 0.0
    for t in chosen:
        mean += values[t]
    mean /= len(chosen)
    for t in chosen:
        squares += (values[t] - mean) ** 2
    return mean, math.sqrt(squares / (len(chosen) - 1))
