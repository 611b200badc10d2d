"""The book's figures, against values computed apart from this library from 40,000 runs."""

import gymnasium as gym
import numpy as np
import pytest

from agents import ExactGradient, train
from tests.helpers import SIGMAS

RUNS = 20_000
SHARE, REWARD = (SIGMAS * deviation * np.sqrt(1 / RUNS + 1 / 40_000) for deviation in (0.5, 0.85))
GREEDY, GRADIENT = "epsilon-greedy", "gradient-bandit"


@pytest.mark.parametrize(
    ("agent", "arguments", "mean", "optimal", "late", "overall"),
    [
        (GREEDY, {"epsilon": 0}, 0, 0.358, 1.033, 1.025),  # Figure 2.2
        (GREEDY, {"epsilon": 0.01}, 0, 0.594, 1.312, 1.195),
        (GREEDY, {"epsilon": 0.1}, 0, 0.796, 1.368, 1.304),
        (GREEDY, {"epsilon": 0, "step_size": 0.1, "initial_value": 5}, 0, 0.856, 1.502, 1.297),  # Figure 2.3
        (GREEDY, {"epsilon": 0.1, "step_size": 0.1}, 0, 0.758, 1.351, 1.250),
        ("ucb", {"c": 2}, 0, 0.853, 1.488, 1.391),  # Figure 2.4
        (GRADIENT, {"step_size": 0.1}, 4, 0.846, 5.502, 5.356),  # Figure 2.5
        (GRADIENT, {"step_size": 0.4}, 4, 0.716, 5.435, 5.377),
        (GRADIENT, {"step_size": 0.1, "baseline": "mean_inclusive"}, 4, 0.849, 5.503, 5.352),
        (GRADIENT, {"step_size": 0.4, "baseline": "mean_inclusive"}, 4, 0.731, 5.447, 5.388),
        (GRADIENT, {"step_size": 0.1, "baseline": "none"}, 4, 0.489, 5.206, 5.081),
        (GRADIENT, {"step_size": 0.4, "baseline": "none"}, 4, 0.281, 4.801, 4.749),
        (GREEDY, {"epsilon": 1 / 16}, 0, None, None, 1.329),  # Figure 2.6
        (GRADIENT, {"step_size": 1 / 4}, 0, None, None, 1.399),
        (GREEDY, {"epsilon": 0, "step_size": 0.1, "initial_value": 1}, 0, None, None, 1.454),
        ("ucb", {"c": 1}, 0, None, None, 1.480),
    ],
)
def test_chapter_2(agent, arguments, mean, optimal, late, overall):
    result = train(
        agent,
        "KArmed-v0",
        runs=RUNS,
        steps=1000,
        points=10,
        agent_kwargs=arguments,
        env_kwargs={"mean": mean},
    )
    assert result.per_run["mean_reward"].mean() == pytest.approx(overall, abs=REWARD)
    if optimal:
        assert result.curve("online/optimal_action").mean[-1] == pytest.approx(optimal, abs=SHARE)
        assert result.curve("online/reward").mean[-1] == pytest.approx(late, abs=REWARD)


def assert_median_is(values, expected):
    """Between the order statistics that sampling allows, here and in the reference, which is rounded to 0.1."""
    spread = SIGMAS * 0.5 * np.sqrt(1 / len(values) + 1 / 2000)
    low, high = np.quantile(values, [0.5 - spread, 0.5 + spread])
    assert low - 0.05 < expected < high + 0.05


@pytest.mark.parametrize(
    ("arguments", "early", "late"),
    [
        ({"step_size": 2**-12, "baseline": "none"}, -22.2, -11.8),
        ({"step_size": 2**-13, "baseline": "none"}, -32.7, -12.3),
        ({"step_size": 2**-14, "baseline": "none"}, -45.5, -15.0),
        ({"step_size": 2**-9, "value_step_size": 2**-6}, -11.9, -11.9),
    ],
)
def test_figures_13_1_and_13_2(arguments, early, late):
    def per_run(episodes):
        start = {"initial_policy": [0.95, 0.05]}
        options = {"runs": 2000, "episodes": episodes, "points": 1, "exact_points": 1}
        return train("reinforce", "ShortCorridor-v0", agent_kwargs=arguments | start, **options).per_run

    # A shorter budget plays the start of the same runs, and each step costs 1.
    assert_median_is((per_run(90)["steps"] - per_run(110)["steps"]) / 20, early)
    finished = per_run(1000)
    assert_median_is(finished["final_return"], late)
    assert (finished["final_value"] < -100).mean() < 0.01


def test_example_6_6():
    """The reference has 4,000 runs, whose deviation is 7."""
    arguments, runs = {"step_size": 0.5, "epsilon": 0.1, "gamma": 1}, 600
    options = {"runs": runs, "episodes": 500, "agent_kwargs": arguments, "exact_points": 1}
    q_learning, sarsa = (train(name, "CliffWalking-v1", **options).per_run for name in ("q-learning", "sarsa"))
    margin = SIGMAS * np.sqrt(1 / runs + 1 / 4000)
    assert q_learning["final_return"].mean() == pytest.approx(-50.1, abs=7 * margin + 0.05)
    assert sarsa["final_return"].mean() == pytest.approx(-27.1, abs=7 * margin + 0.05)
    np.testing.assert_allclose(q_learning["final_value"], -13)
    assert np.median(sarsa["final_value"]) == pytest.approx(-17)
    goes_in_circles = sarsa["final_value"] < -99_999  # Episodes are cut at 100,000 steps.
    assert goes_in_circles.mean() == pytest.approx(0.18, abs=0.39 * margin + 0.005)


@pytest.mark.parametrize(("start", "steps"), [([0.05, 0.01, 0.94], 56), ([0.01, 0.05, 0.94], 7689)])
def test_the_plateau_of_mei_et_al(start, steps):
    agent = ExactGradient(gym.make("KArmed-v0", means=[1, 0.9, 0.1]), 0.4, initial_policy=start)
    assert agent.learn(steps - 1).policy_table()[0, 0] < 0.9 < agent.learn(1).policy_table()[0, 0]
