"""Group relative policy optimisation (Shao et al., 2024) and its kin: REINFORCE with a group as the baseline."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.core import stepping
from agents.core.base import OnStep
from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.estimators.groups import Group, GroupWeights
from agents.estimators.objectives import clipped_objective, corrected_kl_slope, kl_slope
from agents.parts import optimizers
from agents.parts.batch import Batch, Steps
from agents.parts.starts import Starts
from agents.policies.episodic import EpisodicAgent
from agents.policies.policy import FirstPolicy, Policy
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.envs.base import EnvKernel, KernelEnv, Observation
from gym_bandits.exact.groups import MOST_GROUP_SIZE, require_even_handed
from gym_bandits.streams import Streams


class GRPOKernel(NamedTuple):
    def learn(self, run: int, steps: Steps) -> None:
        """θ += α Σᵢ wᵢ ∇ log π(episode i), once for each epoch."""
        self.score_episodes(run, steps)
        self.group.weigh()
        for epoch in range(self.epochs):
            self.add_gradient(run, steps, epoch)
            self.optimizer.ascend(run, self.policy.function, self.step_size)

    def score_episodes(self, run: int, steps: Steps) -> None:
        """An episode's reward is its return, less β (log π − log π_ref) at each step if the KL is in the reward."""
        group, episode = self.group, -1
        for t in range(len(steps.time)):
            reward = steps.reward[t]
            if self.kl_in_reward or self.kl_in_loss or self.epochs > 1:
                self.old_logs[t] = self.policy.log_probability(run, steps, t)
            if self.kl_in_reward:
                reward -= self.kl_in_reward * (self.old_logs[t] - self.reference.log_probability(steps, t))
            episode += steps.time[t] == 0
            group.rewards[episode] = reward + (group.rewards[episode] if steps.time[t] else 0.0)
            group.lengths[episode] = steps.time[t] + 1

    def add_gradient(self, run: int, steps: Steps, epoch: int) -> None:
        """In the first epoch the policy has not moved, so every ratio is 1 and nothing is clipped."""
        episode = -1
        for t in range(len(steps.time)):
            episode += steps.time[t] == 0
            weight, log, ratio = self.group.weights[episode], self.old_logs[t], 1.0
            if epoch:
                log = self.policy.log_probability(run, steps, t)
                ratio = math.exp(log - self.old_logs[t])
                _, weight = clipped_objective(ratio, weight, self.clip_low, self.clip_high)
            if self.kl_in_loss:
                log_ratio = log - self.reference.log_probability(steps, t)
                slope = corrected_kl_slope(log_ratio, ratio) if self.corrects_kl else kl_slope(log_ratio)
                weight -= self.kl_in_loss * self.group.factors[episode] * slope
            self.policy.add_gradient(run, steps, t, weight, 0.0)

    policy: Policy
    reference: FirstPolicy
    optimizer: optimizers.Optimizer
    batch: Batch
    starts: Starts
    group: Group
    old_logs: Array  # [step]: log π(Aₜ|Sₜ), as it was when the group was played.
    updates: Array  # [run]
    step_size: float
    kl_in_reward: float  # One of these two is β, and the other 0.
    kl_in_loss: float
    corrects_kl: bool
    epochs: int
    clip_low: float
    clip_high: float
    random: Streams

    def reset_env(self, env: EnvKernel, step: Step, run: int) -> Observation:
        return self.starts.reset(env, step, run)

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.policy.act(step, run, self.random)

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            self.starts.require_shared(self.batch, step, run)
            is_kept = step.age[run] < self.batch.longest
            if is_kept and len(self.batch.add(step, range(run, run + np.uint64(1)))):
                steps = self.batch.take(run, False)
                self.learn(run, steps)
                self.policy.adapt(run, steps)
                self.starts.renew(run, self.random)
                self.updates[run] += 1

    def resume(self, runs: range) -> None:
        self.policy.resume(runs)

    def abandon_episode(self) -> None:
        self.batch.clear()

    def has_updated(self) -> Array:
        return self.updates > 0

    def update_counts(self) -> Array:
        return self.updates

    def probabilities(self, observations: Array) -> Array:
        return self.policy.probabilities(observations)

    def stored(self) -> Stored:
        own = {name: getattr(self, name) for name in ("policy", "batch", "starts", "updates", "random")}
        return own | {"optimizer": optimizers.stored_with(self.optimizer, self.policy.function)}


class GRPO(EpisodicAgent):
    """Plays a group of episodes from one start, and weighs each against the others.

    `advantage` is "grpo", "dr_grpo", "rloo", "max_rl", "pass_at_k" (with `k`), "none", or your own function of
    `(rewards, lengths)`. `aggregate` is "token", "sequence" or "sum", and by default the method's own.
    `kl_in` is "reward", "loss" or "corrected_loss". `clip` is ε, or a pair for below and above.
    A given `step_size` makes a table or a linear policy follow plain ascent. Otherwise `optimizer` is Adam.
    """

    CODE_ARGUMENTS = ("advantage",)
    _REBUILT = (*EpisodicAgent._REBUILT, "weigh", "advantage")

    def __init__(
        self,
        env: inspection.Env | str,
        step_size: float | None = None,
        group_size: int = 8,
        advantage: Any = "grpo",
        aggregate: str | None = None,
        kl: float = 0.0,
        kl_in: str = "reward",
        epochs: int = 1,
        clip: float | tuple[float, float] = 0.2,
        k: int = 4,
        optimizer: str | None = None,
        initial_policy: Any = None,
        policy: str | None = None,
        features: Any = None,
        hidden: tuple[int, ...] = (32,),
        seed: int | None = None,
    ) -> None:
        super().__init__(env, policy, features, hidden, initial_policy, seed)
        self._choose_optimizer(optimizer, step_size, sgd=0.5, adam=0.01 if self.policy == "mlp" else 0.05)
        self.group_size = self.episodes_per_update = checks.integer("group_size", group_size, 2, MOST_GROUP_SIZE)
        checks.fits("group_size × the longest episode", self.group_size, self.longest_episode)
        self.weigh = GroupWeights(advantage, aggregate, k)
        self.advantage, self.aggregate, self.k = self.weigh.advantage, self.weigh.aggregate, self.weigh.k
        self._settle(aggregate=self.aggregate)
        self.weigh.make_group(self.group_size)
        if callable(self.advantage):
            require_even_handed(self.advantage, self.group_size)
        self.kl = checks.number("kl", kl, 0)
        self.kl_in = checks.choice("kl_in", kl_in, ("reward", "loss", "corrected_loss"))
        self.epochs, bounds = checks.integer("epochs", epochs, 1, 10**4), checks.finite("clip", clip, 0)
        if bounds.shape not in ((), (2,)):
            raise ValueError(f"clip must be a number, or a pair for below and above, not {clip!r}")
        self.clip = np.broadcast_to(bounds, 2).tolist()
        self._was_compiled: bool | None = None

    def reset_env(self) -> Any:
        """In a loop of your own, call this in place of `env.reset()`. It gives the observation of the group's start."""
        return self._reset_env(None if self.env.unwrapped._np_random else self._seed_env())

    def make_kernel(self, random: Streams) -> GRPOKernel:
        policy, longest = self.make_policy(random), self.longest_episode
        return GRPOKernel(
            policy=policy,
            reference=FirstPolicy.of(policy.head, self._first_outputs()),
            optimizer=self.make_optimizer(policy.function),
            batch=Batch.blank(self.blank_step(random.runs), self.group_size, longest, longest),
            starts=Starts.fresh(random),
            group=self.weigh.make_group(self.group_size),
            old_logs=np.zeros(self.group_size * longest),
            updates=np.zeros(random.runs, np.int64),
            step_size=self.step_size,
            kl_in_reward=self.kl * (self.kl_in == "reward"),
            kl_in_loss=self.kl * (self.kl_in != "reward"),
            corrects_kl=self.kl_in == "corrected_loss",
            epochs=self.epochs,
            clip_low=self.clip[0],
            clip_high=self.clip[1],
            random=random,
        )

    def _reset_env(self, seed: int | None = None) -> Any:
        if seed is not None:
            stepping.reset(self.env, seed)
        return stepping.reset_by_key(self.env, int(self.kernel.starts.keys.counters[0]))

    def _learn_on(self, source: KernelEnv | None, budget: Budget, on_step: OnStep | None) -> None:
        """A key gives one start in Gymnasium's env and another in our stand-in for it, so no group spans the two."""
        is_compiled = source is not None
        if self._was_compiled not in (None, is_compiled) and not isinstance(self.env.unwrapped, KernelEnv):
            self._observation = None
        self._was_compiled = is_compiled
        super()._learn_on(source, budget, on_step)
