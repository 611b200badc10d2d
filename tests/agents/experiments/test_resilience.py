"""Nothing is lost to Ctrl-C, a kill, a full disk, a failing agent or a dying worker."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from agents import Entrant, compare, load_result, resume, train
from agents.experiments.run import scheduling
from tests.helpers import Averager, assert_same_results, python

pytestmark = pytest.mark.end_to_end

ROOT = Path(__file__).parents[3]
OPTIONS = {"runs": 6000, "steps": 10_000, "points": 10}
COMMAND = (
    "-m agents.cli compare --env KArmed-v0 --agent gradient-bandit --agent ucb --runs 6000 --steps 1e4 --points 10"
)


@pytest.fixture(scope="module")
def uninterrupted():
    return compare(["gradient-bandit", "ucb"], "KArmed-v0", **OPTIONS)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def start(command, logdir, **options):
    arguments = [sys.executable, *command.split(), "--logdir", str(logdir)]
    return subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **options)


def assert_resumes(logdir, expected, monkeypatch):
    [folder], played, play = logdir.iterdir(), [], scheduling.play
    monkeypatch.setattr(
        scheduling, "play", lambda job, unit, report: played.append(len(unit)) or play(job, unit, report)
    )
    resumed = resume(folder)
    assert 0 < sum(played) < 2 * OPTIONS["runs"]
    for label in expected:
        assert_same_results(resumed[label], expected[label])
        assert_same_results(load_result(folder)[label], expected[label])


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_resume_after_a_signal(name, tmp_path, uninterrupted, monkeypatch):
    with start(COMMAND, tmp_path) as process:
        wait_for(lambda: list(tmp_path.rglob("part-*.npz")))
        process.send_signal(getattr(signal, name))
        errors = process.communicate()[1]
    if name == "SIGINT":
        assert (process.returncode, "--resume" in errors, "Traceback" in errors) == (130, True, False)
    assert_resumes(tmp_path, uninterrupted, monkeypatch)


def test_resume_after_a_full_disk(tmp_path, uninterrupted, monkeypatch):
    room = iter(range(6))

    def fill(_):
        if next(room, None) is None:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fill)
        compare(["gradient-bandit", "ucb"], "KArmed-v0", logdir=tmp_path, **OPTIONS)
    with pytest.raises(ValueError, match="another experiment"):
        compare(["gradient-bandit", "ucb"], "KArmed-v0", resume=next(tmp_path.iterdir()), seed=1, **OPTIONS)
    assert_resumes(tmp_path, uninterrupted, monkeypatch)


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("agent", "name"), [("ucb", "SIGINT"), ("tests.helpers:Averager", "SIGINT"), ("tests.helpers:Averager", "SIGKILL")]
)
def test_an_endless_run_shows_in_tensorboard_and_stops_with_no_worker_left(agent, name, tmp_path):
    with start(
        f"-m agents.cli train --env KArmed-v0 --agent {agent} --runs 64 --steps 1e9 --points 1e5 --workers 2", tmp_path
    ) as process:
        try:
            wait_for(lambda: list(tmp_path.rglob("*.live")))
            workers = psutil.Process(process.pid).children()
        finally:
            process.send_signal(getattr(signal, name))
    assert bool(workers) == (agent != "ucb")
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))


DEAF = """
import os, pathlib, signal, time
from tests.helpers import Averager

class Deaf(Averager):
    def update(self, *step):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # As pygame leaves it.
        pathlib.Path(f"{os.getpid()}.busy").touch()
        time.sleep(600)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_worker_that_is_deaf_and_busy_ends_with_its_parent(name, tmp_path):
    (tmp_path / "deaf.py").write_text(DEAF)
    command = "-m agents.cli train --env KArmed-v0 --agent deaf:Deaf --runs 2 --steps 5 --workers 2"
    with start(command, tmp_path, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}) as process:
        try:
            wait_for(lambda: len(list(tmp_path.glob("*.busy"))) == 2)
            workers = psutil.Process(process.pid).children()
        finally:
            process.send_signal(getattr(signal, name))
        process.wait(60)
    wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers))


class Raises(Averager):
    def update(self, *step):
        raise KeyError("boom")


class Crashes(Averager):
    def update(self, *step):
        os._exit(1)


def test_a_failing_agent_takes_no_results_with_it(tmp_path):
    result = compare([Raises, Crashes, Averager, "ucb"], "KArmed-v0", runs=3, steps=20, workers=2, logdir=tmp_path)
    assert list(result) == list(load_result(result.folder)) == ["Averager", "ucb"]
    assert "Raises FAILED: KeyError: 'boom'" in str(result)
    assert "Crashes FAILED: RuntimeError: its worker process died" in str(result)
    with pytest.raises(KeyError, match="boom"):
        train(Raises, "KArmed-v0", steps=20)


def test_a_script_needs_no_main_guard_and_its_own_classes_reach_the_workers(tmp_path):
    (tmp_path / "script.py").write_text("""
import gymnasium as gym
from typing import NamedTuple
from agents import KernelAgent
from agents import train
from gym_bandits.compiled import inline

@inline
def one(): return 1

class Kernel(NamedTuple):
    unused: int
    def act(self, step, runs): step.action[0] = one()
    def update(self, step, runs): pass

class Last(KernelAgent):
    def make_kernel(self, random): return Kernel(0)

class Pays(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, 5.0 * action, True, False, {}

gym.register("Pays-v0", "__main__:Pays")
for env in ("Pays-v0", lambda: gym.make("Pays-v0")):
    print(train(Last, env, runs=2, steps=3, workers=2).per_run["mean_reward"])
""")
    done = python("script.py", cwd=tmp_path)
    assert done.stdout == "[5. 5.]\n" * 2, done.stderr


def test_ids_of_a_script_and_of_an_imported_package_reach_the_workers(tmp_path):
    (package := tmp_path / "site" / "lakes").mkdir(parents=True)
    (package / "envs.py").write_text("from gymnasium.envs.toy_text import FrozenLakeEnv")
    (package / "__init__.py").write_text("import gymnasium; gymnasium.register('A-v0', 'lakes.envs:FrozenLakeEnv')")
    (tmp_path / "script.py").write_text("""
import gymnasium as gym, lakes
from agents import train

gym.register("B-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", max_episode_steps=1)
for name in ("A-v0", "B-v0"):
    watched = lambda: gym.wrappers.RecordEpisodeStatistics(gym.make(name))
    print(train("random", watched, runs=2, steps=3, workers=2).per_run["steps"])
""")
    done = python("script.py", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(package.parent)})
    assert (done.stdout, "WARN" in done.stderr) == ("[3 3]\n" * 2, False), done.stderr


def test_waiting_for_dask_workers_is_said_and_a_lost_scheduler_gets_one_line(tmp_path):
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", "--host", "127.0.0.1", "--port", "0"]
    command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as scheduler:
        try:
            address = next(match[0] for line in scheduler.stderr if (match := re.search(r"tcp://127.0.0.1:\d+", line)))
            client = start(f"-m agents.cli train --env KArmed-v0 --agent ucb --steps 5 --scheduler {address}", tmp_path)
            assert next(line for line in client.stderr if "Compiling" not in line).startswith(
                "Waiting for Dask workers"
            )
        finally:
            scheduler.kill()
    [line] = client.communicate(timeout=60)[1].splitlines()
    assert (client.returncode, f"lost the Dask scheduler at {address}" in line) == (2, True)


def test_a_cluster_that_loses_a_worker_gives_the_local_numbers(tmp_path, monkeypatch, caplog):
    from distributed import Client, LocalCluster

    user, remote = tmp_path / "user", tmp_path / "remote"  # The workers cannot see the user's module.
    user.mkdir(), remote.mkdir()
    (user / "slow_agent.py").write_text("""
import os, time
from agents import UCB
from gym_bandits.notices import say_once

class Slow(UCB):
    def update(self, *step):
        say_once("A notice from a worker.")
        if os.environ.get("DOOMED") and self.num_timesteps == 5:
            os._exit(1)
        time.sleep(0.005)
        super().update(*step)
""")
    monkeypatch.chdir(user)
    monkeypatch.setattr(sys, "path", list(sys.path))
    entrants, options = ["slow_agent:Slow", Entrant("gradient-bandit", runs=1500), "fast-a2c"], {"runs": 6, "steps": 20}
    with LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
    ) as cluster:
        command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            cluster.scheduler_address,
            "--host",
            "127.0.0.1",
        ]
        command += ["--nthreads", "1", "--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        quiet = {"cwd": remote, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        workers = [subprocess.Popen(command, env=os.environ | {"DOOMED": doomed}, **quiet) for doomed in ("", "yes")]
        try:
            with Client(cluster) as client:
                client.wait_for_workers(2, timeout=120)
            spread = compare(entrants, "KArmed-v0", scheduler=cluster.scheduler_address, logdir=tmp_path, **options)
            assert [worker.poll() for worker in workers] == [None, 1]
            assert caplog.messages.count("A notice from a worker.") == 1
        finally:
            for worker in workers:
                worker.kill(), worker.wait()
    local = compare(entrants, "KArmed-v0", workers=1, **options)
    assert not spread.failures
    for label in local:
        assert_same_results(spread[label], local[label])
    assert load_result(spread.folder)["Slow"].agent(0).num_timesteps == 20
