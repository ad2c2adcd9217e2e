"""Tells what a time column of plain numbers counts: Unix time, day numbers, or ticks since a start."""

import re

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS
from streams.readers.columns import fold, unit_in_time_name
from streams.readers.options import AmbiguousOption
from streams.readers.table import Batch, Cells, Table
from streams.readers.timestamps.clocks import LATEST_NS, Clock, CountingClock
from streams.readers.timestamps.epochs import epoch_clock, own_start
from streams.readers.timestamps.numbered_dates import (
    DATENUM_1970,
    MJD_1970,
    are_day_numbers,
    day_number_clock,
)
from streams.readers.timestamps.undated import stated_start
from streams.times import DAY_NS, HOUR_NS, MINUTE_NS, to_ns

_UNIT_SPELLINGS = {
    1: "ns nanoseconds",
    10**3: "us \u03bcs microseconds",
    10**6: "ms msec milliseconds",
    SECOND_NS: "s sec secs second seconds",
    MINUTE_NS: "min minutes",
    HOUR_NS: "h hr hours",
    DAY_NS: "d day days",
}
UNIT_NS = {name: size for size, names in _UNIT_SPELLINGS.items() for name in names.split()}
_UNIX_RANGE_NS = (6e17, 4.2e18)  # 1989 to 2103
_NEAR_THE_START_NS = 3 * 365 * DAY_NS
_USUAL_MINUTES = (8, 10, 12, 15, 20, 30, 45, 60, 90, 120, 180, 240, 360, 480, 720)
SAMPLE_ROWS = 200


def counting_clock(table: Table, sample: Batch, position: int) -> Clock:
    """The clock of a column of numbers: Unix time, day numbers, or a count since a start."""
    column, options, cells = table.header.columns[position], table.options, sample.cells[position]
    counts = finite_counts(table, cells)
    step = _usual_step(counts)
    _refuse_single_precision(table, column.name, cells, counts)
    stated_ns = UNIT_NS.get(fold(column.unit or "")) or UNIT_NS.get(unit_in_time_name(column.name) or "")
    if fold(column.name) == "sampletimefine" and step > 2000 and not options.time_unit:
        stated_ns = stated_ns or 10**3  # Xsens DOT; its other sensors count 10,000 a second, in smaller steps
    set_ns, unix_ns = UNIT_NS.get(options.time_unit or ""), unix_unit_ns(counts)
    if not stated_ns and not set_ns:
        _refuse_clock_digits(table, column.name, table.numbers(cells)[0])
    if unix_ns and (stated_ns == unix_ns or (not stated_ns and _is_unix(table, position, counts, unix_ns))):
        return epoch_clock(table, sample, position, counts, unix_ns)
    unit_ns = stated_ns or set_ns
    is_days = unit_ns == DAY_NS or (not stated_ns and table.place_word == "row")
    if are_day_numbers(counts, DATENUM_1970) and (is_days or (not unit_ns and _counts_days(counts))):
        return _datenum_clock(table, position, step)
    if unit_ns is None:
        _refuse_doubtful_unit(table, column.name, counts, unix_ns)
        unit_ns = SECOND_NS
        if step > 1 and (counts == np.rint(counts)).all():
            table.findings["time unit"] = (
                f"Column {column.name} states no unit, and is read as seconds: a row every {step:g} s. "
                "If it counts something else, set [files] time_unit."
            )
    # A counter that runs from power-on says nothing of how long after the start its first row came.
    first_ns = round(float(counts[0]) * unit_ns) if len(counts) else 0
    is_free_running = unit_ns <= 10**3 and first_ns > MINUTE_NS
    if not options.start and (is_free_running or abs(first_ns) <= MINUTE_NS) and (own := own_start(table)):
        return CountingClock(
            table, [position], own[0] - first_ns * is_free_running, unit_ns, start_is_utc=own[1]
        )
    start_ns = given_start_ns(table, f"column {column.name} counts from a start that the file does not give")
    is_rebased = bool(unix_ns) and not (stated_ns and fold(column.name) != "sampletimefine") and start_ns != 0
    if abs(first_ns) > LATEST_NS / 2:
        raise table.error(f"column {column.name} counts too far for its unit. Check [files] time_unit.")
    return CountingClock(table, [position], start_ns - first_ns * is_rebased, unit_ns)


def _usual_step(counts: NDArray[np.float64]) -> float:
    steps = np.diff(np.unique(counts))
    return float(np.median(steps)) if len(steps) else 0.0


def _is_loggers_interval(step_s: float) -> bool:
    """Tests for an interval that someone would choose: under 7 minutes, or round on a clock's face."""
    minutes, days = step_s / 60, step_s / 86400
    is_near_a_round_one = any(abs(minutes / usual - 1) < 0.03 for usual in _USUAL_MINUTES)
    return (
        minutes < 7
        or step_s % 60 == 0
        or is_near_a_round_one
        or (days > 0.9 and abs(days - round(days)) < 0.03)
    )


def _ticks_too_slowly(counts: NDArray[np.float64], unit_ns: int) -> bool:
    """Tests for a fast counter read in too large a unit, which gives it a steady, long and odd interval."""
    steps, step = np.diff(np.unique(counts)), _usual_step(counts)
    is_steady = len(steps) >= 5 and np.mean(np.abs(steps - step) < 0.1 * step) > 0.5
    return bool(is_steady and not _is_loggers_interval(step * unit_ns / SECOND_NS))


def _is_unix(table: Table, position: int, counts: NDArray[np.float64], unix_ns: int) -> bool:
    """Tells Unix time from a counter that has reached the same size."""
    options = table.options
    if UNIT_NS.get(options.time_unit or "") == unix_ns:
        return True
    if _ticks_too_slowly(counts, unix_ns):
        return False
    is_said_to_count = (
        options.time_unit and options.start and position in table.header.find(str(options.time_column))
    )
    return not is_said_to_count or abs(counts[0] * unix_ns - given_start_ns(table, "")) < _NEAR_THE_START_NS


def _refuse_single_precision(table: Table, name: str, cells: Cells, counts: NDArray[np.float64]) -> None:
    if isinstance(cells, np.ndarray) and cells.dtype == np.float32 and len(counts) > 1:
        grain = float(np.spacing(np.float32(np.abs(counts).max())))
        if grain > 1e-3 and 10 * grain > _usual_step(counts) * (len(np.unique(counts)) > 1):
            raise table.error(
                f"column {name} is stored as float32, which holds its times only to the nearest {grain:g}, "
                "too coarse for its rows. Export it again, with the time as float64 or a timestamp."
            )


def _refuse_clock_digits(table: Table, name: str, numbers: NDArray[np.float64]) -> None:
    """The digits of a clock, such as 093059 and then 093100, skip 40 at the end of every sixty."""
    steps, carries = np.diff(numbers), np.diff(numbers // 100) == 1
    if carries.any() and not carries.all() and not (numbers % 100 >= 60).any():
        step = np.median(steps[~carries])
        if step > 0 and abs(np.median(steps[carries]) - 40 - step) < step / 2:
            raise table.error(
                f"column {name} goes from 59 to 00 as a clock does, so it seems to hold digits such as "
                "hhmmss, and no count. Write it like 2024-05-31 14:30:00, or 20240531143000."
            )


def _refuse_doubtful_unit(table: Table, name: str, counts: NDArray[np.float64], unix_ns: int | None) -> None:
    """Seconds are assumed for a count with no unit, but not where it looks like something else."""
    step, middle = _usual_step(counts), np.median(counts) if len(counts) else 0
    is_date = re.search("date|datum|fecha", fold(name))
    if 30_000 < middle < 60_000 and step > 0 and (step < 1 or is_date):
        raise table.error(
            f"column {name} may hold seconds or a spreadsheet's days. Save it as dates, "
            'or set [files] time_unit = "s" and [files] start.'
        )
    if 1980 < middle < 2100 and any(abs(step * per_year - 1) < 0.03 for per_year in (365.25, 52.2, 12)):
        raise table.error(
            f"column {name} may hold seconds or decimal years. Save it as dates, "
            'or set [files] time_unit = "s".'
        )
    if unix_ns or _ticks_too_slowly(counts, SECOND_NS):
        unit_ns = unix_ns or SECOND_NS
        error = table.error(
            f"column {name} rises by {step:g} a row, which as {'Unix time' if unix_ns else 'seconds'} is "
            "no logger's interval, so it seems to count ticks. Set [files] time_unit to what it counts, "
            f'such as "us" or "ns", or to "{_UNIT_SPELLINGS[unit_ns].split()[0]}" if that interval is right.'
        )
        raise AmbiguousOption(error, "time_unit", "ns" if step > 2e5 else "us")


def _counts_days(counts: NDArray[np.float64]) -> bool:
    """Tests whether numbers of the size of day numbers also advance as a logger's would."""
    step_s = _usual_step(counts) * 86400
    return 0 < step_s < 86400 and _is_loggers_interval(step_s) and bool((np.diff(counts) >= 0).all())


def _datenum_clock(table: Table, position: int, step: float) -> Clock:
    if table.place_word == "line":
        table.findings["day numbers"] = (
            f"Column {table.header.headings[position]} is read as MATLAB day numbers."
        )
    return day_number_clock(table, position, DATENUM_1970, step)


def unnamed_day_numbers(table: Table, sample: Batch) -> Clock | None:
    """The clock of a column of modified Julian dates, or of MATLAB's day numbers in the first column."""
    for position, cells in sample.cells.items():
        is_mjd = fold(table.header.columns[position].name) == "mjd"
        if (is_mjd or position == 0) and len(counts := finite_counts(table, cells)):
            if is_mjd and are_day_numbers(counts, MJD_1970):
                return day_number_clock(table, position, MJD_1970, _usual_step(counts))
            is_steady = len(counts) > 2 and np.quantile(np.diff(counts), 0.25) > 0.9 * _usual_step(counts)
            if are_day_numbers(counts, DATENUM_1970) and _counts_days(counts) and is_steady:
                return _datenum_clock(table, position, _usual_step(counts))
    return None


def finite_counts(table: Table, cells: Cells) -> NDArray[np.float64]:
    numbers = table.numbers(cells[:SAMPLE_ROWS])[0]
    return numbers[np.isfinite(numbers)]


def unix_unit_ns(counts: NDArray[np.float64]) -> int | None:
    """Returns the unit in which most counts are Unix times within a few years of each other."""
    low, high = np.quantile(counts, [0.25, 0.75], method="nearest")
    earliest, latest = _UNIX_RANGE_NS
    units = (unit for unit in (1, 10**3, 10**6, SECOND_NS) if earliest / unit < low <= high < latest / unit)
    return next(units, None) if high / 1.1 < low else None


def given_start_ns(table: Table, reason: str) -> int:
    return to_ns(stated_start(table.path, table.options, reason))
