"""What the recorder records, and what a run depends on."""

import os
import tracemalloc
from types import SimpleNamespace

import gymnasium as gym
import matplotlib.figure
import numpy as np
import pytest
from scipy import stats

from agents import Entrant, Reinforce, compare, train
from agents.experiments.run import playing, scheduling
from gym_bandits import exact
from gym_bandits.streams import run_seeds
from tests.helpers import Averager, assert_same_results


def played_alone(run, budget):
    """The steps of one run of the experiments below, as rows of reward, terminated and truncated."""
    env, steps = gym.make("RandomMDP-v0", max_episode_steps=8), []
    agent = Reinforce(env, seed=int(run_seeds(3, range(run, run + 1))[0]))
    agent.learn(**budget, on_step=lambda *step: steps.append(step[:3]))
    return np.array(steps), agent


@pytest.mark.parametrize(
    ("unit", "keyword", "amount"), [("steps", "total_timesteps", 1003), ("episodes", "episodes", 251)]
)
@pytest.mark.parametrize("runs", [5, 30])
def test_the_curves_against_plain_bookkeeping(unit, keyword, amount, runs):
    options = {"runs": runs, "seed": 3, "points": 7, "exact_points": 2, unit: amount}
    result = train("reinforce", "RandomMDP-v0", env_kwargs={"max_episode_steps": 8}, **options)
    edges, expected = np.ceil(np.arange(1, 8) * amount / 7).astype(int), {}
    for run in range(runs):
        steps, agent = played_alone(run, {keyword: amount})
        ends = np.flatnonzero(steps[:, 1] + steps[:, 2]) + 1
        episodes = np.split(steps, ends)[:-1]
        cuts = [0, *(edges if unit == "steps" else ends[edges - 1])]
        for point in range(7):
            since = [e for e, end in zip(episodes, ends, strict=True) if cuts[point] < end <= cuts[point + 1]]
            recent = episodes[: np.sum(ends <= cuts[point + 1])][-100:]
            values = {
                "online/reward": steps[cuts[point] : cuts[point + 1], 0].mean(),
                "online/truncated": np.mean([not e[-1, 1] for e in since]),
                "rollout/ep_rew_mean": np.mean([e[:, 0].sum() for e in recent]),
                "rollout/ep_len_mean": np.mean([len(e) for e in recent]),
            } | ({"online/return": np.mean([e[:, 0].sum() for e in since])} if unit == "episodes" else {})
            for tag, value in values.items():
                expected.setdefault(tag, np.zeros((runs, 7)))[run, point] = value
        assert result.per_run["mean_reward"][run] == pytest.approx(steps[:, 0].mean())
        assert result.per_run["mean_return"][run] == pytest.approx(np.mean([e[:, 0].sum() for e in episodes]))
        half = amount // 2 if unit == "steps" else ends[amount // 2 - 1]
        assert result.per_run["late_reward"][run] == pytest.approx(steps[half:, 0].mean())
        assert result.per_run["final_value"][run] == pytest.approx(
            exact.value(exact.model(agent.env), agent.policy_table())
        )
        np.testing.assert_array_equal(result.agent(run).preferences, agent.preferences)
    assert set(result.tags) == {*expected, "exact/value", "exact/entropy"}
    for tag, values in expected.items():
        band = values.min(0), values.max(0)
        if runs >= 30:
            band = np.clip(stats.t.interval(0.95, runs - 1, values.mean(0), stats.sem(values)), *band)
        else:
            np.testing.assert_allclose(result.outcome.singles[tag], values, atol=1e-9, err_msg=tag)
        np.testing.assert_allclose(result.curve(tag), [edges, values.mean(0), *band], atol=1e-9, err_msg=tag)


def test_a_bandits_curves():
    result = train("random", "KArmed-v0", steps=250, env_kwargs={"means": [1, 3], "noise": 0})
    rewards = result.curve("online/reward").mean
    np.testing.assert_allclose(result.curve("online/regret").mean, np.cumsum(3 - rewards))
    np.testing.assert_allclose(result.curve("online/optimal_action").mean, rewards == 3)
    np.testing.assert_allclose(
        result.curve("rollout/ep_rew_mean").mean[[9, -1]], [rewards[:10].mean(), rewards[-100:].mean()]
    )
    assert (result.curve("rollout/ep_len_mean").mean == 1).all()
    assert (result.curve("exact/value").mean[-1], result.curve("exact/entropy").mean[-1]) == pytest.approx(
        (2, np.log(2))
    )
    assert np.isnan(result.curve("online/reward").low).all()
    assert "±" not in str(result)


def test_bands_keep_their_precision_far_from_zero():
    near, far = (train("random", "KArmed-v0", runs=700, steps=2000, env_kwargs={"mean": mean}) for mean in (0, 1e7))
    widths = [result.curve("online/reward").high - result.curve("online/reward").low for result in (near, far)]
    np.testing.assert_allclose(*widths, rtol=1e-4)


@pytest.mark.parametrize(("agent", "env_id"), [("gradient-bandit", "KArmed-v0"), ("reinforce", "FrozenLake-v1")])
def test_a_run_is_the_same_whatever_the_runs_and_workers(agent, env_id):
    options = {"steps": 3000, "seed": 4}
    many = train(agent, env_id, runs=1100, workers=1, **options)
    assert_same_results(many, train(agent, env_id, runs=1100, workers=3, **options))
    for first, count in ((0, 1), (1077, 1), (500, 21)):
        few = train(agent, env_id, runs=count, first_run=first, **options)
        np.testing.assert_equal(
            few.per_run, {name: values[first : first + count] for name, values in many.per_run.items()}
        )
    assert train(agent, env_id, steps=3000, seed=5).per_run["mean_reward"] != many.per_run["mean_reward"][0]


def test_processes_give_the_same_results_as_one_worker():
    entrants = [("a2c", {"n_steps": 10}), Averager, ("reinforce", {"policy": "mlp"})]
    here, there = (compare(entrants, "KArmed-v0", runs=2, steps=60, workers=workers) for workers in (1, 2))
    for label in here:
        assert_same_results(here[label], there[label])
    np.testing.assert_array_equal(here["Averager"].agent(1).values, there["Averager"].agent(1).values)
    np.testing.assert_array_equal(here["a2c"].agent(0).policy_table(), there["a2c"].agent(0).policy_table())


def test_every_agent_meets_problem_i_in_run_i():
    results = compare(["ucb", "exact-gradient"], "KArmed-v0", runs=3, first_run=5, steps=10, workers=1)
    best = [gym.make("KArmed-v0", problem=run).unwrapped.means.max() for run in (5, 6, 7)]
    assert [result.per_run["best_value"].tolist() for result in results.values()] == [best, best]
    assert set(train("ucb", "KArmed-v0", runs=3, steps=10, env_kwargs={"problem": 6}).per_run["best_value"]) == {
        best[1]
    }


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "CliffWalking-v1", "Taxi-v4"])
def test_gymnasiums_tables_run_compiled_and_agree_with_their_own_step(env_id):
    def stepped():
        return gym.wrappers.RecordEpisodeStatistics(gym.make(env_id))

    compiled, own = (
        train("random", env_id, runs=400, steps=500),
        train("random", stepped, runs=30, steps=500, workers=1),
    )
    assert (compiled.job().is_compiled, own.job().is_compiled) == (True, False)
    for name in ("mean_reward", "episodes"):
        assert abs(compiled.per_run[name].mean() - own.per_run[name].mean()) <= 4.5 * compiled.per_run[name].std() / 5
    assert compiled.per_run["final_value"][0] == own.per_run["final_value"][0]


def test_an_id_that_draws_a_new_problem_each_time_is_refused():
    with pytest.raises(ValueError, match="new problem each time"):
        train("reinforce", "FrozenLake-v1", steps=5, env_kwargs={"map_name": None})


def test_means_over_different_problems_never_stand_side_by_side():
    comparison = compare([Entrant("ucb", runs=600), "random"], "KArmed-v0", runs=5, steps=50)
    shared, alone = comparison.groups()
    assert [(r.label, r.runs) for r in shared + alone] == [("ucb", 5), ("random", 5), ("ucb", 600)]
    assert_same_results(shared[0], train("ucb", "KArmed-v0", runs=5, steps=50))
    assert "the first 5 problems" in str(comparison)
    assert len(compare([Entrant("reinforce", runs=9), "random"], "Chain-v0", runs=5, steps=50).groups()) == 1


def test_results_come_back_as_frames_plots_and_html():
    comparison = compare(["ucb", Entrant("random", label="<b>$\\x$")], "KArmed-v0", runs=4, steps=50)
    assert comparison.frame().groupby("agent")["regret"].mean()["ucb"] == pytest.approx(
        comparison.summary()["regret"][0]
    )
    assert len(comparison.curves().query("tag == 'online/reward'")) == 100
    ax = matplotlib.figure.Figure().subplots()
    assert comparison.plot("online/reward", ax) is ax
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), comparison["ucb"].curve("online/reward").mean)
    assert ax.lines[-1].get_label() == "optimum"
    assert "&lt;b&gt;" in comparison._repr_html_()


def test_nothing_is_written_without_logdir_and_memory_does_not_grow_with_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    peaks = []
    for steps in (10**4, 10**4, 10**7):
        tracemalloc.start()
        result = train("gradient-bandit", "KArmed-v0", steps=steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 2 * peaks[1]
    assert (len(result.curve("online/reward").x), result.curve("online/reward").x[-1]) == (1000, 10**7)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("env_id", "floor"), [("WindyGridworld-v0", -100), ("ShortCorridor-v0", -15), ("FrozenLake-v1", 0.1)]
)
def test_the_defaults_do_not_spoil_long_runs(env_id, floor):
    """A uniform policy scores −933, −12 and 0.014."""
    values = train("reinforce", env_id, runs=40, steps=400_000, exact_points=1).per_run["final_value"]
    assert values.min() > floor


def test_short_runs_in_python_stay_in_this_process_until_they_prove_slow(monkeypatch):
    handed_on, now = [], [0.0]

    class Slow(Averager):
        def act(self, observation):
            now[0] += self.epsilon  # Which stands for the seconds that a step takes.
            return 0

    monkeypatch.setattr(scheduling, "_run_side_by_side", lambda tasks, *_: handed_on.append(len(tasks)) or 1 / 0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    for module in (scheduling, playing):
        monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: now[0]))
    assert train(Slow, "KArmed-v0", agent_kwargs={"epsilon": 0.001}, runs=9, steps=100).runs == 9
    for seconds, options in [(0.01, {}), (1, {}), (0, {"steps": 6000}), (0, {"workers": 2})]:
        now[0] = 0
        with pytest.raises(ZeroDivisionError):
            train(Slow, "KArmed-v0", agent_kwargs={"epsilon": seconds}, **{"runs": 9, "steps": 100} | options)
        assert now[0] < 2
    one_env = gym.make("KArmed-v0")
    with pytest.raises(ZeroDivisionError):
        train(Slow, lambda: one_env, agent_kwargs={"epsilon": 0}, runs=9, steps=100)
    assert handed_on == [8, 9, 9, 9, 9]
