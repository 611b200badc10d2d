"""Random numbers: one SplitMix64 counter a run, so that a run draws the same whatever runs stand beside it."""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.compiled import entry, inline
from gym_bandits.compiled.arithmetic import float_from_bits

type Bits = Any  # An unsigned number of 64 bits, or an array of them.

_STRIDE = np.uint64(0x9E3779B97F4A7C15)
_GAMMA_STRETCH = np.uint64(64 * int(_STRIDE) % 2**64)  # Room for 32 tries, each of which fails one time in 20.
_BITS_OF_ONE = np.uint64(0x3FF0000000000000)


class Role(IntEnum):
    """What a stream is for. One seed gives independent streams to different roles."""

    ENV = 1
    AGENT = 2
    PROBLEM = 3
    RUN = 4
    PREDICT = 5


@inline
def scramble(bits: Bits) -> Bits:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _keys(seeds: Any, role: Role) -> Array:
    offset = np.uint64(role * int(_STRIDE) % 2**64)
    keys: Array = scramble(np.array(seeds, np.uint64, ndmin=1) + offset)
    return keys


def run_seeds(seed: int, runs: range) -> Array:
    """The seed of each of an experiment's runs."""
    counters = _keys(seed, Role.RUN) + np.arange(runs.start, runs.stop, dtype=np.uint64) * _STRIDE
    return np.asarray(scramble(counters) >> np.uint64(1))


def _ziggurat(tail: float = 4.038849846109504, area: float = 0.001226324646353088) -> Array:
    """The right edges of 1,024 layers of equal area under exp(−x²/2), widest first (Marsaglia and Tsang, 2000)."""
    edges = [area / math.exp(-(tail**2) / 2), tail]
    while len(edges) < 1024:
        edges.append(math.sqrt(-2 * math.log(area / edges[-1] + math.exp(-(edges[-1] ** 2) / 2))))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat()
_HEIGHTS = np.exp(-(_EDGES**2) / 2)


@inline
def _unit(bits: Bits) -> float:
    """The top 52 bits as a number in [0, 1)."""
    return float(float_from_bits((bits >> np.uint64(12)) | _BITS_OF_ONE) - 1.0)


@inline
def _ziggurat_point(bits: Bits) -> tuple[int, float]:
    layer = int(bits & np.uint64(1023))
    return layer, (2 * _unit(bits) - 1) * _EDGES[layer]


@inline
def _normal_at_the_edge(bits: Bits) -> float:
    """Finish one of the 0.4% of draws that land where a layer overhangs the curve, on a stream of its own."""
    counter = bits
    while True:
        layer, x = _ziggurat_point(bits)
        if abs(x) < _EDGES[layer + 1]:
            return x
        while layer == 0:  # The tail, by rejection from an exponential.
            counter += _STRIDE
            beyond = -math.log(1 - _unit(scramble(counter))) / _EDGES[1]
            counter += _STRIDE
            if -2 * math.log(1 - _unit(scramble(counter))) > beyond * beyond:
                return math.copysign(_EDGES[1] + beyond, x)
        counter += _STRIDE
        if _HEIGHTS[layer] + _unit(scramble(counter)) * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-x * x / 2):
            return x
        counter += _STRIDE
        bits = scramble(counter)


@inline
def _gamma_root(d: float, x: float) -> float:
    return 1 + x / math.sqrt(9 * d)


@inline
def _gamma_at_first_try(counter: Bits, shape: float) -> float:
    """What `Streams.gamma` would give, where a bound from the series of log shows it with no branch. Or else 0."""
    layer, x = _ziggurat_point(scramble(counter + _STRIDE))
    d = shape - 1 / 3
    u = _unit(scramble(counter + _STRIDE + _STRIDE))
    root = _gamma_root(d, x)
    is_accepted = (abs(x) < _EDGES[layer + 1]) & (x**4 < 108 * d * (1 - u) * min(root, 1.0))
    return d * root**3 if is_accepted else 0.0


class Streams(NamedTuple):
    """A stream for each run of a block. The draws are for compiled code."""

    counters: Array  # [run]

    @classmethod
    def seeded(cls, seeds: Any, role: Role) -> Streams:
        return cls(_keys(seeds, role))

    @property
    def runs(self) -> int:
        return len(self.counters)

    def bits(self, run: int) -> Bits:
        counter = self.counters[run] + _STRIDE
        self.counters[run] = counter
        return scramble(counter)

    def uniform(self, run: int) -> float:
        """A draw from [0, 1)."""
        return _unit(self.bits(run))

    def below(self, run: int, count: int) -> int:
        """A draw from 0, ..., count − 1."""
        return int(self.uniform(run) * count)

    def permute(self, run: int, order: Array) -> None:
        """Fill `order` with 0, ..., len(order) − 1, in any order with equal chance."""
        for place in range(len(order)):
            other = self.below(run, place + 1)
            order[place] = order[other]
            order[other] = place

    def normal(self, run: int) -> float:
        bits = self.bits(run)
        layer, x = _ziggurat_point(bits)
        return x if abs(x) < _EDGES[layer + 1] else _normal_at_the_edge(bits)

    def gammas(self, run: int, shapes: Array, draws: Array) -> None:
        """A draw from Gamma(shape ≥ 1) for each shape. Each has its own stretch of the stream, so all go together."""
        first = self.counters[run]
        for index in range(len(shapes)):
            draws[index] = _gamma_at_first_try(first + np.uint64(index) * _GAMMA_STRETCH, shapes[index])
        for index in range(len(shapes)):
            if draws[index] == 0:
                self.counters[run] = first + np.uint64(index) * _GAMMA_STRETCH
                draws[index] = self.gamma(run, shapes[index])
        self.counters[run] = first + np.uint64(len(shapes)) * _GAMMA_STRETCH

    def gamma(self, run: int, shape: float) -> float:
        """By rejection, as Marsaglia and Tsang (2000) have it."""
        d = shape - 1 / 3
        while d > 0:
            x = self.normal(run)
            u = self.uniform(run)
            v = _gamma_root(d, x) ** 3
            if v > 0 and math.log(u) < x * x / 2 + d * (1 - v + math.log(v)):
                return d * v
        return math.nan


def draw(random: Streams, count: int, normal: bool) -> Array:
    """[run, count] standard normal or uniform draws, from Python."""
    draws = np.empty((random.runs, count))
    _fill(random, draws, normal)
    return draws


@entry
def _fill(random: Streams, draws: Array, normal: bool) -> None:
    for run in range(draws.shape[0]):
        for index in range(draws.shape[1]):
            draws[run, index] = random.normal(run) if normal else random.uniform(run)
