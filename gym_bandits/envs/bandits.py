"""The registered bandits. The action is an arm, and each pull is a whole episode."""

from typing import Any

from gym_bandits.envs.bandit import BanditEnv
from gym_bandits.envs.factory import environment


@environment
def k_armed(
    k: int | None = None,
    mean: float = 0.0,
    spread: float = 1.0,
    noise: float = 1.0,
    means: Any = None,
    problem: int = 0,
) -> BanditEnv:
    """The Gaussian testbed of §2.3: k = 10 means from N(mean, spread²), and rewards from N(arm's mean, noise²)."""
    return BanditEnv(k, means, problem, 1, mean, spread, noise)


@environment
def bernoulli(k: int | None = None, means: Any = None, problem: int = 0) -> BanditEnv:
    """Rewards of 0 or 1, with k = 10 chances drawn uniformly."""
    return BanditEnv(k, means, problem, bernoulli=True)


@environment
def drifting(k: int = 10, drift: float = 0.01, noise: float = 1.0) -> BanditEnv:
    """Exercise 2.5: the means start at 0, and each moves by N(0, drift²) after every pull."""
    return BanditEnv(k, None, spread=0.0, noise=noise, drift=drift)


@environment
def contextual(
    contexts: int | None = None,
    k: int | None = None,
    mean: float = 0.0,
    spread: float = 1.0,
    noise: float = 1.0,
    means: Any = None,
    problem: int = 0,
) -> BanditEnv:
    """§2.9: one of 4 Gaussian bandits is up at random, and the observation says which."""
    return BanditEnv(k, means, problem, contexts, mean, spread, noise)
