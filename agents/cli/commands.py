"""What each command does with its flags."""

import inspect
import shlex
import shutil
import subprocess
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import gymnasium as gym

import agents
from agents.analysis import groups, statistics
from agents.cli.extras import EXTRAS
from agents.cli.parser import value
from agents.core import loading, making
from agents.core.budget import LONGEST_EPISODE
from agents.core.files import write_atomically
from agents.core.names import AGENTS, SB3_NAMES
from agents.experiments import api
from agents.experiments.plan import experiment_file
from agents.experiments.plan.experiment import Entrant, Experiment, naming
from agents.experiments.plan.settings import plain, spell
from agents.experiments.results.comparison import Comparison
from agents.experiments.results.sweeps import Sweep
from agents.experiments.run import scheduling, storage
from agents.experiments.run.progress import say
from agents.report import tables
from gym_bandits import checks
from gym_bandits.envs import KernelEnv
from gym_bandits.exact.groups import MOST_GROUP_SIZE
from gym_bandits.introspection import signature_of


def experiment(options: Namespace) -> int:
    changes = _changes(options)
    if options.resume:
        if changes or options.files:
            raise ValueError("--resume takes its experiment from the folder, so no flag may change it")
        return _report(api.resume(options.resume, **_how(options)), options)
    if options.files:
        plans = [experiment_file.read(file, **changes) for file in options.files]
    elif options.env and options.agent:
        plans = [Experiment(**changes)]
    else:
        raise ValueError("give --env and --agent, or an experiment file")
    if options.command == "train" and any(len(plan.agents) > 1 for plan in plans):
        raise ValueError("train takes one agent; use compare for several")
    if options.command == "sweep":
        plans = [replace(plan, sweep=True) for plan in plans]
    for later in plans[1:]:
        api.prepared(later)  # A mistake in it shows before any work.
    return max(_report(api.run(plan, **_how(options)), options) for plan in plans)


def reproduce(options: Namespace) -> int:
    figures = experiment_file.figures()
    status = 0
    name = checks.choice("figure", options.name, [*figures, "all"])
    for path in figures.values() if name == "all" else [figures[name]]:
        plan = experiment_file.read(path, **_changes(options))
        status |= _report(result := api.run(plan, **_how(options)), options)
        if path.stem in EXTRAS and result.folder:
            file, draw = EXTRAS[path.stem]
            write_atomically(result.folder / file, draw(result))
            say(f"Plot: {result.folder / file}\n")
    return status


def gradients(options: Namespace) -> int:
    env = _env(options)
    policy = options.policy
    if options.load:
        policy = agents.load(options.load, env).policy_table()
    sampling = {name: vars(options)[name] for name in ("gamma", "episodes") if vars(options)[name] is not None}
    result: Any
    has_responses = isinstance(env.unwrapped, KernelEnv) and env.unwrapped.has_responses
    if options.group_size is not None or options.advantage or (has_responses and not sampling):
        if sampling:
            raise ValueError("group estimators have no discount and are not sampled, so drop --gamma and --episodes")
        size = checks.integer("--group-size", checks.given(options.group_size, 8), 2, MOST_GROUP_SIZE)
        result = groups.compare_groups(env, policy, size, groups.usual_estimators(size, options.advantage))
    else:
        result = agents.compare_estimators(env, policy, seed=_seed(options), **sampling)
    _print(result.tables())
    folder = storage.fresh_folder(options.logdir, f"gradients-{options.env[0]}")
    write_atomically(folder / "gradients.csv", tables.records_as_csv(result.records()))
    write_atomically(folder / "gradients.png", result.png(options.env[0]))
    say(f"Plot: {folder / 'gradients.png'}")
    return 0


def evaluate(options: Namespace) -> int:
    path = Path(options.path)
    env = _env(options)
    rows = []
    records = []
    estimates = []
    for label, (agent, cut) in _saved_agents(path, env).items():
        result = agents.evaluate(agent, agent.env, options.episodes, options.deterministic, _seed(options), cut)
        exact = "" if result.exact is None else f"{result.exact:.5g}"
        rows.append([label, str(result.sampled), exact, f"{result.truncated:.1%}"])
        estimates.append(result.sampled)
        figures = {"return": result.sampled, "exact_value": result.exact, "truncated": result.truncated}
        records.append(statistics.spread({"agent": label} | figures))
    title = f"The first run's agent, on {len(result.returns):,} fresh episodes"
    notes = [*statistics.notes_on(estimates, "episodes"), f"An episode is cut short after {result.limit:,} steps."]
    _print([tables.Table(title, ["agent", "sampled return", "exact value", "cut short"], rows, notes)])
    folder = storage.fresh_folder(options.logdir, "evaluation")
    write_atomically(folder / "evaluation.csv", tables.records_as_csv(records))
    say(f"Table: {folder / 'evaluation.csv'}")
    return 0


def listing(options: Namespace) -> int:
    envs = [
        [name, _arguments(creator := making.creator_of(spec)), _summary(creator)]
        for name, spec in gym.registry.items()
        if str(spec.entry_point).startswith("gym_bandits.")
    ]
    ours = {name: loading.agent_class(name) for name in AGENTS if name not in SB3_NAMES}
    learners = [[name, _arguments(cls), _summary(cls)] for name, cls in ours.items()]
    learners += [[name, "SB3's own", f"Stable-Baselines3's {name.upper()}."] for name in SB3_NAMES]
    figures = [[name, experiment_file.read(path).title] for name, path in experiment_file.figures().items()]
    _print(
        [
            tables.Table("Envs", ["id", "arguments", "what"], envs, ["Any other Gymnasium id works too."]),
            tables.Table("Agents", ["name", "arguments", "what"], learners, []),
            tables.Table("Figures for reproduce", ["name", "what"], figures, []),
        ]
    )
    return 0


COMMANDS: dict[str, Callable[[Namespace], int]] = {
    **dict.fromkeys(("train", "compare", "sweep"), experiment),
    "reproduce": reproduce,
    "gradients": gradients,
    "evaluate": evaluate,
    "list": listing,
}


def _changes(options: Namespace) -> dict[str, Any]:
    """The fields of an `Experiment` that the flags set."""
    given = {name: setting for name, setting in vars(options).items() if setting is not None}
    changes = {field.name: given[field.name] for field in fields(Experiment) if field.name in given.keys() - {"env"}}
    if changes.keys() & {"steps", "episodes"}:
        changes = {"steps": None, "episodes": None} | changes
    if "env" in given:
        changes |= {"env": options.env[0], "env_kwargs": _keywords(options.env[1:])}
    for index, (name, *words) in enumerate(given.get("agent", ())):
        label = next((word.removeprefix("label=") for word in words if word.startswith("label=")), None)
        kwargs = _keywords([word for word in words if not word.startswith("label=")])
        grid = _keywords([word for owner, words in given.get("grid", ()) if owner == index for word in words])
        runs = kwargs.pop("runs", None)
        if options.files and "recipe" in kwargs:  # In a file, it would be looked for beside that file.
            kwargs["recipe"] = str(Path(str(kwargs["recipe"])).expanduser().resolve())
        changes.setdefault("agents", []).append(Entrant(name, kwargs, label, runs, grid))
    return changes


def _keywords(words: list[str]) -> dict[str, Any]:
    keywords = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not (name and equals) or name in keywords:
            raise ValueError(f"{word!r} must be NAME=VALUE with a new name, and no spaces unless it is quoted")
        keywords[name] = value(text)
    return keywords


def _how(options: Namespace) -> api.How:
    return {"workers": options.workers, "scheduler": options.scheduler, "logdir": options.logdir, "progress": True}


def _seed(options: Namespace) -> Any:
    return 0 if options.seed is None else options.seed


def _env(options: Namespace) -> Any:
    scheduling.checked_workers(options.workers)
    for module in options.imports:
        making.user_module(module)
    with naming("env"):
        return options.env and making.make_env(making.env_source(options.env[0]), _keywords(options.env[1:]))


def _saved_agents(path: Path, env: Any) -> dict[str, tuple[Any, int]]:
    """By label: each agent, and where its experiment's scores cut an episode."""
    if path.is_file():
        if not env:
            raise ValueError(f"{path} is a single agent, so give its env with --env")
        return {path.name: (agents.load(path, env), LONGEST_EPISODE)}
    folder = path.resolve().parent if (path / storage.AGENT).exists() else path
    result = api.load_result(folder)
    found = {}
    for store in storage.agent_folders(folder, result.experiment):
        label = store.entrant.label
        if label in result and (folder == path or store.path == path.resolve()):
            agent = result[label].agent(0, env)
            found[label] = agent, result.experiment.budget.scoring_limit(agent.env)
    return found


def _report(result: Comparison, options: Namespace) -> int:
    assert result.folder
    if options.verbose:
        _print(result.detailed_tables())
    else:
        say(tables.as_text(result.tables(), min(tables.BRIEF_WIDTH, shutil.get_terminal_size((200, 24)).columns)))
    plots = "study.png, curves.png, scores.png" if isinstance(result, Sweep) else "curves.png, scores.png"
    say(f"That folder has the plots ({plots}) and the details (report.txt).")
    say(f"TensorBoard: {_tensorboard()} --logdir {_quoted(str(result.folder))}\n")
    if result.errors and options.traceback:
        raise result.errors[0]
    return int(bool(result.errors))


def _tensorboard() -> str:
    """The command for the one beside this Python, which may not be on the PATH."""
    nearest = shutil.which("tensorboard", path=Path(sys.executable).parent)
    if not nearest or nearest == shutil.which("tensorboard"):
        return "tensorboard"
    path = Path(nearest)
    return _quoted(str(path.relative_to(Path.cwd()) if Path.cwd() in path.parent.parents else path))


def _quoted(text: str) -> str:
    return subprocess.list2cmdline([text]) if sys.platform == "win32" else shlex.quote(text)


def _print(some: list[tables.Table]) -> None:
    say("\n" + tables.as_text(some, shutil.get_terminal_size((200, 24)).columns))


def _arguments(function: Any) -> str:
    parameters = signature_of(function).parameters
    return spell(
        {name: plain(one.default) for name, one in parameters.items() if name not in ("env", "seed", "others")}
    )


def _summary(thing: Any) -> str:
    return (inspect.getdoc(thing) or "").partition("\n")[0]
