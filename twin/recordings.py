"""A user's files, read as the site's channels in order of time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from streams.block import Block
from streams.errors import RecordingError
from streams.grid import Grid, sampling
from streams.merge import merge_in_time
from streams.readers import Recording, find_recordings, open_recording
from streams.tracks import contradiction
from twin.intake import to_channels
from twin.report.wording import moment
from twin.sensors import MOTION_KINDS, Sensor
from twin.site import Site

# In a folder, a file of another type that cannot be read is not a recording gone wrong.
_RECORDING_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".parquet", ".zip", ".gz", ".xlsx")
_SAY_WHICH_FILE = 'If they are different sensors, say which file each reads, such as file = "midspan*.csv".'


@dataclass(frozen=True)
class _Source:
    recording: Recording
    sensors: tuple[Sensor, ...]


class Recordings:
    """Opening checks the files against the site. `notes` say what a person should know about them."""

    def __init__(self, site: Site, paths: Sequence[Path]) -> None:
        self._site, self._sources = site, []
        self.notes: list[str] = []
        self.sampling: dict[str, Grid] = {}
        named, skipped = {path.resolve() for path in paths}, []
        for path in find_recordings(paths):
            if source := self._open(path, must_serve=path.resolve() in named):
                self._sources.append(source)
            else:
                skipped.append(path.name)
        if not self._sources:
            raise RecordingError(
                f"{paths[0]}: no file there has any of the site's columns ({self._wanted()})."
            )
        if skipped:
            self.notes.append(f"Left out, having none of the site's columns: {listed(skipped)}.")
        self._survey()

    @property
    def fastest(self) -> Grid | None:
        """The sampling of the fastest sensor, preferring those that follow the bridge's motion."""
        moving = [
            self.sampling[each.name]
            for each in self._site.channels_of(*MOTION_KINDS, "strain")
            if each.name in self.sampling
        ]
        return min(moving or self.sampling.values(), key=lambda grid: grid.step_ns, default=None)

    def slices(self) -> Iterator[list[Block]]:
        """Successive stretches of time, each with the samples of every file."""
        readers = [partial(self._blocks, source) for source in self._sources]
        for blocks in merge_in_time(readers, names=[str(source.recording.path) for source in self._sources]):
            if clash := contradiction(blocks):
                raise RecordingError(
                    f"{self._files_with(clash[0])}: around {moment(clash[1])}, {clash[0]} has several values "
                    "for the same time stamps. If the stamps are too coarse, set [files] start and rate_hz. "
                    + _SAY_WHICH_FILE
                )
            yield blocks

    def _open(self, path: Path, must_serve: bool) -> _Source | None:
        try:
            recording = open_recording(path, self._site.files)
        except RecordingError:
            if must_serve or path.suffix.lower() in _RECORDING_SUFFIXES:
                raise
            return None
        readers = [sensor for sensor in self._site.sensors if sensor.reads(path)]
        sensors = tuple(each for each in readers if any(map(recording.has, each.columns.values())))
        if must_serve and not sensors:
            raise RecordingError(
                f"{path}: it has none of the site's columns ({self._wanted()}). Its own are "
                f"{listed([column.name for column in recording.columns]) or 'none'}. "
                f"Correct columns or file in {self._site.path}."
            )
        for sensor in sensors:
            _check_units(recording, sensor, self._site)
        return _Source(recording, sensors) if sensors else None

    def _blocks(self, source: _Source) -> Iterator[Block]:
        columns = [name for sensor in source.sensors for name in sensor.columns.values()]
        return (to_channels(self._site, block, source.sensors) for block in source.recording.blocks(columns))

    def _survey(self) -> None:
        """Reads the start of each file, for its rates and to catch two sensors posing as one."""
        spans: dict[str, list[tuple[int, int, int]]] = {}
        for number, source in enumerate(self._sources):
            if not (head := next(self._blocks(source), None)):
                continue
            for name, grid in sampling([head]).items():
                self.sampling[name] = min(grid, self.sampling.get(name, grid), key=lambda each: each.step_ns)
            start_ns, end_ns = np.quantile(head.time_ns, [0.1, 0.9], method="lower")  # past any wild stamp
            for name in head.channels:
                spans.setdefault(name, []).append((start_ns, end_ns, number))
        overlaps = {
            (first[2], second[2]): name
            for name, its in spans.items()
            for first, second in itertools.pairwise(sorted(its))
            if second[0] < first[1]
        }
        for numbers, name in overlaps.items():
            first, second = (next(self._blocks(self._sources[number])) for number in numbers)
            if not np.intersect1d(first.time_ns, second.time_ns).size:
                paths = " and ".join(str(self._sources[number].recording.path) for number in numbers)
                raise RecordingError(f"{paths} both give {name} for the same period. {_SAY_WHICH_FILE}")
        self.channels = list(spans)
        self._note_absent(set(spans))

    def _note_absent(self, found: set[str]) -> None:
        absent = []
        for sensor in self._site.sensors:
            lacking = [channel for channel in sensor.channels if channel.name not in found]
            absent += [sensor.name] if lacking == sensor.channels else [channel.name for channel in lacking]
        if absent:
            self.notes.append(f"The files lack these sensors: {', '.join(absent)}.")

    def _files_with(self, channel: str) -> str:
        holds = (
            each
            for each in self._sources
            if any(channel == its.name for sensor in each.sensors for its in sensor.channels)
        )
        return listed([str(source.recording.path) for source in holds])

    def _wanted(self) -> str:
        return listed([name for sensor in self._site.sensors for name in sensor.columns.values()])


def listed(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _check_units(recording: Recording, sensor: Sensor, site: Site) -> None:
    """A file that states another unit than the site would give numbers wrong by their ratio."""
    for key, name in sensor.columns.items():
        if (stated := recording.unit(name)) and sensor.contradicts(key, stated):
            raise RecordingError(
                f"{recording.path}: {name} is in {stated}, but {site.path} gives sensor '{sensor.name}' "
                f"the unit {sensor.unit}. Correct the one that is wrong."
            )
