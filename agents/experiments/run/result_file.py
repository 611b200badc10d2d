"""An `Outcome` and its `Origin` as an `.npz` file."""

import io
import json
import zipfile
from typing import Any

import numpy as np

from agents.core.saving import BROKEN_ZIP
from agents.experiments.plan.origins import Origin
from agents.experiments.plan.settings import Settings
from agents.experiments.run import format_1
from agents.experiments.run.outcome import Outcome

DAMAGE = (*BROKEN_ZIP, ValueError, LookupError, RuntimeError)
_GROUPS = ("curves", "per_run", "singles", "sample", "frames", "losses", "random_play")


def to_bytes(outcome: Outcome, origin: Origin) -> bytes:
    arrays = {f"{group}/{name}": array for group in _GROUPS for name, array in getattr(outcome, group).items()}
    header = {"members": list(arrays), "problem": outcome.problem, "origin": origin._asdict()}
    header["origin"]["settings"] = origin.settings._asdict()  # type: ignore[index]
    buffer = io.BytesIO()
    runs = [outcome.runs.start, outcome.runs.stop]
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
        return format_1.upgraded(outcome), None
    outcome.problem = header["problem"]
    return outcome, Origin(**header["origin"] | {"settings": Settings(**header["origin"]["settings"])})
