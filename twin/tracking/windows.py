"""Cuts recordings into windows of an hour, and finds each one's modes, static evidence and weather."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO

import numpy as np

from fem.identification.automated_ssi import identify
from fem.identification.free_vibration import loaded_rows, without_rows
from fem.tracking.features import vibration_rms
from streams.block import Block, Floats
from streams.times import HOUR_NS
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
from twin.tracking.weather import WeatherMeans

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
    """Measures each hour. A new hour also begins at `cut_ns` and after a long gap.

    An hour in which `channels` are silent still has its static evidence.
    """
    recorded = [channel for channel in channels if channel.name in recordings.sampling]
    static = [channel for channel in static_channels(site) if channel.name in recordings.sampling]
    if not (timed := [channel.name for channel in recorded or static]):
        return
    channels = recorded or channels
    names = list(dict.fromkeys(channel.name for channel in (*channels, *static_channels(site))))
    grid, weather = own_grid(recordings, timed), WeatherMeans(site)

    def noting_the_weather(blocks: list[Block]) -> list[Block]:
        for block in blocks:
            weather.add(block)
        return blocks

    runs = aligned_runs(map(noting_the_weather, recordings.slices()), names, grid)
    for _, pieces in itertools.groupby(_in_hours(runs, cut_ns), key=lambda piece: piece[0]):
        with tempfile.TemporaryFile() as file:
            hour = _SpooledWindow(file, (run for _, run in pieces), grid)
            weather.forget_before(hour.start_ns)
            window = _measured(site, hour, channels, band_hz(), weather)
        if window:
            yield window


def _measured(
    site: Site,
    hour: "_SpooledWindow",
    channels: list[Channel],
    band_hz: tuple[float, float],
    weather: WeatherMeans,
) -> Window | None:
    """Returns None if the hour has too few readings for modes, and also for static evidence."""
    names, static = ([channel.name for channel in each] for each in (channels, static_channels(site)))
    identified = identify(_vibration(site, hour, names), 1 / hour.step_s, band_hz)
    evidence = StaticLines(site, hour.read(static), hour.step_s).measured() if len(static) > 1 else None
    if not (identified.diagrams or (evidence and evidence.shapes)):
        return None
    is_vertical = identified.used & np.array([channel.component == "z" for channel in channels])
    rms = vibration_rms(hour.read(names), is_vertical if is_vertical.any() else identified.used)
    modes = [mode for mode in identified.modes if mode.collinearity >= LEAST_COLLINEARITY][:MOST_MODES]
    estimates = [(mode.frequency_hz, mode.frequency_std_hz, mode.damping_ratio) for mode in modes]
    hz, std_hz, damping_ratio = np.reshape(estimates, (-1, 3)).T
    shapes = np.reshape([mode.shape for mode in modes], (-1, len(names)))
    (temperature_c,), (wind_m_s,) = weather.over(np.array([hour.start_ns]), np.array([hour.end_ns]))
    conditions = hour.start_ns, hour.end_ns, temperature_c, wind_m_s, rms
    return Window(*conditions, names, hz, std_hz, damping_ratio, shapes, evidence)


def _vibration(site: Site, hour: "_SpooledWindow", names: list[str]) -> Callable[[], Iterator[Floats]]:
    """Returns a reader of the hour's rows. On a railway bridge with gauges, it leaves out the trains."""
    gauges = [channel.name for channel in static_channels(site) if channel.traits.is_strain]
    if not (gauges and site.traffic and site.traffic.trains):
        return partial(hour.read, names)
    is_loaded = loaded_rows(hour.read(gauges), hour.step_s)
    return lambda: without_rows(hour.read(names), is_loaded)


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
        self._file, self._chunks, self.step_s = file, 0, grid.step_s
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
