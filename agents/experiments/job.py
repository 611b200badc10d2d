"""All the runs of one agent, and how they are cut into blocks and units of work."""

import math
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

from agents.base import Agent, Budget
from agents.experiments.problem import Problem
from agents.kernel_agent import KernelAgent, arrays
from gym_bandits.exact.limited import MOST_WORK
from gym_bandits.inspection import Env
from gym_bandits.streams import run_seeds

_MOST_UNITS = 128
_BLOCK_BYTES = 2**25


@dataclass(frozen=True)
class Job:
    problem: Problem
    agent_class: type[Agent]
    arguments: dict[str, Any]
    budget: Budget
    seed: int
    runs: range
    points: int
    exact_points: int | None

    @cached_property
    def template(self) -> Any:
        """An agent that is never trained, but describes the others."""
        return self.make_agent(self.problem.example.env, self.runs.start)

    @cached_property
    def is_compiled(self) -> bool:
        fusable = isinstance(self.template, KernelAgent) and self.template.fusable
        return fusable and bool(self.problem.example.compiled) and self.problem.example_serves_all

    @cached_property
    def block_size(self) -> int:
        """Runs that one compiled call plays. Like the units, it never depends on the number of workers."""
        if not self.is_compiled:
            return 1
        size = math.ceil(len(self.runs) / min(8, 1 + len(self.runs) * self._steps // 1_200_000))
        size = size if size < 16 else 16 * math.ceil(size / 16)  # Whole vectors.
        memory = 1 + sum(array.nbytes for _, array in arrays(self.template.kernel))
        example = self.problem.example
        if example.is_bandit:  # Each run has means of its own, however little the agent keeps.
            memory += 8 * example.compiled.observation_count * example.compiled.action_count  # type: ignore[union-attr]
        return max(1, min(size, 1024, _BLOCK_BYTES // memory))

    def units(self, runs: range) -> list[range]:
        """Stretches of whole blocks, which are scheduled and stored."""
        size = self.block_size * math.ceil(len(self.runs) / self.block_size / _MOST_UNITS)
        return [runs[first : first + size] for first in range(0, len(runs), size)]

    @cached_property
    def exact_point_count(self) -> int:
        """By default up to 50, as long as they cost well under the training. The last is kept unless it takes ages."""
        mdp = self.problem.example.mdp if self.exact_points != 0 else None
        if not (mdp and self.template.gives_probabilities) or len(mdp.state) * (mdp.limit or 0) > MOST_WORK:
            return 0
        if self.exact_points is not None:
            return self.exact_points
        training = self._steps * (3e-8 if self.is_compiled else 1e-4)
        if self._point_seconds > 10 * training and self._point_seconds * len(self.runs) > 60:
            return 0
        share = 0.02 if self.problem.example.is_bandit else 0.4  # A bandit's regret already tells the same story.
        return max(1, min(50, int(share * training / self._point_seconds)))

    def beside(self, others: list["Job"]) -> "Job":
        """With as many exact points as a slower agent gets, if that is quick, so that their curves overlay."""
        most = max(job.exact_point_count for job in others)
        if 0 < self.exact_point_count < most and most * self._point_seconds * len(self.runs) < 2:
            return replace(self, exact_points=most)
        return self

    def make_agent(self, env: Env, run: int) -> Any:
        agent = self.agent_class(env, **self.arguments, seed=int(run_seeds(self.seed, range(run, run + 1))[0]))
        if not hasattr(agent, "env"):
            raise ValueError(f"{self.agent_class.__name__}.__init__ must call super().__init__(env, seed)")
        agent.prepare(self.budget)
        return agent

    def replay(self, run: int) -> Agent:
        """A run is a lone agent with that run's problem and seed."""
        agent: Agent = self.make_agent(self.problem.make(run), run)
        return agent.learn(**self.budget.keywords)

    def __reduce__(self) -> Any:
        return Job, tuple(getattr(self, field.name) for field in fields(self))  # A worker builds its own template.

    @property
    def _steps(self) -> int:
        """A guess at the steps in a run."""
        return self.budget.amount * (20 if self.budget.in_episodes and not self.problem.example.is_bandit else 1)

    @property
    def _point_seconds(self) -> float:
        """A guess at what one run's exact value costs."""
        mdp: Any = self.problem.example.mdp
        solving = 4e-10 * len(mdp.state) * mdp.limit if mdp.limit else 1e-4 + 1e-6 * len(mdp.state)
        return float(solving + self.template.probability_seconds * mdp.observation_count * mdp.action_count)
