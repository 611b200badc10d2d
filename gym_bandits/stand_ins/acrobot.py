"""Gymnasium's Acrobot as a kernel: two hanging rods must swing up, with a motor only at their joint (Sutton, 1996)."""

import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.stand_ins.base import StandIn
from gym_bandits.streams import Streams

type State = tuple[float, float, float, float]  # The upper rod's angle, the bend at the joint, and the spin of each.

GRAVITY = 9.8
SECONDS = 0.2  # In a step.
MOST_SPIN = 4 * math.pi
MOST_BEND_SPIN = 9 * math.pi


@inline
def rates(state: State, torque: float) -> State:
    """The state's derivative. Each rod has a mass, length and moment of inertia of 1, and its weight at its middle."""
    angle, bend, spin, bend_spin = state
    sine = math.sin(bend)
    cosine = math.cos(bend)
    # The mass matrix is [[inertia, coupling], [coupling, 1.25]].
    inertia = 3.5 + cosine
    coupling = 1.25 + cosine / 2
    lower_weight = GRAVITY / 2 * math.sin(angle + bend)
    on_both = 1.5 * GRAVITY * math.sin(angle) + lower_weight - (bend_spin / 2 + spin) * bend_spin * sine
    on_the_joint = torque - lower_weight - spin**2 * sine / 2
    bending = (on_the_joint + coupling / inertia * on_both) / (1.25 - coupling**2 / inertia)
    return spin, bend_spin, -(coupling * bending + on_both) / inertia, bending


@inline
def moved(state: State, rate: State, seconds: float) -> State:
    return (
        state[0] + seconds * rate[0],
        state[1] + seconds * rate[1],
        state[2] + seconds * rate[2],
        state[3] + seconds * rate[3],
    )


@inline
def runge_kutta(state: State, torque: float) -> State:
    first = rates(state, torque)
    second = rates(moved(state, first, SECONDS / 2), torque)
    third = rates(moved(state, second, SECONDS / 2), torque)
    fourth = rates(moved(state, third, SECONDS), torque)
    state = moved(state, first, SECONDS / 6)
    state = moved(state, second, SECONDS / 3)
    state = moved(state, third, SECONDS / 3)
    return moved(state, fourth, SECONDS / 6)


@inline
def wrapped(angle: float) -> float:
    return (angle + math.pi) % (2 * math.pi) - math.pi


class AcrobotKernel(NamedTuple):
    state: Array  # [run, 4]
    random: Streams

    def reset(self, run: int) -> tuple[float, ...]:
        for part in range(4):
            self.state[run, part] = 0.2 * self.random.uniform(run) - 0.1
        return self.observation(run)

    def step(self, run: int, action: int) -> tuple[tuple[float, ...], float, bool, float]:
        state = self.state[run]
        angle, bend, spin, bend_spin = runge_kutta((state[0], state[1], state[2], state[3]), action - 1.0)
        state[0] = wrapped(angle)
        state[1] = wrapped(bend)
        state[2] = min(max(spin, -MOST_SPIN), MOST_SPIN)
        state[3] = min(max(bend_spin, -MOST_BEND_SPIN), MOST_BEND_SPIN)
        is_up = -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1  # The tip's height above the pivot.
        return self.observation(run), 0.0 if is_up else -1.0, is_up, 0.0

    def observation(self, run: int) -> tuple[float, ...]:
        state = self.state[run]
        return math.cos(state[0]), math.sin(state[0]), math.cos(state[1]), math.sin(state[1]), state[2], state[3]


class AcrobotEnv(StandIn):
    REPLACES = "gymnasium.envs.classic_control.acrobot.AcrobotEnv"
    SETTINGS = frozendict(
        dt=SECONDS,
        LINK_LENGTH_1=1.0,
        LINK_MASS_1=1.0,
        LINK_MASS_2=1.0,
        LINK_COM_POS_1=0.5,
        LINK_COM_POS_2=0.5,
        LINK_MOI=1.0,
        MAX_VEL_1=MOST_SPIN,
        MAX_VEL_2=MOST_BEND_SPIN,
        AVAIL_TORQUE=(-1, 0, 1),
        torque_noise_max=0.0,
        book_or_nips="book",
    )
    HELPERS = ("_dsdt", "_terminal", "_get_ob", "rk4", "wrap", "bound")

    def __init__(self) -> None:
        bound = np.array([1, 1, 1, 1, MOST_SPIN, MOST_BEND_SPIN], np.float32)
        super().__init__(gym.spaces.Box(-bound, bound), actions=3)

    def make_kernel(self, random: Streams) -> AcrobotKernel:
        return AcrobotKernel(np.zeros((random.runs, 4)), random)
