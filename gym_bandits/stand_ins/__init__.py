"""Kernels that are stepped in place of Gymnasium's envs. A new one is a file here, and its name in `STAND_INS`."""

from collections.abc import Callable

from gym_bandits.stand_ins.acrobot import AcrobotEnv
from gym_bandits.stand_ins.base import StandIn
from gym_bandits.stand_ins.cartpole import CartPoleEnv
from gym_bandits.stand_ins.continuous_mountain_car import ContinuousMountainCarEnv
from gym_bandits.stand_ins.mountain_car import MountainCarEnv
from gym_bandits.stand_ins.pendulum import PendulumEnv

STAND_INS: dict[str, Callable[[], StandIn]] = {
    cls.REPLACES: cls for cls in (AcrobotEnv, CartPoleEnv, ContinuousMountainCarEnv, MountainCarEnv, PendulumEnv)
}
