"""The steps that tabular REINFORCE has stored since its last update."""

from typing import NamedTuple

import numpy as np

from agents.loop import Step
from gym_bandits import checks
from gym_bandits.checks import Array


class Batch(NamedTuple):
    observations: Array  # [run, step]: the episodes end to end.
    actions: Array
    rewards: Array
    length: Array  # [run]: steps stored.
    finished: Array  # [run]: episodes stored whole.
    bounds: Array  # [run, episode + 1]: where each episode starts.
    longest: int

    @classmethod
    def blank(cls, runs: int, episodes: int, longest: int) -> "Batch":
        observations, actions, rewards = (np.zeros((runs, episodes * longest), dtype) for dtype in ("u4", "u4", "f8"))
        length, finished = np.zeros(runs, np.uint32), np.zeros(runs, np.uint32)
        return cls(observations, actions, rewards, length, finished, np.zeros((runs, episodes + 1), np.uint32), longest)

    def add(self, step: Step, run: int) -> bool:
        """Store a step. True if that completes the batch."""
        index, episode = self.length[run], self.finished[run]
        self.observations[run, index], self.actions[run, index] = step.observation[run], step.action[run]
        self.rewards[run, index], self.length[run] = step.reward[run], index + 1
        if not step.terminated[run] | step.truncated[run] | (index + 1 == self.bounds[run, episode] + self.longest):
            return False
        self.bounds[run, episode + 1], self.finished[run] = index + 1, episode + 1
        return bool(episode + 2 == self.bounds.shape[1])

    def clear(self, run: int) -> None:
        self.length[run] = self.finished[run] = 0

    def drop_unfinished(self) -> None:
        self.length[:] = self.bounds[np.arange(len(self.length)), self.finished]

    def trimmed(self) -> "Batch":
        """One run's batch without its unused space."""
        steps = {name: getattr(self, name)[:, : self.length[0]] for name in ("observations", "actions", "rewards")}
        return self._replace(bounds=self.bounds[:, : self.finished[0] + 1], **steps)

    def restored(self, saved: "Batch", observations: int) -> "Batch":
        """A checked copy of one run's `saved` batch at this one's size, or an empty one if it does not fit."""
        batch = Batch.blank(1, self.bounds.shape[1] - 1, self.longest)
        finished = checks.integer("finished", saved.finished[0], 0, self.bounds.shape[1] - 2)
        bounds, length = saved.bounds[0, : finished + 1].astype(int), int(saved.length[0])
        lengths = np.diff(bounds, append=length + 1)  # The episode under way needs room for one more step.
        if bounds[0] == 0 and lengths.min() > 0 and lengths.max() <= self.longest:
            checks.whole("observations", saved.observations, 0, observations - 1)
            batch.bounds[0, : finished + 1], batch.finished[0], batch.length[0] = bounds, finished, length
            for own, stored in zip(batch[:3], saved[:3], strict=True):
                own[0, :length] = stored[0, :length]
        return batch
