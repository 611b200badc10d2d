"""Proximal policy optimisation (Schulman et al., 2017), update for update as Stable-Baselines3 computes it."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.estimators.advantages import GAE
from agents.estimators.objectives import Clipped
from agents.parts import optimizers
from agents.parts.schedules import Schedule
from agents.parts.trajectory import Trajectory
from agents.policies.function import load_all
from agents.policies.policy import Policy
from agents.twins.agent import EnvOrMaker
from agents.twins.losses import EPOCH, MINIBATCH, UPDATE, Losses
from agents.twins.on_policy import JointOptimizer, OnPolicyTwin, TwinLearner
from agents.twins.sde import HeldNoise
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import outlined
from gym_bandits.streams import Streams


class PPORule(NamedTuple):
    policy: Policy
    estimator: GAE
    optimizer: JointOptimizer
    exploration: HeldNoise  # Only with use_sde.
    learning_rate: Schedule
    clip_range: Schedule
    clip_range_vf: Schedule  # Infinite where values are not clipped.
    n_epochs: int
    batch_size: int
    ent_coef: float
    vf_coef: float
    target_kl: float  # Infinite where there is none.
    passes: Array  # [run]: the epochs so far, which SB3 counts as its updates.
    losses: Losses
    scratch_order: Array  # [step]
    random: Streams

    @outlined
    def learn(self, run: int, rollout: Trajectory) -> None:
        """Algorithm 1: several epochs over the rollout, in shuffled minibatches. Each takes a step up equation 9."""
        actor = self.policy.function
        critic = self.estimator.critic
        value_clip = self.clip_range_vf.at(rollout.progress)
        advantages = self.estimator.weigh(run, rollout)
        self.note_old_policy(run, rollout)
        self.losses.begin_update(run, rollout)

        order = self.scratch_order[: len(advantages)]
        for _ in range(self.n_epochs):
            self.passes[run] += 1
            self.losses.begin(run, EPOCH)
            self.random.permute(run, order)  # It now holds every step, in a random order.
            for first in range(0, len(order), self.batch_size):
                minibatch = order[first : first + self.batch_size]
                self.losses.begin(run, MINIBATCH)
                divergence = self.add_policy_gradient(run, rollout, advantages, minibatch)
                value_loss = self.estimator.add_value_gradient(run, rollout, minibatch, self.vf_coef, value_clip)
                self.losses.note_minibatch(run, value_loss, divergence)
                if divergence > 1.5 * self.target_kl:  # Where SB3 stops early.
                    optimizers.discard(run, actor)
                    optimizers.discard(run, critic)
                    return
                self.optimizer.ascend_both(run, actor, critic, self.learning_rate.at(rollout.progress))

    def add_policy_gradient(self, run: int, rollout: Trajectory, advantages: Array, minibatch: Array) -> float:
        """Add ∇ (the clipped objective + ent_coef × entropy). Gives the KL, estimated as the mean of r − 1 − log r."""
        clip = self.clip_range.at(rollout.progress)
        objective = Clipped(clip, clip)
        centre, scale = self.estimator.normalisation(advantages, minibatch)
        share = 1 / len(minibatch)
        divergence = 0.0
        load_all(self.policy.function, run, rollout.observation, minibatch, rollout.slots)
        for t in minibatch:
            choice = self.policy.choice(run, rollout, t, rollout.slots[t])
            advantage = (advantages[t] - centre) / scale
            log_ratio = choice.log_probability() - rollout.log_probability[t]
            ratio = math.exp(log_ratio)
            choice.add_score(share * objective.slope(advantage, ratio))
            choice.add_entropy_slope(share * self.ent_coef)
            divergence += share * (ratio - 1 - log_ratio)
            self.losses.note_choice(run, choice, objective.value(advantage, ratio), abs(ratio - 1) > clip, share)
        return divergence

    def note_old_policy(self, run: int, rollout: Trajectory) -> None:
        count = len(rollout.reward)
        for first in range(0, count, self.batch_size):
            batch = range(first, min(first + self.batch_size, count))
            load_all(self.policy.function, run, rollout.observation, batch, rollout.slots)
            for t in batch:
                rollout.log_probability[t] = self.policy.choice(run, rollout, t, rollout.slots[t]).log_probability()
            self.policy.function.release()

    def logged(self) -> dict[str, float]:
        last = self.losses.means(MINIBATCH)
        return {
            "policy_gradient_loss": -self.losses.means(UPDATE).objective,
            "clip_fraction": self.losses.means(UPDATE).clipped,
            "approx_kl": self.losses.means(EPOCH).divergence,
            "loss": -last.objective + self.vf_coef * last.value_loss - self.ent_coef * last.entropy,
            "clip_range": self.clip_range.at(self.losses.progress),
            "clip_range_vf": self.clip_range_vf.at(self.losses.progress),
        }


class FastPPO(OnPolicyTwin):
    """A compiled twin of SB3's PPO, with its arguments and defaults."""

    algorithm = "ppo"

    def __init__(
        self,
        env: EnvOrMaker,
        learning_rate: float | str = 3e-4,
        n_steps: int = 2048,
        batch_size: int = 64,
        n_epochs: int = 10,
        gamma: float = 0.99,
        gae_lambda: float = 0.95,
        clip_range: float | str = 0.2,
        clip_range_vf: float | str | None = None,
        normalize_advantage: bool = True,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        target_kl: float | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        policy: str = "mlp",
        features: Any = None,
        initial_policy: Any = None,
        seed: int | None = None,
        n_envs: int = 1,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        **others: Any,
    ) -> None:
        super().__init__(env, n_envs, policy, policy_kwargs, features, initial_policy, seed, others)
        self._take(n_steps, gamma, gae_lambda, ent_coef, vf_coef, max_grad_norm, normalize_advantage)
        self._take_sde(use_sde, sde_sample_freq)
        self.learning_rate = self._schedule("learning_rate", learning_rate)
        self.clip_range = self._schedule("clip_range", clip_range)
        never = Schedule(math.inf, math.inf)
        self.clip_range_vf = never if clip_range_vf is None else self._schedule("clip_range_vf", clip_range_vf)
        self.batch_size = checks.integer("batch_size", batch_size, 2 if self.normalize_advantage else 1, 10**8)
        self.n_epochs = checks.integer("n_epochs", n_epochs, 1, 10**4)
        self.target_kl = math.inf if target_kl is None else checks.number("target_kl", target_kl, 0)

    def make_kernel(self, random: Streams) -> TwinLearner:
        batch_size = min(self.batch_size, self.rollout_size)
        rule = PPORule(
            *self._make_parts(random, batch_size),
            learning_rate=self.learning_rate,
            clip_range=self.clip_range,
            clip_range_vf=self.clip_range_vf,
            n_epochs=self.n_epochs,
            batch_size=batch_size,
            ent_coef=self.ent_coef,
            vf_coef=self.vf_coef,
            target_kl=self.target_kl,
            passes=np.zeros(random.runs, np.int64),
            losses=Losses.blank(),
            scratch_order=np.zeros(self.rollout_size, np.uint32),
            random=random,
        )
        return self._make_learner(rule, random)
