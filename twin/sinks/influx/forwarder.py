"""Sends a live monitor's results to InfluxDB on another thread, so that the monitor never waits for it.

1. The monitor's thread queues heartbeats, and results that are already in the store.
2. The forwarder's thread sends the queue. If that fails, or if the queue overflows, the results are dropped,
   and the backlog is extended back to the earliest of them. Unsent heartbeats go to an outbox.
3. After each round of live results, it sends one part of the backlog, which it reads from the store.
4. The stored cursor passes only what InfluxDB has acknowledged. After a restart, the backlog begins there.
5. Revised periods are read from the store too, in the order of their revision, and overwrite the live points.
"""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from models.filters.fir_integrator import PERIODS_OF_DELAY
from streams.block import SECOND_NS
from twin.config.influx import Influx
from twin.monitor.monitor import Monitor
from twin.monitor.period_statistics import PERIOD_NS
from twin.results import Results
from twin.sinks.influx import points
from twin.sinks.influx.cursor import MAX_HEARTBEATS_IN_MEMORY, BacklogCursor, Heartbeat, Position
from twin.sinks.influx.sink import InfluxError, InfluxSink, influx_of
from twin.sinks.influx.status import HEARTBEAT_S, status_lines
from twin.sinks.outbox import OutboxSender
from twin.store import Store
from twin.store.index import DAY_S
from twin.store.revision_index import RevisedPeriod, next_revised
from twin.store.time_range import EARLIEST_NS, LATEST_NS
from twin.tracking import tracked_modes

_ROUND_S = 1.0
_BACKLOG_ROWS_A_ROUND, _BACKLOG_HEARTBEATS_A_ROUND = 50_000, 200
_LATEST_EVENTS = 100
_SAVE_EVERY_S = 10.0

log = logging.getLogger(__name__)


class Forwarder(OutboxSender):
    """The monitor's thread calls `publish` and `heartbeat`, which do no I/O. Another thread calls `run`.

    It retries after any exception, since not even a damaged file may stop the estimates and alarms.
    """

    def __init__(
        self,
        store: Store,
        settings: Influx,
        max_queued_values: int = 200_000,
        modes_every_s: float = 60.0,
    ) -> None:
        super().__init__(retry_s=_ROUND_S, sends_on_stop=True)
        site = store.site
        self._store, self._sink = store, InfluxSink(site, settings)
        self._max_queued_values, self._modes_every_s = max_queued_values, modes_every_s
        # Apart from statistics, no later result is stamped further than this before the latest estimate.
        self._overlap_ns = round((PERIODS_OF_DELAY / site.estimate.lowest_hz + 5) * SECOND_NS)
        rows_a_second = (site.estimate.rate_hz or 10) * sum(map(len, site.reported.values()))
        self._backlog_step_ns = round(_BACKLOG_ROWS_A_ROUND / rows_a_second * SECOND_NS)

        self._cursor = BacklogCursor(store.folder / "influx.sqlite")
        saved = self._cursor.load()
        if saved is None:  # What was stored before the site had an InfluxDB is not sent.
            saved = Position(max(store.span() or (), default=EARLIEST_NS), 0, time.time() / DAY_S)
            self._cursor.save(saved)
        self._saved, self._saved_s = saved, time.monotonic()
        self._live_from_ns = saved.results_ns  # Whatever is published from now on is stamped after this.
        self._backlog_from_ns: int | None = saved.results_ns
        self._revised_day = saved.revised_day
        self._unsent_revised: RevisedPeriod | None = None  # the rest of the period that is being sent
        self._mode_serial: int | None = None  # of the latest window whose modes have been sent
        self._modes_due_s = self._heartbeat_due_s = 0.0

        self._heartbeats: deque[Heartbeat] = deque(maxlen=MAX_HEARTBEATS_IN_MEMORY)
        self._lock = threading.Lock()  # It guards the next three.
        self._queue: list[Results] = []
        self._queued_values = 0
        self._overflow_from_ns: int | None = None  # The next round adds it to the backlog.

    def publish(self, results: Results) -> None:
        """Queues results. The caller must have written them to the store first."""
        if results.alarms or results.health:
            self._heartbeat_due_s = 0.0
        with self._lock:
            self._queue.append(results)
            self._queued_values += points.size_of(results)
            if self._queued_values > self._max_queued_values:
                self._overflow_from_ns = _earliest(self._overflow_from_ns, *_start_times(self._queue))
                self._queue, self._queued_values = [], 0

    def heartbeat(self, monitor: Monitor) -> None:
        """Queues the monitor's state if that is due. Call it every few seconds, but not during recovery.

        Heartbeats go by the machine's clock, so that Grafana finds them whatever the loggers' clocks say.
        """
        if (now_s := time.monotonic()) >= self._heartbeat_due_s:
            self._heartbeat_due_s, now_ns = now_s + HEARTBEAT_S, time.time_ns()
            self._heartbeats.append(Heartbeat(now_ns, status_lines(self._store.site, monitor, now_ns)))

    @property
    def is_catching_up(self) -> bool:
        lacks_results = self._backlog_from_ns is not None or self._overflow_from_ns is not None
        return lacks_results or self._unsent_revised is not None or len(self._cursor.heartbeats) > 0

    def send_pending(self) -> float:
        had_dropped = self._sink.has_dropped
        try:
            self._send_live()
            self._send_old_heartbeats()
            self._send_old_results()
            self._send_revised()
            self._send_modes()
        finally:
            if self._sink.has_dropped and not had_dropped:
                name = self._store.site.name
                log.warning("%s: InfluxDB drops points that are older than its bucket keeps.", name)
            has_moved_back = self._position().results_ns < self._saved.results_ns
            if has_moved_back or time.monotonic() - self._saved_s >= _SAVE_EVERY_S:
                self.save_position()
        return 0 if self.is_catching_up else _ROUND_S

    def describe(self, error: Exception) -> str:
        problem = str(error) if isinstance(error, InfluxError) else f"InfluxDB cannot be fed ({error!r})."
        return f"{problem} Its points wait in the store."

    def save_position(self) -> None:
        """Stores how far InfluxDB has acknowledged, which is where the backlog begins after a restart."""
        if (position := self._position()) != self._saved:
            with suppress(OSError):  # The service has its own alarm for a full disk.
                self._cursor.save(position)
                self._saved, self._saved_s = position, time.monotonic()

    def close(self) -> None:
        self.save_position()
        self._sink.close()

    def _position(self) -> Position:
        results_ns = _earliest(self._live_from_ns, self._backlog_from_ns, self._overflow_from_ns)
        assert results_ns is not None
        mode_serial = self._saved.mode_serial if self._mode_serial is None else self._mode_serial
        return Position(results_ns, mode_serial, self._revised_day)

    def _send_live(self) -> None:
        with self._lock:
            queue, self._queue, self._queued_values = self._queue, [], 0
            self._backlog_from_ns = _earliest(self._backlog_from_ns, self._overflow_from_ns)
            self._overflow_from_ns = None
        heartbeats = [self._heartbeats.popleft() for _ in range(len(self._heartbeats))]
        try:
            self._sink.send(chain(_lines_of(heartbeats), *points.of_results(self._store.site.name, queue)))
        except Exception:
            self._backlog_from_ns = _earliest(self._backlog_from_ns, *_start_times(queue))
            self._cursor.heartbeats.add(heartbeats)
            self._cursor.heartbeats.flush()
            raise
        end_times_ns = [int(estimates.time_ns[-1]) for results in queue for estimates in results.outputs]
        if end_times_ns:
            self._live_from_ns = max(end_times_ns) - self._overlap_ns

    def _send_old_heartbeats(self) -> None:
        entries = self._cursor.heartbeats.oldest(_BACKLOG_HEARTBEATS_A_ROUND)
        self._sink.send(_lines_of(entry.item for entry in entries))
        self._cursor.heartbeats.acknowledge(entries)

    def _send_old_results(self) -> None:
        if (start_ns := self._backlog_from_ns) is None:
            return
        # The step is counted from the next file that has anything, so that a gap in the data costs nothing.
        # After the last file, the store holds the rest in memory.
        query = (
            "SELECT min(max(first_ns, ?1)) FROM parts WHERE kind NOT IN ('raw', 'refused') AND last_ns >= ?1"
        )
        next_file_ns = self._store.index.rows(query, start_ns)[0][0]
        is_last_step = next_file_ns is None
        end_ns = LATEST_NS if is_last_step else next_file_ns + self._backlog_step_ns
        lines = points.of_store(self._store, start_ns, end_ns, statistics_from_ns=start_ns - PERIOD_NS)
        self._sink.send(chain.from_iterable(lines))
        if is_last_step:  # A system alarm may bear a stamp from before the cursor.
            self._sink.write(Results(alarms=tuple(self._store.events(limit=_LATEST_EVENTS))))
        self._backlog_from_ns = None if is_last_step else end_ns

    def _send_revised(self) -> None:
        index = self._store.index
        if not (period := self._unsent_revised or next_revised(index, self._revised_day)):
            return
        start_ns, end_ns = period.start_ns, min(period.start_ns + self._backlog_step_ns, period.end_ns)
        self._sink.send(chain.from_iterable(points.of_revisable(self._store, start_ns, end_ns, start_ns)))
        if end_ns < period.end_ns:
            self._unsent_revised = period._replace(start_ns=end_ns)
        else:
            self._revised_day = period.stored_day
            self._unsent_revised = next_revised(index, period.stored_day)

    def _send_modes(self) -> None:
        """Polls the mode database, since another process writes it."""
        if (now_s := time.monotonic()) < self._modes_due_s:
            return
        site, self._modes_due_s = self._store.site, now_s + self._modes_every_s
        if self._mode_serial is None:  # If the cursor's window is gone, tracking has begun afresh.
            saved = self._saved.mode_serial
            self._mode_serial = saved if saved and tracked_modes(site, saved - 1) else 0
        modes = tracked_modes(site, self._mode_serial)
        self._sink.send(points.of_modes(site.name, modes))
        self._mode_serial = max((mode.serial for mode in modes), default=self._mode_serial)


def forwarder_for(store: Store) -> Forwarder | None:
    """Returns None unless the site file or the environment names an InfluxDB."""
    settings = influx_of(store.site)
    return Forwarder(store, settings) if settings else None


def _lines_of(heartbeats: Iterable[Heartbeat]) -> Iterator[str]:
    return chain.from_iterable(heartbeat.lines for heartbeat in heartbeats)


def _start_times(queue: list[Results]) -> Iterator[int]:
    """Yields, for each of these results, a time from which a reading of the backlog would find it."""
    for results in queue:
        yield from (int(estimates.time_ns[0]) for estimates in results.outputs)
        yield from (int(wind.time_ns[0]) for wind in results.wind)
        yield from (event.time_ns for event in results.alarms)
        yield from (indicator.time_ns for indicator in results.indicators)
        yield from (change.time_ns for change in results.health)
        yield from (period.start_ns + PERIOD_NS for period in results.statistics)


def _earliest(*times_ns: int | None) -> int | None:
    return min((time_ns for time_ns in times_ns if time_ns is not None), default=None)
