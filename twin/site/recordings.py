"""A user's files, read as the site's channels in order of time."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streams.block import Block
from streams.errors import RecordingError
from streams.readers import Recording, Undated, find_recordings, open_all
from streams.readers.timestamps.gps_time import GPS_EPOCH_NS
from streams.times import DAY_NS
from streams.timing.grid import Grid, sampling
from streams.timing.merge import merge_in_time
from streams.timing.timebases import contradiction
from twin.config.sensors import Sensor
from twin.config.site import Site
from twin.site.conversion import to_channels
from twin.site.stated_units import unit_problem
from twin.util.formatting import listed, moment

_SLOWEST_ACCELEROMETER_S = 1.0
_UNSET_NS = 365 * DAY_NS
_SAY_WHICH_FILE = 'If they are different sensors, say which file each reads, such as file = "midspan*.csv".'


@dataclass(frozen=True, eq=False)
class RecordingSource:
    """One recording, and the site's sensors that it holds."""

    recording: Recording
    sensors: tuple[Sensor, ...]
    undated: Undated | None  # what its times lack, if anything

    @property
    def columns(self) -> list[str]:
        return [name for sensor in self.sensors for name in sensor.columns.values()]

    def raw_blocks(self) -> Iterator[Block]:
        """Its samples, in the logger's own columns and units."""
        return self.recording.blocks(self.columns)


class _Opening(NamedTuple):
    """The period of a file's first block, less a tenth at each end, which may hold wild stamps."""

    start_ns: int
    end_ns: int
    source: RecordingSource


_Openings = dict[str, list[_Opening]]  # by channel, in order of time


class Recordings:
    """A site's files, folders and archives, read as one record.

    Opening them checks them against the site, and `notes` say what a person should know about them.
    Without `need_date`, a lone file that counts from an unknown start is taken to begin on 1970-01-01.
    """

    def __init__(self, site: Site, paths: Sequence[Path], need_date: bool = True) -> None:
        self._site = site
        self.sources: list[RecordingSource] = []
        self.notes: list[str] = []
        self.sampling: dict[str, Grid] = {}
        named, skipped = {path.resolve() for path in paths}, []
        for path in find_recordings(paths):
            if sources := self._open(path, is_required=path.resolve() in named):
                self.sources += sources
            else:
                skipped.append(path.name)
        for undated in (source.undated for source in self.sources):
            if undated and (need_date or undated.lacks == "time" or len(self.sources) > 1):
                raise undated
        if not self.sources:
            raise RecordingError(
                f"{paths[0]}: no file there has any of the site's columns ({self._wanted()})."
            )
        if skipped:
            self.notes.append(f"Left out, having none of the site's columns: {listed(skipped)}.")
        self._scan_first_blocks()

    @property
    def fastest(self) -> Grid | None:
        """The sampling of the fastest sensor, preferring those that feed the filter."""
        names = [channel.name for channel in self._site.filter_channels]
        of_structure = [self.sampling[name] for name in names if name in self.sampling]
        return min(of_structure or self.sampling.values(), key=attrgetter("step_ns"), default=None)

    def slices(self) -> Iterator[list[Block]]:
        """Successive stretches of time, each with the samples of every file."""
        readers = [partial(self._blocks, source) for source in self.sources]
        for blocks in merge_in_time(readers, names=[str(source.recording.path) for source in self.sources]):
            if clash := contradiction(blocks):
                raise RecordingError(
                    f"{self._files_with(clash[0])}: around {moment(clash[1])}, {clash[0]} has several values "
                    "for the same time stamps. " + _SAY_WHICH_FILE
                )
            yield blocks
        self._note_findings()

    def _note_findings(self) -> None:
        """Adds what the readers set aside or assumed. Files of which the same is said share a note."""
        paths: dict[str, list[Path]] = {}
        for recording in (source.recording for source in self.sources):
            for note in recording.notes:
                paths.setdefault(note, []).append(recording.path)
        notes = [f"{listed(its_paths, most=1)}: {note}" for note, its_paths in paths.items()]
        self.notes += [note for note in notes if note not in self.notes]

    def _open(self, path: Path, is_required: bool) -> list[RecordingSource]:
        """The file's recordings that have any of the site's columns. An archive may hold many."""
        recordings = open_all(path, self._site.files, strict=is_required)
        sources = []
        for recording, undated in recordings:
            readers = (
                sensor for sensor in self._site.sensors if sensor.reads(recording.path) or sensor.reads(path)
            )
            sensors = tuple(sensor for sensor in readers if _is_in(sensor, recording))
            for sensor in sensors:
                check_units(recording, sensor, self._site)
            if sensors:
                sources.append(RecordingSource(recording, sensors, undated))
        if is_required and not sources:
            own = [column.name for recording, _ in recordings for column in recording.columns]
            raise RecordingError(
                f"{path}: it has none of the site's columns ({self._wanted()}). Its own are "
                f"{listed(own) or 'none'}. Correct columns or file in {self._site.path}."
            )
        return sources

    def _blocks(self, source: RecordingSource) -> Iterator[Block]:
        return (to_channels(self._site, block, source.sensors) for block in source.raw_blocks())

    def _first_blocks(self, source: RecordingSource) -> list[Block]:
        """The first block of each channel. Some formats keep each in blocks of its own."""
        blocks, unseen = [], set(source.recording.positions(source.columns))
        for block in source.raw_blocks():
            if unseen & set(block.channels):
                blocks.append(to_channels(self._site, block, source.sensors))
            if not (unseen := unseen - set(block.channels)):
                break
        return [first_block for first_block in blocks if len(first_block)]

    def _scan_first_blocks(self) -> None:
        """Reads the start of each file, for its rates and to catch mistakes in its clock and its columns."""
        openings = self._openings()
        if self._leave_out_unset_clocks(openings):
            self.sampling.clear()
            openings = self._openings()
        self._refuse_gps_time_read_as_unix(openings)
        self._refuse_shared_column_names(openings)
        self.channels = list(openings)
        self._note_absent(set(openings))
        self._note_slow_accelerometers()

    def _openings(self) -> _Openings:
        """Finds when each file begins, and fills in `sampling`."""
        openings: _Openings = {}
        for source in self.sources:
            for block in self._first_blocks(source):
                for name, grid in sampling([block]).items():
                    self.sampling[name] = min(grid, self.sampling.get(name, grid), key=attrgetter("step_ns"))
                start_ns, end_ns = np.quantile(block.time_ns, [0.1, 0.9], method="lower").tolist()
                for name in block.channels:
                    openings.setdefault(name, []).append(_Opening(start_ns, end_ns, source))
        return {name: sorted(each, key=attrgetter("start_ns", "end_ns")) for name, each in openings.items()}

    def _leave_out_unset_clocks(self, openings: _Openings) -> bool:
        """A file that is wholly dated 1970 would put decades of silence before the others."""
        ends_ns = {opening.source: opening.end_ns for opening in itertools.chain(*openings.values())}
        unset = [
            source
            for source, end_ns in ends_ns.items()
            if abs(end_ns) < _UNSET_NS and not any(sensor.clock.offset_s for sensor in source.sensors)
        ]
        if not unset or max(ends_ns.values()) < 10 * _UNSET_NS:
            return False
        paths = [source.recording.path for source in unset]
        self.notes.append(f"Left out, being dated 1970 as by a clock that was not set: {listed(paths)}.")
        self.sources = [source for source in self.sources if source not in unset]
        return True

    def _refuse_gps_time_read_as_unix(self, openings: _Openings) -> None:
        """GPS seconds count from 1980, so as Unix time they fall ten years before the other files."""
        firsts = [of_channel[0] for of_channel in openings.values()]
        starts_ns = np.array([first.start_ns for first in firsts])
        for first in firsts:
            fits_as_gps_time = (np.abs(starts_ns - first.start_ns - GPS_EPOCH_NS) < 2 * DAY_NS).any()
            if fits_as_gps_time and first.source.recording.keeps_utc:
                raise first.source.recording.error(
                    f"it begins at {moment(first.start_ns)}, and only as GPS time would it fit the other "
                    'files. Set [files] time_column to its time column, and time_scale = "gps".'
                )

    def _refuse_shared_column_names(self, openings: _Openings) -> None:
        """Two files that give one channel at once, with no stamp in common, are of two sensors."""
        overlaps = {
            (first.source, second.source): name
            for name, of_channel in openings.items()
            for first, second in itertools.pairwise(of_channel)
            if second.start_ns < first.end_ns
        }
        for sources, name in overlaps.items():
            first_ns, second_ns = (
                next(block.time_ns for block in self._first_blocks(source) if name in block.channels)
                for source in sources
            )
            if not np.intersect1d(first_ns, second_ns).size:
                paths = " and ".join(str(source.recording.path) for source in sources)
                raise RecordingError(f"{paths} both give {name} for the same period. {_SAY_WHICH_FILE}")

    def _note_slow_accelerometers(self) -> None:
        steps_s = {
            channel.sensor: self.sampling[channel.name].step_s
            for channel in self._site.acceleration_channels
            if channel.name in self.sampling and self.sampling[channel.name].step_s > _SLOWEST_ACCELEROMETER_S
        }
        if steps_s:
            self.notes.append(
                f"These accelerometers have a sample only every {min(steps_s.values()):g} s, which shows no "
                f"vibration: {listed(steps_s)}. Check the unit of the files' time column."
            )

    def _note_absent(self, present: set[str]) -> None:
        absent = []
        for sensor in self._site.sensors:
            lacking = [channel for channel in sensor.channels if channel.name not in present]
            absent += [sensor.name] if lacking == sensor.channels else [channel.name for channel in lacking]
        if absent:
            self.notes.append(f"The files lack these sensors: {', '.join(absent)}.")

    def _files_with(self, name: str) -> str:
        paths = [
            str(source.recording.path)
            for source in self.sources
            if any(channel.name == name for sensor in source.sensors for channel in sensor.channels)
        ]
        return listed(paths)

    def _wanted(self) -> str:
        return listed([name for sensor in self._site.sensors for name in sensor.columns.values()])


def _is_in(sensor: Sensor, recording: Recording) -> bool:
    """Whether the recording has a column of the sensor, other than one that sensors share, such as `fix`."""
    return any(
        recording.has(name) for key, name in sensor.columns.items() if key not in sensor.auxiliary_keys
    )


def check_units(recording: Recording, sensor: Sensor, site: Site) -> None:
    """Refuses a file that states another unit than the site file, since its numbers would be wrong."""
    for key, name in sensor.columns.items():
        if problem := unit_problem(sensor, key, recording.unit(name), site.path):
            raise recording.error(f"{name} {problem}")
