"""The result folder. Every file in it is whole or absent, so an interrupted experiment can go on."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

lazy import filelock

from agents.core.files import write_atomically
from agents.core.names import numbered
from agents.experiments.plan import experiment_file, origins
from agents.experiments.plan.experiment import Entrant, Experiment
from agents.experiments.plan.origins import Origin
from agents.experiments.run import format_1, result_file
from agents.experiments.run.outcome import Outcome

Kind = Literal["part", "runs"]

EXPERIMENT = "experiment.toml"
RECORD = "record.toml"
AGENT = "agent.zip"
SEARCH = "search"
_RESERVED = re.compile(
    r"(search|con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(toml|csv|png)|(report\.txt|trials\.json)|.*tfevents.*",
    re.IGNORECASE,
)
_RECORD_NOTE = f"# What produced the results in this folder. To try something else, edit {EXPERIMENT} instead.\n"


def fresh_folder(logdir: str | PathLike[str], subject: str) -> Path:
    Path(logdir).mkdir(parents=True, exist_ok=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(subject)}"
    for option in numbered(name, "-{}"):
        folder = Path(logdir) / option
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


@contextmanager
def claimed(folder: Path, experiment: Experiment) -> Iterator[None]:
    """Hold a folder for one experiment and one process. An experiment that is already there must be the same."""
    is_new = not has_record(folder)
    if not is_new:
        refuse(folder, origins.differences(_names(recorded(folder)), _names(experiment)))
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(f"another process is working in {folder}; wait for it, or stop it and resume") from None
    with lock:
        if is_new:
            write_record(folder, experiment)
        yield


def write_record(folder: Path, experiment: Experiment) -> None:
    text = experiment_file.text(experiment)
    folder.mkdir(exist_ok=True)
    write_atomically(folder / RECORD, (_RECORD_NOTE + text).encode())
    write_atomically(folder / EXPERIMENT, text.encode())


def has_record(folder: Path) -> bool:
    return any((folder / name).exists() for name in (RECORD, EXPERIMENT))


def recorded(folder: Path) -> Experiment:
    """The experiment that produced a folder. Format 1 kept no record beside the file that users edit."""
    return _first_of(folder, RECORD, EXPERIMENT)


def requested(folder: Path) -> Experiment:
    """The experiment as the user may have edited it."""
    return _first_of(folder, EXPERIMENT, RECORD)


def _first_of(folder: Path, *names: str) -> Experiment:
    for name in names:
        if (folder / name).is_file():
            return experiment_file.read(folder / name)
    raise ValueError(f"{folder} is not a result folder: it has no {EXPERIMENT}")


def _names(experiment: Experiment) -> dict[str, str]:
    table = experiment_file.as_table(experiment)
    agents = {f"agents[{index}]": entrant for index, entrant in enumerate(table.pop("agents"))}
    return origins.named({name: value for name, value in table.items() if name not in ("title", "plot")} | agents)


def refuse(folder: Path, causes: list[str]) -> None:
    if causes:
        raise ValueError(
            f"{folder} holds the work of another experiment: {'; '.join(causes[:5])}. "
            "Undo the change, or run the experiment into a fresh folder"
        )


def slug(text: str) -> str:
    """A name that is one plain folder on every system."""
    name = re.sub(r"[^\w=.,+-]+", "_", text).strip("._-").encode()[:80].decode(errors="ignore").rstrip(".") or "agent"
    return f"_{name.replace('.', '_').replace('tfevents', 'events')}" if _RESERVED.fullmatch(name) else name


def agent_folders(folder: Path, experiment: Experiment) -> list[AgentFolder]:
    names: dict[str, str] = {}
    for entrant in experiment.agents:
        options = numbered(slug(entrant.label), "-{}")
        name = next(option for option in options if option.casefold() not in names)
        names[name.casefold()] = name
    return [
        AgentFolder(folder / name, experiment, one) for name, one in zip(names.values(), experiment.agents, strict=True)
    ]


@dataclass(frozen=True)
class AgentFolder:
    """Holds the first run's agent, events, and `runs-A-B.npz` for the runs from A up to B.

    Until those are complete, each unit of work is a `part-A-B.npz`.
    """

    path: Path
    experiment: Experiment
    entrant: Entrant

    def write(self, kind: Kind, outcome: Outcome, origin: Origin) -> None:
        self.path.mkdir(exist_ok=True)
        if kind == "part" and (agent := outcome.saved_agent()):
            write_atomically(self.path / AGENT, agent)
        name = f"{kind}-{outcome.runs.start}-{outcome.runs.stop}.npz"
        write_atomically(self.path / name, result_file.to_bytes(outcome, origin))

    def read(self, kind: Kind, code: dict[str, str]) -> list[tuple[Outcome, Origin]]:
        """All the work of a kind, in order. It must have come from this experiment, and from this `code`."""
        files = [file for file in self.path.glob("*.npz") if re.fullmatch(rf"{kind}-\d+-\d+", file.stem)]
        found = sorted(map(self._read, files), key=lambda stored: stored[0].runs.start)
        plan = origins.planned(self.experiment, self.entrant) if found else {}
        for _, origin in found:
            refuse(self.path, origins.differences(origin.plan, plan) + origins.edits(origin.code, code))
        if all(origin.code for _, origin in found) or (kind == "runs" and self.is_whole(found)):
            return found
        # Work that does not say what code played it cannot be added to. Nor does it say how many runs were planned.
        if kind == "runs" and not self.has_parts and not found[0][1].code:
            played = found[-1][0].runs.stop - self.experiment.first_run
            refuse(self.path, [f"runs was {played} and is now {self.entrant.runs}"])
        return [(outcome, origin) for outcome, origin in found if origin.code]

    @property
    def has_parts(self) -> bool:
        return any(self.path.glob("part-*.npz"))

    def is_whole(self, found: list[tuple[Outcome, Origin]]) -> bool:
        stretches = [outcome.runs for outcome, _ in found]
        starts = [self.experiment.first_run, *(runs.stop for runs in stretches)]
        return [runs.start for runs in stretches] == starts[:-1] and starts[-1] - starts[0] == self.entrant.runs

    def finish(self, segments: list[Outcome], origin: Origin) -> None:
        for segment in segments:
            self.write("runs", segment, origin)
        for file in [*self.path.glob("part-*.npz"), *self.path.glob(".*.partial")]:
            file.unlink()

    def _read(self, file: Path) -> tuple[Outcome, Origin]:
        content = file.read_bytes()
        agent = self.path / AGENT
        try:
            outcome, origin = result_file.from_bytes(content)
        except result_file.DAMAGE as error:
            raise ValueError(f"{file} is damaged; delete it and resume") from error
        saved = agent.read_bytes() if outcome.runs.start == self.experiment.first_run and agent.exists() else b""
        outcome.agent = saved
        return outcome, origin or format_1.origin(outcome, saved, self.experiment, self.entrant)
