"""The gradient bandit of §2.8."""

from typing import NamedTuple

import numpy as np

from agents.core.bandit_agent import BanditAgent
from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.policies.softmax import score
from agents.policies.softmax_block import SoftmaxBlock
from gym_bandits import checks
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import inline
from gym_bandits.compiled.views import aligned_zeros
from gym_bandits.exact.answers import softmax
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


@inline
def preference_change(
    step_size: float, reward: float, baseline: float, chosen: Numbers, probability: Numbers
) -> Numbers:
    """Equation 2.12: α (R − B) (1[a = A] − π(a))."""
    return step_size * (reward - baseline) * score(chosen, probability)


class GradientBanditKernel(NamedTuple):
    """Many independent runs at once. The run is the last index, so that one instruction serves several."""

    preferences: Array  # H: [context, arm, run]
    mean_reward: Array  # [context, run]
    pulls: Array  # [context, run]
    policy: SoftmaxBlock
    scratch_baseline: Array  # [run]
    step_size: float
    baseline_is_constant: bool
    constant_baseline: float
    includes_this_reward: bool
    favours_recent_rewards: bool
    baseline_step_size: float
    random: Streams

    def look(self, step: Step, runs: range) -> None:
        """Equation 2.11: π = softmax(H)."""
        self.policy.normalise(self.preferences[0], runs)

    def act(self, step: Step, runs: range) -> None:
        self.policy.choose(self.random, step.action, runs)

    def update(self, step: Step, runs: range) -> None:
        baseline = self.scratch_baseline
        self.find_baseline(step, runs, baseline)
        for arm in range(self.preferences.shape[1]):
            for run in runs:
                chosen = 1.0 if step.action[run] == arm else 0.0
                probability = self.policy.probability(arm, run)
                change = preference_change(self.step_size, step.reward[run], baseline[run], chosen, probability)
                self.preferences[self.context(step, run), arm, run] += change

    def find_baseline(self, step: Step, runs: range, baseline: Array) -> None:
        """B for this pull. The running mean then takes the reward in, as in equation 2.3."""
        if self.baseline_is_constant:
            for run in runs:
                baseline[run] = self.constant_baseline
            return
        for run in runs:
            context = self.context(step, run)
            reward = step.reward[run]
            pulls = self.pulls[context, run] + 1
            stored_mean = self.mean_reward[context, run]
            old_mean = reward if pulls == 1 else stored_mean  # The book starts from the first reward.
            rate = self.baseline_step_size if self.favours_recent_rewards else 1 / pulls
            new_mean = old_mean + rate * (reward - old_mean)
            self.pulls[context, run] = pulls
            self.mean_reward[context, run] = new_mean
            baseline[run] = new_mean if self.includes_this_reward else old_mean

    def context(self, step: Step, run: int) -> int:
        """A plain bandit has only one. `PerContextKernel` has several."""
        return 0

    def probabilities(self, observations: Array) -> Array:
        return softmax(self.preferences[observations].transpose(2, 0, 1))

    def stored(self) -> Stored:
        """The first run's."""
        learned = {name: getattr(self, name)[..., 0] for name in ("preferences", "mean_reward", "pulls")}
        return learned | {"random": self.random}


class PerContextKernel(GradientBanditKernel):
    """A class of its own, because a constant context lets the compiler read neighbouring runs together."""

    def look(self, step: Step, runs: range) -> None:
        present = self.policy.scratch_weights
        for arm in range(len(present)):
            for run in runs:
                present[arm, run] = self.preferences[self.context(step, run), arm, run]
        self.policy.normalise(present, runs)

    def context(self, step: Step, run: int) -> int:
        return int(step.observation[run])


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
    def optimizer_name(self) -> str:
        return "plain ascent"

    @property
    def preferences(self) -> Array:
        """H, as [context, arm]."""
        return np.asarray(self.kernel.preferences[..., 0])

    def search_spaces(self, budget: Budget) -> list[Space]:
        return [Space([Axis("step_size", 1e-3, 10)])]

    def make_kernel(self, random: Streams) -> GradientBanditKernel:
        contexts = self.observation_count
        arms = self.action_count
        runs = random.runs
        return (GradientBanditKernel if contexts == 1 else PerContextKernel)(
            preferences=aligned_zeros((contexts, arms, runs)),
            mean_reward=aligned_zeros((contexts, runs)),
            pulls=aligned_zeros((contexts, runs)),
            policy=SoftmaxBlock.blank(arms, runs),
            scratch_baseline=aligned_zeros(runs),
            step_size=self.step_size,
            baseline_is_constant=self.baseline not in ("mean", "mean_inclusive"),
            constant_baseline=0.0 if isinstance(self.baseline, str) else self.baseline,
            includes_this_reward=self.baseline == "mean_inclusive",
            favours_recent_rewards=self.baseline_step_size is not None,
            baseline_step_size=self.baseline_step_size or 0.0,
            random=random,
        )
