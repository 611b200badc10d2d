"""REINFORCE, the Monte Carlo policy gradient of §13.3 and §13.4."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.ranges import Axis, Space
from agents.estimators import baselines, critics
from agents.estimators.returns import discounted_sums
from agents.estimators.timed_value import TimedValue
from agents.parts import optimizers
from agents.parts.episodes import Episodes
from agents.parts.learner import Learner
from agents.parts.trajectory import Buffer, Trajectory
from agents.policies.episodic import EpisodicAgent
from agents.policies.policy import Policy
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.streams import Streams


class ReinforceRule(NamedTuple):
    policy: Policy
    estimator: ReturnLessBaseline
    optimizer: optimizers.Optimizer
    step_size: float
    entropy: float

    def learn(self, run: int, steps: Trajectory) -> None:
        """§13.4, summed over an episode: θ += α Σₜ γᵗ (Gₜ − bₜ) ∇ log π(Aₜ|Sₜ), with any entropy bonus.

        Several episodes are averaged.
        """
        weights = self.estimator.weigh(run, steps)
        for t in range(len(weights)):
            self.policy.add_score(run, steps, t, weights[t], self.entropy / steps.episodes)
        self.estimator.learn(run, steps)  # After weighing, so that the baseline is independent of these actions.
        self.optimizer.ascend(run, self.policy.function, self.step_size)

    def stored(self) -> Stored:
        optimizer = optimizers.stored_with(self.optimizer, self.policy.function)
        return {"policy": self.policy, "": self.estimator, "optimizer": optimizer}


class ReturnLessBaseline(NamedTuple):
    baseline: baselines.Baseline
    gamma: float
    step_discount: float  # The γ of γᵗ, which is 1 where that factor is dropped.
    credits_total: bool  # Whether each action is credited with G₀ in place of Gₜ.

    def weigh(self, run: int, steps: Trajectory) -> Array:
        """γᵗ (Gₜ − bₜ), over the number of episodes."""
        self.find_returns(steps)
        baselines.prepare(self.baseline, run, steps)
        share = 1 / steps.episodes
        discount = 1.0
        for t in range(len(steps.weights)):
            discount = 1.0 if steps.time[t] == 0 else discount * self.step_discount
            steps.weights[t] = share * discount * (steps.credit[t] - self.baseline.value(run, steps, t))
        return steps.weights

    def learn(self, run: int, steps: Trajectory) -> None:
        baselines.learn(self.baseline, run, steps)

    def find_returns(self, steps: Trajectory) -> None:
        discounted_sums(steps, steps.reward, self.gamma, steps.returns)
        if self.credits_total:
            for t in range(len(steps.returns)):
                steps.credit[t] = steps.returns[t - int(steps.time[t])]


class Reinforce(EpisodicAgent):
    """The Monte Carlo policy gradient.

    `policy` is "table" for discrete observations and actions, "linear" with `features`, and otherwise "mlp". A given
    `step_size` makes a table or a linear policy follow the book's update, "sgd". Otherwise `optimizer` is "adam",
    or for a table of over 2,000 cells "lazy_adam".
    """

    def __init__(
        self,
        env: inspection.Env | str,
        step_size: float | None = None,
        gamma: float = 1.0,
        returns: str = "to_go",
        discount_steps: bool = True,
        baseline: str = "value",
        value_step_size: float | None = None,
        episodes_per_update: int | None = None,
        entropy: float = 0.0,
        optimizer: str | None = None,
        initial_policy: Any = None,
        policy: str | None = None,
        hidden: tuple[int, ...] = (32,),
        seed: int | None = None,
        features: Any = None,
    ) -> None:
        super().__init__(env, policy, features, hidden, initial_policy, seed)
        is_network = self.policy == "mlp"
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.entropy = checks.number("entropy", entropy, 0)
        self.returns = checks.choice("returns", returns, ("to_go", "total"))
        self.discount_steps = checks.flag("discount_steps", discount_steps)
        self.baseline = checks.choice("baseline", baseline, ("none", "mean", "value", "leave_one_out"))
        self._choose_optimizer(optimizer, step_size, sgd=2**-9, adam=0.02 if is_network else 0.01)

        value_step_size = checks.given(value_step_size, 0.02 if is_network else 0.05)
        self.value_step_size = checks.number("value_step_size", value_step_size, 0, 1)

        fewest = 2 if baseline == "leave_one_out" else 1
        episodes = checks.given(episodes_per_update, 8 if is_network or fewest > 1 else 1)
        self.episodes_per_update = checks.integer(f"with {baseline=}, episodes_per_update", episodes, fewest, 100_000)
        checks.fits("episodes_per_update × the longest episode", self.episodes_per_update, self.longest_episode)
        self._settle(value_step_size=self.value_step_size, episodes_per_update=self.episodes_per_update)

    @property
    def values(self) -> Array:
        """The value baseline, as [observation]. Other baselines learn none, so theirs are 0."""
        baseline = self.kernel.rule.estimator.baseline
        if isinstance(baseline, TimedValue):
            raise AttributeError("a network's baseline depends on the time too, so a state has no one value")
        if isinstance(baseline, baselines.StateValue):
            return critics.values_of(self, baseline.critic)
        return np.zeros(self.observation_count)

    def search_spaces(self, budget: Budget) -> list[Space]:
        others = []
        if self.policy == "mlp":
            fewest = 2 if self.baseline == "leave_one_out" else 1
            others.append(Axis.of_counts("episodes_per_update", 1, 8, fewest, 128))
        elif self.baseline == "value":
            others.append(Axis("value_step_size", 0.01, 0.2, most=1))
        return self._spaces_by_optimizer(sgd=(1e-4, 10), adam=(2e-3, 0.5), others=others)

    def make_baseline(self, random: Streams) -> baselines.Baseline:
        match self.baseline:
            case "none":
                return baselines.NoBaseline()
            case "mean":
                return baselines.MeanReturn.fresh(random.runs)
            case "leave_one_out":
                return baselines.LeaveOneOut(np.zeros(self.longest_episode))
        critic = critics.make_critic(self, random, self.value_step_size)
        return TimedValue.fresh(critic, self.longest_episode) if self.policy == "mlp" else baselines.StateValue(critic)

    def make_kernel(self, random: Streams) -> Learner:
        policy = self.make_policy(random)
        baseline = self.make_baseline(random)
        estimator = ReturnLessBaseline(
            baseline=baseline,
            gamma=self.gamma,
            step_discount=self.gamma if self.discount_steps and self.returns == "to_go" else 1.0,
            credits_total=self.returns == "total",
        )
        rule = ReinforceRule(policy, estimator, self.make_optimizer(policy.function), self.step_size, self.entropy)
        # With no data yet, these baselines equal the return, so the first update is 0.
        idle_updates = 1 if isinstance(baseline, TimedValue | baselines.MeanReturn) else 0
        return Learner.of(rule, self._make_collector(random.runs), random, idle_updates)

    def _make_collector(self, runs: int) -> Episodes:
        first_cut = self.longest_episode
        if self.policy == "mlp" and not inspection.time_limit(self.env):
            first_cut = min(100, first_cut)  # The env may never end an episode.
        buffer = Buffer.blank(self.blank_step(runs), self.episodes_per_update * self.longest_episode)
        if self.returns == "total":
            buffer = buffer._replace(scratch_credit=np.zeros_like(buffer.scratch_returns))
        return Episodes.of(buffer, self.episodes_per_update, self.longest_episode, first_cut)
