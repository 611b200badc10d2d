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
    longest_episode: int
    # [run]: an episode of this length is learned from as if a time limit had cut it. It may start lower, in case the
    # env never ends an episode, and becomes the longest once one has ended.
    cut_at: Array
    scratch_full: Array  # [run]

    @classmethod
    def of(cls, buffer: Buffer, size: int, longest_episode: int, first_cut: int) -> Episodes:
        runs = len(buffer.length)
        return cls(
            buffer=buffer,
            size=size,
            age=np.zeros(runs, np.uint32),
            longest_episode=longest_episode,
            cut_at=np.full(runs, first_cut, np.uint32),
            scratch_full=np.zeros(runs, np.uint64),
        )

    def add(self, step: Step, runs: range) -> Array:
        """It has no branches, since the processor could not predict where episodes end."""
        self.store(step, runs)
        full = 0
        for run in runs:
            self.scratch_full[np.uint64(full)] = run
            full += self.buffer.episodes[run] == self.size
        return head(self.scratch_full, full)

    def store(self, step: Step, runs: range) -> None:
        for run in runs:
            is_cut = self.is_at_the_cut(run) & (not step.terminated[run])
            self.buffer.write(step, run, run, self.age[run], step.truncated[run] | is_cut)
        for run in runs:  # In a loop of its own, one instruction serves several runs.
            has_ended = step.terminated[run] | step.truncated[run]
            is_over = has_ended | self.is_at_the_cut(run)
            self.buffer.advance(run, is_over)
            self.age[run] = (self.age[run] + 1) * (1 - is_over)
            self.cut_at[run] = max(self.cut_at[run], self.longest_episode * has_ended)

    def is_at_the_cut(self, run: int) -> bool:
        return bool(self.age[run] + 1 >= self.cut_at[run])

    def abandon_episode(self) -> None:
        self.buffer.keep(self.buffer.length[0] - self.age[0])
        self.age[0] = 0

    def stored(self) -> dict[str, Array]:
        return self.buffer.stored() | {"has_seen_an_end": self.cut_at[:1] == self.longest_episode}

    def restore(self, saved: dict[str, Array], observations: int) -> dict[str, Array]:
        """Compiled code trusts the times, so they are checked. Steps that a shorter time limit cannot hold go."""
        if saved["has_seen_an_end"][0]:
            self.cut_at[0] = self.longest_episode
        has_ended = saved["terminated"] | saved["truncated"]
        times = np.append(0, np.where(has_ended, 0, saved["time"].astype(int) + 1))  # With that of the next step.
        if not np.array_equal(saved["time"], times[:-1]):
            raise ValueError("its stored steps are not episodes")
        if has_ended.sum() < self.size and times.max() < self.longest_episode and times[-1] < self.cut_at[0]:
            self.buffer.take_up(saved, observations)
            self.age[0] = times[-1]
        return self.stored()
