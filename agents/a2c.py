"""Advantage actor-critic (Mnih et al., 2016), update for update as Stable-Baselines3 computes it."""

import math
from typing import Any, NamedTuple

import numpy as np

from agents.estimators.advantages import GAE
from agents.parts.optimizers import Optimizer, RMSprop
from agents.parts.schedules import Schedule
from agents.parts.trajectory import Trajectory
from agents.policies.function import Function, load_all
from agents.policies.policy import Policy
from agents.twins.agent import EnvOrMaker
from agents.twins.losses import UPDATE, Losses
from agents.twins.on_policy import JointOptimizer, OnPolicyTwin, TwinLearner
from agents.twins.sde import HeldNoise
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import outlined
from gym_bandits.streams import Streams


class A2CRule(NamedTuple):
    policy: Policy
    estimator: GAE
    optimizer: JointOptimizer
    exploration: HeldNoise  # Only with use_sde.
    learning_rate: Schedule
    ent_coef: float
    vf_coef: float
    passes: Array  # [run]: one for each rollout so far.
    losses: Losses

    @outlined
    def learn(self, run: int, rollout: Trajectory) -> None:
        """One step up the rollout's mean of Aₜ log π(Aₜ|Sₜ) + ent_coef × entropy − vf_coef × (v − target)²."""
        advantages = self.estimator.weigh(run, rollout)
        every_step = range(len(advantages))
        self.losses.begin_update(run, rollout)
        self.add_policy_gradient(run, rollout, advantages, every_step)
        value_loss = self.estimator.add_value_gradient(run, rollout, every_step, self.vf_coef, clip=math.inf)
        self.losses.note_minibatch(run, value_loss, divergence=0.0)
        learning_rate = self.learning_rate.at(rollout.progress)
        self.optimizer.ascend_both(run, self.policy.function, self.estimator.critic, learning_rate)
        self.passes[run] += 1

    def add_policy_gradient(self, run: int, rollout: Trajectory, advantages: Array, every_step: range) -> None:
        centre, scale = self.estimator.normalisation(advantages, every_step)
        share = 1 / len(every_step)
        load_all(self.policy.function, run, rollout.observation, every_step, rollout.slots)
        for t in every_step:
            choice = self.policy.choice(run, rollout, t, rollout.slots[t])
            advantage = (advantages[t] - centre) / scale
            choice.add_score(share * advantage)
            choice.add_entropy_slope(share * self.ent_coef)
            self.losses.note_choice(run, choice, advantage * choice.log_probability(), False, share)

    def logged(self) -> dict[str, float]:
        return {"policy_loss": -self.losses.means(UPDATE).objective}


class FastA2C(OnPolicyTwin):
    """A compiled twin of SB3's A2C, with its arguments and defaults."""

    algorithm = "a2c"

    def __init__(
        self,
        env: EnvOrMaker,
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
        n_envs: int = 1,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        **others: Any,
    ) -> None:
        super().__init__(env, n_envs, policy, policy_kwargs, features, initial_policy, seed, others)
        self._take(n_steps, gamma, gae_lambda, ent_coef, vf_coef, max_grad_norm, normalize_advantage)
        self._take_sde(use_sde, sde_sample_freq)
        self.learning_rate = self._schedule("learning_rate", learning_rate)
        self.rms_prop_eps = checks.positive("rms_prop_eps", rms_prop_eps, 1e30)
        self.use_rms_prop = checks.flag("use_rms_prop", use_rms_prop)
        self.optimizer = "rms_prop" if self.use_rms_prop else "adam"

    def make_optimizer(self, function: Function) -> Optimizer:
        return RMSprop.fresh(function, self.rms_prop_eps) if self.use_rms_prop else super().make_optimizer(function)

    def make_kernel(self, random: Streams) -> TwinLearner:
        rule = A2CRule(
            *self._make_parts(random, self.rollout_size),
            learning_rate=self.learning_rate,
            ent_coef=self.ent_coef,
            vf_coef=self.vf_coef,
            passes=np.zeros(random.runs, np.int64),
            losses=Losses.blank(),
        )
        return self._make_learner(rule, random)
