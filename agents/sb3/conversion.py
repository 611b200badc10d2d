"""Carrying hyperparameters, weights and counts between a real SB3 model and its twin."""

import copy
import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.utils import ConstantSchedule, FloatSchedule, LinearSchedule

from agents.core import making, normalisers, spaces
from agents.core.copies import copy_of
from agents.sb3 import replays, settings
from agents.sb3.agent import SB3Agent
from agents.sb3.bridge import Bridge
from agents.sb3.trained import require_fit, statistics_of
from gym_bandits import checks
from gym_bandits.inspection import Env
from gym_bandits.introspection import signature_of

_OURS_ALONE = ("env", "seed", "policy", "features", "initial_policy", "others")


def twin_like(model: Any, cls: Any, source: Any, seed: int | None) -> Any:
    statistics = None
    if isinstance(model, SB3Agent):
        model, statistics = model.model, normalisers.of_agent(model)
    arguments = _arguments_of(model, cls)
    env = making.as_env(source)
    require_fit(model, env)
    if isinstance(model.observation_space, gym.spaces.Dict):
        env = spaces.with_keys_as(env, [spaces.describe(model.observation_space), None])
    twin = cls(env, **arguments, seed=checks.given(seed, model.seed))
    twin.env_maker = making.maker_of(source)
    normalisers.take_over(twin, statistics or statistics_of(model))
    normalisers.require_learned(normalisers.of_agent(twin), model.num_timesteps)
    _carry(model, twin, into_twin=True)
    return twin


def model_like(twin: Any) -> Any:
    if twin.policy != "mlp" or twin.features is not None:
        raise ValueError(f"SB3 has no model for policy={twin.policy!r}, or with features")
    if twin._overrides("make_optimizer"):
        raise ValueError(f"SB3 has no model for the optimiser {twin.optimizer_name}")
    bridge = Bridge(twin.env)
    for own, usable in ((twin.observation_space, bridge.observation_space), (twin.action_space, bridge.action_space)):
        if own != usable:
            raise ValueError(f"an SB3 model cannot act in {own}; wrap the env so that this space is {usable}")
    statistics = normalisers.of_agent(twin)
    env = twin.env
    with suppress(TypeError):  # An env that holds a lock or an open file cannot be copied, and is shared.
        env = copy.deepcopy(env)
    arguments = {name: value for name, value in twin.hyperparameters.items() if name not in _OURS_ALONE}
    others = [copy_of(env, twin.env_maker, twin.seed + row) for row in range(1, arguments.pop("n_envs", 1))]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "You have specified a mini-batch size")  # The twin has trained with it.
        agent = _WithCopies(env, others, algorithm=twin.algorithm, seed=twin.seed, **arguments)
    normalisers.take_over(agent, statistics)
    agent.model.env.seed(twin.seed)
    _carry(agent.model, twin, into_twin=False)
    return agent.model


class _WithCopies(SB3Agent):
    """It only builds a model, which then learns by itself."""

    def __init__(self, env: Env, others: list[Env], **arguments: Any) -> None:
        self._others = others
        super().__init__(env, **arguments)

    def _bridges(self) -> list[Bridge]:
        return [self._bridge, *map(Bridge, self._others)]


def _arguments_of(model: Any, twin: Any) -> dict[str, Any]:
    """Those with which the `twin` class does what the model does. It refuses any that it does not implement."""
    real = settings.algorithm_class(twin.algorithm)
    if type(model) is not real:
        raise ValueError(f"model must be SB3's own {real.__name__}, not {type(model).__name__}")
    if type(model.policy) not in [real.policy_aliases[name] for name in ("MlpPolicy", "MultiInputPolicy")]:
        raise ValueError(f"fast-{twin.algorithm} does not implement the policy {type(model.policy).__name__}")
    if model.get_vec_normalize_env():
        raise ValueError(f"fast-{twin.algorithm} does not implement VecNormalize")
    names = [*signature_of(twin).parameters, *twin.FIXED.keys() - {"verbose", "tensorboard_log"}]
    arguments = {name: getattr(model, name) for name in names if name not in _OURS_ALONE and hasattr(model, name)}
    arguments |= {name: _schedule(arguments[name]) for name in settings.SCHEDULES if name in arguments}
    arguments["policy_kwargs"] = network = dict(model.policy_kwargs)
    for name in ("rollout_buffer_class", "replay_buffer_class"):
        if name in arguments and arguments[name].__module__ == "stable_baselines3.common.buffers":
            del arguments[name]  # SB3 fills in its own.
    if twin.algorithm == "dqn":
        arguments["train_freq"] = model.train_freq.frequency, model.train_freq.unit.value
    if twin.algorithm == "a2c":
        options = dict(network.get("optimizer_kwargs") or {})
        arguments |= {"use_rms_prop": False, "rms_prop_eps": options.pop("eps", 1e-5)}
        if network.get("optimizer_class") is torch.optim.RMSprop and options == {"alpha": 0.99, "weight_decay": 0}:
            arguments["use_rms_prop"] = True
            del network["optimizer_class"], network["optimizer_kwargs"]
    if network.get("optimizer_class") is torch.optim.Adam:
        del network["optimizer_class"]
    return arguments


def _carry(model: Any, twin: Any, into_twin: bool) -> None:
    optimizer = model.policy.optimizer
    for function, own, tensors in _pairs(model, twin.kernel):
        for tensor, view in zip(tensors, _views(function, function.parameters), strict=True):
            _copy(tensor.data, view, into_twin)
        if own:
            (_take_moments if into_twin else _give_moments)(optimizer, tensors, function, own)
    (_take_progress if into_twin else _give_progress)(model, twin)


def _take_progress(model: Any, twin: Any) -> None:
    twin.num_timesteps = twin._step.steps[0] = model.num_timesteps
    twin.kernel.horizon.end[0] = model._total_timesteps
    if twin.algorithm == "dqn":
        twin.kernel.updates[0] = model._n_updates
        twin.kernel.target_clock[0] = model._n_calls
        if model.num_timesteps:
            twin.kernel.epsilon[0] = model.exploration_rate
        replays.take(model.replay_buffer, twin)
    else:
        twin.kernel.rule.passes[0] = model._n_updates
        twin.kernel.updates[0] = math.ceil(model._n_updates / getattr(model, "n_epochs", 1))


def _give_progress(model: Any, twin: Any) -> None:
    model.num_timesteps = int(twin._step.steps[0])
    if twin.algorithm == "dqn":
        model._n_updates = int(twin.kernel.updates[0])
        model._n_calls = int(twin.kernel.target_clock[0])
        model.exploration_rate = float(twin.kernel.epsilon[0])
        replays.give(model.replay_buffer, twin)
    else:
        model._n_updates = int(twin.kernel.rule.passes[0])


def _pairs(model: Any, kernel: Any) -> Iterator[tuple[Any, Any, list[Any]]]:
    """Each of the twin's networks, its optimiser, and the model's tensors for it."""
    policy = model.policy
    if hasattr(kernel, "q"):
        yield kernel.q, kernel.optimizer, [*policy.q_net.parameters()]
        yield kernel.target, None, [*policy.q_net_target.parameters()]
        return
    rule = kernel.rule
    actor = [*policy.mlp_extractor.policy_net.parameters(), *policy.action_net.parameters()]
    critic = [*policy.mlp_extractor.value_net.parameters(), *policy.value_net.parameters()]
    if rule.policy.head.free:
        actor.append(policy.log_std)
    yield rule.policy.function, rule.optimizer.of_actor, actor
    yield rule.estimator.critic, rule.optimizer.of_critic, critic


def _views(network: Any, flat: Any) -> list[Any]:
    """Of the first run, in the order and shapes of torch's tensors."""
    views = [view for weights, biases in network.layers.split(flat[0]) for view in (weights.T, biases)]
    if not network.layers.free:
        return views
    mean_biases, log_std = np.split(views[-1], 2)
    return [*views[:-1], mean_biases, network.layers.other_parameters(flat[0]).get("log_std", log_std)]


def _copy(tensor: Any, view: Any, into_twin: bool, sign: int = 1) -> None:
    if into_twin:
        view[:] = sign * tensor.cpu().numpy()
    else:
        tensor.copy_(torch.tensor(sign * view))


def _moments(own: Any) -> dict[str, tuple[Any, int]]:
    """By torch's name: ours, and its sign. torch descends a loss where we ascend an objective."""
    if hasattr(own, "mean"):
        return {"exp_avg": (own.mean, -1), "exp_avg_sq": (own.square, 1)}
    return {"square_avg": (own.square, 1)}


def _take_moments(optimizer: Any, tensors: list[Any], function: Any, own: Any) -> None:
    if state := optimizer.state.get(tensors[0]):
        own.set_steps(int(state["step"]))
        for name, (flat, sign) in _moments(own).items():
            for tensor, view in zip(tensors, _views(function, flat), strict=True):
                _copy(optimizer.state[tensor][name], view, True, sign)


def _give_moments(optimizer: Any, tensors: list[Any], function: Any, own: Any) -> None:
    for name, (flat, sign) in _moments(own).items():
        for tensor, view in zip(tensors, _views(function, flat), strict=True):
            optimizer.state[tensor] |= {"step": torch.tensor(float(own.steps())), name: torch.zeros_like(tensor)}
            _copy(optimizer.state[tensor][name], view, False, sign)


def _schedule(value: Any) -> Any:
    while isinstance(value, FloatSchedule):
        value = value.value_schedule
    if isinstance(value, LinearSchedule) and (value.end, value.end_fraction) == (0, 1):
        return f"lin_{value.start!r}"
    return value.val if isinstance(value, ConstantSchedule) else value
