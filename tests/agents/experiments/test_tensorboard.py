"""Reads results back from the real server."""

import json
import re
import subprocess
import sys
import time
import urllib.parse
import urllib.request
from contextlib import contextmanager

import numpy as np
import pytest
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

from agents import Entrant, compare, sweep
from agents.report import tensorboard


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    entrants = [Entrant("gradient-bandit", runs=30), "ucb", ("a2c", {"n_steps": 300})]
    logdir = tmp_path_factory.mktemp("runs")
    result = compare(entrants, "KArmed-v0", runs=2, steps=1500, points=1500, workers=1, logdir=logdir)
    written = {}
    for steps in ([1, 2], [1, 2, 3]):
        tensorboard.write_live(result.folder / "ucb", {"online/reward": (steps, steps)}, written)
    return result


@pytest.fixture(scope="module")
def ask(result):
    with serving(result.folder, runs=3) as ask:
        yield ask


@contextmanager
def serving(logdir, runs):
    command = [
        sys.executable,
        "-m",
        "tensorboard.main",
        "--logdir",
        logdir,
        "--host",
        "127.0.0.1",
        "--port",
        "0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(match[0] for line in server.stderr if (match := re.search(r"http://127.0.0.1:\d+", line)))
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def ask(route, **query):
                return json.load(opener.open(f"{address}/data/plugin/{route}?{urllib.parse.urlencode(query)}"))

            deadline = time.monotonic() + 60
            while sum("summary/final_score" in tags for tags in ask("scalars/tags").values()) < runs:
                assert time.monotonic() < deadline
                time.sleep(0.1)
            yield ask
        finally:
            server.terminate()


def test_agents_overlay_under_the_same_tags_on_the_same_problems(result, ask):
    tags = ask("scalars/tags")
    assert tags.keys() == result.keys()
    for shared in result.groups()[0]:
        assert set(shared.tags) <= tags[shared.label].keys()
        curve = shared.curve("online/regret")
        for tag, expected in (("online/regret", curve.mean), ("uncertainty/online/regret/high", curve.high)):
            _, steps, values = np.array(ask("scalars/scalars", run=shared.label, tag=tag)).T
            assert (len(steps), steps[-1], np.diff(steps).min() > 0) == (1000, 1500, True)
            np.testing.assert_allclose(values, expected[steps.astype(int) - 1], rtol=1e-6)
    assert "over_30_runs/online/regret" in tags["gradient-bandit"]


def test_sb3s_losses_and_live_points_are_there(ask):
    assert ask("scalars/scalars", run="a2c", tag="train/value_loss")[0][1] in range(300, 303)
    assert [point[1] for point in ask("scalars/scalars", run="ucb", tag="live/online/reward")] == [1, 2, 3]


def test_every_band_in_the_layout_has_its_series(ask):
    charts, tags = ask("custom_scalars/layout")["category"][0]["chart"], ask("scalars/tags")["ucb"]
    assert len(charts) >= 7
    assert all(set(chart["margin"]["series"][0].values()) <= tags.keys() for chart in charts)


def test_the_hparams_tab_has_every_agents_columns_and_score(result, ask):
    experiment = ask("hparams/experiment", request=json.dumps({"experimentName": ""}))
    assert {"step_size", "c", "n_steps", "agent"} <= {column["name"] for column in experiment["hparamInfos"]}
    request = {"experimentName": "", "allowedStatuses": ["STATUS_UNKNOWN"], "startIndex": 0, "sliceSize": 9}
    groups = ask("hparams/session_groups", request=json.dumps(request))["sessionGroups"]
    scores = {
        g["hparams"]["agent"]: m["value"]
        for g in groups
        for m in g["metricValues"]
        if m["name"]["tag"] == "summary/final_score"
    }
    assert scores == pytest.approx({r.label: r.per_run["mean_reward"].mean() for r in result.groups()[0]})


def test_sweeps_keep_their_own_rows_and_every_column_sorts(tmp_path):
    grids = {"gradient-bandit": {"baseline": ["mean", 1.0]}, "a2c": {"learning_rate": ["lin_0.01", 0.01]}}
    for mean in (0, 100):
        entrants = [Entrant(agent, grid=grid) for agent, grid in grids.items()]
        sweep(entrants, "KArmed-v0", steps=10, env_kwargs={"mean": mean}, workers=1, logdir=tmp_path)
    with serving(tmp_path, runs=12) as ask:
        for column in ask("hparams/experiment", request=json.dumps({"experimentName": ""}))["hparamInfos"]:
            request = {"experimentName": "", "allowedStatuses": ["STATUS_UNKNOWN"], "startIndex": 0, "sliceSize": 99}
            request["colParams"] = [{"hparam": column["name"], "order": "ORDER_ASC"}]
            groups = ask("hparams/session_groups", request=json.dumps(request))["sessionGroups"]
            assert [len(group["sessions"]) for group in groups] == [1] * 12


def test_what_opens_first_is_the_comparison_on_this_env(ask):
    tags = sorted(ask("scalars/tags")["ucb"])
    assert tags[0].startswith("comparison on KArmed-v0/") and len(ask("scalars/scalars", run="ucb", tag=tags[0])) > 1


def test_the_runs_values_and_the_first_runs_policy_are_there_over_time(result, ask):
    histograms = ask("histograms/histograms", run="gradient-bandit", tag="runs on KArmed-v0/exact value")
    _, step, buckets = histograms[-1]
    finals = result["gradient-bandit"].per_run["final_value"]
    assert (step, sum(bucket[2] for bucket in buckets)) == (1500, pytest.approx(30))
    assert (buckets[0][0], buckets[-1][1]) == pytest.approx((finals.min(), finals.max()), abs=1e-4)
    images = ask("images/images", run="gradient-bandit", tag="runs on KArmed-v0/policy of the first")
    assert (len(histograms) > 1, len(images), images[-1]["step"]) == (True, 4, 1500)


def test_a_tensorboard_that_was_open_before_the_work_gets_all_of_it(tmp_path, monkeypatch):
    """Its slower loader never goes back to a file that sorts before the one that it has reached."""
    loader, write = EventMultiplexer(), tensorboard.write_atomically

    def write_and_look(path, content):
        write(path, content)
        loader.AddRunsFromDirectory(str(tmp_path)).Reload()

    monkeypatch.setattr(tensorboard, "write_atomically", write_and_look)
    compare(["ucb", "random"], "KArmed-v0", runs=2, steps=50, logdir=tmp_path)
    afterwards = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload()
    assert loader.Runs() == afterwards.Runs()
    assert all("comparison on KArmed-v0" in str(tags) and "hparams" in str(tags) for tags in loader.Runs().values())


def test_values_beyond_float32_are_written(tmp_path):
    result = compare(["ucb"], "KArmed-v0", env_kwargs={"mean": 1e40}, runs=3, steps=20, logdir=tmp_path)
    assert result["ucb"].per_run["final_value"] == pytest.approx([1e40] * 3)
    [tags] = EventMultiplexer().AddRunsFromDirectory(str(tmp_path)).Reload().Runs().values()
    assert "runs on KArmed-v0/exact value" in tags["tensors"]
