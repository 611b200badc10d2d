"""The episodes that an agent has stored since its last update."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.step import Step
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled.views import head
from gym_bandits.envs.base import put

_PER_STEP = ("observation", "action", "reward", "time")


class Steps(NamedTuple):
    """One run's batch, with its episodes end to end. Every array is [step]."""

    observation: Array
    action: Array
    reward: Array
    time: Array  # t, which is 0 where an episode starts.
    returns: Array  # Gₜ
    credit: Array  # What the step's action is credited with: Gₜ, or with returns="total" G₀.
    episodes: int


class Batch(NamedTuple):
    observation: Array  # [run, step]
    action: Array
    reward: Array
    time: Array
    length: Array  # [run]: steps stored.
    finished: Array  # Episodes stored whole.
    age: Array  # Steps stored of the episode under way.
    piece: Array  # An episode that reaches this length is learned from as if it had ended.
    scratch_returns: Array  # [2, step]
    scratch_complete: Array  # [run]
    episodes: int
    longest: int  # What `piece` becomes once an episode has been seen to end.

    @classmethod
    def blank(cls, step: Step, episodes: int, first_piece: int, longest: int) -> Batch:
        """For steps like `step`."""
        runs, size = len(step.age), episodes * longest
        columns = (step.observation, step.action, step.reward, np.zeros(runs, np.uint32))
        observation, action, reward, time = (np.zeros((runs, size, *one.shape[1:]), one.dtype) for one in columns)
        length, finished, age, piece = (np.full(runs, count, np.uint32) for count in (0, 0, 0, first_piece))
        scratch = np.zeros((2, size)), np.zeros(runs, np.uint64)
        return cls(observation, action, reward, time, length, finished, age, piece, *scratch, episodes, longest)

    def add(self, step: Step, runs: range) -> Array:
        """Store a step of each run. Gives the runs whose batch that completes."""
        for run in runs:
            index = self.length[run]
            put(self.observation[run], index, step.observation[run])
            put(self.action[run], index, step.action[run])
            self.reward[run, index], self.time[run, index] = step.reward[run], self.age[run]
        for run in runs:
            has_ended = step.terminated[run] | step.truncated[run]
            is_over = has_ended | (self.age[run] + 1 >= self.piece[run])
            self.length[run], self.age[run] = self.length[run] + 1, (self.age[run] + 1) * (1 - is_over)
            self.finished[run] += is_over
            self.piece[run] = max(self.piece[run], self.longest * has_ended)
        count = 0
        for run in runs:  # Without a branch, which the processor could not predict.
            self.scratch_complete[np.uint64(count)] = run
            count += self.finished[run] == self.episodes
        return head(self.scratch_complete, count)

    def take(self, run: int, credits_total: bool) -> Steps:
        """Empty the batch. The steps hold until the next is added, and their returns are still to be filled in."""
        length, room = self.length[run], self.scratch_returns
        self.length[run] = self.finished[run] = 0
        played = head(self.observation[run], length), head(self.action[run], length), head(self.reward[run], length)
        returns, credit = head(room[0], length), head(room[1 if credits_total else 0], length)
        return Steps(played[0], played[1], played[2], head(self.time[run], length), returns, credit, self.episodes)

    def drop_unfinished(self) -> None:
        self.length[:], self.age[:] = self.length - self.age, 0

    def clear(self) -> None:
        self.length[:] = self.finished[:] = self.age[:] = 0

    def stored(self) -> dict[str, Array]:
        """The first run's."""
        steps = {name: getattr(self, name)[0, : self.length[0]] for name in _PER_STEP}
        return steps | {"unfinished": self.age[:1], "has_seen_an_end": self.piece[:1] == self.longest}

    def restore(self, saved: dict[str, Any], observations: int) -> dict[str, Array]:
        """Compiled code trusts this, so it is checked. A batch too long for the present time limit is dropped."""
        self.piece[:] = self.longest if saved["has_seen_an_end"][0] else self.piece
        time, age = saved["time"].astype(int), int(saved["unfinished"][0])
        if observations:
            checks.whole("observation", saved["observation"], 0, observations - 1)
        follows = (time == 0) | (time == np.append(-1, time[:-1]) + 1)
        if not follows.all() or (age and age != time[-1] + 1):
            raise ValueError("its stored steps are not episodes")
        finished = int((time == 0).sum()) - (age > 0)
        if finished < self.episodes and time.max(initial=0) < self.longest and age < self.piece[0]:
            for name in _PER_STEP:
                column = getattr(self, name)[0, : len(time)]
                column[:] = saved[name].reshape(column.shape)
            self.length[0], self.finished[0], self.age[0] = len(time), finished, age
        return self.stored()
