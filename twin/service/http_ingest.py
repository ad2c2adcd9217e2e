"""The route that takes samples by HTTP POST, with its limits on size and rate."""

import asyncio
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from starlette.requests import ClientDisconnect

from streams.errors import MessageError
from streams.sources.message import TooLarge, check_size
from twin.service.http_queue import NotKept, PostQueue, QueueFull, Receipt
from twin.service.settings import DEFAULT_SETTINGS, ServiceSettings
from twin.web.running import SiteParameter, select_site

# These limits apply to each source.
MOST_UNANSWERED = 100  # messages that have come whole
MOST_ARRIVING_BYTES = 100_000_000  # of those that are still on their way

QueuesBySite = Mapping[str, Mapping[str, PostQueue]]  # by the names of the site and the source

_BODY = {"required": True, "content": {"application/json": {"schema": {"type": ["object", "array"]}}}}
_CUT_OFF = "The connection closed before the message was whole."
_REFUSALS = {
    400: "The message cannot be used, and is set aside.",
    408: "The message did not come whole in time. Send it again.",
    413: "The message is too large.",
    429: "Too much is coming at once. Send it again in a second.",
    507: "The samples count for estimates and alarms, but could not be kept. Send them again later.",
}


class _RateLimiter:
    """A token bucket for one source, which holds one second's worth of messages.

    It also limits the messages that are unanswered, and the memory of those that are arriving, so that an
    upload which stalls holds only its own bytes. Only the server's event loop uses it, so it has no lock.
    """

    def __init__(self, most_per_s: float) -> None:
        self._most_per_s = self._tokens = most_per_s
        self._refilled_s = time.monotonic()
        self._unanswered = 0
        self.arriving_bytes = 0

    def admit(self) -> None:
        now_s = time.monotonic()
        self._tokens = min(self._most_per_s, self._tokens + self._most_per_s * (now_s - self._refilled_s))
        self._refilled_s = now_s
        if self._tokens < 1 or self._unanswered >= MOST_UNANSWERED:
            raise QueueFull
        self._tokens -= 1

    def __enter__(self) -> None:
        if self._unanswered >= MOST_UNANSWERED:
            raise QueueFull
        self._unanswered += 1

    def __exit__(self, *_: object) -> None:
        self._unanswered -= 1


def samples_router(queues: QueuesBySite, settings: ServiceSettings = DEFAULT_SETTINGS) -> APIRouter:
    router = APIRouter(prefix="/api")
    site_names = list(queues)
    limiters = {
        queue: _RateLimiter(settings.most_messages_per_s)
        for by_source in queues.values()
        for queue in by_source.values()
    }

    async def named_site(site: SiteParameter = None) -> str:
        return select_site(site_names, site)

    @router.post(
        "/samples",
        openapi_extra={"requestBody": _BODY},
        responses={status: {"description": text} for status, text in _REFUSALS.items()},
    )
    async def samples(
        request: Request,
        site_name: Annotated[str, Depends(named_site)],
        source: Annotated[str | None, Query(description="An http source; by default the first.")] = None,
        drill: Annotated[bool, Query(description="They are not real, so a real site refuses them.")] = False,
    ) -> Receipt:
        """Takes a message of samples, and answers once it is in the journal."""
        by_source = queues[site_name]
        queue = by_source.get(source or next(iter(by_source)))
        if queue is None:
            raise HTTPException(404, f"Set source= to one of: {', '.join(by_source)}.")
        with refusals_as_http_errors():
            limiters[queue].admit()
            payload = await _read_body(request, queue, limiters[queue])
            with limiters[queue]:
                return await asyncio.wrap_future(queue.take(payload, drill))

    return router


@contextmanager
def refusals_as_http_errors() -> Iterator[None]:
    """Gives each reason for refusing a message its HTTP status."""
    try:
        yield
    except QueueFull:
        raise HTTPException(429, _REFUSALS[429], {"Retry-After": "1"}) from None
    except NotKept:
        raise HTTPException(507, _REFUSALS[507], {"Retry-After": "60"}) from None
    except MessageError as error:
        raise HTTPException(413 if isinstance(error, TooLarge) else 400, str(error)) from None


async def _read_body(request: Request, queue: PostQueue, limiter: _RateLimiter) -> bytes:
    body = bytearray()
    try:
        check_size(int(request.headers.get("content-length", 0)))
        async for chunk in request.stream():
            body += chunk
            limiter.arriving_bytes += len(chunk)
            check_size(len(body))
            if limiter.arriving_bytes > MOST_ARRIVING_BYTES:
                raise QueueFull
    except (TooLarge, ClientDisconnect) as error:
        refusal = error if isinstance(error, TooLarge) else MessageError(_CUT_OFF)
        await asyncio.wrap_future(queue.set_aside(str(refusal)))
        raise refusal from None
    finally:
        limiter.arriving_bytes -= len(body)
    return bytes(body)
