"""Reads tables of frequencies that were identified elsewhere, for `twin track --frequencies`."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from streams.block import Floats, Times
from streams.errors import RecordingError
from streams.readers import Column, Recording, find_recordings, open_all
from streams.readers.columns import fold
from streams.times import DAY_NS, HOUR_NS, MINUTE_NS
from twin.config.site import Site
from twin.site.conversion import to_channels
from twin.site.recordings import check_units
from twin.tracking.weather import WeatherMeans
from twin.util.formatting import listed, moment

_HZ_PER_UNIT = {"hz": 1.0, "mhz": 1e-3, "1/s": 1.0, "rad/s": 1 / (2 * np.pi)}
_FREQUENCY_NAME = re.compile(r"(f|fn|hz|mode|modo)[ .-]?\d*|.*(freq|fréq|frec|频率|振動数).*|.* hz")
_KIND_OF_MODE = re.compile(r"vertical|vertikal|lateral|transvers|longitudinal|tors|bend|bieg|flex|sway")
# Exports put these beside the frequencies, and some are as steady as a frequency. The first may be in Hz.
_OTHER_IN_HZ = re.compile(
    r"damp|sigma|σ|uncert|error|sampl|width|(?<![a-z])(std|stdev|sd|var|ci|err|fs)(?![a-z])"
)
_OTHER_NAME = re.compile(
    r"dämpf|amort|zeta|ζ|shape|ampl|temp|humid|wind|press|batt|volt|count"
    r"|(?<![a-z])(cov|xi|d(?=\d)|mac|mpc|phi|rms|rh|id|index|order|year|t)(?![a-z])"
)
_HIGHEST_HZ = 500.0
_WIDEST_SPREAD = 0.25  # The quartiles of one mode's frequency lie closer than this share, even with frost.
# A column that stays constant or only rises for this long is a setting or a counter.
_LEAST_VARYING_ROWS = 24
_MOST_JUMPS = 0.05  # as a share of the rows
_MOST_MODES = 100
_MOST_REPEATED = 0.1  # as a share of the rows

_Series = tuple[Times, Floats]


@dataclass(frozen=True, eq=False)
class FrequencyTable:
    """The rows that have any frequency, in order of time. An unknown value is NaN."""

    start_ns: Times  # (rows,)
    duration_ns: int
    temperature_c: Floats  # (rows,)
    wind_m_s: Floats
    names: list[str]  # of the modes' columns
    frequency_hz: Floats  # (rows, modes)
    notes: list[str]


def read_frequency_table(site: Site, paths: Sequence[Path]) -> FrequencyTable:
    """Reads the files as one table. The weather may have files, or rows, of its own."""
    modes: dict[str, list[_Series]] = defaultdict(list)
    weather = WeatherMeans(site)
    others, notes = [], []
    for recording in _recordings(site, paths):
        sensors = [sensor for sensor in site.sensors if sensor.reads(recording.path)]
        sensor_columns = [name for sensor in sensors for name in sensor.columns.values()]
        of_sensors = {
            recording.header.unique_column(at) for at in recording.positions(sensor_columns).values()
        }
        for sensor in sensors:
            check_units(recording, sensor, site)
        for block in recording.blocks(sensor_columns):
            weather.add(to_channels(site, block, sensors))
        columns = [column for column in recording.columns if column not in of_sensors]
        found = _mode_columns(recording, columns)
        for name, series in found.items():
            modes[fold(name)].append(series)
        others += [column.name for column in columns if column.name not in found]
        notes += [f"{recording.path}: {note}" for note in recording.notes]
        notes += [
            f"{recording.path}: {column.name} is left out, because its cells are not plain numbers."
            for position, column in enumerate(recording.header.columns)
            if (_hz_per_unit(column) or _is_named_frequency(column))
            and recording.header.unique_column(position) not in recording.columns
        ]
    if not modes:
        raise RecordingError(
            f"{listed(paths)}: no column holds the frequencies of one mode. Give each mode a column, headed "
            f'like "f1 [Hz]". The other columns are {listed(others) or "none"}.'
        )
    if len(modes) > _MOST_MODES:
        raise RecordingError(f"{listed(paths)}: at most {_MOST_MODES} modes are tracked, not {len(modes)}.")

    start_ns = np.unique(np.concatenate([time_ns for pieces in modes.values() for time_ns, _ in pieces]))
    duration_ns = min(_step_ns(start_ns, paths), DAY_NS)
    frequency_hz = np.full((len(start_ns), len(modes)), np.nan)
    for column, (name, pieces) in enumerate(modes.items()):
        time_ns, hz = _joined(pieces)
        notes += _notes_on_repeated_times(name, time_ns, hz, paths)
        frequency_hz[start_ns.searchsorted(time_ns), column] = hz
    temperature_c, wind_m_s = weather.over(start_ns, start_ns + duration_ns)
    notes.append(f"These columns are taken as modes: {listed(list(modes), most=_MOST_MODES)}.")
    if others:
        notes.append(
            f"Left out, being neither modes nor the site's weather: {listed(list(dict.fromkeys(others)))}."
        )
    return FrequencyTable(start_ns, duration_ns, temperature_c, wind_m_s, list(modes), frequency_hz, notes)


def _step_ns(start_ns: Times, paths: Sequence[Path]) -> int:
    """Returns the usual interval between the rows."""
    step_ns = int(np.median(np.diff(start_ns))) if len(start_ns) > 1 else HOUR_NS
    if step_ns < MINUTE_NS:
        raise RecordingError(
            f"{listed(paths)}: its rows are {step_ns / 1e9:g} s apart, and identified modes come a minute or "
            "more apart. Check the time column, or give recordings without --frequencies."
        )
    return step_ns


def _notes_on_repeated_times(name: str, time_ns: Times, hz: Floats, paths: Sequence[Path]) -> list[str]:
    """Names the first time for which a column has several values. Many such times are an error."""
    if not (clashes := (np.diff(time_ns) == 0) & (np.diff(hz) != 0)).any():
        return []
    first = moment(int(time_ns[clashes.argmax()]))
    if clashes.mean() > _MOST_REPEATED:
        raise RecordingError(
            f"{listed(paths)}: {name} has several values for the same times, as at {first}. Give "
            "each mode a column of its own, and each row its own time."
        )
    return [f"{name} has several values for {first}, and the last is used."]


def _recordings(site: Site, paths: Sequence[Path]) -> Iterator[Recording]:
    for path in find_recordings(paths):
        for recording, undated in open_all(path, site.files, strict=path in paths):
            if undated:
                raise undated
            yield recording


def _mode_columns(recording: Recording, columns: Sequence[Column]) -> dict[str, _Series]:
    """Returns the frequencies of the columns that hold a mode. Zero and less stand for a missed mode."""
    candidates = {column.name: column for column in _possible_modes(columns)}
    pieces: dict[str, list[_Series]] = defaultdict(list)
    for block in recording.blocks(list(candidates)):
        for name, values in zip(block.channels, block.values.T, strict=True):
            hz = values * (_hz_per_unit(candidates[name]) or 1.0)
            is_found = (hz > 0) & (hz < _HIGHEST_HZ)
            pieces[name].append((block.time_ns[is_found], hz[is_found]))
    modes = {}
    for name, (time_ns, hz) in ((name, _joined(series)) for name, series in pieces.items()):
        if not len(hz):
            continue
        low, high = np.quantile(hz, [0.25, 0.75])
        is_stated = candidates[name].unit or _is_named_frequency(candidates[name])
        # A mode that has changed greatly jumps once, and a column that mixes several modes jumps often.
        jumps = np.sum(np.abs(np.diff(np.log(hz))) > np.log1p(_WIDEST_SPREAD))
        if high > low * (1 + _WIDEST_SPREAD) and not (is_stated and jumps <= _MOST_JUMPS * len(hz)):
            if is_stated:
                raise recording.error(
                    f"{name} is not one mode: half of its values lie outside {low:.4g} to {high:.4g} Hz. "
                    "Give each mode a column of its own, and leave it empty where the mode was missed."
                )
        elif is_stated or len(hz) < _LEAST_VARYING_ROWS or (np.diff(hz) < 0).any():
            modes[name] = time_ns, hz
    return modes


def _possible_modes(columns: Sequence[Column]) -> list[Column]:
    """Goes by the headings. Where some say that they are modes, a column that does not say so is none."""
    possible = [
        column
        for column in columns
        if not _OTHER_IN_HZ.search(fold(column.name))
        and (_hz_per_unit(column) if column.unit else not _OTHER_NAME.search(fold(column.name)))
    ]
    if not any(column.unit or _is_named_frequency(column) for column in possible):
        return possible
    return [
        each
        for each in possible
        if each.unit or _is_named_frequency(each) or _KIND_OF_MODE.search(fold(each.name))
    ]


def _hz_per_unit(column: Column) -> float | None:
    return _HZ_PER_UNIT.get(fold(column.unit or ""))


def _is_named_frequency(column: Column) -> bool:
    return _FREQUENCY_NAME.fullmatch(fold(column.name)) is not None


def _joined(pieces: Sequence[_Series]) -> _Series:
    time_ns, values = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    order = np.argsort(time_ns, kind="stable")
    return time_ns[order], values[order]
