"""Passes posted samples from the parent to a child process, in the order in which they came.

The parent applies the limits on size and rate. It then needs two answers from the child: that the message is
queued, so that the next one cannot overtake it, and later its receipt. So the child sends the headers of its
response as soon as it has queued the message, and the outcome follows as the body.
"""

import asyncio
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing

import httpx
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from twin.service.http_ingest import MOST_UNANSWERED, QueuesBySite, refusals_as_http_errors
from twin.service.http_queue import Receipt
from twin.web.proxy import Proxy, Unreachable


class _Outcome(BaseModel):
    """A message's receipt, or else the HTTP error with which it is refused."""

    receipt: Receipt | None = None
    status: int = 503
    detail: str = ""
    headers: dict[str, str] = {}


class ForwardingQueue:
    """The parent's side: the `PostQueue` of one source of a site in a child process."""

    def __init__(self, proxy: Proxy, url: str, site: str, source: str) -> None:
        self._proxy, self._url, self._site = proxy, url, site
        self._parameters = {"site": site, "source": source}
        self._in_order = ThreadPoolExecutor(1)
        self._waiting = ThreadPoolExecutor(MOST_UNANSWERED)  # it starts threads only as they are needed

    def take(self, payload: bytes, is_drill: bool = False) -> Future[Receipt]:
        """The future may fail with an `HTTPException`."""
        queued = self._in_order.submit(self._post, "samples", payload, drill=str(is_drill))
        return self._waiting.submit(self._await_receipt, queued)

    def set_aside(self, reason: str) -> Future[None]:
        return self._in_order.submit(lambda: self._post("set-aside", reason.encode()).close())

    def _post(self, route: str, content: bytes, **parameters: str) -> httpx.Response:
        try:
            response = self._proxy.open(
                "POST", f"{self._url}forwarded/{route}", self._parameters | parameters, content=content
            )
        except Unreachable:
            raise child_unavailable(self._site) from None
        if not response.is_success:  # The child refused the request itself, so it has not queued the message.
            response.close()
            raise child_unavailable(self._site)
        return response

    def _await_receipt(self, queued: Future[httpx.Response]) -> Receipt:
        with closing(queued.result()) as response:
            try:
                outcome = _Outcome.model_validate_json(response.read())
            except Unreachable:
                raise child_unavailable(self._site) from None
        if outcome.receipt is None:
            raise HTTPException(outcome.status, outcome.detail, outcome.headers)
        return outcome.receipt


def child_unavailable(site: str) -> HTTPException:
    return HTTPException(503, f"The process that runs {site} does not answer. Try again when it is back.")


def forwarded_samples_router(queues: QueuesBySite) -> APIRouter:
    """The child's side: the routes to which a `ForwardingQueue` posts."""
    router = APIRouter(prefix="/forwarded")

    @router.post("/samples")
    async def samples(request: Request, site: str, source: str, drill: bool) -> StreamingResponse:
        receipt = queues[site][source].take(await request.body(), drill)
        return StreamingResponse(_outcome_of(receipt))

    @router.post("/set-aside")
    async def set_aside(request: Request, site: str, source: str) -> None:
        reason = (await request.body()).decode()
        await asyncio.wrap_future(queues[site][source].set_aside(reason))

    return router


async def _outcome_of(receipt: Future[Receipt]) -> AsyncIterator[str]:
    try:
        with refusals_as_http_errors():
            outcome = _Outcome(receipt=await asyncio.wrap_future(receipt))
    except HTTPException as error:
        outcome = _Outcome(status=error.status_code, detail=error.detail, headers=dict(error.headers or {}))
    yield outcome.model_dump_json()
