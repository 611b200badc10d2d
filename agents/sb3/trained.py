"""Reading the policy of any SB3 model."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from agents.core import generators
from agents.core.base import Agent, OnStep
from agents.core.budget import Budget
from agents.core.kernel_agent import MOST_WEIGHT
from agents.sb3.bridge import Bridge
from gym_bandits.checks import Array
from gym_bandits.inspection import Env


class SB3Policy(Agent):
    """An agent whose `model` acts, and sees the env through `_bridge`."""

    model: Any
    _bridge: Bridge

    @property
    def gives_probabilities(self) -> bool:
        is_readable = isinstance(self.model.policy, ActorCriticPolicy) or hasattr(self.model, "exploration_rate")
        return is_readable and isinstance(self.action_space, gym.spaces.Discrete)

    def action_probabilities(self, observation: Any) -> Array:
        learned, epsilon = self.learned_probabilities(observation), getattr(self.model, "exploration_rate", 0.0)
        return np.asarray((1 - epsilon) * learned + epsilon / learned.shape[-1])

    def learned_probabilities(self, observation: Any) -> Array:
        if not self.gives_probabilities:
            return super().action_probabilities(observation)
        policy = self.model.policy
        policy.set_training_mode(False)
        tensor, is_batch = policy.obs_to_tensor(self._seen(observation))
        with torch.no_grad(), one_thread():
            if isinstance(policy, ActorCriticPolicy):
                table = policy.get_distribution(tensor).distribution.probs.cpu().numpy().astype(float)  # type: ignore[union-attr]
            else:
                greedy = policy._predict(tensor, deterministic=True).cpu().numpy()
                table = 1.0 * (np.arange(self.action_space.n) == greedy[:, None])
        table /= table.sum(1, keepdims=True)
        return np.asarray(table if is_batch else table[0])

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        if self.gives_probabilities:
            return super().predict(observation, state, episode_start, deterministic)
        with generators.installed(generators.seeded(int(self._predict_rng.integers(2**32)))), one_thread():
            action, _ = self.model.predict(self._seen(observation), deterministic=deterministic)
        return action + self._bridge.action_start, None

    @property
    def diverged(self) -> bool:
        return not all(part.abs().max() < MOST_WEIGHT for part in self.model.policy.parameters())

    def _seen(self, observation: Any) -> Any:
        observation, normaliser = self._bridge.convert(observation), self.model.get_vec_normalize_env()
        return normaliser.normalize_obs(observation) if normaliser else observation

    def _require_no_memory(self) -> None:
        if hasattr(self.model.policy, "lstm_actor"):
            raise ValueError(
                "a recurrent policy cannot be scored here, since its state is not passed from step to step"
            )


class Borrowed(SB3Policy):
    """A model that someone has trained with SB3 itself, for `evaluate`."""

    def __init__(self, env: Env, model: Any) -> None:
        super().__init__(env, seed=0)
        self.model, self._bridge = model, Bridge(env)
        self._require_no_memory()
        seen, own = (_size(space) for space in (self._bridge.observation_space, model.observation_space))
        if (seen, self._bridge.action_space) != (own, model.action_space):
            raise ValueError("this env's spaces differ from those that the model was built for")

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        raise ValueError("train this model with its own learn")


def _size(space: Any) -> Any:
    """SB3 may have moved an image's channels."""
    return type(space), gym.spaces.flatdim(space)


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks run fastest on one thread, and their results then do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
