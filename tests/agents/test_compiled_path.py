"""The compiled loop computes what the Python loop does, and is taken only where that holds."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents import GradientBandit, KernelAgent, Reinforce, train
from agents.core.names import name_of
from agents.gradient_bandit import GradientBanditKernel
from agents.reinforce import ReinforceRule
from gym_bandits import FiniteMDP
from gym_bandits.envs import BanditEnv, KernelEnv
from gym_bandits.streams import Streams


@pytest.mark.parametrize(
    ("agent", "env_id", "budget"),
    [
        ("gradient-bandit", "KArmed-v0", {"steps": 300}),
        ("gradient-bandit", "KArmedContextual-v0", {"episodes": 300}),
        ("epsilon-greedy", "KArmedDrifting-v0", {"steps": 300}),
        ("reinforce", "RandomMDP-v0", {"steps": 1500}),
        ("reinforce", "ShortCorridor-v0", {"episodes": 150}),
        ("actor-critic", "Chain-v0", {"steps": 1500}),
    ],
)
def test_both_loops_give_the_same_runs(agent, env_id, budget):
    def watched(problem=0):
        arguments = {"problem": problem} if env_id in numbered else {}
        return gym.wrappers.RecordEpisodeStatistics(gym.make(env_id, **arguments))

    numbered = ("KArmed-v0", "KArmedContextual-v0")
    options = {"runs": 19, "points": 30, "exact_points": 4, "workers": 1} | budget
    compiled, interpreted = train(agent, env_id, **options), train(agent, watched, **options)
    assert (compiled.job().is_compiled, interpreted.job().is_compiled) == (True, False)
    np.testing.assert_equal(compiled.per_run, interpreted.per_run)
    assert compiled.tags == interpreted.tags
    for tag in compiled.tags:
        np.testing.assert_allclose(compiled.curve(tag), interpreted.curve(tag), rtol=1e-6, atol=1e-6)


def test_a_lone_agent_leaves_the_env_where_it_stopped():
    env = gym.make("CliffWalking-v1", max_episode_steps=10)
    Reinforce(env, initial_policy=[1 - 3e-12, 1e-12, 1e-12, 1e-12], seed=0).learn(12)  # Straight up.
    steps = [env.step(1) for _ in range(8)]
    assert steps[0][0] == 13
    assert [step[3] for step in steps] == [False] * 7 + [True]


def test_a_wrapper_is_never_bypassed():
    def doubled():
        return gym.wrappers.TransformReward(gym.make("KArmed-v0", means=[1, 1], noise=0), lambda reward: 2 * reward)

    result = train("gradient-bandit", doubled, runs=2, steps=20, workers=1)
    assert result.per_run["mean_reward"].tolist() == [2, 2]
    assert not {"regret", "final_value"} & result.per_run.keys()


def test_a_subclass_is_never_bypassed():
    class Stubborn(GradientBandit):
        def act(self, observation):
            return 0

    class Generous(BanditEnv):
        def step(self, action):
            return 0, 7.0, True, False, {}

    options = {"runs": 2, "steps": 20, "workers": 1}
    assert (
        train(Stubborn, "KArmed-v0", env_kwargs={"means": [3, 9], "noise": 0}, **options).per_run["mean_reward"][0] == 3
    )
    assert train("gradient-bandit", lambda: Generous(2, None), **options).per_run["mean_reward"][0] == 7


def test_a_function_that_draws_a_new_env_each_time_is_called_for_each_run():
    rewards = iter(range(100))

    def fresh():
        return gym.make("Tabular-v0", mdp=FiniteMDP.from_table([[[(1, 0, next(rewards), True)]]]))

    assert len(set(train("reinforce", fresh, runs=4, steps=5, workers=1).per_run["mean_reward"])) == 4


def test_no_time_limit_and_no_end_still_stops_at_the_budget():
    options = {"env_kwargs": {"layout": "S#G", "max_episode_steps": -1}, "runs": 2}
    result = train("reinforce", "GridWorld-v0", steps=350_000, **options)
    assert (result.per_run["episodes"][0], result.per_run["final_value"][0]) == (0, pytest.approx(-100_000))
    result = train("reinforce", "GridWorld-v0", episodes=2, **options)
    assert (result.per_run["steps"][0], result.per_run["truncated"][0]) == (200_000, 1)


def always(arm):
    """A fresh class of the same name each time, as when a notebook cell is edited and run again."""

    class Kernel(NamedTuple):
        random: Streams

        def act(self, step, runs):
            for run in runs:
                step.action[run] = np.array([arm]).sum()  # A user's kernel may allocate.

        def update(self, step, runs):
            pass

    class Always(KernelAgent):
        def make_kernel(self, random):
            return Kernel(random)

    return Always


def test_an_edited_kernel_takes_effect_and_a_bad_one_is_caught():
    options = {"runs": 1, "steps": 5, "env_kwargs": {"means": [3, 9], "noise": 0}}
    assert [train(always(arm), "KArmed-v0", **options).per_run["mean_reward"][0] for arm in (0, 1)] == [3, 9]
    with pytest.raises(ValueError, match="outside the action space"):
        train(always(-1), "KArmed-v0", **options)
    with pytest.raises(ValueError, match=r"cannot compile .*Kernel.act .*test_compiled_path"):
        train(always({}), "KArmed-v0", **options)


def test_an_env_kernel_cannot_send_an_agent_out_of_its_table():
    class Kernel(NamedTuple):
        random: Streams

        def reset(self, run):
            return 0

        def step(self, run, action):
            return 5, 0.0, False, 0.0

    class Stray(KernelEnv):
        def make_kernel(self, random):
            return Kernel(random)

    with pytest.raises(ValueError, match="outside the observation space"):
        agents.RandomAgent(Stray(2, 2)).learn(3)


def test_a_users_kernel_that_diverges_is_counted_and_scored():
    class Kernel(GradientBanditKernel):
        def update(self, step, runs):
            for run in runs:
                if self.random.uniform(run) < 0.05:
                    self.preferences[0, 0, run] = np.nan

    class Fragile(GradientBandit):
        def make_kernel(self, random):
            return Kernel(*super().make_kernel(random))

    result = train(Fragile, "KArmed-v0", runs=100, steps=14)
    assert 20 < result.per_run["diverged"].sum() < 80
    assert all(np.isfinite(values).all() for values in result.per_run.values())
    assert "diverged" in str(result)


def test_a_hyperparameter_cannot_be_changed_behind_the_kernels_back():
    with pytest.raises(AttributeError, match="step_size"):
        GradientBandit("KArmed-v0").step_size = 0.5
    with pytest.raises(AttributeError, match="gamma"):
        Reinforce("CartPole-v1").gamma = 0.5


def test_a_kernels_clock_counts_the_agents_whole_life():
    class Kernel(NamedTuple):
        last: np.ndarray

        def act(self, step, runs):
            step.action[0] = 0

        def update(self, step, runs):
            self.last[0], self.last[1] = step.steps[0], step.episodes[0]

    class Clock(KernelAgent):
        def make_kernel(self, random):
            return Kernel(np.zeros(2))

    watched = gym.wrappers.RecordEpisodeStatistics(gym.make("KArmed-v0"))
    whole, halves, wrapped = Clock("KArmed-v0").learn(100), Clock("KArmed-v0").learn(50), Clock(watched).learn(100)
    resumed = Clock("KArmed-v0")
    resumed.set_state(halves.get_state())
    for agent in (whole, halves.learn(50), wrapped, resumed.learn(episodes=50)):
        assert agent.kernel.last.tolist() == [99, 99]


@pytest.mark.parametrize("policy", ["table", "linear", "mlp"])
def test_writing_to_parameters_fetched_earlier_changes_what_is_played(policy):
    agent = Reinforce(gym.make("KArmed-v0", k=2), 1e-9, policy=policy, hidden=(), baseline="none", seed=0)
    layers = getattr(agent.kernel.policy.function, "layers", None)
    first = agent.parameters[0] if layers is None else layers.split(agent.parameters)[0][0][0]
    for arm in (0, 1, 0):
        first[:] = 100 * np.eye(2)[arm]
        assert {agent.act(0) for _ in range(20)} == {arm} == {agent.action_probabilities(0).argmax()}


@pytest.mark.parametrize("policy", ["table", "linear"])
def test_a_subclass_may_move_the_parameters_itself(policy):
    """Without the optimiser, which would know to drop what was computed from them."""

    class Rule(ReinforceRule):
        def learn(self, run, steps):
            self.policy.function.parameters[run].reshape(-1)[0] += 1

    class Drifts(Reinforce):
        def make_kernel(self, random):
            kernel = super().make_kernel(random)
            return kernel._replace(rule=Rule(*kernel.rule))

    options = {"env_kwargs": {"means": [1, 0], "noise": 0}, "agent_kwargs": {"policy": policy}, "runs": 2, "steps": 100}
    per_run = train(Drifts, "KArmed-v0", **options).per_run
    assert (per_run["late_reward"].tolist(), per_run["final_value"].tolist()) == ([1, 1], [1, 1])


def test_an_agent_is_not_taken_for_ours_by_the_name_of_its_module():
    def update(self, *step):
        calls.append(step)

    calls, update.__module__ = [], "agents.mine"
    mine = type("GradientBandit", (GradientBandit,), {"update": update, "__module__": "agents.mine"})
    assert (train(mine, "KArmed-v0", steps=7).label, len(calls)) == ("GradientBandit", 7)
    assert name_of(mine) == "agents.mine:GradientBandit"


class Balancer(KernelAgent):
    """A user's kernel that reads rows."""

    class Kernel(NamedTuple):
        weights: np.ndarray

        def act(self, step, runs):
            for run in runs:
                step.action[run] = (self.weights * step.observation[run]).sum() > 0

        def update(self, step, runs):
            pass

    def make_kernel(self, random):
        assert self.feature_count == 4
        return self.Kernel(np.array([0.1, 0.5, 5, 1]))


def test_a_users_kernel_takes_box_observations_in_both_loops():
    def watched():
        return gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))

    for env, is_compiled in (("CartPole-v1", True), (watched, False)):
        result = train(Balancer, env, runs=2, steps=1000, evaluation_episodes=1, workers=1)
        assert (result.job().is_compiled, result.per_run["final_return"].tolist()) == (is_compiled, [500, 500])
