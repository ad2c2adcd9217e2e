"""The Faust app that makes a worker a member of its consumer group, and so decides which partitions it has.

Faust keeps no state, commits no offset and fetches no samples: each site must be read from the offset in its
own journal, which `partition_reader.py` does.
"""

import asyncio
import logging
import tempfile
import threading
from collections.abc import Callable
from typing import Any

import faust

from twin.fleet.clients import LARGEST_RECORD_BYTES
from twin.fleet.settings import Cluster

# After this much silence, Kafka gives a worker's partitions to the others. Brokers allow no less by default.
_SESSION_S = 6.0

_SHUTDOWN_S = 5.0

log = logging.getLogger(__name__)

for _name in ("faust", "mode", "aiokafka"):  # They log every retry, where the worker logs a problem once.
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())


class _WithoutProducer(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka_producer = False


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _WithoutProducer
    logger = logging.getLogger("faust.app")


def stay_in_group(
    cluster: Cluster, on_assignment: Callable[[frozenset[int] | None], None], stop: threading.Event
) -> None:
    """Runs until `stop` is set, and raises a `ConnectionError` if Faust fails.

    `on_assignment` is given the worker's partitions, and None while the group rebalances.
    """

    async def assigned(app: Any, topic_partitions: Any, **_: object) -> None:
        await _pause_fetching(app)
        on_assignment(frozenset(number for topic, number in topic_partitions if topic == cluster.samples))

    async def revoked(*_: object, **__: object) -> None:
        on_assignment(None)

    async def run(folder: str) -> None:
        app = _app(cluster, folder)
        samples = app.topic(cluster.samples, key_serializer="raw", value_serializer="raw", acks=False)
        app.agent(samples, name="samples")(_discard)
        app.on_partitions_assigned.connect(assigned)
        app.on_partitions_revoked.connect(revoked)
        starting = asyncio.create_task(app.start())
        try:
            while not (stop.is_set() or app.should_stop or (starting.done() and starting.exception())):
                await asyncio.sleep(0.2)
            if not stop.is_set():
                raise ConnectionError(f"Faust has stopped: {app.crash_reason or starting.exception()!r}")
        finally:
            on_assignment(None)
            await asyncio.wait([asyncio.create_task(app.stop())], timeout=_SHUTDOWN_S)

    with tempfile.TemporaryDirectory(prefix="twin-") as folder:
        asyncio.run(run(folder))


async def _discard(stream: Any) -> None:
    """This agent subscribes the app to the topic. It gets only what arrives before a partition is paused."""
    async for event in stream.events():
        log.debug("Faust fetched offset %d of partition %d.", event.message.offset, event.message.partition)


async def _pause_fetching(app: Any) -> None:
    """Pauses the partitions in aiokafka, on its own thread.

    Faust's public `pause_partitions` will not do: aiokafka prefetches regardless, and Faust resumes every
    partition after a rebalance.
    """
    thread = app.consumer._thread
    await thread.call_thread(lambda: thread._consumer.pause(*thread._consumer.assignment()))


def _app(cluster: Cluster, folder: str) -> Any:
    credentials = faust.SSLCredentials(cluster.tls) if cluster.tls else None
    if login := cluster.login:
        credentials = faust.SASLCredentials(
            username=login.username,
            password=login.password,
            ssl_context=cluster.tls,
            mechanism=login.mechanism,
        )
    return _App(
        f"{cluster.prefix}.workers",
        broker=[f"kafka://{address}" for address in cluster.brokers],
        broker_credentials=credentials,
        broker_client_id="bridgetwin",
        broker_session_timeout=_SESSION_S,
        broker_heartbeat_interval=0.5,
        broker_rebalance_timeout=2 * _SESSION_S,
        broker_request_timeout=3 * _SESSION_S,
        consumer_auto_offset_reset="latest",
        consumer_max_fetch_size=LARGEST_RECORD_BYTES,
        consumer_metadata_max_age_ms=30_000,
        stream_wait_empty=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
        web_enabled=False,
        datadir=folder,
    )
