"""All that SB3's own `save` and `load` carry of a model, without pickle."""

import inspect
import io
from typing import Any

import gymnasium as gym
from stable_baselines3.common.save_util import load_from_zip_file, recursive_getattr

from agents.core import saving
from agents.sb3 import plain_data
from gym_bandits.introspection import signature_of
from gym_bandits.notices import say_once


def of(model: Any) -> dict[str, Any]:
    """What SB3 pickles. Its zip holds the policy and the optimisers apart from that."""
    in_torch_files = [name.partition(".")[0] for names in model._get_torch_save_params() for name in names]
    left_out = {*model._excluded_save_params(), *in_torch_files}
    attributes = {name: value for name, value in vars(model).items() if name not in left_out}
    parts = {name: part.state_dict() for name, part in attributes.items() if _has_weights(part)}
    state: dict[str, Any] = {"model": {}, "parts": plain_data.each_as_data(parts)}
    for name, data in plain_data.each_as_data({k: v for k, v in attributes.items() if k not in parts}).items():
        if data is not saving.Missing:
            state["model"][name] = data
        elif not _is_built_again(model, name):
            say_once(f"A file cannot hold this model's {name}, so `load` will leave it as the constructor makes it.")
    return state


def restore(model: Any, state: dict[str, Any], file: bytes) -> None:
    """Into a model that is freshly built from the same arguments."""
    vars(model).update(plain_data.from_data(state["model"]))
    model._setup_model()
    model.env._reset_seeds()
    _, parameters, variables = load_from_zip_file(io.BytesIO(file), load_data=False, device=model.device)
    model.set_parameters(parameters, device=model.device)
    for name, tensor in (variables or {}).items():
        if tensor is not None:
            recursive_getattr(model, name).data = tensor.data
    for name, weights in plain_data.from_data(state.get("parts", {})).items():
        if not _has_weights(getattr(model, name, None)):
            raise ValueError(
                f"the constructor of {type(model).__name__} does not make its {name}, which the file fills"
            )
        getattr(model, name).load_state_dict(weights)


def _has_weights(part: Any) -> bool:
    """Whether it is a network or an optimiser."""
    return inspect.ismethod(getattr(part, "state_dict", None))


def _is_built_again(model: Any, name: str) -> bool:
    value = getattr(model, name)
    return callable(value) or isinstance(value, gym.Space) or name in signature_of(type(model)).parameters
