"""Exact answers under a time limit, by one sweep over the outcomes for each step. Policies are on the last axis."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array, Numbers
from gym_bandits.compiled import entry, inline
from gym_bandits.compiled.lanes import LANES, Place, read, write
from gym_bandits.compiled.views import aligned_zeros
from gym_bandits.mdp import FiniteMDP

MOST_WORK = 10**11  # Outcomes × time limit: a few minutes for one policy.
_CELLS = 2_000_000  # Of working memory for a batch of policies, or for a stretch of sweeps.
_MOST_LAYER_CELLS = 10**8
_CACHED_CELLS = 15_000  # A batch of small policies grows to this, which spares calls and stays in the cache.


class Flow(NamedTuple):
    """Where episodes are at time t, and sums over the times before."""

    present: Array  # [state, policy]: γᵗ Pr(s_t = s).
    arriving: Array
    visits: Array  # [observation, policy]: Σ γᵗ Pr(s_t = s).
    action_values: Array  # [observation, action, policy]: Σ γᵗ Pr(s_t = s) q_t(s, a).

    @classmethod
    def from_start(cls, mdp: FiniteMDP, policies: int) -> Flow:
        present, arriving = (aligned_zeros((mdp.state_count, policies)) for _ in range(2))
        present[:], table = mdp.start[:, None], (mdp.observation_count, mdp.action_count, policies)
        return cls(present, arriving, aligned_zeros((mdp.observation_count, policies)), aligned_zeros(table))


class Transitions(NamedTuple):
    """The outcomes that let an episode go on."""

    offsets: Array  # [state × action + 1]
    next_state: Array
    weight: Array  # γ × probability
    reward: Array  # [state, action]
    observations: Array  # [state]

    @classmethod
    def of(cls, mdp: FiniteMDP, gamma: float) -> Transitions:
        sizes = len(mdp.state), mdp.limit or 0
        checks.fits("the work of an exact answer, outcomes × time limit,", *sizes, most=MOST_WORK)
        going = ~mdp.terminated
        offsets = np.append(0, np.cumsum(going))[mdp.offsets].astype(np.uint64)
        next_state = mdp.next_state[going].astype(np.uint32)
        observations = mdp.observations.astype(np.uint32)
        return cls(offsets, next_state, gamma * mdp.probability[going], mdp.mean_reward, observations)

    def action_value(self, state: int, action: int, following: Array, place: Place) -> Numbers:
        """q(s, a) = r(s, a) + γ Σ p(s'|s, a) v(s')."""
        value = self.reward[state, action]
        for outcome in self.outcomes(state, action):
            value += self.weight[outcome] * read(following[self.next_state[outcome]], place)
        return value

    def sweep_back(self, policies: Array, layers: Array, steps: int, place: Place) -> None:
        """From v in layer 0, fill each next layer (wrapping round) with v for one more step to go."""
        for step in range(steps):
            following = layers[step % len(layers)]
            values = layers[(step + 1) % len(layers)]
            for state in range(len(values)):
                policy = policies[self.observations[state]]
                value = 0.0
                for action in range(len(policy)):
                    value += read(policy[action], place) * self.action_value(state, action, following, place)
                write(values[state], place, value)

    def sweep_forward(self, policies: Array, steps: int, flow: Flow, layers: Array, place: Place) -> None:
        """Carry the flow on. Its action values are added up too, if there are `layers` of v from `sweep_back`."""
        for steps_after in range(steps - 1, -1, -1):
            for state in range(len(flow.present)):
                observation = self.observations[state]
                present = read(flow.present[state], place)
                _add(flow.visits[observation], place, present)
                for action in range(policies.shape[1]):
                    if len(layers):
                        value = self.action_value(state, action, layers[steps_after], place)
                        _add(flow.action_values[observation, action], place, present * value)
                    taken = present * read(policies[observation, action], place)
                    for outcome in self.outcomes(state, action):
                        _add(flow.arriving[self.next_state[outcome]], place, self.weight[outcome] * taken)
            for state in range(len(flow.present)):
                write(flow.present[state], place, read(flow.arriving[state], place))
                write(flow.arriving[state], place, 0.0)

    def outcomes(self, state: int, action: int) -> range:
        pair = np.uint64(state * self.reward.shape[1] + action)
        return range(self.offsets[pair], self.offsets[pair + np.uint64(1)])


def value(mdp: FiniteMDP, policies: Array, gamma: float) -> Array:
    return _in_batches(mdp, policies, partial(_start_values, mdp, Transitions.of(mdp, gamma)))


def state_values(mdp: FiniteMDP, policies: Array, gamma: float) -> Array:
    return _in_batches(mdp, policies, partial(_values, mdp, Transitions.of(mdp, gamma)))


def optimal_value(mdp: FiniteMDP, gamma: float) -> float:
    model = Transitions.of(mdp, gamma)
    layers = np.zeros((2, mdp.state_count, 1))
    for steps in stretches(mdp.limit, len(mdp.state)):
        _sweep_greedily(model, layers, steps)
    return float(_from_the_start(mdp, layers[(mdp.limit or 0) % 2])[0])


def visits(mdp: FiniteMDP, policies: Array) -> Array:
    return _in_batches(mdp, policies, partial(_visits, mdp, Transitions.of(mdp, 1.0)))


def visited_values(mdp: FiniteMDP, policies: Array, gamma: float) -> tuple[Array, Array]:
    both = _in_batches(mdp, policies, partial(_action_values_and_visits, mdp, Transitions.of(mdp, gamma)))
    return both[..., :-1], both[..., -1]


def _in_batches(mdp: FiniteMDP, policies: Array, answer: Callable[[Array], Array]) -> Array:
    """`answer` takes and gives policies on the last axis: one at a time, or a lane each."""
    cells = LANES * mdp.state_count * mdp.action_count
    strips = min(math.ceil(len(policies) / LANES), max(1, _CACHED_CELLS // cells))
    has_room = cells <= _CELLS and LANES * mdp.state_count * math.isqrt(mdp.limit or 0) <= _MOST_LAYER_CELLS
    size = strips * LANES if len(policies) > 2 and has_room else 1
    batch = aligned_zeros((*policies.shape[1:], size))
    parts = []
    for first in range(0, len(policies) or 1, size):
        chosen = policies[first : first + size]
        batch[..., : len(chosen)] = chosen.transpose(1, 2, 0)
        parts.append(answer(batch)[..., : len(chosen)])
    return np.ascontiguousarray(np.moveaxis(np.concatenate(parts, -1), -1, 0))


def _values(mdp: FiniteMDP, model: Transitions, policies: Array) -> Array:
    layers = aligned_zeros((2, mdp.state_count, policies.shape[2]))
    for steps in stretches(mdp.limit, len(mdp.state) * policies.shape[2]):
        _sweep_back(model, policies, layers, steps)
    return np.asarray(layers[(mdp.limit or 0) % 2])


def _start_values(mdp: FiniteMDP, model: Transitions, policies: Array) -> Array:
    return _from_the_start(mdp, _values(mdp, model, policies))


def _from_the_start(mdp: FiniteMDP, values: Array) -> Array:
    """A running sum adds in one order whatever the batch's size, so a policy's value does not depend on its company."""
    return np.asarray((mdp.start[:, None] * values).cumsum(0)[-1])


def _visits(mdp: FiniteMDP, model: Transitions, policies: Array) -> Array:
    flow = Flow.from_start(mdp, policies.shape[2])
    for steps in stretches(mdp.limit, len(mdp.state) * policies.shape[2]):
        _sweep_forward(model, policies, steps, flow, np.zeros((0, 0, 0)))
    return flow.visits


def _action_values_and_visits(mdp: FiniteMDP, model: Transitions, policies: Array) -> Array:
    """Visits run forward in time and values backward, so values are kept at checkpoints and swept again between."""
    shape = (mdp.state_count, policies.shape[2])
    limit = mdp.limit or 0
    stretch = min(limit, max(math.isqrt(limit), _CELLS // math.prod(shape)))
    checks.fits("the gradient's memory, states × √limit,", *shape, stretch, most=_MOST_LAYER_CELLS)
    layers = aligned_zeros((stretch + 1, *shape))
    flow = Flow.from_start(mdp, shape[1])
    checkpoints = [(0, layers[0].copy())]
    for steps_left in range(stretch, limit, stretch):
        layers[0] = checkpoints[-1][1]
        _sweep_back(model, policies, layers, stretch)
        checkpoints.append((steps_left, layers[stretch].copy()))
    for steps_left, layers[0] in reversed(checkpoints):
        steps = min(stretch, limit - steps_left)
        _sweep_back(model, policies, layers, steps - 1)
        _sweep_forward(model, policies, steps, flow, layers)
    return np.concatenate([flow.action_values, flow.visits[:, None]], 1)


def stretches(limit: int | None, work: int) -> Iterator[int]:
    """A time limit in even numbers of steps, each of this much work. Between them Python gets a turn for Ctrl-C."""
    limit = limit or 0
    stretch = 2 * max(1, 10**7 // max(1, work))
    return (min(stretch, limit - done) for done in range(0, limit, stretch))


@inline
def _add(row: Array, place: Place, value: Numbers) -> None:
    write(row, place, read(row, place) + value)


@entry
def _sweep_greedily(model: Transitions, layers: Array, steps: int) -> None:
    """As `sweep_back`, for the policy that takes the best action at every state and time."""
    for step in range(steps):
        following = layers[step % 2]
        values = layers[(step + 1) % 2]
        for state in range(len(values)):
            values[state, 0] = -np.inf
            for action in range(model.reward.shape[1]):
                values[state, 0] = max(values[state, 0], model.action_value(state, action, following, 0))


@entry
def _sweep_back(model: Transitions, policies: Array, layers: Array, steps: int) -> None:
    if policies.shape[2] == 1:
        model.sweep_back(policies, layers, steps, 0)
    for strip in range(policies.shape[2] // LANES):
        model.sweep_back(policies, layers, steps, slice(strip * LANES, (strip + 1) * LANES))


@entry
def _sweep_forward(model: Transitions, policies: Array, steps: int, flow: Flow, layers: Array) -> None:
    if policies.shape[2] == 1:
        model.sweep_forward(policies, steps, flow, layers, 0)
    for strip in range(policies.shape[2] // LANES):
        model.sweep_forward(policies, steps, flow, layers, slice(strip * LANES, (strip + 1) * LANES))
