"""What a running site needs to know of the transport, HTTP or Kafka, that carries its input and results."""

import math
import threading
import time

from twin.results import Results
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.store import Store


class Transport:
    """The base class serves for a site whose input is never held up and whose results go nowhere else."""

    most_work_s = math.inf  # the CPU time that a restart may have to repeat
    lease_s: float | None = None  # for how long its process may freeze before another takes the site
    alarm_after_s = DEFAULT_SETTINGS.unread_input_s  # for how long it may lag before an alarm is raised

    def is_current(self) -> bool:
        """Says whether all input so far has been delivered. If not, a lack of samples is not silence."""
        return True

    def publish(self, results: Results) -> None:
        """Takes results without waiting. After a restart it gets all those since the checkpoint again."""

    def publish_revisions(self, store: Store, stop: threading.Event) -> None:
        """Passes on the revisions that reach the store, until `stop` is set. It has a thread of its own."""

    def has_delivered(self) -> bool:
        """Says whether all that was published before this call has arrived. It may wait a little."""
        return True


class HttpTransport(Transport):
    """It is current while the HTTP server's heartbeat is.

    Posts go unread before the server listens, after it stops, and while it is starved of CPU time.
    """

    def __init__(self, settings: ServiceSettings) -> None:
        self.alarm_after_s = settings.unread_input_s
        self._timeout_s = settings.heartbeat_timeout_s
        self._heartbeat_s = -math.inf

    def heartbeat(self, at_s: float) -> None:
        """Notes that the server ran at `at_s`, by `time.monotonic`, which all processes share."""
        self._heartbeat_s = at_s

    def is_current(self) -> bool:
        return time.monotonic() - self._heartbeat_s < self._timeout_s
