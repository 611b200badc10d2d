"""The exact mean and variance of a one-episode gradient estimate.

An estimate is built from sums over the rest of the episode, and each of those obeys a linear recursion such as
G = r + γ G'. So the product of any two obeys one too, and their expectations are the values of a larger linear system.
"""

from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.exact.answers import gradient, softmax, table
from gym_bandits.mdp import FiniteMDP

MOST_WORK = 10**10  # Outcomes × time limit × observations × actions: a minute or so.


class Moments(NamedTuple):
    """Each is [observation, action]."""

    mean: Array
    variance: Array
    bias: Array


class Term(NamedTuple):
    """factor × a product of this step's r, ψ = ∂ log π(a|o)/∂H and baseline b × a sum from the next step on."""

    factor: float
    now: str
    later: str


def estimator_moments(
    mdp: FiniteMDP,
    preferences: Any,
    returns: str = "to_go",
    baseline: Any = 0.0,
    gamma: float = 1.0,
    discount_steps: bool = True,
) -> Moments:
    """Moments of Σ_t γᵗ ψ_t (G_t − b_t) for "to_go", where `discount_steps` keeps the γᵗ, or Σ_t ψ_t (G_0 − b_t).

    `baseline` is a number, or one for each observation.
    """
    policy, gamma = softmax(table(mdp, "preferences", preferences)), checks.number("gamma", gamma, 0, 1)
    baseline = checks.finite("baseline", baseline)
    if baseline.shape not in ((), (mdp.observation_count,)):
        raise ValueError(f"baseline must be a number or one for each of {mdp.observation_count} observations")
    sizes = len(mdp.state), mdp.limit or mdp.state_count, mdp.observation_count, mdp.action_count
    checks.fits("the work of exact moments, outcomes × horizon × observations × actions,", *sizes, most=MOST_WORK)
    checks.fits("the memory of exact moments, outcomes × actions,", len(mdp.state), mdp.action_count, most=2 * 10**6)
    step_weight = gamma if checks.flag("discount_steps", discount_steps) else 1.0
    sums = _recursions(checks.choice("returns", returns, ("to_go", "total")), gamma, step_weight)

    mean, square = np.zeros((2, *policy.shape))
    baseline = np.broadcast_to(baseline, mdp.observation_count)
    seen = np.unique(mdp.observations[mdp.reachable])
    size = max(1, 100_000 // (len(mdp.state) * mdp.action_count))
    for index in np.ndindex(policy.shape[:-2]):
        if mdp.limit is None:
            _require_an_end(mdp, policy[index])
        for first in range(0, len(seen), size):
            observations = seen[first : first + size]
            moment = _expected_products(mdp, policy[index], baseline, sums, observations)
            mean[index][observations] = moment["1", "X"] - moment.get(("1", "Y"), 0)
            square[index][observations] = moment["X", "X"] - 2 * moment.get(("X", "Y"), 0) + moment.get(("Y", "Y"), 0)
    return Moments(mean, np.maximum(square - mean**2, 0), mean - gradient(mdp, preferences, gamma))


def _recursions(returns: str, gamma: float, step_weight: float) -> dict[str, list[Term]]:
    """The estimate is X − Y."""
    sums = {"1": [Term(1, "", "1")], "G": [Term(1, "r", "1"), Term(gamma, "", "G")]}
    score_times_return = [Term(1, "ψr", "1"), Term(gamma, "ψ", "G")]
    if returns == "to_go":
        return sums | {"X": [*score_times_return, Term(-1, "ψb", "1"), Term(step_weight, "", "X")]}
    return sums | {
        "X": [*score_times_return, Term(1, "r", "Z"), Term(gamma, "", "X")],  # Z G
        "Y": [Term(1, "ψb", "1"), Term(1, "", "Y")],
        "Z": [Term(1, "ψ", "1"), Term(1, "", "Z")],
    }


def _expected_products(
    mdp: FiniteMDP, policy: Array, baseline: Array, sums: dict[str, list[Term]], observations: Array
) -> dict[tuple[str, ...], Array]:
    """E[product of two sums] at the start, for the gradient's components [observations, action].

    The unknowns are u[product, state, component], and u = shared u + own u + constant. Terms with ψ are a
    component's own, and vanish away from its observation.
    """
    from scipy import sparse
    from scipy.sparse.linalg import splu

    products: list[Any] = list(combinations_with_replacement(sorted(sums), 2))[1:]  # E[1 × 1] is known.
    seen, states, actions = mdp.observations[mdp.state], mdp.state_count, mdp.action_count
    chance = policy[seen, mdp.action] * mdp.probability * mdp.reachable[mdp.state]
    reward_moments = [1.0, mdp.reward, mdp.reward**2 + mdp.reward_std**2]
    near = np.flatnonzero(np.isin(seen, observations))[:, None]
    component = np.searchsorted(observations, seen[near]) * actions + np.arange(actions)
    score = (mdp.action[near] == np.arange(actions)) - policy[seen[near[:, 0]]]

    height, width = len(products) * states, len(observations) * actions
    constant, shared, own = np.zeros((height, width)), [], []
    for index, (left, right) in enumerate(products):
        for one, other in product(sums[left], sums[right]):
            now, later = one.now + other.now, tuple(sorted((one.later, other.later)))
            weight = one.factor * other.factor * chance * reward_moments[now.count("r")]
            weight = weight * baseline[seen] ** now.count("b")
            row = index * states + mdp.state
            if later == ("1", "1") and "ψ" in now:
                np.add.at(constant, (row[near], component), weight[near] * score ** now.count("ψ"))
            elif later == ("1", "1"):
                constant += np.bincount(row, weight, height)[:, None]
            else:
                weight, column = weight * ~mdp.terminated, products.index(later) * states + mdp.next_state
                if "ψ" in now:
                    place = row[near] * width + component, column[near] * width + component
                    own.append((weight[near] * score ** now.count("ψ"), *place))
                else:
                    shared.append((weight, row, column))

    def matrix(entries: list[Any], size: int) -> Any:
        weights, rows, columns = (np.concatenate(part, axis=None) for part in zip(*entries, strict=True))
        kept = weights != 0
        return sparse.csr_array((weights[kept], (rows[kept], columns[kept])), (size, size))

    shared_matrix, own_matrix = matrix(shared, height), matrix(own, height * width).tocoo()
    if mdp.limit is None:
        system = sparse.eye_array(height * width) - sparse.kron(shared_matrix, sparse.eye_array(width)) - own_matrix
        # Diagonal pivots keep the products apart. They differ in scale by many digits, and row swaps would mix them.
        unknowns = splu(system.tocsc(), diag_pivot_thresh=0).solve(constant.ravel())
    else:
        unknowns = np.zeros_like(constant)
        for _ in range(mdp.limit):
            unknowns = shared_matrix @ unknowns + (own_matrix @ unknowns.ravel()).reshape(height, width) + constant
    at_start = mdp.start @ unknowns.reshape(len(products), states, width)
    return dict(zip(products, at_start.reshape(len(products), -1, actions), strict=True))


def _require_an_end(mdp: FiniteMDP, policy: Array) -> None:
    from gym_bandits.exact.chains import LONGEST_SOLVABLE, Chain, trapped

    chance = policy[mdp.observations[mdp.state], mdp.action] * mdp.probability
    endless = trapped(mdp, chance > 0, mdp.reachable).any()
    if endless or Chain(mdp, chance, mdp.reachable, 1.0).visits(mdp.start).sum() > LONGEST_SOLVABLE:
        raise ValueError("this policy's episodes may never or hardly ever end, so moments need a time limit")
