"""Gymnasium's Pendulum as a kernel: a rod that a weak motor must swing up, and then hold upright."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_bandits.checks import Array
from gym_bandits.stand_ins.base import StandIn
from gym_bandits.streams import Streams

GRAVITY = 10.0
SECONDS = 0.05  # In a step.
MOST_SPIN = 8.0
MOST_TORQUE = 2.0


class PendulumKernel(NamedTuple):
    state: Array  # [run, 2]: the angle from upright, and the spin.
    random: Streams

    def reset(self, run: int) -> Any:
        self.state[run, 0] = math.pi * (2 * self.random.uniform(run) - 1)
        self.state[run, 1] = 2 * self.random.uniform(run) - 1
        return self.observation(run)

    def step(self, run: int, action: Array) -> tuple[Any, float, bool, float]:
        """The rod's mass and length are 1. The torque is a float32, and Gymnasium rounds its two terms to that too."""
        angle = self.state[run, 0]
        spin = self.state[run, 1]
        torque = action[0]
        tilt = (angle + math.pi) % (2 * math.pi) - math.pi
        cost = tilt**2 + 0.1 * spin**2 + np.float32(0.001) * (torque * torque)
        spin += (1.5 * GRAVITY * math.sin(angle) + np.float32(3) * torque) * SECONDS
        spin = min(max(spin, -MOST_SPIN), MOST_SPIN)
        self.state[run, 0] = angle + spin * SECONDS
        self.state[run, 1] = spin
        return self.observation(run), -cost, False, 0.0

    def observation(self, run: int) -> tuple[float, float, float]:
        angle = self.state[run, 0]
        spin = self.state[run, 1]
        return math.cos(angle), math.sin(angle), spin


class PendulumEnv(StandIn):
    REPLACES = "gymnasium.envs.classic_control.pendulum.PendulumEnv"
    SETTINGS = frozendict(g=GRAVITY, dt=SECONDS, max_speed=MOST_SPIN, max_torque=MOST_TORQUE, m=1.0, l=1.0)
    HELPERS = ("_get_obs", "angle_normalize")

    def __init__(self) -> None:
        bound = np.array([1, 1, MOST_SPIN], np.float32)
        super().__init__(gym.spaces.Box(-bound, bound), gym.spaces.Box(-MOST_TORQUE, MOST_TORQUE, (1,)))

    def make_kernel(self, random: Streams) -> PendulumKernel:
        return PendulumKernel(np.zeros((random.runs, 2)), random)
