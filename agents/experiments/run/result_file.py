"""An `Outcome` and its `Origin` as an `.npz` file."""

import io
import json
import zipfile
from contextlib import suppress
from typing import Any

import numpy as np

from agents.core.names import SB3_NAMES
from agents.core.saving import BROKEN_ZIP
from agents.experiments.plan import origins
from agents.experiments.plan.experiment import Entrant, Experiment
from agents.experiments.plan.origins import Origin
from agents.experiments.plan.settings import Settings, plain
from agents.experiments.run.outcome import Outcome
from gym_bandits.streams import run_seeds

DAMAGE = (*BROKEN_ZIP, ValueError, LookupError, RuntimeError)
_GROUPS = ("curves", "per_run", "singles", "sample", "frames", "losses", "random_play")
_ALWAYS_IN_FORMAT_1 = ("mean_reward", "late_reward", "mean_return", "final_return", "steps", "episodes", "diverged")


def to_bytes(outcome: Outcome, origin: Origin) -> bytes:
    arrays = {f"{group}/{name}": array for group in _GROUPS for name, array in getattr(outcome, group).items()}
    header = {"members": list(arrays), "problem": outcome.problem, "origin": origin._asdict()}
    header["origin"]["settings"] = origin.settings._asdict()  # type: ignore[index]
    buffer, runs = io.BytesIO(), [outcome.runs.start, outcome.runs.stop]
    np.savez(buffer, allow_pickle=False, header=json.dumps(header), runs=runs, seconds=outcome.seconds, **arrays)
    return buffer.getvalue()


def from_bytes(content: bytes) -> tuple[Outcome, Origin | None]:
    """Format 1 has no origin. Damage raises one of `DAMAGE`."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        # A zip's last record counts its members. Damage to the list before it can hide some without any error.
        if archive.testzip() or len(archive.namelist()) != int.from_bytes(content[-12:-10], "little"):
            raise zipfile.BadZipFile
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        header = json.loads(file["header"].item()) if "header" in file else None
        groups: dict[str, Any] = {group: {} for group in _GROUPS}
        for member in header["members"] if header else [name for name in file if "/" in name]:
            group, _, name = member.partition("/")
            groups[group][name] = file[member]
        outcome = Outcome(range(*file["runs"]), seconds=float(file["seconds"]), **groups)
    if not header:
        return _upgraded(outcome), None
    outcome.problem = header["problem"]
    return outcome, Origin(**header["origin"] | {"settings": Settings(**header["origin"]["settings"])})


def origin_in_format_1(outcome: Outcome, agent: bytes, experiment: Experiment, entrant: Entrant) -> Origin:
    """The experiment's word, corrected by what the results and the first run's saved agent show."""
    unit = experiment.budget.unit
    shown: dict[str, Any] = {unit: outcome.per_run[unit][0]}
    with suppress(*DAMAGE), zipfile.ZipFile(io.BytesIO(agent)) as archive:
        header = json.loads(archive.read("agent.json"))
        numbers = {name: value for name, value in header["hyperparameters"].items() if not isinstance(value, dict)}
        # A function is a name in the experiment, and a number in the saved agent.
        shown["kwargs"] = {
            name: value for name, value in numbers.items() if ":" not in str(entrant.kwargs.get(name, ":"))
        }
        if header["state"]["seed"] != run_seeds(experiment.seed, range(experiment.first_run, experiment.first_run + 1)):
            shown["seed"] = "another"
    values = ({"gamma": 0.99} if entrant.agent in SB3_NAMES else {}) | plain(entrant.kwargs)
    settings = Settings(values, [name for name, value in values.items() if value is not None], {}, "")
    return Origin(origins.planned(experiment, entrant) | origins.named(shown), {}, settings, None)


def _upgraded(outcome: Outcome) -> Outcome:
    """Format 1's curves lack the lowest and highest run."""
    if missing := set(_ALWAYS_IN_FORMAT_1) - outcome.per_run.keys() or any(
        len(c) != 4 for c in outcome.curves.values()
    ):
        raise LookupError(missing)
    outcome.curves = {tag: np.vstack([rows, np.full_like(rows[:2], np.nan)]) for tag, rows in outcome.curves.items()}
    return outcome
