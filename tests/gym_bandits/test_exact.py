"""Known values, the corners of episodes that never end, and size."""

import itertools
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gym_bandits import FiniteMDP, exact
from gym_bandits.exact import chains, limited
from tests.helpers import random_mdp, random_preferences, uniform


def model(env_id, **arguments):
    return exact.model(gym.make(env_id, **arguments))


@pytest.mark.parametrize(
    ("env_id", "limit", "gamma", "optimal", "by_chance"),
    [
        ("FrozenLake-v1", 100, 1, 0.744190, 0.013940),
        ("FrozenLake-v1", -1, 1, 0.823529, 0.013940),
        ("FrozenLake-v1", -1, 0.99, 0.542026, 0.012356),
        ("CliffWalking-v1", None, 1, -13, None),
        ("CliffWalking-v1", None, 0.99, -12.247898, -1072.236),
        ("Taxi-v4", 200, 1, 7.93, -771.091),
        ("WindyGridworld-v0", None, 1, -15, None),
        ("ShortCorridor-v0", None, 1, -3, -12),
    ],
)
def test_known_values(env_id, limit, gamma, optimal, by_chance):
    mdp = model(env_id, max_episode_steps=limit)
    assert exact.optimal_value(mdp, gamma) == pytest.approx(optimal, abs=1e-6)
    if by_chance:
        assert exact.value(mdp, uniform(mdp), gamma) == pytest.approx(by_chance, rel=1e-6, abs=1e-6)


def test_king_moves_shorten_the_windy_path():
    assert exact.optimal_value(model("WindyGridworld-v0", king_moves=True)) == -7


def test_example_4_1():
    tops = [model("GridWorld-v0", max_episode_steps=-1).replace(start=state) for state in range(4)]
    assert [exact.optimal_value(mdp) for mdp in tops] == pytest.approx([0, -1, -2, -3])
    assert [exact.value(mdp, uniform(mdp)) for mdp in tops] == pytest.approx([0, -14, -20, -22])


@pytest.mark.parametrize("limit", [1000, -1])
def test_the_corridor(limit):
    mdp, p = model("ShortCorridor-v0", max_episode_steps=limit), np.array([0.05, 0.5, 2 - np.sqrt(2), 0.9])
    values = exact.value(mdp, np.stack([1 - p, p], -1)[:, None])
    assert values == pytest.approx(-2 * (2 - p) / (p * (1 - p)), rel=1e-5)
    assert exact.best_value(mdp) == pytest.approx(values[2]) == pytest.approx(-11.657, abs=1e-3)
    assert exact.gradient(mdp, [[0, 0]])[0] == pytest.approx([-2, 2])
    for returns, baseline, variance in [
        ("total", 0, 1959),
        ("to_go", 0, 733),
        ("to_go", -12, 277),
        ("to_go", [-12], 277),
    ]:
        moments = exact.estimator_moments(mdp, [[0, 0]], returns, baseline)
        assert (moments.mean[0, 1], moments.variance[0, 1], moments.bias[0, 1]) == pytest.approx(
            (2, variance, 0), abs=1e-9
        )


@pytest.mark.parametrize("p", [0.1, 0.5, 0.8])
def test_the_discount_trap(p):
    mdp, preferences = model("DiscountTrap-v0"), np.log([[1 - p, p]])
    assert exact.value(mdp, [[1 - p, p]], 0.5) == pytest.approx(1.5 + p / 4)
    assert exact.value(mdp, [[1 - p, p]]) == pytest.approx(3 + p)
    kept, dropped = (
        exact.estimator_moments(mdp, preferences, gamma=0.5, discount_steps=keep) for keep in (True, False)
    )
    assert (kept.mean[0, 1], dropped.mean[0, 1]) == pytest.approx((p * (1 - p) / 4, -p * (1 - p) / 2))


def test_plain_gradients_vanish_along_a_chain_and_natural_ones_do_not():
    mdp = model("Chain-v0", length=20)
    plain, natural = (np.abs(exact.gradient(mdp, np.zeros((20, 4)), natural=flag)).max() for flag in (False, True))
    assert plain < 1e-7 < 0.1 < natural


def test_a_bandits_model_is_its_means():
    env = gym.make("KArmedContextual-v0", problem=2)
    mdp, means = exact.model(env), env.unwrapped.means
    assert exact.optimal_value(mdp) == pytest.approx(means.max(1).mean())
    assert exact.value(mdp, uniform(mdp)) == pytest.approx(means.mean())


def test_the_smallest_limit_in_the_stack_counts():
    env = gym.wrappers.TimeLimit(gym.wrappers.TimeLimit(gym.make("ShortCorridor-v0"), 5), 50)
    mdp = exact.model(gym.wrappers.RecordEpisodeStatistics(env))
    assert (mdp.limit, exact.value(mdp, [[1, 0]]), mdp.best_value) == (5, -5, None)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: gym.wrappers.ClipReward(gym.make("GridWorld-v0"), 0, 1), "ClipReward"),
        (lambda: gym.wrappers.FlattenObservation(gym.make("FrozenLake-v1")), "FlattenObservation"),
        (lambda: gym.make("Taxi-v4", fickle_passenger=True), "fickle"),
        (lambda: type("Sub", (type(gym.make("FrozenLake-v1").unwrapped),), {})(), "no table"),
        (lambda: "CartPole-v1", "no table"),
    ],
)
def test_no_model_where_the_table_may_not_describe_the_env(make, cause):
    with pytest.raises(ValueError, match=cause):
        exact.model(make())


def loop_or_leave(loop_pays, leaving_pays):
    return FiniteMDP.from_table([[[(1, 0, loop_pays, False)], [(1, 0, leaving_pays, True)]]])


def test_a_policy_that_never_ends():
    assert exact.value(loop_or_leave(0, -1), [[1, 0]]) == 0 == exact.optimal_value(loop_or_leave(0, -1))
    assert exact.optimal_value(loop_or_leave(0, 2)) == 2
    assert exact.value(loop_or_leave(-1, 0), [[[1, 0]], [[0.5, 0.5]]]).tolist() == [-np.inf, -1]
    assert exact.value(loop_or_leave(1, 0), [[1, 0]], 0.5) == 2
    assert exact.optimal_value(FiniteMDP.from_map("S#G")) == -np.inf
    for ask in (
        lambda: exact.value(loop_or_leave(1, 0), [[1, 0]]),
        lambda: exact.optimal_value(loop_or_leave(1, 0)),
        lambda: exact.gradient(FiniteMDP.from_map("S#G"), np.zeros((3, 4))),
        lambda: exact.estimator_moments(FiniteMDP.from_map("S#G"), np.zeros((3, 4)), gamma=0.9),
    ):
        with pytest.raises(ValueError, match="time limit"):
            ask()


def test_a_policy_that_hardly_ever_ends_is_still_exact():
    p = 1e-30
    assert exact.value(model("ShortCorridor-v0", max_episode_steps=-1), [[1, p]]) == pytest.approx(-4 / p, rel=1e-12)


def test_moments_stay_exact_for_long_episodes():
    mdp = model("CliffWalking-v1")
    for returns in ("total", "to_go"):
        moments = exact.estimator_moments(mdp, np.zeros((48, 4)), returns)
        assert np.abs(moments.bias).max() < 1e-8 * np.abs(moments.mean).max()


@given(st.integers(0, 10**6))
def test_the_unlimited_optimum_is_the_best_deterministic_policy(seed):
    """With free loops, costly loops and dead ends, which is where policy iteration goes wrong."""
    rng = np.random.default_rng(seed)

    def outcome():
        ends = rng.random() < 0.2
        return 0.5, rng.integers(4), rng.choice([-3, 2] if ends else [0, 0, -1]), ends

    mdp = FiniteMDP.from_table(
        [[[outcome()] * 2 if rng.random() < 0.6 else [outcome(), outcome()] for _ in "ab"] for _ in range(4)]
    )
    values = exact.value(mdp, np.eye(2)[list(itertools.product(range(2), repeat=4))])
    assert exact.optimal_value(mdp) == pytest.approx(values.max(), abs=1e-9)


@given(st.integers(0, 10**6), st.sampled_from([1.0, 0.7]))
def test_sweeps_and_both_solvers_agree(seed, gamma):
    endless = random_mdp(seed, limit=None)
    preferences = random_preferences(endless, seed)

    def answers(mdp):
        moments = exact.estimator_moments(mdp, preferences, "total", 1.5, gamma)
        return np.r_[
            exact.optimal_value(mdp, gamma), exact.gradient(mdp, preferences, gamma).ravel(), moments.variance.ravel()
        ]

    expected = answers(endless.replace(limit=3000))
    with pytest.MonkeyPatch.context() as patch:
        for most_dense in (1000, 0):
            patch.setattr(chains, "_MOST_DENSE", most_dense)
            assert answers(endless) == pytest.approx(expected, rel=1e-6, abs=1e-9)


def test_checkpoints_and_batches_change_nothing(monkeypatch):
    mdp = random_mdp(1, limit=23)
    preferences = np.random.default_rng(0).normal(size=(2, 5, 3, 3))
    together = exact.gradient(mdp, preferences, 0.9)
    monkeypatch.setattr(limited, "_CELLS", 1)
    np.testing.assert_allclose(exact.gradient(mdp, preferences, 0.9), together, rtol=1e-12)
    np.testing.assert_allclose(exact.gradient(mdp, preferences[1, 3], 0.9), together[1, 3], rtol=1e-12)


def test_entropy_leaves_out_states_that_are_never_met():
    policy = np.array([[0.25] * 4, [1, 0, 0, 0], [0.25] * 4])
    assert exact.entropy(FiniteMDP.from_map("S.G"), policy) == pytest.approx(np.log(4) / 2)


def test_sizes_that_cannot_fit_are_refused():
    with pytest.raises(ValueError, match="outcomes × time limit"):
        exact.optimal_value(model("FrozenLake-v1", max_episode_steps=10**11))
    with pytest.raises(ValueError, match="work of exact moments"):
        exact.estimator_moments(model("RandomMDP-v0", states=5000), np.zeros((5000, 4)))


def test_a_hundred_thousand_states_fit_in_a_gigabyte():
    """The arrays must leave 300 MB for the interpreter and its libraries."""
    tracemalloc.start()
    mdp = model("RandomMDP-v0", states=100_000)
    value, gradient = exact.value(mdp, uniform(mdp)), exact.gradient(mdp, np.zeros((100_000, 4)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 7e8
    endless = mdp.replace(limit=None)  # Another method, and all but 0.9²⁰⁰ of episodes end within the limit.
    assert value == pytest.approx(exact.value(endless, uniform(mdp)), abs=1e-7)
    np.testing.assert_allclose(gradient, exact.gradient(endless, np.zeros((100_000, 4))), atol=1e-8)


def test_a_policys_answers_are_the_same_in_any_batch_and_where_only_one_policy_fits(monkeypatch):
    mdp = random_mdp(0, limit=400)
    preferences = np.random.default_rng(0).normal(size=(37, mdp.observation_count, mdp.action_count))
    together = exact.gradient(mdp, preferences)
    assert exact.state_values(mdp, preferences[:0]).shape == (0, mdp.state_count)
    monkeypatch.setattr(limited, "_CELLS", 200)
    monkeypatch.setattr(limited, "_MOST_LAYER_CELLS", 200)
    np.testing.assert_array_equal(exact.gradient(mdp, preferences), together)
