"""SB3's `collect_rollouts`, made to go on where the last `learn` stopped. So short calls learn as one long one does."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.utils import obs_as_tensor


class RolloutCut(Exception):
    """Raised in place of a step, to have the steps so far learned from."""


class Collector:
    """For an algorithm with a loop of its own, which starts afresh at each `learn`."""

    def __init__(self, model: Any) -> None:
        self.model = model

    @property
    def update_count(self) -> int:
        return int(self.model._n_updates)

    def overrides(self) -> dict[str, Any]:
        """The model's attributes during a `learn`."""
        return {}

    def abandon_episode(self) -> None:
        """The model's next `learn` resets the env."""
        self.model._last_obs = None

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        pass


class Rollouts(Collector):
    """For PPO, A2C and their kin. The unfinished rollout stays in the model's own buffer."""

    _completed = 0

    @property
    def length(self) -> int:
        """Of the unfinished rollout."""
        return 0 if self.model.rollout_buffer.full else int(self.model.rollout_buffer.pos)

    @property
    def update_count(self) -> int:
        return self._completed

    def overrides(self) -> dict[str, Any]:
        return {"collect_rollouts": self._collect, "train": self._train}

    def abandon_episode(self) -> None:
        """The last step is kept as one that met a time limit."""
        model = self.model
        if self.length and model._last_obs is not None and not model._last_episode_starts[0]:
            model.rollout_buffer.rewards[self.length - 1] += model.gamma * float(self._last_value())
        super().abandon_episode()

    def get_state(self) -> dict[str, Any]:
        return {name: column[: self.length] for name, column in self._columns().items()} if self.length else {}

    def set_state(self, state: dict[str, Any]) -> None:
        for name, column in self._columns().items() if state else ():
            column[: len(state[name])] = state[name]
            self.model.rollout_buffer.pos = len(state[name])

    def _collect(self, env: Any, callback: Any, buffer: Any, n_rollout_steps: int, *rest: Any, **options: Any) -> bool:
        if buffer.full:
            buffer.reset()
        draws = torch.get_rng_state()

        def add(*step: Any, **extras: Any) -> None:
            nonlocal draws
            type(buffer).add(buffer, *step, **extras)
            draws = torch.get_rng_state()

        buffer.add = add
        buffer.reset = lambda: None
        try:
            remaining = n_rollout_steps - buffer.pos
            goes_on = type(self.model).collect_rollouts(self.model, env, callback, buffer, remaining, *rest, **options)
        except RolloutCut:
            goes_on = True
            self._close(buffer)
            callback.on_rollout_end()
        finally:
            del buffer.add, buffer.reset
            torch.set_rng_state(draws)  # An action that was drawn and not played leaves no trace.
        if not goes_on:  # A callback has stopped it, and SB3 has dropped the step that the env took last.
            self.abandon_episode()
        return bool(goes_on)

    def _close(self, buffer: Any) -> None:
        """Make the buffer a full one of the steps so far, as `collect_rollouts` would leave it."""
        # Only SB3's own PPO copes with a last minibatch of one step. The others would divide by its deviation.
        has_lone_step = buffer.pos % (getattr(self.model, "batch_size", None) or buffer.pos) == 1
        kept = slice(int(has_lone_step and not isinstance(self.model, PPO)), buffer.pos)
        for name, column in self._columns().items():
            owner, key = (buffer.observations, name.partition("/")[2]) if "/" in name else (vars(buffer), name)
            owner[key] = column[kept]
        buffer.buffer_size = buffer.pos = len(buffer.rewards)
        buffer.full = True
        buffer.compute_returns_and_advantage(self._last_value(), self.model._last_episode_starts)

    def _train(self) -> None:
        try:
            type(self.model).train(self.model)
        finally:
            self.model.rollout_buffer.buffer_size = self.model.n_steps
        self._completed += 1

    def _columns(self) -> dict[str, Any]:
        """The buffer's arrays that have a row for each step."""
        buffer = self.model.rollout_buffer
        columns = dict(vars(buffer))
        if isinstance(buffer.observations, dict):
            columns |= {f"observations/{key}": column for key, column in buffer.observations.items()}
        arrays = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
        return {name: array for name, array in arrays.items() if array.shape[:2] == (buffer.buffer_size, 1)}

    @torch.no_grad()
    def _last_value(self) -> Any:
        return self.model.policy.predict_values(obs_as_tensor(self.model._last_obs, self.model.device))


class Transitions(Collector):
    """For DQN, SAC and their kin, which train after every `train_freq` steps or episodes."""

    _began = (0, 0)  # The steps and episodes that had been played when it last did.

    def overrides(self) -> dict[str, Any]:
        return {"collect_rollouts": self._collect}

    def get_state(self) -> dict[str, Any]:
        return {"began": self._began}

    def set_state(self, state: dict[str, Any]) -> None:
        self._began = state.get("began", self._played)

    @property
    def _played(self) -> tuple[int, int]:
        return self.model.num_timesteps, self.model._episode_num

    def _collect(self, env: Any, train_freq: TrainFreq, **options: Any) -> Any:
        unit = int(train_freq.unit is TrainFrequencyUnit.EPISODE)
        collected = (self._played[unit] - self._began[unit]) % train_freq.frequency
        remaining = train_freq._replace(frequency=train_freq.frequency - collected)
        result = type(self.model).collect_rollouts(self.model, env, train_freq=remaining, **options)
        if not result.continue_training:  # As for `Rollouts`.
            self.abandon_episode()
            return result
        steps = self._played[0] - self._began[0]
        self._began = self._played
        return result._replace(episode_timesteps=steps if unit else train_freq.frequency)


def collector_for(model: Any) -> Collector:
    if isinstance(model, OnPolicyAlgorithm):
        return Rollouts(model)
    return Transitions(model) if isinstance(model, OffPolicyAlgorithm) else Collector(model)
