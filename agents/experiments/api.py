"""The functions that users call."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack, cast

from agents.core.files import write_atomically
from agents.core.names import name_of
from agents.experiments.plan import experiment_file
from agents.experiments.plan.experiment import Entrant, Experiment, naming
from agents.experiments.plan.job import Job
from agents.experiments.plan.origins import Origin
from agents.experiments.plan.search import Search
from agents.experiments.results import sweeps
from agents.experiments.results.comparison import Comparison
from agents.experiments.results.result import Result
from agents.experiments.results.sweeps import Sweep
from agents.experiments.run import cluster, scheduling, storage
from agents.experiments.run.outcome import Outcome
from agents.experiments.run.progress import say, showing
from agents.experiments.run.runner import Runner
from gym_bandits import checks
lazy from agents.experiments.results import writing

Folder = str | PathLike[str]


class How(TypedDict, total=False):
    """Where the work runs and where it goes. None of it changes a result."""

    workers: int | None  # Cores to use; by default all.
    logdir: Folder | None  # The results go into a fresh folder here. Without it, nothing is written.
    resume: Folder | None  # Such a folder, to go on in.
    scheduler: Any  # A Dask client, or the address of a scheduler.
    progress: bool  # Name the folder, and show a progress bar.


class Options(How, total=False):
    """With the fields of `Experiment`, which holds their defaults."""

    runs: int
    steps: int | None
    episodes: int | None
    seed: int
    env_kwargs: dict[str, Any]
    first_run: int
    tuned: bool
    points: int
    exact_points: int | None
    evaluation_episodes: int | None
    score: str | None
    deterministic: bool
    search_runs: int | None
    title: str
    plot: Sequence[str]


def train(agent: Any, env: Any, *, agent_kwargs: dict[str, Any] | None = None, **options: Unpack[Options]) -> Result:
    """Many independent runs of one agent, given by name or class. `env` is an id or a function that makes an env.

    For example `train("ucb", "KArmed-v0", runs=2000, steps=1000, seed=0, env_kwargs={"mean": 4}, logdir="runs")`.
    """
    _require_known(options, ["agent_kwargs", *Options.__annotations__])
    [result] = compare([(agent, agent_kwargs)], env, **options).values()
    return result


def compare(agents: Sequence[Any], env: Any, **options: Unpack[Options]) -> Comparison:
    """Several agents on the same problems. Each is a name, a class, a (name, kwargs) pair or an `Entrant`."""
    return _run_call(Experiment(env, agents), options)


def sweep(agents: Sequence[Any], env: Any, **options: Unpack[Options]) -> Sweep:
    """Pick each `Entrant`'s best point of its `grid`, then compare the winners on fresh runs."""
    return cast(Sweep, _run_call(Experiment(env, agents, sweep=True), options))


def resume(folder: Folder, **how: Unpack[How]) -> Comparison:
    """Do only what is missing from an interrupted experiment."""
    how["resume"] = folder
    return run(storage.requested(_path("folder", folder)), **how)


def run(experiment: Experiment | Folder, **how: Unpack[How]) -> Comparison:
    """Carry out an `Experiment`, or the one in a TOML file. Agents that fail go into `failures`, unless all do."""
    _require_known(how, How.__annotations__)
    workers = scheduling.checked_workers(how.get("workers"))
    progress = checks.flag("progress", how.get("progress", False))
    plan = experiment if isinstance(experiment, Experiment) else experiment_file.read(_path("experiment", experiment))
    plan, work = prepared(plan)
    with ExitStack() as held:
        client = None if how.get("scheduler") is None else held.enter_context(cluster.connected(how["scheduler"]))
        means = _Means(workers, client, progress)
        folder = _folder(plan, how)
        if not isinstance(work, Search):
            plan = plan.resolved(work, _record_in(folder))
        if folder:
            held.enter_context(storage.claimed(folder, plan))
        if folder and progress:
            say(f"Writing to {folder}")
        if isinstance(work, Search):
            return _sweep(plan, work, folder, means)
        return _reported(_play(plan, work, folder, means))


def prepared(plan: Experiment) -> tuple[Experiment, list[Job] | Search]:
    """The plan checked and filled in; and its jobs, or for a sweep its search."""
    with naming(plan.source) if plan.source else nullcontext():
        plan = plan.checked()
        if plan.tuned or plan.sweep:
            return replace(plan, sweep=True), Search(plan)
        plan = plan.expanded()
        return plan, plan.jobs()


def load_result(folder: Folder) -> Comparison:
    """What a result folder holds. Agents that have not finished are listed in `failures`. No code is imported."""
    folder = _path("folder", folder)
    plan = storage.recorded(folder)
    if not plan.sweep:
        return _stored(plan, folder)
    search = load_result(folder / storage.SEARCH)
    trials = sweeps.read_trials(folder, plan, search)
    final = _stored(sweeps.final_experiment(plan, search, trials), folder)
    return Sweep(**vars(final), plan=plan, search=search, trials=trials)


class _Means(NamedTuple):
    workers: int | None
    client: Any
    shows_progress: bool


def _sweep(plan: Experiment, search: Search, folder: Path | None, means: _Means) -> Sweep:
    place = folder and folder / storage.SEARCH
    record = _record_in(place)
    tried = Comparison(plan, {})
    while True:
        search.experiment = experiment = search.experiment.resolved(search.jobs, record)
        if place and not (record and len(record.agents) >= len(experiment.agents)):
            storage.write_record(place, experiment)
        latest = _play(experiment, search.jobs, place, means)
        results = {label: replace(one, experiment=experiment) for label, one in {**tried, **latest}.items()}
        tried = Comparison(experiment, results, tried.failures | latest.failures, place)
        if not (results and search.add_round(sweeps.mean_scores(tried))):
            break
    trials = search.outcome(sweeps.mean_scores(_reported(tried)))
    if folder:
        sweeps.write_trials(folder, trials)
    final = sweeps.final_experiment(plan, tried, trials)
    result = Sweep(**vars(_play(final, final.jobs(), folder, means)), plan=plan, search=tried, trials=trials)
    _reported(result)
    if folder:
        write_atomically(folder / "study.png", result.study_png())
    return result


def _play(plan: Experiment, jobs: list[Job], folder: Path | None, means: _Means) -> Comparison:
    """The results of the plan's last agents, whose `jobs` these are."""
    entrants = plan.agents[-len(jobs) :]
    done = {}
    stores = storage.agent_folders(folder, plan)[-len(jobs) :] if folder else []

    def finished(index: int, segments: list[Outcome], origin: Origin) -> None:
        done[index] = Result(plan, entrants[index], segments, origin, lambda: jobs[index], folder)
        if folder:
            writing.write_curves(stores[index].path, done[index])

    with showing(len(jobs)) if means.shows_progress else nullcontext(lambda label, share: None) as show:
        failures = Runner(plan, jobs, folder, show, finished).run(means.workers, means.client)
    return Comparison(plan, {done[index].label: done[index] for index in sorted(done)}, failures, folder)


def _reported(comparison: Comparison) -> Comparison:
    """With its report written. If every agent failed, this raises the first one's error."""
    if not comparison:
        label, error = next(iter(comparison.failures.items()))
        vars(error)["failed_agent"] = label
        raise error
    if comparison.folder:
        writing.write_report(comparison.folder, comparison)
    return comparison


def _record_in(folder: Path | None) -> Experiment | None:
    return storage.recorded(folder) if folder and storage.has_record(folder) else None


def _run_call(experiment: Experiment, options: Options) -> Comparison:
    _require_known(options, Options.__annotations__)
    how: Any = {name: value for name, value in options.items() if name in How.__annotations__}
    what: Any = {name: value for name, value in options.items() if name not in how}
    return run(replace(experiment, **what), **how)


def _require_known(given: Iterable[str], known: Iterable[str]) -> None:
    for name in given:
        checks.choice("argument", name, known)


def _folder(experiment: Experiment, how: How) -> Path | None:
    if how.get("resume") is not None:
        storage.recorded(folder := _path("resume", how["resume"]))
        return folder
    if how.get("logdir") is None:
        return None
    source = experiment.source
    subject = source.stem if source and source.name != storage.EXPERIMENT else name_of(experiment.env)
    return storage.fresh_folder(_path("logdir", how["logdir"]), subject)


def _stored(experiment: Experiment, folder: Path) -> Comparison:
    def job(entrant: Entrant) -> Job:
        return replace(experiment, agents=[entrant]).jobs(may_import=False)[0]

    results = {}
    failures = {}
    for store in storage.agent_folders(folder, experiment):
        entrant = store.entrant
        found = store.read("runs", code={})
        if store.is_whole(found):
            segments = [outcome for outcome, _ in found]
            origin = found[0][1]
            results[entrant.label] = Result(experiment, entrant, segments, origin, partial(job, entrant), folder)
        else:
            failures[entrant.label] = ValueError(f"not finished; go on with `gym-bandits compare --resume {folder}`")
    if not results:
        raise ValueError(f"{folder}: {next(iter(failures.values()))}")
    return Comparison(experiment, results, dict(failures), folder)


def _path(name: str, value: Any) -> Path:
    if not isinstance(value, str | PathLike):
        raise ValueError(f"{name} must be a path, not {value!r}")
    return Path(value).expanduser()
