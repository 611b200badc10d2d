"""The adapter."""

import copy
import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.core import generators, saving
from agents.core.base import Agent, OnStep
from agents.core.budget import Budget, NeverUpdated
from agents.core.names import SB3_NAMES
from agents.policies.softmax import initial_preferences
from agents.sb3 import settings
from agents.sb3.bridge import Bridge, BudgetSpent
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.inspection import Env


class SB3Agent(Agent):
    """`SB3Agent(env, "ppo", n_steps=64)`. The hyperparameters are SB3's own, and `model` is the SB3 object.

    If SB3's default rollout or warm-up would use up the budget of a `learn`, it is shortened for that call.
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
        self.algorithm = checks.choice("algorithm", algorithm, SB3_NAMES)
        self._settings, self._initial_policy = hyperparameters, initial_policy
        if initial_policy is not None and (algorithm == "dqn" or not self.gives_probabilities):
            raise ValueError("initial_policy needs ppo or a2c, and Discrete actions")
        self._build()

    @classmethod
    def accepted_arguments(cls) -> list[str]:
        return []  # They depend on the algorithm, and `settings` checks them.

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: value for name, value in settings.defaults(self.algorithm).items() if name != "policy"} | {
            "device": "cpu",
            "initial_policy": None,
        }

    @property
    def optimizer_name(self) -> str:
        return type(self.model.policy.optimizer).__name__

    def fitted_to(self, budget: Budget) -> dict[str, Any]:
        name, fitted = "learning_starts" if self.algorithm == "dqn" else "n_steps", {}
        if budget.amount < self._steps_to_update({}) and name not in self._settings:
            several_steps = budget.in_episodes and inspection.is_multi_step(self.env)
            steps = max(2, budget.amount // (2 if several_steps else 16))
            steps = min(steps, 64) if self.algorithm == "ppo" else steps  # One minibatch of the default size.
            fitted = {name: self.num_timesteps + steps if self.algorithm == "dqn" else steps}
        if budget.amount < self._steps_to_update(fitted) and not budget.in_episodes:
            raise self._never_updates(budget, fitted)
        return fitted

    def action_probabilities(self, observation: Any) -> Array:
        learned = self.learned_probabilities(observation)
        epsilon = self.model.exploration_rate if self.algorithm == "dqn" else 0.0
        return np.asarray((1 - epsilon) * learned + epsilon / learned.shape[-1])

    def learned_probabilities(self, observation: Any) -> Array:
        if not self.gives_probabilities:
            return super().action_probabilities(observation)
        policy = self.model.policy
        policy.set_training_mode(False)
        tensor, is_batch = policy.obs_to_tensor(self._bridge.convert(observation))
        with torch.no_grad(), one_thread():
            if self.algorithm == "dqn":
                values = policy.q_net(tensor).cpu().numpy()
                table = np.where(np.isfinite(values), np.arange(values.shape[1]) == values.argmax(1)[:, None], np.nan)
            else:
                table = policy.get_distribution(tensor).distribution.probs.cpu().numpy().astype(float)
        table /= table.sum(1, keepdims=True)
        return np.asarray(table if is_batch else table[0])

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        if self.gives_probabilities:
            return super().predict(observation, state, episode_start, deterministic)
        with generators.installed(generators.seeded(int(self._predict_rng.integers(2**32)))), one_thread():
            action, _ = self.model.predict(self._bridge.convert(observation), deterministic=deterministic)
        return action + self._bridge.action_start, None

    @property
    def diverged(self) -> bool:
        return not all(np.abs(part.detach().cpu().numpy()).max() < 1e15 for part in self.model.policy.parameters())

    @property
    def has_updated(self) -> bool:
        return bool(self.model._n_updates)

    def losses(self) -> dict[str, float]:
        return {tag: float(value) for tag, value in self.model.logger.name_to_value.items() if tag.startswith("train/")}

    def to_bytes(self) -> bytes:
        """SB3's own zip, with ours added to it."""
        buffer, saved = io.BytesIO(), self._as_saved()
        self.model.save(buffer)
        name = self.algorithm if type(self) is SB3Agent else saved.agent
        saved = saved._replace(agent=name, hyperparameters=settings.as_data("", self.hyperparameters))
        return saving.pack(saved, into=buffer.getvalue())

    def take_up(self, state: dict[str, Any], file: bytes) -> None:
        self.model.set_parameters(io.BytesIO(file), device=self.model.device)  # Unlike `load`, it unpickles nothing.
        self.set_state(state)

    def get_state(self) -> dict[str, Any]:
        progress = super().get_state()["Agent"]
        progress = {name: progress[name] for name in ("seed", "steps", "episodes", "predict_rng")}
        return {"Agent": progress, "exploration_rate": getattr(self.model, "exploration_rate", None)}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state({name: value for name, value in state.items() if name != "exploration_rate"})
        self.model.num_timesteps, self._env_position = self.num_timesteps, ""
        self._generators = generators.seeded(self.seed, self.num_timesteps)
        self.model.action_space.seed(self.seed + self.num_timesteps)
        if self.algorithm == "dqn":
            self.model.exploration_rate = state["exploration_rate"]

    def _build(self) -> None:
        self._bridge = Bridge(self.env)
        is_dict = isinstance(self._bridge.observation_space, gym.spaces.Dict)
        arguments: dict[str, Any] = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
        arguments |= settings.for_sb3(self.algorithm, self._settings)
        if self.algorithm == "ppo":  # The same updates, without SB3's warning about a short minibatch.
            arguments["batch_size"] = min(arguments.get("batch_size", 64), arguments.get("n_steps", 2048))
        seed = self._generators["seed"]
        try:
            with generators.installed(self._generators), one_thread():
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

    def _steps_to_update(self, fitted: dict[str, Any]) -> int:
        if self.algorithm != "dqn":
            return int(fitted.get("n_steps", self.model.n_steps))
        waiting = max(0, fitted.get("learning_starts", self.model.learning_starts) - self.num_timesteps)
        return int((waiting // self.model.train_freq.frequency + 1) * self.model.train_freq.frequency)

    def _never_updates(self, budget: Budget, fitted: dict[str, Any]) -> NeverUpdated:
        cause = "learning_starts or train_freq" if self.algorithm == "dqn" else "n_steps"
        return NeverUpdated(
            f"{self.algorithm} cannot update within {budget.amount} {budget.unit}: its first update takes "
            f"{self._steps_to_update(fitted)} steps; lower {cause}"
        )

    def _require_schedules(self) -> None:
        """Format 1 stored only the last value of a function, and this in place of 0."""
        for name in settings.SCHEDULES:
            if isinstance(value := self._settings.get(name), float) and value < 2 / checks.LARGEST:
                raise ValueError(
                    f"{name} had fallen to 0, and its file does not hold the schedule; to go on learning, build an "
                    f"SB3Agent with a {name} and call its model.set_parameters(file)"
                )

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        self._require_schedules()
        model, bridge, spent, updates = self.model, self._bridge, 0, self.model._n_updates
        fitted, last_episode = self.fitted_to(budget), self.num_episodes + budget.amount

        def report() -> None:
            nonlocal spent
            if step := bridge.unreported:
                bridge.unreported = None
                spent += self._count(budget, on_step, *step)
            if spent >= budget.amount:
                raise BudgetSpent

        def follow_episodes(*_: Any) -> None:
            """SB3's schedules count only steps. As those do, this counts from the first `learn`."""
            model._current_progress_remaining = 1 - self.num_episodes / last_episode

        changes = dict(fitted)
        if "n_steps" in fitted:
            changes["rollout_buffer"] = buffer = copy.copy(model.rollout_buffer)
            buffer.buffer_size = fitted["n_steps"]  # Each rollout allocates it afresh.
        if budget.in_episodes:
            changes["_update_current_progress_remaining"] = follow_episodes
        if not self._env_is_as_left():
            model._last_obs, bridge.next_seed = None, self._seed_env()
        bridge.before_step, bridge.unreported, bridge.limit = report, None, budget.episode_limit(self.env)
        steps = 2**62 if budget.in_episodes else budget.amount
        with generators.installed(self._generators), one_thread(), _for_now(model, changes), suppress(BudgetSpent):
            try:
                model.learn(steps, log_interval=None, reset_num_timesteps=False)
                report()
            finally:
                bridge.before_step = None
        if model._n_updates == updates:
            raise self._never_updates(budget, fitted)


@contextmanager
def one_thread() -> Iterator[None]:
    """Small networks run fastest on one thread, and their results then do not depend on the number of cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _for_now(model: Any, changes: dict[str, Any]) -> Iterator[None]:
    """Set attributes for one call. A `save` meanwhile, as from `on_step`, writes what they were before."""
    before = {name: vars(model)[name] for name in changes if name in vars(model)}

    def undo() -> None:
        for name in changes:
            del vars(model)[name]
        vars(model).update(before)

    def save(*arguments: Any, **keywords: Any) -> None:
        undo()
        try:
            model.save(*arguments, **keywords)
        finally:
            vars(model).update(changes)

    changes = changes | {"save": save}
    vars(model).update(changes)
    try:
        yield
    finally:
        undo()
