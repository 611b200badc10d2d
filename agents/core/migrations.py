"""The state of an agent that an earlier release saved, as this one names it."""

import io
import json
import zipfile
from itertools import pairwise
from typing import Any

import numpy as np

from agents.core import kernel_state, spaces
from agents.core.kernel_agent import KernelAgent
from agents.core.names import name_of
from agents.core.saving import Saved
from gym_bandits.checks import Array
from gym_bandits.inspection import Env

_PROGRESS = {
    "seed": "seed",
    "num_timesteps": "steps",
    "num_episodes": "episodes",
    "rng": "rng",
    "_predict_rng": "predict_rng",
    "_env_position": "env_position",
    "_observation": "observation",
    "_age": "age",
}


def described_spaces(env: Env, version: int) -> list[Any]:
    """Before format 3, a file held only the lowest and the highest of a Box's bounds."""
    return [spaces.describe(space, with_each_bound=version >= 3) for space in (env.observation_space, env.action_space)]


def upgraded(saved: Saved, agent: Any, file: bytes) -> dict[str, Any]:
    """`agent` is freshly built from the same file."""
    state = _from_format_1(saved.state, agent) if saved.format < 2 else saved.state
    state = _from_format_2(state, agent, file) if saved.format < 3 else state
    if isinstance(agent, KernelAgent) and "trajectory.time" in kernel_state.stored(agent.kernel):
        return state | {"kernel": _with_a_trajectory(state["kernel"], agent)}
    return state


def _with_a_trajectory(old: dict[str, Array], agent: Any) -> dict[str, Array]:
    """REINFORCE and GRPO kept a `batch`, and PPO and A2C a `rollout`. Neither said how an episode had ended."""
    if "batch.time" in old:
        steps = _without_prefix(old, "batch.")
        ended = np.append(steps["time"], steps["unfinished"])[1:] == 0
        if "starts.keys.counters" in old:
            steps["keys.counters"] = old["starts.keys.counters"]
        counts = {"horizon.end": np.zeros(2, np.int64)}
    elif "rollout.ended" in old:  # At a time limit, the value of what would have followed is in its reward.
        steps = _without_prefix(old, "rollout.")
        ended = steps["ended"]
        steps["time"] = np.zeros(len(ended))  # Neither rule reads it.
        counts = {"passes": old["updates"], "updates": -(-old["updates"] // getattr(agent, "n_epochs", 1))}
    else:
        return old
    steps["terminated"] = ended
    steps["truncated"] = np.zeros(len(ended), bool)
    steps["next_observation"] = np.roll(steps["observation"], -1, axis=0)  # Only within an episode is it read.
    return old | counts | {f"trajectory.{name}": array for name, array in steps.items()}


def _without_prefix(arrays: dict[str, Array], prefix: str) -> dict[str, Array]:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _from_format_2(state: dict[str, Any], agent: Any, file: bytes) -> dict[str, Any]:
    families = set(map(name_of, type(agent).__mro__))
    if "fast-dqn" in families:
        return state | {"kernel": state["kernel"] | {"target_clock": state["loop"]["steps"]}}
    if "ppo" not in families:  # Which is the name of every `SB3Agent`.
        return state
    with zipfile.ZipFile(io.BytesIO(file)) as archive:  # Only SB3's own part of the file held the model's counts.
        attributes = json.loads(archive.read("data"))
    counts = {name: value for name, value in attributes.items() if not isinstance(value, dict | list)}
    return state | {"model": {name: value for name, value in counts.items() if name not in agent.defaults}}


def _from_format_1(old: dict[str, Any], agent: Any) -> dict[str, Any]:
    """It held every attribute, and every field of a kernel."""
    state = dict(old)
    if "_predict_rng" not in state:  # Without that, it is all from the user's own `get_state`.
        return state
    state["Agent"] = {new: state.pop(old) for old, new in _PROGRESS.items() if old in state}
    families = set(map(name_of, type(agent).__mro__))
    if "exact-gradient" in families:
        learned = {
            "policy.parameters": state.pop("preferences")[None],
            "updates": np.array([state["Agent"]["episodes"]]),
        }
        state["kernel"] = kernel_state.stored(agent.kernel) | learned
    if ("kernel" in state or "network" in state) and hasattr(agent, "kernel"):
        present = kernel_state.stored(agent.kernel)
        if "reinforce" in families:
            network = state.pop("network", None)
            state["kernel"] = present | (
                _network(network, agent) if network else _table(state["kernel"], present, agent)
            )
        elif "actor-critic" in families:
            state["kernel"] |= {
                "policy.parameters": state["kernel"]["preferences"],
                "critic.values": state["kernel"]["values"],
            }
        elif "gradient-bandit" in families and hasattr(agent.kernel, "stored"):  # Its runs were on the last axis.
            state["kernel"] |= {name: state["kernel"][name][..., 0] for name in ("preferences", "mean_reward", "pulls")}
        if contexts := state.pop("_contexts", None):
            state["box_contexts"] = list(contexts)
        state["loop"] = {
            "age": state.pop("_step", {"age": np.zeros(1)})["age"],
            "steps": np.array([state["Agent"]["steps"]]),
            "episodes": np.array([state["Agent"]["episodes"]]),
            "random": state.pop("_table_random", {"counters": agent._stand_in_random.counters})["counters"],
        }
    return state


def _table(old: dict[str, Array], present: dict[str, Array], agent: Any) -> dict[str, Array]:
    preferences = old["preferences"]
    length = int(old["batch.length"][0])
    seen, actions, rewards = [old[f"batch.{name}"][0, :length] for name in ("observations", "actions", "rewards")]
    new = _batch(seen, actions, rewards, old["batch.bounds"][0, : old["batch.finished"][0] + 1]) | {
        "policy.parameters": preferences,
        "baseline.values": old["values"],
        "baseline.mean": old["estimator.mean_return"],
        "baseline.episodes": old["estimator.episodes"],
        "updates": old["estimator.episodes"] // agent.episodes_per_update,
        "random.counters": old["random.counters"],
        "optimizer.bias_correction": old["adam.warmth"],
    }
    if "optimizer.mean" in present:
        new |= {f"optimizer.{name}": old[f"adam.{was}"].reshape(preferences.shape) for name, was in _MOMENTS}
    return new


def _network(old: dict[str, Any], agent: Any) -> dict[str, Array]:
    """Its inputs stay unscaled, as they were learned. Its critic loses an input for the time, and refits in a batch."""
    layers = agent.kernel.policy.function.layers
    sizes = layers.sizes.tolist()
    free = layers.free
    new: dict[str, Array] = {}
    actor = [*sizes[:-1], sizes[-1] - free]
    critic = [sizes[0] + 1, *sizes[1:-1], 1]
    for name, owner, prefix, shape in (("actor", "policy", "", actor), ("critic", "baseline", "baseline.", critic)):
        flats = {owner: old[name]} | {f"{prefix}optimizer.{now}": old[f"{name}.{was}"][0] for now, was in _MOMENTS}
        for place, flat in flats.items():
            new |= {f"{place}.{key}": array[None] for key, array in _by_layer(flat, shape, sizes[0]).items()}
        new |= {
            f"{prefix}optimizer.bias_correction": old[f"{name}.warmth"],
            f"{owner}.inputs.adapts": np.zeros(1, bool),
        }
    steps = old["steps"]
    bounds = old["bounds"]
    if old["played"]:  # A batch from a vector env, of which only the first steps had been counted.
        *steps, terminated, truncated = (column[: old["taken"]] for column in old["played"])
        bounds = np.append(0, np.flatnonzero(terminated | truncated) + 1)
    if len(steps) and len(steps[0]):
        seen, actions, rewards = steps
        seen = seen.argmax(1) if layers.is_one_hot else seen
        start = getattr(agent.action_space, "start", 0)
        new |= _batch(seen, actions - start, rewards, bounds)
    return new | {
        "baseline.by_time": old["by_time"][~np.isnan(old["by_time"])],
        "baseline.spread": old["spread"],
        "baseline.mean": old["mean"],
        "baseline.episodes": old["count"],
        "updates": old["count"] // agent.episodes_per_update,
    }


_MOMENTS = ("mean", "first"), ("square", "second")


def _by_layer(flat: Array, sizes: list[int], inputs: int) -> dict[str, Array]:
    """Each layer was [input + 1, output] with its biases last, and free parameters followed them all."""
    named: dict[str, Array] = {}
    for layer, (rows, columns) in enumerate(pairwise(sizes)):
        block = flat[: (rows + 1) * columns].reshape(rows + 1, columns)
        flat = flat[(rows + 1) * columns :]
        biases = np.append(block[-1], flat) if layer == len(sizes) - 2 else block[-1]
        named |= {f"weights{layer}": block[: rows if layer else inputs], f"biases{layer}": biases}
    return named


def _batch(observations: Array, actions: Array, rewards: Array, bounds: Any) -> dict[str, Array]:
    """`bounds` is where each episode starts, the one under way included."""
    starts = np.repeat(bounds, np.diff(bounds, append=len(rewards)).astype(int))
    steps = {
        "observation": observations,
        "action": actions,
        "reward": rewards,
        "time": np.arange(len(rewards)) - starts,
    }
    rest = {"unfinished": np.array([len(rewards) - bounds[-1]]), "has_seen_an_end": np.ones(1, bool)}
    return {f"batch.{name}": array for name, array in (steps | rest).items()}
