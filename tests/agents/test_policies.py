"""Tables, linear functions and networks, with each head. torch checks the gradients."""

from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch.distributions import Categorical, Normal

from agents import ActorCritic, FastDQN, Reinforce, evaluate, train
from agents.policies.inputs import Indices, Rows
from agents.policies.network import Network
from agents.policies.products import tanh
from gym_bandits.compiled import entry
from tests.helpers import Spaces, assert_mean_is

seeds = st.integers(0, 10**6)


def torch_outputs(network, inputs, is_relu=False):
    """The outputs, and the tensors that stand for the weights and biases."""
    layers = [
        [torch.tensor(np.array(part, float), requires_grad=True) for part in layer]
        for layer in network.layers.split(network.parameters[0])
    ]
    units = torch.tensor(np.array(inputs, float))
    for place, (weights, biases) in enumerate(layers, 1):
        units = torch.nn.functional.pad(units @ weights, (0, len(biases) - weights.shape[1])) + biases
        units = units if place == len(layers) else units.relu() if is_relu else units.tanh()
    return units, [part for layer in layers for part in layer]


def randomise(network, rng):
    for weights, biases in network.layers.split(network.parameters[0]):
        weights[:], biases[:] = rng.normal(0, len(weights) ** -0.5, weights.shape), rng.normal(0, 0.3, biases.shape)


def assert_gradient_is(network, flat, tensors):
    parts = [part for layer in network.layers.split(flat) for part in layer]
    for ours, theirs in zip(parts, tensors, strict=True):
        np.testing.assert_allclose(ours, theirs.grad, atol=2e-5 * (1 + theirs.grad.abs().max().item()))


@entry
def gather(network, observations, slopes):
    for step in range(len(slopes)):
        slope = network.slope(network.visit(0, observations[step]))
        for output in range(len(slope)):
            slope[output] += slopes[step, output]
    network.gradient(0)


@settings(max_examples=60)
@given(
    seeds,
    st.lists(st.sampled_from([1, 3, 16, 37, 64]), min_size=2, max_size=4),
    st.booleans(),
    st.sampled_from(["one-hot", "features", "rows"]),
    st.integers(0, 2),
)
def test_a_network_goes_forward_and_backward_as_torch_does(seed, sizes, is_relu, kind, free):
    rng, sizes = np.random.default_rng(seed), [*sizes[:-1], sizes[-1] + free]
    matrix = np.eye(sizes[0]) if kind == "one-hot" else rng.normal(size=(9, sizes[0]))
    features = np.zeros((0, 0), np.float32) if kind == "one-hot" else matrix.astype(np.float32)
    inputs = Rows.of(1, sizes[0], False) if kind == "rows" else Indices.of(1, len(matrix), features, sizes[-1])
    network = Network.fresh(1, inputs, sizes, capacity=7, is_relu=is_relu, free=free)
    randomise(network, rng)
    chosen = rng.integers(len(matrix), size=rng.integers(1, 30))
    observations, slopes = features[chosen] if kind == "rows" else chosen, rng.normal(size=(len(chosen), sizes[-1]))
    outputs, tensors = torch_outputs(network, matrix[chosen], is_relu)
    np.testing.assert_allclose(network.outputs_for(observations)[0], outputs.detach(), atol=1e-5)
    gather(network, observations, slopes)
    (outputs * torch.tensor(slopes)).sum().backward()
    assert_gradient_is(network, network.scratch_gradient, tensors)


@entry
def apply_tanh(points):
    for place in range(len(points)):
        points[place] = tanh(points[place])


def test_tanh_to_the_precision_of_float32():
    points = np.r_[0, np.geomspace(1e-20, 1e20, 200), np.linspace(-9, 9, 1000)].astype(np.float32)
    expected = np.tanh(points.astype(float))
    apply_tanh(points)
    np.testing.assert_allclose(points, expected, rtol=5e-7)


def log_probability_and_entropy(space, outputs, actions):
    actions = torch.tensor(np.array(actions, float)).reshape(len(outputs), -1)
    if isinstance(space, Box):
        low, high = (torch.tensor(bound.ravel().astype(float)) for bound in (space.low, space.high))
        means, logs = outputs.chunk(2, 1)
        normal = Normal((low + high) / 2 + (high - low) / 16 * means, (high - low) / 2 * logs.exp())
        tail = torch.where(actions <= low, normal.cdf(actions), 1 - normal.cdf(actions)).log()
        return torch.where((low < actions) & (actions < high), normal.log_prob(actions), tail).sum(
            1
        ), normal.entropy().sum(1)
    counts = (
        [2] * actions.shape[1]
        if isinstance(space, MultiBinary)
        else np.ravel(getattr(space, "nvec", getattr(space, "n", 0))).tolist()
    )
    parts = [Categorical(logits=logits) for logits in outputs.split(counts, 1)]
    picks = (actions - torch.tensor(np.ravel(getattr(space, "start", 0)))).T
    return sum(part.log_prob(pick) for part, pick in zip(parts, picks, strict=True)), sum(
        part.entropy() for part in parts
    )


HEADS = [Discrete(3, start=-1), MultiDiscrete([2, 3], start=[1, -1]), MultiBinary(2), Box(-1, 3, (2, 1))]


@pytest.mark.parametrize("actions", HEADS, ids=str)
def test_reinforces_update_of_a_network_is_torchs_gradient(actions):
    env, rng = Spaces(Box(-1, 1, (3,)), actions), np.random.default_rng(0)
    agent = Reinforce(env, 1.0, 0.9, baseline="none", episodes_per_update=1, entropy=0.3, optimizer="sgd", seed=0)
    network = agent.kernel.policy.function
    randomise(network, rng)
    seen, rewards, before = rng.uniform(-1, 1, (40, 3)).astype(np.float32), rng.normal(size=40), agent.parameters.copy()
    outputs, tensors = torch_outputs(network, seen)
    chosen = [agent.act(observation) for observation in seen]
    for t in range(40):
        agent.update(seen[t], chosen[t], rewards[t], seen[t], t == 39, False)
    logs, entropies = log_probability_and_entropy(actions, outputs, chosen)
    weights = torch.tensor((rewards * 0.9 ** np.arange(40))[::-1].cumsum()[::-1].copy())
    (weights * logs + 0.3 * entropies).sum().backward()
    assert_gradient_is(network, agent.parameters - before, tensors)
    assert not isinstance(actions, Box) or {-1, 3} < set(np.ravel(chosen))  # So both tails were checked.


@pytest.mark.parametrize("actions", HEADS[1:], ids=str)
def test_each_head_draws_from_its_distribution(actions):
    agent = Reinforce(Spaces(Box(-1, 1, (3,)), actions), seed=0)
    biases = agent.kernel.policy.function.layers.split(agent.parameters)[-1][1]
    biases[:] = np.linspace(-1, 0.5, len(biases))
    draws = agent.predict(np.zeros((4000, 3)))[0].reshape(4000, -1)
    if isinstance(actions, Box):
        assert_mean_is(draws < 0.5, stats.norm(1 + biases[:2] / 4, 2 * np.exp(biases[2:])).cdf(0.5))
    else:
        assert_mean_is(draws[:, 0] == draws[:, 0].max(), 1 / (1 + np.exp(biases[0] - biases[1])))
        assert actions.contains(agent.predict(np.zeros(3), deterministic=True)[0])


def test_actor_critics_update_of_two_networks_is_torchs():
    rng, agent = np.random.default_rng(0), ActorCritic("CartPole-v1", 0.01, 0.02, 0.9, seed=0)
    actor, critic = agent.kernel.policy.function, agent.kernel.critic.function
    randomise(actor, rng), randomise(critic, rng)
    here, there = rng.normal(size=(2, 4)).astype(np.float32)
    (logits, thetas), (values, ws) = torch_outputs(actor, [here]), torch_outputs(critic, [here, there])
    error = (1 + 0.9 * values[1, 0] - values[0, 0]).item()
    (error * (logits.log_softmax(1)[0, 1] + values[0, 0])).backward()
    agent.update(here, 1, 1.0, there, False, False)
    assert_gradient_is(actor, 10 * agent.kernel.optimizer.mean[0], thetas)  # Adam's first mean is a tenth of it.
    assert_gradient_is(critic, 10 * agent.kernel.critic.optimizer.mean[0], ws)


def test_the_networks_baseline_descends_its_squared_error():
    rng, agent = np.random.default_rng(0), Reinforce("CartPole-v1", value_step_size=0, episodes_per_update=2, seed=0)
    baseline = agent.kernel.rule.estimator.baseline
    randomise(baseline.critic.function, rng)
    seen, rewards = rng.normal(size=(2, 50, 4)).astype(np.float32), rng.normal(size=(2, 50))
    for episode, t in np.ndindex(2, 50):
        agent.update(seen[episode, t], 0, rewards[episode, t], seen[episode, t], t == 49, False)
    returns, rows = rewards[:, ::-1].cumsum(1)[:, ::-1], seen.reshape(100, 4)
    departures = (returns - returns.mean(0)).ravel()
    outputs, tensors = torch_outputs(baseline.critic.function, (rows - rows.mean(0)) / rows.std(0))
    (-((outputs[:, 0] - torch.tensor(departures / (departures.std() / 2))) ** 2).mean()).backward()
    assert_gradient_is(baseline.critic.function, baseline.critic.optimizer.mean[0] / (1 - 0.9**5), tensors)


@pytest.mark.parametrize(
    ("cls", "arguments"),
    [
        (Reinforce, {}),
        (Reinforce, {"step_size": 0.05, "gamma": 0.9, "entropy": 0.1, "initial_policy": [0.1, 0.2, 0.3, 0.4]}),
        (ActorCritic, {"gamma": 0.9}),
    ],
)
def test_linear_with_one_hot_features_is_the_table_update_for_update(cls, arguments):
    table, linear = (cls("RandomMDP-v0", seed=0, **arguments, **own) for own in ({}, {"features": np.eye(20)}))
    first = table.preferences.copy()
    assert (table.policy, linear.policy) == ("table", "linear")
    for _ in range(100):
        np.testing.assert_allclose(
            linear.learn(episodes=1).policy_table(), table.learn(episodes=1).policy_table(), atol=1e-10
        )
    assert np.abs(table.preferences - first).max() > 0.1


def test_shared_features_carry_what_is_learned_to_states_never_met():
    env = gym.make("Chain-v0", length=8, max_episode_steps=1)
    agent = Reinforce(env, 1.0, baseline="none", features=np.eye(4)[np.arange(8) % 4])
    agent.update(1, 1, 1.0, 2, True, False)
    assert agent.policy_table()[:, 1] == pytest.approx([0.25, 1 / (1 + 3 / np.e), 0.25, 0.25] * 2)


@pytest.mark.parametrize(
    "arguments", [{"features": np.eye(5)}, {"features": np.ones(6)}, {"features": np.eye(6), "policy": "table"}]
)
def test_features_that_do_not_fit_are_named(arguments):
    with pytest.raises(ValueError, match="features"):
        Reinforce("Chain-v0", **arguments)


class Constant(NamedTuple):
    """A researcher's baseline."""

    level: float

    def value(self, run, steps, t):
        return self.level


class Shifted(Reinforce):
    def make_baseline(self, random):
        return Constant(4.0)


class Witness(NamedTuple):
    """A baseline that notes what it is shown of the last step."""

    seen: np.ndarray

    def value(self, run, steps, t):
        return 0.0

    def learn(self, run, steps):
        t = len(steps.time) - 1
        self.seen[run, 0] = steps.probabilities(t)[steps.action[t]]
        self.seen[run, 1] = steps.next_observation[t]
        self.seen[run, 2] = steps.terminated[t]
        self.seen[run, 3] = steps.truncated[t]


class Witnessed(Reinforce):
    def make_baseline(self, random):
        return Witness(np.zeros((random.runs, 4)))


@pytest.mark.parametrize("policy", ["table", "mlp"])
def test_a_baseline_sees_the_policy_that_acted_and_how_a_step_ended(policy):
    agent = Witnessed("Chain-v0", 0.5, policy=policy, episodes_per_update=1, seed=0)
    for terminated in (True, False):
        before = agent.action_probabilities(2)[1]
        agent.update(0, 0, 0.0, 2, False, False)
        agent.update(2, 1, 1.0, 3, terminated, not terminated)
        assert agent.get_state()["kernel"]["baseline.seen"][0] == pytest.approx(
            [before, 3, 0 + terminated, 1 - terminated]
        )
        assert agent.action_probabilities(2)[1] != pytest.approx(before)


@pytest.mark.parametrize("policy", ["table", "linear", "mlp"])
def test_a_new_baseline_runs_on_every_policy(policy):
    """Taking 4 from rewards that are 4 higher is the same as doing neither."""
    options = {"runs": 3, "steps": 200, "agent_kwargs": {"policy": policy, "baseline": "none"}}
    shifted = train(Shifted, "KArmed-v0", env_kwargs={"means": [4, 5, 6]}, **options)
    plain = train(Reinforce, "KArmed-v0", env_kwargs={"means": [0, 1, 2]}, **options)
    assert shifted.job().is_compiled
    np.testing.assert_allclose(shifted.per_run["final_value"] - 4, plain.per_run["final_value"], atol=1e-5)


@pytest.mark.parametrize(
    ("agent", "env_id", "arguments", "steps", "floor"),
    [
        ("reinforce", "CartPole-v1", {}, 80_000, 400),
        ("reinforce", "CartPole-v1", {"policy": "linear"}, 200_000, 300),
        ("reinforce", "GridWorld-v0", {"policy": "mlp"}, 20_000, -2.3),
        ("actor-critic", "GridWorld-v0", {"policy": "mlp"}, 20_000, -2.3),
        ("actor-critic", "CartPole-v1", {}, 100_000, 150),
    ],
)
def test_the_defaults_learn(agent, env_id, arguments, steps, floor):
    """A uniform policy scores 22 on CartPole, and −18 on the grid."""
    result = train(agent, env_id, runs=12, steps=steps, agent_kwargs=arguments)
    assert result.job().is_compiled
    assert np.median(result.per_run[result.origin.score]) > floor


def test_a_networks_run_is_the_same_whatever_stands_beside_it():
    options = {"steps": 3000, "agent_kwargs": {"policy": "mlp"}, "exact_points": 3}
    for env_id in ("FrozenLake-v1", "CartPole-v1"):
        many, one = train("reinforce", env_id, runs=5, **options), train("reinforce", env_id, first_run=3, **options)
        np.testing.assert_equal(one.per_run, {name: values[3:4] for name, values in many.per_run.items()})
        np.testing.assert_array_equal(many.agent(3).parameters, one.agent(0).parameters)


def test_defaults_learn_acrobot():
    """A uniform policy hardly ever ends before the limit, and scores about −499."""
    assert evaluate(Reinforce("Acrobot-v1", seed=0).learn(60_000), "Acrobot-v1", 10).sampled.value > -200


@pytest.mark.parametrize("actions", [Box(-1, 1, (2,)), Box(-np.inf, np.inf, (1,)), Box(0.5, 3, (1, 2))], ids=str)
def test_the_gaussian_head_learns(actions):
    env = Spaces(Dict(place=Box(0, 1, (2,)), kind=Discrete(2)), actions)
    agent = Reinforce(env, seed=0).learn(4000)
    assert agent.predict(env.reset(seed=0)[0], deterministic=True)[0] == pytest.approx(0.5, abs=0.15)
    assert evaluate(agent, env, 100).sampled.value > -0.1


def test_a_table_learns_blackjack():
    """A uniform policy scores about −0.39, and always sticking −0.18."""
    assert evaluate(Reinforce("Blackjack-v1", 0.2, seed=0).learn(40_000), "Blackjack-v1", 4000).sampled.low > -0.18


def test_divergence_is_an_error_and_never_a_silent_nan():
    with pytest.raises(FloatingPointError, match="diverged"):
        Reinforce("CartPole-v1", 1e40, optimizer="sgd", seed=0).learn(3000)


@pytest.mark.parametrize("cls", [Reinforce, ActorCritic])
def test_a_linear_critic_with_one_hot_features_has_the_values_of_a_table(cls):
    arguments = {"step_size": 0.01, "seed": 0}
    table = cls("Chain-v0", **arguments).learn(500)
    linear = cls("Chain-v0", features=np.eye(table.observation_count), **arguments).learn(500)
    assert table.values.any()
    np.testing.assert_allclose(linear.values, table.values, atol=1e-4)


def test_a_batch_too_large_for_its_network_is_refused_before_it_is_allocated():
    with pytest.raises(ValueError, match="batch size × its units"):
        FastDQN("CartPole-v1", batch_size=10**6, policy_kwargs={"net_arch": [4096]}).learn(1)
