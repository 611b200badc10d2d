"""Timing side by side, since a busy machine slows both sides but leaves their ratio."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple


class Row(NamedTuple):
    work: str
    ours: str
    against: str = ""
    ratio: str = ""
    target: str = ""


def seconds(work: Callable[[], Any], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def medians(*works: Callable[[], Any], repeats: int = 7, clock: Callable[[], float] = time.perf_counter) -> list[float]:
    """The median time of each, warm, taken in turns."""
    rounds = [[seconds(work, clock) for work in works] for _ in range(1 + repeats)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def faster(work: str, ours: float, peer: str, theirs: float, target: float) -> Row:
    verdict = f"{target:,g}×" + " MISSED" * (theirs / ours < target)
    return Row(work, span(ours), f"{peer}: {span(theirs)}", f"{float(f'{theirs / ours:.3g}'):,g}× as fast", verdict)


def within(work: str, ours: float, peer: str, theirs: float, target: float) -> Row:
    verdict = f"≤ {target:g}×" + " MISSED" * (ours / theirs > target)
    return Row(work, span(ours), f"{peer}: {span(theirs)}", f"{ours / theirs:.2f}× the time", verdict)


def span(time: float) -> str:
    unit, scale = next(pair for pair in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if time >= pair[1])
    return f"{time / (scale or 1e-9):.3g} {unit}"


def python(*arguments: str, **options: Any) -> str:
    return str(
        subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True, **options).stdout
    )
