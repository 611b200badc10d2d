"""What the policy-gradient agents share: the choice of a table, a linear function or a network."""

from typing import Any

import gymnasium as gym
import numpy as np

from agents.core import kernel_state, spaces
from agents.core.kernel_agent import KernelAgent, functions
from agents.core.observations import Flattened, Indexed, Reader
from agents.parts import optimizers
from agents.policies.function import Function
from agents.policies.heads import Categorical, head_for
from agents.policies.inputs import Indices, Rows
from agents.policies.network import Network
from agents.policies.policy import Policy, draw_actions, take_likeliest
from agents.policies.softmax import initial_preferences
from agents.policies.table import Table
from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.envs import KernelEnv
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams, draw

POLICIES = ("table", "linear", "mlp")


class PolicyAgent(KernelAgent):
    """Its kernel has a `policy`, from `make_policy`."""

    optimizer: str

    def __init__(
        self, env: Env | str, policy: str | None, features: Any, hidden: Any, initial_policy: Any, seed: int | None
    ) -> None:
        self.policy = None if policy is None else checks.choice("policy", policy, POLICIES)
        self.features = None if features is None else checks.finite("features", features)
        self.hidden = checks.whole("hidden", hidden, 1, 4096).ravel().tolist()
        self.initial_policy = initial_policy
        super().__init__(env, seed)
        self._settle(policy=self.policy, hidden=self.hidden)
        if initial_policy is not None and not self.gives_probabilities:
            raise ValueError("initial_policy needs Discrete actions")
        self._first_outputs()

    @property
    def parameters(self) -> Array:
        """θ. Write into it to change the policy."""
        return np.asarray(self._policy.function.parameters[0])

    @property
    def preferences(self) -> Array:
        """A table's θ, as [observation, action]."""
        if self.policy != "table":
            raise AttributeError(f"only a table has preferences, and this policy is {self.policy!r}; see parameters")
        return self.parameters

    @property
    def gives_probabilities(self) -> bool:
        return isinstance(self.action_space, gym.spaces.Discrete)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> tuple[Array, None]:
        if self.gives_probabilities:
            return super().predict(observation, state, episode_start, deterministic)
        seen, is_batch = self._observations.encode_all(observation)
        outputs = self._policy.function.outputs_for(seen)[0]
        head = self._policy.head
        actions = self._actions.blank(len(seen))
        if checks.flag("deterministic", deterministic):
            take_likeliest(head, outputs, actions)
        else:
            random = Streams.seeded(self._predict_rng.integers(2**63), Role.PREDICT)
            draw_actions(head, outputs, np.empty(head.outputs), random, actions)
        decoded = np.array([self._actions.decode(action) for action in actions])
        return decoded if is_batch else decoded[0], None

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        for name, array in kernel_state.stored(self.kernel).items():
            if name in ("trajectory.action", "replay.action"):
                self._actions.require_indices(array)

    def make_policy(self, random: Streams) -> Policy:
        head = self._head()
        function = self.make_function(random, self._first_outputs(), head.free)
        return Policy.of(function, head, self._observations.count or 1)

    def make_optimizer(self, function: Function) -> optimizers.Optimizer:
        return optimizers.make_optimizer(self.optimizer, function)

    @property
    def optimizer_name(self) -> str:
        if self._overrides("make_optimizer"):
            return type(self.make_optimizer(functions(self.kernel)[0])).__name__
        return optimizers.NAMES[self.optimizer]

    def make_function(self, random: Streams, first: Array, free: int = 0) -> Any:
        """A table, linear function or network for each stream, whose outputs start as `first`."""
        if self.policy == "table":
            return Table.fresh(random.runs, np.broadcast_to(first, (self.observation_count, first.shape[-1])))
        network = self._blank_network(random.runs, self.hidden, first.shape[-1], free)
        *hidden, (_, biases) = network.layers.split(network.parameters)
        for weights, offsets in hidden:
            weights[:] = draw(random, weights[0].size, normal=True).reshape(weights.shape) / np.sqrt(len(weights[0]))
            # Rows are centred, and tanh alone would have x and −x pull against each other.
            if not self._observations.count:
                offsets[:] = 0.5 * draw(random, offsets.shape[1], normal=True)
        biases[:] = first
        return network

    def _blank_network(
        self, runs: int, hidden: list[int], outputs: int, free: int, adapts: bool = True, **options: Any
    ) -> Network:
        """A linear function is kept in float64, as a table is, and takes its inputs as they are."""
        is_linear = self.policy == "linear"
        count = self._observations.count
        dtype = np.float64 if is_linear else np.float32
        hidden = [] if is_linear else hidden
        inputs: Indices | Rows
        if count:
            features = (np.zeros((0, 0)) if self.features is None else self.features).astype(dtype)
            inputs = Indices.of(runs, count, features, outputs)
            size = features.shape[1] or count
        else:
            inputs = Rows.of(runs, self.feature_count, adapts and not is_linear)
            size = self.feature_count
        has_bias = not (is_linear and count)  # Features are all that there is, as in the book.
        return Network.fresh(runs, inputs, [size, *hidden, outputs], dtype, has_bias=has_bias, free=free, **options)

    @property
    def _policy(self) -> Policy:
        return self.kernel.policy  # type: ignore[no-any-return]

    def _head(self) -> Any:
        return head_for(self.action_space)

    def _first_outputs(self) -> Array:
        head = self._head()
        if not isinstance(head, Categorical):
            return np.zeros((1, head.outputs))
        rows = self.observation_count if self.policy == "table" else 1
        return initial_preferences(self.initial_policy, rows, head.outputs)

    def _reader(self) -> Reader:
        space = self.observation_space
        count = spaces.count(self.observation_space)
        if self.policy == "linear" and self.features is None and isinstance(core := self.env.unwrapped, KernelEnv):
            self.features = core.usual_features() if space == core.observation_space else None
        if self.policy is None:
            is_small = count and self.gives_probabilities and count * self.action_count <= checks.MOST_CELLS
            self.policy = "linear" if self.features is not None else "table" if is_small else "mlp"
        if self.features is not None:
            has_a_row_for_each = self.features.ndim == 2 and len(self.features) == count and self.features.size
            if self.policy == "table" or not has_a_row_for_each:
                raise ValueError(
                    f"features needs a linear or mlp policy, discrete observations, and a row for each; "
                    f"it has shape {self.features.shape}, and the observations are {space}"
                )
        elif self.policy == "table":
            checks.fits("the table's size, observations × actions,", count or 0, self._head().outputs)
        elif not isinstance(space, gym.spaces.Discrete):
            return Flattened(space, type(self).__name__)
        return Indexed(space, type(self).__name__)
