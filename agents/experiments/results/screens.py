"""An experiment's tables: one that says what happened, and the details behind it."""

import math
from collections.abc import Mapping, Sequence

from agents.core.names import name_of
from agents.experiments.plan.settings import spell, worth_showing
from agents.experiments.results import notes, summary
from agents.experiments.results.runs import Runs
from agents.experiments.results.summary import Row
from agents.report.tables import Table


def brief(results: Sequence[Runs], failures: Mapping[str, Exception]) -> Table:
    """From the highest score down."""
    score = summary.score_of(results)
    (group, *others) = summary.groups(results)
    rows = sorted(summary.ranked_rows(group, score), key=lambda row: -row["mean"].value)
    table = _table(group, rows, {"mean": score.replace("_", " ")}, names_problems=bool(others))
    table.notes.extend(notes.on_statistics(group, [row["mean"] for row in rows]))
    table.notes.extend(notes.on_yardsticks(group, score))
    table.notes.extend(notes.on_twins(results, score))
    if others:
        table.notes.append("Some agents met more problems. The details (--verbose) have their figures on those.")
    table.notes.extend(notes.on_troubles(results, failures))
    return table


def detailed(results: Sequence[Runs], failures: Mapping[str, Exception]) -> list[Table]:
    """The settings, and a table with every column for each set of problems."""
    score = summary.score_of(results)
    groups = summary.groups(results)
    columns = {"mean": score.replace("_", " "), "iqm": "interquartile mean"}
    columns |= {name: name.replace("_", " ") for name in ("regret", "final_value") if name != score}
    columns |= {"seconds_per_run": "s/run"}
    tables = []
    estimates = []
    for group in groups:
        rows = summary.ranked_rows(group, score)
        tables.append(_table(group, rows, columns, names_problems=len(groups) > 1))
        tables[-1].notes.extend(notes.on_yardsticks(group, score))
        estimates += [row[name] for row in rows for name in ("mean", "iqm", "regret", "final_value") if name in row]
    last = tables[-1].notes
    last.extend(notes.on_statistics(groups[0], estimates))
    if len(groups[0]) > 1:
        last.append("Differences are paired t-tests on shared runs, with Holm's correction.")
    last.extend([*notes.on_twins(results, score), *notes.on_troubles(results, failures)])
    return [_settings(results), *tables]


def _table(group: Sequence[Runs], rows: list[Row], figures: dict[str, str], names_problems: bool) -> Table:
    """`figures` has the heading of each column between the runs and the verdict."""
    experiment = group[0].experiment
    labels = {result.label: result.shown_label for result in group}
    title = (
        f"{experiment.title or name_of(experiment.env)}: {experiment.budget.amount:,} {experiment.budget.unit} a run"
    )
    if any(result.entrant.best_of > 1 for result in group):
        title += ", with tuned settings"
    if experiment.deterministic:
        title += ", scored by the likeliest action"
    if names_problems:
        title += f", on the first {group[0].runs:,} problems"
    columns = {"agent": "agent", "runs": "runs"}
    columns |= {key: heading for key, heading in figures.items() if any(key in row for row in rows)}
    if len(rows) > 1:
        columns["verdict"] = "against the highest"
    cells = [[_cell(row | {"agent": labels[row["agent"]]}, key) for key in columns] for row in rows]
    return Table(title, list(columns.values()), cells, [])


def _settings(results: Sequence[Runs]) -> Table:
    shown = worth_showing({result.label: result.origin.settings for result in results})
    cells = []
    for result in results:
        settings = result.origin.settings
        words = [_shortened(spell({name: value})) for name, value in shown[result.label].items()]
        words += [f"({name} was shortened to fit the budget)" for name in settings.fitted]
        cells.append([result.shown_label, _tuning(result), settings.optimizer, " ".join(words)])
    title = "Settings; any others are the class's defaults"
    return Table(title, ["agent", "tuning", "optimiser", "arguments"], cells, [])


def _tuning(result: Runs) -> str:
    entrant = result.entrant
    if entrant.best_of == 1:
        return "not tuned here" if result.origin.score else "not recorded"
    return f"tuned: best of {entrant.best_of}{' on its twin' if entrant.by_twin else ''}"


def _cell(row: Row, key: str) -> str:
    if key == "verdict" and row[key] != "highest":
        difference = row["difference"].value
        p_value = row["p_value"]
        size = "" if math.isnan(difference) else f"{difference:+.3g}, "
        return f"{row[key]} ({size}{'p < 0.001' if p_value < 0.001 else f'p = {p_value:.2g}'})"
    if key == "seconds_per_run":
        return f"{float(f'{row[key]:.2g}'):g}"
    return f"{row[key]:,}" if key == "runs" else str(row.get(key, ""))


def _shortened(text: str) -> str:
    return text if len(text) <= 120 else text[:117] + "..."
