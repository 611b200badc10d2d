"""The adapter."""

import io
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from agents import registry
from agents.base import Agent, Budget, OnStep
from agents.policies import initial_preferences
from agents.sb3 import settings
from agents.sb3.bridge import Bridge, BudgetSpent
from agents.sb3.generators import Generators
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env


class SB3Agent(Agent):
    """`SB3Agent(env, "ppo", n_steps=64)`. The hyperparameters are SB3's own, and `model` is the SB3 object.

    If SB3's default rollout or warm-up would use up the first budget, it is cut to a sixteenth of that budget.
    """

    model: Any

    def __init__(
        self,
        env: Env | str,
        algorithm: str = "ppo",
        initial_policy: Any = None,
        seed: int | None = None,
        **hyperparameters: Any,
    ) -> None:
        super().__init__(env, seed)
        self.algorithm = checks.choice("algorithm", algorithm, registry.SB3_NAMES)
        self._settings, self._initial_policy = hyperparameters, initial_policy
        if initial_policy is not None and (algorithm == "dqn" or not self.gives_probabilities):
            raise ValueError("initial_policy needs ppo or a2c, and Discrete actions")
        self._build()

    @classmethod
    def accepted_arguments(cls) -> list[str]:
        return []  # They depend on the algorithm, and `settings` checks them.

    def prepare(self, budget: Budget) -> None:
        name = "learning_starts" if self.algorithm == "dqn" else "n_steps"
        if budget.amount < self._steps_to_update() and name not in self._settings and not self.num_timesteps:
            several_steps = budget.in_episodes and inspection.is_multi_step(self.env)
            fitted = {name: max(2, budget.amount // (2 if several_steps else 16))}
            if self.algorithm == "ppo" and "batch_size" not in self._settings:
                fitted = dict.fromkeys([name, "batch_size"], min(fitted[name], 64))
            self._settings, self.hyperparameters = self._settings | fitted, self.hyperparameters | fitted
            self._build()
        if budget.amount < self._steps_to_update() and not budget.in_episodes:
            raise self._never_updates(budget)

    def action_probabilities(self, observation: Any) -> Array:
        if not self.gives_probabilities:
            return super().action_probabilities(observation)
        policy = self.model.policy
        policy.set_training_mode(False)
        tensor, is_batch = policy.obs_to_tensor(self._bridge.convert(observation))
        with torch.no_grad():
            if self.algorithm == "dqn":
                values, epsilon = policy.q_net(tensor).cpu().numpy(), self.model.exploration_rate
                greedy = np.arange(values.shape[1]) == values.argmax(1)[:, None]
                table = np.where(np.isfinite(values), (1 - epsilon) * greedy + epsilon / values.shape[1], np.nan)
            else:
                table = policy.get_distribution(tensor).distribution.probs.cpu().numpy().astype(float)
        table /= table.sum(1, keepdims=True)
        return np.asarray(table if is_batch else table[0])

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        if self.gives_probabilities:
            return super().predict(observation, state, episode_start, deterministic)
        with Generators(int(self._predict_rng.integers(2**32))).installed():
            action, _ = self.model.predict(self._bridge.convert(observation), deterministic=deterministic)
        return action + self._bridge.action_start, None

    @property
    def diverged(self) -> bool:
        return not all(np.abs(part.detach().cpu().numpy()).max() < 1e15 for part in self.model.policy.parameters())

    def losses(self) -> dict[str, float]:
        return {tag: float(value) for tag, value in self.model.logger.name_to_value.items() if tag.startswith("train/")}

    def saved_arguments(self) -> dict[str, Any]:
        return dict(settings.as_data("", self.hyperparameters, self.model._current_progress_remaining))

    def base_archive(self) -> bytes:
        buffer = io.BytesIO()
        self.model.save(buffer)
        return buffer.getvalue()

    def read_base_archive(self, content: bytes) -> None:
        self.model.set_parameters(io.BytesIO(content), device=self.model.device)  # Unlike `load`, it unpickles nothing.

    def get_state(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("seed", "num_timesteps", "num_episodes", "_predict_rng")}
        return own | {"exploration_rate": getattr(self.model, "exploration_rate", None)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state({name: value for name, value in state.items() if name != "exploration_rate"})
        self.model.num_timesteps, self._env_position = self.num_timesteps, ""
        self._generators = Generators((self.seed + self.num_timesteps) % 2**32)
        self.model.action_space.seed(self.seed + self.num_timesteps)
        if self.algorithm == "dqn":
            self.model.exploration_rate = state["exploration_rate"]

    def _build(self) -> None:
        seed = int(np.random.SeedSequence(self.seed).generate_state(1)[0])
        self._bridge, self._generators = Bridge(self.env), Generators(seed)
        is_dict = isinstance(self._bridge.observation_space, gym.spaces.Dict)
        arguments: dict[str, Any] = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
        arguments |= settings.for_sb3(self.algorithm, self._settings)
        if self.algorithm == "ppo" and "batch_size" not in arguments:
            arguments["batch_size"] = min(64, arguments.get("n_steps", 64))
        try:
            with self._generators.installed():
                envs = DummyVecEnv([lambda: self._bridge])
                self.model = settings.algorithm_class(self.algorithm)(env=envs, seed=seed, **arguments)
        except (AssertionError, TypeError, RuntimeError, AttributeError) as error:
            raise ValueError(f"SB3's {self.algorithm} refuses these settings or spaces: {error}") from error
        self.model.set_logger(Logger(None, []))  # Without one, SB3 leaves a folder in the temp directory.
        if self.algorithm == "dqn":
            self.model.exploration_rate = self.model.exploration_initial_eps
        if self._initial_policy is not None:
            head = self.model.policy.action_net
            head.weight.data.zero_()
            head.bias.data.copy_(torch.tensor(initial_preferences(self._initial_policy, 1, len(head.bias))[0]))

    def _steps_to_update(self) -> int:
        if self.algorithm != "dqn":
            return int(self.model.n_steps)
        every, waiting = self.model.train_freq.frequency, max(0, self.model.learning_starts - self.num_timesteps)
        return int((waiting // every + 1) * every)

    def _never_updates(self, budget: Budget) -> ValueError:
        cause = "learning_starts or train_freq" if self.algorithm == "dqn" else "n_steps"
        return ValueError(
            f"{self.algorithm} cannot update within {budget.amount} {budget.unit}: its first update takes "
            f"{self._steps_to_update()} steps; lower {cause}"
        )

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        model, bridge, spent, updates = self.model, self._bridge, 0, self.model._n_updates

        def report() -> None:
            nonlocal spent
            if step := bridge.unreported:
                bridge.unreported = None
                spent += self._count(budget, on_step, *step)
            if spent >= budget.amount:
                raise BudgetSpent

        def follow_episodes(*_: Any) -> None:
            model._current_progress_remaining = 1 - spent / budget.amount

        if not self._env_is_as_left():
            model._last_obs, bridge.next_seed = None, self._reset_seed()
        bridge.before_step, bridge.unreported, bridge.limit = report, None, budget.episode_limit(self.env)
        if budget.in_episodes:
            model._update_current_progress_remaining = follow_episodes  # SB3's schedules count only steps.
        with self._generators.installed(), suppress(BudgetSpent):
            try:
                model.learn(
                    2**62 if budget.in_episodes else budget.amount, log_interval=None, reset_num_timesteps=False
                )
                report()
            finally:
                bridge.before_step = None
                vars(model).pop("_update_current_progress_remaining", None)
        if model._n_updates == updates:
            raise self._never_updates(budget)
