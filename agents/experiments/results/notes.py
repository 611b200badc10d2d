"""The sentences under an experiment's table."""

from collections.abc import Iterator, Mapping, Sequence

import gymnasium as gym
import numpy as np

from agents.analysis import statistics
from agents.core.names import TWINS, name_of
from agents.experiments.results import earlier_formats, summary
from agents.experiments.results.runs import Runs
from agents.experiments.results.twins import Pair, pairs_in
from agents.report.tables import describe

_FEW_UPDATES = 10
_RETURNS = ("final_value", "evaluated_return", "final_return", "mean_return")


def on_statistics(group: Sequence[Runs], estimates: list[statistics.Estimate]) -> Iterator[str]:
    yield from statistics.notes_on(estimates, "runs")
    runs = min(result.runs for result in group)
    if len(group) > 1 and runs < (needed := statistics.fewest_runs_for_a_verdict(len(group))):
        yield f"A verdict among {len(group)} agents takes at least {needed} runs of each."
    elif runs == 1:
        yield "One run gives no interval."


def on_yardsticks(group: Sequence[Runs], score: str) -> Iterator[str]:
    """What random and optimal play score on the group's problems, as far as that is known."""
    is_per_pull = "regret" in group[0].per_run and score in ("mean_reward", "late_reward")
    if score not in _RETURNS and not is_per_pull:
        return
    known = {name: values.mean() for result in group for name, values in result.per_run.items() if "_value" in name}
    played = [result.outcome.random_play["return"].mean() for result in group if result.outcome.random_play]
    sentences = []
    if "random_value" in known:
        sentences.append(f"Random play scores {known['random_value']:.4g}.")
    elif played and all(result.entrant.agent != "random" for result in group):
        sentences.append(f"Random play scores about {float(f'{played[0]:.2g}'):g}.")
    experiment = group[0].experiment
    spec = gym.registry.get(name_of(experiment.env))
    if "best_value" in known:
        sentences.append(f"Optimal play scores {known['best_value']:.4g}.")
    elif spec and spec.reward_threshold is not None and not experiment.env_kwargs:
        sentences.append(f"The env counts as solved at {spec.reward_threshold:g}.")
    if sentences:
        yield " ".join(sentences)


def on_twins(results: Sequence[Runs], score: str) -> Iterator[str]:
    if any(name_of(result.entrant.agent) in TWINS.values() for result in results):
        yield "A twin, named fast-…, computes Stable-Baselines3's updates in compiled code."
    yield from (_on_agreement(pair, score) for pair in pairs_in(results))


def on_troubles(results: Sequence[Runs], failures: Mapping[str, Exception]) -> Iterator[str]:
    for result in results:
        label = result.label
        if diverged := int(np.sum(result.per_run["diverged"])):
            yield f"{label} diverged in {diverged:,} of {result.runs:,} runs."
        yield from _on_few_updates(result)
        if result.entrant.edges:
            yield f"The best setting of {label} is at the edge in {', '.join(result.entrant.edges)}: try beyond it."
        yield from earlier_formats.remarks(result, summary.score_of(results))
    yield from (f"{label} FAILED: {describe(error)}" for label, error in failures.items())


def _on_few_updates(result: Runs) -> Iterator[str]:
    remedy = "Try a larger budget." if result.entrant.best_of > 1 else "Try --tuned (tuned=True), or a larger budget."
    waiting = int(np.sum(result.per_run.get("never_updated", 0)))
    updates = int(np.median(result.per_run.get("updates", _FEW_UPDATES)))
    if waiting:
        yield f"{result.label} never updated in {waiting:,} of {result.runs:,} runs. {remedy}"
    elif updates < _FEW_UPDATES:
        yield f"{result.label} made only {updates} update{'' if updates == 1 else 's'} a run. {remedy}"


def _on_agreement(pair: Pair, score: str) -> str:
    real, twin = pair.shared
    means = f"{real.scores(score).mean():.4g} against {twin.scores(score).mean():.4g}"
    where = f"in {real.runs:,} run{'s' if real.runs > 1 else ''}"
    if len(pair.twin.segments) > 1:
        where = f"on the same {real.runs:,} problems" if real.runs > 1 else "on the same problem"
    agrees = pair.agrees(score)
    if agrees is None:
        return f"Real {real.label} and its twin have too few runs to say if they agree: {means}."
    if agrees:
        return f"Real {real.label} agrees with its twin, to within chance: {means}, {where}."
    return f"Real {real.label} DIFFERS from its twin by more than chance: {means}, {where}."
