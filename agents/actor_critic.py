"""One-step actor-critic, §13.5."""

from typing import Any, NamedTuple

import numpy as np

from agents.core.budget import Budget
from agents.core.kernel_state import Stored
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.estimators import critics
from agents.estimators.returns import td_target
from agents.parts import optimizers
from agents.policies.agent import PolicyAgent
from agents.policies.policy import StepPolicy
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs import TabularEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


class ActorCriticKernel(NamedTuple):
    policy: StepPolicy
    critic: critics.Critic
    optimizer: optimizers.Optimizer
    discount: Array  # γᵗ: [run]
    step_size: float
    gamma: float
    discount_steps: bool
    random: Streams

    def look(self, step: Step, runs: range) -> None:
        for run in runs:
            self.policy.look(step, run)

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.policy.act(step, run, self.random)

    def update(self, step: Step, runs: range) -> None:
        """δ = R + γ v(S') − v(S); w += αʷ δ ∇v(S); θ += α γᵗ δ ∇ log π(A|S)."""
        for run in runs:
            state = step.observation[run]
            next_value = self.critic.value(run, step.next_observation[run])
            target = td_target(step.reward[run], self.gamma, next_value, step.terminated[run])
            error = target - self.critic.value(run, state)
            self.critic.correct(run, state, error)

            if self.discount_steps and step.age[run] > 0:
                self.discount[run] *= self.gamma
            else:
                self.discount[run] = 1.0
            row = run  # The step has a row for each run.
            self.policy.add_score(run, step, row, self.discount[run] * error)
            self.optimizer.ascend(run, self.policy.function, self.step_size)
            self.policy.function.adapt(run, state)

    def act_likeliest(self, step: Step, runs: range) -> None:
        self.policy.act_likeliest(step, runs)

    def resume(self, runs: range) -> None:
        self.policy.resume(runs)

    def probabilities(self, observations: Array) -> Array:
        return self.policy.probabilities(observations)

    def stored(self) -> Stored:
        own = {name: getattr(self, name) for name in ("policy", "critic", "discount", "random")}
        return own | {"optimizer": optimizers.stored_with(self.optimizer, self.policy.function)}


class ActorCritic(PolicyAgent):
    """Moves the policy after every step, by the error δ = R + γ v(S') − v(S) of a critic of the same kind.

    Both step sizes are 0.1 for a table or a linear policy. A network follows Adam, with smaller ones.
    Where states look alike δ is biased, and on the short corridor it drives the policy into a wall. Such an env is
    refused unless `allow_aliasing` is set.
    """

    _REBUILT = (*PolicyAgent._REBUILT, "optimizer")

    def __init__(
        self,
        env: Env | str,
        step_size: float | None = None,
        value_step_size: float | None = None,
        gamma: float = 1.0,
        discount_steps: bool = True,
        initial_policy: Any = None,
        allow_aliasing: bool = False,
        seed: int | None = None,
        policy: str | None = None,
        features: Any = None,
        hidden: tuple[int, ...] = (32,),
    ) -> None:
        super().__init__(env, policy, features, hidden, initial_policy, seed)
        self.optimizer = "adam" if self.policy == "mlp" else "sgd"
        usual_step, usual_value_step = (3e-4, 0.01) if self.policy == "mlp" else (0.1, 0.1)
        self.step_size = checks.positive("step_size", checks.given(step_size, usual_step))
        self.value_step_size = checks.number("value_step_size", checks.given(value_step_size, usual_value_step), 0, 1)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.discount_steps = checks.flag("discount_steps", discount_steps)
        self._settle(step_size=self.step_size, value_step_size=self.value_step_size)
        core = self.env.unwrapped
        if not checks.flag("allow_aliasing", allow_aliasing) and isinstance(core, TabularEnv) and core.mdp.aliased:
            raise ValueError(
                "this env's states look alike, which misleads a one-step critic; "
                "use reinforce, or allow_aliasing=true to watch it fail"
            )

    @property
    def values(self) -> Array:
        """v, as [observation]."""
        return critics.values_of(self, self.kernel.critic)

    def search_spaces(self, budget: Budget) -> list[Space]:
        if self.policy == "mlp":
            return [Space([Axis("step_size", 1e-5, 0.01), Axis("value_step_size", 1e-3, 0.1, most=1)])]
        return [Space([Axis("step_size", 0.01, 30), Axis("value_step_size", 0.005, 0.5, most=1)])]

    def make_kernel(self, random: Streams) -> ActorCriticKernel:
        function, head, _ = self.make_policy(random)
        policy = StepPolicy.of(function, head, rows=1)
        return ActorCriticKernel(
            policy=policy,
            critic=critics.make_critic(self, random, self.value_step_size),
            optimizer=self.make_optimizer(policy.function),
            discount=np.ones(random.runs),
            step_size=self.step_size,
            gamma=self.gamma,
            discount_steps=self.discount_steps,
            random=random,
        )
