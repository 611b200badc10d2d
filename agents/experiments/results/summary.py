"""What can fairly be said about several agents' runs, as rows of figures."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
lazy import pandas as pd

from agents.analysis import statistics
from agents.experiments.results.runs import Runs
from agents.experiments.results.twins import Pair, pairs_in

Row = dict[str, Any]

CURVE_COLUMNS = ("agent", "runs", "tag", "x", "mean", "low", "high")
_AGREEMENT = {True: "agrees with its twin", False: "differs from its twin", None: "not established"}


def score_of(results: Sequence[Runs]) -> str:
    """The per-run figure that ranks the agents."""
    stored = {result.origin.score for result in results}
    if len(stored) == 1 and (score := stored.pop()):
        return score
    # They were not scored alike, or did not say how. So it is the first figure that every run has.
    returns = [] if "regret" in results[0].per_run else ["final_value", "final_return"]
    names = [results[0].experiment.score or "", *returns, "mean_reward"]
    return next(name for name in names if not any(np.isnan(one.per_run.get(name, np.nan)).any() for one in results))


def groups[SomeRuns: Runs](results: Sequence[SomeRuns]) -> list[list[SomeRuns]]:
    """Sets of results on the same problems. The first has every agent, except real SB3 where its twin speaks for it."""
    spoken_for = {pair.real.label for pair in _spoken_for(results)}
    shown = [result for result in results if result.label not in spoken_for]
    if all(len(result.segments) == 1 for result in shown):
        return [shown]
    counts = sorted({result.runs for result in shown})
    return [[result.first(count) for result in shown if result.runs >= count] for count in counts]


def on_shared_problems[SomeRuns: Runs](results: Sequence[SomeRuns]) -> list[SomeRuns]:
    """All of them, on the problems that all met."""
    if all(len(result.segments) == 1 for result in results):
        return list(results)
    return [result.first(min(other.runs for other in results)) for result in results]


def rows(results: Sequence[Runs]) -> list[list[Row]]:
    """For each group, a row of figures for each agent."""
    return [ranked_rows(group, score_of(results)) for group in groups(results)]


def records(results: Sequence[Runs]) -> list[Row]:
    """With a plain value in every cell. Rows of one group may be compared, and real SB3 has a group to itself."""
    score = score_of(results)
    grouped = rows(results) + [[_row_of_the_real(pair, score)] for pair in _spoken_for(results)]
    return [{"group": i, "score": score} | statistics.spread(row) for i, group in enumerate(grouped) for row in group]


def frame(results: Sequence[Runs]) -> Any:
    frames = [pd.DataFrame({"agent": one.label, "run": one.outcome.runs} | one.per_run) for one in results]
    return pd.concat(frames, ignore_index=True)


def curve_rows(results: Sequence[Runs]) -> Iterator[tuple[Any, ...]]:
    grouped = [result for group in groups(results) for result in group]
    for result in grouped + [pair.real for pair in _spoken_for(results)]:
        for tag in result.tags:
            name = result.label, result.runs, tag
            yield from ((*name, *point) for point in zip(*(part.tolist() for part in result.curve(tag)), strict=True))


def ranked_rows(group: Sequence[Runs], score: str) -> list[Row]:
    """Each agent against the one with the highest mean."""
    scores = {result.label: result.scores(score) for result in group}
    best = max(scores, key=lambda label: scores[label].mean())
    p_values = statistics.paired_p_values(scores)
    found = []
    for result in group:
        difference = statistics.paired_difference(scores[result.label], scores[best])
        p_value = p_values.get(frozenset((result.label, best)), np.nan)
        verdict = "highest" if result.label == best else "not established"
        if p_value < statistics.LEVEL and difference.value < 0:
            verdict = "worse"
        found.append(_figures(result, score) | {"difference": difference, "p_value": p_value, "verdict": verdict})
    return found


def _spoken_for(results: Sequence[Runs]) -> list[Pair]:
    return [pair for pair in pairs_in(results) if pair.twin_speaks]


def _row_of_the_real(pair: Pair, score: str) -> Row:
    difference = statistics.paired_difference(pair.real.scores(score), pair.twin.scores(score))
    return _figures(pair.real, score) | {"difference": difference, "verdict": _AGREEMENT[pair.agrees(score)]}


def _figures(result: Runs, score: str) -> Row:
    scores = result.scores(score)
    per_run = result.per_run
    return (
        {"agent": result.label, "runs": result.runs}
        | {"mean": statistics.reported_mean(scores), "iqm": statistics.reported_interquartile_mean(scores)}
        | {name: statistics.reported_mean(per_run[name]) for name in ("regret", "final_value") if name in per_run}
        | {"seconds_per_run": result.outcome.seconds / result.runs}
        | {name: int(np.sum(per_run.get(name, 0))) for name in ("diverged", "never_updated")}
    )
