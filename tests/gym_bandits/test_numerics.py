"""The hand-made exp and generator, against NumPy and scipy."""

import numpy as np
from scipy import stats

from gym_bandits import streams
from gym_bandits.compiled import entry
from gym_bandits.compiled.arithmetic import exp, exp_four
from gym_bandits.compiled.lanes import LANES, read, write
from gym_bandits.reductions import across
from gym_bandits.streams import Role, Streams, draw, run_seeds
from tests.helpers import SIGMAS, assert_mean_is


@entry
def fill_exps(x, together, alone):
    for first in range(0, len(x), LANES):
        start = min(first, len(x) - LANES)
        write(together, slice(start, start + LANES), exp(read(x, slice(start, start + LANES))))
    for index in range(len(x)):
        alone[index] = exp(x[index]) if index % 2 else exp_four((-1.0, x[index], -2.0, -3.0))[1]


def both_exps(x):
    together, alone = x.copy(), x.copy()
    fill_exps(x, together, alone)
    return together, alone


@entry
def fill_gammas(random, shapes, draws):
    random.gammas(0, shapes, draws)


@entry
def fill_gammas_by_rejection(random, shapes, draws):
    for run in range(len(draws)):
        draws[run] = random.gamma(run, shapes[run])


def gammas(random, shape):
    fill_gammas(random, np.full(50_000, shape), draws := np.empty(50_000))
    return draws


def test_exp_agrees_with_numpy_and_with_itself_to_the_bit():
    x = -np.r_[0, np.geomspace(1e-18, 708, 100_000), np.random.default_rng(0).uniform(0, 40, 100_006)]
    together, alone = both_exps(x)
    np.testing.assert_array_equal(together, alone)
    np.testing.assert_array_less(np.abs(together / np.exp(x) - 1), (4 - x) * 2.0**-52)
    assert together[0] == 1


def test_exp_underflows_to_zero_and_keeps_nan():
    for result in both_exps(np.tile([-709, -1e6, -1e300, -np.inf, np.nan], 4)):
        np.testing.assert_array_equal(result, np.tile([0, 0, 0, 0, np.nan], 4))


def test_draws_have_their_distributions():
    random = Streams.seeded(0, Role.ENV)
    assert stats.kstest(draw(random, 10**6, normal=False)[0], "uniform").pvalue > 1e-4
    assert stats.kstest(draw(random, 10**6, normal=True)[0], "norm").pvalue > 1e-4
    for shape in (1.0, 2.5, 400.0):
        assert stats.kstest(gammas(random, shape), stats.gamma(shape).cdf).pvalue > 1e-4


def test_the_quick_test_of_a_gamma_draw_accepts_only_what_the_exact_one_does():
    shapes = 1 + np.random.default_rng(0).exponential(1, 200_000) ** 3
    together, alone, random = np.empty(len(shapes)), np.empty(len(shapes)), Streams.seeded(0, Role.AGENT)
    each = Streams(random.counters + np.arange(len(shapes), dtype=np.uint64) * streams._GAMMA_STRETCH)
    fill_gammas(random, shapes, together)
    fill_gammas_by_rejection(each, shapes, alone)
    np.testing.assert_array_equal(together, alone)


def test_the_normals_tails_and_moments_are_right():
    """These reach the ziggurat's rare branches, which a test of the whole distribution hardly sees."""
    normals = draw(Streams.seeded(1, Role.ENV), 2 * 10**7, normal=True)[0]
    edges = np.array([-np.inf, -4.4, -4.04, -3.5, -3, -0.05, 0.05, 3, 3.5, 4.04, 4.4, np.inf])
    assert stats.chisquare(np.histogram(normals, edges)[0], len(normals) * np.diff(stats.norm.cdf(edges))).pvalue > 1e-4
    assert_mean_is(normals**2, 1)


def test_streams_are_independent_across_roles_seeds_and_time():
    seeds = np.arange(100_000)
    env, agent = (draw(Streams.seeded(seeds, role), 2, normal=True) for role in (Role.ENV, Role.AGENT))
    correlations = np.corrcoef([*env.T, *agent.T, np.roll(env[:, 0], 1), np.roll(agent[:, 0], 1)]) - np.eye(6)
    assert np.abs(correlations).max() < SIGMAS / np.sqrt(len(seeds))


def test_a_runs_seed_depends_only_on_the_seed_and_its_number():
    assert run_seeds(5, range(100))[40] == run_seeds(5, range(40, 41))[0]
    assert len({*run_seeds(5, range(1000)), *run_seeds(6, range(1000))}) == 2000


def test_short_rows_add_up_to_the_bit_as_numpy_adds_them():
    for width in range(1, 10):
        rows = np.random.default_rng(width).normal(size=(3, 400, width))
        np.testing.assert_array_equal(across(np.add, rows), rows.sum(-1))
        np.testing.assert_array_equal(across(np.maximum, rows), rows.max(-1))
