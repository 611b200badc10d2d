"""The functions that users call."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from agents import registry
from agents.experiments import experiment_file, scheduling, storage, sweeps
from agents.experiments.comparison import Comparison
from agents.experiments.experiment import Entrant, Experiment, naming
from agents.experiments.job import Job
from agents.experiments.progress import Display
from agents.experiments.result import Result
from agents.experiments.runner import Runner
from agents.experiments.sweeps import Sweep
from agents.files import write_atomically
from gym_bandits import checks

Folder = str | PathLike[str]

_HOW = ("workers", "logdir", "scheduler", "progress", "resume")


def train(agent: Any, env: Any, *, agent_kwargs: dict[str, Any] | None = None, **options: Any) -> Result:
    """Many independent runs of one agent, given by name or class. `env` is an id or a function that makes an env.

    The options are the fields of `Experiment` (`runs`, `steps` or `episodes`, `seed`, `env_kwargs`, `first_run`,
    `tuned`, `points`, `exact_points`, ...) and the arguments of `run` (`workers`, `logdir`, ...).
    """
    [result] = compare([Entrant(agent, agent_kwargs)], env, **options).values()  # type: ignore[arg-type]
    return result


def compare(agents: Sequence[Any], env: Any, **options: Any) -> Comparison:
    """Several agents on the same problems. Each is a name, a class, a (name, kwargs) pair or an `Entrant`.

    The options are those of `train`.
    """
    what = [name for name in Experiment.__dataclass_fields__ if name not in ("env", "agents", "source")]
    for name in options:
        checks.choice("argument", name, [*what, *_HOW, "agent_kwargs"] if name != "agent_kwargs" else what)
    how = {name: options.pop(name) for name in _HOW if name in options}
    return run(Experiment(env, agents, **options), **how)


def sweep(agents: Sequence[Any], env: Any, **options: Any) -> Sweep:
    """Pick each `Entrant`'s best point of its `grid`, then compare the winners on fresh runs."""
    result = compare(agents, env, **options | {"sweep": True})
    assert isinstance(result, Sweep)
    return result


def resume(folder: Folder, **how: Any) -> Comparison:
    """Do only what is missing from an interrupted experiment. The options are those of `run`."""
    return run(storage.read_experiment(_path("folder", folder)), resume=folder, **how)


def run(
    experiment: Experiment | Folder,
    *,
    workers: int | None = None,
    logdir: Folder | None = None,
    scheduler: Any = None,
    progress: bool = False,
    resume: Folder | None = None,
) -> Comparison:
    """Carry out an `Experiment`, or the one in a TOML file.

    With `logdir` the results go into a fresh folder there; `resume` names such a folder to go on in. `scheduler` is a
    Dask client or the address of a scheduler. An agent that fails is listed in `failures`, unless all do.
    """
    workers, display = scheduling.worker_count(workers), Display(checks.flag("progress", progress))
    plan = experiment if isinstance(experiment, Experiment) else experiment_file.read(_path("experiment", experiment))
    source = plan.source
    with naming(source) if source else nullcontext():
        plan = plan.checked()
        first = sweeps.search_experiment(plan := plan.with_presets()) if plan.sweep else plan.expanded().with_presets()
        jobs = first.jobs()
    with nullcontext() if scheduler is None else scheduling.cluster(scheduler) as client:
        folder = None if resume is None else _path("resume", resume)
        if folder:
            storage.read_experiment(folder)
        elif logdir is not None:
            folder = storage.fresh_folder(
                _path("logdir", logdir),
                source.stem if source and source.name != storage.EXPERIMENT else registry.name_of(plan.env),
            )

        def carry_out(part: Experiment, jobs: list[Job], place: Path | None, claim: bool = True) -> Comparison:
            part = part.resolved(jobs)
            if place and claim:
                storage.claim(place, part)
            with display.showing(part, folder) as show:
                return Runner(part, jobs, place, show).run(workers, client)

        if not plan.sweep:
            return carry_out(first, jobs, folder)
        if folder:
            storage.claim(folder, plan)
        search = carry_out(first, jobs, folder and folder / storage.SEARCH)
        final = sweeps.final_experiment(plan, search)
        result = Sweep(**vars(carry_out(final, final.jobs(), folder, claim=False)), plan=plan, search=search)
    if folder:
        from agents.experiments import plots

        write_atomically(folder / "study.png", plots.study_png(result))
    return result


def load_result(folder: Folder) -> Comparison:
    """What a result folder holds. Agents that have not finished are listed in `failures`. No code is imported."""
    folder = _path("folder", folder)
    plan = storage.read_experiment(folder)
    if not plan.sweep:
        return _stored(plan, folder)
    search = load_result(folder / storage.SEARCH)
    return Sweep(**vars(_stored(sweeps.final_experiment(plan, search), folder)), plan=plan, search=search)


def _stored(experiment: Experiment, folder: Path) -> Comparison:
    def job(entrant: Entrant) -> Job:
        return replace(experiment, agents=[entrant]).jobs(may_import=False)[0]

    results, failures = {}, {}
    stores = storage.agent_folders(folder, experiment)
    for entrant, store in zip(experiment.agents, stores, strict=True):
        if segments := store.finished(range(experiment.first_run, experiment.first_run + entrant.runs)):
            results[entrant.label] = Result(experiment, entrant, segments, partial(job, entrant), folder)
        else:
            failures[entrant.label] = ValueError(f"not finished; go on with `gym-bandits compare --resume {folder}`")
    if not results:
        raise ValueError(f"{folder}: {next(iter(failures.values()))}")
    return Comparison(experiment, results, dict(failures), folder)


def _path(name: str, value: Any) -> Path:
    if not isinstance(value, str | PathLike):
        raise ValueError(f"{name} must be a path, not {value!r}")
    return Path(value).expanduser()
