"""Stored work is never mixed with other work, or shown under other settings."""

import importlib
import io
import itertools
import operator
import random
import shutil
import sys
import threading
import time
import zipfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from agents import Entrant, compare, evaluate, load_result, resume, sweep, train
from agents.experiments.plan import digests, origins
from tests.helpers import Averager, assert_same_results, python

STORED = Path(__file__).parents[2] / "stored" / "format-1"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    logdir = tmp_path_factory.mktemp("runs")
    return compare(["gradient-bandit", "ucb"], "KArmed-v0", runs=2, steps=50, env_kwargs={"k": 3}, logdir=logdir)


@pytest.fixture
def folder(finished, tmp_path):
    return Path(shutil.copytree(finished.folder, tmp_path / "copy"))


EDITS = [
    ("step_size = 0.1", "step_size = 0.4", "step_size was 0.1 and is now 0.4"),
    ("steps = 50", "steps = 70", "steps was 50 and is now 70"),
    ("runs = 2", "runs = 5", "runs was 2 and is now 5"),
    ("runs = 2", "runs = 1", "runs was 2 and is now 1"),
    ("seed = 0", "seed = 1", "seed was"),
]


@pytest.mark.parametrize(("old", "new", "cause"), [*EDITS, ("k = 3", "k = 4", "env_kwargs.k was 3")])
def test_an_edited_experiment_is_refused_by_name_and_the_folder_still_loads(finished, folder, old, new, cause):
    edit(folder / "experiment.toml", old, new)
    before = contents(folder)
    with pytest.raises(ValueError, match=cause):
        resume(folder)
    assert contents(folder) == before
    assert str(load_result(folder)) == str(finished)
    edit(folder / "record.toml", old, new)
    for reader in (resume, load_result):
        with pytest.raises(ValueError, match=cause):
            reader(folder)


@pytest.mark.parametrize(("old", "new", "cause"), EDITS)
def test_format_1_is_held_to_what_its_files_show(tmp_path, old, new, cause):
    folder = Path(shutil.copytree(STORED / "bandit", tmp_path / "copy"))
    edit(folder / "experiment.toml", old, new)
    before = contents(folder)
    for reader in (resume, load_result):
        with pytest.raises(ValueError, match=cause):
            reader(folder)
    assert contents(folder) == before


def test_format_1_resumes_by_playing_unfinished_agents_afresh(tmp_path):
    folder = Path(shutil.copytree(STORED / "bandit", tmp_path / "copy"))
    (folder / "ucb" / "runs-0-2.npz").rename(folder / "ucb" / "part-0-2.npz")
    stored, resumed = load_result(STORED / "bandit"), resume(folder)
    assert_same_results(resumed["thompson"], stored["thompson"])
    np.testing.assert_allclose(resumed["ucb"].per_run["mean_reward"], stored["ucb"].per_run["mean_reward"])
    assert str(load_result(folder)) == str(resumed)


@pytest.mark.parametrize("name", ["bandit", "chain"])
def test_an_untouched_folder_of_format_1_resumes(name, tmp_path):
    resumed = resume(shutil.copytree(STORED / name, tmp_path / "copy"))
    for label, stored in load_result(STORED / name).items():
        assert_same_results(resumed[label], stored)


def test_an_edited_sweep_is_refused(tmp_path):
    folder = sweep([Entrant("ucb", grid={"c": [1, 7]})], "KArmed-v0", steps=5, logdir=tmp_path).folder
    edit(folder / "experiment.toml", "7,", "8,")
    with pytest.raises(ValueError, match=r"grid\.c was \[1, 7\]"):
        resume(folder)


def test_another_agents_files_are_not_taken_for_its_own(folder):
    shutil.copy(folder / "ucb" / "runs-0-2.npz", folder / "gradient-bandit")
    with pytest.raises(ValueError, match='agent was "ucb"'):
        load_result(folder)


MINE = """
import os
from agents import OnlineAgent
ARM = 0

class Mine(OnlineAgent):
    def act(self, observation): return ARM
    def update(self, *step):
        self.updates = getattr(self, "updates", 0) + 1
        if self.env.unwrapped.problem == 2 and os.environ.get("FAIL"): raise OSError("interrupted")
"""


@pytest.mark.end_to_end
def test_edited_source_is_refused_by_name_but_a_comment_is_no_edit(tmp_path, monkeypatch):
    def command(*words):
        return python("-B", "-m", "agents.cli", "compare", "--workers", "1", *words, cwd=tmp_path)

    (tmp_path / "mine.py").write_text(MINE)
    with monkeypatch.context() as patch:
        patch.setenv("FAIL", "yes")
        command(*["--env", "KArmed-v0", "--agent", "mine:Mine", "--runs", "3", "--steps", "5"])
    [folder] = (tmp_path / "runs").iterdir()
    before = contents(folder)
    for old, new in (("return ARM", "return ARM + 1"), ("ARM = 0", "ARM = 1")):
        (tmp_path / "mine.py").write_text(MINE.replace(old, new))
        assert "the module mine has changed" in command("--resume", folder).stderr
    assert contents(folder) == before
    (tmp_path / "mine.py").write_text("# A remark.\n" + MINE)
    assert command("--resume", folder).returncode == 0
    assert load_result(folder)["Mine"].runs == 3


SCRIPT = """
import gymnasium as gym
from agents import train
PRIZE = 1
OPTIONS = {"logdir": "runs"}

def lottery():
    return gym.wrappers.TransformReward(gym.make("KArmed-v0"), lambda reward: PRIZE * (reward > 99))

train("random", lottery, steps=5, workers=1, **OPTIONS)
"""


@pytest.mark.end_to_end
def test_a_script_may_gain_its_resume_but_no_edit_to_its_env_even_one_that_no_run_has_shown(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    python(script, cwd=tmp_path)
    [folder] = (tmp_path / "runs").iterdir()
    edit(script, '"logdir": "runs"', f'"resume": "{folder.as_posix()}"')
    assert python(script, cwd=tmp_path).returncode == 0
    edit(script, "PRIZE = 1", "PRIZE = 100")
    assert "the script's PRIZE has changed" in python(script, cwd=tmp_path).stderr


def test_an_edit_to_the_library_is_refused_by_name(folder, monkeypatch):
    monkeypatch.setitem(origins.SOURCES_AT_IMPORT, "agents/ucb.py", "edited")
    with pytest.raises(ValueError, match=r"agents/ucb\.py has changed"):
        resume(folder)


def test_another_lambda_is_refused_but_a_counter_of_calls_is_no_change(tmp_path):
    calls = []

    def scaled(factor):
        return lambda: calls.append(1) or gym.wrappers.TransformReward(gym.make("KArmed-v0"), lambda r: factor * r)

    def call(factor=1, rate=0.001, **how):
        arguments = {"learning_rate": lambda _: rate}
        return train("a2c", scaled(factor), steps=5, agent_kwargs=arguments, workers=1, **how)

    first = call(logdir=tmp_path)
    assert_same_results(call(resume=first.folder), first)
    for change in ({"factor": 2}, {"rate": 0.1}):
        with pytest.raises(ValueError, match="run 0 does not play again as it did"):
            call(resume=first.folder, **change)


def test_an_env_with_no_model_is_known_by_what_it_does(tmp_path):
    def paying():
        bonus = float((tmp_path / "bonus.txt").read_text())
        return gym.wrappers.TransformReward(gym.make("Chain-v0"), partial(operator.add, bonus))

    (tmp_path / "bonus.txt").write_text("1")
    first = train("random", paying, steps=5, logdir=tmp_path)
    (tmp_path / "bonus.txt").write_text("100")
    with pytest.raises(ValueError, match="run 0 does not play again as it did"):
        train("random", paying, steps=5, resume=first.folder)


@dataclass(slots=True)
class Prices:
    late: float


@pytest.mark.parametrize("holder", [Prices(1.0), pd.DataFrame({"late": [1.0]})], ids=["slots", "DataFrame"])
def test_an_edit_is_noticed_whatever_holds_the_value_and_however_late_it_shows(holder, tmp_path):
    def shop():
        days = itertools.count()
        return gym.wrappers.TransformReward(gym.make("KArmed-v0"), lambda _: np.mean(holder.late) * (next(days) > 500))

    first = train("random", shop, steps=600, workers=1, logdir=tmp_path)
    assert_same_results(train("random", shop, steps=600, workers=1, resume=first.folder), first)
    holder.late = -100.0
    with pytest.raises(ValueError, match="does not play again"):
        train("random", shop, steps=600, workers=1, resume=first.folder)


def test_a_modules_digest_covers_its_own_imports_and_leaves_out_comments(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "shop_env.py").write_text("import numpy\nimport shop_prices\n")
    (tmp_path / "shop_prices.py").write_text("PRICE = 1\n")
    importlib.import_module("shop_env")
    before = digests.of_modules(["shop_env"])
    (tmp_path / "shop_prices.py").write_text("'Prices.'\n# In euros.\n\nPRICE = (1)  # For now.\n")
    assert digests.of_modules(["shop_env"]) == before
    (tmp_path / "shop_prices.py").write_text("PRICE = 2\n")
    assert origins.edits(before, digests.of_modules(["shop_env"])) == ["shop_prices has changed"]
    del sys.modules["shop_env"], sys.modules["shop_prices"]


class LateGoal(gym.Env):
    """It draws its problem at the first reset, and keeps the time at which it was made."""

    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(20)

    def __init__(self):
        self.goal, self.made_at = None, time.perf_counter()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.goal = self.np_random.integers(20) if self.goal is None else self.goal
        return 0, {}

    def step(self, action):
        return 0, float(action == self.goal), True, False, {}


def test_a_problem_drawn_at_the_first_reset_is_the_runs_own(tmp_path):
    agent = load_result(train("ucb", LateGoal, steps=50, logdir=tmp_path).folder)["ucb"].agent(0)
    assert evaluate(agent, agent.env, 5).sampled.value == 1


class Waits(Averager):
    started, may_go_on = threading.Event(), threading.Event()

    def update(self, *step):
        self.started.set()
        assert self.may_go_on.wait(60)


@pytest.mark.end_to_end
def test_a_second_resume_is_turned_away_while_the_first_works(tmp_path):
    first = threading.Thread(target=train, args=(Waits, "KArmed-v0"), kwargs={"steps": 2, "logdir": tmp_path})
    first.start()
    assert Waits.started.wait(60)
    [folder] = tmp_path.iterdir()
    second = python("-m", "agents.cli", "compare", "--resume", folder, cwd=Path(__file__).parents[3])
    Waits.may_go_on.set()
    first.join()
    assert (second.returncode, "another process is working" in second.stderr) == (2, True)
    assert load_result(folder)["Waits"].runs == 1


@pytest.mark.parametrize("version", [1, 2])
def test_damage_anywhere_is_an_error_or_harmless(version, folder, tmp_path):
    folder = Path(shutil.copytree(STORED / "bandit", tmp_path / "old")) if version == 1 else folder
    file, whole = folder / "ucb" / "runs-0-2.npz", load_result(folder)["ucb"]
    content = file.read_bytes()
    listing = content.index(b"PK\x01\x02")  # Where the names of the members start.
    rng = np.random.default_rng(0)
    for place in [*rng.integers(listing, size=40), *rng.integers(listing, len(content), size=160)]:
        file.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert_same_results(load_result(folder)["ucb"], whole)
        except ValueError as error:
            assert "damaged" in str(error)
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(file, "w") as target:
        for name in set(source.namelist()) - {"per_run/mean_return.npy"}:
            target.writestr(name, source.read(name))
    with pytest.raises(ValueError, match="damaged"):
        load_result(folder)


def lake_from_numpy():
    return gym.make("FrozenLake-v1", desc=generate_random_map(4, seed=np.random.randint(10**6)))  # noqa: NPY002


def lake_from_entropy():
    return gym.make("FrozenLake-v1", desc=generate_random_map(6, 0.7))


def exact_value(agent):
    return evaluate(agent, agent.env, 1).exact


@pytest.mark.parametrize("workers", [1, 2])
def test_a_map_drawn_from_a_global_generator_is_the_runs_own(workers, tmp_path):
    result = train("reinforce", lake_from_numpy, runs=3, steps=300, workers=workers, logdir=tmp_path)
    assert len(set(result.per_run["best_value"])) == 3
    for one in (result, load_result(result.folder)["reinforce"]):
        assert [exact_value(one.agent(run)) for run in range(3)] == pytest.approx(result.per_run["final_value"])


@pytest.mark.parametrize("workers", [1, 2])
def test_a_map_that_cannot_be_drawn_again_is_kept_or_refused(workers, tmp_path):
    result = train("reinforce", lake_from_entropy, runs=2, steps=300, workers=workers, logdir=tmp_path)
    assert exact_value(result.agent(0)) == pytest.approx(result.per_run["final_value"][0])
    stored = load_result(result.folder)["reinforce"]
    with pytest.raises(ValueError, match="does not make the problem"):
        stored.agent(0)
    with pytest.raises(ValueError, match="cannot be rebuilt"):
        result.agent(1)
    np.testing.assert_array_equal(stored.agent(0, lake_from_entropy()).preferences, result.agent(0).preferences)


def test_a_maker_that_seldom_differs_is_called_for_each_run_and_one_that_seeds_itself_is_compiled():
    def seldom():
        return gym.make("KArmed-v0", means=[random.random() < 0.1], noise=0)

    def seeded():
        random.seed(0)
        return seldom()

    assert set(train("ucb", seldom, runs=60, steps=2, workers=1).per_run["mean_reward"]) == {0, 1}
    assert train("ucb", seeded, steps=2).job().is_compiled
