"""Cuts recordings into windows of an hour, and finds each one's modes, static evidence and weather."""

import itertools
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO

import numpy as np

from fem.identification.automated_ssi import identify
from fem.tracking.features import vibration_rms
from streams.block import Block, Floats
from streams.times import HOUR_NS, MINUTE_NS
from streams.timing.grid import Grid
from streams.timing.whole_record import aligned_runs, consecutive_rows
from twin.config.channels import Channel
from twin.config.site import Site
from twin.site.ambient_records import own_grid
from twin.site.recordings import Recordings
from twin.tracking.database import ModeDatabase, Window
from twin.tracking.identification import LEAST_COLLINEARITY, MOST_MODES
from twin.tracking.static_channels import static_channels
from twin.tracking.static_windows import StaticLines

_WEATHER_VALID_MINUTES = 30

BandChooser = Callable[[], tuple[float, float]]  # It gives the band to search, and is called for each window.


def search_band_hz(site: Site, modes_db: ModeDatabase) -> tuple[float, float]:
    """Returns the band to search. The highest octaves cost most, so it ends just above enough known modes."""
    log_hz = modes_db.tracker().established_log_hz()
    needed_hz = 1.5 * np.exp(log_hz[MOST_MODES - 1]) if len(log_hz) >= MOST_MODES else np.inf
    return site.tracking.lowest_hz, float(min(site.tracking.highest_hz, needed_hz))


def windows_of_files(
    site: Site,
    recordings: Recordings,
    channels: list[Channel],
    band_hz: BandChooser,
    cut_ns: int | None = None,
) -> Iterator[Window]:
    """Identifies the modes of each hour. A new hour also begins at `cut_ns` and after a long gap."""
    channels = [channel for channel in channels if channel.name in recordings.sampling]
    if not (names := [channel.name for channel in channels]):
        return
    grid = own_grid(recordings, names)
    weather = _WeatherMeans(site)
    is_vertical = np.array([channel.component == "z" for channel in channels])
    static = [channel.name for channel in static_channels(site)]
    read = list(dict.fromkeys([*names, *static]))
    runs = aligned_runs(map(weather.record, recordings.slices()), read, grid)
    for _, pieces in itertools.groupby(_in_hours(runs, cut_ns), key=lambda piece: piece[0]):
        with tempfile.TemporaryFile() as file:
            hour = _SpooledWindow(file, (run for _, run in pieces), grid)
            identified = identify(partial(hour.read, names), 1 / grid.step_s, band_hz())
            if not identified.diagrams:
                continue
            vertical = identified.used & is_vertical
            rms = vibration_rms(hour.read(names), vertical if vertical.any() else identified.used)
            evidence = (
                StaticLines(site, hour.read(static), grid.step_s).measured() if len(static) > 1 else None
            )
        modes = [mode for mode in identified.modes if mode.collinearity >= LEAST_COLLINEARITY][:MOST_MODES]
        estimates = [(mode.frequency_hz, mode.frequency_std_hz, mode.damping_ratio) for mode in modes]
        hz, std_hz, damping_ratio = np.reshape(estimates, (-1, 3)).T
        shapes = np.reshape([mode.shape for mode in modes], (-1, len(names)))
        span_ns = hour.start_ns, hour.end_ns
        conditions = (*span_ns, *weather.means_over(*span_ns), rms)
        yield Window(*conditions, names, hz, std_hz, damping_ratio, shapes, evidence)


def _in_hours(runs: Iterable[Block], cut_ns: int | None) -> Iterator[tuple[int, Block]]:
    """Splits the runs at the ends of windows, and yields each piece with the end of its window."""
    end_ns = None
    for run in runs:
        while len(run):
            first_ns = int(run.time_ns[0])
            if end_ns is None or first_ns >= end_ns:
                end_ns = first_ns + HOUR_NS
                end_ns = cut_ns if cut_ns is not None and first_ns < cut_ns < end_ns else end_ns
            count = int(run.time_ns.searchsorted(end_ns))
            yield end_ns, run.rows(slice(count))
            run = run.rows(slice(count, None))


class _SpooledWindow:
    """A window's rows in a temporary file, because an hour of many fast channels would fill the memory."""

    def __init__(self, file: IO[bytes], runs: Iterable[Block], grid: Grid) -> None:
        self._file, self._chunks = file, 0
        self._channels: tuple[str, ...] = ()
        self.start_ns, self.end_ns = 2**63 - 1, -(2**63)

        def timed(run: Block) -> Block:
            self._channels = run.channels
            self.start_ns = min(self.start_ns, int(run.time_ns[0]))
            self.end_ns = int(run.time_ns[-1]) + grid.step_ns
            return run

        for rows in consecutive_rows(map(timed, runs), grid):
            np.save(file, rows)
            self._chunks += 1

    def read(self, names: list[str]) -> Iterator[Floats]:
        columns = [self._channels.index(name) for name in names]
        self._file.seek(0)
        return (np.load(self._file)[:, columns] for _ in range(self._chunks))


class _WeatherMeans:
    """The mean of each thermometer and anemometer in each minute."""

    def __init__(self, site: Site) -> None:
        self._thermometers = [(channel.name,) for channel in site.channels if channel.is_air_temperature]
        anemometers = dict.fromkeys(wind_channel.sensor for wind_channel in site.wind_channels)
        self._anemometers = [(f"{name}.x", f"{name}.y") for name in anemometers]
        self._minutes: defaultdict[tuple[str, ...], dict[int, float]] = defaultdict(dict)

    def record(self, blocks: list[Block]) -> list[Block]:
        """Records the weather in `blocks`, and passes them on."""
        for block, names in itertools.product(blocks, [*self._thermometers, *self._anemometers]):
            if present := [name for name in names if name in block.channels]:
                readings = block.columns(present)
                values = readings[:, 0] if len(names) == 1 else np.linalg.norm(readings, axis=1)
                known = np.isfinite(values)
                minutes, minute_index = np.unique(block.time_ns[known] // MINUTE_NS, return_inverse=True)
                means = np.bincount(minute_index, values[known]) / np.bincount(minute_index)
                self._minutes[names].update(zip(minutes.tolist(), means.tolist(), strict=True))
        return blocks

    def means_over(self, start_ns: int, end_ns: int) -> tuple[float, float]:
        """Returns the temperature and the wind speed, each as the median of its sensors.

        A sensor with no reading in the period gives those of the half hour before. Older minutes are
        discarded.
        """
        first = start_ns // MINUTE_NS
        last = (end_ns - 1) // MINUTE_NS
        means = {}
        for names, minutes in self._minutes.items():
            minutes = {
                minute: mean for minute, mean in minutes.items() if minute >= first - _WEATHER_VALID_MINUTES
            }
            self._minutes[names] = minutes
            so_far = {minute: mean for minute, mean in minutes.items() if minute <= last}
            if values := [mean for minute, mean in so_far.items() if minute >= first] or list(
                so_far.values()
            ):
                means[names] = np.mean(values)
        temperature_c, wind_m_s = (
            float(np.median([means[names] for names in group if names in means] or np.nan))
            for group in (self._thermometers, self._anemometers)
        )
        return temperature_c, wind_m_s
