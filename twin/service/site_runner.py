"""One running site. Its sources feed one loop, which journals each input and hands it to the monitor."""

import logging
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from streams.sources.sink import run_with_backoff
from twin.config.site import Site
from twin.errors import SiteError
from twin.journal.entries import Entry, Samples
from twin.monitor.monitor import Monitor
from twin.results import OperatorAction, Results
from twin.service.crash_recovery import DurableMonitor
from twin.service.drills import NOTICE, DrillGuard
from twin.service.ingest import IngestBatch, IngestQueue, SourceIngest
from twin.service.maintenance import Maintenance
from twin.service.model_watcher import ModelWatcher
from twin.service.rate_detector import RateDetector
from twin.service.report_schedule import FIRST_RUN
from twin.service.reviser import Reviser
from twin.service.sample_arrivals import SampleArrivals
from twin.service.scheduler import JobScheduler
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.service.site_clock import SiteClock
from twin.service.source_progress import FURTHEST_AHEAD_NS
from twin.service.sources import all_sources, source_reader
from twin.service.system_alarms import SystemAlarms
from twin.service.transport import Transport
from twin.service.watermark import IngestClock
from twin.sinks.influx.forwarder import forwarder_for
from twin.sinks.notify.notifier import Notifier
from twin.store import Store, data_folder
from twin.store.opening import set_aside_damaged_databases
from twin.util.formatting import one_line
from twin.util.lease import leased
from twin.util.locks import locked
from twin.util.threads import Threads
from twin.web import LiveFeed, RunningSite, ServiceStatus

_LONGEST_WAIT_S = 0.5  # for input, in one round of the loop

log = logging.getLogger(__name__)


@dataclass(eq=False)
class _Command:
    """A journal entry from another thread, such as an operator's action, which waits for the loop."""

    entry: Entry
    applied: Future[None] = field(default_factory=Future)


_Input = IngestBatch | _Command


class SiteInUse(SiteError):
    """Another process runs the site."""


class SiteRunner:
    """The threads of one site. `open_site_runner` makes it. Only its loop may change the monitor."""

    def __init__(
        self,
        site: Site,
        notifier: Notifier,
        failed: threading.Event,
        transport: Transport,
        settings: ServiceSettings,
        check_lease: Callable[[], None],
    ) -> None:
        self.site = site
        self.store = Store(site)
        self._drills = DrillGuard(self.store)
        self._arrivals = SampleArrivals(site, self.store.folder / "last-sample")
        self.feed = LiveFeed(site, silent_for_s=self._arrivals.silent_before_start_s(), store=self.store)
        self.system_alarms = SystemAlarms(site.name, settings.clear_after_s)
        self.ingest_clock = IngestClock()
        self._notifier, self._failed, self._transport, self._settings = notifier, failed, transport, settings
        self._forwarder = forwarder_for(self.store)
        self.durable = DurableMonitor(
            site,
            self.store,
            self._publish,
            transport.has_delivered,
            transport.most_work_s,
            settings,
            check_lease,
        )
        self._maintenance = Maintenance(self.store, self.durable, self.system_alarms, notifier, settings)

        self._inputs: queue.SimpleQueue[_Input | None] = queue.SimpleQueue()  # None only wakes the loop
        self._closing, self._is_closed = threading.Lock(), False
        ingest_queue = IngestQueue(
            put=self._enqueue,
            is_durable=lambda: self.durable.journal.is_open,
            system_alarms=self.system_alarms,
            set_aside_folder=self.store.folder / "set-aside",
            admit=self._drills.admit,
        )
        self.ingests = [SourceIngest(site, source, ingest_queue, settings) for source in all_sources(site)]
        self._source_loops = [
            partial(run_with_backoff, reader, ingest)
            for ingest in self.ingests
            if (reader := source_reader(site, ingest))
        ]

    @property
    def monitor(self) -> Monitor:
        return self.durable.applier.monitor

    @property
    def running(self) -> RunningSite:
        return RunningSite(self.feed, self.store, self.act, self.status)

    @property
    def source_offset(self) -> str:
        """That of the latest batch that had one, in this run or an earlier one."""
        return self.durable.applier.source_offset

    def act(self, action: OperatorAction) -> None:
        """Returns once the action is in the journal and has had its effect."""
        self._submit(action)

    def status(self) -> ServiceStatus:
        counters: Counter[str] = Counter(monitor_faults=self.durable.applier.faults)
        for ingest in self.ingests:
            counters.update(ingest.counts)
        gauges = self._maintenance.gauges | {
            "journal_open": self.durable.journal.is_open,
            "queued": self._inputs.qsize(),
        }
        warnings = [warning for ingest in self.ingests if (warning := ingest.recent_warning)]
        if self._drills.is_drill:
            warnings.append(NOTICE)
        idle_s = time.monotonic() - self.ingest_clock.last_round_s
        return ServiceStatus(idle_s, dict(counters), gauges, (*self.system_alarms.messages(), *warnings))

    @contextmanager
    def started(self, schedules: bool, head_start: float) -> Iterator[None]:
        """Recovers the site and runs its threads. They stop in reverse: the sources first, storing last."""
        self.durable.recover(head_start)
        self.system_alarms.adopt(self.monitor.active_alarms)
        self.ingest_clock = IngestClock()  # recovery may have taken long

        site, settings, maintenance = self.site, self._settings, self._maintenance
        watcher = ModelWatcher(
            site, self.durable.applier, self.system_alarms, self._submit, settings.model_poll_s
        )
        slow_loop: list[Callable[[threading.Event], None]] = [
            watcher.run,
            partial(Reviser(self.store, self.durable, self._submit).run, self.system_alarms),
            partial(self._transport.publish_revisions, self.store),
            JobScheduler(site, self.system_alarms, settings.schedule_poll_s, schedules).run,
        ]
        forwarder = self._forwarder
        failed = self._failed  # a thread that fails stops the service, since a restart loses nothing
        with (
            Threads(failed, maintenance.run_storing, maintenance.run_housekeeping, wake=maintenance.wake.set),
            Threads(failed, forwarder.run, wake=forwarder.wake) if forwarder else nullcontext(),
            Threads(failed, self._run_loop, wake=partial(self._inputs.put, None)),
            Threads(failed, *slow_loop),
            Threads(failed, *self._source_loops),
        ):
            yield

    def _run_loop(self, stop: threading.Event) -> None:
        snapshot = self.durable.applier.last_snapshot
        assert snapshot
        self._rate_detector = RateDetector(self.site, snapshot.fastest)
        lateness_s = min(ingest.lateness_s for ingest in self.ingests)
        grace_s = self._settings.silence_grace_s
        self._clock = SiteClock(self.site, self.monitor, lateness_s, grace_s, self.ingest_clock.now_s)
        inputs: list[_Input] = []
        try:
            while not (stop.is_set() and self._inputs.empty()):
                inputs = self._take_inputs(_LONGEST_WAIT_S)
                self._run_round(inputs)
            self.durable.close()
        finally:
            self.durable.journal.close()
            with self._closing:
                self._is_closed = True
            for unanswered in inputs + self._take_inputs(0):
                _reject(unanswered)

    def _run_round(self, inputs: list[_Input]) -> None:
        self.durable.check_lease()
        self._advance_ingest_clock()

        # 1. Samples. Successive batches with the same lateness share one journal entry.
        batches = [item for item in inputs if isinstance(item, IngestBatch)]
        for lateness_s, group in groupby(batches, lambda batch: batch.ingest.lateness_s):
            self._feed_samples(list(group), lateness_s)

        # 2. Operators' actions, and results of the slow loop.
        for item in inputs:
            if isinstance(item, _Command):
                self._record_and_apply(item.entry)
                item.applied.set_result(None)

        # 3. The passing of time, if data is overdue, and a correction of the machine's clock.
        if tick := self._clock.due_tick(self.monitor, self.ingest_clock.now_s):
            self._record_and_apply(tick)
        if correction := self._clock.refused.due_correction(self.monitor.released_ns):
            self._record_and_apply(correction)

        # 4. The service's own alarms.
        self._maintenance.check_loop(self.ingest_clock.now_s)
        self._check_influx()
        for condition in self.system_alarms.changes(self.monitor.clock_ns or time.time_ns()):
            self._record_and_apply(condition)

        # 5. A new segment of the journal, if the present one is full.
        if self.durable.rotate_segment():
            self._maintenance.wake.set()

    def _take_inputs(self, timeout_s: float) -> list[_Input]:
        """Takes all that waits, so that a backlog shares one write to the disk and one run of the monitor."""
        try:
            first = self._inputs.get(timeout=timeout_s)
        except queue.Empty:
            return []
        rest = [self._inputs.get() for _ in range(self._inputs.qsize())]
        return [item for item in (first, *rest) if item is not None]

    def _advance_ingest_clock(self) -> None:
        is_reading = self._transport.is_current() and not any(ingest.is_lagging for ingest in self.ingests)
        self.ingest_clock.advance(is_reading)
        if self.ingest_clock.stopped_for_s < self._transport.alarm_after_s:
            self.system_alarms.clear("source", "intake")
        else:
            problem = (
                "Input waits unread, so a silent sensor raises no alarm. Run fewer sites, or free a core."
            )
            self.system_alarms.set("source", "intake", "critical", problem)

    def _feed_samples(self, batches: list[IngestBatch], lateness_s: float) -> None:
        durable, applier = self.durable, self.durable.applier
        blocks = tuple(block for batch in batches for block in batch.blocks)
        samples = Samples(lateness_s, time.time_ns() + FURTHEST_AHEAD_NS, blocks, batches[-1].source_offset)
        channels, now_s = list(applier.channels(samples)), self.ingest_clock.now_s
        if not self._rate_detector.is_settled and self._rate_detector.update(channels):
            durable.regrid(self._rate_detector.fastest)
        samples = self._clock.timed(samples, channels, self.monitor, now_s)

        is_kept = durable.record([samples])
        for batch in batches:
            batch.kept.set_result(is_kept)
        clock_before_ns, estimated_before_ns = self.monitor.clock_ns, applier.estimated_ns
        with self._arrivals.applying_samples(self.monitor.last_sample_ns):
            durable.apply(samples)

        if (clock_ns := self.monitor.clock_ns) is not None and clock_ns != clock_before_ns:
            self._clock.note_progress(clock_ns, lateness_s, now_s)
        fed_blocks = iter(applier.fed_blocks)  # one for each block that was sent, less its rows in the future
        for batch in batches:
            late_rows = future_rows = 0
            for (_, sent), fed in zip(batch.blocks, fed_blocks, strict=False):
                late_rows += int((fed.time_ns <= estimated_before_ns).sum())
                future_rows += max(0, len(sent) - len(fed))
            batch.unused_rows.set_result((late_rows, future_rows))

    def _check_influx(self) -> None:
        if not self._forwarder:
            return
        self._forwarder.heartbeat(self.monitor)
        if problem := self._forwarder.problem:
            after_s = self._settings.influx_outage_s
            self.system_alarms.set("notification", "InfluxDB", "warning", problem, after_s)
        else:
            self.system_alarms.clear("notification", "InfluxDB")

    def _record_and_apply(self, entry: Entry) -> None:
        self.durable.record([entry])
        self.durable.apply(entry)

    def _publish(self, results: Results) -> None:
        self.feed.publish(results, self.monitor, self._arrivals.are_new(self.monitor.last_sample_ns))
        self._transport.publish(results)
        if self._forwarder:
            self._forwarder.publish(results)
        if results.alarms:
            self._notifier.add(results.alarms, self._drills.is_drill)
            self._maintenance.wake.set()
        for alarm in results.alarms:
            by = f"By {alarm.operator}. " if alarm.operator else ""
            log.info("%s", one_line(f"{self.site.name}: {alarm.rule} {alarm.event}. {by}{alarm.message}"))

    def _submit(self, entry: Entry) -> None:
        """Hands an entry to the loop from another thread, and waits until it has been applied."""
        command = _Command(entry)
        self._enqueue(command)
        command.applied.result()

    def _enqueue(self, item: _Input) -> None:
        with self._closing:
            if not self._is_closed:
                self._inputs.put(item)
                return
        _reject(item)


@contextmanager
def open_site_runner(
    site: Site,
    failed: threading.Event,
    transport: Transport | None = None,
    schedules: bool = True,
    head_start: float = 0.0,
    settings: ServiceSettings = DEFAULT_SETTINGS,
) -> Iterator[SiteRunner]:
    """Locks the site, recovers it, and runs it while the block does.

    If the site cannot go on it sets `failed`, and raises when the block ends. `schedules` says whether it
    starts mode tracking and retraining itself. `DurableMonitor.recover` explains `head_start`.
    """
    folder = data_folder(site)
    in_use = SiteInUse(
        f"{site.folder} is in use by another twin run. Stop that one, or run a copy of the site."
    )
    transport = transport or Transport()
    with locked(folder / "lock", in_use), leased(folder / "lock", transport.lease_s, failed) as check_lease:
        set_aside_damaged_databases(folder)
        with suppress(OSError):  # It exists, or the disk is full.
            (folder / FIRST_RUN).touch(exist_ok=False)
        with Notifier(site, folder / "outbox.sqlite") as notifier:
            runner = SiteRunner(site, notifier, failed, transport, settings, check_lease)
            with runner.started(schedules, head_start):
                yield runner


def _reject(item: _Input) -> None:
    """Answers an input that the loop will never handle, so that nobody waits for it."""
    if isinstance(item, _Command):
        if not item.applied.done():
            item.applied.set_exception(SiteError("The service is stopping. Try again when it is back."))
        return
    if not item.kept.done():
        item.kept.set_result(False)
    if not item.unused_rows.done():
        item.unused_rows.set_result((0, 0))
