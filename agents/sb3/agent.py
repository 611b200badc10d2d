"""The adapter."""

import copy
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.core import generators, saving
from agents.core.base import OnStep
from agents.core.budget import Budget, NeverUpdated
from agents.core.names import name_of
from agents.core.waiting import Wait
from agents.policies.softmax import initial_preferences
from agents.sb3 import settings
from agents.sb3.bridge import Bridge, BudgetSpent
from agents.sb3.trained import SB3Policy, one_thread
from gym_bandits import checks
from gym_bandits.inspection import Env


class SB3Agent(SB3Policy):
    """`SB3Agent(env, "ppo", n_steps=64)`. The hyperparameters are SB3's own, and `model` is the SB3 object.

    `algorithm` is "ppo", "a2c", "dqn", or any class of SB3's kind, itself or as "module:Name".
    If SB3's default rollout or warm-up would use up the budget of a `learn`, it is shortened for that call.
    """

    CODE_ARGUMENTS = ("algorithm",)

    def __init__(
        self,
        env: Env | str,
        algorithm: Any = "ppo",
        initial_policy: Any = None,
        seed: int | None = None,
        **hyperparameters: Any,
    ) -> None:
        super().__init__(env, seed)
        self._class = settings.algorithm_class(algorithm)
        self.algorithm, self._is_off_policy = name_of(self._class), issubclass(self._class, OffPolicyAlgorithm)
        self._settings, self._initial_policy = hyperparameters, initial_policy
        self._callback: Any = None
        self._settle(algorithm=self.algorithm)
        if initial_policy is not None and (
            self._is_off_policy or not isinstance(self.action_space, gym.spaces.Discrete)
        ):
            raise ValueError("initial_policy needs ppo or a2c, and Discrete actions")
        self._build()

    @classmethod
    def accepted_arguments(cls) -> list[str]:
        return []  # They depend on the algorithm, and `settings` checks them.

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: value for name, value in settings.defaults(self._class).items() if name != "policy"} | {
            "device": "cpu",
            "initial_policy": None,
        }

    @property
    def optimizer_name(self) -> str:
        policy = self.model.policy
        return str(type(getattr(getattr(policy, "actor", policy), "optimizer", None)).__name__)

    def learn(self, total_timesteps: int | None = None, callback: Any = None, **options: Any) -> Self:
        """As for every agent, and with SB3's `callback`, which may stop the training early."""
        self._callback = callback
        try:
            return super().learn(total_timesteps, **options)
        finally:
            self._callback = None

    def fitted_to(self, budget: Budget) -> dict[str, Any]:
        left_out = {name: value for name, value in self.defaults.items() if name not in self._settings}
        fitted = self._wait({}).shortened(budget, self.env, left_out, issubclass(self._class, PPO))
        if budget.amount < self._wait(fitted).steps_to_update and not budget.in_episodes:
            raise self._never_updates(budget, fitted)
        return fitted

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
        if hasattr(self.model, "exploration_rate"):
            self.model.exploration_rate = state["exploration_rate"]

    def _build(self) -> None:
        self._bridge = Bridge(self.env)
        is_dict = isinstance(self._bridge.observation_space, gym.spaces.Dict)
        arguments: dict[str, Any] = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
        arguments |= settings.for_sb3(self._class, self._settings)
        if issubclass(self._class, PPO):  # The same updates, without SB3's warning about a short minibatch.
            arguments["batch_size"] = min((self.defaults | arguments)[name] for name in ("batch_size", "n_steps"))
        seed = self._generators["seed"]
        try:
            with generators.installed(self._generators), one_thread():
                envs = DummyVecEnv([lambda: Monitor(self._bridge)])
                self.model = self._class(env=envs, seed=seed, **arguments)
        except (AssertionError, TypeError, RuntimeError, AttributeError) as error:
            raise ValueError(f"SB3's {self.algorithm} refuses these settings or spaces: {error}") from error
        self._require_no_memory()
        # Without a logger, SB3 leaves a folder in the temp directory.
        self.model.set_logger(Logger(None, [HumanOutputFormat(sys.stdout)] if self.model.verbose else []))
        if hasattr(self.model, "exploration_rate"):
            self.model.exploration_rate = self.model.exploration_initial_eps
        if self._initial_policy is not None:
            head = self.model.policy.action_net
            head.weight.data.zero_()
            head.bias.data.copy_(torch.tensor(initial_preferences(self._initial_policy, 1, len(head.bias))[0]))

    def _wait(self, fitted: dict[str, Any]) -> Wait:
        model = self.model
        if not self._is_off_policy:
            return Wait("n_steps", fitted.get("n_steps", getattr(model, "n_steps", 1)))
        warm_up = fitted.get("learning_starts", model.learning_starts)
        return Wait("learning_starts", warm_up, model.train_freq.frequency, self.num_timesteps)

    def _never_updates(self, budget: Budget, fitted: dict[str, Any]) -> NeverUpdated:
        cause = "learning_starts or train_freq" if self._is_off_policy else "n_steps"
        return NeverUpdated(
            f"{self.algorithm} cannot update within {budget.amount} {budget.unit}: its first update takes "
            f"{self._wait(fitted).steps_to_update} steps; lower {cause}"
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

        def report() -> bool:
            """Count the last step, now that it has been learned from. True once the budget is spent."""
            nonlocal spent
            if step := bridge.unreported:
                bridge.unreported = None
                spent += self._count(budget, on_step, *step)
            return spent >= budget.amount

        def before_step() -> None:
            if report():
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
        bridge.before_step, bridge.unreported, bridge.limit = before_step, None, budget.episode_limit(self.env)
        steps = 2**62 if budget.in_episodes else budget.amount
        logging = {} if model.verbose else {"log_interval": None}
        with generators.installed(self._generators), one_thread(), _for_now(model, changes):
            callback = model._init_callback(self._callback)
            try:
                model.learn(steps, callback, reset_num_timesteps=False, **logging)
                is_whole = report()
            except BudgetSpent:
                is_whole = True
                callback.on_training_end()
            finally:
                bridge.before_step = None
        if is_whole and model._n_updates == updates:
            raise self._never_updates(budget, fitted)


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
