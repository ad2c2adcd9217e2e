"""Samples by HTTP POST."""

import asyncio
import time
from collections.abc import Sequence
from typing import Annotated, Protocol

from fastapi import APIRouter, HTTPException, Query, Request
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from streams.sources.message import MessageReader, TooLarge, check_size
from streams.sources.sink import MessageError
from twin.service.inlet import Delivery, Inlet
from twin.site import Site
from twin.web import NamedSite

MOST_MESSAGES_A_SECOND = 500
MOST_AT_ONCE = 100

_BODY = {"required": True, "content": {"application/json": {"schema": {"type": ["object", "array"]}}}}
_CUT_OFF = "The connection closed before the message was whole."
_REFUSALS = {
    400: "The message cannot be used, and is set aside.",
    413: "The message is too large.",
    429: "Too much is coming at once. Send it again in a second.",
    507: "The samples count for estimates and alarms, but could not be kept. Send them again later.",
}


class Receipt(BaseModel):
    rows: int = Field(description="Now in the journal.")
    late_rows: int = Field(description="Of those, too late for the live estimate, and so only archived.")
    future_rows: int = Field(description="Of those, far ahead of the service's clock, and so only archived.")


class Intake(Protocol):
    """A running site, or its gateway."""

    site: Site
    inlets: list[Inlet]


class _Letterbox:
    """Only the server's event loop uses it."""

    def __init__(self, station: Intake, inlet: Inlet) -> None:
        self.inlet, self.at_once = inlet, 0
        self._in_order = asyncio.Lock()  # a message that overtook another could make it late
        self._reader = MessageReader(inlet.columns, station.site.files)
        self._allowance, self._admitted_s = float(MOST_MESSAGES_A_SECOND), time.monotonic()

    def admit(self) -> bool:
        now_s, most = time.monotonic(), MOST_MESSAGES_A_SECOND
        self._allowance, self._admitted_s = (
            min(most, self._allowance + most * (now_s - self._admitted_s)),
            now_s,
        )
        admitted = self._allowance >= 1 and self.at_once < MOST_AT_ONCE and not self.inlet.is_full
        self._allowance -= admitted
        return admitted

    async def take(self, payload: bytes) -> Receipt:
        """It holds none of the server's few threads while the site works."""
        self.inlet.unread_s.append(came_s := time.monotonic())
        try:
            async with self._in_order:
                delivery = await run_in_threadpool(self._submit, payload)
        finally:
            self.inlet.unread_s.remove(came_s)
        late, future = await asyncio.shield(asyncio.wrap_future(delivery.unused))
        if not delivery.kept.result():
            raise HTTPException(507, _REFUSALS[507], {"Retry-After": "60"})
        return Receipt(
            rows=sum(len(block) for _, block in delivery.blocks), late_rows=late, future_rows=future
        )

    def _submit(self, payload: bytes) -> Delivery:
        return self.inlet.submit(self._reader.read(payload, self.inlet.source.name))


def samples_router(stations: Sequence[Intake]) -> APIRouter:
    router = APIRouter(prefix="/api")
    boxes = {
        station.site.name: {
            inlet.source.name: _Letterbox(station, inlet)
            for inlet in station.inlets
            if inlet.source.type == "http"
        }
        for station in stations
    }

    @router.post(
        "/samples",
        openapi_extra={"requestBody": _BODY},
        responses={status: {"description": text} for status, text in _REFUSALS.items()},
    )
    async def samples(
        request: Request,
        running: NamedSite,
        source: Annotated[str | None, Query(description="An http source; by default the first.")] = None,
    ) -> Receipt:
        """Takes a message of samples, and answers once it is in the journal."""
        own = boxes[running.feed.name]
        if not (box := own.get(source or next(iter(own)))):
            raise HTTPException(404, f"Set source= to one of: {', '.join(own)}.")
        if not box.admit():
            raise HTTPException(429, _REFUSALS[429], {"Retry-After": "1"})
        payload = b""
        box.at_once += 1
        try:
            payload = await _body(request)
            return await box.take(payload)
        except MessageError as error:
            await run_in_threadpool(box.inlet.set_aside, str(error), payload)
            raise HTTPException(413 if isinstance(error, TooLarge) else 400, str(error)) from None
        except ClientDisconnect:
            await run_in_threadpool(box.inlet.set_aside, _CUT_OFF)
            raise HTTPException(400, _CUT_OFF) from None
        finally:
            box.at_once -= 1

    return router


async def _body(request: Request) -> bytes:
    check_size(int(request.headers.get("content-length", 0)))
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        check_size(len(body))
    return bytes(body)
