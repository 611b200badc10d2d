"""What PPO and A2C share: an actor and a critic that learn together from a rollout."""

import math
from typing import Any, ClassVar, NamedTuple

import gymnasium as gym
import numpy as np

from agents.core import short_budgets
from agents.core.actions import Actions, UnclippedActions
from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.step import Step
from agents.estimators.advantages import GAE
from agents.parts import optimizers
from agents.parts.learner import Learner
from agents.parts.rollouts import Rollouts
from agents.policies.function import Function
from agents.policies.heads import Bernoulli, Gaussian
from agents.policies.layers import Layers
from agents.policies.policy import Policy
from agents.policies.table import Table
from agents.twins.agent import Twin
from agents.twins.losses import UPDATE
from agents.twins.sde import HeldNoise, SdeLayers
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.streams import Streams


class JointOptimizer(NamedTuple):
    """The optimisers of an actor and its critic. As in SB3, one norm covers both gradients."""

    of_actor: optimizers.Optimizer
    of_critic: optimizers.Optimizer
    max_grad_norm: float

    def ascend_both(self, run: int, actor: Function, critic: Function, learning_rate: float) -> None:
        squares = optimizers.squared_norm(actor.gradient(run)) + optimizers.squared_norm(critic.gradient(run))
        optimizers.clip(actor.gradient(run), squares, self.max_grad_norm)
        optimizers.clip(critic.gradient(run), squares, self.max_grad_norm)
        self.of_actor.ascend(run, actor, learning_rate)
        self.of_critic.ascend(run, critic, learning_rate)


class TwinLearner(Learner):
    """Its rule has a GAE as its `estimator`, a joint `optimizer`, and `losses`, which `logged` gives SB3's names."""

    rule: Any

    def latest_losses(self) -> dict[str, float]:
        if not self.rule.losses.are_known:
            return {}
        figures = self.rule.logged() | {
            "value_loss": self.rule.losses.means(UPDATE).value_loss,
            "entropy_loss": -self.rule.losses.means(UPDATE).entropy,
            "explained_variance": self.rule.losses.explained_variance,
            "learning_rate": self.rule.learning_rate.at(self.rule.losses.progress),
            "n_updates": self.rule.passes[0],
            "std": self._mean_deviation(),
        }
        return {f"train/{name}": float(value) for name, value in figures.items() if math.isfinite(value)}

    def stored(self) -> Stored:
        actor = self.rule.policy.function
        critic = self.rule.estimator.critic
        parts = {
            "policy": actor,
            "critic": critic,
            "optimizer": optimizers.stored_with(self.rule.optimizer.of_actor, actor),
            "critic.optimizer": optimizers.stored_with(self.rule.optimizer.of_critic, critic),
            "passes": self.rule.passes,
        }
        return super().stored() | {"": parts}

    def _mean_deviation(self) -> float:
        """That of a Gaussian, which is the same for every observation."""
        head = self.policy.head
        if not head.free:
            return math.nan
        normals = np.empty(head.outputs)
        head.distribution(_last_biases(self.policy.function)[0].ravel()[: head.outputs], normals)
        return float(normals[head.free :].mean())


class SdeLearner(TwinLearner):
    """Its rule's `exploration` is noise that it holds from step to step."""

    def act(self, step: Step, runs: range) -> None:
        network = self.rule.policy.function
        exploration = self.rule.exploration
        for run in runs:
            if self.collector.buffer.length[run] // step.copies() % exploration.steps == 0:
                exploration.redraw(run, network, self.random)
            rows = slice(step.rows(run).start, step.rows(run).stop)
            exploration.act(run, network, step.observation[rows], step.action[rows])

    def exploit(self, step: Step, runs: range) -> None:
        """As `predict` does, it draws afresh at each step."""
        for run in runs:
            self.rule.policy.act(step, run, self.random)

    def stored(self) -> Stored:
        return super().stored() | {"exploration": self.rule.exploration}

    def _mean_deviation(self) -> float:
        network = self.rule.policy.function
        return float(np.exp(network.layers.log_std(network.parameters[0]).clip(max=80)).mean())


class OnPolicyTwin(Twin):
    FIXED: ClassVar[dict[str, Any]] = Twin.FIXED | {
        "rollout_buffer_class": None,
        "rollout_buffer_kwargs": None,
    }
    FIXED_POLICY: ClassVar[dict[str, Any]] = Twin.FIXED_POLICY | {
        "full_std": True,
        "use_expln": False,
        "squash_output": False,
    }
    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = Twin.POLICY_DEFAULTS | {
        "activation_fn": "Tanh",
        "ortho_init": True,
        "log_std_init": 0.0,
    }

    def _take(
        self,
        n_steps: int,
        gamma: float,
        gae_lambda: float,
        ent_coef: float,
        vf_coef: float,
        max_grad_norm: float,
        normalize_advantage: bool,
    ) -> None:
        """Check and keep the arguments that both algorithms have."""
        self.normalize_advantage = checks.flag("normalize_advantage", normalize_advantage)
        self.n_steps = checks.integer("n_steps", n_steps, 1, 10**7)
        if self.normalize_advantage and self.rollout_size == 1:
            raise ValueError("with normalize_advantage, n_steps × n_envs must be at least 2")
        checks.fits("n_steps × n_envs", self.rollout_size, most=10**7)
        checks.fits("n_steps × n_envs × an observation's length", self.rollout_size, self.feature_count, most=10**9)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.gae_lambda = checks.number("gae_lambda", gae_lambda, 0, 1)
        self.ent_coef = checks.number("ent_coef", ent_coef, 0, 1e30)
        self.vf_coef = checks.number("vf_coef", vf_coef, 0, 1e30)
        self.max_grad_norm = checks.number("max_grad_norm", max_grad_norm, 0, 1e30)
        checks.number("log_std_init", self._network["log_std_init"], -80, 80)
        checks.flag("ortho_init", self._network["ortho_init"])

    def _take_sde(self, use_sde: bool, sde_sample_freq: int) -> None:
        self.use_sde = checks.flag("use_sde", use_sde)
        self.sde_sample_freq = checks.integer("sde_sample_freq", sde_sample_freq, -(10**7), 10**7)
        has_boxes = isinstance(self.action_space, gym.spaces.Box) and not self._observations.count
        if self.use_sde and not (has_boxes and self.policy == "mlp"):
            raise self._unimplemented("use_sde without a network and Box actions, or with Discrete observations")

    @property
    def rollout_size(self) -> int:
        return self.n_steps * self.n_envs

    def fitted_to(self, budget: Budget) -> dict[str, Any]:
        if not self._gives_way("n_steps", budget):
            return {}
        return short_budgets.fitted_rollout(self.n_steps, budget, self.n_envs)

    def fit(self, kernel: Any, budget: Budget, step: Step) -> Any:
        kernel.collector.shorten_for(budget if self._gives_way("n_steps", budget) else None)
        return super().fit(kernel, budget, step)

    def make_optimizer(self, function: Function) -> optimizers.Optimizer:
        """SB3's ε is 10⁻⁵, but torch's own once `optimizer_kwargs` is given."""
        usual = 1e-5 if self._network["optimizer_kwargs"] is None else 1e-8
        return optimizers.Adam.fresh(function, self._optimizer_option("eps", usual))

    def _make_parts(self, random: Streams, batch_size: int) -> tuple[Policy, GAE, JointOptimizer, HeldNoise]:
        """For minibatches of this size."""
        head = self._head()
        kind = SdeLayers if self.use_sde else Layers
        actor = self._make_network(random, "pi", head.outputs, head.free, batch_size, gain=0.01, kind=kind)
        critic = self._make_network(random, "vf", 1, 0, batch_size, gain=1.0)
        biases = _last_biases(actor)
        if self.initial_policy is not None:
            if self.policy != "table":
                last_weights, _ = actor.layers.split(actor.parameters)[-1]
                last_weights[:] = 0
            biases[:] = self._first_outputs()
        log_std = biases[..., head.outputs - head.free :]
        noise = np.zeros((0, 0, 0, 0))
        if self.use_sde:
            log_std = actor.by_layer(actor.parameters)["log_std"]
            noise = np.zeros((random.runs, self.n_envs, *log_std.shape[1:]))
        log_std[:] = self._network["log_std_init"]
        exploration = HeldNoise(noise, self.sde_sample_freq if self.sde_sample_freq > 0 else self.n_steps)

        policy = Policy.of(actor, head, self._observations.count or 1)
        values = np.zeros(self.rollout_size)
        estimator = GAE(critic, self.gamma, self.gae_lambda, self.normalize_advantage, batch_size, values)
        optimizer = JointOptimizer(self.make_optimizer(actor), self.make_optimizer(critic), self.max_grad_norm)
        return policy, estimator, optimizer, exploration

    def _make_learner(self, rule: Any, random: Streams) -> TwinLearner:
        kind = SdeLearner if self.use_sde else TwinLearner
        return kind.of(rule, Rollouts.blank(self.blank_step(random.runs), self.n_steps), random)

    def _head(self) -> Any:
        space = self.action_space
        if isinstance(space, gym.spaces.Box):
            return Gaussian(2 * space.low.size, space.low.size)
        if isinstance(space, gym.spaces.MultiBinary):
            return Bernoulli(math.prod(space.shape))
        return super()._head()

    def _action_reader(self) -> Actions:
        kind = UnclippedActions if isinstance(self.action_space, gym.spaces.Box) else Actions
        return kind(self.action_space, self.algorithm)


def _last_biases(function: Any) -> Array:
    """A view, with the run first. A table is all biases."""
    if isinstance(function, Table):
        return function.parameters
    _, biases = function.layers.split(function.parameters)[-1]
    return biases  # type: ignore[no-any-return]
