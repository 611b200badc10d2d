"""Intervals and tests. Runs are independent, and two agents' runs with the same number are a pair."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import stdtr, stdtrit

from gym_bandits.checks import Array

LEVEL = 0.05
ENOUGH = 30  # With fewer runs, a sample too often misses the few that fail, and no interval holds its coverage.


class Estimate(NamedTuple):
    """A value and its 95% interval, whose ends are NaN where there is none."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        margin = (self.high - self.low) / 2
        return f"{self.value:.4g}" + ("" if np.isnan(margin) else f" ± {float(f'{margin:.2g}'):g}")


class Range(Estimate):
    """A value, with the lowest and highest seen in place of an interval."""

    def __str__(self) -> str:
        return f"{self.value:.4g}" + (f" ({self.low:.4g} to {self.high:.4g})" if self.low < self.high else "")


def reported(estimate: Estimate, values: Array) -> Estimate:
    """The interval where the `values` behind it support one, and otherwise their range.

    Skew takes more runs: by this rule, about ten must stand for a rare outcome.
    """
    if len(values) == 1:
        return estimate
    with np.errstate(all="ignore"):
        is_skewed = 10 * (((values - values.mean()) / values.std()) ** 3).mean() ** 2 > len(values)
    if len(values) < ENOUGH or (is_skewed and np.ptp(values) > 1e-9 * np.abs(values).max()) or np.isinf(values).any():
        return Range(estimate.value, float(values.min()), float(values.max()))
    return estimate


def reported_mean(values: Array) -> Estimate:
    return reported(mean(values), values)


def reported_interquartile_mean(values: Array) -> Estimate:
    middle = _middle(values)
    return reported(interquartile_mean(values), values.clip(middle[0], middle[-1]))


def notes_on(estimates: list[Estimate], unit: str) -> list[str]:
    """What the figures after these estimates mean."""
    kinds = {type(estimate) for estimate in estimates if str(estimate) != f"{estimate.value:.4g}"}
    notes = {
        Estimate: f"± is a 95% interval over {unit}.",
        Range: f"In brackets: the range of the {unit} averaged, if under {ENOUGH} or too skewed for an interval.",
    }
    return [note for kind, note in notes.items() if kind in kinds]


def spread(row: dict[str, Any], name_ends: bool = True) -> dict[str, Any]:
    """With columns for each estimate's ends, and for whether they are an interval or a range."""
    columns: dict[str, Any] = {}
    for name, value in row.items():
        if isinstance(value, Estimate):
            columns |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
            if name_ends:
                columns[f"{name}_ends"] = "" if np.isnan(value.low) else "range" if type(value) is Range else "95%"
        else:
            columns[name] = value
    return columns


def margin(standard_error: Any, count: Any) -> Any:
    """Half the width of Student's interval; NaN for a single run."""
    counts = np.unique(count)  # A quantile is slow, and a curve has few distinct counts.
    return standard_error * stdtrit(counts - 1.0, 1 - LEVEL / 2)[counts.searchsorted(count)]


def mean(values: Array) -> Estimate:
    with np.errstate(all="ignore"):
        return _estimate(values.mean(), _standard_error(values), len(values))


def interquartile_mean(values: Array) -> Estimate:
    """The mean of the middle half, with the interval of Tukey and McLaughlin from the winsorised deviation."""
    middle = _middle(values)
    with np.errstate(all="ignore"):
        deviation = _standard_error(values.clip(middle[0], middle[-1])) * np.sqrt(len(values) * (len(values) - 1))
        return _estimate(middle.mean(), deviation / np.sqrt(len(middle) * (len(middle) - 1)), len(middle))


def paired_difference(one: Array, other: Array) -> Estimate:
    return reported_mean(_differences(one, other))


def paired_p_values(scores: Mapping[str, Array]) -> dict[frozenset[str], float]:
    """Paired t-tests with Holm's correction. It covers all pairs, since the best agent is picked from the same data."""
    raw = {frozenset(pair): _p_value(_differences(*map(scores.get, pair))) for pair in combinations(scores, 2)}
    ranked = sorted(raw, key=raw.__getitem__)
    adjusted = np.maximum.accumulate([raw[pair] * (len(raw) - rank) for rank, pair in enumerate(ranked)])
    return dict(zip(ranked, np.minimum(adjusted, 1).tolist(), strict=True))


def fewest_runs_for_a_verdict(agents: int) -> int:
    """With fewer, even the smallest p is too large once Holm's correction has multiplied it."""
    return math.floor(math.log2(math.comb(agents, 2) / LEVEL)) + 2


def _middle(values: Array) -> Array:
    cut = len(values) // 4
    return np.sort(values)[cut : len(values) - cut]


def _differences(one: Any, other: Any) -> Array:
    shared = min(len(one), len(other))
    with np.errstate(invalid="ignore"):  # Earlier formats hold scores of −inf.
        return np.asarray(one[:shared] - other[:shared])


def _p_value(differences: Array) -> float:
    """Between equal agents, n differences all have one sign by a chance of 2¹⁻ⁿ. No p is smaller than that."""
    with np.errstate(all="ignore"):
        p = 2 * stdtr(len(differences) - 1, -abs(differences.mean() / _standard_error(differences)))
    return 1.0 if np.isnan(p) else max(float(p), 2.0 ** (1 - int(np.count_nonzero(differences))))


def _standard_error(values: Array) -> Any:
    return values.std(ddof=1) / np.sqrt(len(values)) if len(values) > 1 else np.float64("nan")


def _estimate(value: float, standard_error: float, count: int) -> Estimate:
    half = float(margin(standard_error, count))
    return Estimate(float(value), float(value) - half, float(value) + half)
