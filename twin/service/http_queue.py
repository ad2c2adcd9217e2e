"""The queue in which the messages that are posted to one source wait, to be read in the order they came."""

import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from pydantic import BaseModel, Field

from streams.errors import MessageError
from twin.config.site import Site
from twin.service.ingest import IngestBatch, SourceIngest
from twin.service.sources import message_reader


class Receipt(BaseModel):
    rows: int = Field(description="Now in the journal.")
    late_rows: int = Field(description="Of those, too late for the live estimate, and so revised.")
    future_rows: int = Field(description="Of those, far ahead of the service's clock, and so only archived.")


class QueueFull(Exception):
    """Too much of the source's input is waiting."""


class NotKept(Exception):
    """The samples were used, but are not in the journal."""


class PostQueue(Protocol):
    """What the HTTP server hands one source's messages to. No method waits."""

    def take(self, payload: bytes, is_drill: bool = False) -> Future[Receipt]:
        """The future resolves once the samples are in the journal and their estimates are published."""

    def set_aside(self, reason: str) -> Future[None]:
        """Counts a message that did not come whole."""


class HttpIngestQueue:
    """The `PostQueue` of a site in this process. It has its own thread, so it holds up no other site."""

    def __init__(self, site: Site, ingest: SourceIngest) -> None:
        self._ingest = ingest
        self._reader = message_reader(site, ingest)
        self._in_order = ThreadPoolExecutor(1)  # a message that overtook another could make it late

    def take(self, payload: bytes, is_drill: bool = False) -> Future[Receipt]:
        """The future may fail with `QueueFull`, `NotKept` or `MessageError`."""
        receipt: Future[Receipt] = Future()
        receipt.set_running_or_notify_cancel()  # the message counts even if its sender hangs up
        if self._ingest.is_full:
            receipt.set_exception(QueueFull())
        else:
            self._ingest.unread_since_s.append(time.monotonic())
            self._in_order.submit(self._read, payload, is_drill, receipt)
        return receipt

    def set_aside(self, reason: str) -> Future[None]:
        return self._in_order.submit(self._ingest.set_aside, reason)

    def _read(self, payload: bytes, is_drill: bool, receipt: Future[Receipt]) -> None:
        try:
            raw_blocks = self._reader.read(payload, self._ingest.source.name)
            batch = self._ingest.submit(raw_blocks, is_drill=is_drill)
        except Exception as error:
            if isinstance(error, MessageError):
                self._ingest.set_aside(str(error), payload)
            receipt.set_exception(error)
        else:
            batch.unused_rows.add_done_callback(lambda _: _acknowledge(batch, receipt))
        finally:
            self._ingest.unread_since_s.popleft()


def http_queues(site: Site, ingests: Iterable[SourceIngest]) -> dict[str, PostQueue]:
    """Returns a queue for each HTTP source, by the source's name."""
    return {
        ingest.source.name: HttpIngestQueue(site, ingest)
        for ingest in ingests
        if ingest.source.type == "http"
    }


def _acknowledge(batch: IngestBatch, receipt: Future[Receipt]) -> None:
    if not batch.kept.result():
        receipt.set_exception(NotKept())
        return
    rows = sum(len(block) for _, block in batch.blocks)
    late_rows, future_rows = batch.unused_rows.result()
    receipt.set_result(Receipt(rows=rows, late_rows=late_rows, future_rows=future_rows))
