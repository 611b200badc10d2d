"""The result folder. Every file in it is whole or absent, so an interrupted experiment can go on."""

import itertools
import re
import time
import zipfile
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

from agents.experiments import experiment_file
from agents.experiments.experiment import Experiment
from agents.experiments.outcome import Outcome
from agents.files import write_atomically

Kind = Literal["part", "runs"]

EXPERIMENT, AGENT, SEARCH = "experiment.toml", "agent.zip", "search"
_RESERVED = re.compile(r"(search|con|prn|aux|nul|com\d|lpt\d)(\..*)?|.*\.(toml|csv|png)|.*tfevents.*", re.IGNORECASE)


def fresh_folder(logdir: str | PathLike[str], subject: str) -> Path:
    Path(logdir).mkdir(parents=True, exist_ok=True)
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{slug(subject)}"
    for copy in itertools.count(1):
        folder = Path(logdir) / (name + f"-{copy}" * (copy > 1))
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def claim(folder: Path, experiment: Experiment) -> Path:
    """Write the experiment into its folder, or make sure that it is the one already there."""
    folder.mkdir(exist_ok=True)
    if not (folder / EXPERIMENT).exists():
        write_atomically(folder / EXPERIMENT, experiment_file.text(experiment).encode())
    elif experiment_file.text(read_experiment(folder), False) != experiment_file.text(experiment, False):
        raise ValueError(f"{folder} holds another experiment")
    return folder


def read_experiment(folder: Path) -> Experiment:
    if not (folder / EXPERIMENT).is_file():
        raise ValueError(f"{folder} is not a result folder: it has no {EXPERIMENT}")
    return experiment_file.read(folder / EXPERIMENT)


def slug(text: str) -> str:
    """A name that is one plain folder on every system."""
    name = re.sub(r"[^\w=.,+-]+", "_", text).strip("._-").encode()[:80].decode(errors="ignore").rstrip(".") or "agent"
    return f"_{name.replace('.', '_').replace('tfevents', 'events')}" if _RESERVED.fullmatch(name) else name


def agent_folders(folder: Path, experiment: Experiment) -> list["AgentFolder"]:
    names: dict[str, str] = {}
    for entrant in experiment.agents:
        options = (slug(entrant.label) + f"-{copy}" * (copy > 1) for copy in itertools.count(1))
        name = next(option for option in options if option.casefold() not in names)
        names[name.casefold()] = name
    return [AgentFolder(folder / name, experiment.first_run) for name in names.values()]


@dataclass(frozen=True)
class AgentFolder:
    """Holds the first run's agent, events, and `runs-A-B.npz` for the runs from A up to B.

    Until those are complete, each unit of work is a `part-A-B.npz`.
    """

    path: Path
    first_run: int

    def write(self, kind: Kind, outcome: Outcome) -> None:
        self.path.mkdir(exist_ok=True)
        if not (self.path / AGENT).exists() and (agent := outcome.saved_agent()):
            write_atomically(self.path / AGENT, agent)
        write_atomically(self._file(kind, outcome.runs), outcome.to_bytes())

    def read(self, kind: Kind, runs: range) -> Outcome | None:
        file = self._file(kind, runs)
        if not file.exists():
            return None
        try:
            outcome = Outcome.from_bytes(file.read_bytes())
        except (zipfile.BadZipFile, ValueError, KeyError, EOFError) as error:
            raise ValueError(f"{file} is damaged; delete it and resume") from error
        if runs.start == self.first_run and (self.path / AGENT).exists():
            outcome.agent = (self.path / AGENT).read_bytes()
        return outcome

    def finish(self, segments: list[Outcome]) -> None:
        for segment in segments:
            self.write("runs", segment)
        for file in [*self.path.glob("part-*.npz"), *self.path.glob(".*.partial")]:
            file.unlink()

    def finished(self, runs: range) -> list[Outcome] | None:
        """The segments that cover `runs`, or None if some are missing."""
        matches = (re.fullmatch(r"runs-(\d+)-(\d+)\.npz", file.name) for file in self.path.glob("runs-*.npz"))
        stretches = sorted((range(int(match[1]), int(match[2])) for match in matches if match), key=lambda r: r.start)
        if sum(map(len, stretches)) != len(runs):
            return None
        return [segment for stretch in stretches if (segment := self.read("runs", stretch))]

    def _file(self, kind: Kind, runs: range) -> Path:
        return self.path / f"{kind}-{runs.start}-{runs.stop}.npz"
