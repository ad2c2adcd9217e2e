"""Brings the slow loop's results to a running monitor: new model versions, and structural change alarms.

It polls the site's files, so it does not matter whether the service, a cron job or a person changed them.
"""

import logging
import math
import threading
import time
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from streams.background import repeat
from twin.config.site import Site
from twin.errors import USER_ERRORS
from twin.journal.entries import Switch
from twin.registry.registry import ModelRegistry
from twin.results import Condition
from twin.service.journal_applier import JournalApplier
from twin.service.system_alarms import SystemAlarms
from twin.tracking import standing
from twin.tracking.database import database_path

_RETRY_VERSION_S = 60.0  # before a version that could not be loaded is tried again

log = logging.getLogger(__name__)


class ModelWatcher:
    """`submit` hands an entry to the site's loop, and returns once the loop has applied it."""

    def __init__(
        self,
        site: Site,
        applier: JournalApplier,
        system_alarms: SystemAlarms,
        submit: Callable[[Switch | Condition], None],
        poll_s: float,
    ) -> None:
        self._site, self._applier, self._alarms = site, applier, system_alarms
        self._submit, self._poll_s = submit, poll_s
        self._registry = ModelRegistry(site.folder)
        # Each of these reads its file again only when the file's stamp has changed.
        self._change_status = lru_cache(1)(lambda _stamp: standing(site))
        self._last_pass = lru_cache(1)(lambda _stamp: self._registry.last_pass())
        self._tried_version, self._tried_s = "", -math.inf
        self._reported_change: tuple[object, ...] | None = None

    def run(self, stop: threading.Event) -> None:
        repeat(self._poll, stop, self._poll_s)

    def _poll(self) -> None:
        with self._alarms.catching("retraining", "structural change"):
            self._report_structural_change()
        with self._alarms.catching("retraining", "versions"):
            self._switch_to_current_version()
            self._report_last_pass()

    def _switch_to_current_version(self) -> None:
        applier, version = self._applier, self._registry.current
        if not version or version == applier.target_version:
            self._alarms.clear("retraining", "version")
            return
        if version == self._tried_version and time.monotonic() < self._tried_s + _RETRY_VERSION_S:
            return
        self._tried_version, self._tried_s = version, time.monotonic()
        try:
            # A site that has lost its [structure] may have nothing left of the version to use.
            if applier.prepare(version) != applier.target_version:
                self._submit(Switch(version))
                log.info("%s: version %s takes over.", self._site.name, version)
        except USER_ERRORS as error:
            in_use = applier.target_version or "the filter alone"
            problem = f"Version {version} cannot be used, so {in_use} runs on. {error}"
            self._alarms.set("retraining", "version", "warning", problem)
            return
        if applier.target_version == version:
            self._tried_version = ""

    def _report_structural_change(self) -> None:
        status = self._change_status(_file_stamp(database_path(self._site.folder)))
        monitor = self._applier.monitor
        condition = status.condition(monitor.clock_ns or time.time_ns())
        change = (condition.level, condition.subject, condition.message, condition.unarmed_reason)
        if change == self._reported_change:
            return
        raised = {alarm.rule for alarm in monitor.active_alarms if alarm.stands}
        if condition.level or condition.unarmed_reason or condition.rule in {*raised, *monitor.unarmed}:
            self._submit(condition)
        self._reported_change = change

    def _report_last_pass(self) -> None:
        last = self._last_pass(_file_stamp(self._registry.folder / "history.jsonl"))
        if last and last.needs_a_person:
            self._alarms.set("retraining", "last pass", "notice", f"Retraining {last.event}: {last.reason}")
        else:
            self._alarms.clear("retraining", "last pass")


def _file_stamp(path: Path) -> tuple[float, ...]:
    """Returns a value that changes with the file, and also once a minute, as file times may be coarse."""
    minute = time.monotonic() // 60
    try:
        status = path.stat()
    except FileNotFoundError:
        return (minute,)
    return minute, status.st_mtime_ns, status.st_size
