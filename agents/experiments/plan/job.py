"""All the runs of one agent, and how they are cut into blocks and units of work."""

import math
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

from agents.analysis.cut_values import work_of_a_value
from agents.analysis.statistics import ENOUGH
from agents.core import generators, kernel_state
from agents.core.base import Agent
from agents.core.budget import Budget
from agents.core.kernel_agent import KernelAgent, networks
from agents.core.names import AGENTS, name_of
from agents.core.step import Step
from agents.experiments.plan.problem import Problem
from agents.experiments.plan.settings import Settings
from gym_bandits import inspection
from gym_bandits.compiled.lanes import LANES
from gym_bandits.exact.limited import MOST_WORK
from gym_bandits.inspection import Env
from gym_bandits.streams import Role, Streams, run_seeds

_MOST_UNITS = 128
_SAMPLED_RUNS = 20  # That keep their own curves. Fewer, where a curve has over 1,000 points.
_EXACT_POINTS = 20
MOST_DEFAULT_WORK = 10**8  # That a run's exact values may take unasked.
_BLOCK_BYTES = 2**25
_STEPS_IN_A_BLOCK = 800_000  # Fewer would not repay the Python around it.
_STEPS_OF_A_NETWORK = 25_000
_MOST_BLOCKS = 32  # Unless there are too many runs to fit.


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
    score: str | None = None
    evaluates: bool = False  # Whether runs get an `evaluated_return`,
    evaluation_episodes: int | None = None  # and from how many episodes, if the user says.
    deterministic: bool = False  # Whether the likeliest action is scored.
    single_runs: int = 0  # How many of the first runs keep their own curves.

    @cached_property
    def template(self) -> Any:
        """An agent that is never trained, but describes the others."""
        return self.make_agent(self.problem.example.env, self.runs.start)

    @cached_property
    def settings(self) -> Settings:
        return Settings.of(self.template, self.budget)

    @cached_property
    def is_compiled(self) -> bool:
        source = self.problem.example.compiled
        is_fusable = isinstance(self.template, KernelAgent) and self.template.runs_compiled_on(source)
        return is_fusable and self.kernel_stands_for(self.template) and self.problem.example_serves_all

    def kernel_stands_for(self, agent: Agent) -> bool:
        """Whether its kernel alone can be recorded and scored."""
        if not (isinstance(agent, KernelAgent) and agent.is_all_in_its_kernel):
            return False
        return agent.knows_its_likeliest or not self.deterministic

    @property
    def calls_python(self) -> bool:
        """Whether the agent is given a function, such as an advantage."""
        return any(map(callable, self.arguments.values()))

    @cached_property
    def block_size(self) -> int:
        """Runs that one compiled call plays. Like the units, it never depends on the number of workers."""
        if not self.is_compiled or len(self.runs) == 1:
            return 1
        has_networks = bool(networks(self.template.kernel))
        wanted = len(self.runs) * self.likely_steps / (_STEPS_OF_A_NETWORK if has_networks else _STEPS_IN_A_BLOCK)
        fewest = 2 if wanted > 0.1 else 1  # Even a tenth of that repays a second thread.
        blocks = 2 ** int(math.log2(min(max(wanted, fewest), _MOST_BLOCKS)))  # So many share evenly among cores.
        size = math.ceil(len(self.runs) / blocks)
        if size > LANES and not has_networks:
            size = LANES * math.ceil(size / LANES)
        return max(1, min(size, 1024, _BLOCK_BYTES // self._bytes_for_a_run()))

    def _bytes_for_a_run(self) -> int:
        memory = kernel_state.bytes_for_a_run(
            lambda runs: self.make_kernel(range(runs), self.template.blank_step(runs))
        )
        source: Any = self.problem.example.compiled
        if source.has_own_rewards:
            memory += 8 * self.template.n_envs * source.observation_count * source.action_count
        return int(memory)

    def units(self, runs: range) -> list[range]:
        """Stretches of whole blocks, which are scheduled and stored."""
        size = self.block_size * math.ceil(len(self.runs) / self.block_size / _MOST_UNITS)
        return [runs[first : first + size] for first in range(0, len(runs), size)]

    @cached_property
    def exact_point_count(self) -> int:
        """By default 20, or only the last where the model is large."""
        example = self.problem.example
        if self.exact_points == 0 or not (example.mdp and self.template.gives_probabilities):
            return 0
        work = work_of_a_value(example.mdp)
        if work > MOST_WORK:
            return 0
        if self.exact_points is not None:
            return self.exact_points
        if work * _EXACT_POINTS <= MOST_DEFAULT_WORK:
            return _EXACT_POINTS
        return int(work <= MOST_DEFAULT_WORK or self.score == "final_value")

    @cached_property
    def solves_yardsticks(self) -> bool:
        """Whether the model says what random and optimal play score."""
        example = self.problem.example
        if not example.mdp:
            return False
        is_quick = self.exact_points != 0 and work_of_a_value(example.mdp) <= MOST_DEFAULT_WORK
        return example.is_bandit or is_quick or self.exact_point_count > 0

    @property
    def logs_responses(self) -> bool:
        """Whether exact points include the mean length and the KL from the first policy."""
        example = self.problem.example
        if example.modelled and example.modelled.has_responses:
            return True
        return bool(self.agent_class.has_responses and example.mdp and example.mdp.limit)

    def make_agent(self, env: Env, run: int) -> Any:
        seed = self.problem.run_seed(run)
        is_built_in = name_of(self.agent_class) in AGENTS
        # A user's constructor may draw from a global generator.
        with nullcontext() if is_built_in else generators.installed(generators.seeded(seed, Role.AGENT)):
            agent = self.agent_class(env, **self.arguments, seed=seed)
        if not hasattr(agent, "env"):
            raise ValueError(f"{self.agent_class.__name__}.__init__ must call super().__init__(env, seed)")
        if isinstance(agent, KernelAgent) and self.problem.repeats:  # Otherwise only a deep copy has the same problem.
            agent.env_maker = partial(self.problem.make_as_met, run)
        return agent

    def make_kernel(self, runs: range, step: Step) -> Any:
        """A compiled block of fresh learners, ready for the budget."""
        kernel = self.template.make_kernel(Streams.seeded(run_seeds(self.seed, runs), Role.AGENT))
        return self.template.fit(kernel, self.budget, step)

    def changed(self, **changes: Any) -> Job:
        """A copy that differs in what is recorded, and so can keep its template."""
        job = replace(self, **changes)
        vars(job)["template"] = self.template
        return job

    def __reduce__(self) -> Any:
        return Job, tuple(getattr(self, field.name) for field in fields(self))  # A worker builds its own template.

    @property
    def likely_steps(self) -> int:
        """A guess at the steps in a run."""
        return self.budget.amount * (20 if self.budget.in_episodes and not self.problem.example.is_bandit else 1)


def side_by_side(jobs: list[Job], score: str | None, evaluation_episodes: int | None) -> list[Job]:
    """The jobs of one experiment, recording what their table and plots need."""
    example = jobs[0].problem.example
    score = score or _natural_score(jobs)
    has_no_model = bool(inspection.why_no_model(example.env)) and not example.is_bandit
    evaluates = evaluation_episodes is not None or score == "evaluated_return" or has_no_model
    shared = {"score": score, "evaluates": evaluates, "evaluation_episodes": evaluation_episodes}
    single_runs = max((len(job.runs) for job in jobs if len(job.runs) < ENOUGH), default=1)
    single_runs = max(single_runs, min(_SAMPLED_RUNS, _SAMPLED_RUNS * 1000 // jobs[0].points))
    return [job.changed(**shared, single_runs=single_runs) for job in jobs]


def _natural_score(jobs: list[Job]) -> str:
    """It follows from the env, the agents and the stated limits, and never from how the runs turn out."""
    example = jobs[0].problem.example
    if example.is_bandit:
        return "mean_reward"
    return "final_value" if all(job.exact_point_count for job in jobs) else "evaluated_return"
