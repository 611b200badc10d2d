"""What can fairly be said about several agents' runs, as rows and tables."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from agents.analysis import statistics
from agents.core.names import TWINS, name_of
from agents.experiments.plan.settings import spell, telling
from agents.experiments.results.runs import Runs
from agents.report.tables import Table, describe

SomeRuns = TypeVar("SomeRuns", bound=Runs)
Row = dict[str, Any]

CURVE_COLUMNS = ("agent", "runs", "tag", "x", "mean", "low", "high")
_LEARN_VALUES = ("epsilon-greedy", "ucb", "thompson", "dqn")


def score_of(results: Sequence[Runs]) -> str:
    """The per-run figure that ranks the agents."""
    stored = {result.origin.score for result in results}
    if len(stored) == 1 and (score := stored.pop()):
        return score
    # Format 1 did not store it, and took the first that every run had.
    is_bandit = "regret" in results[0].per_run
    names = [results[0].experiment.score or "", *["final_value", "final_return"] * (not is_bandit), "mean_reward"]
    return next(name for name in names if not any(np.isnan(one.per_run.get(name, np.nan)).any() for one in results))


def groups(results: Sequence[SomeRuns]) -> list[list[SomeRuns]]:
    """Sets of results that may stand side by side, of which the first has every agent.

    Where runs face different problems, each set is cut to the same runs.
    """
    if all(len(result.segments) == 1 for result in results):
        return [list(results)]
    counts = sorted({result.runs for result in results})
    return [[result.first(count) for result in results if result.runs >= count] for count in counts]


def reals_by_twin(results: Sequence[Runs]) -> dict[str, Runs]:
    """By a twin's label: the real algorithm with the same settings, if that has few runs and the twin many."""

    def is_twin(twin: Runs, real: Runs) -> bool:
        if TWINS.get(name_of(real.entrant.agent)) != name_of(twin.entrant.agent):
            return False
        own, theirs = twin.origin.settings.values, real.origin.settings.values
        agree = all(theirs.get(name, value) == value for name, value in own.items()) and own["policy"] == "mlp"
        return agree and real.runs < statistics.ENOUGH <= twin.runs and bool(real.outcome.singles)

    return {twin.label: real for real in results for twin in results if is_twin(twin, real)}


def rows(results: Sequence[Runs]) -> list[list[Row]]:
    """For each group, a row of figures for each agent."""
    return [_rows(group, score_of(results)) for group in groups(results)]


def records(results: Sequence[Runs]) -> list[Row]:
    """With a plain value in every cell. Rows of one group may be compared."""
    numbered, score = enumerate(rows(results)), score_of(results)
    return [{"group": i, "score": score} | statistics.spread(row) for i, group in numbered for row in group]


def frame(results: Sequence[Runs]) -> Any:
    import pandas as pd

    frames = [pd.DataFrame({"agent": one.label, "run": one.outcome.runs} | one.per_run) for one in results]
    return pd.concat(frames, ignore_index=True)


def curve_rows(results: Sequence[Runs]) -> Iterator[tuple[Any, ...]]:
    for result in (result for group in groups(results) for result in group):
        for tag in result.tags:
            name = result.label, result.runs, tag
            yield from ((*name, *point) for point in zip(*(part.tolist() for part in result.curve(tag)), strict=True))


def tables(results: Sequence[Runs], failures: Mapping[str, Exception]) -> list[Table]:
    experiment, score, grouped = results[0].experiment, score_of(results), rows(results)
    title = f"{experiment.title or name_of(experiment.env)}, {experiment.budget.amount:,} {experiment.budget.unit}"
    scores, shown = [], {result.label: result.shown_label for result in results}
    for group in grouped:
        columns = {"agent": "agent", "runs": "runs", "mean": score.replace("_", " "), "iqm": "interquartile mean"}
        columns |= {name: name.replace("_", " ") for name in ("regret", "final_value") if name != score}
        columns |= {"seconds_per_run": "s/run", "diverged": "diverged", "never_updated": "never updated"}
        columns |= {"at_minus_inf": "at -inf"} | ({"verdict": "against the highest"} if len(group) > 1 else {})
        columns = {key: heading for key, heading in columns.items() if any(row.get(key) for row in group)}
        where = f": the first {group[0]['runs']:,} problems" if len(grouped) > 1 else ""
        cells = [[_cell(row | {"agent": shown[row["agent"]]}, key) for key in columns] for row in group]
        scores.append(Table(title + where, list(columns.values()), cells, []))
    scores[-1].notes.extend(_notes(results, [row for group in grouped for row in group], score))
    scores[-1].notes.extend(f"{label} FAILED: {describe(error)}" for label, error in failures.items())
    return [_settings(results), *scores]


def _rows(group: Sequence[Runs], score: str) -> list[Row]:
    scores = {result.label: result.scores(score) for result in group}
    spoken_for = {real.label for real in reals_by_twin(group).values()}  # A few lucky runs would settle nothing.
    best = max((label for label in scores if label not in spoken_for), key=lambda label: statistics.rank(scores[label]))
    p_values, found = statistics.paired_p_values(scores), []
    for result in group:
        label, per_run, shared = result.label, result.per_run, min(result.runs, len(scores[best]))
        p_value = p_values.get(frozenset((label, best)), np.nan)
        is_lower = statistics.rank(scores[label][:shared]) < statistics.rank(scores[best][:shared])
        verdict = "not established" if not p_value < statistics.LEVEL else "worse" if is_lower else "better"
        found.append(
            {"agent": label, "runs": result.runs}
            | {"mean": statistics.reported_mean(scores[label])}
            | {"iqm": statistics.reported_interquartile_mean(scores[label])}
            | {name: statistics.reported_mean(per_run[name]) for name in ("regret", "final_value") if name in per_run}
            | {"seconds_per_run": result.outcome.seconds / result.runs}
            | {name: int(np.sum(per_run.get(name, 0))) for name in ("diverged", "never_updated")}
            | {"at_minus_inf": int(np.isneginf(scores[label]).sum())}
            | {"difference": statistics.paired_difference(scores[label], scores[best]), "p_value": p_value}
            | {"verdict": "highest" if label == best else verdict}
        )
    return found


def _notes(results: Sequence[Runs], shown: list[Row], score: str) -> Iterator[str]:
    estimates = [row[name] for row in shown for name in ("mean", "iqm", "regret", "final_value") if name in row]
    yield from statistics.notes_on(estimates, "runs") or ["One run gives no interval."]
    if len(results) > 1:
        yield "Differences are paired t-tests on shared runs, with Holm's correction."
    if any(row["at_minus_inf"] for row in shown):
        cause = "whose episodes may never end" if score == "final_value" else "that finished no episode"
        yield f"A run {cause} scores -inf. Such agents are compared by how often that happens."
    if any(name_of(result.entrant.agent) in TWINS.values() for result in results):
        yield "A twin, named fast-…, computes SB3's updates in compiled code. It is not SB3 itself."
    for result in results:
        if not result.origin.score and result.entrant.agent in _LEARN_VALUES and "final_value" in result.per_run:
            yield f"{result.label} was run by version 0.1.0, whose final value includes its exploration."


def _settings(results: Sequence[Runs]) -> Table:
    shown, cells = telling({result.label: result.origin.settings for result in results}), []
    for result in results:
        settings, entrant = result.origin.settings, result.entrant
        tuning = "not tuned here" if result.origin.score else "not recorded"
        if entrant.best_of > 1:
            tuning = (
                f"tuned: best of {entrant.best_of}"
                + " on its twin" * entrant.by_twin
                + f", at the edge in {', '.join(entrant.edges)}" * bool(entrant.edges)
            )
        words = [_brief(spell({name: value})) for name, value in shown[result.label].items()]
        words += [f"({name} was shortened to fit the budget)" for name in settings.fitted]
        cells.append([result.shown_label, tuning, settings.optimizer, " ".join(words)])
    return Table(
        "Settings; any others are the class's defaults", ["agent", "tuning", "optimiser", "arguments"], cells, []
    )


def _cell(row: Row, key: str) -> str:
    if key == "verdict" and row[key] != "highest":
        difference, p_value = row["difference"].value, row["p_value"]
        size = "" if math.isnan(difference) else f"{difference:+.3g}, "
        return f"{row[key]} ({size}{'p < 0.001' if p_value < 0.001 else f'p = {p_value:.2g}'})"
    return f"{float(f'{row[key]:.2g}'):g}" if key == "seconds_per_run" else str(row.get(key, ""))


def _brief(text: str) -> str:
    return text if len(text) <= 120 else text[:117] + "..."
