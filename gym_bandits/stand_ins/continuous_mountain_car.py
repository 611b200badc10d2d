"""Gymnasium's MountainCarContinuous as a kernel: the push is any number, and costs its square."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gym_bandits.checks import Array
from gym_bandits.stand_ins.base import StandIn
from gym_bandits.stand_ins.mountain_car import VALLEY, drive, positions_and_speeds, start
from gym_bandits.streams import Streams

POWER = 0.0015
GOAL = 0.45


class ContinuousMountainCarKernel(NamedTuple):
    state: Array  # [run, 2]: the position and the speed, in float32 as Gymnasium keeps them.
    random: Streams

    def reset(self, run: int) -> Array:
        return start(self.state[run], self.random.uniform(run))

    def step(self, run: int, action: Array) -> tuple[Array, float, bool, float]:
        has_arrived = drive(self.state[run], action[0] * np.float32(POWER), GOAL)
        reward = (100.0 if has_arrived else 0.0) - 0.1 * np.float64(action[0]) ** 2
        return self.state[run], float(reward), has_arrived, 0.0


class ContinuousMountainCarEnv(StandIn):
    REPLACES = "gymnasium.envs.classic_control.continuous_mountain_car.Continuous_MountainCarEnv"
    SETTINGS = frozendict(VALLEY, goal_position=GOAL, power=POWER, min_action=-1.0, max_action=1.0)

    def __init__(self) -> None:
        super().__init__(positions_and_speeds(), gym.spaces.Box(-1, 1, (1,)))

    def make_kernel(self, random: Streams) -> ContinuousMountainCarKernel:
        return ContinuousMountainCarKernel(np.zeros((random.runs, 2), np.float32), random)
