"""Reading the policy of any SB3 model."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import DummyVecEnv, VecTransposeImage

from agents.core import generators, normalisers
from agents.core.base import Agent, OnStep
from agents.core.budget import Budget
from agents.core.kernel_agent import MOST_WEIGHT
from agents.sb3.bridge import Bridge
from gym_bandits.checks import Array
from gym_bandits.inspection import Env
from gym_bandits.introspection import signature_of


class SB3Policy(Agent):
    """An agent whose `model` acts, and sees the env through `_bridge`."""

    model: Any
    _bridge: Bridge

    @property
    def gives_probabilities(self) -> bool:
        is_readable = isinstance(self.model.policy, ActorCriticPolicy) or hasattr(self.model, "exploration_rate")
        return is_readable and isinstance(self.action_space, gym.spaces.Discrete)

    def action_probabilities(self, observation: Any) -> Array:
        learned = self.learned_probabilities(observation)
        epsilon = getattr(self.model, "exploration_rate", 0.0)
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
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Array, None]:
        """`action_masks` is for MaskablePPO."""
        masks = {} if action_masks is None else {"action_masks": action_masks}
        if self.gives_probabilities and not masks:
            return super().predict(observation, state, episode_start, deterministic)
        with generators.installed(generators.seeded(int(self._predict_rng.integers(2**32)))), one_thread():
            action, _ = self.model.predict(self._seen(observation), deterministic=deterministic, **masks)
        return action + self._bridge.action_start, None

    def player(self, env: Env, rng: np.random.Generator, deterministic: bool = False) -> Callable[[Any], Any]:
        if "action_masks" not in signature_of(self.model.predict).parameters:
            return super().player(env, rng, deterministic)
        if not env.has_wrapper_attr("action_masks"):
            raise ValueError(f"{type(self.model).__name__} acts under masks, but this env has no action_masks method")
        double = copy.copy(self)
        masks = env.get_wrapper_attr("action_masks")
        double._predict_rng = rng
        return lambda seen: double.predict(seen, deterministic=deterministic, action_masks=masks())[0][()]

    @property
    def diverged(self) -> bool:
        return not all(part.abs().max() < MOST_WEIGHT for part in self.model.policy.parameters())

    def _seen(self, observation: Any) -> Any:
        observation = self._bridge.convert(observation)
        normaliser = self.model.get_vec_normalize_env()
        return normaliser.normalize_obs(observation) if normaliser else observation


class Borrowed(SB3Policy):
    """A model that someone has trained with SB3 itself, for `evaluate`."""

    def __init__(self, env: Env, model: Any) -> None:
        super().__init__(env, seed=0)
        self.model = model
        self._bridge = Bridge(env)
        require_no_memory(type(model))
        require_fit(model, env)
        self.num_timesteps = model.num_timesteps
        self._statistics = statistics_of(model)

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        raise ValueError("train this model with its own learn")


def require_no_memory(algorithm: Any) -> None:
    if "MlpLstmPolicy" in algorithm.policy_aliases:
        raise ValueError("a recurrent policy cannot be scored here, since its state is not passed from step to step")


def require_fit(model: Any, env: Env) -> None:
    """Refuse an env in which a model would see or do anything other than what it was trained to."""
    bridge = Bridge(env)
    present = {"observations": _channels_first(bridge.observation_space), "actions": bridge.action_space}
    for (name, space), own in zip(present.items(), (model.observation_space, model.action_space), strict=True):
        if space != _channels_first(own):
            raise ValueError(f"the spaces differ: the model's {name} are {own}, but this env's are {space}")
    # An on-policy model keeps an original observation only behind VecNormalize.
    was_normalised = isinstance(model, OnPolicyAlgorithm) and model._last_original_obs is not None
    if was_normalised and not model.get_vec_normalize_env():
        raise ValueError("the model was trained behind VecNormalize, which it has lost; load it with that as its env")
    if (statistics := statistics_of(model)) is not None:
        normalisers.require_alike(env, statistics)


def statistics_of(model: Any) -> normalisers.Statistics | None:
    """Those of Gymnasium's normalising wrappers in the model's own env. None if that is not at hand."""
    envs = model.env and model.env.unwrapped
    return normalisers.of_env(envs.envs[0]) if isinstance(envs, DummyVecEnv) else None


def _channels_first(space: Any) -> Any:
    """As SB3 turns images."""
    if isinstance(space, gym.spaces.Dict):
        return gym.spaces.Dict({key: _channels_first(part) for key, part in space.items()})
    is_turned = is_image_space(space) and not is_image_space_channels_first(space)
    return VecTransposeImage.transpose_space(space) if is_turned else space


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks run fastest on one thread, and their results then do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
