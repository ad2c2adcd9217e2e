"""NMEA 0183 as a stream: fixes with their deviations and dates, and wind."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from streams.block import SECOND_NS, Block, Floats, Times, concatenate
from streams.readers.columns import Column
from streams.readers.formats.anemometer_frames import Readings
from streams.readers.formats.nmea_sentences import Sentence, fix_rank, sentences_in
from streams.readers.lines import LineParser
from streams.readers.timestamps.gps_time import ROLLOVER_NS, rollovers_behind
from streams.times import DAY_NS

FIX_COLUMNS = (
    *(Column(name, "deg") for name in ("latitude", "longitude")),
    *(Column("height", "m"), Column("fix"), Column("satellites")),
    *(Column(f"std_{axis}", "m") for axis in ("east", "north", "up")),
)
WIND_COLUMNS = tuple(
    Column(prefix + name, unit)
    for prefix in ("", "true_")
    for name, unit in (("speed", "m/s"), ("direction", "deg"))
)

_UNBROKEN_NS = 60 * SECOND_NS  # after a longer break the day is unknown until a sentence names it
_LONGEST_LIVE_WAIT_NS = 2 * SECOND_NS
_MOST_WAITING = 10_000  # epochs without a date, or wind readings without a time
_SLOWEST_WIND_NS = 5 * SECOND_NS
_SLOWEST_GST_NS = 60 * SECOND_NS


@dataclass
class _Epoch:
    """The sentences that share a time of day."""

    time_of_day_ns: int
    midnight_ns: int | None = None
    position: Sentence | None = None  # the best, if the receiver gives several solutions
    solutions: int = 0
    deviations: Readings | None = None
    winds: dict[tuple[str, ...], list[Readings]] = field(default_factory=lambda: defaultdict(list))
    sent: bool = False

    def add_position(self, sentence: Sentence) -> None:
        self.solutions += 1
        self.position = min(self.position or sentence, sentence, key=_preference)


class _LastGst(NamedTuple):
    """GST may be slower than the fixes. Its deviations then hold for as long as the type of fix does."""

    time_ns: int
    fix: float | None
    deviations: Readings


class NmeaParser(LineParser):
    """Sentences that say that there is no fix are ignored, because their dates and times are wrong too.

    `near_ns` dates a stream that names no day, and undoes a week rollover. Live, the time of arrival does.
    """

    columns = (*FIX_COLUMNS, *WIND_COLUMNS)

    def __init__(self, near_ns: int | None = None) -> None:
        super().__init__()
        self._near_ns = near_ns
        self._latest_ns: int | None = None
        self._waiting: list[_Epoch] = []  # the last one may still grow
        self._locked = False
        self._solutions = 1  # in the last whole epoch
        self._last_gst: _LastGst | None = None
        self._last_fix: float | None = None
        self._gives_ellipsoidal = self._gives_dates = False
        self._fixes: list[tuple[int, Sentence]] = []
        self._early_winds = _Epoch(0).winds  # before the first time, or live
        self._wind_steps_ns: dict[tuple[str, ...], int] = {}
        self._wind_blocks: list[Block] = []

    def _parse(self, lines: Sequence[bytes], received_ns: int | None) -> list[Block]:
        live = received_ns is not None
        self._near_ns = received_ns or self._near_ns
        for line in lines:
            for sentence in sentences_in(line):
                if sentence is None:
                    self.set_aside += 1
                elif sentence.kind == "wind":
                    self._take_wind(sentence.readings, live)
                else:
                    self._take(sentence, live)
        if received_ns is not None:
            self._send_early()
            for names, readings in self._early_winds.items():
                self._send_wind(names, readings, self._arrival_times(names[0], len(readings), received_ns))
            self._early_winds.clear()
        return self._blocks()

    def _flush(self) -> list[Block]:
        self._release(len(self._waiting))
        self.set_aside += sum(map(len, self._early_winds.values()))  # no time ever came
        self._early_winds.clear()
        return self._blocks()

    def _take(self, sentence: Sentence, live: bool) -> None:
        time_of_day_ns = sentence.time_of_day_ns
        epoch = next((last for last in self._waiting[-1:] if last.time_of_day_ns == time_of_day_ns), None)
        if sentence.has_fix is not None:  # One constellation may have no fix while all together have one.
            self._locked = sentence.has_fix or bool(epoch and epoch.position)
        if not self._locked or sentence.has_fix is False or time_of_day_ns is None:
            return
        if epoch is None:
            self._waiting.append(epoch := _Epoch(time_of_day_ns))
            self._release_closed(live)
        if sentence.kind == "position":
            epoch.add_position(sentence)
            self._gives_ellipsoidal |= sentence.is_ellipsoidal
        elif sentence.kind == "deviations":
            epoch.deviations = sentence.readings
        # Makers differ on the order of day and month in their own sentences, so RMC and ZDA come first.
        if sentence.midnight_ns is not None and (sentence.kind == "date" or not self._gives_dates):
            epoch.midnight_ns = sentence.midnight_ns
            self._gives_dates |= sentence.kind == "date"

    def _take_wind(self, readings: Readings, live: bool) -> None:
        held = (self._waiting[-1].winds if self._waiting and not live else self._early_winds)[tuple(readings)]
        if len(held) < _MOST_WAITING:
            held.append(readings)
        else:
            self.set_aside += 1

    def _release_closed(self, live: bool) -> None:
        """Sends all epochs but the newest, unless they are to wait for a sentence with the date."""
        closed = len(self._waiting) - 1
        if not closed:
            return
        first, last = self._waiting[0], self._waiting[-2]
        self._solutions = last.solutions or self._solutions
        waited_ns = (last.time_of_day_ns - first.time_of_day_ns) % DAY_NS
        is_overdue = closed >= _MOST_WAITING or (live and waited_ns >= _LONGEST_LIVE_WAIT_NS)
        if last.midnight_ns is not None or self._follows_on(first) or is_overdue:
            self._release(closed)

    def _send_early(self) -> None:
        """Live, a fix goes out as soon as it is whole, not when the next begins."""
        if len(self._waiting) == 1 and self._latest_ns is not None:
            (epoch,) = self._waiting
            whole = epoch.solutions >= self._solutions and (epoch.deviations or not self._last_gst)
            if whole and (epoch.midnight_ns is not None or self._follows_on(epoch)):
                self._send_fix(epoch, self._times([epoch])[0])

    def _follows_on(self, epoch: _Epoch) -> bool:
        latest_ns = self._latest_ns
        return latest_ns is not None and abs(_nearest(epoch, latest_ns) - latest_ns) <= _UNBROKEN_NS

    def _release(self, count: int) -> None:
        epochs, self._waiting = self._waiting[:count], self._waiting[count:]
        times_ns = self._times(epochs)
        self.set_aside += len(epochs) - len(times_ns)
        following = [*epochs[1:], *self._waiting[:1], None]
        for epoch, time_ns, after in zip(epochs, times_ns, following, strict=False):
            self._send_fix(epoch, time_ns)
            self._spread_winds(epoch, time_ns, after)
            self._latest_ns = time_ns

    def _times(self, epochs: Sequence[_Epoch]) -> list[int]:
        """Dates the epochs, backwards from the last if that has a date, or else on from the latest time."""
        if epochs and (midnight_ns := epochs[-1].midnight_ns) is not None:
            time_ns = midnight_ns + epochs[-1].time_of_day_ns
            reference_ns = self._latest_ns or self._near_ns or time_ns
            time_ns += ROLLOVER_NS * rollovers_behind(time_ns, reference_ns)
            return [time_ns := _nearest(epoch, time_ns) for epoch in reversed(epochs)][::-1]
        if self._latest_ns is not None:  # a break runs forwards, even if it lasts most of a day
            time_ns = self._latest_ns
            return [time_ns := _nearest(epoch, time_ns + 11 * DAY_NS // 24) for epoch in epochs]
        if self._near_ns is not None:
            time_ns = self._near_ns
            return [time_ns := _nearest(epoch, time_ns) for epoch in epochs]
        return []

    def _send_fix(self, epoch: _Epoch, time_ns: int) -> None:
        self._last_fix = epoch.position.readings["fix"] if epoch.position else self._last_fix
        if epoch.deviations:
            self._last_gst = _LastGst(time_ns, self._last_fix, epoch.deviations)
        elif self._last_gst and abs(time_ns - self._last_gst.time_ns) > _SLOWEST_GST_NS:
            self._last_gst = None
        if (position := epoch.position) and not epoch.sent:
            if self._last_gst and self._last_gst.fix == self._last_fix:
                position = position._replace(readings={**position.readings, **self._last_gst.deviations})
            self._fixes.append((time_ns, position))
            epoch.sent = True

    def _spread_winds(self, epoch: _Epoch, time_ns: int, after: _Epoch | None) -> None:
        """MWV has no time, so readings are spaced evenly between the times around them."""
        for names, readings in epoch.winds.items():
            step_ns = self._wind_steps_ns.get(names, SECOND_NS // len(readings))
            if after and (gap_ns := _nearest(after, time_ns) - time_ns) > 0:
                step_ns = self._wind_steps_ns[names] = min(gap_ns // len(readings), _SLOWEST_WIND_NS)
            early = self._early_winds.pop(names, [])
            self._send_wind(
                names, early + readings, time_ns + step_ns * np.arange(-len(early), len(readings))
            )

    def _send_wind(self, names: tuple[str, ...], readings: Sequence[Readings], time_ns: Times) -> None:
        self._wind_blocks.append(Block(names, time_ns, _table(readings, names)))

    def _blocks(self) -> list[Block]:
        alike = defaultdict(list)
        for block in self._wind_blocks:
            alike[block.channels].append(block)
        blocks = [concatenate(group) for group in alike.values()]
        # A height above another surface is tens of metres off, so it never stands in for a lost sentence.
        fixes = [
            (time_ns, position.readings)
            for time_ns, position in self._fixes
            if position.is_ellipsoidal or not self._gives_ellipsoidal
        ]
        if fixes:
            names = tuple(column.name for column in FIX_COLUMNS)
            times_ns, readings = zip(*fixes, strict=True)
            blocks.insert(0, Block(names, np.array(times_ns, dtype=np.int64), _table(readings, names)))
        self._fixes, self._wind_blocks = [], []
        return blocks


def _preference(position: Sentence) -> tuple[bool, int]:
    return not position.is_ellipsoidal, fix_rank(position.readings["fix"])


def _nearest(epoch: _Epoch, near_ns: int) -> int:
    """Places the epoch's time of day on whichever day puts it nearest."""
    return near_ns + (epoch.time_of_day_ns - near_ns + DAY_NS // 2) % DAY_NS - DAY_NS // 2


def _table(readings: Sequence[Readings], names: Sequence[str]) -> Floats:
    return np.array([[reading.get(name, math.nan) for name in names] for reading in readings])
