"""The compiled loop computes what the Python loop does, and is taken only where that holds."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

import agents
from agents import GradientBandit, KernelAgent, Reinforce, train
from agents.estimator import Estimator
from agents.gradient_bandit import GradientBanditKernel
from gym_bandits import FiniteMDP
from gym_bandits.envs import BanditEnv, KernelEnv
from gym_bandits.streams import Streams
from tests.helpers import python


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
    assert (result.per_run["episodes"][0], result.per_run["final_value"][0]) == (0, -np.inf)
    assert "-inf" in str(result)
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


def test_editing_a_rule_in_another_file_invalidates_the_cache(tmp_path):
    for package in ("agents", "gym_bandits"):
        shutil.copytree(Path(agents.__file__).parents[1] / package, tmp_path / package)
    code = "import agents; print(agents.EpsilonGreedy('KArmed-v0', seed=0).learn(9).kernel.estimates.counts.sum())"
    options = {"cwd": tmp_path, "env": {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}}
    first, warm = python("-c", code, **options), python("-c", code, **options)
    assert (first.stdout, warm.stdout, warm.stderr) == ("9.0\n", "9.0\n", "")
    rule = tmp_path / "agents" / "action_values.py"
    rule.write_text(rule.read_text("utf-8").replace("self.counts[arm] += 1", "self.counts[arm] += 10"), "utf-8")
    edited = python("-c", code, **options)
    assert edited.stdout == "90.0\n"
    assert "Compiling" in edited.stderr
    # An edit after the import, as beside an open notebook, must not store the old rule as the new one.
    edit = f"import agents.epsilon_greedy, pathlib; p = pathlib.Path({str(rule)!r}); "
    edit += "p.write_bytes(p.read_bytes().replace(b'+= 10', b'+= 100')); "
    assert [python("-c", text, **options).stdout for text in (edit + code, code)] == ["90.0\n", "900.0\n"]


def test_a_users_part_within_our_kernel_is_never_stale():
    def shifted(amount):
        class Shifted(Estimator):
            def credit(self, returns, first, index):
                return returns[index] + amount

        class Agent(Reinforce):
            def make_estimator(self, runs):
                return Shifted(*super().make_estimator(runs))

        agent = Agent("DiscountTrap-v0", 1.0, baseline="none")
        agent.update(0, 1, 0.0, 0, True, False)
        return agent.preferences[0, 1]

    assert [shifted(0.0), shifted(2.0), shifted(6.0)] == [0, 1, 3]
