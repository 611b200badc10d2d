"""The gradient bandit of §2.8."""

from typing import Any, NamedTuple

import numpy as np

from agents.bandit_agent import BanditAgent
from agents.loop import Step
from agents.policies import score
from agents.softmax_block import SoftmaxBlock, context_of
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.exact.answers import softmax
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


@inline
def preference_change(step_size: float, reward: Any, baseline: Any, chosen: Any, probability: Any) -> Any:
    """Equation 2.12: α (R − B) (1[a = A] − π(a))."""
    return step_size * (reward - baseline) * score(chosen, probability)


class GradientBanditKernel(NamedTuple):
    preferences: Array  # [context, arm, run]
    mean_reward: Array  # [context, run]
    pulls: Array  # [context, run]
    policy: SoftmaxBlock
    scratch_baseline: Array  # [run]
    step_size: float
    constant_baseline: float  # NaN where the baseline is a mean.
    inclusive: bool
    baseline_step_size: float  # 0 for the plain average.
    random: Streams

    def look(self, step: Step, runs: range) -> None:
        self.policy.compute(self.preferences, step.observation, runs)

    def act(self, step: Step, runs: range) -> None:
        self.policy.choose(self.random, step.action, runs)

    def update(self, step: Step, runs: range) -> None:
        baseline = self.scratch_baseline
        for run in runs:
            baseline[run] = self.baseline(run, context_of(self.pulls, step.observation, run), step.reward[run])
        for arm in range(self.preferences.shape[1]):
            for run in runs:
                chosen, probability = step.action[run] == arm, self.policy.probability(arm, run)
                change = preference_change(self.step_size, step.reward[run], baseline[run], chosen, probability)
                self.preferences[context_of(self.preferences, step.observation, run), arm, run] += change

    def baseline(self, run: int, context: int, reward: float) -> float:
        """B for this pull. The running mean then takes the reward in."""
        self.pulls[context, run] = pulls = self.pulls[context, run] + 1
        before: float = reward if pulls == 1 else self.mean_reward[context, run]
        rate = self.baseline_step_size if self.baseline_step_size > 0 else 1 / pulls
        self.mean_reward[context, run] = after = before + rate * (reward - before)
        mean: float = after if self.inclusive else before
        return mean if np.isnan(self.constant_baseline) else self.constant_baseline

    def probabilities(self, observations: Array) -> Array:
        return softmax(self.preferences[observations].transpose(2, 0, 1))


class GradientBandit(BanditAgent):
    """Stochastic gradient ascent on the expected reward of a softmax over the arms.

    `baseline` is "mean" (of earlier rewards), "mean_inclusive" (with this one, as in the book's plots), "none" or a
    number. `baseline_step_size` makes the mean favour recent rewards, for arms that drift.
    """

    def __init__(
        self,
        env: Env | str,
        step_size: float = 0.1,
        baseline: str | float = "mean",
        baseline_step_size: float | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        self.step_size = checks.positive("step_size", step_size)
        self.baseline: str | float = (
            checks.choice("baseline", baseline, ("mean", "mean_inclusive", "none"))
            if isinstance(baseline, str)
            else checks.number("baseline", baseline)
        )
        rate = baseline_step_size
        self.baseline_step_size = None if rate is None else checks.positive("baseline_step_size", rate, 1)

    @property
    def preferences(self) -> Array:
        """H, as [context, arm]."""
        return np.asarray(self.kernel.preferences[..., 0])

    def make_kernel(self, random: Streams) -> GradientBanditKernel:
        contexts, arms, runs = self.observation_count, self.action_count, random.runs
        named = 0.0 if self.baseline == "none" else np.nan
        return GradientBanditKernel(
            preferences=np.zeros((contexts, arms, runs)),
            mean_reward=np.zeros((contexts, runs)),
            pulls=np.zeros((contexts, runs)),
            policy=SoftmaxBlock.blank(arms, runs),
            scratch_baseline=np.zeros(runs),
            step_size=self.step_size,
            constant_baseline=named if isinstance(self.baseline, str) else self.baseline,
            inclusive=self.baseline == "mean_inclusive",
            baseline_step_size=self.baseline_step_size or 0.0,
            random=random,
        )
