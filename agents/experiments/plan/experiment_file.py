"""Experiments as TOML."""

import re
import tomllib
from dataclasses import MISSING, fields, replace
from os import PathLike
from pathlib import Path
from typing import Any

import tomli_w

from agents.experiments.plan.experiment import Entrant, Experiment, naming
from agents.experiments.plan.origins import VERSIONS
from agents.experiments.plan.settings import plain
from gym_bandits import checks

FORMAT = 3
FIGURES = Path(__file__).parents[1] / "figures"


def figures() -> dict[str, Path]:
    """The shipped experiments, by name."""
    return {path.stem: path for path in sorted(FIGURES.glob("*.toml"))}


def read(path: str | PathLike[str], **changes: Any) -> Experiment:
    """The experiment in a file, with `changes` in place of its own fields."""
    with naming(path):
        table = _decoded(_parsed(Path(path)))
        version = checks.integer("format", table.pop("format", FORMAT), 1, 10**9)
        if version > FORMAT:
            raise ValueError(f"its format is newer than this version's, {FORMAT}; upgrade")
        table.pop("versions", None)
        _upgrade(table, version)
        table |= changes
        _require_keys(Experiment, table)
        if isinstance(table["agents"], list):
            for index, entry in enumerate(table["agents"]):
                if isinstance(entry, dict):
                    with naming(f"agents[{index}]"):
                        table["agents"][index] = Entrant(**_require_keys(Entrant, entry))
        return Experiment(**table, source=Path(path)).checked()


def text(experiment: Experiment) -> str:
    return tomli_w.dumps(_encoded({"format": FORMAT} | as_table(experiment) | {"versions": VERSIONS}))


def as_table(experiment: Experiment) -> dict[str, Any]:
    # An agent's own count is written only where it differs, so that changing the experiment's has an effect.
    entrants = [replace(one, runs=None) if one.runs == experiment.runs else one for one in experiment.agents]
    return _given(experiment) | {"agents": list(map(_given, entrants))}


def _upgrade(table: dict[str, Any], version: int) -> None:
    """Before format 3, every advantage of GRPO's defaulted to one aggregate, and there was a curve of stuck runs."""
    if isinstance(table.get("plot"), list):
        table["plot"] = [tag for tag in table["plot"] if tag != "exact/stuck"]
    for entry in table["agents"] if version < 3 and isinstance(table.get("agents"), list) else ():
        match entry:
            case {"agent": "grpo", "grid": {"aggregate": _}}:
                pass
            case {"agent": "grpo"} if isinstance(entry.setdefault("kwargs", {}), dict):
                entry["kwargs"].setdefault("aggregate", "token")


def _parsed(path: Path) -> dict[str, Any]:
    try:
        content = path.read_text("utf-8-sig")
        return tomllib.loads(content)
    except UnicodeDecodeError:
        raise ValueError("it is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = content.split("\n")[int(number[1]) - 1].strip() if number else "the end of the file"
        raise ValueError(f"{error}: {line[:100]}") from None


def _require_keys(cls: Any, table: dict[str, Any]) -> dict[str, Any]:
    for key in table:
        checks.choice("key", key, [field.name for field in fields(cls) if field.compare])
    for field in fields(cls):
        if field.default is field.default_factory is MISSING and field.name not in table:
            raise ValueError(f"the key {field.name!r} is missing")
    return table


def _given(record: Any) -> dict[str, Any]:
    values = {
        field.name: getattr(record, field.name) for field in fields(record) if field.compare and field.name != "agents"
    }
    return {name: plain(value) for name, value in values.items() if value not in (None, "", {}, (), [])}


def _encoded(value: Any) -> Any:
    """TOML has no null, so the text "None" stands for it."""
    if isinstance(value, dict):
        return {key: _encoded(item) for key, item in value.items()}
    return [_encoded(item) for item in value] if isinstance(value, list) else "None" if value is None else value


def _decoded(value: Any, is_argument: bool = False) -> Any:
    if isinstance(value, dict):
        return {k: _decoded(v, is_argument or k in ("kwargs", "env_kwargs", "grid")) for k, v in value.items()}
    if isinstance(value, list):
        return [_decoded(item, is_argument) for item in value]
    return None if is_argument and value == "None" else value
