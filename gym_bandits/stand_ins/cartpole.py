"""Gymnasium's CartPole as a kernel: a pole hinged on a cart that is pushed left or right (Barto et al., 1983)."""

import math
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gym_bandits.checks import Array
from gym_bandits.stand_ins.base import StandIn
from gym_bandits.streams import Streams

GRAVITY = 9.8
POLE_MASS = 0.1
TOTAL_MASS = 1.1
HALF_LENGTH = 0.5
FORCE = 10.0
SECONDS = 0.02  # In a step.
MOST_POSITION = 2.4
MOST_ANGLE = 12 * 2 * math.pi / 360


class CartPoleKernel(NamedTuple):
    state: Array  # [run, 4]: the cart's position and speed, and the pole's angle and spin.
    random: Streams

    def reset(self, run: int) -> Any:
        for part in range(4):
            self.state[run, part] = 0.1 * self.random.uniform(run) - 0.05
        return self.state[run]

    def step(self, run: int, action: int) -> tuple[Any, float, bool, float]:
        state = self.state[run]
        position = state[0]
        speed = state[1]
        angle = state[2]
        spin = state[3]
        sine = math.sin(angle)
        cosine = math.cos(angle)
        moment = POLE_MASS * HALF_LENGTH
        push = ((FORCE if action == 1 else -FORCE) + moment * spin**2 * sine) / TOTAL_MASS
        turn = (GRAVITY * sine - cosine * push) / (HALF_LENGTH * (4 / 3 - POLE_MASS * cosine**2 / TOTAL_MASS))
        state[0], state[1] = position + SECONDS * speed, speed + SECONDS * (push - moment * turn * cosine / TOTAL_MASS)
        state[2], state[3] = angle + SECONDS * spin, spin + SECONDS * turn
        return state, 1.0, abs(state[0]) > MOST_POSITION or abs(state[2]) > MOST_ANGLE, 0.0


class CartPoleEnv(StandIn):
    REPLACES = "gymnasium.envs.classic_control.cartpole.CartPoleEnv"
    SETTINGS = frozendict(
        {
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
    )

    def __init__(self) -> None:
        bound = np.array([2 * MOST_POSITION, np.inf, 2 * MOST_ANGLE, np.inf], np.float32)
        super().__init__(gym.spaces.Box(-bound, bound), actions=2)

    def make_kernel(self, random: Streams) -> CartPoleKernel:
        return CartPoleKernel(np.zeros((random.runs, 4)), random)
