"""A trajectory that is full once it holds so many whole episodes, as REINFORCE's is."""

from typing import NamedTuple

import numpy as np

from agents.core.step import Step
from agents.parts.trajectory import Buffer
from gym_bandits.checks import Array
from gym_bandits.compiled.views import head


class Episodes(NamedTuple):
    buffer: Buffer
    size: int  # The episodes in a full trajectory.
    age: Array  # [run]: the steps stored of the episode under way.
    piece: Array  # [run]: an episode that reaches this length is learned from as if a time limit had cut it.
    longest: int  # What `piece` becomes once an episode has been seen to end.
    scratch_full: Array  # [run]

    @classmethod
    def of(cls, buffer: Buffer, size: int, first_piece: int, longest: int) -> Episodes:
        runs = len(buffer.length)
        return cls(
            buffer=buffer,
            size=size,
            age=np.zeros(runs, np.uint32),
            piece=np.full(runs, first_piece, np.uint32),
            longest=longest,
            scratch_full=np.zeros(runs, np.uint64),
        )

    def add(self, step: Step, runs: range) -> Array:
        """It has no branches, since the processor could not predict where episodes end."""
        for run in runs:
            time = self.age[run]
            has_ended = step.terminated[run] | step.truncated[run]
            is_cut = (time + 1 >= self.piece[run]) & (not has_ended)
            self.age[run] = (time + 1) * (1 - (has_ended | is_cut))
            self.piece[run] = max(self.piece[run], self.longest * has_ended)
            self.buffer.add(step, run, run, time, step.truncated[run] | is_cut)
        full = 0
        for run in runs:
            self.scratch_full[np.uint64(full)] = run
            full += self.buffer.episodes[run] == self.size
        return head(self.scratch_full, full)

    def abandon_episode(self) -> None:
        self.buffer.keep(self.buffer.length[0] - self.age[0])
        self.age[0] = 0

    def stored(self) -> dict[str, Array]:
        return self.buffer.stored() | {"has_seen_an_end": self.piece[:1] == self.longest}

    def restore(self, saved: dict[str, Array], observations: int) -> dict[str, Array]:
        if saved["has_seen_an_end"][0]:
            self.piece[0] = self.longest
        if fits_as_episodes(saved, self.size, self.longest, self.piece[0]):
            self.buffer.take_up(saved, observations)
            self.age[0] = _times(saved)[-1]
        return self.stored()


def fits_as_episodes(saved: dict[str, Array], count: int, longest: int, piece: int) -> bool:
    """Saved steps may not, if the time limit was longer then. Compiled code trusts their times, so they are checked."""
    times = _times(saved)
    if not np.array_equal(saved["time"], times[:-1]):
        raise ValueError("its stored steps are not episodes")
    return bool(np.count_nonzero(times == 0) <= count and times.max() < longest and times[-1] < piece)


def _times(saved: dict[str, Array]) -> Array:
    """0, and then the time that follows each step."""
    has_ended = saved["terminated"] | saved["truncated"]
    return np.append(0, np.where(has_ended, 0, saved["time"].astype(int) + 1))
