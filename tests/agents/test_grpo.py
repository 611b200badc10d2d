"""GRPO and its kin: right values computed apart from this library, and the real agent against the exact answers."""

import copy
import pickle
import random
import sys
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from agents import GRPO, GroupWeights, cli, compare_groups, load, load_result, resume, train
from agents.analysis.groups import choice_weights, one_choice
from agents.analysis.updates import sample_updates
from agents.estimators.groups import ADVANTAGES, AGGREGATES
from gym_bandits import exact
from gym_bandits.exact.answers import softmax
from tests.helpers import SIGMAS, Spaces, assert_mean_is, noiseless_mdp, random_preferences

CHANCES = np.array([0.01, 0.1, 0.5])


def ranked(rewards, lengths):
    """numba could compile neither of these calls."""
    return (stats.rankdata(rewards) - (len(rewards) + 1) / 2) / (1 + lengths.std(ddof=1))


@pytest.mark.parametrize(
    ("advantage", "weights", "variances"),
    [
        ("none", 1, [0.00121, 0.00911, 0.00781]),
        ("rloo", 1, [0.00119, 0.00749, 0.00223]),
        ("dr_grpo", 0.875, [0.00091, 0.00573, 0.00171]),
        ("grpo", [2.43968, 2.17680, 1.73546], [0.00699, 0.03049, 0.00309]),
        ("max_rl", [6.79341, 5.21700, 1.98437], [0.05407, 0.17032, 0.03123]),
    ],
)
def test_the_weight_and_variance_of_one_choice(advantage, weights, variances):
    weigh = GroupWeights(advantage, "sum")
    np.testing.assert_allclose(choice_weights(weigh, 8, CHANCES), weights, atol=5.1e-6)
    moments = exact.group_moments(one_choice(), np.log(np.c_[CHANCES, 1 - CHANCES])[:, None], weigh, 8)
    np.testing.assert_allclose(moments.variance[:, 0, 0], variances, atol=5.1e-6)


@pytest.mark.parametrize("k", [1, 2, 4, 7, 8])
def test_pass_at_k_follows_its_gradient(k):
    weights = choice_weights(GroupWeights("pass_at_k", "sum", k), 8, CHANCES)
    np.testing.assert_allclose(weights, k * (1 - CHANCES) ** (k - 1))


def test_for_other_rewards_pass_at_k_follows_the_best_of_k():
    mdp = exact.model(gym.make("KArmed-v0", means=[-1, 0.5, 2], noise=0))
    preferences = torch.tensor([0.3, -0.2, -1.0], dtype=torch.float64, requires_grad=True)
    at_most = torch.cat([torch.zeros(1), preferences.softmax(0).cumsum(0)]) ** 3
    (at_most.diff() @ torch.tensor([-1, 0.5, 2], dtype=torch.float64)).backward()
    mean = exact.group_moments(mdp, [preferences.tolist()], GroupWeights("pass_at_k", "sum", 3), 5).mean
    np.testing.assert_allclose(mean[0], preferences.grad)


def test_the_deviation_is_harmless_in_a_pair_and_tends_to_that_of_the_reward():
    weigh = GroupWeights("grpo", "sum")
    np.testing.assert_allclose(choice_weights(weigh, 2, CHANCES), 0.70701, atol=5.1e-6)
    gaps = [1 - 0.3 * choice_weights(weigh, size, [0.1])[0] for size in (8, 64, 1024)]  # √(p (1 − p)) is 0.3.
    assert gaps[0] > gaps[1] > gaps[2] > 0 and gaps[2] < 0.003


@pytest.mark.parametrize(
    ("aggregate", "weights"),
    [("sum", 0.75), ("sequence", [0.69375, 0.46875, 0.24375]), ("token", [0.24521, 0.31484, 0.40345])],
)
def test_length_bias(aggregate, weights):
    found = choice_weights(GroupWeights("dr_grpo", aggregate), 4, [0.1, 0.5, 0.9], wrong_length=4)
    np.testing.assert_allclose(found, weights, atol=5.1e-6)


def test_a_negative_mean_does_not_reverse_max_rl():
    assert GroupWeights("max_rl", "sum")([-1, -3], [1, 1]) == pytest.approx([0.25, -0.25])


@pytest.mark.parametrize(("kl_in", "chance"), [("reward", 0.45085), ("loss", 0.58541), ("corrected_loss", 0.45085)])
def test_each_form_of_the_kl_settles_at_its_own_policy(kl_in, chance):
    arguments = {"step_size": 0.02, "advantage": "rloo", "aggregate": "sum", "kl": 0.5, "kl_in": kl_in}
    options = {"runs": 200, "episodes": 48_000, "env_kwargs": {"means": [1, 0], "noise": 0}, "exact_points": 1}
    result = train("grpo", "KArmed-v0", agent_kwargs=arguments | {"initial_policy": [0.1, 0.9]}, **options)
    chances = result.per_run["final_value"]
    assert chances.mean() == pytest.approx(chance, abs=5.1e-6 + SIGMAS * stats.sem(chances))
    divergences = stats.entropy([chances, 1 - chances], [[0.1], [0.9]])
    assert result.curve("exact/kl").mean[-1] == pytest.approx(divergences.mean())


@settings(max_examples=4)
@pytest.mark.parametrize("advantage", [*ADVANTAGES, ranked])
@given(seed=st.integers(0, 10**6), aggregate=st.sampled_from(AGGREGATES), size=st.integers(2, 4))
def test_sampled_updates_have_the_exact_moments(advantage, seed, aggregate, size):
    mdp = noiseless_mdp(seed, limit=3)
    agent = GRPO(gym.make("Tabular-v0", mdp=mdp), 0.5, size, advantage, aggregate, k=2)
    agent.preferences[:] = random_preferences(mdp, seed) / 2
    updates = np.concatenate([*sample_updates(agent, 20_000, 0, seed)])
    moments = exact.group_moments(mdp, agent.preferences, agent.weigh, size)
    assert_mean_is(updates, moments.mean)
    assert_mean_is((updates - moments.mean) ** 2, moments.variance)


@pytest.mark.parametrize("kl_in", ["reward", "loss", "corrected_loss"])
@pytest.mark.parametrize("aggregate", AGGREGATES)
def test_several_epochs_follow_the_clipped_loss_as_torch_differentiates_it(kl_in, aggregate):
    rng, low, high, beta = np.random.default_rng(0), 0.1, 0.3, 0.2
    agent = GRPO(
        "Chain-v0", 2.0, 4, "grpo", aggregate, beta, kl_in, 5, (low, high), initial_policy=[0.1, 0.2, 0.3, 0.4]
    )
    reference = torch.tensor(agent.preferences).log_softmax(1)
    agent.preferences[:] += rng.normal(size=(6, 4))
    theta, lengths = torch.tensor(agent.preferences, requires_grad=True), np.array([1, 4, 2, 5])
    owner = np.repeat(range(4), lengths)
    states, actions, rewards = rng.integers(6, size=12), rng.integers(4, size=12), rng.normal(size=12)
    states[lengths.cumsum() - lengths] = 0
    for t in range(12):
        agent.update(states[t], actions[t], rewards[t], 0, t + 1 in lengths.cumsum(), False)

    old, first = theta.detach().log_softmax(1)[states, actions], reference[states, actions]
    returns = np.bincount(owner, rewards - beta * (kl_in == "reward") * (old - first).numpy())
    advantages = torch.tensor((returns - returns.mean()) / (returns.std(ddof=1) + 1e-4))[owner]
    factors = torch.tensor(
        {"sum": 1 / 4, "sequence": 1 / (4 * lengths[owner]), "token": 1 / 12}[aggregate], dtype=float
    )
    for _ in range(5):
        logs = theta.log_softmax(1)[states, actions]
        ratios, d = (logs - old).exp(), logs - first
        objective = torch.minimum(ratios * advantages, ratios.clamp(1 - low, 1 + high) * advantages)
        kl_weights = {"reward": 0, "loss": 1, "corrected_loss": ratios}[kl_in]
        total = (factors * (objective - beta * kl_weights * ((-d).exp() - 1 + d))).sum()
        theta = theta + 2.0 * torch.autograd.grad(total, theta)[0]
    assert ratios.min() < 1 - low and ratios.max() > 1 + high
    np.testing.assert_allclose(agent.preferences, theta.detach(), atol=1e-10)


def test_a_users_function_trains_as_the_built_in_one_does():
    def own(rewards, lengths):
        return (rewards - rewards.mean()) / (rewards.std(ddof=1) + 1e-4)

    options = {"runs": 40, "steps": 3000, "exact_points": 1}
    mine, ours = (train("grpo", "TokenTree-v0", agent_kwargs={"advantage": one}, **options) for one in (own, "grpo"))
    np.testing.assert_allclose(mine.per_run["final_value"], ours.per_run["final_value"], rtol=1e-6)
    np.testing.assert_allclose(mine.agent(0).preferences, ours.agent(0).preferences, atol=1e-6)


class Centred:
    scale = 1.0

    def __call__(self, rewards, lengths):
        return self.scale * (rewards - rewards.mean())


def test_a_copy_calls_its_own_advantage_and_a_change_to_that_is_seen():
    agent = GRPO("TokenTree-v0", 0.5, advantage=Centred(), seed=0).learn(200)
    copies = copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))
    agent.learn(5000)
    agent.advantage.scale = 0.0
    for one in copies:
        np.testing.assert_array_equal(one.learn(5000).preferences, agent.preferences)
    np.testing.assert_array_equal(agent.learn(2000).preferences, copies[0].preferences)


@pytest.mark.parametrize(("advantage", "length"), [("none", 1), ("rloo", 1), ("dr_grpo", 7 / 8)])
def test_a_methods_name_alone_gives_that_method(advantage, length):
    """Each follows the true gradient, which none does once it divides by the lengths."""
    mdp, agent = exact.model("TokenTree-v0"), GRPO("TokenTree-v0", advantage=advantage)
    preferences = random_preferences(mdp, 0)
    mean = exact.group_moments(mdp, preferences, agent.weigh, 8).mean
    np.testing.assert_allclose(mean, length * exact.gradient(mdp, preferences), atol=1e-12)
    assert (agent.hyperparameters["aggregate"], GRPO("TokenTree-v0").aggregate) == ("sum", "token")


def test_an_env_that_seeds_itself_from_entropy_is_named_in_the_error():
    class Unseeded(GlobalStart):
        def reset(self, **options):
            np.random.seed(None)  # noqa: NPY002
            return super().reset(**options)

    with pytest.raises(ValueError, match=r"np\.random\.seed\(None\)"):
        GRPO(Unseeded(Discrete(100), Discrete(2)), seed=0).learn(100)


def test_any_callable_serves_on_the_rewards_that_it_is_meant_for():
    @dataclass
    class LogRatio:
        power: float

        def __call__(self, rewards, lengths):
            return self.power * (np.log(rewards) - np.log(rewards).mean())

    assert GRPO("CartPole-v1", advantage=LogRatio(2), seed=0).learn(1000).has_updated
    with pytest.raises(ValueError, match=r"function of \(rewards, lengths\)"):
        GRPO("TokenTree-v0", advantage=lambda rewards: rewards)


def test_an_error_in_a_users_function_comes_out_as_it_is():
    def fussy(rewards, lengths):
        return rewards * (1 / int(rewards.sum()))

    with pytest.raises(ZeroDivisionError):
        train("grpo", "TokenTree-v0", agent_kwargs={"advantage": fussy}, runs=4, steps=2000)
    with pytest.raises(ValueError, match=r"gave \[nan"):
        GRPO("TokenTree-v0", advantage=lambda rewards, _: rewards / rewards.sum(), seed=0).learn(2000)
    with pytest.raises(ValueError, match="wherever it stands"):
        GRPO("TokenTree-v0", advantage=lambda rewards, _: rewards - np.roll(rewards, 1))


def test_a_users_function_goes_by_name_and_a_saved_file_never_imports_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "200")  # So that no label is folded.
    (tmp_path / "my_advantage.py").write_text("def centred(rewards, lengths):\n    return rewards - rewards.mean()\n")
    assert cli.main(["gradients", "--env", "TokenTree-v0", "--advantage", "my_advantage:centred"]) == 0
    figures = {line.split("|")[0].strip(): line.split("|")[1:] for line in capsys.readouterr().out.splitlines()}
    assert figures["my_advantage:centred, token"] == figures["dr_grpo, token"]
    arguments = {"advantage": "my_advantage:centred"}
    result = train("grpo", "TokenTree-v0", agent_kwargs=arguments, runs=2, steps=200, logdir="runs")
    assert load_result(result.folder)["grpo"].agent(0).advantage is sys.modules["my_advantage"].centred

    del sys.modules["my_advantage"]
    for run in (0, 1):
        with pytest.raises(ValueError, match="import it first"):
            load_result(result.folder)["grpo"].agent(run)
    assert "my_advantage" not in sys.modules
    (tmp_path / "my_advantage.py").write_text("def centred(rewards, lengths):\n    return rewards\n")
    with pytest.raises(ValueError, match="advantage has changed"):
        resume(result.folder)
    del sys.modules["my_advantage"]


class Starts(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.seen, self.rewards = [], []

    def reset(self, **options):
        self.seen.append(repr((result := super().reset(**options))[0]))
        return result

    def step(self, action):
        self.rewards.append((result := super().step(action))[1])
        return result


class GlobalStart(Spaces):
    def reset(self, *, seed=None, options=None):
        gym.Env.reset(self, seed=seed)
        return 10 * random.randrange(10) + np.random.randint(10), {}  # noqa: NPY002


@pytest.mark.parametrize("env", ["KArmedContextual-v0", "Blackjack-v1", "CartPole-v1", "global"])
def test_a_group_shares_its_start_and_nothing_else(env):
    watched = Starts(GlobalStart(Discrete(100), Discrete(2)) if env == "global" else gym.make(env))
    GRPO(watched, group_size=3, seed=0).learn(episodes=60)
    groups = np.reshape(watched.seen[1:61], (20, 3))  # The first reset only seeds the env.
    assert (groups == groups[:, :1]).all() and len(set(groups[:, 0])) > 3
    assert env != "KArmedContextual-v0" or len(set(watched.rewards)) == 60


@pytest.mark.parametrize("env", ["TokenTree-v0", "RandomMDP-v0"])
def test_stepped_from_python_it_learns_the_same(env):
    compiled, stepped = GRPO(env, seed=1).learn(900), GRPO(env, seed=1).learn(400, on_step=lambda *_: None).learn(500)
    np.testing.assert_array_equal(compiled.preferences, stepped.preferences)


def test_no_group_spans_gymnasiums_env_and_its_stand_in():
    agent = GRPO("Taxi-v4", seed=0)
    for on_step in (None, lambda *_: None, None):
        agent.learn(episodes=11, on_step=on_step)
    assert agent.kernel.updates[0] == 3


def test_a_loop_of_ones_own_and_a_start_that_cannot_be_repeated():
    def play(agent, reset):
        for _ in range(64):
            observation = reset()
            agent.update(observation, action := agent.act(observation), agent.env.step(action)[1], 0, True, False)

    agent = GRPO("KArmedContextual-v0", seed=0)
    play(agent, agent.reset_env)
    np.testing.assert_array_equal(agent.preferences, GRPO("KArmedContextual-v0", seed=0).learn(64).preferences)
    with pytest.raises(ValueError, match="reset_env"):
        play(agent, lambda: agent.env.reset()[0])


@pytest.mark.parametrize("actions", [Box(-1, 1, (2,)), MultiDiscrete([3, 2]), MultiBinary(3)], ids=str)
def test_log_probabilities_agree_with_scores_for_every_head(actions):
    """A KL in the reward pulls back to the first policy only if the two agree."""

    class Flat(Spaces):
        def step(self, action):
            return 0, 0.0, True, False, {}

    agent = GRPO(Flat(Discrete(1), actions), 0.2, advantage="rloo", kl=1, policy="linear", epochs=2, seed=0)
    agent.parameters[:] = np.random.default_rng(0).normal(size=agent.parameters.shape) / 2
    function = agent.kernel.policy.function
    function.layers.split(function.parameters)[-1][1][:] = 0

    def distance():
        outputs = function.outputs_for(np.zeros(1, int))[0, 0]
        if isinstance(actions, Box):
            return np.abs(outputs * [0.125, 0.125, 1, 1]).max()
        return max(np.ptp(part) for part in np.split(outputs, agent.kernel.policy.head.starts[1:-1]))

    before = distance()
    agent.learn(4000)
    assert distance() < 0.5 * before


@pytest.mark.parametrize("policy", ["table", "linear", "mlp"])
def test_it_learns_the_tree_with_each_policy_and_goes_on_after_a_reload(policy, tmp_path):
    arguments = {"policy": policy, "epochs": 2, "kl": 0.01}
    result = train("grpo", "TokenTree-v0", agent_kwargs=arguments, runs=8, steps=20_000, exact_points=1)
    assert result.job().is_compiled and result.per_run["final_value"].mean() > 0.5  # From 0.11.
    whole, halved = (GRPO("TokenTree-v0", seed=0, **arguments).learn(steps) for steps in (1006, 503))
    halved.save(tmp_path / "agent.zip")
    np.testing.assert_array_equal(load(tmp_path / "agent.zip", halved.env).learn(503).parameters, whole.parameters)


def test_a_network_learns_cartpole_from_repeated_starts():
    result = train("grpo", "CartPole-v1", runs=4, steps=60_000)
    assert result.job().is_compiled and result.per_run["evaluated_return"].mean() > 300


def test_with_shared_features_learning_one_prompt_moves_the_others():
    for policy, moves in (("table", False), ("linear", True)):
        table = GRPO("TokenTree-v0", 1.0, 256, policy=policy, seed=0).learn(episodes=256).policy_table()
        assert (table.reshape(8, -1) != 0.25).any(1).sum() == (8 if moves else 1)


@pytest.mark.parametrize(
    ("wrapper", "limit"), [(None, {}), (None, {"max_episode_steps": -1}), (gym.wrappers.RecordEpisodeStatistics, {})]
)
def test_the_logged_figures_are_those_of_each_runs_own_tree(wrapper, limit):
    env = (lambda problem: wrapper(gym.make("TokenTree-v0", problem=problem))) if wrapper else "TokenTree-v0"
    result = train("grpo", env, runs=3, steps=1500, workers=1, env_kwargs=limit)
    figures = []
    for run in range(3):
        mdp, policy = exact.model(gym.make("TokenTree-v0", problem=run)), result.agent(run).policy_table()
        success = np.array([exact.value(mdp.replace(start=40 * prompt), policy) for prompt in range(8)])
        length = exact.value(mdp.replace(reward=1.0), policy)
        kl = exact.value(mdp.replace(reward=np.log(4 * policy)[mdp.state, mdp.action]), policy)
        figures.append([success.mean(), success.mean(), 1 - ((1 - success) ** 8).mean(), length, kl])
    logged = [result.curve(f"exact/{name}").mean[-1] for name in ("value", "pass@1", "pass@8", "length", "kl")]
    np.testing.assert_allclose(logged, np.mean(figures, 0))


def test_pass_at_1_rises_while_pass_at_64_falls():
    arguments = {"step_size": 16, "advantage": "dr_grpo", "aggregate": "sequence", "policy": "linear"}
    result = train("grpo", "TokenTree-v0", agent_kwargs=arguments, runs=100, episodes=400, exact_points=50)
    one, many = result.curve("exact/pass@1"), result.curve("exact/pass@64")
    assert one.low[-1] > one.high[0] and many.high[-1] < many.low[0]


def test_the_comparison_of_group_estimators():
    mdp = exact.model("TokenTree-v0")
    preferences = random_preferences(mdp, 0)
    found = compare_groups("TokenTree-v0", softmax(preferences))
    rows = {row.estimator: row for row in found.rows}
    assert rows["rloo, sum"][1:3] == pytest.approx([1, 1]) and rows["dr_grpo, sum"][1:3] == pytest.approx([0.875, 1])
    assert rows["rloo, sum"].noise == pytest.approx(rows["dr_grpo, sum"].noise)
    np.testing.assert_allclose(rows["grpo, sum"].weights, choice_weights(GroupWeights("grpo", "sum"), 8, found.values))
    np.testing.assert_allclose(rows["pass@4, sum"].weights, 4 * (1 - found.values) ** 3)
    assert rows["grpo, token"].variance == pytest.approx(
        exact.group_moments(mdp, preferences, GroupWeights(), 8)[1].sum()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"group_size": 1}, "group_size"),
        ({"advantage": "rlo"}, "nearest is 'rloo'"),
        ({"aggregate": "mean"}, "aggregate"),
        ({"advantage": "pass_at_k", "k": 9}, "at most the group_size"),
        ({"clip": [0.1, 0.2, 0.3]}, "a pair"),
        ({"clip": -0.1}, "clip"),
        ({"kl_in": "both"}, "kl_in"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        GRPO("TokenTree-v0", **arguments)


def test_steps_from_elsewhere_between_two_calls_cannot_overfill_a_group(tmp_path):
    agent = GRPO(gym.make("MountainCar-v0", max_episode_steps=20), group_size=2, seed=0).learn(2)
    for _ in range(10):
        agent.update(np.zeros(2), 0, 0.0, np.zeros(2), False, False)
    for _ in range(40):
        agent.learn(1).save(tmp_path / "agent.zip")
        assert len(load(tmp_path / "agent.zip", agent.env).get_state()["kernel"]["trajectory.time"]) < 40
    assert agent.has_updated
