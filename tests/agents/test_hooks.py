"""What a user adds to a kernel or an agent is called, or else refused."""

import inspect
import re
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest

from agents import GRPO, ActorCritic, BanditAgent, FastDQN, FastPPO, GradientBandit, Reinforce, evaluate, load, train
from agents.core import hooks
from agents.gradient_bandit import GradientBanditKernel
from agents.parts import optimizers


class Still(NamedTuple):
    unused: np.ndarray

    def act(self, step, runs):
        for run in runs:
            step.action[run] = 0

    def update(self, step, runs):
        pass


def agent_with(base, **methods):
    kernel = type("Kernel", (base,), methods)

    class Mine(GradientBandit if base is GradientBanditKernel else BanditAgent):
        def make_kernel(self, random):
            return kernel(*super().make_kernel(random)) if base is GradientBanditKernel else kernel(np.zeros(1))

    return Mine


@pytest.mark.parametrize(
    ("base", "name", "meant"),
    [
        (Still, "probabilites", "probabilities"),
        (Still, "looks", "look"),
        (Still, "losses", "latest_losses"),
        (Still, "Look", "look"),
        (Still, "abandon_episodes", "abandon_episode"),
        (GradientBanditKernel, "find_baselin", "find_baseline"),
        (GradientBanditKernel, "updates", "update"),
    ],
)
def test_a_method_that_is_nearly_a_hook_is_refused(base, name, meant):
    with pytest.raises(ValueError, match=rf"{name}; did you mean {meant}\?"):
        train(agent_with(base, **{name: lambda self: None}), "KArmed-v0", steps=1)


def test_a_helper_may_have_any_name():
    def update(self, step, runs):
        self.looks()

    agent = agent_with(Still, update=update, looks=lambda self: None, describe=lambda self: "for its author")
    assert agent("KArmed-v0").learn(3).num_timesteps == 3


def test_a_baselines_hooks_are_checked_too():
    class Baseline(NamedTuple):
        def value(self, run, steps, t):
            return 0.0

        def lern(self, run, steps):
            pass

    class Mine(Reinforce):
        def make_baseline(self, random):
            return Baseline()

    with pytest.raises(ValueError, match="did you mean learn"):
        Mine("Chain-v0").learn(1)


def test_so_is_an_agents_maker_of_parts():
    with pytest.raises(ValueError, match="did you mean make_optimizer"):
        type("Mine", (Reinforce,), {"make_optimiser": lambda self, function: None})("Chain-v0").learn(1)


def test_every_way_of_scoring_exploits():
    def exploit(self, step, runs):
        for run in runs:
            step.action[run] = 1

    def bandit():
        return gym.make("KArmed-v0", means=[0, 10], noise=0)

    cls = agent_with(Still, exploit=exploit)
    logging = type("Logging", (cls,), {"losses": lambda self: {}})
    for one, env in ((cls, bandit), (cls, lambda: gym.Wrapper(bandit())), (logging, bandit)):
        per_run = train(one, env, steps=5, evaluation_episodes=2, workers=1).per_run
        assert (per_run["mean_reward"], per_run["evaluated_return"]) == (0, 10)
    agent = cls(bandit())
    assert (evaluate(agent, bandit(), 2).sampled.value, agent.predict(0, deterministic=True)[0]) == (10, 1)


def test_the_manual_lists_every_hook():
    page = (Path(__file__).parents[2] / "docs" / "extending.md").read_text("utf-8")
    declared = {name for name, hook in inspect.getmembers(hooks) if hasattr(hook, "default")}
    assert len(declared) > 10
    assert declared <= set(re.findall(r"^\| `(\w+)\(", page, re.MULTILINE))


def test_an_agents_own_losses_are_logged_and_it_learns_as_it_did():
    class Logging(Reinforce):
        def losses(self):
            return {"train/steps": float(self.num_timesteps)}

    options = {"runs": 2, "steps": 300, "points": 3, "workers": 1}
    result, plain = train(Logging, "Chain-v0", **options), train("reinforce", "Chain-v0", **options)
    assert result.outcome.losses["train/steps"].tolist() == [[100, 200, 300]] * 2
    np.testing.assert_equal(result.per_run, plain.per_run)


class Momentum(NamedTuple):
    velocity: np.ndarray
    steps: np.ndarray  # [run]

    def ascend(self, run, function, step_size):
        parameters, velocity = function.parameters[run].reshape(-1), self.velocity[run].reshape(-1)
        gradient = function.gradient(run)
        self.steps[run] += 1
        for index in range(len(gradient)):
            velocity[index] = 0.5 * velocity[index] + gradient[index]
            parameters[index] += step_size * velocity[index] / np.sqrt(self.steps[run])
            gradient[index] = 0
        function.moved(run)


class WithMomentum:
    def make_optimizer(self, function):
        return Momentum(np.zeros_like(function.parameters), np.zeros(len(function.parameters)))


class HeavyReinforce(WithMomentum, Reinforce):
    pass


class HeavyCritic(WithMomentum, ActorCritic):
    pass


class HeavyGRPO(WithMomentum, GRPO):
    pass


@pytest.mark.parametrize(
    ("cls", "policy"),
    [(HeavyReinforce, policy) for policy in ("table", "linear", "mlp")] + [(HeavyGRPO, "mlp"), (HeavyCritic, "table")],
)
def test_a_users_optimiser_with_a_counter_works_with_every_policy(cls, policy, tmp_path):
    arguments, bandit = {"policy": policy, "step_size": 0.5}, {"means": [0, 1], "noise": 0.1}
    result = train(cls, "KArmed-v0", env_kwargs=bandit, agent_kwargs=arguments, runs=3, steps=800)
    assert result.per_run["final_value"].min() > 0.8
    assert result.agent(0).get_state()["kernel"]["optimizer.steps"][0] > 50
    whole, halved = (cls(gym.make("KArmed-v0", **bandit), seed=0, **arguments).learn(steps) for steps in (160, 80))
    halved.save(tmp_path / "agent.zip")
    np.testing.assert_array_equal(load(tmp_path / "agent.zip", halved.env).learn(80).parameters, whole.parameters)


@pytest.mark.parametrize("twin", [FastPPO, FastDQN])
def test_a_twin_follows_a_users_optimiser_and_is_not_exported_without_it(twin):
    class Still(twin):
        def make_optimizer(self, function):
            return Discarding()

    agent = Still("KArmed-v0", seed=0)
    first = agent.parameters.copy()
    assert agent.learn(200).has_updated
    np.testing.assert_array_equal(agent.parameters, first)
    with pytest.raises(ValueError, match="no model for the optimiser Discarding"):
        agent.to_sb3()


class Discarding(NamedTuple):
    def ascend(self, run, function, step_size):
        optimizers.discard(run, function)


def test_a_hook_with_other_arguments_is_named():
    class Kernel(GradientBanditKernel):
        def resume(self):
            pass

    class Mine(GradientBandit):
        def make_kernel(self, random):
            return Kernel(*super().make_kernel(random))

    with pytest.raises(ValueError, match=r"Kernel.*\.resume must take \(self, runs\)"):
        Mine("KArmed-v0").learn(1)


def test_a_part_that_the_agent_does_not_take_is_refused():
    class Mine(GRPO):
        def make_baseline(self, random):
            pass

    with pytest.raises(ValueError, match=r"nothing calls Mine\.make_baseline"):
        Mine("KArmed-v0").learn(1)
