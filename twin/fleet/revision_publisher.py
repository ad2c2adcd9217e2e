"""Publishes a site's revised estimates. They have their own topic, as the live ones come once, in order."""

import logging
import threading
from contextlib import suppress

from streams.background import LogOnce, repeat
from streams.block import SECOND_NS
from twin.fleet.clients import Message
from twin.fleet.messages import estimate_messages
from twin.sinks.outbox import Outbox
from twin.store import Store, parts
from twin.store.index import DAY_S
from twin.store.revision_index import next_revised
from twin.util.atomic_write import atomic_write

_POLL_S, _SENDING_POLL_S = 2.0, 0.1

log = logging.getLogger(__name__)


class RevisionPublisher:
    """Reads a period at a time from the store. Its bookmark passes only those that Kafka has taken."""

    def __init__(self, store: Store, outbox: Outbox[Message]) -> None:
        self._store, self._outbox = store, outbox
        self._bookmark = store.folder / "revisions-published"
        self._saved_day = 0.0
        with suppress(OSError, ValueError):  # Without it they are all published again.
            self._saved_day = float(self._bookmark.read_bytes())
        self._queued_day = self._saved_day

    def run(self, stop: threading.Event) -> None:
        failures, problem = LogOnce(log), f"{self._store.site.name}: its revisions must wait"
        repeat(self.step, stop, _POLL_S, on_failure=lambda error: failures.report(f"{problem}: {error!r}"))

    def step(self) -> float:
        """Returns the pause before the next step, in seconds."""
        if self._outbox:
            return _SENDING_POLL_S
        if self._queued_day != self._saved_day:
            with atomic_write(self._bookmark) as scratch:
                scratch.write_text(repr(self._queued_day), encoding="utf-8")
            self._saved_day = self._queued_day
        if not (period := next_revised(self._store.index, self._saved_day)):
            return _POLL_S
        name, revised_ns = self._store.site.name, round(period.stored_day * DAY_S * SECOND_NS)
        for quantity in self._store.quantities():
            table = self._store.estimates(period.start_ns, period.end_ns, quantity=quantity)
            for estimates in parts.to_estimates(table.filter("hindsight"), quantity):
                self._outbox.add(estimate_messages(name, estimates, revised_ns))
        self._queued_day = period.stored_day
        return _SENDING_POLL_S
