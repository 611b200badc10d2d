"""What an experiment is. The commands, the files and the Python functions all come here to be checked."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agents.core import kernel_state, loading, making
from agents.core.budget import Budget
from agents.core.kernel_agent import KernelAgent
from agents.core.names import SB3_NAMES, TWINS, name_of, numbered
from agents.experiments.plan.job import Job, side_by_side
from agents.experiments.plan.problem import Problem
from agents.experiments.plan.recipes import read_recipe
from agents.experiments.plan.settings import plain, spell
from gym_bandits import checks
from gym_bandits.envs.token_tree import TRIES

SCORES = (
    "final_value",
    "evaluated_return",
    "final_return",
    "mean_return",
    "mean_reward",
    "late_reward",
    "optimal_action",
)
ONLINE_TAGS = (
    "online/reward",
    "online/return",
    "online/optimal_action",
    "online/regret",
    "online/truncated",
    "rollout/ep_rew_mean",
    "rollout/ep_len_mean",
)
EXACT_TAGS = ("exact/value", "exact/entropy", "exact/length", "exact/kl")
TAGS = (*ONLINE_TAGS, *EXACT_TAGS, *(f"exact/pass@{k}" for k in TRIES))
MOST_RUNS = 10_000_000
MOST_AGENTS = 1000


@dataclass(frozen=True)
class Entrant:
    """An agent in an experiment. `grid` lists values to try for some arguments. Counts override the experiment's."""

    agent: Any
    kwargs: dict[str, Any] = field(default_factory=dict)
    label: Any = None  # Text, once the experiment is checked.
    runs: int | None = None
    grid: dict[str, Sequence[Any]] = field(default_factory=dict)
    search_runs: int | None = None
    best_of: int = field(default=1, compare=False)  # For a sweep's winner: how many settings were tried,
    edges: tuple[str, ...] = field(default=(), compare=False)  # and which of its values were the last on their side,
    by_twin: bool = field(default=False, compare=False)  # and whether its twin tried them.

    def settings(self) -> list[dict[str, Any]]:
        """Each point of the grid."""
        return [dict(zip(self.grid, values, strict=True)) for values in itertools.product(*self.grid.values())]

    def at(self, setting: dict[str, Any]) -> Entrant:
        return Entrant(self.agent, self.kwargs | setting, f"{self.label} {spell(setting, 6)}".strip(), self.runs)


@dataclass(frozen=True)
class Experiment:
    """The fields are the keys of an experiment file."""

    env: Any
    agents: Sequence[Any]
    runs: int = 1
    steps: int | None = None
    episodes: int | None = None
    seed: int = 0
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    first_run: int = 0
    tuned: bool = False
    points: int = 1000
    exact_points: int | None = None
    score: str | None = None
    sweep: bool = False
    search_runs: int | None = None
    title: str = ""
    plot: Sequence[str] = ()
    evaluation_episodes: int | None = None
    deterministic: bool = False
    source: Path | None = field(default=None, compare=False)  # The file that it was read from, for messages.

    @property
    def budget(self) -> Budget:
        return Budget.of(self.steps, self.episodes)

    def checked(self) -> Experiment:
        """A copy with every field of the right kind, and each agent an `Entrant` with a label and its runs."""
        for tag in _listed("plot", self.plot):
            checks.choice("plot tag", tag, [*TAGS, "score"])
        entrants = [_entrant(agent) for agent in _listed("agents", self.agents)]
        checks.integer("the number of agents", len(entrants), 1, MOST_AGENTS)
        if any(map(_has_recipe, entrants)):
            return self._with_recipes(entrants).checked()
        runs = checks.integer("runs", self.runs, 1, MOST_RUNS)
        entrants = [replace(entrant, runs=entrant.runs or runs) for entrant in _labelled(entrants)]
        checks.fits("the number of agents in the grids", sum(len(e.settings()) for e in entrants), most=MOST_AGENTS)
        return replace(
            self,
            agents=entrants,
            runs=runs,
            **{self.budget.unit: self.budget.amount},  # type: ignore[arg-type]
            seed=checks.integer("seed", self.seed, 0, checks.MOST_SEED),
            env_kwargs=_table("env_kwargs", self.env_kwargs),
            first_run=checks.integer("first_run", self.first_run, 0, 10**15),
            tuned=checks.flag("tuned", self.tuned),
            points=checks.integer("points", self.points, 1, 100_000),
            exact_points=_optional_count("exact_points", self.exact_points, 0, 10_000),
            evaluation_episodes=_optional_count("evaluation_episodes", self.evaluation_episodes, 1, MOST_RUNS),
            score=None if self.score is None else checks.choice("score", self.score, SCORES),
            sweep=checks.flag("sweep", self.sweep),
            search_runs=_optional_count("search_runs", self.search_runs, 1, MOST_RUNS),
            deterministic=checks.flag("deterministic", self.deterministic),
            title=_text("title", self.title),
        )

    def expanded(self) -> Experiment:
        """A copy with one entrant for each point of each grid."""
        entrants = [entrant.at(setting) for entrant in self.agents for setting in entrant.settings()]
        return replace(self, agents=entrants, sweep=False, tuned=False, search_runs=None).checked()

    def problem(self, may_import: bool = True) -> Problem:
        with naming("env"):
            return Problem(making.env_source(self.env, may_import), self.env_kwargs, self.seed).checked()

    def jobs(self, may_import: bool = True) -> list[Job]:
        """Each entrant's job. An env and each agent are built here, so that a mistake shows before any work."""
        problem = self.problem(may_import)
        jobs = []
        for entrant in self.agents:
            with naming(f"agent {entrant.label!r}"):
                cls = loading.agent_class(entrant.agent, may_import)
                arguments = cls.with_code(entrant.kwargs, may_import)
                arguments |= loading.implied_arguments(entrant.agent, may_import)
                runs = range(self.first_run, self.first_run + entrant.runs)
                recorded = self.points, self.exact_points, self.score
                job = Job(problem, cls, arguments, self.budget, self.seed, runs, *recorded)
                jobs.append(replace(job, deterministic=self.deterministic))
                self._check(jobs[-1])
        return side_by_side(jobs, self.score, self.evaluation_episodes)

    def resolved(self, jobs: list[Job], record: Experiment | None = None) -> Experiment:
        """A copy that spells out the defaults of the agents that `jobs` are for, which are the last.

        With the `record` of a folder, it spells them as that does, since an agent may have gained arguments since.
        """
        recorded = {entrant.label: entrant.kwargs for entrant in record.agents} if record else {}
        entrants = list(self.agents[: -len(jobs)])
        for entrant, job in zip(self.agents[-len(jobs) :], jobs, strict=True):
            known = job.template.hyperparameters.items()
            kwargs = {name: value for name, value in known if name in entrant.kwargs or _is_plain(value)}
            if "algorithm" in job.arguments.keys() - entrant.kwargs.keys():
                del kwargs["algorithm"]
            if (then := recorded.get(entrant.label)) is not None:
                kwargs = {name: value for name, value in kwargs.items() if name in then | entrant.kwargs}
                kwargs |= {name: value for name, value in entrant.kwargs.items() if plain(value) == then.get(name, ...)}
            entrants.append(replace(entrant, kwargs=kwargs))
        return replace(self, agents=entrants)

    def _with_recipes(self, entrants: list[Entrant]) -> Experiment:
        """A copy with each recipe's arguments in its place, beneath those that were given."""
        folder = self.source.parent if self.source else Path()
        budgets = set()
        for place, entrant in enumerate(entrants):
            if _has_recipe(entrant):
                kwargs = dict(entrant.kwargs)
                recipe = read_recipe(folder / Path(str(kwargs.pop("recipe"))).expanduser(), self.env)
                others = {name: value for name, value in recipe.kwargs.items() if name not in entrant.grid}
                entrants[place] = replace(entrant, kwargs=others | kwargs)
                budgets.add(recipe.steps)
        if self.steps is not None or self.episodes is not None:
            return replace(self, agents=entrants)
        if len(budgets) > 1:
            raise ValueError(f"the recipes have different budgets, {sorted(budgets)}; give steps for all of them")
        return replace(self, agents=entrants, steps=budgets.pop())

    def _check(self, job: Job) -> None:
        if isinstance(job.template, KernelAgent):
            kernel_state.stored(job.template.kernel)  # A kernel that does not fit the env is refused as it is built.
        job.template.require_update_within(self.budget)
        if self.score == "final_value" and not job.exact_point_count:
            raise ValueError("score 'final_value' needs a model, action probabilities and exact_points above 0")
        if self.score == "optimal_action" and not job.problem.example.is_bandit:
            raise ValueError("score 'optimal_action' needs one of this library's bandits")


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Say where a mistake is."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise ValueError(f"{place}: {error}") from error


def _entrant(agent: Any) -> Entrant:
    if isinstance(agent, tuple) and len(agent) == 2:
        agent = Entrant(*agent)
    entrant = agent if isinstance(agent, Entrant) else Entrant(agent)
    if not isinstance(entrant.agent, str | type):
        raise ValueError(f"agent must be a name, a class, a (name, kwargs) pair or an Entrant, not {entrant.agent!r}")
    with naming(f"agent {name_of(entrant.agent)!r}"):
        kwargs = _table("kwargs", entrant.kwargs)
        grid = {name: _listed(f"grid.{name}", values) for name, values in _table("grid", entrant.grid).items()}
        for name, values in grid.items():
            if name in kwargs or not values:
                raise ValueError(f"grid.{name} needs at least one value, and none in kwargs")
        checks.fits("the size of the grid", *map(len, grid.values()), most=MOST_AGENTS)
        if "seed" in kwargs | grid:
            raise ValueError("seed belongs to the experiment, which gives each run its own")
        label = None if entrant.label is None else _text("label", entrant.label)
        runs, search_runs = (_optional_count(n, getattr(entrant, n), 1, MOST_RUNS) for n in ("runs", "search_runs"))
        name = name_of(entrant.agent)
        agent = kwargs.pop("algorithm", name) if name in SB3_NAMES else entrant.agent
        agent = name_of(agent) if name_of(agent) in SB3_NAMES else agent
        return Entrant(agent, kwargs, label, runs, dict(grid), search_runs)


def _has_recipe(entrant: Entrant) -> bool:
    """For any other agent, it would be an argument like the rest."""
    name = name_of(entrant.agent)
    is_sb3s = name in (*TWINS, *TWINS.values()) or name.startswith(("stable_baselines3", "sb3_contrib"))
    return is_sb3s and "recipe" in entrant.kwargs


def _labelled(entrants: list[Entrant]) -> Iterator[Entrant]:
    """By default a label is the agent's name, and whatever sets it apart from others of that name."""
    taken = set()
    for entrant in entrants:
        label = entrant.label
        if not label:
            rivals = [other.kwargs for other in entrants if other.agent == entrant.agent]
            own = {k: v for k, v in entrant.kwargs.items() if any(repr(r.get(k, ...)) != repr(v) for r in rivals)}
            label = f"{name_of(entrant.agent).rpartition(':')[2].rpartition('.')[2]} {spell(own, 6)}".strip()
        unique = next(name for name in numbered(label, " ({})") if name not in taken)
        taken.add(unique)
        yield replace(entrant, label=unique)


def _is_plain(value: Any) -> bool:
    """Whether a file gives it back as it was."""
    return all(map(_is_plain, value)) if isinstance(value, list) else isinstance(value, int | float | str | None)


def _table(name: str, value: Any) -> dict[str, Any]:
    if value is not None and not (isinstance(value, dict) and all(isinstance(key, str) for key in value)):
        raise ValueError(f"{name} must be a table of names and values, not {value!r}")
    return dict(value or {})


def _listed(name: str, value: Any) -> list[Any]:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, str) or not isinstance(value, Sequence):
        raise ValueError(f"{name} must be a list, not {value!r}")
    checks.fits(f"the length of {name}", len(value), most=MOST_AGENTS)
    return list(value)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or len(value) > 1000:
        raise ValueError(f"{name} must be text of at most 1,000 characters, not {value!r:.40}")
    return " ".join("".join(char if char.isprintable() else " " for char in value).split())


def _optional_count(name: str, value: Any, low: int, high: int) -> int | None:
    return None if value is None else checks.integer(name, value, low, high)
