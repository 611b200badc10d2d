"""The compiled half of the recorder: running totals for each run, and sums over runs at each point of the curves."""

from typing import NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.step import Step
from agents.experiments.plan.experiment import ONLINE_TAGS as TAGS
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline
from gym_bandits.compiled.arithmetic import maximum, reorderable_add

_REWARD, _RETURN, _OPTIMAL, _REGRET, _TRUNCATED, _RECENT_RETURN, _RECENT_LENGTH = range(len(TAGS))
WINDOW = 100  # Episodes in SB3's `rollout/` means.
_RING = 127  # A mask: the totals at the ends of the last 128 episodes are kept.


class Total(NamedTuple):
    now: Array  # [run]
    marked: Array  # At the last point.

    def take(self, run: int) -> float:
        """What has been added since the last point."""
        added = self.now[run] - self.marked[run]
        self.marked[run] = self.now[run]
        return float(added)


class Tally(NamedTuple):
    edges: Array  # The clock at each point, and then −1.
    next_point: Array  # [run], kept for the first of the runs that step together.
    reward: Total
    optimal: Total
    truncated: Total
    finished: Total  # The reward of the episodes that have ended.
    others_reward: Array  # [run]: what the episodes under way in a run's other copies have earned, and their steps.
    others_steps: Array
    regret: Array  # [run]
    marked: Array  # [run]: at the last point, the count that the budget is not in.
    past_reward: Array  # [episode & _RING, run]: the totals at the end of that episode.
    past_steps: Array
    # [point, tag]: a shift that keeps precision; the count, sum and sum of squares of value − shift; the extremes.
    sums: Array
    singles: Array  # [point, tag, run]: the values of the first few runs.
    values: Array  # [run]: working space.
    in_episodes: bool
    is_bandit: bool

    @classmethod
    def blank(cls, runs: int, budget: Budget, points: int, singles: int, is_bandit: bool) -> Tally:
        clocks = budget.readings(points)
        reward, optimal, truncated, finished = (Total(np.zeros(runs), np.zeros(runs)) for _ in range(4))
        return cls(
            np.append(clocks, -1),
            np.zeros(runs, np.int64),
            reward,
            optimal,
            truncated,
            finished,
            others_reward=np.zeros(runs),
            others_steps=np.zeros(runs, np.int64),
            regret=np.zeros(runs),
            marked=np.zeros(runs, np.int64),
            past_reward=np.zeros((_RING + 1, runs)),
            past_steps=np.zeros((1 if is_bandit else _RING + 1, runs), np.int64),
            sums=np.tile([0, 0, 0, 0, np.inf, -np.inf], (len(clocks), len(TAGS), 1)),
            singles=np.full((len(clocks), len(TAGS), singles), np.nan),
            values=np.zeros(runs),
            in_episodes=budget.in_episodes,
            is_bandit=is_bandit,
        )

    def record(self, step: Step, runs: range) -> None:
        first = runs.start
        for run in runs:
            self.reward.now[run] += step.reward[run]
        if self.is_bandit:  # Every run ends an episode at every step, so this is the same without branches.
            slot = step.episodes[first] & _RING
            for run in runs:
                self.past_reward[slot, run] = self.reward.now[run]
            for run in runs:
                self.regret[run] += step.regret[run]
                self.optimal.now[run] += 1.0 if step.regret[run] == 0 else 0.0
        else:
            for run in runs:
                if step.terminated[run] or step.truncated[run]:
                    slot = step.episodes[run] & _RING
                    self.finished.now[run] = self.reward.now[run] - self.others_reward[run]
                    self.past_reward[slot, run] = self.finished.now[run]
                    self.past_steps[slot, run] = step.steps[run] - self.others_steps[run]
                    self.truncated.now[run] += not step.terminated[run]
        point = self.next_point[first]
        if self.edges[point] == (step.episodes[first] if self.in_episodes else step.steps[first]):
            span = self.edges[point] - (self.edges[point - 1] if point else 0)
            if self.is_bandit:
                self.mark_pulls(point, span, step.episodes[first], runs)
            else:
                self.mark_episodes(point, span, step, runs)
            self.next_point[first] += 1

    def mark_pulls(self, point: int, span: int, pulls: int, runs: range) -> None:
        values = self.values
        window = min(pulls, WINDOW)
        for run in runs:
            values[run] = self.reward.take(run) / span
        self.add(point, _REWARD, values, runs)
        for run in runs:
            values[run] = self.optimal.take(run) / span
        self.add(point, _OPTIMAL, values, runs)
        self.add(point, _REGRET, self.regret, runs)
        for run in runs:
            values[run] = (self.reward.now[run] - self.past_reward[(pulls - window) & _RING, run]) / window
        self.add(point, _RECENT_RETURN, values, runs)

    def mark_episodes(self, point: int, span: int, step: Step, runs: range) -> None:
        for run in runs:
            count = step.steps[run] if self.in_episodes else step.episodes[run]
            since = count - self.marked[run]
            reward = self.reward.take(run)
            truncated = self.truncated.take(run)
            steps, episodes = (since, span) if self.in_episodes else (span, since)
            self.marked[run] = count
            self.add_one(point, _REWARD, run, reward / steps)
            if self.in_episodes:
                self.add_one(point, _RETURN, run, self.finished.take(run) / episodes)
            if episodes:
                self.add_one(point, _TRUNCATED, run, truncated / episodes)
            if step.episodes[run]:
                self.add_one(point, _RECENT_RETURN, run, recent_mean(self.past_reward, step.episodes[run], run))
                self.add_one(point, _RECENT_LENGTH, run, recent_mean(self.past_steps, step.episodes[run], run))

    def add(self, point: int, tag: int, values: Array, runs: range) -> None:
        sums = self.sums[point, tag]
        shift = sums[0] if sums[1] else values[runs.start]
        total = squares = 0.0
        depth = height = -np.inf
        for run in runs:
            total = reorderable_add(total, values[run] - shift)
            squares = reorderable_add(squares, (values[run] - shift) ** 2)
            depth = maximum(depth, -values[run])
            height = maximum(height, values[run])
        _accumulate(sums, shift, len(runs), total, squares, -depth, height)
        for run in range(np.int64(runs.start), np.minimum(np.int64(runs.stop), self.singles.shape[2])):
            self.keep(point, tag, run, values[run])

    def add_one(self, point: int, tag: int, run: int, value: float) -> None:
        sums = self.sums[point, tag]
        shift = sums[0] if sums[1] else value
        _accumulate(sums, shift, 1, value - shift, (value - shift) ** 2, value, value)
        self.keep(point, tag, run, value)

    def keep(self, point: int, tag: int, run: int, value: float) -> None:
        if run < self.singles.shape[2]:
            self.singles[point, tag, run] = value

    def curves(self) -> dict[str, Array]:
        """For each tag with data, the rows of `Outcome.curves`."""
        rows = self.sums.transpose(1, 2, 0).copy()
        shift, count, total, squares = rows.swapaxes(0, 1)[:4]
        offset = total / np.maximum(count, 1)
        rows[:, 2], rows[:, 3], rows[:, 0] = shift + offset, np.maximum(squares - total * offset, 0), self.edges[:-1]
        if self.is_bandit:  # A pull is an episode.
            rows[_RECENT_LENGTH, 1], rows[_RECENT_LENGTH, [2, 4, 5]] = count[_REWARD], 1
            rows[_RETURN] = rows[_REWARD] if self.in_episodes else 0
        return {tag: row for tag, row in zip(TAGS, rows, strict=True) if row[1].any()}

    def single_curves(self) -> dict[str, Array]:
        """For each tag: [run, point]."""
        curves = self.singles.transpose(1, 2, 0)
        if self.is_bandit:
            curves[_RECENT_LENGTH], curves[_RETURN] = 1, curves[_REWARD]
        return dict(zip(TAGS, curves, strict=True))

    def per_run(self, step: Step) -> dict[str, Array]:
        """NaN stands for a return in a run that finished no episode."""
        runs = np.arange(len(self.regret))
        episodes = np.where(step.episodes > 0, step.episodes, np.nan)
        with np.errstate(invalid="ignore"):
            final_return = recent_mean(self.past_reward, step.episodes, runs)
        own = (
            {"optimal_action": self.optimal.now / step.steps, "regret": self.regret}
            if self.is_bandit
            else {"truncated": self.truncated.now / episodes}
        )
        return own | {
            "mean_reward": self.reward.now / step.steps,
            "mean_return": self.past_reward[step.episodes & _RING, runs] / episodes,
            "final_return": final_return,
            "steps": step.steps,
            "episodes": step.episodes,
        }


@inline
def recent_mean(past: Array, episodes: Numbers, run: Numbers) -> Numbers:
    """The mean over the last 100 episodes, from totals at their ends."""
    window = np.minimum(episodes, WINDOW)
    return (past[episodes & _RING, run] - past[(episodes - window) & _RING, run]) / window


@inline
def _accumulate(sums: Array, shift: float, count: int, total: float, squares: float, low: float, high: float) -> None:
    sums[0] = shift
    sums[1] += count
    sums[2] += total
    sums[3] += squares
    sums[4], sums[5] = min(sums[4], low), max(sums[5], high)
