import numpy as np
import pytest
from scipy import stats

from agents import compare, train
from agents.analysis import statistics
from tests.helpers import SIGMAS


def allowance(rate, trials):
    return SIGMAS * np.sqrt(rate * (1 - rate) / trials)


@pytest.mark.parametrize("count", [4, 9, 100])
def test_against_scipy(count):
    one, other = np.random.default_rng(count).exponential(size=(2, count))
    assert statistics.mean(one)[1:] == pytest.approx(stats.ttest_1samp(one, 0).confidence_interval())
    assert statistics.interquartile_mean(one).value == pytest.approx(stats.trim_mean(one, 0.25))
    assert statistics.paired_p_values({"a": one, "b": np.r_[other, 99]}) == {
        frozenset("ab"): pytest.approx(stats.ttest_rel(one, other).pvalue)
    }


def test_the_interquartile_interval_is_scipys_in_large_samples():
    values = np.random.default_rng(0).exponential(size=4000)
    ours, theirs = statistics.interquartile_mean(values), stats.mstats.trimmed_mean_ci(values, (0.25, 0.25))
    assert ours.high - ours.low == pytest.approx(theirs[1] - theirs[0], rel=1e-3)


def test_holms_correction():
    scores = dict(zip("abc", np.random.default_rng(0).normal([[0], [0.3], [1]], 1, (3, 30)), strict=True))
    raw = sorted(stats.ttest_rel(scores[one], scores[other]).pvalue for one, other in ("ab", "ac", "bc"))
    expected = np.minimum(np.maximum.accumulate(np.multiply(raw, [3, 2, 1])), 1)
    assert sorted(statistics.paired_p_values(scores).values()) == pytest.approx(expected)


@pytest.mark.parametrize("runs", [2, 3, 6, 12])
def test_no_p_is_smaller_than_so_many_runs_can_support(runs):
    """Every difference is the same, so the t-test alone would give 0. Runs that tie add nothing."""
    assert statistics.paired_p_values({"a": np.ones(runs), "b": np.zeros(runs)}) == {frozenset("ab"): 2.0 ** (1 - runs)}
    with_ties = {"a": np.r_[np.ones(runs), 0], "b": np.zeros(runs + 1)}
    assert statistics.paired_p_values(with_ties)[frozenset("ab")] >= 2.0 ** (1 - runs)


@pytest.mark.parametrize(("agents", "runs"), [(2, 6), (3, 7), (4, 8), (6, 10)])
def test_the_table_says_when_its_runs_are_too_few_for_any_verdict(agents, runs):
    options = {"env_kwargs": {"means": [0, 1], "noise": 0}, "steps": 9, "score": "final_value"}
    entrants = ["ucb", *["random"] * (agents - 1)]
    few, enough = (str(compare(entrants, "KArmed-v0", runs=count, **options)) for count in (runs - 1, runs))
    assert ("worse" in few, f"takes at least {runs} runs" in few) == (False, True)
    assert ("worse" in enough, "takes at least" in enough) == (True, False)


def test_two_runs_establish_nothing():
    options = {"env_kwargs": {"means": [0, 1], "noise": 0}, "steps": 9, "score": "final_value"}
    verdicts = [
        compare(["ucb", "random"], "KArmed-v0", runs=runs, **options).summary()["verdict"][1] for runs in (2, 6)
    ]
    assert verdicts == ["not established", "worse"]


@pytest.mark.parametrize("runs", [10, 40])
def test_intervals_cover_about_95_percent_of_real_experiments(runs):
    """The truth is the figure over all 80,000 runs. Skew may cost a small sample another point."""
    scores = train("epsilon-greedy", "KArmed-v0", runs=80_000, steps=100, points=1).per_run["mean_reward"]
    for estimate in (statistics.mean, statistics.interquartile_mean):
        truth = estimate(scores).value
        covered = [low < truth < high for _, low, high in map(estimate, scores.reshape(-1, runs))]
        assert np.mean(covered) == pytest.approx(0.95, abs=allowance(0.95, len(covered)) + 0.01)


@pytest.mark.parametrize("count", [2, 5])
def test_identical_agents_are_called_different_at_most_about_5_percent_of_the_time(count):
    """The same agent on the same problems, under other seeds."""
    options = {"runs": 20_000, "steps": 100, "points": 1}
    scores = [train("ucb", "KArmed-v0", seed=seed, **options).per_run["mean_reward"] for seed in range(count)]
    experiments = np.reshape(scores, (count, -1, 10)).swapaxes(0, 1)
    alarms = [min(statistics.paired_p_values(dict(enumerate(some))).values()) < 0.05 for some in experiments]
    assert np.mean(alarms) < 0.05 + allowance(0.05, len(alarms))


def test_the_table_says_what_is_established():
    comparison = compare(["ucb", "ucb", "random"], "KArmed-v0", runs=20, steps=300)
    assert comparison.summary()["verdict"].tolist() == ["highest", "not established", "worse"]
    assert compare(["ucb", "random"], "KArmed-v0", steps=300).summary()["verdict"][1] == "not established"
