import json
import os
import sys
import zipfile
from collections import defaultdict, deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from agents import ExactGradient, GradientBandit, Reinforce, evaluate, load, load_result, run
from gym_bandits import exact
from tests.helpers import Averager

STORED = Path(__file__).parents[1] / "stored"


@pytest.fixture
def saved(tmp_path):
    Reinforce("RandomMDP-v0", seed=0).learn(105).save(tmp_path / "agent.zip")
    return tmp_path / "agent.zip"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    header = json.loads(members["agent.json"])
    change(header)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"agent.json": json.dumps(header)}).items():
            archive.writestr(name, content)


def test_a_file_holds_only_json_and_arrays(saved):
    assert {Path(name).suffix for name in zipfile.ZipFile(saved).namelist()} == {".json", ".npy"}


def test_damage_anywhere_is_refused_or_harmless(saved):
    content, policy = saved.read_bytes(), load(saved, "RandomMDP-v0").policy_table()
    for length in (0, 10, len(content) // 2, len(content) - 1):
        saved.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"agent\.zip.*not a saved agent"):
            load(saved, "RandomMDP-v0")
    for place in np.random.default_rng(0).integers(len(content), size=150):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            np.testing.assert_array_equal(load(saved, "RandomMDP-v0").policy_table(), policy)
        except ValueError as error:
            assert "cannot load" in str(error)


def test_foreign_files_newer_formats_and_other_spaces_are_refused(saved, tmp_path):
    with pytest.raises(ValueError, match="spaces"):
        load(saved, "Chain-v0")
    np.savez(tmp_path / "other.npz", x=1)
    with pytest.raises(ValueError, match="not a saved agent"):
        load(tmp_path / "other.npz", "Chain-v0")
    rewrite(saved, lambda header: header.update(format=4))
    with pytest.raises(ValueError, match="format 4, newer"):
        load(saved, "RandomMDP-v0")


def test_loading_imports_nothing_and_builds_only_agents(saved, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("")
    monkeypatch.chdir(tmp_path)
    rewrite(saved, lambda header: header.update(agent="planted:Agent"))
    with pytest.raises(ValueError, match="import it first"):
        load(saved, "RandomMDP-v0")
    assert "planted" not in sys.modules
    rewrite(saved, lambda header: header.update(agent="pathlib:Path"))
    with pytest.raises(ValueError, match="subclass of Agent"):
        load(saved, "RandomMDP-v0")


def test_a_failed_save_leaves_the_old_file(saved, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"agent\.zip"):
        GradientBandit("KArmed-v0").save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


@pytest.mark.parametrize("limit", [1, 5000, -1])
def test_another_time_limit_is_fine(saved, limit):
    assert load(saved, gym.make("RandomMDP-v0", max_episode_steps=limit)).learn(50).num_timesteps == 155


class Hoarder(Averager):
    def __init__(self, env, **arguments):
        super().__init__(env, **arguments)
        self.table, self.recent, self.seen, self.total = defaultdict(float), deque(maxlen=2), set(), np.float32(0)


def test_a_users_containers_come_back_as_they_were(tmp_path):
    agent = Hoarder("KArmed-v0", epsilon=0.3)
    agent.table[1, "a"] += 2
    agent.recent.extend([1, 2, 3])
    agent.seen.add((1, 2))
    agent.save(tmp_path / "agent.zip")
    loaded = load(tmp_path / "agent.zip", "KArmed-v0")
    assert (loaded.table[1, "a"], loaded.table["new"], loaded.seen, loaded.epsilon) == (2, 0, {(1, 2)}, 0.3)
    assert (loaded.recent, loaded.recent.maxlen, type(loaded.total)) == (deque([2, 3]), 2, np.float32)
    agent.model = object()
    with pytest.raises(ValueError, match="cannot save model"):
        agent.save(tmp_path / "agent.zip")


def test_evaluation_stops_a_greedy_policy_at_the_limit_and_says_so():
    agent = Reinforce("ShortCorridor-v0", initial_policy=[0.4, 0.6], seed=0)
    greedy, sampled = (
        evaluate(agent, "ShortCorridor-v0", 2, deterministic=True),
        evaluate(agent, "ShortCorridor-v0", 1000),
    )
    assert (greedy.sampled.value, greedy.exact, greedy.truncated) == (-1000, -1000, 1)
    assert "100% of 2 episodes cut short" in str(greedy)
    assert sampled.exact == pytest.approx(-2 * 1.4 / 0.24)
    assert abs(sampled.sampled.value - sampled.exact) < sampled.sampled.high - sampled.sampled.low


@pytest.mark.parametrize(
    "folder", sorted(STORED.glob("format-*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_what_each_format_stored_still_opens_whole(folder):
    stored = load_result(folder)
    assert not stored.failures
    ours = [
        entrant
        for entrant in stored.experiment.agents
        if entrant.agent != "a2c" and entrant.kwargs.get("policy") != "mlp"
    ]
    repeated = run(type(stored.experiment)(**vars(stored.experiment) | {"agents": ours}), workers=1)
    for label, result in stored.items():
        agent = result.agent(0)
        value = exact.value(exact.model(agent.env), agent.policy_table(learned=folder.parent.name != "format-1"))
        assert value == pytest.approx(result.per_run["final_value"][0], rel=1e-5)
        assert agent.learn(10).num_timesteps == stored.experiment.steps + 10
        if label == "exact-gradient":  # It draws otherwise now, but its policy follows from the episodes' number.
            for episodes, value in zip(result.per_run["episodes"], result.per_run["final_value"], strict=True):
                again = ExactGradient(agent.env).learn(episodes=episodes).policy_table()
                assert exact.value(exact.model(agent.env), again) == pytest.approx(value, rel=1e-7)
        elif label in repeated:
            np.testing.assert_allclose(repeated[label].per_run["mean_reward"], result.per_run["mean_reward"])


class Scaled(GradientBandit):
    def __init__(self, *arguments, scale=1.0, **keywords):
        super().__init__(*arguments, **keywords)
        self.step_size *= scale


def test_arguments_that_pass_through_a_subclass_are_saved(tmp_path):
    Scaled("KArmed-v0", 0.25, scale=2, baseline="none").save(tmp_path / "agent.zip")
    loaded = load(tmp_path / "agent.zip", "KArmed-v0")
    assert loaded.hyperparameters == {"step_size": 0.25, "scale": 2, "baseline": "none"}
    assert loaded.kernel.step_size == 0.5


def test_evaluation_repeats_and_follows_a_drifting_bandit_or_refuses():
    agent = GradientBandit(gym.make("KArmedDrifting-v0", drift=0.1), seed=0).learn(5000)
    first, second = (evaluate(agent, agent.env, 20) for _ in range(2))
    np.testing.assert_array_equal(first.returns, second.returns)
    assert first.exact == pytest.approx(agent.action_probabilities(0) @ agent.env.unwrapped.means)
    with pytest.raises(ValueError, match="drifting"):
        evaluate(agent, "KArmedDrifting-v0")
