"""What the lessons claim, with its controls. Where an experiment is the claim, the lesson's own code runs it."""

import math
from dataclasses import replace
from functools import cache, partial
from types import SimpleNamespace
from unittest import mock

import gymnasium as gym
import numpy as np
import pytest
from matplotlib import pyplot
from scipy import optimize, special, stats

import agents
from agents import GRPO, ActorCritic, Entrant, ExactGradient, GradientBandit, GroupWeights, Reinforce, check_bias
from agents.analysis.groups import choice_weights
from agents.analysis.updates import sample_updates
from agents.estimators.groups import ADVANTAGES
from agents.estimators.objectives import Clipped
from agents.experiments.plan import experiment_file
from gym_bandits import exact
from tests.helpers import SIGMAS, assert_mean_is, random_mdp, random_preferences
from tests.test_docs import ROOT, blocks

SEED = 0
compare, run = partial(agents.compare, workers=1, seed=SEED), partial(agents.run, workers=1)
sweep, train = partial(agents.sweep, workers=1, seed=SEED), partial(agents.train, workers=1, seed=SEED)


@cache
def lesson(number):
    """The names that a lesson's code leaves behind. It runs on one core, and without its film."""
    [page] = (ROOT / "docs" / "course").glob(f"{number}-*.md")
    names = {}
    with mock.patch.multiple(agents, compare=compare, sweep=sweep, train=train, animate_policy=mock.Mock()):
        for block in blocks(page, "python"):
            exec(block, names)
    pyplot.close("all")
    return SimpleNamespace(**names)


def figure(name, **changes):
    return experiment_file.read(experiment_file.figures()[name], seed=SEED, **changes)


def changed(entrant, **arguments):
    return Entrant(entrant.agent, entrant.kwargs | arguments, entrant.label, grid=entrant.grid)


def scores(results, name="final_value"):
    assert not results.failures
    return [result.per_run[name] for result in results.values()]


def again(result, runs, **arguments):
    """The final values of more runs of a result's agent, with some arguments changed."""
    entrant = replace(changed(result.entrant, **arguments), runs=runs)
    return scores(run(replace(result.experiment, agents=[entrant], runs=runs, points=1, exact_points=1)))[0]


def assert_above(higher, lower):
    """By more than sampling error. Agents meet the same problems, so their runs pair up."""
    gaps = 1.0 * higher - lower
    assert gaps.mean() > SIGMAS * stats.sem(gaps)


def assert_within(one, other, distance):
    """The means are closer than this, even with sampling error counted against them."""
    gaps = one - other
    assert abs(gaps.mean()) + SIGMAS * stats.sem(gaps) < distance


def assert_about(samples, quoted, rounding=0.005):
    assert np.mean(samples) == pytest.approx(quoted, abs=rounding + SIGMAS * stats.sem(1.0 * samples))


def tuned(results):
    """The winners' scores, from grids that hold each one's best setting."""
    assert not any(results.edges.values())
    return scores(results, results.score)


# Lesson 1


def test_without_a_baseline_runs_are_thrown_into_wrong_corners_and_linger():
    means = lesson(1).env.unwrapped.means.ravel().tolist()
    entrants = [("gradient-bandit", agent.hyperparameters) for agent in lesson(1).agents.values()]
    for steps in (200, 2000):
        without, with_it = scores(compare(entrants, "KArmed-v0", env_kwargs={"means": means}, runs=1000, steps=steps))
        assert_above(without < 4.6, 0.15)  # The best arm then has a chance of under 0.6.
        assert_above(0.02, with_it < 4.6)


def test_without_a_baseline_the_first_arm_gains_and_yet_the_rule_is_unbiased():
    agent = GradientBandit(lesson(1).env, baseline="none")
    agent.update(0, 2, 4.0, 0, True, False)
    assert agent.preferences.argmax() == 2  # The worst arm.
    assert all(check_bias(one).unbiased for one in lesson(1).agents.values())


def test_the_baseline_wins_at_equal_and_at_tuned_steps():
    assert_above(*scores(lesson(1).results, "optimal_action"))
    grid = {"step_size": [0.0125, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]}
    entrants = [Entrant(name, arguments, grid=grid) for name, arguments in lesson(1).entrants]
    assert_above(*tuned(sweep(entrants, "KArmed-v0", env_kwargs={"mean": 4}, runs=2000, steps=1000)))


def test_the_baseline_hardly_matters_where_rewards_are_centred():
    with_it, without = scores(lesson(1).results, "optimal_action")
    centred = run(replace(lesson(1).results.experiment, env_kwargs={"mean": 0}))
    assert_within(*scores(centred, "optimal_action"), (with_it - without).mean() / 4)


# Lesson 2


def test_reward_to_go_keeps_runs_on_the_hill_and_a_baseline_nearer_its_top():
    total, to_go, with_baseline = (again(result, 4000) for result in lesson(2).results.values())
    assert_about(total < -50, 1 / 25)
    assert_above(0.005, to_go < -50)
    assert_above(0.005, with_baseline < -50)
    assert_above(with_baseline > -12, to_go > -12)  # The top is at −11.66.


def test_at_a_short_step_the_three_estimates_learn_alike():
    total, *others = (again(result, 1000, step_size=2**-13) for result in lesson(2).results.values())
    for other in others:
        assert_within(total, other, 2)  # They have climbed by some 60.


def test_the_best_constant_baseline_is_not_quite_the_mean_return():
    mdp = lesson(2).mdp
    best = optimize.minimize_scalar(lambda b: exact.estimator_moments(mdp, [[0, 0]], "to_go", b).variance[0, 1]).x
    assert exact.value(mdp, [[0.5, 0.5]]) == pytest.approx(-12)
    assert 0.1 < abs(best + 12) < 0.5


def corridor_by_hand(rng, moves_after_each_term):
    """The chance of going right after 20 episodes of REINFORCE, of at most 1,000 steps each."""
    odds = math.log(0.05 / 0.95)  # H(right) − H(left), which moves twice as far as either preference.
    for _ in range(20):
        chance, cell, actions = special.expit(odds), 0, []
        for goes_right in (rng.random(1000) < chance).tolist():
            actions.append(goes_right)
            cell = max(0, cell + (1 if goes_right != (cell == 1) else -1))
            if cell == 3:
                break
        for t, goes_right in enumerate(actions):
            if moves_after_each_term:
                chance = 1 / (1 + math.exp(-odds))
            odds += 2 * 2**-11 * (t - len(actions)) * (goes_right - chance)
    return special.expit(odds)


def test_a_step_after_each_term_collapses_where_a_step_after_each_episode_does_not():
    rng = np.random.default_rng(SEED)
    books, ours = (np.array([corridor_by_hand(rng, each) for _ in range(600)]) for each in (True, False))
    assert_above(abs(books - 0.5) > 0.49, abs(ours - 0.5) > 0.49)
    _, to_go, _ = lesson(2).results.values()
    assert_above(0.005, again(to_go, 2000, step_size=2**-11) < -50)


# Lesson 3


@pytest.mark.parametrize("aliased", [False, True])
def test_with_a_row_for_each_state_dropping_the_discount_only_rescales_the_rows(aliased):
    mdp = random_mdp(0, limit=None, aliased=aliased)
    preferences = random_preferences(mdp, 0)
    dropped = exact.estimator_moments(mdp, preferences, gamma=0.5, discount_steps=False).mean
    scales = dropped / exact.gradient(mdp, preferences, 0.5)
    assert (np.allclose(scales, scales[:, :1]) and scales.min() > 1) != aliased


def test_the_shortcut_turns_round_at_a_discount_of_two_thirds():
    mdp = exact.model("DiscountTrap-v0")
    for gamma in (0.1, 0.5, 0.65, 0.68, 1):
        dropped = exact.estimator_moments(mdp, [[0, 0]], gamma=gamma, discount_steps=False).mean
        assert np.sign(dropped[0, 1]) == np.sign(gamma - 2 / 3)
        assert exact.gradient(mdp, [[0, 0]], gamma)[0, 1] > 0


def test_adam_a2c_and_ppo_fall_into_the_trap_too():
    for result in lesson(3).results.values():
        chances = again(result, 100, optimizer="adam", step_size=0.01) - 3
        assert_within(chances, result.entrant.kwargs["discount_steps"], 0.2)
    twin = {"gamma": 0.5, "gae_lambda": 1, "policy": "table", "n_steps": 32, "learning_rate": 0.03}
    for values in scores(compare([("fast-a2c", twin), ("fast-ppo", twin)], "DiscountTrap-v0", runs=30, steps=6000)):
        assert_within(values, 3, 0.2)


def test_on_cartpole_dropping_the_discount_learns_more():
    entrants = [("reinforce", {"gamma": 0.95, "discount_steps": keep}) for keep in (False, True)]
    results = compare(entrants, "CartPole-v1", runs=80, steps=20_000, evaluation_episodes=3)
    assert_above(*scores(results, "evaluated_return"))


# Lesson 4

MEANS, UNLUCKY = np.array([1, 0.9, 0.1]), [0.01, 0.05, 0.94]


def path_to_the_best_arm(step_size, natural):
    """The policy after each step from the unlucky start, until the best arm's chance passes 0.9."""
    agent = ExactGradient(gym.make("KArmed-v0", means=MEANS), step_size, natural=natural, initial_policy=UNLUCKY)
    path = [agent.learn(1).policy_table()[0]]
    while path[-1][0] < 0.9 and len(path) < 2000:
        path.append(agent.learn(1).policy_table()[0])
    return np.array(path)


def test_a_bandits_gradient_has_the_factor_and_its_natural_gradient_has_not():
    mdp, advantages = exact.model(gym.make("KArmed-v0", means=MEANS)), MEANS - MEANS @ UNLUCKY
    np.testing.assert_allclose(exact.gradient(mdp, np.log([UNLUCKY]))[0], UNLUCKY * advantages)
    np.testing.assert_allclose(exact.gradient(mdp, np.log([UNLUCKY]), natural=True)[0], advantages)


def test_a_longer_step_shortens_the_detour_and_the_natural_gradient_avoids_it():
    plain, natural = path_to_the_best_arm(4, False), path_to_the_best_arm(0.4, True)
    assert len(plain) == pytest.approx(7689 / 10, rel=0.15)
    assert natural[:, 1].max() < 0.75 < 0.95 < plain[:, 1].max()


def test_the_natural_gradient_closes_the_gap_at_a_steady_rate():
    """The odds of the best arm against the second go from 1/5 to 9, and their logarithm gains α × 0.1 a step."""
    assert len(path_to_the_best_arm(0.4, True)) == math.ceil(math.log(45) / (0.4 * 0.1))


def test_an_entropy_bonus_settles_at_the_softmax_of_the_means():
    arguments, rest = {"step_size": 0.4, "entropy": 0.1, "initial_policy": UNLUCKY}, special.softmax(MEANS / 0.1)
    env = gym.make("KArmed-v0", means=MEANS, noise=0)
    policies = np.array([Reinforce(env, **arguments, seed=seed).learn(2000).policy_table()[0] for seed in range(30)])
    assert_about(policies[:, 0], rest[0])
    assert policies[:, 0].std() < 0.05  # Each run rests there, and not only their mean.
    assert_about(policies @ MEANS, rest @ MEANS)


# Lesson 5


def on_the_lake(entrants, **options):
    return sweep(entrants, "FrozenLake-v1", exact_points=1, **lesson(5).budget | options)


def test_clipping_stops_only_the_push_that_has_gone_far_enough():
    slopes = [[Clipped(0.2, 0.2).slope(sign, ratio) for ratio in (0.7, 1.1, 1.3)] for sign in (1.0, -1.0)]
    np.testing.assert_allclose(slopes, [[0.7, 1.1, 0], [0, -1.1, -1.3]])


def test_on_the_lake_values_spread_from_the_goal_and_moves_point_away_from_holes():
    mdp, holes = exact.model("FrozenLake-v1"), [5, 7, 11, 12]
    np.testing.assert_allclose(mdp.probability[(mdp.state == 9) & (mdp.action == 0)], [1 / 3] * 3)
    assert set(mdp.next_state[mdp.reward != 0]) == {15}
    learners = [ActorCritic("FrozenLake-v1", 1, 0.2, seed=seed).learn(2000) for seed in range(60)]
    beside_goal, halfway, start = np.array([learner.values[[14, 9, 0]] for learner in learners]).T
    assert_above(beside_goal, halfway)
    assert_above(halfway, start)
    policies = np.array([learner.learn(10_000).policy_table() for learner in learners])
    for cell, away in {4: 0, 8: 3, 10: 0, 13: 2}.items():  # Actions go left, down, right and up. Cell 4 is at a wall.
        risky = mdp.action[(mdp.state == cell) & np.isin(mdp.next_state, holes)]
        assert set(range(4)) - set(risky) == {away}
        assert_above(policies[:, cell, away], 0.4)


def test_every_agent_on_the_lake_has_one_discount_and_the_optimiser_of_its_label():
    for results in (lesson(5).critics, lesson(5).changes, lesson(5).epochs):
        for label, result in results.items():
            agent = result.agent(0)
            named = "plain ascent" if "plain" in label else "RMSprop" if "RMSprop" in label else "Adam"
            assert (agent.gamma, agent.policy) == (1, "table") and agent.optimizer_name.startswith(named)


def test_the_critics_guess_helps_with_either_optimiser():
    reinforce, actor_critic, whole_return, one_step = tuned(lesson(5).critics)
    for with_guess, without in ((actor_critic, reinforce), (one_step, whole_return)):
        assert_above(with_guess, without + 0.15)
        assert_about(with_guess, 0.5, rounding=0.05)
        assert_about(without, 0.2, rounding=0.05)


def test_the_true_values_take_out_most_of_the_noise():
    mdp, agent = exact.model("FrozenLake-v1"), ActorCritic("FrozenLake-v1", step_size=1, value_step_size=0)
    agent.values[:] = exact.observation_values(mdp, agent.policy_table())
    reinforce = exact.estimator_moments(mdp, agent.preferences, baseline=agent.values)
    updates = np.concatenate([*sample_updates(agent, 50_000, 0, SEED)])
    assert_mean_is(((updates - reinforce.mean) ** 2).sum((1, 2)), reinforce.variance.sum() / 12)


def test_the_optimiser_and_not_the_epochs_puts_ppo_ahead_of_a2c():
    results = lesson(5).changes
    _, adam, one_epoch, unclipped, ppo = found = tuned(results)
    for values, quoted in zip(found, (0.48, 0.58, 0.58, 0.57, 0.56), strict=True):
        assert_about(values, quoted)
    by_rmsprop, by_adam = again(results["A2C, RMSprop"], 1500), again(results["A2C, Adam"], 1500)
    assert_above(by_adam, by_rmsprop)
    assert_mean_is(one_epoch - adam, 0)
    for values in (unclipped, ppo):
        assert_about(values, by_adam.mean())
        assert values.mean() - by_adam.mean() < by_adam.mean() - by_rmsprop.mean()


def test_ppo_with_one_epoch_makes_the_update_of_a2c():
    arguments = lesson(5).gae | {"learning_rate": 0.06, "seed": SEED}
    a2c = agents.FastA2C("DiscountTrap-v0", **arguments | lesson(5).adam).learn(32)
    ppo = agents.FastPPO("DiscountTrap-v0", **arguments, n_epochs=1).learn(32)
    assert abs(a2c.policy_table()[0, 0] - 0.5) > 0.01
    np.testing.assert_allclose(ppo.policy_table(), a2c.policy_table(), atol=1e-6)


def test_epochs_help_when_batches_are_few():
    one, ten = tuned(lesson(5).epochs)
    assert_above(ten, one)
    assert_about(one, 0.23)
    assert_about(ten, 0.37)


def test_clipping_helps_when_the_rate_is_too_high():
    result = lesson(5).epochs["n_epochs=10"]
    assert_above(again(result, 150, learning_rate=0.24), again(result, 150, learning_rate=0.24, clip_range=1e6))


def test_the_score_falls_over_the_upper_part_of_the_dial():
    *_, at_1, at_0 = scores(lesson(5).critics)
    at_04 = lesson(5).changes["A2C, Adam"].per_run["final_value"]
    [at_08] = tuned(on_the_lake([changed(lesson(5).critics.plan.agents[-1], gae_lambda=0.8)]))
    assert_within(at_0, at_04, 0.15)
    assert_above(at_04, at_08)
    assert_above(at_08, at_1)


def test_a_slow_critic_costs_actor_critic_most_of_its_lead():
    reinforce, actor_critic, *_ = scores(lesson(5).critics)
    slow = scores(on_the_lake([changed(one, value_step_size=0.02) for one in lesson(5).critics.plan.agents[:2]]))
    assert_above((actor_critic - reinforce) / 2, slow[1] - slow[0])


def test_a_critic_that_cannot_see_the_state_drives_the_policy_off_the_hill():
    result = train("actor-critic", "ShortCorridor-v0", agent_kwargs={"allow_aliasing": True}, runs=100, steps=2000)
    assert_above(result.per_run["final_value"] < -50, 0.8)  # It starts at −12.
    assert result.agent(0).policy_table()[0, 1] > 0.9


# Lesson 6


def test_the_prompts_run_from_41_in_100_to_1_in_256():
    chances = agents.compare_groups("TokenTree-v0", estimators={"rloo": GroupWeights("rloo")}).values
    assert (len(chances), round(chances.max(), 2), chances.min()) == (8, 0.41, pytest.approx(1 / 256))
    assert (1 - (1 - chances) ** 64).mean() == pytest.approx(0.735, abs=5e-4)


def test_each_advantage_takes_its_own_aggregate():
    for advantage in (*ADVANTAGES, lesson(6).above_median):
        expected = "token" if advantage == "grpo" or callable(advantage) else "sum"
        assert GRPO("TokenTree-v0", advantage=advantage).aggregate == expected
    agent = GRPO("TokenTree-v0")
    assert (agent.advantage, agent.group_size, agent.optimizer, agent.kl_in) == ("grpo", 8, "adam", "reward")


def test_grpo_favours_both_ends_and_the_aggregates_shrink_long_responses():
    hard, middling, easy = choice_weights(GroupWeights("grpo", "sum"), 8, [0.01, 0.5, 0.99])
    assert middling < hard == pytest.approx(easy)
    sequence, token = GroupWeights("dr_grpo", "sequence"), GroupWeights("dr_grpo", "token")
    np.testing.assert_allclose(sequence([1, 0], [1, 4]) / sequence([1, 0], [1, 1]), [1, 1 / 4])
    for lengths in ([1, 4], [4, 1]):
        np.testing.assert_allclose(token([1, 0], lengths) / token([1, 0], [1, 1]), 2 / 5)


@cache
def by_plain_ascent():
    return run(figure("grpo", runs=700, exact_points=1))


def assert_no_better_step(result):
    """At half and at twice its step size. A step that is off by such a factor costs 0.02 to 0.08."""
    step_size, values = result.entrant.kwargs["step_size"], result.per_run["final_value"]
    for other in (again(result, 100, step_size=factor * step_size) for factor in (0.5, 2)):
        assert other.mean() < values.mean() + 3 * stats.sem(other)


def test_with_plain_ascent_max_rl_leads_and_a_length_bias_costs_little():
    results = by_plain_ascent()
    for result in results.values():
        assert result.agent(0).optimizer == "sgd"
        assert_no_better_step(result)
    values = dict(zip(results, scores(results), strict=True))
    max_rl = values.pop("max_rl, sum")
    assert_about(max_rl, 0.75)
    for other in values.values():
        assert_above(max_rl, other)
        assert_about(other, 0.685, rounding=0.025)
    for biased, plain in (("dr_grpo, sequence", "rloo"), ("dr_grpo, token", "rloo"), ("grpo, token", "grpo")):
        assert_about(values[f"{plain}, sum"] - values[biased], 0.01, rounding=0.01)


def test_with_adam_the_six_end_alike_and_above_plain_ascent():
    results, plain = lesson(6).with_adam, figure("grpo")
    assert [one.kwargs for one in lesson(6).entrants] == [one.kwargs | lesson(6).adam for one in plain.agents]
    assert results.experiment.episodes == plain.episodes
    best_plain = by_plain_ascent()["max_rl, sum"].per_run["final_value"]
    for result, values in zip(results.values(), scores(results), strict=True):
        assert_about(values, 0.80)
        assert_within(values, results["max_rl, sum"].per_run["final_value"], 0.06)  # Plain ascent spreads over 0.08.
        assert_above(values, best_plain[: len(values)])
        assert_no_better_step(result)


@pytest.mark.parametrize(
    ("change", "sinks"),
    [
        ({}, True),
        ({"policy": "table"}, False),
        ({"policy": "table", "step_size": 32}, False),  # So it is not that a table learns too slowly to sink.
        ({"step_size": 1}, False),
        ({"optimizer": "adam", "step_size": 0.07}, False),
        ({"advantage": "max_rl", "step_size": 1}, False),
    ],
)
def test_pass_at_64_sinks_only_with_shared_features_and_long_plain_steps(change, sinks):
    arguments, runs = figure("grpo").agents[0].kwargs | change, 1000
    result = train("grpo", "TokenTree-v0", agent_kwargs=arguments, runs=runs, episodes=500, exact_points=1)
    assert_above(result.per_run["final_value"], 0.11)  # Where pass@1 starts.
    _, mean, low, _ = (part[-1] for part in result.curve("exact/pass@64"))
    margin = SIGMAS * (mean - low) / stats.t.ppf(0.975, runs - 1)
    if sinks:
        assert mean + margin < 0.735 and mean == pytest.approx(0.69, abs=0.005 + margin)
    else:
        assert mean - margin > 0.735


@pytest.mark.parametrize(("advantage", "chances"), [("rloo", [0.451, 0.585, 0.451]), ("grpo", [0.451, 0.77, 0.89])])
def test_where_each_kl_settles_with_each_advantage(advantage, chances):
    plan = figure("kl", runs=200, exact_points=1)
    assert [one.kwargs["kl_in"] for one in plan.agents] == ["reward", "loss", "corrected_loss"]
    results = run(replace(plan, agents=[changed(one, advantage=advantage) for one in plan.agents]))
    for values, chance in zip(scores(results), chances, strict=True):
        assert_about(values, chance)


def test_where_rewards_tie_grpo_scales_a_tiny_kl_up():
    def pull(advantage, kl):
        agent = GRPO(gym.make("KArmed-v0", means=[1, 1], noise=0), 1.0, advantage=advantage, kl=kl)
        agent.preferences[:] = [1, 0]
        return np.concatenate([*sample_updates(agent, 2000, 0, SEED)])[:, 0, 1]

    assert_above(pull("grpo", 0.001), 0.7 * pull("grpo", 1))
    assert_mean_is(pull("rloo", 0.001) - 0.001 * pull("rloo", 1), 0)


@pytest.mark.parametrize("epochs", [1, 4])
def test_the_clip_acts_only_after_the_first_epoch(epochs):
    even, higher = (GRPO("TokenTree-v0", 2.0, epochs=epochs, clip=clip, seed=SEED) for clip in (0.2, (0.2, 0.28)))
    assert np.array_equal(even.learn(2000).preferences, higher.learn(2000).preferences) == (epochs == 1)


def test_a_users_advantage_sees_each_group_once_as_it_was_played():
    def recorded(rewards, lengths):
        seen.append(rewards.tolist())
        return lesson(6).above_median(rewards, lengths)

    seen, played = [], []
    agent = GRPO("KArmedBernoulli-v0", advantage=recorded, group_size=4, seed=SEED)
    seen.clear()  # Of the invented groups on which a new agent checks the function.
    agent.learn(400, on_step=lambda reward, *_: played.append(reward))
    assert seen == np.reshape(played, (100, 4)).tolist()
