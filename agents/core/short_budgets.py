"""How the defaults of SB3's algorithms and of their twins give way to the budget of an agent's first `learn`.

PPO waits for 2,048 steps before it learns, and DQN for 100. Neither may take over a quarter of that budget.
"""

import math
from typing import Any

from agents.core.budget import Budget
from gym_bandits import inspection
from gym_bandits.compiled import inline
from gym_bandits.inspection import Env

_SHORTEST = 16  # A shorter budget is taken for one piece of a longer training. A shorter default needs no cutting.


def gives_way(argument: str, value: int, defaults: dict[str, Any], budget: Budget, played: int) -> bool:
    return played == 0 and value == defaults.get(argument) and min(value, budget.amount) >= _SHORTEST


@inline
def ends_early(length: int, began: int, clock: int, budget: int) -> bool:
    """Whether a rollout that gives way ends here: with a quarter of the budget in it, or with the budget itself.

    `began` and `clock` are in the budget's unit. A single step has no others to be compared with, so it waits.
    """
    return length > 1 and (4 * (clock - began) >= budget or clock >= budget)


def fitted_rollout(n_steps: int, budget: Budget, copies: int = 1) -> dict[str, int]:
    """What `ends_early` comes to, where that is known beforehand."""
    quarter = math.ceil(budget.amount / 4 / copies)
    return {"n_steps": quarter} if quarter < n_steps and not budget.in_episodes else {}


def fitted_warm_up(learning_starts: int, budget: Budget, env: Env) -> dict[str, int]:
    """Episodes count as steps, unless they are known to be longer."""
    if budget.amount // 4 >= learning_starts or (budget.in_episodes and inspection.is_multi_step(env)):
        return {}
    return {"learning_starts": budget.amount // 4}
