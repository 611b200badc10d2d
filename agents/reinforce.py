"""REINFORCE, the Monte Carlo policy gradient of §13.3 and §13.4."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.estimators import baselines, critics, returns
from agents.estimators.timed_value import TimedValue
from agents.parts import optimizers
from agents.parts.batch import Batch, Steps
from agents.policies.episodic import EpisodicAgent
from agents.policies.policy import Policy
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.streams import Streams


class ReinforceKernel(NamedTuple):
    def add_gradient(self, run: int, steps: Steps) -> None:
        """Σₜ γᵗ (Gₜ − bₜ) ∇ log π(Aₜ|Sₜ), averaged over the batch's episodes."""
        share, discount = 1 / steps.episodes, 1.0
        for t in range(len(steps.time)):
            discount = discount * self.step_discount if steps.time[t] else 1.0
            advantage = steps.credit[t] - self.baseline.value(run, steps, t)
            self.policy.add_gradient(run, steps, t, share * discount * advantage, share * self.entropy)

    def learn(self, run: int, steps: Steps) -> None:
        """θ += α × that gradient. The baseline learns afterwards, so that it is independent of these actions."""
        returns.returns_to_go(steps.reward, steps.time, self.gamma, steps.returns)
        if self.credits_total:
            returns.total_returns(steps.returns, steps.time, steps.credit)
        baselines.prepare(self.baseline, run, steps)
        self.add_gradient(run, steps)
        self.optimizer.ascend(run, self.policy.function, self.step_size)
        baselines.learn(self.baseline, run, steps)

    policy: Policy
    baseline: baselines.Baseline
    optimizer: optimizers.Optimizer
    batch: Batch
    updates: Array  # [run]
    step_size: float
    gamma: float
    step_discount: float  # The γ of γᵗ, which is 1 where that factor is dropped.
    credits_total: bool
    entropy: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.policy.act(step, run, self.random)

    def update(self, step: Step, runs: range) -> None:
        for run in self.batch.add(step, runs):
            steps = self.batch.take(run, self.credits_total)
            self.learn(run, steps)
            self.updates[run] += 1
            self.policy.adapt(run, steps)

    def resume(self, runs: range) -> None:
        self.policy.resume(runs)

    def abandon_episode(self) -> None:
        self.batch.drop_unfinished()

    def has_updated(self) -> Array:
        return self.updates > isinstance(self.baseline, TimedValue | baselines.MeanReturn)  # Their first is 0.

    def update_counts(self) -> Array:
        return self.updates

    def probabilities(self, observations: Array) -> Array:
        return self.policy.probabilities(observations)

    def stored(self) -> Stored:
        own = {name: getattr(self, name) for name in ("policy", "baseline", "batch", "updates", "random")}
        return own | {"optimizer": optimizers.stored_with(self.optimizer, self.policy.function)}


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
        self.gamma, self.entropy = checks.number("gamma", gamma, 0, 1), checks.number("entropy", entropy, 0)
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
        baseline = self.kernel.baseline
        if isinstance(baseline, TimedValue):
            raise AttributeError("a network's baseline depends on the time too, so a state has no one value")
        if isinstance(baseline, baselines.StateValue):
            return critics.values_of(self, baseline.critic)
        return np.zeros(self.observation_count)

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

    def make_kernel(self, random: Streams) -> ReinforceKernel:
        policy, longest = self.make_policy(random), self.longest_episode
        # A network does not wait 100,000 steps an episode on an env that may never end one.
        may_be_endless = self.policy == "mlp" and not inspection.time_limit(self.env)
        first_piece = min(100, longest) if may_be_endless else longest
        return ReinforceKernel(
            policy=policy,
            baseline=self.make_baseline(random),
            optimizer=self.make_optimizer(policy.function),
            batch=Batch.blank(self.blank_step(random.runs), self.episodes_per_update, first_piece, longest),
            updates=np.zeros(random.runs, np.int64),
            step_size=self.step_size,
            gamma=self.gamma,
            step_discount=self.gamma if self.discount_steps and self.returns == "to_go" else 1.0,
            credits_total=self.returns == "total",
            entropy=self.entropy,
            random=random,
        )
