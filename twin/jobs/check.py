"""`twin check`: validates a site, and files against it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from streams.block import SECOND_NS, Block, concatenate
from streams.grid import choose_grid
from twin.errors import NotCommissioned
from twin.estimation.zeros import FURTHEST_M
from twin.learning.lessons import aligned
from twin.predictors import load_predictors
from twin.recordings import Recordings, listed
from twin.sensors import POSITION_KINDS
from twin.site import Site

_COMPARED_ROWS = 36_000
_GAIN_TOLERANCE = 1.3


@dataclass
class ChannelSummary:
    name: str
    samples: int = 0
    rate_hz: float | None = None
    start: str = ""
    end: str = ""


@dataclass
class Checked:
    series: int
    version: str = ""
    predictors: list[str] = field(default_factory=list)
    channels: list[ChannelSummary] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check(site: Site, files: Sequence[Path] = ()) -> Checked:
    """What cannot work is an error; what a person should look at is in the notes."""
    checked = Checked(series=len(site.series(with_model=bool(site.structure))))
    try:
        stored = load_predictors(site)
        checked.version, checked.predictors = stored.version, [each.name for each in stored.predictors]
    except NotCommissioned as reason:
        checked.notes.append(str(reason))
    if unzeroed := list(dict.fromkeys(each.sensor for each in site.channels_of("gnss") if each.zero is None)):
        checked.notes.append(
            f"No zero is set for {listed(unzeroed)}, so first readings stand in. Set one with: twin zero"
        )
    if files:
        _check_files(site, Recordings(site, files), checked)
    return checked


def _check_files(site: Site, recordings: Recordings, checked: Checked) -> None:
    summaries = {channel.name: ChannelSummary(channel.name) for channel in site.channels}
    for name, sampling in recordings.sampling.items():
        summaries[name].rate_hz = SECOND_NS / sampling.step_ns
    slices = _counted(recordings, summaries)
    grid, _ = choose_grid(recordings.fastest, None)
    start: list[Block] = []
    for rows in aligned(site, grid, slices):
        start.append(rows)
        if sum(map(len, start)) > _COMPARED_ROWS:
            break
    for _ in slices:  # the rest is read only to be counted, and to meet any fault in it
        pass

    checked.channels = [summary for summary in summaries.values() if summary.samples]
    checked.notes += recordings.notes
    if empty := [name for name in recordings.channels if not summaries[name].samples]:
        checked.notes.append(f"These hold no possible value; check their unit: {listed(empty)}.")
    if start:
        rows = concatenate(start)
        checked.notes += [*_far_from_zero(site, rows), *_disagreements(site, rows, grid.step_s)]


def _counted(recordings: Recordings, summaries: dict[str, ChannelSummary]) -> Iterator[list[Block]]:
    for blocks in recordings.slices():
        for block in blocks:
            for name, present in zip(block.channels, np.isfinite(block.values).T, strict=True):
                if len(times := block.time_ns[present]):
                    summary = summaries[name]
                    summary.samples += len(times)
                    first, summary.end = np.datetime_as_string(
                        times[[0, -1]].astype("datetime64[ns]"), "s", "UTC"
                    ).tolist()
                    summary.start = summary.start or first
        yield blocks


def _far_from_zero(site: Site, rows: Block) -> Iterator[str]:
    names = [channel.name for channel in site.channels_of("gnss") if channel.zero is not None]
    nearest_m = np.fmin.reduce(np.abs(rows.columns(names)))
    if far := [name for name, its in zip(names, nearest_m, strict=True) if its > FURTHEST_M]:
        yield f"Over {FURTHEST_M:.0f} m from their zero, so not used: {listed(far)}. Check unit and zero."


def _disagreements(site: Site, rows: Block, step_s: float) -> Iterator[str]:
    from streams.agreement import apparent_gain  # scipy.signal is slow to import

    for series in site.series(with_model=False):
        for accelerometer in site.channels_at(series, "accelerometer"):
            for position in site.channels_at(series, *POSITION_KINDS)[:1]:
                acceleration, displacement = rows.columns([accelerometer.name, position.name]).T
                gain = apparent_gain(acceleration, displacement, step_s)
                one, other = accelerometer.name, position.name
                if gain is not None and gain < 0:
                    yield f"{one} has the opposite sign to {other}. Set sign = -1 for the one that is wrong."
                if gain is not None and not 1 / _GAIN_TOLERANCE < abs(gain) < _GAIN_TOLERANCE:
                    yield f"{one} reads {abs(gain):.2g} times what {other} implies. Check their units."
