"""Tables for the terminal, notebooks and spreadsheets. Labels stay text in all three."""

import csv
import html
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from agents import registry
from agents.experiments.result import Result
from agents.experiments.settings import spell, telling
from agents.experiments.statistics import ENOUGH, Estimate, Range

if TYPE_CHECKING:
    from agents.experiments.comparison import Comparison

CURVE_COLUMNS = ("agent", "runs", "tag", "x", "mean", "low", "high")


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    notes: list[str]


def summary(comparison: "Comparison") -> list[Table]:
    experiment, score, groups = comparison.experiment, comparison.score, comparison.rows()
    title = (
        f"{experiment.title or registry.name_of(experiment.env)}, {experiment.budget.amount:,} {experiment.budget.unit}"
    )
    tables = []
    for rows in groups:
        columns = {"agent": "agent", "runs": "runs", "mean": score.replace("_", " "), "iqm": "interquartile mean"}
        columns |= {name: name.replace("_", " ") for name in ("regret", "final_value") if name != score}
        columns |= {"seconds_per_run": "s/run", "diverged": "diverged", "never_updated": "never updated"}
        columns |= {"at_minus_inf": "at -inf", "verdict": "against the highest"}
        columns = {key: heading for key, heading in columns.items() if any(row.get(key) for row in rows)}
        if len(rows) == 1:
            del columns["verdict"]
        where = f": the first {rows[0]['runs']:,} problems" if len(groups) > 1 else ""
        tables.append(Table(title + where, list(columns.values()), [[_cell(r, k) for k in columns] for r in rows], []))
    shown = [row.get(name) for rows in groups for row in rows for name in ("mean", "iqm", "regret", "final_value")]
    notes = tables[-1].notes
    notes += interval_notes([estimate for estimate in shown if estimate], "runs") or ["One run gives no interval."]
    if len(comparison) > 1:
        notes.append("Differences are paired t-tests on shared runs, with Holm's correction.")
    if any(row["at_minus_inf"] for rows in groups for row in rows):
        cause = "whose episodes may never end" if score == "final_value" else "that finished no episode"
        notes.append(f"A run {cause} scores -inf. Such agents are compared by how often that happens.")
    notes += [f"{label} FAILED: {describe(error)}" for label, error in comparison.failures.items()]
    return [_settings(list(comparison.values())), *tables]


def interval_notes(estimates: list[Estimate], unit: str) -> list[str]:
    """What the figures after these estimates mean."""
    kinds = {type(estimate) for estimate in estimates if not math.isnan(estimate.low)}
    notes = {
        Estimate: f"± is a 95% interval over {unit}.",
        Range: f"In brackets: the range of the {unit} averaged, if under {ENOUGH} or too skewed for an interval.",
    }
    return [note for kind, note in notes.items() if kind in kinds]


def _settings(results: list[Result]) -> Table:
    shown, rows = telling({result.label: result.origin.settings for result in results}), []
    for result in results:
        settings, best_of = result.origin.settings, result.entrant.best_of
        tuning = f"tuned: best of {best_of}" if best_of > 1 else "not tuned" if result.origin.score else "not recorded"
        words = [_brief(spell({name: value})) for name, value in shown[result.label].items()]
        words += [f"({name} was shortened to fit the budget)" for name in settings.fitted]
        rows.append([result.label, tuning, settings.optimizer, " ".join(words)])
    return Table(
        "Settings; any others are the class's defaults", ["agent", "tuning", "optimiser", "arguments"], rows, []
    )


def describe(error: Exception) -> str:
    """An error in one line."""
    return " ".join(
        (str(error) if isinstance(error, ValueError | OSError) else f"{type(error).__name__}: {error}").split()
    )


def flat(groups: list[list[dict[str, Any]]], score: str) -> list[dict[str, Any]]:
    """Rows of one group may be compared."""
    return [{"group": i, "score": score} | spread_estimates(row) for i, group in enumerate(groups) for row in group]


def spread_estimates(row: dict[str, Any], name_ends: bool = True) -> dict[str, Any]:
    """With columns for each estimate's ends, and for whether they are an interval or a range."""
    columns: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, Estimate):
            columns |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
            if name_ends:
                columns[f"{name}_ends"] = "" if math.isnan(value.low) else "range" if type(value) is Range else "95%"
        else:
            columns[name] = value
    return columns


def curve_rows(groups: list[list[Result]]) -> Iterator[tuple[Any, ...]]:
    for result in (result for group in groups for result in group):
        for tag in result.tags:
            name = result.label, result.runs, tag
            yield from ((*name, *point) for point in zip(*(part.tolist() for part in result.curve(tag)), strict=True))


def as_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    """With a byte-order mark, without which Excel misreads accents. A missing number is an empty cell."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(header)
    writer.writerows(
        [_inert(cell) if type(cell) is str else cell if cell == cell else "" for cell in row] for row in rows
    )
    return text.getvalue().encode("utf-8-sig")


def records_as_csv(records: list[dict[str, Any]]) -> bytes:
    header = list(dict.fromkeys(name for record in records for name in record))
    return as_csv(header, ([record.get(name) for name in header] for record in records))


def as_text(tables: list[Table], width: int = 200) -> str:
    from rich import box, console, table, text

    output = console.Console(file=io.StringIO(), width=width, force_jupyter=False, color_system=None, emoji=False)
    with output.capture() as captured:
        for title, header, rows, notes in tables:
            grid = table.Table(box=box.MARKDOWN, show_edge=False, pad_edge=False)
            for heading in header:
                grid.add_column(text.Text(heading), overflow="fold")
            for row in rows:
                grid.add_row(*map(text.Text, row))
            output.print(text.Text(title), grid, *map(text.Text, notes), "", sep="\n")
    return "\n".join(line.rstrip() for line in captured.get().splitlines()).rstrip()


def as_html(tables: list[Table]) -> str:
    def tagged(tag: str, cells: Iterable[str]) -> str:
        return "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells)

    return "".join(
        f'<table class="tex2jax_ignore mathjax_ignore">{tagged("caption", [title])}<tr>{tagged("th", header)}</tr>'
        + "".join(f"<tr>{tagged('td', row)}</tr>" for row in rows)
        + f"</table>{tagged('p', notes)}"
        for title, header, rows, notes in tables
    )


def _cell(row: dict[str, Any], key: str) -> str:
    if key == "verdict" and row[key] != "highest":
        difference, p_value = row["difference"].value, row["p_value"]
        return f"{row[key]} ({difference:+.3g}, {'p < 0.001' if p_value < 0.001 else f'p = {p_value:.2g}'})"
    return f"{float(f'{row[key]:.2g}'):g}" if key == "seconds_per_run" else str(row.get(key, ""))


def _brief(text: str) -> str:
    return text if len(text) <= 120 else text[:117] + "..."


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
