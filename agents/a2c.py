"""Advantage actor-critic (Mnih et al., 2016), update for update as Stable-Baselines3 computes it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.parts.optimizers import RMSprop
from agents.parts.schedules import Horizon, Schedule
from agents.twins.on_policy import Learner, OnPolicyTwin
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import outlined
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams

_LOSSES = ("policy_loss", "value_loss", "entropy_loss", "explained_variance", "learning_rate")


class A2CKernel(NamedTuple):
    learner: Learner
    scratch_losses: Array  # The first run's latest, of each of `_LOSSES`.
    updates: Array  # [run]
    horizon: Horizon
    learning_rate: Schedule
    ent_coef: float
    vf_coef: float
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.learner.policy.act(step, run, self.random)

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            if self.learner.store(step, run):
                rate = self.learning_rate.at(self.horizon.share_done(step, run))
                self.learn(run, self.learner.estimate(step, run), rate)

    @outlined
    def learn(self, run: int, batch: Array, rate: float) -> None:
        """One step up the rollout's mean of A log π(Aₜ|Sₜ) − c₁ (v − target)² + c₂ entropy."""
        learner, head, share = self.learner, self.learner.policy.head, 1 / len(batch)
        learner.load(learner.policy.function, run, batch)
        learner.load(learner.critic, run, batch)
        centre, scale = learner.normalisation(batch)
        gain = squares = entropy = 0.0
        for place, t in enumerate(batch):
            policy, advantage = learner.distribution(run, place, t), (learner.scratch_advantages[t] - centre) / scale
            error = learner.target(t) - learner.value(run, place)
            value_slope = 2 * self.vf_coef * error
            learner.add_slopes(run, place, t, policy, share * advantage, share * self.ent_coef, share * value_slope)
            if run == 0:
                gain += share * advantage * head.log_probability(policy, learner.rollout.action[run, t])
                squares, entropy = squares + share * error**2, entropy + share * learner.entropy(policy)
        learner.ascend(run, rate)
        self.updates[run] += 1
        if run == 0:
            for index, value in enumerate((-gain, squares, -entropy, learner.explained_variance(batch), rate)):
                self.scratch_losses[index] = value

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
        return self.learner.as_logged(dict(zip(_LOSSES, self.scratch_losses, strict=True)), self.updates[0])

    def stored(self) -> Stored:
        return {"": self.learner, "updates": self.updates, "horizon": self.horizon, "random": self.random}


class FastA2C(OnPolicyTwin):
    """A compiled twin of SB3's A2C, with its arguments and defaults."""

    algorithm = "a2c"

    def __init__(
        self,
        env: Env | str,
        learning_rate: float | str = 7e-4,
        n_steps: int = 5,
        gamma: float = 0.99,
        gae_lambda: float = 1.0,
        ent_coef: float = 0.0,
        vf_coef: float = 0.5,
        max_grad_norm: float = 0.5,
        rms_prop_eps: float = 1e-5,
        use_rms_prop: bool = True,
        normalize_advantage: bool = False,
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
        self.rms_prop_eps = checks.positive("rms_prop_eps", rms_prop_eps, 1e30)
        self.use_rms_prop = checks.flag("use_rms_prop", use_rms_prop)

    @property
    def optimizer_name(self) -> str:
        return "RMSprop" if self.use_rms_prop else "Adam"

    def make_kernel(self, random: Streams) -> A2CKernel:
        optimizer = partial(RMSprop.fresh, epsilon=self.rms_prop_eps) if self.use_rms_prop else self._adam
        return A2CKernel(
            learner=self.make_learner(random, self.n_steps, optimizer),
            scratch_losses=np.full(len(_LOSSES), np.nan),
            updates=np.zeros(random.runs, np.int64),
            horizon=Horizon.unknown(),
            learning_rate=self.learning_rate,
            ent_coef=self.ent_coef,
            vf_coef=self.vf_coef,
            random=random,
        )
