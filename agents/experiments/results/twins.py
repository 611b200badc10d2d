"""Real SB3 beside its twin: whether the two agree."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

from agents.analysis.statistics import ENOUGH
from agents.core.names import TWINS, name_of
from agents.experiments.results.runs import Runs

_LEVEL = 0.001
_DRAWS = 10_000
_MOST_DRAWN = 100


class Pair(NamedTuple):
    """With the same settings."""

    real: Runs
    twin: Runs

    @property
    def twin_speaks(self) -> bool:
        """Whether the twin, having more runs, stands for both in tables and plots."""
        return self.real.runs < self.twin.runs

    @property
    def shared(self) -> Pair:
        """On the same problems. An agent's runs come in several segments only where problems differ."""
        count = min(self.real.runs, self.twin.runs)
        return Pair(*(one.first(count) if len(one.segments) > 1 else one for one in self))

    def agrees(self, score: str) -> bool | None:
        """Whether their gap is one that two draws of so many of the twin's own runs show. None if those are too few."""
        if self.twin.runs < ENOUGH:
            return None
        real, twin = (one.scores(score) for one in self.shared)
        own = self.twin.scores(score)
        if "best_value" in self.twin.per_run and np.std(shortfall := own - self.twin.per_run["best_value"]) < own.std():
            own = shortfall  # What an easy problem adds is common to both.
        rng = np.random.default_rng(0)
        gaps = np.zeros(_DRAWS)
        for sign, count in ((1, len(real)), (-1, len(twin))):
            drawn = min(count, _MOST_DRAWN)
            gaps += sign * rng.choice(own - own.mean(), (_DRAWS, drawn)).mean(1) * np.sqrt(drawn / count)
        # Draws reach no further than the twin's runs do, and Student's bound allows for the tails that those missed.
        by_student = stdtrit(len(own) - 1, 1 - _LEVEL / 2) * gaps.std()
        by_chance = max(np.quantile(np.abs(gaps), 1 - _LEVEL), by_student)
        rounding = 1e-6 * abs(twin.mean())
        return bool(abs(real.mean() - twin.mean()) <= by_chance + rounding)


def pairs_in(results: Sequence[Runs]) -> list[Pair]:
    reals = [result for result in results if name_of(result.entrant.agent) in TWINS]
    found = ([Pair(real, twin) for twin in results if _is_twin(twin, real)] for real in reals)
    return [pairs[0] for pairs in found if pairs]


def _is_twin(twin: Runs, real: Runs) -> bool:
    if TWINS[name_of(real.entrant.agent)] != name_of(twin.entrant.agent):
        return False
    own = twin.origin.settings.values
    theirs = {"n_envs": 1} | real.origin.settings.values | {"policy": "mlp"}
    return all(theirs.get(name, value) == value for name, value in own.items())
