"""`make results` tunes and compares every agent on every problem, and writes that into docs/results.md."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from agents import compare
from agents.analysis import statistics
from agents.core.names import TWINS
from agents.experiments.plan.settings import spell
from agents.experiments.results import summary

PAGE = Path(__file__).parents[1] / "docs" / "results.md"
BEGIN, END = "<!-- written by make results -->\n", "<!-- end -->\n"
ON_BANDITS = ("gradient-bandit", "epsilon-greedy", "ucb", "thompson")
ON_MDPS = ("reinforce", "actor-critic", "grpo", "q-learning", "sarsa")
OUR_GRADIENTS = ("gradient-bandit", "reinforce", "actor-critic", "grpo")
SB3S_GRADIENTS = ("fast-ppo", "fast-a2c")


class Contest(NamedTuple):
    env: str
    steps: int
    runs: int
    search_runs: int
    ours: tuple[str, ...] = ON_MDPS


CONTESTS = [
    Contest("KArmed-v0", 1000, 2000, 100, ON_BANDITS + ON_MDPS),
    Contest("ShortCorridor-v0", 5000, 1000, 32, ("reinforce", "grpo")),  # Actor-critic refuses states that look alike.
    Contest("GridWorld-v0", 4000, 400, 32),
    Contest("Chain-v0", 5000, 1000, 32),
    Contest("RandomMDP-v0", 4000, 400, 32),
    Contest("FrozenLake-v1", 12_000, 1000, 32),
    Contest("CartPole-v1", 20_000, 400, 12, ON_MDPS[:3]),
]


def table(*rows: Sequence[str]) -> Iterator[str]:
    for cells in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        yield f"| {' | '.join(cells)} |"


def level(difference: statistics.Estimate, scores: dict[str, Any]) -> str:
    """The most that a difference which is not established may be, as a share of the best gain over random play."""
    gain = max(runs.mean() for runs in scores.values()) - scores["random"].mean()
    percent = math.ceil(100 * max(-difference.low, difference.high) / gain)
    return f"level, within {percent}%" if percent <= 10 else "not established"


def headline(contest: Contest, scores: dict[str, Any], rows: list[summary.Row]) -> list[str]:
    ours, twin = (
        next(row["agent"] for row in rows if row["agent"] in side) for side in (OUR_GRADIENTS, SB3S_GRADIENTS)
    )
    lead = statistics.paired_difference(scores[ours], scores[twin])
    verdict = "we win" if lead.value > 0 else "**we lose**"
    if statistics.paired_p_values(scores)[frozenset((ours, twin))] >= statistics.LEVEL:
        verdict = level(lead, scores)
    return [contest.env, ours, twin, str(lead), verdict, rows[0]["agent"]]


def details(contest: Contest, found: Any, scores: dict[str, Any], rows: list[summary.Row]) -> Iterator[str]:
    yield f"\n### {contest.env}\n"
    yield f"{contest.runs:,} runs of {contest.steps:,} steps, after {contest.search_runs} for each setting.\n"
    cells = [["agent", found.score.replace("_", " "), "less the highest", "verdict", "setting"]]
    for row in rows:
        agent, edges = row["agent"], found.edges[row["agent"]]
        setting = spell(found.winners[agent]) + f"; at the edge in {', '.join(edges)}" * bool(edges)
        gap = "" if row["verdict"] == "highest" else str(row["difference"])
        verdict = level(row["difference"], scores) if row["verdict"] == "not established" else row["verdict"]
        cells.append([agent, str(row["mean"]), gap, verdict, setting])
    yield from table(*cells)


def main() -> None:
    headlines = [["env", "our best policy gradient", "SB3's best", "our lead", "verdict", "highest of all"]]
    sections: list[str] = []
    for contest in CONTESTS:
        sizes: dict[str, Any] = {"steps": contest.steps, "runs": contest.runs, "search_runs": contest.search_runs}
        found = compare([*contest.ours, *TWINS.values(), "random"], contest.env, tuned=True, points=10, **sizes)
        if found.errors:
            raise found.errors[0]
        print(found, flush=True)
        [rows] = summary.rows(list(found.results.values()))
        scores = {label: result.scores(found.score) for label, result in found.results.items()}
        rows.sort(key=lambda row: row["mean"].value, reverse=True)
        headlines.append(headline(contest, scores, rows))
        sections += details(contest, found, scores, rows)
    page = PAGE.read_text("utf-8")
    before, after = page[: page.index(BEGIN)], page[page.index(END) :]
    PAGE.write_text("\n".join([before + BEGIN, *table(*headlines), *sections, "", after]), "utf-8")


if __name__ == "__main__":
    main()
