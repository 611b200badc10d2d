"""Kernels that are stepped in place of Gymnasium's envs. A new one is a file here, and its name in `STAND_INS`."""

from collections.abc import Callable

from gym_bandits.stand_ins.base import StandIn
from gym_bandits.stand_ins.cartpole import CartPoleEnv
from gym_bandits.stand_ins.pendulum import PendulumEnv

__all__ = ["STAND_INS", "CartPoleEnv", "PendulumEnv", "StandIn"]

STAND_INS: dict[str, Callable[[], StandIn]] = {cls.REPLACES: cls for cls in (CartPoleEnv, PendulumEnv)}
