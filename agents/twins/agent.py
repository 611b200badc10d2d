"""SB3's arguments, read without SB3."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from agents.core import constructors, making, short_budgets
from agents.core.budget import Budget
from agents.core.ranges import Space, of_sb3
from agents.core.step import Step
from agents.parts.schedules import Schedule
from agents.policies.agent import PolicyAgent
from agents.twins import initial
from agents.twins.vector_loop import VectorLoop
from gym_bandits import checks, inspection
from gym_bandits.inspection import Env
from gym_bandits.streams import Streams
lazy from agents.sb3 import conversion

type EnvOrMaker = Env | str | Callable[[], Env]

_MOST_COPIES = 4096


class Twin(PolicyAgent):
    """Computes the updates of one of SB3's algorithms. Its kernel has a `horizon`."""

    algorithm: ClassVar[str]  # The name of the real one.
    optimizer = "adam"
    # SB3's other arguments, and the keys of its `policy_kwargs`, with the only value that each may have here.
    FIXED: ClassVar[dict[str, Any]] = {"verbose": 0, "stats_window_size": 100, "tensorboard_log": None}
    FIXED_POLICY: ClassVar[dict[str, Any]] = {
        "normalize_images": True,
        "share_features_extractor": True,
        "features_extractor_kwargs": None,
    }
    POLICY_DEFAULTS: ClassVar[dict[str, Any]] = {"net_arch": None, "optimizer_kwargs": None}
    _REBUILT = (*PolicyAgent._REBUILT, "_network", "hidden", "initial_policy", "optimizer", "_vector_loop")

    def __init__(
        self,
        env: EnvOrMaker,
        n_envs: int,
        policy: str,
        policy_kwargs: dict[str, Any] | None,
        features: Any,
        initial_policy: Any,
        seed: int | None,
        others: dict[str, Any],
    ) -> None:
        if isinstance(env, str) and env in ("MlpPolicy", "MultiInputPolicy", "CnnPolicy"):
            raise ValueError(f"a twin takes the env first and needs no {env!r}: {type(self).__name__}(env, ...)")
        given = self._read_network(policy_kwargs, others)
        self.env_maker = making.maker_of(env)
        env = making.as_env(env)
        is_sb3s = isinstance(policy, str) and policy in ("MlpPolicy", "MultiInputPolicy")
        super().__init__(env, "mlp" if is_sb3s else checks.given(policy, "mlp"), features, (), initial_policy, seed)
        self._settle(policy_kwargs=given or None)
        self.n_envs = checks.integer("n_envs", n_envs, 1, _MOST_COPIES)
        if self.n_envs > 1 and inspection.drifts(self.env):
            raise ValueError("n_envs must be 1 on a drifting bandit, since its copies would drift apart")
        if _has_image(self.observation_space):
            raise self._unimplemented("image observations")
        # Reading these checks them.
        self._widths("pi")
        self._widths("vf")
        self._optimizer_option("eps", 1.0)

    @classmethod
    def accepted_arguments(cls) -> list[str]:
        own = constructors.accepted_arguments(cls)
        return [name for name in dict.fromkeys([*own, *cls.FIXED, "device"]) if name != "others"]

    @classmethod
    def from_sb3(cls, model: Any, env: EnvOrMaker, seed: int | None = None) -> Self:
        """A twin with the model's hyperparameters, and with all that it has learned and counted."""
        return conversion.twin_like(model, cls, env, seed)  # type: ignore[no-any-return]

    def to_sb3(self) -> Any:
        """The real SB3 model with this one's hyperparameters, and with all that it has learned and counted."""
        return conversion.model_like(self)

    def expect(self, total_timesteps: int | None = None, *, episodes: int | None = None) -> None:
        """Before a loop of your own: say how long it is, so that schedules can follow it. `learn` does this itself."""
        self.kernel = self.fit(self.kernel, Budget.of(total_timesteps, episodes), self._step)

    def act(self, observation: Any) -> Any:
        """With several envs, this and `update` take a batch with an entry for each, as a vector env gives."""
        return super().act(observation) if self.n_envs == 1 else self._vector_loop.act(observation)

    def update(
        self, observation: Any, action: Any, reward: Any, next_observation: Any, terminated: Any, truncated: Any
    ) -> None:
        update = super().update if self.n_envs == 1 else self._vector_loop.update
        update(observation, action, reward, next_observation, terminated, truncated)

    def search_spaces(self, budget: Budget) -> list[Space]:
        return of_sb3(self.algorithm, budget, self.n_envs)

    def require_update_within(self, budget: Budget) -> None:
        """All copies step together, so with less the second half of the budget could be empty."""
        if self.n_envs > 1 and budget.amount < 2 * self.n_envs:
            raise ValueError(f"n_envs={self.n_envs} needs a budget of at least {2 * self.n_envs} {budget.unit}")

    def fit(self, kernel: Any, budget: Budget, step: Step) -> Any:
        kernel.horizon.expect(budget, step)
        return kernel

    @cached_property
    def _vector_loop(self) -> VectorLoop:
        return VectorLoop(self)

    def _read_network(self, policy_kwargs: dict[str, Any] | None, others: dict[str, Any]) -> dict[str, Any]:
        """Refuse whatever differs from SB3's default and is not implemented. Gives `policy_kwargs` as plain data."""
        if not isinstance(policy_kwargs, dict | None):
            raise ValueError(f"policy_kwargs must be a dict, not {policy_kwargs!r}")
        given = {key: getattr(value, "__name__", value) for key, value in (policy_kwargs or {}).items()}
        if given.get("optimizer_class") == "Adam" and self.algorithm != "a2c":  # It is what they use anyway.
            del given["optimizer_class"]
        for name, value in (others | given).items():
            if name not in self.POLICY_DEFAULTS and not self._is_usual(name, value):
                raise self._unimplemented(f"{name}={value!r}")
        self._network = self.POLICY_DEFAULTS | given
        self._network["activation_fn"] = str(self._network["activation_fn"]).rpartition(":")[2]
        if self._network["activation_fn"] not in ("Tanh", "ReLU"):
            raise self._unimplemented(f"activation_fn={self._network['activation_fn']}")
        return given

    def _is_usual(self, name: str, value: Any) -> bool:
        if name == "device":
            return value in ("auto", "cpu")
        usual = (self.FIXED | self.FIXED_POLICY).get(name, ...)
        return repr(value or None) == repr(usual or None)

    def _gives_way(self, argument: str, budget: Budget) -> bool:
        played = int(self._step.steps[0])
        return short_budgets.gives_way(argument, getattr(self, argument), self.defaults, budget, played)

    def _make_network(
        self, random: Streams, role: str, outputs: int, free: int, capacity: int, gain: float, **options: Any
    ) -> Any:
        """With SB3's first weights. A table or a linear function, which SB3 does not have, starts from 0."""
        if self.policy == "table":
            return self.make_function(random, np.zeros((1, outputs)))
        options |= {"capacity": max(capacity, self.n_envs), "is_relu": self._network["activation_fn"] == "ReLU"}
        network = self._blank_network(random.runs, self._widths(role), outputs, free, adapts=False, **options)
        if self.policy == "mlp" and self._network.get("ortho_init"):
            initial.orthogonal(network, random, gain)
        elif self.policy == "mlp":
            initial.uniform(network, random)
        return network

    def _widths(self, role: str) -> list[int]:
        widths = checks.given(self._network["net_arch"], [64, 64])
        if isinstance(widths, list) and len(widths) == 1 and isinstance(widths[0], dict):
            [widths] = widths  # As it was written before SB3 1.8.
        widths = widths.get(role, []) if isinstance(widths, dict) and self.algorithm != "dqn" else widths
        return list(checks.whole("net_arch", widths, 1, 4096).ravel().tolist())

    def _optimizer_option(self, name: str, default: float) -> float:
        options = self._network["optimizer_kwargs"] or {}
        if not isinstance(options, dict) or options.keys() - {"eps"}:
            raise self._unimplemented(f"optimizer_kwargs={options!r}")
        return checks.positive(name, options.get(name, default))

    def _schedule(self, name: str, value: Any) -> Schedule:
        if callable(value):
            raise self._unimplemented(f'a function as {name}; "lin_0.001" falls from 0.001 to 0')
        is_falling = isinstance(value, str) and value.startswith("lin_")
        start = checks.positive(name, checks.parsed(value.removeprefix("lin_")) if is_falling else value, 1e30)
        return Schedule(start, 0.0 if is_falling else start)

    def _unimplemented(self, what: str) -> ValueError:
        return ValueError(f"fast-{self.algorithm} does not implement {what}. The real {self.algorithm} may")


def _has_image(space: Any) -> bool:
    """SB3 rescales and transposes these."""
    if isinstance(space, gym.spaces.Dict):
        return any(map(_has_image, space.values()))
    return isinstance(space, gym.spaces.Box) and len(space.shape) == 3 and space.dtype == np.uint8
