"""The gateway: live sources fill each site's spool, and one thread sends the spools to Kafka."""

import logging
import math
import time
from collections.abc import Iterator, Sequence

from streams import wire
from twin.config.site import Site
from twin.fleet.clients import Message
from twin.fleet.messages import DRILL, SOURCE, SOURCE_PROBLEM, key_of
from twin.fleet.settings import Cluster
from twin.fleet.spool import open_spool
from twin.fleet.topic_sender import TopicSender, TopicWriter
from twin.service.ingest import IngestBatch, IngestQueue, SourceIngest
from twin.service.sources import all_sources
from twin.service.system_alarms import SystemAlarms
from twin.store import data_folder

# A worker that takes a site over clears the alarm of a source unless it is told again that the source is out.
_REMIND_S = 4.0
_BATCH_MESSAGES, _BATCH_BYTES = 500, 1_000_000

log = logging.getLogger(__name__)


class _GatewayIngest(SourceIngest):
    """Remembers why its source is out, so that the gateway can tell the site's worker."""

    source_problem = ""

    def report(self, problem: str | None) -> None:
        self.source_problem = problem or ""
        super().report(problem)


class SiteGateway:
    """One site's part of the gateway. A source's input is acknowledged once it is in the spool."""

    def __init__(self, site: Site) -> None:
        folder = data_folder(site)
        self.site, self._key, self._spool_path = site, key_of(site.name), folder / "spool.sqlite"
        self.spool = open_spool(self._spool_path, self._key)
        self._alarms = SystemAlarms(site.name)
        queue = IngestQueue(self._put, lambda: self.is_spool_open, self._alarms, folder / "set-aside")
        self._ingests = [_GatewayIngest(site, source, queue) for source in all_sources(site)]
        self.ingests: list[SourceIngest] = list(self._ingests)
        self._reported: dict[str, str] = {}  # each source's problem, or "" if it has none
        self._reported_s = -math.inf

    @property
    def is_spool_open(self) -> bool:
        return not self.spool.write_failure

    def report_sources(self) -> None:
        """Tells the site's worker, through the spool, which sources are out, so that it raises the alarm."""
        problems = {
            ingest.source.name: ingest.source_problem
            for ingest in self._ingests
            if ingest.source.type != "http"
        }
        is_reminder_due = time.monotonic() - self._reported_s >= _REMIND_S and not self.spool
        messages = [
            Message(self._key, b"", {SOURCE: name, SOURCE_PROBLEM: problem[:500]})
            for name, problem in problems.items()
            if problem != self._reported.get(name) or (problem and is_reminder_due)
        ]
        if messages:
            self.spool.add(messages)
            self._reported, self._reported_s = problems, time.monotonic()

    def check_spool(self) -> None:
        if failure := self.spool.write_failure:
            problem = (
                f"{self._spool_path} cannot be written ({failure}), so no input is acknowledged. Make room."
            )
            self._alarms.set("disk-space", "spool", "critical", problem)
        else:
            self._alarms.clear("disk-space", "spool")

    def _put(self, batch: IngestBatch) -> None:
        headers, is_on_disk = {SOURCE: batch.ingest.source.name}, False
        if batch.is_drill:
            headers[DRILL] = ""
        try:
            values = wire.encode(batch.raw_blocks)
            entries = self.spool.add(Message(self._key, value, headers) for value in values)
            is_on_disk = any(entry.is_on_disk for entry in entries)
        finally:
            batch.kept.set_result(is_on_disk)
            batch.unused_rows.set_result((0, 0))


class SamplesWriter(TopicWriter):
    """Writes to the samples' topic, which it creates if need be, and logs when an outage begins and ends."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, cluster.samples, creates_topic=True)
        self._is_failing = False

    def send(self, messages: Sequence[Message]) -> None:
        try:
            super().send(messages)
        except ConnectionError as error:
            if not self._is_failing:
                log.warning("%s. Samples wait, and it is tried again.", error)
            self._is_failing = True
            raise
        if self._is_failing:
            log.info("%s takes samples again.", self.cluster)
        self._is_failing = False


class Gateway(TopicSender):
    """Sends all sites' spools. It ends with one more attempt, for what the sources gave as they stopped."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(SamplesWriter(cluster), _BATCH_MESSAGES, _BATCH_BYTES, sends_on_stop=True)
        self.sites: list[SiteGateway] = []
        self.last_attempt_s = time.monotonic()

    def add_site(self, site: SiteGateway) -> None:
        self.sites.append(site)
        self.attach(site.spool)

    def metrics(self) -> Iterator[tuple[str, str, float]]:
        """Yields each metric's name, its site and its value."""
        for gateway in self.sites:
            site_name = gateway.site.name
            for name in ("deliveries", "samples", "set_aside"):
                yield f"gateway_{name}", site_name, sum(ingest.counts[name] for ingest in gateway.ingests)
            yield "spooled", site_name, len(gateway.spool)
            yield "spool_open", site_name, gateway.is_spool_open

    def send_pending(self) -> float:
        self.last_attempt_s = time.monotonic()
        for site in self.sites:
            site.report_sources()
            site.check_spool()
        return super().send_pending()
