"""What produced a piece of work. It is stored with the work, which is then never mixed or relabelled."""

import json
from collections.abc import Iterator
from importlib import metadata
from typing import Any, NamedTuple

from agents.core import making
from agents.experiments.plan import digests
from agents.experiments.plan.experiment import Entrant, Experiment
from agents.experiments.plan.job import Job
from agents.experiments.plan.settings import Settings, plain
from gym_bandits import inspection
from gym_bandits.mdp import FiniteMDP

VERSIONS = {
    name: metadata.version(name)
    for name in ("gymnasium-bandits", "gymnasium", "numpy", "numba", "stable-baselines3", "torch")
}
_SHAPING = (
    "env",
    "env_kwargs",
    "steps",
    "episodes",
    "seed",
    "first_run",
    "points",
    "exact_points",
    "evaluation_episodes",
)
_ONLY_SHOWING = ("/cli/", "/report/", "/results/", "/progress.py")
SOURCES_AT_IMPORT = digests.of_our_files()  # After an edit, this process holds code that the files no longer describe.


class Origin(NamedTuple):
    plan: dict[str, str]  # What the experiment said, by name.
    code: dict[str, str]  # Digests and versions, by name. Empty where they are not known.
    settings: Settings
    score: str | None

    @classmethod
    def of(cls, experiment: Experiment, entrant: Entrant, job: Job) -> "Origin":
        return cls(planned(experiment, entrant), code_of(job), job.settings, job.score)

    def without_state(self, job: Job) -> "Origin":
        """Without variables that the work itself has changed, such as a counter of calls."""
        present = code_of(job)
        return self._replace(code={name: digest for name, digest in self.code.items() if present.get(name) == digest})


def planned(experiment: Experiment, entrant: Entrant) -> dict[str, str]:
    shared = {name: getattr(experiment, name) for name in _SHAPING}
    return named(shared | {"agent": entrant.agent, "runs": entrant.runs, "kwargs": entrant.kwargs})


def named(values: dict[str, Any]) -> dict[str, str]:
    """Each value as short text, under a name such as `kwargs.step_size`."""
    texts = {name: json.dumps(_whole(value), ensure_ascii=False) for name, value in _leaves(plain(values))}
    return {name: text if len(text) < 60 else f"#{digests.of_data(text)}" for name, text in texts.items()}


def code_of(job: Job) -> dict[str, str]:
    problem = job.problem
    arguments = _leaves({"kwargs": job.arguments, "env_kwargs": problem.arguments})
    layers = [*inspection.wrappers(problem.example.env), problem.example.env.unwrapped]
    users = digests.of_code(
        **{name: value for name, value in arguments if _goes_by_name(value)},
        **{"the agent's class": job.agent_class, "the env's function": making.creator_of(problem.source)},
        **{"the env's classes": [type(layer) for layer in layers]},
        **{"the env's registration": [getattr(problem.source, name, None) for name in ("kwargs", "max_episode_steps")]},
    )
    model = {"what the env does": problem.conduct} if not problem.is_shipped and problem.conduct else {}
    ours = {file: digest for file, digest in SOURCES_AT_IMPORT.items() if not any(s in file for s in _ONLY_SHOWING)}
    return {f"the version of {name}": version for name, version in VERSIONS.items()} | users | model | ours


def differences(stored: dict[str, str], present: dict[str, str]) -> list[str]:
    """Between two plans. A name that is absent stands for None."""
    pairs = {name: (stored.get(name, "null"), present.get(name, "null")) for name in stored | present}
    return [f"{name} was {old} and is now {new}" for name, (old, new) in pairs.items() if old != new]


def edits(stored: dict[str, str], present: dict[str, str]) -> list[str]:
    """Between two records of code."""
    return [f"{name} has changed" for name, digest in stored.items() if present.get(name, digest) != digest]


def _goes_by_name(value: Any) -> bool:
    """Whether a file holds only the name of this argument, as of a function."""
    if isinstance(value, list | tuple):
        return any(map(_goes_by_name, value))
    return not isinstance(value, str | FiniteMDP) and isinstance(plain(value), str)


def _leaves(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
