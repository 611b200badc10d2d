"""No setting changes unasked, tuning is an even search, and the table shows what each agent ran with."""

import re
from pathlib import Path

import numpy as np
import pytest

import agents
from agents import Entrant, Reinforce, compare, load_result, resume, sweep, train
from agents.cli.parser import value
from agents.core import loading
from agents.core.budget import Budget
from agents.core.names import AGENTS, SB3_NAMES
from agents.experiments.plan import experiment_file
from agents.experiments.plan.settings import spell
from tests.helpers import Averager, assert_same_results

OURS = [name for name in AGENTS if name not in SB3_NAMES]


@pytest.mark.parametrize("name", OURS)
@pytest.mark.parametrize("steps", [10, 200])
def test_train_uses_the_defaults_of_the_class(name, steps):
    result, defaults = train(name, "KArmed-v0", steps=steps), loading.agent_class(name)("KArmed-v0").hyperparameters
    assert result.hyperparameters == defaults | result.origin.settings.fitted
    assert name.startswith("fast-") or not result.origin.settings.fitted


def test_one_more_step_changes_nothing_before_it():
    short, long = (train("reinforce", "FrozenLake-v1", runs=3, steps=steps).per_run for steps in (60_000, 60_001))
    np.testing.assert_allclose(short["final_value"], long["final_value"], atol=0.01)


@pytest.mark.parametrize(
    ("name", "env_id", "given"),
    [(name, "KArmed-v0", {}) for name in AGENTS]
    + [("reinforce", "ShortCorridor-v0", given) for given in ({}, {"optimizer": "sgd"}, {"policy": "mlp"})]
    + [("thompson", "KArmedBernoulli-v0", {})],
)
def test_passing_any_one_default_that_is_shown_changes_nothing(name, env_id, given):
    steps = 32 if name in SB3_NAMES else 400
    options = {"steps": steps, "points": 1, "exact_points": 1}
    plain = train(name, env_id, agent_kwargs=given, **options)
    shown = [*plain.origin.settings.values.items(), *plain.agent(0).defaults.items()]
    typed = {spell({key: one}) for key, one in shown if key not in {"algorithm", *given}}
    typed -= {"n_steps=2048", "learning_starts=100"}  # Too long for this budget, so refused and never shown for it.
    for word in sorted(typed):
        key, _, text = word.partition("=")
        assert_same_results(train(name, env_id, agent_kwargs=given | {key: value(text)}, **options), plain)


def test_a_step_size_means_plain_ascent_and_its_default_is_none():
    assert Reinforce("ShortCorridor-v0").hyperparameters.items() >= {"step_size": None, "optimizer": "adam"}.items()
    assert Reinforce("ShortCorridor-v0", 0.01).optimizer == "sgd"


def test_the_table_shows_what_sets_agents_apart_from_a_folder_too(tmp_path):
    entrants = ["reinforce", ("reinforce", {"step_size": 0.5}), "ppo", "a2c"]
    result = compare(entrants, "Chain-v0", steps=100, workers=1, logdir=tmp_path)
    for line in (
        r"reinforce +\| not tuned here \| Adam at 0.01 +\| step_size=None gamma=1 ",
        r"\| plain ascent at 0.5 \| step_size=0.5 ",
        r"ppo .*\| Adam +\| .*n_steps=6 .*gamma=0.99 .*n_steps was shortened",
        r"a2c .*\| RMSprop +\| .*n_steps=5 gamma=0.99",
    ):
        assert re.search(line, str(result))
    assert str(load_result(result.folder)) == str(result)
    assert "gamma=0.99" in result["a2c"]._repr_html_()


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "random"])
@pytest.mark.parametrize("steps", [1000, 10**6])
def test_every_standard_grid_has_the_same_size(name, steps):
    [job] = agents.Experiment("KArmed-v0", [name], steps=steps).checked().jobs()
    assert len(Entrant(name, grid=grids.standard_grid(job.template, {}, Budget(steps, False))).settings()) == 35


def test_tuned_searches_evenly_keeps_given_arguments_and_scores_on_fresh_runs(tmp_path):
    entrants = [Entrant("ucb", runs=90), ("reinforce", {"value_step_size": 0.3}), "random"]
    options = {"runs": 60, "steps": 300}
    result = compare(entrants, "KArmed-v0", tuned=True, logdir=tmp_path, **options)
    assert len(result.search) == 35 + 35 + 1
    assert {one.outcome.runs for one in result.search.values()} == {range(10**6, 10**6 + 60)}
    assert result["reinforce"].hyperparameters.items() >= {"value_step_size": 0.3, "optimizer": "adam"}.items()
    assert (0.2 < result.winners["ucb"]["c"] < 2, any(result.edges.values())) == (True, False)
    again = train("reinforce", "KArmed-v0", agent_kwargs=result["reinforce"].hyperparameters, **options)
    np.testing.assert_equal(again.per_run, result["reinforce"].per_run)
    assert re.search(r"ucb +\| tuned: best of 35 .*\nrandom +\| not tuned", str(result), re.DOTALL)
    assert str(load_result(result.folder)) == str(result) == str(resume(result.folder))


def test_train_tunes_for_its_own_budget_and_a_subclass_as_its_base():
    subclass = type("Same", (agents.GradientBandit,), {"__module__": __name__})
    short, long = (train(subclass, "KArmed-v0", runs=200, steps=steps, tuned=True) for steps in (30, 5000))
    assert short.hyperparameters["step_size"] > 2 * long.hyperparameters["step_size"]
    assert "tuned: best of 35" in str(short)
    assert "not tuned" in str(train(Averager, "KArmed-v0", steps=5, tuned=True))


@pytest.mark.parametrize("path", sorted((Path(agents.__file__).parents[1] / "scripts" / "experiments").glob("*.toml")))
def test_the_shipped_experiments_are_valid(path):
    assert len(experiment_file.read(path).jobs()) >= 3


def test_train_says_when_its_winner_is_at_the_edge():
    assert "at the edge in c" in str(sweep([Entrant("ucb", grid={"c": [2, 99]})], "KArmed-v0", runs=9, steps=99)["ucb"])
