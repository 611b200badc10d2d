"""What earlier releases stored opens, and does what it did then."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agents import load

STORED = Path(__file__).parents[1] / "stored"
RELEASED = json.loads((STORED / "what-0.1.0-did.json").read_text("utf-8"))


@pytest.mark.parametrize("file", RELEASED)
def test_a_saved_agent_acts_and_goes_on_as_it_did_in_its_release(file):
    then = RELEASED[file]
    agent = load(STORED / file, gym.make(then["env"], **then["env_kwargs"]))
    observations = np.array(then["observations"])
    assert agent.num_timesteps == then["steps"]
    if "probabilities" in then:
        np.testing.assert_allclose(agent.action_probabilities(observations), then["probabilities"], atol=1e-6)
    if "actions" in then:
        np.testing.assert_allclose(agent.predict(observations, deterministic=True)[0], then["actions"], atol=1e-6)
    agent.learn(1000 if {"after_1000", "values_after_1000"} & then.keys() else 20)
    if "after_1000" in then:
        np.testing.assert_allclose(agent.policy_table(), then["after_1000"], atol=1e-9)
    if "values_after_1000" in then:
        np.testing.assert_allclose(agent.values, then["values_after_1000"], atol=1e-9)
