"""Reads learning curves from a run's TensorBoard events, and plots several seeds as a band."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from tensorboard.compat.proto.event_pb2 import Event

Curve = dict[int, float]
_LENGTH_BYTES, _CHECKSUM_BYTES = 8, 4


def read_curves(folder: Path) -> dict[str, Curve]:
    """For each tag, its value by step. Where a resumed run repeats a step, the later one counts."""
    events = [e for path in sorted(folder.rglob("events.out.tfevents.*")) for e in _events(path)]
    curves: dict[str, Curve] = defaultdict(dict)
    for event in sorted(events, key=lambda event: event.wall_time):
        for value in event.summary.value:
            if value.HasField("simple_value") and math.isfinite(value.simple_value):
                curves[value.tag][event.step] = value.simple_value
    return {tag: dict(sorted(curve.items())) for tag, curve in curves.items()}


def plot_band(axes: Any, curves: Sequence[Curve], **style: Any) -> Any:
    """Draw the mean at each step, in a band from the lowest to the highest. Gives the line."""
    steps = sorted({step for curve in curves for step in curve})
    columns = [[curve[step] for curve in curves if step in curve] for step in steps]
    style = {"marker": "o" if len(steps) < 16 else "", "markersize": 3.5, **style}
    (line,) = axes.plot(steps, [fmean(column) for column in columns], **style)
    if len(curves) > 1:
        low, high = ([edge(column) for column in columns] for edge in (min, max))
        axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.18, linewidth=0)
    return line


def _events(path: Path) -> Iterator[Any]:
    """Up to any torn end. TensorBoard's own reader spends seconds a run on checksums."""
    data, at = path.read_bytes(), 0
    while (start := at + _LENGTH_BYTES + _CHECKSUM_BYTES) <= len(data):
        end = start + int.from_bytes(data[at : at + _LENGTH_BYTES], "little")
        at = end + _CHECKSUM_BYTES
        try:
            if at <= len(data):
                yield Event.FromString(data[start:end])
        except DecodeError:
            return
