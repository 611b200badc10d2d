"""Proximal policy optimisation (Schulman et al., 2017), update for update as Stable-Baselines3 computes it."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.estimators.objectives import clipped_objective
from agents.parts.schedules import Horizon, Schedule
from agents.twins.on_policy import Learner, OnPolicyTwin
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import outlined
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams

_LOSSES = ("policy_gradient_loss", "value_loss", "entropy_loss", "clip_fraction", "approx_kl", "loss")
_OTHERS = ("explained_variance", "learning_rate", "clip_range", "clip_range_vf")


class PPOKernel(NamedTuple):
    learner: Learner
    scratch_old_logs: Array  # [step]: log π(Aₜ|Sₜ), as it was during the rollout.
    scratch_minibatch: Array  # The first run's latest, of each of `_LOSSES`.
    scratch_losses: Array  # And those of its latest rollout, with `_OTHERS`.
    updates: Array  # [run]: epochs so far.
    horizon: Horizon
    learning_rate: Schedule
    clip_range: Schedule
    clip_range_vf: Schedule  # Infinite where values are not clipped.
    n_epochs: int
    ent_coef: float
    vf_coef: float
    target_kl: float  # Infinite where there is none.
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.learner.policy.act(step, run, self.random)

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            if self.learner.store(step, run):
                self.learn(run, self.learner.estimate(step, run), self.horizon.share_done(step, run))

    @outlined
    def learn(self, run: int, order: Array, done: float) -> None:
        """Algorithm 1: several epochs over the rollout, in shuffled minibatches."""
        learner, size = self.learner, len(self.learner.scratch_slots)
        rate, clip, value_clip = self.learning_rate.at(done), self.clip_range.at(done), self.clip_range_vf.at(done)
        self.note_old_policy(run, order)
        self.begin_losses(run, order, rate, clip, value_clip)
        minibatches = 0
        for _ in range(self.n_epochs):
            self.updates[run] += 1
            self.random.permute(run, order)
            for first in range(0, len(order), size):
                divergence = self.add_gradient(run, order[first : first + size], clip, value_clip)
                minibatches += 1
                self.average_losses(run, minibatches, first // size + 1)
                if divergence > 1.5 * self.target_kl:
                    learner.discard(run)
                    return
                learner.ascend(run, rate)

    def add_gradient(self, run: int, batch: Array, clip: float, value_clip: float) -> float:
        """Equation 9: the clipped objective − c₁ (v − target)² + c₂ entropy. Gives the KL from the old policy."""
        learner, head, share = self.learner, self.learner.policy.head, 1 / len(batch)
        learner.load(learner.policy.function, run, batch)
        learner.load(learner.critic, run, batch)
        centre, scale = learner.normalisation(batch)
        gain = squares = entropy = clipped = divergence = 0.0
        for place, t in enumerate(batch):
            policy = learner.distribution(run, place, t)
            log_ratio = head.log_probability(policy, learner.rollout.action[run, t]) - self.scratch_old_logs[t]
            ratio = math.exp(log_ratio)
            objective, slope = clipped_objective(ratio, (learner.scratch_advantages[t] - centre) / scale, clip, clip)
            change = learner.value(run, place) - learner.scratch_values[t]
            error = learner.scratch_advantages[t] - min(max(change, -value_clip), value_clip)
            value_slope = 2 * self.vf_coef * error * (abs(change) <= value_clip)
            learner.add_slopes(run, place, t, policy, share * slope, share * self.ent_coef, share * value_slope)
            divergence += share * (ratio - 1 - log_ratio)
            if run == 0:
                gain, squares = gain + share * objective, squares + share * error**2
                entropy, clipped = entropy + share * learner.entropy(policy), clipped + share * (abs(ratio - 1) > clip)
        loss = -gain + self.vf_coef * squares - self.ent_coef * entropy
        for index, value in enumerate((-gain, squares, -entropy, clipped, divergence, loss)):
            self.scratch_minibatch[index] = value
        return divergence

    def note_old_policy(self, run: int, order: Array) -> None:
        learner, size = self.learner, len(self.learner.scratch_slots)
        for first in range(0, len(order), size):
            learner.load(learner.policy.function, run, order[first : first + size])
            for place, t in enumerate(order[first : first + size]):
                policy, action = learner.distribution(run, place, t), learner.rollout.action[run, t]
                self.scratch_old_logs[t] = learner.policy.head.log_probability(policy, action)
            learner.policy.function.release()

    def begin_losses(self, run: int, order: Array, rate: float, clip: float, value_clip: float) -> None:
        if run == 0:
            for index, value in enumerate((self.learner.explained_variance(order), rate, clip, value_clip)):
                self.scratch_losses[len(_LOSSES) + index] = value

    def average_losses(self, run: int, in_rollout: int, in_epoch: int) -> None:
        """As SB3 logs them: four over the rollout, the KL over the last epoch, and the last loss."""
        if run == 0:
            for index, count in enumerate((in_rollout, in_rollout, in_rollout, in_rollout, in_epoch, 1)):
                earlier = self.scratch_losses[index] if count > 1 else 0.0
                self.scratch_losses[index] = earlier + (self.scratch_minibatch[index] - earlier) / count

    def resume(self, runs: range) -> None:
        self.learner.resume(runs)

    def abandon_episode(self) -> None:
        self.learner.abandon_episode()

    def has_updated(self) -> Array:
        return self.updates > 0

    def update_counts(self) -> Array:
        return self.learner.rollout.completed

    def probabilities(self, observations: Array) -> Array:
        return self.learner.policy.probabilities(observations)

    def latest_losses(self) -> dict[str, float]:
        return self.learner.as_logged(dict(zip(_LOSSES + _OTHERS, self.scratch_losses, strict=True)), self.updates[0])

    def stored(self) -> Stored:
        return {"": self.learner, "updates": self.updates, "horizon": self.horizon, "random": self.random}


class FastPPO(OnPolicyTwin):
    """A compiled twin of SB3's PPO, with its arguments and defaults."""

    algorithm = "ppo"

    def __init__(
        self,
        env: Env | str,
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
        **others: Any,
    ) -> None:
        super().__init__(env, policy, policy_kwargs, features, initial_policy, seed, others)
        self._take(n_steps, gamma, gae_lambda, ent_coef, vf_coef, max_grad_norm, normalize_advantage)
        self.learning_rate = self._schedule("learning_rate", learning_rate)
        self.clip_range = self._schedule("clip_range", clip_range)
        never = Schedule(math.inf, math.inf)
        self.clip_range_vf = never if clip_range_vf is None else self._schedule("clip_range_vf", clip_range_vf)
        self.batch_size = checks.integer("batch_size", batch_size, 1 + self.normalize_advantage, 10**8)
        self.n_epochs = checks.integer("n_epochs", n_epochs, 1, 10**4)
        self.target_kl = math.inf if target_kl is None else checks.number("target_kl", target_kl, 0)

    def make_kernel(self, random: Streams) -> PPOKernel:
        return PPOKernel(
            learner=self.make_learner(random, min(self.batch_size, self.n_steps), self._adam),
            scratch_old_logs=np.zeros(self.n_steps),
            scratch_minibatch=np.zeros(len(_LOSSES)),
            scratch_losses=np.full(len(_LOSSES + _OTHERS), np.nan),
            updates=np.zeros(random.runs, np.int64),
            horizon=Horizon.unknown(),
            learning_rate=self.learning_rate,
            clip_range=self.clip_range,
            clip_range_vf=self.clip_range_vf,
            n_epochs=self.n_epochs,
            ent_coef=self.ent_coef,
            vf_coef=self.vf_coef,
            target_kl=self.target_kl,
            random=random,
        )
