"""Handles the messages of a partition that belong to none of the sites on it."""

import logging
import threading
import time
from collections.abc import Callable, Container
from contextlib import ExitStack, closing

from streams.background import repeat
from streams.sources.message import LARGEST_BYTES
from twin.fleet.clients import UNREADABLE, Admin, Message, partition_of
from twin.fleet.messages import DRILL, FORWARDED, SOURCE, SOURCE_PROBLEM, dead_letter
from twin.fleet.partition_reader import PartitionReader, Subscription
from twin.fleet.topic_sender import RETRY_S, memory_outbox
from twin.fleet.worker_context import WorkerContext

# The offset is committed at the shorter interval after misrouted messages, and otherwise at the longer one.
_BUSY_COMMIT_S, _IDLE_COMMIT_S = 1.0, 30.0

log = logging.getLogger(__name__)


class MisroutedMessageHandler:
    """Forwards a known site's message to its own partition, and makes a dead letter of any other.

    Forwarding is needed because Kafka's clients differ in how they hash a key. The handler has no journal, so
    it commits its offset to Kafka.
    """

    def __init__(
        self,
        context: WorkerContext,
        reader: PartitionReader,
        partition_count: int,
        site_keys: Callable[[], Container[bytes]],
    ) -> None:
        cluster = context.cluster
        self._cluster, self._senders, self._site_keys = cluster, context.senders, site_keys
        self._partition, self._partition_count = reader.partition, partition_count
        self._group = f"{cluster.prefix}.strays"
        self._subscription = Subscription(reader, self._is_misrouted)
        self._outboxes = {cluster.samples: memory_outbox(), cluster.dead_letters: memory_outbox()}

    def run(self, stop: threading.Event) -> None:
        with ExitStack() as stack:
            stack.callback(self._subscription.close)
            for topic, outbox in self._outboxes.items():
                self._senders[topic].attach(outbox)
                stack.callback(self._senders[topic].detach, outbox)
            repeat(
                lambda: self._consume(stop),
                stop,
                RETRY_S,
                on_failure=lambda error: log.debug("%s", error),
                retry_on=ConnectionError,
            )

    def _consume(self, stop: threading.Event) -> None:
        with closing(Admin(self._cluster)) as admin:
            committed = admin.committed(self._group, self._cluster.samples).get(self._partition, 0)
        committed_s = time.monotonic()
        self._subscription.open(committed)
        for messages, next_offset in self._subscription.batches(stop):
            for message in messages:
                self._route(message)
            while not self._is_all_sent():
                if stop.wait(RETRY_S):
                    return
            interval_s = _BUSY_COMMIT_S if messages else _IDLE_COMMIT_S
            if next_offset != committed and time.monotonic() - committed_s >= interval_s:
                if self._commit(next_offset):
                    committed = next_offset
                committed_s = time.monotonic()
        if self._subscription.offset != committed:
            self._commit(self._subscription.offset)

    def _is_all_sent(self) -> bool:
        return all(
            self._senders[topic].wait_until_sent(outbox, RETRY_S) for topic, outbox in self._outboxes.items()
        )

    def _commit(self, offset: int) -> bool:
        try:
            with closing(Admin(self._cluster)) as admin:
                admin.commit(self._group, self._cluster.samples, {self._partition: offset})
        except ConnectionError:
            return False
        return True

    def _is_misrouted(self, message: Message) -> bool:
        key = message.key or b""
        return key not in self._site_keys() or partition_of(key, self._partition_count) != self._partition

    def _route(self, message: Message) -> None:
        if reason := self._reason_to_reject(message):
            self._outboxes[self._cluster.dead_letters].add([dead_letter(message, self._partition, reason)])
            return
        headers = {
            name: message.headers[name][:500]
            for name in (SOURCE, SOURCE_PROBLEM, DRILL)
            if name in message.headers
        }
        headers[FORWARDED] = str(self._partition)
        self._outboxes[self._cluster.samples].add([Message(message.key, message.value, headers)])

    def _reason_to_reject(self, message: Message) -> str | None:
        if UNREADABLE in message.headers:
            return "Its batch is damaged, or has a header whose name is not UTF-8. Mend its producer."
        if not message.key:
            return "It has no key. Give it the name of its site."
        if message.key not in self._site_keys():
            name = message.key[:200].decode(errors="replace")
            return f"No site is named {name!r}. Correct the key, or add the site."
        if FORWARDED in message.headers:
            return "It was sent on to its site's partition, and the number of partitions has changed since."
        if len(message.value) > LARGEST_BYTES:
            return f"The message is larger than {LARGEST_BYTES // 10**6} MB. Send fewer samples at a time."
        return None
