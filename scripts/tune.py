"""Run the sweeps in `scripts/sweeps`, write their winners as the shipped presets, and print the table for the docs.

Finished work is kept under the given folder, so a second call does only what is missing.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

import agents
from agents.experiments import experiment_file, presets, storage
from agents.experiments.experiment import spell
from agents.experiments.sweeps import Sweep

SWEEPS = Path(__file__).parent / "sweeps"


def tune(family: str, logdir: Path) -> Sweep:
    plan, folder = experiment_file.read(SWEEPS / f"{family}.toml"), logdir / family
    logdir.mkdir(parents=True, exist_ok=True)
    storage.claim(folder, plan)
    result = agents.resume(folder)
    assert isinstance(result, Sweep)
    if result.errors:
        raise result.errors[0]
    return result


def preset(result: Sweep) -> dict[str, Any]:
    """A sweep may start from a poor policy, but a preset never holds one."""
    return {
        entrant.agent: {name: value for name, value in entrant.kwargs.items() if name != "initial_policy"} | setting
        for entrant, setting in zip(result.plan.agents, result.winners.values(), strict=True)
        if setting
    }


def table(result: Sweep) -> str:
    """The exact gradient reads the model, so it stands apart from the ranking."""
    plan, score = result.plan, result.score.replace("_", " ")
    learners = replace(result, results={label: one for label, one in result.items() if label != "exact-gradient"})
    oracles = [row | {"verdict": "reads the model"} for row in result.rows()[0] if row["agent"] not in learners]
    lines = [f"### {plan.env}\n\n{plan.steps:,} steps; winners scored on {plan.runs} fresh runs.\n"]
    lines += [f"| agent | winner | {score} | against the highest |", "|---|---|---|---|"]
    for row in learners.rows()[0] + oracles:
        label = row["agent"]
        setting = " ".join(spell({k: v}) + "†" * (k in result.edges[label]) for k, v in result.winners[label].items())
        lines.append(f"| {label} | {setting} | {row['mean']} | {row['verdict']} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logdir", nargs="?", type=Path, default=Path("runs/tuning"))
    logdir, shipped = parser.parse_args().logdir, {}
    for family in presets.FAMILIES:
        result = tune(family, logdir)
        shipped[family] = {"steps": result.plan.steps} | preset(result)
        print(table(result), flush=True)
    header = "# Written by scripts/tune.py from the sweeps in scripts/sweeps.\n\n"
    Path(presets.__file__).with_suffix(".toml").write_text(header + tomli_w.dumps(shipped), "utf-8")
