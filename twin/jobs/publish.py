"""`twin publish`: sends a site's live sources, or its recorded files, to Kafka."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, ClassVar

from fastapi import Response

from streams import wire
from streams.background import repeat
from streams.sources.sink import run_with_backoff
from twin.config.site import Site
from twin.config.site_file import load_site
from twin.errors import USER_ERRORS, SiteError
from twin.fleet.clients import AccessRefused, Message
from twin.fleet.gateway import Gateway, SamplesWriter, SiteGateway
from twin.fleet.health_endpoints import health_application, metrics
from twin.fleet.messages import DRILL, key_of
from twin.fleet.settings import Cluster
from twin.fleet.site_catalog import SiteCatalog
from twin.fleet.topic_sender import RETRY_S
from twin.jobs.drill import check_pace, paced
from twin.service.http_ingest import samples_router
from twin.service.http_queue import http_queues
from twin.service.site_runner import SiteInUse
from twin.service.sources import source_reader
from twin.site.recordings import Recordings
from twin.util.progress import Progress, ignore_progress
from twin.util.threads import Threads
from twin.web import access_for
from twin.web.access import LOOPBACK
from twin.web.running import HUNG_AFTER_S
from twin.web.server import serve_application

_GIVE_UP_AFTER_S = 600.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Published:
    """What `publish_files` has sent."""

    TAG: ClassVar[str] = "Published"
    topic: Annotated[str, "topic"]
    rows: Annotated[int, "rows"]
    messages: Annotated[int, "messages"]
    notes: Annotated[list[str], "notes"]


def publish_files(
    site: Site,
    files: Sequence[Path],
    cluster: Cluster,
    speed: float = 1.0,
    from_now: bool = False,
    progress: Progress = ignore_progress,
) -> Published:
    """Sends recordings at `speed` times real time, which may be infinite. They need no spool."""
    check_pace(speed, from_now)
    recordings, key = Recordings(site, files), key_of(site.name)
    row_count = message_count = 0
    with closing(SamplesWriter(cluster)) as writer:
        _send_with_retries(writer, [])  # This connects, so that the pacing does not start before Kafka has.
        for burst in paced(recordings, speed, from_now, progress):
            messages = [Message(key, value, {DRILL: ""} if from_now else {}) for value in wire.encode(burst)]
            _send_with_retries(writer, messages)
            row_count += sum(len(raw.block) for raw in burst)
            message_count += len(messages)
    return Published(cluster.samples, row_count, message_count, list(recordings.notes))


def _send_with_retries(writer: SamplesWriter, messages: list[Message]) -> None:
    is_sent, deadline_s = threading.Event(), time.monotonic() + _GIVE_UP_AFTER_S

    def send() -> None:
        writer.send(messages)
        is_sent.set()

    def give_up_if_hopeless(error: Exception) -> None:
        if isinstance(error, AccessRefused) or time.monotonic() >= deadline_s:
            raise SiteError(f"The samples cannot be sent. {error}.") from None

    repeat(send, is_sent, RETRY_S, on_failure=give_up_if_hopeless, retry_on=ConnectionError)


@contextmanager
def publishing(
    paths: Sequence[Path], cluster: Cluster, failed: threading.Event, port: int = 0, host: str = LOOPBACK
) -> Iterator[tuple[str, Gateway]]:
    """Runs the sites' sources while the block does, and yields the URL that takes samples by POST."""
    access, catalog, gateway = access_for(host), SiteCatalog(paths), Gateway(cluster)
    with ExitStack() as stack:
        source_loops: list[Callable[[threading.Event], None]] = []
        for folder in catalog.folders.values():
            try:
                site_gateway = SiteGateway(load_site(folder))
                stack.callback(site_gateway.spool.close)
                readers = [
                    (source_reader(site_gateway.site, ingest), ingest) for ingest in site_gateway.ingests
                ]
            except USER_ERRORS as error:
                if len(catalog.folders) == 1 or isinstance(error, SiteInUse):
                    raise
                log.error("%s is left out, so that the other sites go on. %s", folder, error)
                continue
            gateway.add_site(site_gateway)
            source_loops += (
                partial(run_with_backoff, reader, ingest) for reader, ingest in readers if reader
            )
        app = health_application(
            access, lambda: int(time.monotonic() - gateway.last_attempt_s >= HUNG_AFTER_S), lambda: True
        )
        app.include_router(
            samples_router({part.site.name: http_queues(part.site, part.ingests) for part in gateway.sites})
        )

        @app.get("/metrics")
        def figures() -> Response:
            return metrics(gateway.metrics())

        stack.enter_context(Threads(failed, gateway.run, wake=gateway.wake))
        url = stack.enter_context(serve_application(app, port, host))
        stack.enter_context(Threads(failed, *source_loops))
        yield url, gateway
