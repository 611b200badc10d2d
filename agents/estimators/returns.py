"""Returns and targets."""

from typing import Any

import numpy as np

from agents.parts.trajectory import Trajectory
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline


@inline
def discounted_sums(steps: Trajectory, terms: Array, discount: float, sums: Array) -> None:
    """sumₜ = termₜ + discount × sumₜ₊₁, within each episode. For rewards that is equation 3.9: Gₜ = Rₜ₊₁ + γ Gₜ₊₁."""
    for copy in range(steps.copies):
        following = 0.0
        for place in range(len(terms) - 1 - copy, -1, -steps.copies):
            t: Any = np.uint64(place)  # An unsigned index is not checked for its sign.
            following = terms[t] + discount * (0.0 if steps.has_ended(t) else following)
            sums[t] = following


@inline
def td_target(reward: Numbers, gamma: float, next_value: Numbers, terminated: Numbers) -> Numbers:
    """R + γ v(S'). A time limit does not end what a state is worth; only termination does."""
    return reward + gamma * next_value * (1 - terminated)
