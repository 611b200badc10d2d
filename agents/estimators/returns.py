"""Returns, for episodes that lie end to end. `times` is each step's t, which is 0 where an episode starts."""

import numpy as np

from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline


@inline
def returns_to_go(rewards: Array, times: Array, gamma: float, returns: Array) -> None:
    """Equation 3.9: Gₜ = Rₜ₊₁ + γ Gₜ₊₁."""
    following = 0.0
    for later in range(len(rewards)):
        step = np.uint64(len(rewards) - 1 - later)
        returns[step] = rewards[step] + gamma * following
        following = returns[step] if times[step] else 0.0


@inline
def total_returns(returns: Array, times: Array, totals: Array) -> None:
    """G₀ of each step's episode."""
    for step in range(len(returns)):
        totals[step] = returns[step - int(times[step])]


@inline
def td_target(reward: Numbers, gamma: float, next_value: Numbers, terminated: Numbers) -> Numbers:
    """R + γ v(S'). A time limit does not end what a state is worth; only termination does."""
    return reward + gamma * next_value * (1 - terminated)
