"""Finds the columns that hold a table's time, and reads the UTC time of its rows."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streams.block import SECOND_NS
from streams.errors import RecordingError
from streams.readers.columns import fold, is_time_name
from streams.readers.options import AmbiguousOption
from streams.readers.table import Batch, Cells, Table
from streams.readers.timestamps.calendar_clock import StampClock
from streams.readers.timestamps.clocks import Clock, FractionClock, RateClock, WeekClock
from streams.readers.timestamps.counts import (
    SAMPLE_ROWS,
    counting_clock,
    finite_counts,
    given_start_ns,
    unix_unit_ns,
    unnamed_day_numbers,
)
from streams.readers.timestamps.numbered_dates import (
    NumberedClock,
    are_compact_dates,
    compact_pair_clock,
    field_clock,
    from_compact,
)
from streams.readers.timestamps.undated import Undated, stated_start
from streams.readers.timestamps.zones import NO_TIME, ZONE_KEY, named_zone

_FRACTION_NAME = re.compile(r"(mil|mic|nan)(?:li|ro|o) ?s(?:ec(?:ond)?s?|ekunden)?|([mun]s)(?:ecs?)?")
_FRACTION_NS = {"mil": 10**6, "ms": 10**6, "mic": 10**3, "us": 10**3, "nan": 1, "ns": 1}
_WEEK_NAME = re.compile(r"(?:gpst? ?)?(?:week|wn|wnc)(?: ?(?:no|num|number))?")
_OF_WEEK_NAME = re.compile(
    r"(?:gpst? ?)?(?:i?tow|sow|(?:time|seconds?|secs?) ?of ?week|week ?seconds|seconds|secs?)(?: (ms|s))?"
)


def find_clock(table: Table, sample: Batch) -> Clock:
    """Chooses how to read the time of a table's rows."""
    _take_zone_from_column(table, sample)
    clock = _main_clock(table, sample)
    return _with_fraction(table, sample, clock) if clock.positions else clock


def _with_fraction(table: Table, sample: Batch, clock: Clock) -> Clock:
    """Adds a column such as `milliseconds` to a clock of whole seconds, if the table has one."""
    for position in sample.cells:
        match = _FRACTION_NAME.fullmatch(fold(table.header.columns[position].name))
        if not match or position in clock.positions:
            continue
        unit_ns = _FRACTION_NS[match[1] or match[2]]
        counts = finite_counts(table, sample.cells[position])
        if not len(counts) or counts.min() < 0 or counts.max() * unit_ns >= SECOND_NS:
            continue
        time_ns = clock.read(sample)[:SAMPLE_ROWS]
        time_ns = time_ns[time_ns != NO_TIME]
        # Two letters may mean anything, such as north-south, so they must also count up within a second.
        is_same = np.diff(time_ns) == 0
        counts_up = len(counts) == len(time_ns) and is_same.any() and (np.diff(counts)[is_same] >= 0).all()
        if not (time_ns % SECOND_NS).any() and (len(match[0]) > 2 or counts_up):
            return FractionClock(table, clock, position, unit_ns)
    return clock


def _take_zone_from_column(table: Table, sample: Batch) -> None:
    """An offset may change with the season further down, so only UTC or a region's name is taken."""
    for position, cells in sample.cells.items():
        is_named = ZONE_KEY.fullmatch(fold(table.header.columns[position].name))
        if is_named and not isinstance(cells, np.ndarray):
            names = cells.drop_nulls().str.strip_chars().unique(maintain_order=True).to_list()
            zone = named_zone(names[0]) if len(names) == 1 and not re.search(r"[+-]\d", names[0]) else None
            table.preamble = replace(table.preamble, zone_name=", ".join(names[:3]), zone=zone)


def _main_clock(table: Table, sample: Batch) -> Clock:
    """Dates are preferred to numbers, and a column that is named like time to one that only looks like it."""
    chosen = _chosen_positions(table, sample)
    kinds = {position: _kind(table, sample.cells[position]) for position in chosen or sample.cells}
    named = chosen or [position for position in kinds if is_time_name(table.header.headings[position])]

    def only(kind: str, among: Sequence[int] = tuple(kinds)) -> int | None:
        matches = [position for position in among if kinds[position] == kind]
        matches = [position for position in matches if position in named] or matches
        if len(matches) > 1:
            headings = ", ".join(table.header.headings[position] for position in matches)
            error = table.error(f"several columns could be the time ({headings}). Set [files] time_column.")
            raise AmbiguousOption(error, "time_column", table.header.headings[matches[0]])
        return matches[0] if matches else None

    for among in (named, list(kinds)):
        if (stamp := only("stamp", among)) is not None:
            return StampClock(table, [stamp])
        if (hour := only("time of day", among)) is not None and (day := only("date")) is not None:
            return StampClock(table, [day, hour])
        if week_clock := _week_clock(table, sample, chosen):
            return week_clock
        if pair := compact_pair_clock(table, sample, named):
            return pair
        if (compact := only("compact", named)) is not None:
            return NumberedClock(table, [compact], from_compact)
        if (unix := only("unix", named)) is not None:
            return counting_clock(table, sample, unix)
    if not chosen and (fields := field_clock(table, sample)) and (len(fields.positions) > 3 or not named):
        return fields
    if (hour := only("time of day")) is not None:
        start = stated_start(table.path, table.options, "the time of day has no date", "date")
        return StampClock(table, [hour], start.date())
    rate_hz = None if chosen else table.options.rate_hz
    # A column called T may be a temperature, so beside a stated rate a count must rise to be believed.
    counters = [i for i in named if not rate_hz or (np.diff(finite_counts(table, sample.cells[i])) > 0).all()]
    if (number := only("number", counters)) is not None:
        return counting_clock(table, sample, number)
    if rate_hz:
        return RateClock(given_start_ns(table, "the rows have no time"), rate_hz)
    if (compact := only("compact")) is not None:
        return NumberedClock(table, [compact], from_compact)
    if (unix := only("unix")) is not None:
        return counting_clock(table, sample, unix)
    if days := unnamed_day_numbers(table, sample):
        return days
    if (day := only("date")) is not None and 2 * len(set(sample.cells[day])) > len(sample):
        return StampClock(table, [day])
    raise _no_clock_error(table, sample, named, kinds)


def _no_clock_error(
    table: Table, sample: Batch, named: Sequence[int], kinds: dict[int, str | None]
) -> RecordingError:
    """Says what is wrong with the column that is `named` like a time, or that there is none."""
    if named:
        problem = (
            "is not a time that can be read. Write it like 2024-05-31 14:30:00, or set [files] time_column."
        )
        if kinds[named[0]] == "date":
            problem = "gives only the day, which many rows share. Export the time of day too."
        return table.cell_error(sample, np.ones(1, dtype=bool), named[:1], problem)
    headings = ", ".join(filter(None, table.header.headings[:12]))
    return Undated(
        f"{table.path}: none of its columns ({headings}) holds the time. "
        "Set [files] time_column, or [files] start and rate_hz if the rows have no time.",
        "time",
    )


def _week_clock(table: Table, sample: Batch, chosen: Sequence[int]) -> Clock | None:
    names = {position: fold(table.header.columns[position].name) for position in sample.cells}
    pair = [i for pattern in (_WEEK_NAME, _OF_WEEK_NAME) for i in names if pattern.fullmatch(names[i])]
    if len(chosen) == 2 and all(_kind(table, sample.cells[position]) == "number" for position in chosen):
        pair = list(chosen)
    elif len(pair) != 2 or not _WEEK_NAME.fullmatch(names[pair[0]]) or not set(chosen) <= set(pair):
        return None
    weeks, counts = (finite_counts(table, sample.cells[position]) for position in pair)
    if not len(weeks) or not len(counts):
        return None
    name, unit = names[pair[1]], fold(table.header.columns[pair[1]].unit or "")
    in_ms = unit == "ms" or (not unit and name.endswith(("itow", " ms")))
    near_ns = None
    if np.median(weeks) < 1024 or table.options.start:
        near_ns = given_start_ns(table, f"GPS week {np.median(weeks):.0f} comes round every 19.6 years")
    return WeekClock(table, pair, 1e-3 if in_ms else 1.0, near_ns)


def _chosen_positions(table: Table, sample: Batch) -> list[int]:
    """Finds the user's time columns. One site's files differ, so lacking them is not an error."""
    names = table.options.time_column or ()
    matches = [table.header.find(name) for name in ([names] if isinstance(names, str) else names)]
    return (
        [position for positions in matches for position in positions if position in sample.cells]
        if all(matches)
        else []
    )


def _kind(table: Table, cells: Cells) -> str | None:
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind == "M":
            return "stamp"
    else:
        from streams.readers.timestamps.dates import stamp_kind

        kinds = Counter(stamp_kind(cell) for cell in cells.drop_nulls().head(9))
        if kinds and (kind := kinds.most_common(1)[0][0]):
            return kind
    counts = finite_counts(table, cells)
    if not len(counts):
        return None
    if are_compact_dates(counts) and (counts.min() > 1e9 or np.ptp(counts) > 0):
        return "compact"
    return "unix" if unix_unit_ns(counts) and (len(counts) == 1 or np.ptp(counts) > 0) else "number"
