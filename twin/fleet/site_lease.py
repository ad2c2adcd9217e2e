"""Runs one site for as long as a worker owns it. A lease on the site's folder keeps any other worker out."""

import logging
import math
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

from streams.background import LogOnce, repeat
from twin.config.site_file import load_site
from twin.errors import USER_ERRORS
from twin.fleet.discovery import WorkerAddressFile
from twin.fleet.partition_reader import PartitionReader
from twin.fleet.site_session import SiteSession, fed_by_kafka
from twin.fleet.worker_context import WorkerContext
from twin.journal.input_log import Journal
from twin.service.site_runner import SiteInUse, open_site_runner
from twin.util.lease import LeaseLost, LeaseWatcher

_ROUND_S, _RETRY_S = 0.4, 5.0

log = logging.getLogger(__name__)


def fence_off(data: Path, watcher: LeaseWatcher) -> None:
    """Takes a site's data folder from a frozen worker, and leaves it as if that worker had been killed."""
    journal = Journal(data / "journal")
    for locks in (*data.glob("*.sqlite-shm"), *data.glob("*.lock")):  # These are made anew when needed.
        locks.unlink()
    segments = map(journal.path, journal.unstored_numbers())
    notes = (*journal.folder.glob("*.answers"), *journal.folder.glob("*.acknowledged"))
    watcher.fence([*segments, *notes, *data.glob("*.sqlite*")])


class SiteLease:
    """`run` holds the site until it is stopped, and opens the site again after any fault."""

    def __init__(
        self, context: WorkerContext, name: str, folder: Path, topic_id: str, reader: PartitionReader
    ) -> None:
        self.name = name
        self.session: SiteSession | None = None  # while the site runs
        self.has_tried = False
        self._context, self._folder, self._topic_id, self._reader = context, folder, topic_id, reader
        self._address_file, self._log_once = WorkerAddressFile(folder), LogOnce(log)
        self._was_cut_off = False
        self._watcher = LeaseWatcher(folder / "data" / "lock", context.timeouts.lease_s)

    def run(self, stop: threading.Event) -> None:
        repeat(lambda: self._try_to_hold(stop), stop, _ROUND_S)

    def _try_to_hold(self, stop: threading.Event) -> float:
        """Returns the pause before the next try."""
        try:
            if self._context.end_offsets.is_connected:  # Otherwise the partition may be another's by now.
                self._hold(stop)
        except SiteInUse:
            self._fence_if_frozen()
            self._address_file.request_handover()
            problem = "its last worker, or a twin run, still holds it."
            self._log_once.report(f"{self.name} cannot run yet: {problem}", logging.INFO)
        except LeaseLost as error:  # The address is its successor's by now.
            log.warning("%s", error)
            return _RETRY_S
        except Exception as error:  # One site's fault must not end the others.
            is_expected = isinstance(error, (*USER_ERRORS, OSError))
            problem = str(error) if is_expected else repr(error)
            self._log_once.report(f"{self.name} cannot run yet: {problem}", logging.ERROR, not is_expected)
            self._address_file.write(problem=problem)
            return _RETRY_S
        finally:
            self.has_tried = True
        return _ROUND_S

    def _hold(self, stop: threading.Event) -> None:
        context, failed = self._context, threading.Event()
        site = fed_by_kafka(load_site(self._folder))
        with ExitStack() as stack:
            session = stack.enter_context(closing(SiteSession(context, site, self._topic_id, self._reader)))
            opening = open_site_runner(site, failed, session, context.schedules, settings=context.service)
            session.start(stack.enter_context(opening))
            stack.callback(self._remove_address, session)
            stack.callback(setattr, self, "session", None)
            self.session, self.has_tried = session, True
            offset, partition = session.subscription.offset, self._reader.partition
            log.info("%s runs here, from offset %d of partition %d.", self.name, offset, partition)
            checked_s = -math.inf
            for batch in session.subscription.batches(stop):
                session.submit(batch)
                if time.monotonic() - checked_s >= _ROUND_S:
                    checked_s = time.monotonic()
                    session.runner.durable.check_lease()
                    session.update_alarms()
                    self._address_file.write(url=context.url)
                    if failed.is_set() or self._is_replaced():
                        break
        log.info("%s is handed over.", self.name)

    def _remove_address(self, session: SiteSession) -> None:
        session.runner.durable.check_lease()
        self._address_file.remove()

    def _fence_if_frozen(self) -> None:
        try:
            if self._watcher.has_expired():
                log.warning("%s is taken from its last worker, which is frozen or gone.", self.name)
                fence_off(self._folder / "data", self._watcher)
        except OSError as error:
            self._log_once.report(f"{self.name} cannot be taken from its last worker: {error}")

    def _is_replaced(self) -> bool:
        """Says whether another worker has asked for the site while this one has been cut off from Kafka."""
        was_cut_off, self._was_cut_off = self._was_cut_off, not self._context.end_offsets.is_connected
        if not self._was_cut_off:
            return False
        # A request from before the outage is taken too, and so discarded.
        is_asked_for = self._address_file.take_handover_request()
        return was_cut_off and is_asked_for
