"""How far in time each sensor's samples have come, and at what rhythm they are delivered.

The site's loop asks this how far the monitor may go, and journals the answers, so a replay needs none of it.
Progress is kept for each sensor, because one source may carry many loggers. Every `now_s` is by the
`IngestClock`, every `date_ns` by the machine's clock, and all other times are stamps.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from streams.block import SECOND_NS, Block, Times
from twin.config.site import Site

# A stamp further ahead of the machine's clock is only archived.
FURTHEST_AHEAD_NS = 600 * SECOND_NS
# Live alarms wait for a sensor that is this much slower than the others. One that is slower still is revised.
LONGEST_WAIT_S = 10.0
MOST_HELD_VALUES = 1_000_000  # of the sensors that are ahead, while the site waits for another's backlog

_JITTER_S = 2.0  # by which a delivery may come later than its rhythm says, or a clock may be off
_PATIENCE = 1.5  # a delivery is overdue after this many of the usual pauses
_JUMP_LASTS_S = 20.0  # a clock that has jumped ahead is believed once it has stayed there for this long
_LONGEST_FIRST_GUESS_S = 3600.0


@dataclass
class _Sensor:
    latest_ns: int  # the newest stamp of its last delivery
    heard_s: float  # when its stamps last moved on
    lateness_s: float = 0.0  # of its source
    step_ns: int = 0  # between its last two samples
    lead_ns: int = FURTHEST_AHEAD_NS  # of `latest_ns` over the machine's clock, when it came
    pauses_s: deque[float] = field(default_factory=lambda: deque(maxlen=3))
    is_catching_up: bool = True  # whether its stamps move on over twice as fast as time passes
    longest_delivery_s: float = 0.0
    backlog_s: float = 0.0  # the period that it has delivered since its last pause
    jumped_s: float | None = None  # since when its clock has been ahead of where it was

    @property
    def rhythm_s(self) -> float:
        """The usual pause between its deliveries. Until there has been one, a delivery's length tells."""
        first_guess_s = min(self.longest_delivery_s, _LONGEST_FIRST_GUESS_S)
        return median_low(self.pauses_s) if self.pauses_s else first_guess_s

    @property
    def is_live(self) -> bool:
        return max(self.rhythm_s, self.lateness_s) <= LONGEST_WAIT_S


@dataclass(frozen=True)
class Delivery:
    """The stamps of one sensor's usable readings among samples that arrived together, in order."""

    sensor: str
    time_ns: Times

    def until(self, latest_ns: int) -> "Delivery":
        if self.time_ns[-1] <= latest_ns:
            return self
        return Delivery(self.sensor, self.time_ns[self.time_ns <= latest_ns])

    @property
    def length_s(self) -> float:
        """Twice the interquartile range of the stamps, which ignores outliers."""
        count = len(self.time_ns)
        return 2 * float(self.time_ns[3 * count // 4] - self.time_ns[count // 4]) / SECOND_NS


class SourceProgress:
    """Follows all the sensors but those of the weather, whose readings are of use however late."""

    def __init__(self, site: Site) -> None:
        self._sensor_of = {
            channel.name: channel.sensor for channel in site.channels if not channel.traits.is_weather
        }
        self._site_lateness_s = site.estimate.lateness_s
        self._sensors: dict[str, _Sensor] = {}
        self._held: deque[tuple[int, int]] = deque()  # the newest stamp and the size of each recent delivery
        self._held_values = 0

    def resume(self, last_sample_ns: Mapping[str, int], clock_ns: int, now_s: float) -> None:
        """Awaits the sensors that were live when the service stopped, while their sources reconnect."""
        for name in set(self._sensor_of.values()):
            if last_sample_ns.get(name, 0) >= clock_ns - LONGEST_WAIT_S * SECOND_NS:
                self._sensors[name] = _Sensor(clock_ns, now_s + LONGEST_WAIT_S, self._site_lateness_s)

    def deliveries(self, blocks: Iterable[Block]) -> list[Delivery]:
        """Sorts blocks of the site's channels by sensor."""
        stamps: dict[str, list[Times]] = {}
        for block in blocks:
            order = block.time_ns.argsort(kind="stable")
            is_usable, time_ns = np.isfinite(block.values)[order], block.time_ns[order]
            counts = is_usable.sum(axis=0).tolist()
            columns = {self._sensor_of.get(name): at for at, name in enumerate(block.channels) if counts[at]}
            for sensor, at in columns.items():
                if sensor and len(block):
                    stamps.setdefault(sensor, []).append(
                        time_ns if counts[at] == len(block) else time_ns[is_usable[:, at]]
                    )
        return [
            Delivery(sensor, pieces[0] if len(pieces) == 1 else np.sort(np.concatenate(pieces)))
            for sensor, pieces in stamps.items()
        ]

    def latest_credible_ns(self, deliveries: Iterable[Delivery], now_s: float, date_ns: int) -> int:
        """Returns the stamp after which these samples cannot be right.

        That is at a gap in a sensor's stamps which takes them further ahead of the machine's clock than they
        were, since no outage does that. Only stamps in the future are ever refused.
        """
        latest_ns, jitter_ns = date_ns + FURTHEST_AHEAD_NS, round(_JITTER_S * SECOND_NS)
        for delivery in deliveries:
            if not (sensor := self._sensors.get(delivery.sensor)):
                continue
            expected_ns, time_ns = date_ns + max(sensor.lead_ns, 0) + jitter_ns, delivery.time_ns
            jumps_ns = time_ns[:0]
            if time_ns[-1] > expected_ns:
                gaps_ns = np.diff(time_ns, prepend=sensor.latest_ns)
                jumps_ns = time_ns[(gaps_ns > jitter_ns) & (time_ns > expected_ns)]
            if not len(jumps_ns) or jumps_ns[0] > time_ns[0]:
                sensor.jumped_s = None
            elif sensor.jumped_s is None:
                sensor.jumped_s = now_s
            if len(jumps_ns) and (sensor.jumped_s is None or now_s < sensor.jumped_s + _JUMP_LASTS_S):
                latest_ns = min(latest_ns, int(jumps_ns[0]) - 1)
        return latest_ns

    def note(
        self, deliveries: Iterable[Delivery], lateness_s: float, now_s: float, date_ns: int
    ) -> int | None:
        """Takes credible samples. Returns the newest stamp, if they move on the sensor that is furthest."""
        moved_ns = []
        for delivery in deliveries:
            newest_ns, length_s = int(delivery.time_ns[-1]), delivery.length_s
            self._held.append((newest_ns, len(delivery.time_ns)))
            self._held_values += len(delivery.time_ns)
            sensor = self._sensors.setdefault(delivery.sensor, _Sensor(newest_ns - 1, math.inf))
            if newest_ns > sensor.latest_ns:  # A logger that repeats itself counts as silent.
                pause_s, advance_s = now_s - sensor.heard_s, (newest_ns - sensor.latest_ns) / SECOND_NS
                sensor.is_catching_up = advance_s > 2 * pause_s or not sensor.backlog_s
                if not sensor.is_catching_up:
                    sensor.pauses_s.append(pause_s)
                    sensor.backlog_s = 0.0
                sensor.backlog_s += length_s or advance_s
                sensor.longest_delivery_s = max(sensor.longest_delivery_s, length_s)
                previous_ns = delivery.time_ns[-2] if len(delivery.time_ns) > 1 else sensor.latest_ns
                sensor.heard_s, sensor.step_ns = now_s, newest_ns - int(previous_ns)
                moved_ns.append(newest_ns)
            sensor.latest_ns, sensor.lead_ns, sensor.lateness_s = newest_ns, newest_ns - date_ns, lateness_s
        furthest_ns = max((sensor.latest_ns for sensor in self._sensors.values()), default=None)
        return furthest_ns if furthest_ns in moved_ns else None

    def awaited_ns(self, clock_ns: int, released_ns: int | None, now_s: float, date_ns: int) -> int | None:
        """Returns the time from which samples are still to come, or None if no sensor holds the site back.

        `clock_ns` and `released_ns` are the monitor's.
        """
        while self._held and released_ns is not None and self._held[0][0] <= released_ns:
            self._held_values -= self._held.popleft()[1]
        if self._held_values > MOST_HELD_VALUES:
            self._held.clear()
            self._held_values = 0
            return None
        recent = (sensor for sensor in self._sensors.values() if now_s - sensor.heard_s < LONGEST_WAIT_S)
        leader_ns = max([clock_ns, *(sensor.latest_ns for sensor in recent)])
        limits_ns = self._limits_ns(min(leader_ns, date_ns), released_ns or 0, now_s, date_ns)
        limit_ns = min(limits_ns, default=leader_ns)
        return limit_ns if limit_ns < leader_ns - self._site_lateness_s * SECOND_NS else None

    def _limits_ns(self, leader_ns: int, released_ns: int, now_s: float, date_ns: int) -> Iterator[int]:
        for sensor in self._sensors.values():
            silent_s = now_s - sensor.heard_s
            if leader_ns - sensor.latest_ns <= LONGEST_WAIT_S * SECOND_NS:
                is_awaited = sensor.is_live and silent_s < _PATIENCE * sensor.rhythm_s + _JITTER_S
            else:  # Its backlog is merged with the others', unless the site's time has passed it already.
                is_in_time = sensor.latest_ns >= released_ns and sensor.lateness_s <= LONGEST_WAIT_S
                is_awaited = sensor.is_catching_up and is_in_time and silent_s < _JITTER_S
            if is_awaited:
                yield sensor.latest_ns + sensor.step_ns
            # A fast clock must not leave behind a sensor that is out, and agreed with the machine's clock.
            agrees = sensor.pauses_s and abs(sensor.lead_ns) <= LONGEST_WAIT_S * SECOND_NS
            if agrees and sensor.is_live and silent_s * SECOND_NS < FURTHEST_AHEAD_NS:
                yield date_ns + max(sensor.lead_ns, 0)

    def next_uploads_ns(self, deliveries: Iterable[Delivery], released_ns: int | None) -> dict[str, int]:
        """Returns by when each sensor should deliver again, of those whose rhythm has made them late."""
        due_ns = {}
        for delivery in deliveries:
            sensor = self._sensors[delivery.sensor]
            rhythm_s = sensor.rhythm_s if sensor.pauses_s else sensor.backlog_s
            if released_ns is not None and delivery.time_ns[0] <= released_ns and rhythm_s > LONGEST_WAIT_S:
                due_ns[delivery.sensor] = released_ns + round(_PATIENCE * rhythm_s * SECOND_NS)
        return due_ns

    @property
    def longest_pause_s(self) -> float:
        """For how long the site may get no samples before even its fastest sensor is overdue."""
        return min(
            (_PATIENCE * one.rhythm_s if one.pauses_s else one.rhythm_s for one in self._sensors.values()),
            default=0.0,
        )
