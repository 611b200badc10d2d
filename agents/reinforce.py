"""REINFORCE: the arguments, and the choice between a table and a network."""

from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from agents import generators, spaces
from agents.adam import Adam
from agents.base import LONGEST_EPISODE, Budget, OnStep
from agents.batch import Batch
from agents.estimator import BASELINES, Estimator
from agents.kernel_agent import KernelAgent, arrays
from agents.online import OnlineAgent
from agents.policies import initial_preferences
from agents.reinforce_table import ReinforceKernel
from gym_bandits import checks, inspection
from gym_bandits.checks import Array
from gym_bandits.envs import KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams

if TYPE_CHECKING:
    from agents.neural.learner import NeuralLearner


class Reinforce(KernelAgent):
    """The Monte Carlo policy gradient.

    `policy` is "table" for discrete observations and actions, and otherwise "mlp". `optimizer` is "sgd", the book's
    update, for a table with a given `step_size`, and otherwise "adam". `discount_steps` keeps the γᵗ.
    """

    network: "NeuralLearner | None" = None

    def __init__(
        self,
        env: Env | str,
        step_size: float | None = None,
        gamma: float = 1.0,
        returns: str = "to_go",
        discount_steps: bool = True,
        baseline: str = "value",
        value_step_size: float | None = None,
        episodes_per_update: int | None = None,
        entropy: float = 0.0,
        optimizer: str | None = None,
        initial_policy: Any = None,
        policy: str | None = None,
        hidden: tuple[int, ...] = (32,),
        seed: int | None = None,
    ) -> None:
        self.policy = None if policy is None else checks.choice("policy", policy, ("table", "mlp"))
        super().__init__(env, seed)
        table = self.policy == "table"
        self.gamma, self.entropy = checks.number("gamma", gamma, 0, 1), checks.number("entropy", entropy, 0)
        self.returns = checks.choice("returns", returns, ("to_go", "total"))
        self.discount_steps = checks.flag("discount_steps", discount_steps)
        self.baseline = checks.choice("baseline", baseline, BASELINES)
        optimizer = _or(optimizer, "sgd" if table and step_size is not None else "adam")
        self.optimizer = checks.choice("optimizer", optimizer, ("sgd", "adam"))
        usual_step = 2**-9 if optimizer == "sgd" else 0.01 if table else 0.02
        self.step_size = checks.positive("step_size", _or(step_size, usual_step))
        self.value_step_size = checks.number("value_step_size", _or(value_step_size, 0.05 if table else 0.02), 0, 1)
        fewest = 2 if baseline == "leave_one_out" else 1
        episodes = _or(episodes_per_update, 1 if table and fewest == 1 else 8)
        self.episodes_per_update = checks.integer(f"with {baseline=}, episodes_per_update", episodes, fewest, 100_000)
        self.initial_policy, self.hidden = initial_policy, checks.whole("hidden", hidden, 1, 4096).ravel().tolist()
        checks.fits("episodes_per_update × the longest episode", self.episodes_per_update, self.longest_episode)
        resolved = ("value_step_size", "episodes_per_update", "optimizer", "policy", "hidden")
        self._settle(**{name: getattr(self, name) for name in resolved})
        if table:
            initial_preferences(initial_policy, self.observation_count, self.action_count)
        else:
            from agents.neural.learner import NeuralLearner

            self.network = NeuralLearner(self)

    @property
    def optimizer_name(self) -> str:  # type: ignore[override]
        return ("Adam" if self.optimizer == "adam" else "plain ascent") + f" at {self.step_size:.6g}"

    @property
    def has_updated(self) -> bool:
        return self.network.has_updated if self.network else super().has_updated

    @property
    def longest_episode(self) -> int:
        """Memory is bounded by learning from a longer episode in pieces of this length."""
        core = self.env.unwrapped
        is_bandit = isinstance(core, KernelEnv) and core.is_bandit and inspection.is_bare(self.env)
        return 1 if is_bandit else inspection.time_limit(self.env) or LONGEST_EPISODE

    @property
    def preferences(self) -> Array:
        """A table's θ, as [observation, action]. Assign to `agent.preferences[...]` to change it."""
        self.kernel.version[0] += 1
        return np.asarray(self.kernel.preferences[0])

    @property
    def values(self) -> Array:
        """A table's value baseline, as [observation]."""
        return np.asarray(self.kernel.values[0])

    def make_estimator(self, runs: int) -> Estimator:
        return Estimator.fresh(runs, self.gamma, self.returns, self.discount_steps, self.baseline)

    def make_kernel(self, random: Streams) -> ReinforceKernel:
        if self.network:
            raise ValueError("this Reinforce has a network, and so no table")
        runs, shape = random.runs, (self.observation_count, self.action_count)
        batch = Batch.blank(runs, self.episodes_per_update, self.longest_episode)
        return ReinforceKernel(
            preferences=np.tile(initial_preferences(self.initial_policy, *shape), (runs, 1, 1)),
            policy=np.zeros((runs, *shape)),
            computed_at=np.zeros((runs, self.observation_count), np.int64),
            version=np.ones(runs, np.int64),
            values=np.zeros((runs, self.observation_count)),
            batch=batch,
            estimator=self.make_estimator(runs),
            adam=Adam.fresh(runs, shape[0] * shape[1] if self.optimizer == "adam" else 0),
            scratch_gradient=np.zeros(shape),
            scratch=np.zeros((3, batch.rewards.shape[1])),
            step_size=self.step_size,
            value_step_size=self.value_step_size,
            entropy=self.entropy,
            random=random,
        )

    @property
    def fusable(self) -> bool:
        return not self.network and super().fusable

    @property
    def gives_probabilities(self) -> bool:
        return isinstance(self.action_space, gym.spaces.Discrete)

    @property
    def diverged(self) -> bool:
        return self.network.diverged if self.network else super().diverged

    def act(self, observation: Any) -> Any:
        return (self.network.act if self.network else super().act)(observation)

    def update(
        self, observation: Any, action: Any, reward: float, next_observation: Any, terminated: bool, truncated: bool
    ) -> None:
        update = self.network.update if self.network else super().update
        update(observation, action, reward, next_observation, terminated, truncated)

    def abandon_episode(self) -> None:
        if self.network:
            self.network.abandon_episode()
        else:
            self.kernel.batch.drop_unfinished()

    def action_probabilities(self, observation: Any) -> Array:
        return (self.network.action_probabilities if self.network else super().action_probabilities)(observation)

    def learned_probabilities(self, observation: Any) -> Array:
        return self.action_probabilities(observation)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        if self.network:
            return self.network.choose(observation, None if deterministic else self._predict_rng), None
        return super().predict(observation, state, episode_start, deterministic)

    def get_state(self) -> dict[str, Any]:
        if self.network:
            return OnlineAgent.get_state(self) | {"network": self.network.get_state()}
        state = super().get_state()
        return state | {"kernel": state["kernel"] | dict(arrays(self.kernel.batch.trimmed(), "batch."))}

    def set_state(self, state: dict[str, Any]) -> None:
        if self.network:
            self.network.set_state(state["network"])
            OnlineAgent.set_state(self, {name: value for name, value in state.items() if name != "network"})
            return
        saved = state["kernel"]
        stored = Batch._make([*(saved[f"batch.{name}"] for name in Batch._fields[:-1]), 0])
        batch = self.kernel.batch.restored(stored, self.observation_count)  # The new env's time limit may differ.
        super().set_state(state | {"kernel": saved | dict(arrays(batch, "batch."))})

    def _learn(self, budget: Budget, on_step: OnStep | None) -> None:
        steps = self.network.vector_steps() if self.network and super().fusable else None
        if steps is None:
            super()._learn(budget, on_step)
            return
        spent = 0
        with generators.installed(self._generators):
            while spent < budget.amount:
                spent += self._count(budget, on_step, *next(steps), {})

    def _fit_spaces(self) -> None:
        discrete = isinstance(self.action_space, gym.spaces.Discrete) and spaces.count(self.observation_space)
        self.policy = self.policy or ("table" if discrete else "mlp")
        if self.policy == "table":
            super()._fit_spaces()


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value
