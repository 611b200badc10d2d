"""Envs as people really write them."""

import random

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple

from agents import Reinforce, SB3Agent, evaluate, load, train
from tests.helpers import Averager

NOISES = {
    "numpy": lambda env: np.random.random(),  # noqa: NPY002
    "random": lambda env: random.random(),
    "torch": lambda env: torch.rand(()).item(),
    "action_space": lambda env: env.action_space.sample(),
    "observation_space": lambda env: env.observation_space.sample(),
}


class Noisy(gym.Env):
    def __init__(self, source):
        self.observation_space, self.action_space, self.source = Discrete(9), Discrete(9), source

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(NOISES[self.source](self)), True, False, {}


@pytest.mark.parametrize("source", NOISES)
@pytest.mark.parametrize("agent", ["gradient-bandit", "a2c", Averager])
def test_a_run_repeats_whatever_its_env_draws_from(agent, source):
    random.seed(5)
    options = {"env_kwargs": {"source": source}, "runs": 2, "steps": 40, "workers": 1}
    first, second, other = (train(agent, Noisy, seed=seed, **options).per_run for seed in (1, 1, 2))
    np.testing.assert_equal(first, second)
    assert len({*first["evaluated_return"], *other["evaluated_return"]}) > 2
    assert random.random() == random.Random(5).random()


@pytest.mark.parametrize("source", NOISES)
def test_so_do_a_lone_agent_its_reload_and_its_evaluation(source, tmp_path):
    whole, halved = (Reinforce(Noisy(source), seed=0).learn(steps) for steps in (40, 20))
    halved.save(tmp_path / "agent.zip")
    resumed = load(tmp_path / "agent.zip", halved.env).learn(20)
    np.testing.assert_array_equal(whole.preferences, resumed.preferences)
    np.testing.assert_array_equal(*(evaluate(whole, Noisy(source), 9).returns for _ in range(2)))


class Signs(gym.Env):
    """Naming the sign pays 1. Episodes are cut after two steps."""

    observation_space, action_space = Dict(sign=Box(-1, 1, (1,))), Discrete(2)

    def __init__(self, reuses):
        self.reuses, self.shown = reuses, {"sign": np.zeros(1, np.float32)}

    def show(self):
        self.shown["sign"][0] = self.np_random.choice([-1, 1])
        return self.shown if self.reuses else {"sign": self.shown["sign"].copy()}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.show(), {}

    def step(self, action):
        reward = float(action == (self.shown["sign"][0] > 0))
        return self.show(), reward, False, False, {}


@pytest.mark.parametrize("build", [Reinforce, lambda env, seed: SB3Agent(env, "a2c", seed=seed)])
def test_an_env_may_write_each_observation_into_the_same_array(build):
    agents = [build(gym.wrappers.TimeLimit(Signs(reuses), 2), seed=0).learn(100) for reuses in (False, True)]
    np.testing.assert_array_equal(*(agent.action_probabilities({"sign": np.ones(1, np.float32)}) for agent in agents))


def test_an_agent_may_keep_the_observations_that_it_is_given():
    class Keeper(Averager):
        def update(self, observation, action, reward, next_observation, *ends):
            kept.extend([observation["sign"], next_observation["sign"]])

    kept = []
    for reuses in (False, True):
        Keeper(gym.wrappers.TimeLimit(Signs(reuses), 2), seed=0).learn(20)
    np.testing.assert_array_equal(kept[:40], kept[40:])


class Cue(gym.Env):
    """One step. A coin is shown in any way that `show` likes, and naming it pays 1."""

    def __init__(self, space, show, actions=None, pay=float, end=bool):
        self.observation_space, self.action_space = space, actions or Discrete(2)
        self.show, self.pay, self.end = show, pay, end

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = int(self.np_random.integers(2))
        return self.show(self.coin), {}

    def step(self, action):
        assert self.action_space.contains(action) and hasattr(action, "item"), action
        return self.show(self.coin), self.pay(np.ravel(action)[0] == self.coin), self.end(True), self.end(False), {}


def bit(coin):
    return np.array([coin], np.float32)


CUES = {
    "float64 in a Dict": (Dict(coin=Box(0, 1, (1,))), lambda coin: {"coin": np.array([1.0 * coin]), "extra": "x"}),
    "lists in a Tuple": (Tuple([Box(0, 1, (1,)), Discrete(2)]), lambda coin: [[coin], np.array([0])]),
    "outside its Box": (Box(0, 0.5, (1,)), bit),
    "a scalar for a Box": (Box(0, 1, (1,)), float),
    "an array for a Discrete": (Discrete(2), bit),
    "a bool for a Discrete": (Discrete(2), bool),
    "a board too large for a table": (MultiDiscrete([3] * 42), lambda coin: [1.0 * coin] + [0] * 41),
    "bits": (MultiBinary([2, 2]), lambda coin: np.full((2, 2), bool(coin))),
    "an image": (Box(0, 255, (4, 4, 3), np.uint8), lambda coin: np.full((4, 4, 3), 255 * coin, np.uint8)),
    "everyday units": (Box(0, 100, (1,)), lambda coin: bit(70 + 20 * coin)),
    "everyday units, undeclared": (Box(-np.inf, np.inf, (2,)), lambda coin: np.array([101_300 + 50 * coin, 1e-4])),
    "MultiDiscrete actions": (Box(0, 1, (1,)), bit, MultiDiscrete([2, 4])),
    "MultiBinary actions": (Box(0, 1, (1,)), bit, MultiBinary(3)),
    "numbers in arrays": (Box(0, 1, (1,)), bit, None, bit, lambda end: np.array([end])),
    "numbers in tensors": (Discrete(2), torch.tensor, None, lambda pay: torch.tensor([[float(pay)]]), torch.tensor),
    "numbers in lists": (Discrete(2), int, None, lambda pay: [int(pay)], int),
}


@pytest.mark.parametrize("kind", CUES)
def test_a_number_is_a_number_however_it_is_wrapped(kind):
    """Guessing earns 1/2, and reading the coin 1."""
    assert evaluate(Reinforce(Cue(*CUES[kind]), seed=0).learn(1500), Cue(*CUES[kind]), 100).sampled.value > 0.85
    assert 0 <= evaluate(SB3Agent(Cue(*CUES[kind]), "a2c", seed=0).learn(10), Cue(*CUES[kind]), 4).sampled.value <= 1


BUILDS = [Reinforce, lambda env: Reinforce(env, policy="mlp"), lambda env: SB3Agent(env, "a2c")]


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize(
    ("method", "result", "cause"),
    [
        ("reset", 0, "must return"),
        ("reset", None, "must return"),
        ("reset", (7, {}), "observation"),
        ("step", (0, 1.0, True, {}), "must return"),
        ("step", (7, 1.0, False, False, {}), "observation"),
        ("step", (0, None, True, False, {}), "reward"),
        ("step", (0, np.ones(2), True, False, {}), "reward"),
        ("step", (0, 1.0, np.ones(2), False, {}), "terminated"),
    ],
)
def test_a_broken_env_is_told_which_method_is_at_fault(build, method, result, cause):
    env = Cue(Discrete(2), int)
    setattr(env, method, lambda *_, **__: result)
    with pytest.raises(ValueError, match=rf"Cue\.{method}.*{cause}"):
        build(env).learn(10)


@pytest.mark.parametrize("build", BUILDS)
def test_what_is_shown_after_the_end_does_not_matter(build):
    env = Cue(Discrete(2), int)
    env.step = lambda action: (None, 1.0, True, False, {})
    assert build(env).learn(10).num_episodes == 10


@pytest.mark.parametrize("build", [Reinforce, SB3Agent])
def test_a_space_that_is_no_numbers_is_named(build):
    with pytest.raises(ValueError, match=r"flatten.*Sentence"):
        build(Cue(Dict(view=Box(0, 1, (2,)), task=type("Sentence", (gym.Space,), {})()), int))


def test_on_an_env_that_never_ends_a_network_learns_and_a_table_says_that_it_has_not(caplog):
    def endless(space, shown):
        env = Cue(space, lambda _: shown)
        env.step = lambda action: (shown, float(action), False, False, {})
        return env

    assert Reinforce(endless(Box(0, 1, (1,)), bit(1)), seed=0).learn(60_000).action_probabilities(bit(1))[1] > 0.8
    assert not caplog.text.count("no episode")
    type("Table", (Reinforce,), {})(endless(Discrete(1), 0)).learn(1000)
    assert "no episode has ended" in caplog.text


@pytest.mark.parametrize("drift", [0.5, "north"])
def test_an_attribute_of_someone_elses_env_means_nothing_to_us(drift):
    def boat():
        env = gym.make("Blackjack-v1")
        env.unwrapped.drift = drift
        return env

    result = train("random", boat, runs=2, steps=5, workers=1)
    assert (len(result.segments), len(evaluate(result.agent(0), boat(), 3).returns)) == (1, 3)
