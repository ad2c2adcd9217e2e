"""The alarm for a sensor that has stopped reporting."""

from dataclasses import dataclass

import numpy as np

from streams.block import SECOND_NS, Block, Mask, Times
from twin.results import AlarmEvent
from twin.site import Site

_PATIENCE_NS = 30 * SECOND_NS
_MISSED_SAMPLES = 3  # a slow sensor is given this many of its own intervals


@dataclass
class SilenceState:
    heard_ns: Times  # (sensors,); 0 before the record begins
    interval_ns: Times
    silent: Mask


class SilenceWatch:
    def __init__(self, site: Site, step_ns: int) -> None:
        self._sensors, self._step_ns = [sensor.name for sensor in site.sensors], step_ns
        self._starts = np.cumsum([0] + [len(sensor.channels) for sensor in site.sensors[:-1]])
        count = len(self._sensors)
        self.state = SilenceState(np.zeros(count, np.int64), np.full(count, step_ns), np.zeros(count, bool))

    def hear(self, rows: Block) -> list[AlarmEvent]:
        state, events = self.state, []
        state.heard_ns[state.heard_ns == 0] = rows.time_ns[0] - self._step_ns
        reporting = np.logical_or.reduceat(np.isfinite(rows.values), self._starts, axis=1)
        unbroken = reporting.all(axis=0) & (state.heard_ns == rows.time_ns[0] - self._step_ns)
        state.heard_ns[unbroken], state.interval_ns[unbroken] = rows.time_ns[-1], self._step_ns
        for sensor in np.flatnonzero(reporting.any(axis=0) & ~unbroken):
            times = np.r_[state.heard_ns[sensor], rows.time_ns[reporting[:, sensor]]]
            intervals = np.r_[state.interval_ns[sensor], np.diff(times)]
            patience = _patience_ns(intervals[:-1])
            for gap in np.flatnonzero(intervals[1:] > patience):
                if not state.silent[sensor]:
                    events.append(self._raised(sensor, times[gap] + patience[gap]))
                events.append(
                    AlarmEvent(
                        int(times[gap + 1]),
                        "silent-sensor",
                        "warning",
                        "cleared",
                        self._sensors[sensor],
                        "It reports again.",
                    )
                )
                state.silent[sensor] = False
            state.heard_ns[sensor], state.interval_ns[sensor] = times[-1], intervals[-1]
        return events

    def wait_until(self, now_ns: int) -> list[AlarmEvent]:
        """`now_ns` is the time up to which every row has been heard."""
        state = self.state
        due_ns = state.heard_ns + _patience_ns(state.interval_ns)
        overdue = ~state.silent & (state.heard_ns > 0) & (due_ns <= now_ns)
        state.silent |= overdue
        return [self._raised(sensor, due_ns[sensor]) for sensor in np.flatnonzero(overdue)]

    def _raised(self, sensor: np.intp, time_ns: np.int64) -> AlarmEvent:
        return AlarmEvent(
            int(time_ns),
            "silent-sensor",
            "warning",
            "raised",
            self._sensors[sensor],
            "It sends no usable data.",
        )


def _patience_ns(interval_ns: Times) -> Times:
    return np.maximum(_PATIENCE_NS, _MISSED_SAMPLES * interval_ns)
