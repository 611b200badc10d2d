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
from agents.estimators.advantages import generalised_advantages, mean_and_deviation
from agents.parts import optimizers
from agents.parts.rollout import Rollout
from agents.policies.function import Function
from agents.policies.heads import Gaussian
from agents.policies.network import Network
from agents.policies.policy import Policy, row_of
from agents.twins.agent import Twin
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.streams import Streams


class Learner(NamedTuple):
    policy: Policy
    critic: Function
    policy_optimizer: Any
    critic_optimizer: Any
    rollout: Rollout
    scratch_values: Array  # [step]: v(Sₜ), as it was during the rollout.
    scratch_advantages: Array
    scratch_order: Array  # The steps of the rollout, in the order in which they are learned from.
    scratch_slots: Array  # [place in a minibatch]
    gamma: float
    gae_lambda: float
    normalises: bool
    max_grad_norm: float

    def store(self, step: Step, run: int) -> bool:
        """True if that completes the rollout. At a time limit, what would have followed is added to the reward."""
        reward = step.reward[run]
        if step.truncated[run] and not step.terminated[run]:
            reward += self.gamma * self.critic.output(run, step.next_observation[run])[0]
        return self.rollout.add(step, run, reward)

    def estimate(self, step: Step, run: int) -> Array:
        """Empty the rollout and find its values and advantages. Gives its steps, in order."""
        rollout, order = self.rollout, self.scratch_order[: self.rollout.length[run]]
        rollout.length[run] = 0
        for t in range(len(order)):
            order[t] = t
        for first in range(0, len(order), len(self.scratch_slots)):
            batch = order[first : first + len(self.scratch_slots)]
            self.load(self.critic, run, batch)
            for place in range(len(batch)):
                self.scratch_values[batch[place]] = self.value(run, place)
            self.critic.release()
        last, advantages = self.critic.output(run, step.next_observation[run])[0], self.scratch_advantages[: len(order)]
        rewards, ended = rollout.reward[run], rollout.ended[run]
        generalised_advantages(rewards, ended, self.scratch_values, last, self.gamma, self.gae_lambda, advantages)
        return order

    def load(self, function: Function, run: int, batch: Array) -> None:
        """Compute its outputs for a minibatch. The actor and the critic give each step the same slot."""
        for place in range(len(batch)):
            self.scratch_slots[place] = function.load(run, self.rollout.observation[run, batch[place]])
        function.forward(run)

    def distribution(self, run: int, place: int, t: int) -> Array:
        outputs = self.policy.function.output_at(run, self.scratch_slots[place])
        return self.policy.distribution(run, row_of(self.rollout.observation[run], t), outputs)

    def value(self, run: int, place: int) -> float:
        return float(self.critic.output_at(run, self.scratch_slots[place])[0])

    def target(self, t: int) -> float:
        """The λ-return, which the critic learns."""
        return float(self.scratch_values[t] + self.scratch_advantages[t])

    def normalisation(self, batch: Array) -> tuple[float, float]:
        """What to take from a minibatch's advantages, and then to divide them by."""
        if not self.normalises or len(batch) == 1:
            return 0.0, 1.0
        mean, deviation = mean_and_deviation(self.scratch_advantages, batch)
        return mean, deviation + 1e-8

    def entropy(self, distribution: Array) -> float:
        """Not every head has one in closed form, but both of SB3's do."""
        return float(self.policy.head.entropy(distribution))  # type: ignore[attr-defined]

    def add_slopes(
        self, run: int, place: int, t: int, policy: Array, score: float, entropy: float, value: float
    ) -> None:
        """Add score × ∇ log π(Aₜ|Sₜ) + entropy × ∇ entropy + value × ∇v(Sₜ)."""
        slot = self.scratch_slots[place]
        self.policy.head.add_score(policy, self.rollout.action[run, t], score, self.policy.function.slope(slot))
        if entropy:
            self.policy.head.add_entropy_slope(policy, entropy, self.policy.function.slope(slot))
        self.critic.slope(slot)[0] += value

    def ascend(self, run: int, learning_rate: float) -> None:
        """One norm covers both gradients."""
        actor, critic = self.policy.function.gradient(run), self.critic.gradient(run)
        squares = optimizers.squared_norm(actor) + optimizers.squared_norm(critic)
        optimizers.clip(actor, squares, self.max_grad_norm)
        optimizers.clip(critic, squares, self.max_grad_norm)
        self.policy_optimizer.ascend(run, self.policy.function, learning_rate)
        self.critic_optimizer.ascend(run, self.critic, learning_rate)

    def discard(self, run: int) -> None:
        """Drop the slopes that have been added."""
        optimizers.discard(run, self.policy.function)
        optimizers.discard(run, self.critic)

    def explained_variance(self, order: Array) -> float:
        """The share of the returns' variance that the critic had foreseen."""
        mean = mean_error = variance = error = 0.0
        for t in order:
            mean, mean_error = mean + self.target(t) / len(order), mean_error + self.scratch_advantages[t] / len(order)
        for t in order:
            variance += (self.target(t) - mean) ** 2
            error += (self.scratch_advantages[t] - mean_error) ** 2
        return 1 - error / variance if variance else math.nan

    def resume(self, runs: range) -> None:
        self.policy.resume(runs)
        for run in runs:
            self.critic.moved(run)

    def abandon_episode(self) -> None:
        """From Python, for a lone run: keep the rollout, as if a time limit had come one step before its last."""
        rollout, last = self.rollout, int(self.rollout.length[0]) - 1
        if last >= 0 and not rollout.ended[0, last]:
            rollout.length[0] = last
            if last and not rollout.ended[0, last - 1]:
                value = self.critic.outputs_for(rollout.observation[0, last : last + 1])[0, 0, 0]
                rollout.reward[0, last - 1] += self.gamma * value
                rollout.ended[0, last - 1] = True

    def as_logged(self, losses: dict[str, float], updates: int) -> dict[str, float]:
        """From Python: the first run's losses under SB3's tags, with a Gaussian's deviation. Empty before any."""
        logged = {f"train/{name}": float(value) for name, value in losses.items() if math.isfinite(value)}
        function, free = self.policy.function, self.policy.head.free
        if logged and free and isinstance(function, Network):
            _, last_biases = function.layers.split(function.parameters[0])[-1]
            logged["train/std"] = float(np.exp(np.minimum(last_biases[-free:], 80)).mean())  # As the head caps it.
        return logged and logged | {"train/n_updates": float(updates)}

    def stored(self) -> Stored:
        return {
            "policy": self.policy,
            "critic": self.critic,
            "optimizer": optimizers.stored_with(self.policy_optimizer, self.policy.function),
            "critic.optimizer": optimizers.stored_with(self.critic_optimizer, self.critic),
            "rollout": self.rollout,
        }


class OnPolicyTwin(Twin):
    FIXED: ClassVar[dict[str, Any]] = Twin.FIXED | {
        "use_sde": False,
        "sde_sample_freq": -1,
        "rollout_buffer_class": None,
        "rollout_buffer_kwargs": None,
    }
    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = Twin.POLICY_DEFAULTS | {
        "activation_fn": "Tanh",
        "ortho_init": True,
        "log_std_init": 0.0,
    }

    @property
    def _policy(self) -> Policy:
        return self.kernel.learner.policy  # type: ignore[no-any-return]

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
        self.n_steps = checks.integer("n_steps", n_steps, 1 + self.normalize_advantage, 10**7)
        checks.fits("n_steps × an observation's length", self.n_steps, self._observations.blank(1).size, most=10**9)
        self.gamma, self.gae_lambda = checks.number("gamma", gamma, 0, 1), checks.number("gae_lambda", gae_lambda, 0, 1)
        self.ent_coef = checks.number("ent_coef", ent_coef, 0, 1e30)
        self.vf_coef = checks.number("vf_coef", vf_coef, 0, 1e30)
        self.max_grad_norm = checks.number("max_grad_norm", max_grad_norm, 0, 1e30)
        checks.number("log_std_init", self._network["log_std_init"], -80, 80)
        checks.flag("ortho_init", self._network["ortho_init"])

    def fitted_to(self, budget: Budget) -> dict[str, Any]:
        return short_budgets.fitted_rollout(self.n_steps, budget) if self._gives_way("n_steps", budget) else {}

    def fit(self, kernel: Any, budget: Budget, step: Step) -> Any:
        kernel.learner.rollout.give_way_to(budget if self._gives_way("n_steps", budget) else None)
        return super().fit(kernel, budget, step)

    def make_learner(self, random: Streams, minibatch: int, optimizer: Any) -> Learner:
        """`optimizer` makes one for a function."""
        head, first = self._head(), self._first_outputs()
        actor = self._make_network(random, "pi", head.outputs, head.free, minibatch, gain=0.01)
        critic = self._make_network(random, "vf", 1, 0, minibatch, gain=1.0)
        weights, biases = (
            actor.layers.split(actor.parameters)[-1] if self.policy != "table" else (np.zeros(0), actor.parameters)
        )
        if self.initial_policy is not None:
            weights[:], biases[:] = 0, first
        biases[..., head.outputs - head.free :] = self._network["log_std_init"]
        return Learner(
            policy=Policy.of(actor, head, self._observations.count or 1),
            critic=critic,
            policy_optimizer=optimizer(actor),
            critic_optimizer=optimizer(critic),
            rollout=Rollout.blank(self.blank_step(random.runs), self.n_steps),
            scratch_values=np.zeros(self.n_steps),
            scratch_advantages=np.zeros(self.n_steps),
            scratch_order=np.zeros(self.n_steps, np.uint32),
            scratch_slots=np.zeros(minibatch, np.uint32),
            gamma=self.gamma,
            gae_lambda=self.gae_lambda,
            normalises=self.normalize_advantage,
            max_grad_norm=self.max_grad_norm,
        )

    def _adam(self, function: Function) -> optimizers.Adam:
        """SB3's ε is 10⁻⁵, but torch's own once `optimizer_kwargs` is given."""
        usual = 1e-5 if self._network["optimizer_kwargs"] is None else 1e-8
        return optimizers.Adam.fresh(function, self._optimizer_option("eps", usual))

    def _head(self) -> Any:
        space = self.action_space
        return Gaussian(2 * space.low.size, space.low.size) if isinstance(space, gym.spaces.Box) else super()._head()

    def _action_reader(self) -> Actions:
        if not isinstance(self.action_space, gym.spaces.Discrete | gym.spaces.Box):
            raise self._unimplemented(f"actions from {self.action_space}")
        kind = UnclippedActions if isinstance(self.action_space, gym.spaces.Box) else Actions
        return kind(self.action_space, self.algorithm)
