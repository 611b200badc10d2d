"""What earlier releases stored opens, and does what it did then."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agents import UCB, ActorCritic, GradientBandit, Reinforce, load, load_result, run
from agents.core import saving
from tests import helpers  # noqa: F401 (one of the files is of its class)

STORED = Path(__file__).parents[1] / "stored"
RECORDS = [json.loads(path.read_text("utf-8")) for path in sorted(STORED.glob("what-*-did.json"))]
RELEASED = {file: then for record in RECORDS for file, then in record.items()}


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
    if "episodes_in_1000" in then:  # Its policy follows from their number alone, whatever is drawn.
        agent.learn(episodes=then["episodes_in_1000"])
    else:
        agent.learn(1000 if {"after_1000", "values_after_1000"} & then.keys() else 20)
    if "after_1000" in then:
        np.testing.assert_allclose(agent.policy_table(), then["after_1000"], atol=1e-9)
    if "values_after_1000" in then:
        np.testing.assert_allclose(agent.values, then["values_after_1000"], atol=1e-9)


def test_the_record_would_catch_a_migration_that_lost_adams_moments():
    then = RELEASED["format-1/chain/reinforce/agent.zip"]
    agent = load(STORED / "format-1/chain/reinforce/agent.zip", gym.make(then["env"], **then["env_kwargs"]))
    agent.kernel.rule.optimizer.square[:] = 0
    assert np.abs(agent.learn(1000).policy_table() - then["after_1000"]).max() > 1e-6


def test_a_networks_moments_and_waiting_steps_come_across():
    old = saving.unpack((STORED / "agents-1" / "cartpole.zip").read_bytes()).state["network"]
    new = load(STORED / "agents-1" / "cartpole.zip", "CartPole-v1").get_state()["kernel"]
    np.testing.assert_allclose(new["optimizer.square.weights0"].ravel(), old["actor.second"][0, :32], rtol=1e-6)
    np.testing.assert_allclose(new["baseline.optimizer.mean.biases2"], [old["critic.first"][0, -1:]], rtol=1e-6)
    np.testing.assert_array_equal(new["trajectory.observation"], old["played"][0][: old["taken"]])


@pytest.mark.parametrize(
    ("build", "names"),
    [
        (GradientBandit, "preferences mean_reward pulls"),
        (UCB, "estimates.values estimates.counts"),
        (ActorCritic, "policy.parameters critic.values discount"),
        (
            Reinforce,
            "policy.parameters baseline.values updates optimizer.mean optimizer.square optimizer.bias_correction "
            "horizon.end trajectory.observation trajectory.action trajectory.reward trajectory.next_observation "
            "trajectory.terminated trajectory.truncated trajectory.time trajectory.has_seen_an_end",
        ),
    ],
)
def test_format_3_stores_these_names_and_no_others(build, names):
    state = saving.unpack(build("KArmed-v0", seed=0).learn(5).to_bytes()).state
    assert state.keys() == {"Agent", "kernel", "loop"}
    assert state["kernel"].keys() == {*names.split(), "random.counters"}


def test_sb3s_files_name_their_own_algorithm():
    assert (
        saving.unpack(load(STORED / "agents-1" / "dqn.zip", gym.make("Chain-v0", length=2)).to_bytes()).agent == "dqn"
    )


def test_a_real_dqn_of_format_2_has_its_target_clock():
    model = load(STORED / "agents-2" / "dqn.zip", "Chain-v0").model
    assert (model._n_calls, model._n_updates, model.target_update_interval) == (40, 8, 50)


def test_a_twin_dqn_of_format_2_has_its_target_clock():
    assert load_result(STORED / "format-2" / "twins")["fast-dqn"].agent(0).to_sb3()._n_calls == 203


@pytest.mark.parametrize(
    ("name", "winners"),
    [
        ("format-2", {"sarsa": {"step_size": 0.5}, "grpo": {"step_size": 0.01}}),
        ("format-3", {"gradient-bandit": {"step_size": 0.5}}),
    ],
)
def test_a_stored_sweep_has_the_winners_that_it_had(name, winners):
    stored = load_result(STORED / "sweeps" / name)
    assert (stored.winners, stored.failures) == (winners, {})
    assert all(one.agent(0).hyperparameters.items() >= winners[label].items() for label, one in stored.items())


def test_a_file_of_format_2_keeps_the_aggregate_that_it_meant(tmp_path):
    text = 'env = "TokenTree-v0"\nsteps = 9\n[[agents]]\nagent = "grpo"\nkwargs = { advantage = "rloo" }\n'
    for version, aggregate in ((2, "token"), (3, "sum")):
        (tmp_path / "plan.toml").write_text(f"format = {version}\n{text}", "utf-8")
        assert run(tmp_path / "plan.toml")["grpo"].hyperparameters["aggregate"] == aggregate
