"""The adapter."""

import io
import sys
from functools import partial
from typing import Any, Self

import gymnasium as gym
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.logger import HumanOutputFormat, Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.vec_env import DummyVecEnv

from agents.core import generators, making, saving, short_budgets
from agents.core.base import OnStep
from agents.core.budget import Budget
from agents.core.names import SB3_NAMES, name_of
from agents.core.ranges import Space, of_sb3
from agents.policies.softmax import initial_preferences
from agents.sb3 import model_state, plain_data, settings
from agents.sb3.bridge import Bridge, BudgetSpent
from agents.sb3.collecting import RolloutCut, Rollouts, collector_for
from agents.sb3.overrides import Overrides
from agents.sb3.trained import SB3Policy, one_thread, require_no_memory
from gym_bandits import checks
from gym_bandits.inspection import Env


class SB3Agent(SB3Policy):
    """`SB3Agent(env, "ppo", n_steps=64)`. The hyperparameters are SB3's own, and `model` is the SB3 object.

    `algorithm` is "ppo", "a2c", "dqn", or any class of SB3's kind, itself or as "module:Name".
    In the first `learn`, SB3's default rollout or warm-up takes at most a quarter of the budget.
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
        self.algorithm = name_of(self._class)
        self._is_off_policy = issubclass(self._class, OffPolicyAlgorithm)
        self._settings = self.with_code(hyperparameters, may_import=True)
        self._initial_policy = initial_policy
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

    @classmethod
    def with_code(cls, arguments: dict[str, Any], may_import: bool) -> dict[str, Any]:
        def resolved(key: Any, value: Any) -> Any:
            if type(value) is dict:
                return {inner: resolved(inner, item) for inner, item in value.items()}
            return plain_data.named(value, may_import) if settings.names_a_class(key, value) else value

        return dict(resolved("", plain_data.from_data(super().with_code(arguments, may_import))))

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
        if not self._gives_way(budget):
            return {}
        if self._is_off_policy:
            return short_budgets.fitted_warm_up(self.model.learning_starts, budget, self.env)
        return short_budgets.fitted_rollout(self.model.n_steps, budget)

    def search_spaces(self, budget: Budget) -> list[Space]:
        family = next((name for name in map(name_of, self._class.__mro__) if name in SB3_NAMES), "")
        return of_sb3(family, budget)

    def require_update_within(self, budget: Budget) -> None:
        first = wait = getattr(self.model, self._waits_for, 1)
        if self._is_off_policy:
            frequency = self.model.train_freq.frequency
            first = (self.fitted_to(budget).get(self._waits_for, wait) // frequency + 1) * frequency
        is_chosen = wait != self.defaults.get(self._waits_for) or "train_freq" in self._settings
        if is_chosen and budget.most_steps(self.env) < first:
            raise ValueError(
                f"{self.algorithm} cannot update within {budget.amount} {budget.unit}: its first update takes "
                f"{first} steps; lower {'learning_starts or train_freq' if self._is_off_policy else 'n_steps'}"
            )

    @property
    def has_updated(self) -> bool:
        return bool(self.model._n_updates)

    @property
    def update_count(self) -> int:
        return self._collector.update_count

    def losses(self) -> dict[str, float]:
        return {tag: float(value) for tag, value in self.model.logger.name_to_value.items() if tag.startswith("train/")}

    def to_bytes(self) -> bytes:
        """SB3's own zip, with ours added to it."""
        buffer = io.BytesIO()
        with self._overrides.suspended():
            self.model.save(buffer)
            saved = self._as_saved()
        has_name = ":" not in self.algorithm or making.importable_name(self._class)
        arguments = plain_data.each_as_data(self.hyperparameters | {"algorithm": None})
        arguments["algorithm"] = self.algorithm if has_name else saving.Missing
        name = self.algorithm if type(self) is SB3Agent and has_name else saved.agent
        return saving.pack(saved._replace(agent=name, hyperparameters=arguments), into=buffer.getvalue())

    def take_up(self, state: dict[str, Any], file: bytes) -> None:
        """As SB3's own `load`, but with nothing unpickled."""
        self.set_state(state)
        with generators.installed(self._generators), one_thread():
            model_state.restore(self.model, state, file)
        self._collector.set_state(state.get("collected", {}))
        self._seed_from_progress()

    def get_state(self) -> dict[str, Any]:
        progress = super().get_state()["Agent"]
        progress = {name: progress[name] for name in ("seed", "steps", "episodes", "predict_rng")}
        return {"Agent": progress, "collected": self._collector.get_state()} | model_state.of(self.model)

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state({"Agent": state["Agent"]})
        self.model.num_timesteps = self.num_timesteps
        self._env_position = ""
        self._seed_from_progress()

    def _seed_from_progress(self) -> None:
        self._generators = generators.seeded(self.seed, self.num_timesteps)
        self.model.action_space.seed(self.seed + self.num_timesteps)

    def _build(self) -> None:
        require_no_memory(self._class)
        self._bridge = Bridge(self.env)
        is_dict = isinstance(self._bridge.observation_space, gym.spaces.Dict)
        arguments: dict[str, Any] = {"policy": "MultiInputPolicy" if is_dict else "MlpPolicy", "device": "cpu"}
        arguments |= settings.for_sb3(self._class, self._settings)
        watched = [bridge if is_wrapped(self.env, Monitor) else Monitor(bridge) for bridge in self._bridges()]
        if issubclass(self._class, PPO):  # The same updates, without SB3's warning about a short minibatch.
            given = self.defaults | arguments
            arguments["batch_size"] = min(given["batch_size"], given["n_steps"] * len(watched))
        seed = self._generators["seed"]
        try:
            with generators.installed(self._generators), one_thread():
                envs = DummyVecEnv([partial(lambda env: env, env) for env in watched])
                self.model = self._class(env=envs, seed=seed, **arguments)
        except (AssertionError, TypeError, RuntimeError, AttributeError) as error:
            raise ValueError(f"SB3's {self.algorithm} refuses these settings or spaces: {error}") from error
        envs._reset_seeds()  # The first reset takes the agent's own seed.
        self._collector = collector_for(self.model)
        self._overrides = Overrides(self.model)
        # Without a logger, SB3 leaves a folder in the temp directory.
        self.model.set_logger(Logger(None, [HumanOutputFormat(sys.stdout)] if self.model.verbose else []))
        if hasattr(self.model, "exploration_rate"):
            self.model.exploration_rate = self.model.exploration_initial_eps
        if self._initial_policy is not None:
            head = self.model.policy.action_net
            head.weight.data.zero_()
            head.bias.data.copy_(torch.tensor(initial_preferences(self._initial_policy, 1, len(head.bias))[0]))

    def _bridges(self) -> list[Bridge]:
        return [self._bridge]

    @property
    def _waits_for(self) -> str:
        return "learning_starts" if self._is_off_policy else "n_steps"

    def _gives_way(self, budget: Budget) -> bool:
        value = getattr(self.model, self._waits_for, 1)
        return short_budgets.gives_way(self._waits_for, value, self.defaults, budget, self.num_timesteps)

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
        model = self.model
        bridge = self._bridge
        collector = self._collector
        last_episode = self.num_episodes + budget.amount
        cuts_rollouts = self._gives_way(budget)
        spent = began = 0

        def report() -> bool:
            """Count the last step, now that it has been learned from. True once the budget is spent."""
            nonlocal spent
            if step := bridge.unreported:
                bridge.unreported = None
                spent += self._count(budget, on_step, *step)
            return spent >= budget.amount

        def before_step() -> None:
            nonlocal began
            if cuts_rollouts and isinstance(collector, Rollouts) and (step := bridge.unreported):
                clock = spent + (step[1] or step[2] or not budget.in_episodes)
                began = began if collector.length else clock
                if short_budgets.ends_early(collector.length, began, clock, budget.amount):
                    raise RolloutCut
            if report():
                raise BudgetSpent

        def follow_episodes(*_: Any) -> None:
            """SB3's schedules count only steps. As those do, this counts from the first `learn`."""
            model._current_progress_remaining = 1 - self.num_episodes / last_episode

        overrides = collector.overrides() | (self.fitted_to(budget) if self._is_off_policy else {})
        if budget.in_episodes:
            overrides["_update_current_progress_remaining"] = follow_episodes
        if not self._env_is_as_left():
            collector.abandon_episode()
            bridge.next_seed = self._seed_env()
        bridge.before_step = before_step
        bridge.unreported = None
        bridge.limit = budget.episode_limit(self.env)
        steps = 2**62 if budget.in_episodes else budget.amount
        logging = {} if model.verbose else {"log_interval": None}
        with generators.installed(self._generators), one_thread(), self._overrides.applied(overrides):
            callback = model._init_callback(self._callback)
            try:
                model.learn(steps, callback, reset_num_timesteps=False, **logging)
                report()
            except BudgetSpent:
                callback.on_training_end()
            finally:
                bridge.before_step = None
