"""The Markov chain of a policy with no time limit: where it can go, and the linear system of its values."""

from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import bicgstab, splu

from gym_bandits.checks import Array
from gym_bandits.compiled import entry
from gym_bandits.mdp import FiniteMDP, distances

_MOST_DENSE = 1000
LONGEST_SOLVABLE = 1e9  # Mean episode length. Beyond it, rounding in an ordinary solver swamps the answer.


def can_reach(mdp: FiniteMDP, used: Array, targets: Array) -> Array:
    """The states from which the `used` outcomes can lead to one of `targets`."""
    going = used & ~mdp.terminated
    return np.isfinite(distances(mdp.next_state[going], mdp.state[going], targets))


def states_with(mdp: FiniteMDP, outcomes: Array) -> Array:
    return np.bincount(mdp.state[outcomes], minlength=mdp.state_count) > 0


def trapped(mdp: FiniteMDP, used: Array, live: Array) -> Array:
    """The `live` states from which the `used` outcomes can neither end the episode nor leave the live states."""
    return live & ~can_reach(mdp, used, states_with(mdp, used & (mdp.terminated | ~live[mdp.next_state])))


class Chain:
    """Solves v = r + γ P v over the `live` states, with v = 0 elsewhere. `chance` is π(a|s) p for each outcome."""

    def __init__(self, mdp: FiniteMDP, chance: Array, live: Array, gamma: float) -> None:
        self._live = live
        size = int(live.sum())
        self._rewards = np.bincount(mdp.state, chance * mdp.reward)
        stays = live[mdp.state] & live[mdp.next_state] & ~mdp.terminated
        position = np.cumsum(live) - 1
        rows = position[mdp.state[stays]]
        columns = position[mdp.next_state[stays]]
        flow = gamma * chance[stays]
        self._factors: Any = None
        if size > _MOST_DENSE:
            self._matrix = sparse.eye_array(size) - sparse.csr_array((flow, (rows, columns)), (size, size))
            steps = self._solve_sparse(self._matrix, np.ones(size))
            if not (steps.min() > 0.5 and steps.max() < LONGEST_SOLVABLE):
                raise ValueError(f"episodes last over {LONGEST_SOLVABLE:g} steps, too long to solve; set a time limit")
        else:
            self._factors = -np.bincount(rows * size + columns, flow, size * size).reshape(size, size).astype(float)
            _factorise(self._factors, 1 - gamma + gamma * np.bincount(mdp.state, chance * ~stays)[live])

    def values(self) -> Array:
        return self._solve(self._rewards, transposed=False)

    def visits(self, start: Array) -> Array:
        return self._solve(start, transposed=True)

    def _solve(self, right: Array, transposed: bool) -> Array:
        right, solution = right[self._live], np.zeros(len(right))
        if self._factors is None:
            solution[self._live] = self._solve_sparse(self._matrix.T if transposed else self._matrix, right)
        elif len(right):
            pivots = np.arange(len(right), dtype=np.int32)
            solution[self._live] = linalg.lu_solve((self._factors, pivots), right, int(transposed), check_finite=False)
        if not np.isfinite(solution).all():
            raise ValueError("this policy ends so rarely that its value overflows; set a time limit, or gamma < 1")
        return solution

    @staticmethod
    def _solve_sparse(matrix: Any, right: Array) -> Array:
        """Iteration suits well-connected models, where LU fills in. LU suits grids, where iteration crawls."""
        scale = np.abs(right).max() or 1.0
        # A rough first guess keeps the iteration from breaking down when `right` is a single start state.
        with np.errstate(all="ignore"):
            solution, _ = bicgstab(matrix, right / scale, np.cos(np.arange(len(right))), rtol=1e-14, maxiter=500)
            converged = np.abs(matrix @ solution - right / scale).max() < 1e-13 * np.abs(solution).max()
        return np.asarray(solution * scale if converged else splu(matrix.tocsc()).solve(right))


@entry
def _factorise(matrix: Array, exits: Array) -> None:
    """LU of I − γP in place, from its off-diagonal entries and each state's chance to exit.

    A pivot is a sum of outflows and never a difference (Grassmann, Taksar and Heyman, 1985), so the answer stays
    right for a policy that takes 10³⁰ steps to end.
    """
    for pivot in range(len(exits)):
        outflow = exits[pivot]
        for column in range(pivot + 1, len(exits)):
            outflow -= matrix[pivot, column]
        matrix[pivot, pivot] = outflow
        for row in range(pivot + 1, len(exits)):
            if matrix[row, pivot] != 0:
                matrix[row, pivot] = share = matrix[row, pivot] / outflow
                exits[row] -= share * exits[pivot]
                for column in range(pivot + 1, len(exits)):
                    matrix[row, column] -= share * matrix[pivot, column]
