"""Terms of an objective. A slope is the derivative with respect to log π(Aₜ|Sₜ), and so multiplies ∇ log π(Aₜ|Sₜ).

The plain objective, weight × log π, needs no code: its slope is the weight.
"""

import math
from typing import NamedTuple

from agents.parts.trajectory import Trajectory
from agents.policies.policy import FirstPolicy
from gym_bandits.compiled import inline


class Clipped(NamedTuple):
    """Schulman et al., 2017, equation 7: min(r A, clip(r, 1 − below, 1 + above) A), with r = π / π_old."""

    below: float
    above: float

    def value(self, advantage: float, ratio: float) -> float:
        clipped = min(max(ratio, 1 - self.below), 1 + self.above)
        return min(ratio * advantage, clipped * advantage)

    def slope(self, advantage: float, ratio: float) -> float:
        if ratio == 1 - self.below or ratio == 1 + self.above:
            return ratio * advantage / 2  # On a corner, as when ε has fallen to 0, torch takes the mean of both sides.
        if self.value(advantage, ratio) < ratio * advantage:
            return 0.0
        return ratio * advantage


class KLPenalty(NamedTuple):
    """β KL(π ‖ π_ref), estimated at each step from d = log π − log π_ref."""

    reference: FirstPolicy
    in_reward: float  # β is this or `in_loss`, by where the penalty goes. The other is 0.
    in_loss: float
    is_corrected: bool

    def taken_from_reward(self, steps: Trajectory, t: int) -> float:
        """β d."""
        if self.in_reward == 0:
            return 0.0
        return float(self.in_reward * (steps.log_probability[t] - self.reference.log_probability(steps, t)))

    def slope(self, steps: Trajectory, t: int, log_probability: float, ratio: float) -> float:
        """Of β k3, with k3 = exp(−d) − 1 + d (Shao et al., 2024, equation 4).

        The corrected loss is β r k3. By the product rule its slope is β r (k3 + 1 − exp(−d)), which is β r d.
        """
        if self.in_loss == 0:
            return 0.0
        d = log_probability - self.reference.log_probability(steps, t)
        return self.in_loss * (ratio * d if self.is_corrected else 1 - math.exp(-d))


@inline
def clipped_squared_error(change: float, advantage: float, clip: float) -> tuple[float, float]:
    """(v − target)², and its derivative by v.

    v is the rollout's value plus its `change` since, clipped. The target is the rollout's value plus the advantage.
    """
    error = min(max(change, -clip), clip) - advantage
    slope = 2 * error if abs(change) <= clip else 0.0
    return error**2, slope
