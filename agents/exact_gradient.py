"""Ascent on the true gradient: what the sampling agents approximate."""

from typing import Any, NamedTuple

import numpy as np

from agents.core import making
from agents.core.budget import Budget
from agents.core.kernel_agent import KernelAgent
from agents.core.kernel_state import Stored
from agents.core.ranges import Axis, Space
from agents.core.step import Step
from agents.estimators import true_values
from agents.parts.shared_updates import SharedUpdates
from agents.policies.heads import Categorical
from agents.policies.policy import Policy
from agents.policies.softmax import initial_preferences
from agents.policies.table import Table
from gym_bandits import checks, exact
from gym_bandits.checks import LARGEST, Array
from gym_bandits.compiled.arithmetic import assume
from gym_bandits.compiled.views import copy, flattened
from gym_bandits.envs import BanditEnv
from gym_bandits.envs.base import EnvKernel, KernelEnv
from gym_bandits.exact.limited import Flow
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


class ExactGradientKernel(NamedTuple):
    def find_gradient(self, run: int, gradient: Array) -> None:
        """∂J/∂H(s, a) = π(a|s) Σₜ γᵗ Pr(Sₜ = s) (q(s, a) − v(s)). The natural gradient keeps only the advantage."""
        policy = self.whole_policy(run)
        flow = self.scratch_flow
        assume(policy.shape[2] == flow.action_values.shape[2] == 1)
        self.model.fill(run, policy, flow)
        for seen in range(len(gradient)):
            value = 0.0
            visits = flow.visits[seen, 0]
            for action in range(gradient.shape[1]):
                value += policy[seen, action, 0] * flow.action_values[seen, action, 0]
            for action in range(gradient.shape[1]):
                # The flow's action values are multiplied by the visits, and so is this advantage.
                advantage = flow.action_values[seen, action, 0] - value
                if self.natural:
                    gradient[seen, action] = advantage / visits if visits > 0 else 0.0
                else:
                    gradient[seen, action] = policy[seen, action, 0] * advantage

    def ascend(self, run: int, preferences: Array) -> None:
        """H += α ∇J."""
        self.find_gradient(run, self.scratch_gradient)
        gradient = flattened(self.scratch_gradient)
        steepest = 1.0
        if self.cuts_step:
            for index in range(len(gradient)):
                steepest = max(steepest, abs(gradient[index]))
        for index in range(len(gradient)):
            moved = preferences[index] + self.step_size / steepest * gradient[index]
            preferences[index] = min(max(moved, -LARGEST), LARGEST)

    policy: Policy
    model: true_values.Model
    shared: SharedUpdates
    updates: Array  # [run]
    scratch_policy: Array  # [observation, action, 1]
    scratch_flow: Flow
    scratch_gradient: Array  # [observation, action]
    step_size: float
    cuts_step: bool
    natural: bool
    random: Streams

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            self.policy.act(step, run, self.random)

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            if step.terminated[run] or step.truncated[run]:
                preferences = flattened(self.policy.function.parameters[run])
                if not self.shared.recall(self.updates[run], preferences):
                    self.ascend(run, preferences)
                    self.shared.keep(self.updates[run], preferences)
                self.updates[run] += 1

    def whole_policy(self, run: int) -> Array:
        for seen in range(len(self.scratch_policy)):
            copy(self.policy.distribution(run, seen, self.policy.function.output(run, seen)), self.scratch_policy[seen])
        return self.scratch_policy

    def resume(self, runs: range) -> None:
        self.policy.resume(runs)

    def for_problem(self, env: EnvKernel) -> ExactGradientKernel:
        """Each run of a bandit or a tree may have its own rewards. Runs of one unchanging MDP share their updates."""
        model = self.model
        rewards = getattr(env, "mean_rewards", None)
        if isinstance(model, true_values.OneStep):
            return self._replace(model=model._replace(rewards=np.asarray(rewards)))
        if isinstance(model, true_values.Swept) and rewards is not None:
            model = model._replace(rewards=rewards)
        is_shared = self.random.runs > 1 and (rewards is None or (rewards == rewards[0]).all())
        return self._replace(model=model, shared=SharedUpdates.blank(self.scratch_gradient.size, is_shared))

    def has_updated(self) -> Array:
        return self.updates > 0

    def update_counts(self) -> Array:
        return self.updates

    def probabilities(self, observations: Array) -> Array:
        return self.policy.probabilities(observations)

    def stored(self) -> Stored:
        return {"policy": self.policy, "updates": self.updates, "random": self.random}


class ExactGradient(KernelAgent):
    """After each episode, H += α ∇J, with ∇J computed from the env's model. What happened in the episode is unused.

    Gradients differ by many orders between envs, so by default α is 0.1, cut so that no preference moves by over 0.1.
    """

    def __init__(
        self,
        env: Env | str,
        step_size: float | None = None,
        gamma: float = 1.0,
        natural: bool = False,
        initial_policy: Any = None,
        seed: int | None = None,
    ) -> None:
        self._mdp = exact.model(env := making.as_env(env))
        super().__init__(env, seed)
        self.step_size = None if step_size is None else checks.positive("step_size", step_size)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.natural = checks.flag("natural", natural)
        self.initial_policy = initial_policy
        self._first_preferences()

    @property
    def preferences(self) -> Array:
        """H, as [observation, action]."""
        return np.asarray(self.kernel.policy.function.parameters[0])

    @property
    def optimizer_name(self) -> str:
        return "plain ascent"

    def search_spaces(self, budget: Budget) -> list[Space]:
        return [Space([Axis("step_size", 1e-3, 1e3)])]

    def make_kernel(self, random: Streams) -> ExactGradientKernel:
        mdp = self._mdp
        first = self._first_preferences()
        return ExactGradientKernel(
            policy=Policy.of(Table.fresh(random.runs, first), Categorical(mdp.action_count), len(first)),
            model=self._make_model(random.runs),
            shared=SharedUpdates.blank(first.size, is_used=False),
            updates=np.zeros(random.runs, np.int64),
            scratch_policy=np.zeros((*first.shape, 1)),
            scratch_flow=Flow.from_start(mdp, 1),
            scratch_gradient=np.zeros(first.shape),
            step_size=self.step_size or 0.1,
            cuts_step=self.step_size is None,
            natural=self.natural,
            random=random,
        )

    def runs_compiled_on(self, source: KernelEnv | None) -> bool:
        """Only a sweep can take each run's own rewards, and it needs a time limit."""
        return super().runs_compiled_on(source) and bool(self._mdp.limit or not self._has_own_rewards)

    @property
    def _has_own_rewards(self) -> bool:
        return isinstance(self.env.unwrapped, KernelEnv) and self.env.unwrapped.has_own_rewards

    def _make_model(self, runs: int) -> true_values.Model:
        mdp = self._mdp
        core = self.env.unwrapped
        if isinstance(core, BanditEnv):
            return true_values.OneStep(np.tile(mdp.mean_reward, (runs, 1, 1)))
        if true_values.is_quick_to_sweep(mdp) or (mdp.limit and self._has_own_rewards):
            return true_values.Swept.of(mdp, self.gamma)
        return true_values.Solved.of(mdp, self.gamma)

    def _first_preferences(self) -> Array:
        return initial_preferences(self.initial_policy, self.observation_count, self.action_count)

    def _before_update(self) -> None:
        if isinstance(core := self.env.unwrapped, BanditEnv) and core.drift and core.kernel:
            self.kernel.model.rewards[:] = core.kernel.mean_rewards
