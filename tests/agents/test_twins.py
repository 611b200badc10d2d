"""What lockstep cannot see: first weights, sampling and shuffling. And the twins as agents like any other."""

import copy
import inspect
import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from scipy import stats
from stable_baselines3 import A2C, DQN, PPO

from agents import Entrant, FastA2C, FastDQN, FastPPO, compare, evaluate, load, load_result, resume, train
from agents.core import kernel_state
from agents.sb3 import settings
from gym_bandits import exact
from gym_bandits.streams import Role, Streams
from tests.agents.test_lockstep import ENVS, TWINS, permute, reach_by
from tests.helpers import Spaces, assert_mean_is, assert_same_results

NAMES = ["fast-ppo", "fast-a2c", "fast-dqn"]


@pytest.mark.parametrize("real", TWINS)
def test_every_argument_of_sb3s_is_taken_with_its_default_or_refused_by_name(real):
    own = {name: one.default for name, one in inspect.signature(TWINS[real]).parameters.items()}
    for name, default in settings.defaults(real).items():
        assert name in ("policy", "device") or (own | TWINS[real].FIXED)[name] == default
    TWINS[real]("KArmed-v0", **settings.defaults(real) | {"policy": "MlpPolicy"})


@pytest.mark.parametrize(
    ("cls", "arguments", "named"),
    [
        (FastPPO, {"use_sde": True}, "use_sde"),
        (FastPPO, {"learning_rate": lambda left: left}, "a function as learning_rate"),
        (FastA2C, {"policy_kwargs": {"activation_fn": "ELU"}}, "activation_fn=ELU"),
        (FastA2C, {"policy_kwargs": {"optimizer_class": "SGD"}}, "optimizer_class"),
        (FastA2C, {"policy_kwargs": {"squash_output": True}}, "squash_output"),
        (FastDQN, {"n_steps": 3}, "n_steps"),
        (FastDQN, {"train_freq": (1, "episode")}, "train_freq"),
        (FastDQN, {"device": "cuda"}, "device"),
        (FastPPO, {"policy_kwargs": {"use_expln": True}}, "use_expln"),
        (FastPPO, {"env": Spaces(Box(0, 255, (4, 4, 3), np.uint8), Discrete(2))}, "image"),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(cls, arguments, named):
    with pytest.raises(ValueError, match=f"does not implement {named}|does not implement a {named}"):
        cls(**{"env": "KArmed-v0"} | arguments)


@pytest.mark.parametrize(("real", "network"), [(PPO, {}), (A2C, {"ortho_init": False}), (DQN, {})])
def test_the_first_weights_are_distributed_as_sb3s(real, network):
    arguments = {"policy_kwargs": network | {"net_arch": [24, 8]}} | ({"buffer_size": 9} if real is DQN else {})
    theirs = [
        real("MlpPolicy", "CartPole-v1", seed=seed, device="cpu", **copy.deepcopy(arguments)) for seed in range(30)
    ]
    ours = [TWINS[real]("CartPole-v1", seed=seed, **arguments).to_sb3() for seed in range(30)]
    for name, _ in theirs[0].policy.named_parameters():
        one, other = (np.array([model.policy.state_dict()[name] for model in models]) for models in (ours, theirs))
        assert stats.ks_2samp(one.ravel(), other.ravel()).pvalue > 1e-5, name
        if real is PPO and one.ndim == 3:  # A rotation's singular values all equal its gain.
            np.testing.assert_allclose(np.linalg.svdvals(one), np.linalg.svdvals(other), rtol=1e-5)
            assert_mean_is(one[:, 0, 0], 0)


def test_every_order_of_a_rollout_is_equally_likely():
    random, order, seen = Streams.seeded(0, Role.AGENT), np.zeros(4, np.uint32), []
    for _ in range(4800):
        permute(random, order)
        seen.append(tuple(order))
    orders, counts = np.unique(seen, axis=0, return_counts=True)
    assert (len(orders), (np.sort(orders) == range(4)).all()) == (24, True)
    assert stats.chisquare(counts).pvalue > 1e-4


def test_actions_are_drawn_as_sb3_draws_them():
    ppo = FastPPO("KArmed-v0", n_steps=16, learning_rate=0.001, seed=0).learn(160)
    chances = ppo.to_sb3().policy.get_distribution(ppo.to_sb3().policy.obs_to_tensor(0)[0]).distribution.probs[0]
    assert_mean_is(np.eye(10)[[ppo.act(0) for _ in range(5000)]], chances.detach().numpy())
    dqn = FastDQN("KArmed-v0", exploration_final_eps=0.4, seed=0).learn(200)
    greedy = dqn.to_sb3().predict(0, deterministic=True)[0]
    assert_mean_is(np.eye(10)[[dqn.act(0) for _ in range(5000)]], 0.04 + 0.6 * np.eye(10)[greedy])
    warming_up = FastDQN("KArmed-v0", exploration_initial_eps=0, exploration_final_eps=0, seed=0)
    assert_mean_is(np.eye(10)[[warming_up.act(0) for _ in range(5000)]], 0.1)


def test_a_box_action_is_played_clipped_and_learned_from_as_drawn():
    agent, played = FastPPO(ENVS["reach"](), n_steps=4000, policy_kwargs={"log_std_init": 0.5}, seed=0), []
    for _ in range(3000):
        played.append(agent.act(np.zeros(2)))
        agent.predict(np.zeros(2))
        agent.update(np.zeros(2), played[-1], 0.0, np.zeros(2), True, False)
    drawn = agent.kernel.collector.buffer.action[0, :3000]
    assert stats.kstest(drawn.ravel(), stats.norm(0, np.exp(0.5)).cdf).pvalue > 1e-4
    np.testing.assert_allclose(played, drawn.clip(-1, 1), atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("policy", ["mlp", "table", "linear"])
def test_each_learns_with_each_policy(name, policy):
    arguments = {"policy": policy, "learning_rate": 0.003 if policy == "mlp" else 0.03}
    arguments |= {"fast-ppo": {"n_steps": 64}, "fast-a2c": {}, "fast-dqn": {"target_update_interval": 50}}[name]
    result = train(name, "GridWorld-v0", runs=9, steps=6000, agent_kwargs=arguments, exact_points=1)
    assert result.job().is_compiled
    assert np.median(result.per_run["final_value"]) > -2.5  # From −18, where the best is −2.
    alone = result.agent(1)  # Played again by itself, through `learn`.
    assert exact.value(exact.model(alone.env), alone.policy_table(True)) == pytest.approx(
        result.per_run["final_value"][1]
    )


@pytest.mark.parametrize("cls", [FastPPO, FastA2C])
@pytest.mark.parametrize("policy", ["mlp", "table", "linear"])
def test_the_initial_policy_is_met(cls, policy):
    agent = cls("ShortCorridor-v0", initial_policy=[0.95, 0.05], policy=policy)
    assert agent.action_probabilities(0) == pytest.approx([0.95, 0.05], abs=1e-6)


@pytest.mark.parametrize("cls", TWINS.values())
def test_a_reload_goes_on_to_the_bit(cls, tmp_path):
    arguments = {"exploration_initial_eps": 0.05, "buffer_size": 300} if cls is FastDQN else {"n_steps": 32}
    whole, halved = (cls("CartPole-v1", seed=0, **arguments).learn(steps) for steps in (1006, 503))
    halved.save(tmp_path / "agent.zip")
    resumed = load(tmp_path / "agent.zip", halved.env).learn(503)
    np.testing.assert_equal(whole.get_state()["kernel"], resumed.get_state()["kernel"])


@pytest.mark.parametrize("name", NAMES)
def test_a_run_is_the_same_whatever_the_workers_and_its_folder_resumes_with_losses(name, tmp_path):
    options = {"steps": 800, "agent_kwargs": {"learning_rate": "lin_0.001"}}
    many = train(name, "CartPole-v1", runs=24, workers=1, **options)
    assert len(many.job().units(range(24))) > 1
    stored = train(name, "CartPole-v1", runs=24, workers=3, logdir=tmp_path, **options)
    assert_same_results(many, stored)
    one = train(name, "CartPole-v1", first_run=13, **options)
    np.testing.assert_equal(one.per_run, {key: values[13:14] for key, values in many.per_run.items()})
    np.testing.assert_array_equal(many.agent(13).parameters, one.agent(0).parameters)
    next(stored.folder.glob("*/runs-*.npz")).unlink()
    assert_same_results(resume(stored.folder)[name], many)
    steps, rates = load_result(stored.folder)[name].outcome.losses["train/learning_rate"]
    np.testing.assert_allclose(
        rates, 0.001 * (1 - steps / 800), atol=0.001 / 4
    )  # The last update may be a rollout old.


def test_the_replay_buffer_is_no_larger_than_can_be_filled_and_grows_in_a_loop_of_ones_own():
    agent = FastDQN("CartPole-v1", seed=0).learn(500)
    assert sum(getattr(part, "nbytes", 0) for part in kernel_state.parts(agent.kernel.replay)) < 500 * 50
    for reward in range(600):
        agent.update(np.zeros(4), 0, reward, np.zeros(4), True, False)
    assert agent.get_state()["kernel"]["replay.reward"].tolist() == [1] * 500 + [*range(600)]


def test_a_schedule_in_a_loop_of_unknown_length_is_an_error():
    with pytest.raises(ValueError, match="expect"):
        FastDQN("KArmed-v0").act(0)


def test_neither_passes_for_the_other():
    entrants = [Entrant("fast-a2c", label="A2C", runs=40), Entrant("a2c", label="fast one", runs=2)]
    result = compare(entrants, "KArmed-v0", steps=20, workers=1)
    assert re.search(r"A2C \(twin\).*Real fast one agrees with its twin", str(result), re.DOTALL)
    assert re.search(r"A2C \(twin\).*fast one \(SB3\)", str(result.details()), re.DOTALL)


def test_a_few_lucky_runs_of_the_real_one_do_not_unsettle_the_verdicts():
    start = {"initial_policy": [0.95, 0.05]}
    entrants = [("fast-a2c", start), Entrant("a2c", start, runs=1), ("reinforce", {"initial_policy": [0.99, 0.01]})]
    tables = [
        compare(entrants, "ShortCorridor-v0", steps=20, runs=40, seed=seed, workers=1).summary() for seed in range(6)
    ]
    assert any(table["agent"][table["mean"].idxmax()] == "a2c" for table in tables)
    assert all(list(table["verdict"]) == ["highest", "worse", "agrees with its twin"] for table in tables)


def test_the_real_one_is_tuned_through_its_twin_where_the_env_is_compiled(tmp_path):
    result = compare([Entrant("a2c", runs=1), "ucb"], "KArmed-v0", runs=32, steps=128, tuned=True, logdir=tmp_path)
    assert {(one.entrant.agent, one.runs) for one in result.search.values()} == {("fast-a2c", 32), ("ucb", 32)}
    assert type(result["a2c"].agent(0).model) is A2C
    assert result["a2c"].hyperparameters.items() >= result.winners["a2c"].items()
    assert "on its twin" in str(result.details()) and str(load_result(result.folder)) == str(result)

    def wrapped():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("KArmed-v0"))

    entrant = Entrant("a2c", grid={"learning_rate": [0.1, 0.01]})
    assert {
        one.entrant.agent for one in compare([entrant], wrapped, steps=5, tuned=True, workers=1).search.values()
    } == {"a2c"}


def test_learning_in_pieces_between_evaluations_keeps_the_rollout():
    agent = FastPPO("CartPole-v1", n_epochs=1, seed=0).learn(2048)
    for _ in range(21):
        evaluate(agent, agent.env, episodes=1)
        agent.learn(200)
    assert agent.kernel.updates[0] == 4 + 2  # Each evaluation costs the rollout one step at most.


def test_an_abandoned_episode_is_bootstrapped():
    agent = FastA2C("Chain-v0", policy="table", gamma=0.5, n_steps=4)
    agent.kernel.rule.estimator.critic.parameters[0, :, 0] = np.arange(6)
    for state in (1, 2, 3):
        agent.update(state, 0, 1.0, state + 1, False, False)
    agent.abandon_episode()
    for _ in range(2):
        agent.update(0, 0, 7.0, 1, True, False)
    assert agent.kernel.collector.buffer.scratch_returns.tolist() == [1 + 0.5 * 2.5, 1 + 0.5 * 3, 7, 7]


@pytest.mark.parametrize(("cls", "name"), [(FastPPO, "trajectory.action"), (FastDQN, "replay.action")])
def test_a_stored_action_outside_the_space_is_refused(cls, name):
    state = copy.deepcopy(cls("CartPole-v1", seed=0).learn(3).get_state())
    state["kernel"][name][1] = 2
    with pytest.raises(ValueError, match="stored action is not in Discrete"):
        cls("CartPole-v1").set_state(state)


def test_state_dependent_noise_is_held_for_each_env_and_has_sb3s_spread():
    arguments = {"n_steps": 4000, "n_envs": 2, "policy_kwargs": {"log_std_init": -3.0}}
    agent = FastPPO(ENVS["reach"](), use_sde=True, sde_sample_freq=3, seed=0, **arguments)
    seen, no = np.float32([[0.5, -1]] * 2), [False] * 2
    for _ in range(3000):
        agent.update(seen, agent.act(seen), [0, 0], seen, no, no)
    drawn = agent.get_state()["kernel"]["trajectory.action"].reshape(1000, 3, 2, 2)  # [stretch, step, env, part]
    assert np.ptp(drawn, axis=1).max() == 0
    assert len(np.unique(drawn)) == 1000 * 2 * 2
    policy = agent.to_sb3().policy
    normal = policy.get_distribution(policy.obs_to_tensor(seen[0])[0]).distribution
    predicted = agent.predict(np.tile(seen[0], (2000, 1)))[0]
    for actions in (drawn[:, 0], predicted):
        standardised = (actions - normal.mean.detach().numpy()) / normal.stddev.detach().numpy()
        assert stats.kstest(standardised.ravel(), stats.norm.cdf).pvalue > 1e-4


def test_state_dependent_noise_learns_and_goes_on_after_a_reload(tmp_path):
    settings = {"use_sde": True, "sde_sample_freq": 4, "gamma": 0.9, "learning_rate": 0.001, "n_steps": 1024}
    result = train("fast-ppo", "Pendulum-v1", runs=4, steps=60_000, agent_kwargs=settings, deterministic=True)
    assert np.median(result.per_run["evaluated_return"]) > -400  # Random play gets about −1,200.
    whole, halved = (FastPPO("Pendulum-v1", seed=0, **settings).learn(steps) for steps in (2102, 1051))
    halved.save(tmp_path / "agent.zip")
    np.testing.assert_array_equal(load(tmp_path / "agent.zip", halved.env).learn(1051).parameters, whole.parameters)


@pytest.mark.parametrize("space", [MultiDiscrete([3, 2]), MultiBinary(2)], ids=str)
def test_actions_of_several_parts_are_drawn_as_sb3_draws_them(space):
    agent = FastA2C(reach_by(space), learning_rate=0.01, seed=0).learn(100)
    model, seen = agent.to_sb3(), np.float32([[0.5, -1]] * 3000)
    ours, theirs = agent.predict(seen)[0], model.predict(seen)[0]
    assert_mean_is(ours - theirs, 0)
    np.testing.assert_array_equal(*(one.predict(seen[0], deterministic=True)[0] for one in (agent, model)))
