"""Bandits and small MDPs as Gymnasium environments. Importing this package only registers their ids."""

from collections.abc import Callable
from typing import Any

import gymnasium

lazy from gym_bandits.envs.factory import environment
lazy from gym_bandits.mdp import FiniteMDP

__all__ = ["FiniteMDP", "register"]


def register(
    id: str, build: Callable[..., Any] | str, limit: int | None = None, reward_threshold: float | None = None
) -> None:
    """Give `gym.make` and `gym.make_vec` an id for a function that returns a `FiniteMDP` or a `KernelEnv`."""
    if callable(build):
        build = environment(build)
    gymnasium.register(id, build, reward_threshold, max_episode_steps=limit, vector_entry_point=build)


register("KArmed-v0", "gym_bandits.envs.bandits:k_armed")
register("KArmedBernoulli-v0", "gym_bandits.envs.bandits:bernoulli")
register("KArmedDrifting-v0", "gym_bandits.envs.bandits:drifting")
register("KArmedContextual-v0", "gym_bandits.envs.bandits:contextual")
register("ShortCorridor-v0", "gym_bandits.envs.models:short_corridor", 1000, reward_threshold=-11.9)
register("GridWorld-v0", "gym_bandits.envs.models:grid_world", 1000, reward_threshold=-2.2)
register("WindyGridworld-v0", "gym_bandits.envs.models:windy_gridworld", 1000, reward_threshold=-18.0)
register("Chain-v0", "gym_bandits.envs.models:chain", 100, reward_threshold=0.95)
register("DiscountTrap-v0", "gym_bandits.envs.models:discount_trap", 10, reward_threshold=3.9)
register("RandomMDP-v0", "gym_bandits.envs.models:random_mdp", 200)
register("TokenTree-v0", "gym_bandits.envs.models:token_tree")
register("Tabular-v0", "gym_bandits.envs.models:tabular")
