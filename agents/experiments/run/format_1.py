"""Results that version 0.1.0 stored, as this one holds them. They do not say what code played them."""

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

_ALWAYS_THERE = {"mean_reward", "late_reward", "mean_return", "final_return", "steps", "episodes", "diverged"}


def origin(outcome: Outcome, agent: bytes, experiment: Experiment, entrant: Entrant) -> Origin:
    """The experiment's word, corrected by what the results and the first run's saved agent show."""
    unit = experiment.budget.unit
    shown: dict[str, Any] = {unit: outcome.per_run[unit][0]}
    with suppress(*BROKEN_ZIP, ValueError, LookupError, RuntimeError), zipfile.ZipFile(io.BytesIO(agent)) as archive:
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


def upgraded(outcome: Outcome) -> Outcome:
    """Format 1's curves lack the lowest and highest run."""
    if not outcome.per_run.keys() >= _ALWAYS_THERE or any(len(rows) != 4 for rows in outcome.curves.values()):
        raise LookupError("a figure or a part of a curve is missing")
    outcome.curves = {tag: np.vstack([rows, np.full_like(rows[:2], np.nan)]) for tag, rows in outcome.curves.items()}
    return outcome
