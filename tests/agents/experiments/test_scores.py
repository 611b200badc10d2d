"""The score is what was learned, and the table claims no more than the runs support."""

import re
import tracemalloc
from typing import NamedTuple

import gymnasium as gym
import matplotlib.figure
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agents
from agents import UCB, Entrant, EpsilonGreedy, Experiment, KernelAgent, Thompson, compare, evaluate, train
from agents.analysis import statistics
from agents.analysis.cut_values import value_within
from gym_bandits import FiniteMDP, exact
from gym_bandits.envs import KernelEnv
from gym_bandits.streams import Streams
from tests.helpers import SIGMAS, Averager, assert_mean_is, random_mdp, random_preferences, uniform

NO_LIMIT = {"max_episode_steps": -1}


def unmodelled(env_id, **arguments):
    return lambda: gym.wrappers.TransformReward(gym.make(env_id, **arguments), float)


def axes():
    return matplotlib.figure.Figure().subplots()


def test_with_no_model_the_trained_policy_is_played_outside_the_budget():
    result = train("reinforce", "CartPole-v1", steps=15_000)
    played = evaluate(result.agent(0), "CartPole-v1", 40).returns
    score = result.per_run["evaluated_return"][0]
    assert score == pytest.approx(played.mean(), abs=SIGMAS * played.std() * np.sqrt(1 / 20 + 1 / 40))
    assert score > 1.5 * result.per_run["final_return"][0]
    assert score == train("reinforce", "CartPole-v1", steps=15_000).per_run["evaluated_return"][0]
    assert ("evaluated return" in str(result), result.per_run["steps"][0]) == (True, 15_000)


@pytest.mark.parametrize("episodes", [None, 3])
@pytest.mark.parametrize(("agent", "env_id"), [("reinforce", "WindyGridworld-v0"), ("epsilon-greedy", "KArmed-v0")])
def test_the_evaluated_return_averages_the_exact_value(agent, env_id, episodes):
    options = {"runs": 2000, "steps": 3000, "score": "evaluated_return", "evaluation_episodes": episodes}
    per_run = train(agent, env_id, **options).per_run
    assert_mean_is(per_run["evaluated_return"] - per_run["final_value"], 0)


def test_stopping_after_so_many_steps_does_not_favour_long_episodes():
    """Half the episodes last 1 step and half 6,000. Each step pays 1, and few fit in 10,000."""
    mdp = FiniteMDP.from_table([[[(0.5, 0, 1, True), (0.5, 1, 1, False)]], [[(1, 1, 1, False)]]], limit=6000)
    result = train("random", "Tabular-v0", env_kwargs={"mdp": mdp}, runs=4000, steps=1, score="evaluated_return")
    assert_mean_is(result.per_run["evaluated_return"], 3000.5)


def test_both_loops_evaluate_alike():
    options = {"runs": 3, "steps": 50, "score": "evaluated_return", "workers": 1}
    arguments = {"means": [1, 5, 2], "noise": 0}
    compiled = train("ucb", "KArmed-v0", env_kwargs=arguments, **options)
    for result in (compiled, train("ucb", unmodelled("KArmed-v0", **arguments), **options)):
        assert result.per_run["evaluated_return"].tolist() == [5, 5, 5]


@pytest.mark.parametrize("agent", [EpsilonGreedy, UCB, Thompson])
def test_a_learner_of_values_is_scored_by_its_greedy_policy(agent):
    result = train(agent, "KArmed-v0", steps=12, env_kwargs={"means": [0.9, 1], "noise": 0}, runs=50)
    knows_best = result.per_run["optimal_action"] > 0
    np.testing.assert_allclose(result.per_run["final_value"], np.where(knows_best, 1, 0.9))
    first = result.agent(int(knows_best.argmax()))
    scored = evaluate(first, first.env, 50)
    assert (scored.exact, scored.sampled.value, first.predict(0, deterministic=True)[0]) == (1, 1, 1)


def test_dqn_is_scored_without_its_exploration():
    arguments = {"learning_rate": 0.01, "exploration_final_eps": 0.5, "target_update_interval": 20}
    result = train("dqn", "GridWorld-v0", env_kwargs={"layout": "S.G"}, steps=500, agent_kwargs=arguments)
    agent = result.agent(0)
    assert result.per_run["final_value"][0] == evaluate(agent, agent.env, 20).sampled.value == -2


def test_thompsons_exact_value_needs_no_integral():
    train("thompson", "KArmed-v0", runs=2, steps=2)
    tracemalloc.start()
    train("thompson", "KArmed-v0", runs=100, steps=2, env_kwargs={"k": 10_000})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2e8  # A table for 100 runs is 8 MB, and the integral took a hundred of them, several times.


def test_a_run_that_goes_in_circles_scores_what_it_earns_until_the_cut(tmp_path):
    entrants = [Entrant("actor-critic", {"step_size": 1000}, "stuck"), "reinforce"]
    result = compare(entrants, "GridWorld-v0", env_kwargs=NO_LIMIT, runs=40, steps=3000, logdir=tmp_path)
    values = result["stuck"].per_run["final_value"]
    assert values.min() == pytest.approx(-10_000)
    assert (result.score, result.summary()["verdict"].tolist()) == ("final_value", ["worse", "highest"])
    assert result["stuck"].curve("exact/value").mean[-1] == pytest.approx(values.mean())
    assert not re.search(r"\b(nan|inf)\b", str(result.details()))


def test_a_few_runs_that_go_in_circles_do_not_put_random_play_on_top():
    result = compare(["sarsa", "random"], "CliffWalking-v1", runs=100, steps=20_000)
    values = result["sarsa"].per_run["final_value"]
    assert (values.min(), np.median(values)) == pytest.approx((-20_000, -15))
    assert result.summary()["verdict"].tolist() == ["highest", "worse"]


def test_the_exact_value_and_the_evaluated_return_have_the_same_cut():
    options = {"env_kwargs": NO_LIMIT | {"layout": "S#G"}, "steps": 12_345, "evaluation_episodes": 1}
    per_run = train("reinforce", "GridWorld-v0", **options).per_run
    assert per_run["final_value"] == pytest.approx(-12_345) == per_run["evaluated_return"]


def test_a_stuck_agent_ranks_last_with_no_model_too():
    entrants = [("actor-critic", {"step_size": 1000}), "random"]
    result = compare(entrants, unmodelled("GridWorld-v0", **NO_LIMIT), runs=4, steps=500, workers=1)
    assert (result.score, result.summary()["verdict"][1]) == ("evaluated_return", "highest")


@pytest.mark.parametrize(("pay", "value"), [(-1, -10_000), (0, 0)])
def test_a_policy_that_ends_too_rarely_to_solve_for_still_has_a_score(pay, value):
    table = [[[(1, 0, pay, False)], [(1, min(state + 1, 2), pay or state == 2, state == 2)]] for state in range(3)]
    policy = exact.answers.softmax(np.tile([1000.0, 0], (3, 1)))
    assert value_within(FiniteMDP.from_table(table), policy, 10_000) == pytest.approx(value)


@given(seed=st.integers(0, 999), cut=st.integers(1, 70))
def test_a_value_within_a_cut_is_the_value_under_that_time_limit(seed, cut):
    mdp = random_mdp(seed, limit=None)
    policies = exact.answers.softmax(np.array([random_preferences(mdp, seed + one) for one in range(3)]))
    np.testing.assert_allclose(value_within(mdp, policies, cut), exact.value(mdp.replace(limit=cut), policies))


def test_a_large_model_is_cut_at_the_same_place():
    mdp = exact.model(gym.make("GridWorld-v0", layout="S" + "." * 398 + "G", **NO_LIMIT))
    policies = np.array([uniform(mdp), *(np.tile(one, (mdp.observation_count, 1)) for one in np.eye(4))])
    values = value_within(mdp, policies, 900)
    np.testing.assert_allclose(values, exact.value(mdp.replace(limit=900), policies))
    assert sorted(values[1:]) == pytest.approx([-900, -900, -900, -399])


@pytest.mark.parametrize(("agent", "env_id"), [("grpo", "FrozenLake-v1"), ("ucb", "KArmed-v0"), ("sarsa", "Taxi-v4")])
def test_an_exact_curve_has_twenty_points_by_default(agent, env_id):
    assert len(train(agent, env_id, runs=3, steps=200).curve("exact/value").x) == 20


@pytest.mark.parametrize(
    ("env_id", "arguments", "score"),
    [
        ("KArmed-v0", {}, "mean_reward"),
        ("Taxi-v4", {}, "final_value"),
        ("RandomMDP-v0", {"states": 20_000}, "final_value"),
        ("RandomMDP-v0", {"states": 40_000}, "evaluated_return"),
        ("Tabular-v0", NO_LIMIT | {"mdp": FiniteMDP.from_table([[[(1, 0, 1, False)]]])}, "final_value"),
        ("Blackjack-v1", {}, "evaluated_return"),
    ],
)
def test_the_score_follows_from_the_env_and_never_from_the_runs_or_budget(env_id, arguments, score):
    for runs, steps in ((1, 10**9), (10**6, 1)):
        [job] = Experiment(env_id, ["reinforce"], runs, steps, env_kwargs=arguments).checked().jobs()
        assert job.score == score


def test_an_agent_with_no_probabilities_puts_everyone_on_the_evaluated_return():
    class Kernel(NamedTuple):
        action: int

        def act(self, step, runs):
            for run in runs:
                step.action[run] = self.action

        def update(self, step, runs):
            pass

    class Right(KernelAgent):
        def make_kernel(self, random):
            return Kernel(1)

    result = compare([Right, Averager, "random"], "GridWorld-v0", env_kwargs={"layout": "S.G"}, steps=5, workers=1)
    assert (result.score, result["Right"].per_run["evaluated_return"][0]) == ("evaluated_return", -2)


def test_a_score_that_was_asked_for_never_gives_way():
    result = train("reinforce", "WindyGridworld-v0", runs=3, steps=5, score="final_return")
    assert "final return" in str(result)
    assert result.scores("final_return").tolist() == [-5] * 3  # What the unfinished episode has earned.


def test_runs_that_never_updated_are_counted():
    result = train("reinforce", "CliffWalking-v1", runs=100, steps=5000)
    waiting = result.per_run["episodes"] == 0
    assert 20 < waiting.sum() < 80
    np.testing.assert_array_equal(result.per_run["never_updated"], waiting)
    assert f"reinforce never updated in {waiting.sum()} of 100 runs" in str(result)
    entrants = ["ppo", ("reinforce", {"episodes_per_update": 9}), "exact-gradient", "ucb"]
    assert compare(entrants, "KArmed-v0", episodes=8, workers=1).summary()["never_updated"].tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize("runs", [6, 30, 200])
def test_no_band_leaves_the_values_seen(runs):
    """Some runs collapse to −1,000, and no return is above −3."""
    result = train("reinforce", "ShortCorridor-v0", runs=runs, steps=3000, agent_kwargs={"step_size": 0.002})
    for tag in ("exact/value", "rollout/ep_rew_mean"):
        assert -1000.001 < result.curve(tag).low.min() <= result.curve(tag).high.max() <= -3
    ax = result.plot("rollout/ep_rew_mean", axes())
    [drawn] = ax.collections
    assert len(drawn.get_paths()) == (runs if runs < 30 else 1)


@pytest.mark.parametrize("runs", [6, 30, 100, 1000])
@pytest.mark.parametrize("failing", [0.03, 0.15, 0.5])
def test_a_printed_interval_is_seldom_wrong_about_skewed_runs(runs, failing):
    """Unless no run fails at all, which no method can see past."""
    rng = np.random.default_rng(0)
    samples = rng.normal(0, 0.01, (2000, runs)) - (rng.random((2000, runs)) < failing)
    estimates = [statistics.reported_mean(sample) for sample in samples if runs < 30 or sample.min() < -0.5]
    wrong = np.mean(["±" in str(one) and not one.low < -failing < one.high for one in estimates])
    assert wrong <= (0.05 + SIGMAS * np.sqrt(0.05 * 0.95 / len(estimates)) if runs >= 30 else 0)


def test_few_runs_print_their_range_and_no_coverage():
    result = train("ucb", "KArmed-v0", runs=6, steps=50)
    scores = result.per_run["mean_reward"]
    assert f"({scores.min():.4g} to {scores.max():.4g})" in str(result)
    assert "95%" not in str(result)


@pytest.mark.parametrize(
    ("agent", "wrapper"), [("reinforce", None), ("reinforce", gym.wrappers.RecordEpisodeStatistics), ("a2c", None)]
)
def test_a_deterministic_experiment_scores_the_likeliest_action(agent, wrapper):
    def bandit():
        env = gym.make("KArmed-v0", means=[0, 1], noise=0)
        return wrapper(env) if wrapper else env

    options = {"agent_kwargs": {"initial_policy": [0.4, 0.6]}, "steps": 5, "evaluation_episodes": 50, "workers": 1}
    likeliest, sampled = (train(agent, bandit, deterministic=flag, **options) for flag in (True, False))
    assert likeliest.per_run["final_value"] == likeliest.per_run["evaluated_return"] == 1
    assert max(sampled.per_run["final_value"], sampled.per_run["evaluated_return"]) < 0.9
    np.testing.assert_equal(likeliest.curve("exact/entropy"), sampled.curve("exact/entropy"))
    assert "likeliest action" in str(likeliest)


class Aim(KernelEnv):
    """One step, from a row. It pays the action, so that a score shows what was played."""

    def __init__(self, actions):
        super().__init__(gym.spaces.Box(0, 1, (1,)), actions)

    def make_kernel(self, random):
        return (AimKernel if self.action_count else AimInABox)(random)


class AimKernel(NamedTuple):
    random: Streams

    def reset(self, run):
        return (0.5,)

    def step(self, run, action):
        return (0.5,), 1.0 * action, True, 0.0


class AimInABox(AimKernel):
    def step(self, run, action):
        return (0.5,), 1.0 * action[0], True, 0.0


class Leaning(NamedTuple):
    random: Streams

    def act(self, step, runs):
        for run in runs:
            step.action[run] = self.random.uniform(run) < 0.6

    def update(self, step, runs):
        pass

    def probabilities(self, observations):
        return np.tile([0.4, 0.6], (self.random.runs, len(observations), 1))


class Leans(agents.KernelAgent):
    def make_kernel(self, random):
        return Leaning(random)


@pytest.mark.parametrize(
    ("agent", "actions"),
    [
        ("actor-critic", 3),
        (Leans, 2),
        ("reinforce", gym.spaces.Box(-1, 1, (1,))),
        ("fast-a2c", gym.spaces.Box(-1, 1, (1,))),
    ],
)
def test_with_rows_for_observations_it_scores_what_predict_gives(agent, actions):
    result = train(agent, lambda: Aim(actions), steps=40, deterministic=True, workers=1)
    action, _ = result.agent(0).predict(np.float32([0.5]), deterministic=True)
    assert result.per_run["evaluated_return"] == pytest.approx(np.ravel(action), rel=1e-6)
    assert result.job().is_compiled == (agent is not Leans)


def test_a_folder_is_not_resumed_with_the_other_way_of_scoring(tmp_path):
    folder = train("ucb", "KArmed-v0", steps=5, deterministic=True, logdir=tmp_path).folder
    assert agents.load_result(folder).experiment.deterministic
    with pytest.raises(ValueError, match="deterministic was true and is now false"):
        train("ucb", "KArmed-v0", steps=5, resume=folder)
