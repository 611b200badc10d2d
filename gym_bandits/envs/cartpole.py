"""Gymnasium's CartPole as a kernel: a pole hinged on a cart that is pushed left or right (Barto et al., 1983)."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_bandits.checks import Array
from gym_bandits.envs.base import KernelEnv
from gym_bandits.streams import Streams

GRAVITY, POLE_MASS, TOTAL_MASS, HALF_LENGTH, FORCE, SECONDS = 9.8, 0.1, 1.1, 0.5, 10.0, 0.02
MOST_POSITION, MOST_ANGLE = 2.4, 12 * 2 * math.pi / 360

# What Gymnasium's env calls them. This kernel stands in for it only while they all have these values.
SETTINGS = {
    "gravity": GRAVITY,
    "masscart": 1.0,
    "masspole": POLE_MASS,
    "total_mass": TOTAL_MASS,
    "length": HALF_LENGTH,
    "polemass_length": POLE_MASS * HALF_LENGTH,
    "force_mag": FORCE,
    "tau": SECONDS,
    "x_threshold": MOST_POSITION,
    "theta_threshold_radians": MOST_ANGLE,
    "kinematics_integrator": "euler",
    "_sutton_barto_reward": False,
}


class CartPoleKernel(NamedTuple):
    state: Array  # [run, 4]: the cart's position and speed, and the pole's angle and spin.
    random: Streams

    def reset(self, run: int) -> Any:
        for part in range(4):
            self.state[run, part] = 0.1 * self.random.uniform(run) - 0.05
        return self.state[run]

    def step(self, run: int, action: int) -> tuple[Any, float, bool, float]:
        state = self.state[run]
        position, speed, angle, spin = state[0], state[1], state[2], state[3]
        sine, cosine, moment = math.sin(angle), math.cos(angle), POLE_MASS * HALF_LENGTH
        push = ((FORCE if action == 1 else -FORCE) + moment * spin**2 * sine) / TOTAL_MASS
        turn = (GRAVITY * sine - cosine * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cosine**2 / TOTAL_MASS))
        state[0], state[1] = position + SECONDS * speed, speed + SECONDS * (push - moment * turn * cosine / TOTAL_MASS)
        state[2], state[3] = angle + SECONDS * spin, spin + SECONDS * turn
        return state, 1.0, abs(state[0]) > MOST_POSITION or abs(state[2]) > MOST_ANGLE, 0.0


class CartPoleEnv(KernelEnv):
    def __init__(self) -> None:
        bound = np.array([2 * MOST_POSITION, np.inf, 2 * MOST_ANGLE, np.inf], np.float32)
        super().__init__(gym.spaces.Box(-bound, bound), actions=2)

    def make_kernel(self, random: Streams) -> CartPoleKernel:
        return CartPoleKernel(np.zeros((random.runs, 4)), random)
