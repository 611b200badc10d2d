"""The environments. Make them with `gym.make`; the classes here are for building your own."""

from gym_bandits.envs.bandit import BanditEnv
from gym_bandits.envs.base import KernelEnv
from gym_bandits.envs.tabular import TabularEnv
from gym_bandits.envs.token_tree import TokenTreeEnv

__all__ = ["BanditEnv", "KernelEnv", "TabularEnv", "TokenTreeEnv"]
