"""What produced a piece of work. It is stored with the work, which is then never mixed or relabelled."""

import functools
import inspect
import json
import sys
from collections.abc import Iterator
from importlib import metadata
from typing import Any, NamedTuple

from gymnasium.envs.registration import EnvSpec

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
_VOUCHED_FOR = {*making.PACKAGES, "gymnasium", "numpy", "stable_baselines3", "torch", *sys.stdlib_module_names}
_ONLY_SHOWING = ("/cli/", "/report/", "/results/", "/progress.py")
SOURCES_AT_IMPORT = digests.of_our_files()  # After an edit, this process holds code that the files no longer describe.


class Origin(NamedTuple):
    plan: dict[str, str]  # What the experiment said, by name.
    code: dict[str, str]  # Digests and versions, by name. Empty where they are not known.
    settings: Settings
    score: str | None

    @classmethod
    def of(cls, experiment: Experiment, entrant: Entrant, job: Job) -> Origin:
        return cls(planned(experiment, entrant), code_of(job), job.settings, job.score)


def planned(experiment: Experiment, entrant: Entrant) -> dict[str, str]:
    shared = {name: getattr(experiment, name) for name in _SHAPING}
    shared["deterministic"] = experiment.deterministic or None  # A plan that does not name it was not.
    return named(shared | {"agent": entrant.agent, "runs": entrant.runs, "kwargs": entrant.kwargs})


def named(values: dict[str, Any]) -> dict[str, str]:
    """Each value as short text, under a name such as `kwargs.step_size`."""
    texts = {name: json.dumps(_whole(value), ensure_ascii=False) for name, value in _leaves(plain(values))}
    return {name: text if len(text) < 60 else f"#{digests.of_data(text)}" for name, text in texts.items()}


def code_of(job: Job) -> dict[str, str]:
    source = job.problem.source
    registration = [source.kwargs, source.max_episode_steps] if isinstance(source, EnvSpec) else None
    return (
        {f"the version of {name}": version for name, version in VERSIONS.items()}
        | named({"what the env is registered with": registration})
        | {f"the module {name}": digest for name, digest in digests.of_modules(_other_modules(job)).items()}
        | {f"the script's {name}": digest for name, digest in digests.of_script(_names_in_script(job)).items()}
        | {file: digest for file, digest in SOURCES_AT_IMPORT.items() if not any(s in file for s in _ONLY_SHOWING)}
    )


def is_fully_described(job: Job) -> bool:
    """Whether versions and plain settings say all that a run does. Other code can read anything, such as a file."""
    source = job.problem.source
    has_plain_id = isinstance(source, EnvSpec) and not source.additional_wrappers
    return has_plain_id and not _other_modules(job) and not objects_given(job)


def objects_given(job: Job) -> list[Any]:
    """The arguments of which a file holds only the name, such as functions."""
    source = job.problem.source
    given = [job.arguments, job.problem.arguments, source.kwargs if isinstance(source, EnvSpec) else {}]
    return list(_objects_in(given))


def differences(stored: dict[str, str], present: dict[str, str]) -> list[str]:
    """Between two plans. A name that is absent stands for None."""
    pairs = {name: (stored.get(name, "null"), present.get(name, "null")) for name in stored | present}
    return [f"{name} was {old} and is now {new}" for name, (old, new) in pairs.items() if old != new]


def edits(stored: dict[str, str], present: dict[str, str]) -> list[str]:
    """Between two records of code."""
    return [f"{name} has changed" for name, digest in stored.items() if present.get(name, digest) != digest]


def _objects_in(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _objects_in(item)
    elif not isinstance(value, str | FiniteMDP) and isinstance(plain(value), str):
        yield value


def _other_modules(job: Job) -> list[str]:
    """Those that define the job's code, except where a version stands for them."""
    modules = dict.fromkeys(str(getattr(code, "__module__", "builtins")) for code in _code_in(job))
    return [name for name in modules if name.partition(".")[0] not in _VOUCHED_FOR]


def _names_in_script(job: Job) -> Iterator[str]:
    for code in _code_in(job):
        if getattr(code, "__module__", None) == "__main__":
            yield getattr(code, "__qualname__", "")
            yield from code.__code__.co_names if inspect.isfunction(code) else ()  # A lambda has no name of its own.


def _code_in(job: Job) -> Iterator[Any]:
    """What makes up the agent, the env and their arguments, with the classes of each."""
    env = job.problem.example.env
    things = [job.agent_class, making.creator_of(job.problem.source), *inspection.wrappers(env), env.unwrapped]
    for thing in [*things, *objects_given(job)]:
        thing = thing.func if isinstance(thing, functools.partial) else thing
        yield thing
        yield from (thing if isinstance(thing, type) else type(thing)).__mro__


def _leaves(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
