"""Experiment files and result folders."""

import csv
import tomllib

import numpy as np
import pytest

import agents
from agents import Entrant, compare, load_result, run, sweep, train
from agents.experiments.plan import experiment_file
from tests.helpers import assert_same_results, random_mdp

CLEAN = """title = "Étude"
env = "KArmed-v0"
runs = 3
steps = 100
env_kwargs = { k = 4 }

[[agents]]
agent = "ucb"
label = "Müller"
grid = { c = [1, 2] }
"""


def write(tmp_path, text, encoding="utf-8"):
    (tmp_path / "plan.toml").write_bytes(text.encode(encoding))
    return tmp_path / "plan.toml"


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    "text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), CLEAN.replace("100", "1e2").replace("k = 4", "k = 4.0")]
)
def test_a_file_as_people_save_it_gives_the_result_of_the_python_call(tmp_path, text):
    from_file = run(write(tmp_path, text))
    assert list(from_file) == ["Müller c=1", "Müller c=2"]
    direct = train("ucb", "KArmed-v0", runs=3, steps=100, env_kwargs={"k": 4}, agent_kwargs={"c": 2})
    assert_same_results(from_file["Müller c=2"], direct)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("runs", "rnus", "'rnus': the nearest is 'runs'"),
        ("= 100", "= 1.5", "steps must"),
        ("= 100", "= 1,000", "steps = 1,000"),
        ("label", "lable", r"agents\[0\].*'lable'"),
        ("{ c =", "{ cc =", "'cc'"),
        ("[1, 2]", "1", "grid.c must be a list"),
        ("k = 4", "k = 0", "env: k must"),
        ('env = "KArmed-v0"', "", "'env' is missing"),
        ("[[agents]]", "[agents]", "agents must be a list"),
        ("runs", "format = 4\nruns", "newer"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(tmp_path, old, new, cause):
    with pytest.raises(ValueError, match=rf"plan\.toml: .*{cause}"):
        run(write(tmp_path, CLEAN.replace(old, new)), logdir=tmp_path / "runs")
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(tmp_path, encoding):
    with pytest.raises(ValueError, match="UTF-8"):
        run(write(tmp_path, CLEAN, encoding))


def test_a_folder_loads_and_its_file_repeats_the_result(tmp_path):
    entrants = [("reinforce", {"initial_policy": np.array([0.2, 0.3, 0.5])}), Entrant("a2c", runs=1), "random"]
    options = {"runs": 3, "episodes": 30, "seed": 7, "env_kwargs": {"mdp": random_mdp(2)}, "workers": 1}
    first = compare(entrants, "Tabular-v0", logdir=tmp_path, **options)
    saved = tomllib.loads((first.folder / "experiment.toml").read_text("utf-8"))
    assert (saved["tuned"], saved["agents"][0]["kwargs"]["gamma"], saved["versions"]["numpy"]) == (
        False,
        1,
        np.__version__,
    )
    loaded, repeated = load_result(first.folder), run(first.folder / "experiment.toml", workers=1)
    for label in first:
        assert_same_results(first[label], loaded[label])
        assert_same_results(first[label], repeated[label])
        np.testing.assert_array_equal(first[label].agent(0).policy_table(), loaded[label].agent(0).policy_table())
    summary = read_csv(first.folder / "summary.csv")
    assert float(summary[0]["mean"]) == first["reinforce"].per_run["final_value"].mean()
    assert summary[1]["mean_low"] == summary[1]["mean_ends"] == ""
    assert summary[0]["mean_ends"] == "range"
    rows = [
        row
        for row in read_csv(first.folder / "curves.csv")
        if (row["agent"], row["tag"]) == ("random", "online/return")
    ]
    assert [float(row["high"]) for row in rows] == first["random"].curve("online/return").high.tolist()
    assert (first.folder / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_same_call_twice_in_a_second_makes_two_folders(tmp_path, monkeypatch):
    monkeypatch.setattr("agents.experiments.run.storage.time.strftime", lambda *_: "now")
    assert len({train("ucb", "KArmed-v0", steps=2, logdir=tmp_path).folder for _ in range(2)}) == 2


def test_labels_stay_text(tmp_path):
    labels = [
        "../up",
        "=1+1",
        "$\\bad{$",
        "_hidden",
        "CON",
        "a/b",
        "A_B",
        "summary.csv",
        "[red]x[/]",
        "日本語 😀",
        "x" * 900,
        ".",
    ]
    entrants = [Entrant("random", label=label) for label in labels]
    result = compare(entrants, "KArmed-v0", runs=2, steps=3, title="$\\oops", logdir=tmp_path)
    folders = [path for path in tmp_path.rglob("*") if (path / "agent.zip").exists()]
    assert {path.parent for path in folders} == {result.folder}
    assert len({path.name.lower() for path in folders} - {"con"}) == len(labels)
    assert list(load_result(result.folder)) == labels
    assert [row["agent"] for row in read_csv(result.folder / "summary.csv")][:2] == ["../up", "'=1+1"]
    assert "[red]x[/]" in str(result)


def test_a_sweep_picks_on_some_runs_and_scores_on_others(tmp_path):
    entrants = [
        Entrant("gradient-bandit", grid={"step_size": [0.01, 0.25, 8], "baseline": ["mean", "none"]}),
        Entrant("ucb", grid={"c": [2, 8]}),
        Entrant("a2c", {"n_steps": 50}, runs=2, grid={"learning_rate": [1e-7, 0.003]}),
        "random",
    ]
    options = {"runs": 300, "steps": 300, "env_kwargs": {"mean": 4}}
    result = sweep(entrants, "KArmed-v0", logdir=tmp_path, workers=1, **options)
    assert result.winners == {
        "gradient-bandit": {"step_size": 0.25, "baseline": "mean"},
        "ucb": {"c": 2},
        "a2c": {"learning_rate": 0.003},
        "random": {},
    }
    assert (result.edges["gradient-bandit"], result.edges["ucb"]) == ([], ["c"])
    assert "at the edge in c" in str(result)
    assert (result.search["ucb c=2"].outcome.runs[0], result["ucb"].outcome.runs[0]) == (10**6, 0)
    np.testing.assert_equal(result["ucb"].per_run, train("ucb", "KArmed-v0", agent_kwargs={"c": 2}, **options).per_run)
    assert (result.folder / "study.png").exists()
    assert str(load_result(result.folder)) == str(result) == str(agents.resume(result.folder, workers=1))


@pytest.mark.parametrize("name", experiment_file.figures())
def test_each_figure_is_a_valid_untuned_experiment(name):
    plan = experiment_file.read(experiment_file.figures()[name])
    assert not plan.tuned
    assert len(plan.expanded().jobs()) >= 2
    assert plan.runs == 2000 or not name.startswith("fig2")
