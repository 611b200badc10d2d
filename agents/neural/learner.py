"""What `Reinforce` hands its work to when its policy is a network."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np
import torch

from agents import spaces
from agents.estimator import Estimator
from agents.kernel_agent import copy_into
from agents.neural import collection
from agents.neural.critic import Critic
from agents.neural.heads import Categorical, head_for
from agents.neural.network import Network
from agents.online import checked_reward
from agents.policies import initial_preferences
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.exact.answers import softmax

if TYPE_CHECKING:
    from agents.reinforce import Reinforce


class NeuralLearner:
    def __init__(self, agent: "Reinforce") -> None:
        self._agent, self._head = agent, head_for(agent.action_space)
        if not agent.observation_space.is_np_flattenable:
            raise ValueError(f"Reinforce needs observations that flatten to a vector, not {agent.observation_space}")
        inputs, outputs = gym.spaces.flatdim(agent.observation_space), self._head.outputs
        self.actor = Network([inputs, *agent.hidden, outputs], self._head.extra, agent.rng)
        self.critic = Critic(inputs, agent.hidden, agent.longest_episode, agent.rng)
        if agent.initial_policy is not None:
            if not isinstance(self._head, Categorical):
                raise ValueError("initial_policy needs Discrete actions")
            self.actor.split(self.actor.parameters)[-2][-1] = initial_preferences(agent.initial_policy, 1, outputs)[0]
        self._estimator, self._longest = agent.make_estimator(1), agent.longest_episode
        self._steps: list[tuple[Any, ...]] = []  # (features, action, reward) since the last update.
        self._bounds = [0]
        self._played: list[Array] = []  # A batch from the vector env, of which `_taken` steps are spent.
        self._taken = 0

    @property
    def diverged(self) -> bool:
        return not np.abs(self.actor.parameters).max() < 1e15

    @property
    def has_updated(self) -> bool:
        for_the_critic = self._agent.episodes_per_update if self._agent.baseline == "value" else 0
        return bool(self._estimator.episodes[0] > for_the_critic)

    def choose(self, observation: Any, rng: np.random.Generator | None) -> Array:
        return self._head.choose(*self.actor(spaces.flatten(self._agent.observation_space, observation)), rng)

    def act(self, observation: Any) -> Any:
        action = self.choose(observation, self._agent.rng)
        return int(action) if isinstance(self._head, Categorical) else action

    def action_probabilities(self, observation: Any) -> Array:
        if not isinstance(self._head, Categorical):
            raise NotImplementedError("continuous actions have a density, not probabilities")
        return softmax(self.actor(spaces.flatten(self._agent.observation_space, observation))[0].astype(float))

    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        features = spaces.flatten(self._agent.observation_space, observation)
        ended = checks.flag("terminated", terminated) | checks.flag("truncated", truncated)
        self._steps.append((features, self._head.checked(action), checked_reward(reward)))
        if ended or len(self._steps) - self._bounds[-1] >= self._longest:
            self._bounds.append(len(self._steps))
        if len(self._bounds) > self._agent.episodes_per_update:
            features, actions, rewards = map(np.array, zip(*self._steps, strict=True))
            self._learn(features, actions, rewards, np.array(self._bounds))

    def abandon_episode(self) -> None:
        del self._steps[self._bounds[-1] :]

    def vector_steps(self) -> Iterator[tuple[float, bool, bool]] | None:
        """Steps as if its episodes had come one after another, or None if the env has no vector form."""
        envs = collection.vector_form(self._agent.env, self._agent.episodes_per_update)
        return None if envs is None else self._steps_from(envs)

    def get_state(self) -> dict[str, Any]:
        steps = [np.array(column) for column in zip(*self._steps, strict=True)]
        batch = {"steps": steps, "bounds": self._bounds, "played": self._played, "taken": self._taken}
        return self._arrays() | batch | {"by_time": self.critic.by_time}

    def set_state(self, state: dict[str, Any]) -> None:
        copy_into(self._arrays(), state)
        self.critic.by_time[: len(state["by_time"])] = state["by_time"][: self._longest]  # The time limit may differ.
        self._steps, self._bounds = list(zip(*state["steps"], strict=True)), state["bounds"]
        self._played, self._taken = state["played"], state["taken"]

    def _arrays(self) -> dict[str, Array]:
        named = {"spread": self.critic.spread, "mean": self._estimator.mean_return, "count": self._estimator.episodes}
        for name, network in (("actor", self.actor), ("critic", self.critic.network)):
            named |= {name: network.parameters} | {f"{name}.{key}": a for key, a in network.adam._asdict().items()}
        return named

    def _steps_from(self, envs: Any) -> Iterator[tuple[float, bool, bool]]:
        rng, actor = self._agent.rng, self.actor.bound()
        while True:
            if not self._played:
                seed = int(rng.integers(2**62))
                self._played = collection.play(envs, lambda seen: self._head.choose(*actor(seen), rng), seed)
            features, actions, rewards, terminated, truncated = self._played
            for step in zip(*(column[self._taken :].tolist() for column in self._played[2:]), strict=True):
                self._taken += 1
                if self._taken == len(rewards):
                    self._learn(features, actions, rewards, np.append(0, np.flatnonzero(terminated | truncated) + 1))
                yield step

    def _learn(self, features: Array, actions: Array, rewards: Array, bounds: Array) -> None:
        agent, lengths = self._agent, np.diff(bounds)
        if not (bounds[0] == 0 and lengths.min() > 0 and lengths.max() <= self._longest and bounds[-1] == len(rewards)):
            raise ValueError("the stored batch does not fit this env's time limit")
        self._steps, self._bounds, self._played, self._taken = [], [0], [], 0
        returns, weights, by_time = np.zeros((3, len(rewards)))
        times, has_critic = np.arange(len(rewards)) - np.repeat(bounds[:-1], lengths), agent.baseline == "value"
        if has_critic:
            weights[:] = self.critic.values(features, times)
        _weigh(self._estimator, rewards, bounds, returns, weights, by_time)
        if has_critic:
            was_new = self.critic.is_new
            self.critic.advance(features, times, returns, agent.value_step_size)
            if was_new:  # With no baseline yet, the first gradient is so large that it would stall Adam for long.
                return

        def objective(output: Any, extra: Any) -> Any:
            log_probability, entropy = self._head.log_probability_and_entropy(output, extra, actions)
            return (torch.from_numpy(weights) * log_probability + agent.entropy / len(lengths) * entropy).sum()

        self.actor.ascend(features, objective, agent.step_size, agent.optimizer == "adam")
        if self.diverged:
            raise FloatingPointError("the network's weights are not finite")


@entry
def _weigh(estimator: Estimator, rewards: Array, bounds: Array, returns: Array, weights: Array, by_time: Array) -> None:
    estimator.weigh(0, rewards, bounds, returns, weights, by_time)
