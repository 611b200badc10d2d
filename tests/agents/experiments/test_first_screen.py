"""What an experiment prints and draws says what happened, and little else."""

import re

import matplotlib.figure
import pytest
from matplotlib.colors import to_hex

from agents import Entrant, compare, train
from agents.cli import main
from agents.core.names import AGENTS
from agents.experiments.results.twins import Pair
from agents.report import colours

SETTINGS = {"learning_rate": 0.003, "n_steps": 4}


def drawn(result):
    """By label: the colour of each line."""
    ax = result.plot("online/reward", matplotlib.figure.Figure().subplots())
    return {line.get_label(): to_hex(line.get_color()) for line in ax.lines if not line.get_label().startswith("_")}


@pytest.fixture(scope="module")
def with_real_sb3():
    entrants = ["ucb", ("fast-a2c", SETTINGS), Entrant("a2c", SETTINGS, runs=3)]
    return compare(entrants, "KArmed-v0", runs=200, steps=200, workers=1)


def test_a_command_prints_one_short_table_and_leaves_the_rest_to_its_folder(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "300")
    agents = "--agent reinforce --agent gradient-bandit --agent fast-a2c --agent a2c runs=2"
    assert main(f"compare --env KArmed-v0 {agents} --runs 40 --steps 100 --workers 1".split()) == 0
    lines = capsys.readouterr().out.strip().splitlines()
    assert len(lines) <= 15
    assert max(len(line) for line in lines if "--logdir" not in line) <= 100
    [header] = (line for line in lines if line.startswith("agent"))
    assert re.split(r" +\| +", header) == ["agent", "runs", "mean reward", "against the highest"]
    [report] = tmp_path.glob("runs/*/report.txt")
    assert all(word in report.read_text("utf-8") for word in ("step_size=0.1", "interquartile mean", "s/run"))


def test_it_says_what_random_and_optimal_play_score():
    known = train("ucb", "KArmed-v0", env_kwargs={"means": [1, 2, 6]}, steps=5)
    assert "Random play scores 3. Optimal play scores 6." in str(known)
    played = str(train("reinforce", "CartPole-v1", steps=5))
    assert 17 < float(re.search(r"Random play scores about ([\d.]+)\. The env counts as solved at 475", played)[1]) < 28


def test_real_sb3_gets_one_line_on_the_problems_that_it_met(with_real_sb3):
    real, twin = (with_real_sb3[name].per_run["mean_reward"][:3].mean() for name in ("a2c", "fast-a2c"))
    text = " ".join(str(with_real_sb3).split())
    assert f"Real a2c agrees with its twin, to within chance: {real:.4g} against {twin:.4g}, on the same 3" in text
    assert [row[:2] for row in with_real_sb3.tables()[0].rows] == [["ucb", "200"], ["fast-a2c", "200"]]


def test_its_few_problems_are_not_drawn_over_the_means_of_many(with_real_sb3):
    assert drawn(with_real_sb3).keys() - {"optimum"} == {"ucb", "fast-a2c"}


def test_a_real_one_that_does_not_learn_is_said_to_differ():
    entrants = [
        ("fast-a2c", SETTINGS),
        Entrant("a2c", SETTINGS, runs=8),
        Entrant("a2c", {"learning_rate": 1e-12}, runs=8),
    ]
    twin, real, idle = compare(entrants, "KArmed-v0", runs=200, steps=200, workers=1).values()
    assert [Pair(one, twin).agrees("mean_reward") for one in (real, idle)] == [True, False]


def test_agents_with_more_runs_are_compared_on_the_problems_that_all_met():
    result = compare([Entrant("ucb", runs=50), "random"], "KArmed-v0", runs=8, steps=50)
    [table] = result.tables()
    assert ("on the first 8 problems" in table.title, [row[1] for row in table.rows]) == (True, ["8", "8"])


def test_an_agent_keeps_its_colour_whoever_stands_beside_it():
    one, other = (
        drawn(compare(names, "KArmed-v0", steps=5)) for names in (["ucb", "random"], ["grpo", "random", "ucb"])
    )
    assert (one["ucb"], one["random"]) == (other["ucb"], other["random"])


def test_no_two_agents_share_a_colour():
    names = [*AGENTS, *["ucb"] * 30, "mine:Agent"]
    assert len(set(colours.of_agents(names))) == len(names)
