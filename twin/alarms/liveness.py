"""Tracks which sensors are silent or faulty, and for how long they have been."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, ClassVar, Final

import numpy as np
from numpy.typing import NDArray

from streams.block import SECOND_NS, Block, Floats, Mask, Times
from streams.quality.faults import FAULTS, MESSAGES, STILL_USED
from streams.timing.grid import Grid
from twin.alarms.latches import Counts
from twin.config.rules.readings import SensorRule
from twin.config.site import Site
from twin.results import SensorHealth
from twin.util.formatting import listed

FaultCodes = NDArray[np.uint8]  # 0 for a sound channel, and otherwise 1 + the index of its fault in `FAULTS`

_MISSED_SAMPLES = 3  # A sensor is overdue after this many of its own intervals.
_UNKNOWN_INTERVAL_NS = 1200 * SECOND_NS  # One sample does not tell how soon the next is due.
_WEATHER_GRACE_NS = 1800 * SECOND_NS  # Weather is often uploaded in batches, so its first sample may be late.
_STATES: Final = ("waiting", "ok", "silent", "faulty")
_WAITING, _OK, _SILENT, _FAULTY = range(len(_STATES))


@dataclass
class LivenessState:
    """The arrays are (sensors,) unless they are marked otherwise."""

    TAG: ClassVar[str] = "VitalsState"
    now_ns: Annotated[int | None, "seen_ns"]  # the latest time that has been evaluated
    site_quiet_ns: Annotated[int, "resumed_ns"]  # the latest time at which the whole site was quiet
    last_sample_ns: Annotated[Times, "heard_ns"]  # 0 before the first sample
    interval_ns: Annotated[Times, "interval_ns"]  # between the last two samples
    due_ns: Annotated[Times, "due_ns"]  # by when the next sample should come
    rows_faulty: Annotated[Counts, "rows_faulty"]
    states: Annotated[Counts, "states"]  # indices into `_STATES`
    codes: Annotated[FaultCodes, "codes"]  # (channels,)
    health: Annotated[list[SensorHealth], "health"]  # each sensor's latest change
    # By when the next batch should come, of each sensor whose samples come too late to be among the rows.
    uploads_due_ns: Annotated[dict[str, int], "uploads_due_ns"] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class SensorStatus:
    """The sensors' condition at some times. The arrays are (times, sensors) unless marked otherwise."""

    time_ns: Times
    reporting: Mask | None  # None in a gap in the rows
    overdue_s: Floats  # negative while the next sample is not yet due
    overdue_alone_s: Floats  # counts only the time in which other sensors reported; NaN while none does
    site_overdue_s: Floats  # (times, 1)
    faulty_s: Floats
    working: Mask | None  # (times, channels); None if all channels work
    describe_fault: Callable[[int, int], str]  # says what is wrong, for a row and a sensor


class SensorLiveness:
    def __init__(self, site: Site, grid: Grid, rules: Sequence[SensorRule]) -> None:
        self._grid = grid
        self._sensors = [sensor.name for sensor in site.sensors]
        self._channels = [channel.name for channel in site.channels]
        self._sensor_of = np.array([self._sensors.index(channel.sensor) for channel in site.channels])
        self._first_channels = self._sensor_of.searchsorted(np.arange(len(self._sensors)))
        self._is_measurement = np.array([channel.is_measurement for channel in site.channels])
        # A weather station alone tells nothing of the bridge, and its last reading is held for long.
        self._is_weather = np.array([sensor.traits.is_weather for sensor in site.sensors])
        limits_s = {limit for rule in rules if rule.kind != "sensor-fault" for limit in rule.limits}
        self._silence_limits_ns = np.array(
            [round(limit * SECOND_NS) for limit in sorted(limits_s - {np.inf})]
        )
        self._silent_after_s = self._silence_limits_ns[0] / SECOND_NS

        count = len(self._sensors)
        self.state = LivenessState(
            now_ns=None,
            site_quiet_ns=0,
            last_sample_ns=np.zeros(count, np.int64),
            interval_ns=np.full(count, _UNKNOWN_INTERVAL_NS, np.int64),
            due_ns=np.zeros(count, np.int64),
            rows_faulty=np.zeros(count, np.int64),
            states=np.full(count, _WAITING, np.int64),
            codes=np.zeros(len(self._channels), np.uint8),
            health=[SensorHealth(0, sensor, "waiting") for sensor in self._sensors],
        )

    @property
    def last_sample_ns(self) -> dict[str, int]:
        """The time of the latest usable sample of each sensor that has sent any."""
        times_ns = zip(self._sensors, self.state.last_sample_ns.tolist(), strict=True)
        return {sensor: time_ns for sensor, time_ns in times_ns if time_ns}

    def begin(self, now_ns: int) -> None:
        """Expects samples from now on. Only the first call counts."""
        if self.state.now_ns is None:
            self.state.now_ns = now_ns
            self.state.due_ns = now_ns + self._is_weather * _WEATHER_GRACE_NS

    def update(
        self, rows: Block, codes: FaultCodes, clock_messages: Mapping[int, str]
    ) -> SensorStatus | None:
        """Takes the next rows and their fault codes. Returns None if every sensor is sound in every row.

        `clock_messages` say, by column, how far a mistimed channel's clock is off.
        """
        state, step_ns = self.state, self._grid.step_ns
        state.codes = codes[-1].copy()
        has_reading = (rows.values == rows.values) & self._is_measurement
        reporting = np.logical_or.reduceat(has_reading, self._first_channels, axis=1)
        was_out = (state.states != _OK) | (state.last_sample_ns != rows.time_ns[0] - step_ns)
        if not (np.count_nonzero(was_out) or np.count_nonzero(codes) or np.count_nonzero(~reporting)):
            state.now_ns = state.last_sample_ns[:] = int(rows.time_ns[-1])
            state.interval_ns[:] = step_ns
            state.due_ns = state.last_sample_ns + _MISSED_SAMPLES * step_ns
            return None
        never_reported = state.last_sample_ns == 0
        due_ns = self._due_ns(rows.time_ns, reporting)
        if never_reported.any():  # Such a sensor does not count as working, even while it is not yet due.
            awaited = never_reported & ~np.logical_or.accumulate(reporting)
            due_ns = np.where(awaited, np.minimum(due_ns, rows.time_ns[:, None] - 1), due_ns)
        return self._status(rows.time_ns, reporting, due_ns, codes, clock_messages)

    def advance_to(self, now_ns: int) -> SensorStatus | None:
        """Crosses a gap in the rows. It visits only the times at which a limit is passed, however long."""
        state, step_ns = self.state, self._grid.step_ns
        if state.now_ns is None or now_ns <= state.now_ns:
            return None
        passed_ns = (
            np.r_[self._or_upload(state.due_ns), state.site_quiet_ns][:, None] + self._silence_limits_ns
        ).ravel()
        passed_ns += step_ns - (passed_ns - self._grid.phase_ns) % step_ns  # up to the next row of the grid
        time_ns = np.unique(np.r_[passed_ns[(passed_ns > state.now_ns) & (passed_ns < now_ns)], now_ns])
        return self._status(time_ns, None, state.due_ns[None], np.tile(state.codes, (len(time_ns), 1)), {})

    def health_changes(self, status: SensorStatus) -> list[SensorHealth]:
        """Updates each sensor's state, and returns the changes."""
        before = self.state.states
        if status.working is None and (before == _OK).all():
            return []
        silent = status.overdue_s > self._silent_after_s
        reporting = False if status.reporting is None else status.reporting
        has_begun = np.logical_or.accumulate(silent | reporting) | (before != _WAITING)
        states = np.select([silent, status.faulty_s > 0, has_begun], [_SILENT, _FAULTY, _OK])
        self.state.states = states[-1].copy()
        changes = []
        for row, sensor in np.argwhere(states != np.vstack([before, states[:-1]])):
            new_state = states[row, sensor]
            reason = {_SILENT: MESSAGES["silent"], _FAULTY: status.describe_fault(row, sensor)}.get(
                new_state, ""
            )
            change = SensorHealth(int(status.time_ns[row]), self._sensors[sensor], _STATES[new_state], reason)
            self.state.health[sensor] = change
            changes.append(change)
        return changes

    def _or_upload(self, due_ns: Times) -> Times:
        """Puts off the times (..., sensors) at which samples are due, to those of the next uploads."""
        uploads_ns = self.state.uploads_due_ns
        return (
            np.maximum(due_ns, [uploads_ns.get(name, 0) for name in self._sensors]) if uploads_ns else due_ns
        )

    def _due_ns(self, time_ns: Times, reporting: Mask) -> Times:
        """Returns (rows, sensors): by when each sensor's next sample should come, as seen from each row."""
        state, step_ns = self.state, self._grid.step_ns
        in_every_row = reporting.all(axis=0) & (state.last_sample_ns == time_ns[0] - step_ns)
        due_ns = np.where(in_every_row, time_ns[:, None] + _MISSED_SAMPLES * step_ns, state.due_ns)
        state.last_sample_ns[in_every_row], state.interval_ns[in_every_row] = time_ns[-1], step_ns
        for sensor in np.flatnonzero(reporting.any(axis=0) & ~in_every_row):
            stamps_ns = time_ns[reporting[:, sensor]]
            previous_ns = state.last_sample_ns[sensor] or stamps_ns[0] - _UNKNOWN_INTERVAL_NS
            intervals_ns = np.diff(stamps_ns, prepend=previous_ns)
            # The shorter of two intervals counts, so that one outage does not excuse the next.
            usual_ns = np.minimum(intervals_ns, np.append(state.interval_ns[sensor], intervals_ns[:-1]))
            deadlines_ns = np.append(state.due_ns[sensor], stamps_ns + _MISSED_SAMPLES * usual_ns)
            due_ns[:, sensor] = deadlines_ns[reporting[:, sensor].cumsum()]
            state.last_sample_ns[sensor], state.interval_ns[sensor] = stamps_ns[-1], intervals_ns[-1]
        state.due_ns = due_ns[-1].copy()
        return due_ns

    def _status(
        self,
        time_ns: Times,
        reporting: Mask | None,
        due_ns: Times,
        codes: FaultCodes,
        clock_messages: Mapping[int, str],
    ) -> SensorStatus:
        state, row_ns = self.state, time_ns[:, None]
        overdue_s = alone_s = (row_ns - self._or_upload(due_ns)) / SECOND_NS
        site_overdue_s = overdue_s[:, ~self._is_weather].min(axis=1, keepdims=True)
        is_overdue = row_ns > due_ns
        if any_overdue := is_overdue.any():
            is_quiet = site_overdue_s > self._silent_after_s / 2
            quiet_ns = np.maximum.accumulate(np.where(is_quiet, row_ns, state.site_quiet_ns))
            alone_s = np.where(is_quiet, np.nan, np.minimum(overdue_s, (row_ns - quiet_ns) / SECOND_NS))
            state.site_quiet_ns = int(quiet_ns[-1, 0])

        is_faulty = codes > 0
        rows_faulty = np.zeros(overdue_s.shape, np.int64)
        if any_faulty := is_faulty.any():
            has_fault = np.logical_or.reduceat(is_faulty, self._first_channels, axis=1)
            counted = has_fault & ~is_overdue & (reporting is not None)
            total = state.rows_faulty + counted.cumsum(axis=0)
            rows_faulty = total - np.maximum.accumulate(total * ~has_fault)
        state.rows_faulty, state.now_ns = rows_faulty[-1].copy(), int(time_ns[-1])
        faulty_s = rows_faulty * np.float64(self._grid.step_s)
        working = (
            ~(is_overdue[:, self._sensor_of] | ~STILL_USED[codes]) if any_overdue or any_faulty else None
        )

        def describe_fault(row: int, sensor: int) -> str:
            channels_by_message: dict[str, list[str]] = {}
            for column in np.flatnonzero(is_faulty[row] & (self._sensor_of == sensor)).tolist():
                message = MESSAGES[fault := FAULTS[codes[row, column] - 1]]
                if fault == "mistimed":
                    message = clock_messages.get(column, message)
                channels_by_message.setdefault(message, []).append(self._channels[column])
            return " ".join(f"{listed(names)}: {message}" for message, names in channels_by_message.items())

        return SensorStatus(
            time_ns, reporting, overdue_s, alone_s, site_overdue_s, faulty_s, working, describe_fault
        )
