"""One-step actor-critic, §13.5."""

from typing import Any, NamedTuple

import numpy as np

from agents.kernel_agent import KernelAgent
from agents.loop import Step
from agents.policies import choose, initial_preferences, score, softmax
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import inline
from gym_bandits.envs import TabularEnv
from gym_bandits.exact import answers
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams


@inline
def td_target(reward: Any, gamma: float, next_value: Any, terminated: Any) -> Any:
    """R + γ v(S'). A time limit does not end what a state is worth; only termination does."""
    return reward + gamma * next_value * (1 - terminated)


class ActorCriticKernel(NamedTuple):
    preferences: Array  # [run, observation, action]
    values: Array  # [run, observation]
    discount: Array  # γᵗ: [run]
    scratch_policy: Array  # [run, action]
    step_size: float
    value_step_size: float
    gamma: float
    discount_steps: bool
    random: Streams

    def look(self, step: Step, runs: range) -> None:
        for run in runs:
            softmax(self.preferences[run, step.observation[run]], self.scratch_policy[run])

    def act(self, step: Step, runs: range) -> None:
        for run in runs:
            step.action[run] = choose(self.scratch_policy[run], self.random.uniform(run))

    def update(self, step: Step, runs: range) -> None:
        for run in runs:
            here, next_value = step.observation[run], self.values[run, step.next_observation[run]]
            error = td_target(step.reward[run], self.gamma, next_value, step.terminated[run]) - self.values[run, here]
            self.values[run, here] += self.value_step_size * error
            self.discount[run] = self.discount[run] * self.gamma if self.discount_steps and step.age[run] else 1.0
            for action in range(self.preferences.shape[2]):
                direction = score(action == step.action[run], self.scratch_policy[run, action])
                self.preferences[run, here, action] += self.step_size * self.discount[run] * error * direction

    def probabilities(self, observations: Array) -> Array:
        return answers.softmax(self.preferences[:, observations])


class ActorCritic(KernelAgent):
    """Moves the policy after every step, by the error δ = R + γ v(S') − v(S) of a table of values.

    Where states look alike that error is biased, and on the short corridor it drives the policy into a wall. Such an
    env is refused unless `allow_aliasing` is set.
    """

    optimizer_name = "plain ascent"

    def __init__(
        self,
        env: Env | str,
        step_size: float = 0.1,
        value_step_size: float = 0.1,
        gamma: float = 1.0,
        discount_steps: bool = True,
        initial_policy: Any = None,
        allow_aliasing: bool = False,
        seed: int | None = None,
    ) -> None:
        super().__init__(env, seed)
        self.step_size = checks.positive("step_size", step_size)
        self.value_step_size = checks.number("value_step_size", value_step_size, 0, 1)
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.discount_steps = checks.flag("discount_steps", discount_steps)
        initial_preferences(initial_policy, self.observation_count, self.action_count)
        self.initial_policy = initial_policy
        core = self.env.unwrapped
        if not checks.flag("allow_aliasing", allow_aliasing) and isinstance(core, TabularEnv) and core.mdp.aliased:
            raise ValueError(
                "this env's states look alike, which misleads a one-step critic; "
                "use reinforce, or allow_aliasing=true to watch it fail"
            )

    @property
    def preferences(self) -> Array:
        """[observation, action]"""
        return np.asarray(self.kernel.preferences[0])

    @property
    def values(self) -> Array:
        """[observation]"""
        return np.asarray(self.kernel.values[0])

    def make_kernel(self, random: Streams) -> ActorCriticKernel:
        runs, observations, actions = random.runs, self.observation_count, self.action_count
        return ActorCriticKernel(
            preferences=np.tile(initial_preferences(self.initial_policy, observations, actions), (runs, 1, 1)),
            values=np.zeros((runs, observations)),
            discount=np.ones(runs),
            scratch_policy=np.zeros((runs, actions)),
            step_size=self.step_size,
            value_step_size=self.value_step_size,
            gamma=self.gamma,
            discount_steps=self.discount_steps,
            random=random,
        )
