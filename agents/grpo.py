"""Group relative policy optimisation (Shao et al., 2024) and its kin: REINFORCE with a group as the baseline."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.core import stepping
from agents.core.base import OnStep
from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.ranges import Space
from agents.core.step import Step
from agents.estimators.groups import Group, GroupWeights
from agents.estimators.objectives import Clipped, KLPenalty
from agents.parts import optimizers
from agents.parts.groups import Groups
from agents.parts.learner import Learner
from agents.parts.trajectory import Trajectory
from agents.policies.episodic import EpisodicAgent
from agents.policies.policy import FirstPolicy, Policy
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.envs.base import EnvKernel, KernelEnv, Observation
from gym_bandits.exact.groups import MOST_GROUP_SIZE, require_symmetric
from gym_bandits.streams import Streams


class GRPORule(NamedTuple):
    policy: Policy
    estimator: GroupAdvantage
    objective: Clipped
    penalty: KLPenalty
    optimizer: optimizers.Optimizer
    step_size: float
    epochs: int
    needs_old_policy: bool  # With one epoch and no KL, nothing is compared with it.

    def learn(self, run: int, steps: Trajectory) -> None:
        """For each epoch, one step up Σₜ share × (the clipped objective − β KL).

        With aggregate="sequence" and kl_in="loss", that is the paper's equation 3.
        """
        if self.needs_old_policy:
            for t in range(len(steps.time)):
                steps.log_probability[t] = self.policy.log_probability(run, steps, t)
        weights = self.estimator.weigh(run, steps)
        for epoch in range(self.epochs):
            for t in range(len(weights)):
                log_probability = steps.log_probability[t]
                ratio = 1.0
                slope = weights[t]
                if epoch > 0:  # Until then the policy has not moved, so there is nothing to clip.
                    log_probability = self.policy.log_probability(run, steps, t)
                    ratio = math.exp(log_probability - steps.log_probability[t])
                    slope = self.objective.slope(weights[t], ratio)
                kl_slope = self.estimator.shares[t] * self.penalty.slope(steps, t, log_probability, ratio)
                self.policy.add_score(run, steps, t, slope - kl_slope)
            self.optimizer.ascend(run, self.policy.function, self.step_size)

    def stored(self) -> Stored:
        return {"policy": self.policy, "optimizer": optimizers.stored_with(self.optimizer, self.policy.function)}


class GroupAdvantage(NamedTuple):
    group: Group
    penalty: KLPenalty
    shares: Array  # [step]: its share in the aggregate, such as 1 / the group's tokens.

    def weigh(self, run: int, steps: Trajectory) -> Array:
        """Each step has its episode's advantage, times its share in the aggregate."""
        self.score_episodes(steps)
        self.group.weigh()
        episode = 0
        for t in range(len(steps.time)):
            steps.weights[t] = self.group.weights[episode]
            self.shares[t] = self.group.factors[episode]
            if steps.has_ended(t):
                episode += 1
        return steps.weights

    def score_episodes(self, steps: Trajectory) -> None:
        """An episode's reward is its return, less the KL if that is in the reward."""
        episode = 0
        total = 0.0
        for t in range(len(steps.time)):
            total += steps.reward[t] - self.penalty.taken_from_reward(steps, t)
            if steps.has_ended(t):
                self.group.rewards[episode] = total
                self.group.lengths[episode] = steps.time[t] + 1
                episode += 1
                total = 0.0


class GroupLearner(Learner):
    collector: Groups

    def reset_env(self, env: EnvKernel, step: Step, run: int) -> Observation:
        return self.collector.reset_env(env, step, run)


class GRPO(EpisodicAgent):
    """Plays a group of episodes from one start, and weighs each against the others.

    `advantage` is "grpo", "dr_grpo", "rloo", "max_rl", "pass_at_k" (with `k`), "none", or your own function of
    `(rewards, lengths)`. `aggregate` is "token", "sequence" or "sum", and by default the method's own.
    `kl_in` is "reward", "loss" or "corrected_loss". `clip` is ε, or a pair for below and above.
    A given `step_size` makes a table or a linear policy follow plain ascent. Otherwise `optimizer` is Adam.
    """

    has_responses = True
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
        self.advantage = self.weigh.advantage
        self.aggregate = self.weigh.aggregate
        self.k = self.weigh.k
        self._settle(aggregate=self.aggregate)
        self.weigh.make_group(self.group_size)  # Which checks k against the size.
        if callable(self.advantage):
            require_symmetric(self.advantage, self.group_size)

        self.kl = checks.number("kl", kl, 0)
        self.kl_in = checks.choice("kl_in", kl_in, ("reward", "loss", "corrected_loss"))
        self.epochs = checks.integer("epochs", epochs, 1, 10**4)
        bounds = checks.finite("clip", clip, 0)
        if bounds.shape not in ((), (2,)):
            raise ValueError(f"clip must be a number, or a pair for below and above, not {clip!r}")
        self.clip = np.broadcast_to(bounds, 2).tolist()
        self._was_compiled: bool | None = None

    def reset_env(self) -> Any:
        """In a loop of your own, call this in place of `env.reset()`. It gives the observation of the group's start."""
        return self._reset_env(None if self.env.unwrapped._np_random else self._seed_env())

    def search_spaces(self, budget: Budget) -> list[Space]:
        return self._spaces_by_optimizer(sgd=(0.03, 100), adam=(3e-3, 1), others=[])

    def make_kernel(self, random: Streams) -> GroupLearner:
        policy = self.make_policy(random)
        penalty = KLPenalty(
            reference=FirstPolicy.of(policy.head, self._first_outputs()),
            in_reward=self.kl if self.kl_in == "reward" else 0.0,
            in_loss=0.0 if self.kl_in == "reward" else self.kl,
            is_corrected=self.kl_in == "corrected_loss",
        )
        shares = np.zeros(self.group_size * self.longest_episode)
        rule = GRPORule(
            policy=policy,
            estimator=GroupAdvantage(self.weigh.make_group(self.group_size), penalty, shares),
            objective=Clipped(*self.clip),
            penalty=penalty,
            optimizer=self.make_optimizer(policy.function),
            step_size=self.step_size,
            epochs=self.epochs,
            needs_old_policy=self.epochs > 1 or self.kl > 0,
        )
        groups = Groups.blank(self.blank_step(random.runs), self.group_size, self.longest_episode, random)
        return GroupLearner.of(rule, groups, random)

    def _reset_env(self, seed: int | None = None) -> Any:
        if seed is not None:
            stepping.reset(self.env, seed)
        return stepping.reset_by_key(self.env, int(self.kernel.collector.keys.counters[0]))

    def _learn_on(self, source: KernelEnv | None, budget: Budget, on_step: OnStep | None) -> None:
        """A key gives one start in Gymnasium's env and another in our stand-in for it, so no group spans the two."""
        is_compiled = source is not None
        if self._was_compiled not in (None, is_compiled) and not isinstance(self.env.unwrapped, KernelEnv):
            self._observation = None
        self._was_compiled = is_compiled
        super()._learn_on(source, budget, on_step)
