"""National Instruments' TDMS: waveforms with a start and an interval, or groups with a channel of times."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from nptdms import TdmsFile

from streams.block import SECOND_NS
from streams.readers.arrays import Array, ArrayTable, Assembled, CellReader
from streams.readers.columns import Column
from streams.readers.files import File
from streams.readers.formats.tdms_bursts import find_bursts
from streams.readers.options import ReadOptions
from streams.readers.recording import NoRows, Recording
from streams.readers.timestamps.undated import Undated, stated_start
from streams.readers.traces import Samples, Timing, TraceRecording
from streams.times import to_ns

_DAMAGE = (ValueError, KeyError, EOFError, NotImplementedError, OSError, MemoryError, struct.error)
_PREVIEW = "Decimated Data_Level"  # SignalExpress stores thinned copies for its own display
_EARLIEST, _LATEST = np.datetime64("1971-01-01"), np.datetime64("2200-01-01")  # LabVIEW's 1904 means no date


class TdmsRecording(Assembled):
    """A channel can be named on its own, or as `group/name`."""

    format = "tdms"

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        with _opened(file) as tdms:
            groups = (group for group in tdms.groups() if _PREVIEW not in group.name)
            channels = [channel for group in groups for channel in group.channels() if len(channel)]
        channels = [channel for channel in channels if channel.dtype.kind in "fiubM"]
        if not channels:
            raise NoRows(f"{self.path}: it has no channel with numbers. Export it again, or leave it out.")
        stamped = {(channel.group_name, len(channel)) for channel in channels if channel.dtype.kind == "M"}
        waveforms: list[Any] = []
        tables: dict[tuple[str, int], list[Any]] = defaultdict(list)
        for channel in channels:
            key = (channel.group_name, len(channel))
            is_waveform = "wf_increment" in channel.properties and key not in stamped
            (waveforms if is_waveform else tables[key]).append(channel)
        parts: list[Recording] = [_Waveforms(file, options, waveforms)] if waveforms else []
        for table in sorted(tables.values(), key=lambda table: -len(table[0])):
            table_options = replace(options, rate_hz=None) if parts else options  # one rate cannot fit all
            try:
                opened = partial(_rows, file, _keys(table))
                parts.append(ArrayTable(file, table_options, [*map(_column, table)], len(table[0]), opened))
            except Undated as undated:
                if undated.lacks != "time" or not parts:
                    raise
        names = {f"{channel.group_name}/{channel.name}": channel.name for channel in channels}
        self._assemble(parts, lambda full_name: names.get(full_name) or full_name.partition("/")[2])


class _Waveforms(TraceRecording):
    keeps_utc = True

    def __init__(self, file: File, options: ReadOptions, channels: Sequence[Any]) -> None:
        super().__init__(file, options)
        self._keys = _keys(channels)
        self._set_columns([*map(_column, channels)])
        with file.decoding("TDMS file", _DAMAGE):
            bursts = find_bursts(file, _stated_start_ns)
        self.timings = [
            self._timing(channel, bursts.get(key, []))
            for key, channel in zip(self._keys, channels, strict=True)
        ]

    def _timing(self, channel: Any, bursts: Sequence[tuple[int, int]]) -> Timing:
        start_ns = bursts[0][1] if bursts else _stated_start_ns(channel)
        if start_ns is None:
            start = stated_start(self.path, self.options, f"channel {channel.name} has no date")
            start_ns, self.keeps_utc = to_ns(start) + _offset_ns(channel), False
        return Timing(start_ns, float(channel.properties["wf_increment"]), len(channel), tuple(bursts[1:]))

    @contextmanager
    def _samples(self) -> Iterator[Samples]:
        with _opened(self.file) as tdms:
            yield partial(_read, tdms, self._keys)


def _stated_start_ns(channel: Any) -> int | None:
    start = channel.properties.get("wf_start_time")
    if isinstance(start, np.datetime64) and _EARLIEST < start < _LATEST:
        return int(start.astype("datetime64[ns]").astype(np.int64)) + _offset_ns(channel)
    return None


def _offset_ns(channel: Any) -> int:
    return round(float(channel.properties.get("wf_start_offset", 0)) * SECOND_NS)


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    with file.decoding("TDMS file", _DAMAGE), file.on_disk() as path, TdmsFile.open(path) as tdms:
        yield tdms


@contextmanager
def _rows(file: File, keys: Sequence[tuple[str, str]]) -> Iterator[CellReader]:
    with _opened(file) as tdms:
        yield partial(_read, tdms, keys)


def _read(tdms: Any, keys: Sequence[tuple[str, str]], position: int, first: int, stop: int) -> Array:
    group, name = keys[position]
    values: Array = tdms[group][name].read_data(first, stop - first)
    if values.dtype.kind == "M":
        is_dated = (values > _EARLIEST) & (values < _LATEST)
        return np.where(is_dated, values, np.datetime64("NaT", "us")).astype("M8[ns]")
    return values.astype(np.uint8) if values.dtype.kind == "b" else values


def _keys(channels: Sequence[Any]) -> list[tuple[str, str]]:
    return [(channel.group_name, channel.name) for channel in channels]


def _column(channel: Any) -> Column:
    unit = "UTC" if channel.dtype.kind == "M" else str(channel.properties.get("unit_string", ""))
    return Column(f"{channel.group_name}/{channel.name}", unit or None)
