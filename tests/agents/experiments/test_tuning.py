"""Tuning is an even search, which tries the optimiser too and goes on past an edge."""

import re

import numpy as np
import pytest

import agents
from agents import Entrant, compare, load_result, resume, sweep, train
from agents.core.names import AGENTS
from agents.core.ranges import Axis, Space
from agents.experiments.plan.search import Search
from tests.helpers import Averager


def searched(name, steps, score):
    """What is tried for an agent, if each setting scores `score(setting)`."""
    search = Search(agents.Experiment("KArmed-v0", [name], steps=steps, tuned=True).checked())

    def scores():
        return {entrant.label: score(entrant.kwargs) for entrant in search.experiment.agents}

    while search.add_round(scores()):
        pass
    return search.outcome(scores())[name]


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "random"])
@pytest.mark.parametrize("steps", [1000, 10**6])
def test_every_agent_tries_35_different_settings(name, steps):
    rng = np.random.default_rng(0)
    settings = searched(name, steps, lambda _: rng.random()).settings
    assert len(settings) == len(set(map(str, settings))) == 35


@pytest.mark.parametrize("best", [2e-5, 0.1, 500])
def test_the_search_closes_in_on_the_best_even_beyond_where_it_began(best):
    """It begins between 0.001 and 10."""
    trials = searched("gradient-bandit", 1000, lambda setting: -abs(np.log(setting["step_size"] / best)))
    assert trials.settings[trials.winner]["step_size"] == pytest.approx(best, rel=0.2)
    assert not trials.edges


def test_plain_ascent_is_tried_and_beats_adam_on_the_lake():
    options = {"runs": 1000, "steps": 12_000, "search_runs": 100, "tuned": True, "points": 1, "exact_points": 1}
    result = compare(["reinforce", Entrant("reinforce", {"optimizer": "adam"}, "adam")], "FrozenLake-v1", **options)
    assert result.winners["reinforce"]["optimizer"] == "sgd"
    assert result.summary()["verdict"].tolist() == ["highest", "worse"]
    assert result["reinforce"].per_run["final_value"].mean() > 0.16


def test_tuned_searches_evenly_keeps_given_arguments_and_scores_on_fresh_runs(tmp_path):
    entrants = [Entrant("ucb", runs=90), ("reinforce", {"value_step_size": 0.3}), "random"]
    options = {"runs": 60, "steps": 300}
    result = compare(entrants, "KArmed-v0", tuned=True, logdir=tmp_path, **options)
    assert len(result.search) == 35 + 35 + 1
    assert {one.outcome.runs for one in result.search.values()} == {range(10**6, 10**6 + 60)}
    assert result["reinforce"].hyperparameters["value_step_size"] == 0.3
    assert (0.2 < result.winners["ucb"]["c"] < 2, any(result.edges.values())) == (True, False)
    again = train("reinforce", "KArmed-v0", agent_kwargs=result["reinforce"].hyperparameters, **options)
    np.testing.assert_equal(again.per_run, result["reinforce"].per_run)
    details = str(result.details())
    assert re.search(r"ucb +\| tuned: best of 35 .*\nrandom +\| not tuned", details, re.DOTALL)
    assert str(load_result(result.folder).details()) == details == str(resume(result.folder).details())


def test_a_search_that_was_cut_short_resumes_to_the_same_winner(tmp_path):
    whole = compare(["gradient-bandit"], "KArmed-v0", runs=30, steps=100, tuned=True, logdir=tmp_path)
    for file in [whole.folder / "trials.json", *sorted(whole.folder.glob("search/*/runs-*.npz"))[::3]]:
        file.unlink()
    assert resume(whole.folder).trials == whole.trials


def test_train_tunes_for_its_own_budget_and_a_subclass_as_its_base():
    subclass = type("Same", (agents.GradientBandit,), {"__module__": __name__})
    short, long = (train(subclass, "KArmed-v0", runs=200, steps=steps, tuned=True) for steps in (30, 5000))
    assert short.hyperparameters["step_size"] > 2 * long.hyperparameters["step_size"]
    assert ("with tuned settings" in str(short), "tuned: best of 35" in str(short.details())) == (True, True)
    assert "not tuned" in str(train(Averager, "KArmed-v0", steps=5, tuned=True).details())


def test_a_grid_of_ones_own_says_when_its_winner_is_at_the_edge():
    assert "at the edge in c" in str(sweep([Entrant("ucb", grid={"c": [2, 99]})], "KArmed-v0", runs=9, steps=99)["ucb"])


def test_an_agent_of_ones_own_is_tuned_over_the_ranges_that_it_gives():
    class Mine(agents.UCB):
        def search_spaces(self, budget):
            return [Space([Axis("c", 3, 4, least=3, most=4)])]

    result = agents.compare([Mine], "KArmed-v0", runs=4, steps=20, tuned=True)
    tried = {one.hyperparameters["c"] for one in result.search.values()}
    assert (min(tried), max(tried)) == (3, 4)
