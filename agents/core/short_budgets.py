"""How long SB3's algorithms and their twins play before an update, and how a short budget cuts that down."""

from typing import Any, NamedTuple

import gymnasium as gym

from agents.core import generators
from agents.core.budget import Budget
from agents.core.names import name_of
from gym_bandits import inspection
from gym_bandits.inspection import Env


class Wait(NamedTuple):
    """A rollout of `n_steps`; or `learning_starts`, which counts from the agent's first step."""

    argument: str
    steps: int
    train_freq: int = 1
    played: int = 0

    @property
    def steps_to_update(self) -> int:
        if self.argument == "n_steps":
            return self.steps
        return (max(0, self.steps - self.played) // self.train_freq + 1) * self.train_freq

    def shortened(self, budget: Budget, env: Env, defaults: dict[str, Any], is_ppo: bool) -> dict[str, Any]:
        """The argument's value for this budget, if it is a default that would leave no time to update in."""
        is_default = self.steps == defaults.get(self.argument)
        if not is_default or budget.amount >= self.steps_to_update or self.played >= self.steps:
            return {}
        if budget.in_episodes and _random_play_lasts(env, budget.amount, 2 * self.steps_to_update):
            return {}
        steps = max(2, budget.amount // (2 if budget.in_episodes and inspection.is_multi_step(env) else 16))
        return {self.argument: self.played + (min(steps, 64) if is_ppo else steps)}  # 64 is one of PPO's minibatches.


def _random_play_lasts(env: Env, episodes: int, steps: int) -> bool:
    """Whether so many episodes take this many steps. Only one of Gymnasium's envs or ours is safe to make and try."""
    spec = env.unwrapped.spec
    if not (spec and name_of(spec.entry_point).startswith(("gymnasium.", "gym_bandits."))):
        return False
    limit = inspection.time_limit(env) or -1
    with generators.installed(generators.seeded(0)), gym.make(spec, limit, render_mode=None) as trial:
        trial.reset(seed=0)
        trial.action_space.seed(0)
        for _ in range(steps):
            if any(trial.step(trial.action_space.sample())[2:4]):
                if not (episodes := episodes - 1):
                    return False
                trial.reset()
    return True
