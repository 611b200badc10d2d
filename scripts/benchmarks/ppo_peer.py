"""The outside baseline for many seeds of PPO: SB3's networks and defaults, jitted whole and mapped over runs in JAX."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import gymnasium as gym
import jax
import jax.numpy as jnp
import numpy as np

from gym_bandits import exact

GAMMA, LAMBDA, CLIP, EPOCHS = 0.99, 0.95, 0.2, 10


class World(NamedTuple):
    inputs: int
    actions: int
    limit: int
    reset: Callable[..., Any]  # (noise) -> state
    show: Callable[..., Any]  # (state) -> the network's input
    move: Callable[..., Any]  # (state, action, noise, the run's own numbers) -> state, reward, terminated


def _testbed() -> World:
    def pull(state: Any, arm: Any, noise: Any, means: Any) -> Any:
        return state, means[arm] + jax.scipy.special.ndtri(noise[0]), True

    return World(1, 10, 1, lambda _: 0, lambda _: jnp.ones(1), pull)


def _lake() -> World:
    mdp = exact.model(gym.make("FrozenLake-v1"))
    slots = mdp.offsets[:-1, None] + np.arange(3) % np.diff(mdp.offsets)[:, None]
    columns = [jnp.asarray(column[slots]) for column in (mdp.next_state, mdp.reward, mdp.terminated)]

    def slide(cell: Any, action: Any, noise: Any, _: Any) -> Any:
        return [column[4 * cell + action, (3 * noise[0]).astype(int)] for column in columns]

    return World(16, 4, 100, lambda _: 0, partial(jax.nn.one_hot, num_classes=16), slide)


def _cartpole() -> World:
    def push(state: Any, action: Any, *_: Any) -> Any:
        sine, cosine = jnp.sin(state[2]), jnp.cos(state[2])
        pull = (jnp.where(action, 10.0, -10.0) + 0.05 * state[3] ** 2 * sine) / 1.1
        pole = (9.8 * sine - cosine * pull) / (2 / 3 - 0.05 * cosine**2 / 1.1)
        state = state + 0.02 * jnp.stack([state[1], pull - 0.05 * pole * cosine / 1.1, state[3], pole])
        return state, 1.0, (jnp.abs(state[0]) > 2.4) | (jnp.abs(state[2]) > np.radians(12))

    return World(4, 2, 500, lambda noise: 0.1 * noise - 0.05, lambda state: state, push)


WORLDS = {"KArmed-v0": _testbed, "FrozenLake-v1": _lake, "CartPole-v1": _cartpole}


def _first_weights(key: Any, sizes: list[int], last_gain: float) -> list[Any]:
    gains, keys = [np.sqrt(2)] * (len(sizes) - 2) + [last_gain], jax.random.split(key, len(sizes) - 1)
    return [
        {"w": jax.nn.initializers.orthogonal(gain)(own, shape), "b": jnp.zeros(shape[1])}
        for own, gain, shape in zip(keys, gains, pairwise(sizes), strict=True)
    ]


def _outputs(layers: list[Any], x: Any) -> Any:
    for depth, layer in enumerate(layers):
        x = (jnp.tanh(x) if depth else x) @ layer["w"] + layer["b"]
    return x


def _cost(weights: Any, batch: Any) -> Any:
    log_chance = jnp.sum(batch["chosen"] * jax.nn.log_softmax(_outputs(weights["pi"], batch["seen"])), 1)
    ratio, advantage = jnp.exp(log_chance - batch["log_chance"]), batch["advantage"] - batch["advantage"].mean()
    advantage /= advantage.std(ddof=1) + 1e-8
    objective = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - CLIP, 1 + CLIP) * advantage)
    return jnp.mean(0.5 * (batch["target"] - _outputs(weights["v"], batch["seen"]).ravel()) ** 2 - objective)


def _adam(rate: float, learner: Any, batch: Any) -> Any:
    slopes, count = jax.grad(_cost)(learner["weights"], batch), learner["count"] + 1
    cut = jnp.minimum(0.5 / (jnp.sqrt(sum(jnp.sum(part * part) for part in jax.tree.leaves(slopes))) + 1e-6), 1)
    mean = jax.tree.map(lambda old, slope: 0.9 * old + (0.1 * cut) * slope, learner["mean"], slopes)
    square = jax.tree.map(lambda old, slope: 0.999 * old + (0.001 * cut**2) * slope**2, learner["square"], slopes)
    root = jnp.sqrt(1 - 0.999**count)
    stride, floor = rate * root / (1 - 0.9**count), 1e-5 * root
    moved = jax.tree.map(lambda w, m, s: w - stride * m / (jnp.sqrt(s) + floor), learner["weights"], mean, square)
    return {"weights": moved, "mean": mean, "square": square, "count": count}, None


def _rollout(world: World, weights: Any, own: Any, place: Any, noises: Any) -> Any:
    def play(place: Any, noise: Any) -> Any:
        state, clock = place
        logs = jax.nn.log_softmax(_outputs(weights["pi"], seen := world.show(state)))
        action = jnp.sum(jnp.cumsum(jnp.exp(logs))[:-1] < noise[4])
        state, reward, terminated = world.move(state, action, noise, own)
        goes_on = jnp.logical_not(terminated) & (clock + 1 < world.limit)
        step = {"seen": seen, "chosen": jax.nn.one_hot(action, world.actions), "log_chance": logs[action]}
        return (jnp.where(goes_on, state, world.reset(noise[:4])), goes_on * (clock + 1)), (step, reward, goes_on)

    def look_back(later: Any, now: Any) -> Any:
        advantage = now[0] + now[1] * later
        return advantage, advantage

    place, (steps, rewards, goes_on) = jax.lax.scan(play, place, noises)
    values = _outputs(weights["v"], jnp.concatenate([steps["seen"], world.show(place[0])[None]])).ravel()
    surprises = rewards + GAMMA * goes_on * values[1:] - values[:-1]
    _, advantage = jax.lax.scan(look_back, 0.0, (surprises, GAMMA * LAMBDA * goes_on), reverse=True)
    totals = jnp.array([rewards.sum(), jnp.sum(~goes_on)])
    return place, steps | {"advantage": advantage, "target": advantage + values[:-1]}, totals


def prepared(env: str, runs: int, steps: int, n_steps: int, batch_size: int, learning_rate: float, width: int) -> Any:
    """A function that trains the runs and gives their mean returns. Their first weights are drawn outside it."""
    world = WORLDS[env]()

    def begin(key: Any) -> Any:
        pi, v, own, place, rest = jax.random.split(key, 5)
        weights = {
            "pi": _first_weights(pi, [world.inputs, width, width, world.actions], 0.01),
            "v": _first_weights(v, [world.inputs, width, width, 1], 1.0),
        }
        blank = jax.tree.map(jnp.zeros_like, weights)
        learner = {"weights": weights, "mean": blank, "square": blank, "count": 0.0}
        return learner, (world.reset(jax.random.uniform(place, (4,))), 0), jax.random.normal(own, (10,)), rest

    def train(learner: Any, place: Any, own: Any, key: Any) -> Any:
        def improve(both: Any, key: Any) -> Any:
            (learner, place), (playing, shuffling) = both, jax.random.split(key)
            noises = jax.random.uniform(playing, (n_steps, 5), minval=1e-7)
            place, batch, totals = _rollout(world, learner["weights"], own, place, noises)
            order = jax.random.uniform(shuffling, (EPOCHS, n_steps)).argsort().reshape(-1, batch_size)
            minibatches = {name: column[order] for name, column in batch.items()}
            return (jax.lax.scan(partial(_adam, learning_rate), learner, minibatches)[0], place), totals

        reward, episodes = jax.lax.scan(improve, (learner, place), jax.random.split(key, steps // n_steps))[1].sum(0)
        return reward / episodes

    # Not jitted, since its QR decompositions then deadlock on two cores.
    start = jax.vmap(begin)(jax.random.split(jax.random.key(0), runs))
    compiled = jax.jit(jax.vmap(train)).lower(*start).compile()
    return lambda: np.asarray(compiled(*start))
