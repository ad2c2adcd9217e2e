"""A site's slow work, which runs beside its loop: storing, captures, retention, and checks of the service."""

import logging
import math
import shutil
import threading
import time
from functools import partial

from streams.background import LogOnce, repeat
from streams.block import SECOND_NS
from twin.service.crash_recovery import DurableMonitor
from twin.service.settings import ServiceSettings
from twin.service.store_upkeep import StoreUpkeep
from twin.service.system_alarms import SystemAlarms
from twin.sinks.notify.notifier import Notifier
from twin.store import Store
from twin.store.captures import write_captures
from twin.store.space import DiskForecast

# The alarm of a filling disk is raised below the first of these, and clears above the second.
_DISK_WARNING_DAYS, _DISK_CLEAR_DAYS = 7.0, 8.0
_STORE_RETRY_S = 1.0
_FAULT_ALARM_LASTS_S = 600.0
_UNDELIVERED_ALARM_AFTER_S = 300.0
_UNJUDGED_ALARM_AFTER_S = 900.0

log = logging.getLogger(__name__)


class Maintenance:
    """`run_storing` and `run_housekeeping` each take a thread. No failure in them stops the monitor."""

    def __init__(
        self,
        store: Store,
        durable: DurableMonitor,
        system_alarms: SystemAlarms,
        notifier: Notifier,
        settings: ServiceSettings,
    ) -> None:
        self.wake = threading.Event()  # set it when there is something to store
        self.gauges: dict[str, float] = {}
        self._store, self._durable, self._notifier = store, durable, notifier
        self._alarms, self._settings = system_alarms, settings
        self._forecast = DiskForecast()
        self._longest_lateness_s = max((source.lateness_s or 0 for source in store.site.sources), default=0)
        self._known_faults, self._last_fault_s = 0, -math.inf
        self._upkeep = StoreUpkeep(store, durable, system_alarms)
        self._unjudged_since_s: dict[int, float] = {}  # by the start of a period
        self._failures = LogOnce(log)

    def run_storing(self, stop: threading.Event) -> None:
        """Writes sealed batches and checkpoints. It stores once more after the loop has sealed its last."""
        repeat(
            self._store_batches,
            stop,
            _STORE_RETRY_S,
            on_failure=self._report_store_failure,
            wake=self.wake,
            final_step=True,
        )

    def run_housekeeping(self, stop: threading.Event) -> None:
        """Checks the disk and the notifications, writes captures, and keeps the store in order."""
        repeat(partial(self._do_housekeeping, stop), stop, self._settings.housekeeping_s)

    def check_loop(self, reading_for_s: float) -> None:
        """Raises and clears the alarms of the journal and the monitor. The loop calls it in each round."""
        durable, alarms = self._durable, self._alarms
        if durable.journal.is_open:
            alarms.clear("disk-space", "journal")
        else:
            problem = (
                f"The journal in {self._store.folder} cannot be written ({durable.failure}). "
                "Estimates and alarms go on, but no input is acknowledged. Make room on the disk."
            )
            alarms.set("disk-space", "journal", "critical", problem)

        # The monitor cannot time silence until a first sample has set its clock.
        is_overdue = reading_for_s >= self._settings.first_sample_s + self._longest_lateness_s
        if durable.applier.monitor.clock_ns is None and is_overdue:
            alarms.set("source", "samples", "warning", "No samples have come yet.")
        else:
            alarms.clear("source", "samples")

        if durable.applier.faults > self._known_faults:
            self._known_faults, self._last_fault_s = durable.applier.faults, time.monotonic()
            problem = "The monitor failed on some input, and its filters have started afresh. See the log."
            alarms.set("monitor-fault", "monitor", "warning", problem)
        elif time.monotonic() - self._last_fault_s > _FAULT_ALARM_LASTS_S:
            alarms.clear("monitor-fault", "monitor")

    def _store_batches(self) -> None:
        self._durable.flush_and_checkpoint()
        self._alarms.clear("disk-space", "store")
        self._upkeep.drop_second_copies()
        if self._store.has_gap:
            problem = "The store lacks a period that is safe in the journal. Restart, to fill it in."
            self._alarms.set("disk-space", "gap", "warning", problem)

    def _report_store_failure(self, error: Exception) -> None:
        problem = f"The store in {self._store.folder} cannot be written ({error})."
        self._alarms.set("disk-space", "store", "critical", problem, after_s=2 * _STORE_RETRY_S)

    def _do_housekeeping(self, stop: threading.Event) -> None:
        self._durable.check_lease()
        now_s = time.monotonic()
        self._check_disk(now_s)
        self._check_revisions(now_s)
        self._check_notifications()
        # A damaged file, say, must not stop estimates and alarms, nor one of these tasks the others.
        for task in (self._upkeep.report_losses, partial(self._write_captures, stop), self._upkeep.step):
            try:
                task()
            except Exception as error:
                self._failures.report(f"{self._store.site.name}: work on the store must wait: {error!r}")

    def _write_captures(self, stop: threading.Event) -> None:
        if clock_ns := self._durable.applier.monitor.clock_ns:
            write_captures(self._store, clock_ns - round(self._longest_lateness_s * SECOND_NS), stop)

    def _check_disk(self, now_s: float) -> None:
        free_bytes = shutil.disk_usage(self._store.folder).free
        days = self._forecast.days_left(now_s, free_bytes)
        self.gauges = {"disk_free_bytes": free_bytes} | ({} if days is None else {"disk_days_left": days})
        has_alarm = self._alarms.has_alarm("disk-space", "disk")
        if days is None:
            if has_alarm:  # it dates from before a restart, and there is no new forecast yet
                self._alarms.set("disk-space", "disk", "warning", "The disk was about to fill. Make room.")
        elif days < (_DISK_CLEAR_DAYS if has_alarm else _DISK_WARNING_DAYS):
            problem = (
                f"The disk of {self._store.folder} will be full in {days:.1f} days. "
                "Make room, or set a retention in [store]."
            )
            self._alarms.set("disk-space", "disk", "warning", problem)
        else:
            self._alarms.clear("disk-space", "disk")

    def _check_revisions(self, now_s: float) -> None:
        """A logger that uploads late is judged by revisions alone, so they must not fall behind unseen."""
        starts_ns = (one.start_ns for one in self._durable.applier.backlog.state.periods if one.is_unjudged)
        self._unjudged_since_s = {start: self._unjudged_since_s.get(start, now_s) for start in starts_ns}
        waited_s = now_s - min(self._unjudged_since_s.values(), default=now_s)
        self.gauges = self.gauges | {"unjudged_seconds": waited_s}
        if waited_s >= _UNJUDGED_ALARM_AFTER_S:
            problem = f"Late samples have waited {waited_s / 60:.0f} minutes for the rules to judge them."
            self._alarms.set("monitor-fault", "late samples", "warning", problem)
        else:
            self._alarms.clear("monitor-fault", "late samples")

    def _check_notifications(self) -> None:
        for backlog in self._notifier.status():
            if backlog.problem and backlog.waiting:
                problem = f"Notifications to '{backlog.name}' are not getting through: {backlog.problem}"
                self._alarms.set("notification", backlog.name, "warning", problem, _UNDELIVERED_ALARM_AFTER_S)
            else:
                self._alarms.clear("notification", backlog.name)
