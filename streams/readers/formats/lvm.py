"""LabVIEW's measurement files (LVM): segments of rows, each under a header with its channels' start and step.

A row's time is the start that its segment states, plus the distance of its X value from the first X value
under that start. This holds whether X runs on from segment to segment or begins again at 0.

The library `lvm_read` is not used, since it gives no times and turns damaged numbers into NaN in silence.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
import polars as pl

from streams.block import SECOND_NS, Floats, Times
from streams.readers.arrays import ArrayTable, Assembled, CellReader
from streams.readers.columns import Column
from streams.readers.files import File
from streams.readers.numbers import parse_numbers
from streams.readers.options import ReadOptions
from streams.readers.recording import NoRows
from streams.readers.text.rows import without_cut_line
from streams.readers.timestamps.dates import parse_stamps
from streams.readers.timestamps.starts import local_starts_to_utc
from streams.readers.timestamps.undated import stated_start
from streams.readers.timestamps.zones import NO_TIME
from streams.times import to_ns

_FIRST_ROW = re.compile(r"(?m)^X_Value[\t,][^\n]*\n")
# A setting's name, or a marker such as ***End_of_Header***. Rows of data begin with a number or a separator.
_SETTING = re.compile(r"\n(?!NaN|Inf)[A-Za-z*]")
_KEYS = ("X_Value", "Date", "Time", "X0", "Delta_X", "X_Dimension", "Y_Unit_Label")
_LONGEST_S = 1e9
_SAVE_AGAIN = "Save it from LabVIEW again."


@dataclass(frozen=True)
class _Segment:
    settings: dict[str, list[str]]  # the cells of each line of its header, by the first of them
    rows: str
    count: int

    def setting(self, name: str, position: int) -> str:
        cells = self.settings.get(name, [])
        return cells[position].strip() if position < len(cells) else ""


@dataclass(frozen=True)
class _Channels:
    """Channels that share their times."""

    time_ns: Times
    columns: list[Column]
    values: list[Floats]


class LvmRecording(Assembled):
    format = "lvm"

    def __init__(self, file: File, options: ReadOptions) -> None:
        super().__init__(file, options)
        tables = []
        for index, channels in enumerate(_loaded(file, options)):
            columns, rows = [Column("time", "UTC"), *channels.columns], partial(_rows, file, options, index)
            own_options = replace(options, time_column=None, swap_day_month=False)
            tables.append(ArrayTable(file, own_options, columns, len(channels.time_ns), rows))
        self._assemble(tables)
        self.keeps_utc = False


@contextmanager
def _rows(file: File, options: ReadOptions, index: int) -> Iterator[CellReader]:
    channels = _loaded(file, options)[index]
    arrays = [channels.time_ns.view("datetime64[ns]"), *channels.values]
    yield lambda position, first, stop: arrays[position][first:stop]


@lru_cache(maxsize=1)
def _loaded(file: File, options: ReadOptions) -> list[_Channels]:
    text = file.whole_text(options.encoding or "utf-8")
    separator = "," if re.search(r"\nSeparator,", text[:1000]) else "\t"
    segments = [each for each in _segments(text, separator) if each.count and "X_Value" in each.settings]
    if not segments:
        raise NoRows(f"{file.path}: there are no rows below a line that begins with X_Value. {_SAVE_AGAIN}")
    names = segments[0].settings["X_Value"]
    if any(segment.settings["X_Value"] != names for segment in segments):
        raise file.error("its segments have different channels. Save each set in a file of its own.")
    cells = _cells(file, segments, separator, len(names))
    # A channel's settings stand in its own column, or in that of its X values where each has its own.
    is_multi = names.count("X_Value") > 1
    groups: dict[tuple[object, ...], list[int]] = defaultdict(list)
    for position, name in enumerate(names):
        if name.strip() not in ("X_Value", "Comment", "") and cells[position].null_count() < len(cells[0]):
            timing = (each.setting(key, position) for each in segments for key in ("Time", "X0", "Delta_X"))
            groups[position if is_multi else 0, *timing].append(position)
    numbers = partial(_numbers, file, options, cells, names)
    loaded = []
    for positions in groups.values():
        first = positions[0]
        steps = [segments[0].setting("Delta_X", each[0]) for each in (positions, next(iter(groups.values())))]
        # A single column of X values holds only for channels with the first one's step.
        written_s = numbers(first - 1 if is_multi else 0) if is_multi or steps[0] == steps[1] else None
        time_ns = _times(file, options, segments, first, written_s)
        values = [numbers(position) for position in positions]
        kept = (time_ns != NO_TIME) & np.any([~np.isnan(column) for column in values], axis=0)
        columns = [
            Column(names[i].strip(), segments[0].setting("Y_Unit_Label", i) or None) for i in positions
        ]
        if kept.any():
            loaded.append(_Channels(time_ns[kept], columns, [column[kept] for column in values]))
    if not loaded:
        raise NoRows(f"{file.path}: it has no channel with numbers. {_SAVE_AGAIN}")
    return loaded


def _segments(text: str, separator: str) -> Iterator[_Segment]:
    """A header leaves out what it shares with the one before it."""
    settings: dict[str, list[str]] = {}
    header_from = 0
    while names := _FIRST_ROW.search(text, header_from):
        lines = (line.split(separator) for line in text[header_from : names.end()].split("\n"))
        settings = settings | {cells[0]: cells for cells in lines if cells[0] in _KEYS}
        following = _SETTING.search(text, names.end() - 1)
        header_from = following.start() + 1 if following else len(text)
        rows = without_cut_line(
            text[names.end() : header_from], separator, len(settings.get("X_Value", ())) - 1
        )
        rows = rows.rstrip("\n" + separator)
        yield _Segment(settings, rows, rows.count("\n") + bool(rows))


def _cells(file: File, segments: list[_Segment], separator: str, width: int) -> list[pl.Series]:
    count = sum(segment.count for segment in segments)
    if count * width > 20 * sum(len(segment.rows) for segment in segments) + 10**6:
        raise file.error(f"its rows are far shorter than its header. {_SAVE_AGAIN}")
    text = "\n".join([separator.join(map(str, range(width))), *(segment.rows for segment in segments)])
    frame = pl.read_csv(
        text.encode(), separator=separator, quote_char=None, infer_schema=False, truncate_ragged_lines=True
    )
    return frame.get_columns()


def _numbers(
    file: File, options: ReadOptions, cells: list[pl.Series], names: list[str], position: int
) -> Floats:
    """LabVIEW groups no digits, so a comma within a cell is a decimal mark."""
    plain = cells[position].str.replace(",", ".", literal=True)
    values, is_text = parse_numbers(plain, ".", replace(options, decimal=None))
    if is_text.any():
        row = int(is_text.argmax())
        raise file.error(
            f'row {row + 1} of {names[position]} holds "{cells[position][row]:.60}", which is not a number. '
            "Correct it, or list it in [files] missing if it means no value."
        )
    return values


def _times(
    file: File, options: ReadOptions, segments: list[_Segment], position: int, written_s: Floats | None
) -> Times:
    name = segments[0].setting("X_Value", position)
    if (dimension := segments[0].setting("X_Dimension", position)).lower() not in ("", "time"):
        raise file.error(
            f"{name} is given over {dimension:.40}, and not over time. Save the waveform itself."
        )
    counts = np.array([segment.count for segment in segments])
    first_rows = np.cumsum(counts) - counts

    def setting(key: str) -> pl.Series:
        return pl.Series([segment.setting(key, position).replace(",", ".") for segment in segments])

    first_s, step_s = (setting(key).cast(pl.Float64, strict=False).to_numpy() for key in ("X0", "Delta_X"))
    if written_s is not None and not np.isnan(written_s).all():
        x_s = written_s
    elif ((step_s > 0) & (step_s < _LONGEST_S)).all():
        within = np.arange(counts.sum()) - np.repeat(first_rows, counts)
        x_s = np.repeat(np.nan_to_num(first_s), counts) + within * np.repeat(step_s, counts)
    else:
        raise file.error(f"{name} has neither X values nor a Delta_X above 0. {_SAVE_AGAIN}")
    x_s = np.where(np.abs(x_s) < 1e10, x_s, np.nan)
    wall_ns, _ = parse_stamps(setting("Date") + " " + setting("Time"), lambda: options.day_first is not False)
    if (wall_ns > 0).all():  # LabVIEW's own epoch, 1904, means no date
        starts_ns = local_starts_to_utc(file, options, wall_ns)
    else:
        starts_ns = np.full(len(segments), to_ns(stated_start(file.path, options, f"{name} has no date")))
    is_new_start = np.diff(starts_ns, prepend=starts_ns[0] - 1) != 0
    origins = np.maximum.accumulate(np.where(is_new_start, first_rows, 0))
    elapsed_s = x_s - np.repeat(x_s[origins], counts)
    valid = np.abs(elapsed_s) < _LONGEST_S
    elapsed_ns = np.rint(np.where(valid, elapsed_s, 0) * SECOND_NS).astype(np.int64)
    return np.where(valid, np.repeat(starts_ns, counts) + elapsed_ns, NO_TIME)
