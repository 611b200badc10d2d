"""Exact answers with no time limit, by linear solves. At γ = 1, episodes that never end need care."""

from collections.abc import Iterator

import numpy as np

from gym_bandits.checks import Array
from gym_bandits.exact.chains import Chain, can_reach, states_with, trapped
from gym_bandits.mdp import FiniteMDP, distances

_UNBOUNDED = "can go on for ever and keep collecting rewards, so it has no value; set a time limit, or gamma < 1"


def value(mdp: FiniteMDP, policies: Array, gamma: float) -> Array:
    return np.array([mdp.start @ chain.values() if chain else -np.inf for chain in _chains(mdp, policies, gamma)])


def state_values(mdp: FiniteMDP, policies: Array, gamma: float) -> Array:
    values = np.empty((len(policies), mdp.state_count))
    for index, policy in enumerate(policies):
        taken = policy[mdp.observations[mdp.state], mdp.action]
        live, stuck = _live_and_stuck(mdp, taken > 0, np.ones(mdp.state_count, bool), gamma)
        doomed = can_reach(mdp, taken > 0, stuck)
        values[index] = np.where(doomed, -np.inf, Chain(mdp, taken * mdp.probability, live & ~doomed, gamma).values())
    return values


def visited_values(mdp: FiniteMDP, policies: Array, gamma: float) -> tuple[Array, Array]:
    totals = np.zeros_like(policies)
    counts = np.zeros(policies.shape[:2])
    for index, chain in enumerate(_chains(mdp, policies, gamma)):
        if chain is None:
            raise ValueError(f"this policy {_UNBOUNDED}")
        visits = chain.visits(mdp.start)
        np.add.at(totals[index], mdp.observations, visits[:, None] * _action_values(mdp, chain.values(), gamma))
        np.add.at(counts[index], mdp.observations, visits)
    return totals, counts


def optimal_value(mdp: FiniteMDP, gamma: float) -> float:
    """Policy iteration. At γ = 1 it starts from a policy that ends, and idling for ever at no cost counts as ending."""
    states = np.arange(mdp.state_count)
    live = mdp.reachable
    allowed = np.ones(mdp.mean_reward.shape, bool)
    choice = np.zeros(len(states), int)
    if gamma == 1:
        idle = _can_idle(mdp)
        safe, allowed, choice = _ways_out(mdp, idle)
        if (mdp.reward[(live & ~safe)[mdp.state]] > 0).any():
            raise ValueError(f"a policy {_UNBOUNDED}")
        if mdp.start[~safe].any():
            return -np.inf
        live = live & safe & ~idle
    while True:
        used = mdp.action == choice[mdp.state]
        if gamma == 1 and trapped(mdp, used, live).any():
            raise ValueError(f"the best policy {_UNBOUNDED}")
        values = Chain(mdp, mdp.probability * used, live, gamma).values()
        action_values = np.where(allowed, _action_values(mdp, values, gamma), -np.inf)
        size = _action_values(mdp, np.abs(values), gamma)[states, choice] + 2 * np.abs(mdp.mean_reward).max(1)
        better = mdp.reachable & (action_values.max(1) > values + 1e-11 * size)
        if not better.any():
            return float(mdp.start @ values)
        live = live | better
        choice = np.where(better, action_values.argmax(1), choice)


def _chains(mdp: FiniteMDP, policies: Array, gamma: float) -> Iterator[Chain | None]:
    """The chain of each policy, or None where it may lose for ever."""
    used = np.empty(0, bool)
    for policy in policies:
        taken = policy[mdp.observations[mdp.state], mdp.action]
        if not np.array_equal(used, taken > 0):
            used = taken > 0
            live, stuck = _live_and_stuck(mdp, used, mdp.reachable_by(used), gamma)
        yield None if stuck.any() else Chain(mdp, taken * mdp.probability, live, gamma)


def _live_and_stuck(mdp: FiniteMDP, used: Array, among: Array, gamma: float) -> tuple[Array, Array]:
    """The states that can still meet a reward, and those of them that lose for ever."""
    live = among & can_reach(mdp, used, states_with(mdp, used & (mdp.reward != 0)))
    stuck = trapped(mdp, used, live) & (gamma == 1)
    if (mdp.reward[used & stuck[mdp.state]] > 0).any():
        raise ValueError(f"this policy {_UNBOUNDED}")
    return live, stuck


def _action_values(mdp: FiniteMDP, values: Array, gamma: float) -> Array:
    following = np.bincount(mdp.pair, mdp.probability * ~mdp.terminated * values[mdp.next_state])
    return np.asarray(mdp.mean_reward + gamma * following.reshape(mdp.mean_reward.shape))


def _stays_within(mdp: FiniteMDP, states: Array) -> Array:
    """[state, action]: whether every outcome ends the episode or lands in `states`."""
    return np.asarray(np.bincount(mdp.pair, ~mdp.terminated & ~states[mdp.next_state]) == 0).reshape(
        -1, mdp.action_count
    )


def _can_idle(mdp: FiniteMDP) -> Array:
    """The states from which some policy expects no reward ever again."""
    idle = np.ones(mdp.state_count, bool)
    while not np.array_equal(idle, still := (_stays_within(mdp, idle) & (mdp.mean_reward == 0)).any(1)):
        idle = still
    return idle


def _ways_out(mdp: FiniteMDP, idle: Array) -> tuple[Array, Array, Array]:
    """The states that can surely end or idle, the actions that keep it so, and one such action that nears the exit."""
    safe = np.ones(mdp.state_count, bool)
    exit_ = mdp.state_count
    target = np.where(mdp.terminated, exit_, mdp.next_state)
    while True:
        allowed = _stays_within(mdp, safe) & safe[:, None]
        used = allowed.ravel()[mdp.pair]
        steps = distances(target[used], mdp.state[used], np.append(idle, True))
        if np.array_equal(safe, np.isfinite(steps[:-1])):
            nearing = np.bincount(mdp.pair, mdp.probability * (steps[target] < steps[mdp.state]))
            return safe, allowed, (allowed * nearing.reshape(allowed.shape)).argmax(1)
        safe = np.isfinite(steps[:-1])
