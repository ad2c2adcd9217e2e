"""The live feed passes a site's results from the thread that makes them to the threads that serve them."""

import math
import threading
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from itertools import groupby
from typing import Protocol

import numpy as np

from models.evaluation.scores import Score
from models.outputs import DISPLACEMENT, Quantity
from streams.block import SECOND_NS, Floats, Times
from twin.config.site import Site
from twin.results import ActiveAlarm, Estimates, Results, SensorHealth, Series, Wind
from twin.store import Store
from twin.store.parts import to_estimates
from twin.util.formatting import AXIS_WORDS
from twin.web import messages, schema
from twin.web.outline import outline, positions
from twin.web.series_buffer import HISTORY_NS, RECENT_NS, SeriesBuffer, estimate_rows
from twin.web.wind_buffer import WindBuffer, wind_rows

LONGEST_LAG_S = 60.0  # behind this machine's clock, beyond what the site's own delays explain

_FIRST_SHAPE_S = 1.0  # of the deflected shape's past, for a client that wants a small first answer
_MOST_PENDING = 20  # results that wait to be copied into the buffers


class MonitorStatus(Protocol):
    """What the feed reads of a `Monitor`."""

    @property
    def active_alarms(self) -> Iterable[ActiveAlarm]: ...
    @property
    def unarmed(self) -> Mapping[str, str]: ...
    @property
    def sensor_health(self) -> Iterable[SensorHealth]: ...


class LiveFeed:
    """A site's recent results. Any thread may call any method.

    Each publication raises the `revision`, so that a client can ask for only what has changed.
    """

    def __init__(
        self,
        site: Site,
        simulated: bool = False,
        monotonic_s: Callable[[], float] = time.monotonic,
        wall_clock_ns: Callable[[], int] = time.time_ns,
        silent_for_s: float | None = None,
        store: Store | None = None,
    ) -> None:
        """`silent_for_s` says how long ago an earlier run of the site last had samples.

        If a `store` gets the same results, a series keeps only a minute or so until a client asks for more.
        """
        self.name = site.name
        self.revision = 0
        self._site, self._simulated, self._store = site, simulated, store
        self._monotonic_s, self._wall_clock_ns = monotonic_s, wall_clock_ns
        self._id = uuid.uuid4().hex
        self._lock = threading.RLock()
        self._series: defaultdict[Quantity, defaultdict[Series, SeriesBuffer]]
        self._series = defaultdict(
            lambda: defaultdict(partial(SeriesBuffer, RECENT_NS if store else HISTORY_NS))
        )
        self._wind: defaultdict[str, WindBuffer] = defaultdict(WindBuffer)
        self._pending: list[tuple[Results, int]] = []  # each with its revision
        self._alarms: tuple[ActiveAlarm, ...] = ()
        self._unarmed: dict[str, str] = {}
        self._health: dict[str, SensorHealth] = {}
        self._newest_ns: int | None = None  # the time of the newest estimate
        # These two are times of the monotonic clock. The site is live only while both are recent.
        self._sampled_at_s = None if silent_for_s is None else monotonic_s() - silent_for_s
        self._estimated_at_s = -math.inf
        self._follows_an_earlier_run = silent_for_s is not None
        self._lag_s = 0.0  # the age of the newest estimate when it was made
        self._summary: str | None = None  # of a record that has ended
        self._counts = Counter(estimates=0, alarm_events=0)

    def publish(
        self, results: Results, monitor: MonitorStatus | None = None, has_new_samples: bool = True
    ) -> None:
        """Takes in results, and the status of the `monitor` that has just given them.

        `has_new_samples` is False for the results of a tick or a restart, which do not make the site live.
        """
        with self._lock:
            self.revision += 1
            self._pending.append((results, self.revision))
            if has_new_samples:
                self._sampled_at_s = self._monotonic_s()
            for estimates in results.outputs:
                present = estimates.present
                if present.any():  # rows without values must not make the site look live
                    self._newest_ns = max(self._newest_ns or 0, int(estimates.time_ns[-1]))
                    self._estimated_at_s = self._monotonic_s()
                    late_s = 0 if self._simulated else (self._wall_clock_ns() - self._newest_ns) / SECOND_NS
                    self._lag_s = max(late_s, min(output.delay_s for output in results.outputs))
                    self._counts["estimates"] += int(present.sum())
            self._counts["alarm_events"] += len(results.alarms)
            if monitor:
                self._alarms, self._unarmed = tuple(monitor.active_alarms), dict(monitor.unarmed)
                self._health = {health.sensor: health for health in monitor.sensor_health}
            if len(self._pending) >= _MOST_PENDING:
                self._fill_buffers()

    def publish_truth(self, time_ns: Times, series: Sequence[Series], value_m: Floats) -> None:
        """Takes in the true displacement (times, series), before or after the estimates of the same times."""
        with self._lock:
            self.revision += 1
            for name, truth_m in zip(series, value_m.T, strict=True):
                self._series[DISPLACEMENT][name].add_truth(time_ns, truth_m, self.revision)

    def finish(self, summary: str) -> None:
        """Marks the record as ended. The page shows `summary` above the last values."""
        with self._lock:
            self._summary = summary

    @cached_property
    def facts(self) -> schema.SiteFacts:
        site = self._site
        return schema.SiteFacts(
            feed=self._id,
            name=site.name,
            simulated=self._simulated,
            bearing_deg=site.bearing_deg,
            axes=AXIS_WORDS,
            series=list(site.reported[DISPLACEMENT]),
            anemometers=[sensor.name for sensor in site.sensors if sensor.traits.is_wind],
            positions=positions(site),
            outline=outline(site),
            quantities=[
                schema.ReportedQuantity(
                    name=quantity.name, label=quantity.label, unit=quantity.display_unit, series=list(series)
                )
                for quantity, series in site.reported.items()
            ],
            sensor_kinds={
                sensor.kind: sensor.traits.title or sensor.kind.capitalize() for sensor in site.sensors
            },
        )

    def counts(self) -> dict[str, int]:
        """Returns how many values and alarm events have been published."""
        with self._lock:
            return dict(self._counts)

    def overview(self) -> schema.Overview:
        with self._lock:
            return schema.Overview(
                name=self.name,
                status=self._status(),
                newest=self._newest_ns and self._newest_ns // messages.MILLISECOND_NS,
                alarms=messages.alarms(self._alarms),
                unarmed=self._unarmed,
                sensors=[
                    messages.sensor(sensor, self._health.get(sensor.name)) for sensor in self._site.sensors
                ],
            )

    def update(
        self,
        since: int = 0,
        point: str | None = None,
        quantity: Quantity = DISPLACEMENT,
        rows: int | None = None,
        with_parts: bool = True,
    ) -> schema.Update:
        """Returns what has changed after revision `since`.

        That is every displacement, for the deflected shape, and all details of one quantity at one point.
        `rows` limits each series to that many of its newest rows.
        """
        if self._store and point:
            self._restore_history(self._store, quantity, point, rows)
        with self._lock:
            self._fill_buffers()
            newest_ns = self._newest_ns or 0
            # A shape is of one instant, which the series with the longest delay has only just reached.
            delay_s = max((buffer.delay_s for buffer in self._series[DISPLACEMENT].values()), default=0)
            shape_ns = round((delay_s + _FIRST_SHAPE_S) * SECOND_NS) if rows and not since else None
            wanted = messages.Wanted(since, rows, newest_ns, shape_ns, with_parts)
            traces = []
            for shown in dict.fromkeys((DISPLACEMENT, quantity)):
                for series, buffer in self._series[shown].items():
                    charted = shown == quantity and series.point == point
                    if len(buffer.rows) and (charted or shown == DISPLACEMENT):
                        traces.append(messages.trace(shown, series, buffer, charted, wanted))
            scores = (buffer.score for buffer in self._series[DISPLACEMENT].values() if buffer.score.samples)
            return schema.Update(
                **dict(self.overview()),
                feed=self._id,
                revision=self.revision,
                score=messages.score(sum(scores, Score())),
                series=traces,
                wind=[buffer.trace(sensor, since, newest_ns) for sensor, buffer in self._wind.items()],
            )

    def _restore_history(self, store: Store, quantity: Quantity, point: str, rows: int | None) -> None:
        """Reads back what a point's series have dropped, if they are too short. The monitor need not wait."""
        with self._lock:
            self._fill_buffers()
            too_short = {
                series: buffer
                for series, buffer in self._series[quantity].items()
                if series.point == point and buffer.lacks_history and len(buffer.rows) < (rows or math.inf)
            }
            newest_ns = self._newest_ns or 0
        for series, buffer in too_short.items():
            stored = store.estimates(newest_ns - HISTORY_NS, series=series, quantity=quantity, live=True)
            # Their revision is the first, so only a client that starts afresh gets them.
            pieces = [estimate_rows(estimates, revision=1)[0] for estimates in to_estimates(stored, quantity)]
            with self._lock:
                buffer.add_history(np.concatenate([buffer.rows[:0], *pieces]))

    def _fill_buffers(self) -> None:
        """Copies the pending results into the buffers. Many cost hardly more than one, so it is put off."""
        pending, self._pending = self._pending, []
        outputs = [(estimates, revision) for results, revision in pending for estimates in results.outputs]
        outputs.sort(key=lambda output: output[0].quantity.name)  # which keeps each quantity in time order
        for (quantity, names, delay_s, zeros_ns), group in groupby(outputs, _layout_of_estimates):
            rows = np.concatenate(
                [estimate_rows(estimates, revision) for estimates, revision in group], axis=1
            )
            buffers = self._series[quantity]
            for series, series_rows, zero_ns in zip(names, rows, zeros_ns, strict=True):
                if len(series_rows):
                    buffers[series].add(series_rows, delay_s, zero_ns, self.revision)

        winds = ((wind, revision) for results, revision in pending for wind in results.wind)
        for (sensors, bearing_deg), wind_group in groupby(winds, _layout_of_wind):
            rows = np.concatenate([wind_rows(wind, revision) for wind, revision in wind_group], axis=1)
            for sensor, sensor_rows in zip(sensors, rows, strict=True):
                if len(sensor_rows):
                    self._wind[sensor].add(sensor_rows, bearing_deg)

    def _status(self) -> schema.Status:
        if self._summary is not None:
            return schema.Status(state="ended", summary=self._summary)
        if self._sampled_at_s is None:
            return schema.Status(state="waiting" if self._newest_ns is None else "stale")
        silent_s = self._monotonic_s() - self._sampled_at_s
        if self._newest_ns is None:
            if self._follows_an_earlier_run and silent_s > messages.SOONEST_STALE_S:
                return schema.Status(state="stale", age=silent_s * 1e3)
            return schema.Status(state="waiting")
        silent_s = max(silent_s, self._monotonic_s() - self._estimated_at_s)
        lag_s = (self._wall_clock_ns() - self._newest_ns) / SECOND_NS
        live = schema.Status(state="live", age=silent_s * 1e3, lag=self._lag_s * 1e3)
        if silent_s <= messages.SOONEST_STALE_S and lag_s <= LONGEST_LAG_S:
            return live

        self._fill_buffers()
        buffers = [buffer for by_series in self._series.values() for buffer in by_series.values()]
        step_ns = min((buffer.step_ns for buffer in buffers if buffer.step_ns), default=None)
        stale_after_s = messages.stale_after_s(step_ns)
        if silent_s > stale_after_s:
            return schema.Status(state="stale", age=silent_s * 1e3)
        explained_s = (
            stale_after_s + max(buffer.delay_s for buffer in buffers) + self._site.estimate.lateness_s
        )
        if not self._simulated and lag_s > explained_s + LONGEST_LAG_S:
            return schema.Status(state="behind", age=lag_s * 1e3)
        return live


def _layout_of_estimates(
    published: tuple[Estimates, int],
) -> tuple[Quantity, tuple[Series, ...], float, tuple[int | None, ...]]:
    """Consecutive estimates for which this is the same can be joined."""
    estimates, _ = published
    return estimates.quantity, estimates.series, estimates.delay_s, estimates.relative_to_ns


def _layout_of_wind(published: tuple[Wind, int]) -> tuple[tuple[str, ...], float | None]:
    wind, _ = published
    return wind.sensors, wind.bearing_deg
