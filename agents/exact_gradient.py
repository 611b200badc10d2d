"""Ascent on the true gradient: what the sampling agents approximate."""

from typing import Any

import numpy as np

from agents.core import spaces
from agents.core.base import sample
from agents.core.online import OnlineAgent
from agents.core.stepping import checked_reward
from agents.policies.softmax import initial_preferences
from gym_bandits import checks, exact
from gym_bandits.checks import Array
from gym_bandits.exact.answers import softmax
from gym_bandits.inspection import Env


class ExactGradient(OnlineAgent):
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
        super().__init__(env, seed)
        self.step_size = None if step_size is None else checks.positive("step_size", step_size)
        self.gamma, self.natural = checks.number("gamma", gamma, 0, 1), checks.flag("natural", natural)
        self._mdp = exact.model(self.env)
        self.preferences = initial_preferences(initial_policy, self._mdp.observation_count, self._mdp.action_count)

    def act(self, observation: Any) -> int:
        return int(sample(softmax(self.preferences[spaces.index(self.observation_space, observation)]), self.rng))

    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        spaces.index(self.observation_space, observation)
        spaces.index(self.action_space, action, "action")
        checked_reward(reward)
        if terminated or truncated:
            if getattr(self.env.unwrapped, "drift", 0):
                self._mdp = exact.model(self.env)
            gradient = exact.gradient(self._mdp, self.preferences, self.gamma, self.natural)
            moved = self.preferences + (self.step_size or 0.1 / max(1, np.abs(gradient).max())) * gradient
            self.preferences = moved.clip(-checks.LARGEST, checks.LARGEST)

    @property
    def optimizer_name(self) -> str:
        return "plain ascent"

    @property
    def has_updated(self) -> bool:
        return self.num_episodes > 0

    def action_probabilities(self, observation: Any) -> Array:
        return softmax(self.preferences[spaces.indices(self.observation_space, observation)])
