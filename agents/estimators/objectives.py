"""Terms of an objective, with their derivatives with respect to log π(Aₜ|Sₜ)."""

import math

from gym_bandits.compiled import inline


@inline
def clipped_objective(ratio: float, advantage: float, low: float, high: float) -> tuple[float, float]:
    """Schulman et al., 2017, equation 7: min(r A, clip(r, 1 − low, 1 + high) A), and its derivative."""
    plain = ratio * advantage
    clipped = min(max(ratio, 1 - low), 1 + high) * advantage
    if ratio == 1 - low or ratio == 1 + high:  # As when ε has fallen to 0. torch takes the mean of the two slopes.
        return plain, plain / 2
    return (plain, plain) if plain <= clipped else (clipped, 0.0)


@inline
def kl_slope(log_ratio: float) -> float:
    """The derivative of k3 = exp(−d) − 1 + d, with d = log π − log π_ref (Shao et al., 2024, equation 4)."""
    return 1 - math.exp(-log_ratio)


@inline
def corrected_kl_slope(log_ratio: float, ratio: float) -> float:
    """The derivative of r × k3, with r = π / π_old. By the product rule it is r (k3 + 1 − exp(−d)), which is r d."""
    return ratio * log_ratio
