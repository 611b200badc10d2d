"""The exact figures of a block's policies, taken now and then during its training."""

from collections.abc import Callable
from typing import Any

import numpy as np

from agents.analysis.cut_values import value_within
from agents.experiments.plan.job import Job
from agents.experiments.plan.problem import Instance
from agents.policies.softmax import likeliest_only
from gym_bandits.checks import Array
from gym_bandits.exact.answers import unchecked_entropy, visits

_PENDING_CELLS = 2**17


class ExactPoints:
    """`policies()` gives [run, observation, action], and `kernel()` the env's, which holds each run's own problem."""

    def __init__(self, job: Job, instance: Instance, policies: Callable[[], Array], kernel: Callable[[], Any]) -> None:
        self._instance = instance
        self._policies = policies
        self._kernel = kernel
        self._is_deterministic = job.deterministic
        self._mdp: Any = instance.mdp
        self._cut = job.budget.scoring_limit(instance.env)
        self._first = np.array(policies()) if job.logs_responses else None
        self._pending: list[tuple[Array, Any]] = []  # Policies wait here, since a batch of them is cheaper to value.
        self._figures: list[dict[str, Array]] = []
        self.diverged: Any = np.False_

    def take(self) -> dict[str, Any]:
        """Gives the first run's policy, and a bandit's means."""
        policies = np.ascontiguousarray(self._policies())
        if not np.isfinite(policies.sum()):
            self.diverged = self.diverged | ~np.isfinite(policies).all((1, 2))
            policies = np.where(self.diverged[:, None, None], 1 / policies.shape[2], policies)
        means = self._kernel().means.copy() if self._instance.is_bandit else None
        self._pending.append((policies, means))
        if len(self._pending) * policies.size > _PENDING_CELLS:
            self._work_out()
        return {"policy": policies[0].copy()} | ({} if means is None else {"means": means[0].copy()})

    def series(self) -> dict[str, Array]:
        """By tag: [point, run]."""
        if self._pending:
            self._work_out()
        return {f"exact/{name}": np.concatenate([part[name] for part in self._figures]) for name in self._figures[0]}

    def _work_out(self) -> None:
        policies, means = map(np.array, zip(*self._pending, strict=True))
        self._pending.clear()
        entropy = unchecked_entropy(self._mdp, policies)
        scored = likeliest_only(policies) if self._is_deterministic else policies
        taken = None  # How often each action is taken in an episode.
        if self._first is not None:
            taken = np.ascontiguousarray(visits(self._mdp, scored)[..., None] * scored)
        if self._instance.is_bandit:
            values = np.einsum("...a,...a->...", scored, means).mean(-1)
        elif self._instance.has_own_rewards:
            values = (taken * self._kernel().mean_rewards).sum((-1, -2))
        else:
            values = value_within(self._mdp, scored, self._cut)
        responses = {} if taken is None else self._of_responses(scored, taken)
        self._figures.append({"value": values, "entropy": entropy} | responses)

    def _of_responses(self, policies: Array, taken: Array) -> dict[str, Array]:
        """The KL is that between whole episodes, KL(π ‖ first)."""
        with np.errstate(all="ignore"):
            kl = np.where(taken > 0, taken * np.log(policies / self._first), 0)
        figures = {"length": taken.sum((-1, -2)), "kl": kl.sum((-1, -2))}
        core = self._instance.modelled
        return figures | (core.exact_figures(self._kernel(), taken) if core else {})
