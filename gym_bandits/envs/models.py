"""The registered MDPs. Each is one function that returns a `FiniteMDP`, or an env that plays one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gym_bandits import checks, maps
from gym_bandits.envs.factory import environment
from gym_bandits.envs.token_tree import TokenTreeEnv
from gym_bandits.mdp import FiniteMDP
from gym_bandits.streams import Role, Streams, draw


@environment
def short_corridor() -> FiniteMDP:
    """Example 13.1: three cells that look alike. Action 0 goes left and 1 right, but the second cell swaps them."""
    moves = [(0, 1), (2, 0), (1, 3)]
    table = [[[(1, min(cell, 2), -1, cell == 3)] for cell in cells] for cells in moves]
    return FiniteMDP.from_table(table, observations=[0, 0, 0], best_value=-6 - 4 * math.sqrt(2), picture=["S⇄.G"])


@environment
def grid_world(layout: str | Sequence[str] = ("GSSS", "SSSS", "SSSS", "SSSG"), slip: float = 0.0) -> FiniteMDP:
    """A map in text, by default Example 4.1. Actions go up, right, down and left, and each step costs 1."""
    return FiniteMDP.from_map(layout, slip)


@environment
def windy_gridworld(king_moves: bool = False, stochastic_wind: bool = False) -> FiniteMDP:
    """Example 6.5: the wind of the column that you leave pushes you up. Each step costs 1."""
    rows = ["...↑↑↑⇈⇈↑."] * 3 + ["S..↑↑↑⇈G↑."] + ["...↑↑↑⇈⇈↑."] * 3
    wind = np.tile([".↑⇈".index(cell) for cell in rows[0]], len(rows))[:, None, None]
    gusts = np.array([-1, 0, 1] if checks.flag("stochastic_wind", stochastic_wind) else [0])
    steps = np.array(maps.MOVES[: 8 if checks.flag("king_moves", king_moves) else 4])
    moves = steps[None, :, None] - (wind + gusts * (wind > 0))[..., None] * [1, 0]
    return FiniteMDP(**maps.grid(rows, moves, np.full(len(gusts), 1 / len(gusts))))


@environment
def chain(length: int = 6) -> FiniteMDP:
    """In state s, action s mod 4 goes on and the other three go back one. Leaving the far end pays 1."""
    length = checks.integer("length", length, 1, 1_000_000)
    state, action = np.indices((length, 4)).reshape(2, -1)
    target = np.where(action == state % 4, state + 1, state - 1)
    done = target == length
    picture = ["S".ljust(length, ".") + "G"]
    return FiniteMDP(state, action, np.ones(len(state)), target.clip(0, length - 1), done, done, picture=picture)


@environment
def discount_trap() -> FiniteMDP:
    """Three states that look alike. Action 1 is best at γ = 0.5, yet REINFORCE without γᵗ learns action 0."""
    table = [
        [[(1, 1, 0, False)], [(1, 1, 1, False)]],
        [[(1, 1, 3, True)], [(1, 2, 0, False)]],
        [[(1, 2, 3, True)], [(1, 2, 3, True)]],
    ]
    return FiniteMDP.from_table(table, observations=[0, 0, 0], best_value=4.0, picture=["S..G"])


@environment
def random_mdp(states: int = 20, actions: int = 4, branching: int = 3, mdp_seed: int = 0) -> FiniteMDP:
    """Each action pays a fixed N(0, 1) reward, and ends one time in ten or goes to one of `branching` states."""
    states = checks.integer("states", states, 1, checks.MOST_CELLS)
    actions = checks.integer("actions", actions, 1, checks.MOST_CELLS)
    branching = checks.integer("branching", branching, 1, checks.MOST_CELLS)
    checks.fits("the number of outcomes, states × actions × (branching + 1),", states, actions, branching + 1)
    random = Streams.seeded(checks.integer("mdp_seed", mdp_seed, 0, checks.MOST_SEED), Role.PROBLEM)
    state, action, outcome = np.indices((states, actions, branching + 1)).reshape(3, -1)
    next_state = (draw(random, len(state), normal=False)[0] * states).astype(int)
    reward = np.repeat(draw(random, states * actions, normal=True)[0], branching + 1)
    weights = 1 - draw(random, states * actions * branching, normal=False).reshape(-1, branching)
    chances = np.c_[0.9 * weights / weights.sum(1, keepdims=True), np.full(len(weights), 0.1)]
    return FiniteMDP(state, action, chances.ravel(), next_state, reward, outcome == branching)


@environment
def token_tree(prompts: int = 8, vocabulary: int = 4, length: int = 4, problem: int = 0) -> TokenTreeEnv:
    """Write tokens until token 0 or the length limit, and earn 1 for a right answer. Prompts run from easy to hard."""
    return TokenTreeEnv(prompts, vocabulary, length, problem)


@environment
def tabular(mdp: FiniteMDP | dict[str, Any] | None = None) -> FiniteMDP:
    """Your own `FiniteMDP`, or its `to_dict()`. A model with no time limit gets one of 1,000 steps."""
    if isinstance(mdp, dict):
        try:
            mdp = FiniteMDP(**mdp)
        except TypeError as error:
            raise ValueError(f"mdp does not hold the arguments of a FiniteMDP: {error}") from None
    if not isinstance(mdp, FiniteMDP):
        raise ValueError(f"Tabular-v0 needs mdp=FiniteMDP(...), not {mdp!r}")
    return mdp if mdp.limit else mdp.replace(limit=1000)
