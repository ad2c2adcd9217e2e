"""One site in a worker: the same `SiteRunner` as in `twin run`, with Kafka as its input and its output.

Each batch of samples carries the Kafka offset after it. That offset goes into the journal in the same record
as the samples, and into every checkpoint, so the next owner of the site's folder knows where to read on.
"""

import math
import random
import threading
import time
from dataclasses import replace

from models.outputs import DISPLACEMENT
from streams import wire
from streams.errors import MessageError
from twin.config.site import Site
from twin.config.sources import HttpSource
from twin.fleet.clients import Batch, Message
from twin.fleet.messages import (
    DRILL,
    SOURCE,
    SOURCE_PROBLEM,
    alarm_message,
    dead_letter,
    estimate_messages,
    key_of,
)
from twin.fleet.partition_reader import PartitionReader, Subscription
from twin.fleet.revision_publisher import RevisionPublisher
from twin.fleet.topic_sender import memory_outbox
from twin.fleet.worker_context import WorkerContext
from twin.results import Level, Results
from twin.service.ingest import IngestBatch, lateness_of
from twin.service.site_runner import SiteRunner
from twin.service.sources import all_sources, message_reader
from twin.service.transport import Transport
from twin.store import Store
from twin.web import RunningSite, ServiceStatus

_DEFAULT_SOURCE = "kafka"
# This is shorter than the site runner's grace period, so that its clock stops before an outage moves it on.
_CURRENT_S = 4.0
_LOSS_ALARM_S = 600.0  # The alarm about deleted messages stands for this long.
_RECORD_OFFSET_EVERY_S = 10.0
_MAX_UNSENT_BYTES = 32_000_000


def fed_by_kafka(site: Site) -> Site:
    """Replaces the sources, which the gateway runs, by passive ones that keep their settings."""
    sources = {_DEFAULT_SOURCE: HttpSource(name=_DEFAULT_SOURCE, type="http")}
    for source in all_sources(site):
        sources[source.name] = HttpSource(
            name=source.name, type="http", lateness_s=lateness_of(site, source), sensors=source.sensors
        )
    return site.model_copy(update={"sources": tuple(sources.values())})


class SiteSession(Transport):
    """Connects a site runner to Kafka, from the runner's opening to its closing."""

    runner: SiteRunner
    running: RunningSite
    alarm_after_s = math.inf  # `update_alarms` raises that alarm instead, because it knows the cause.

    def __init__(self, context: WorkerContext, site: Site, topic_id: str, reader: PartitionReader) -> None:
        cluster, key = context.cluster, key_of(site.name)
        self._context, self._site, self._partition = context, site, reader.partition
        self.lease_s = context.timeouts.lease_s
        self._stream = f"{topic_id}/{reader.partition}"
        # A worker that takes over repeats this much work for each site. It differs between sites, so that
        # they do not all write their checkpoints at once.
        self.most_work_s = random.uniform(0.4, 0.7)
        self.subscription = Subscription(reader, lambda message: message.key == key)
        self._outboxes = {
            cluster.alarms: memory_outbox(),
            cluster.estimates: memory_outbox(_MAX_UNSENT_BYTES),
            cluster.outputs: memory_outbox(_MAX_UNSENT_BYTES),
            cluster.revisions: memory_outbox(),  # It holds one period at most.
            cluster.dead_letters: memory_outbox(_MAX_UNSENT_BYTES),
        }
        self._unjournalled_from: int | None = None  # the offset of the first message that the disk refused
        self._recorded_offset, self._recorded_s = 0, time.monotonic()
        self._lost, self._lost_s = 0, -math.inf
        self._last_current_s = time.monotonic()

    def start(self, runner: SiteRunner) -> None:
        """Starts to read and to send. The runner has recovered, and has published its results once more."""
        self.runner, self.running = runner, replace(runner.running, status=self.status)
        self._sources = {
            ingest.source.name: (ingest, message_reader(self._site, ingest)) for ingest in runner.ingests
        }
        stream, _, offset = runner.source_offset.rpartition("/")
        self._recorded_offset = int(offset) if stream == self._stream else 0
        self.subscription.open(self._recorded_offset)
        self._last_current_s = time.monotonic()
        for topic, outbox in self._outboxes.items():
            self._context.senders[topic].attach(outbox)

    def close(self) -> None:
        self.subscription.close()
        for topic, outbox in self._outboxes.items():
            self._context.senders[topic].detach(outbox)

    def is_current(self) -> bool:
        is_recent = time.monotonic() - self.subscription.current_s < _CURRENT_S
        return self.subscription.has_caught_up and is_recent and self._context.end_offsets.is_settled

    def publish(self, results: Results) -> None:
        cluster, name = self._context.cluster, self._site.name
        self._outboxes[cluster.alarms].add(alarm_message(name, event) for event in results.alarms)
        for estimates in results.outputs:
            topic = cluster.estimates if estimates.quantity == DISPLACEMENT else cluster.outputs
            self._outboxes[topic].add(estimate_messages(name, estimates))

    def publish_revisions(self, store: Store, stop: threading.Event) -> None:
        RevisionPublisher(store, self._outboxes[self._context.cluster.revisions]).run(stop)

    def has_delivered(self) -> bool:
        cluster = self._context.cluster
        return all(map(self._wait_until_sent, (cluster.alarms, cluster.estimates, cluster.outputs)))

    def _wait_until_sent(self, topic: str) -> bool:
        sender = self._context.senders[topic]
        return sender.wait_until_sent(self._outboxes[topic], self._context.timeouts.delivery_s)

    def submit(self, batch: Batch) -> None:
        """Hands a batch from the subscription to the site runner."""
        ingest, _ = self._sources[_DEFAULT_SOURCE]
        if self._unjournalled_from is not None and ingest.durable:
            # The disk has room again, and Kafka still has what it refused.
            self.subscription.seek(self._unjournalled_from)
            self._unjournalled_from = None
            return
        for message in batch.messages:
            self._submit_message(message)
        # A quiet site records its offset too, or its next owner would read all other sites' messages since.
        offset = batch.next_offset
        if offset > self._recorded_offset and time.monotonic() - self._recorded_s >= _RECORD_OFFSET_EVERY_S:
            self._track(ingest.submit((), self._source_offset(offset)), offset, offset)

    def _submit_message(self, message: Message) -> None:
        source_name = message.headers.get(SOURCE, "")
        ingest, json_reader = self._sources.get(source_name) or self._sources[_DEFAULT_SOURCE]
        if SOURCE_PROBLEM in message.headers:
            ingest.report(message.headers[SOURCE_PROBLEM][:500] or None)
            return
        next_offset = message.offset + 1
        try:
            if message.value.startswith(wire.MAGIC):
                blocks = wire.decode(message.value, self._site.files.missing)
            else:
                blocks = json_reader.read(message.value, ingest.source.name)
            submitted = ingest.submit(blocks, self._source_offset(next_offset), DRILL in message.headers)
        except Exception as error:  # If this ended the site, the message would end it after every restart.
            reason = str(error) if isinstance(error, MessageError) else f"It could not be read: {error!r}"
            ingest.set_aside(reason, message.value)
            topic = self._context.cluster.dead_letters
            self._outboxes[topic].add([dead_letter(message, self._partition, reason)])
            self._wait_until_sent(topic)
            submitted = ingest.submit((), self._source_offset(next_offset))
        self._track(submitted, message.offset, next_offset)

    def _source_offset(self, offset: int) -> str:
        """Returns the place to read on from. It does not pass a message that the journal lacks."""
        return f"{self._stream}/{offset if self._unjournalled_from is None else self._unjournalled_from}"

    def _track(self, submitted: IngestBatch, offset: int, next_offset: int) -> None:
        def note_if_not_journalled(_: object) -> None:
            if not submitted.kept.result() and self._unjournalled_from is None:
                self._unjournalled_from = offset

        self._recorded_offset, self._recorded_s = next_offset, time.monotonic()
        submitted.kept.add_done_callback(note_if_not_journalled)

    def update_alarms(self) -> None:
        """Raises and clears the site's system alarms about Kafka."""
        now_s = time.monotonic()
        self._update_input_alarm(now_s)
        self._update_loss_alarm(now_s)
        alarms, context = self.runner.system_alarms, self._context
        for topic, sender in context.senders.items():
            if (problem := sender.problem) and context.end_offsets.is_connected:
                alarms.set("notification", topic, "warning", problem, context.timeouts.critical_s)
            else:
                alarms.clear("notification", topic)

    def _update_input_alarm(self, now_s: float) -> None:
        """While the input is not current, the clock stops and silence raises no alarm, so this does."""
        alarms = self.runner.system_alarms
        end_offsets, timeouts = self._context.end_offsets, self._context.timeouts
        stopped_s, behind_s = now_s - self._last_current_s, now_s - self.subscription.current_s
        if self.is_current():
            self._last_current_s = now_s
            alarms.clear("source", "Kafka")
        elif end_offsets.age_s >= timeouts.warning_s:
            cause = end_offsets.problem or f"{self._context.cluster} does not answer"
            level: Level = "critical" if stopped_s >= timeouts.critical_s else "warning"
            alarms.set("source", "Kafka", level, f"No samples can be read. {cause}.")
        elif stopped_s >= timeouts.critical_s and behind_s >= timeouts.critical_s / 2:
            problem = (
                f"The worker is {self.subscription.lag:,} messages behind Kafka. Alarms are not current."
            )
            alarms.set("source", "Kafka", "critical", problem)
        elif stopped_s >= 2 * timeouts.critical_s:
            problem = "Kafka has not answered steadily for minutes, so a silent sensor would raise no alarm."
            alarms.set("source", "Kafka", "critical", problem)

    def _update_loss_alarm(self, now_s: float) -> None:
        alarms = self.runner.system_alarms
        if self.subscription.lost > self._lost:
            self._lost, self._lost_s = self.subscription.lost, now_s
            problem = (
                "Kafka deleted messages before they were read. Raise the retention of the samples' topic."
            )
            alarms.set("source", "Kafka's retention", "warning", problem)
        elif now_s - self._lost_s > _LOSS_ALARM_S:
            alarms.clear("source", "Kafka's retention")

    @property
    def is_stuck(self) -> bool:
        """Whether the site's loop hangs, or its subscription stands still although Kafka has more for it."""
        hung_s = self._context.timeouts.hung_s
        waited_s = time.monotonic() - max(self.subscription.moved_s, self.subscription.current_s)
        has_work = self._context.end_offsets.is_settled and self.subscription.lag > 0
        return self.runner.status().idle_s >= hung_s or (has_work and waited_s >= hung_s)

    def status(self) -> ServiceStatus:
        status, outboxes = self.runner.status(), self._outboxes.values()
        gauges = {"kafka_lag": self.subscription.lag, "kafka_unsent": sum(map(len, outboxes))}
        counters = {"kafka_dropped": sum(outbox.dropped for outbox in outboxes)}
        return replace(status, gauges={**status.gauges, **gauges}, counters={**status.counters, **counters})
