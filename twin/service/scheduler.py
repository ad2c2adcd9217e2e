"""Starts a running site's slow jobs when they are due: mode tracking, the monthly report and retraining."""

import logging
import math
import threading
import time
from functools import partial
from importlib.util import find_spec

from streams.background import repeat
from twin.config.retraining import NEVER
from twin.config.site import Site
from twin.registry.registry import RETRAIN, ModelRegistry, RegistryBusy, RegistryEvent
from twin.retraining.schedule import why_due
from twin.service.background_job import run_in_background
from twin.service.report_schedule import report_due
from twin.service.system_alarms import SystemAlarms
from twin.sinks.notify.reports import report_path

_FIRST_TRACKING_S, _TRACKING_EVERY_S = 600.0, 3600.0
_PAUSE_AFTER_UNRECORDED_FAILURE_S = 3600.0
_REPORT_CHECK_EVERY_S = 3600.0  # This is also how soon a report that failed is tried again.
_ONE_JOB_AT_A_TIME = threading.Lock()  # for all the sites of this process

log = logging.getLogger(__name__)


class JobScheduler:
    """Each job runs in a child process. The `ModelWatcher` brings its results to the monitor."""

    def __init__(self, site: Site, system_alarms: SystemAlarms, poll_s: float, runs_all: bool = True) -> None:
        """Without `runs_all` it makes only the monthly report, and leaves tracking and retraining to cron."""
        self._runs_all = runs_all
        self._site, self._alarms, self._poll_s = site, system_alarms, poll_s
        self._registry = ModelRegistry(site.folder)
        self._can_retrain = False
        self._tracking_due_s, self._report_due_s = math.inf, -math.inf
        self._retraining_paused_until_s = -math.inf

    def run(self, stop: threading.Event) -> None:
        if self._runs_all:
            self._tracking_due_s = time.monotonic() + _FIRST_TRACKING_S
            self._can_retrain = bool(find_spec("torch"))
            if not self._can_retrain and self._site.retrain.schedule != NEVER:
                self._report_missing_torch()
        repeat(partial(self._start_due_jobs, stop), stop, self._poll_s, first_delay_s=self._poll_s)

    def _report_missing_torch(self) -> None:
        problem = "It cannot retrain without torch: pip install 'bridgetwin[train]'"
        if "schedule" in self._site.retrain.model_fields_set:  # the user has asked for retraining
            self._alarms.set("retraining", "torch", "notice", problem)
        else:
            log.info("%s: %s", self._site.name, problem)

    def _start_due_jobs(self, stop: threading.Event) -> None:
        if self._site.tracking.enabled and time.monotonic() >= self._tracking_due_s:
            self._tracking_due_s = time.monotonic() + _TRACKING_EVERY_S
            with self._alarms.catching("retraining", "tracking"):
                if failure := self._run_command("track", stop):
                    raise OSError(f"Mode tracking failed, so a structural change would go unseen. {failure}")
        if time.monotonic() >= self._report_due_s:
            self._report_due_s = time.monotonic() + _REPORT_CHECK_EVERY_S
            with self._alarms.catching("notification", "monthly report"):
                self._report(stop)
        with self._alarms.catching("retraining", "schedule"):
            may_retrain = self._can_retrain and time.monotonic() >= self._retraining_paused_until_s
            if may_retrain and (reason := why_due(self._site, time.time())):
                self._retrain(reason, stop)

    def _report(self, stop: threading.Event) -> None:
        if month := report_due(self._site, time.time()):
            path = report_path(self._site, month).absolute()
            options = "--month", month.stem, "--send", "--out", str(path)
            if failure := self._run_command("report", stop, *options):
                raise OSError(f"The monthly report failed, and will be tried again in an hour. {failure}")

    def _retrain(self, reason: str, stop: threading.Event) -> None:
        try:
            with self._registry.retraining():
                previous_pass = self._registry.last_pass()
        except RegistryBusy:
            return
        log.info("%s: retraining, as %s.", self._site.name, reason)
        # If even the failure cannot be recorded, the pass stays due. This pause stops it repeating at once.
        self._retraining_paused_until_s = time.monotonic() + _PAUSE_AFTER_UNRECORDED_FAILURE_S
        failure = self._run_command("retrain", stop)
        if failure and self._registry.last_pass() == previous_pass:
            self._registry.note(
                RegistryEvent(event="failed", by=RETRAIN, reason=failure, needs_a_person=True)
            )
        self._retraining_paused_until_s = -math.inf
        if (last := self._registry.last_pass()) and last != previous_pass:
            log.info("%s: retraining: %s %s. %s", self._site.name, last.event, last.version, last.reason)

    def _run_command(self, command: str, stop: threading.Event, *options: str) -> str | None:
        """Waits for its turn, runs `twin COMMAND SITE`, and returns the reason if that failed."""
        while not _ONE_JOB_AT_A_TIME.acquire(timeout=0.2):
            if stop.is_set():
                return None
        try:
            return run_in_background([command, str(self._site.folder.absolute()), *options], stop)
        finally:
            _ONE_JOB_AT_A_TIME.release()
