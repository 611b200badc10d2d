"""A policy's exact value as it is scored. With no time limit, that is within the steps at which episodes are cut."""

import numpy as np

from gym_bandits import exact
from gym_bandits.checks import Array
from gym_bandits.mdp import FiniteMDP

_USUAL_CUT = 10_000
_NEGLIGIBLE = 1e-20  # A chance that an episode goes on.
_CELLS = 2**17  # Of the matrices that are squared together, so that they stay in the processor's cache.


def value_within(mdp: FiniteMDP, policies: Array, cut: int) -> Array:
    """For policies as [..., observation, action]. It is finite even if one never ends an episode."""
    if mdp.limit:
        return np.asarray(exact.value(mdp, policies))
    batch = policies.reshape(-1, *policies.shape[-2:])
    if work_of_a_value(mdp) < mdp.state_count**3:
        return _by_sweeping(mdp, batch, cut).reshape(policies.shape[:-2])
    size = max(1, _CELLS // mdp.state_count**2)
    parts = [_by_doubling(mdp, batch[first : first + size], cut) for first in range(0, len(batch), size)]
    return np.concatenate(parts).reshape(policies.shape[:-2])


def work_of_a_value(mdp: FiniteMDP) -> int:
    """A model's size, in about the multiplications that one policy's value takes."""
    outcomes = len(mdp.state)
    return outcomes * mdp.limit if mdp.limit else min(outcomes * _USUAL_CUT, mdp.state_count**3)


def _by_doubling(mdp: FiniteMDP, policies: Array, cut: int) -> Array:
    """For few states. From the rewards and moves of n steps follow those of 2n: r + P r, and P²."""
    chances = policies[:, mdp.observations]  # [policy, state, action]
    rewards = (chances * mdp.mean_reward).sum(-1, keepdims=True)
    moves = np.zeros((len(policies), mdp.state_count, mdp.state_count))
    going_on = chances[:, mdp.state, mdp.action] * mdp.probability * ~mdp.terminated
    np.add.at(moves, (np.arange(len(policies))[:, None], mdp.state, mdp.next_state), going_on)
    values = np.zeros(len(policies))
    unfinished = np.arange(len(policies))
    within_cut = np.zeros_like(rewards)  # The values of as many steps as the cut's bits so far stand for.
    for bit in range(cut.bit_length()):
        goes_on = (mdp.start @ moves).sum(-1) > _NEGLIGIBLE
        if not goes_on.all():
            values[unfinished[~goes_on]] = (mdp.start @ rewards)[~goes_on, 0]
            unfinished, rewards, moves, within_cut = (
                part[goes_on] for part in (unfinished, rewards, moves, within_cut)
            )
        moves[moves < 1e-100] = 0  # Subnormal numbers are slow.
        if cut >> bit & 1:
            within_cut = rewards + moves @ within_cut
        rewards = rewards + moves @ rewards
        moves = moves @ moves
    values[unfinished] = (mdp.start @ within_cut)[:, 0]
    return values


def _by_sweeping(mdp: FiniteMDP, policies: Array, cut: int) -> Array:
    """Policies whose episodes have all ended long before the cut are spared the rest of the way."""
    early = mdp.replace(limit=min(cut, 500))
    values = exact.value(early, policies)
    goes_on = exact.value(early.replace(reward=mdp.terminated), policies) < 1 - 1e-12
    if goes_on.any():
        values[goes_on] = exact.value(mdp.replace(limit=cut), policies[goes_on])
    return np.asarray(values)
