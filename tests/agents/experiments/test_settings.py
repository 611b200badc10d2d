"""No setting changes unasked, tuning is an even search, and the table shows what each agent ran with."""

import re
from pathlib import Path

import numpy as np
import pytest

import agents
from agents import Reinforce, compare, load_result, train
from agents.cli.parser import value
from agents.core import loading
from agents.core.names import AGENTS, SB3_NAMES
from agents.experiments.plan import experiment_file
from agents.experiments.plan.settings import spell
from tests.helpers import assert_same_results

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
        r"ppo .*\| Adam +\| .*n_steps=25 .*gamma=0.99 .*n_steps was shortened",
        r"a2c .*\| RMSprop +\| .*n_steps=5 gamma=0.99",
    ):
        assert re.search(line, str(result.details()))
    assert str(load_result(result.folder).details()) == str(result.details())
    assert "gamma=0.99" in result["a2c"].details()._repr_html_()


@pytest.mark.parametrize("path", sorted((Path(agents.__file__).parents[1] / "scripts" / "experiments").glob("*.toml")))
def test_the_shipped_experiments_are_valid(path):
    assert len(experiment_file.read(path).jobs()) >= 3
