"""Values and gradients: check the arguments, then sweep (with a time limit) or solve (without one)."""

from types import ModuleType
from typing import Any

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.exact import limited
from gym_bandits.mdp import FiniteMDP
from gym_bandits.reductions import across
lazy from gym_bandits.exact import endless


def value(mdp: FiniteMDP, policy: Any, gamma: float = 1.0) -> Any:
    """J, the expected return. It is −inf for a policy that may never end and keeps losing."""
    policy = _policy(mdp, policy)
    values = _solver(mdp).value(mdp, _batch(policy), checks.number("gamma", gamma, 0, 1))
    return values.reshape(policy.shape[:-2])[()]


def state_values(mdp: FiniteMDP, policy: Any, gamma: float = 1.0) -> Array:
    """[state]: J, for an episode that starts there."""
    policy = _policy(mdp, policy)
    values = _solver(mdp).state_values(mdp, _batch(policy), checks.number("gamma", gamma, 0, 1))
    return np.asarray(values.reshape(*policy.shape[:-2], mdp.state_count))


def optimal_value(mdp: FiniteMDP, gamma: float = 1.0) -> float:
    """The best J of an agent that sees the state and the clock: an upper bound for every policy."""
    return float(_solver(mdp).optimal_value(mdp, checks.number("gamma", gamma, 0, 1)))


def best_value(mdp: FiniteMDP) -> float:
    """The undiscounted J to aim for: what an aliased model declares, otherwise `optimal_value`."""
    return optimal_value(mdp) if mdp.best_value is None else mdp.best_value


def gradient(mdp: FiniteMDP, preferences: Any, gamma: float = 1.0, natural: bool = False) -> Array:
    """dJ/dH(o, a) = π(a|o) Σ_t Σ_{s shows o} γᵗ Pr(s_t = s) (q_t(s, a) − v_t(s)), for π = softmax(H).

    The natural gradient divides out π and the visits, which leaves each action's mean advantage.
    """
    policy = softmax(table(mdp, "preferences", preferences))
    action_values, counts = visited_values(mdp, policy, gamma)
    advantages = action_values - (policy * action_values).sum(-1, keepdims=True)
    return _per_visit(advantages, counts) if checks.flag("natural", natural) else policy * advantages


def observation_values(mdp: FiniteMDP, policy: Any, gamma: float = 1.0) -> Array:
    """[observation]: the mean return that follows a visit, with a visit at time t weighted by γᵗ."""
    policy = _policy(mdp, policy)
    return (policy * _per_visit(*visited_values(mdp, policy, gamma))).sum(-1)  # type: ignore[no-any-return]


def visits(mdp: FiniteMDP, policy: Any) -> Array:
    """[observation]: how often an episode meets each, on average."""
    policy = _policy(mdp, policy)
    if mdp.limit:
        return limited.visits(mdp, _batch(policy)).reshape(policy.shape[:-1])
    # The solver skips states from which no reward can follow, so give every step one.
    return visited_values(mdp.replace(reward=-1.0), policy, 1.0)[1][..., 0]


def entropy(mdp: FiniteMDP, policy: Any) -> Any:
    """The policy's entropy in nats, averaged over the observations at which an agent can have to act."""
    return unchecked_entropy(mdp, _policy(mdp, policy))


def unchecked_entropy(mdp: FiniteMDP, policy: Array) -> Any:
    logs = np.maximum(policy, 1e-300)
    each = np.einsum("...a,...a->...", policy, np.log(logs, out=logs))
    return -each.take(np.unique(mdp.observations[mdp.reachable]), -1).mean(-1)[()]


def softmax(preferences: Array) -> Array:
    """No probability is exactly 0, as in the mathematics."""
    preferences = np.ascontiguousarray(preferences)  # NumPy's order of summing, and so the last bit, follows layout.
    weights = np.maximum(np.exp(preferences - across(np.maximum, preferences)[..., None]), 1e-300)
    return np.asarray(weights / across(np.add, weights)[..., None])


def table(mdp: FiniteMDP, name: str, values: Any) -> Array:
    """`values` as a finite [..., observation, action] array."""
    return _shaped(mdp, name, checks.finite(name, values))


def visited_values(mdp: FiniteMDP, policy: Array, gamma: float) -> tuple[Array, Array]:
    """Σ γᵗ Pr(s_t = s) q_t(s, a) and Σ γᵗ Pr(s_t = s), over all times and the states of each observation."""
    action_values, counts = _solver(mdp).visited_values(mdp, _batch(policy), checks.number("gamma", gamma, 0, 1))
    return action_values.reshape(policy.shape), counts.reshape((*policy.shape[:-1], 1))


def _policy(mdp: FiniteMDP, policy: Any) -> Array:
    return checks.distribution("policy", _shaped(mdp, "policy", checks.floats("policy", policy)))


def _shaped(mdp: FiniteMDP, name: str, array: Array) -> Array:
    if array.shape[-2:] != (shape := (_checked(mdp).observation_count, mdp.action_count)):
        raise ValueError(f"{name} must have shape [observation, action] = {shape}, not {array.shape}")
    return array


def _per_visit(totals: Array, counts: Array) -> Array:
    return np.asarray(totals / np.where(counts > 0, counts, np.inf))


def _batch(policy: Array) -> Array:
    return policy.reshape(-1, *policy.shape[-2:])


def _checked(mdp: FiniteMDP) -> FiniteMDP:
    if not isinstance(mdp, FiniteMDP):
        raise ValueError(f"mdp must be a FiniteMDP, such as exact.model(env), not {mdp!r}")
    return mdp


def _solver(mdp: FiniteMDP) -> ModuleType:
    if _checked(mdp).limit is not None:
        return limited
    return endless
