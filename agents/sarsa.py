"""SARSA, §6.4. Where Q-learning looks ahead to the best action, it looks to the one that it takes next."""

from typing import Any

from agents.core.step import Step
from agents.estimators.returns import td_target
from agents.q_learning import QLearning, QLearningKernel
from gym_bandits import checks
from gym_bandits.checks import Array


class SarsaKernel(QLearningKernel):
    def update(self, step: Step, runs: range) -> None:
        """Equation 6.7: Q(S, A) += α (R + γ Q(S', A') − Q(S, A)). So a step waits for the one after it."""
        for run in runs:
            here = step.observation[run]
            action = step.action[run]
            waiting = self.waiting[run]
            if waiting[0]:
                target = td_target(waiting[3], self.gamma, self.values[run, here, action], False)
                self.correct(run, int(waiting[1]), int(waiting[2]), target)
            ends = step.terminated[run] or step.truncated[run]
            waiting[0], waiting[1], waiting[2], waiting[3] = not ends, here, action, step.reward[run]
            if ends:  # At a time limit, the action that it would have taken stands in.
                following = step.next_observation[run]
                value = 0.0 if step.terminated[run] else self.values[run, following, self.choose(run, following)]
                self.correct(run, here, action, td_target(step.reward[run], self.gamma, value, step.terminated[run]))

    def abandon_episode(self) -> None:
        self.waiting[:] = 0


class Sarsa(QLearning):
    """Learns the values of the policy that it follows, random actions included."""

    KERNEL = SarsaKernel

    def set_state(self, state: dict[str, Any]) -> None:
        """Compiled code trusts these indices."""
        waiting: Array = state["kernel"]["waiting"]
        checks.whole("observation", waiting[:, 1], 0, self.observation_count - 1)
        checks.whole("action", waiting[:, 2], 0, self.action_count - 1)
        super().set_state(state)
