"""Exact answers under a time limit, by one sweep over the outcomes for each step. Policies are on the last axis."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.mdp import FiniteMDP

MOST_WORK = 10**11  # Outcomes × time limit: a few minutes for one policy.
_CELLS = 2_000_000  # Of working memory for a batch of policies, or for a stretch of sweeps.


class Transitions(NamedTuple):
    """The outcomes that let an episode go on."""

    offsets: Array  # [state × action + 1]
    next_state: Array
    weight: Array  # γ × probability
    reward: Array  # [state, action]
    observations: Array  # [state]

    def action_value(self, state: int, action: int, following: Array, out: Array) -> None:
        """q(s, a) = r(s, a) + γ Σ p(s'|s, a) v(s'), for each policy."""
        pair, reward = state * self.reward.shape[1] + action, self.reward[state, action]
        for policy in range(len(out)):
            out[policy] = reward
        for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
            weight, successor = self.weight[outcome], self.next_state[outcome]
            for policy in range(len(out)):
                out[policy] += weight * following[successor, policy]

    def carry(self, state: int, action: int, chances: Array, arriving: Array) -> None:
        """Share out each policy's chance of this state and action among the states that follow."""
        pair = state * self.reward.shape[1] + action
        for outcome in range(self.offsets[pair], self.offsets[pair + 1]):
            weight, successor = self.weight[outcome], self.next_state[outcome]
            for policy in range(len(chances)):
                arriving[successor, policy] += weight * chances[policy]

    def arrive(self, present: Array, arriving: Array, visits: Array) -> None:
        """Count the present step's visits, and go on to the next."""
        for state in range(len(present)):
            for policy in range(present.shape[1]):
                visits[self.observations[state], policy] += present[state, policy]
                present[state, policy], arriving[state, policy] = arriving[state, policy], 0.0


def value(mdp: FiniteMDP, policies: Array, gamma: float) -> Array:
    model, values = _transitions(mdp, gamma), np.empty(len(policies))
    for chosen, batch in _batches(mdp, policies):
        values[chosen] = _start_value(mdp, model, batch, greedy=False)
    return values


def state_values(mdp: FiniteMDP, policies: Array, gamma: float) -> Array:
    model = _transitions(mdp, gamma)
    return np.concatenate([_values(mdp, model, batch, greedy=False).T for _, batch in _batches(mdp, policies)])


def optimal_value(mdp: FiniteMDP, gamma: float) -> float:
    return float(_start_value(mdp, _transitions(mdp, gamma), np.empty((0, 0, 1)), greedy=True)[0])


def visits(mdp: FiniteMDP, policies: Array) -> Array:
    model, counts = _transitions(mdp, 1.0), np.empty(policies.shape[:2])
    for chosen, batch in _batches(mdp, policies):
        present, met = np.repeat(mdp.start[:, None], batch.shape[2], 1), np.zeros((len(batch), batch.shape[2]))
        for steps in _stretches(mdp, batch):
            _sweep_visits(model, batch, steps, present, np.zeros(present.shape), met, np.empty(batch.shape[2]))
        counts[chosen] = met.T
    return counts


def visited_values(mdp: FiniteMDP, policies: Array, gamma: float) -> tuple[Array, Array]:
    """Visits run forward in time and values backward, so values are kept at checkpoints and swept again between."""
    model, limit = _transitions(mdp, gamma), mdp.limit or 0
    action_values, visits = np.empty_like(policies), np.empty(policies.shape[:2])
    for chosen, batch in _batches(mdp, policies):
        shape = (mdp.state_count, batch.shape[2])
        stretch = min(limit, max(math.isqrt(limit), _CELLS // math.prod(shape)))
        checks.fits("the gradient's memory, states × √limit,", *shape, stretch, most=10**8)
        layers, scratch = np.zeros((stretch + 1, *shape)), np.empty(shape[1])
        checkpoints = [(0, layers[0].copy())]
        for steps_left in range(stretch, limit, stretch):
            layers[0] = checkpoints[-1][1]
            _sweep_back(model, batch, layers, stretch, False, scratch)
            checkpoints.append((steps_left, layers[stretch].copy()))
        present = np.repeat(mdp.start[:, None], shape[1], 1)
        totals, counts = np.zeros_like(batch), np.zeros((len(batch), shape[1]))
        for steps_left, layers[0] in reversed(checkpoints):
            steps = min(stretch, limit - steps_left)
            _sweep_back(model, batch, layers, steps - 1, False, scratch)
            _sweep_forward(model, batch, layers[:steps], present, np.zeros(shape), totals, counts, scratch)
        action_values[chosen], visits[chosen] = totals.transpose(2, 0, 1), counts.T
    return action_values, visits


def _start_value(mdp: FiniteMDP, model: Transitions, policies: Array, greedy: bool) -> Array:
    # A running sum adds in one order whatever the batch's size, so a policy's value does not depend on its company.
    return np.asarray((mdp.start[:, None] * _values(mdp, model, policies, greedy)).cumsum(0)[-1])


def _values(mdp: FiniteMDP, model: Transitions, policies: Array, greedy: bool) -> Array:
    """[state, policy]"""
    layers, scratch = np.zeros((2, mdp.state_count, policies.shape[2])), np.empty(policies.shape[2])
    for steps in _stretches(mdp, policies):
        _sweep_back(model, policies, layers, steps, greedy, scratch)
    return np.asarray(layers[(mdp.limit or 0) % 2])


def _stretches(mdp: FiniteMDP, policies: Array) -> Iterator[int]:
    """The time limit in even numbers of steps, between which Python gets a turn for Ctrl-C."""
    limit, stretch = mdp.limit or 0, 2 * max(1, 10**7 // (len(mdp.state) * policies.shape[2]))
    return (min(stretch, limit - done) for done in range(0, limit, stretch))


def _transitions(mdp: FiniteMDP, gamma: float) -> Transitions:
    checks.fits("the work of an exact answer, outcomes × time limit,", len(mdp.state), mdp.limit or 0, most=MOST_WORK)
    going = ~mdp.terminated
    offsets = np.append(0, np.cumsum(going))[mdp.offsets].astype(np.uint64)
    next_state, observations = mdp.next_state[going].astype(np.uint32), mdp.observations.astype(np.uint32)
    return Transitions(offsets, next_state, gamma * mdp.probability[going], mdp.mean_reward, observations)


def _batches(mdp: FiniteMDP, policies: Array) -> Iterator[tuple[slice, Array]]:
    size = max(1, min(256, _CELLS // (mdp.state_count * mdp.action_count)))
    for first in range(0, len(policies), size):
        chosen = slice(first, first + size)
        yield chosen, policies[chosen].transpose(1, 2, 0).copy()


@entry
def _sweep_back(model: Transitions, policies: Array, layers: Array, steps: int, greedy: bool, q: Array) -> None:
    """From v in layer 0, fill each next layer (wrapping round) with v for one more step to go."""
    for step in range(steps):
        following, values = layers[step % len(layers)], layers[(step + 1) % len(layers)]
        for state in range(len(values)):
            observation = model.observations[state]
            for policy in range(len(q)):
                values[state, policy] = -np.inf if greedy else 0.0
            for action in range(model.reward.shape[1]):
                model.action_value(state, action, following, q)
                if greedy:
                    values[state, 0] = max(values[state, 0], q[0])
                    continue
                for policy in range(len(q)):
                    values[state, policy] += policies[observation, action, policy] * q[policy]


@entry
def _sweep_forward(
    model: Transitions,
    policies: Array,
    layers: Array,
    present: Array,
    arriving: Array,
    totals: Array,
    visits: Array,
    q: Array,
) -> None:
    """Carry `present`, γᵗ Pr(s_t = s), one step on for each layer, adding up the visits and their action values."""
    actions = model.reward.shape[1]
    for layer in range(len(layers) - 1, -1, -1):
        for state in range(len(present)):
            observation = model.observations[state]
            for action in range(actions):
                model.action_value(state, action, layers[layer], q)
                for policy in range(len(q)):
                    totals[observation, action, policy] += present[state, policy] * q[policy]
                    q[policy] = present[state, policy] * policies[observation, action, policy]
                model.carry(state, action, q, arriving)
        model.arrive(present, arriving, visits)


@entry
def _sweep_visits(
    model: Transitions, policies: Array, steps: int, present: Array, arriving: Array, visits: Array, chances: Array
) -> None:
    """The same without the values."""
    for _ in range(steps):
        for state in range(len(present)):
            observation = model.observations[state]
            for action in range(model.reward.shape[1]):
                for policy in range(len(chances)):
                    chances[policy] = present[state, policy] * policies[observation, action, policy]
                model.carry(state, action, chances, arriving)
        model.arrive(present, arriving, visits)
