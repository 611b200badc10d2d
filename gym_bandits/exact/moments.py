"""The exact mean and variance of a one-episode gradient estimate.

An estimate is built from sums over the rest of the episode, and each of those obeys a linear recursion such as
G = r + γ G'. So the product of any two obeys one too, and their expectations are the values of a larger linear system.
"""

from itertools import combinations_with_replacement, product
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.sparse.linalg import splu

from gym_bandits import checks
from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.compiled.lanes import LANES, read, write
from gym_bandits.compiled.views import aligned_zeros, flattened
from gym_bandits.exact.answers import gradient, softmax, table
from gym_bandits.exact.limited import stretches
from gym_bandits.mdp import FiniteMDP
lazy from gym_bandits.exact.chains import LONGEST_SOLVABLE, Chain, trapped

MOST_WORK = 10**10  # Outcomes × time limit × observations × actions.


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


class Entries(NamedTuple):
    """Of a sparse matrix."""

    weight: Array
    row: Array
    column: Array


class SparseRows(NamedTuple):
    """Entries that are sorted by row."""

    weight: Array
    begins: Array  # [row + 1]
    column: Array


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
    policy = softmax(table(mdp, "preferences", preferences))
    gamma = checks.number("gamma", gamma, 0, 1)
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
    for index in np.ndindex(policy.shape[:-2]):
        if mdp.limit is None:
            _require_an_end(mdp, policy[index])
        moment = _expected_products(mdp, policy[index], baseline, sums)
        mean[index] = moment["1", "X"] - moment.get(("1", "Y"), 0)
        square[index] = moment["X", "X"] - 2 * moment.get(("X", "Y"), 0) + moment.get(("Y", "Y"), 0)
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
    mdp: FiniteMDP, policy: Array, baseline: Array, sums: dict[str, list[Term]]
) -> dict[tuple[str, ...], Array]:
    """E[product of two sums] at the start, for each of the gradient's components [observation, action].

    The unknowns are u[product and state, component], with a last row of ones, and u = shared u + own u. Terms with ψ
    are a component's own, and vanish away from its observation.
    """
    products: list[Any] = list(combinations_with_replacement(sorted(sums), 2))[1:]  # E[1 × 1] is the last row.
    met = np.flatnonzero(mdp.reachable[mdp.state])
    states = int(mdp.reachable.sum())
    seen = mdp.observations[mdp.state[met]]
    taken = mdp.action[met]
    weights, rows, columns, powers = _terms(mdp, met, policy, baseline, sums, products)
    is_own = powers > 0
    ones = len(products) * states
    is_shared = ~is_own[:, None] & (weights != 0)
    shared = sparse.csr_array((weights[is_shared], (rows[is_shared], columns[is_shared])), (ones + 1, ones + 1))

    at_start = np.zeros((len(products), *policy.shape))
    components = np.argwhere(np.isin(np.indices(policy.shape)[0], seen))
    for first in range(0, len(components), LANES):
        observation, action = components[first : first + LANES].T
        near, lane = np.nonzero(seen[:, None] == observation)
        score = (taken[near] == action[lane]) - policy[observation[lane], action[lane]]
        chosen: Any = np.ix_(is_own, near)
        places = (rows[chosen] * LANES + lane).ravel(), (columns[chosen] * LANES + lane).ravel()
        own = Entries((weights[chosen] * score ** powers[is_own, None]).ravel(), *places)
        unknowns = _solve(shared, own, mdp.limit)[:ones, : len(action)].reshape(len(products), states, -1)
        at_start[:, observation, action] = mdp.start[mdp.reachable] @ unknowns
    return dict(zip(products, at_start, strict=True))


def _terms(
    mdp: FiniteMDP, met: Array, policy: Array, baseline: Array, sums: dict[str, list[Term]], products: list[Any]
) -> list[Array]:
    """As [term, outcome]: the weight without ψ, the row and the column. And each term's power of ψ."""
    seen = mdp.observations[mdp.state[met]]
    reward = mdp.reward[met]
    position = np.cumsum(mdp.reachable) - 1
    chance = policy[seen, mdp.action[met]] * mdp.probability[met]
    states = int(mdp.reachable.sum())
    reward_moments = [1.0, reward, reward**2 + mdp.reward_std[met] ** 2]
    terms = []
    for index, (left, right) in enumerate(products):
        for one, other in product(sums[left], sums[right]):
            now = one.now + other.now
            later = tuple(sorted((one.later, other.later)))
            weight = one.factor * other.factor * chance * reward_moments[now.count("r")]
            weight = weight * baseline[seen] ** now.count("b")
            column = np.full(len(met), len(products) * states)
            if later != ("1", "1"):
                goes_on = ~mdp.terminated[met]
                following = position[mdp.next_state[met]]
                weight = weight * goes_on
                column = (products.index(later) * states + following) * goes_on
            terms.append((weight, index * states + position[mdp.state[met]], column, now.count("ψ")))
    return list(map(np.array, zip(*terms, strict=True)))


def _solve(shared: Any, own: Entries, limit: int | None) -> Array:
    """[row, lane]"""
    layers = aligned_zeros((2, shared.shape[0], LANES))
    layers[:, -1], size = 1, layers[0].size
    if limit is None:
        own_matrix = sparse.csr_array((own.weight, (own.row, own.column)), (size, size))
        system = sparse.eye_array(size) - sparse.kron(shared, sparse.eye_array(LANES)) - own_matrix
        # Diagonal pivots keep the products apart. They differ in scale by many digits, and row swaps would mix them.
        return np.asarray(splu(system.tocsc(), diag_pivot_thresh=0).solve(layers[0].ravel())).reshape(-1, LANES)
    by_row = SparseRows(shared.data, shared.indptr.astype(np.uint64), shared.indices.astype(np.uint32))
    for steps in stretches(limit, LANES * shared.nnz + len(own.weight)):
        _iterate(by_row, own, layers, steps)
    return np.asarray(layers[limit % 2])


@entry
def _iterate(shared: SparseRows, own: Entries, layers: Array, steps: int) -> None:
    """Each step adds one to the horizon."""
    every = slice(0, LANES)
    for step in range(steps):
        old = layers[step % 2]
        new = layers[(step + 1) % 2]
        for row in range(len(new) - 1):
            total = 0.0
            for index in range(shared.begins[row], shared.begins[row + 1]):
                total += shared.weight[index] * read(old[shared.column[index]], every)
            write(new[row], every, total)
        for index in range(len(own.weight)):
            flattened(new)[own.row[index]] += own.weight[index] * flattened(old)[own.column[index]]


def _require_an_end(mdp: FiniteMDP, policy: Array) -> None:
    chance = policy[mdp.observations[mdp.state], mdp.action] * mdp.probability
    endless = trapped(mdp, chance > 0, mdp.reachable).any()
    if endless or Chain(mdp, chance, mdp.reachable, 1.0).visits(mdp.start).sum() > LONGEST_SOLVABLE:
        raise ValueError("this policy's episodes may never or hardly ever end, so moments need a time limit")
