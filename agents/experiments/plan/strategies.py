"""Which settings a sweep tries for one agent: those of a grid, or rounds that close in on the best so far."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from agents.core.ranges import Space
from agents.experiments.plan.experiment import Entrant

Setting = dict[str, Any]
Tried = list[tuple[Setting, float]]  # Each with its mean score, which is −inf if it failed.

ROUNDS = (20, 5, 5, 5)  # The settings that every agent tries in each.
_SECOND_PLACES = (1 / 3, 1, 0, 2 / 3)  # The second axis goes round these while the first rises.
_STRIDES = (1 / 20, 1 / 4)  # From the best setting to its neighbours, on each axis.
_LEAPS = (1 / 8, 1 / 3)  # Past an edge.


class Grid(NamedTuple):
    entrant: Entrant

    def next_settings(self, tried: Tried, round_number: int) -> list[Setting]:
        return [] if round_number else self.entrant.settings()

    def off_centre(self, setting: Setting) -> float:
        grid = self.entrant.grid
        places = {name: list(map(id, values)).index(id(setting[name])) for name, values in grid.items()}
        return sum(abs(place - (len(grid[name]) - 1) / 2) for name, place in places.items())

    def edges(self, setting: Setting, tried: Tried) -> list[str]:
        """The arguments in which a setting is the last on its side."""
        numeric = {name: each for name, each in self.entrant.grid.items() if all(type(v) in (int, float) for v in each)}
        return [
            name for name, each in numeric.items() if len(set(each)) > 1 and setting[name] in (min(each), max(each))
        ]


class Rounds(NamedTuple):
    """The first round is spread over every space. Later ones try around the best setting, and beyond it at an edge."""

    spaces: list[Space]

    def next_settings(self, tried: Tried, round_number: int) -> list[Setting]:
        count = sum(ROUNDS[: round_number + 1]) - len(tried)
        candidates = self._around_the_best(tried, round_number) if tried else self._spread()
        settings: list[Setting] = []
        for setting in candidates:
            if len(settings) == count:
                break
            if setting not in settings and all(setting != earlier for earlier, _ in tried):
                settings.append(setting)
        return settings

    def off_centre(self, setting: Setting) -> float:
        return sum(abs(axis.place(setting[axis.name]) - 0.5) for axis in self._space_of(setting).axes)

    def edges(self, setting: Setting, tried: Tried) -> list[str]:
        return list(self._outward(setting, tried))

    def _spread(self) -> Iterator[Setting]:
        count = ROUNDS[0] // len(self.spaces)
        for space in self.spaces:
            for index, second in zip(range(count), itertools.cycle(_SECOND_PLACES)):
                yield _at(space, [index / (count - 1), second])

    def _around_the_best(self, tried: Tried, round_number: int) -> Iterator[Setting]:
        ranked = ranked_by(self, tried)
        if round_number <= len(self.spaces):  # Each optimiser gets a round, since the first may have missed its best.
            ranked = [setting for setting in ranked if self._space_of(setting) is self.spaces[round_number - 1]]
        centre = ranked[0]
        space = self._space_of(centre)
        places = {axis.name: axis.place(centre[axis.name]) for axis in space.axes}
        for leap in _LEAPS:
            for name, direction in self._outward(centre, tried).items():
                yield _at(space, (places | {name: places[name] + direction * leap}).values())
        strides = [stride / math.sqrt(round_number) for stride in _STRIDES]
        for offsets in _nearest_first(len(places)):
            moves = zip(places.values(), offsets, strides, strict=False)
            yield _at(space, [place + offset * stride for place, offset, stride in moves])

    def _outward(self, setting: Setting, tried: Tried) -> dict[str, int]:
        """For each argument in which nothing beyond this setting has been tried, but could be: which way that is."""
        space = self._space_of(setting)
        directions = {}
        for axis in space.axes:
            value = setting[axis.name]
            values = [other[axis.name] for other, _ in tried if self._space_of(other) is space]
            if value == min(values) > axis.least:
                directions[axis.name] = -1
            elif value == max(values) < axis.most:
                directions[axis.name] = 1
        return directions

    def _space_of(self, setting: Setting) -> Space:
        return next(space for space in self.spaces if space.fixed.items() <= setting.items())


def ranked_by(strategy: Grid | Rounds, tried: Tried) -> list[Setting]:
    """From the best. Of settings with equal scores, the one nearest the middle comes first."""
    return [setting for setting, _ in sorted(tried, key=lambda trial: (-trial[1], strategy.off_centre(trial[0])))]


def _at(space: Space, places: Any) -> Setting:
    return {axis.name: axis.at(place) for axis, place in zip(space.axes, places, strict=False)} | dict(space.fixed)


def _nearest_first(axes: int) -> list[tuple[float, ...]]:
    steps = [0, 1, -1, 2, -2, 3, -3, 4, -4] if axes > 1 else [0.25 * step for step in range(-40, 41)]
    return sorted(itertools.product(steps, repeat=axes), key=lambda offsets: math.hypot(*offsets))
