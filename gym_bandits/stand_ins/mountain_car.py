"""Gymnasium's MountainCar as a kernel: a weak car must rock to and fro to climb out of a valley (Moore, 1990)."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.stand_ins.base import StandIn
from gym_bandits.streams import Streams

LEFT_WALL = -1.2
RIGHT_WALL = 0.6
MOST_SPEED = 0.07
GRAVITY = 0.0025
FORCE = 0.001
GOAL = 0.5
VALLEY = frozendict(min_position=LEFT_WALL, max_position=RIGHT_WALL, max_speed=MOST_SPEED, goal_velocity=0)


@inline
def start(state: Array, uniform: float) -> Array:
    """At rest, near the bottom."""
    state[0] = -0.6 + 0.2 * uniform
    state[1] = 0
    return state


@inline
def drive(state: Array, push: Any, goal: float) -> bool:
    """Move the car, in the precision of its state. True if it has reached the goal."""
    number = state.dtype.type
    speed = state[1] + (push - number(GRAVITY * math.cos(np.float64(number(3) * state[0]))))
    speed = min(max(speed, number(-MOST_SPEED)), number(MOST_SPEED))
    position = min(max(state[0] + speed, number(LEFT_WALL)), number(RIGHT_WALL))
    has_crashed = position == number(LEFT_WALL) and speed < 0
    state[0] = position
    state[1] = 0 if has_crashed else speed
    return bool(position >= number(goal) and speed >= 0)


def positions_and_speeds() -> gym.spaces.Box:
    low = np.array([LEFT_WALL, -MOST_SPEED], np.float32)
    high = np.array([RIGHT_WALL, MOST_SPEED], np.float32)
    return gym.spaces.Box(low, high)


class MountainCarKernel(NamedTuple):
    state: Array  # [run, 2]: the position and the speed.
    random: Streams

    def reset(self, run: int) -> Array:
        return start(self.state[run], self.random.uniform(run))

    def step(self, run: int, action: int) -> tuple[Array, float, bool, float]:
        has_arrived = drive(self.state[run], (int(action) - 1) * FORCE, GOAL)
        return self.state[run], -1.0, has_arrived, 0.0


class MountainCarEnv(StandIn):
    REPLACES = "gymnasium.envs.classic_control.mountain_car.MountainCarEnv"
    SETTINGS = frozendict(VALLEY, goal_position=GOAL, force=FORCE, gravity=GRAVITY)

    def __init__(self) -> None:
        super().__init__(positions_and_speeds(), actions=3)

    def make_kernel(self, random: Streams) -> MountainCarKernel:
        return MountainCarKernel(np.zeros((random.runs, 2)), random)
