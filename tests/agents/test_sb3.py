"""SB3's agents behind our interface, and our envs under plain SB3 code."""

import tempfile

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from sb3_contrib import QRDQN, TRPO
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import BaseCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

from agents import ExactGradient, Reinforce, SB3Agent, compare, evaluate, load, load_result, train
from tests.helpers import SIGMAS, Spaces


def test_plain_sb3_code_learns_and_scores_the_testbed(tmp_path, monkeypatch):
    monkeypatch.setenv("SB3_LOGDIR", str(tmp_path))
    envs, held_out = make_vec_env("KArmed-v0", 8, seed=0), make_vec_env("KArmed-v0", 4, seed=1)
    callback = EvalCallback(held_out, n_eval_episodes=400, eval_freq=400, verbose=0, log_path=tmp_path)
    model = A2C("MlpPolicy", envs, learning_rate=0.002, seed=0, device="cpu").learn(3200, callback)
    means, arm = gym.make("KArmed-v0").unwrapped.means, model.predict(0, deterministic=True)[0]
    assert arm == means.argmax()
    assert callback.last_mean_reward == pytest.approx(means[arm], abs=SIGMAS / np.sqrt(400))
    assert np.mean(callback.evaluations_successes[-1]) == 1


def test_ppo_learns_within_a_budget_below_its_default_rollout():
    result = train("ppo", "KArmed-v0", steps=1000, env_kwargs={"means": [0, 0, 3]})
    assert result.per_run["steps"][0] == result.curve("online/reward").x[-1] == 1000
    assert result.per_run["final_value"][0] > 2.5
    assert result.hyperparameters["n_steps"] == 250
    assert "n_steps=250" in str(result.details()) and "shortened" in str(result.details())
    assert result.agent(0).model.n_steps == 2048


@pytest.mark.parametrize(("algorithm", "name", "default"), [("ppo", "n_steps", 2048), ("dqn", "learning_starts", 100)])
def test_a_short_trial_changes_no_setting_for_good(algorithm, name, default, tmp_path):
    agent = SB3Agent("KArmed-v0", algorithm, seed=0).learn(40).learn(40)
    agent.save(tmp_path / "agent.zip")
    for one in (agent, load(tmp_path / "agent.zip", "KArmed-v0")):
        assert (getattr(one.model, name), name in one.hyperparameters) == (default, False)
    if algorithm == "ppo":
        epochs = agent.model._n_updates
        assert (agent.learn(2048).model._n_updates - epochs, agent.model.batch_size) == (10, 64)


def test_a_schedule_goes_on_after_a_reload(tmp_path):
    agent = SB3Agent("Chain-v0", "a2c", seed=0, learning_rate=lambda left: 0.01 * left**2).learn(50)
    for _ in range(2):
        agent.save(tmp_path / "agent.zip")
        agent = load(tmp_path / "agent.zip", "Chain-v0")
    before, rates = agent.policy_table(), []
    agent.learn(50, on_step=lambda *_: rates.append(agent.losses().get("train/learning_rate")))
    assert rates[4::5] == pytest.approx(0.01 * (1 - np.arange(55, 101, 5) / 100) ** 2, abs=1e-10)
    assert np.abs(agent.policy_table() - before).max() > 1e-3


def test_a_schedule_that_format_1_lost_is_an_error_and_never_a_silent_standstill():
    with pytest.raises(ValueError, match="learning_rate had fallen to 0"):
        SB3Agent("Chain-v0", "a2c", learning_rate=1e-50).learn(10)


def test_a_second_budget_in_episodes_goes_on_with_the_schedules():
    agent, rates = SB3Agent("KArmed-v0", "dqn", seed=0, learning_starts=4).learn(episodes=40), []
    agent.learn(episodes=40, on_step=lambda *_: rates.append(agent.model.exploration_rate))
    assert set(rates) == {0.05}


def test_a_save_during_a_budget_in_episodes_is_an_ordinary_file(tmp_path):
    agent = SB3Agent("KArmed-v0", "dqn", seed=0)
    agent.learn(episodes=20, on_step=lambda *_: agent.num_episodes == 1 and agent.save(tmp_path / "during.zip"))
    agent.save(tmp_path / "after.zip")
    assert (tmp_path / "during.zip").stat().st_size < (tmp_path / "after.zip").stat().st_size
    model = DQN.load(tmp_path / "during.zip", gym.make("KArmed-v0"), device="cpu")
    model.set_logger(Logger(None, []))
    assert (model.learn(50).exploration_rate, model.learning_starts) == (0.05, 100)


@pytest.mark.parametrize(
    ("algorithm", "settings", "budget"),
    [
        ("ppo", {"n_steps": 1024}, {"steps": 1000}),
        ("a2c", {"n_steps": 50}, {"episodes": 20}),
        ("dqn", {"learning_starts": 101}, {"steps": 103}),
    ],
)
def test_an_experiment_refuses_a_setting_that_could_never_update(algorithm, settings, budget):
    with pytest.raises(ValueError, match=next(iter(settings))):
        train(algorithm, "KArmed-v0", agent_kwargs=settings, **budget)


@pytest.mark.parametrize(("steps", "updates"), [(29, 2), (30, 3), (31, 3)])
def test_every_update_that_completes_is_made(steps, updates):
    assert SB3Agent("KArmed-v0", "a2c", n_steps=10).learn(steps).model._n_updates == updates


def test_an_exact_point_sees_the_update_that_its_step_completes():
    result = train("a2c", "KArmed-v0", steps=10, exact_points=10, agent_kwargs={"n_steps": 5})
    assert (np.diff(result.curve("exact/value").mean) != 0).tolist() == [False] * 3 + [True] + [False] * 4 + [True]


def test_dqns_probabilities_are_epsilon_greedy_and_follow_a_budget_in_episodes():
    agent = SB3Agent("GridWorld-v0", "dqn", seed=0, exploration_final_eps=0.2, learning_starts=8).learn(episodes=4)
    greedy = agent.model.q_net(torch.arange(16)).argmax(1).numpy()
    np.testing.assert_allclose(agent.policy_table(), 0.05 + 0.8 * np.eye(4)[greedy])


@pytest.mark.parametrize("algorithm", ["ppo", "a2c"])
def test_the_initial_policy_is_met(algorithm):
    agent = SB3Agent("ShortCorridor-v0", algorithm, initial_policy=[0.95, 0.05])
    assert agent.action_probabilities(0) == pytest.approx([0.95, 0.05], abs=1e-6)


@pytest.mark.parametrize(("algorithm", "cls"), [("ppo", PPO), ("a2c", A2C), ("dqn", DQN)])
def test_sb3_reads_our_file_and_we_unpickle_nothing(algorithm, cls, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    network = {"net_arch": [8], "activation_fn": torch.nn.ELU, "optimizer_class": torch.optim.SGD}
    agent = SB3Agent(
        "Chain-v0", algorithm, seed=0, policy_kwargs=network, learning_rate=lambda left: 0.01 * left + 1e-4
    )
    agent.learn(64).save(tmp_path / "agent.zip")
    assert not list(tmp_path.glob("SB3-*"))
    states = np.arange(6)
    theirs = cls.load(tmp_path / "agent.zip", device="cpu").predict(states, deterministic=True)[0]
    np.testing.assert_array_equal(theirs, agent.predict(states, deterministic=True)[0])
    monkeypatch.delattr("cloudpickle.loads")
    np.testing.assert_array_equal(load(tmp_path / "agent.zip", "Chain-v0").policy_table(), agent.policy_table())


def test_continuous_actions_and_dict_observations():
    env = Spaces(Dict(place=Box(0, 1, (2,)), kind=Discrete(2)), Box(-1, 1, (2,)))
    agent = SB3Agent(env, "ppo", seed=0, n_steps=64, learning_rate=0.01).learn(640)
    assert agent.predict(env.reset(seed=0)[0], deterministic=True)[0] == pytest.approx([0.5, 0.5], abs=0.3)


@pytest.mark.parametrize("algorithm", ["a2c", "dqn"])
def test_a_diverged_run_is_counted_and_still_scored(algorithm):
    result = train(algorithm, "Chain-v0", steps=200, agent_kwargs={"learning_rate": 1e30})
    assert (result.per_run["diverged"][0], result.per_run["steps"][0]) == (True, 200)
    assert np.isfinite(result.per_run["final_value"][0])
    with pytest.raises(FloatingPointError, match="diverged"):
        SB3Agent("Chain-v0", algorithm, seed=0, learning_rate=1e30).learn(200)


@pytest.mark.parametrize(
    "setting", [{"learning_rate": np.nan}, {"gamma": 2}, {"n_steps": 0}, {"n_step": 8}, {"ent_coef": "x"}]
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        SB3Agent("KArmed-v0", "ppo", **setting)


def test_an_agent_with_a_schedule_comes_back_from_its_folder(tmp_path):
    arguments = {"algorithm": "a2c", "learning_rate": lambda left: 0.001 * left}
    result = train(SB3Agent, "Chain-v0", steps=20, agent_kwargs=arguments, logdir=tmp_path)
    stored = load_result(result.folder)["a2c"]
    np.testing.assert_array_equal(stored.agent(0).policy_table(), result.agent(0).policy_table())


def test_sb3_habits_work_or_get_a_pointer():
    assert Reinforce(make_vec_env("KArmed-v0")).learn(total_timesteps=5).num_timesteps == 5
    with pytest.raises(ValueError, match="step_size"):
        Reinforce("KArmed-v0", learning_rate=0.1)


class Cautious(PPO):
    def __init__(self, *arguments, n_epochs=1, **keywords):
        super().__init__(*arguments, n_epochs=n_epochs, **keywords)


def test_any_sb3_class_is_compared_saved_and_loaded(tmp_path):
    entrants = [PPO, (Cautious, {"n_steps": 16}), TRPO, ("sb3_contrib:QRDQN", {"policy_kwargs": {"n_quantiles": 3}})]
    result = compare(entrants, "KArmed-v0", steps=64, workers=1, logdir=tmp_path)
    assert (list(result), result.failures) == (["ppo", "Cautious", "TRPO", "QRDQN"], {})
    stored = [one.agent(0) for one in load_result(result.folder).values()]
    assert [type(agent.model) for agent in stored] == [PPO, Cautious, TRPO, QRDQN]
    assert (stored[1].model._n_updates, stored[1].learn(32).model._n_updates) == (4, 6)
    for agent, one in list(zip(stored, result.values(), strict=True))[2:]:
        assert evaluate(agent, agent.env, 1).exact == pytest.approx(one.per_run["final_value"][0])


def test_an_off_policy_class_with_box_actions():
    agent = SB3Agent("Pendulum-v1", SAC, seed=0, buffer_size=99, batch_size=4, policy_kwargs={"net_arch": [4]}).learn(
        20
    )
    assert (agent.has_updated, agent.predict(np.zeros(3))[0].shape) == (True, (1,))


def test_evaluate_takes_a_plain_model_and_its_zip_gets_a_pointer(tmp_path):
    model = A2C("MlpPolicy", "KArmed-v0", seed=0, device="cpu")
    chances = model.policy.get_distribution(torch.tensor([0])).distribution.probs.detach().numpy()[0]
    assert evaluate(model, "KArmed-v0", 5).exact == pytest.approx(
        chances @ gym.make("KArmed-v0").unwrapped.means, abs=1e-6
    )
    with pytest.raises(ValueError, match="spaces"):
        evaluate(model, "Chain-v0")
    model.save(tmp_path / "plain.zip")
    with pytest.raises(ValueError, match=r"^(?!.*damaged).*PPO\.load"):
        load(tmp_path / "plain.zip", "KArmed-v0")


def test_callbacks_and_verbose(capsys):
    class Counter(BaseCallback):
        stop_at, has_ended = None, False

        def _on_step(self):
            return self.n_calls != self.stop_at

        def _on_training_end(self):
            self.has_ended = True

    agent, counter = SB3Agent("KArmed-v0", "ppo", n_steps=8, n_epochs=1, verbose=1), Counter()
    assert (agent.learn(20, callback=counter).num_timesteps, counter.n_calls, counter.has_ended) == (20, 20, True)
    assert "ep_rew_mean" in capsys.readouterr().out
    counter.stop_at = 23
    assert agent.learn(20, counter).num_timesteps == 23


@pytest.mark.parametrize("build", [Reinforce, ExactGradient, lambda env: SB3Agent(env, "a2c")])
def test_every_agent_shows_a_progress_bar(build, capsys):
    build("KArmed-v0").learn(10).learn(25, progress_bar=True)
    assert "25/25" in capsys.readouterr().err
