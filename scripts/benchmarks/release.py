"""Against version 0.1.0, which is taken from git and run in a process of its own."""

import io
import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from scripts.benchmarks.timing import Row, medians, python, seconds, span, within

ROOT, RELEASE = Path(__file__).parents[2], "b9d3ce1"
_SERVER = """
import json, sys, agents, numpy as np
for line in sys.stdin:
    agent, env, options = json.loads(line)
    per_run = agents.train(agent, env, tuned=False, **options).per_run
    scores = per_run.get("final_value", per_run["final_return"])
    print(f"{scores.mean():.3g} ± {2 * scores.std() / np.sqrt(len(scores)):.2g}", flush=True)
"""
_TABLE: dict[str, Any] = {"runs": 256, "steps": 20_000, "exact_points": 0, "score": "mean_reward"}
JOBS: list[tuple[str, str, dict[str, Any], int]] = [  # With the number of times to repeat each.
    ("gradient-bandit", "KArmed-v0", {"runs": 2000, "steps": 1000}, 31),
    ("reinforce", "FrozenLake-v1", _TABLE | {"agent_kwargs": {"step_size": 0.1, "baseline": "none"}}, 11),
    ("reinforce", "FrozenLake-v1", _TABLE, 11),
    ("reinforce", "KArmed-v0", {"runs": 2000, "steps": 1000}, 11),
    ("reinforce", "Taxi-v4", _TABLE, 11),
    ("actor-critic", "FrozenLake-v1", _TABLE, 11),
    ("actor-critic", "Taxi-v4", _TABLE, 11),
    ("reinforce", "FrozenLake-v1", {"runs": 32, "steps": 40_000, "agent_kwargs": {"policy": "mlp"}}, 1),
    ("reinforce", "CartPole-v1", {"runs": 32, "steps": 60_000}, 1),
]


@contextmanager
def _serving(folder: Path) -> Iterator[Any]:
    """A function that has that folder's version of the library train, and gives the score."""
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([sys.executable, "-X", "utf8", "-c", _SERVER], cwd=folder, **pipes) as server:

        def train(*job: Any) -> str:
            assert server.stdin and server.stdout
            print(json.dumps(job), file=server.stdin, flush=True)
            return str(server.stdout.readline()).strip()

        yield train


@contextmanager
def _release() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, check=True, capture_output=True).stdout
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(folder, filter="data")
        yield Path(folder)


def against_the_release() -> Iterator[Row]:
    """`train`, against version 0.1.0, with the last episodes' return or the exact value"""
    with _release() as folder, _serving(ROOT) as ours, _serving(folder) as theirs:
        for job in JOBS:
            yield _row(ours, theirs, *job)


def gradients() -> Iterator[Row]:
    """A whole command, against version 0.1.0"""
    with _release() as folder:
        command = "-m", "agents.cli", "gradients", "--logdir", str(folder / "runs"), "--env"
        for version in (ROOT, folder):
            python(*command, "RandomMDP-v0", "actions=6", "--episodes", "10", cwd=version)  # Compiles.
        now, then = (seconds(partial(python, *command, "Taxi-v4", cwd=version)) for version in (ROOT, folder))
        yield within("`gradients --env Taxi-v4`", now, "0.1.0", then, 0.25)


def _row(ours: Any, theirs: Any, agent: str, env: str, options: dict[str, Any], repeats: int) -> Row:
    scores: dict[Any, str] = {}
    now, then = medians(
        lambda: scores.update({ours: ours(agent, env, options)}),
        lambda: scores.update({theirs: theirs(agent, env, options)}),
        repeats=repeats,
    )
    given = "".join(f" {name}={value}" for name, value in options.get("agent_kwargs", {}).items())
    work = f"{agent}{given}, {env}, {options['runs']:,} × {options['steps']:,} steps"
    return Row(work, f"{span(now)}; {scores[ours]}", f"{span(then)}; {scores[theirs]}", f"{then / now:.3g}× as fast")
