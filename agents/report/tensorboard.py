"""TensorBoard's event files, written with its own protocol buffers and without torch or TensorFlow."""

import io
import math
import os
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as custom_scalars
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

from agents.core.files import write_atomically
from gym_bandits.checks import Array

_MOST_POINTS = 1000  # TensorBoard drops the rest unevenly.
_LARGEST = 3e38  # TensorBoard's numbers are float32.
# In the order of writing. An open TensorBoard may never go back to a file whose name sorts before one that it has read.
_FILES = ("live", "curves", "histograms", "images", "score", "headlines")
_TEXT_COLUMNS = (
    "baseline",
    "returns",
    "advantage",
    "aggregate",
    "kl_in",
    "optimizer",
    "policy",
    "posterior",
    "hidden",
    "initial_policy",
    "algorithm",
    "agent",
    "env",
    "score",
)


def write_curves(folder: Path, series: dict[str, Any], name: str = "curves") -> None:
    """By tag: x and y."""
    _write(folder, name, _scalars(series))


def write_histograms(folder: Path, tag: str, clocks: Array, values: Array) -> None:
    """`values` is [run, point]. Those that are not finite are left out."""
    events = []
    for point in np.unique(np.linspace(0, len(clocks) - 1, 50).round().astype(int)):
        finite = values[np.isfinite(values[:, point]), point].clip(-_LARGEST, _LARGEST).astype(np.float32).astype(float)
        if finite.size:
            counts, edges = np.histogram(finite, 30, (finite.min(), finite.max() + 1e-6 * (1 + abs(finite.max()))))
            sums = {"num": finite.size, "sum": finite.sum(), "sum_squares": finite @ finite}
            histogram = HistogramProto(min=edges[0], max=edges[-1], bucket_limit=edges[1:], bucket=counts, **sums)
            events.append(_event(int(clocks[point]), Summary(value=[Summary.Value(tag=tag, histo=histogram)])))
    _write(folder, "histograms", events)


def write_images(folder: Path, tag: str, pngs: dict[int, bytes]) -> None:
    images = {clock: Summary.Image(encoded_image_string=png) for clock, png in pngs.items()}
    summaries = {clock: Summary(value=[Summary.Value(tag=tag, image=image)]) for clock, image in images.items()}
    _write(folder, "images", [_event(clock, summary) for clock, summary in summaries.items()])


def band_tags(tag: str) -> tuple[str, str]:
    return f"uncertainty/{tag}/low", f"uncertainty/{tag}/high"


def write_score(folder: Path, columns: dict[str, Any], step: int, score: float, tags: list[str], bands: str) -> None:
    """A row of the HParams tab, and the layout of `tags`. With no fixed list of columns, it shows those of all rows."""
    cells = dict(_column(name, value) for name, value in columns.items() if value is not None)
    # TensorBoard averages the rows that have one id, and folders of the same name may stand in one logdir.
    place = folder.resolve()
    row = hparams_pb(cells, trial_id=f"{'/'.join(place.parts[-3:])} {zlib.crc32(os.fsencode(place)):08x}")
    final = _scalars({"summary/final_score": ([step], [score])})
    _write(folder, "score", [_event(0, row), _event(0, _layout(tags, bands)), *final])


def write_live(folder: Path, points: dict[str, tuple[list[int], list[float]]], written: dict[str, int]) -> None:
    """Append the first run's new points, under `live/`. `written` holds the last step of each tag."""
    news = {}
    for tag, (xs, ys) in points.items():
        fresh = [index for index, x in enumerate(xs) if x > written.get(tag, 0)]
        news[f"live/{tag}"] = [xs[index] for index in fresh], [ys[index] for index in fresh]
    with _path(folder, "live").open("ab" if written else "wb") as file:
        file.write(_records(_scalars(news), with_header=not written))
    written.update({tag: max(xs[-1], written.get(tag, 0)) for tag, (xs, _) in points.items() if xs})


def _column(name: str, value: Any) -> tuple[str, Any]:
    """TensorBoard fails to sort a column of both numbers and text, whichever experiments they came from."""
    if name in _TEXT_COLUMNS:
        return name, str(value)
    return (name, value) if isinstance(value, int | float) and math.isfinite(value) else (f"{name} (text)", str(value))


def _scalars(series: dict[str, Any]) -> list[Any]:
    now = time.time()
    events: dict[int, Any] = defaultdict(lambda: Event(wall_time=now))
    for tag, (xs, ys) in series.items():
        kept = np.linspace(len(xs) - 1, 0, min(len(xs), _MOST_POINTS)).round().astype(int)
        for x, y in zip(
            np.asarray(xs, int)[kept].tolist(), np.clip(ys, -_LARGEST, _LARGEST)[kept].tolist(), strict=True
        ):
            events[x].step = x
            events[x].summary.value.add(tag=tag, simple_value=y)
    return [events[x] for x in sorted(events)]


def _layout(tags: list[str], title: str) -> Any:
    """The Custom Scalars tab: each tag's mean with its band."""
    layout = layout_pb2.Layout()
    category = layout.category.add(title=title)
    for tag in reversed(tags):  # TensorBoard shows the last first.
        lower, upper = band_tags(tag)
        category.chart.add(title=tag).margin.series.add(value=tag, lower=lower, upper=upper)
    value = Summary.Value(
        tag=custom_scalars.CONFIG_SUMMARY_TAG,
        metadata=custom_scalars.create_summary_metadata(),
        tensor=make_tensor_proto(layout.SerializeToString()),
    )
    return Summary(value=[value])


def _event(step: int, summary: Any) -> Any:
    return Event(wall_time=time.time(), step=step, summary=summary)


def _records(events: Iterable[Any], with_header: bool = True) -> bytes:
    buffer = io.BytesIO()
    writer = RecordWriter(buffer)
    for event in [Event(wall_time=time.time(), file_version="brain.Event:2")] * with_header + list(events):
        writer.write(event.SerializeToString())
    return buffer.getvalue()


def _path(folder: Path, name: str) -> Path:
    return folder / f"events.out.tfevents.{_FILES.index(name)}.{name}"


def _write(folder: Path, name: str, events: Iterable[Any]) -> None:
    write_atomically(_path(folder, name), _records(events))
    (folder / f"events.out.tfevents.{name}").unlink(missing_ok=True)  # Its name before format 3.
