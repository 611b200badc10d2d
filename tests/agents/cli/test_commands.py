import csv
import inspect
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agents import UCB, Reinforce, load_result, train
from agents.cli import main
from agents.core.names import AGENTS
from tests.helpers import IDS, assert_same_results, python

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "250")

    def call(text):
        try:
            status = main(shlex.split(text))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return call


def only_folder():
    [folder] = (path for path in Path("runs").iterdir() if "evaluation" not in path.name)
    return folder


def test_train_gives_the_result_of_the_python_call_and_evaluate_scores_it(command):
    status, out, _ = command(
        "train --env KArmed-v0 mean=4 --agent gradient-bandit step_size=.4 --runs 20 --steps 1e2 --seed 2 --verbose"
    )
    assert (status, "step_size=0.4" in out, f"--logdir {only_folder()}" in out) == (0, True, True)
    direct = train(
        "gradient-bandit",
        "KArmed-v0",
        runs=20,
        steps=100,
        seed=2,
        agent_kwargs={"step_size": 0.4},
        env_kwargs={"mean": 4},
    )
    assert_same_results(load_result(only_folder())["gradient-bandit"], direct)
    agent = only_folder() / "gradient-bandit"
    for target in (only_folder(), agent, f"{agent / 'agent.zip'} --env KArmed-v0 mean=4"):
        status, out, _ = command(f"evaluate {target}".replace("\\", "/"))
        assert (status, f"{direct.per_run['final_value'][0]:.5g}" in out, "±" in out) == (0, True, True)


def test_evaluate_cuts_an_endless_episode_where_the_folders_score_did(command):
    trained = command("train --env GridWorld-v0 layout=S#G max_episode_steps=-1 --agent sarsa --steps 50")[1]
    scored = command(f"evaluate {only_folder().as_posix()} --episodes 1")[1]
    assert ("-1e+04" in trained, "-1e+04" in scored, "after 10,000 steps" in scored) == (True, True, True)


def test_sweep_takes_a_grid_for_each_agent(command):
    grids = "--agent ucb label=007 --grid c=[1,50] --agent gradient-bandit --grid baseline=[mean,none]"
    assert command(f"sweep --env KArmed-v0 mean=4 {grids} --runs 50 --steps 200")[0] == 0
    assert load_result(only_folder()).winners == {"007": {"c": 1}, "gradient-bandit": {"baseline": "mean"}}


def test_reproduce_and_flags_that_override_a_file(command):
    assert command("reproduce fig2.4 --runs 5")[0] == 0
    status, out, _ = command(
        f"compare {(only_folder() / 'experiment.toml').as_posix()} --episodes 7 --runs 33 --logdir other"
    )
    assert (status, "7 episodes" in out, "| 33 " in out) == (0, True, True)


def test_gradients_gives_the_known_variances_beside_sampled_ones(command):
    assert command("gradients --env ShortCorridor-v0")[0] == 0
    with (only_folder() / "gradients.csv").open(encoding="utf-8-sig") as file:
        rows = {
            (row.pop("estimator"), row.pop("baseline")): {k: float(v or "nan") for k, v in row.items()}
            for row in csv.DictReader(file)
        }
    known = [("total return", "none"), ("reward-to-go", "none"), ("reward-to-go", "mean")]
    assert [rows[key]["variance"] for key in known] == pytest.approx([1959, 733, 277])
    assert len(rows) == 12
    for (estimator, _), row in rows.items():
        assert row["variance"] >= rows[estimator, "best constant"]["variance"]
        assert abs(row["sampled_variance"] - row["variance"]) < 2.3 * (
            row["sampled_variance_high"] - row["sampled_variance"]
        )
        assert (row["bias"], row["sampled_bias"] < 4.5 * row["sampling_noise"]) == (0, True)
    assert (only_folder() / "gradients.png").exists()


def test_gradients_of_a_given_or_saved_policy_show_the_traps_bias(command):
    Reinforce("DiscountTrap-v0", initial_policy=[0.2, 0.8]).save("agent.zip")
    for policy in ("--policy [0.2,0.8]", "--load agent.zip"):
        out = command(f"gradients --env DiscountTrap-v0 --gamma 0.5 {policy}")[1]
        assert re.search(r"no γᵗ +\| none +\| 0\.12 ", out)  # 3/4 × p (1 − p)


def test_a_users_module_in_the_current_folder(command):
    Path("mine.py").write_text("""
import gymnasium as gym
from agents import OnlineAgent

class Fixed(OnlineAgent):
    def __init__(self, env, arm=0, seed=None):
        super().__init__(env, seed)
        self.arm = arm
    def act(self, observation): return self.arm
    def update(self, *step): pass

def make_env(top=1):
    return gym.make("KArmed-v0", means=[0, top], noise=0)
""")
    agents = "--agent mine:Fixed arm=1 --agent mine:Fixed arm=9"
    status, out, _ = command(f"compare --env mine:make_env top=7 {agents} --steps 5 --runs 2 --workers 2")
    assert (status, "Fixed arm=9 FAILED: action must" in out) == (1, True)
    del sys.modules["mine"]
    assert load_result(only_folder())["Fixed arm=1"].per_run["mean_reward"].tolist() == [7, 7]
    assert "--import mine" in command(f"evaluate {only_folder().as_posix()}")[2]
    assert "mine" not in sys.modules
    assert "7 ± 0" in command(f"evaluate {only_folder().as_posix()} --import mine")[1]
    del sys.modules["mine"]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("train --env Karmed --agent ucb --steps 5", "'Karmed'.*'KArmed-v0'"),
        ("train --env Taxi-v3 --agent reinforce --steps 5", "'Taxi-v3'.*'Taxi-v4'"),
        ("train --env KArmed-v0 --agent reinforse --steps 5", "'reinforse'.*'reinforce'"),
        ("train --env KArmed-v0 meen=4 --agent ucb --steps 5", "'meen'.*'mean'"),
        ("train --env FrozenLake-v1 slippery=false --agent reinforce --steps 5", "'slippery'.*'is_slippery'"),
        ("train --env FrozenLake-v1 map_name=5x5 --agent reinforce --steps 5", "5x5"),
        ("compare --env KArmed-v0 --agent ucb --agent gradient-bandit stepsize=1 --steps 5", "'stepsize'.*'step_size'"),
        ("compare --env KArmed-v0 --agent ucb --agent ppo learningrate=1 --steps 5", "'learningrate'.*'learning_rate'"),
        ("train --env KArmed-v0 --agent epsilon-greedy epsilon=2 --steps 5", "epsilon must"),
        ("train --env KArmed-v0 --agent ucb --stpes 5", "'--stpes'.*'--steps'"),
        ("train --env KArmed-v0 --agent ucb c 2 --steps 5", "NAME=VALUE"),
        ("train --env KArmed-v0 --agent ucb", "steps or episodes"),
        ("train --env KArmed-v0 --agent nowhere:Agent --steps 5", "cannot import 'nowhere'"),
        ("compare missing.toml", "missing.toml"),
        ("compare --resume .", "not a result folder"),
        ("reproduce fig25", "'fig25'.*'fig2.5'"),
        ("gradients --env CartPole-v1", "no exact model"),
        ("trian", "'trian'.*train"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(command, text, named):
    status, out, errors = command(text)
    assert (status, out, len(errors.splitlines())) == (2, "", 1)
    assert re.search(named, errors)
    assert not Path("runs").exists()


def test_list_names_everything(command):
    assert {*IDS, *AGENTS, "fig2.5"} <= set(command("list")[1].split())


@pytest.mark.parametrize("name", ["train", "compare", "sweep", "reproduce", "gradients", "evaluate", "list"])
@pytest.mark.end_to_end
def test_each_script_is_its_command(name, tmp_path):
    done = python(SCRIPTS / f"{name}.py", "--help", cwd=tmp_path)
    assert (done.returncode, f"example:\n  gym-bandits {name}" in done.stdout) == (0, True)


def test_list_shows_each_agents_arguments_with_their_defaults(command):
    listing = command("list")[1]
    assert re.search(r"reinforce +\| step_size=None gamma=1 ", listing)
    assert re.search(r"ucb +\| c=2 ", listing)
    assert list(inspect.signature(UCB).parameters) == ["env", "c", "seed"]


@pytest.mark.parametrize("agent", ["rainbow", "ppo n_timesteps=5", "dqn ent_coef=1", "reinforce lam=1"])
def test_a_far_fetched_name_gets_no_suggestion(command, agent):
    status, _, errors = command(f"train --env KArmed-v0 --agent {agent} --steps 5")
    assert (status, "unknown" in errors, "nearest" in errors) == (2, True, False)


def test_tuned_searches_and_says_so(command):
    status, out, _ = command("train --env KArmed-v0 --agent ucb --tuned --runs 40 --steps 200")
    assert (status, "with tuned settings" in out) == (0, True)
    assert "tuned: best of 35" in (only_folder() / "report.txt").read_text("utf-8")


@pytest.mark.parametrize("text", ["list", "train --env KArmed-v0 --agent ucb --steps 5"])
@pytest.mark.end_to_end
def test_a_closed_pipe_is_no_error_and_loses_no_work(text, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    arguments = [sys.executable, "-m", "agents.cli", *text.split()]
    done = subprocess.run(arguments, stdout=writer, stderr=subprocess.PIPE, text=True, cwd=tmp_path)
    os.close(writer)
    assert (done.returncode, "rror" in done.stderr) == (0, False)
    assert len(list(tmp_path.rglob("summary.csv"))) == (text != "list")


def test_several_files_run_in_turn_and_none_runs_if_one_is_faulty(command):
    for name in ("ucb", "random", "nobody"):
        Path(f"{name}.toml").write_text(f'env = "KArmed-v0"\nsteps = 5\n[[agents]]\nagent = "{name}"\n', "utf-8")
    for faulty in ("missing.toml", "nobody.toml"):
        status, _, error = command(f"compare ucb.toml {faulty}")
        assert (status, faulty in error, Path("runs").exists()) == (2, True, False)
    assert command("compare ucb.toml random.toml --runs 3")[0] == 0
    results = [result for folder in Path("runs").iterdir() for result in load_result(folder).values()]
    assert {(result.label, result.runs) for result in results} == {("ucb", 3), ("random", 3)}
