"""Delivers alarm events at least once, in the background, through outages and restarts.

A route is one webhook or one e-mail address. Each route has its own thread, so that none waits for another.
All routes share `outbox.sqlite`, which also remembers what has been delivered, so that an event which the
journal repeats after a restart is not sent again. A spare copy of that file makes good its loss.
"""

import json
import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, Self

from streams.background import Backoff
from twin.config.notify import Email, Webhook
from twin.config.site import Site
from twin.errors import SiteError
from twin.results import AlarmEvent
from twin.sinks.notify.senders import DeliveryError, EventSender, senders_for
from twin.sinks.outbox import Entry, Outbox, OutboxSender, OutboxTable, Row
from twin.util.sqlite_file import SqliteFile, SqliteFormat
from twin.util.state_codec import from_tagged, to_tagged

FORMAT_VERSION = 1

_SCHEMA = """
-- A row has no event once it is delivered.
CREATE TABLE IF NOT EXISTS letters (route TEXT, id TEXT, event TEXT, PRIMARY KEY (route, id));
"""
_MERGE = """
INSERT INTO letters VALUES (?, ?, ?)
ON CONFLICT DO UPDATE SET event = NULL WHERE excluded.event IS NULL AND event IS NOT NULL
"""
_FORMAT = SqliteFormat(FORMAT_VERSION, _SCHEMA, "Move it away, and its copy is used.", lock_timeout_s=5.0)
_LONGEST_WAIT_S = 60.0
_LONGEST_WAIT_AFTER_REFUSAL_S = 300.0
_RETRIES_IN_ORDER = 2  # A refused notification is retried this often before later ones may pass it.
_SHUTDOWN_S = 2.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Backlog:
    """The state of one route."""

    name: str
    waiting: int
    delivered: int
    problem: str  # It is empty if nothing that waits has failed.


class Notification(NamedTuple):
    route: str
    event: AlarmEvent
    is_drill: bool


@dataclass(eq=False)
class _Scheduled:
    """A notification that waits, with the time of its next attempt."""

    entry: Entry[Notification]
    failures: int = 0
    due_s: float = 0.0
    is_refused: bool = False


class _Route(OutboxSender):
    """Sends one route's notifications in order, except that one which the server refuses holds up no other.

    Each notification has its own exponential backoff, and none is ever given up.
    """

    retry_on = DeliveryError

    def __init__(
        self,
        name: str,
        recipient: Webhook | Email,
        sender: EventSender,
        acknowledge: Callable[[Entry[Notification]], None],
        first_wait_s: float,
    ) -> None:
        super().__init__(retry_s=0, sends_on_stop=True)
        self.name, self.recipient = name, recipient
        self.known_ids: set[str] = set()  # of the events that wait or have been delivered
        self._sender, self._acknowledge, self._first_wait_s = sender, acknowledge, first_wait_s
        self._lock = threading.Lock()
        self._waiting: list[_Scheduled] = []

    def schedule(self, entry: Entry[Notification]) -> None:
        with self._lock:
            self._waiting.append(_Scheduled(entry))
        self.wake()

    def backlog(self) -> Backlog:
        with self._lock:
            waiting = len(self._waiting)
        problem = "" if self.has_recovered() else self.problem or ""
        return Backlog(self.name, waiting, len(self.known_ids) - waiting, problem)

    def send_pending(self) -> float:
        while scheduled := self._next_due():
            if (wait_s := scheduled.due_s - time.monotonic()) > 0:
                return wait_s
            try:
                self._deliver(scheduled.entry.item)
            except DeliveryError as failure:
                self._postpone(scheduled, failure)
                raise
            self._acknowledge(scheduled.entry)
            with self._lock:
                self._waiting.remove(scheduled)
        return _LONGEST_WAIT_S

    def describe(self, error: Exception) -> str:
        return str(error)

    def has_recovered(self) -> bool:
        with self._lock:
            return not any(scheduled.failures for scheduled in self._waiting)

    def _next_due(self) -> _Scheduled | None:
        with self._lock:
            in_order = [scheduled for scheduled in self._waiting if not scheduled.is_refused]
            refused = [scheduled for scheduled in self._waiting if scheduled.is_refused]
        return min(in_order[:1] + refused, key=lambda scheduled: scheduled.due_s, default=None)

    def _deliver(self, notification: Notification) -> None:
        try:
            self._sender.deliver(notification.event, notification.is_drill)
        except DeliveryError:
            raise
        except Exception as error:  # If the thread died, its recipient would get nothing, without an alarm.
            raise DeliveryError(f"it cannot be sent ({type(error).__name__})", is_refusal=True) from None

    def _postpone(self, scheduled: _Scheduled, failure: DeliveryError) -> None:
        if self.backlog().problem != str(failure):
            log.warning("Notifying %r failed: %s. It will be tried again.", self.name, failure)
        is_refused = failure.is_refusal and scheduled.failures >= _RETRIES_IN_ORDER
        backoff = Backoff(
            self._first_wait_s, _LONGEST_WAIT_AFTER_REFUSAL_S if is_refused else _LONGEST_WAIT_S
        )
        with self._lock:
            scheduled.due_s = time.monotonic() + max(backoff.pause_s(scheduled.failures), failure.wait_s)
            scheduled.failures += 1
            scheduled.is_refused = is_refused


class Notifier:
    """A context manager that sends a site's alarm events to its recipients while its block runs."""

    def __init__(self, site: Site, path: Path, first_wait_s: float = 1.0) -> None:
        """`path` is the outbox's file. The wait after a failure starts at `first_wait_s`, and doubles."""
        self._routes: dict[str, _Route] = {}
        for recipient in site.recipients:
            try:
                senders = senders_for(site.name, recipient)
            except SiteError as error:
                raise SiteError(f"{site.path}: notify '{recipient.name}': {error}.") from None
            for name, sender in senders.items():
                self._routes[name] = _Route(name, recipient, sender, self._acknowledge, first_wait_s)

        self._file = SqliteFile(path, _FORMAT)
        self._spare = SqliteFile(path.with_suffix(".spare.sqlite"), _FORMAT)
        _merge(self._spare, _rows(self._file))
        _merge(self._file, _rows(self._spare))
        self._outbox = Outbox(
            OutboxTable(self._file, "letters", _to_row, _from_row, _to_receipt, "event IS NOT NULL")
        )
        self._adding, self._stop = threading.Lock(), threading.Event()
        self._restore()
        self._threads = [
            threading.Thread(target=route.run, args=(self._stop,), name="notify", daemon=True)
            for route in self._routes.values()
        ]

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Gives what is due a moment to go out. The rest waits in the outbox for the next start."""
        self._stop.set()
        for route in self._routes.values():
            route.wake()
        deadline_s = time.monotonic() + _SHUTDOWN_S
        for thread in self._threads:
            thread.join(max(deadline_s - time.monotonic(), 0))
        self._flush()

    def add(self, events: Iterable[AlarmEvent], is_drill: bool = False) -> None:
        """Returns once the events are on the disk. An event that has been added before is ignored."""
        with self._adding:
            notifications = []
            for event in events:
                for route in self._routes.values():
                    if route.recipient.wants(event) and event.id not in route.known_ids:
                        route.known_ids.add(event.id)
                        notifications.append(Notification(route.name, event, is_drill))
            entries = self._outbox.add(notifications)
            self._flush()
            for entry in entries:
                self._routes[entry.item.route].schedule(entry)
            _merge(self._spare, list(map(_to_row, notifications)))

    def status(self) -> list[Backlog]:
        with self._adding:
            return [route.backlog() for route in self._routes.values()]

    def _restore(self) -> None:
        """Takes up what an earlier run left.

        An event that waits for a route which has been renamed or removed goes to each route that wants it and
        has not had it. If none wants it, it waits on.
        """
        for name, event_id, _ in _rows(self._file):
            if name in self._routes:
                self._routes[name].known_ids.add(event_id)
        orphans = []
        for entry in self._outbox.oldest():
            if entry.item.route in self._routes:
                self._routes[entry.item.route].schedule(entry)
            elif any(route.recipient.wants(entry.item.event) for route in self._routes.values()):
                orphans.append(entry)
        for is_drill, items in groupby((entry.item for entry in orphans), lambda item: item.is_drill):
            self.add((item.event for item in items), is_drill)
        if not self._outbox.write_failure:
            self._acknowledge(*orphans)

    def _acknowledge(self, *entries: Entry[Notification]) -> None:
        self._outbox.acknowledge(entries)
        self._flush()
        _merge(self._spare, [_to_receipt(entry.item) for entry in entries])

    def _flush(self) -> None:
        if failure := self._outbox.flush():
            log.warning(
                "%s cannot be written (%s). Notifications go on from memory.", self._file.path, failure
            )


def _rows(file: SqliteFile) -> list[Row]:
    if not file.has_tables():
        return []
    with file.opened() as database:
        return database.execute("SELECT route, id, event FROM letters ORDER BY rowid").fetchall()


def _merge(file: SqliteFile, rows: Sequence[Row]) -> None:
    """Adds rows to one copy of the outbox, unless its disk is full. A receipt replaces its event's row."""
    if rows:
        with suppress(OSError), file.transaction() as database:
            file.create_tables(database)
            database.executemany(_MERGE, rows)


def _to_row(notification: Notification) -> Row:
    fields = to_tagged(notification.event) | {"drill": notification.is_drill}
    return notification.route, notification.event.id, json.dumps(fields)


def _from_row(row: Row) -> Notification:
    route, _, text = row
    is_drill = (fields := json.loads(text)).pop("drill", False)
    return Notification(route, from_tagged(AlarmEvent, fields), is_drill)


def _to_receipt(notification: Notification) -> Row:
    return notification.route, notification.event.id, None
